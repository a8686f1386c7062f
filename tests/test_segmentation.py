from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from builders import DEMO, seeds, speech_of
from gpu_utd.evaluation.matches import precision_recall
from hypothesis import given
from hypothesis import strategies as st
from kernel_shim import needs_no_gpu
from pretend_gpu import CUDA, pretend_gpu
from torch.nn.functional import normalize

from bench.segmentation import cut_every, inner_fscore
from gpu_utd import Settings, Source
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import score_classes
from gpu_utd.pipeline import match_speech, read_speech
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.segmentation.branching import branching
from gpu_utd.segmentation.clustering import cluster_words
from gpu_utd.segmentation.frequency import familiarity
from gpu_utd.segmentation.lattice import LONGEST, best_cover, candidate_words
from gpu_utd.segmentation.likeness import likeness
from gpu_utd.segmentation.signals import CONTEXT, spread
from gpu_utd.segmentation.words import find_words
from gpu_utd.segments.syllables import between_edges, edges_among, syllable_segments
from gpu_utd.settings import Exact, Paper
from gpu_utd.settings.stages import Syllables
from gpu_utd.tensors import Neighbours, Segments, Spans, Speech

IDS = tuple(map(str, range(200)))


def drawn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def assert_covers(words, stretches):
    found = words.fragments
    onsets, offsets = ((100 * times).round().astype(int).tolist() for times in (found.onset, found.offset))
    rows = zip(found.recording.tolist(), onsets, offsets, strict=True)
    frames = [(recording, frame) for recording, onset, offset in rows for frame in range(onset, offset)]
    given = zip(stretches.recording.tolist(), stretches.onset.tolist(), stretches.length.tolist(), strict=True)
    assert frames == [(recording, onset + step) for recording, onset, length in given for step in range(length)]
    assert 0 < (found.offset - found.onset).min() <= (found.offset - found.onset).max() < LONGEST / 100 + 1e-6
    assert (np.diff(np.bincount(words.label)) <= 0).all()


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), seeds, st.integers(1, 9))
def test_best_cover_matches_trying_every_chain(lengths, seed, longest):
    stretches = speech_of(lengths).stretches
    words = between_edges(edges_among(torch.arange(100), stretches, 1), stretches, 1, longest)
    scores = drawn(len(words), seed=seed)
    spans = list(zip(words.start.tolist(), words.end.tolist(), scores.tolist(), strict=True))

    def chains(at, stop):
        if at == stop:
            return [[]]
        return [[row, *rest] for row, (start, end, _) in enumerate(spans) if start == at for rest in chains(end, stop)]

    best, regrets = [], {}
    for start, end in zip(stretches.start.tolist(), stretches.end.tolist(), strict=True):
        ranked = sorted(((sum(spans[row][2] for row in chain), chain) for chain in chains(start, end)), reverse=True)
        best += ranked[0][1]
        regrets |= {row: ranked[0][0] - total for total, chain in ranked[::-1] for row in chain}
    chosen, regret = best_cover(words, scores)
    assert chosen.nonzero()[:, 0].tolist() == best
    assert regret.tolist() == pytest.approx([regrets[row] for row in range(len(words))], abs=1e-5)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=4), seeds, st.sampled_from([-9.0, 2.5, 9.0]))
def test_candidates_cover_each_stretch_however_few_the_peaks(lengths, seed, floor):
    speech = speech_of(lengths, seed)
    words = candidate_words(speech.frames[:, 0].clamp(min=floor), speech.stretches)
    words = words[best_cover(words, torch.zeros(len(words)))[0]]
    assert torch.bincount(words.stretch, words.length).tolist() == lengths
    assert words.length.max() <= LONGEST


@given(seeds, st.integers(1, 64), st.integers(1, 8))
def test_likeness_is_the_mean_of_the_nearest_examples_elsewhere(seed, count, k):
    vectors, start = normalize(drawn(count, 4, seed=seed)), torch.arange(count) * 3
    spans, apart = Spans(start, start + 5), (start[:, None] - start).abs() >= 5
    expected = ((vectors @ vectors.T).clamp(min=0) * apart).topk(min(k, count)).values.mean(1)
    assert torch.allclose(likeness(vectors, spans, vectors, spans, k), expected, atol=1e-5)


def test_spread_recovers_a_cue_of_the_frames_from_noisy_samples():
    frames, rows = drawn(6000, 3), torch.arange(0, 6000, 2)
    cue = frames[:, 1].roll(-CONTEXT[1])
    found = spread(frames, rows, (cue[rows] + drawn(3000, seed=1))[:, None])[:, 0]
    assert torch.corrcoef(torch.stack([found, cue]))[0, 1] > 0.98


def test_branching_peaks_at_the_edges_of_a_repeated_word():
    frames = drawn(400, 30)
    frames[300:332] = frames[100:132]
    first = torch.arange(68, 148, 4)
    start, zeros = torch.cat([first, first + 200]), torch.zeros(40, dtype=torch.long)
    in_word = ((first >= 100) & (first + 20 <= 132)).repeat(2)
    index = torch.stack([torch.arange(40).roll(20).where(in_word, -1), zeros - 1], dim=1)
    found = branching(frames, Segments(start, start + 20, zeros, zeros), Neighbours(index, torch.ones(40, 2)))
    assert abs(int(found[:116].argmax()) - 100) <= 3
    assert abs(int(found[116:200].argmax()) + 116 - 132) <= 3


