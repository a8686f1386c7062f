"""Exact search in two passes of fused kernels, which never store the similarity matrix.

The first pass keeps only each query's best product in each chunk of consecutive keys. Its k best keys must lie in its
k best chunks, so the second pass goes through just those, a few percent of all, and does the costly choosing.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gpu_utd.launch import launch_triton
from gpu_utd.records import packed
from gpu_utd.runtime.device import shared_bytes
from gpu_utd.search.matching import (
    BYTES_PER_CANDIDATE,
    GROUP,
    Lookup,
    best_of,
    best_places,
    half_precision,
    overlap_band,
)
from gpu_utd.tensors import Spans

WIDEST_RESIDENT = 160  # numbers in a vector whose queries stay in shared memory


# A chunk's maximum costs about as much to store and rank as this many keys cost in the second pass, by `distinct`.
KEYS_PER_MAXIMUM = {True: 16, False: 2}
BYTES_PER_VISIT = 64  # to choose it and sort it by chunk


@dataclass(frozen=True)
class Tile:
    queries: int
    keys: int
    warps: int
    stages: int  # tiles of keys in flight
    step: int = 64  # numbers of a wide vector in one product; divides 64
    run: int = 16_384  # keys that one program of the first pass goes through
    band: int = 16  # tiles of queries that go through the keys together; wide ones must all fit in the L2 cache


@dataclass(frozen=True)
class Tiles:
    narrow: Tile  # the first pass of an exact search
    wide: Tile
    visits: Tile  # its second pass, and the search by cell; its keys are one group

    def first_pass(self, width: int) -> Tile:
        return self.narrow if width <= WIDEST_RESIDENT else self.wide


# By the shared memory that a block may have. A key read from the L2 cache must serve 256 queries to keep an H100's
# tensor cores busy, and Hopper's products are limited by shared memory below 128 keys.
TILES = {
    227 << 10: Tiles(Tile(256, 128, 8, 3, band=128), Tile(128, 256, 8, 3), Tile(128, GROUP, 8, 3)),  # H100, H200
    99 << 10: Tiles(Tile(128, 64, 4, 3), Tile(128, 128, 8, 3), Tile(64, GROUP, 4, 3)),  # A100, RTX 30 and later
    0: Tiles(Tile(64, 32, 8, 1), Tile(64, 64, 8, 1, step=16), Tile(32, GROUP, 8, 1, step=16)),  # T4, RTX 20
}


def tiles_for(device: torch.device) -> Tiles:
    return TILES[max(least for least in TILES if least <= shared_bytes(device))]


def padded_width(width: int) -> int:
    multiple = 32 if width <= WIDEST_RESIDENT else 64
    return width + -width % multiple


def constants(tile: Tile, width: int) -> dict[str, int]:
    """What a kernel is compiled for, given vectors of a padded width."""
    head = 1 << width.bit_length() - 1 if width <= WIDEST_RESIDENT else 0
    parts = {"WIDTH": width, "HEAD": head, "TAIL": head and width - head, "STEP": tile.step}
    options = {
        "num_warps": tile.warps,
        "num_stages": tile.stages,
        "enable_fp_fusion": True,
    }  # Triton 3.9 asks for the last
    return {**parts, "QUERIES": tile.queries, "KEYS": tile.keys, **options}


@dataclass(frozen=True)
class Keys:
    """Vectors in cells: cell c has the rows `members[bounds[c]:bounds[c + 1]]`, in order."""

    vectors: Tensor  # (N or more, D), half precision, of a padded width
    members: Tensor  # (N,) int32
    bounds: Tensor  # (cells + 1,)
    spans: Tensor  # (N,) start and end in 32 bits each, which makes them one load
    member_spans: Tensor  # the same in the members' order, so that the load need not wait for a member's number


def make_keys(vectors: Tensor, members: Tensor, bounds: Tensor, spans: Spans) -> Keys:
    edges = packed(spans.start.long(), spans.end)
    return Keys(vectors, members.int(), bounds, edges, edges[members])


def sort_by_cell(cell: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """The positions in `cell` (V,) cell by cell, and where each cell's begin: (V,) and (cells + 1,)."""
    ordered, positions = cell.int().sort(stable=True)
    return positions, torch.searchsorted(ordered, torch.arange(cells + 1, dtype=torch.int32, device=cell.device))


