"""Where matches stop matching. Inside a word little can come next, and after it almost anything can."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.segmentation.signals import frames_at, mean_near
from gpu_utd.tensors import MARGIN, Neighbours, Segments

CONTEXTS = (20, 32)  # lengths of the segments whose matches are followed past their edges


def branching(frames: Tensor, segments: Segments, neighbours: Neighbours) -> Tensor:
    """How far segments that match up to each row disagree beyond it: (T,)."""
    every = torch.arange(len(frames), device=frames.device)
    sound = fill_rows(
        torch.empty_like(frames, dtype=torch.half),
        lambda rows: normalize(frames_at(frames, every[rows], (0,), MARGIN)),
        4 * MARGIN * frames.shape[1],
    )
    chosen = torch.isin(segments.length, every.new_tensor(CONTEXTS)).nonzero()[:, 0]
    index = neighbours.index[chosen].long()

    def parting(edge: Tensor, inside: int, outside: int) -> Tensor:
        def drop(rows: slice) -> Tensor:
            ours, theirs, found = edge[chosen[rows], None], edge[index[rows]], index[rows] >= 0
            within, beyond = ((sound[ours + at].float() * sound[theirs + at]).sum(2) for at in (inside, outside))
            return ((within - beyond) * found).sum(1) / found.sum(1).clamp(min=1)

        drops = fill_rows(torch.empty(len(chosen), device=frames.device), drop, 8 * index.shape[1] * frames.shape[1])
        return mean_near(edge[chosen], drops - drops.mean(), len(frames), 2.0)

    return parting(segments.end, -MARGIN, 0) + parting(segments.start, 0, -MARGIN)
