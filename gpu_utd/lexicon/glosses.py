"""Translation words for terms."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from gpu_utd.records import Classes, Gloss, Recording
from gpu_utd.rescoring.translations import LONGEST, Utterances, translated_utterances, word_blocks

MOST_GLOSSES = 5
PLACE = 0.2  # seconds
TERMS_PER_WORD = 10  # a word with this many times a term's utterances counts half: the term explains little of it
FUNCTION_WORDS = 30  # the commonest words are taken for function words,
FUNCTION_UTTERANCES = 100  # if this many utterances hold them,
NEARLY_ALWAYS = 0.9  # unless a term brings one of them as often as this


def find_glosses(
    terms: Classes, recordings: Sequence[Recording], stop_words: Collection[str] = ()
) -> tuple[Gloss, ...]:
    """The words that come with each term more often than with the corpus at large, in two utterances or more."""
    utterances = translated_utterances(recordings, stop_words)
    utterance = utterances.holding(terms.fragments)
    term, utterance = terms.label[utterance >= 0], utterance[utterance >= 0]
    if not len(term) or not utterances.vocabulary:
        return ()
    heard = csr_array((np.ones(len(term)), (term, utterance)), shape=(term.max() + 1, len(utterances))).sign()
    related = _related(terms)[: heard.shape[0], : heard.shape[0]]
    blocks = word_blocks(related.sign() @ (heard @ (1 + np.diff(utterances.words.indptr))))
    found = (_glosses(heard[rows], (related[rows] @ heard).minimum(1), rows.start, utterances) for rows in blocks)
    return tuple(chain.from_iterable(found))


def _related(terms: Classes) -> csr_array:
    """The share of each column's places that the row's term has too: (terms, terms). They may be one word."""
    middle = (terms.fragments.recording * LONGEST + (terms.fragments.onset + terms.fragments.offset) / 2) / PLACE
    place = np.unique(np.concatenate([middle, middle + 0.5]).astype(np.int64), return_inverse=True)[1]
    places = csr_array((np.ones(len(place)), (np.tile(terms.label, 2), place))).sign()
    return csr_array((places @ places.T) / places.sum(axis=1).clip(min=1))


def _glosses(heard: csr_array, pooled: csr_array, first_term: int, utterances: Utterances) -> list[Gloss]:
    """`heard` (terms, U) is 1 where an utterance holds a term, and `pooled` adds those of its related terms.

    A word is in a translation by chance, or because the term brought it. In IBM Model 1 the terms of an utterance
    compete for each word instead, which goes wrong when several of them lie on the same spoken word.
    """
    together = ((pooled @ utterances.words) * (heard @ utterances.words >= 2)).tocoo()
    term, word, count = together.row, together.col, together.data
    size, frequency = pooled.sum(axis=1)[term], utterances.frequency[word]
    chance = frequency / len(utterances)
    brought = (count - size * chance) / (size * (1 - chance) + 1)
    common = (word >= len(utterances.vocabulary) - FUNCTION_WORDS) & (frequency >= FUNCTION_UTTERANCES)
    kept = np.flatnonzero(brought > np.where(common, NEARLY_ALWAYS, 1e-9))
    brought /= 1 + frequency / (TERMS_PER_WORD * size)
    length = utterances.letters[word[kept]]
    kept = kept[np.lexsort((word[kept], -length, -brought[kept], term[kept]))]
    kept = kept[np.arange(len(kept)) - np.searchsorted(term[kept], term[kept]) < MOST_GLOSSES]
    term, word, brought = term[kept], word[kept], brought[kept]
    # Words that always come together share the probability.
    probability = brought / np.bincount(term, brought).clip(min=1)[term]
    rows = zip(term.tolist(), word.tolist(), probability.tolist(), strict=True)
    return [Gloss(first_term + term, utterances.vocabulary[word], probability) for term, word, probability in rows]
