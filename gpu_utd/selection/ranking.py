"""One ranking of the whole corpus's pairs, and how far down it can be trusted."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.search.matching import PLACE
from gpu_utd.selection.evidence import HUB_WEIGHT, hubness, with_evidence
from gpu_utd.selection.suppression import best_first, in_order, suppress
from gpu_utd.settings import Paper
from gpu_utd.shards.disk import rows_within
from gpu_utd.shards.files import Tensors
from gpu_utd.shards.local import two_at_once
from gpu_utd.shards.sizes import row_tasks, unsplit
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Matches, Neighbours, Segments, Speech, all_matches, spread_sample

CANDIDATES_PER_SEGMENT = 1.0  # neighbours that are scored in full
SAMPLE = 100_000
TASK_ROWS = 2**20


CHANCE_PAIRS = 20_000
TRUSTED_DEVIATIONS = 4.85
TRUSTED_COVERAGE = 0.8  # the rest of the speech is mostly words that do not repeat, however good the features


def rank_pairs(
    neighbours: Neighbours,
    speech: Speech,
    segments: Segments,
    candidates: float = CANDIDATES_PER_SEGMENT,
    store: Store = Store(),
) -> Matches:
    """The pairs that survive suppression, best first."""
    frames = speech.frames
    tasks, schedule = row_tasks(len(segments), TASK_ROWS), two_at_once(frames.device)
    spans, store = store.shared("segments", segments), store.given(candidates)

    def prepare() -> Callable[[slice], Tensors]:
        offers = store.make("candidates", tasks, lambda: _offering(neighbours, candidates, tasks), schedule)
        pairs, scores = offers["pairs"], offers["scores"]
        parts = offers.ranges("pairs")

        def select(rows: slice) -> Tensors:
            """A slot's pairs all begin in one stretch, so they meet in one task."""
            found = []
            for part in parts:
                ours = rows_within(offered := pairs[part], slice(rows.start << 32, rows.stop << 32))
                found.append(Matches(offered[ours] >> 32, offered[ours] & 0xFFFFFFFF, scores[part][ours]))
            scored = with_evidence(in_order(all_matches(found)), neighbours, frames, spans)
            return dict(vars(suppress(scored, spans, Paper.pair_overlap)))

        return select

    kept = store.make("pairs", unsplit(tasks, segments.stretch), prepare, schedule)
    store.discard("candidates")
    return best_first(Matches(kept["first"][:], kept["second"][:], kept["score"][:]))


def candidates_per_segment(speech: Speech, segments: Segments) -> float:
    """Sparse segments offer more each, so that there is a candidate for every frame and the ranking runs as deep."""
    return max(CANDIDATES_PER_SEGMENT, int(speech.stretches.length.sum()) / len(segments))


def _offering(neighbours: Neighbours, per_segment: float, tasks: list[slice]) -> Callable[[slice], Tensors]:
    """The task of finding some rows' candidates: the best overall, and each place's best, so all speech has a pair."""
    count, k = neighbours.index.shape
    hub = torch.cat([hubness(neighbours.similarity[rows]) * HUB_WEIGHT for rows in tasks])

    def corrected(rows: slice | Tensor) -> Tensor:
        return neighbours.similarity[rows] - hub[rows, None] - hub[neighbours.index[rows]]

    entries = spread_sample(count * k, SAMPLE, hub.device)
    sample = corrected(entries // k).gather(1, entries[:, None] % k)[:, 0]
    bar = sample.kthvalue(max(1, math.ceil(len(sample) * (1 - per_segment / k)))).values

    def offer(rows: slice) -> Tensors:
        scores = hub.new_empty(rows.stop - rows.start, k)
        flat = fill_rows(scores, lambda part: corrected(slice(rows.start + part.start, rows.start + part.stop)), 32 * k)
        flat = flat.flatten()
        places = torch.nn.functional.pad(flat, (0, -len(flat) % (PLACE * k)), value=-torch.inf).view(-1, PLACE * k)
        best = places.argmax(dim=1) + torch.arange(len(places), device=flat.device) * PLACE * k
        chosen = torch.cat([(flat >= bar).nonzero()[:, 0], best])
        matches = Matches(rows.start + chosen // k, neighbours.index[rows].flatten()[chosen].long(), flat[chosen])
        matches = in_order(matches[matches.second >= 0])
        return {"pairs": matches.first << 32 | matches.second, "scores": matches.score}

    return offer


def trusted_pairs(
    matches: Matches, vectors: Tensor, neighbours: Neighbours, speech: Speech, segments: Segments, caution: float
) -> int:
    """How many of the first pairs are worth using: those well above chance, by `caution` more deviations than usual."""
    chance = chance_scores(vectors, neighbours, speech, segments)
    clear = int((matches.score > chance.mean() + (TRUSTED_DEVIATIONS + caution) * chance.std(correction=0)).sum())
    return depth_for_coverage(matches[:clear], speech, segments, TRUSTED_COVERAGE)


def chance_scores(vectors: Tensor, neighbours: Neighbours, speech: Speech, segments: Segments) -> Tensor:
    """The scores of segments paired at random."""
    first = spread_sample(len(vectors), CHANCE_PAIRS, vectors.device)
    second = first[torch.randperm(len(first), generator=torch.Generator().manual_seed(0)).to(first.device)]
    similarity = (vectors[first].float() * vectors[second].float()).sum(dim=1)
    return with_evidence(Matches(first, second, similarity), neighbours, speech.frames, segments).score


def depth_for_coverage(matches: Matches, speech: Speech, segments: Segments, coverage: float) -> int:
    """How many of the first pairs cover this share of the speech: all of them, if they fall short."""
    sides = torch.stack([matches.first, matches.second], dim=1).flatten()
    start, end = segments.start[sides], segments.end[sides]
    rank = torch.arange(len(sides), device=sides.device) // 2
    first_rank = rank.new_full((len(speech.frames),), len(matches))
    for frame in range(int((end - start).max()) if len(matches) else 0):
        first_rank.scatter_reduce_(0, torch.minimum(start + frame, end - 1), rank, "amin")
    needed = math.ceil(coverage * int(speech.stretches.length.sum()))
    return min(int(first_rank.kthvalue(needed).values) + 1, len(matches))
