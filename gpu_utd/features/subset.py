"""Parts of speech taken out or put together, as if they had been read that way."""

from dataclasses import replace

import torch
from torch import Tensor

from gpu_utd.features.clips import EDGE
from gpu_utd.tensors import Speech, Stretches, joined, ragged_range


def with_stretches(speech: Speech, chosen: Tensor) -> Speech:
    """The chosen stretches, with their margins. Recordings keep their numbers."""
    stretches = speech.stretches[chosen]
    stretch, position = ragged_range(stretches.length + 2 * EDGE)
    rows = stretches.start[stretch] - EDGE + position
    end = (stretches.length + 2 * EDGE).cumsum(0) - EDGE
    voice = stretches.voice.unique(return_inverse=True)[1]
    kept = Stretches(end - stretches.length, end, stretches.recording, stretches.onset, voice)
    return Speech(speech.frames[rows], kept, speech.envelope[rows])


def without_recordings(stretches: Stretches, numbers: list[int]) -> tuple[Tensor, Stretches]:
    """Which stretches stay, and those. They keep their rows, but later recordings and voices take the freed numbers."""
    gone = torch.tensor(sorted(numbers), dtype=torch.long, device=stretches.start.device)
    kept = stretches[stay := ~torch.isin(stretches.recording, gone)]
    recording, voice = (
        kept.recording - torch.searchsorted(gone, kept.recording),
        kept.voice.unique(return_inverse=True)[1],
    )
    return stay, replace(kept, recording=recording, voice=voice)


def followed_by(speech: Speech, more: Speech) -> Speech:
    """Both, with `more` taken for other recordings and other voices."""
    first, rows = speech.stretches, len(speech.frames)
    shifts = {"start": rows, "end": rows, "recording": first.recording.max() + 1, "voice": first.voice.max() + 1}
    columns = {
        name: torch.cat([getattr(first, name), column + shifts.get(name, 0)])
        for name, column in vars(more.stretches).items()
    }
    frames, envelope = joined((each.frames, each.envelope) for each in (speech, more))
    return Speech(frames, Stretches(**columns), envelope)
