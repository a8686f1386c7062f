"""Overlap, and non-maximal suppression (Thual et al. 2018, section 3.5)."""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.launch import launch_cuda, use_kernel
from gpu_utd.records import packed, unpacked
from gpu_utd.runtime.compiled import compiled
from gpu_utd.tensors import Matches, Segments, Spans

SMALL_SLOT = 256  # pairs; up to here, trying every kept pair is faster than looking up the near ones
SCATTER = 1_000_003  # a prime, which spreads rows of squares over a hash table


def self_overlap(first: Spans, second: Spans) -> Tensor:
    """Share of the shorter span that the two have in common: (P,), 0 where they are apart."""
    if use_kernel("overlap", first.start.device):
        given = torch.broadcast_tensors(first.start, first.end, second.start, second.end)
        edges = [edge.long().contiguous() for edge in given]
        share = first.start.new_empty(len(edges[0]), dtype=torch.float32)
        launch_cuda("self_overlap", len(share), *edges, len(share), share)
        return share
    common = torch.minimum(first.end, second.end) - torch.maximum(first.start, second.start)
    return common.clamp(min=0) / torch.minimum(first.length, second.length)


def in_order(matches: Matches) -> Matches:
    """Each pair once, with its earlier segment first, sorted by position. A repeated pair keeps its best score."""
    first, second = torch.minimum(matches.first, matches.second), torch.maximum(matches.first, matches.second)
    keys, pair = packed(first.long(), second).unique(return_inverse=True)
    score = matches.score.new_empty(len(keys)).scatter_reduce_(0, pair, matches.score, "amax", include_self=False)
    return Matches(*unpacked(keys), score)


def best_first(matches: Matches) -> Matches:
    matches = matches[:]  # in memory
    return matches[matches.score.argsort(descending=True, stable=True)]


def suppress(matches: Matches, segments: Segments, limit: float) -> Matches:
    """Best first, the pairs that no better kept pair overlaps by more than `limit`. They come `in_order`."""
    matches = best_first(matches)
    order, slot, boxes = by_slot(matches, segments)
    kept = torch.empty_like(order, dtype=torch.bool)
    kept[order] = survivors(slot, boxes, limit)
    return matches[kept]


def by_slot(matches: Matches, segments: Segments) -> tuple[Tensor, Tensor, Tensor]:
    """The order that brings together the pairs of the same two stretches, and their slots and boxes in that order."""
    slot, order = packed(segments.stretch[matches.first], segments.stretch[matches.second]).sort(stable=True)
    first, second = matches.first[order], matches.second[order]
    edges = [edge[side] for side in (first, second) for edge in (segments.start, segments.end)]
    return order, slot, torch.stack(edges, dim=1)


def survivors(slot: Tensor, boxes: Tensor, limit: float) -> Tensor:
    """Which pairs are kept: (P,). `boxes` (P, 4) has both sides' edges, by rising slot and best first in a slot."""
    if use_kernel("suppression", slot.device):
        return _survivors_by_kernel(slot.contiguous(), boxes.long().contiguous(), float(limit))
    kept = np.zeros(len(slot), np.bool_)
    edges, cuts = boxes.cpu().numpy(), np.flatnonzero(np.diff(slot.cpu().numpy(), prepend=-1, append=-1))
    slots, large = np.stack([cuts[:-1], cuts[1:]], axis=1), np.diff(cuts) > SMALL_SLOT
    _greedy(slots[~large], edges, limit, kept, np.empty(SMALL_SLOT, np.int64))
    for low, high in slots[large]:  # called from here so that most runs never wait for it to compile
        _greedy_by_square(edges[low:high], limit, kept[low:high])
    return torch.from_numpy(kept).to(slot.device)


def _survivors_by_kernel(slot: Tensor, boxes: Tensor, limit: float) -> Tensor:
    if not len(slot):
        return torch.zeros_like(slot, dtype=torch.bool)
    slot_start, longest = torch.searchsorted(slot, slot), (boxes[:, 1::2] - boxes[:, ::2]).max()
    heads, kept = torch.full_like(slot_start, -1), torch.empty_like(slot, dtype=torch.bool)
    launch_cuda(
        "suppress", len(slot), slot_start, boxes, len(slot), limit, longest, heads, torch.empty_like(heads), kept
    )
    return kept


@compiled
def _greedy(slots: NDArray, boxes: NDArray, limit: float, kept: NDArray, winners: NDArray) -> None:
    """Small slots, each given by its first row and the row after its last: (S, 2). `winners` is scratch space."""
    for slot in range(len(slots)):
        count = 0
        for pair in range(slots[slot, 0], slots[slot, 1]):
            for position in range(count):
                if _covers(boxes, winners[position], pair, limit):
                    break
            else:
                kept[pair], winners[count] = True, pair
                count += 1


@compiled
def _greedy_by_square(boxes: NDArray, limit: float, kept: NDArray) -> None:
    """One large slot. Kept pairs are listed by the square that their starts fall in, so each pair meets only a few."""
    side = max((boxes[:, 1] - boxes[:, 0]).max(), (boxes[:, 3] - boxes[:, 2]).max())
    last = (1 << int(np.log2(len(boxes)) + 1)) - 1
    heads, after = np.full(last + 1, -1), np.empty(len(boxes), np.int64)
    for pair in range(len(boxes)):
        row, column, covered = boxes[pair, 0] // side, boxes[pair, 2] // side, False
        for square in range(9):
            winner = heads[((row + square // 3 - 1) * SCATTER + column + square % 3 - 1) & last]
            while winner >= 0 and not covered:
                covered, winner = _covers(boxes, winner, pair, limit), after[winner]
        if not covered:
            home = (row * SCATTER + column) & last
            kept[pair], after[pair], heads[home] = True, heads[home], pair


@njit(inline="always")
def _covers(boxes: NDArray, winner: int, pair: int, limit: float) -> bool:
    first = min(boxes[pair, 1], boxes[winner, 1]) - max(boxes[pair, 0], boxes[winner, 0])
    second = min(boxes[pair, 3], boxes[winner, 3]) - max(boxes[pair, 2], boxes[winner, 2])
    area = (boxes[pair, 1] - boxes[pair, 0]) * (boxes[pair, 3] - boxes[pair, 2])
    return first > 0 and first * second > limit * area
