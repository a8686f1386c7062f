"""A review in each of its forms, laid over terms, and carried from run to run."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from builders import DEMO_AUDIO, folder_of, noise
from hypothesis import given
from hypothesis import strategies as st
from reviews import (
    HEADER,
    SPREADSHEET_FACTS,
    SPREADSHEETS,
    WRONG_TABLES,
    format_1_project,
    make_terms,
    table_of,
    tiers_of,
    write_run,
)

from gpu_utd import Settings, discover, export
from gpu_utd.cli.main import main
from gpu_utd.errors import InputError
from gpu_utd.output.known import gather, keep, spoken_span
from gpu_utd.output.naming import name_terms
from gpu_utd.output.review import read_review, review_text
from gpu_utd.output.tables import read_recordings
from gpu_utd.records import Fact, Recording, Review
from gpu_utd.settings import Grid

texts = st.text("'=-\"aŋ,;?", max_size=3)
facts = st.builds(
    lambda file, start, *said: Fact(file, start / 1000, (start + 250) / 1000, *said),
    *(texts.filter(bool), st.integers(0, 10**7), texts, st.booleans(), st.booleans(), st.booleans(), texts),
    st.sampled_from([None, 12.5]),
)


@given(st.lists(facts, max_size=4, unique_by=lambda fact: fact.onset))
def test_a_table_gives_back_its_facts(tmp_path_factory, facts):
    (path := tmp_path_factory.getbasetemp() / "review.tsv").write_bytes(review_text(facts, "v_a_1_b").encode())
    assert read_review(path, {}) == (Review(tuple(facts), version="v_a_1_b" if facts else ""), False)


@pytest.mark.parametrize("content", SPREADSHEETS)
def test_a_review_reads_the_same_after_a_spreadsheet(tmp_path, content):
    (path := tmp_path / "review.csv").write_bytes(content)
    assert read_review(path, {})[0].facts == SPREADSHEET_FACTS


@pytest.mark.parametrize(("content", "message"), WRONG_TABLES)
def test_a_wrong_review_is_refused(tmp_path, content, message):
    (path := tmp_path / "review.tsv").write_bytes(content)
    with pytest.raises(InputError, match=re.escape(message)):
        read_review(path, {})


def names_under(*facts):
    """Term 0 has eight occurrences, at 0 to 7 s, and term 1 has two, at 10 and 11 s. Each lasts 0.4 s."""
    terms = make_terms("a", [(int(at >= 10), 0, at, at + 0.4) for at in [*range(8), 10, 11]])
    naming = name_terms(terms, [Fact("a", *fact) for fact in facts])
    return "".join("-" if each is None else each.name or "." for each in naming.occurrences)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ([(0.05, 0.45, "w")], "wwwwwwww.."),
        ([(0, 0.4, "w"), (1, 1.4, "w", False), (10, 10.4, "w", False), (11, 11.4, "", False)], "w-wwwwww.-"),
        ([(0, 0.4, "w"), (1, 1.4, "w"), (2, 2.4, "v")], "wwvwwwww.."),
        ([(0, 0.4, "w", True, True, True)], "w........."),  # split off
        ([(0, 0.4, "w", True, False), (10, 10.4, "w")], "w.......ww"),  # one that nobody heard names no large term
        ([(0, 0.4, "w", True, False), (1, 1.4, "w", True, False)], "wwwwwwww.."),
        ([(0, 1.0, "w")], "w........."),  # the term is only part of this word
        ([(20, 20.4, "w")], "..........w"),
        ([(0.9, 3.5, "", False), (2, 2.4, "w", True, True, True)], ".-w-......"),
        ([(10, 10.4, "w", False), (11, 11.4, "w")], "........-w"),
        ([(10, 10.4, "w", False)], ".........."),
        ([(0, 0.4, "w"), (0, 0.4, "w", False)], ".........."),
    ],
)
def test_terms_take_the_names_and_rejections_that_they_lie_on(facts, expected):
    assert names_under(*facts) == expected


def stated(run):
    """The named and rejected stretches of a run's review."""
    return {(row["file"], row["onset"], row["transcription"], row["verdict"]) for row in table_of(run / "review.tsv")}


