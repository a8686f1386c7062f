"""The translated utterances of a corpus, their words, and the words that two have in common."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from gpu_utd.corpus.tables import read_text
from gpu_utd.records import Floats, Fragments, Integers, Recording, packed

# Unicode's line-breaking classes for scripts with no spaces: ideographs and kana, and Thai and its neighbours.
UNSPACED = r"[[\p{lb=ID}\p{lb=CJ}\p{lb=SA}々ゝゞヽヾ]&&[\p{L}\p{M}]]"


LONGEST = 1e6  # seconds that each recording takes on one line of time


BLOCK_WORDS = 400_000  # the translation of a whole story holds thousands


WORD = regex.compile(rf"(?V1)((?:{UNSPACED}\p{{M}}*)+)|((?:[[\p{{L}}\p{{N}}]--{UNSPACED}]\p{{M}}*)+)")
INVISIBLE = regex.compile(r"(?V1)[\p{Cf}--\u200b]")  # soft hyphens, joiners, direction marks; U+200B parts words
LETTER = regex.compile(r"\X")
LONGEST_PIECE = 6  # letters

Piece = tuple[str, ...]


def words_of(texts: Sequence[str]) -> list[set[str]]:
    """Each text's words, in lower case and with no punctuation.

    Where a script has no spaces, every short run of letters counts as a word, unless all the texts that hold it hold
    the same longer run too.
    """
    runs_in = cache(WORD.findall)
    found = [[run for chunk in _folded(text).split() for run in runs_in(chunk)] for text in texts]
    pieces = [{piece for run, _ in runs if run for piece in _pieces(run)} for runs in found]
    count = Counter(piece for each in pieces for piece in each)
    parts = {part for piece, times in count.items() for part in (piece[1:], piece[:-1]) if count[part] == times}
    return [
        {word for _, word in runs if word} | {"".join(piece) for piece in each - parts}
        for runs, each in zip(found, pieces, strict=True)
    ]


def read_stop_words(path: str) -> frozenset[str]:
    """The words in a text file, however they are set apart. `don't` gives `don`, `t` and `dont`."""
    text = _folded(read_text(Path(path).expanduser()))
    return frozenset(run or word for run, word in WORD.findall(f"{text} {without_apostrophes(text)}"))


def without_apostrophes(text: str) -> str:
    """Bansal et al. read `can't` as `cant`. Otherwise an apostrophe parts words, which suits `l'homme`."""
    return text.replace("'", "").replace("’", "")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text).lower())


def _pieces(run: str) -> list[Piece]:
    letters = tuple(LETTER.findall(run))
    return [letters[at : at + size] for size in range(1, LONGEST_PIECE + 1) for at in range(len(letters) - size + 1)]


@dataclass(frozen=True)
class Utterances:
    """U spans whose translations hold a word."""

    vocabulary: tuple[str, ...]  # the rarest first
    words: csr_array  # (U, W), 1 where a translation holds a word
    edges: Floats  # of all spans, sorted
    between: Integers  # the utterance before each edge and after the last, or -1

    def __len__(self) -> int:
        return self.words.shape[0]

    @cached_property
    def frequency(self) -> Integers:
        """How many utterances hold each word: (W,)."""
        return np.bincount(self.words.indices, minlength=len(self.vocabulary))

    @cached_property
    def chance(self) -> Floats:
        """The share of the utterances that hold each word: (W,)."""
        return self.frequency / len(self)

    @cached_property
    def letters(self) -> Integers:
        """The length of each word: (W,)."""
        return np.fromiter(map(len, self.vocabulary), np.int64)

    def holding(self, fragments: Fragments) -> Integers:
        """The shortest utterance that holds the middle of each fragment, or -1."""
        middle = fragments.recording * LONGEST + (fragments.onset + fragments.offset) / 2
        return self.between[np.searchsorted(self.edges, middle, side="right")]


def translated_utterances(
    recordings: Sequence[Recording], stop_words: Collection[str] = (), spelling: Callable[[str], str] = str
) -> Utterances:
    """Translations of the very same span, such as those in two languages, make one utterance."""
    texts: dict[tuple[float, float], list[str]] = defaultdict(list)
    for number, recording in enumerate(recordings):
        for each in recording.translations:
            onset, offset = (number * LONGEST + min(max(time, 0), LONGEST) for time in (each.onset, each.offset))
            texts[onset, offset].append(spelling(each.text))
    found = zip(texts, words_of([" ".join(each) for each in texts.values()]), strict=True)
    worded = {span: [word for word in words if word not in stop_words] for span, words in found if words}
    count = Counter(word for words in worded.values() for word in words)
    number_of = {word: number for number, word in enumerate(sorted(count, key=lambda word: (count[word], word)))}
    columns = np.array([number_of[word] for words in worded.values() for word in words], dtype=np.int32)
    rows = np.cumsum([0, *map(len, worded.values())], dtype=np.int32)
    words = csr_array((np.ones(len(columns)), columns, rows), shape=(len(worded), len(number_of)))
    return Utterances(tuple(number_of), words.sorted_indices(), *_lay_out(np.array(list(worded)).reshape(-1, 2)))


def _lay_out(spans: Floats) -> tuple[Floats, Integers]:
    edges = np.unique(spans)
    between, reach = np.full(len(edges) + 1, -1), (np.searchsorted(edges, spans) + 1).tolist()
    for utterance in np.argsort(spans[:, 0] - spans[:, 1], kind="stable").tolist():
        between[slice(*reach[utterance])] = utterance
    return edges, between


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
    order = packed(first.astype(np.int64), second).argsort()
    first, second = first[order], second[order]
    is_new = np.append(True, (first[1:] != first[:-1]) | (second[1:] != second[:-1]))
    place = np.empty_like(order)
    place[order] = is_new.cumsum() - 1
    return first[is_new], second[is_new], place
