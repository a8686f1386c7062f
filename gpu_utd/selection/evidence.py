"""A pair's score: its embeddings' similarity, corrected by what else is known of its two sides."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.linalg import vecdot, vector_norm
from torch.nn.functional import embedding_bag, normalize

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.tensors import MARGIN, Matches, Neighbours, Rows, Segments, Spans, Speech, Stretches, spread_sample

HUB_WEIGHT = 0.38  # of each side's hubness
SHARED_WEIGHT = 0.3  # of the share of their neighbours' places that the sides have in common
FRAMES_WEIGHT = 2.4  # of the agreement of their blurred frames, which whitening has no say in
PAUSE_WEIGHT = 0.09  # for each edge at which both meet a pause
WEIGHED_NEIGHBOURS = 8  # the first of a longer list, so that scores keep their scale whatever k is
NEARBY = 2**14  # segments

INSIDE = 6  # frames that are compared, at even steps
OUTSIDE = {1: 0.05, 6: 0.095}  # the shares of those this far past an edge: a match that goes on has its edges right
BLUR = MARGIN - max(OUTSIDE)  # frames on each side
AT_A_PAUSE = 4  # frames

STILL_WEIGHT = 0.23  # of the length of a segment's mean unit frame: one long sound is a phone, and matches any other
EDGE_WEIGHTS = {-3: 0.034, 0: 0.047, 3: -0.02}  # of the change in sound, by frames inwards from an edge
LOUD_WEIGHT, LOUD_EDGE_WEIGHT = 0.028, -0.009  # of the log amplitude, against its stretch's
CHANGE = 2  # frames on each side of the one whose change is measured
SAMPLE = 10_000


def hubness(similarity: Tensor) -> Tensor:
    """The mean similarity of each segment's worse half of neighbours (N, k). High for sounds that match anything."""
    weighed = similarity[:, :WEIGHED_NEIGHBOURS]
    return weighed[:, weighed.shape[1] // 2 :].clamp(min=0).mean(dim=1)


def blurred(frames: Rows, rows: slice) -> Tensor:
    """Some frames, each averaged with those around it, in half precision."""

    def block(part: slice) -> Tensor:
        around = torch.arange(part.start - BLUR, part.stop + BLUR, device=frames.device) + rows.start
        return frames.index_select(0, around.clamp_(0, len(frames) - 1)).unfold(0, 2 * BLUR + 1, 1).mean(dim=2)

    size = frames.shape[1]
    return fill_rows(
        torch.empty(rows.stop - rows.start, size, dtype=torch.half, device=frames.device), block, 16 * size
    )


def sampled_frames(frames: Rows, spans: Spans) -> Tensor:
    """Frames at even steps through each span, then those before it and after it: (N, F, D)."""
    start, end = spans.start[:, None], spans.end[:, None]
    outside = [row for step in OUTSIDE for row in (start - step, end - 1 + step)]
    rows = torch.cat([_inside(spans), *outside], dim=1)
    return frames.index_select(0, rows.flatten()).unflatten(0, rows.shape).float()


def frame_agreement(first: Tensor, second: Tensor) -> Tensor:
    """The weighted mean cosine of two sides' `sampled_frames`: (N,)."""
    cosines = vecdot(first, second) / (vector_norm(first, dim=2) * vector_norm(second, dim=2)).clamp_(min=1e-12)
    return (cosines * _shares(cosines.device)).sum(dim=1)


def clarity_of(speech: Speech, segments: Segments) -> Callable[[slice], Tensor]:
    """The task of finding what some segments add to any pair, by how like a word they sound: (N,).

    A word has several sounds, begins and ends where the sound changes, and is louder inside than at its edges.
    """
    frames, stretches = speech.frames, speech.stretches
    some = segments.start[spread_sample(len(segments), SAMPLE, frames.device)]
    usual_change = _change(*(normalize(frames[some + step]) for step in (-CHANGE, CHANGE))).mean().clamp(min=1e-3)
    bounds = torch.stack([stretches.start, stretches.end], dim=1).flatten()
    level = torch.segment_reduce(_loudness(speech.envelope), "mean", offsets=bounds)[::2]

    def clarity(rows: slice) -> Tensor:
        ours = segments[rows]
        low, high = int(ours.start.min()) - MARGIN, int(ours.end.max()) + MARGIN
        unit, loudness = normalize(frames[low:high]), _loudness(speech.envelope[low:high])
        change = _change(unit[: -2 * CHANGE], unit[2 * CHANGE :]) / usual_change

        def block(part: slice) -> Tensor:
            start, end, usual = ours.start[part] - low, ours.end[part] - low, level[ours.stretch[part]]
            inside = _inside(Spans(start, end))
            total = -STILL_WEIGHT * vector_norm(embedding_bag(inside, unit), dim=1)
            for step, weight in EDGE_WEIGHTS.items():
                total += weight * (change[start + step - CHANGE] + change[end - step - CHANGE] - 2)
            total += LOUD_WEIGHT * (loudness[inside].mean(dim=1) - usual)
            return total + LOUD_EDGE_WEIGHT * (loudness[start] + loudness[end] - 2 * usual)

        return fill_rows(unit.new_empty(len(ours)), block, 4 * frames.shape[1] + 256)

    return clarity


def with_evidence(
    matches: Matches, neighbours: Neighbours, frames: Rows, segments: Segments, stretches: Stretches
) -> Matches:
    """Add the agreement of the two sides' `blurred` frames, their pauses and their neighbours to their scores."""
    k = min(neighbours.index.shape[1], WEIGHED_NEIGHBOURS)
    order = (matches.second.int() // NEARBY).argsort(stable=True)  # so that a block reads few shards
    ordered = matches[order]

    def score(rows: slice) -> Tensor:
        sides = ordered.first[rows], ordered.second[rows]
        ours, theirs = (neighbours.index.index_select(0, side)[:, :k] // neighbours.place for side in sides)
        shared = (ours[:, :, None] == theirs.masked_fill_(theirs < 0, -2)[:, None]).flatten(1).sum(dim=1)
        first, second = (segments[side] for side in sides)
        agreement = frame_agreement(sampled_frames(frames, first), sampled_frames(frames, second))
        pauses = (_at_pauses(first, stretches) & _at_pauses(second, stretches)).sum(dim=0)
        return ordered.score[rows] + FRAMES_WEIGHT * agreement + PAUSE_WEIGHT * pauses + SHARED_WEIGHT / k * shared

    row_bytes = (INSIDE + 2 * len(OUTSIDE)) * (12 * frames.shape[1] + 32) + 9 * k * k  # both sides, and their product
    scores = fill_rows(torch.empty_like(matches.score), score, row_bytes)
    return Matches(matches.first, matches.second, torch.empty_like(scores).index_copy_(0, order, scores))


def _inside(spans: Spans) -> Tensor:
    share = (torch.arange(INSIDE, device=spans.start.device) + 0.5) / INSIDE
    return spans.start[:, None] + (share * spans.length[:, None]).long()


def _at_pauses(segments: Segments, stretches: Stretches) -> Tensor:
    """Whether each begins its stretch, and whether it ends it: (2, N)."""
    gaps = segments.start - stretches.start[segments.stretch], stretches.end[segments.stretch] - segments.end
    return torch.stack(gaps) < AT_A_PAUSE


def _change(before: Tensor, after: Tensor) -> Tensor:
    return 1 - vecdot(before, after)


def _loudness(envelope: Tensor) -> Tensor:
    return (envelope + 1e-5).log_()


@cache
def _shares(device: torch.device) -> Tensor:
    outside = [share for share in OUTSIDE.values() for _ in range(2)]
    return torch.tensor([(1 - sum(outside)) / INSIDE] * INSIDE + outside).to(device)
