"""Approximate search that uses time: neighbours in time have neighbouring matches.

A search by cells finds matches for one segment in eight. Sweeps along time then carry each match to the segments
beside it, try the matches of matches, and move each new match's edges until it fits no better.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.runtime.blocks import block_rows, fill_rows, map_blocks, slices
from gpu_utd.search import propagation
from gpu_utd.search.cells import cell_search
from gpu_utd.search.matching import TASK_NEIGHBOURS, Cuts, best_places
from gpu_utd.search.propagation import EMPTY, LINE, MOVES, UNIT
from gpu_utd.settings import Sweep
from gpu_utd.steps import Footprint, Sizes, Step, gathered
from gpu_utd.tensors import Neighbours, Rows, Spans, parts_of, rows_within

SEED_EVERY = 8  # of the lengths at one start
SHARDS_AS_ONE = 8  # of other rows, in a shard of keys: each costs the sweep a visit to every row
HOPS = 4  # the best few matches offer their own best few
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Keys:
    """The segments as the sweep reads them, on the host."""

    codes: Rows  # a byte a number
    scale: Rows  # such that a product of two comes out in UNITs
    grid: Rows  # `time_grid`


def sweep_search(
    vectors: Rows | Step[Rows], spans: Spans, k: int, place: int, settings: Sweep, sizes: Sizes
) -> Step[Neighbours]:
    """Each pass is made from the one before. The first is the seeds'."""
    held, last, seeds = k + settings.spare, settings.sweeps + 1, seeds_of(spans)
    tasks, hop = sizes.tasks(len(spans), TASK_NEIGHBOURS / held), min(HOPS + settings.spare, held)
    shards = _key_shards(len(spans), sizes)
    keys: Step[Keys] = Step("codes", _coded, (vectors, spans), shards)
    cuts = Cuts(sizes.tasks(len(seeds), sizes.shard_rows / 2), sizes.shard_rows)
    seed_vectors = gathered("seeds", vectors, seeds, cuts.tasks)
    found = cell_search(seed_vectors, spans[seeds], held, place, settings.probes, cuts, "pass0")
    lists: Step[Rows] = Step("pass1", _seeded, (found, seeds), tasks, at_once=2)
    at_once = 2 if len(shards) == 1 else 1  # two tasks would each hold a shard
    for step in range(2, last + 1):
        lists = Step(f"pass{step}", _swept, (lists, keys, shards, step, place, hop, sizes), tasks, at_once=at_once)
    return Step("neighbours", _finished, (lists, last, place, k, seeds.device), tasks, at_once=2)


def sweep_footprint(count: float, width: int, k: int, settings: Sweep, sizes: Sizes) -> Footprint:
    key, held = width + 4 + 4 * (len(MOVES) + 2), 8 * (k + settings.spare)
    shards, hops = _key_shards(max(int(count), 1), sizes), 4 * (HOPS + settings.spare) ** 2
    rows = min(sizes.task_rows(count), 8 * TASK_NEIGHBOURS / held) * (2 if len(shards) == 1 else 1)
    working = shards[0].stop * key + rows * (key + 3 * held + hops)  # a shard of keys, and the tasks' own rows
    return Footprint(working=working, stored=count * (key + 2 * held - 8 * k))  # the neighbours replace a pass


def _key_shards(count: int, sizes: Sizes) -> list[slice]:
    """As few as will do, and of one size."""
    shards = math.ceil(count / (SHARDS_AS_ONE * sizes.shard_rows))
    return slices(count, math.ceil(count / shards / sizes.step) * sizes.step)


def seeds_of(spans: Spans) -> Tensor:
    """The segments that a search by cells finds the first matches for."""
    _, start, count = spans.start.unique_consecutive(return_inverse=True, return_counts=True)
    rank = torch.arange(len(spans), device=start.device) - (count.cumsum(0) - count)[start]
    return (rank % SEED_EVERY == (count[start] > 1)).nonzero()[:, 0]


