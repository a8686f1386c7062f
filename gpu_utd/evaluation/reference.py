"""The gold, indexed once for all the scores of a run."""

from dataclasses import dataclass

from gpu_utd.evaluation.arrays import number_rows
from gpu_utd.evaluation.timeline import Timeline, build_timeline
from gpu_utd.evaluation.transcription import SILENCE, phone_timeline
from gpu_utd.records import Gold, Integers


@dataclass(frozen=True)
class Reference:
    phones: Timeline
    timed: Integers  # equal for phones with the same label and times: ZeroSpeech's tokens ignore the recording
    words: Timeline | None


def reference_of(gold: Gold) -> Reference:
    phones = phone_timeline(gold)
    timed = number_rows(phones.spans.onset, phones.spans.offset, phones.label)
    words = build_timeline(gold.words, phones.spans.ids, without=SILENCE) if gold.words else None
    return Reference(phones, timed, words)
