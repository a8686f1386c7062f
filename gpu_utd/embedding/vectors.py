"""The vectors of all segments, shard by shard."""

import torch
from torch import Tensor

from gpu_utd.embedding.embedder import Embedder, embed_all, probe
from gpu_utd.shards.files import Tensors
from gpu_utd.shards.local import two_at_once
from gpu_utd.shards.sizes import power_of_two_within, row_tasks
from gpu_utd.shards.store import Store
from gpu_utd.tensors import MARGIN, Spans

TASK_BYTES = 1 << 28


def embed_shards(
    embedder: Embedder, frames: Tensor, spans: Spans, dtype: torch.dtype, store: Store
) -> tuple[Tensor, Store]:
    """Vectors of unit length (N, size), and the store for what is made from them."""
    longest, shared = int(spans.length.max()), store.shared("spans", Spans(spans.start, spans.end))

    def embed(rows: slice) -> Tensors:
        start, end = shared.start[rows], shared.end[rows]
        low, high = max(int(start[0]) - MARGIN, 0), int(start[-1]) + longest + 2 * MARGIN
        return {"vectors": embed_all(embedder, frames[low:high], Spans(start - low, end - low), dtype)}

    store = store.given(probe(embedder, frames, spans), dtype) if store.folder else store
    tasks = row_tasks(len(spans), power_of_two_within(TASK_BYTES / (embedder.size * dtype.itemsize)))
    return store.make("vectors", tasks, lambda: embed, two_at_once(frames.device))["vectors"], store
