"""A run folder read back, the review table, and the ELAN and Praat files."""

import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd.corpus.elan import read_elan
from gpu_utd.corpus.recordings import Names
from gpu_utd.corpus.tiers import read_textgrid
from gpu_utd.errors import InputError
from gpu_utd.output.export import export
from gpu_utd.output.export.layers import Annotation, in_layers
from gpu_utd.output.export.review import Review, read_review
from gpu_utd.output.folder import FORMAT, UNFINISHED
from gpu_utd.output.report.identity import run_name
from gpu_utd.output.stored import from_text, read_glosses, read_manifest, read_recordings, read_terms
from gpu_utd.output.tables import as_text, decimals, fragment_columns, write_recordings, write_table
from gpu_utd.records import Fragments, Gloss, Recording, Terms

IDS = ("north/001", '=é <b>&"50% #1.v2', "quiet")
ROWS = [  # term, recording, onset, offset
    (0, 0, 0.5, 1.0),
    (0, 0, 1.0, 1.4),
    (0, 1, 0.25, 0.75),
    (1, 0, 0.8, 1.2),
    (1, 1, 2.5, 3.0),
    (1200, 0, 0.9, 1.1),
    (1200, 0, 2.0, 2.3),
]
GLOSSES = (Gloss(0, '<eau> & "pluie"', 0.7), Gloss(0, "mer", 0.2), Gloss(1200, "-ment", 0.5))


def make_terms(ids, rows, speakers=None):
    label, recording, onset, offset = np.array(rows, dtype=float).reshape(-1, 4).T
    fragments = Fragments(tuple(ids), recording.astype(np.int64), onset, offset)
    score = np.linspace(0.9, 0.5, len(rows))
    return Terms(fragments, label.astype(np.int64), tuple(speakers or [None] * len(rows)), score)


def write_run(folder, recordings, terms, glosses):
    write_recordings(folder / "recordings.tsv", recordings)
    speakers = [as_text(name or "") for name in terms.speaker]
    columns = {"term": terms.label, **fragment_columns(terms.fragments), "speaker": speakers}
    write_table(folder / "terms.tsv", {**columns, "score": decimals(terms.score, 5)})
    rows = [(each.term, as_text(each.gloss), each.probability) for each in glosses]
    if rows:
        write_table(folder / "glosses.tsv", dict(zip(Gloss.__annotations__, zip(*rows, strict=True), strict=True)))
    (folder / "run.json").write_text(json.dumps({"format": FORMAT}))


TERMS = make_terms(IDS, ROWS, ["@Ana", "@Ana", None, "@Ana", "'Ofa", "@Ana", "@Ana"])
RUN = run_name(TERMS)
HEADER = "run\tterm\ttranscription\trejected\n"


@pytest.fixture
def run(tmp_path):
    recordings = []
    for id_, speaker in zip(IDS, ["@Ana", None, None], strict=True):
        (path := tmp_path / "my audio" / f"{id_}.wav").parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.zeros(24_000), 8000)
        recordings.append(Recording(id_, path, speaker, seconds=3.0))
    write_run(tmp_path / "run", recordings, TERMS, GLOSSES)
    return tmp_path / "run"


def tiers_of(run, id_):
    """What our own readers find, which must be the same in both formats."""
    names = Names({each.id: each.path for each in read_recordings(run)})
    linked, elan = read_elan(run / "elan" / f"{id_}.eaf", names)
    praat = read_textgrid(run / "praat" / f"{id_}.TextGrid")
    assert (linked.id, linked.sure) == (id_, True)
    assert [(tier.name, tier.intervals) for tier in elan] == [(tier.name, tier.intervals) for tier in praat]
    return {tier.name: list(tier.intervals) for tier in elan}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    assert run_name(terms) == RUN != run_name(make_terms(IDS, ROWS[:-1]))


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


def test_overlapping_terms_go_on_separate_tiers(run):
    result = export(run)
    assert (len(result.elan), len(result.praat), result.warnings) == (3, 3, ())
    water = GLOSSES[0].gloss
    assert tiers_of(run, IDS[0]) == {
        "terms": [(0.5, 1.0, "0"), (1.0, 1.4, "0"), (2.0, 2.3, "1200")],
        "glosses": [(0.5, 1.0, water), (1.0, 1.4, water), (2.0, 2.3, "-ment")],
        "terms-2": [(0.8, 1.2, "1")],
        "terms-3": [(0.9, 1.1, "1200")],
        "glosses-3": [(0.9, 1.1, "-ment")],
    }
    assert tiers_of(run, IDS[1])["terms"] == [(0.25, 0.75, "0"), (2.5, 3.0, "1")]
    assert tiers_of(run, IDS[2]) == {"terms": []}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 10)), max_size=30))
