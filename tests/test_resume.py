"""Runs that are interrupted, repeated with other settings, or given other recordings."""

import errno
import json
import math
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from builders import DEMO_AUDIO, SMALL, folder_of, results_of

from gpu_utd import Settings, Source, UtdError, discover
from gpu_utd.cli.main import main
from gpu_utd.corpus import decoding
from gpu_utd.errors import InputError
from gpu_utd.features import speech
from gpu_utd.records import Fact, Review
from gpu_utd.runtime import runner
from gpu_utd.runtime.cache import program_stamp
from gpu_utd.settings import Cells, Default, Exact, Gaussian, Grid, Lexicon, Paper, Precomputed, Sweep

pytestmark = pytest.mark.usefixtures("small_shards")
SWEEP = Settings(search=Sweep(sweeps=2), device="cpu")


@pytest.fixture
def field(tmp_path, monkeypatch):
    """A minute of speech, with its speech segments."""
    monkeypatch.chdir(tmp_path)
    folder = folder_of(tmp_path / "field", 16)
    (folder / "vad.txt").write_text("".join(f"{path.stem} 0.3 2.5\n" for path in DEMO_AUDIO[:16]))
    return folder


@pytest.fixture
def saved(monkeypatch):
    """The names of the shards that are written. Writing the one of number `saved.last` raises `saved.error`."""

    class Saved(list):
        last, error = math.inf, None

        def stages(self):
            stages = {name.partition("-")[0] for name in self}
            self.clear()
            return stages

    def save(path, *rest):
        if len(names) >= names.last:
            raise names.error
        value = save_shard(path, *rest)
        names.append(path.name)
        return value

    names, save_shard = Saved(), runner.save_shard
    monkeypatch.setattr(runner, "save_shard", save)
    return names


def pairs_of(run):
    columns = (run.pairs.first, run.pairs.second, run.terms.fragments)
    return [run.pairs.score.tolist(), *(each.onset.tolist() + each.recording.tolist() for each in columns)]


@pytest.mark.parametrize(
    "settings",
    [
        replace(SWEEP, segment=True),
        replace(SWEEP, method=Default(across_speakers=True), search=Cells(2)),
        replace(SWEEP, method=Paper(k=30, delta=20), search=Exact()),
    ],
    ids=["sweep", "cells across speakers", "paper"],
)
def test_a_run_stopped_at_every_third_shard_does_nothing_twice_and_gives_the_same(settings, field, saved, tmp_path):
    whole, unbroken = discover(field, settings, out="whole/run"), list(saved)
    assert (
        len(whole.pairs) > 20
        and min(Counter(name[:3] for name in unbroken)[each] for each in ("fea", "vec", "nei")) > 1
    )
    assert pairs_of(discover(field, settings)) == pairs_of(whole)  # in memory
    saved.clear()
    for stop in range(len(unbroken)):
        saved.last, saved.error = len(saved) + 3, [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")][stop % 2]
        try:
            discover(field, settings, out="broken/run")
            break
        except type(saved.error):
            assert not (tmp_path / "broken/run/run.json").exists()
    assert stop >= len(unbroken) // 5 and sorted(saved) == sorted(unbroken)
    assert results_of(tmp_path / "broken/run") == results_of(tmp_path / "whole/run")
    assert len({len(list(path.iterdir())) for path in tmp_path.glob("*/run/cache/shards")}) == 1


def test_a_brief_run_saves_only_what_it_keeps_and_gives_the_same_files(field, saved, tmp_path, monkeypatch):
    discover(field, SWEEP, out="long/run")
    kept = {path.name for path in tmp_path.glob("long/run/cache/shards/*")}
    assert {"frames", "vectors", "pass2"} <= saved.stages() - {name.partition("-")[0] for name in kept}
    monkeypatch.setattr("gpu_utd.pipeline.Pipeline.sizes", replace(SMALL, unsaved_bytes=1e9))
    discover(field, SWEEP, out="brief/run")
    assert len(saved) == len(kept) and not {"frames", "vectors", "pass2"} & saved.stages()
    assert results_of(tmp_path / "brief/run") == results_of(tmp_path / "long/run")


def test_a_new_review_redoes_the_last_step_of_the_lexicon_alone(field, saved):
    discover(field, SWEEP, out="run")
    saved.clear()
    discover(field, SWEEP, out="run", overwrite=True, review=Review((Fact(DEMO_AUDIO[0].stem, 0.5, 0.9, "mai"),)))
    assert saved.stages() == {"frames", "listing"}


def test_a_process_that_is_killed_leaves_its_work_and_no_lock(field, tmp_path):
    script = (
        "import os, sys; from gpu_utd.cli.main import main; from gpu_utd.runtime import cache\n"
        f"from gpu_utd.pipeline import Pipeline, Sizes; Pipeline.sizes = {SMALL}\n"
        "def save(tensors, path):\n"
        "    if list(path.parents[1].glob('vectors-*')): path.write_text('half'); os.kill(os.getpid(), 9)\n"
        "    whole(tensors, path)\n"
        "whole, cache.save_file = cache.save_file, save; main(sys.argv[1:])"
    )
    command = [f"corpus.root={field}", "device=cpu", "segments.stride=12"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script, *command], env=environment).returncode in (-9, 9)
    assert list(tmp_path.glob("runs/field/cache/shards/vectors-*"))
    assert main(command) == main([*command, "out=whole/field"]) == 0
    assert results_of(tmp_path / "runs/field") == results_of(tmp_path / "whole/field")
    assert not list(tmp_path.glob("runs/field/cache/shards/partial-*"))


