"""Columns of numbers as text, a block of rows at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_utd.records import Floats

BLOCK = 16_384  # rows that are held as text at once


def row_blocks(rows: int) -> list[slice]:
    """At least one block, so that an empty table has its header."""
    return [slice(start, start + BLOCK) for start in range(0, max(rows, 1), BLOCK)]


def texts_of(values: NDArray, text: Callable[[Any], str]) -> list[str]:
    """`text` of each value. Times and ids repeat, so it is called once for each distinct one."""
    distinct, index = np.unique(values, return_inverse=True)
    return np.array(list(map(text, distinct.tolist())), dtype=object)[index].tolist()


def decimals(values: Floats | Sequence[float], places: int = 3) -> list[str]:
    return texts_of(np.asarray(values), f"%.{places}f".__mod__)
