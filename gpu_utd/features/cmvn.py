"""Cepstral mean and variance normalisation (CMVN) over the frames of speech."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.tensors import Rows, Speech, Stretches

PRIOR_FRAMES = 300  # the weight of a wider group's statistics in those of a group inside it
SMALLEST_VARIANCE = 1e-6


Rule = Callable[[Tensor, Stretches], Tensor]  # each stretch's own sums to those that it is normalised by


def per_speaker(sums: Tensor, stretches: Stretches) -> Tensor:
    """The paper's rule: per speaker where known, else per recording."""
    return _pooled(sums, stretches.speaker)


def per_recording(sums: Tensor, stretches: Stretches) -> Tensor:
    """Per speaker in each recording, which removes the room and the microphone as well as the speaker.

    A take of a word or two would lose the words themselves, so it leans on its speaker, and that on the corpus.
    """
    take = (stretches.speaker * len(stretches) + stretches.recording.unique(return_inverse=True)[1]).unique(
        return_inverse=True
    )[1]
    pooled = _pooled(sums, torch.zeros_like(take))
    for group in (stretches.speaker, take):
        pooled = _pooled(sums, group) + PRIOR_FRAMES * pooled / pooled[:, :1]
    return pooled


RULES: dict[str, Rule] = {"speaker": per_speaker, "recording": per_recording}


def normalise(speech: Speech, rule: str) -> Speech:
    mean, scale = mean_and_scale(RULES[rule](stretch_sums(speech), speech.stretches))
    return replace(speech, frames=normalised_rows(speech.frames, speech.stretches, mean, scale, slice(0, None)))


def stretch_sums(speech: Speech) -> Tensor:
    """Each stretch's number of frames, their sum and their sum of squares: (S, 1 + 2D)."""
    frames, stretches = speech.frames[:], speech.stretches
    bounds = torch.stack([stretches.start, stretches.end], dim=1).flatten()
    sums = (torch.segment_reduce(values, "sum", offsets=bounds)[::2] for values in (frames, frames.square()))
    return torch.cat([stretches.length[:, None], *sums], dim=1).double()


def mean_and_scale(sums: Tensor) -> tuple[Tensor, Tensor]:
    mean, square = (sums[:, 1:] / sums[:, :1]).chunk(2, dim=1)
    return mean.float(), (square - mean.square()).clamp(min=SMALLEST_VARIANCE).rsqrt().float()


def normalised_rows(raw: Rows, stretches: Stretches, mean: Tensor, scale: Tensor, part: slice) -> Tensor:
    """Some frames, each by the mean and scale (S, D) of the nearest stretch."""
    frames, first = raw[part], part.start
    borders = (stretches.end[:-1] + stretches.start[1:]) // 2
    owner = torch.searchsorted(borders, first + torch.arange(len(frames), device=borders.device), right=True)
    return fill_rows(
        torch.empty_like(frames), lambda rows: (frames[rows] - mean[owner[rows]]) * scale[owner[rows]], 16 * len(mean.T)
    )


def _pooled(sums: Tensor, group: Tensor) -> Tensor:
    return torch.zeros_like(sums).index_put_((group,), sums, accumulate=True)[group]
