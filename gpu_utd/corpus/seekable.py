"""Mono 16 kHz stretches of a file in which any sample can be sought, those of a long one side by side."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from gpu_utd.corpus.mixing import Mixer, channel_signs, resampled
from gpu_utd.corpus.pieces import LEAD_IN, PIECE, Spread
from gpu_utd.corpus.sndfile import open_sound, read_blocks
from gpu_utd.records import SAMPLE_RATE, Samples

FILTER_REACH = SAMPLE_RATE // 50  # samples read beyond a stretch, so that the resampler's edges fall outside it


class Part(NamedTuple):
    first: int
    last: int
    mixer: Mixer
    lead_in: int = 0


def _length(file: soundfile.SoundFile) -> int:
    return file.frames * SAMPLE_RATE // file.samplerate


def _fill(out: Samples, file: soundfile.SoundFile, part: Part) -> None:
    rate = file.samplerate
    reach = 0 if rate == SAMPLE_RATE else FILTER_REACH
    step = SAMPLE_RATE // math.gcd(rate, SAMPLE_RATE)  # begin where samples of the two rates coincide
    begin = max(part.first - part.lead_in - reach, 0) // step * step
    stop = min((part.last + reach) * rate // SAMPLE_RATE, file.frames)
    place = begin - part.first
    for block in resampled(part.mixer.mono(read_blocks(file, begin * rate // SAMPLE_RATE, stop)), rate):
        inside = block[max(-place, 0) : max(len(out) - place, 0)]
        out[max(place, 0) :][: len(inside)] = inside
        place += len(block)


def _cut(first: int, last: int, signs: np.ndarray | int = 1) -> list[Part]:
    """A span in parts no longer than a piece. If they are several, none may choose signs of its own."""
    if last - first <= PIECE:
        return [Part(first, last, Mixer())]
    return [Part(at, min(at + PIECE, last), Mixer(signs), LEAD_IN * (at > first)) for at in range(first, last, PIECE)]


def _turned(parts: list[Part]) -> list[Part]:
    """The parts of a long span to read again, if all that was heard in it shows an inverted channel."""
    signs = channel_signs(np.sum([part.mixer.covariance for part in parts], axis=0))
    return _cut(parts[0].first, parts[-1].last, signs) if signs.min() < 0 else []


def read_sound(path: Path, spans: Sequence[tuple[int, int]], spread: Spread = map) -> Samples:
    """The whole recording, zero outside the sorted, disjoint spans of samples."""

    def fill(file: soundfile.SoundFile, parts: Iterable[Part]) -> None:
        for part in parts:
            _fill(samples[part.first : part.last], file, part)

    def open_and_fill(parts: list[Part]) -> None:
        with open_sound(path) as file:
            fill(file, parts)

    def fill_side_by_side(parts: Iterable[Part]) -> None:
        list(spread(open_and_fill, [list(near) for _, near in groupby(parts, lambda part: part.first // PIECE)]))

    with open_sound(path) as file:
        samples = np.zeros(length := _length(file), np.float32)
        cut = [_cut(first, min(last, length)) for first, last in spans if first < min(last, length)]
        if length <= PIECE:
            fill(file, chain(*cut))
            return samples
    fill_side_by_side(chain(*cut))
    fill_side_by_side(part for parts in cut if len(parts) > 1 for part in _turned(parts))
    return samples


def read_stretch(path: Path, first: int, last: int) -> Samples:
    """Only the samples from `first` to `last`, cut at the end of the recording."""
    with open_sound(path) as file:
        samples = np.zeros(max(min(last, _length(file)) - first, 0), np.float32)
        if len(samples):
            _fill(samples, file, Part(first, first + len(samples), Mixer()))
        return samples
