"""Shard against shard: a task's queries meet each shard of keys in turn, and keep the best of all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import slices
from gpu_utd.search.matching import best_of
from gpu_utd.shards.files import Tensors
from gpu_utd.shards.lazily import Lazily
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Neighbours, Spans, concatenated

NEIGHBOURS = "neighbours"
TASK_NEIGHBOURS = 2**24  # the most that one task finds

Best = Callable[[slice], tuple[Tensor, Tensor]]  # rows to their neighbours' similarity and index, (Q, k) each


@dataclass(frozen=True)
class Pairing:
    """Some keys, followed by the queries if those are not among them. A search sees these rows as one tensor."""

    keys: slice
    others: slice | None = None

    @property
    def count(self) -> int:
        """Of the keys."""
        return self.keys.stop - self.keys.start

    def rows(self, column: Tensor) -> Tensor:
        return column[self.keys] if self.others is None else torch.cat([column[self.keys], column[self.others]])

    def spans(self, spans: Spans) -> Spans:
        return Spans(self.rows(spans.start), self.rows(spans.end))


class Cuts(NamedTuple):
    tasks: Sequence[slice]  # of queries
    keys: int  # in a shard; all of them, or a multiple of PLACE, so that no place is in two


def search_by_shards(
    ready: Callable[[], Callable[[Pairing], Best]], k: int, cuts: Cuts, store: Store, name: str = NEIGHBOURS
) -> Neighbours:
    """`ready` runs only if there is work left, and gives what builds a search on a pairing."""
    shards = slices(cuts.tasks[-1].stop, cuts.keys)

    def prepare() -> Callable[[slice], Tensors]:
        build = ready()
        only = Lazily(lambda: build(Pairing(shards[0])))

        def among(keys: slice, rows: slice) -> tuple[Tensor, Tensor]:
            inside = keys.start <= rows.start and rows.stop <= keys.stop
            first = rows.start - keys.start if inside else keys.stop - keys.start
            best = build(Pairing(keys, None if inside else rows))
            similarity, index = best(slice(first, first + rows.stop - rows.start))
            return similarity, index + keys.start

        def work(rows: slice) -> Tensors:
            similarity, index = only()(rows) if len(shards) == 1 else among(shards[0], rows)
            for keys in shards[1:]:
                similarity, index = best_of(*concatenated([(similarity, index), among(keys, rows)], dim=1), k)
            return {"index": index, "similarity": similarity}

        return work

    found = store.given(len(shards), shards[0]).make(name, cuts.tasks, prepare)
    return Neighbours(found["index"], found["similarity"])
