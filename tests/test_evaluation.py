import json
import runpy
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance.Levenshtein import normalized_distance
from rapidfuzz.process import cpdist

from bench.evaluation import figures, near_matches, tde_figures
from gpu_utd.corpus import read_gold
from gpu_utd.evaluation import at_coverage, naming, read_classes, score_classes, score_pairs
from gpu_utd.output.classes import write_classes
from gpu_utd.records import Alignment, Classes, Fragments, Gold, Pairs

seeds = st.integers(0, 2**32)


def fragments(*rows):
    ids = tuple(dict.fromkeys(row[0] for row in rows))
    recording = np.array([ids.index(row[0]) for row in rows], dtype=np.int64)
    return Fragments(ids, recording, *(np.array([row[k] for row in rows], dtype=float) for k in (1, 2)))


def alignment(rows):
    return Alignment(fragments(*rows), tuple(row[3] for row in rows))


def random_gold(random):
    """Rows of phones and of words, shuffled, with gaps, repeats, and lengths on both sides of each threshold."""
    phones, words = [], []
    for name in "abc":
        time = 0.0
        for word in range(8):
            start = time = round(time + random.choice([0, 0, 0, 0.1]), 4)
            for _ in range(random.integers(1, 4)):
                onset, time = time, round(time + random.choice([0.02, 0.04, 0.059, 0.0595, 0.06, 0.1]), 4)
                phones.append((name, onset, time, str(random.choice(["x", "x", "x", "y", "y", "SIL", "SPN"]))))
            words.append((name, start, time, str(random.choice(["one", "two", "three", "SIL"])) if word else "one"))
    return [[rows[i] for i in [*random.permutation(len(rows)), 0]] for rows in (phones, words)]


def random_fragments(random, count, ids=("c", "b", "a")):
    step = random.choice([0.0005, 0.01])
    onset = (random.uniform(-0.1, 1.5, count) / step).round() * step
    offset = onset + (random.choice([0.06, 0.2, 0.2, 1], count) * random.random(count) / step + 2).round() * step
    spans = Fragments(ids, random.integers(len(ids), size=count), onset.round(4), offset.round(4))
    return spans[random.integers(count, size=count)]


def assert_same_as_tde(phones, words, classes):
    pytest.importorskip("tde")
    ours = figures(score_classes(read_gold(phones, words), read_classes(classes)))
    assert ours == pytest.approx(tde_figures(phones, words, classes), abs=1e-9)


