import math
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from builders import DEMO, DEMO_AUDIO, folder_of, results_of, speech_of, stretch_lengths
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd import Settings, Source, UtdError, discover
from gpu_utd.cli.main import main
from gpu_utd.corpus import read_corpus
from gpu_utd.ingest import extent_of, listed, speech_share
from gpu_utd.pipeline import PIPELINES
from gpu_utd.runtime import budget as budgets
from gpu_utd.runtime.budget import PROGRAM, Budget
from gpu_utd.segments.choice import segments_in
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Exact, Faiss, Grid, Paper, Plp, Sweep, choice_name
from gpu_utd.steps import Extent

RUN = Path("run")


def needs_of(extent, settings, device="cpu"):
    runner = SimpleNamespace(device=torch.device(device))
    return PIPELINES[type(settings.method)](runner, None, settings=settings).footprint(extent)


def limits_of(extent, budget):
    return budget.limits(extent, needs_of(extent, budget.settings, "cuda" if budget.card else "cpu"))


def hours(count, longest=600):
    return Extent(100 * count, 3600 * count, 450_000 * count, 560_000 * count, 5_600, longest)


@given(stretch_lengths, st.integers(1, 6), st.integers(1, 24), st.integers(0, 40))
def test_the_expected_segments_are_at_most_a_few_more_than_the_grids(lengths, stride, shortest, more):
    grid = Grid(stride, shortest, shortest + more)
    count = len(grid_segments(speech_of(lengths).stretches, grid))
    spare = len(lengths) * (more // stride + 1)  # a start for each length in each stretch
    assert count - spare <= segments_in(np.array(lengths, float), grid).sum() <= count + spare


def test_a_sample_tells_the_share_of_speech_whatever_the_files(tmp_path):
    samples = np.concatenate([soundfile.read(path)[0] for path in DEMO_AUDIO[:12]])
    soundfile.write(tmp_path / "speech.flac", samples, 16000)
    soundfile.write(tmp_path / "silence.wav", np.zeros((3 * len(samples), 2)), 16000)
    (tmp_path / "broken.wav").write_text("no sound")
    members = [listed(each, Plp()) for each in read_corpus(Source(str(tmp_path))).recordings]
    seconds = speech_share(members, torch.device("cpu")) * sum(each.seconds for each in members)
    assert 0.6 < seconds / (len(samples) / 16000) < 1


def test_turns_count_only_within_their_recording():
    recordings = read_corpus(Source(str(DEMO))).recordings
    assert extent_of(recordings, [0.0] * len(recordings), Grid()).segments == 0
    assert extent_of(recordings, [99.0] * len(recordings), Grid()).seconds == pytest.approx(198, abs=6)


@pytest.mark.parametrize(
    ("extent", "budget", "message"),
    [
        (hours(500), (8e9, None, RUN, 1e13), r"^500.0 h of speech in about 280,000,000 segments needs \S+ GB"),
        (hours(25), (8e9,), "but 8.0 GB is free; free some, if this is discover, give it an out"),
        (hours(25), (8e9, None, RUN, 5e9), "GB of disk in run, but 5.0 GB is free; make room"),
        (hours(500), (1e12, 8e9, RUN, 1e13), "GB of GPU memory, but 8.0 GB is free; free some, try device=cpu"),
        (hours(1, 24 * 3600), (4e9, None, RUN, 1e13), "cut the longest recording into parts"),
        (hours(4000), (1e13, None, RUN, 1e14), "past the limit"),
    ],
)
def test_a_refusal_says_what_is_needed_and_what_to_change(extent, budget, message):
    with pytest.raises(UtdError, match=message):
        limits_of(extent, Budget(Settings(), *budget))


def test_what_is_held_stays_within_the_budget_and_the_rest_stays_on_disk():
    needs = needs_of(hours(10), settings := Settings(Paper()))
    tight, ample = (limits_of(hours(10), Budget(settings, host, None, RUN, 1e13)) for host in (8e9, 1e12))
    held = PROGRAM + needs.program + needs.resident + needs.working
    assert held + tight.key_bytes + tight.map_bytes == pytest.approx(8e9)
    assert tight.key_bytes < needs.keys and ample.key_bytes == math.inf
    small, large = (limits_of(hours(25), Budget(Settings(), 1e11, card, RUN, 1e13)) for card in (8e9, 80e9))
    assert large.whole and not small.whole and small.key_bytes < 8e9


@pytest.mark.parametrize("vad", ["auto", "null"])
@pytest.mark.parametrize("short_of", ["memory", "disk"])
def test_a_corpus_that_cannot_fit_is_refused_before_it_is_decoded(vad, short_of, monkeypatch, capsys, tmp_path):
    monkeypatch.delattr("gpu_utd.ingest.raw_features")
    monkeypatch.setattr(budgets, "free_disk", lambda _: 1e12 if short_of == "memory" else 1e6)
    arguments = [f"corpus.vad={vad}", f"memory={0.5 if short_of == 'memory' else 99}", f"out={tmp_path}/run"]
    assert main(["+corpus=demo", "device=cpu", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"B of {short_of}" in line and "longest" not in line and not list(tmp_path.iterdir())


@pytest.mark.parametrize("search", [Sweep(sweeps=2), Exact(), Faiss("IVF16,Flat")], ids=choice_name)
def test_the_least_memory_gives_the_same_files(search, small_shards, monkeypatch, tmp_path):
    settings, folder, limits = Settings(search=search, device="cpu"), folder_of(tmp_path / "a", 8), Budget.limits
    discover(folder, settings, out=tmp_path / "ample/run")
    monkeypatch.setattr(Budget, "limits", lambda *given: replace(limits(*given), key_bytes=0, map_bytes=0, decoders=1))
    discover(folder, settings, out=tmp_path / "least/run")
    assert results_of(tmp_path / "least/run") == results_of(tmp_path / "ample/run")


def test_a_jobs_control_groups_limit_its_memory(tmp_path, monkeypatch):
    files = {
        "listing": "0::/slurm/job/step\n5:cpu,memory:/docker/a\n3:pids:/other\n",
        "slurm/job/step/memory.max": "max\n",
        "slurm/job/memory.max": "3000\n",
        "memory/memory.limit_in_bytes": "5000\n",
        "other/memory.max": "1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    limits = list(budgets.cgroup_limits(tmp_path / "listing", tmp_path))
    assert limits == [3000, 5000] and not list(budgets.cgroup_limits(tmp_path / "absent"))
    monkeypatch.setattr(budgets, "cgroup_limits", lambda: limits)
    assert budgets.host_budget(Settings()) == budgets.SHARE * 3000 and budgets.host_budget(Settings(memory=2)) == 2e9


def test_on_a_cramped_disk_old_results_make_way_for_new_ones(monkeypatch, tmp_path):
    def stop(*_, **__):
        raise KeyboardInterrupt

    folder, settings = folder_of(tmp_path / "a", 4), Settings(device="cpu")
    discover(folder, settings, out=tmp_path / "run")
    monkeypatch.setattr("gpu_utd.discovery.write_results", stop)
    for stride, free_bytes, kept in ((8, 1e12, 2), (12, 1e5, 1)):
        monkeypatch.setattr(budgets, "free_disk", lambda _, free_bytes=free_bytes: free_bytes)
        with pytest.raises(KeyboardInterrupt):
            discover(folder, replace(settings, segments=Grid(stride)), out=tmp_path / "run", overwrite=True)
        assert len(list(tmp_path.glob("run/cache/shards/neighbours-*-*"))) == kept


def test_the_budget_that_a_refusal_names_will_do(tmp_path):
    folder = folder_of(tmp_path / "a", 4)
    with pytest.raises(UtdError, match=r"but memory is 0\.9; raise memory, or use") as refusal:
        discover(folder, Settings(memory=0.9, device="cpu"), out=tmp_path / "run")
    needed = float(re.search(r"needs (\S+) GB", str(refusal.value))[1])
    assert len(discover(folder, Settings(memory=needed, device="cpu"), out=tmp_path / "run").pairs)


def test_shards_that_can_be_linked_need_no_room(monkeypatch, tmp_path):
    discover(folder := folder_of(tmp_path / "a", 4), out=tmp_path / "first")
    monkeypatch.setattr(budgets, "free_disk", lambda _: 1e6)
    with pytest.raises(UtdError, match="MB of disk"):
        discover(folder, out=tmp_path / "second")
    assert len(discover(folder, out=tmp_path / "second", reuse=tmp_path / "first").pairs)
