"""The overlap and suppression kernels and the portable code, against slow references."""

from contextlib import nullcontext

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kernel_shim import NO_SHRINKING, PLACES, kernels_on

from gpu_utd.launch import THREADS
from gpu_utd.selection.suppression import SMALL_SLOT, self_overlap, survivors
from gpu_utd.tensors import Spans

seeds = st.integers(0, 2**16)
edge_sizes = [1, 2, THREADS - 1, THREADS, THREADS + 1, SMALL_SLOT + 1, 2 * THREADS + 77]


def random_boxes(count, extent, seed, origin=0):
    """On a grid of 4 frames, so that shares of exactly a half, and equal boxes, are common."""
    random = torch.Generator().manual_seed(seed)
    start = origin + 4 * torch.randint(extent, (count, 2), generator=random)
    return torch.stack([start, start + 4 * torch.randint(1, 13, (count, 2), generator=random)], dim=2).flatten(1)


def shared(start, end, other_start, other_end):
    return len(range(max(start, other_start), min(end, other_end)))


def slow_survivors(slots, boxes, limit):
    winners, kept = {}, []
    for slot, (a, b, c, d) in zip(slots.tolist(), boxes.tolist(), strict=True):
        better = winners.setdefault(slot, [])
        areas = (shared(a, b, e, f) * shared(c, d, g, h) for e, f, g, h in better if e < b and a < f)
        kept.append(all(area <= limit * ((b - a) * (d - c)) for area in areas))
        better += [(a, b, c, d)] * kept[-1]
    return kept


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("count", [0, 1, THREADS, 2 * THREADS + 77])
def test_overlaps_are_the_portable_ones_to_the_last_bit(place, count):
    boxes, others = (random_boxes(count, 12, seed, origin=2**31 - 200) + seed for seed in (0, 1))
    pairs = list(zip(boxes.tolist(), others.tolist(), strict=True))
    expected = [shared(a, b, e, f) / min(b - a, f - e) for (a, b, _, _), (e, f, _, _) in pairs]
    boxes, others = boxes.to(place), others.to(place)
    for way in (nullcontext(), kernels_on(place)):
        with way:
            found = self_overlap(Spans(*boxes.T[:2]), Spans(*others.T[:2]))
        assert torch.equal(found.cpu(), torch.tensor(expected))


@pytest.mark.parametrize("place", PLACES)
@settings(max_examples=18, phases=NO_SHRINKING)
@given(
    sizes=st.lists(st.integers(1, 12) | st.sampled_from(edge_sizes), min_size=1, max_size=5),
    extent=st.sampled_from([1, 6, 40, 150]),
    limit=st.sampled_from([0, 0.1, 1 / 3, 0.5, 0.99]),
    seed=seeds,
)
@example(sizes=[3] * 300, extent=3, limit=0.5, seed=0)
def test_suppression_keeps_what_the_slow_one_keeps(place, sizes, extent, limit, seed):
    slots = torch.repeat_interleave(torch.tensor(sizes)) << 32
    boxes = random_boxes(len(slots), extent, seed, origin=seed % 2 * 2**30)
    expected = slow_survivors(slots, boxes, limit)
    assert survivors(slots, boxes, limit).tolist() == expected
    with kernels_on(place):
        assert survivors(slots.to(place), boxes.to(place), limit).tolist() == expected


@pytest.mark.parametrize("place", PLACES)
def test_suppression_of_nothing_keeps_nothing(place):
    nothing = torch.zeros(0, 4, dtype=torch.int64, device=place)
    with kernels_on(place):
        assert survivors(nothing[:, 0], nothing, 0.5).tolist() == []


@pytest.mark.parametrize("place", PLACES)
def test_a_chain_in_which_each_pair_covers_the_next_keeps_every_other(place):
    boxes = torch.tensor([0, 20, 5000, 5020]) + 4 * torch.arange(3 * THREADS + 1)[:, None]
    with kernels_on(place):
        kept = survivors(torch.zeros_like(boxes[:, 0], device=place), boxes.to(place), 0.5)
    assert kept.tolist() == [row % 2 == 0 for row in range(len(boxes))]


@pytest.mark.parametrize("place", PLACES)
def test_a_slot_of_100000_among_small_ones(place):
    slots = torch.repeat_interleave(torch.tensor([5] * 100 + [100_000] + [5] * 100))
    boxes = random_boxes(len(slots), 2000, 0)
    expected = survivors(slots, boxes, 0.5)
    assert 50_000 < expected.sum() < 95_000
    with kernels_on(place):
        assert torch.equal(survivors(slots.to(place), boxes.to(place), 0.5).cpu(), expected)
