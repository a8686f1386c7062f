"""Where the stages' results are kept: in memory, or in a folder from which a later run takes what is finished."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch

from gpu_utd.launch import Choice, choosing, current_choice
from gpu_utd.runtime.progress import tracked
from gpu_utd.shards.disk import Maps, mapped
from gpu_utd.shards.files import OUR_NAME, SUFFIX, Saved, Tensors, borrow_shard, delete, find_shard, save_shard
from gpu_utd.shards.keys import digest, program_stamp
from gpu_utd.shards.local import Schedule
from gpu_utd.shards.results import Shard, Shards
from gpu_utd.tensors import Spans

if TYPE_CHECKING:
    from gpu_utd.shards.cluster import Workers

Task = TypeVar("Task")
AnySpans = TypeVar("AnySpans", bound=Spans)


@dataclass(frozen=True)
class Store:
    """With no folder, every task runs and its tensors stay where it made them."""

    folder: Path | None = None
    device: torch.device = torch.device("cpu")  # where rows go when they are read from the folder
    key: str = ""  # a digest of all that the next results depend on
    earlier: Path | None = None  # another run's folder of shards, to take finished ones from
    workers: "Workers | None" = None
    whole: bool = False  # whether results are read whole, and not left on disk
    room: float = math.inf  # bytes on the device for one shard of keys
    at_once: int = 1  # tasks that may decode side by side
    task_bytes: int = 0  # a task's peak memory
    cramped: bool = False  # whether the disk lacks room for old results beside new ones
    maps: Maps = field(default_factory=Maps)
    used: set[str] = field(default_factory=set)

    def given(self, *facts: object) -> "Store":
        """The store for results that also depend on these facts."""
        return replace(self, key=digest(self.key, *facts)) if self.folder else self

    def path(self, name: str, task: object) -> Path:
        assert self.folder
        return self.folder / f"{name}-{digest(program_stamp(), self.key, task)}{SUFFIX}"

    def find(self, name: str, task: object = None) -> Saved | None:
        if not self.folder:
            return None
        self.used.add((path := self.path(name, task)).stem)
        if not (saved := find_shard(path)) and self.earlier and find_shard(self.earlier / path.name):
            with suppress(FileNotFoundError):  # that run may be going on, and done with it
                borrow_shard(self.earlier / path.name, path)
            return find_shard(path)
        return saved

    def make(
        self,
        name: str,
        tasks: Sequence[Task],
        prepare: Callable[[], Callable[[Task], Tensors]],
        schedule: Schedule = map,
    ) -> Shards:
        """A shard for each task, which its `repr` names. `prepare` gives the work, and runs only if there is any.

        On this machine the tasks run by `schedule`: by default one after another, each on all the threads.
        """
        shards: dict[int, Shard | None] = {number: self.find(name, task) for number, task in enumerate(tasks)}
        if missing := [number for number, shard in shards.items() if shard is None]:
            if self.cramped:
                self.prune(f"{name}-*")
            work = prepare()
            self.maps.clear()
            if self.folder:
                jobs: list[tuple] = [(tasks[number], self.path(name, tasks[number])) for number in missing]
                run = partial(self.workers.run, task_bytes=self.task_bytes) if self.workers else schedule
                _finish(run(partial(_run_and_save, work, current_choice()), jobs), len(jobs))
                shards |= {number: self._just_made(name, tasks[number]) for number in missing}
            else:
                jobs = list(zip(tasks, missing, strict=True))
                _finish(schedule(lambda job: shards.update({job[1]: work(job[0])}), jobs), len(jobs))
            self.maps.clear()
        for shard in shards.values():
            if isinstance(shard, Saved) and (choice := current_choice()):
                choice.ran.update(shard.ran)
        return self._as_results([shard for shard in shards.values() if shard is not None])

    def found(self, name: str, tasks: Sequence[object]) -> Shards | None:
        """The tasks' shards, if all are finished."""
        shards: list[Shard] = [shard for task in tasks if (shard := self.find(name, task))]
        return self._as_results(shards) if len(shards) == len(tasks) else None

    def once(self, name: str, work: Callable[[], Tensors]) -> Tensors:
        """One small result, made in this process and read whole."""
        (shard,) = self.here().make(name, [None], lambda: lambda _: work()).shards
        return (
            shard if isinstance(shard, dict) else {key: mapped(shard.path, key).to(self.device) for key in shard.rows}
        )

    def here(self) -> "Store":
        return replace(self, workers=None)

    def shared(self, name: str, spans: AnySpans) -> AnySpans:
        """The spans in a form that can be sent to any number of workers."""
        if not self.workers:
            return spans
        shards = self.here().make(name, [None], lambda: lambda _: vars(spans))
        return type(spans)(**{column: shards[column] for column in vars(spans)})

    def discard(self, *names: str) -> None:
        """Delete all results of these names, which were only steps on the way to one that is now finished."""
        self.maps.clear()
        for name in names if self.folder else ():
            for path in self._entries(f"{name}-*"):
                delete(path)

    def prune(self, pattern: str = "*") -> None:
        """Delete what this run has not used."""
        for path in self._entries(pattern):
            if path.stem not in self.used:
                delete(path)

    def _as_results(self, shards: list[Shard]) -> Shards:
        return Shards(shards, self.device, self.whole, self.maps)

    def _entries(self, pattern: str) -> list[Path]:
        return [path for path in self.folder.glob(pattern) if OUR_NAME.fullmatch(path.name)] if self.folder else []

    def _just_made(self, name: str, task: object) -> Saved:
        if (saved := find_shard(path := self.path(name, task))) is None:
            raise OSError(f"{path} was written, but cannot be read")
        return saved


def _run_and_save(work: Callable[[Task], Tensors], choice: Choice | None, job: tuple[Task, Path]) -> None:
    with torch.no_grad(), choosing(replace(choice or Choice(()), ran={})) as ran:
        save_shard(job[1], work(job[0]), ran)


def _finish(endings: Iterator[object], count: int) -> None:
    for _ in tracked(endings, count) if count > 1 else endings:  # a lone task moves the bar itself
        pass
