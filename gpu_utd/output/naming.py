"""A review laid over a run's terms: each takes the name and the rejections of the facts that it lies on.

page/naming.js does the same in the report. Times are milliseconds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpu_utd.records import Classes, Fact, Fragments, Gloss, Integers, Terms, uncontradicted

ALIKE = 0.5  # share of their union that a fact must have with an occurrence to speak for its term
EXACT = 0.9  # above this share, a rejection is about that one occurrence


@dataclass(frozen=True)
class Occurrence:
    recording: int
    start: int
    end: int
    term: int | None  # None for a fact that meets no term
    name: str = ""
    speaker: str | None = None
    stated: bool = False  # whether a fact gives it that name
    heard: bool = False
    gloss: str = ""


@dataclass(frozen=True)
class Naming:
    names: dict[int | None, str]  # by term
    glosses: dict[str, str]  # that the person gave, by name
    occurrences: list[Occurrence | None]  # for each row of the terms, None if rejected; then the facts that meet none


class Placed(NamedTuple):
    """A fact, with the row of the terms that it lies on, if any, and their shared part of their union."""

    fact: Fact
    recording: int
    start: int
    end: int
    row: int | None
    share: float
    covered: list[int]  # rows that are at least half inside it


def milliseconds(fragments: Fragments) -> tuple[Integers, Integers]:
    return np.rint(1000 * fragments.onset).astype(np.int64), np.rint(1000 * fragments.offset).astype(np.int64)


def occurrences_of(classes: Classes, speakers: Iterable[str | None]) -> list[Occurrence]:
    columns = classes.fragments.recording, *milliseconds(classes.fragments), classes.label
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        Occurrence(number, start, end, term, "", who)
        for (number, start, end, term), who in zip(rows, speakers, strict=True)
    ]


def name_terms(terms: Terms, facts: Sequence[Fact]) -> Naming:
    """Every fact must be about one of the terms' recordings."""
    found, placed = occurrences_of(terms, terms.speaker), _placed(terms.fragments, uncontradicted(facts))
    names = _term_names(terms.label.tolist(), (terms.score == 1).tolist(), placed)
    result: list[Occurrence | None] = [
        replace(each, name=names[each.term]) if each.term in names else each for each in found
    ]
    leads: dict[int, Placed] = {}  # the fact that speaks for a row
    for each in sorted((p for p in placed if p.fact.verdict), key=lambda p: (-p.fact.heard, -p.share, p[1:4])):
        text, heard = each.fact.transcription, each.fact.heard
        if each.row is not None and (lead := leads.setdefault(each.row, each)) is each:
            own, name = found[each.row], names.get(int(terms.label[each.row]), "")
            edges = each if heard or (each.share < ALIKE and text != name) else own
            result[each.row] = replace(
                own, start=edges.start, end=edges.end, name=text or name, stated=True, heard=heard
            )
        elif text and not (each.row is not None and lead.fact.transcription == text and _meet(lead, each)):
            speaker = None if each.row is None else found[each.row].speaker
            result.append(Occurrence(each.recording, each.start, each.end, None, text, speaker, True, heard))
    for each in (each for each in placed if not each.fact.verdict):
        text = each.fact.transcription
        for row in {each.row, *(each.covered if not text and each.share < EXACT else ())} - {None}:
            assert row is not None
            if (kept := result[row]) and not kept.heard and text in ("", kept.name):
                result[row] = None
    glosses: dict[str, dict[str, None]] = defaultdict(dict)
    for fact in (fact for fact in facts if fact.verdict and fact.gloss):
        glosses[fact.transcription][fact.gloss] = None
    return Naming(names, {name: "; ".join(given) for name, given in glosses.items()}, result)


def _meet(first: Placed, second: Placed) -> bool:
    shared = min(first.end, second.end) - max(first.start, second.start)
    return 2 * shared >= min(first.end - first.start, second.end - second.start)


def _placed(fragments: Fragments, facts: Sequence[Fact]) -> list[Placed]:
    """A fact lies on the occurrence most like it, of those with which it shares half of the shorter of the two."""
    numbers, (starts, ends) = {id_: n for n, id_ in enumerate(fragments.ids)}, milliseconds(fragments)
    order = np.argsort(fragments.recording, kind="stable")
    bounds = np.searchsorted(fragments.recording[order], np.arange(len(numbers) + 1))
    placed = []
    for fact in facts:
        number, start, end = numbers[fact.file], round(1000 * fact.onset), round(1000 * fact.offset)
        rows = order[bounds[number] : bounds[number + 1]]
        shared, length = np.minimum(ends[rows], end) - np.maximum(starts[rows], start), ends[rows] - starts[rows]
        share = (2 * shared >= np.minimum(length, end - start)) * shared / (length + end - start - shared)
        row, covered = int(rows[share.argmax()]) if share.any() else None, rows[2 * shared >= length].tolist()
        placed.append(Placed(fact, number, start, end, row, float(share.max(initial=0)), covered))
    return placed


def _term_names(labels: Sequence[int], is_example: Sequence[bool], placed: Sequence[Placed]) -> dict[int | None, str]:
    """The name with the most facts on each term, a heard one counting twice.

    Facts that nobody heard are often wrong, so they name a term only if they cover a quarter of it or are most of
    their word. An occurrence that the run took for an example has the name of the heard fact most like it.
    """
    votes, heard, words = Counter[tuple[int, str]](), Counter[tuple[int, str]](), Counter[str]()
    spoken_for: set[int] = set()
    for fact, *_, row, share, _ in sorted(placed, key=lambda each: (-each.share, each.start, each.end)):
        if row is None or not (fact.verdict and fact.transcription):
            continue
        example = is_example[row] and fact.heard
        if (row not in spoken_for) if example else (share >= ALIKE and not fact.alone):
            spoken_for.update([row] * example)
            votes[labels[row], fact.transcription] += 1
            heard[labels[row], fact.transcription] += fact.heard
            words[fact.transcription] += 1
    sizes, names = Counter(labels), dict[int | None, str]()
    for term, name in sorted(votes, key=lambda key: (-votes[key] - heard[key], key[1])):
        if heard[term, name] or 4 * votes[term, name] >= sizes[term] or 2 * votes[term, name] > words[name]:
            names.setdefault(term, name)
    return names


def by_recording(occurrences: Iterable[Occurrence]) -> dict[int, list[Occurrence]]:
    found = defaultdict(list)
    for each in occurrences:
        found[each.recording].append(each)
    return found


def likeliest(glosses: Sequence[Gloss]) -> dict[int | None, str]:
    return {gloss.term: gloss.gloss for gloss in reversed(glosses)}
