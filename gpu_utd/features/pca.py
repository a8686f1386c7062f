"""Wide frames to their principal components."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gpu_utd.errors import InputError
from gpu_utd.features.clips import HOP, LONGEST, Clip, RawFrames, Window

PROBES = 48  # examples that every position is sure to have
# As shares of the largest. Below them is rounding, which normalisation would magnify.
SMALLEST_SPREAD = 1e-5  # of one of a frame's numbers
SMALLEST_VARIANCE = 1e-7  # of a component


@dataclass(frozen=True)
class Pca:
    """All that extraction learns from a corpus. Given again, it makes new speech comparable with that corpus."""

    means: Tensor  # (P, D) the mean raw frame at each position of a window; P is 1 where position does not matter
    projection: Tensor  # (D, C)

    def to(self, device: torch.device | str) -> "Pca":
        return Pca(self.means.to(device), self.projection.to(device))


def probe_windows(windows: Sequence[Window]) -> Iterator[Window]:
    """Full windows from all over the given speech, end to end. They reach the positions that short clips do not."""
    samples = np.concatenate([window.samples for window in windows])
    for start in np.random.default_rng(0).integers(len(samples), size=PROBES):
        probe = samples.take(np.arange(start, start + LONGEST * HOP), mode="wrap")
        yield Window(Clip(windows[0].clip.stretch, probe), 0, LONGEST)


def fit_pca(sample: Sequence[RawFrames], probes: Sequence[RawFrames], components: int) -> Pca:
    """The principal components of a sample. With probes, each position has its own mean. Narrow frames stay whole."""
    count = sum(len(raw.frames) for raw in sample)
    if probes:
        sums = torch.zeros_like(probes[0].frames)
        counts = torch.zeros_like(sums[:, :1])
        for raw in (*sample, *probes):
            sums[: len(raw.frames)] += raw.frames
            counts[: len(raw.frames)] += 1
        means = sums / counts
    else:
        total = torch.stack([raw.frames.sum(dim=0) for raw in sample]).sum(dim=0, keepdim=True)
        means = total / count
    width = means.shape[1]
    if width <= components:
        return Pca(means, torch.eye(width, device=means.device))
    scatter = means.new_zeros(width, width, dtype=torch.float64)
    for raw in sample:
        centred = raw.frames - means[: len(raw.frames)]
        scatter += centred.T @ centred
    # Each number counts alike: in some layers, one that marks the end of the audio has more variance than all the rest.
    spread = scatter.diagonal().sqrt()
    scale = torch.where(spread > SMALLEST_SPREAD * spread.max(), count**0.5 / spread, 0)
    variance, directions = torch.linalg.eigh(scale[:, None] * scatter * scale)
    kept = min(components, int((variance >= SMALLEST_VARIANCE * variance[-1]).sum()))
    return Pca(means, (scale[:, None] * directions[:, -kept:].flip(1)).float().contiguous())


def reduced(raw: RawFrames, pca: Pca) -> RawFrames:
    return replace(raw, frames=(raw.frames - pca.means[: len(raw.frames)]) @ pca.projection)


def check_width(windows: Sequence[Window], raws: Sequence[RawFrames], width: int) -> None:
    for window, raw in zip(windows, raws, strict=True):
        if raw.frames.shape[1] != width:
            raise InputError(
                f"the frames of {window.clip.stretch.recording.id} have {raw.frames.shape[1]} numbers each, "
                f"and those of the corpus's first recording have {width}"
            )
