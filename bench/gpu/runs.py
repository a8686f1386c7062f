"""Whole runs: from samples in memory to selected pairs, at scale, and as a command."""

import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from bench.gpu.task import WAYS, DeviceWatch, Task, attempt, row
from bench.report import timed
from gpu_utd import Settings
from gpu_utd.corpus import gold_of
from gpu_utd.evaluation import at_coverage
from gpu_utd.launch import choose_kernels, using_kernels
from gpu_utd.pipeline import match_speech
from gpu_utd.records import Pairs
from gpu_utd.selection.ranking import depth_for_coverage
from gpu_utd.settings import Default, Exact, Paper
from gpu_utd.tensors import FRAME_RATE, Speech, Stretches, in_seconds

CHECKOUT = Path(__file__).parents[2]
NOISE = 0.3  # added to the normalised frames of a copy


def _discovered(task: Task, settings: Settings, device: torch.device) -> tuple[Pairs, dict[str, float]]:
    watch = DeviceWatch(device)
    ids = tuple(recording.id for recording, _ in task.heard)  # which decodes them, before the clock starts
    with using_kernels(settings.kernels, device):
        with watch.stage("features"):
            speech = task.speech(settings, device)
        found = match_speech(speech, settings, watch)
        with watch.stage("selection"):
            matches = found.matches
            if isinstance(settings.method, Default):
                matches = matches[: depth_for_coverage(matches, speech, found.segments, settings.method.coverage)]
            return in_seconds(matches, found.segments, speech.stretches, ids), watch.seconds


def _seconds(measure: str, way: str, seconds: dict[str, float], target: int) -> dict:
    stages = ", ".join(f"{name} {value:.3g}" for name, value in seconds.items())
    return row(measure, way, sum(seconds.values()), "s", f"{stages}; target {target}")


def _ned(task: Task, way: str, pairs: Pairs) -> dict:
    point = (gold := gold_of(task.source)) and at_coverage(gold, pairs, 0.5)
    if not point:
        return row("NED at coverage 50", way, "not run", note="the pairs fall short of it" if gold else "no gold")
    return row("NED at coverage 50", way, 100 * point["ned"], "%", "target: the CPU's, plus 0.3 at most")


def default(task: Task) -> Iterator[dict]:
    def run(way: str) -> Iterator[dict]:
        for _ in range(2 if task.device.type == "cuda" else 1):
            pairs, seconds = _discovered(task, Settings(kernels=WAYS[way]), task.device)
        yield _seconds("method=default, warm", way, seconds, 3)
        yield _ned(task, way, pairs)

    for way in WAYS:
        yield from attempt("method=default, warm", way, run(way))
    yield _ned(task, "CPU", _discovered(task, Settings(), torch.device("cpu"))[0])


def paper(task: Task) -> Iterator[dict]:
    """Only the faster way, since the portable one and FAISS would take minutes; `paper_search` times them."""
    way = _best_way(task)
    _, seconds = _discovered(task, Settings(Paper(), search=Exact(), kernels=WAYS[way]), task.device)
    yield _seconds("method=paper search=exact", way, seconds, 30)


def hours(task: Task) -> Iterator[dict]:
    speech, watch, way = task.speech(Settings()), DeviceWatch(task.device), _best_way(task)
    own = int(speech.stretches.length.sum()) / FRAME_RATE / 3600
    copies = math.ceil(task.hours / own)
    with using_kernels(WAYS[way], task.device):
        match_speech(_perturbed(speech, copies), Settings(), watch)
    yield _seconds(f"{copies * own:.3g} hours, from perturbed copies of the frames", way, watch.seconds, 180)


def _perturbed(speech: Speech, copies: int) -> Speech:
    frames, stretches = speech.frames.repeat(copies, 1), speech.stretches
    copy = torch.arange(copies, device=frames.device)[:, None]
    steps = {"start": len(speech.frames), "end": len(speech.frames), "recording": stretches.recording.max() + 1}
    columns = {name: (column + copy * steps.get(name, 0)).flatten() for name, column in vars(stretches).items()}
    torch.manual_seed(0)
    frames.add_(torch.randn_like(frames), alpha=NOISE)
    return replace(speech, frames=frames, stretches=Stretches(**columns), envelope=speech.envelope.repeat(copies))


def _best_way(task: Task) -> str:
    way = "kernels" if task.device.type == "cuda" else "portable"
    choose_kernels(WAYS[way], task.device)
    return way


def command(task: Task) -> Iterator[dict]:
    way = _best_way(task)
    with tempfile.TemporaryDirectory() as out:
        corpus = [f"corpus.root={task.root}", *(f"corpus.{part}=null" for part in ("phones", "words", "translations"))]
        words = [
            "-m",
            "gpu_utd",
            "+corpus=folder",
            *corpus,
            f"device={task.device}",
            f"kernels={WAYS[way]}",
            f"out={out}",
        ]
        _, seconds = timed(
            lambda: subprocess.run([sys.executable, *words], cwd=CHECKOUT, check=True, stdout=subprocess.DEVNULL)
        )
    yield row("the whole command", way, seconds, "s", "with compiled kernels cached; target 15")
