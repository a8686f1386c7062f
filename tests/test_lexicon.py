from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import DEMO, seeds, speech_of
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_shim import needs_no_gpu
from pretend_gpu import CPU, CUDA, pretend_gpu
from torch.nn.functional import normalize

from gpu_utd import Settings, Source
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import naming
from gpu_utd.evaluation.lexicon import word_recall
from gpu_utd.lexicon import edges, vectors
from gpu_utd.lexicon.clustering import EXACT_KEYS, average_linkage, nearest
from gpu_utd.lexicon.lattice import LONGEST, best_chains, candidate_words
from gpu_utd.lexicon.meanings import meanings
from gpu_utd.lexicon.terms import speakers_of
from gpu_utd.lexicon.words import with_parts_joined
from gpu_utd.output.naming import name_terms
from gpu_utd.pipeline import pipeline_for
from gpu_utd.records import Alignment, Classes, Corpus, Fact, Fragments, Gold, Recording, Review, Translation, Turn
from gpu_utd.rescoring.translations import translated_utterances
from gpu_utd.settings import Exact, Grid, Lexicon, Paper, Syllables
from gpu_utd.tensors import Matches, Segments, Spans, Speech

QUICK = Settings(segments=Grid(stride=6), segment=True)
NO_SPANS = Spans(torch.zeros(0, dtype=torch.long), torch.zeros(0, dtype=torch.long))


def drawn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def run_on(speech, settings=QUICK, **given):
    count = int(speech.stretches.recording.max()) + 1
    corpus = Corpus(tuple(Recording(str(number), Path()) for number in range(count)))
    return pipeline_for(settings, speech.frames.device, **{"speech": speech, "corpus": corpus} | given)


def rows(classes):
    found = classes.fragments
    onset, offset = ((100 * times).round().astype(int) for times in (found.onset, found.offset))
    return list(map(tuple, np.stack([classes.label, found.recording, onset, offset]).T.tolist()))


def groups(label):
    return sorted((label == each).nonzero()[:, 0].tolist() for each in label.unique())


def assert_is_one_model(run):
    """The words cover the speech once, and the terms are the numbers that two words or more have."""
    words, terms, stretches = rows(run.words), rows(run.terms), run.speech.stretches
    given = zip(stretches.recording.tolist(), stretches.onset.tolist(), stretches.length.tolist(), strict=True)
    covered = [(recording, frame) for _, recording, onset, offset in words for frame in range(onset, offset)]
    assert covered == [(recording, onset + step) for recording, onset, length in given for step in range(length)]
    sizes = Counter(word[0] for word in words)
    assert sorted(terms) == sorted(word for word in words if sizes[word[0]] > 1)
    assert sorted(sizes) == list(range(len(sizes)))
    assert all(10 <= offset - onset <= LONGEST for _, _, onset, offset in terms)
    order = list(zip(run.terms.label, -run.terms.score, strict=True))
    assert order == sorted(order)
    assert {term for term, *_ in terms} == set(range(len(run.terms.alike)))


