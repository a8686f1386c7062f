"""Parts of speech taken out or put together, as if they had been read that way."""

from dataclasses import replace

import torch
from torch import Tensor

from gpu_utd.features.clips import EDGE
from gpu_utd.tensors import Speech, Stretches, concatenated, ragged_range


def with_stretches(speech: Speech, chosen: Tensor) -> Speech:
    """The chosen stretches, with their margins. Recordings keep their numbers."""
    stretches = speech.stretches[chosen]
    stretch, position = ragged_range(stretches.length + 2 * EDGE)
    rows = stretches.start[stretch] - EDGE + position
    end = (stretches.length + 2 * EDGE).cumsum(0) - EDGE
    speaker = stretches.speaker.unique(return_inverse=True)[1]
    kept = Stretches(end - stretches.length, end, stretches.recording, stretches.onset, speaker)
    return Speech(speech.frames[rows], kept, speech.envelope[rows])


def without_recordings(stretches: Stretches, numbers: list[int]) -> tuple[Tensor, Stretches]:
    """Which stretches stay, and those. They keep their rows; later recordings and speakers take freed numbers."""
    gone = torch.tensor(sorted(numbers), dtype=torch.long, device=stretches.start.device)
    kept = stretches[stay := ~torch.isin(stretches.recording, gone)]
    recording, speaker = (
        kept.recording - torch.searchsorted(gone, kept.recording),
        kept.speaker.unique(return_inverse=True)[1],
    )
    return stay, replace(kept, recording=recording, speaker=speaker)


def followed_by(speech: Speech, more: Speech) -> Speech:
    """Both, with `more` taken for other recordings and other speakers."""
    first, rows = speech.stretches, len(speech.frames)
    shifts = {"start": rows, "end": rows, "recording": first.recording.max() + 1, "speaker": first.speaker.max() + 1}
    columns = {
        name: torch.cat([getattr(first, name), column + shifts.get(name, 0)])
        for name, column in vars(more.stretches).items()
    }
    frames, envelope = concatenated((each.frames, each.envelope) for each in (speech, more))
    return Speech(frames, Stretches(**columns), envelope)
