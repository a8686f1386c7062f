import math

import pytest
import torch
from builders import embedded, seeds, speech_of, stretch_lengths
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity

from gpu_utd.search.choice import all_neighbours
from gpu_utd.selection import evidence, paper
from gpu_utd.selection.paper import select_by_recording
from gpu_utd.selection.ranking import depth_for_coverage, rank_pairs
from gpu_utd.selection.suppression import in_order, suppress
from gpu_utd.settings import Exact, Paper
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

    def frames(side):
        start, end = edges[side]
        return speech.frames[[start + int((i + 0.5) / 8 * (end - start)) for i in range(8)] + [start - 4, end + 3]]

    assert len(ranked)
    assert ranked.score.tolist() == sorted(ranked.score.tolist(), reverse=True)
    for (i, j), score in zip(rows(ranked)[:5], ranked.score.tolist(), strict=False):
        cosines = cosine_similarity(frames(i), frames(j))
        ours, theirs = ({key // found.place for key in found.index[side].tolist() if key >= 0} for side in (i, j))
        expected = (
            vectors[i] @ vectors[j]
            - evidence.HUB_WEIGHT * found.similarity[[i, j], 2:].clamp(min=0).mean(1).sum()
            + evidence.INSIDE_WEIGHT * cosines[:8].mean()
            + evidence.OUTSIDE_WEIGHT * cosines[8:].mean()
            + evidence.SHARED_WEIGHT * len(ours & theirs) / 4
        )
        assert score == pytest.approx(float(expected), abs=1e-5)


@given(stretch_lengths, seeds, st.floats(0.01, 1))
def test_depth_is_the_fewest_pairs_that_cover_enough(lengths, seed, coverage):
    segments, _ = embedded(lengths, seed)
    matches = Matches(*torch.randint(len(segments), (3, 12), generator=torch.Generator().manual_seed(seed)))
    edges, covered, depth = edges_of(segments), set(), 0
    while depth < 12 and len(covered) < math.ceil(coverage * sum(lengths)):
        covered |= {frame for side in rows(matches)[depth] for frame in range(*edges[side])}
        depth += 1
    assert depth_for_coverage(matches, speech_of(lengths), segments, coverage) == depth
