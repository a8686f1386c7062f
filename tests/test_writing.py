"""Tables and class files that are written in blocks, against the same written a row at a time."""

import csv
import io
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd.output import tables
from gpu_utd.output.classes import encode_id, write_classes
from gpu_utd.output.tables import as_text, write_pairs, write_terms
from gpu_utd.records import Fragments, Pairs, Terms

names = st.text('aé =%"\t\r\n', min_size=1, max_size=3)
rows = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 9999), st.none() | names), max_size=9)


def as_table(titles, lines):
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows([titles.split(), *lines])
    return text.getvalue()


@given(names, rows, st.sampled_from([1, 2, 100]))
def test_blocks_give_the_same_text_as_rows(tmp_path_factory, name, rows, block):
    folder, ids = tmp_path_factory.mktemp("run"), ("one", name, "three")
    label, recording, start = np.array([row[:3] for row in rows], np.int64).reshape(-1, 3).T
    fragments, score = Fragments(ids, recording, start / 100, start / 100 + 0.25), 1 - start / 7000
    terms = Terms(fragments, label, tuple(row[3] for row in rows), score)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "BLOCK", block)
        write_pairs(folder / "pairs", Pairs(fragments, fragments[::-1], score))
        write_terms(folder / "terms", terms)
        write_classes(folder / "classes", terms)
    written = {path.name: path.read_bytes().decode() for path in folder.iterdir()}

    times = [(f"{row[2] / 100:.3f}", f"{row[2] / 100 + 0.25:.3f}") for row in rows]
    spans = [(as_text(ids[row[1]]), *time) for row, time in zip(rows, times, strict=True)]
    scores, numbers = [f"{each:.5f}" for each in score], range(len(rows))
    pairs = [(*spans[n], *spans[-1 - n], scores[n]) for n in numbers]
    assert written["pairs"] == as_table("file1 onset1 offset1 file2 onset2 offset2 score", pairs)
    occurrences = [(label[n], *spans[n], as_text(rows[n][3] or ""), scores[n]) for n in numbers]
    assert written["terms"] == as_table("term file onset offset speaker score", occurrences)
    lines = [" ".join([encode_id(ids[recording[n]]), *times[n]]) + "\n" for n in numbers]
    classes = groupby(sorted(numbers, key=label.__getitem__), label.__getitem__)
    assert written["classes"] == "".join(f"Class {key}\n{''.join(lines[n] for n in of)}\n" for key, of in classes)
