"""Average linkage, on a graph of nearest neighbours so that it grows with the words and not with their square.

The mean similarity between two clusters of unit vectors is the inner product of their means.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpu_utd.runtime.blocks import block_rows, fill_rows, map_blocks, slices
from gpu_utd.search.cells import kmeans, nearest_cells
from gpu_utd.search.fused import sort_by_cell
from gpu_utd.search.matching import best_of
from gpu_utd.tensors import concatenated, spread_sample

NEIGHBOURS = 8
PASSES = 3  # each searches again, among the clusters so far, since a common word's graph falls apart by speaker
EXACT_KEYS = {"cpu": 2_048, "cuda": 2**17}  # more are searched by cells
PROBES = 5
QUERIES = 2**16  # whose matches in all their cells are held together
CHANCE_SAMPLE = 1_000


def average_linkage(vectors: Tensor, least: float) -> Tensor:
    """A number for each vector (N, D): clusters merge, the closest first, down to a mean similarity of `least`."""
    label = torch.arange(len(vectors), device=vectors.device)
    for number in range(PASSES):
        sums, sizes = totals(label, vectors), label.bincount().float()
        searched = (sizes > (number > 0)).nonzero()[:, 0]  # a word that is still alone has had its chance
        means = sums[searched].div_(sizes[searched, None])
        similarity, index = nearest(means, means, NEIGHBOURS + 1)
        del means
        row, column = (similarity > least).nonzero().T
        root = _merged(sums, sizes, searched[row], searched[index[row, column]], least)
        kept, label = root[label].unique(return_inverse=True)
        del sums  # before the next are made
        if len(kept) == len(sizes):
            break
    return label


def nearest(queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The largest inner products of each query with the keys, and those keys: (Q, k) each, filled with -inf and -1."""
    device = keys.device

    def among(rows: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        values, columns = (queries.index_select(0, rows) @ keys.index_select(0, members).T).topk(min(k, len(members)))
        return best_of(values, members[columns], k) if len(members) < k else (values, members[columns].int())

    def in_blocks(rows: Tensor, members: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(part, members) for part in rows.split(block_rows(4 * (len(members) + keys.shape[1] + 8 * k), device))]

    every = torch.arange(len(queries), device=device)
    if len(keys) <= EXACT_KEYS[device.type]:
        blocks = in_blocks(every, torch.arange(len(keys), device=device))
        similarity, index = concatenated(map_blocks(lambda block: among(*block), blocks, device))
        return similarity, index.long()
    cells = math.isqrt(len(keys))
    centres, probes = kmeans(keys, cells), min(PROBES, cells)
    members = _by_cell(nearest_cells(keys, centres, 1)[:, 0], cells)

    def in_cells(rows: slice) -> tuple[Tensor, Tensor]:
        visits = _by_cell(nearest_cells(queries[rows], centres, probes).flatten(), cells)
        blocks = [block for pair in zip(visits, members, strict=True) for block in in_blocks(*pair)]
        found = map_blocks(lambda block: among(rows.start + block[0] // probes, block[1]), blocks, device)
        order = torch.cat(visits).argsort()
        similarity, index = (column[order].view(-1, probes * k) for column in concatenated(found))
        return best_of(similarity, index, k)

    similarity, index = concatenated(map(in_cells, slices(len(queries), QUERIES)))
    return similarity, index.long()


def totals(label: Tensor, values: Tensor, count: int = 0) -> Tensor:
    """The sum of each label's rows: (N, D) to (labels, D). Unlike `index_add`, this repeats exactly on a GPU."""
    sizes = label.bincount(minlength=count)
    return embedding_bag(label.argsort(stable=True), values, sizes.cumsum(0) - sizes, mode="sum")


def chance_deviation(vectors: Tensor) -> float:
    """The deviation about 0 of the similarity of two unrelated vectors (N, D). A median, so repeats do not raise it."""
    sample = vectors[spread_sample(len(vectors), CHANCE_SAMPLE, vectors.device)]
    return float((sample @ sample.T).abs().median()) / 0.6745  # the median size of a standard normal number


def _merged(sums: Tensor, sizes: Tensor, one: Tensor, other: Tensor, least: float) -> Tensor:
    """The first member of each node's cluster. In each round, all merge that are each other's closest along an edge."""
    count = len(sums)
    root = torch.arange(count, device=sums.device)
    similarity = torch.full((len(one),), torch.nan, device=sums.device)
    while True:
        # An edge below the bar can go: a cluster is never closer to another than its closest part is.
        live = (one != other) & ~(similarity <= least)
        one, other, similarity = one[live], other[live], similarity[live]
        if not len(one):
            return root
        stale = similarity.isnan()
        edges = (torch.minimum(one, other) * count + torch.maximum(one, other))[stale].unique()
        low, high = edges // count, edges % count
        measured = paired(sums, low, sums, high) / (sizes[low] * sizes[high])
        one, other, similarity = (
            torch.cat([old[~stale], new]) for old, new in [(one, low), (other, high), (similarity, measured)]
        )
        rank = (similarity.view(torch.int32).long() << 32) - torch.arange(len(one), device=one.device)
        best = rank.new_zeros(count).scatter_reduce_(0, torch.cat([one, other]), rank.repeat(2), "amax")
        mutual = (best[one] == rank) & (best[other] == rank) & (similarity > least)
        kept, gone = one[mutual], other[mutual]
        sums[kept] += sums[gone]
        sizes[kept] += sizes[gone]
        moved, changed = torch.arange(count, device=root.device), torch.zeros_like(root, dtype=torch.bool)
        moved[gone] = kept
        changed.index_fill_(0, kept, True)
        root, one, other = moved[root], moved[one], moved[other]
        similarity = similarity.masked_fill(changed[one] | changed[other], torch.nan)


def paired(ours: Tensor, one: Tensor, theirs: Tensor, other: Tensor) -> Tensor:
    """The inner product of each `ours[one]` with its `theirs[other]`."""

    def block(rows: slice) -> Tensor:
        return torch.linalg.vecdot(ours.index_select(0, one[rows]), theirs.index_select(0, other[rows]))

    return fill_rows(ours.new_empty(len(one)), block, 16 * ours.shape[1])


def _by_cell(cell: Tensor, cells: int) -> tuple[Tensor, ...]:
    rows, bounds = sort_by_cell(cell, cells)
    return rows.split(bounds.diff().tolist())
