"""Each stage's time, and its progress bar on a terminal."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")


_bar: ContextVar[tuple[Progress, TaskID] | None] = ContextVar("bar", default=None)


class Stopwatch:
    """Seconds by stage. `wait` returns once the device has finished the work queued so far."""

    def __init__(self, show: bool = False, wait: Callable[[], None] = lambda: None) -> None:
        self.seconds: dict[str, float] = {}
        self._console = Console(stderr=True)
        self._show = show and self._console.is_terminal
        self._wait = wait

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        columns = TextColumn("{task.description:<11}"), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=self._console, disable=not self._show) as progress:
            task = progress.add_task(name, total=None)
            token = _bar.set((progress, task))
            try:
                yield
            finally:
                _bar.reset(token)
            self._wait()
            progress.update(task, total=1, completed=1)
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start


def tracked(items: Iterable[Item], total: int) -> Iterator[Item]:
    """Pass the items on, moving the current stage's bar. Loops inside this one leave the bar alone."""
    bar = _bar.get()
    _bar.set(None)
    try:
        for done, item in enumerate(items, 1):
            if bar:
                bar[0].update(bar[1], total=total + 1, completed=done)  # a full bar would stop its clock
            yield item
    finally:
        _bar.set(bar)
