"""Gold words under fragments, and the average precision of pairs (Bansal et al. 2017)."""

import unicodedata
from collections.abc import Callable
from itertools import filterfalse

import numpy as np
from scipy.sparse import csr_array

from gpu_utd.errors import InputError
from gpu_utd.evaluation.arrays import Mask, ratio
from gpu_utd.evaluation.transcription import (
    NOT_SPEECH,
    Timeline,
    build_timeline,
    renumbered,
    seconds_of,
    shared_seconds,
)
from gpu_utd.records import Alignment, Floats, Fragments, Gold, Integers, Pairs

STOP_WORDS = 30  # this many of a corpus's commonest words are taken for function words


def word_timeline(gold: Gold, ids: tuple[str, ...] | None = None, spell: Callable[[str], str] = str.lower) -> Timeline:
    """The gold words as `spell` writes them, under `ids` or else those of the gold."""
    if gold.words is None:
        raise InputError("this measure needs gold words; set corpus.words")
    spelling = {label: label if label in NOT_SPEECH else spell(label) for label in set(gold.words.labels)}
    labels = tuple(map(spelling.__getitem__, gold.words.labels))
    return build_timeline(Alignment(gold.words.spans, labels), ids or gold.words.spans.ids, without=NOT_SPEECH)


def plain(word: str) -> str:
    """Lower case with no accents, since transcribers mark tone and stress unevenly."""
    return "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFD", word.lower())))


def overlaps(words: Timeline, fragments: Fragments) -> tuple[Integers, Integers, Floats]:
    """Rows of `fragments` and of `words` that meet, and the seconds that they share."""
    first, stop = words.overlapping(renumbered(fragments, words.spans.ids))
    row = np.repeat(np.arange(len(fragments)), stop - first)
    word = np.arange(len(row)) - (np.cumsum(stop - first) - stop)[row]
    return row, word, shared_seconds(fragments[row], words.spans[word])


def words_under(words: Timeline, fragments: Fragments, both: bool = False) -> tuple[Integers, Integers]:
    """Rows of `fragments` and of `words` that share half of either one or, with `both`, half of each."""
    row, word, common = overlaps(words, fragments)
    length = (np.maximum if both else np.minimum)(seconds_of(fragments)[row], seconds_of(words.spans)[word])
    held = (2 * common - length).round(6) >= 0
    return row[held], word[held]


def commonest(count: Integers, number: int) -> Integers:
    """The indices of the largest counts above 0, largest first."""
    return np.argsort(-count, kind="stable")[: min(number, np.count_nonzero(count))]


def tally(rows: Integers, columns: Integers, shape: tuple[int, int]) -> csr_array:
    """How often each row goes with each column."""
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def correct_pairs(gold: Gold, pairs: Pairs, stop_words: int = STOP_WORDS) -> Mask:
    """Whether the gold words under a pair's two sides share a content word: (P,)."""
    words = word_timeline(gold)
    content = ~np.isin(words.label, commonest(np.bincount(words.label), stop_words))

    def under(side: Fragments) -> csr_array:
        row, word = words_under(words, side)
        return tally(row[content[word]], words.label[word[content[word]]], (len(side), len(words.names)))

    return (under(pairs.first) * under(pairs.second)).sum(axis=1) > 0


def average_precision(correct: Mask) -> float | None:
    """The area under precision against recall, down a ranking. Recall counts the correct pairs of that ranking."""
    ranks = np.flatnonzero(correct) + 1
    return ratio(np.sum(np.arange(1, len(ranks) + 1) / ranks), len(ranks))
