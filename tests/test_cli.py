import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from builders import DEMO, DEMO_AUDIO, folder_of, noise

from gpu_utd import Settings, UtdError, discover
from gpu_utd.cli.config import Request, plan
from gpu_utd.cli.main import main
from gpu_utd.output import folder as run_folder
from gpu_utd.output.tables import read_recordings
from gpu_utd.settings import Faiss, Grid, Paper


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".tsv", ".class")}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert main(["+corpus=demo", "device=cpu", f"out={out}"]) == 0
    return out


def test_the_demo_finds_words_and_writes_its_files(demo):
    manifest, scores = (json.loads((demo / name).read_text()) for name in ("run.json", "metrics.json"))
    assert {"format", "config", "device", "trusted_pairs", "seconds", "peak_bytes", "skipped", "warnings"} <= {
        *manifest
    }
    assert next(point["ned"] for point in scores["pairs"]["curve"] if point["coverage"] >= 0.5) < 0.2
    assert scores["pairs"]["curve"][-1]["coverage"] > 0.89
    pairs = table(demo / "pairs.tsv")
    assert [*pairs[0]] == ["file1", "onset1", "offset1", "file2", "onset2", "offset2", "score"]
    assert [float(row["score"]) for row in pairs] == sorted((float(row["score"]) for row in pairs), reverse=True)
    sides = [frozenset((row[f"file{n}"], row[f"onset{n}"], row[f"offset{n}"]) for n in "12") for row in pairs]
    assert len(set(sides)) == len(pairs)
    assert (demo / "pairs.class").read_text().count("Class ") == manifest["trusted_pairs"]
    assert [row["id"] for row in table(demo / "recordings.tsv")] == [path.stem for path in DEMO_AUDIO]


def test_the_lexicon_and_the_report_come_with_every_run(demo, tmp_path, capsys):
    terms, glosses = table(demo / "terms.tsv"), table(demo / "glosses.tsv")
    assert [*terms[0]] == ["term", "file", "onset", "offset", "speaker", "score"]
    assert all(row["file"].startswith(row["speaker"]) for row in terms)
    assert {row["term"] for row in glosses} <= {row["term"] for row in terms}
    assert "phare" in {row["gloss"] for row in glosses[:50]}
    assert json.loads((demo / "metrics.json").read_text())["terms"]["ned"] < 0.4
    assert main([f"corpus.root={folder_of(tmp_path / 'audio', 2)}", "out=run"]) == 0
    assert "no translations" in capsys.readouterr().out
    assert (tmp_path / "run/report.html").exists()
    assert not (tmp_path / "run/glosses.tsv").exists()
    assert main(["export", "run=run"]) == 0
    assert len(list(tmp_path.glob("run/elan/*.eaf"))) == len(list(tmp_path.glob("run/praat/*.TextGrid"))) == 2


@pytest.mark.parametrize("choice", ["segments=syllables", "segments.stride=8"])
def test_sparse_segments_still_cover_the_speech_and_cut_it_into_words(choice, tmp_path):
    assert main(["+corpus=demo", choice, "segment=true", "out=run"]) == 0
    scores, words = json.loads((tmp_path / "run/metrics.json").read_text()), table(tmp_path / "run/words.tsv")
    assert scores["pairs"]["curve"][-1]["coverage"] > 0.89
    assert scores["words"]["coverage"] > 0.98
    speech = sum(float(row["speech_seconds"]) for row in table(tmp_path / "run/recordings.tsv"))
    assert sum(float(row["offset"]) - float(row["onset"]) for row in words) == pytest.approx(speech, rel=0.01)  # pauses


def test_a_trained_model_is_used_by_the_line_that_train_prints(tmp_path, capsys):
    folder_of(tmp_path / "audio", 24)
    assert main(["train", "corpus.root=.", "training.rounds=1", "training.steps=3", "out=model"]) == 0
    assert main(["corpus.root=.", *capsys.readouterr().out.split()[-2:], "out=run"]) == 0
    assert json.loads((tmp_path / "run/run.json").read_text())["config"]["embedding"]["name"] == "rnn"
    assert main(["query", "run=run", "term=0"]) == 0


