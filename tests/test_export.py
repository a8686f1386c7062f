"""A run folder read back, the ELAN and Praat files, and the dictionary."""

import json
import math
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from reviews import HEADER, contents, make_terms, table_of, tiers_of, write_run

from gpu_utd import export
from gpu_utd.errors import InputError, SettingError
from gpu_utd.output.folder import FORMAT, UNFINISHED, read_manifest
from gpu_utd.output.naming import Occurrence, name_terms
from gpu_utd.output.tables import (
    as_text,
    from_text,
    read_glosses,
    read_recordings,
    read_terms,
    write_lexicon,
    write_words,
)
from gpu_utd.output.transcripts import without_overlap
from gpu_utd.records import Fact, Gloss, Recording, Review

IDS = ("north/001", '=é <b>&"50% #1.v2', "quiet")
ROWS = [  # term, recording, onset, offset
    (0, 0, 0.5, 1.0),
    (0, 0, 1.0, 1.4),
    (0, 1, 0.25, 0.75),
    (1, 0, 1.5, 1.9),
    (1, 1, 2.5, 3.0),
    (1200, 0, 2.4, 2.6),
    (1200, 0, 2.0, 2.3),
]
GLOSSES = (Gloss(0, '<eau> & "pluie"', 0.7), Gloss(0, "mer", 0.2), Gloss(1200, "-ment", 0.5))


TERMS = make_terms(IDS, ROWS, ["@Ana", "@Ana", "Bo", "@Ana", "'Ofa", "@Ana", "@Ana"])
MAI = f"{HEADER}north/001\t0.5\t1\tmai\t\n"


@pytest.fixture
def run(tmp_path):
    recordings = []
    for id_, speaker in zip(IDS, ["@Ana", None, None], strict=True):
        (path := tmp_path / "my audio" / f"{id_}.wav").parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, (24_000, 2)), 8000, "PCM_24")
        recordings.append(Recording(id_, path, speaker, seconds=3.0))
    write_run(tmp_path / "run", recordings, TERMS, GLOSSES)
    return tmp_path / "run"


@given(st.text("'=+-@\t a"))
def test_from_text_undoes_as_text(text):
    assert from_text(as_text(text)) == text


def test_tables_are_read_back(run):
    recordings = read_recordings(run)
    terms = read_terms(run, recordings)
    assert [(each.id, each.speaker, each.seconds) for each in recordings[:2]] == [
        (IDS[0], "@Ana", 3),
        (IDS[1], None, 3),
    ]
    assert all(each.path.exists() for each in recordings)
    spans = terms.fragments
    assert list(zip(terms.label, spans.recording, spans.onset, spans.offset, strict=True)) == ROWS
    assert terms.speaker == TERMS.speaker
    assert terms.score == pytest.approx(TERMS.score, abs=1e-5)
    assert read_glosses(run) == GLOSSES


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (UNFINISHED, "", "is unfinished"),
        ("run.json", None, "it has no run.json"),
        ("run.json", json.dumps({"format": FORMAT + 1}), "upgrade it"),
        ("run.json", "{", "run.json is not as the run wrote it"),
        ("run.json", "[]", "run.json is not as the run wrote it"),
        ("terms.tsv", None, "cannot read .*terms.tsv"),
        ("terms.tsv", "", "terms.tsv is not as the run wrote it"),
        ("terms.tsv", "term;file\n", "no tab-separated column term"),
        ("terms.tsv", "term\tfile\tonset\toffset\tspeaker\tscore\n0\tx\t1\t2\t\t1\n", "not in recordings.tsv: x"),
        ("recordings.tsv", "id\tpath\tseconds\tspeaker\n../../x\t/x.wav\t1\t\n", "lead out of the folder"),
    ],
)
def test_a_damaged_run_is_refused_in_one_line(run, name, text, message):
    (run / name).unlink() if text is None else (run / name).write_text(text)
    with pytest.raises(InputError, match=message) as error:
        export(run)
    assert "\n" not in str(error.value)
    assert not (run / "elan").exists()


