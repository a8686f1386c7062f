"""Approximate search: k-means cells, with a matrix product between each cell and the queries that are near it."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.launch import use_kernel
from gpu_utd.records import packed
from gpu_utd.runtime.blocks import block_rows, fill_rows, map_blocks, slices, stream_blocks
from gpu_utd.runtime.device import inner, product_type
from gpu_utd.search.fused import best_in_cells, make_keys, padded_width, sort_by_cell, tiles_for
from gpu_utd.search.matching import (
    BYTES_PER_CANDIDATE,
    GROUP,
    Best,
    Cuts,
    best_of_groups,
    best_places,
    by_shards,
    half_precision,
)
from gpu_utd.steps import Step
from gpu_utd.tensors import Neighbours, Rows, Spans, concatenated, spread_sample

KMEANS_ROUNDS = 6
KMEANS_POINTS_PER_CELL = 48


PER_CELL = 4  # matches that a query takes from one cell
FEWEST_VISITS = 16  # in a tile
BYTES_PER_VISIT = 1000  # of scratch memory, beside its query and its products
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
    row_bytes = centres.itemsize * sum(centres.shape) + 16 * probes
    nearest = vectors.new_empty(len(vectors), probes, dtype=torch.int32)
    return fill_rows(
        nearest, lambda rows: inner(vectors[rows].to(centres.dtype), centres).topk(probes).indices, row_bytes
    )


def cell_search(
    vectors: Rows | Step[Rows], spans: Spans, k: int, place: int, probes: int, cuts: Cuts, name: str = "neighbours"
) -> Step[Neighbours]:
    """Each vector's k best matches in its `probes` nearest cells, from distinct places and not overlapping it."""
    cells = math.isqrt(len(spans))
    centres: Step[Rows] = Step("centres", kmeans, (vectors, cells))
    nearest: Step[Rows] = Step("cells", _nearest, (vectors, centres, min(probes, cells)), cuts.tasks)
    return by_shards(partial(cell_best, cells=cells), (vectors, spans, nearest), k, place, cuts, name)


