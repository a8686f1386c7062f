"""Tasks on this machine's threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from functools import partial
from typing import Any, TypeVar

import torch

from gpu_utd.runtime.blocks import thread_pool

Task = TypeVar("Task")
Schedule = Callable[[Callable[[Any], None], Sequence[Any]], Iterator[object]]  # runs tasks, and yields as each ends


def side_by_side(
    work: Callable[[Task], object], tasks: Sequence[Task], cost: Callable[[Task], float], most: int
) -> Iterator[object]:
    """Up to `most` tasks at once, yielding as each ends. A small task has one thread, and a large one its share."""
    costs = [cost(task) for task in tasks]
    threads, total = torch.get_num_threads(), max(sum(costs), 1e-9)
    at_once = min(threads, most, len(tasks))
    if at_once <= 1:
        yield from map(work, tasks)
        return

    def run(number: int) -> None:
        share = max(2 * costs[number] / total, 1 / at_once)  # twice its due, so that no core idles at the end
        torch.set_num_threads(min(math.ceil(threads * share), threads))
        work(tasks[number])

    large_first = sorted(range(len(tasks)), key=lambda number: costs[number] * threads < total / 2)
    with thread_pool(at_once) as pool:
        for future in as_completed([pool.submit(run, number) for number in large_first]):
            yield future.result()


def two_at_once(device: torch.device) -> Schedule:
    """On a CPU, one task's sorting and writing then overlap another's blocks, for the memory of one more."""
    return partial(side_by_side, cost=lambda _: 1.0, most=2 if device.type == "cpu" else 1)
