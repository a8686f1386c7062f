"""Exact search in two passes of fused kernels, which never store the similarity matrix.

The first pass keeps only each query's best product in each chunk of consecutive keys. Its k best keys must lie in its
k best chunks, so the second pass goes through just those, a few percent of all, and does the costly choosing.
"""

import math

import torch
from torch import Tensor

from gpu_utd.launch import launch_triton
from gpu_utd.search.matching import PLACE, Lookup, best_of, half_precision, overlap_band
from gpu_utd.search.tiles import Tile, Tiles, constants, padded_width
from gpu_utd.search.visits import all_in_chunks, best_in_cells, make_keys
from gpu_utd.tensors import Spans

# A chunk's maximum costs about as much to store and rank as this many keys cost in the second pass, by `distinct`.
KEYS_PER_MAXIMUM = {True: 16, False: 2}
BYTES_PER_VISIT = 64  # to choose it and sort it by chunk


def chunk_size(count: int, k: int, distinct: bool, tile: Tile) -> int:
    """The power of two that best balances ranking count / size maxima against revisiting k * size keys."""
    return max(tile.keys, 2 ** round(math.log2(max(1, KEYS_PER_MAXIMUM[distinct] * count / k)) / 2))


def chunks_overlapped(spans: Spans, keys: int, size: int) -> int:
    """The most chunks with keys that overlap one query. The first pass masks nothing, so these may rank too high."""
    low, high = overlap_band(spans, spans[:keys])
    return int(((high - 1) // size - low // size).max()) + 1


def chunk_maxima(vectors: Tensor, rows: slice, chunks: int, size: int, tile: Tile) -> Tensor:
    """The best product of each of the rows with each of the first chunks, which must be full: (Q, chunks)."""
    count, run = rows.stop - rows.start, max(1, tile.run // size)
    maxima = torch.empty(count, chunks, device=vectors.device)
    tiles = -(-count // tile.queries)
    grid = min(tiles, tile.band), -(-chunks // run), -(-tiles // tile.band)
    arguments = maxima, rows.start, count, chunks, size // tile.keys, run
    launch_triton("chunk_maxima", grid, vectors, *arguments, **constants(tile, vectors.shape[1]))
    return maxima


def fused_lookup(
    vectors: Tensor, spans: Spans, count: int, k: int, distinct: bool, tiles: Tiles, size: int | None = None
) -> Lookup:
    """The first `count` vectors are the keys. `size`, a chunk's, is a power of two and no less than a tile's keys."""
    width, device = padded_width(vectors.shape[1]), vectors.device
    tile = tiles.first_pass(width)
    size = size or chunk_size(count, k, distinct, tile)
    chunks = -(-count // size)
    bounds = (torch.arange(chunks + 1, device=device) * size).clamp_(max=count)
    operands = half_precision(vectors, max(chunks * size, len(vectors)), width)
    keys = make_keys(operands, torch.arange(count, device=device), bounds, spans)
    mixed = count < min(chunks * size, len(vectors))  # queries fill out the last chunk, which may then rank too high
    probes = min(k + mixed + (chunks_overlapped(spans, count, size) if distinct else 0), chunks)
    keep = min(1 << (k - 1).bit_length(), size // PLACE)

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        chosen = chunk_maxima(keys.vectors, rows, chunks, size, tile).topk(probes, sorted=False).indices
        if distinct:
            return best_of(*best_in_cells(keys, rows.start, chosen, keep, tiles.visits), k)
        similarity, column = all_in_chunks(keys, rows.start, chosen, size, tiles.visits).topk(min(k, count))
        return best_of(similarity, chosen.gather(1, column // size) * size + column % size, k)

    return Lookup(best, 4 * chunks + probes * (BYTES_PER_VISIT + (8 * keep if distinct else 4 * size)))
