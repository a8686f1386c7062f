"""Decode through FFmpeg: MP3, AAC, videos, and files that are damaged or have the wrong length in their header."""

import math
from collections.abc import Iterator
from itertools import chain, groupby, takewhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from gpu_utd.corpus.mixing import BLOCK, Mixer, joined, resampled
from gpu_utd.errors import InputError
from gpu_utd.records import SAMPLE_RATE, Samples

PRE_ROLL = 0.5  # seconds decoded before a stretch, for the decoder to settle
# Seconds. Below the first, a gap between frames is rounding, or Vorbis changing its window; above the second, a
# camera has restarted its clock.
SHORTEST_GAP, LONGEST_GAP = 0.06, 60.0


def open_container(path: Path, ignore_length: bool = False) -> InputContainer:
    options = {"ignore_length": "1"} if ignore_length else {}
    return av.open(str(path.absolute()), options=options, metadata_errors="ignore")


def _decoded(container: InputContainer, faults: list[str]) -> Iterator[av.AudioFrame]:
    """The frames of the first sound track, less those that are damaged."""
    try:
        for packet in container.demux(container.streams.audio[0]):
            try:
                yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
            except av.FFmpegError as error:
                faults.append(str(error.strerror))
    except av.FFmpegError as error:
        faults.append(str(error.strerror))


def _frames(container: InputContainer, faults: list[str]) -> Iterator[av.AudioFrame]:
    """The frames, with silence where some are missing, so that later times hold."""
    due = math.inf
    for frame in _decoded(container, faults):
        if frame.time is not None:
            if SHORTEST_GAP < frame.time - due < LONGEST_GAP:
                faults.append(f"sound is missing at {due:.1f} s")
                gap = av.AudioFrame(frame.format.name, frame.layout.name, round((frame.time - due) * frame.rate))
                gap.sample_rate = frame.sample_rate
                for plane in gap.planes:
                    plane.update(bytes(plane.buffer_size))
                yield gap
            due = frame.time
        due += frame.samples / frame.sample_rate
        yield frame


def _gathered(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Few long frames, since converting a short one takes longer than decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # or the queue would refuse any gap
        queue.write(frame)
        while queue.samples >= BLOCK // 8 and (block := queue.read(BLOCK // 8)):
            yield block
    if rest := queue.read():
        yield rest


def _planar(frames: Iterator[av.AudioFrame]) -> Iterator[Samples]:
    converter = av.AudioResampler("fltp")
    for frame in chain(_gathered(frames), [None]):
        for block in converter.resample(frame):
            yield block.to_ndarray().T  # type: ignore[misc]


def _blocks(frames: Iterator[av.AudioFrame]) -> Iterator[Samples]:
    """Mono 16 kHz blocks. The rate and channels may change midway, as in MP3 files joined end to end."""
    for (rate, *_), run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        yield from resampled(Mixer().mono(_planar(run)), rate)


def read_ffmpeg(
    path: Path, onset: float = 0.0, offset: float = math.inf, ignore_length: bool = False
) -> tuple[Samples, list[str]]:
    """The samples from `onset` to `offset`, and warnings."""
    faults: list[str] = []
    with open_container(path, ignore_length) as container:
        if not container.streams.audio:
            raise InputError(f"{path} is without a sound track")
        frames = _frames(container, faults)
        if (first := next(frames, None)) is None:
            if faults:
                raise InputError(f"{path} is unreadable: {faults[0]}")
            return np.zeros(0, np.float32), []
        zero = first.time or 0.0
        if container.streams.video and container.start_time is not None:  # the sound may begin after the picture
            zero = min(zero, max(container.start_time / av.time_base, 0.0))
        if onset > 2 * PRE_ROLL and first.time is not None:
            container.seek(round((zero + onset - PRE_ROLL) * av.time_base))
            frames = _frames(container, faults)
            if (first := next(frames, None)) is None:
                return np.zeros(0, np.float32), []
        late = round(((first.time or 0.0) - zero - onset) * SAMPLE_RATE)
        wanted = takewhile(lambda frame: (frame.time or 0.0) - zero < offset + PRE_ROLL, chain([first], frames))
        samples = joined(chain([np.zeros(max(late, 0), np.float32)], _blocks(wanted)))[max(-late, 0) :]
    if offset < math.inf:
        samples = samples[: round(offset * SAMPLE_RATE) - round(onset * SAMPLE_RATE)]
    return samples, [f"{path} is damaged ({faults[0]}); the rest of it was read"] if faults else []
