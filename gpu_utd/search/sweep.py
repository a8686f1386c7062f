"""Approximate search that uses time: neighbours in time have neighbouring matches.

A search by cells finds matches for one segment in eight. Sweeps along time then carry each match to the segments
beside it, try the matches of matches, and move each new match's edges until it fits no better.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.runtime.blocks import block_rows, fill_rows, map_blocks, slices
from gpu_utd.search import propagation
from gpu_utd.search.cells import cell_search
from gpu_utd.search.matching import best_places
from gpu_utd.search.pairing import NEIGHBOURS, TASK_NEIGHBOURS, Cuts
from gpu_utd.search.propagation import EMPTY, MOVES, UNIT
from gpu_utd.settings import Sweep
from gpu_utd.shards.disk import ranges_of, rows_within
from gpu_utd.shards.files import Tensors
from gpu_utd.shards.local import two_at_once
from gpu_utd.shards.sizes import power_of_two_within, row_tasks
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Neighbours, Spans

SEED_EVERY = 8  # of the lengths at one start


# These are fixed, so that the result depends neither on the number of threads nor on the memory.
ROWS_PER_SWEEP = 2**14
KEYS_PER_SHARD = 2**21
HOPS = 4  # the best few matches offer their own best few
CPU = torch.device("cpu")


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


Codes = tuple[Tensor, Tensor, Tensor]  # codes, scale and grid


def sweep_search(vectors: Tensor, spans: Spans, k: int, settings: Sweep, store: Store) -> Neighbours:
    """Each pass is made from the one before, which is then deleted. The first is the seeds'."""
    held, last = k + settings.spare, settings.sweeps + 1
    tasks = row_tasks(len(vectors), power_of_two_within(TASK_NEIGHBOURS / held))
    on_host, schedule = replace(store, device=CPU), two_at_once(vectors.device)

    @cache
    def keys() -> tuple[Codes, Tensor, Tensor, Spans]:
        shards = store.make("codes", slices(len(vectors), KEYS_PER_SHARD), lambda: partial(coded, vectors, spans))
        host = replace(shards, device=CPU)
        seeds = shards["seeds"], shards["vectors"], Spans(shards["start"], shards["end"])
        return (host["codes"], host["scale"], host["grid"]), *seeds

    def prepare(step: int) -> Callable[[slice], Tensors]:
        if step > 1:
            return partial(_swept, lists_after(step - 1), keys()[0], step, min(HOPS + settings.spare, held))
        _, seeds, seed_vectors, seed_spans = keys()
        cuts = Cuts(row_tasks(len(seeds), KEYS_PER_SHARD // 2), KEYS_PER_SHARD)
        found = cell_search(seed_vectors, seed_spans, held, settings.probes, cuts, store, "pass0")
        return partial(_seeded, found, seeds)

    def lists_after(step: int) -> Tensor:
        lists = on_host.make(f"pass{step}", tasks, partial(prepare, step), schedule)["lists"]
        store.discard(f"pass{step - 1}")
        return lists

    found = store.make(
        NEIGHBOURS, tasks, lambda: partial(_finished, lists_after(last), last, k, vectors.device), schedule
    )
    keys.cache_clear()
    store.discard("codes", f"pass{last}")
    return Neighbours(found["index"], found["similarity"])


def _seeded(found: Neighbours, seeds: Tensor, rows: slice) -> Tensors:
    """A place of all the segments can straddle two places of the seeds, so repeats are dropped again."""
    ours = rows_within(seeds, rows)
    similarity, index = best_places(found.similarity[ours], seeds[found.index[ours]], found.index.shape[1])
    entries = ((similarity.clamp(min=-1) * UNIT).long() << 40) | (index.long() << 8) | 1
    lists = torch.full((rows.stop - rows.start, index.shape[1]), EMPTY)
    lists[seeds[ours].cpu() - rows.start] = entries.masked_fill_(index < 0, EMPTY).sort(descending=True).values.cpu()
    return {"lists": lists}


def _mirrored(before: Tensor, step: int, rows: slice) -> NDArray[np.int64]:
    """The rows' lists after pass `step`, with the matches to them that others found in it."""
    lists = before[rows].numpy().copy()
    shares = slices(len(lists), -(-len(lists) // torch.get_num_threads()))

    def offers(sources: slice) -> tuple[NDArray, NDArray]:
        theirs = before[sources].numpy()
        places = np.empty(theirs.size + 1, np.int32)
        places = places[: propagation.find_offers(theirs, rows.start, len(lists), step, places)]
        return theirs.take(places), sources.start + places // np.int64(theirs.shape[1])

    def mirror(entries: NDArray, sources: NDArray, share: slice) -> None:
        propagation.mirror(lists[share], rows.start + share.start, entries, sources)

    for shard in ranges_of(before):
        found = map_blocks(offers, slices(shard.stop, 4 * ROWS_PER_SWEEP, shard.start), CPU)
        entries, sources = map(np.concatenate, zip(*found, strict=True))
        map_blocks(partial(mirror, entries, sources), shares, CPU)
    return lists


def _swept(before: Tensor, keys: Codes, step: int, hop: int, rows: slice) -> Tensors:
    lists = _mirrored(before, step - 1, rows)
    hops, blocks = np.full((len(lists), hop**2), -1, np.int32), slices(len(lists), ROWS_PER_SWEEP)

    def gather(shard: NDArray, base: int, block: slice) -> None:
        propagation.gather_hops(lists[block], shard, base, step, hop, hops[block])

    def sweep(shard: tuple, base: int, block: slice) -> None:
        scratch = np.full(propagation.TRIED_SLOTS, -1), np.empty(8 * lists.shape[1] + hop**2 + 1, np.int64)
        own = tuple(column[block] for column in ours)
        propagation.sweep(lists[block], rows.start + block.start, hops[block], own, shard, base, step, scratch)

    for sources in ranges_of(before):
        map_blocks(partial(gather, before[sources].numpy(), sources.start), blocks, CPU)
    ours = [column[rows].numpy() for column in keys]
    for part in slices(len(before), KEYS_PER_SHARD):
        map_blocks(partial(sweep, tuple(column[part].numpy() for column in keys), part.start), blocks, CPU)
    return {"lists": torch.from_numpy(lists)}


def _finished(before: Tensor, step: int, k: int, device: torch.device, rows: slice) -> Tensors:
    lists = torch.from_numpy(_mirrored(before, step, rows)[:, :k].copy())
    index, similarity = torch.empty_like(lists, dtype=torch.int32), torch.empty_like(lists, dtype=torch.float32)
    fill_rows(index, lambda part: (lists[part] >> 8).int().masked_fill_(lists[part] == EMPTY, -1), 256)
    fill_rows(similarity, lambda part: ((lists[part] >> 40) / UNIT).masked_fill_(index[part] < 0, -torch.inf), 256)
    return {"index": index.to(device), "similarity": similarity.to(device)}
