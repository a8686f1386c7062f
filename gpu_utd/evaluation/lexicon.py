"""How well terms stand for gold words, and glosses for their meanings."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from gpu_utd.evaluation.arrays import count_distinct, ratio
from gpu_utd.evaluation.metrics import class_scores
from gpu_utd.evaluation.transcription import Reference, Timeline, phone_timeline, seconds_of, transcribe
from gpu_utd.evaluation.words import STOP_WORDS, commonest, overlaps, plain, tally, word_timeline, words_under
from gpu_utd.records import Classes, Gloss, Gold, Terms
from gpu_utd.rescoring.translations import Utterances

NAMED_TERMS = (100, 300, 1000)
SAME_WORD = 0.6  # share of their union that an occurrence and the gold word that it is have in common


def lexicon_scores(gold: Gold, reference: Reference, terms: Classes) -> dict:
    """The ZeroSpeech scores of terms and, given gold words, their `naming`."""
    return class_scores(reference, terms) | ({"naming": naming(gold, terms)} if gold.words else {})


def naming(gold: Gold, terms: Classes, depths: Sequence[int] = NAMED_TERMS) -> dict[str, dict]:
    """What a listener gets for naming the first terms, each after the gold word that most of its occurrences are.

    For each number of terms: the `yield`, the share of the gold words' time that is then rightly transcribed; the
    `precision` of the occurrences; and the different `words` among the names that are right twice or more.
    """
    words = word_timeline(gold, spell=plain)
    seconds, rank = seconds_of(words.spans), np.unique(terms.label, return_inverse=True)[1]
    row, token, common = overlaps(words, terms.fragments)
    same = common >= SAME_WORD * (seconds_of(terms.fragments)[row] + seconds[token] - common) - 1e-9
    term, token = np.unique([rank[row[same]], token[same]], axis=1)
    word = np.unique(words.names, return_inverse=True)[1][words.label[token]]  # ties go to the first in the alphabet
    votes = tally(term, word, (rank.max(initial=0) + 1, len(words.names) + 1))
    name, repeated = votes.argmax(axis=1), votes.max(axis=1).toarray().ravel() > 1

    def of_first(depth: int) -> dict:
        right = np.unique(token[(word == name[term]) & (term < depth)])
        return {
            "yield": ratio(seconds[right].sum(), seconds.sum()),
            "precision": ratio(len(right), np.count_nonzero(rank < depth)),
            "words": count_distinct(name[:depth][repeated[:depth]]),
        }

    return {str(depth): of_first(depth) for depth in depths}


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
    """The share of the first terms whose first gloss is the content word that best matches their gold word.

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
    term, word = np.unique([terms.label[row], word], axis=1)
    return tally(term, words.label[word], (terms.label.max() + 1, len(words.names)))
