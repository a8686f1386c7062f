import math
from dataclasses import replace

import pytest
import torch
from builders import embedded, seeds, speech_of, stretch_lengths
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity, normalize

from gpu_utd.pipeline import match_speech
from gpu_utd.records import Corpus
from gpu_utd.search.choice import all_neighbours
from gpu_utd.selection import evidence, paper, trust
from gpu_utd.selection.paper import select_by_recording
from gpu_utd.selection.ranking import depth_for_coverage, rank_pairs
from gpu_utd.selection.suppression import in_order, suppress
from gpu_utd.settings import Exact, Paper, Plp, Settings, Whisper
from gpu_utd.tensors import Matches


def common(a, b):
    return max(0, min(a[1], b[1]) - max(a[0], b[0]))


def edges_of(segments):
    return list(zip(segments.start.tolist(), segments.end.tolist(), strict=True))


def slow_suppression(candidates, edges):
    kept = []
    for _, first, second in sorted((-score, min(i, j), max(i, j)) for score, i, j in candidates):
        a, b = edges[first], edges[second]
        if all(common(a, edges[i]) * common(b, edges[j]) / (common(a, a) * common(b, b)) <= 0.5 for i, j in kept):
            kept.append((first, second))
    return kept


def rows(matches):
    return list(zip(matches.first.tolist(), matches.second.tolist(), strict=True))


@given(stretch_lengths, seeds, st.integers(0, 150))
def test_suppression_matches_the_slow_one_with_many_ties(lengths, seed, count):
    segments, _ = embedded(lengths, seed)
    first, second, score = torch.randint(len(segments), (3, count), generator=torch.Generator().manual_seed(seed))
    score = (score % 4).float()
    expected = slow_suppression(zip(score.tolist(), first.tolist(), second.tolist(), strict=True), edges_of(segments))
    assert rows(suppress(in_order(Matches(first, second, score)), segments, 0.5)) == expected


@given(stretch_lengths, seeds, st.sampled_from([2, 15, 30, 100]), st.integers(1, 12))
def test_the_papers_selection_matches_the_slow_one(lengths, seed, delta, k):
    segments, vectors = embedded(lengths, seed)
    block = all_neighbours(vectors, segments, Exact(), k, distinct=False)
    edges, candidates = edges_of(segments), []
    for recording in segments.recording.unique():
        found = [
            (score, query, key)
            for query in (segments.recording == recording).nonzero()[:, 0].tolist()
            for score, key in zip(block.similarity[query].tolist(), block.index[query].tolist(), strict=True)
            if key >= 0
        ]
        for score, i, j in sorted(found, key=lambda entry: -entry[0])[: int(len(found) * delta / 100)]:
            if common(edges[i], edges[j]) / min(common(edges[i], edges[i]), common(edges[j], edges[j])) <= 0.5:
                candidates.append((score, i, j))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(paper.BLOCK_ROWS, "cpu", 16)
        selected = select_by_recording(block, segments, Paper(k, delta))
    assert rows(selected) == slow_suppression(candidates, edges)


