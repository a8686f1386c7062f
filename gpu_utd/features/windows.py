"""Clips in windows of bounded length, and frames at any rate brought to our 100 a second."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from gpu_utd.features.clips import Clip
from gpu_utd.records import Samples

LONGEST = 640  # frames in a window, context included
CONTEXT = 40  # frames that a window shares with the next on each side of their border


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
