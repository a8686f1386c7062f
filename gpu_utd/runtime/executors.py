"""Tasks handed to worker processes one at a time, and handed out again when a worker is lost."""

import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

import cloudpickle
import psutil
import torch

from gpu_utd.errors import UtdError, counted, require
from gpu_utd.runtime.progress import as_finished


class Seat(Protocol):
    """Room for one worker, which is started again by the first call after it is stopped."""

    host: str
    lost: Any  # what a call raises when its worker has gone

    def submit(self, function: Callable, *arguments: Any) -> Future: ...

    def stop(self) -> None: ...


@dataclass
class Workers:
    description: str
    seats: Callable[[float], Sequence[Seat]]  # those with room for a task of so many bytes
    folder: Path  # which all of them see
    attempts: int = 4

    def run(self, prepare: Callable[[], Callable], tasks: Sequence[Any], task_bytes: float = 0) -> Iterator[None]:
        """`prepare()(task)` for each task, with `prepare` called once in each worker. Yields as each task ends."""
        place = str(Path.cwd()), [str(Path(entry).absolute()) for entry in sys.path]
        seats, waiting, losses = self.seats(task_bytes), deque(range(len(tasks))), Counter[int]()
        calls: dict[Future, tuple[Seat, int]] = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        job = self.folder / f"job-{uuid4().hex}"
        try:
            torch.save(prepare, job, pickle_module=cloudpickle)  # workers map its tensors, and so share them
            while waiting or calls:
                busy = [seat for seat, _ in calls.values()]
                for seat in [seat for seat in seats if seat not in busy][: len(waiting)]:
                    number = waiting.popleft()
                    calls[seat.submit(_work_on, *place, job, tasks[number])] = seat, number
                call = next(as_finished(calls))
                seat, number = calls.pop(call)
                if not _was_lost(call, seat):
                    yield
                    continue
                seat.stop()
                losses[number] += 1
                if losses[number] == self.attempts:
                    times = counted(self.attempts, "time")
                    raise UtdError(f"a task lost its worker {times}, last on {seat.host}; out of memory?")
                waiting.appendleft(number)
                seats = self.seats(task_bytes)
            for seat in seats:
                seat.submit(_rest)
        finally:
            for seat, _ in calls.values():
                seat.stop()
            with suppress(OSError):  # Windows keeps it while it is mapped
                job.unlink()


class Process:
    """A seat on this machine."""

    host = "this machine"
    lost: Any = BrokenExecutor

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._executor: Any = None

    def submit(self, function: Callable, *arguments: Any) -> Future:
        from loky import ProcessPoolExecutor  # unlike the standard one, it never runs the user's script again

        if not self._executor:
            self._executor = ProcessPoolExecutor(1, env=self._variables, initializer=_end_with, initargs=(os.getpid(),))
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor:  # lost while it was idle
            self.stop()
            return self.submit(function, *arguments)

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


def thread_variables(threads: int) -> dict[str, str]:
    pools = "OMP", "MKL", "OPENBLAS", "NUMBA"
    return {"OMP_WAIT_POLICY": "PASSIVE", **{f"{pool}_NUM_THREADS": str(threads) for pool in pools}}


@contextmanager
def local_workers(cluster: str, device: torch.device, folder: Path) -> Iterator[Workers]:
    """One for each GPU or core, or as many as `cluster` says. They import torch while the caller goes on."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    gpus = torch.cuda.device_count() if device.type == "cuda" else None
    count = int(cluster) if cluster != "local" else gpus or cores
    require(gpus is None or count <= gpus, "cluster", cluster, f"one worker a GPU at most, and torch finds {gpus}")
    if gpus is None:
        seats = [Process(thread_variables(1)) for _ in range(count)]
    else:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        threads = thread_variables(max(cores // count, 1))
        seats = [Process(threads | {"CUDA_VISIBLE_DEVICES": gpu}) for gpu in visible[:count]]
    memory = psutil.virtual_memory().available
    try:
        for seat in seats:
            seat.submit(_rest)
        yield Workers(counted(count, "worker"), lambda size: seats[: max(int(memory / max(size, 1)), 1)], folder)
    finally:
        for seat in seats:
            seat.stop()


def _was_lost(call: Future, seat: Seat) -> bool:
    """An error that a user can fix is raised as it was; a bug keeps its traceback."""
    try:
        error = call.result()
    except seat.lost:
        return True
    if error:
        raise error
    return False


def _work_on(cwd: str, path: list[str], job: Path, task: object) -> Exception | None:
    os.chdir(cwd)
    sys.path[:] = dict.fromkeys([*path, *sys.path])
    try:
        _prepared(job)(task)
    except (UtdError, OSError, MemoryError) as error:
        return error
    return None


@lru_cache(maxsize=1)
def _prepared(job: Path) -> Callable:
    return torch.load(job, weights_only=False, mmap=True)()


def _rest() -> None:
    """Leave the memory to the command and to the next step."""
    _prepared.cache_clear()
    torch.cuda.empty_cache()


def _end_with(parent: int) -> None:
    """No worker outlives a command that was killed."""

    def watch(process: psutil.Process) -> None:
        while True:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.2)
                    continue
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command stops its workers itself, with no traceback from each
    threading.Thread(target=watch, args=(psutil.Process(parent),), daemon=True).start()
