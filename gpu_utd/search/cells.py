"""Approximate search: k-means cells, with a matrix product between each cell and the queries that are near it."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.launch import use_kernel
from gpu_utd.runtime.blocks import block_rows, fill_rows, map_blocks, slices, stream_blocks
from gpu_utd.search.fused import best_in_cells, make_keys, padded_width, sort_by_cell, tiles_for
from gpu_utd.search.matching import (
    BYTES_PER_CANDIDATE,
    PLACE,
    Best,
    Cuts,
    best_of_groups,
    best_places,
    by_shards,
    half_precision,
    masked_similarity,
    product_type,
    widest_band,
)
from gpu_utd.steps import Step
from gpu_utd.tensors import Neighbours, Rows, Spans, concatenated, spread_sample

KMEANS_ROUNDS = 6
KMEANS_POINTS_PER_CELL = 48


PER_CELL = 4  # matches that a query takes from one cell
MOST_VISITS = 2**22  # of queries to cells, whose matches are held together


def kmeans(vectors: Rows, cells: int) -> Tensor:
    """Unit-length centres (cells, D), fitted on a sample."""
    dtype = product_type(vectors.device)
    points = vectors[spread_sample(len(vectors), cells * KMEANS_POINTS_PER_CELL, vectors.device)].float()
    centres = points[spread_sample(len(points), cells, vectors.device)]
    for _ in range(KMEANS_ROUNDS):
        cell = nearest_cells(points, centres.to(dtype), 1)[:, 0]
        centres = normalize((centres * 1e-3).index_put_((cell.long(),), points, accumulate=True))  # empty cells stay
    return centres.to(dtype)


def nearest_cells(vectors: Tensor, centres: Tensor, probes: int) -> Tensor:
    """Each vector's nearest centres, the nearest first: (N, probes)."""
    nearest = vectors.new_empty(len(vectors), probes, dtype=torch.int32)
    return fill_rows(
        nearest, lambda rows: (vectors[rows].to(centres.dtype) @ centres.T).topk(probes).indices, 4 * len(centres)
    )


def cell_search(
    vectors: Rows | Step[Rows], spans: Spans, k: int, probes: int, cuts: Cuts, name: str = "neighbours"
) -> Step[Neighbours]:
    """Each vector's k best matches in its `probes` nearest cells, from distinct places and not overlapping it."""
    cells = math.isqrt(len(spans))
    centres: Step[Rows] = Step("centres", kmeans, (vectors, cells))
    nearest: Step[Rows] = Step("cells", _nearest, (vectors, centres, min(probes, cells)), cuts.tasks)
    return by_shards(partial(cell_best, cells=cells, k=k), (vectors, spans, nearest), k, cuts, name)


def cell_best(vectors: Tensor, spans: Spans, nearest: Tensor, count: int, cells: int, k: int) -> Best:
    return (_fused if use_kernel("cell_search", vectors.device) else _portable)(
        vectors, spans, nearest, count, cells, k
    )


def _nearest(vectors: Rows, centres: Rows, probes: int, rows: slice) -> Tensor:
    return nearest_cells(vectors[rows], centres[:], probes)


def _fused(vectors: Tensor, spans: Spans, nearest: Tensor, count: int, cells: int, k: int) -> Best:
    """One launch for all the probes of a block of queries. The first `count` vectors are the keys."""
    device, tile = vectors.device, tiles_for(vectors.device).visits
    operands = half_precision(vectors, len(vectors), padded_width(vectors.shape[1]))
    keys = make_keys(operands, *sort_by_cell(nearest[:count, 0], cells), spans)
    size = block_rows(nearest.shape[1] * PER_CELL * BYTES_PER_CANDIDATE, device)

    def match(rows: slice) -> tuple[Tensor, Tensor]:
        return best_places(*best_in_cells(keys, rows.start, nearest[rows], min(k, PER_CELL), tile), k)

    return lambda rows: concatenated(map_blocks(match, slices(rows.stop, size, rows.start), device))


def _portable(vectors: Tensor, spans: Spans, nearest: Tensor, count: int, cells: int, k: int) -> Best:
    """A matrix product for each cell and probe. The first `count` vectors are the keys."""
    device, dtype = vectors.device, product_type(vectors.device)
    members = by_cell(nearest[:count, 0], cells)
    widest = widest_band(spans, count) if vectors.is_cuda else None
    most = [block_rows(max(1, len(keys)) * (4 if vectors.is_cuda else 1), device) for keys in members]

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        visited = nearest[rows]
        similarity = torch.full((visited.numel(), min(k, PER_CELL)), -torch.inf, device=device)
        index = torch.full_like(similarity, -1, dtype=torch.int32)

        def match(block: tuple[Tensor, Tensor]) -> None:
            visits, keys = block
            queries = rows.start + visits // visited.shape[1]
            keys = torch.cat([keys, keys[-1:].expand(-len(keys) % PLACE)])  # cheaper than padding the product
            left, right = (vectors.index_select(0, side).to(dtype) for side in (queries, keys))
            products = masked_similarity(left, right, spans[queries], spans[keys], widest)
            values, columns = best_of_groups(products, index.shape[1], PLACE)
            similarity[visits, : values.shape[1]], index[visits, : values.shape[1]] = values, keys[columns].int()

        def merged(block: slice) -> tuple[Tensor, Tensor]:
            return best_places(similarity.view(len(visited), -1)[block], index.view(len(visited), -1)[block], k)

        blocks = [
            (part, keys)
            for visits, keys, size in zip(by_cell(visited.flatten(), cells), members, most, strict=True)
            if len(visits) and len(keys)
            for part in visits.split(size)
        ]
        map_blocks(match, blocks, device)
        size = block_rows(visited.shape[1] * PER_CELL * BYTES_PER_CANDIDATE, device)
        return concatenated(stream_blocks(merged, slices(len(visited), size), device))

    return lambda rows: concatenated(map(best, slices(rows.stop, max(1, MOST_VISITS // nearest.shape[1]), rows.start)))


def by_cell(cell: Tensor, cells: int) -> tuple[Tensor, ...]:
    """The rows in each cell, in order."""
    return cell.argsort(stable=True).split(cell.bincount(minlength=cells).tolist())
