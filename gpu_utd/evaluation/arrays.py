"""Counting and numbering on columns, which every measure is made of."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from gpu_utd.records import Integers

Mask = NDArray[np.bool_]


def distinct(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each key's index among them. Keys are not negative."""
    size = int(keys.max(initial=0)) + 1
    if size > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(size, dtype=bool)  # a table is several times faster than a sort
    present[keys] = True
    values = np.flatnonzero(present)
    index = np.empty(size, dtype=np.int64)
    index[values] = np.arange(len(values))
    return values, index[keys]


def number_rows(*columns: NDArray) -> Integers:
    """Number the distinct rows from 0, in sorted order: (N,), equal where every column is equal."""
    number = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        values, rank = np.unique(column, return_inverse=True)
        number = distinct(number * len(values) + rank)[1]
    return number


def number_items(items: Sequence[Hashable]) -> tuple[list, Integers]:
    """The distinct items in order of appearance, and each item's index among them."""
    index = {item: number for number, item in enumerate(dict.fromkeys(items))}
    return list(index), np.fromiter(map(index.__getitem__, items), np.int64, len(items))


def number_slices(symbols: Integers, first: Integers, stop: Integers) -> Integers:
    """Number the distinct slices `symbols[first:stop]` from 0, by reading them a symbol at a time as a trie does."""
    node, nodes = np.zeros(len(first), dtype=np.int64), 1
    rows, alphabet = np.flatnonzero(stop > first), symbols.max(initial=0) + 1
    at, branch = first[rows], node[rows]
    while len(rows):
        branches, branch = distinct(branch * alphabet + symbols[at])
        node[rows], nodes = nodes + branch, nodes + len(branches)
        going_on = np.flatnonzero(at + 1 < stop[rows])
        rows, at, branch = rows[going_on], at[going_on] + 1, branch[going_on]
    return distinct(node)[1]


def one_row_each(number: Integers) -> Integers:
    """A row for each of the numbers 0, 1, 2, ..., all of which occur."""
    rows = np.empty(number.max(initial=-1) + 1, dtype=np.int64)
    rows[number] = np.arange(len(number))
    return rows


def count_distinct(numbers: Integers) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))


def group_minimum(group: Integers, values: NDArray) -> NDArray:
    """For each row, the least value in its group."""
    least = np.full(group.max(initial=-1) + 1, values.max(initial=0))
    np.minimum.at(least, group, values)
    return least[group]


def ratio(part: float | np.number, whole: float | np.number) -> float | None:
    return float(part / whole) if whole else None
