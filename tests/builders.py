"""Small inputs that several test files use."""

import numpy as np
import soundfile
import torch
from hypothesis import strategies as st
from torch.nn.functional import normalize

from gpu_utd.features.clips import EDGE
from gpu_utd.launch import Choice
from gpu_utd.package import shipped
from gpu_utd.runtime.budget import Budget
from gpu_utd.runtime.cache import Cache
from gpu_utd.runtime.runner import Runner
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Grid, Settings
from gpu_utd.steps import Sizes
from gpu_utd.tensors import Speech, Stretches

DEMO = shipped("demo")
DEMO_AUDIO = sorted((DEMO / "audio").iterdir())
SMALL = Sizes(batch_seconds=15, step=2**9, fewest_rows=2**11, shard_rows=2**12, unsaved_bytes=0)

seeds = st.integers(0, 2**16)
stretch_lengths = st.lists(st.integers(1, 70), min_size=1, max_size=6).map(lambda lengths: [*lengths, 24])


def speech_of(lengths, seed=0, size=5):
    """Random frames, with two stretches to a recording and two recordings to a speaker."""
    length = torch.tensor(lengths)
    end, number = (length + 2 * EDGE).cumsum(0) - EDGE, torch.arange(len(lengths))
    frames = torch.randn(int(end[-1]) + EDGE, size, generator=torch.Generator().manual_seed(seed))
    return Speech(frames, Stretches(end - length, end, number // 2, number % 2 * 100, number // 4), frames[:, 0].abs())


def embedded(lengths, seed, size=8):
    """Grid segments, and a random unit vector for each."""
    segments = grid_segments(speech_of(lengths).stretches, Grid())
    return segments, normalize(torch.randn(len(segments), size, generator=torch.Generator().manual_seed(seed)))


def folder_of(folder, count, seconds=None):
    """The first recordings of the demo, as WAV files with no annotations."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in DEMO_AUDIO[:count]:
        samples, rate = soundfile.read(path)
        soundfile.write(folder / f"{path.stem}.wav", samples[: seconds and int(seconds * rate)], rate)
    return folder


def part_of_demo(folder, count):
    """Those recordings as a corpus, with their speech segments and gold."""
    ids = {path.stem for path in folder_of(folder / "audio", count).iterdir()}
    for name in ("vad.txt", "gold.phn", "gold.wrd"):
        rows = (DEMO / name).read_text(encoding="utf-8").splitlines(keepends=True)
        (folder / name).write_text("".join(row for row in rows if row.split()[0] in ids), encoding="utf-8")
    return folder


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, int(seconds * 16000)).astype(np.float32)


def results_of(folder):
    """Every file of a run folder but its cache and run.json, which holds times."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in ("run.json", ".lock"))
    return {str(name): path.read_bytes() for path in files if (name := path.relative_to(folder)).parts[0] != "cache"}


def runner_in(folder, earlier=None):
    return Runner(torch.device("cpu"), Choice(()), Budget(Settings(), 1e10, folder=folder), Cache(folder, earlier))
