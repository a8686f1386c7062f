"""Mono 16 kHz samples of one file: through soundfile, or FFmpeg for what soundfile cannot read right."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import av

from gpu_utd.corpus.ffmpeg import read_ffmpeg
from gpu_utd.corpus.opus import read_opus
from gpu_utd.corpus.pieces import Spread
from gpu_utd.corpus.seekable import read_sound, read_stretch
from gpu_utd.corpus.sndfile import ENDLESS, LEFT_TO_FFMPEG, UnfinishedWavError
from gpu_utd.errors import InputError
from gpu_utd.records import SAMPLE_RATE, Samples


def _sample(seconds: float) -> int:
    return round(min(max(seconds, 0.0) * SAMPLE_RATE, ENDLESS))


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        if not path.stat().st_size:
            raise InputError(f"{path} is empty")
        yield
    except (OSError, ValueError, av.FFmpegError) as error:  # PyAV raises ValueError for a codec that it lacks
        raise InputError(f"{path} is unreadable: {getattr(error, 'strerror', error)}") from error


def _only_within(samples: Samples, spans: Sequence[tuple[int, int]]) -> Samples:
    for (_, gap_start), (gap_end, _) in zip([(0, 0), *spans], [*spans, (ENDLESS, ENDLESS)], strict=True):
        samples[gap_start:gap_end] = 0
    return samples


def read_audio(
    path: Path, spans: Sequence[tuple[float, float]] = ((0.0, math.inf),), spread: Spread = map
) -> tuple[Samples, list[str]]:
    """A whole recording, zero outside the sorted, disjoint spans of seconds, and warnings about the file."""
    wanted = [(_sample(onset), _sample(offset)) for onset, offset in spans] or [(0, 0)]
    with _named_errors(path):
        if path.suffix.lower() in (".opus", ".ogg", ".oga"):
            with suppress(av.FFmpegError, MemoryError, ValueError):
                if (samples := read_opus(path, wanted, spread)) is not None:
                    return _only_within(samples, wanted), []
        try:
            return read_sound(path, wanted, spread), []
        except LEFT_TO_FFMPEG as reason:  # its traceback holds what was read so far, so the second try comes after
            unfinished = isinstance(reason, UnfinishedWavError)
        samples, warnings = read_ffmpeg(path, ignore_length=unfinished)
        return _only_within(samples, wanted), warnings


def read_span(path: Path, onset: float, offset: float) -> Samples:
    """The samples of a stretch, cut at the ends of the recording, without decoding what comes before it."""
    first, last = _sample(onset), _sample(max(onset, offset))
    with _named_errors(path := Path(path)):
        try:
            return read_stretch(path, first, last)
        except LEFT_TO_FFMPEG as reason:
            unfinished = isinstance(reason, UnfinishedWavError)
        return read_ffmpeg(path, first / SAMPLE_RATE, last / SAMPLE_RATE, unfinished)[0]
