import math
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import seeds, speech_of
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd.errors import InputError, SettingError
from gpu_utd.evaluation.words import average_precision, correct_pairs
from gpu_utd.records import Alignment, Fragments, Gold, Pairs, Recording, Translation
from gpu_utd.rescoring import translations as shared
from gpu_utd.rescoring.dtw import dtw_scores
from gpu_utd.rescoring.rules import (
    bansal_scores,
    choose_rescoring,
    jaccard,
    rescore,
    stop_words_of,
    votes_by_frame,
    votes_near,
    word_evidence,
)
from gpu_utd.rescoring.translations import read_stop_words, translated_utterances, without_apostrophes, words_of
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Default, Grid, Paper
from gpu_utd.settings.stages import NONE, Agreement, Auto, Bansal
from gpu_utd.tensors import Matches, Spans

STOP_WORDS = {"to", "them", "me", "my", "the", "of", "not", "now", "then", "he", "its", "this"}


def recording(*translations):
    spans = [Translation(0, math.inf, each) if isinstance(each, str) else Translation(*each) for each in translations]
    return Recording("id", Path(), translations=tuple(spans))


def utterances_of(*texts, stop_words=()):
    return translated_utterances([recording(text) for text in texts], stop_words)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("to tell them to send me my baptism act", "going to need the sacrament of baptism paper", 0.125),
        ("not now now then he cant anymore", "yes well its good well yeah", 0),
        ("okay this the address two thousand two hundred", "two thousand two hundred", 0.6),
        ("then the", "of them", 0),
    ],
)
def test_the_posters_examples(first, second, expected):
    utterances = utterances_of(first, second, "other", stop_words=STOP_WORDS)
    assert jaccard(utterances, np.array([0]), np.array([1])) == pytest.approx([expected])
    scores = bansal_scores(np.array([0.9]), np.array([[0], [1]]), utterances, Bansal("file").alpha)
    assert scores == pytest.approx([0.6 * 0.9 + 0.4 * expected])


def test_bansal_keeps_dtw_inside_an_utterance_and_the_place_of_an_untranslated_pair():
    utterance = np.array([[0, 0, 0, 0], [1, -1, 1, 0]])
    scores = bansal_scores(np.array([0.9, 0.85, 0.8, 0.7]), utterance, utterances_of("a", "b"), 0.4)
    assert scores == pytest.approx([0.54, 0.51, 0.48, 0.7])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("L’homme, l'ÉTÉ… 2 fois!", "l homme été 2 fois"),
        (unicodedata.normalize("NFD", "Été ɔ́kɔ̀"), "été ɔ́kɔ̀"),
        ("हिन्दी भाषा।", "हिन्दी भाषा"),
        ("كَتَبَ، الولد", "كَتَبَ الولد"),
        ("Wasser\u00adfall\u00a0x_y", "wasserfall x y"),
        ("우리 학교", "우리 학교"),
        (" ?! - ", ""),
    ],
)
def test_words(text, words):
    assert words_of([text]) == [set(words.split())]


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ("渔夫在河边。", "我看见渔夫了", "渔夫"),
        ("ฉันกินข้าว", "ข้าวอร่อย", "ข้าว"),
        ("コーヒーを飲む", "熱いコーヒー", "コーヒー"),
    ],
)
def test_scripts_without_spaces_share_their_longest_common_run(first, second, common):
    assert max(set.intersection(*words_of([first, second])), key=len) == common


def test_stop_list_as_people_save_it(tmp_path):
    (tmp_path / "stop.txt").write_text("The\r\nÉté, don’t\r\n我们\r\n", encoding="utf-16")
    assert read_stop_words(str(tmp_path / "stop.txt")) == {"the", "été", "don", "t", "dont", "我们"}
    assert translated_utterances([recording("can't")], (), without_apostrophes).vocabulary == ("cant",)


def test_choice_and_its_errors(tmp_path):
    assert choose_rescoring(Auto(), Default.rescoring) == Agreement()
    assert choose_rescoring(Auto(), Paper.rescoring) == NONE()
    assert choose_rescoring(Agreement(), Paper.rescoring) == Agreement()
    with pytest.raises(InputError, match=r"missing\.txt"):
        stop_words_of(Bansal(str(tmp_path / "missing.txt")))
    with pytest.raises(SettingError, match=r"rescoring\.alpha is 2"):
        Bansal("file", alpha=2)


