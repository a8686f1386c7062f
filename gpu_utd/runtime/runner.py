"""Steps carried out within a budget: on threads or workers, with each task's result kept as a shard."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from gpu_utd.launch import Choice, choosing
from gpu_utd.runtime.blocks import blocks_within, tasks_on_threads, with_smaller_blocks
from gpu_utd.runtime.budget import Budget, Limits
from gpu_utd.runtime.cache import Cache, Shard, digest, save_shard
from gpu_utd.runtime.executors import Workers
from gpu_utd.runtime.progress import tracked
from gpu_utd.runtime.rows import Maps
from gpu_utd.steps import Extent, Footprint, Step, computed, end_to_end, walk

Result = TypeVar("Result")
Work = Callable[[Any, Path | None], Any]  # a task, and its shard's folder if it has one, to its result


class Runner:
    """With no cache, every task runs and its tensors stay where it made them."""

    def __init__(
        self,
        device: torch.device,
        kernels: Choice,
        budget: Budget,
        cache: Cache | None = None,
        workers: Workers | None = None,
    ) -> None:
        self.device, self.kernels, self.budget, self.cache, self.workers = device, kernels, budget, cache, workers
        self.limits, self.maps = Limits(), Maps()

    def admit(self, extent: Extent, needs: Footprint, unsaved_bytes: float = 0) -> None:
        """Keep to the budget from here on, or say in one line why this corpus cannot."""
        self.limits = self.budget.limits(extent, needs, unsaved_bytes)
        self.maps.capacity = self.limits.map_bytes

    def call(self, function: Callable[[], Result]) -> Result:
        """With the run's kernels and blocks."""
        return _called(self.device, self.kernels, self.budget.block_bytes, function)

    def keep(self, name: str, make: Callable[[], Any]) -> Any:
        """Make a result and save it under this name. If `make` gives a step, that is carried out, task by task."""
        assert self.cache
        before, value = dict(self.kernels.ran), make()
        if isinstance(value, Step):
            key = name.rpartition("-")[2]
            entry, value = {"shards": self._names(value, key)}, self._result(value, key)
        else:
            entry = {"value": value}
        ran = {job: how for job, how in self.kernels.ran.items() if job not in before}
        save_shard(self.cache.folder / name, lambda _: entry, ran, self.device)
        self.cache.made(name)
        return value

    def stored(self, name: str) -> Any:
        """What `keep` left under this name, if it is all still there."""
        if not (shard := self.cache and self.cache.find(name)):
            return None
        self.kernels.ran.update(shard.ran)
        entry = shard.value(self.device)
        return entry["value"] if "value" in entry else self._found(entry["shards"])

    def in_memory(self, value: Any) -> Any:
        return computed(value, self.device) if isinstance(value, Step) else value

    def each(
        self, prepare: Callable[[], Work], tasks: dict[str, Any], at_once: int, costs: Sequence[float] | None = None
    ) -> list[Any]:
        """The result of each task, which is kept under the name given for it."""
        names, made = list(tasks), {}
        if self.cache:
            missing = [name for name in names if not self.cache.find(name)]
            if self.limits.cramped and missing:
                self.cache.prune(f"{missing[0].partition('-')[0]}-")
        else:
            missing = names
        self.maps.clear()
        saving = partial(_saving, prepare, self.device, self.kernels, self.budget.block_bytes, self.budget.folder)
        jobs = [(name, tasks[name]) for name in missing]
        if self.workers and len(jobs) > 1:
            ends: Iterator[object] = self.workers.run(saving, jobs, self.limits.task_bytes)
        else:
            work = saving() if jobs else None

            def run(number: int) -> None:
                result = work(jobs[number])  # type: ignore[misc]
                if self.limits.whole or not self.cache:
                    made[missing[number]] = result

            cost = dict(zip(names, costs or [1.0] * len(names), strict=True))
            ends = tasks_on_threads(run, [cost[name] for name in missing], at_once, self.device)
        for _ in tracked(ends, len(jobs)):
            pass
        self.maps.clear()
        if not self.cache:
            return [made.pop(name) for name in names]
        shards = [self.cache.made(name) for name in names]
        return [self._value(shard, made.pop(name, None)) for name, shard in zip(names, shards, strict=True)]

    def _result(self, last: Step[Result], key: str) -> Result:
        def make(step: Step, inputs: list) -> Any:
            if self.limits.brief and step is not last:
                return computed(replace(step, inputs=tuple(inputs)), self.device)
            bare = replace(step, inputs=())  # workers are sent the values, and not the steps that led to them
            tasks = dict(zip(self._names(step, key), step.tasks or [None], strict=True))
            parts = self.each(partial(_without_folder, bare, inputs), tasks, step.at_once)
            return end_to_end(parts)

        def forget(step: Step) -> None:
            assert self.cache
            self.maps.clear()
            self.cache.discard(f"{step.name}-{key}-")

        return walk(last, lambda step: self._found(self._names(step, key)), make, forget)

    def _names(self, step: Step, key: str) -> list[str]:
        return [shard_name(step.name, key, task) for task in step.tasks or [None]]

    def _found(self, names: Sequence[str]) -> Any:
        assert self.cache
        shards = [shard for name in names if (shard := self.cache.find(name))]
        return end_to_end([self._value(shard) for shard in shards]) if len(shards) == len(names) else None

    def _value(self, shard: Shard, made: Any = None) -> Any:
        self.kernels.ran.update(shard.ran)
        return shard.value(self.device, None if self.limits.whole else self.maps) if made is None else made


def shard_name(name: str, key: str, task: object) -> str:
    return f"{name}-{key}-{digest(task)[:16]}"


def _called(device: torch.device, kernels: Choice, block_bytes: int, function: Callable[[], Result]) -> Result:
    with torch.no_grad(), choosing(kernels), blocks_within(block_bytes):
        return with_smaller_blocks(function, device)


def _without_folder(step: Step, inputs: list) -> Work:
    work = step.work(inputs)
    return lambda task, _: work(task)


def _saving(
    prepare: Callable[[], Work], device: torch.device, kernels: Choice, block_bytes: int, cache: Path | None
) -> Callable[[tuple[str, Any]], Any]:
    """The function of a named task, in any thread or process."""
    kernels = replace(kernels, ran={}) if cache else kernels
    call = partial(_called, device, kernels, block_bytes)
    work = call(prepare)

    def run(job: tuple[str, Any]) -> Any:
        def make(folder: Path | None) -> Any:
            return call(lambda: work(job[1], folder))

        return save_shard(cache / job[0], make, kernels.ran, device) if cache else make(None)

    return run
