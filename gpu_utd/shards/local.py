"""Tasks on this machine's threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import TypeVar

import torch

from gpu_utd.blocks import thread_pool

Task = TypeVar("Task")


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
