"""Hydra's own features. Most jobs are only recorded, so that these tests need no speech."""

import json
from pathlib import Path

import pytest
import yaml
from builders import DEMO, DEMO_AUDIO

from gpu_utd import Settings, __version__
from gpu_utd.cli.commands import Discover
from gpu_utd.cli.main import main
from gpu_utd.settings import Default, Faiss, Grid, Paper


@pytest.fixture
def launched(tmp_path, monkeypatch):
    """The `out`, `reuse` and settings of each job of a command."""
    monkeypatch.chdir(tmp_path)
    jobs = []
    monkeypatch.setattr(Discover, "execute", lambda self, job: jobs.append((self.out, self.reuse, job.settings)))

    def launch(arguments):
        jobs.clear()
        assert main(arguments.split()) == 0
        return [(out and Path(out).absolute().relative_to(tmp_path).as_posix(), *rest) for out, *rest in jobs]

    return launch


def test_a_printed_configuration_holds_the_defaults_and_runs_again(launched, tmp_path, capsys):
    assert launched("--cfg job --resolve +corpus=demo method=paper segments.stride=2 out=k${method.k}") == []
    printed = capsys.readouterr().out
    assert yaml.safe_load(printed)["method"]["delta"] == 2
    (tmp_path / "saved.yaml").write_text(printed)
    expected = Settings(Paper(k=5), segments=Grid(2), search=Faiss(), device="cpu")
    assert launched("--config-path . --config-name saved method.k=5 search=faiss device=cpu") == [
        ("k200", None, expected)
    ]


def test_info_and_version(launched, capsys):
    launched("--info defaults search=exact")
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    printed = capsys.readouterr().out
    assert "search/exact" in printed
    assert printed.endswith(f"gpu-utd {__version__}\n")


def test_experiments_and_primary_files_of_ones_own(launched, tmp_path):
    (tmp_path / "né,e/experiment").mkdir(parents=True)
    (tmp_path / "né,e/experiment/short.yaml").write_text(
        "# @package _global_\ndefaults: [override /method: paper]\nsegments: {max_length: 30}\nout: to${method.k}\n"
    )
    (tmp_path / "né,e/base.yaml").write_text("defaults: [config, _self_]\nmethod: {k: 3}\n")
    expected = [("to9", None, Settings(Paper(k=9), segments=Grid(max_length=30)))]
    assert launched("--config-dir né,e +experiment=short +method.k=9") == expected
    assert launched("--config-path né,e --config-name base +corpus=demo") == [(None, None, Settings(Default(k=3)))]


@pytest.mark.parametrize(
    ("arguments", "folders"),
    [
        ("hydra.run.dir=é/${method.k}", ["é/8"]),
        ("hydra.run.dir=a out=b", ["b"]),
        ("out=a\\${b}", ["a${b}"]),
        ("-m method.k=4,5", ["runs/demo-sweep/0,method.k=4", "runs/demo-sweep/1,method.k=5"]),
        ("-m method.k=4 out=2024", ["2024/0"]),
        ("-m method.k=4,5 out=k${method.k}", ["k4", "k5"]),
        ("-m method.k=4,5 hydra.sweep.dir=s hydra.sweep.subdir=${method.k} hydra.job.chdir=true", ["s/4", "s/5"]),
        ("-m corpus.vad=é/a,b/c out=s", ["s/0,corpus.vad=a", "s/1,corpus.vad=c"]),
        ("-m search=glob([e*,c*]) out=s", ["s/0,search=cells", "s/1,search=exact"]),
    ],
)
def test_where_jobs_write(launched, arguments, folders):
    assert [out for out, *_ in launched(f"+corpus=demo {arguments}")] == folders


def test_a_quoted_comma_is_no_sweep(launched):
    jobs = launched("-m search=faiss search.index='IVF64,Flat' search.parameters='a=1,b=2',c out=s")
    assert [settings.search for *_, settings in jobs] == [Faiss("IVF64,Flat", "a=1,b=2"), Faiss("IVF64,Flat", "c")]


def test_the_papers_experiment_is_a_sweep_in_which_each_job_reuses_the_last(launched):
    outs, reused, settings = zip(*launched("+experiment=paper method.delta=1,3 lengths=100-200ms"), strict=True)
    assert settings == tuple(Settings(Paper(delta=delta), segments=Grid(4, 10, 20)) for delta in (1, 3))
    assert [each and Path(each) for each in reused] == [None, Path(outs[0])]


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_launchers_run_jobs_in_other_processes(launcher, tmp_path, monkeypatch):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split()[0].removesuffix('_local')}_launcher")
    monkeypatch.chdir(tmp_path)
    for name, offset in (("a", 1.2), ("b", 1.9)):
        Path(name).write_text(f"Class 0\n{DEMO_AUDIO[0].stem} 1 {offset}\n\n")
    files = f"classes={tmp_path / 'a'},{tmp_path / 'b'}"
    assert (
        main(
            ["evaluate", "-m", f"corpus.root={DEMO}", files, f"out={tmp_path}/s", *f"hydra/launcher={launcher}".split()]
        )
        == 0
    )
    short, long = (json.loads(Path(f"s/{job}/metrics.json").read_text()) for job in ("0,classes=a", "1,classes=b"))
    assert 0 < short["classes"]["coverage"] < long["classes"]["coverage"]
    assert len(Path("s/comparison.tsv").read_text().splitlines()) == 3
