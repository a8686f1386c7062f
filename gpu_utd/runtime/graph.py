"""A table of stages, each worked out when it is first wanted.

A stage is called with what it is declared to read and with nothing else, and its key in the cache is made from the
keys of those. So no result can outlive a change in anything that it was made from.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar, overload

from gpu_utd.runtime.cache import digest, program_stamp
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.runtime.runner import Runner
from gpu_utd.steps import Extent, Footprint, Step

Value = TypeVar("Value")

RESOURCES = ("runner", "footprint")  # these decide how a result is reached and not what it is, so no key holds them


@dataclass
class Stage(Generic[Value]):
    function: Callable[..., Any]
    reads: list[str]  # its arguments: inputs and other stages, or their attributes
    timed: str  # the entry of `seconds` that it counts towards
    kept: bool = False  # in the cache; a stage that gives a `Step` must be
    transient: Callable[[Any], bool] | None = None  # from the settings: whether it is too quick to make for its size
    by_value: bool = False  # it reads files, or often gives the same again, so its key is made from its result
    stamp: Callable[..., object] | None = None  # from its result and its arguments: what else its key must hold
    needs: Callable[..., Footprint] | None = None  # from the extent, the settings and the device

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, graph: "Graph", _: type) -> Value:
        return graph.value(self.name)


@overload
def stage(timed: str, function: Callable[..., Step[Value]], reads: str, **options: Any) -> Stage[Value]: ...
@overload
def stage(timed: str, function: Callable[..., Value], reads: str, **options: Any) -> Stage[Value]: ...
def stage(timed: str, function: Callable[..., Any], reads: str, **options: Any) -> Stage:
    return Stage(function, reads.split(), timed, **options)


class Graph:
    """A subclass's `stage` attributes are the table. `given` are its inputs, and any stages that are already known."""

    def __init__(self, runner: Runner, watch: Stopwatch, **given: Any) -> None:
        self.runner, self.watch = runner, watch
        self._given, self._keys = set(given), dict[str, str]()
        self._values = {**given, "runner": runner}
        tables = (vars(kind).items() for kind in reversed(type(self).__mro__))
        self._stages = {name: row for table in tables for name, row in table if isinstance(row, Stage)}

    def value(self, read: str) -> Any:
        name, *attributes = read.split(".")
        if name == "footprint":  # kept among the values, it would keep them all, and their files, after the run
            return self.footprint
        if name not in self._values:
            self._values[name] = self._made(self._stages[name])
        return reduce(getattr, attributes, self._values[name])

    def key(self, read: str) -> str:
        """What stands for a value in the keys of the stages that read it."""
        if read not in self._keys:
            self._keys[read] = self._key(read)
        return self._keys[read]

    def entry(self, name: str) -> str:
        """A stage's name in the cache."""
        row = self._stages[name]
        return f"{name}-{digest(program_stamp(), self.runner.kernels.kernels, row.function, *map(self.key, row.reads))}"

    def restore(self, entries: dict[str, str]) -> bool:
        """Take these stages from the cache by their `entry` in an earlier run, if all are there."""
        found = {name: self.runner.stored(entry) for name, entry in entries.items()}
        if None in found.values():
            return False
        self._values |= found
        self._keys |= {name: entry for name, entry in entries.items() if not self._stages[name].by_value}
        return True

    def run(self, until: str) -> None:
        """The stages up to this one, in the order of the table. A transient one is made only if another wants it."""
        for name, row in self._stages.items():
            if not self._is_transient(row):
                self.value(name)
            if name == until:
                break

    def tidy(self) -> None:
        """Leave in the cache only what this run has used, and of that nothing transient."""
        assert self.runner.cache
        for row in filter(self._is_transient, self._stages.values()):
            self._values.pop(row.name, None)
            self.runner.cache.discard(f"{row.name}-")
        self.runner.cache.prune()

    def footprint(self, extent: Extent) -> Footprint:
        given = extent, self.value("settings"), self.runner.device
        return sum((row.needs(*given) for row in self._stages.values() if row.needs), Footprint())

    def _is_transient(self, row: Stage) -> bool:
        return bool(row.transient and row.transient(self.value("settings")))

    def _key(self, read: str) -> str:
        name = read.partition(".")[0]
        if name in RESOURCES:
            return ""
        if name in self._given:
            return digest(self.value(read))
        if name != read:
            return digest(self.key(name), read)
        if (row := self._stages[name]).by_value:
            return digest(self.value(name))
        if stamp := row.stamp:
            given = self.value(name), *self._arguments(row)
            return digest(self.entry(name), self.runner.call(lambda: stamp(*given)))
        return self.entry(name)

    def _arguments(self, row: Stage) -> Iterator[Any]:
        return map(self.value, row.reads)

    def _made(self, row: Stage) -> Any:
        if row.kept and self.runner.cache and not (self.runner.limits.brief and self._is_transient(row)):
            name = self.entry(row.name)
            with self.watch.stage(row.timed):
                if (found := self.runner.stored(name)) is not None:
                    return found
            arguments = list(self._arguments(row))
            with self.watch.stage(row.timed):
                return self.runner.keep(name, lambda: self.runner.call(lambda: row.function(*arguments)))
        arguments = list(self._arguments(row))
        with self.watch.stage(row.timed):
            return self.runner.call(lambda: self.runner.in_memory(row.function(*arguments)))
