from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd.corpus import duplicates as suspects
from gpu_utd.corpus.duplicates import LIKE_SECONDS, LIKE_SPECTRA, MOST_SUSPECTS, find_suspects


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


@given(st.integers(0, 2**32), st.integers(1, 30), st.sampled_from([1, 4, 256]))
def test_suspects_match_a_comparison_of_all_with_all(seed, count, block):
    random = np.random.default_rng(seed)
    seconds, prints = random.random(count), unit(random.normal(size=(count, 3, 8)))
    alike = {one: [] for one in range(count)}
    for one, other in combinations(np.argsort(seconds).tolist(), 2):
        likeness = (prints[one] @ prints[other].T).max()
        if likeness > LIKE_SPECTRA and seconds[other] - seconds[one] <= LIKE_SECONDS:
            alike[one].append((-likeness, other))
    expected = [(one, other) for one, others in alike.items() for _, other in sorted(others)[:MOST_SUSPECTS]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suspects, "BLOCK", block)
        assert sorted(find_suspects(seconds, prints)) == sorted(expected)


def test_copies_are_found_among_thousands_of_one_length():
    random = np.random.default_rng(0)
    prints = unit(random.normal(size=(4000, 3, 256)))
    prints[-100:] = unit(prints[:100, ::-1] + 0.2 * prints[-100:])
    prints[200:1200, 2] = 0  # too short for a third moment
    assert sorted(find_suspects(np.full(4000, 30.0), prints)) == [(number, 3900 + number) for number in range(100)]