def test_a_run_killed_just_after_run_json_is_carried_on(field, tmp_path):
    discover(field, SWEEP, out="run")
    (tmp_path / "run/.unfinished").touch()
    discover(field, SWEEP, out="run")
    assert not (tmp_path / "run/.unfinished").exists()


def test_a_changed_setting_redoes_its_stage_and_those_after_it_alone(field, saved):
    selection = {"clarity", "candidates", "blurred", "pairs", "survivors", "trusted", "draft", "listing"}
    search = selection | {"codes", "seeds", "centres", "cells", "pass0", "pass1", "pass2", "pass3", "neighbours"}
    search |= {"vectors"}  # a finished run does not keep them, nor its normalised frames
    embedding = search | {"whitenings"}
    changes = [
        ({"memory": 500}, set()),
        ({"method": Default(coverage=0.5)}, set()),
        ({"lexicon": Lexicon(0.7)}, {"draft", "listing"}),
        ({"method": Default(k=4)}, search),
        ({"search": Sweep(3, 2)}, search),
        ({"embedding": Gaussian(spread=0.1)}, embedding),
        ({"method": Default(components=40)}, embedding),
        ({"segments": Grid(stride=6)}, embedding),
        (
            {"method": Paper(20, 30), "search": Exact()},
            {"layout", "whitenings", "vectors", "neighbours", "survivors", "draft", "listing"},
        ),
        ({"method": Paper(20, 50)}, {"survivors", "draft", "listing"}),
    ]
    discover(field, settings := SWEEP, out="run")
    assert saved.stages() == embedding | {"features", "batches", "duplicates", "layout", "frames", "plots"}
    for change, stages in changes:
        again = discover(field, settings := replace(settings, **change), out="run", overwrite=True)
        assert saved.stages() - {"plots", "frames"} == stages, change
        assert pairs_of(again) == pairs_of(discover(field, settings)), change


def reversed_in_place(field):
    path = field / f"{DEMO_AUDIO[3].stem}.wav"
    status, (samples, rate) = path.stat(), soundfile.read(path)
    soundfile.write(path, samples[::-1], rate)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "sound of the same size and date": reversed_in_place,
    "a recording gone": lambda field: (field / f"{DEMO_AUDIO[15].stem}.wav").unlink(),
    "speech segments": lambda field: (field / "vad.txt").write_text((field / "vad.txt").read_text()[:-4] + "1.5\n"),
    "speakers": lambda field: (field / "speakers.tsv").write_text("".join(f"{p.stem}\tA\n" for p in DEMO_AUDIO[:16])),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_corpus_meets_no_stale_result_and_keeps_its_other_features(change, field, saved):
    before, first = discover(field, SWEEP, out="run"), sum(name.startswith("features") for name in saved)
    saved.clear()
    CHANGES[change](field)
    after = discover(field, SWEEP, out="run", overwrite=True)
    assert pairs_of(before) != pairs_of(after) == pairs_of(discover(field, SWEEP))
    assert sum(name.startswith("features") for name in saved) <= 1 < first


@pytest.mark.parametrize("wide", [False, True], ids=["plp", "with a PCA"])
def test_only_new_recordings_are_read_wherever_they_fall(wide, field, tmp_path, monkeypatch):
    for number, path in enumerate(field.glob("*.wav")):
        shape = int(soundfile.info(path).duration * 50), 12
        np.save(tmp_path / f"{path.stem}.npy", np.random.default_rng(number).normal(size=shape))
    settings = replace(SWEEP, features=Precomputed(str(tmp_path), 50, components=8)) if wide else SWEEP
    new, read, fingerprint = [field / f"{DEMO_AUDIO[number].stem}.wav" for number in (0, 7, 15)], [], speech.fingerprint
    monkeypatch.setattr("gpu_utd.ingest.FIT_SECONDS", 5)
    for path in new:
        path.rename(path.with_suffix(".later"))
    discover(field, settings, out="run")
    for path in new:
        path.with_suffix(".later").rename(path)
    monkeypatch.setattr(
        speech, "fingerprint", lambda samples, turns: read.append(len(samples)) or fingerprint(samples, turns)
    )
    after = discover(field, settings, out="run", overwrite=True)
    assert sorted(read) == sorted(soundfile.info(path).frames for path in new)
    assert len(after.corpus.recordings) == 16
    if not wide:  # other batches round differently
        best, fresh = after.pairs[:20], discover(field, settings).pairs[:20]
        assert best.score == pytest.approx(fresh.score, abs=1e-3)
        assert best.second.recording.tolist() == fresh.second.recording.tolist()


