from dataclasses import replace

import pytest
import torch
from builders import SMALL, embedded, runner_in, seeds, speech_of, stretch_lengths
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from gpu_utd.errors import InputError
from gpu_utd.search import exact
from gpu_utd.search.choice import all_neighbours, choose_search, neighbour_search
from gpu_utd.search.matching import overlapping, place_size
from gpu_utd.search.propagation import MOVES
from gpu_utd.search.sweep import time_grid
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Auto, Cells, Default, Exact, Faiss, Grid, Paper, Sweep
from gpu_utd.steps import Sizes, computed


def neighbours(vectors, segments, search, k, distinct=True):
    found = all_neighbours(vectors, segments, search, k, distinct)
    return found.index, found.similarity


def slow_neighbours(vectors, segments, k, distinct):
    starts, ends, rows = segments.start.tolist(), segments.end.tolist(), []
    place = place_size(segments)
    for query, similarity in enumerate(vectors @ vectors.T):
        found = {}
        for key in similarity.argsort(descending=True).tolist():
            if not distinct:
                found[key] = key
            elif starts[key] >= ends[query] or ends[key] <= starts[query]:
                found.setdefault(key // place, key)
        rows.append([*found.values(), *[-1] * k][:k])
    return rows


@pytest.mark.parametrize(("search", "distinct"), [(Exact(), True), (Exact(), False), (Faiss(), False)])
@given(lengths=stretch_lengths, seed=seeds, k=st.integers(1, 12))
def test_exact_searches_match_the_slow_one(search, distinct, lengths, seed, k):
    segments, vectors = embedded(lengths, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(exact.KEYS_PER_TILE, "cpu", 64)
        index, similarity = neighbours(vectors, segments, search, k, distinct)
    for named in (index, torch.tensor(slow_neighbours(vectors, segments, k, distinct))):  # they may differ in a tie
        products = (vectors[named] * vectors[:, None]).sum(2).masked_fill(named < 0, -torch.inf)
        torch.testing.assert_close(similarity, products, atol=1e-6, rtol=0)


@given(seed=seeds, k=st.integers(1, 6))
def test_tiles_that_hold_few_of_the_best_lose_none(seed, k):
    """As in speech, a vector is most like those beside it, so most tiles have nothing or one run to offer."""
    vectors = torch.randn(2100, 8, generator=torch.Generator().manual_seed(seed)).cumsum(0)
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(exact.KEYS_PER_TILE, "cpu", 512)
        similarity, index = exact.portable_lookup(vectors, None, len(vectors), k, False, 1).best(slice(1500, 1520))
    every = vectors[1500:1520] @ vectors.T
    torch.testing.assert_close(similarity, every.topk(k).values)
    torch.testing.assert_close(similarity, every.gather(1, index))


@pytest.mark.parametrize("search", [Cells(2), Sweep(), Sweep(spare=4), Faiss()])
@given(lengths=stretch_lengths, seed=seeds, k=st.integers(2, 12))
def test_every_neighbour_is_apart_distinct_in_order_and_rightly_scored(search, lengths, seed, k):
    segments, vectors = embedded(lengths, seed)
    index, similarity = neighbours(vectors, segments, search, k)
    found = index >= 0
    assert torch.equal(found, similarity.isfinite())
    assert not overlapping(segments, segments, index)[found].any()
    assert (similarity[:, :-1] >= similarity[:, 1:]).all()
    assert all(len((row[row >= 0] // place_size(segments)).unique()) == (row >= 0).sum() for row in index)
    torch.testing.assert_close(similarity[found], (vectors[index] * vectors[:, None]).sum(2)[found], atol=0.02, rtol=0)


@pytest.fixture(scope="module")
def best_matches(demo_matching):
    vectors, segments = demo_matching.vectors, demo_matching.segments
    index, similarity = neighbours(vectors, segments, Exact(), 1)
    strong = similarity[:, 0] > similarity.median()
    return strong, index[strong]


@pytest.mark.parametrize("search", [Cells(), Sweep(), Faiss("IVF64,Flat", "nprobe=12")])
def test_approximate_searches_find_the_strong_matches_in_speech(search, demo_matching, best_matches):
    strong, best = best_matches
    index, _ = neighbours(demo_matching.vectors, demo_matching.segments, search, Default.k)
    assert (index[strong] == best).any(dim=1).float().mean() > 0.94


@pytest.mark.parametrize(("search", "distinct"), [(Exact(), True), (Exact(), False), (Faiss(), False)])
@settings(max_examples=10)
@given(lengths=stretch_lengths, seed=seeds, k=st.integers(1, 12))
def test_exact_searches_shard_against_shard_match_the_slow_one(search, distinct, lengths, seed, k):
    segments, vectors = embedded([90, *lengths], seed)
    found = computed(
        neighbour_search(vectors, segments, search, k, distinct, None, Sizes(fewest_rows=64), 0), vectors.device
    )
    assert found.index.tolist() == slow_neighbours(vectors, segments, k, distinct)


@pytest.mark.parametrize("search", [Cells(), Sweep()])
def test_approximate_searches_lose_nothing_shard_against_shard(search, demo_matching, best_matches, tmp_path):
    (strong, best), vectors, segments = best_matches, demo_matching.vectors, demo_matching.segments
    sizes = replace(SMALL, fewest_rows=2**14, shard_rows=2**13)
    steps = neighbour_search(vectors, segments, search, Default.k, sizes=sizes)
    found = runner_in(tmp_path).keep(f"neighbours-{'0' * 32}", lambda: steps)
    index, rows = found.index[:], slice(None, None, 50)
    assert (index[strong] == best).any(dim=1).float().mean() > 0.94
    assert not overlapping(segments, segments, index)[index >= 0].any()
    products = (vectors[index[rows]].float() * vectors[rows, None]).sum(2)
    torch.testing.assert_close(found.similarity[:][rows], products, atol=0.02, rtol=0)
    assert {path.name.partition("-")[0] for path in tmp_path.iterdir()} == {"neighbours"}


@pytest.mark.parametrize("search", [Exact(), Cells(), Sweep()])
@pytest.mark.parametrize(("stride", "size"), [(2, 128), (4, 32), (8, 8)])
def test_a_place_is_the_same_length_of_time_on_any_grid(stride, size, search):
    """Vectors change smoothly with time, so all the segments around a good match are good too."""
    segments = grid_segments(speech_of([150] * 3).stretches, Grid(stride))
    waves = torch.rand(2, 24, generator=torch.Generator().manual_seed(0))
    vectors = normalize(
        torch.sin(segments.start[:, None] * waves[0] / 6 + 9 * waves[1] + segments.length[:, None] / 99)
    )
    found = all_neighbours(vectors, segments, search, 8)
    apart = [len((segments.start[row[row >= 0]] // 16).unique()) for row in found.index[::7]]
    assert found.place == size and sum(apart) / len(apart) > 5.3


def test_the_sweep_gives_the_same_on_any_number_of_threads(demo_matching):
    threads, results = torch.get_num_threads(), []
    for count in (1, 3):
        torch.set_num_threads(count)
        results.append(neighbours(demo_matching.vectors, demo_matching.segments, Sweep(), Default.k)[0])
    torch.set_num_threads(threads)
    assert torch.equal(*results)


@given(stretch_lengths)
def test_a_move_leads_to_the_segment_with_those_edges(lengths):
    segments, _ = embedded(lengths, 0)
    number = {edges: n for n, edges in enumerate(zip(segments.start.tolist(), segments.end.tolist(), strict=True))}
    grid = time_grid(segments)
    for (start, end), row in number.items():
        for move, (start_step, end_step) in enumerate(MOVES):
            assert grid[row, move] == number.get((start + 4 * start_step, end + 4 * end_step), grid[row, move])
    assert 0 <= grid[:, :6].min() <= grid[:, :6].max() < len(segments)


@pytest.mark.parametrize("search", [Exact(), Cells(), Sweep()])
def test_a_search_across_voices_finds_the_best_of_the_other_voices(search):
    lengths = [40, 30, 60, 25, 50, 45, 33, 70, 28]
    (segments, vectors), stretches = embedded(lengths, 0), speech_of(lengths).stretches
    stretches = replace(stretches, speaker=torch.arange(len(lengths)) % 3)
    speaker, found = stretches.speaker[segments.stretch], all_neighbours(vectors, segments, search, 4, among=stretches)
    assert (speaker[found.index] != speaker[:, None])[found.index >= 0].all()
    best = (vectors @ vectors.T).masked_fill(speaker == speaker[:, None], -1).argmax(1)
    assert (found.index[:, 0] == best).float().mean() >= (1 if search == Exact() else 0.5)
    with pytest.raises(InputError, match="one speaker's"):
        all_neighbours(vectors, segments, search, 4, among=replace(stretches, speaker=stretches.speaker * 0))


def test_auto_follows_the_method_and_the_size():
    cpu = torch.device("cpu")
    assert choose_search(Auto(), Default(), 1000, cpu) == Exact()
    assert choose_search(Auto(), Default(), 10**6, cpu) == Sweep()
    assert choose_search(Auto(), Default(), 10**6, cpu, syllables=True) == Sweep(probes=1)
    assert (
        choose_search(Auto(), Default(), 14 * 10**6, cpu)
        == choose_search(Auto(), Default(), 10**9, cpu)
        == Sweep(2, 6, 4)
    )
    assert choose_search(Auto(), Paper(), 10**6, cpu) == Exact()
