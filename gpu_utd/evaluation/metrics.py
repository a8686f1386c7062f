"""The ZeroSpeech scores of classes: NED, coverage, grouping, type, token and boundary."""

import numpy as np

from gpu_utd.evaluation.arrays import Mask, count_distinct, distinct, group_minimum, number_rows, number_slices, ratio
from gpu_utd.evaluation.ned import class_ned, spoken
from gpu_utd.evaluation.transcription import (
    NOT_SPEECH,
    Reference,
    Runs,
    Timeline,
    reference_of,
    renumbered,
    seconds_of,
    shared_seconds,
    transcribe,
)
from gpu_utd.records import Classes, Fragments, Gold, Integers

NEVER = np.iinfo(np.int64).max


def score_classes(gold: Gold, classes: Classes) -> dict:
    """`ned`, `coverage`, `grouping` and, given gold words, `type`, `token` and `boundary`. None where undefined."""
    return class_scores(reference_of(gold), classes)


def class_scores(reference: Reference, classes: Classes) -> dict:
    fragments, runs, label = transcribed_classes(reference.phones, classes)
    return {
        "ned": class_ned(*spoken(reference.phones, runs), label),
        "coverage": covered_share(reference.phones, runs),
        **match_scores(reference, fragments, runs, label),
    }


def transcribed_classes(phones: Timeline, classes: Classes) -> tuple[Fragments, Runs, Integers]:
    """The fragments that hold a phone, their runs, and their classes numbered from 0. No measure sees the others."""
    fragments = renumbered(classes.fragments, phones.spans.ids)
    runs = transcribe(phones, fragments)
    kept, filled = runs.transcribed, runs.stop > runs.first
    runs = Runs(runs.first[filled], runs.stop[filled], (np.cumsum(filled) - 1)[runs.of_fragment[kept]])
    return fragments[kept], runs, np.unique(classes.label[kept], return_inverse=True)[1]


def match_scores(reference: Reference, fragments: Fragments, runs: Runs, label: Integers) -> dict:
    """Here the kind of a fragment or word is its whole spelling, silence included."""
    phones, words = reference.phones, reference.words
    token = number_slices(reference.timed, runs.first, runs.stop)[runs.of_fragment]
    if words is None:
        kind = number_slices(phones.label, runs.first, runs.stop)[runs.of_fragment]
        return {"grouping": grouping(fragments, token, kind, label)}
    first, stop = phones.overlapping(words.spans)
    kinds = number_slices(phones.label, np.append(runs.first, first), np.append(runs.stop, stop))
    kind, word_kind = kinds[runs.of_fragment], kinds[len(runs.first) :]
    return {
        "grouping": grouping(fragments, token, kind, label),
        **type_and_token(words, word_kind, fragments, kind),
        "boundary": boundary(phones, words, runs),
    }


def first_cover(phones: Timeline, runs: Runs, rank: Integers) -> Integers:
    """For each phone of speech, the least rank among the fragments that cover it, or `NEVER`."""
    run_rank = np.full(len(runs.first), NEVER)
    np.minimum.at(run_rank, runs.of_fragment, rank)
    # A run is the union of two windows whose width is a power of two, and a window hands its rank to its halves.
    # So a run of thousands of phones costs no more than a short one.
    length = runs.stop - runs.first
    best = np.full(len(phones.spans), NEVER)
    for level in reversed(range(int(length.max(initial=0)).bit_length())):
        width = 1 << level
        best[width:] = np.minimum(best[width:], best[:-width])
        fits = length >> level == 1
        np.minimum.at(best, runs.first[fits], run_rank[fits])
        np.minimum.at(best, runs.stop[fits] - width, run_rank[fits])
    return best[~phones.is_among(NOT_SPEECH)]


def covered_share(phones: Timeline, runs: Runs) -> float | None:
    covered = first_cover(phones, runs, np.zeros_like(runs.of_fragment)) != NEVER
    return ratio(covered.sum(), len(covered))


def precision_recall(hits: int, found: int, wanted: int) -> dict:
    fscore = ratio(2 * hits, found + wanted) if found and wanted else None
    return {"precision": ratio(hits, found), "recall": ratio(hits, wanted), "fscore": fscore}


def grouping(fragments: Fragments, token: Integers, kind: Integers, label: Integers) -> dict:
    """Tokens that share a class with another of their kind, among those in a class and those that have such a peer."""
    kind_in_class = distinct(label * (kind.max(initial=0) + 1) + kind)[1]
    return precision_recall(
        hits=count_distinct(token[_has_peer(fragments, kind_in_class)]),
        found=count_distinct(token[np.bincount(label)[label] > 1]),
        wanted=count_distinct(token[_has_peer(fragments, kind)]),
    )


def _has_peer(fragments: Fragments, group: Integers) -> Mask:
    """Whether each fragment's group holds one that it does not overlap."""
    return (
        (group_minimum(group, fragments.recording) != -group_minimum(group, -fragments.recording))
        | (group_minimum(group, fragments.offset) <= fragments.onset)
        | (-group_minimum(group, -fragments.onset) >= fragments.offset)
    )


def type_and_token(words: Timeline, word_kind: Integers, fragments: Fragments, kind: Integers) -> dict:
    """A fragment finds the word that it holds the largest share of, if the two have the same phones."""
    candidates = np.flatnonzero(np.isin(kind, word_kind))
    word = _main_word(words, fragments[candidates])
    found = word[np.append(word_kind, -1)[word] == kind[candidates]]
    places = count_distinct(number_rows(fragments.recording, fragments.onset, fragments.offset))
    return {
        "type": precision_recall(count_distinct(word_kind[found]), count_distinct(kind), count_distinct(words.label)),
        "token": precision_recall(count_distinct(found), places, len(words.spans)),
    }


def _main_word(words: Timeline, fragments: Fragments) -> Integers:
    """The row of the word with the largest share inside each fragment, the earliest of equals, or -1."""
    first, stop = words.overlapping(fragments)
    main, largest = np.full(len(fragments), -1), np.zeros(len(fragments))
    for step in range((stop - first).max(initial=0)):
        rows = np.flatnonzero(first + step < stop)
        word = words.spans[first[rows] + step]
        share = shared_seconds(word, fragments[rows]) / seconds_of(word)
        better = share > largest[rows]
        rows = rows[better]
        main[rows], largest[rows] = first[rows] + step, share[better]
    return main


def boundary(phones: Timeline, words: Timeline, runs: Runs) -> dict:
    """Edges of the fragments' phones against edges of words. An onset matches an onset, an offset an offset."""
    starts = phones.spans[np.flatnonzero(np.bincount(runs.first))]
    ends = phones.spans[np.flatnonzero(np.bincount(runs.stop - 1))]
    recordings = [starts.recording, ends.recording, words.spans.recording, words.spans.recording]
    times = [starts.onset, ends.offset, words.spans.onset, words.spans.offset]
    instants = number_rows(np.concatenate(recordings), np.concatenate(times))
    marked = np.zeros((4, len(instants)), dtype=bool)
    marked[np.arange(4).repeat([len(column) for column in times]), instants] = True
    onset, offset, word_onset, word_offset = marked
    hits = (onset & word_onset) | (offset & word_offset)
    return precision_recall(hits.sum(), (onset | offset).sum(), (word_onset | word_offset).sum())
