"""Recordings that may be copies although their given speech segments differ, and with them their fingerprints."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gpu_utd.records import Recording

LIKE_SECONDS = 0.25  # how much an encoder may pad or delay
LONG = 30.0  # seconds; few recordings longer than this are of one length by chance
SHARED = 0.5  # of the lesser speech. With less in common, leaving one out would lose more than it spares.


def of_like_length(recordings: Sequence[Recording]) -> Iterator[tuple[int, int]]:
    """Neighbours by length, among the long recordings and among those with one file name."""
    names = [each.id.rpartition("/")[2].casefold() for each in recordings]
    seconds = [each.seconds or 0.0 for each in recordings]
    for groups in (names, ["" if length >= LONG else name for name, length in zip(names, seconds, strict=True)]):
        for one, other in pairwise(sorted(zip(groups, seconds, range(len(names)), strict=True))):
            if one[0] == other[0] and other[1] - one[1] <= LIKE_SECONDS:
                yield one[2], other[2]


def is_speech(recording: Recording, time: float) -> bool:
    return any(turn.onset <= time <= turn.offset for turn in recording.speech or ())


def shared_stretch(first: Recording, second: Recording) -> tuple[float, float] | None:
    """The longest stretch that is speech in both, if much of their speech is at the same times."""
    if not first.speech or not second.speech:
        return None
    onsets, offsets = np.array([(turn.onset, turn.offset) for turn in second.speech]).T
    total, longest = 0.0, (0.0, 0.0)
    for turn in first.speech:
        starts, ends = np.maximum(onsets, turn.onset), np.minimum(offsets, turn.offset)
        total += (ends - starts).clip(min=0).sum()
        if (ends - starts)[best := (ends - starts).argmax()] > longest[1] - longest[0]:
            longest = float(starts[best]), float(ends[best])
    return longest if total >= SHARED * min(first.speech_seconds, second.speech_seconds) else None
