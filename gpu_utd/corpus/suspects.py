"""Recordings of like length whose fingerprints are alike, without comparing all with all."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gpu_utd.corpus.alike import LIKE_SECONDS
from gpu_utd.records import Floats, Integers

LIKE_SPECTRA = 0.7
MOST_SUSPECTS = 3  # for each recording
FEW = 3000  # moments of like length that each may be compared with, on average, before they are sorted into cells
MOST_COMPARED = 8192  # with one moment, where the same beep in every recording fills a cell
BLOCK = 256


def find_suspects(seconds: Floats, fingerprints: NDArray[np.float32]) -> list[tuple[int, int]]:
    """For each recording, those of the next in length that are most like it. `fingerprints` is (N, moments, D)."""
    order, each = np.argsort(seconds, kind="stable"), fingerprints.shape[1]
    moments, owner = fingerprints[order].reshape(-1, fingerprints.shape[2]), np.arange(len(order)).repeat(each)
    lengths = seconds[order][owner]
    rivals = np.mean(np.searchsorted(lengths, lengths + LIKE_SECONDS, "right") - np.arange(len(lengths)))
    alike: dict[int, dict[int, float]] = defaultdict(dict)
    for cell in [np.arange(len(moments))] if rivals <= FEW else _cells(moments, rivals):
        for one, other, likeness in _alike(moments[cell], owner[cell], lengths[cell], each * MOST_SUSPECTS):
            alike[one][other] = max(likeness, alike[one].get(other, 0))
    return [
        (int(order[one]), int(order[other]))
        for one, others in alike.items()
        for other in sorted(others, key=lambda other: (-others[other], other))[:MOST_SUSPECTS]
    ]


def _cells(moments: NDArray, rivals: np.floating) -> list[Integers]:
    """The moments of each cell, in order. Each is in the cells of the two likest among a sample of them."""
    count = min(math.isqrt(int(12 * rivals)), len(moments))  # sorting then takes about as long as comparing
    centres = moments[np.random.default_rng(0).choice(len(moments), count, replace=False)]
    nearest = np.empty((len(moments), 2), np.int64)
    for start in range(0, len(moments), BLOCK):
        likeness = moments[start : start + BLOCK] @ centres.T
        for column in nearest[start : start + BLOCK].T:
            column[:] = likeness.argmax(axis=1)
            likeness[np.arange(len(column)), column] = -np.inf
    cell = nearest.ravel()
    return np.split(np.argsort(cell, kind="stable") // 2, np.bincount(cell).cumsum()[:-1])


def _alike(moments: NDArray, owner: Integers, lengths: Floats, most: int) -> Iterator[tuple[int, int, float]]:
    """Both owners and the likeness, for the `most` likest that follow each moment in a recording of like length."""
    first, stop = np.searchsorted(owner, owner, "right"), np.searchsorted(lengths, lengths + LIKE_SECONDS, "right")
    stop = np.minimum(stop, first + MOST_COMPARED)
    for start in range(0, len(moments), BLOCK):
        low, high = first[start], stop[start : start + BLOCK][-1]
        likeness = moments[start : start + BLOCK] @ moments[low:high].T
        seen = owner[start : start + BLOCK, None] >= owner[low:high][:BLOCK]  # each is most like itself
        likeness[:, :BLOCK][seen] = 0
        for row in start + np.flatnonzero(likeness.max(axis=1, initial=0) > LIKE_SPECTRA):
            after = likeness[row - start, first[row] - low : stop[row] - low]
            found = np.flatnonzero(after > LIKE_SPECTRA)
            for column in found[np.argsort(-after[found], kind="stable")[:most]]:
                yield int(owner[row]), int(owner[first[row] + column]), float(after[column])