def test_a_missing_or_busy_folder_is_refused(run):
    with pytest.raises(InputError, match="not found"):
        read_manifest(run / "nowhere")
    with FileLock(run / ".lock"), pytest.raises(InputError, match="another run is writing"):
        export(run)


def test_the_lexicon_has_a_row_for_each_term(tmp_path):
    naming = name_terms(TERMS, [Fact(IDS[0], 1.5, 1.9, "=mai", gloss="eau")])
    write_lexicon(path := tmp_path / "lexicon.tsv", TERMS, GLOSSES[1:], naming)
    assert path.read_text().splitlines() == [
        "term\ttranscription\tgloss\toccurrences\tspeakers\tseconds",
        "0\t\tmer\t3\t2\t1.400",
        "1\t'=mai\teau\t2\t2\t0.900",
        "1200\t\t'-ment\t2\t1\t0.500",
    ]


def test_each_speaker_has_one_tier_of_terms(run):
    result = export(run)
    assert (len(result.elan), len(result.praat), result.warnings) == (3, 3, ())
    water = GLOSSES[0].gloss
    assert tiers_of(run, IDS[0]) == {
        "terms": [(0.5, 1.0, "0"), (1.0, 1.4, "0"), (1.5, 1.9, "1"), (2.0, 2.3, "1200"), (2.4, 2.6, "1200")],
        "glosses": [(0.5, 1.0, water), (1.0, 1.4, water), (2.0, 2.3, "-ment"), (2.4, 2.6, "-ment")],
    }
    assert tiers_of(run, IDS[1]) == {
        "terms@'Ofa": [(2.5, 3.0, "1")],
        "terms@Bo": [(0.25, 0.75, "0")],
        "glosses@Bo": [(0.25, 0.75, water)],
    }
    assert tiers_of(run, IDS[2]) == {"terms": []}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 10), st.sampled_from(["", "a", "b"])), max_size=12))
def test_a_tier_has_no_overlap_and_loses_no_stated_name(spans):
    given = [Occurrence(0, start, start + length, 0, name, stated=bool(name)) for start, length, name in spans]
    kept = without_overlap(given)
    edges = [edge for each in kept for edge in (each.start, each.end)]
    assert edges == sorted(edges) and all(each.start < each.end for each in kept)
    for each in given:
        over = [other for other in kept if other.start < each.end and each.start < other.end]
        assert over and any(each.name in other.name for other in over)


def test_words_are_exported_with_their_terms_names_and_named_terms_alone(run):
    write_words(run / "words.tsv", make_terms(IDS, [(7, 0, 0.1, 0.5), (0, 0, 0.5, 1.0), (0, 0, 1.0, 1.4)]))
    (run / "review.tsv").write_text(f"{MAI}north/001\t1\t1.4\tmai\tno\n")
    export(run)
    assert tiers_of(run, IDS[0])["words"] == [(0.1, 0.5, "7"), (0.5, 1.0, "mai"), (1.0, 1.4, "0")]
    export(run, named=True)
    assert tiers_of(run, IDS[0]) == {"terms": [(0.5, 1.0, "mai")], "glosses": [(0.5, 1.0, GLOSSES[0].gloss)]}