FORMAT_1_FACTS = {
    ("voice_a_05", "0.130", "ˈlaɪthaʊs", "yes"),
    ("voice_a_02", "0.130", "ˈlaɪthaʊs", "no"),
    ("voice_a_01", "0.130", "ˈlaɪthaʊs", "yes"),
    ("voice_a_02", "1.970", "", "no"),
    ("voice_a_02", "1.170", "'-ŋɔ́", "yes"),
    ("voice_a_07", "0.890", "'-ŋɔ́", "yes"),
}


def labels(run, id_):
    return {label for *_, label in tiers_of(run, id_)["terms"] if not label.isdigit()}


def test_a_format_1_run_exports_its_review_wherever_it_has_moved(tmp_path):
    exported = export(run := format_1_project(tmp_path))
    assert (exported.transcribed, exported.rejected, exported.warnings) == (2, 2, ())
    assert (0.13, 0.33, "ˈlaɪthaʊs") in tiers_of(run, "voice_a_01")["terms"]
    assert labels(run, "voice_a_02") == {"-ŋɔ́"}


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("Total\t3\t2\t1\n\t\t\t1\nto do\n", None),
        ("\t99\ta\t\n", "has no term '99'"),
        ("\t0\t\t4\n", "rejected is '4'; .* 1 to 3"),
        ("\t0\tb\t\n", "term 0 is 'b' here and 'ˈlaɪthaʊs' above"),
    ],
)
def test_rows_added_to_a_format_1_review(tmp_path, rows, problem):
    run = format_1_project(tmp_path)
    with (run / "review.tsv").open("a") as table:
        table.write(rows)
    if problem:
        with pytest.raises(InputError, match=problem):
            export(run)
    else:
        assert export(run).rejected == 2


def test_a_review_outlives_its_runs(tmp_path, monkeypatch, capsys):
    first, saved = format_1_project(tmp_path), tmp_path / "downloaded.tsv"
    shutil.copy(first / "review.tsv", saved)
    monkeypatch.chdir(tmp_path)
    export(first)
    folder_of(tmp_path / "fieldwork", 9)
    assert main(["corpus.root=fieldwork", "out=runs/first", "overwrite=true"]) == 0
    assert "the sound in examples/; export again" in capsys.readouterr().err
    assert stated(first) == FORMAT_1_FACTS
    assert [path.read_bytes() for path in first.glob("kept/review-*")] == [saved.read_bytes()]
    for review in (None, saved):
        export(first, review=review)
        assert labels(first, "voice_a_07") == {"-ŋɔ́"}

    # With other settings, one recording withdrawn and another trimmed.
    (withdrawn := tmp_path / "fieldwork/voice_a_07.wav").rename("away.wav")
    samples, rate = soundfile.read(trimmed := tmp_path / "fieldwork/voice_a_01.wav")
    soundfile.write(trimmed, samples[4000:], rate)
    second = (run := discover("fieldwork", Settings(segments=Grid(stride=5)), out="runs/second", reuse=first)).folder
    assert [re.sub(".*that ", "", each) for each in run.corpus.warnings if "review's rows" in each] == [
        "are not in the run: voice_a_07",
        "have changed in length: voice_a_01",
    ]
    assert stated(second) == FORMAT_1_FACTS
    page = (second / "report.html").read_text(encoding="utf-8")
    assert "ˈlaɪthaʊs" in page and "voice_a_07" not in page and str(tmp_path) not in page
    assert [row["transcription"] for row in table_of(export(second).folder / "dictionary.tsv")] == ["'-ŋɔ́", "ˈlaɪthaʊs"]

    # A page saves only what it holds, and the rest comes back with its recording.
    lines = (second / "review.tsv").read_text(encoding="utf-8").splitlines(keepends=True)
    (second / "review.tsv").write_text("".join(line for line in lines if "_07" not in line), encoding="utf-8")
    shutil.move("away.wav", withdrawn)
    keep(second, gather(None, read_recordings(first), [second]), read_recordings(first))
    assert stated(second) == FORMAT_1_FACTS


