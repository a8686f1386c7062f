"""Turns of speech: sorted, disjoint, and each with its speaker."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpu_utd.records import Recording, Turn

TOUCHING = 1e-6  # seconds; an onset plus a duration can miss the next onset by a rounding error


SHORTEST_SHARE = 0.2  # seconds of a turn; less is two sources placing the same edge a little differently


def merge_turns(turns: Iterable[Turn]) -> tuple[Turn, ...]:
    """The union of the turns, cut only where the speaker changes.

    Where two speakers overlap, the one who began first keeps the floor. A turn with no speaker joins those it touches.
    """
    merged: list[Turn] = []
    floor_held_until = 0.0
    for turn in sorted((turn for turn in turns if turn.offset > turn.onset), key=lambda t: (t.onset, -t.offset)):
        if not merged or turn.onset > merged[-1].offset + TOUCHING:
            merged.append(turn)
        else:
            last = merged[-1]
            end = max(last.offset, turn.offset)
            if None in (last.speaker, turn.speaker) or last.speaker == turn.speaker:
                merged[-1] = Turn(last.onset, end, last.speaker or turn.speaker)
            elif turn.offset > floor_held_until + TOUCHING:
                change = max(floor_held_until, turn.onset)
                merged[-1:] = [replace(last, offset=change), Turn(change, end, turn.speaker)]
        if turn.speaker is not None:
            floor_held_until = max(floor_held_until, turn.offset)
    return tuple(merged)


def cut_turns(turns: Iterable[Turn], seconds: float) -> tuple[Turn, ...]:
    """The merged turns, within a recording of this length."""
    return merge_turns(Turn(max(turn.onset, 0.0), min(turn.offset, seconds), turn.speaker) for turn in turns)


def with_speakers(turns: Sequence[Turn], diarised: Sequence[Turn]) -> tuple[Turn, ...]:
    """Each turn that has no speaker is cut where the speaker changes, or else goes to whoever has most of it."""
    if not (diarised := merge_turns(diarised)):
        return tuple(turns)
    onsets, offsets = np.array([(each.onset, each.offset) for each in diarised]).T

    def parts(turn: Turn) -> Iterator[Turn]:
        shared = np.minimum(offsets, turn.offset) - np.maximum(onsets, turn.onset)
        if turn.speaker or shared.max() <= 0:
            yield turn
            return
        inside = [diarised[number] for number in np.flatnonzero(shared >= min(SHORTEST_SHARE, shared.max()))]
        for before, after in pairwise(inside):
            if before.speaker != after.speaker:
                change = (before.offset + after.onset) / 2
                yield Turn(turn.onset, change, before.speaker)
                turn = replace(turn, onset=change)
        yield replace(turn, speaker=inside[-1].speaker)

    return tuple(part for turn in turns for part in parts(turn))


def with_detected(recording: Recording, turns: Sequence[Turn]) -> Recording:
    return replace(recording, speech=with_speakers(turns, recording.diarization))
