"""How well terms stand for gold words, and glosses for their meanings."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from gpu_utd.evaluation.arrays import ratio
from gpu_utd.evaluation.timeline import Timeline
from gpu_utd.evaluation.transcription import phone_timeline, transcribe
from gpu_utd.evaluation.words import STOP_WORDS, commonest, tally, word_timeline, words_under
from gpu_utd.records import Classes, Gloss, Gold, Terms
from gpu_utd.rescoring.translations import Utterances


def word_recall(gold: Gold, terms: Classes, words: int = 100, phones: int = 4, both: bool = False) -> float | None:
    """Of the commonest words that mostly have `phones` phones or more, the mean share of tokens in one term."""
    spoken = phone_timeline(gold)
    timeline = word_timeline(gold, spoken.spans.ids)
    runs = transcribe(spoken, timeline.spans)
    count = np.bincount(timeline.label)
    long = np.bincount(timeline.label, (runs.stop - runs.first)[runs.of_fragment] >= phones) > count / 2
    chosen = commonest(count * long, words)
    if not len(chosen) or not len(terms.label):
        return ratio(0, len(chosen))
    return float(np.mean(_tokens(timeline, terms, both).max(axis=0).toarray()[chosen] / count[chosen]))


def gloss_accuracy(
    gold: Gold,
    terms: Terms,
    glosses: Sequence[Gloss],
    utterances: Utterances,
    first_terms: int = 200,
    stop_words: int = STOP_WORDS,
) -> float | None:
    """The share of the commonest terms whose first gloss is the content word that best matches their gold word.

    A term's gold word is the commonest under it, and the best match has the highest Dice score over utterances.
    """
    words, number = word_timeline(gold, terms.fragments.ids), min(first_terms, terms.label.max(initial=-1) + 1)
    if not number or not len(words.label) or not utterances.vocabulary:
        return ratio(0, number)
    tokens = _tokens(words, terms)[:number]
    utterance = utterances.holding(words.spans)
    inside = (utterance >= 0) & (words.spans.recording < len(terms.fragments.ids))
    spoken_in = tally(words.label[inside], utterance[inside], (len(words.names), len(utterances))).sign()
    spoken_in = spoken_in[tokens.argmax(axis=1)]
    dice = 2 * (spoken_in @ utterances.words).toarray() / (spoken_in.sum(axis=1)[:, None] + utterances.frequency)
    dice[:, commonest(utterances.frequency, stop_words)] = 0
    best = (dice == dice.max(axis=1, keepdims=True)) & (dice > 0) & (tokens.sum(axis=1)[:, None] > 0)
    first = {gloss.term: gloss.gloss for gloss in reversed(glosses)}
    right = [
        first.get(term) in {utterances.vocabulary[w] for w in np.flatnonzero(row)} for term, row in enumerate(best)
    ]
    return ratio(sum(right), number)


def _tokens(words: Timeline, terms: Classes, both: bool = False) -> csr_array:
    """How many tokens of each gold word lie under each term: (terms, words)."""
    row, word = words_under(words, terms.fragments, both)
    term, word = np.divmod(np.unique(terms.label[row] * len(words.label) + word), len(words.label))
    return tally(term, words.label[word], (terms.label.max() + 1, len(words.names)))
