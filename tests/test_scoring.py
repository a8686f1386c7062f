"""`evaluate`, `compare` and `submission`, and the measures of an embedding."""

import csv
import json
import shutil
from itertools import combinations

import numpy as np
import pytest
import torch
from builders import part_of_demo, speech_of
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from gpu_utd import Settings, Source, UtdError, compare, discover, evaluate
from gpu_utd.cli.main import main
from gpu_utd.corpus import gold_of
from gpu_utd.errors import UtdWarning
from gpu_utd.evaluation import at_coverage
from gpu_utd.evaluation.classes import read_found
from gpu_utd.evaluation.embedding import discrimination, word_tokens
from gpu_utd.records import Alignment, Fragments, Gold
from gpu_utd.settings import Gaussian

PAIRS = """file1 onset1 offset1 file2 onset2 offset2 score
a_b 1 1.5 '=c 2 2.5 0.9
d 3 3.5 a_b 4 4.5 0.5
""".replace(" ", "\t").replace("_", " ")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("scoring")


@pytest.fixture(scope="module")
def run(home):
    return discover(part_of_demo(home / "corpus", 10), Settings(segment=True, device="cpu"), out=home / "runs/0,k=8")


@pytest.fixture
def drawn(monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda self, *_, **__: figures.append(self))
    return figures


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_runs_own_files_score_as_the_run_did(run, home):
    for name in ("terms.tsv", "terms.class", "words.tsv", "words.class"):
        assert evaluate(home / "corpus", run.folder / name) == run.metrics[name[:5]]
    ours, theirs = evaluate(home / "corpus", run.folder / "pairs.tsv"), run.metrics["pairs"]
    assert ours["curve"] == [pytest.approx(point, abs=1e-5) for point in theirs["curve"]]
    assert {**ours, "curve": None} == {**theirs, "curve": None}


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "My system\n"
        + PAIRS.replace("\t", ";")
        .replace(".", ",")
        .title()
        .replace("A B", "a b")
        .replace("'=C", "=c")
        .replace("D", "d"),
        "".join(line.rpartition("\t")[0].replace("\t", ",") + "\r\n" for line in PAIRS.splitlines()),
    ],
)
def test_tables_of_pairs_as_people_save_them(text, tmp_path):
    (tmp_path / "x").write_text(text)
    pairs = read_found(tmp_path / "x")
    sides = [[side.ids[number] for number in side.recording] for side in (pairs.first, pairs.second)]
    assert sides == [["a b", "d"], ["=c", "a b"]]
    assert pairs.second.offset.tolist() == [2.5, 4.5]


def test_scores_and_numbers_give_the_order_and_a_bad_row_is_named(tmp_path):
    (path := tmp_path / "x").write_text("term file onset offset\n10 a 0 1\n9 a 1 2\n10 a 2 3\n")
    assert read_found(path).label.tolist() == [1, 0, 1]
    path.write_text(PAIRS.replace("0.9", "0.1"))
    with pytest.warns(UtdWarning, match="not in order"):
        assert read_found(path).first.onset.tolist() == [3, 1]
    path.write_text(PAIRS + "Total\t4\t5\t\t6\t7\t1.4\n")
    with pytest.raises(UtdError, match="line 4: the row has no file2"):
        read_found(path)
    for wrong in ("4.5\tnan", "4.5\thigh", "4.5", "x\t0.5", "3\t0.5", "4.5\t0\t5"):
        path.write_text(PAIRS.replace("4.5\t0.5", wrong))
        with pytest.raises(UtdError, match="x, line 3: "):
            read_found(path)


def test_no_evaluation_overwrites_another(run, home, tmp_path):
    (tmp_path / "metrics.json").write_text('{"classes": {"ned": 0.5}}')
    scores = []
    for name in ("pairs.class", "terms.class", "terms.class"):
        shutil.copy(run.folder / name, tmp_path / "found")
        scores.append(evaluate(home / "corpus", tmp_path / "found", out=tmp_path))
    name = f"{tmp_path.name}/found"
    kept = {"earlier": {"ned": 0.5}, name: scores[0], f"{name} (2)": scores[1]}
    assert metrics(tmp_path) == {"classes": scores[1], "evaluated": kept}


def test_an_embedding_scores_alone_as_it_does_in_a_run(run, home, tmp_path):
    shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("cache"))
    assert evaluate(home / "corpus", settings=Settings(device="cpu")) == run.metrics["embedding"]
    worse = evaluate(home / "corpus", settings=Settings(embedding=Gaussian(1, 0.01, 0)), out=tmp_path / "run")
    assert 0 < worse["query_map"] < run.metrics["embedding"]["query_map"]
    name = "embedding.rows=1 embedding.spread=0.01 embedding.growth=0"
    assert metrics(tmp_path / "run") == metrics(run.folder) | {"evaluated": {name: worse}}


def slow_precision(scored):
    hits = [score for score, right in scored if right]
    shares = [np.mean([right for score, right in scored if score >= hit]) for hit in hits]
    return np.mean(shares) if hits else None