def test_the_dictionary_has_each_word_once_with_examples_cut_from_the_originals(run):
    facts = [(IDS[0], 1.0, 1.4, "mai"), (IDS[1], 2.5, 3.0, "mai"), (IDS[2], 1.0, 1.25, "Mai", True, True, False, "=y")]
    facts += [(IDS[0], 2.0, 2.3, "../a:b"), (IDS[0], 0.5, 1.0, "mai", False)]
    assert (
        export(run, review=Review(tuple(Fact(*fact) for fact in facts)), language="mdw", gloss_language="fr").words == 3
    )
    odd, capital, mai = table_of(run / "dictionary.tsv")
    assert (mai["transcription"], mai["occurrences"], mai["speakers"]) == ("mai", "4", "'@Ana|Bo|'Ofa")
    assert (capital["gloss"], capital["file"], capital["onset"], odd["guesses"]) == ("'=y", "quiet", "1.000", "'-ment")
    assert len({path.name.lower() for path in (run / "examples").glob("*.wav")}) == 3 + 1 + 2
    example, rate = soundfile.read(run / mai["example"])
    assert rate == 8000
    assert np.array_equal(example, soundfile.read(run.parent / "my audio/north/001.wav")[0][8000:11200])
    lift = ElementTree.parse(run / "dictionary.lift").getroot()
    assert [text.text for text in lift.iterfind("entry/lexical-unit/form[@lang='mdw']/text")] == [
        "../a:b",
        "Mai",
        "mai",
    ]
    assert [text.text for text in lift.iterfind("entry/sense/gloss[@lang='fr']/text")] == [
        "-ment",
        "=y",
        GLOSSES[0].gloss,
    ]
    assert ["guess" in text.text for text in lift.iterfind("entry/note/form/text")] == [True, False, True]
    assert {run / media.get("href") for media in lift.iter("media")} == set((run / "examples").glob("*.wav"))
    export(run, review=Review((Fact(*facts[2]),)))
    assert [path.name for path in (run / "examples").glob("*.wav")] == ["Mai_1.wav"]
    with pytest.raises(SettingError, match="language is Mboshi!"):
        export(run, language="Mboshi!")


@pytest.mark.parametrize("gone", ["elan", "dictionary.tsv"])
def test_an_export_without_a_review_erases_no_words(run, gone):
    (review := run / "review.tsv").write_text(MAI)
    export(run)
    review.unlink()
    (run / gone).rename(run.parent / gone)
    before = contents(run)
    with pytest.raises(InputError, match="holds no review, and exporting would erase"):
        export(run, overwrite=True)
    assert contents(run) == before


def test_a_recording_that_was_trimmed_gets_no_old_times(run):
    soundfile.write(run.parent / "my audio/north/001.wav", np.zeros(20_000), 8000)
    (run / "review.tsv").write_text(MAI)
    exported = export(run)
    assert exported.warnings[0].endswith("run again: north/001")
    assert not list(run.glob("*/north/001.*"))
    assert [row["occurrences"] for row in table_of(run / "dictionary.tsv")] == ["1"]


@pytest.mark.parametrize("id_", IDS)
def test_an_elan_file_is_linked_and_consistent(run, id_):
    (link := run.parent / "deeper" / "down").parent.mkdir()
    link.symlink_to(run)
    export(link)
    path = run / "elan" / f"{id_}.eaf"
    document = ElementTree.parse(path).getroot()
    media, audio = document.find("HEADER/MEDIA_DESCRIPTOR").attrib, run.parent / "my audio" / f"{id_}.wav"
    assert (media["MEDIA_URL"], media["MIME_TYPE"]) == (f"file://{audio}", "audio/x-wav")
    assert (path.parent / media["RELATIVE_MEDIA_URL"]).samefile(audio)
    times = [int(slot.get("TIME_VALUE")) for slot in document.iter("TIME_SLOT")]
    assert times == sorted(times)
    ids = [int(node.get("ANNOTATION_ID")[1:]) for node in document.iterfind(".//*[@ANNOTATION_ID]")]
    assert len(set(ids)) == len(ids) == max(ids, default=0)
    assert document.find("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']").text == str(len(ids))  # ELAN counts on