def time_grid(spans: Spans) -> Tensor:
    """Where each move takes each segment, then its start and end (N, 8).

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

    return fill_rows(torch.empty(len(spans), len(MOVES) + 2, dtype=torch.int32), moved, 256)


def on_huge_pages(rows: int, columns: int, dtype: type) -> Tensor:
    """NumPy asks for them and torch may not. They make scattered reads cheaper, as does starting on a cache line."""
    room = np.empty((size := rows * columns * np.dtype(dtype).itemsize) + LINE, np.uint8)
    return torch.from_numpy(room[-room.ctypes.data % LINE :][:size].view(dtype).reshape(rows, columns))


def _coded(vectors: Rows, spans: Spans, rows: slice) -> Keys:
    grid = on_huge_pages(rows.stop - rows.start, len(MOVES) + 2, np.int32)
    for part in slices(rows.stop, Sizes.shard_rows, rows.start):
        own = grid[part.start - rows.start : part.stop - rows.start].copy_(time_grid(spans[part].to(CPU)))
        own[:, : len(MOVES)] += part.start
    codes = on_huge_pages(rows.stop - rows.start, vectors.shape[1], np.int8)
    scale = torch.empty(len(codes))

    def quantise(part: slice) -> None:
        block = vectors[rows.start + part.start : rows.start + part.stop].float()
        step = block.abs().amax(1).clamp_(min=1e-9) / 127
        codes[part], scale[part] = (block / step[:, None]).round_(), step * UNIT**0.5

    map_blocks(quantise, slices(len(codes), block_rows(16 * vectors.shape[1], vectors.device)), vectors.device)
    return Keys(codes, scale, grid)


def _seeded(found: Neighbours, seeds: Tensor, rows: slice) -> Tensor:
    """A place of all the segments can straddle two places of the seeds, so repeats are dropped again."""
    ours = rows_within(seeds, rows)
    similarity, index = best_places(found.similarity[ours], seeds[found.index[ours]], found.index.shape[1], found.place)
    entries = ((similarity.clamp(min=-1) * UNIT).long() << 40) | (index.long() << 8) | 1
    lists = torch.full((rows.stop - rows.start, index.shape[1]), EMPTY)
    lists[seeds[ours].cpu() - rows.start] = entries.masked_fill_(index < 0, EMPTY).sort(descending=True).values.cpu()
    return lists


def _mirrored(before: Rows, step: int, place: int, rows: slice) -> NDArray[np.int64]:
    """The rows' lists after pass `step`, with the matches to them that others found in it."""
    lists = before[rows].numpy().copy()
    shares = slices(len(lists), -(-len(lists) // torch.get_num_threads()))

    def offers(sources: slice) -> tuple[NDArray, NDArray]:
        theirs = before[sources].numpy()
        places = np.empty(theirs.size + 1, np.int32)
        places = places[: propagation.find_offers(theirs, rows.start, len(lists), step, places)]
        return theirs.take(places), sources.start + places // np.int64(theirs.shape[1])

    def mirror(entries: NDArray, sources: NDArray, share: slice) -> None:
        propagation.mirror(lists[share], rows.start + share.start, entries, sources, place)

    for shard in parts_of(before):
        found = map_blocks(offers, slices(shard.stop, 4 * Sizes.step, shard.start), CPU)
        entries, sources = map(np.concatenate, zip(*found, strict=True))
        map_blocks(partial(mirror, entries, sources), shares, CPU)
    return lists


def _swept(
    before: Rows, keys: Keys, shards: list[slice], step: int, place: int, hop: int, sizes: Sizes, rows: slice
) -> Tensor:
    lists = _mirrored(before, step - 1, place, rows)
    hops, blocks = np.full((len(lists), hop**2), -1, np.int32), slices(len(lists), sizes.step)

    def gather(shard: NDArray, base: int, block: slice) -> None:
        propagation.gather_hops(lists[block], shard, base, step, hop, hops[block])

    def sweep(shard: tuple, base: int, block: slice) -> None:
        scratch = np.full(propagation.TRIED_SLOTS, -1), np.empty(8 * lists.shape[1] + hop**2 + 1, np.int64)
        own = tuple(column[block] for column in ours)
        propagation.sweep(lists[block], rows.start + block.start, hops[block], own, shard, base, step, place, scratch)

    for sources in parts_of(before):
        map_blocks(partial(gather, before[sources].numpy(), sources.start), blocks, CPU)
    ours = [column[rows].numpy() for column in vars(keys).values()]
    for part in shards:
        map_blocks(
            partial(sweep, tuple(column[part].numpy() for column in vars(keys).values()), part.start), blocks, CPU
        )
    return torch.from_numpy(lists)


def _finished(before: Rows, step: int, place: int, k: int, device: torch.device, rows: slice) -> Neighbours:
    lists = torch.from_numpy(_mirrored(before, step, place, rows)[:, :k].copy())
    index, similarity = torch.empty_like(lists, dtype=torch.int32), torch.empty_like(lists, dtype=torch.float32)
    fill_rows(index, lambda part: (lists[part] >> 8).int().masked_fill_(lists[part] == EMPTY, -1), 256)
    fill_rows(similarity, lambda part: ((lists[part] >> 40) / UNIT).masked_fill_(index[part] < 0, -torch.inf), 256)
    return Neighbours(index.to(device), similarity.to(device), place)
