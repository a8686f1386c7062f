"""Overlapping fragments to occurrences."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gpu_utd.records import Floats, Integers
from gpu_utd.runtime.compiled import compiled


def leaders(start: Integers, end: Integers, weight: Floats, least: float) -> Integers:
    """For each fragment, the one that stands for its occurrence: (F,). The fragments are in order of start.

    The fragment with most weight around it leads, and takes those that share `least` of their union with it.
    Nothing joins through a third fragment, so an occurrence cannot creep along an utterance.
    """
    support = np.zeros(len(start))
    _gather_support(start, end, *_within_reach(start, end), weight, least, support)
    return led_in_order(start, end, np.argsort(-support, kind="stable"), least)


def led_in_order(start: Integers, end: Integers, order: Integers, least: float) -> Integers:
    """Like `leaders`, but each fragment in `order` leads unless an earlier one has taken it."""
    leader = np.full(len(start), -1)
    _follow(start, end, *_within_reach(start, end), order, least, leader, np.zeros(len(start)))
    return leader


def apart(group: Integers, start: Integers, end: Integers, score: Floats) -> Integers:
    """The rows that no better row of their group, itself kept, overlaps. They come by group and then by start."""
    shift = group * int(end.max(initial=0) + 1)
    order, kept = np.argsort(start + shift, kind="stable"), np.ones(len(start), np.bool_)
    _drop_overlaps((start + shift)[order], (end + shift)[order], np.argsort(-score[order], kind="stable"), kept)
    return order[kept]


def _within_reach(start: Integers, end: Integers) -> tuple[Integers, Integers]:
    return np.searchsorted(start, start - (end - start).max(initial=0)), np.searchsorted(start, end)


@njit(inline="always")
def _shared(start: NDArray, end: NDArray, one: int, other: int) -> float:
    common = min(end[one], end[other]) - max(start[one], start[other])
    return common / (max(end[one], end[other]) - min(start[one], start[other]))


@compiled
def _gather_support(
    start: NDArray, end: NDArray, low: NDArray, high: NDArray, weight: NDArray, least: float, support: NDArray
) -> None:
    for one in range(len(start)):
        for other in range(low[one], high[one]):
            shared = _shared(start, end, one, other)
            if shared >= least:
                support[one] += weight[other] * shared


@compiled
def _follow(
    start: NDArray,
    end: NDArray,
    low: NDArray,
    high: NDArray,
    order: NDArray,
    least: float,
    leader: NDArray,
    closest: NDArray,
) -> None:
    for one in order:
        if leader[one] < 0:
            for other in range(low[one], high[one]):
                shared = _shared(start, end, one, other)
                if shared >= least and shared > closest[other]:
                    leader[other], closest[other] = one, shared


@compiled
def _drop_overlaps(start: NDArray, end: NDArray, order: NDArray, kept: NDArray) -> None:
    reach = 0
    for one in order:
        reach = max(reach, end[one] - start[one])
    for one in order:
        if kept[one]:
            other = one + 1
            while other < len(start) and start[other] < end[one]:
                kept[other] = False
                other += 1
            other = one - 1
            while other >= 0 and start[other] + reach > start[one]:
                kept[other] &= end[other] <= start[one]
                other -= 1