@given(seed=seeds, count=st.sampled_from([1, 6, 150]), size=st.sampled_from([1, 2, 5, 60]))
def test_random_classes_score_as_in_tde(tmp_path_factory, seed, count, size):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("tde")
    for name, rows in zip(("phn", "wrd"), random_gold(random), strict=True):
        (folder / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    spans = random_fragments(random, count)
    lines = [f"{spans.ids[r]} {a} {b}\n" for r, a, b in zip(spans.recording, spans.onset, spans.offset, strict=True)]
    text = "".join(f"Class {n}\n{''.join(lines[n : n + size])}\n" for n in range(0, count, size))
    (folder / "class").write_text(text)
    assert_same_as_tde(folder / "phn", folder / "wrd", folder / "class")


def test_librispeech_scores_as_in_tde(data, tmp_path):
    paths = [data / "corpora" / "librispeech" / name for name in ("gold.phn", "gold.wrd")]
    write_classes(tmp_path / "class", near_matches(read_gold(*paths), 500, 5))
    assert_same_as_tde(*paths, tmp_path / "class")


def test_ned_of_a_class_of_thousands_and_of_many_pairs():
    """Both are larger than the blocks that they are worked out in."""
    random = np.random.default_rng(0)
    text = "".join(random.choice([*"abcd_"], 3000))
    gold = Gold(alignment([("r", n, n + 1, phone.replace("_", "SIL")) for n, phone in enumerate(text)]))
    for count, size in ((1, 2500), (17_000, 2)):
        onset = random.integers(2980, size=count * size)
        offset = onset + random.integers(1, 14, len(onset))
        spoken = [text[start:end].replace("_", "") for start, end in zip(onset, offset, strict=True)]
        spellings = np.array(spoken, dtype=object).reshape(count, size)
        first, second = (spellings[:, side].ravel() for side in np.triu_indices(size, 1))
        distances = np.where(first + second == "", 1, cpdist(first, second, scorer=normalized_distance))
        classes = Classes(
            Fragments(("r",), onset * 0, onset * 1.0, offset * 1.0), np.arange(-5, count - 5).repeat(size)
        )
        assert score_classes(gold, classes)["ned"] == pytest.approx(distances.mean())


def held_phones(phones, spans, row):
    name, onset, offset = spans.ids[spans.recording[row]], spans.onset[row].round(3), spans.offset[row].round(3)

    def counts(start, end):
        held = min(end, offset) - max(start, onset)
        return np.round(held, 3) >= 0.03 if round(end - start, 3) >= 0.06 else held / (end - start) >= 0.5

    return [phone for phone in sorted(set(phones)) if phone[0] == name and counts(*phone[1:3])]


def slow_points(phones, pairs):
    speech = {phone for phone in phones if phone[3] not in ("SIL", "SPN")}
    covered, neds, first = set(), [], {}
    for row in range(len(pairs)):
        sides = [held_phones(phones, side, row) for side in (pairs.first, pairs.second)]
        covered |= speech & {*sides[0], *sides[1]}
        if all(sides):
            spoken = [[phone[3] for phone in side if phone[3] != "SIL"] for side in sides]
            neds.append(normalized_distance(*spoken) if any(spoken) else 1)
            first = dict.fromkeys(speech & {*sides[0], *sides[1]}, neds[-1]) | first
        yield {
            "pairs": row + 1,
            "score": pairs.score[row],
            "coverage": len(covered) / len(speech),
            "ned": np.mean(neds) if neds else None,
            "first_pair_ned": np.mean(list(first.values())) if first else None,
        }


@given(seed=seeds, trusted=st.integers(1, 40))
def test_the_curve_matches_a_walk_down_the_list(tmp_path_factory, seed, trusted):
    random = np.random.default_rng(seed)
    phones, words = random_gold(random)
    gold = Gold(alignment(phones), alignment(words))
    pairs = Pairs(*(random_fragments(random, 40, ("c", "no gold", "b", "a")) for _ in "12"), np.linspace(1, 0, 40))
    expected = list(slow_points(phones, pairs))

    scores = score_pairs(gold, pairs, trusted)
    curve = scores.pop("curve")
    assert {1, trusted, 40} <= {point["pairs"] for point in curve}
    assert curve == [pytest.approx(expected[point["pairs"] - 1]) for point in curve]
    assert scores.pop("first_pair_ned") == pytest.approx(expected[trusted - 1]["first_pair_ned"])

    path = tmp_path_factory.getbasetemp() / "pairs.class"
    write_classes(path, pairs[:trusted].as_classes())
    assert figures(scores) == pytest.approx(figures(score_classes(gold, read_classes(path))))

    for coverage in (0.01, expected[20]["coverage"], 1.0):
        point = next((point for point in expected if point["coverage"] >= coverage), None)
        assert at_coverage(gold, pairs, coverage) == (point and pytest.approx(point))


def test_figures_worked_by_hand():
    phones = [("r", n / 10, (n + 1) / 10, label) for n, label in enumerate(["a", "b", "SIL", "a", "b", "a", "c", "d"])]
    words = [("r", 0, 0.2, "ab"), ("r", 0.3, 0.5, "ab"), ("r", 0.5, 0.8, "acd")]
    spans = fragments(("r", 0, 0.22), ("r", 0.3, 0.5), ("r", 0.5, 0.7), ("r", 9, 10), ("elsewhere", 0, 1))
    classes = Classes(spans, np.zeros(5, dtype=np.int64))
    scores = score_classes(Gold(alignment(phones), alignment(words)), classes)
    assert scores["ned"] == pytest.approx(np.mean([a != b for a, b in combinations("bbc", 2)]) / 2)
    assert scores["coverage"] == 6 / 7
    assert scores["grouping"] == {"precision": 2 / 3, "recall": 1, "fscore": 0.8}
    assert scores["type"] == {"precision": 0.5, "recall": 0.5, "fscore": 0.5}
    assert scores["token"] == {"precision": 2 / 3, "recall": 2 / 3, "fscore": 2 / 3}
    assert scores["boundary"] == {"precision": 0.8, "recall": 0.8, "fscore": 0.8}
    assert score_classes(Gold(alignment(phones)), classes) == {k: scores[k] for k in ("ned", "coverage", "grouping")}


@pytest.mark.parametrize("phones", [[], [("r", 0, 1, "SIL")], [("r", 0, 1, "a")]])
@pytest.mark.parametrize("count", [0, 1])
def test_what_is_undefined_is_none(phones, count):
    spans = fragments(("r", 5, 6))[:count]
    scores = score_pairs(Gold(alignment(phones), alignment([])), Pairs(spans, spans, np.ones(count)), trusted=5)
    assert scores["ned"] is scores["first_pair_ned"] is scores["token"]["fscore"] is None
    assert len(json.loads(json.dumps(scores, allow_nan=False))["curve"]) == count


def test_scoring_loads_no_slow_library():
    code = (
        "import sys, gpu_utd.evaluation, gpu_utd.output.plots; print({'torch', 'numba', 'matplotlib'} & {*sys.modules})"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "set()"


def test_naming_worked_by_hand():
    said = ["Wá", "wa", "SIL", "ngo", "wa", "ngo"]
    gold = Gold(alignment([]), alignment([("r", n, n + 1, word) for n, word in enumerate(said)]))
    occurrences = {
        7: [("r", 0, 1), ("r", 0.1, 1), ("r", 1, 1.6), ("r", 3, 4)],  # wa: one token twice, 60% of another, and ngo
        8: [("r", 3, 4), ("r", 5, 5.59), ("r", 2, 3), ("elsewhere", 0, 1)],  # ngo, only once
    }
    terms = Classes(fragments(*occurrences[8], *occurrences[7]), np.repeat([8, 7], 4))
    assert naming(gold, terms, [1, 2]) == {
        "1": {"yield": 2 / 5, "precision": 2 / 4, "words": 1},
        "2": {"yield": 3 / 5, "precision": 3 / 8, "words": 1},
    }
    nothing = Classes(fragments(), np.arange(0))
    assert naming(gold, nothing, [1]) == {"1": {"yield": 0, "precision": None, "words": 0}}
    assert naming(Gold(alignment([]), alignment([])), terms, [1]) == {"1": {"yield": None, "precision": 0, "words": 0}}


@pytest.mark.parametrize("corpus", ["mboshi", "aishell"])
def test_naming_agrees_with_its_reference(data, corpus):
    reference, path = runpy.run_path(data / "naming.py"), data / "corpora" / corpus / "gold.wrd"
    gold = read_gold(path, path)
    terms = near_matches(gold, 1200, 6)
    spans, listed = terms.fragments, [[] for _ in range(1200)]
    for term, recording, onset, offset in zip(terms.label, spans.recording, spans.onset, spans.offset, strict=True):
        listed[term].append((spans.ids[recording], onset, offset))
    words = reference["Words"](path)
    for depth, ours in naming(gold, terms).items():
        theirs = reference["naming"](listed, words, int(depth))
        assert ours["words"] == theirs["words"] > 5
        assert [100 * ours["yield"], 100 * ours["precision"]] == pytest.approx([theirs["yield"], theirs["precision"]])