def test_a_fragment_takes_the_shortest_translation_over_its_middle():
    recordings = [
        recording("story", (1, 2, "fish"), (1, 2, "poisson")),
        recording((1, 2, "net"), (2, 3, "...")),
        recording(),
        recording("last"),
    ]
    utterances = translated_utterances(recordings)
    onset = np.array([0, 0.9, 1.9, 0, 1.2, 2.2, 0, 0])
    found = utterances.holding(Fragments((), np.array([0, 0, 0, 1, 1, 1, 2, 3]), onset, onset + 0.4))
    assert found.tolist() == [0, 1, 0, -1, 2, -1, -1, 3]
    assert {utterances.vocabulary[word] for word in utterances.words[[1]].indices} == {"fish", "poisson"}


def slow_dtw(first, second):
    cosine = torch.cosine_similarity(first[:, None], second[None], dim=2).tolist()
    best = {(-1, -1): (0.0, 0)}
    for i in range(len(first)):
        for j in range(len(second)):
            cost, steps = min(best[cell] for cell in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if cell in best)
            best[i, j] = cost + 1 - cosine[i][j], steps + 1
    cost, steps = best[len(first) - 1, len(second) - 1]
    return (1 + 1 - cost / steps) / 2


@given(seeds, st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=6))
def test_dtw_matches_a_plain_table(seed, lengths):
    generator = torch.Generator().manual_seed(seed)
    frames, start = torch.randn(40, 4, generator=generator), torch.randint(29, (2, len(lengths)), generator=generator)
    end = start + torch.tensor(lengths).T
    expected = [
        slow_dtw(frames[a:b], frames[c:d]) for a, b, c, d in zip(start[0], end[0], start[1], end[1], strict=True)
    ]
    assert dtw_scores(frames, Spans(start[0], end[0]), Spans(start[1], end[1])).tolist() == pytest.approx(
        expected, 1e-4
    )


@given(st.lists(st.sets(st.sampled_from("abcdefg"), min_size=1), min_size=2, max_size=6))
def test_shared_words_match_sets(texts):
    utterances = utterances_of(*(" ".join(text) for text in texts))
    first, second = np.indices((len(texts),) * 2).reshape(2, -1)[:, ::-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared, "BLOCK_WORDS", 20)
        count, rarest = shared.shared_words(utterances, first, second, 2)
    for pair, row in enumerate(rarest.toarray()):
        common = sorted(
            texts[first[pair]] & texts[second[pair]], key=lambda word: (sum(word in t for t in texts), word)
        )
        assert (count[pair], [utterances.vocabulary[word] for word in np.flatnonzero(row)]) == (len(common), common[:2])


@given(seeds)
def test_votes_match_a_plain_sum(seed):
    random = np.random.default_rng(seed)
    position, vote = random.integers(0, 40, (2, 15)), random.random(15)
    expected = [[(vote * (abs(position - at) <= 3)).sum() for at in side] for side in position]
    assert votes_near(position, vote, 3) == pytest.approx(np.array(expected))
    assert votes_by_frame(position, vote, 3)[position] == pytest.approx(np.array(expected))


@given(seeds)
def test_evidence_does_not_depend_on_the_blocks(seed):
    random = np.random.default_rng(seed)
    utterances = utterances_of(*(" ".join(random.choice(list("abcdefgh"), 3)) for _ in range(10)))
    utterance, vote = random.integers(0, 10, (2, 40)), random.uniform(0.1, 1, 40)
    given = vote, utterance, 50 * utterance + random.integers(0, 50, (2, 40)), utterances
    whole = word_evidence(*given)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared, "BLOCK_WORDS", 7)
        assert word_evidence(*given) == pytest.approx(whole)


def test_a_word_counts_where_the_other_pairs_put_it():
    utterances = utterances_of(*["fish"] * 4, *(f"word{number}" for number in range(60)))
    # The starts of the first four utterances match each other. Their ends match anything, and once each other.
    sides = [(0, 0, 1, 0), (0, 0, 2, 0), (1, 0, 3, 0), (0, 90, 1, 90)]
    sides += [(own, 90, other, 0) for own in (0, 1) for other in range(4, 12)]
    utterance, at = np.array(sides).T[0::2], np.array(sides).T[1::2]
    evidence = word_evidence(np.ones(len(sides)), utterance, 1000 * utterance + at, utterances)
    assert evidence[0] > evidence[3] + 1.5
    assert np.all(evidence[4:] == -np.inf)