def test_a_candidate_like_the_chosen_words_is_the_more_familiar():
    vectors, start = drawn(60, 16), torch.arange(60) * 30
    vectors[:40] = vectors[0] + 0.2 * vectors[:40]
    found = familiarity(normalize(vectors), Spans(start, start + 25), torch.arange(60) < 20)
    assert found[20:40].min() > found[40:].max()


def test_alike_words_share_a_term_and_a_stray_one_has_its_own():
    term = torch.tensor([1, 0, 0, 2, 1, 0, 1, 0])
    similarity, index = (0.9 * (term[:, None] == term)).fill_diagonal_(-1).topk(6)
    assert cluster_words(Neighbours(index, similarity), 0.1).tolist() == term.tolist()


@pytest.mark.parametrize("lengths", [[1], [3, 7], [20], [25], [2, 90, 19, 450], [60] * 40])
@pytest.mark.parametrize("loudness", [1, 0])
def test_any_speech_is_covered_even_noise_and_silence(lengths, loudness):
    speech = speech_of(lengths)
    assert_covers(find_words(replace(speech, frames=speech.frames * loudness), IDS), speech.stretches)


def test_an_invented_language_is_cut_into_its_words():
    lexicon = [drawn(length // 6, 12, seed=length).repeat_interleave(6, 0) for length in (12, 18, 24, 30, 42, 60)]
    texts = torch.randint(6, (60, 5), generator=torch.Generator().manual_seed(0)).tolist()
    speech = speech_of([sum(len(lexicon[word]) for word in text) for text in texts], size=12)
    speech.frames.mul_(0.2)
    stretches = replace(speech.stretches, recording=torch.arange(60), onset=torch.zeros(60, dtype=torch.long))
    truth = {}
    for number, text in enumerate(texts):
        edges = np.cumsum([0, *(len(lexicon[word]) for word in text)]).tolist()
        speech.frames[stretches.start[number] : stretches.end[number]] += torch.cat([lexicon[word] for word in text])
        truth |= {(number, low // 6, high // 6): word for word, (low, high) in zip(text, pairwise(edges), strict=True)}
    words = find_words(replace(speech, stretches=stretches), IDS)
    found = words.fragments
    spans = zip(found.recording, (found.onset / 0.06).round(), (found.offset / 0.06).round(), strict=True)
    hits = [(term, truth[span]) for term, span in zip(words.label, spans, strict=True) if span in truth]
    assert len(hits) > 0.5 * max(len(truth), len(found))
    assert {word for _, word in hits} >= set(range(5))  # from 120 ms to 420 ms
    assert len(set(hits)) == len({term for term, _ in hits}) < len(hits) / 5


@pytest.fixture(scope="module")
def demo():
    source = Source(str(DEMO))
    corpus, speech = read_speech(read_corpus(source), Settings(), torch.device("cpu"))
    return speech, tuple(each.id for each in corpus.recordings), gold_of(source)


def test_the_demo_is_cut_better_than_by_the_clock(demo):
    settings = Settings()
    speech, ids, gold = demo
    found = match_speech(speech, settings, Stopwatch())
    words = find_words(speech, ids, settings, found.segments, found.neighbours)
    assert_covers(words, speech.stretches)
    ours, regular = score_classes(gold, words), score_classes(gold, cut_every(30, speech.stretches, ids))
    assert ours["token"]["fscore"] > regular["token"]["fscore"] + 0.05
    shuffled = replace(words, label=np.random.default_rng(0).permutation(words.label))
    assert ours["ned"] < score_classes(gold, shuffled)["ned"] - 0.2
    seconds = words.fragments.offset - words.fragments.onset
    assert seconds.min() < 0.15 < 0.55 < seconds.max()


@pytest.mark.parametrize("settings", [Settings(method=Paper(), search=Exact()), Settings(segments=Syllables())])
def test_a_run_without_the_grids_neighbours_searches_for_its_own(settings):
    speech = speech_of([70, 90, 45, 80])
    found = match_speech(speech, settings, Stopwatch())
    ours, alone = find_words(speech, IDS, settings, found.segments, found.neighbours), find_words(speech, IDS)
    assert np.array_equal(ours.fragments.offset, alone.fragments.offset)
    assert np.array_equal(ours.label, alone.label)


@needs_no_gpu
def test_words_and_syllables_are_the_same_on_a_pretend_gpu():
    speech = speech_of([50] * 32)
    words, syllables = find_words(speech, IDS), syllable_segments(speech, Syllables())
    with pretend_gpu() as card:
        speech = Speech(*(part.to(CUDA) for part in vars(speech).values()))
        assert np.array_equal(find_words(speech, IDS).fragments.offset, words.fragments.offset)
        assert syllable_segments(speech, Syllables()).end.tolist() == syllables.end.tolist()
    assert not card.unrepeatable


def test_inner_boundary_score_leaves_out_the_given_edges():
    assert inner_fscore(precision_recall(14, 22, 30), precision_recall(9, 10, 30)) == pytest.approx(2 * 5 / (12 + 21))