def cell_best(vectors: Tensor, spans: Spans, nearest: Tensor, count: int, cells: int, k: int, place: int) -> Best:
    """A search among the first `count` of the vectors, for any of them. Each is a member of its nearest cell."""
    device, keep, probes = vectors.device, min(k, PER_CELL), nearest.shape[1]
    members, bounds = sort_by_cell(nearest[:count, 0], cells)
    if use_kernel("cell_search", device):
        keys = make_keys(half_precision(vectors, len(vectors), padded_width(vectors.shape[1])), members, bounds, spans)
        visit = partial(best_in_cells, keys, keep=keep, tile=tiles_for(device).visits)
    else:
        visit = partial(
            _by_tiles, vectors, spans, _members(members, bounds, nearest[members, 0].long(), spans), keep=keep
        )

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        similarity, index = visit(rows.start, nearest[rows])
        blocks = slices(len(index), block_rows(probes * keep * BYTES_PER_CANDIDATE, device))
        return concatenated(
            stream_blocks(lambda part: best_places(similarity[part], index[part], k, place), blocks, device)
        )

    return lambda rows: concatenated(map(best, slices(rows.stop, max(1, MOST_VISITS // probes), rows.start)))


def _nearest(vectors: Rows, centres: Rows, probes: int, rows: slice) -> Tensor:
    return nearest_cells(vectors[rows], centres[:], probes)


@dataclass(frozen=True)
class Members:
    """The keys, cell by cell and in order of time."""

    rows: Tensor
    bounds: list[int]  # where each cell's begin
    spans: Spans  # in 32 bits
    reach: Spans  # each start, and the latest end so far, after its cell's number: so both are sorted


def _members(rows: Tensor, bounds: Tensor, cell: Tensor, spans: Spans) -> Members:
    start, end = spans.start[rows], spans.end[rows]
    reach = Spans(packed(cell, start), packed(cell, end).cummax(0).values)
    return Members(rows, bounds.tolist(), Spans(start.int(), end.int()), reach)


def _by_tiles(
    vectors: Tensor, spans: Spans, members: Members, first: int, cells: Tensor, keep: int
) -> tuple[Tensor, Tensor]:
    """`fused.best_in_cells` in a few large operations. A tile is some visits to one cell, against all its members."""
    device, dtype, probes = vectors.device, product_type(vectors.device), cells.shape[1]
    visits, begin = sort_by_cell(cells.flatten(), len(members.bounds) - 1)
    query, cell = first + visits // probes, cells.flatten()[visits].long()
    start, end = spans.start[query], spans.end[query]
    # Only the members from `low` to `high` can overlap a visit's query.
    low = torch.searchsorted(members.reach.end, packed(cell, start), right=True)
    high = torch.searchsorted(members.reach.start, packed(cell, end)) - 1
    about = torch.stack([visits, query, start, end, low, high]).int()
    del visits, query, cell, start, end, low, high
    tiles, batches = _plan(begin.tolist(), members.bounds, vectors.shape[1], dtype.itemsize, device)
    similarity = torch.full((cells.numel(), keep), -torch.inf, device=device)
    index = torch.full_like(similarity, -1, dtype=torch.int32)

    def match(batch: tuple[slice, int, int]) -> None:
        """Short tiles repeat their last visit and member, so that all of a batch have one shape."""
        (top, bottom, left, right), height, width = tiles[batch[0]].T[..., None], *batch[1:]
        visit, query, start, end, low, high = about[:, (top + torch.arange(height, device=device)).minimum(bottom - 1)]
        member = (left + torch.arange(width, device=device)).minimum(right - 1)
        keys = members.rows[member]
        sides = (vectors.index_select(0, side.flatten()).to(dtype).unflatten(0, side.shape) for side in (query, keys))
        products = torch.bmm(next(sides), next(sides).mT).unflatten(2, (-1, GROUP))

        # Overlaps are masked one by one in the groups at the two ends of their band, and the groups between are barred.
        ends = ((torch.stack([low, high], dim=2) - left[..., None]) // GROUP).clamp_(0, width // GROUP - 1)
        lanes = ends[..., None].expand(-1, -1, -1, GROUP)
        theirs = (
            edge[member].view(len(keys), 1, -1, GROUP).expand_as(products) for edge in vars(members.spans).values()
        )
        overlap = (next(theirs).gather(2, lanes) < end[..., None, None]) & (
            next(theirs).gather(2, lanes) > start[..., None, None]
        )
        products.scatter_(2, lanes, products.gather(2, lanes).masked_fill_(overlap, -torch.inf))
        group = torch.arange(width // GROUP, device=device)
        barred = (group > ends[..., :1]) & (group < ends[..., 1:]) | (group * GROUP >= right - left)[:, None]

        values, columns = best_of_groups(products.view(-1, width), keep, GROUP, barred.flatten(0, 1))
        found, visit = keys.gather(1, columns.view(len(keys), -1)).view_as(columns), visit.flatten()
        similarity[visit, : values.shape[1]], index[visit, : values.shape[1]] = values.float(), found.int()

    map_blocks(match, batches, device)
    return similarity.view(len(cells), -1), index.view(len(cells), -1)


def _plan(
    visits: list[int], members: list[int], numbers: int, size: int, device: torch.device
) -> tuple[Tensor, list[tuple[slice, int, int]]]:
    """Tiles (T, 4), each a range of visits and one of members; and batches of them, with their height and width.

    Both lists say where each cell's begin. The largest cells come first, so that a batch's tiles are alike.
    """
    budget = block_rows(1, device)
    tiles: list[tuple[int, int, int, int]] = []
    batches: list[tuple[int, int, int]] = []  # the first tile, the height and the width
    cells = [(*ours, *theirs) for ours, theirs in zip(pairwise(visits), pairwise(members), strict=True)]
    room, usual = 0, max(visits[-1] // len(cells) // 4, FEWEST_VISITS)  # so that a cell's last tile wastes little
    for top, bottom, left, right in sorted(cells, key=lambda cell: cell[2] - cell[3]):
        if left == right:
            break
        width = right - left + (left - right) % GROUP
        row, column = numbers * (size + 2) + BYTES_PER_VISIT + width * (size + 0.25), numbers * (size + 2) + 40
        most = max(int((budget - width * column) / row), FEWEST_VISITS)
        height = min(most, bottom - top if device.type == "cpu" else usual)  # a CPU takes a tile at a time, unpadded
        height = batches[-1][1] if room else height
        for part in slices(bottom, max(height, 1), top):
            if not room:
                room = 1 if device.type == "cpu" else max(int(budget / (height * row + width * column)), 1)
                batches.append((len(tiles), part.stop - part.start if room == 1 else height, width))
            tiles.append((part.start, part.stop, left, right))
            room -= 1
    stops = [start for start, *_ in batches[1:]] + [len(tiles)] * bool(batches)
    table = torch.tensor(tiles, dtype=torch.int64).to(device, non_blocking=True)
    return table, [
        (slice(start, stop), height, width) for (start, height, width), stop in zip(batches, stops, strict=True)
    ]
