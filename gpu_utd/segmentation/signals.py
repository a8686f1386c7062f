"""Signals with one value for each row of the frames. Row t stands for the cut just before frame t."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.segments.syllables import smoothed

CONTEXT = (-8, -5, -2, 1, 4, 7)  # the frames around a cut that a fitted filter sees
RIDGE = 0.5


def frames_at(frames: Tensor, rows: Tensor, offsets: Sequence[int], width: int = 1) -> Tensor:
    """Side by side, the means of `width` frames from each offset after each row: (R, offsets * D)."""
    steps = rows.new_tensor(offsets)[:, None] + torch.arange(width, device=rows.device)
    index = (rows[:, None, None] + steps).clamp_(0, len(frames) - 1)
    return frames.index_select(0, index.flatten()).float().unflatten(0, index.shape).mean(dim=2).flatten(1)


def spread(frames: Tensor, rows: Tensor, cues: Tensor) -> Tensor:
    """Cues (R, C) known at some rows, carried to all (T, C) by the linear filter of the frames that fits them best.

    The filter keeps what holds for a sound throughout the corpus, and drops the noise of each single place.
    """
    seen = frames_at(frames, rows, CONTEXT)
    seen -= seen.mean(0)
    covariance = (seen.T @ seen / len(rows)).double()
    covariance.diagonal().add_(RIDGE)
    weights = torch.linalg.solve(covariance, (seen.T @ cues / len(rows)).double()).float()
    every = torch.arange(len(frames), device=frames.device)
    out = cues.new_empty(len(frames), cues.shape[1])
    return fill_rows(out, lambda block: frames_at(frames, every[block], CONTEXT) @ weights, 8 * len(weights))


def blurred(values: Tensor, deviation: float) -> Tensor:
    """A Gaussian mean around each of the values (T,)."""
    reach = round(3 * deviation)
    return smoothed(values, (-0.5 * (torch.arange(-reach, reach + 1) / deviation).square()).exp())


def mean_near(rows: Tensor, values: Tensor, length: int, deviation: float) -> Tensor:
    """For each of `length` rows, the mean of the values (V,) given at `rows` near it, and 0 far from them all."""
    total, count = (
        blurred(values.new_zeros(length).index_put_((rows,), each, accumulate=True), deviation)
        for each in (values, torch.ones_like(values))
    )
    return total / (count + 0.05)


def standardised(values: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
    """In deviations from the mean, both taken at `rows`. What does not vary comes out as 0."""
    deviation, mean = torch.std_mean(values[rows], dim=0, correction=0)
    return torch.where(deviation > 1e-5, (values - mean) / deviation, 0)
