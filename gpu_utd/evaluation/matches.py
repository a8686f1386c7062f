"""The measures that have a precision and a recall: grouping, type, token and boundary."""

import numpy as np

from gpu_utd.evaluation.arrays import Mask, count_distinct, distinct, group_minimum, number_rows, ratio
from gpu_utd.evaluation.timeline import Timeline
from gpu_utd.evaluation.transcription import Runs
from gpu_utd.records import Fragments, Integers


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
        word, fragment = words.spans[first[rows] + step], fragments[rows]
        held = np.minimum(word.offset, fragment.offset) - np.maximum(word.onset, fragment.onset)
        share = held / (word.offset - word.onset)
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