def test_a_run_repeats_and_gold_has_no_say(demo, tmp_path):
    assert main(["corpus=demo", "device=cpu", "corpus.phones=null", "corpus.words=null", "out=again"]) == 0
    assert contents(tmp_path / "again") == contents(demo)
    assert not (tmp_path / "again/metrics.json").exists()


def test_evaluate_agrees_with_the_run_and_keeps_its_scores(demo, tmp_path, capsys):
    shutil.copytree(demo, tmp_path / "run")
    assert main(["evaluate", "+corpus=demo", "classes=run/pairs.class", "out=run"]) == 0
    scores = json.loads((tmp_path / "run/metrics.json").read_text())
    assert scores["classes"]["ned"] == pytest.approx(scores["pairs"]["ned"])
    assert scores["classes"]["token"] == scores["pairs"]["token"]
    assert f"NED {100 * scores['pairs']['ned']:.1f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no corpus is chosen"),
        ("+corpus=folder corpus.root=nowhere", "nowhere"),
        ("+corpus=buckeye", "data/buckeye"),
        ("+corpus=klingon", "corpus is klingon; it must be one of buckeye, demo"),
        ("+corpus=demo segments.strid=2", "segments.strid is not a setting; did you mean segments.stride?"),
        ("+corpus=demo segmnts.stride=2", "segmnts.stride is not a setting"),
        ("+corpus=demo colour=red", "colour is not a setting"),
        ("+corpus=demo segments.stride=0", "segments.stride is 0; it must be 1 frame or more"),
        ("+corpus=demo segments.stride=2,4", "segments.stride is 2,4; it must be a whole number"),
        ("+corpus=demo segments.min_length=900 segments.max_length=1000", "but segments.min_length is 900"),
        ("+corpus=demo method=paper method.delta=nan", "method.delta is nan; it must be a number"),
        ("+corpus=demo method=paper search=sweep", "use search=faiss or search=exact"),
        ("+corpus=demo overwrite=perhaps", "it must be true or false"),
        ("+corpus=demo device=tpu", "device is tpu"),
        ("+corpus=demo device=cuda:99", "device is cuda:99, but torch finds"),
        ("-m +corpus=demo segments.stride=4,0", "segments.stride is 0"),
        ("-m +corpus=demo segments.stride=range(5,5)", "gives no values to sweep"),
        ("-m +corpus=demo segments.stride=range(1,5,0)", "gives no values to sweep"),
        ("-m +corpus=demo search=glob(z*)", "gives no values to sweep"),
        ("+corpus=demo search._target_=gpu_utd.settings.Nope", "is no class"),
        ("+corpus=demo segments.stride=99999999999999999999999", "a whole number below"),
        ("+corpus=demo out=/dev/null", "which is a file"),
        ("discovr +corpus=demo", "discovr is neither a command nor KEY=VALUE"),
        (".", "for a folder of recordings, write corpus.root=."),
        ("+corpus=demo memory=0", "memory is 0.0; it must be a number of GB"),
        ("+corpus=demo memory=8GB", "memory is 8GB; it must be a number"),
        ("+corpus=demo cluster=many", "cluster is many"),
        ("train +corpus=demo out=model cluster=2", "null for training"),
        ("train +corpus=demo", "out is needed"),
        ("train +corpus=demo out=model training.rounds=0", "training.rounds is 0"),
        ("train +corpus=demo out=model training.round=2", "did you mean training.rounds?"),
        ("train +corpus=demo out=model training=fast", "training.KEY=VALUE"),
        ("+corpus=demo training.rounds=2", "training.rounds is not a setting"),
        ("evaluate +corpus=demo corpus.words=null", "needs gold words"),
        ("evaluate +corpus=demo classes=absent.class", "absent.class"),
        ("evaluate +corpus=demo corpus.phones=null classes=x", "gold"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, capsys, tmp_path):
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and not {"cache", ".lock"} & {*path.parts}]


