"""The samples of each stretch of speech, in windows of bounded length."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gpu_utd.corpus.vad import turns_without
from gpu_utd.records import SAMPLE_RATE, Recording, Samples
from gpu_utd.tensors import FRAME_RATE, MARGIN

HOP = SAMPLE_RATE // FRAME_RATE
EDGE = MARGIN + 1  # frames of samples on each side of a stretch: one more, for the windows of the margin


LONGEST = 640  # frames in a window, context included
CONTEXT = 40  # frames that a window shares with the next on each side of their border


@dataclass(frozen=True)
class Stretch:
    """Where a stretch of speech is, in frames. Frame t is centred between t and t + 1 hundredths of a second."""

    recording: Recording
    number: int  # of the recording
    onset: int
    length: int
    speaker: str | None


@dataclass(frozen=True)
class Clip:
    stretch: Stretch
    samples: Samples  # (length + 2 * EDGE) * HOP, less those that are missing
    missing: tuple[int, int] = (0, 0)  # before the start of the recording, and after its end

    @property
    def rows(self) -> int:
        return (len(self.samples) + sum(self.missing)) // HOP

    def between(self, start: int, stop: int) -> Samples:
        """The samples of some rows, mirrored past the ends of the recording. Only those rows are copied."""
        low, high = start * HOP - self.missing[0], min(stop, self.rows) * HOP - self.missing[0]
        part, missing = self.samples[max(low, 0) : high], (max(-low, 0), max(high - len(self.samples), 0))
        return np.pad(part, missing, mode="reflect") if any(missing) else part


def stretches_of(recording: Recording, number: int, seconds: float) -> Iterator[Stretch]:
    """A stretch for each part of a turn, between its pauses, that holds a frame."""
    frames = round(seconds * SAMPLE_RATE) // HOP
    for turn in turns_without(recording.speech or (), recording.pauses):
        onset, offset = round(turn.onset * FRAME_RATE), min(round(turn.offset * FRAME_RATE), frames)
        if offset > onset:
            yield Stretch(recording, number, onset, offset - onset, turn.speaker or recording.speaker)


def cut_clips(decoded: Iterable[tuple[Recording, Samples]]) -> Iterator[Clip]:
    """A clip for each stretch."""
    for number, (recording, samples) in enumerate(decoded):
        for stretch in stretches_of(recording, number, len(samples) / SAMPLE_RATE):
            low, high = (stretch.onset - EDGE) * HOP, (stretch.onset + stretch.length + EDGE) * HOP
            yield Clip(stretch, samples[max(low, 0) : high], (max(-low, 0), max(high - len(samples), 0)))


@dataclass(frozen=True)
class Window:
    """The part of a clip that gives its rows from `start` to `stop`. Row 0 is the first of the clip's margin."""

    clip: Clip
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def lead(self) -> int:
        """Frames of context before `start`."""
        return min(self.start, CONTEXT)

    @property
    def samples(self) -> Samples:
        return self.clip.between(self.start, self.stop)

    @property
    def samples_in_context(self) -> Samples:
        return self.clip.between(self.start - self.lead, self.stop + CONTEXT)


@dataclass(frozen=True)
class RawFrames:
    """A window's frames (n, D) at their own rate. Its row r, of `rows`, is centred on frame `first + r * step`."""

    frames: Tensor
    first: float
    step: float
    rows: int


@dataclass(frozen=True)
class Frontend:
    """Where raw frames come from."""

    read: Callable[[Sequence[Window]], list[RawFrames]]
    positional: bool = False  # whether a frame carries its position in the window


def cut_windows(clips: Iterable[Clip], longest: int = LONGEST) -> Iterator[Window]:
    """Each clip whole if it fits, else in equal parts."""
    for clip in clips:
        rows = clip.rows
        parts = 1 if rows <= longest else math.ceil(rows / (longest - 2 * CONTEXT))
        for start, stop in pairwise(rows * part // parts for part in range(parts + 1)):
            yield Window(clip, start, stop)


def on_grid(raw: RawFrames) -> Tensor:
    """The window's rows (rows, D): slower frames are interpolated, and faster ones averaged under a triangle."""
    frames, reach = raw.frames, max(raw.step, 1.0)
    centre = raw.first + raw.step * torch.arange(raw.rows, device=frames.device)[:, None]
    near = centre.floor().long() + torch.arange(1 - math.ceil(reach), 1 + math.ceil(reach), device=frames.device)
    weights = (reach - (near - centre).abs()).clamp_(min=0)
    weights /= weights.sum(dim=1, keepdim=True)
    return (weights[:, :, None] * frames[near.clamp_(0, len(frames) - 1)]).sum(dim=1)