@given(stretch_lengths, seeds)
def test_a_pairs_score_is_the_sum_of_its_evidence(lengths, seed):
    speech, (segments, vectors) = speech_of([*lengths, 60], seed), embedded([*lengths, 60], seed)
    found = all_neighbours(vectors, segments, Exact(), 4, distinct=True)
    ranked, edges = rank_pairs(found, speech, segments), edges_of(segments)

    frames, stretches, loudness = speech.frames, speech.stretches, (speech.envelope + 1e-5).log()

    def inside(side):
        start, end = edges[side]
        return [start + int((i + 0.5) / 6 * (end - start)) for i in range(6)]

    def blurred(side):
        start, end = edges[side]
        chosen = [*inside(side), start - 1, end, start - 6, end + 5]
        return torch.stack([frames[row - 2 : row + 3].mean(0) for row in chosen])

    def change(row):
        return 1 - cosine_similarity(frames[row - 2], frames[row + 2], dim=-1)

    def pauses(side):
        stretch = stretches[segments.stretch[side]]
        return torch.stack([edges[side][0] - stretch.start, stretch.end - edges[side][1]]) < 4

    def clarity(side):
        (start, end), stretch, usual = edges[side], stretches[segments.stretch[side]], change(segments.start).mean()
        level = loudness - loudness[stretch.start : stretch.end].mean()
        steps = evidence.EDGE_WEIGHTS.items()
        return (
            sum(weight * ((change(start + step) + change(end - step)) / usual - 2) for step, weight in steps)
            - evidence.STILL_WEIGHT * normalize(frames[inside(side)]).mean(0).norm()
            + evidence.LOUD_WEIGHT * level[inside(side)].mean()
            + evidence.LOUD_EDGE_WEIGHT * level[[start, end]].sum()
        )

    assert len(ranked)
    assert ranked.score.tolist() == sorted(ranked.score.tolist(), reverse=True)
    for (i, j), score in zip(rows(ranked)[:3], ranked.score.tolist(), strict=False):
        cosines = cosine_similarity(blurred(i), blurred(j))
        agreement = 0.71 * cosines[:6].mean() + 0.1 * cosines[6:8].mean() + 0.19 * cosines[8:].mean()
        ours, theirs = ({key // found.place for key in found.index[side].tolist() if key >= 0} for side in (i, j))
        expected = (
            vectors[i] @ vectors[j]
            - evidence.HUB_WEIGHT * found.similarity[[i, j], 2:].clamp(min=0).mean(1).sum()
            + clarity(i)
            + clarity(j)
            + evidence.FRAMES_WEIGHT * agreement
            + evidence.PAUSE_WEIGHT * (pauses(i) & pauses(j)).sum()
            + evidence.SHARED_WEIGHT * len(ours & theirs) / 4
        )
        assert score == pytest.approx(float(expected), abs=2e-3)  # blurred frames are in half precision


def speech_with_repeats(count, size=39):
    """Twenty stretches of noise that changes as fast as speech, of which `count` are the one before with more noise."""
    speech = speech_of([100] * 20, size=size)
    frames, start = speech.frames.unfold(0, 3, 1).sum(dim=2) / 3**0.5, speech.stretches.start
    frames = torch.cat([frames, frames[:2]])
    for copy in range(1, 2 * count, 2):
        frames[start[copy] :][:100] = frames[start[copy - 1] :][:100] + 0.3 * frames[start[copy] :][:100]
    return replace(speech, frames=frames)


@pytest.mark.parametrize(("count", "size"), [(0, 39), (0, 4), (1, 39), (6, 39)])
def test_repeats_are_trusted_and_chance_is_not_however_narrow_the_frames(count, size):
    found = match_speech(speech_with_repeats(count, size), Settings())
    trusted, stretch = found.matches[: found.trusted], found.segments.stretch
    joined = set(zip(stretch[trusted.first].tolist(), stretch[trusted.second].tolist(), strict=True))
    assert joined == {(copy - 1, copy) for copy in range(1, 2 * count, 2)}


def test_the_same_score_is_trusted_only_where_much_speech_matches_well():
    speech, (segments, vectors) = speech_of([100] * 20, size=39), embedded([100] * 20, 0, size=160)
    sides = torch.arange(0, len(segments) - 40, 40)[:60].view(30, 2).T

    def trusted(rest):
        return trust.trusted_pairs(Matches(*sides, torch.tensor([2.0] * 2 + [rest] * 28)), vectors, speech, segments)

    assert (trusted(1.95), trusted(1.5)) == (30, 0)


@pytest.mark.parametrize(("count", "features"), [(0, Plp()), (0, Whisper()), (6, Plp())])
def test_a_run_that_trusts_little_says_what_would_help(count, features):
    found = match_speech(speech_with_repeats(count), Settings())
    corpus = trust.with_verdict(Corpus(()), found.matches, found.trusted, found.speech, found.segments, features)
    assert len(corpus.notes) == len(corpus.warnings) == (count == 0)
    assert any("features=whisper" in note for note in corpus.notes) == (count == 0 and features == Plp())


@given(stretch_lengths, seeds, st.floats(0.01, 1))
def test_depth_is_the_fewest_pairs_that_cover_enough(lengths, seed, coverage):
    segments, _ = embedded(lengths, seed)
    matches = Matches(*torch.randint(len(segments), (3, 12), generator=torch.Generator().manual_seed(seed)))
    edges, covered, depth = edges_of(segments), set(), 0
    while depth < 12 and len(covered) < math.ceil(coverage * sum(lengths)):
        covered |= {frame for side in rows(matches)[depth] for frame in range(*edges[side])}
        depth += 1
    assert depth_for_coverage(matches, speech_of(lengths), segments, coverage) == depth