def test_a_corpus_with_no_speech_gets_one_line(tmp_path, capsys):
    soundfile.write(tmp_path / "wind.wav", noise(3), 16000)
    assert main(["corpus.root=."]) == 1
    assert capsys.readouterr().err == "error: no speech was found in any recording\n"


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("offset", [0.6, 0.66, 1.4])
def test_a_corpus_too_small_to_whiten_or_to_fill_k_works(method, offset, tmp_path):
    folder_of(tmp_path, 1)
    (tmp_path / "vad.txt").write_text(f"{DEMO_AUDIO[0].stem} 0.4 {offset}\n")
    assert main(["corpus.root=.", f"method={method}", "device=cpu", "out=run"]) == 0
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert manifest["trusted_pairs"] == 0
    assert {"default": "nothing in this speech repeats", "paper": "raise method.delta"}[method] in manifest["warnings"][
        0
    ]


def test_the_paper_gives_the_same_pairs_on_either_exact_search(tmp_path):
    folder_of(tmp_path / "audio", 10)
    pytest.importorskip("faiss")
    for search in ("faiss", "exact"):
        assert (
            main(["corpus.root=.", "method=paper", "method.delta=5", "device=cpu", f"search={search}", f"out={search}"])
            == 0
        )
    ours, theirs = (
        [[*row.values()][:6] for row in table(tmp_path / name / "pairs.tsv")] for name in ("exact", "faiss")
    )
    assert len(ours) > 20
    assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize(
    "name", ["2024", "a, b = (c) [d] ~#&'é", "$HOME", "C:\\a\\", "007", "[d]", "1.10", "1e3", "true", "récits/x:y"]
)
def test_paths_need_no_quoting(name):
    ((command, job),) = plan(Request("discover", ["+corpus=folder", f"corpus.root={name}", f"out={name}"]))
    assert job.source.root == command.out == name


def test_the_command_line_and_python_share_their_defaults():
    assert plan(Request("discover", ["+corpus=demo"]))[0][1].settings == Settings()
    overrides = ["method=paper", "method.delta=3", "search=faiss", "search.index=IVF8,Flat", "segments.stride=2"]
    assert plan(Request("discover", overrides))[0][1].settings == Settings(
        Paper(delta=3), segments=Grid(2), search=Faiss("IVF8,Flat")
    )


def test_a_sweep_gives_each_job_a_folder(tmp_path):
    folder_of(tmp_path / "audio", 2)
    assert main(["-m", "corpus.root=.", "segments.stride=range(4,9,4)", "search=exact,cells", "out=sweep"]) == 0
    configs = [json.loads(path.read_text())["config"] for path in sorted(tmp_path.glob("sweep/*/run.json"))]
    found = [(config["segments"]["stride"], config["search"]["name"]) for config in configs]
    assert found == [(4, "exact"), (4, "cells"), (8, "exact"), (8, "cells")]


def test_a_corpus_can_be_a_yaml_file_of_ones_own(tmp_path):
    (tmp_path / "mine/corpus").mkdir(parents=True)
    (tmp_path / "mine/corpus/village.yaml").write_text("root: 2024\nvad: null\n")
    source = plan(Request("discover", ["+corpus=village"], config_dir=tmp_path / "mine"))[0][1].source
    assert (source.root, source.vad) == ("2024", None)


def test_a_finished_run_is_replaced_only_when_asked_and_only_by_a_result(demo, tmp_path, capsys):
    shutil.copytree(demo, tmp_path / "run")
    (tmp_path / "run/notes.txt").write_text("mine")
    folder_of(tmp_path / "audio", 2)
    assert main(["corpus.root=.", "out=run"]) == 1
    assert "overwrite=true" in capsys.readouterr().err
    assert main(["corpus.root=absent", "out=run", "overwrite=true"]) == 1
    assert contents(tmp_path / "run") == contents(demo)
    assert main(["corpus.root=.", "out=run", "overwrite=true"]) == 0
    assert len(table(tmp_path / "run/recordings.tsv")) == 2
    assert not (tmp_path / "run/metrics.json").exists()
    assert (tmp_path / "run/notes.txt").read_text() == "mine"


def test_someones_own_file_is_never_taken_for_a_result(tmp_path):
    (tmp_path / "recordings.tsv").write_text("mine")
    assert main(["+corpus=demo", "out=.", "overwrite=true"]) == 1
    assert (tmp_path / "recordings.tsv").read_text() == "mine"


