"""Search among other voices only. Every search skips what overlaps a segment, so none of them has to change."""

from collections.abc import Callable

import torch
from torch import Tensor

from gpu_utd.errors import InputError
from gpu_utd.search.choice import all_neighbours
from gpu_utd.search.pairing import NEIGHBOURS
from gpu_utd.settings import Search
from gpu_utd.shards.files import Tensors
from gpu_utd.shards.sizes import row_tasks
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Neighbours, Segments, Stretches

TASK_ROWS = 2**19


def across_voices(
    vectors: Tensor, segments: Segments, stretches: Stretches, search: Search, k: int, store: Store = Store()
) -> Neighbours:
    if not stretches.voice.any():
        raise InputError("method.across_speakers is true, but all the speech is one speaker's")
    order, spans = voices_overlapping(segments, stretches)
    store, tasks = store.given("across voices"), row_tasks(len(order), TASK_ROWS)

    def prepare() -> Callable[[slice], Tensors]:
        ordered = store.here().make("ordered", tasks, lambda: lambda rows: {"vectors": vectors[order[rows]]})
        found, back = all_neighbours(ordered["vectors"], spans, search, k, True, store), order.argsort()

        def restored(rows: slice) -> Tensors:
            index = found.index[back[rows]]
            return {"index": order[index].int().masked_fill_(index < 0, -1), "similarity": found.similarity[back[rows]]}

        return restored

    across = store.here().given(search, k).make("across", tasks, prepare)
    store.discard("ordered", NEIGHBOURS)
    return Neighbours(across["index"], across["similarity"])


def voices_overlapping(segments: Segments, stretches: Stretches) -> tuple[Tensor, Segments]:
    """The segments' order by voice, and in that order spans that overlap just when they are of one voice.

    Each end moves later by the length of its voice's speech, which keeps the grid that the sweep walks.
    """
    voice, length = stretches.voice, stretches.length
    by_voice = voice.argsort(stable=True)
    total = length.new_zeros(int(voice.max()) + 1).index_add_(0, voice, length)
    start = torch.empty_like(length).index_put_((by_voice,), length[by_voice].cumsum(0) - length[by_voice])
    shift = start + (total.cumsum(0) - total)[voice] - stretches.start
    order = voice[segments.stretch].argsort(stable=True)
    moved = segments[order]
    shift, voice = shift[moved.stretch], voice[moved.stretch]
    return order, Segments(moved.start + shift, moved.end + shift + total[voice], moved.stretch, voice)
