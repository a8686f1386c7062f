"""Gaussian downsampling (Thual et al. 2018, section 3.3)."""

import torch
from torch import Tensor

from gpu_utd.embedding.embedder import Embedder, padded_frames
from gpu_utd.runtime.device import products
from gpu_utd.tensors import Rows, Spans


def gaussian_weights(longest: int, rows: int, spread: float, growth: float) -> Tensor:
    """For each length up to `longest`, the weight of each frame in each row: (longest + 1, rows, longest)."""
    length = torch.arange(longest + 1).clamp(min=1)[:, None, None]
    row, frame = torch.arange(rows)[:, None], torch.arange(longest)
    deviation = spread * length + growth * (rows / 2 - (rows / 2 - row).abs())
    exponent = -0.5 * ((frame - row * length / rows) / deviation).square()
    weights = exponent.masked_fill(frame >= length, -torch.inf).softmax(dim=2)
    return weights.masked_fill_(weights < 1e-12, 0)  # denormal numbers slow a CPU's products


def gaussian_embedder(weights: Tensor, frame_size: int) -> Embedder:
    _, rows, longest = weights.shape

    def embed(frames: Rows, spans: Spans) -> Tensor:
        if frames.device.type == "cpu":
            (starts, start), (lengths, length) = (
                each.unique(return_inverse=True) for each in (spans.start, spans.length)
            )
            if 0 < len(starts) * len(lengths) <= 2 * len(spans):  # on a grid, one large product beats many small ones
                tracks = padded_frames(frames, starts, longest).mT.flatten(0, 1)
                every = products(weights[lengths].flatten(0, 1), tracks).view(len(lengths), rows, -1, frame_size)
                return every[length, :, start].flatten(1)
        return (weights.index_select(0, spans.length) @ padded_frames(frames, spans.start, longest)).flatten(1)

    return Embedder(embed, rows * frame_size, 4 * (longest * (frame_size + rows + 2) + rows * frame_size))
