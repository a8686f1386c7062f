"""Each stage's time, and its progress bar on a terminal."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

Item = TypeVar("Item")


_bar: ContextVar[tuple[Progress, TaskID] | None] = ContextVar("bar", default=None)


class Stopwatch:
    """Seconds by stage, with a bar for each inside `with`. `wait` returns once the device has done its queued work."""

    def __init__(self, show: bool = False, wait: Callable[[], None] = lambda: None) -> None:
        self.seconds: dict[str, float] = {}
        console, columns = Console(stderr=True), (TextColumn("{task.description:<11}"), BarColumn())
        shown = show and console.is_terminal
        self._progress = Progress(*columns, TextColumn("{task.fields[seconds]}"), console=console, disable=not shown)
        self._bars: dict[str, TaskID] = {}
        self._wait = wait

    def __enter__(self) -> Self:
        self._progress.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._progress.__exit__(*error)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, progress = time.perf_counter(), self._progress
        if name not in self._bars:
            self._bars[name] = progress.add_task(name, total=None, seconds="")
        token = _bar.set((progress, self._bars[name]))
        try:
            yield
        finally:
            _bar.reset(token)
        self._wait()
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
        progress.update(self._bars[name], total=1, completed=1, seconds=f"{self.seconds[name]:,.1f} s")


def as_finished(futures: Iterable[Future]) -> Iterator[Future]:
    """Like `as_completed`, which on Windows is deaf to Ctrl-C until a task ends."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, timeout=0.25, return_when=FIRST_COMPLETED)
        yield from done


def tracked(items: Iterable[Item], total: int) -> Iterator[Item]:
    """Pass the items on, moving the current stage's bar. Loops inside this one leave the bar alone."""
    if total <= 1:  # a lone item leaves the bar to the loops inside it
        yield from items
        return
    bar = _bar.get()
    _bar.set(None)
    try:
        for done, item in enumerate(items, 1):
            if bar:
                bar[0].update(bar[1], total=total + 1, completed=done)  # full only when the stage ends
            yield item
    finally:
        _bar.set(bar)