def test_another_review_sets_the_folders_own_aside(tmp_path):
    recordings = [Recording("north/001", tmp_path / "north/001.wav", seconds=3.0)]
    (own := tmp_path / "review (2).tsv").write_text(text := f"{HEADER}1\t1\t2\tmine\t\n")
    assert keep(tmp_path, gather(None, recordings, [tmp_path]), recordings)[1] == []
    assert own.read_text() == text
    (other := tmp_path / "words.txt").write_text("001.wav 1 2 theirs\n")
    known, (warning,) = keep(tmp_path, gather(other, recordings, [tmp_path]), recordings)
    assert known.review.facts == (Fact("north/001", 1, 2, "theirs", file_seconds=3.0),)
    (copy,) = tmp_path.glob("kept/review-*")
    assert copy.read_text() == text and copy.name in warning
    assert [path.name for path in tmp_path.glob("review*")] == ["review.tsv"]


def test_a_table_without_lengths_is_about_the_recordings_of_its_run(tmp_path):
    recordings = [Recording(id_, tmp_path / f"{id_}.wav", seconds=3.0) for id_ in "ab"]
    write_run(tmp_path, recordings, terms := make_terms("ab", []))
    (tmp_path / "review.tsv").write_text(f"{HEADER}a\t1\t2\tmai\t\nb\t1\t2\tke\t\n")
    recordings[0] = replace(recordings[0], seconds=2.5)
    for _ in range(2):
        known, _ = keep(tmp_path, gather(None, recordings, [tmp_path]), recordings)
        assert [fact.file for fact in known.review.facts] == ["b"] and "changed in length: a" in known.warnings[0]
        write_run(tmp_path, recordings, terms)


def test_exported_tiers_are_a_review(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", noise(3), 16000)
    recordings = [Recording("a", path, seconds=3.0)]
    write_run(run := tmp_path / "run", recordings, make_terms("a", [(0, 0, 0.5, 1), (1, 0, 1, 1.5), (0, 0, 2, 2.5)]))
    export(run, review=Review((Fact("a", 0.5, 1, "mai"),)))
    for tiers in (run / "elan", run / "praat/a.TextGrid"):
        assert gather(tiers, recordings, []).review.facts == (Fact("a", 0.5, 1, "mai"), Fact("a", 2, 2.5, "mai"))


@pytest.mark.parametrize("room", [0, 0.002, 0.03])
def test_a_word_is_found_between_silences_and_after_a_click(room):
    samples = noise(2.5) * room / 0.05
    samples[1600:1700] += 0.9
    for start, end in ((16000, 19200), (20800, 24000)):  # with a closure between
        samples[start:end] += 6 * noise(0.2, 1)
    assert spoken_span(samples) == pytest.approx((1.0, 1.5), abs=0.011)
    assert spoken_span(samples[16000:24000]) == (0.0, 0.5)


def test_recordings_of_one_word_join_the_run_and_stay(tmp_path):
    field, samples = folder_of(tmp_path / "field", 4), soundfile.read(DEMO_AUDIO[0])[0]
    word = np.pad(samples[24000:32000], 8000)
    for number, name in enumerate(("mai.wav", "mai (2).flac", "ma2.wav", "ŋá ke/1.wav")):
        (path := tmp_path / "words" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.pad(samples[8000 * number :][:8000], 8000 * (number > 0)), 16000)
    soundfile.write(tmp_path / "words/quiet.wav", 0 * word, 16000)
    run = discover(field, out=tmp_path / "run", review=tmp_path / "words")
    assert any("quiet.wav is silent" in warning for warning in run.corpus.warnings)
    rows = table_of(run.folder / "review.tsv")
    assert {row["file"]: row["transcription"] for row in rows} == {
        "words/mai": "mai",
        "words/mai (2)": "mai",
        "words/ma2": "ma2",
        "words/ŋá ke/1": "ŋá ke",
    }
    assert all(0.5 <= float(row["onset"]) < float(row["offset"]) <= 1.0 for row in rows if row["file"] != "words/mai")
    own = [each for each in run.corpus.recordings if not each.id.startswith("words/")]
    first, again = (gather(given, own, [run.folder]).review.recordings for given in (tmp_path / "words", None))
    assert len(first) == 4 and repr(again) == repr(first)  # or the next run could not reuse this one's stages
    assert export(run.folder).words == 3
