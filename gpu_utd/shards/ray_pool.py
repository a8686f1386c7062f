"""Tasks handed to Ray workers one at a time, and handed out again when a worker is lost."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple, TypeVar

from gpu_utd.errors import SettingError, UtdError
from gpu_utd.shards import ray_worker

Task = TypeVar("Task")
ATTEMPTS = 4


class Seat(NamedTuple):
    """Room for one worker: a core, or a GPU with its share of the node's cores."""

    node: str
    host: str
    number: int
    cores: int
    gpus: int


def find_seats(ray: Any, cuda: bool, task_bytes: int = 0) -> list[Seat]:
    """As many on each living node as its cores or GPUs allow, and its memory."""
    seats = []
    for node in ray.nodes():
        cores, gpus, memory = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU", "memory"))
        if count := node["Alive"] and (min(cores, gpus) if cuda else cores):
            fitting = min(count, memory // max(task_bytes, 1))
            where = node["NodeID"], node["NodeManagerHostname"]
            seats += [Seat(*where, number, cores // count, int(cuda)) for number in range(fitting)]
    if not seats:
        needs = ("a GPU" if cuda else "a core") + (f" and {task_bytes / 1e9:,.1f} GB of memory" if task_bytes else "")
        raise SettingError(f"no node of the Ray cluster can run a task, which needs {needs}")
    return seats


class Workers:
    """`connect` returns Ray once it is ready. `threads` is set for a Ray of our own, whose one node needs no check."""

    def __init__(self, description: str, connect: Callable[[], Any], cuda: bool, folder: Path, threads: int = 0):
        self.description = description
        self._connect, self._cuda, self._folder, self._threads = connect, cuda, folder, threads
        self._actors: dict[Seat, Any] = {}
        self._checked: set[str] = set()
        self._closed = False

    def run(self, work: Callable[[Task], None], tasks: Sequence[Task], task_bytes: int) -> Iterator[None]:
        """Yields once as each task ends, in any order."""
        if not tasks:
            return
        ray = self._ray()
        seats = find_seats(ray, self._cuda, task_bytes)
        place = str(Path.cwd()), [str(Path(entry).absolute()) for entry in sys.path]
        self._check_nodes(seats, place)
        job = (*place, ray.put(ray.cloudpickle.dumps(work)))
        # A call's seat and task. A worker gets tasks once `begin` has answered, so none waits on a worker that is late.
        calls: dict[Any, tuple[Seat, int | None]] = {self._begin(seat, job): (seat, None) for seat in seats}
        waiting, idle, losses = deque(range(len(tasks))), deque[Seat](), Counter[Seat | int]()
        try:
            while waiting or any(task is not None for _, task in calls.values()):
                if not calls:
                    raise UtdError("every Ray worker was lost; the same command carries on from here")
                [call], _ = self._ray().wait(list(calls))
                seat, task = calls.pop(call)
                if answered := self._answered(call):
                    idle.append(seat)
                else:
                    ray.kill(self._actors.pop(seat))
                    losses[culprit := seat if task is None else task] += 1
                    if losses[culprit] < ATTEMPTS:
                        calls[self._begin(seat, job)] = seat, None
                    elif task is not None:
                        raise UtdError(f"a task lost its worker {ATTEMPTS} times, last on {seat.host}; out of memory?")
                    if task is not None:
                        waiting.appendleft(task)
                while idle and waiting:
                    free, number = idle.popleft(), waiting.popleft()
                    calls[self._actors[free].do.remote(ray.cloudpickle.dumps(tasks[number]))] = free, number
                if answered and task is not None:
                    yield
        finally:
            for seat, task in calls.values():
                if task is not None and seat in self._actors:
                    ray.kill(self._actors.pop(seat))
            for actor in self._actors.values():
                actor.end.remote()

    def close(self) -> None:
        while self._actors:
            self._ray().kill(self._actors.popitem()[1])
        self._closed = True

    def _ray(self) -> Any:
        if self._closed:  # Ray would start itself again, with its own defaults
            raise RuntimeError("these Ray workers have been closed")
        return self._connect()

    def _begin(self, seat: Seat, job: tuple[Any, ...]) -> Any:
        if seat not in self._actors:
            actor = self._remote(ray_worker.Worker, seat.node, num_cpus=seat.cores, num_gpus=seat.gpus)
            self._actors[seat] = actor.remote(self._threads or seat.cores)
        return self._actors[seat].begin.remote(*job)

    def _remote(self, code: Any, node: str, **resources: int) -> Any:
        ray = self._ray()
        ray.cloudpickle.register_pickle_by_value(ray_worker)
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        return ray.remote(scheduling_strategy=there, **resources)(code)

    def _answered(self, call: Any) -> bool:
        """False if the worker was lost. An error that a user can fix is raised as it was; a bug keeps its traceback."""
        ray = self._ray()
        try:
            ray.get(call)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UtdError | OSError | MemoryError):
                raise error.cause from None
            raise
        except ray.exceptions.RayError:
            return False
        return True

    def _check_nodes(self, seats: list[Seat], place: tuple[str, list[str]]) -> None:
        hosts = {seat.node: seat.host for seat in seats if seat.node not in self._checked}
        if self._threads or not hosts:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=self._folder, prefix=".shared-") as marker:
            given = *place, Path(marker.name).absolute(), ray_worker.source_digest()
            calls = {node: self._remote(ray_worker.node_fault, node, num_cpus=0).remote(*given) for node in hosts}
            for node, call in calls.items():
                if self._answered(call) and (fault := self._ray().get(call)):
                    raise SettingError(f"the Ray node {hosts[node]} {fault}")
        self._checked.update(hosts)
