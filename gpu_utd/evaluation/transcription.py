"""The gold in order of time, and the gold phones of a fragment by the ZeroSpeech rule for its edges."""

from dataclasses import dataclass

import numpy as np

from gpu_utd.evaluation.arrays import Mask, distinct, number_items, number_rows, one_row_each
from gpu_utd.output.classes import encode_id
from gpu_utd.records import Alignment, Floats, Fragments, Gold, Integers

CELLS_PER_EDGE = 4


SILENCE = ("SIL",)  # left out of NED and of the gold words
NOT_SPEECH = ("SIL", "SPN")  # left out of coverage

# ZeroSpeech rounds to the millisecond before it compares with 60 ms and 30 ms.
LONG_PHONE_SECONDS = 0.0595
ENOUGH_MILLISECONDS = 29.5
BLOCK = 32_768  # fragments whose working columns stay in the CPU's cache


class EdgeIndex:
    """`searchsorted` inside each recording. A grid over time leaves most queries one comparison or none."""

    def __init__(self, recording: Integers, edges: Floats, recordings: int) -> None:
        self.edges = edges
        extent = np.ones(recordings)
        np.maximum.at(extent, recording, edges)
        self.last_cell = CELLS_PER_EDGE * np.bincount(recording, minlength=recordings)
        self.rate = (self.last_cell + 1) / extent
        self.first_cell = np.cumsum(self.last_cell + 1) - self.last_cell - 1
        filled = np.bincount(self._cell(recording, edges), minlength=self.last_cell.sum() + recordings)
        self.before = np.append(0, np.cumsum(filled)).astype(np.int32)

    def _cell(self, recording: Integers, time: Floats) -> Integers:
        inside = np.clip(time * self.rate[recording], 0, self.last_cell[recording])
        return self.first_cell[recording] + inside.astype(np.int64)

    def count(self, recording: Integers, time: Floats, passed: np.ufunc) -> Integers:
        """The row of the recording's first edge for which `passed(edge, time)` is false, or the row after its last."""
        cell = self._cell(recording, time)
        found = self.before[cell].astype(np.int64)
        end = self.before[cell + 1]
        rows = np.flatnonzero(found < end)
        while len(rows):
            rows = rows[passed(self.edges[found[rows]], time[rows])]
            found[rows] += 1
            rows = rows[found[rows] < end[rows]]
        return found


@dataclass(frozen=True)
class Timeline:
    """Distinct gold rows, sorted by recording and time. `label` indexes `names`."""

    spans: Fragments
    label: Integers
    names: list[str]
    onsets: EdgeIndex
    offsets: EdgeIndex

    def overlapping(self, fragments: Fragments) -> tuple[Integers, Integers]:
        """The rows `first:stop` that share some time with each fragment, whose ids must be ours."""
        first = self.offsets.count(fragments.recording, fragments.onset, np.less_equal)
        stop = self.onsets.count(fragments.recording, fragments.offset, np.less)
        return first, np.maximum(first, stop)

    def is_among(self, names: tuple[str, ...]) -> Mask:
        return np.array([name in names for name in self.names], dtype=bool)[self.label]


def seconds_of(spans: Fragments) -> Floats:
    return spans.offset - spans.onset


def shared_seconds(ours: Fragments, theirs: Fragments) -> Floats:
    """How long each span lasts together with the one in the same row; negative where they are apart."""
    return np.minimum(ours.offset, theirs.offset) - np.maximum(ours.onset, theirs.onset)


def renumbered(fragments: Fragments, ids: tuple[str, ...]) -> Fragments:
    """The fragments indexed into other ids. Recordings that are not among them get the index `len(ids)`."""
    index = {name: number for number, name in enumerate(ids)}
    # Another tool's id may hold a literal %20, which reading has taken for a space.
    found = [index[name] if name in index else index.get(encode_id(name), len(ids)) for name in fragments.ids]
    numbers = np.array(found, dtype=np.int64)
    return Fragments(ids, numbers[fragments.recording], fragments.onset, fragments.offset)


def build_timeline(alignment: Alignment, ids: tuple[str, ...], without: tuple[str, ...] = ()) -> Timeline:
    """Index an alignment, less its repeated rows, its rows of no length and the labels in `without`."""
    spans = renumbered(alignment.spans, ids)
    names, label = number_items(alignment.labels)
    wanted = np.array([name not in without for name in names], dtype=bool)[label] & (spans.offset > spans.onset)
    spans, label = spans[wanted], label[wanted]
    order = one_row_each(number_rows(spans.recording, spans.onset, spans.offset, label))
    spans, label = spans[order], label[order]
    # Complex numbers compare by their real part first: this is the latest offset so far in each recording.
    reach = np.maximum.accumulate(spans.recording + 1j * spans.offset).imag.copy()
    onsets, offsets = (EdgeIndex(spans.recording, edges, len(ids) + 1) for edges in (spans.onset, reach))
    return Timeline(spans, label, names, onsets, offsets)


@dataclass(frozen=True)
class Runs:
    """The distinct runs of gold phones, rows `first:stop`, and the run of each fragment."""

    first: Integers
    stop: Integers
    of_fragment: Integers

    @property
    def transcribed(self) -> Mask:
        """For each fragment, whether it holds any phone. Silence is a phone here."""
        return (self.stop > self.first)[self.of_fragment]


def phone_timeline(gold: Gold) -> Timeline:
    """The gold phones, under the ids of all the recordings that have gold of either kind."""
    ids = gold.phones.spans.ids + (gold.words.spans.ids if gold.words else ())
    return build_timeline(gold.phones, tuple(dict.fromkeys(ids)))


def transcribe(phones: Timeline, fragments: Fragments) -> Runs:
    """The phones of each fragment, whose ids must be those of `phones`."""
    first, length = np.zeros((2, len(fragments)), dtype=np.int64)
    for start in range(0, len(fragments) if len(phones.spans) else 0, BLOCK):
        rows = slice(start, start + BLOCK)
        low, high = phones.overlapping(fragments[rows])
        low, high = low + ~_holds(phones, low, fragments[rows]), high - ~_holds(phones, high - 1, fragments[rows])
        first[rows], length[rows] = low, np.maximum(high - low, 0)
    width = int(length.max(initial=0)) + 1
    keys, of_fragment = distinct(np.where(length > 0, first * width + length, 0))
    return Runs(keys // width, keys // width + keys % width, of_fragment)


def _holds(phones: Timeline, rows: Integers, fragments: Fragments) -> Mask:
    """Whether each fragment holds 30 ms of a long phone, or half of a short one."""
    phone = phones.spans[rows.clip(0, len(phones.spans) - 1)]
    held, duration = shared_seconds(phone, fragments), seconds_of(phone)
    long = duration > LONG_PHONE_SECONDS
    return (long & (held * 1000 >= ENOUGH_MILLISECONDS)) | (~long & (held / duration >= 0.5))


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
