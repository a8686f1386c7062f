import math
from pathlib import Path

import numpy as np
import pytest

from gpu_utd.evaluation.lexicon import gloss_accuracy
from gpu_utd.lexicon.glosses import find_glosses
from gpu_utd.records import Alignment, Classes, Fragments, Gloss, Gold, Recording, Translation
from gpu_utd.rescoring import translations as shared
from gpu_utd.rescoring.translations import translated_utterances

TEXTS = ["The fish swims", "the FISH, the net", "a big fish", "the net tears", "the net", "the sun", "the moon", ""]


def recordings_of(texts):
    return [Recording(str(n), Path(), translations=(Translation(0, math.inf, text),)) for n, text in enumerate(texts)]


def terms_in(*recordings, ids=()):
    """Term t lies from t to t + 1 s in each of its recordings."""
    label = np.repeat(np.arange(len(recordings)), [len(each) for each in recordings])
    return Classes(Fragments(ids, np.concatenate([[], *recordings]).astype(int), label + 0.0, label + 1.0), label)


def test_a_gloss_is_the_word_that_a_term_brings():
    found = find_glosses(terms_in([0, 1, 2], [1, 3, 4, 7], [5, 5], [2, 6]), recordings_of(TEXTS))
    assert [(each.term, each.gloss) for each in found] == [(0, "fish"), (1, "net"), (1, "the")]
    assert found[0].probability == pytest.approx((3 - 9 / 7) / (12 / 7 + 1) / 1.1)


def test_a_term_in_the_same_places_settles_a_tie():
    recordings = recordings_of(["enormous fish"] * 2 + ["fish"] * 2 + ["enormous"] * 2 + ["other"] * 20)
    onset = np.zeros(6)
    terms = Classes(Fragments((), np.array([0, 1, 0, 1, 2, 3]), onset, onset + 0.3), np.array([0, 0, 1, 1, 1, 1]))
    alone = Classes(terms.fragments[:2], terms.label[:2])
    assert [find_glosses(each, recordings)[0].gloss for each in (alone, terms)] == ["enormous", "fish"]


def test_blocks_and_stop_words(monkeypatch):
    terms, recordings = terms_in([0, 1, 2], [1, 3, 4]), recordings_of(TEXTS)
    monkeypatch.setattr(shared, "BLOCK_WORDS", 1)
    assert [(each.term, each.gloss) for each in find_glosses(terms, recordings, {"the"})] == [(0, "fish"), (1, "net")]


def test_words_that_always_come_together_share_the_probability():
    found = find_glosses(terms_in([0, 1]), recordings_of(["a b c d e f g"] * 2 + TEXTS))
    assert len(found) == 5
    assert sum(each.probability for each in found) == pytest.approx(1)


def test_a_function_word_is_a_gloss_only_if_the_term_nearly_always_brings_it():
    texts = ["he eats"] * 6 + ["he"] * 144 + ["other"] * 400
    found = find_glosses(terms_in([*range(12), *range(200, 208)], range(20, 50)), recordings_of(texts))
    assert [(each.term, each.gloss) for each in found] == [(0, "eats"), (1, "he")]


def test_timed_translations_without_spaces():
    texts = ["渔夫在河边", "我看见渔夫了", "渔夫回家", "下雨了", "我回家"]
    recording = Recording("a", Path(), translations=tuple(Translation(n, n + 1, text) for n, text in enumerate(texts)))
    onset = np.array([0.2, 1.2, 2.2, 2.6, 4.6])
    terms = Classes(Fragments(("a",), np.zeros(5, int), onset, onset + 0.3), np.array([0, 0, 0, 1, 1]))
    assert [(each.term, each.gloss) for each in find_glosses(terms, [recording])] == [(0, "渔夫"), (1, "回家")]


@pytest.mark.parametrize("texts", [["", "…"], ["same", "same"], ["fish", ""]])
def test_no_evidence_gives_no_glosses(texts):
    assert find_glosses(terms_in([0, 1]), recordings_of(texts)) == ()
    assert find_glosses(terms_in(), recordings_of(texts)) == ()


def test_gloss_accuracy():
    terms = terms_in([0, 1, 2], [1, 3, 4], [5, 6], ids=tuple("01234567"))
    words = Alignment(terms.fragments[:6], ("swi",) * 3 + ("lokóo",) * 3)
    gold, utterances = Gold(words, words), translated_utterances(recordings_of(TEXTS))
    glosses = [Gloss(0, "fish", 0.9), Gloss(1, "tears", 0.5), Gloss(1, "net", 0.4), Gloss(2, "sun", 0.5)]
    assert gloss_accuracy(gold, terms, glosses, utterances, stop_words=1) == pytest.approx(1 / 3)
    assert gloss_accuracy(gold, terms, glosses, utterances, first_terms=1, stop_words=1) == 1
