"""What a round learns from: its examples, in batches, with their frames distorted."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from gpu_utd.features.plp import LIFTER, ORDER
from gpu_utd.tensors import Matches, Segments, Spans

JITTER = 2.0  # frames by which a copy's start, middle and end move
WARPS = (0.16, 0.06, 0.035)  # radians of the mel axis in each of three bends; 0.1 is about 13% of vocal tract length
MIXING = 0.1  # of each cepstrum into each other, for what a warp does not explain
OFFSET = 0.4  # of a whole copy, as a microphone makes. This and the noise are in standard deviations of the frames
NOISE = 0.4
SPEAKERS = 1024
POINTS = 64  # on the frequency axis


HELD_OUT = 32  # one run of segments in this many
RUN = 1024  # segments; long enough that few held-out ones overlap the others


PAIRS = 160
COPIES = 40  # of those, the ones that are a piece of speech twice over
CROPS = (12, 28)  # frames. Pieces shorter than a word leave no cue but their few phones, so they teach more
STRETCH = 0.3  # the most by which a view's pace changes, as a logarithm
OVERHANG = 1.1  # a crop may be this much longer than its pair


def stretched(frames: Tensor, start: Tensor, length: Tensor, size: int, random: Generator) -> Tensor:
    """Spans (B,), in fractions of frames, each resampled to `size` frames at an uneven pace: (B, size, D)."""
    share = (torch.arange(size, device=frames.device) + 0.5) / size
    bends = torch.stack([1 - share, share, torch.sin(math.pi * share)])
    offset = share * length[:, None] + JITTER * _normal(random, len(start), 3) @ bends
    rows = (start[:, None] + offset).long().clamp_(0, len(frames) - 1)
    return torch.nn.functional.embedding(rows, frames)


def warped(copies: Tensor, random: Generator) -> Tensor:
    """PLP frames (B, L, 39), each copy as another speaker. Deltas are linear, so they take the cepstra's map."""
    speaker = torch.randint(SPEAKERS, (len(copies),), generator=random, device=copies.device)
    cepstra = copies.view(len(copies), -1, ORDER + 1) @ _speaker_maps(copies.device)[speaker]
    return cepstra.view_as(copies)