def plan_visits(cells: Tensor, bounds: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Tasks (T, 4) of up to `size` visits to one cell, and the visits, as flat positions in `cells` (Q, probes).

    A task is a range of the visits and a range of members. To count the tasks would be to wait for the device, so
    there are as many as there could be, and the spare ones have no members.
    """
    count = len(bounds) - 1
    visits, begin = sort_by_cell(cells.flatten(), count)
    needed = (begin.diff() + size - 1) // size
    after = needed.cumsum(0)
    task = torch.arange(len(visits) // size + min(count, len(visits)), device=cells.device)
    cell = torch.searchsorted(after, task, right=True).clamp_(max=count - 1)
    start, stop = begin[cell] + (task - (after - needed)[cell]) * size, begin[cell + 1]
    low = bounds[cell]
    return torch.stack([start, stop, low, torch.where(start < stop, bounds[cell + 1], low)], dim=1), visits


def best_in_cells(
    keys: Keys, first: int, cells: Tensor, keep: int, tile: Tile, group: int = GROUP
) -> tuple[Tensor, Tensor]:
    """For the vectors from `first` on, the `keep` best keys in each of their `cells` (Q, probes), in no order.

    None overlaps its query, and a `group` of members gives one at most. Similarity and index: (Q, probes * keep).
    """
    room = 1 << (keep - 1).bit_length()  # Triton's shapes are powers of two
    tasks, visits = plan_visits(cells, keys.bounds, tile.queries)
    similarity = torch.empty(*cells.shape, room, device=cells.device)
    index = torch.empty_like(similarity, dtype=torch.int32)
    tensors = keys.vectors, tasks, visits, keys.members, keys.spans, keys.member_spans, similarity, index
    shape = constants(tile, keys.vectors.shape[1])
    launch_triton("best_groups", (len(tasks),), *tensors, first, cells.shape[1], KEEP=room, GROUP=group, **shape)
    if keep < room:
        similarity, chosen = similarity.topk(keep)
        index = index.gather(2, chosen)
    return similarity.flatten(1), index.flatten(1)


def all_in_chunks(keys: Keys, first: int, chunks: Tensor, size: int, tile: Tile) -> Tensor:
    """For the vectors from `first` on, every product with their `chunks` (Q, probes) of rows: (Q, probes * size)."""
    tasks, visits = plan_visits(chunks, keys.bounds, tile.queries)
    similarity = torch.empty(len(chunks), chunks.shape[1] * size, device=chunks.device)
    arguments = tasks, visits, similarity, first, chunks.shape[1], size
    launch_triton("chunk_products", (len(tasks),), keys.vectors, *arguments, **constants(tile, keys.vectors.shape[1]))
    return similarity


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
    vectors: Tensor, spans: Spans, count: int, k: int, distinct: bool, place: int, tiles: Tiles, size: int | None = None
) -> Lookup:
    """The first `count` vectors are the keys. `size`, a chunk's, is a power of two and no less than a tile's keys."""
    width, device = padded_width(vectors.shape[1]), vectors.device
    tile = tiles.first_pass(width)
    size = max(size or chunk_size(count, k, distinct, tile), place)
    chunks = -(-count // size)
    bounds = (torch.arange(chunks + 1, device=device) * size).clamp_(max=count)
    operands = half_precision(vectors, max(chunks * size, len(vectors)), width)
    keys = make_keys(operands, torch.arange(count, device=device), bounds, spans)
    mixed = count < min(chunks * size, len(vectors))  # queries fill out the last chunk, which may then rank too high
    probes = min(k + mixed + (chunks_overlapped(spans, count, size) if distinct else 0), chunks)
    group = min(place, GROUP)
    keep = min(1 << (k * place // group - 1).bit_length(), size // group)  # the best k places' groups are among these

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        chosen = chunk_maxima(keys.vectors, rows, chunks, size, tile).topk(probes, sorted=False).indices
        if distinct:
            found = best_in_cells(keys, rows.start, chosen, keep, tiles.visits, group)
            return best_of(*found, k) if group == place else best_places(*found, k, place)
        similarity, column = all_in_chunks(keys, rows.start, chosen, size, tiles.visits).topk(min(k, count))
        return best_of(similarity, chosen.gather(1, column // size) * size + column % size, k)

    return Lookup(
        best,
        4 * chunks
        + probes
        * (BYTES_PER_VISIT + ((8 if group == place else BYTES_PER_CANDIDATE) * keep if distinct else 4 * size)),
    )
