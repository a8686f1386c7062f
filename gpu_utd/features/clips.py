"""The samples of each stretch of speech, cut to whole frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpu_utd.records import SAMPLE_RATE, Recording, Samples
from gpu_utd.tensors import FRAME_RATE, MARGIN

HOP = SAMPLE_RATE // FRAME_RATE
EDGE = MARGIN + 1  # frames of samples on each side of a stretch: one more, for the windows of the margin


@dataclass(frozen=True)
class Stretch:
    """Where a stretch of speech is, in frames. Frame t is centred between t and t + 1 hundredths of a second."""

    recording: Recording
    number: int  # of the recording
    onset: int
    length: int
    speaker: str | None


@dataclass(frozen=True)
class Clip:
    stretch: Stretch
    samples: Samples  # (length + 2 * EDGE) * HOP, less those that are missing
    missing: tuple[int, int] = (0, 0)  # before the start of the recording, and after its end

    @property
    def rows(self) -> int:
        return (len(self.samples) + sum(self.missing)) // HOP

    def between(self, start: int, stop: int) -> Samples:
        """The samples of some rows, mirrored past the ends of the recording. Only those rows are copied."""
        low, high = start * HOP - self.missing[0], min(stop, self.rows) * HOP - self.missing[0]
        part, missing = self.samples[max(low, 0) : high], (max(-low, 0), max(high - len(self.samples), 0))
        return np.pad(part, missing, mode="reflect") if any(missing) else part


def stretches_of(recording: Recording, number: int, seconds: float) -> Iterator[Stretch]:
    """A stretch for each turn that holds a frame."""
    frames = round(seconds * SAMPLE_RATE) // HOP
    for turn in recording.speech or ():
        onset, offset = round(turn.onset * FRAME_RATE), min(round(turn.offset * FRAME_RATE), frames)
        if offset > onset:
            yield Stretch(recording, number, onset, offset - onset, turn.speaker or recording.speaker)


def cut_clips(heard: Iterable[tuple[Recording, Samples]]) -> Iterator[Clip]:
    """A clip for each stretch."""
    for number, (recording, samples) in enumerate(heard):
        for stretch in stretches_of(recording, number, len(samples) / SAMPLE_RATE):
            low, high = (stretch.onset - EDGE) * HOP, (stretch.onset + stretch.length + EDGE) * HOP
            yield Clip(stretch, samples[max(low, 0) : high], (max(-low, 0), max(high - len(samples), 0)))
