"""The fused search against a slow reference.

Vectors are small integers, so every product is exact in any precision and order, and ties are common.
"""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_shim import NO_SHRINKING, PLACES, kernels_on, needs_gpu
from torch.nn.functional import normalize

from gpu_utd.search import fused as tiles
from gpu_utd.search.cells import PER_CELL
from gpu_utd.search.choice import all_neighbours, neighbour_search
from gpu_utd.search.fused import best_in_cells, chunk_maxima, fused_lookup, make_keys, sort_by_cell
from gpu_utd.search.matching import GROUP, half_precision
from gpu_utd.settings import Cells, Exact
from gpu_utd.steps import Sizes, computed
from gpu_utd.tensors import Segments, Spans


def case(count, width, seed=0, longest=8):
    """Segments on a grid, and vectors that drift, so that those which overlap a query are its closest."""
    random, row = torch.Generator().manual_seed(seed), torch.arange(count)
    start = row // longest * 4
    steps = torch.randint(-2, 3, (count // 16 + 1, width), generator=random)[row // 16]
    vectors = steps + torch.randint(-1, 2, (count, width), generator=random)
    return vectors.float(), Segments(start, start + 20 + row % longest * 4, row // 100, row // 100)


def slow_products(vectors, segments, distinct, rows=slice(None)):
    products = (vectors[rows].double() @ vectors.double().T).float()
    overlap = (segments.start[rows, None] < segments.end) & (segments.end[rows, None] > segments.start)
    return products.masked_fill(overlap & distinct, -torch.inf)


def check_best(similarity, index, products, k, group):
    """The rows hold the k best of the groups' maxima. Among ties any will do, so each index is checked by its value."""
    similarity, order = similarity.to(products.device).sort(descending=True)
    index = index.to(products.device).gather(1, order).long()
    padded = torch.nn.functional.pad(products, (0, -products.shape[1] % group + k * group), value=-torch.inf)
    assert torch.equal(similarity, padded.unflatten(1, (-1, group)).amax(2).topk(k).values)
    assert torch.equal(index < 0, similarity == -torch.inf)
    assert torch.equal(padded.gather(1, index % padded.shape[1]), similarity)
    groups = (index // group).sort().values
    assert not ((groups[:, 1:] == groups[:, :-1]) & (groups[:, 1:] >= 0)).any()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("count", "width", "k", "distinct"),
    [
        (1, 160, 8, True),
        (1, 780, 200, False),
        (129, 160, 2, True),
        (256, 7, 64, True),
        (700, 160, 3, True),
        (140, 780, 16, True),
        (210, 780, 200, False),
        (600, 96, 1, False),
        (300, 32, 3, True),
        (150, 31, 3, True),
    ],
)
def test_exact_search_finds_the_best(place, count, width, k, distinct):
    vectors, segments = case(count, width, longest={32: 32, 31: 2}.get(width, 8))  # places of 128 and 8 segments too
    with kernels_on(place):
        found = all_neighbours(vectors.to(place), segments.to(place), Exact(), k, distinct)
    similarity, index = found.similarity, found.index
    assert index.dtype == torch.int32 and torch.equal(similarity, similarity.sort(descending=True).values)
    check_best(similarity, index, slow_products(vectors, segments, distinct), k, found.place)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("apart", [False, True], ids=["queries among the keys", "queries of another shard"])
@settings(max_examples=4, phases=NO_SHRINKING)
@given(
    count=st.integers(500, 1500),
    k=st.sampled_from([1, 2, 4]),
    distinct=st.booleans(),
    longest=st.sampled_from([1, 8, 16]),
    seed=st.integers(0, 2**16),
)
def test_chunks_that_the_first_pass_leaves_out_hold_no_neighbour(place, apart, count, k, distinct, longest, seed):
    vectors, segments = case(count, 32, seed, longest)
    size = 4 * longest  # of a place
    keys = count - 70 if apart else count
    rows = slice(keys, count) if apart else slice(seed % 400, seed % 400 + 70)
    with kernels_on(place, by_choice=False):
        small = replace(tiles.tiles_for(torch.device(place)), narrow=tiles.Tile(64, 32, 4, 2, run=256))
        found = fused_lookup(vectors.to(place), segments.to(place), keys, k, distinct, size, small, size=64).best(rows)
    check_best(*found, slow_products(vectors, segments, distinct, rows)[:, :keys], k, size if distinct else 1)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("width", [160, 832])
def test_the_first_pass_writes_every_chunks_maximum_even_when_all_are_negative(place, width):
    vectors, segments = case(1100, width)
    vectors = torch.cat([vectors[:1].abs(), -vectors[1:].abs()])
    with kernels_on(place, by_choice=False):
        shapes = tiles.tiles_for(torch.device(place))
        tile = replace(shapes.narrow if width == 160 else shapes.wide, run=512, band=2)
        maxima = chunk_maxima(half_precision(vectors.to(place), 1280, width), slice(0, 600), 5, 256, tile)
    products = slow_products(vectors, segments, False, slice(0, 600))
    assert torch.equal(maxima.cpu(), torch.stack([part.amax(1) for part in products.split(256, dim=1)], dim=1))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("keep", [1, 3, PER_CELL])
def test_visits_to_empty_single_and_ragged_cells(place, keep):
    vectors, segments = case(330, 160)
    vectors[::7] = 0  # digital silence
    random = torch.Generator().manual_seed(0)
    cell = torch.repeat_interleave(torch.tensor([0, 1, 32, 0, 97, 200, 0]))[torch.randperm(330, generator=random)]
    visited = torch.rand(300, 7, generator=random).topk(4).indices
    with kernels_on(place, by_choice=False):
        keys = make_keys(vectors.half().to(place), *sort_by_cell(cell.to(place), 7), segments.to(place))
        found = best_in_cells(keys, 30, visited.to(place), keep, tiles.tiles_for(torch.device(place)).visits)
    similarity, index = (each.cpu().view(300, 4, keep) for each in found)
    products = slow_products(vectors, segments, True)[30:]
    for number in range(7):
        members, chosen = (cell == number).nonzero()[:, 0], visited == number
        position = torch.full((331,), -1).index_put_((members,), torch.arange(len(members)))
        check_best(similarity[chosen], position[index[chosen]], products[chosen.any(1)][:, members], keep, GROUP)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("count", "width", "k", "probes", "room"),
    [(1, 160, 8, 16, 1e9), (400, 160, 8, 3, 1e9), (150, 39, 2, 99, 1e9), (200, 39, 8, 3, 0)],
)
def test_search_by_cell_is_the_portable_one(place, count, width, k, probes, room):
    sizes = Sizes(fewest_rows=128, shard_rows=2**21 if room else 128)  # with no room, shard against shard
    vectors = normalize(torch.randn(count, width, generator=torch.Generator().manual_seed(0))).half().to(place)
    segments = case(count, 1)[1].to(place)
    steps = neighbour_search(vectors, segments, Cells(probes), k, True, None, sizes, room)
    expected = computed(steps, vectors.device)
    with kernels_on(place):
        found = computed(steps, vectors.device)
    torch.testing.assert_close(found.similarity, expected.similarity, atol=3e-4, rtol=0)  # half precision
    assert (found.index == expected.index).float().mean() > 0.98  # but for products that tie within that


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize(("width", "k", "distinct"), [(160, 16, True), (780, 200, False)])
def test_exact_search_at_a_size_that_fills_the_card(width, k, distinct):
    vectors, segments = (each.to("cuda") for each in case(100_003, width))
    with kernels_on("cuda"):
        found = all_neighbours(vectors, segments, Exact(), k, distinct)
    similarity, index = found.similarity, found.index
    rows = slice(None, None, 97)
    products = slow_products(vectors, segments, distinct, rows)
    check_best(similarity[rows], index[rows], products, k, found.place)


@pytest.mark.gpu
@needs_gpu
def test_vectors_that_lie_past_2_to_the_31_numbers():
    count, tail = 2**31 // 160 + 2000, 1000
    last, segments = case(tail, 160)
    vectors = torch.zeros(count + -count % 4096, 160, dtype=torch.half, device="cuda")
    vectors[-tail:] = last
    start, end = (
        torch.nn.functional.pad(edge, (len(vectors) - tail, 0)).cuda() for edge in (segments.start, segments.end)
    )
    with kernels_on("cuda", by_choice=False):
        shapes, rows = tiles.tiles_for(vectors.device), slice(len(vectors) - tail, len(vectors))
        assert (
            chunk_maxima(vectors, rows, len(vectors) // 4096, 4096, shapes.narrow)[:, -1].tolist()
            == (last @ last.T).amax(1).tolist()
        )
        bounds = torch.tensor([rows.start, rows.stop], device="cuda")
        keys = make_keys(vectors, torch.arange(len(vectors), device="cuda"), bounds, Spans(start, end))
        similarity, index = best_in_cells(keys, rows.start, bounds.new_zeros(tail, 1), 4, shapes.visits)
    check_best(similarity, index - rows.start, slow_products(last, segments, True), 4, GROUP)
