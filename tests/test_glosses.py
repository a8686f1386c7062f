import math
from pathlib import Path

import numpy as np
import pytest

from gpu_utd.evaluation.lexicon import gloss_accuracy
from gpu_utd.lexicon import glosses
from gpu_utd.records import Alignment, Fragments, Gloss, Gold, Recording, Terms, Translation
from gpu_utd.rescoring import translations as shared
from gpu_utd.rescoring.translations import translated_utterances

TEXTS = ["The fish swims", "the FISH, the net", "a big fish", "the net tears", "the net", "the sun", "the moon", ""]


def recordings_of(texts):
    return [Recording(str(n), Path(), translations=(Translation(0, math.inf, text),)) for n, text in enumerate(texts)]


def find_glosses(terms, recordings, stop_words=()):
    return glosses.find_glosses(terms, translated_utterances(recordings, stop_words))


def terms_of(fragments, label, alike=None):
    return Terms(fragments, label, (None,) * len(label), np.ones(len(label)), alike)


def terms_in(*recordings, ids=(), alike=None):
    """Term t lies from t to t + 1 s in each of its recordings."""
    label = np.repeat(np.arange(len(recordings)), [len(each) for each in recordings])
    return terms_of(
        Fragments(ids, np.concatenate([[], *recordings]).astype(int), label + 0.0, label + 1.0), label, alike
    )


def test_a_gloss_is_the_word_that_a_term_brings():
    found = find_glosses(terms_in([0, 1, 2], [1, 3, 4, 7], [5, 5], [2, 6]), recordings_of(TEXTS))
    assert [(each.term, each.gloss) for each in found] == [(0, "fish"), (1, "net"), (1, "the")]
    assert found[0].probability == pytest.approx((3 - 9 / 7) / (12 / 7 + 1) / 1.2)


def test_a_term_that_sounds_alike_settles_a_tie():
    recordings = recordings_of(["enormous fish"] * 2 + ["fish"] * 2 + ["enormous"] * 2 + ["other"] * 20)
    found = [terms_in([0, 1], [2, 3], alike=alike) for alike in (None, np.array([[1, -1], [0, -1]]))]
    assert [find_glosses(each, recordings)[0].gloss for each in found] == ["enormous", "fish"]


def test_blocks_and_stop_words(monkeypatch):
    terms, recordings = terms_in([0, 1, 2], [1, 3, 4]), recordings_of(TEXTS)
    monkeypatch.setattr(shared, "BLOCK_WORDS", 1)
    assert [(each.term, each.gloss) for each in find_glosses(terms, recordings, {"the"})] == [(0, "fish"), (1, "net")]


def test_words_that_always_come_together_share_the_probability():
    found = find_glosses(terms_in([0, 1]), recordings_of(["a b c d e f g"] * 2 + TEXTS))
    assert len(found) == 5
    assert sum(each.probability for each in found) == pytest.approx(1)


def test_the_commonest_noun_is_a_gloss_and_the_article_that_comes_with_it_is_not_the_first():
    texts = ["the child"] * 110 + ["the other"] * 300 + ["one"] * 400
    found = find_glosses(terms_in([*range(15), *range(500, 505)]), recordings_of(texts))
    assert [each.gloss for each in found] == ["child", "the"]


def test_timed_translations_without_spaces():
    texts = ["渔夫在河边", "我看见渔夫了", "渔夫回家", "下雨了", "我回家"]
    recording = Recording("a", Path(), translations=tuple(Translation(n, n + 1, text) for n, text in enumerate(texts)))
    onset = np.array([0.2, 1.2, 2.2, 2.6, 4.6])
    terms = terms_of(Fragments(("a",), np.zeros(5, int), onset, onset + 0.3), np.array([0, 0, 0, 1, 1]))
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
