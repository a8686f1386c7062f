"""Search among other speakers only. Every search skips what overlaps a segment, so none of them has to change."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpu_utd.errors import InputError
from gpu_utd.steps import Step
from gpu_utd.tensors import Neighbours, Segments, Spans, Stretches


def in_original_order(found: Step[Neighbours], order: Tensor, tasks: Sequence[slice]) -> Step[Neighbours]:
    def restored(found: Neighbours, order: Tensor, back: Tensor, rows: slice) -> Neighbours:
        index = found.index[back[rows]]
        return Neighbours(order[index].int().masked_fill_(index < 0, -1), found.similarity[back[rows]], found.place)

    return Step("across", restored, (found, order, order.argsort()), tasks)


def speakers_overlapping(segments: Segments, stretches: Stretches) -> tuple[Tensor, Spans]:
    """The segments' order by speaker, and in that order spans that overlap just when they are of one speaker.

    Each end moves later by the length of its speaker's speech, which keeps the grid that the sweep walks.
    """
    if not stretches.speaker.any():
        raise InputError("method.across_speakers is true, but all the speech is one speaker's")
    speaker, length = stretches.speaker, stretches.length
    by_speaker = speaker.argsort(stable=True)
    total = length.new_zeros(int(speaker.max()) + 1).index_add_(0, speaker, length)
    start = torch.empty_like(length).index_put_((by_speaker,), length[by_speaker].cumsum(0) - length[by_speaker])
    shift = start + (total.cumsum(0) - total)[speaker] - stretches.start
    order = speaker[segments.stretch].argsort(stable=True)
    moved = segments[order]
    shift, speaker = shift[moved.stretch], speaker[moved.stretch]
    return order, Spans(moved.start + shift, moved.end + shift + total[speaker])
