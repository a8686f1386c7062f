"""A recording's length from its header, for planning work before anything is decoded."""

from pathlib import Path

import av

from gpu_utd.corpus.audio import LEAST_BYTES, LEFT_TO_PYAV, is_unfinished, open_container, open_sound

USUAL_BYTES = 16_000  # a second: 128 kbit/s


def seconds_of(path: Path) -> float:
    """An estimate, 0.0 for a file that cannot be read. Where the header's length is absent or absurd, size decides."""
    try:
        size, seconds = path.stat().st_size, _declared(path)
    except (OSError, ValueError, av.FFmpegError):
        return 0.0
    return seconds if seconds is not None and 0 <= seconds <= size / LEAST_BYTES else size / USUAL_BYTES


def _declared(path: Path) -> float | None:
    try:
        with open_sound(path) as file:
            return file.frames / file.samplerate
    except LEFT_TO_PYAV:
        with open_container(path) as container:
            if not container.streams.audio:
                return 0.0
            if is_unfinished(path) and (bit_rate := container.streams.audio[0].bit_rate):
                return 8 * path.stat().st_size / bit_rate
            return container.duration / av.time_base if container.duration else None
