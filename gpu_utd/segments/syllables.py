"""Candidate words between the edges of syllable-like units in the amplitude envelope (Räsänen et al. 2015)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from gpu_utd.settings.stages import Syllables
from gpu_utd.tensors import FRAME_RATE, MARGIN, Segments, Speech, Stretches, ragged_range

QUIETEST = 1e-5  # amplitude; digital silence has no logarithm
FLAT = 1e-3  # a smaller ripple is rounding error


def smoothed(values: Tensor, weights: Tensor) -> Tensor:
    """The mean around each of the values (T,), under an odd number of weights."""
    reach = len(weights) // 2
    padded = pad(values[None], (reach, reach), mode="replicate")[0]
    total = torch.zeros_like(values)
    for shift, weight in enumerate((weights / weights.sum()).tolist()):  # a GPU would round a convolution to TF32
        total.add_(padded[shift : shift + len(values)], alpha=weight)
    return total


def oscillation(envelope: Tensor, frequency: float) -> Tensor:
    """The log envelope (T,) through a critically damped oscillator, forwards and then backwards so that it has no lag.

    The response is cut off at the margin, so a stretch never hears the one stored next to it.
    """
    phase = torch.arange(-MARGIN, MARGIN + 1).abs() * (2 * math.pi * frequency / FRAME_RATE)
    return smoothed((envelope + QUIETEST).log(), (1 + phase) * (-phase).exp())


def rise(values: Tensor) -> Tensor:
    """The step up to each of the values (T,) from the one before."""
    return values.diff(prepend=values[:1])


def peaks(values: Tensor, reach: int) -> Tensor:
    """Whether each of the values (T,) is the first of the highest within `reach` of it, and stands above the lowest."""

    def highest(row: Tensor, before: int, after: int) -> Tensor:
        return max_pool1d(pad(row[None], (before, after), value=-torch.inf), before + after + 1, stride=1)[0]

    earlier = highest(pad(values, (1, 0), value=-torch.inf)[:-1], reach - 1, 0)
    return (values > earlier) & (values == highest(values, 0, reach)) & (values + highest(-values, reach, reach) > FLAT)


def syllable_segments(speech: Speech, settings: Syllables) -> Segments:
    """Every run of whole units that lasts from `min_length` to `max_length`."""
    return between_edges(syllable_edges(speech, settings), speech.stretches, settings.min_length, settings.max_length)


def syllable_edges(speech: Speech, settings: Syllables) -> Tensor:
    """The rows where a stretch starts or ends, or its loudness rises fastest, in order: (E,).

    Räsänen et al. cut at the troughs. The rise into a vowel is found at the same place in more repeats of a word.
    """
    slope = rise(oscillation(speech.envelope, settings.frequency))
    return edges_among(peaks(slope, settings.min_gap - 1).nonzero()[:, 0], speech.stretches, 1)


def edges_among(rows: Tensor, stretches: Stretches, clearance: int) -> Tensor:
    """In order, both ends of every stretch, and the rows that lie at least `clearance` frames inside one."""
    stretch = stretch_of(rows, stretches)
    inside = (rows >= stretches.start[stretch] + clearance) & (rows <= stretches.end[stretch] - clearance)
    return torch.cat([rows[inside], stretches.start, stretches.end]).sort().values


def between_edges(edges: Tensor, stretches: Stretches, shortest: int, longest: int) -> Segments:
    """Every span from one of the edges (E,) to a later one of the same stretch, within these lengths."""
    stretch = stretch_of(edges, stretches)
    first = torch.searchsorted(edges, edges + shortest)
    stop = torch.searchsorted(edges, torch.minimum(edges + longest, stretches.end[stretch]), right=True)
    row, step = ragged_range((stop - first).clamp_(min=0))
    return Segments(edges[row], edges[first[row] + step], stretch[row], stretches.recording[stretch[row]])


def stretch_of(rows: Tensor, stretches: Stretches) -> Tensor:
    """The last stretch that starts at or before each row, or else the first."""
    return (torch.searchsorted(stretches.start, rows, right=True) - 1).clamp_(min=0)
