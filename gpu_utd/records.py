"""Shared types in seconds of the original recordings. They need no torch, so scoring starts quickly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
FRAME_FILES = (".npy", ".pt")

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Samples = NDArray[np.float32]
Column = TypeVar("Column", bound=Any)  # of int64, in NumPy or torch


def packed(high: Column, low: Any) -> Column:
    """Two numbers below 2**31 as one, which sorts by the first and then by the second."""
    return high << 32 | low


def unpacked(keys: Column) -> tuple[Column, Column]:
    return keys >> 32, keys & 0xFFFFFFFF


@dataclass(frozen=True)
class Turn:
    """A span of speech. An infinite offset means the end of the recording."""

    onset: float
    offset: float
    speaker: str | None = None


@dataclass(frozen=True)
class Translation:
    """The translation of a span. One for a whole recording runs from 0 to infinity."""

    onset: float
    offset: float
    text: str


@dataclass(frozen=True)
class Recording:
    id: str
    path: Path
    speaker: str | None = None
    speech: tuple[Turn, ...] | None = None  # None until given or detected
    translations: tuple[Translation, ...] = ()
    seconds: float | None = None  # None until decoded
    diarization: tuple[Turn, ...] = ()  # who speaks when, for speech that has yet to be detected
    pauses: tuple[Turn, ...] = ()  # that decoding found inside the speech; they get no frames
    array: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)  # in place of a file

    @property
    def has_sound(self) -> bool:
        """Or else only frames."""
        return self.path.suffix not in FRAME_FILES if self.array is None else self.array.ndim == 1

    @property
    def speech_seconds(self) -> float:
        return sum(turn.offset - turn.onset for turn in self.speech or ())


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    """What discovery may see of a corpus. The gold alignments are kept apart from it."""

    recordings: tuple[Recording, ...]
    skipped: tuple[Skipped, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # for the summary: which tiers were read, and where speech was left to the VAD

    def warning_of(self, more: Iterable[str]) -> "Corpus":
        return replace(self, warnings=(*self.warnings, *more))


@dataclass(frozen=True)
class Fragments:
    """Spans of recordings, as columns of one length. `recording` indexes `ids`."""

    ids: tuple[str, ...]
    recording: Integers
    onset: Floats
    offset: Floats

    def __len__(self) -> int:
        return len(self.recording)

    def __getitem__(self, rows: slice | NDArray) -> "Fragments":
        return Fragments(self.ids, self.recording[rows], self.onset[rows], self.offset[rows])


@dataclass(frozen=True)
class Classes:
    """Fragments grouped into classes: those with one label are taken for the same word."""

    fragments: Fragments
    label: Integers


@dataclass(frozen=True)
class Pairs:
    """Matching fragments, best first."""

    first: Fragments
    second: Fragments
    score: Floats

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | NDArray) -> "Pairs":
        return Pairs(self.first[rows], self.second[rows], self.score[rows])

    def as_classes(self) -> Classes:
        """Each pair as a class of two."""
        first, second = self.first, self.second
        columns = (
            np.stack(sides, axis=1).ravel()
            for sides in [
                (first.recording, second.recording),
                (first.onset, second.onset),
                (first.offset, second.offset),
            ]
        )
        return Classes(Fragments(first.ids, *columns), np.arange(len(self)).repeat(2))


@dataclass(frozen=True)
class Terms(Classes):
    """The lexicon, one row for each occurrence. Term 0 is most worth naming; a term's best example comes first."""

    speaker: tuple[str | None, ...]
    score: Floats
    alike: Integers | None = None  # for each term, those that sound most like it, the nearest first; -1 for none


@dataclass(frozen=True)
class Gloss:
    """A translation word for a term. A term's likeliest comes first."""

    term: int
    gloss: str
    probability: float


@dataclass(frozen=True)
class Fact:
    """A row of a review: what a person says of a span of a recording."""

    file: str  # a recording's id
    onset: float
    offset: float
    transcription: str = ""
    verdict: bool = True  # False: the span is not that word or, with no transcription, belongs to no term
    heard: bool = True  # False: nobody checked it, and it only took its term's name
    alone: bool = False  # it was split from its term, and says nothing of the term's other occurrences
    gloss: str = ""
    file_seconds: float | None = None  # the recording's length then, which shows whether the times still hold


def uncontradicted(facts: Sequence[Fact]) -> list[Fact]:
    """Where a stretch both is and is not a word, the rejection stands."""
    denied = {(fact.file, fact.onset, fact.offset, fact.transcription) for fact in facts if not fact.verdict}

    def is_denied(fact: Fact) -> bool:
        return any((fact.file, fact.onset, fact.offset, text) in denied for text in ("", fact.transcription))

    return [fact for fact in facts if not (fact.verdict and is_denied(fact))]


@dataclass(frozen=True)
class Review:
    """What is known of the recordings. It names no run and no term."""

    facts: tuple[Fact, ...] = ()
    recordings: tuple[Recording, ...] = ()  # of single words, from outside the corpus; a run reads them with it
    version: str = ""  # names the save in a browser that it came from, so that the page can tell what changed since


@dataclass(frozen=True)
class Alignment:
    """Gold phones or words: a label for each span."""

    spans: Fragments
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Gold:
    """Reference alignments, for scoring only."""

    phones: Alignment
    words: Alignment | None = None


@dataclass(frozen=True)
class Run:
    """What discovery found."""

    corpus: Corpus  # the recordings that were read, with their speech
    pairs: Pairs
    trusted_pairs: int  # how many of the first pairs are worth using
    terms: Terms
    glosses: tuple[Gloss, ...]
    words: Classes | None  # all speech cut into words, with `segment`
    metrics: dict | None  # as in metrics.json; None without gold
    device: str
    ran: dict[str, str]  # what was chosen where the settings left a choice
    seconds: dict[str, float]  # by stage
    folder: Path | None = None