@pytest.mark.skipif(not shutil.which("praat"), reason="Praat is not installed")
@pytest.mark.parametrize("typed", [*IDS[:2], ""])
def test_praat_opens_a_grid_with_its_sound_after_both_have_moved(run, tmp_path, typed):
    export(run)
    (moved := tmp_path / "moved").mkdir()
    for folder in (run, tmp_path / "my audio"):
        folder.rename(moved / folder.name)
    script = moved / "run" / "praat" / "open.praat"
    asking = 'selectObject: grid\ntext$ = Get label of interval: 2, 2\nwriteInfoLine: object[sound].xmax, " ", text$'
    chosen = f'"{script.parent / IDS[0]}.TextGrid"'  # there is no screen to choose or view on
    script.write_text(re.sub(r"chooseReadFile\$ \(.*?\)", chosen, script.read_text()).replace("View & Edit", asking))
    env = {**os.environ, "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    result = subprocess.run(["praat", "--run", script, typed], capture_output=True, text=True, env=env)
    assert result.stdout.strip() == f"3 {0 if typed == IDS[1] else GLOSSES[0].gloss}", result.stderr


def test_the_review_in_the_run_folder_is_used(run):
    rows = 'north/001\t.5\t1\t\'-ŋɔ́ <&>\x0b"x"\t\nnorth/001\t1.5\t1.9\t\tno\nnorth/001\t2.4\t2.6\t\tno\n'
    (run / "review (1).tsv").write_text(f"{HEADER}{rows}north/001\t2.7\t2.9\tbeside\t\n", encoding="utf-8")
    result = export(run)
    assert [label for *_, label in tiers_of(run, IDS[0])["terms"]] == [*['-ŋɔ́ <&> "x"'] * 2, "1200", "beside"]
    assert result.summary()[0].endswith("review (1).tsv: 1 named term, 2 rejected occurrences")
    (run / "review.csv").write_text(HEADER)
    with pytest.raises(InputError, match="several reviews"):
        export(run)
    assert export(run, review=run / "review.csv").transcribed == 0
    assert tiers_of(run, IDS[0])["terms"][0] == (0.5, 1.0, "0")


def test_edited_files_are_kept_unless_overwritten_and_other_files_always(run):
    (run / "elan").mkdir()
    (own := run / "elan" / "quiet.eaf").write_text("a year of work")
    audio = contents(run.parent / "my audio")
    export(run)
    edited = [run / "elan" / f"{IDS[0]}.eaf", run / "praat" / f"{IDS[0]}.TextGrid"]
    for path in edited:
        path.write_text(path.read_text().replace("-ment", "corrected"))
    (run / "review.tsv").write_text(MAI)
    for _ in range(2):
        result = export(run)
        assert all("corrected" in path.read_text() for path in edited)
        assert "kept 2 files edited" in result.warnings[0]
        assert result.elan == (run / "elan" / f"{IDS[1]}.eaf",)
        assert tiers_of(run, IDS[1])["terms@Bo"][0][2] == "mai"
    (warning,) = export(run, overwrite=True).warnings
    assert tiers_of(run, IDS[0])["terms"][0][2] == "mai"
    assert "kept 1 file that export did not write" in warning
    assert own.read_text() == "a year of work"
    assert contents(run.parent / "my audio") == audio


def test_an_interrupted_export_leaves_whole_files_and_can_be_repeated(run, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_the_disk(path, content):
        write_bytes(path, content[:20] if "quiet" in path.name else content)
        if "quiet" in path.name:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_the_disk)
        export(run)
    assert not list((run / "elan").glob("*quiet*"))
    (run / "review.tsv").write_text(MAI)
    assert export(run).warnings == ()
    assert tiers_of(run, IDS[0])["terms"][0][2] == "mai"


def test_a_new_run_clears_only_the_untouched_files_of_the_old(run):
    export(run)
    (edited := run / "praat" / "quiet.TextGrid").write_text("edited")
    lost = Recording("new", run / "gone.MTS", seconds=math.pi)
    write_run(run, [lost], make_terms(["new"], []), ())
    (warning,) = export(run).warnings
    assert "gone.MTS" in warning
    assert 'MIME_TYPE="video/*"' in (run / "elan" / "new.eaf").read_text()
    assert [path.name for path in run.rglob("*.eaf")] == ["new.eaf"]
    assert sorted(run.rglob("*.TextGrid")) == [run / "praat" / "new.TextGrid", edited]
    assert not any(b"north/001" in content for content in contents(run).values())
    write_run(run, [replace(lost, id="quiet")], make_terms(["quiet"], []), ())
    assert edited in export(run, overwrite=True).praat  # it is still known as one of ours


def test_audio_whose_name_no_link_can_hold_is_named(run):
    table = run / "recordings.tsv"
    table.write_text(table.read_text(encoding="utf-8").replace("my audio", "my\x1baudio"), encoding="utf-8")
    assert any("cannot link" in warning and "my\\x1baudio" in warning for warning in export(run).warnings)
