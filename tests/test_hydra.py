"""Hydra's own features. Most jobs are only recorded, so that these tests need no speech."""

import json
from pathlib import Path

import pytest
import yaml
from builders import DEMO_AUDIO

from gpu_utd import Settings, __version__
from gpu_utd.cli.commands import Discover
from gpu_utd.cli.config import Request, plan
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
        ("-m method.k=4,5 out=k${method.k}", ["k4", "k5"]),
        ("-m hydra.sweep.dir=2024 hydra.sweep.subdir=${method.k} hydra.job.chdir=true", ["2024/8"]),
        ("-m corpus.vad=é/a,b/c", ["runs/demo-sweep/0,corpus.vad=a", "runs/demo-sweep/1,corpus.vad=c"]),
    ],
)
def test_where_jobs_write(launched, arguments, folders):
    assert [out for out, *_ in launched(f"+corpus=demo {arguments}")] == folders


def test_a_quoted_comma_is_no_sweep():
    jobs = plan(
        Request("discover", ["search=glob(f*)", "search.index='IVF64,Flat'", "search.parameters='a,b',c"], True)
    )
    assert [job.settings.search for _, job in jobs] == [Faiss("IVF64,Flat", "a,b"), Faiss("IVF64,Flat", "c")]


def test_the_papers_experiment_is_a_sweep_in_which_each_job_reuses_the_last(launched):
    outs, reused, settings = zip(*launched("+experiment=paper method.delta=1,3 lengths=100-200ms"), strict=True)
    assert settings == tuple(Settings(Paper(delta=delta), segments=Grid(4, 10, 20)) for delta in (1, 3))
    assert [each and Path(each) for each in reused] == [None, Path(outs[0])]


def test_a_launcher_runs_jobs_in_other_processes(tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    monkeypatch.chdir(tmp_path)
    for name, offset in (("a", 1.2), ("b", 1.9)):
        Path(name).write_text(f"Class 0\n{DEMO_AUDIO[0].stem} 1 {offset}\n\n")
    assert main(["evaluate", "-m", "+corpus=demo", "classes=a,b", "out=s", "hydra/launcher=submitit_local"]) == 0
    short, long = (json.loads(Path(f"s/{job}/metrics.json").read_text()) for job in ("0,classes=a", "1,classes=b"))
    assert 0 < short["classes"]["coverage"] < long["classes"]["coverage"]
    assert len(Path("s/comparison.tsv").read_text().splitlines()) == 3
