"""What every embedding has in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.tensors import Rows, Spans, spread_sample

Made = TypeVar("Made")

PROBED = 128


@dataclass(frozen=True)
class Embedder:
    embed: Callable[[Rows, Spans], Tensor]  # frames (T, D) and a block of B spans to (B, size)
    size: int
    row_bytes: int  # scratch memory for one span


def embed_all(embedder: Embedder, frames: Rows, spans: Spans, dtype: torch.dtype = torch.float32) -> Tensor:
    """Vectors of unit length: (N, size)."""
    vectors = torch.empty(len(spans), embedder.size, dtype=dtype, device=frames.device)
    return fill_rows(vectors, lambda rows: normalize(embedder.embed(frames, spans[rows])), embedder.row_bytes)


def probe(embedder: Embedder, frames: Rows, spans: Spans) -> Tensor:
    """A few vectors, which tell one embedding from another however it was made."""
    return embed_all(embedder, frames, spans[spread_sample(len(spans), PROBED, frames.device)])


def mixed(first: Embedder, second: Embedder, share: float) -> Embedder:
    """An embedding whose cosine is a mix of the two's, with `share` of it from the second."""

    def embed(frames: Rows, spans: Spans) -> Tensor:
        parts = (first, 1 - share), (second, share)
        return torch.cat([normalize(part.embed(frames, spans)).mul_(weight**0.5) for part, weight in parts], dim=1)

    return Embedder(embed, first.size + second.size, max(first.row_bytes, second.row_bytes))


def for_any_length(make: Callable[[int], Embedder], longest: int) -> Embedder:
    """`make(longest)`, which is made anew for a block that holds a longer span."""
    usual = make(longest)

    def embed(frames: Rows, spans: Spans) -> Tensor:
        length = int(spans.length.max())
        return (usual if length <= longest else make(length)).embed(frames, spans)

    return replace(usual, embed=embed)


def repeatably(make: Callable[[], Made], seed: int = 0) -> Made:
    """Make a module with the same random weights every time, and leave the caller's random numbers alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return make()


def padded_frames(frames: Rows, start: Tensor, length: int) -> Tensor:
    """The `length` frames from each start, whatever follows the span: (B, length, D)."""
    if isinstance(frames, Tensor) and frames.is_cpu and len(start) and int(start.max()) + length <= len(frames):
        # One copy for each span is six times faster than one for each frame.
        size = frames.shape[1]
        return frames.flatten().unfold(0, length * size, size).index_select(0, start).view(-1, length, size)
    rows = (start[:, None] + torch.arange(length, device=start.device)).clamp_(max=len(frames) - 1)
    return frames.index_select(0, rows.flatten()).unflatten(0, rows.shape)
