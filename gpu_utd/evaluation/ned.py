"""Normalised edit distance (NED) between the transcriptions of fragments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance.Levenshtein import normalized_distance
from rapidfuzz.process import cdist, cpdist

from gpu_utd.evaluation.arrays import distinct, number_slices, one_row_each, ratio
from gpu_utd.evaluation.transcription import SILENCE, Runs, Timeline
from gpu_utd.records import Floats, Integers

SHORT = 8  # phones; few discovered fragments hold more


BIG_CLASS = 48  # spellings from which one call per class beats listing its pairs
BLOCK = 16_384  # pairs whose tables stay in the CPU's cache
MATRIX_CELLS = 2_000_000


@dataclass(frozen=True)
class Spellings:
    """S distinct sequences of phones, as slices of `text`, which has one character for each spoken gold phone."""

    text: str
    first: Integers  # (S,)
    length: Integers  # (S,)
    head: NDArray[np.unsignedinteger]  # (S, SHORT) the opening phones; anything past a spelling's length

    def __len__(self) -> int:
        return len(self.first)

    def strings(self, rows: Integers) -> list[str]:
        slices = zip(self.first[rows].tolist(), self.length[rows].tolist(), strict=True)
        return [self.text[first : first + length] for first, length in slices]


def spoken(phones: Timeline, runs: Runs) -> tuple[Spellings, Integers]:
    """The distinct spellings, and the spelling of each fragment."""
    kept = ~phones.is_among(SILENCE)
    symbols, position = phones.label[kept], np.append(0, np.cumsum(kept))
    first, stop = position[runs.first], position[runs.stop]
    of_run = number_slices(symbols, first, stop)
    rows = one_row_each(of_run)
    padded = np.pad(symbols, (0, SHORT)).astype(np.min_scalar_type(len(phones.names)))
    head = np.lib.stride_tricks.sliding_window_view(padded, SHORT)[first[rows]]
    text = "".join(map(chr, symbols.tolist()))
    return Spellings(text, first[rows], (stop - first)[rows], head), of_run[runs.of_fragment]


def pair_ned(spellings: Spellings, first: Integers, second: Integers) -> Floats:
    """The NED of each pair of spellings: (P,). Two silences are as far apart as can be."""
    ned = np.empty(len(first))
    for start in range(0, len(first), BLOCK):
        sides = first[start : start + BLOCK], second[start : start + BLOCK]
        lengths = [spellings.length[side] for side in sides]
        longer = np.maximum(*lengths)
        table = _edit_table(*(spellings.head.take(side, axis=0).T.copy() for side in sides))
        distance = table[*(np.minimum(length, SHORT) for length in lengths), np.arange(len(longer))]
        block = np.divide(distance, longer, out=np.ones(len(longer)), where=longer > 0)
        long = np.flatnonzero(longer > SHORT)
        block[long] = cpdist(
            *(spellings.strings(side[long]) for side in sides), scorer=normalized_distance, dtype=np.float64
        )
        ned[start : start + BLOCK] = block
    return ned


def _edit_table(first: NDArray, second: NDArray) -> NDArray[np.uint8]:
    """Edit distances between all prefixes: (SHORT, P) twice gives (SHORT + 1, SHORT + 1, P).

    On strings this short, filling every pair's table at once in bytes is faster than handing them to RapidFuzz.
    """
    table = np.empty((SHORT + 1, SHORT + 1, first.shape[1]), dtype=np.uint8)
    table[0] = table[:, 0] = np.arange(SHORT + 1, dtype=np.uint8)[:, None]
    for above, row, phone in zip(table[:-1], table[1:], first, strict=True):
        np.minimum(above[:-1] + (phone != second).view(np.uint8), above[1:] + 1, out=row[1:])
        for column in range(SHORT):
            np.minimum(row[column + 1], row[column] + 1, out=row[column + 1])
    return table


def class_ned(spellings: Spellings, spelling: Integers, label: Integers) -> float | None:
    """The mean NED of all pairs inside classes. Each spelling of a class is compared once, and weighed by its count."""
    members = np.bincount(label)
    keys, entry = distinct(label * len(spellings) + spelling)
    label, spelling = np.divmod(keys, len(spellings))
    weight = np.bincount(entry).astype(np.float64)
    # Equal spellings add nothing, unless they are silence.
    total = np.sum(weight * (weight - 1) / 2 * (spellings.length[spelling] == 0))

    size = np.bincount(label)
    end = np.cumsum(size)
    rows = np.flatnonzero(size[label] < BIG_CLASS)
    for step in range(1, BIG_CLASS):
        rows = rows[rows + step < end[label[rows]]]
        total += np.sum(weight[rows] * weight[rows + step] * pair_ned(spellings, spelling[rows], spelling[rows + step]))
    for big in np.flatnonzero(size >= BIG_CLASS):
        entries = slice(end[big] - size[big], end[big])
        total += _weighted_sum(spellings.strings(spelling[entries]), weight[entries])
    return ratio(total, np.sum(members * (members - 1) // 2))


def _weighted_sum(spellings: list[str], weight: Floats) -> float:
    """The sum over i < j of weight[i] * weight[j] * NED, in bands of the matrix."""
    total, band = 0.0, max(1, MATRIX_CELLS // len(spellings))
    for start in range(0, len(spellings), band):
        rows = slice(start, start + band)
        ned = cdist(spellings[rows], spellings[start:], scorer=normalized_distance, dtype=np.float64)
        ned[:, :band] /= 2  # the band meets itself in both orders
        total += np.einsum("i,ij,j", weight[rows], ned, weight[start:])
    return total