def test_changed_arrays_of_features_meet_no_stale_result(field, tmp_path):
    def write(path, seed):
        frames = int(soundfile.info(field / f"{path.stem}.wav").duration * 50)
        np.save(tmp_path / f"{path.stem}.npy", np.random.default_rng(seed).normal(size=(frames, 12)))

    for seed, path in enumerate(DEMO_AUDIO[:16]):
        write(path, seed)
    settings = replace(SWEEP, features=Precomputed(str(tmp_path), 50, components=8))
    before = discover(field, settings, out="run")
    write(DEMO_AUDIO[9], 99)
    assert pairs_of(before) != pairs_of(discover(field, settings, out="run", overwrite=True))


class Shaped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.power, self.unused = 1, torch.nn.Parameter(torch.zeros(1))

    def forward(self, frames, lengths):
        return frames[:, :20:4].flatten(1) ** self.power


def test_ones_own_model_is_run_again_when_its_weights_or_its_doings_change(field, saved):
    def embeds():
        discover(field, replace(SWEEP, embedding=model, segments=Grid(12)), out="run", overwrite=True)
        return "vectors" in saved.stages()

    model = Shaped()
    assert embeds() and not embeds()
    model.power = 3
    assert embeds()
    model.unused.data += 1
    assert embeds()


def test_a_file_that_was_unreadable_for_a_moment_is_read_the_next_time(field, monkeypatch):
    def failing(path, *rest, **options):
        if path.stem == DEMO_AUDIO[2].stem:
            raise InputError(f"{path} is unreadable: Input/output error")
        return read_audio(path, *rest, **options)

    with monkeypatch.context() as patch:
        read_audio = decoding.read_audio
        patch.setattr(decoding, "read_audio", failing)
        assert len(discover(field, SWEEP, out="run").corpus.skipped) == 1
    for options in ({"out": "other", "reuse": "run"}, {"out": "run", "overwrite": True}):
        again = discover(field, SWEEP, **options)
        assert not again.corpus.skipped and pairs_of(again) == pairs_of(discover(field, SWEEP))


def test_another_version_of_the_program_trusts_nothing(field, saved, monkeypatch, request):
    discover(field, SWEEP, out="run")
    stages = saved.stages()
    monkeypatch.setattr("gpu_utd.runtime.cache.source_digest", lambda: "later")
    request.addfinalizer(program_stamp.cache_clear)
    program_stamp.cache_clear()
    discover(field, SWEEP, out="run", overwrite=True)
    assert saved.stages() == stages


def test_a_sweep_shares_its_stages_and_is_carried_on(field, saved, tmp_path, capsys):
    command = ["-m", f"corpus.root={field}", "segments.stride=8", "lexicon.likeness=0.7,0.8", "out=sweep"]
    assert main(command) == 0
    assert {name[:6] for name, times in Counter(saved).items() if times > 1} == {"frames"}
    assert sum(name.startswith("listing") for name in saved) == 2
    first, second = sorted(tmp_path.glob("sweep/*/"))
    expected = results_of(second)
    shutil.rmtree(second)
    assert main([*command, "memory=500"]) == 0 and f"{first.name} is finished" in capsys.readouterr().out
    shutil.rmtree(first)
    assert results_of(second) == expected
    assert main([*command, "segments.stride=6"]) == 1  # the second is finished, but with other settings
    assert json.loads((second / "run.json").read_text())["config"]["segments"]["stride"] == 8


def test_a_drive_without_hard_links_gets_copies(field, saved, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    discover(field, SWEEP, out="a/run")
    saved.clear()
    discover(Source(str(field)), SWEEP, out="b/run", reuse="a/run")
    assert saved.stages() == {"frames"} and results_of(tmp_path / "a/run") == results_of(tmp_path / "b/run")


def test_other_files_in_a_cache_folder_are_left_alone(field, tmp_path):
    (tmp_path / "cache/shards/cells-old").mkdir(parents=True)
    mine = [tmp_path / "cache" / name for name in ("a.safetensors", "shards/train-000.tar", "shards/cells-old/a")]
    for path in mine:
        path.write_text("mine")
    discover(field, SWEEP, out=".")
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.parametrize("options", [{"reuse": "absent", "out": "run"}, {"reuse": "."}])
def test_reuse_needs_both_folders(options, field):
    with pytest.raises(UtdError, match="it must be a"):
        discover(field, **options)
