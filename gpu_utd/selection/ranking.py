"""One ranking of the whole corpus's pairs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from gpu_utd.features.extraction import frame_size
from gpu_utd.runtime.blocks import block_rows, fill_rows, slices
from gpu_utd.selection.evidence import HUB_WEIGHT, blurred, clarity_of, hubness, with_evidence
from gpu_utd.selection.suppression import best_first, in_order, suppress
from gpu_utd.settings import Paper, Settings
from gpu_utd.steps import Extent, Footprint, Sizes, Step, computed, unsplit
from gpu_utd.tensors import (
    Matches,
    Neighbours,
    Rows,
    Segments,
    Speech,
    Stretches,
    all_matches,
    rows_within,
    spread_sample,
)

CANDIDATES_PER_SEGMENT = 1.0  # neighbours that are scored in full
SAMPLE = 100_000


@dataclass(frozen=True)
class Candidates:
    """Pairs with their embeddings' scores: each task's `in_order`, end to end."""

    first: Rows
    second: Rows
    score: Rows
    counts: tuple[int, ...]  # from each task


def rank_pairs(
    neighbours: Neighbours, speech: Speech, segments: Segments, candidates: float = CANDIDATES_PER_SEGMENT
) -> Matches:
    """The pairs that survive suppression, best first."""
    return best_first(
        computed(surviving_pairs(neighbours, speech, segments, candidates=candidates), segments.start.device)
    )


def surviving_pairs(
    neighbours: Neighbours,
    speech: Speech,
    segments: Segments,
    sizes: Sizes = Sizes(),
    candidates: float = CANDIDATES_PER_SEGMENT,
) -> Step[Matches]:
    """The steps of `rank_pairs`. A slot's pairs all begin in one stretch, so they meet in one task."""
    tasks = sizes.tasks(len(segments), sizes.shard_rows / 2)
    # Sparse segments offer more each, so that there is a candidate for every frame and the ranking runs as deep.
    each = max(candidates, int(speech.stretches.length.sum()) / len(segments))
    clarity: Step[Rows] = Step("clarity", clarity_of, (speech, segments), tasks, prepared=True)
    given = neighbours, clarity, each, tasks
    offers: Step[Candidates] = Step("candidates", _offering, given, tasks, prepared=True, at_once=2)
    frames: Step[Rows] = Step("blurred", blurred, (speech.frames,), slices(len(speech.frames), sizes.shard_rows))
    inputs = offers, neighbours, frames, segments, speech.stretches
    return Step("pairs", _selected, inputs, unsplit(tasks, segments.stretch), at_once=2)


def to_coverage(matches: Matches, trusted: int, speech: Speech, segments: Segments, coverage: float) -> Matches:
    """The trusted pairs, and enough more to cover this share of the speech."""
    return matches[: max(trusted, depth_for_coverage(matches, speech, segments, coverage))]


def footprint(extent: Extent, settings: Settings, _: torch.device) -> Footprint:
    """The ranking, with its sides as it is sorted and cut; the blurred frames and clarity; and the table of pairs."""
    stored = 2 * frame_size(settings.features) * extent.frames + 4 * extent.segments
    return Footprint(working=28 * extent.segments, stored=stored, files=30 * extent.frames)


def _selected(
    offers: Candidates, neighbours: Neighbours, frames: Rows, segments: Segments, stretches: Stretches, rows: slice
) -> Matches:
    found = []
    for start, stop in pairwise(accumulate(offers.counts, initial=0)):
        ours = rows_within(offers.first[start:stop], rows)
        ours = slice(start + ours.start, start + ours.stop)
        found.append(Matches(offers.first[ours].long(), offers.second[ours].long(), offers.score[ours]))
    scored = with_evidence(in_order(all_matches(found)), neighbours, frames, segments, stretches)
    return suppress(scored, segments, Paper.pair_overlap)


def _offering(
    neighbours: Neighbours, clarity: Rows, per_segment: float, tasks: list[slice]
) -> Callable[[slice], Candidates]:
    """The task of finding some rows' candidates: the best overall, and each place's best, so all speech has a pair."""
    count, k = neighbours.index.shape
    place = neighbours.place * k  # entries
    bias = torch.cat([clarity[rows] - HUB_WEIGHT * hubness(neighbours.similarity[rows]) for rows in tasks])

    def corrected(rows: slice | Tensor) -> Tensor:
        return neighbours.similarity[rows] + bias[rows, None] + bias[neighbours.index[rows]]

    entries = spread_sample(count * k, SAMPLE, bias.device)
    sample = corrected(entries // k).gather(1, entries[:, None] % k)[:, 0]
    bar = sample.kthvalue(max(1, math.ceil(len(sample) * (1 - per_segment / k)))).values

    def offer(rows: slice) -> Candidates:
        scores = bias.new_empty(rows.stop - rows.start, k)
        flat = fill_rows(scores, lambda part: corrected(slice(rows.start + part.start, rows.start + part.stop)), 32 * k)
        flat = flat.flatten()
        places = torch.nn.functional.pad(flat, (0, -len(flat) % place), value=-torch.inf).view(-1, place)
        best = places.argmax(dim=1) + torch.arange(len(places), device=flat.device) * place
        chosen = torch.cat([(flat >= bar).nonzero()[:, 0], best])
        matches = Matches(rows.start + chosen // k, neighbours.index[rows].flatten()[chosen].long(), flat[chosen])
        matches = in_order(matches[matches.second >= 0])
        return Candidates(matches.first.int(), matches.second.int(), matches.score, (len(matches),))

    return offer


def depth_for_coverage(matches: Matches, speech: Speech, segments: Segments, coverage: float) -> int:
    """How many of the first pairs cover this share of the speech: all of them, if they fall short."""
    needed, depth = math.ceil(coverage * int(speech.stretches.length.sum())), len(matches)
    first_rank = torch.full((len(speech.frames),), depth, dtype=torch.int32, device=matches.score.device)
    block = block_rows(80, first_rank.device) if first_rank.is_cuda else max(needed // 16, 2**14)
    for rows in slices(depth, block):  # the first few are nearly always enough
        sides = torch.cat([matches.first[rows], matches.second[rows]])
        start, last = segments.start[sides], segments.end[sides] - 1
        rank = torch.arange(rows.start, rows.stop, dtype=torch.int32, device=sides.device).repeat(2)
        for frame in range(int((last - start).max()) + 1):
            first_rank.scatter_reduce_(0, torch.minimum(start + frame, last), rank, "amin")
        if len(covered := first_rank[first_rank < depth]) >= needed:
            return int(covered.kthvalue(needed).values) + 1
    return depth
