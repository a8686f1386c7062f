"""The overlap and suppression kernels against the portable code, on each segment's best match and on one huge slot."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from bench.gpu.task import Task, attempt, row
from gpu_utd import Settings
from gpu_utd.launch import using_kernels
from gpu_utd.pipeline import match_speech
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.selection.suppression import by_slot, in_order, self_overlap, survivors
from gpu_utd.settings import Paper
from gpu_utd.tensors import Matches

HUGE_SLOT = 100_000


def selection(task: Task) -> Iterator[dict]:
    found = match_speech(task.speech(Settings()), Settings(), Stopwatch())
    index, similarity, segments = found.neighbours.index[:, 0], found.neighbours.similarity[:, 0], found.segments
    matches = in_order(Matches(torch.arange(len(index), device=task.device), index.long(), similarity)[index >= 0])
    matches = matches[matches.score.argsort(descending=True)]
    first, second = segments[matches.first], segments[matches.second]
    _, slot, boxes = by_slot(matches, segments)
    merged = slot.clamp(min=slot[min(HUGE_SLOT, len(slot)) - 1])
    jobs = {
        "self-overlap": lambda: self_overlap(first, second),
        "suppression": lambda: survivors(slot, boxes, Paper.pair_overlap),
        "suppression with a huge slot": lambda: survivors(merged, boxes, Paper.pair_overlap),
    }
    for name, job in jobs.items():
        measure = f"{name}, {len(slot):,} pairs"
        yield from attempt(measure, "kernels", _both_ways(task, measure, job))


def _both_ways(task: Task, measure: str, job: Callable[[], Tensor]) -> Iterator[dict]:
    expected, portable = task.timed(job, 9)
    yield row(measure, "portable", 1000 * portable, "ms")
    with using_kernels("on", task.device):
        found, seconds = task.timed(job, 9)
    if torch.equal(found, expected):
        yield row(measure, "kernels", 1000 * seconds, "ms", f"{portable / seconds:.1f} times faster; target 10")
    else:
        yield row(measure, "kernels", "FAILED", note="its result is not the portable code's")
