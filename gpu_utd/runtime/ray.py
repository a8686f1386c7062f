"""Workers on a Ray cluster that is already running."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import torch

from gpu_utd.errors import SettingError, counted, optional_module
from gpu_utd.package import source_digest
from gpu_utd.runtime.executors import Workers, thread_variables
from gpu_utd.settings.commands import ADDRESS

CONNECT_SECONDS = 5


class Actor:
    """A core of a node, or a GPU with its share of the cores. A process that has used one GPU cannot take another."""

    def __init__(self, ray: Any, node: dict, cores: int, gpus: int) -> None:
        self.host = node["NodeManagerHostname"]
        self.lost = ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        self._ray, self._cores, self._handle = ray, cores, None
        self._kind = ray.remote(scheduling_strategy=there, num_cpus=cores, num_gpus=gpus)(_worker_class())

    def submit(self, function: Callable, *arguments: Any) -> Future:
        path = [str(Path(entry).absolute()) for entry in sys.path]
        handle = self._handle = self._handle or self._kind.remote(thread_variables(self._cores), path)
        return handle.call.remote(self._ray.cloudpickle.dumps((function, arguments))).future()

    def stop(self) -> None:
        if self._handle:
            self._ray.kill(self._handle)
        self._handle = None


@contextmanager
def ray_workers(cluster: str, device: torch.device, folder: Path) -> Iterator[Workers]:
    """A program that already uses Ray keeps its connection."""
    ray, cuda = optional_module("ray", f"cluster={cluster}", "cluster"), device.type == "cuda"
    actors: dict[str, list[Actor]] = {}  # by node

    def seats(task_bytes: float) -> list[Actor]:
        """As many on each living node as its cores or GPUs allow, and its memory."""
        found = []
        for node in ray.nodes():
            cores, gpus, memory = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU", "memory"))
            if count := node["Alive"] and (min(cores, gpus) if cuda else cores):
                if node["NodeID"] not in actors:
                    actors[node["NodeID"]] = [Actor(ray, node, cores // count, int(cuda)) for _ in range(count)]
                    for actor in actors[node["NodeID"]]:
                        stack.callback(actor.stop)
                    _check_node(actors[node["NodeID"]][0], folder)
                found += actors[node["NodeID"]][: int(memory / max(task_bytes, 1))]
        if not found:
            memory_needed = f" and {task_bytes / 1e9:,.1f} GB of memory" if task_bytes else ""
            needs = ("a GPU" if cuda else "a core") + memory_needed
            raise SettingError(f"no node of the Ray cluster can run a task, which needs {needs}")
        return found

    with ExitStack() as stack:
        if not ray.is_initialized():
            _join(ray, cluster)
            stack.callback(ray.shutdown)
        yield Workers(f"{counted(len(seats(0)), 'Ray worker')} on {counted(len(actors), 'node')}", seats, folder)


def _join(ray: Any, cluster: str) -> None:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        if address := ADDRESS.fullmatch(cluster):  # Ray would try for minutes
            socket.create_connection((address["host"].strip("[]"), int(address["port"])), CONNECT_SECONDS).close()
        ray.init(cluster, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        reason = " ".join(str(error).split()).split(". ")[0]
        if isinstance(error, ray.exceptions.AuthenticationError):
            reason = "its token is not ours; set RAY_AUTH_MODE and RAY_AUTH_TOKEN as on its head"
        raise SettingError(f"cluster is {cluster}, which could not be joined: {reason}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)


def _worker_class() -> type:
    """Made in a function so that it travels as code: a node may lack gpu_utd, or have another."""

    class Worker:
        def __init__(self, variables: dict[str, str], path: list[str]) -> None:
            os.environ.update(variables)
            sys.path[:] = dict.fromkeys([*path, *sys.path])

        def call(self, pickled: bytes) -> object:
            import pickle

            function, arguments = pickle.loads(pickled)
            return function(*arguments)

    return Worker


def _check_node(actor: Actor, folder: Path) -> None:
    cwd, ours, shared = Path.cwd(), source_digest(), "it must be on a file system that all nodes share"

    def fault(marker: Path) -> str | None:
        if not marker.exists():
            return f"does not see {marker.parent}; {shared}"
        if not cwd.is_dir():
            return f"does not see the working folder {cwd}; {shared}"
        try:
            from gpu_utd.package import source_digest as theirs

            if theirs() == ours:
                return None
        except ImportError:
            pass
        return "does not have the same gpu_utd as this machine; install one version on all nodes"

    folder.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=folder, prefix=".shared-") as marker:
        if said := actor.submit(fault, Path(marker.name).absolute()).result():
            raise SettingError(f"the Ray node {actor.host} {said}")
