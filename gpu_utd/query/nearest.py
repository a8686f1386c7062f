"""The spans of a corpus that are most like one span of any length.

The middle of the query finds places among the run's segments. Each place is then tried with several pairs of edges,
against the whole query, in pieces no longer than the segments that the embedding was made for.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.query.index import Index
from gpu_utd.search.matching import PLACE, best_of_groups
from gpu_utd.selection.evidence import frame_agreement, sampled_frames
from gpu_utd.selection.overlap import self_overlap
from gpu_utd.shards.disk import ranges_of
from gpu_utd.tensors import Segments, Spans

SPARE_PLACES = 60  # tried beyond three for each occurrence asked for
EDGE_STEP = 0.08  # of the query's length
SLOWEST = 1.2  # how much longer than the query's a match's pieces can be


def nearest_spans(
    index: Index, frames: Tensor, query: Spans, count: int, lengths: range, itself: Spans | None
) -> tuple[Segments, Tensor]:
    """Up to `count` spans that do not overlap `itself` or each other, best first, with their scores.

    `query` is one span of `frames`, and `lengths` are those of the run's segments.
    """
    length = int(query.length)
    pieces = math.ceil(length * SLOWEST / lengths[-1])
    found = _candidates(index, frames, query, min(max(length, lengths[0]), lengths[-1]), 3 * count + SPARE_PLACES)
    if itself is not None:
        found = found[self_overlap(found, itself) == 0]
    if not len(found):
        return found, frames.new_empty(0)
    ours, theirs = (
        _in_pieces(index, frames, query, pieces, lengths),
        _in_pieces(index, index.speech.frames, found, pieces, lengths),
    )
    sampled = (sampled_frames(*side) for side in ((index.speech.frames, found), (frames, query)))
    score = (theirs * ours).sum(dim=2).mean(dim=1) + frame_agreement(*sampled)
    order = score.argsort(descending=True, stable=True)
    kept = order[_apart(found[order], count)]
    return found[kept], score[kept]


def _candidates(index: Index, frames: Tensor, query: Spans, probe_length: int, places: int) -> Segments:
    length, stretches = int(query.length), index.speech.stretches
    lead = (length - probe_length) // 2  # negative where the query is shorter than any segment
    start = (query.start + lead).clamp(0, len(frames) - probe_length)
    probe = normalize(index.embedder.embed(frames, Spans(start, start + probe_length)))[0]
    parts = (index.vectors[rows] for rows in ranges_of(index.vectors))
    similarity = torch.cat([torch.mv(part, probe.to(part.dtype)) for part in parts]).float()
    hits = index.segments[best_of_groups(similarity[None], places, PLACE)[1][0]]

    steps = max(2, round(length * EDGE_STEP)) * torch.tensor([-1, 0, 1], device=frames.device)
    moves = torch.cartesian_prod(steps, steps).repeat(len(hits), 1)
    hits = hits[torch.arange(len(hits), device=frames.device).repeat_interleave(len(steps) ** 2)]
    start = torch.maximum(hits.start - lead + moves[:, 0], stretches.start[hits.stretch])
    end = torch.minimum(hits.end + (length - probe_length - lead) + moves[:, 1], stretches.end[hits.stretch])
    return Segments(start, end, hits.stretch, hits.recording)[2 * (end - start) > length]


def _in_pieces(index: Index, frames: Tensor, spans: Spans, pieces: int, lengths: range) -> Tensor:
    """Unit vectors of equal parts of each span: (N, pieces, D)."""
    edges = spans.start[:, None] + spans.length[:, None] * torch.arange(pieces + 1, device=frames.device) // pieces
    start = edges[:, :-1].flatten()
    end = start + edges.diff().flatten().clamp(1, lengths[-1])
    return normalize(index.embedder.embed(frames, Spans(start, end))).unflatten(0, (len(spans), pieces))


def _apart(spans: Spans, count: int) -> list[int]:
    """The first `count` spans that overlap no earlier one of them."""
    kept: dict[int, tuple[int, int]] = {}
    for row, (start, end) in enumerate(zip(spans.start.tolist(), spans.end.tolist(), strict=True)):
        if len(kept) < count and all(end <= low or high <= start for low, high in kept.values()):
            kept[row] = start, end
    return list(kept)
