"""Whitening, which stops the few directions that all speech shares from deciding every similarity."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpu_utd.embedding.embedder import Embedder, embed_all
from gpu_utd.runtime.device import products
from gpu_utd.tensors import Rows, Spans, spread_sample

SAMPLE = 30_000
POWER = 0.4  # of the variance that divides a component; full whitening, 0.5, raises the noise in the last ones
SMALLEST_VARIANCE = 1e-4  # as a share of the largest
SEGMENTS_PER_COMPONENT = 10  # with fewer, whitening would make every segment orthogonal to all that it does not overlap


@dataclass(frozen=True)
class Whitening:
    projection: Tensor  # (D, C)
    shift: Tensor  # (C,), added after it


def fit_whitening(embedder: Embedder, frames: Rows, spans: Spans, components: int, power: float = POWER) -> Whitening:
    """The principal components of a sample. Too few segments to estimate them are left as they are."""
    if len(spans) < SEGMENTS_PER_COMPONENT * min(components, embedder.size):
        return Whitening(
            torch.eye(embedder.size, device=frames.device), torch.zeros(embedder.size, device=frames.device)
        )
    sample = embed_all(embedder, frames, spans[spread_sample(len(spans), SAMPLE, frames.device)])
    mean = sample.mean(0)
    sample -= mean
    variance, directions = torch.linalg.eigh((sample.T @ sample / len(sample)).double())
    variance = variance.clamp(min=SMALLEST_VARIANCE * variance[-1] + 1e-12)
    projection = (directions / variance**power)[:, -components:].float().contiguous()
    return Whitening(projection, -mean @ projection)


def whitened(embedder: Embedder, whitening: Whitening) -> Embedder:
    axes = whitening.projection.T.contiguous()

    def embed(frames: Rows, spans: Spans) -> Tensor:
        raw = embedder.embed(frames, spans)
        return products(raw, axes).addcmul_(raw.norm(dim=1, keepdim=True), whitening.shift)

    return Embedder(
        embed, len(whitening.shift), max(embedder.row_bytes, 4 * (embedder.size + 3 * len(whitening.shift)))
    )
