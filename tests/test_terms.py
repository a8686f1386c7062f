from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import DEMO, embedded, seeds, speech_of
from hypothesis import given
from hypothesis import strategies as st
from pretend_gpu import CUDA, pretend_gpu

from gpu_utd import Settings, Source
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import score_classes
from gpu_utd.evaluation.lexicon import word_recall
from gpu_utd.lexicon import members as members_module
from gpu_utd.lexicon.communities import communities
from gpu_utd.lexicon.duplicates import joined, without_redundant
from gpu_utd.lexicon.glosses import find_glosses
from gpu_utd.lexicon.likeness import Likeness
from gpu_utd.lexicon.members import Members
from gpu_utd.lexicon.occurrences import apart, leaders
from gpu_utd.lexicon.refinement import aligned, grown, pruned
from gpu_utd.lexicon.terms import find_terms, speakers_of
from gpu_utd.pipeline import read_speech
from gpu_utd.records import Alignment, Classes, Fragments, Gold, Recording, Turn
from gpu_utd.rescoring.rules import rescore
from gpu_utd.settings.stages import Agreement, Bansal, Lexicon
from gpu_utd.tensors import Matches, Neighbours, Spans, Speech


@pytest.fixture(scope="module")
def heard():
    return read_speech(read_corpus(Source(str(DEMO))), Settings(), torch.device("cpu"))


@pytest.fixture(scope="module")
def demo(demo_matching, heard):
    corpus, speech = heard

    def terms(likeness=Lexicon.likeness, **changes):
        given = {name: getattr(demo_matching, name) for name in ("matches", "trusted", "vectors", "segments")}
        given |= {"frames": speech.frames, "neighbours": demo_matching.neighbours} | changes
        return find_terms(stretches=speech.stretches, recordings=corpus.recordings, settings=Lexicon(likeness), **given)

    return corpus, terms


def rows(terms):
    fragments = terms.fragments
    return np.stack([terms.label, fragments.recording, fragments.onset, fragments.offset]).T.tolist()


def members_of(*terms):
    term = torch.tensor([number for number, each in enumerate(terms) for _ in each])
    return Members(term, torch.tensor([segment for each in terms for segment in each]), torch.zeros(len(term)))


def grouped(members):
    return sorted(members.segment[members.term == term].tolist() for term in members.term.unique())


@pytest.mark.parametrize("changes", [{}, {"neighbours": None}, {"neighbours": None, "frames": None}])
def test_the_demos_terms_are_ordered_apart_and_pure(demo, changes):
    corpus, find = demo
    terms = find(**changes)
    size = np.bincount(terms.label)
    assert size.min() >= 2
    assert np.all(np.diff(size) <= 0)
    assert np.all(np.diff(terms.label) >= 0)
    assert np.all(np.diff(terms.score)[np.diff(terms.label) == 0] <= 0)
    ordered = sorted(rows(terms))
    assert all(one[:2] != other[:2] or one[3] <= other[2] for one, other in pairwise(ordered))
    assert terms.speaker == tuple(corpus.recordings[number].speaker for number in terms.fragments.recording)
    scores = score_classes(gold_of(Source(str(DEMO))), terms)
    assert scores["ned"] < 0.4
    assert scores["coverage"] > 0.3


def test_the_demos_words_get_their_glosses(demo):
    corpus, find = demo
    first = {each.term: each.gloss for each in reversed(find_glosses(find(), corpus.recordings))}
    assert {"pêcheur", "lanterne", "phare", "panier"} <= set(first.values())


def test_terms_repeat_whatever_the_blocks_and_the_scale_of_the_scores(demo, demo_matching, monkeypatch):
    _, find = demo
    expected, matches = rows(find()), demo_matching.matches
    monkeypatch.setattr(members_module, "block_rows", lambda *_: 200)
    assert rows(find(matches=Matches(matches.first, matches.second, matches.score / 100 - 3))) == expected


def test_embeddings_whose_cosines_are_all_high_give_as_many_terms(demo, demo_matching):
    _, find = demo
    vectors = demo_matching.vectors.float()
    crowded = torch.cat([0.3 * vectors, torch.full((len(vectors), 1), 0.91**0.5)], dim=1)
    plain, other = (len(find(vectors=each, frames=None, neighbours=None).label) for each in (vectors, crowded))
    assert other == pytest.approx(plain, rel=0.02)


def test_nothing_repeats(demo, demo_matching):
    _, find = demo
    for terms in (find(trusted=0), find(matches=demo_matching.matches[:0], trusted=0), find(likeness=2)):
        assert (rows(terms), terms.speaker, terms.label.dtype) == ([], (), np.int64)


def test_one_pair_is_one_term(demo, demo_matching):
    _, find = demo
    assert set(find(matches=demo_matching.matches[[0, 500, 1000]], trusted=1).label.tolist()) == {0}


def test_the_same_pairs_and_terms_on_a_pretend_gpu(demo_matching, heard, tmp_path):
    (tmp_path / "stop.txt").write_text("le la")
    (corpus, on_host), found = heard, demo_matching

    def lexicon(device):
        speech = Speech(on_host.frames.to(device), on_host.stretches.to(device), on_host.envelope)
        segments, vectors = found.segments.to(device), found.vectors.to(device)
        neighbours = Neighbours(found.neighbours.index.to(device), found.neighbours.similarity.to(device))
        matches = Matches(*(column.to(device) for column in vars(found.matches[:60]).values()))
        for rule in (Bansal(str(tmp_path / "stop.txt")), Agreement()):
            matches = rescore(matches, 30, speech, segments, corpus.recordings, rule).matches
        given = matches, 30, vectors, segments, speech.stretches, corpus.recordings
        return matches.first.tolist(), rows(find_terms(*given, frames=speech.frames, neighbours=neighbours))

    expected = lexicon("cpu")
    with pretend_gpu():
        assert lexicon(CUDA) == expected
    assert expected[1]


