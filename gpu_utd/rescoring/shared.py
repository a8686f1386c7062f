"""The words that the translations of two utterances have in common."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from gpu_utd.records import Integers
from gpu_utd.rescoring.utterances import Utterances

BLOCK_WORDS = 400_000  # the translation of a whole story holds thousands


def word_blocks(words: NDArray) -> list[slice]:
    """Runs of rows that hold about BLOCK_WORDS between them, given how many each row holds."""
    starts = np.flatnonzero(np.diff(words.cumsum() // BLOCK_WORDS, prepend=-1))
    return [slice(*edges) for edges in pairwise([*starts.tolist(), len(words)])]


def shared_words(utterances: Utterances, first: Integers, second: Integers, most: int) -> tuple[Integers, csr_array]:
    """For pairs of utterances, how many words they share (P,), and the `most` rarest of those (P, W)."""
    words, size, counts, rarest = utterances.words.astype(bool), np.diff(utterances.words.indptr), [], []
    one, other, pair = _distinct(first, second)
    for rows in word_blocks(size[one] + size[other]):
        both = words[one[rows]] * words[other[rows]]
        counts.append(np.diff(both.indptr))
        both.data[np.arange(both.nnz) - both.indptr[:-1].repeat(counts[-1]) >= most] = False
        both.eliminate_zeros()
        rarest.append(both.copy())  # the product is a view of far more memory
    return np.concatenate(counts)[pair], vstack(rarest, format="csr")[pair]


def _distinct(first: Integers, second: Integers) -> tuple[Integers, Integers, Integers]:
    """The sides of the distinct pairs, and each pair's place among them. `np.unique` takes twice the memory."""
    order = (first.astype(np.int64) << 32 | second).argsort()
    first, second = first[order], second[order]
    is_new = np.append(True, (first[1:] != first[:-1]) | (second[1:] != second[:-1]))
    place = np.empty_like(order)
    place[order] = is_new.cumsum() - 1
    return first[is_new], second[is_new], place
