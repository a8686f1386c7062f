"""How alike two segments are, as an inner product, so that one is compared with a whole term in one step."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gpu_utd.selection.evidence import HUB_WEIGHT, frame_weights, hubness, sampled_frames
from gpu_utd.tensors import Matches, Neighbours, Segments, spread_sample

SAMPLE = 4_000  # pairs


@dataclass(frozen=True)
class Likeness:
    """The embeddings' cosine, and what the frames and neighbours add to it in a pair's score, where they are given."""

    vectors: Tensor
    segments: Segments
    frames: Tensor | None = None
    neighbours: Neighbours | None = None
    chance: float = 0.0  # the likeness of segments paired by chance
    trusted: float = 1.0  # that of a pair which is just trusted

    def describe(self, segment: Tensor) -> Tensor:
        """(n, D). The likeness of two segments is the inner product of their rows, less the `hub` of each."""
        vectors = self.vectors.index_select(0, segment).float()
        if self.frames is None:
            return vectors
        frames = sampled_frames(self.frames, self.segments[segment])
        return torch.cat([vectors, frames.mul_(frame_weights(frames)[:, :, None]).flatten(1)], dim=1)

    def hub(self, segment: Tensor) -> Tensor:
        if self.neighbours is None:
            return torch.zeros(len(segment), device=segment.device)
        return HUB_WEIGHT * hubness(self.neighbours.similarity[segment])

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        return (self.describe(first) * self.describe(second)).sum(dim=1) - self.hub(first) - self.hub(second)

    def scaled(self, likeness: Tensor) -> Tensor:
        """0 at chance and 1 at a pair which is just trusted, whatever the features and the embedding."""
        return (likeness - self.chance) / max(self.trusted - self.chance, 1e-6)

    def calibrated(self, matches: Matches, trusted: int) -> "Likeness":
        """Measure the scale. It goes by rank among the first pairs, so it hardly depends on their order."""
        device, depth = self.vectors.device, min(len(matches), 3 * trusted)
        sample = matches[spread_sample(depth, SAMPLE, device)]
        bar = self.between(sample.first, sample.second).quantile(1 - 0.95 * trusted / depth)
        anywhere = spread_sample(len(self.vectors), SAMPLE, device)
        chance = self.between(anywhere, anywhere.roll(len(anywhere) // 2)).median()
        return replace(self, chance=float(chance), trusted=float(bar))