def test_there_are_as_few_layers_as_may_be(spans):
    annotations = [Annotation(start, start + length, "", "") for start, length in spans]
    layers = in_layers(annotations)
    deepest = max(sum(each.start <= time < each.end for each in annotations) for time in range(40))
    assert len(layers) == max(deepest, 1)
    assert sorted(each for layer in layers for each in layer) == sorted(annotations)
    assert all(layer[at - 1].end <= layer[at].start for layer in layers for at in range(1, len(layer)))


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
    assert result.stdout.strip() == f"3 {GLOSSES[0].gloss}", result.stderr


def test_the_review_in_the_run_folder_is_used(run):
    rows = f'{RUN}\t0\t\'-ŋɔ́ <&>\x0b"x"\t\n{RUN}\t1\t\t1\n{RUN}\t1200\t\t1\n'
    (run / "review (1).tsv").write_text(HEADER + rows, encoding="utf-8")
    result = export(run)
    tiers = tiers_of(run, IDS[0])
    assert list(tiers) == ["terms", "glosses"]
    assert [label for *_, label in tiers["terms"]] == ['-ŋɔ́ <&> "x"', '-ŋɔ́ <&> "x"', "1200"]
    assert result.summary()[0].endswith("review (1).tsv: 1 transcription, 2 rejected occurrences")
    (run / "review.csv").write_text(HEADER)
    with pytest.raises(InputError, match="several reviews"):
        export(run)
    assert export(run, review=run / "review.csv").transcribed == 0
    assert tiers_of(run, IDS[0])["terms"][0] == (0.5, 1.0, "0")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f'{HEADER}{RUN}\t0\t"é, à"\t\n{RUN}\t1200\t\t2\n', "utf-8-sig"),
        (f"{HEADER}{RUN}\t0\te\u0301, a\u0300\r\n{RUN}\t1,200\t\t2\r\n\t\t\t\r\n", "utf-16"),
        (f"sep=;\nMes mots;;;\n\nRun;Term;Transcription;Rejected\n{RUN};0;é,\xa0à;\n;1 200,00;;2,00\n", "cp1252"),
        (f'note,rejected,term,transcription,run\nsure,2.0,1200.0,,{RUN}\n,,0,"é, à",{RUN}\nto do,,,,\n', "utf-8"),
    ],
)
def test_a_review_reads_the_same_after_a_spreadsheet(tmp_path, text, encoding):
    (path := tmp_path / "review.csv").write_bytes(text.encode(encoding))
    assert read_review(path, TERMS) == Review({0: "é, à"}, frozenset([6]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}run-0123456789\t0\ta\t\n", "made for other terms"),
        (f"{HEADER}{RUN}\t0\ta\t\nrun-0123456789\t1\tb\t\n", "made for other terms"),
        (f"{HEADER}\t0\ta\t\n", "no run named"),
        (f"{HEADER}{RUN}\t7\ta\t\n", "line 2: this run has no term '7'"),
        (f"{HEADER}{RUN}\t0\t\t4\n", "line 2: rejected is '4'; .* 1 to 3"),
        (f"{HEADER}{RUN}\t0\t\tyes\n", "line 2: rejected is 'yes'"),
        (f"{HEADER}{RUN}\t0\ta\t\n{RUN}\t0\tb\t\n", "line 3: term 0 is 'b' here and 'a' above"),
        (f"run,term,rejected,transcription\n{RUN},0,,a, b\n", "line 2: more cells than titles"),
        ("term\ttranscription\n0\ta\n", "is no review"),
    ],
)
def test_a_wrong_review_is_refused(run, text, message):
    (run / "review.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        export(run)
    assert not (run / "elan").exists()


def test_edited_files_are_kept_unless_overwritten_and_other_files_always(run):
    (run / "elan").mkdir()
    (own := run / "elan" / "quiet.eaf").write_text("a year of work")
    audio = contents(run.parent / "my audio")
    export(run)
    edited = [run / "elan" / f"{IDS[0]}.eaf", run / "praat" / f"{IDS[0]}.TextGrid"]
    for path in edited:
        path.write_text(path.read_text().replace("-ment", "corrected"))
    (run / "review.tsv").write_text(f"{HEADER}{RUN}\t0\tmai\t\n")
    for _ in range(2):
        result = export(run)
        assert all("corrected" in path.read_text() for path in edited)
        assert "kept 2 files edited" in result.warnings[0]
        assert result.elan == (run / "elan" / f"{IDS[1]}.eaf",)
        assert tiers_of(run, IDS[1])["terms"][0][2] == "mai"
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
    (run / "review.tsv").write_text(f"{HEADER}{RUN}\t0\tmai\t\n")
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


def test_audio_whose_name_no_link_can_hold_is_named(run):
    table = run / "recordings.tsv"
    table.write_text(table.read_text(encoding="utf-8").replace("my audio", "my\x1baudio"), encoding="utf-8")
    assert any("cannot link" in warning and "my\\x1baudio" in warning for warning in export(run).warnings)
