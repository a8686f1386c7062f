"""A user's embedding, for `bench.commands`. It stands alone so that importing it costs a run nothing else."""

import torch
from torch import Tensor


class Spaced(torch.nn.Module):
    """A few evenly spaced frames of each segment: (B, T, D) and (B,) to (B, count * D)."""

    def __init__(self, count: int = 8) -> None:
        super().__init__()
        self.count = count

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        times = (torch.arange(self.count, device=frames.device) + 0.5) * lengths[:, None] / self.count
        return frames.take_along_dim(times.long()[:, :, None], dim=1).flatten(1)
