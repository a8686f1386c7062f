"""What the parts of the GPU benchmark share: the corpus, a clock, and the form of a row."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from gpu_utd import Settings, Source, UtdError
from gpu_utd.corpus import read_corpus
from gpu_utd.corpus.decoding import decode_with_speech
from gpu_utd.embedding.choice import make_embedder
from gpu_utd.embedding.embedder import embed_all
from gpu_utd.features.clips import cut_clips
from gpu_utd.features.cmvn import normalise
from gpu_utd.features.extraction import extract_speech
from gpu_utd.records import Recording, Samples, Skipped
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.segments.choice import cut_segments
from gpu_utd.tensors import Segments, Speech

Result = TypeVar("Result")
WAYS = {"kernels": "on", "portable": "off"}  # the values of Settings.kernels


def row(measure: str, way: str, value: float | str, unit: str = "", note: str = "") -> dict:
    return {"measure": measure, "way": way, "value": value, "unit": unit, "note": note}


def attempt(measure: str, way: str, rows: Iterator[dict]) -> Iterator[dict]:
    """The rows, or one that says why this machine cannot give them."""
    try:
        yield from rows
    except (UtdError, torch.OutOfMemoryError) as error:
        yield row(measure, way, "not run", note=str(error)[:150])


class DeviceWatch(Stopwatch):
    """Seconds by stage, between CUDA events where there is a card."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.on_card = device.type == "cuda"

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = self._now()
        yield
        end = self._now()
        if self.on_card:
            end.synchronize()
        self.seconds[name] = self.seconds.get(name, 0) + (
            start.elapsed_time(end) / 1000 if self.on_card else end - start
        )

    def _now(self):
        if not self.on_card:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event


@dataclass
class Task:
    root: str
    device: torch.device
    hours: float
    tiles: tuple[tuple[int, ...], ...] = ()  # to try, besides the usual ones

    @property
    def source(self) -> Source:
        return Source(self.root, translations=None)

    @cached_property
    def heard(self) -> list[tuple[Recording, Samples]]:
        results = decode_with_speech(read_corpus(self.source).recordings, self.device)
        return [(each.recording, each.samples) for each in results if not isinstance(each, Skipped)]

    def speech(self, settings: Settings, device: torch.device | None = None) -> Speech:
        raw = extract_speech(cut_clips(self.heard), settings.features, device or self.device)
        return normalise(raw, settings.method.cmvn)

    def embedded(self, settings: Settings, dtype: torch.dtype) -> tuple[Tensor, Segments]:
        speech = self.speech(settings)
        segments = cut_segments(speech, settings.segments)
        return embed_all(make_embedder(speech, segments, settings), speech.frames, segments, dtype), segments

    def timed(self, work: Callable[[], Result], repeats: int = 3) -> tuple[Result, float]:
        """The result and the median seconds. On a card, a first run compiles and warms up, and is not counted."""
        watch = DeviceWatch(self.device)
        for run in range(-1, repeats) if watch.on_card else [0]:
            with watch.stage(str(run)):
                result = work()
        watch.seconds.pop("-1", None)
        return result, statistics.median(watch.seconds.values())
