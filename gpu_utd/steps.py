"""How a stage describes large work: as steps that split into tasks, and as the bytes that it takes.

A step is only a description. `computed` carries it out in memory; the pipeline may keep its tasks' results on disk
and share them among workers, without the stage knowing.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from gpu_utd.runtime.blocks import slices, tasks_on_threads
from gpu_utd.runtime.progress import tracked
from gpu_utd.tensors import Rows

Result = TypeVar("Result")

USUAL_TASKS = 8  # enough to share between a few workers, and few enough to cost nothing on one


@dataclass(frozen=True, eq=False)
class Step(Generic[Result]):
    """`function(*inputs, task)` for each task, with the results end to end; or `function(*inputs)` with no tasks.

    An input that is a step stands for its result. Results are tensors, or dataclasses and tuples of them.
    """

    name: str  # unique within its stage
    function: Callable[..., Any]
    inputs: tuple
    tasks: Sequence[Any] | None = None
    prepared: bool = False  # `function(*inputs)` runs once in each process, and gives the function of a task
    at_once: int = 1  # tasks on a CPU's threads, so that one's sorting and writing overlap another's arithmetic

    @property
    def earlier(self) -> list["Step"]:
        return [each for each in self.inputs if isinstance(each, Step)]

    def work(self, inputs: Sequence[Any]) -> Callable[[Any], Result]:
        """The function of a task, given the values of the inputs."""
        if self.tasks is None:
            return lambda _: self.function(*inputs)
        return self.function(*inputs) if self.prepared else lambda task: self.function(*inputs, task)


@dataclass(frozen=True)
class Sizes:
    """Where work is cut. The cuts follow from the number of rows alone, so that every machine makes the same."""

    batch_seconds: int = 600  # of recordings that are decoded together on a CPU
    step: int = 2**14  # rows; a multiple of every block whose edges could sway a result
    fewest_rows: int = 2**16
    shard_rows: int = 2**21  # the most in one task, or in one shard of keys
    unsaved_bytes: float = 2.5e9  # a run with fewer in all its rows remakes its steps sooner than it would save them

    def tasks(self, count: int, most: float | None = None) -> list[slice]:
        size = max(-(-count // (USUAL_TASKS * self.step)) * self.step, self.fewest_rows)
        return slices(count, min(size, power_of_two_within(most or self.shard_rows)))

    def task_rows(self, count: float) -> float:
        """About how many rows each of `tasks` has."""
        return min(count, max(count / USUAL_TASKS, self.fewest_rows), self.shard_rows)


@dataclass(frozen=True)
class Extent:
    """How large a corpus is."""

    recordings: int
    seconds: float  # of speech
    frames: float  # margins included
    segments: float
    most_segments: float  # in one recording
    longest: float  # recording, in seconds


@dataclass(frozen=True)
class Footprint:
    """The bytes that a stage takes for a corpus of some extent."""

    program: float = 0  # on the host, throughout
    decoding: float = 0  # on the host, for one task
    resident: float = 0  # on the device, to the end of the run
    working: float = 0  # on the device, for one task
    keys: float = 0  # on the device, for all the keys of a search that takes as many as fit
    stored: float = 0  # rows that can stay on disk
    files: float = 0  # on disk alone

    def __add__(self, other: "Footprint") -> "Footprint":
        """Stages run one after another, so only the largest task counts."""
        total = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return Footprint(**total | {"working": max(self.working, other.working)})


def power_of_two_within(limit: float) -> int:
    return 1 << max(int(limit), 1).bit_length() - 1


def unsplit(parts: list[slice], group: Tensor) -> list[slice]:
    """The parts of all rows, with each cut moved back to the start of its group. `group` (N,) never falls."""
    starts = torch.tensor([part.start for part in parts], device=group.device)
    cuts = torch.searchsorted(group, group[starts]).unique().tolist()
    return list(map(slice, cuts, [*cuts[1:], len(group)]))


def gathered(name: str, rows: Rows | Step[Rows], index: Tensor, tasks: Sequence[slice]) -> Step[Rows]:
    """`rows[index]`, for later steps to read in order."""
    return Step(name, lambda rows, index, part: rows[index[part]], (rows, index), tasks)


def end_to_end(parts: list[Any]) -> Any:
    """Tasks' results as one: rows and tuples are joined, dataclasses field by field. The list is emptied."""
    parts[:] = [part for part in parts if part is not None]
    first: Any = parts[0] if parts else None
    if len(parts) <= 1:
        return first
    if isinstance(first, Tensor):
        whole = first.new_empty(sum(map(len, parts)), *first.shape[1:])
        for rows in whole.split([len(part) for part in parts]):
            rows.copy_(parts.pop(0))  # so that the whole is never held twice
        return whole
    if hasattr(first, "followed_by"):
        return first.followed_by(parts[1:])
    if is_dataclass(first):
        return type(first)(*(end_to_end([getattr(part, each.name) for part in parts]) for each in fields(first)))  # type: ignore[misc]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    return tuple(chain(*parts)) if isinstance(first, tuple) else first


def walk(
    last: Step[Result],
    finished: Callable[[Step], Any],
    make: Callable[[Step, list], Any],
    forget: Callable[[Step], None] = lambda _: None,
) -> Result:
    """A step's result. One that is not `finished` is made from its inputs, and forgotten once nothing waits for it."""
    results: dict[Step, Any] = {}
    begun = [last]  # each waits for the one after it
    while begun:
        step, wanted = begun[-1], _wanted(last, results)
        if (found := finished(step)) is None:
            if waiting := [each for each in step.earlier if each not in results]:
                begun.append(waiting[0])
                continue
            found = make(step, [results[each] if isinstance(each, Step) else each for each in step.inputs])
        results[begun.pop()] = found
        for spent in wanted - _wanted(last, results):
            results.pop(spent, None)
            forget(spent)
    return results[last]


def _wanted(step: Step, done: Container[Step]) -> set[Step]:
    return {step}.union(*(() if step in done else (_wanted(each, done) for each in step.earlier)))


def computed(step: Step[Result], device: torch.device) -> Result:
    """A step's result, in memory."""

    def make(step: Step, inputs: list) -> Any:
        work, tasks, parts = step.work(inputs), step.tasks or [None], {}
        ends = tasks_on_threads(lambda n: parts.update({n: work(tasks[n])}), [1.0] * len(tasks), step.at_once, device)
        for _ in tracked(ends, len(tasks)):
            pass
        return end_to_end([parts.pop(number) for number in range(len(tasks))])

    return walk(step, lambda _: None, make)
