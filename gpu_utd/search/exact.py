"""Exact search: by the fused kernels, or portably, by tiles of the similarity matrix."""

from torch import Tensor

from gpu_utd.launch import use_kernel
from gpu_utd.runtime.blocks import block_rows, map_blocks, slices
from gpu_utd.runtime.device import products
from gpu_utd.search.fused import fused_lookup, tiles_for
from gpu_utd.search.matching import (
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

    def best_in_tile(rows: slice, tile: slice) -> tuple[Tensor, Tensor]:
        if distinct:
            similarity = masked_similarity(vectors[rows], vectors[tile], spans[rows], spans[tile], widest)
            values, columns = best_of_groups(similarity, k, place)
        else:
            values, columns = products(vectors[rows], vectors[tile]).topk(min(k, tile.stop - tile.start))
        return values, columns + tile.start

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        return best_of(*concatenated([best_in_tile(rows, tile) for tile in tiles], dim=1), k)

    # The products; the maxima or a padded copy; the band of overlaps; the best of each tile.
    row_bytes = 4 * tiles[0].stop * (1 + (1 / place + (tiles[-1].stop % place > 0) if distinct else 0))
    return Lookup(best, int(row_bytes) + 40 * (widest or 0) + k * (4 * place + 40 * len(tiles)))