def sounds(frames, seed):
    return drawn(frames // 6, 24, seed=seed).repeat_interleave(6, 0)


def invented(words, sentences=60, seed=0):
    """Speech in a language whose words are these frames, one sentence to a recording, and its gold."""
    lengths = list(map(len, words))
    texts = torch.randint(len(words), (sentences, 5), generator=torch.Generator().manual_seed(seed)).tolist()
    speech = speech_of([sum(lengths[word] for word in text) for text in texts], size=24)
    number, tokens = torch.arange(sentences), []
    stretches = replace(speech.stretches, recording=number, onset=0 * number)
    speech.frames.mul_(0.4)
    for at, text in enumerate(texts):
        speech.frames[stretches.start[at] : stretches.end[at]] += torch.cat([words[word] for word in text])
        times = pairwise(np.cumsum([0, *(lengths[word] for word in text)]) / 100)
        tokens += [(at, *span, word) for word, span in zip(text, times, strict=True)]
    recording, onset, offset, word = map(np.array, zip(*tokens, strict=True))
    gold = Alignment(Fragments(tuple(map(str, range(sentences))), recording, onset, offset), tuple(map(str, word)))
    return Speech(speech.frames, stretches, torch.full_like(speech.envelope, 0.1)), Gold(gold, gold)


@pytest.fixture(scope="module")
def language():
    speech, gold = invented([sounds(frames, seed) for seed, frames in enumerate([18, 24, 30, 30, 36, 42, 48, 60] * 2)])
    return run_on(speech), gold


@pytest.fixture(scope="module")
def demo(demo_matching):
    known = {name: demo_matching.value(name) for name in ("speech", "segments", "matches", "trusted")}
    return pipeline_for(Settings(segment=True), CPU, corpus=read_corpus(Source(str(DEMO))), **known)


def test_a_small_vocabulary_gives_each_word_once_and_whole(language):
    run, gold = language
    assert_is_one_model(run)
    named = naming(gold, run.terms, [16])["16"]
    assert named["words"] >= 15 and named["precision"] > 0.9 and named["yield"] > 0.75
    assert len(run.terms.alike) <= 32


def facts_about(gold, tokens, name, verdict=True):
    spans = gold.words.spans
    return [Fact(str(spans.recording[n]), spans.onset[n], spans.offset[n], name, verdict) for n in tokens]


def terms_on(run, gold):
    """For each token of the gold, the term that has its middle, or -1."""
    spans, found = gold.words.spans, run.terms.fragments
    middle = (spans.onset + spans.offset)[:, None] / 2
    holds = (spans.recording[:, None] == found.recording) & (found.onset < middle) & (middle < found.offset)
    return np.where(holds.any(axis=1), run.terms.label[holds.argmax(axis=1)], -1)


def reviewed(run, *facts):
    return run_on(run.speech, draft=run.draft, review=Review(facts))


def test_a_known_word_is_one_term_with_its_examples_own_edges_and_its_other_tokens(language):
    run, gold = language
    word = np.array(gold.words.labels)
    ours, theirs = np.flatnonzero(word == "3"), np.flatnonzero(word == "5")
    examples = [replace(each, offset=each.offset - 0.03) for each in facts_about(gold, ours[:2], "mai")]
    taught = reviewed(run, *examples, Fact("no such recording", 0, 1, "ke"), Fact("0", 500, 501, "ke"))
    term = terms_on(taught, gold)
    assert np.mean(term[ours] == term[ours[0]]) > 0.8 and set(word[term == term[ours[0]]]) == {"3"}
    best = [row[1:] for row in rows(taught.terms) if row[0] == term[ours[0]]][:2]
    assert best == [(int(each.file), round(100 * each.onset), round(100 * each.offset)) for each in examples]
    # One name joins two sounds, and two names part one.
    term = terms_on(reviewed(run, *facts_about(gold, [*ours[:3], *theirs[:3]], "mai")), gold)
    assert term[ours[0]] == term[theirs[0]] >= 0
    term = terms_on(reviewed(run, *facts_about(gold, ours[:1], "mai"), *facts_about(gold, ours[1:2], "mài")), gold)
    assert 0 <= term[ours[0]] != term[ours[1]] >= 0


def test_rejections_count_against_a_word_and_those_with_no_word_leave_every_term(language):
    run, gold = language
    ours = np.flatnonzero(np.array(gold.words.labels) == "3")
    known = facts_about(gold, ours[:1], "mai")
    plain, refused = reviewed(run, *known), reviewed(run, *known, *facts_about(gold, ours[1:5], "mai", False))
    before, after = terms_on(plain, gold), terms_on(refused, gold)
    assert (before[ours[1:5]] == before[ours[0]]).all() and (after[ours[1:5]] != after[ours[0]]).all()
    scores = (
        each.terms.score[each.terms.label == term[ours[0]]].sum() - 1
        for each, term in [(plain, before), (refused, after)]
    )
    assert next(scores) - 4 > next(scores)
    assert (terms_on(reviewed(run, Fact("0", 0, 9, verdict=False)), gold)[:5] == -1).all()
    assert (terms_on(run, gold)[:5] >= 0).any()


def test_translations_join_two_ways_of_saying_a_word():
    words = [sounds(36, seed) for seed in range(24)]
    words[1] = 0.5 * words[0] + 0.87 * words[1]
    speech, gold = invented(words, 100)
    word = np.array(gold.words.labels)
    texts = (" ".join(f"w{max(int(each), 1)}" for each in sentence) for sentence in word.reshape(-1, 5))
    translated = Corpus(
        tuple(Recording(str(n), Path(), translations=(Translation(0, 9, text),)) for n, text in enumerate(texts))
    )
    alone = run_on(speech)
    for run, joined in [(alone, False), (run_on(speech, corpus=translated, draft=alone.draft), True)]:
        term = terms_on(run, gold)
        usual = [Counter(term[word == each]).most_common(1)[0][0] for each in "0123"]
        assert min(usual) >= 0 and (usual[0] == usual[1]) == joined and len({*usual[1:]}) == 3


def test_the_translation_of_a_whole_story_does_not_make_its_words_alike():
    story = Recording("a", Path(), translations=(Translation(0, 99, "one story"),))
    utterances = translated_utterances([story, story, replace(story, translations=(Translation(0, 99, "other"),))])
    points = normalize(drawn(50, 16)).repeat(2, 1)
    assert not meanings(points, np.arange(100) // 50, utterances).numel()
    assert meanings(points[::2], np.arange(50) // 25, utterances).norm(dim=1).min() > 0.1


def test_every_known_word_names_its_term_or_is_warned_of(language):
    run, gold = language
    one, two, three, four = facts_about(gold, [4, 7, 12, 17], "")
    facts = (
        replace(one, transcription="into silence", offset=one.offset + 2),
        replace(two, transcription="found by a query", alone=True),
        replace(three, transcription="z"),
        replace(three, transcription="a, on z", onset=three.onset + 0.02, offset=three.offset + 0.02),
        replace(four, transcription="denied"),
        replace(four, transcription="denied", verdict=False),
        Fact("0", 50, 51, "outside"),
    )
    taught = reviewed(run, *facts)
    assert sorted(name_terms(taught.terms, facts).names.values()) == ["found by a query", "into silence", "z"]
    assert "did not look for a, on z, outside" in taught.reported.warnings[-1].replace(" and ", ", ")


def test_the_length_of_a_word_comes_from_the_corpus_unless_it_is_given():
    spellings = torch.randint(6, (90, 3), generator=torch.Generator().manual_seed(0)).tolist()
    short = run_on(invented([sounds(18, seed) for seed in range(90)], 40)[0])
    long = run_on(invented([torch.cat([sounds(18, seed) for seed in each]) for each in spellings], 40)[0])
    assert short.draft.usual < 30 < 37 < long.draft.usual
    told = run_on(long.speech, replace(QUICK, lexicon=Lexicon(word_seconds=0.15)))
    assert len(told.words.label) > 1.2 * len(long.words.label)


def test_the_demos_terms_are_words_and_get_their_glosses(demo):
    assert_is_one_model(demo)
    named = naming(gold_of(Source(str(DEMO))), demo.terms)["100"]
    assert named["yield"] > 0.15 and named["precision"] > 0.5
    first = {each.term: each.gloss for each in reversed(demo.glosses)}
    assert "pêcheur" in first.values()


def test_a_higher_likeness_gives_fewer_occurrences(demo):
    strict = run_on(
        demo.speech, Settings(lexicon=Lexicon(1.1)), segments=demo.segments, matches=demo.matches, trusted=0
    )
    assert 0 < len(strict.terms.label) < len(demo.terms.label)


@pytest.mark.parametrize("lengths", [[20], [3, 7, 25], [2, 90, 19, 450], [60] * 40])
@pytest.mark.parametrize("loudness", [1, 0])
def test_noise_and_silence_are_covered_and_hold_next_to_no_terms(lengths, loudness):
    speech = speech_of(lengths, size=39)
    none = Matches(NO_SPANS.start, NO_SPANS.start, torch.zeros(0))
    run = run_on(replace(speech, frames=speech.frames * loudness), matches=none, trusted=0)
    assert_is_one_model(run)
    assert len(run.terms.label) <= 2


@pytest.mark.parametrize("changes", [{"method": Paper(k=40, delta=50), "search": Exact()}, {"segments": Syllables()}])
def test_any_pairs_will_do(language, changes):
    speech = replace(language[0].speech, envelope=language[0].speech.frames[:, 0].exp())
    run = run_on(speech, replace(QUICK, **changes))
    assert naming(language[1], run.terms, [32])["32"]["yield"] > 0.5


@needs_no_gpu
def test_a_pretend_gpu_gives_the_same_terms_in_other_blocks(language):
    run, gold = language
    texts = map(" ".join, np.array(gold.words.labels).reshape(-1, 5))
    told = {
        "review": Review(
            (*facts_about(gold, [0], "mai"), *facts_about(gold, [7], "mai", False), Fact("9", 0, 1, "", False))
        ),
        "corpus": Corpus(
            tuple(Recording(str(n), Path(), translations=(Translation(0, 9, t),)) for n, t in enumerate(texts))
        ),
    }
    run = run_on(run.speech, segments=run.segments, matches=run.matches, trusted=run.trusted, **told)
    with pretend_gpu() as card:
        speech, matches = (
            type(each)(*(part.to(CUDA) for part in vars(each).values())) for each in (run.speech, run.matches)
        )
        found = rows(run_on(speech, segments=run.segments.to(CUDA), matches=matches, trusted=run.trusted, **told).terms)
    assert len({row[1:] for row in found} ^ {row[1:] for row in rows(run.terms)}) <= len(found) // 50
    assert not card.unrepeatable


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), seeds)
def test_the_best_chain_and_the_probabilities_match_trying_every_chain(lengths, seed):
    stretches = speech_of(lengths).stretches
    words = candidate_words((drawn(200, seed=seed) > 0.9).nonzero()[:, 0], stretches, NO_SPANS)
    scores, spans = drawn(len(words), seed=seed), list(zip(words.start.tolist(), words.end.tolist(), strict=True))

    def chains(at, end):
        onward = ([word, *rest] for word, span in enumerate(spans) if span[0] == at for rest in chains(span[1], end))
        return [[]] if at == end else list(onward)

    best, expected = [], torch.zeros(len(words))
    for every in map(chains, stretches.start.tolist(), stretches.end.tolist()):
        shares = torch.stack([scores[chain].sum() for chain in every]).softmax(0)
        best += every[shares.argmax()]
        for chain, share in zip(every, shares, strict=True):
            expected[chain] += share
    chosen, probability = best_chains(words, scores)
    assert chosen.nonzero()[:, 0].tolist() == best
    torch.testing.assert_close(probability, expected)


@given(seeds, st.sampled_from([0.5, 2.5, 9]), st.lists(st.integers(0, 400), unique=True, max_size=8), st.booleans())
def test_the_best_chain_covers_a_stretch_and_has_the_fixed_words_however_few_the_edges(seed, floor, pins, touching):
    stretches, pins = speech_of([400, 3]).stretches, torch.tensor(sorted(pins), dtype=torch.long)
    pins += stretches.start[0]
    fixed = Spans(pins[:-1], pins[1:])[slice(None, None, 1 if touching else 2)]
    words = candidate_words((drawn(450, seed=seed) > floor).nonzero()[:, 0], stretches, fixed)
    chain = words[best_chains(words, drawn(len(words), seed=seed))[0]]
    assert chain.length.sum() == 403 and (chain.start[1:-1] == chain.end[:-2]).all()
    spans, pinned = (set(zip(each.start.tolist(), each.end.tolist(), strict=True)) for each in (chain, fixed))
    assert pinned <= spans and all(end - start <= LONGEST for start, end in spans - pinned)


@settings(max_examples=15)
@given(seeds, st.integers(2, 9), st.sampled_from([0.1, 0.5]))
def test_average_linkage_matches_merging_the_closest_two_each_time(seed, count, least):
    points = normalize(drawn(count, 3, seed=seed))
    clusters, similarity = [[row] for row in range(count)], points @ points.T
    while pairs := list(combinations(clusters, 2)):
        closest, one, other = max((float(similarity[a][:, b].mean()), a, b) for a, b in pairs)
        if closest <= least:
            break
        clusters = [each for each in clusters if each not in (one, other)] + [sorted(one + other)]
    assert groups(average_linkage(points, least)) == sorted(clusters)


def test_clusters_that_seldom_come_apart_are_joined_but_not_across_a_pause():
    label = torch.tensor([0, 1, 2, 0, 1, 3, 2, 4, 0, 1, 2, 5, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2])
    start = 20 * torch.arange(len(label)) + 50 * (torch.arange(len(label)) >= 9)
    words, joined = with_parts_joined(Segments(start, start + 20, 0 * label, 0 * label), label, 20)
    assert words.length[:8].tolist() == [40, 20, 40, 20, 20, 20, 20, 20] and len(words) == len(label) - 2
    assert (joined == joined[0]).nonzero()[:, 0].tolist() == [0, 2]


def test_a_common_word_is_one_cluster_though_each_speakers_neighbours_are_their_own():
    word, speaker = torch.arange(240) // 120, torch.arange(240) // 30
    points = normalize(drawn(2, 60)[word] + 0.5 * drawn(8, 60, seed=1)[speaker] + 0.2 * drawn(240, 60, seed=2))
    assert groups(average_linkage(points, 0.5)) == groups(word)


@pytest.mark.parametrize("exact", [10, 10_000])
def test_nearest_finds_the_largest_products(exact, monkeypatch):
    monkeypatch.setitem(EXACT_KEYS, "cpu", exact)
    keys = normalize(drawn(30, 16).repeat(10, 1) + 0.1 * drawn(300, 16, seed=1))
    queries = keys[::2] + 0.01
    similarity, index = nearest(queries, keys, 4)
    assert (index == (queries @ keys.T).topk(4).indices).float().mean() >= (1 if exact > 10 else 0.95)
    torch.testing.assert_close(similarity, (queries @ keys.T).gather(1, index))
    assert nearest(queries[:1], keys[:1], 2)[1].tolist() == [[0, -1]]


def test_a_words_vector_is_the_same_in_any_company_and_hardly_changes_when_a_sound_is_drawn_out():
    sounds, speech = drawn(5, 24), speech_of([400], size=24)
    speech = replace(speech, envelope=torch.full_like(speech.envelope, 0.1))
    speech.frames[100:130] = sounds.repeat_interleave(6, 0)
    speech.frames[200:260] = sounds.repeat_interleave(torch.tensor([6, 6, 6, 6, 36]), 0)
    words = Spans(torch.tensor([9, 100, 110, 200, 380]), torch.tensor([20, 130, 210, 260, 409]))
    space = vectors.WordSpace(torch.zeros(2, vectors.NEAR_EDGE + 1, 24), torch.eye(24 * vectors.PARTS), torch.zeros(1))
    found = vectors.word_vectors(speech, words, space)
    alone = torch.cat([vectors.word_vectors(speech, words[row : row + 1], space) for row in range(len(words))])
    torch.testing.assert_close(found, alone)
    assert found[1] @ found[3] > 0.9


def test_a_fitted_filter_recovers_a_cue_of_the_frames_from_noisy_samples():
    frames, rows = drawn(6000, 3), torch.arange(20, 5980, 2)
    cue = frames.roll(-edges.CONTEXT[1], 0)[:, 0] - frames.roll(-edges.CONTEXT[4], 0)[:, 2]
    weights, fitted = edges.fit_filter(frames, rows, (cue[rows] + drawn(len(rows), seed=1))[:, None])
    found = edges.filtered(frames, weights[:, 0])
    assert np.corrcoef(found[20:-20], cue[20:-20])[0, 1] > 0.99
    assert (found[rows] - fitted[:, 0]).std() < 1e-5


def test_branching_peaks_at_the_edges_of_a_repeated_word():
    frames, start = drawn(400, 30), torch.arange(92, 122, 2)
    frames[300:332] = frames[100:132]
    found = edges.branching(frames, Spans(start, start + 20), Spans(start + 200, start + 220))
    assert abs(int(found[:116].argmax()) - 100) <= 3
    assert abs(int(found[116:200].argmax()) + 116 - 132) <= 3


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
