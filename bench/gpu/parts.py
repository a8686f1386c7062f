"""The parts run in a process of their own, so that one that hangs or breaks the card's context costs only itself."""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from bench.gpu import checks, runs, searches, selection, tuning
from bench.gpu.task import Task, attempt, row

PARTS = {  # in order, with the most seconds that each may take
    "tests": (checks.tests, 200),
    "default": (runs.default, 120),
    "search": (searches.search, 60),
    "selection": (selection.selection, 45),
    "paper_search": (searches.paper_search, 90),
    "paper": (runs.paper, 60),
    "command": (runs.command, 60),
    "hours": (runs.hours, 200),
    "tiles": (tuning.tiles, 150),
    "sanitizer": (checks.sanitizer, 200),
}


def rows_of(task: Task, name: str) -> Iterator[dict]:
    with torch.no_grad():
        yield from attempt(name, "", PARTS[name][0](task))


def run_parts(task: Task, names: list[str], deadline: float) -> Iterator[dict]:
    """Every part's rows, or a row that says why it has none. `deadline` is by `time.monotonic`."""
    waiting = list(names)
    while waiting and time.monotonic() < deadline:
        inbox, outbox = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=(task, list(waiting), outbox))
        worker.start()
        outbox.close()
        try:
            while waiting:
                name = waiting.pop(0)
                yield from _received(inbox, min(deadline, time.monotonic() + PARTS[name][1]))
        except TimeoutError:
            yield row(name, "", "not finished", note="out of time; run this part alone")
        except EOFError:
            yield row(name, "", "FAILED", note="its error is printed above")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.kill()
            worker.join()
    yield from (row(name, "", "not run", note="out of time; run this part alone") for name in waiting)


def _received(inbox: Connection, deadline: float) -> Iterator[dict]:
    while inbox.poll(max(deadline - time.monotonic(), 0)):
        if (each := inbox.recv()) is None:
            return
        yield each
    raise TimeoutError


def _work(task: Task, names: list[str], outbox: Connection) -> None:
    os.setsid()  # so that the commands it starts end with it
    if task.device.type == "cuda":
        torch.cuda.set_device(task.device)
    for name in names:
        for each in rows_of(task, name):
            outbox.send(each)
        torch.cuda.empty_cache()
        outbox.send(None)