@pytest.fixture(scope="module")
def ranking():
    """Recording 2n matches 2n + 1, for n from 0 to 149, with falling scores."""
    speech = speech_of([24] * 600)
    segments = grid_segments(speech.stretches, Grid())
    segment = torch.searchsorted(segments.recording, torch.arange(300))
    return Matches(segment[0::2], segment[1::2], 1 - 0.1 * torch.arange(1, 151).log()), speech, segments


def translations(changes):
    texts = {number: (f"the word{number}",) for number in range(300)} | changes
    return [recording(*texts[number]) for number in range(300)]


def test_agreeing_translations_bring_a_weak_pair_in_and_leave_untranslated_ones_alone(ranking):
    matches, speech, segments = ranking
    one_utterance = Matches(
        matches.first, matches.second.index_put((torch.tensor(70),), matches.first[70] + 1), matches.score
    )
    recordings = translations({280: ("the fish",), 281: ("a fish",), 20: (), 101: ("",), 290: (), 291: ()})
    result = rescore(one_utterance, 100, speech, segments, recordings, Agreement())
    order = (segments.recording[result.matches.first] // 2).tolist()
    assert order.index(140) < 10
    assert [order[rank] for rank in (10, 50, 70, 145)] == [10, 50, 70, 145]
    assert sorted(order) == list(range(150))
    assert torch.equal(result.matches.score, matches.score)
    assert (result.ran, result.warnings) == (Agreement(), ())
    stretched = Matches(one_utterance.first, one_utterance.second, 50 * matches.score - 7)
    assert torch.equal(
        rescore(stretched, 100, speech, segments, recordings, Agreement()).matches.first, result.matches.first
    )
    assert torch.equal(
        rescore(matches, 100, speech, segments, recordings, Agreement(weight=0)).matches.first, matches.first
    )


def test_bansal_ranks_by_its_own_score(ranking, tmp_path):
    matches, speech, segments = ranking
    (tmp_path / "stop.txt").write_text("the")
    recordings = translations({280: ("the fish",), 281: ("Fish nets.",)})
    ranked = rescore(
        matches, 100, speech, segments, recordings, rule := Bansal(str(tmp_path / "stop.txt")), stop_words_of(rule)
    ).matches
    dtw = dtw_scores(speech.frames, segments[ranked.first], segments[ranked.second])
    assert ranked.first[0] == matches.first[140]
    assert (ranked.score - 0.6 * dtw).tolist() == pytest.approx([0.4 * 0.5] + [0] * 149, abs=1e-6)


@pytest.mark.parametrize(
    ("recordings", "pairs", "reason"),
    [
        ([recording()] * 300, 150, None),
        ([recording(" ", "?")] * 300, 150, "no recording has a translation"),
        ([recording("fish"), recording()] * 150, 150, "no pair joins"),
        ([recording("fish")] * 300, 0, "no pair joins"),
    ],
)
def test_nothing_to_go_on_says_so(ranking, recordings, pairs, reason):
    matches, speech, segments = ranking
    result = rescore(matches[:pairs], 0, speech, segments, recordings, Agreement())
    assert torch.equal(result.matches.first, matches.first[:pairs])
    assert result.ran == NONE()
    assert reason in result.warnings[0] if reason else not result.warnings


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pairs", [1, 150])
def test_equal_scores_and_no_trusted_pair(ranking, pairs):
    matches, speech, segments = ranking
    level = Matches(matches.first, matches.second, torch.ones(150))[:pairs]
    result = rescore(level, 0, speech, segments, translations({0: ("fish",), 1: ("fish",)}), Agreement())
    assert result.matches.first[0] == level.first[0]
    assert sorted(result.matches.first.tolist()) == level.first.tolist()


def test_average_precision_and_correct_pairs():
    def spans(*times):
        return Fragments(("a",), np.zeros(len(times), int), *np.array(times, float).T)

    words = Alignment(spans(*[(at, at + 1) for at in range(7)]), ("the", "Fish", "the", "fish", "the", "net", "SIL"))
    first = spans((1, 2), (0, 1), (1.2, 1.4), (0, 1.4), (6, 7))
    second = spans((3, 4), (2, 3), (2, 3.5), (3, 4), (6, 7))
    correct = correct_pairs(Gold(words, words), Pairs(first, second, np.ones(5)), stop_words=1)
    assert correct.tolist() == [True, False, True, False, False]
    assert average_precision(correct) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(correct[3:]) is None