def noised(copies: Tensor, statics: int, step: int, random: Generator) -> Tensor:
    """In place, add noise to each `step` frames, and an offset to the first `statics` numbers, which are not deltas."""
    count, size, width = copies.shape
    copies[:, :, :statics] += OFFSET * _normal(random, count, 1, statics)
    copies.view(count, -1, step, width).add_(_normal(random, count, size // step, 1, width), alpha=NOISE)
    return copies


def warp_maps(bends: Tensor) -> Tensor:
    """For each w -> w + sum of bends[k] sin((k + 1) w), the map of row vectors of cepstra: (V, K) to (V, 12, 12).

    Cepstra are the cosine series of the log spectrum, so reading that spectrum at other frequencies is linear in them.
    """
    axis, order = (torch.arange(POINTS) + 0.5) * math.pi / POINTS, torch.arange(1.0, ORDER + 1)[:, None]
    moved = axis + bends @ torch.sin(order[: bends.shape[1]] * axis)
    return torch.cos(order * moved[:, None]) @ torch.cos(order * axis).T * (2 / POINTS)


@cache
def _speaker_maps(device: torch.device) -> Tensor:
    """Maps of normalised frames (SPEAKERS, 13, 13). A cepstrum's spread before normalisation is about 1 / lifter."""
    random = Generator().manual_seed(0)
    lifter = 1 + LIFTER / 2 * torch.sin(math.pi * torch.arange(1, ORDER + 1) / LIFTER)
    maps = torch.eye(ORDER + 1).repeat(SPEAKERS, 1, 1)
    warps = warp_maps(_normal(random, SPEAKERS, len(WARPS)) * torch.tensor(WARPS))
    maps[:, 1:, 1:] = normalize(warps / lifter[:, None], dim=1)
    return (maps + MIXING * _normal(random, *maps.shape)).to(device)


def _normal(random: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=random, device=random.device)


@dataclass(frozen=True)
class Examples:
    """Pairs come longest first, so those that a crop fits in are the first few."""

    start: Tensor  # (2, P) of each side
    length: Tensor  # (2, P)
    weight: Tensor  # (P,) running total of how often each is drawn
    singles: Spans  # to be paired with copies of themselves


def split_examples(pairs: Matches, segments: Segments) -> tuple[Examples, Examples]:
    """Those to learn from, and those held out. The same speech is held out in every round."""
    run = min(RUN, -(-len(segments) // (2 * HELD_OUT)))
    held = torch.arange(len(segments), device=pairs.first.device) // run % HELD_OUT == 0
    touches = held[pairs.first] | held[pairs.second]
    spans = Spans(segments.start, segments.end)
    return _examples(pairs[~touches], spans, ~held), _examples(pairs[touches], spans, held)


def _examples(pairs: Matches, spans: Spans, singles: Tensor) -> Examples:
    sides = torch.stack([pairs.first, pairs.second])
    sides = sides[:, spans.length[sides].sum(dim=0).argsort(descending=True, stable=True)]
    start, end = spans.start[sides], spans.end[sides]
    # A common word is in many pairs. Drawn evenly they would crowd out the rest, and be each other's negatives.
    middle = (start + end) // 2
    begun, ended = (torch.searchsorted(edge.flatten().sort().values, middle, right=True) for edge in (start, end))
    weight = (begun - ended).prod(dim=0).double() ** -0.25
    return Examples(start, end - start, (weight * 2**16).long().cumsum(0), spans[singles])


@dataclass(frozen=True)
class Batcher:
    frames: Tensor
    step: int
    is_plp: bool  # only cepstra can be warped

    def draw(self, examples: Examples, seed: int) -> Tensor:
        """(2 * PAIRS, L, D), with row i and row PAIRS + i the same thing said. One seed gives one batch."""
        random = Generator(self.frames.device).manual_seed(seed)
        sizes = range(CROPS[0], CROPS[1] + 1, self.step)
        size = sizes[seed % len(sizes)]
        parts = [_crops(examples, PAIRS - COPIES, size, random)] if len(examples.weight) else []
        parts.append(_copies(examples, COPIES if parts else PAIRS, size, random))
        start, length = torch.cat(parts, dim=2).flatten(1)
        views = stretched(self.frames, start, length, size, random)
        if self.is_plp:
            return noised(warped(views, random), ORDER + 1, self.step, random)
        return noised(views, views.shape[2], self.step, random)


def _crops(examples: Examples, count: int, size: int, random: Generator) -> Tensor:
    """The same share of both sides of some pairs, about `size` frames long: start and length (2, 2, count)."""
    fitting = (examples.length.sum(dim=0) >= 2 * size).sum().clamp(min=1)
    drawn = (_uniform(random, count) * examples.weight[fitting[None] - 1]).long()
    pair = torch.searchsorted(examples.weight, drawn, right=True)
    start, length = examples.start[:, pair], examples.length[:, pair]
    share = (2 * size * _pace(random, count) / length.sum(dim=0)).clamp(max=OVERHANG)
    return torch.stack([start + _uniform(random, count) * (1 - share) * length, share * length])


def _copies(examples: Examples, count: int, size: int, random: Generator) -> Tensor:
    """Pieces of speech, each at two paces: start and length (2, 2, count)."""
    chosen = examples.singles[(_uniform(random, count) * len(examples.singles)).long()]
    length = size * _pace(random, 2, count)
    return torch.stack([chosen.start + (chosen.length - length) / 2, length])


def _pace(random: Generator, *shape: int) -> Tensor:
    return torch.exp(STRETCH * (2 * _uniform(random, *shape) - 1))


def _uniform(random: Generator, *shape: int) -> Tensor:
    """In double precision, since single cannot number the frames of two days' speech."""
    return torch.rand(shape, generator=random, device=random.device, dtype=torch.float64)
