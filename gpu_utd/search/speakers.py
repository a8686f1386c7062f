"""Search among other speakers only. Every search skips what overlaps a segment, so none of them has to change."""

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


def across_speakers(
    vectors: Tensor, segments: Segments, stretches: Stretches, search: Search, k: int, store: Store = Store()
) -> Neighbours:
    if not stretches.speaker.any():
        raise InputError("method.across_speakers is true, but all the speech is one speaker's")
    order, spans = speakers_overlapping(segments, stretches)
    store, tasks = store.given("across speakers"), row_tasks(len(order), TASK_ROWS)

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


def speakers_overlapping(segments: Segments, stretches: Stretches) -> tuple[Tensor, Segments]:
    """The segments' order by speaker, and in that order spans that overlap just when they are of one speaker.

    Each end moves later by the length of its speaker's speech, which keeps the grid that the sweep walks.
    """
    speaker, length = stretches.speaker, stretches.length
    per_speaker = speaker.argsort(stable=True)
    total = length.new_zeros(int(speaker.max()) + 1).index_add_(0, speaker, length)
    start = torch.empty_like(length).index_put_((per_speaker,), length[per_speaker].cumsum(0) - length[per_speaker])
    shift = start + (total.cumsum(0) - total)[speaker] - stretches.start
    order = speaker[segments.stretch].argsort(stable=True)
    moved = segments[order]
    shift, speaker = shift[moved.stretch], speaker[moved.stretch]
    return order, Segments(moved.start + shift, moved.end + shift + total[speaker], moved.stretch, speaker)