def test_a_chain_of_cliques_is_not_one_community():
    edges = [edge for low in range(0, 200, 5) for edge in [*combinations(range(low, low + 5), 2), (low, low + 5)]]
    first, second = torch.tensor(edges).T
    label = communities(202, first, second, torch.ones(len(edges)), 0.1)
    assert grouped(Members(label, torch.arange(202), label)) == [list(range(n, n + 5)) for n in range(0, 195, 5)] + [
        list(range(195, 201)),
        [201],
    ]


def test_an_occurrence_does_not_creep_along_overlapping_fragments():
    start = np.arange(0, 200, 4)
    leader = leaders(start, start + 40, np.ones(len(start)), 0.8)
    assert np.abs(start[leader] - start).max() == 4
    assert np.all(leader[leader] == leader)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(1, 12)), max_size=25), seeds)
def test_apart_matches_a_plain_greedy_choice(spans, seed):
    group, start, length = np.array(spans, dtype=np.int64).reshape(-1, 3).T
    end, score, kept = start + length, np.random.default_rng(seed).random(len(spans)), []
    for row in np.argsort(-score):
        if not any(group[row] == group[k] and start[row] < end[k] and start[k] < end[row] for k in kept):
            kept.append(row)
    assert apart(group, start, end, score).tolist() == sorted(kept, key=lambda row: (group[row], start[row]))


@given(seeds)
def test_scores_are_the_mean_likeness_to_the_other_occurrences(seed):
    segments, vectors = embedded([60] * 3, seed)
    neighbours = Neighbours(torch.zeros(len(vectors), 4, dtype=torch.int), vectors[:, :4])
    likeness = Likeness(vectors, segments, speech_of([60] * 3, seed).frames, neighbours)
    terms = [0, 70, 130, 20], [5, 90]
    expected = [
        np.mean([float(likeness.between(torch.tensor([one]), torch.tensor([other]))) for other in set(term) - {one}])
        for term in terms
        for one in term
    ]
    assert pruned(members_of(*terms), likeness, -9).score.tolist() == pytest.approx(expected, abs=1e-5)


def test_a_term_finds_its_edges_and_its_neighbours_and_drops_a_stranger():
    segments, vectors = embedded([60] * 6, 0, size=200)
    word = ((segments.length == 28) & (segments.start - 78 * segments.stretch == 17)).nonzero()[:, 0].tolist()
    vectors[word[:5]] = vectors[word[0]].clone()
    cosine = Likeness(vectors, segments)
    assert grouped(aligned(members_of([*word[:3], word[3] + 1]), cosine)) == [word[:4]]
    index = torch.tensor([word[4], word[5], -1]).expand(len(vectors), -1)
    assert grouped(grown(members_of(word[:2]), cosine, Neighbours(index, index), 0.8)) == [[*word[:2], word[4]]]
    assert grouped(pruned(members_of(word, [word[0] + 1, word[1]]), cosine, 0.5, 0.7)) == [word[:5]]


def test_terms_in_the_same_places_are_joined_or_dropped():
    start = torch.tensor([0, 2, 100, 102, 200, 202, 300, 400, 500])
    spans, members = Spans(start, start + 30), members_of([0, 2, 4, 6], [1, 3, 5], [7, 8])
    assert grouped(joined(members, spans)) == grouped(without_redundant(members, spans)) == [[0, 2, 4, 6], [7, 8]]
    members = members_of([0, 2, 4], [1, 3, 7])
    assert grouped(joined(members, spans)) == [[0, 2, 4, 7]]
    assert grouped(without_redundant(members, spans)) == grouped(members)


def test_speakers_come_from_turns():
    recordings = [
        Recording("a", Path(), None, (Turn(0, 1, "Ana"), Turn(1, 2, "Bo"), Turn(3, 4))),
        Recording("b", Path(), "Cy"),
    ]
    onset = np.array([0.5, 1, 3, 0])
    assert speakers_of(Fragments(("a", "b"), np.array([0, 0, 0, 1]), onset, onset + 0.5), recordings) == (
        "Ana",
        "Bo",
        None,
        "Cy",
    )


def test_word_recall():
    def spans(onset, length):
        return Fragments(("a",), np.zeros(len(onset), int), np.array(onset, float), np.array(onset) + length)

    phones = Alignment(spans(np.arange(0, 6, 0.25), 0.25), ("p",) * 24)
    gold = Gold(phones, Alignment(spans(range(6), 1.0), ("Long", "long", "long", "long", "rare", "rare")))
    terms = Classes(spans([0, 0.4, 1, 2, 3], 0.4), np.array([0, 0, 0, 0, 1]))
    assert word_recall(gold, terms) == pytest.approx((3 / 4 + 0) / 2)
    assert word_recall(gold, terms, words=1) == 3 / 4
    assert word_recall(gold, terms, both=True) == 0
    assert word_recall(gold, terms, phones=5) is None
