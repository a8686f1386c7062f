"""One vector for a whole word. Pairs want the commonest directions whitened away; those are the commonest words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from gpu_utd.runtime.blocks import block_rows, stream_blocks
from gpu_utd.segments.syllables import QUIETEST, stretch_of
from gpu_utd.tensors import Spans, Speech, Stretches, ragged_range, spread_sample

PARTS = 5  # of a word, each sharing half of itself with the next
COMPONENTS = 96
POWER = 0.1  # of the variance that divides a component
SAMPLE = 8_000  # words to which the components are fitted
FEWEST = 2  # words for each component; with fewer, the components would only tell those words apart
NEAR_EDGE = 30  # frames from the ends of a stretch, within which a frame also tells where it is
EDGE_STRETCHES = 1_000
EDGE_PRIOR = 20  # stretches' worth of belief that it does not
AGREEING = 4_000  # pairs to which the map of the frames is fitted
RIDGE = 0.1
PACE_FLOOR, LOUDNESS_POWER = 0.05, 0.25
CONTEXT = 3  # frames on each side of one, from which its pace is measured
UNIT = 1024  # sums are taken in whole numbers of this fraction, so they are exact on any device and in any block


@dataclass(frozen=True)
class WordSpace:
    """What the vectors learn from a corpus."""

    places: Tensor  # (2, NEAR_EDGE + 1, D) the mean frame at each distance from a stretch's start and from its end
    projection: Tensor  # (PARTS * D, C)
    shift: Tensor  # (C,), added after it


def fit_word_space(speech: Speech, words: Spans, first: Spans, second: Spans) -> WordSpace:
    """From a first cut into words, and the sides of matching pairs, best first."""
    size, device = speech.frames.shape[1], words.start.device
    plain = WordSpace(_place_means(speech), *[torch.zeros(0, device=device)] * 2)

    def parts(spans: Spans) -> Tensor:
        order = spans.start.argsort(stable=True)
        found = _by_blocks(lambda block: _parts(speech, block, plain), spans[order], size)
        return torch.cat(list(found))[order.argsort()]

    mapping = torch.eye(size, device=device)
    if len(first) >= size:
        mapping = _agreeing(*(parts(side[:AGREEING]).view(-1, size) for side in (first, second)))
    sample = (parts(words[spread_sample(len(words), SAMPLE, device)]).view(-1, size) @ mapping).view(-1, PARTS * size)
    length = sample.norm(dim=1, keepdim=True).clamp(min=1e-9)
    mean = sample.sum(dim=0) / (len(sample) + 1)
    centred, directions = (sample - mean) / length, torch.eye(PARTS * size, device=device)
    if len(sample) >= FEWEST * COMPONENTS:
        variance, directions = torch.linalg.eigh((centred.T @ centred).double())
        directions = (directions / variance.clamp(min=1e-4 * variance[-1] + 1e-12) ** POWER)[:, -COMPONENTS:].float()
    return replace(plain, projection=torch.block_diag(*[mapping] * PARTS) @ directions, shift=-mean @ directions)


def word_vectors(speech: Speech, words: Spans, space: WordSpace) -> Tensor:
    """Of unit length, for spans in order of start: (N, C)."""

    def embed(block: Spans) -> Tensor:
        return normalize(torch.addmm(space.shift, _parts(speech, block, space), space.projection))

    return torch.cat([space.projection[:0], *_by_blocks(embed, words, speech.frames.shape[1])])


def _parts(speech: Speech, words: Spans, space: WordSpace) -> Tensor:
    """The mean frames of each word's parts, side by side: (N, PARTS * D).

    The parts hold equal shares of change in the sound, not of time, so a vowel that is drawn out does not shift them.
    """
    reach, fresh = _new_rows(words)
    word, step = ragged_range(fresh)
    rows = ((reach - fresh)[word] + step).clamp_(0, len(speech.frames) - 1)
    start = fresh.cumsum(0) - (reach - words.start)  # among those rows
    frames = speech.frames.index_select(0, rows).float()
    for means, distance in zip(space.places, _distances(rows, speech.stretches), strict=True):
        frames -= means.index_select(0, distance)
    sounds = normalize(frames[:-2] + frames[1:-1] + frames[2:])
    pace = pad((sounds[4:] - sounds[:-4]).norm(dim=1), (CONTEXT, CONTEXT)) + PACE_FLOOR
    weight = (UNIT * pace * (speech.envelope[rows].clamp(max=1) + QUIETEST) ** LOUDNESS_POWER).ceil()
    clock = pad(weight.long().cumsum(0), (1, 0))
    sums = pad(frames.mul_(weight[:, None]).round_().int().cumsum(0, dtype=torch.int32), (0, 0, 1, 0))
    began, lasted = clock[start, None], (clock[start + words.length] - clock[start])[:, None]
    times = began + lasted * torch.arange(PARTS + 2, device=rows.device) // (PARTS + 1)
    marks = torch.searchsorted((clock[:-1] + clock[1:]) // 2 + 1, times, right=True)
    at, clocks = sums.index_select(0, marks.flatten()).unflatten(0, marks.shape), clock[marks]
    return ((at[:, 2:] - at[:, :-2]) / (clocks[:, 2:] - clocks[:, :-2]).clamp(min=1)[:, :, None]).flatten(1)


def _new_rows(words: Spans) -> tuple[Tensor, Tensor]:
    """The row up to which the words so far need frames, and how many of those each word adds: (N,) each."""
    reach = words.end.cummax(0).values + CONTEXT
    return reach, reach - torch.maximum(words.start - CONTEXT, pad(reach, (1, 0), value=-CONTEXT)[:-1])


def _by_blocks(work: Callable[[Spans], Tensor], words: Spans, size: int) -> Iterator[Tensor]:
    device = words.start.device
    block = (_new_rows(words)[1] + 3 * PARTS).cumsum(0) // block_rows(12 * size, device)
    bounds = [0, *block.unique_consecutive(return_counts=True)[1].cumsum(0).tolist()]
    return stream_blocks(work, (words[low:high] for low, high in pairwise(bounds)), device)


def _distances(rows: Tensor, stretches: Stretches) -> tuple[Tensor, Tensor]:
    stretch = stretch_of(rows + CONTEXT, stretches)
    return (rows - stretches.start[stretch]).clamp_(0, NEAR_EDGE), (stretches.end[stretch] - 1 - rows).clamp_(
        0, NEAR_EDGE
    )


def _place_means(speech: Speech) -> Tensor:
    """Only long stretches are used. Where each is one word, its place would take the word's own sound away."""
    long = speech.stretches[speech.stretches.length >= 2 * NEAR_EDGE]
    long = long[spread_sample(len(long), EDGE_STRETCHES, long.start.device)]
    steps = torch.arange(NEAR_EDGE, device=long.start.device)
    rows = torch.stack([long.start[:, None] + steps, long.end[:, None] - 1 - steps])
    sums = speech.frames.index_select(0, rows.flatten()).float().unflatten(0, rows.shape).sum(dim=1)
    return pad(sums / (len(long) + EDGE_PRIOR), (0, 0, 0, 1))


def _agreeing(one: Tensor, other: Tensor) -> Tensor:
    """A discriminant analysis: the map (D, D) that favours the directions in which matching frames (P, D) agree."""
    within, total = ((each.T @ each).double() for each in (one - other, torch.cat([one, other])))
    within /= within.diagonal().mean().clamp(min=1e-9)
    within.diagonal().add_(RIDGE)
    variance, directions = torch.linalg.eigh(within)
    even = directions * variance.rsqrt()
    variance, directions = torch.linalg.eigh(even.T @ total @ even)
    return (even @ directions * (variance.clamp(min=0) / variance[-1].clamp(min=1e-9)) ** 0.25).float()
