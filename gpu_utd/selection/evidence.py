"""A pair's score: its embeddings' similarity, corrected by what else is known of its two sides."""

from functools import cache

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.tensors import MARGIN, Matches, Neighbours, Rows, Spans

HUB_WEIGHT = 0.38  # of each side's hubness
SHARED_WEIGHT = 0.2  # of the share of their neighbours' places that the sides have in common
INSIDE_WEIGHT = 0.4  # of the mean cosine of their frames, which whitening has no say in
OUTSIDE_WEIGHT = 0.15  # of the same just past their edges: a match that goes on has its edge phones right
INSIDE_FRAMES = 8
WEIGHED_NEIGHBOURS = 8  # the first of a longer list, so that scores keep their scale whatever k is
OUTSIDE = MARGIN // 2  # frames past an edge; the furthest whose deltas lie in the margin
NEARBY = 2**14  # segments


def hubness(similarity: Tensor) -> Tensor:
    """The mean similarity of each segment's worse half of neighbours (N, k). High for sounds that match anything."""
    weighed = similarity[:, :WEIGHED_NEIGHBOURS]
    return weighed[:, weighed.shape[1] // 2 :].clamp(min=0).mean(dim=1)


def sampled_frames(frames: Rows, spans: Spans) -> Tensor:
    """Frames at even steps through each span, then the one before it and the one after: (N, INSIDE_FRAMES + 2, D)."""
    share = (torch.arange(INSIDE_FRAMES, device=frames.device) + 0.5) / INSIDE_FRAMES
    start, end = spans.start[:, None], spans.end[:, None]
    rows = torch.cat([start + (share * (end - start)).long(), start - OUTSIDE, end - 1 + OUTSIDE], dim=1)
    return frames.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def frame_weights(sampled: Tensor) -> Tensor:
    """For `sampled_frames` (N, F, D), factors (N, F) after which two sides' inner product is their weighted cosines."""
    return _root_weights(sampled.device) / torch.linalg.vector_norm(sampled, dim=2).clamp_(min=1e-12)


def frame_agreement(first: Tensor, second: Tensor) -> Tensor:
    """The weighted cosines of two sides' `sampled_frames`: (N,)."""
    return (torch.linalg.vecdot(first, second) * frame_weights(first) * frame_weights(second)).sum(dim=1)


def with_evidence(matches: Matches, neighbours: Neighbours, frames: Rows, spans: Spans) -> Matches:
    """Add the agreement of the two sides' frames, surroundings and neighbours to their scores."""
    k, spans = min(neighbours.index.shape[1], WEIGHED_NEIGHBOURS), Spans(spans.start, spans.end)
    order = (matches.second.int() // NEARBY).argsort(stable=True)  # so that a block reads few shards
    ordered = matches[order]

    def score(rows: slice) -> Tensor:
        sides = ordered.first[rows], ordered.second[rows]
        ours, theirs = (neighbours.index.index_select(0, side)[:, :k] // neighbours.place for side in sides)
        shared = (ours[:, :, None] == theirs.masked_fill_(theirs < 0, -2)[:, None]).flatten(1).sum(dim=1)
        agreement = frame_agreement(*(sampled_frames(frames, spans[side]) for side in sides))
        return ordered.score[rows] + agreement + SHARED_WEIGHT / k * shared

    row_bytes = (INSIDE_FRAMES + 2) * (12 * frames.shape[1] + 32) + 9 * k * k  # both sides' frames, and their product
    scores = fill_rows(torch.empty_like(matches.score), score, row_bytes)
    return Matches(matches.first, matches.second, torch.empty_like(scores).index_copy_(0, order, scores))


@cache
def _root_weights(device: torch.device) -> Tensor:
    weights = [INSIDE_WEIGHT / INSIDE_FRAMES] * INSIDE_FRAMES + [OUTSIDE_WEIGHT / 2] * 2
    return torch.tensor(weights).sqrt().to(device)
