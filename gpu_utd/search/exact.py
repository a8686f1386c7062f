"""Exact search: by the fused kernels, or portably, by tiles of the similarity matrix."""

import torch
from torch import Tensor

from gpu_utd.launch import use_kernel
from gpu_utd.runtime.blocks import block_rows, map_blocks, slices
from gpu_utd.runtime.device import products
from gpu_utd.search.fused import fused_lookup, tiles_for
from gpu_utd.search.matching import (
    GROUP,
    Best,
    Lookup,
    best_of,
    best_of_groups,
    half_precision,
    masked_similarity,
    widest_band,
)
from gpu_utd.tensors import Spans, concatenated

KEYS_PER_TILE = {"cpu": 2**13, "cuda": 2**16}  # multiples of any place


def exact_best(vectors: Tensor, spans: Spans, keys: int, k: int, distinct: bool, place: int) -> Best:
    """A search among the first `keys` of the vectors, for any of them."""
    if use_kernel("exact_search", vectors.device):
        lookup = fused_lookup(vectors, spans, keys, k, distinct, place, tiles_for(vectors.device))
    else:
        lookup = portable_lookup(vectors, spans, keys, k, distinct, place)

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        blocks = slices(rows.stop, block_rows(lookup.row_bytes, vectors.device), rows.start)
        return concatenated(map_blocks(lookup.best, blocks, vectors.device))

    return best


def portable_lookup(vectors: Tensor, spans: Spans, keys: int, k: int, distinct: bool, place: int) -> Lookup:
    (count, width), on_gpu = vectors.shape, vectors.is_cuda
    # cuBLAS is at its best when rows start on 16 bytes, and those of 780 numbers do not.
    vectors = half_precision(vectors, count, width + -width % 8) if on_gpu else vectors.float()
    tiles = slices(keys, KEYS_PER_TILE[vectors.device.type])
    widest = widest_band(spans, keys) if on_gpu and distinct else None

    def best_in_tile(rows: slice, tile: slice, floor: Tensor | None) -> tuple[Tensor, Tensor]:
        if distinct:
            similarity = masked_similarity(vectors[rows], vectors[tile], spans[rows], spans[tile], widest)
            values, columns = best_of_groups(similarity, k, place)
        else:
            values, columns = _best_above(products(vectors[rows], vectors[tile]), k, None if on_gpu else floor)
        return values, columns + tile.start

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        found = best_of(*best_in_tile(rows, tiles[0], None), k)
        for tile in tiles[1:]:
            found = best_of(*concatenated([found, best_in_tile(rows, tile, found[0][:, -1:])], dim=1), k)
        return found

    # The products; the maxima or a padded copy; the band of overlaps; the best so far and of the tile.
    row_bytes = 4 * tiles[0].stop * (1 + (1 / place + (tiles[-1].stop % place > 0) if distinct else 0))
    return Lookup(best, int(row_bytes) + 40 * (widest or 0) + k * (4 * place + 80))


def _best_above(similarity: Tensor, k: int, floor: Tensor | None) -> tuple[Tensor, Tensor]:
    """Values and columns that include each row's k best, of those above its `floor` (Q, 1).

    After the first tiles few groups of columns hold any, and finding those is far quicker than ranking every column.
    """
    if floor is not None and similarity.shape[1] % GROUP == 0:
        maxima = similarity.unflatten(1, (-1, GROUP)).amax(dim=2)
        if 4 * (count := int((maxima > floor).sum(dim=1).max())) < maxima.shape[1]:
            columns = (GROUP * maxima.topk(count).indices[..., None] + torch.arange(GROUP)).flatten(1)
            return similarity.gather(1, columns), columns
    return similarity.topk(min(k, similarity.shape[1]))
