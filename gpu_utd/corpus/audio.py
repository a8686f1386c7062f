"""Mono 16 kHz samples of one file: through soundfile, or FFmpeg for what soundfile cannot read right."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import soundfile

from gpu_utd.corpus.ffmpeg import read_ffmpeg
from gpu_utd.corpus.mixing import BLOCK, mono, resampled
from gpu_utd.corpus.opus import read_opus
from gpu_utd.errors import InputError
from gpu_utd.records import SAMPLE_RATE, Samples

FILTER_REACH = SAMPLE_RATE // 50  # samples read beyond a stretch, so that the resampler's edges fall outside it
ENDLESS = 1 << 40  # more samples than any recording has


class UnfinishedWavError(Exception):
    """The header gives too short a length: the recorder stopped before it could write the last one."""


LEFT_TO_FFMPEG = (soundfile.SoundFileError, EOFError, MemoryError, UnfinishedWavError)


def _sample(seconds: float) -> int:
    return round(min(max(seconds, 0.0) * SAMPLE_RATE, ENDLESS))


def _is_unfinished(path: Path, log: str) -> bool:
    """Whether libsndfile's log of a WAV's chunks ends at the samples while much else follows, and it is no tag."""
    sizes = re.search(r"\nRIFF : (\d+)(?s:.*)\ndata : \d+\n((?:\*\*\*.*\n)*)(?:End\n)?$", log)
    if sizes is None:
        return False
    stray = re.search(r"at position (\d+)", sizes[2])
    end = int(stray[1]) if stray else int(sizes[1]) + 8
    if path.stat().st_size < end + 1024:
        return False
    with path.open("rb") as file:
        file.seek(end)
        return not re.search(b"ID3|id3|APET|LIST", file.read(5))


@contextmanager
def open_sound(path: Path) -> Iterator[soundfile.SoundFile]:
    """The file, or EOFError where libsndfile would misjudge its length or cannot seek in it."""
    if path.suffix.lower() == ".mp3":  # libsndfile stops at an estimate of the length
        raise EOFError
    with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
        if file.format in ("WAV", "WAVEX") and _is_unfinished(path, file.extra_info):
            raise UnfinishedWavError
        if not 0 < file.frames < ENDLESS or file.format == "MP3" or not file.seekable():
            raise EOFError
        yield file


def _length(file: soundfile.SoundFile) -> int:
    return file.frames * SAMPLE_RATE // file.samplerate


def _blocks(file: soundfile.SoundFile, start: int, stop: int) -> Iterator[Samples]:
    file.seek(start)
    for first in range(start, stop, BLOCK):
        block = file.read(frames := min(BLOCK, stop - first), dtype="float32", always_2d=True)
        if len(block) < frames:
            raise EOFError
        yield block


def _fill(out: Samples, file: soundfile.SoundFile, first: int) -> None:
    """Read the stretch that begins at sample `first` into `out`."""
    rate = file.samplerate
    reach = 0 if rate == SAMPLE_RATE else FILTER_REACH
    step = SAMPLE_RATE // math.gcd(rate, SAMPLE_RATE)  # begin where samples of the two rates coincide
    begin = max(first - reach, 0) // step * step
    stop = min((first + len(out) + reach) * rate // SAMPLE_RATE, file.frames)
    place = begin - first
    for block in resampled(mono(_blocks(file, begin * rate // SAMPLE_RATE, stop)), rate):
        part = block[max(-place, 0) : max(len(out) - place, 0)]
        out[max(place, 0) :][: len(part)] = part
        place += len(block)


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


def read_audio(path: Path, spans: Sequence[tuple[float, float]] = ((0.0, math.inf),)) -> tuple[Samples, list[str]]:
    """A whole recording, zero outside the sorted, disjoint spans of seconds, and warnings about the file."""
    wanted = [(_sample(onset), _sample(offset)) for onset, offset in spans] or [(0, 0)]
    with _named_errors(path):
        if path.suffix.lower() in (".opus", ".ogg", ".oga"):
            with suppress(av.FFmpegError, MemoryError, ValueError):
                if (samples := read_opus(path, wanted)) is not None:
                    return _only_within(samples, wanted), []
        try:
            with open_sound(path) as file:
                samples = np.zeros(_length(file), np.float32)
                for first, last in wanted:
                    if len(stretch := samples[first:last]):
                        _fill(stretch, file, first)
                return samples, []
        except LEFT_TO_FFMPEG as reason:
            samples, warnings = read_ffmpeg(path, ignore_length=isinstance(reason, UnfinishedWavError))
            return _only_within(samples, wanted), warnings


def read_span(path: Path, onset: float, offset: float) -> Samples:
    """The samples of a stretch, cut at the ends of the recording, without decoding what comes before it."""
    first, last = _sample(onset), _sample(max(onset, offset))
    with _named_errors(path := Path(path)):
        try:
            with open_sound(path) as file:
                samples = np.zeros(max(min(last, _length(file)) - first, 0), np.float32)
                if len(samples):
                    _fill(samples, file, first)
                return samples
        except LEFT_TO_FFMPEG as reason:
            unfinished = isinstance(reason, UnfinishedWavError)
            return read_ffmpeg(path, first / SAMPLE_RATE, last / SAMPLE_RATE, unfinished)[0]
