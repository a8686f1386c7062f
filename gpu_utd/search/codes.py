"""Segments as the sweep reads them: a byte a number, the moves to the segments around, and the few that seed it."""

import numpy as np
import torch
from torch import Tensor

from gpu_utd.blocks import block_rows, fill_rows, map_blocks, slices
from gpu_utd.search.propagation import MOVES, UNIT
from gpu_utd.shards.files import Tensors
from gpu_utd.tensors import Spans

SEED_EVERY = 8  # of the lengths at one start


def coded(vectors: Tensor, spans: Spans, rows: slice) -> Tensors:
    """One shard of keys, on the host, and its seeds."""
    spans = spans[rows]
    grid, seeds = time_grid(spans.to("cpu"))
    grid[:, : len(MOVES)] += rows.start
    seeds = seeds.to(vectors.device)
    seeded = {"seeds": seeds + rows.start, "vectors": vectors[seeds + rows.start], **vars(spans[seeds])}
    return {**_quantised(vectors, rows), "grid": grid, **seeded}


def time_grid(spans: Spans) -> tuple[Tensor, Tensor]:
    """Where each move takes each segment, then its start and end (N, 8); and the segments that seed the search.

    A move off the grid ends at the nearest segment on it.
    """
    _, start, count = spans.start.unique_consecutive(return_inverse=True, return_counts=True)
    end = spans.end - spans.end.min()
    end = (end.bincount() > 0).cumsum(0)[end]
    first = count.cumsum(0) - count
    shortest = end[first]

    def moved(rows: slice) -> Tensor:
        steps = torch.tensor(MOVES)
        to = (start[rows, None] + steps[:, 0]).clamp_(0, len(count) - 1)
        longer = (end[rows, None] + steps[:, 1] - shortest[to]).clamp_(min=0).minimum(count[to] - 1)
        return torch.cat([first[to] + longer, spans.start[rows, None], spans.end[rows, None]], dim=1)

    rank = torch.arange(len(spans)) - first[start]
    grid = fill_rows(on_huge_pages(len(spans), len(MOVES) + 2, np.int32), moved, 256)
    return grid, (rank % SEED_EVERY == (count[start] > 1)).nonzero()[:, 0]


def on_huge_pages(rows: int, columns: int, dtype: type) -> Tensor:
    """NumPy asks for them and torch does not. They make scattered reads cheaper."""
    return torch.from_numpy(np.empty((rows, columns), dtype))


def _quantised(vectors: Tensor, rows: slice) -> Tensors:
    """One byte a number, and a scale for each vector such that a product of two comes out in UNITs."""
    codes = on_huge_pages(rows.stop - rows.start, vectors.shape[1], np.int8)
    scale = torch.empty(len(codes))

    def quantise(part: slice) -> None:
        block = vectors[rows.start + part.start : rows.start + part.stop].float()
        step = block.abs().amax(1).clamp_(min=1e-9) / 127
        codes[part], scale[part] = (block / step[:, None]).round_(), step * UNIT**0.5

    map_blocks(quantise, slices(len(codes), block_rows(16 * vectors.shape[1], vectors.device)), vectors.device)
    return {"codes": codes, "scale": scale}
