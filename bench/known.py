"""What a review does for the lexicon: python -m bench.known [--features plp whisper] [--corpora mboshi ...]

The gold stands in for a person. What that person marked is left out of every score.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bench.lexicon import Row, continued, on_corpora, percent
from gpu_utd.evaluation.lexicon import SAME_WORD
from gpu_utd.evaluation.transcription import seconds_of
from gpu_utd.evaluation.words import overlaps, plain, word_timeline
from gpu_utd.pipeline import Pipeline
from gpu_utd.records import Fact, Fragments, Gold, Integers, Review, Terms

WORDS, FEWEST_TOKENS, SHORTEST_SECONDS = 50, 6, 0.2
ROUNDS, NAMED, HEARD, FIRST = 3, 100, 10, 300
Find = Callable[[Sequence[Fact]], Terms]


class Judge:
    """The gold's tokens."""

    def __init__(self, gold: Gold) -> None:
        self.tokens = word_timeline(gold, spell=plain)
        self.word, self.seconds = self.tokens.label, seconds_of(self.tokens.spans)

    def token_of(self, fragments: Fragments) -> Integers:
        """The token that each fragment is, or -1."""
        row, token, common = overlaps(self.tokens, fragments)
        same = common >= SAME_WORD * (seconds_of(fragments)[row] + self.seconds[token] - common) - 1e-9
        found = np.full(len(fragments), -1)
        found[row[same]] = token[same]
        return found

    def names_of(self, terms: Terms, token: Integers, first: int) -> Integers:
        """The word that most of each term's occurrences are, or -1."""
        votes = (self.word[token[(terms.label == term) & (token >= 0)]] for term in range(first))
        return np.array([np.bincount(each).argmax() if len(each) else -1 for each in votes])


def fact(spans: Fragments, row: int, word: int, **more: bool) -> Fact:
    name = str(word) if word >= 0 else ""
    return Fact(spans.ids[spans.recording[row]], float(spans.onset[row]), float(spans.offset[row]), name, **more)


def from_examples(find: Find, judge: Judge, examples: int) -> tuple[float, float, float]:
    """Precision, recall and F over the other tokens of the words that take the most time."""
    count, time = np.bincount(judge.word), np.bincount(judge.word, judge.seconds)
    words = np.argsort(-time * ((count >= FEWEST_TOKENS) & (time >= SHORTEST_SECONDS * count)), kind="stable")[:WORDS]
    random = np.random.default_rng(0)
    given = np.array([random.permutation(np.flatnonzero(judge.word == word))[:examples] for word in words])
    terms = find([fact(judge.tokens.spans, token, judge.word[token]) for token in given.flat])
    token, right, found = judge.token_of(terms.fragments), 0, 0
    for word, own in zip(words, given, strict=True):
        others = token[np.isin(terms.label, terms.label[np.isin(token, own)]) & ~np.isin(token, own)]
        right, found = right + np.sum(judge.word[others[others >= 0]] == word), found + len(others)
    wanted = count[words].sum() - given.size
    return right / max(found, 1), right / wanted, 2 * right / (found + wanted)


def with_listener(find: Find, judge: Judge) -> list[tuple[float, float]]:
    """Yield and precision before and after some rounds, in each of which the first terms with no name are named.

    Of a term's first occurrences, the right ones are confirmed and the wrong ones rejected. The rest take its name.
    """
    facts: list[Fact] = []
    marked: set[int] = set()
    lexicons = [find(facts)]
    for _ in range(ROUNDS):
        terms = lexicons[-1]
        token = judge.token_of(terms.fragments)
        names = judge.names_of(terms, token, terms.label.max() + 1)
        confirmed = judge.token_of(fragments_of([each for each in facts if each.verdict and each.heard], terms))
        done = terms.label[np.isin(token, confirmed[confirmed >= 0])]
        for term in np.setdiff1d(terms.label, done)[:NAMED]:
            for rank, row in enumerate(np.flatnonzero(terms.label == term)):
                right = token[row] >= 0 and judge.word[token[row]] == names[term]
                facts.append(
                    fact(terms.fragments, row, names[term], verdict=right or rank >= HEARD, heard=rank < HEARD)
                )
                marked |= {token[row]} if right and rank < HEARD else set()
        lexicons.append(find(facts))
    heard = [each for each in facts if each.heard]
    return [named(terms, judge, heard, marked) for terms in (lexicons[0], lexicons[-1])]


def fragments_of(facts: Sequence[Fact], terms: Terms) -> Fragments:
    number = {name: at for at, name in enumerate(terms.fragments.ids)}
    onset, offset = (np.array([getattr(each, edge) for each in facts], float) for edge in ("onset", "offset"))
    return Fragments(terms.fragments.ids, np.array([number[each.file] for each in facts], int), onset, offset)


def named(terms: Terms, judge: Judge, heard: Sequence[Fact], marked: set[int]) -> tuple[float, float]:
    """Yield and precision of the first terms, on the speech that nobody marked."""
    token, spans = judge.token_of(terms.fragments), terms.fragments
    names, places = judge.names_of(terms, token, FIRST), {(each.file, each.onset, each.offset) for each in heard}
    seen = [
        (spans.ids[at], *times) in places for at, *times in zip(spans.recording, spans.onset, spans.offset, strict=True)
    ]
    counted = (terms.label < FIRST) & ~np.isin(token, [*marked]) & ~np.array(seen)
    token, name = token[counted], names[terms.label[counted]]
    right = token[(token >= 0) & (judge.word[token] == name)]
    return judge.seconds[right].sum() / (judge.seconds.sum() - judge.seconds[[*marked]].sum()), len(right) / len(token)


def known_rows(found: Pipeline, gold: Gold) -> Iterator[Row]:
    draft, judge = continued(found).draft, Judge(gold)

    def find(facts: Sequence[Fact]) -> Terms:
        return continued(found, draft=draft, review=Review(tuple(facts))).terms

    one, three = (from_examples(find, judge, examples) for examples in (1, 3))
    before, after = with_listener(find, judge)
    figures = {
        "one example: F": one[2],
        **dict(zip(("three: precision", "recall", "F"), three, strict=True)),
        **dict(zip(("no review: yield", "its precision"), before, strict=True)),
        **dict(zip(("listener: yield", "their precision"), after, strict=True)),
    }
    yield {name: percent(share) for name, share in figures.items()}


if __name__ == "__main__":
    on_corpora("known", known_rows, __doc__)
