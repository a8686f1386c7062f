"""Translation words for terms."""

from itertools import chain

import numpy as np
from scipy.sparse import csr_array, eye_array

from gpu_utd.records import Floats, Gloss, Terms
from gpu_utd.rescoring.translations import Utterances, word_blocks

MOST_GLOSSES = 5
LENT = 0.2  # the weight of an utterance of a term that sounds like this one
TERMS_PER_WORD = 5  # a word with this many times a term's utterances counts half: the term explains little of it


def find_glosses(terms: Terms, utterances: Utterances) -> tuple[Gloss, ...]:
    """The words that come with each term more often than with the corpus at large, in two utterances or more."""
    utterance = utterances.holding(terms.fragments)
    term, utterance = terms.label[utterance >= 0], utterance[utterance >= 0]
    if not len(term) or not utterances.vocabulary:
        return ()
    count = terms.label.max() + 1
    own = csr_array((np.ones(len(term)), (term, utterance)), shape=(count, len(utterances))).sign()
    lending = _lending(terms, count)
    blocks = word_blocks(lending.sign() @ (own @ (1 + np.diff(utterances.words.indptr))))
    found = (_glosses(own[rows], (lending[rows] @ own).minimum(1), rows.start, utterances) for rows in blocks)
    return tuple(chain.from_iterable(found))


def brought_share(count: Floats, size: Floats, chance: Floats, prior: float = 1) -> Floats:
    """How often something brings a word that is in `count` of its `size` utterances, and in any other by `chance`."""
    return (count - size * chance) / (size * (1 - chance) + prior)


def _lending(terms: Terms, count: int) -> csr_array:
    """How much each column's utterances count for the row's term: (terms, terms). Terms alike may be one word."""
    alike = np.zeros((count, 0), int) if terms.alike is None else terms.alike
    term, rank = np.nonzero(alike >= 0)
    return csr_array(
        eye_array(count) + csr_array((np.full(len(term), LENT), (term, alike[term, rank])), (count, count))
    )


def _glosses(own: csr_array, pooled: csr_array, first_term: int, utterances: Utterances) -> list[Gloss]:
    """`own` (terms, U) is 1 where an utterance holds a term, and `pooled` adds those that it is lent."""
    together = ((pooled @ utterances.words) * (own @ utterances.words >= 2)).tocoo()
    term, word, count = together.row, together.col, together.data
    size, frequency = pooled.sum(axis=1)[term], utterances.frequency[word]
    brought = brought_share(count, size, utterances.chance[word])
    kept = np.flatnonzero(brought > 1e-9)
    brought /= 1 + frequency / (TERMS_PER_WORD * size)
    length = utterances.letters[word[kept]]
    kept = kept[np.lexsort((word[kept], -length, -brought[kept], term[kept]))]
    kept = kept[np.arange(len(kept)) - np.searchsorted(term[kept], term[kept]) < MOST_GLOSSES]
    term, word, brought = term[kept], word[kept], brought[kept]
    # Words that always come together share the probability.
    probability = brought / np.bincount(term, brought).clip(min=1)[term]
    rows = zip(term.tolist(), word.tolist(), probability.tolist(), strict=True)
    return [Gloss(first_term + term, utterances.vocabulary[word], probability) for term, word, probability in rows]