def test_an_interrupted_run_is_carried_on_by_the_same_command(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder_of(tmp_path / "field", 2)
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "write_recordings", interrupt)
        assert main(["corpus.root=field"]) == 130
    assert not (tmp_path / "runs/field/run.json").exists()
    assert main(["corpus.root=field"]) == main(["corpus.root=field"]) == 0
    assert contents(tmp_path / "runs/field") == contents(tmp_path / "runs/field-2")


def test_two_runs_cannot_share_a_folder(tmp_path, capsys):
    with run_folder.claimed(tmp_path / "run", overwrite=False):
        assert main(["+corpus=demo", "out=run"]) == 1
    assert "another run is writing" in capsys.readouterr().err


@pytest.mark.parametrize(
    "wrong", [{"search": "faiss"}, {"method": Paper}, {"device": torch.device("cpu")}, {"segments": Grid(2.5)}]
)
def test_a_setting_of_the_wrong_type_is_refused_in_python(wrong):
    with pytest.raises(UtdError, match=f"^{next(iter(wrong))}"):
        Settings(**wrong)


def test_names_that_are_not_utf8_and_numpys_numbers_reach_the_run_folder(tmp_path):
    root = tmp_path / os.fsdecode(b"d\xe9")
    folder_of(tmp_path / "plain", 2).rename(root)
    (root / os.fsdecode(b"bad\xe9.wav")).write_text("not audio")
    discover(root, Settings(segments=Grid(np.int64(5))), out="run")
    assert json.loads((tmp_path / "run/run.json").read_text())["config"]["corpus"]["root"] == str(root)
    assert all(recording.path.exists() for recording in read_recordings(tmp_path / "run"))


def test_run_json_names_every_row_without_audio_and_an_earlier_runs_exports(tmp_path):
    folder_of(tmp_path / "audio", 2)
    (tmp_path / "speakers.tsv").write_text(
        "".join(f"{name}\tA\n" for name in [DEMO_AUDIO[0].stem, *map("lost{}".format, range(9))])
    )
    assert main(["corpus.root=.", "out=run"]) == main(["export", "run=run"]) == 0
    assert main(["corpus.root=.", "out=run", "overwrite=true"]) == 0
    warnings = " ".join(json.loads((tmp_path / "run/run.json").read_text())["warnings"])
    assert "lost8" in warnings
    assert "elan/ and praat/ in run hold the earlier run's terms" in warnings


def test_names_stay_text_in_tables(tmp_path):
    for name, path in zip(["=1+1", 'say "a\tb"', "007"], DEMO_AUDIO, strict=False):
        shutil.copy(path, tmp_path / f"{name}.opus")
    assert main(["corpus.root=.", "out=run"]) == 0
    assert {row["id"] for row in table(tmp_path / "run/recordings.tsv")} == {"'=1+1", 'say "a\tb"', "007"}


def test_unreadable_files_are_named_and_the_run_goes_on(tmp_path, capsys):
    folder_of(tmp_path / "audio", 2)
    (tmp_path / "audio/broken.wav").write_text("not audio")
    soundfile.write(tmp_path / "audio/silent.wav", np.zeros(16000), 16000)
    assert main(["corpus.root=.", "out=run"]) == 0
    skipped = json.loads((tmp_path / "run/run.json").read_text())["skipped"]
    assert [each["path"].rpartition("/")[2] for each in skipped] == ["broken.wav", "silent.wav"]
    assert "silent.wav: silent" in capsys.readouterr().err


def test_help_and_evaluate_do_not_load_torch(demo):
    script = (
        "import sys; from gpu_utd.cli.main import main\n"
        f"assert main(['evaluate', 'corpus.root={DEMO}', 'classes={demo}/pairs.class']) == 0\n"
        "assert 'torch' not in sys.modules; main(['--help'])"
    )
    assert "evaluate" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout.decode()


def test_a_run_leaves_torchs_threads_and_seed_alone(tmp_path):
    before = torch.get_num_threads(), torch.get_rng_state()
    assert main([f"corpus.root={folder_of(tmp_path / 'audio', 2)}"]) == 0
    assert torch.get_num_threads() == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])