@given(seed=st.integers(0, 2**16), count=st.integers(0, 14), levels=st.sampled_from([1, 3, 1000]))
def test_average_precisions_match_their_definitions(seed, count, levels):
    random = np.random.default_rng(seed)
    word, speaker, half = (
        random.integers(4, size=count),
        random.integers(2, size=count),
        random.integers(levels, size=(count, count)),
    )
    similarity = half + half.T
    pairs = {(i, j): (similarity[i, j], word[i] == word[j]) for i, j in combinations(range(count), 2)}
    queries = [slow_precision([scored for pair, scored in pairs.items() if query in pair]) for query in range(count)]
    answered = [each for each in queries if each is not None]
    across = [scored for (i, j), scored in pairs.items() if speaker[i] != speaker[j]]
    scores = discrimination(similarity, word, speaker)
    expected = {"overall": slow_precision([*pairs.values()]), "across_speakers": slow_precision(across)}
    assert scores["same_different"] == pytest.approx(expected)
    assert scores["query_map"] == (pytest.approx(np.mean(answered)) if answered else None)


def test_tokens_are_the_repeated_words_that_lie_in_a_stretch():
    stretches = speech_of([60, 150, 70]).stretches  # r from 0 s, r from 1 s, s from 0 s
    rows = [
        (0, 0.1, 0.4, "Wá"), (0, 0.4, 0.7, "wa"), (0, 0.99, 1.3, "wa"), (0, 1.3, 1.4, "wa"), (0, 1.4, 2.45, "wa"),
        (1, 0, 0.3, "once"), (1, 0.3, 0.7, "wa"), (2, 0, 0.3, "wa"), (2, 0.3, 0.6, "once"),
    ]  # fmt: skip
    *columns, labels = zip(*rows, strict=True)
    words = Alignment(Fragments(("r", "s", "no audio"), *map(np.array, columns)), labels)
    spans, word, _ = word_tokens(Gold(words, words), stretches, ("r", "s"))
    assert torch.equal(spans.start, stretches.start + torch.tensor([10, 0, 30]))
    assert spans.length.tolist() == [30, 30, 40]
    assert len({*word}) == 1


def test_compare_takes_runs_and_files_whatever_their_names(run, home, tmp_path, drawn):
    other = shutil.copy(run.folder / "terms.class", tmp_path / "=$\\x$")
    assert main(["compare", f"runs={run.folder},{other}", f"out={tmp_path}"]) == 0
    with (tmp_path / "comparison.tsv").open() as file:
        ours, theirs = csv.DictReader(file, delimiter="\t")
    assert [ours["system"], theirs["system"]] == ["0,k=8", "'=$\\x$"]
    assert ours["terms_ned"] == f"{100 * run.metrics['terms']['ned']:.1f}"
    assert (theirs["ned"], theirs["yield"], theirs["ned_at_50"]) == (ours["terms_ned"], ours["yield"], "")
    exact = at_coverage(gold_of(Source(str(home / "corpus"))), run.pairs, 0.5)["ned"]
    assert float(ours["ned_at_50"]) == pytest.approx(100 * exact, abs=1)
    drawn[0].draw_without_rendering()
    assert [text.get_text().strip() for text in drawn[0].legends[0].get_texts()] == ["0,k=8", "=$\\x$"]
    with pytest.raises(UtdError, match="needs gold"):
        compare([other])


def test_runs_that_differ_in_delta_make_one_line_beside_the_published_points(run, tmp_path, drawn):
    manifest, curve = json.loads((run.folder / "run.json").read_text()), run.metrics["pairs"]["curve"]
    manifest["config"]["corpus"]["layout"] = "mandarin"
    for number, (delta, end) in enumerate([(3, 40), (1, 20)], start=9):
        (folder := tmp_path / f"{number},a=b,delta={delta}").mkdir()
        manifest["config"]["method"] = {"name": "paper", "delta": delta}
        (folder / "run.json").write_text(json.dumps(manifest))
        (folder / "metrics.json").write_text(json.dumps({"pairs": {**curve[end], "curve": curve[: end + 1]}}))
    assert [row["system"][:2] for row in compare([tmp_path], out=tmp_path)] == ["9,", "10"]
    line, _, published = drawn[0].axes[0].lines
    assert line.get_ydata().tolist() == [100 * curve[end]["ned"] for end in (20, 40)]
    assert published.get_xydata().round(1).tolist() == [[17.8, 20.9], [36.8, 29.8]]
    assert drawn[0].legends[0].get_texts()[0].get_text() == " a=b, δ from 1 to 3"


def test_a_submission_is_read_by_the_benchmarks_reader(run, tmp_path, capsys):
    (tmp_path / "english.txt").touch()
    command = ["submission", f"english={run.folder}", "classes=words", f"out={tmp_path}"]
    assert [main(command), main(command), main([*command, "overwrite=true"])] == [0, 1, 0]
    assert "overwrite=true" in capsys.readouterr().err
    found = pytest.importorskip("tde.readers.disc_reader").Disc(tmp_path / "english.txt")
    assert len(found.intervals) == len(run.words.label)
    assert json.loads((run.folder / "run.json").read_text())["versions"]["numpy"] == np.__version__
