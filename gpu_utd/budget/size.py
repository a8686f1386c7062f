"""How large a corpus is, before and after it is decoded."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from gpu_utd.errors import InputError
from gpu_utd.features.batching import Listed
from gpu_utd.features.clips import EDGE
from gpu_utd.records import SAMPLE_RATE, Floats, Recording
from gpu_utd.settings.stages import Grid, Segmenting
from gpu_utd.tensors import FRAME_RATE

SYLLABLE_EDGES = 1 / 17  # in a frame
PROBES, PROBE_SECONDS = 40, 20.0


@dataclass(frozen=True)
class Size:
    recordings: int
    seconds: float  # of speech
    frames: float  # margins included
    segments: float
    most_segments: float  # in one recording
    longest: float  # recording, in seconds


def size_of(
    recordings: Sequence[Recording], seconds: Sequence[float], segmenting: Segmenting, share: float = 1
) -> Size:
    """Recordings of these lengths, in which speech that is still to be detected is this `share` of the sound."""
    turns = [
        (number, max(min(turn.offset, end) - turn.onset, 0))
        for number, (recording, end) in enumerate(zip(recordings, seconds, strict=True))
        for turn in recording.speech or ()
    ]
    turns += [(number, share * seconds[number]) for number, each in enumerate(recordings) if each.speech is None]
    number, length = np.array(turns, np.float64).reshape(-1, 2).T
    segments = np.bincount(number.astype(int), segments_in(length * FRAME_RATE, segmenting), minlength=1)
    frames = length.sum() * FRAME_RATE + 2 * EDGE * len(length)
    return Size(len(recordings), length.sum(), frames, segments.sum(), segments.max(), max(seconds, default=0))


def segments_in(frames: Floats, segmenting: Segmenting) -> Floats:
    """About how many segments stretches of these lengths hold."""
    step = segmenting.stride if isinstance(segmenting, Grid) else 1 / SYLLABLE_EDGES
    shortest = segmenting.min_length
    lengths = (frames.clip(max=segmenting.max_length) - shortest) // step + 1
    return (lengths * ((frames - shortest) / step + 1 - lengths / 2)).clip(min=0) * (frames >= shortest)


def speech_share(members: Sequence[Listed], device: torch.device) -> float:
    """Seconds of speech for each of their rough seconds, heard in short windows from all over the recordings."""
    from gpu_utd.corpus.audio import read_span
    from gpu_utd.corpus.duration import seconds_of
    from gpu_utd.corpus.vad import detect_speech

    ends, shares = np.cumsum([each.seconds for each in members]), []
    for place in (np.arange(PROBES) + 0.5) / PROBES * ends[-1]:
        member, share = members[number := int(np.searchsorted(ends, place))], 0.0
        with suppress(InputError, ZeroDivisionError):
            seconds = seconds_of(member.recording.path)
            onset = max(seconds - PROBE_SECONDS, 0) * float(ends[number] - place) / member.seconds
            samples = read_span(member.recording.path, onset, onset + PROBE_SECONDS)
            (turns,) = detect_speech([torch.from_numpy(samples).to(device)])
            spoken = sum(turn.offset - turn.onset for turn in turns)
            share = spoken / (len(samples) / SAMPLE_RATE) * seconds / member.seconds
        shares.append(share)
    return float(np.mean(shares))
