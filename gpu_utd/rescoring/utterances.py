"""The translated spans of a corpus, and their words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gpu_utd.records import Floats, Fragments, Integers, Recording
from gpu_utd.rescoring.words import words_of

LONGEST = 1e6  # seconds that each recording takes on one line of time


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
