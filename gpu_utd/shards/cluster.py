"""The `cluster` setting: start a private Ray on this machine, or join one that is running."""

import logging
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from gpu_utd.errors import SettingError, UtdError, counted, optional_module, require
from gpu_utd.settings.commands import ADDRESS
from gpu_utd.shards.ray_pool import Workers, find_seats
from gpu_utd.shards.ray_worker import thread_variables

if TYPE_CHECKING:
    import torch

CONNECT_SECONDS = 5
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback, in place of the route to a public DNS server
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback ports
}
IMPATIENT = {"RAY_gcs_server_port_wait_time_s": "1", "RAY_py_gcs_connect_timeout_s": str(CONNECT_SECONDS)}


@contextmanager
def ray_workers(cluster: str, device: "torch.device", folder: Path) -> Iterator[Workers]:
    """Workers that share `folder` with this process. A Ray that is started here ends with the context."""
    rule = "cuda when cluster is set; choose the GPUs with CUDA_VISIBLE_DEVICES"
    require(device.type != "cuda" or not device.index, "device", device, rule)
    reach = _start if cluster == "local" or cluster.isdigit() else _join
    with ExitStack() as stack, closing(reach(cluster, device.type == "cuda", folder, stack)) as workers:
        yield workers


def _start(cluster: str, cuda: bool, folder: Path, stack: ExitStack) -> Workers:
    """Ray starts, and its workers import torch, while the caller goes on. The first task connects."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    gpus = _gpus() if cuda else 0
    count = int(cluster) if cluster != "local" else gpus if cuda else cores
    require(not cuda or 0 < count <= gpus, "cluster", cluster, f"one worker a GPU at most, and torch finds {gpus}")
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    require(not running, "cluster", cluster, "auto, since this program already uses Ray")
    threads = max(cores // count, 1) if cuda else 1
    private = {**PRIVATE, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    ahead = ["torch"] if cuda else ["torch", "gpu_utd.pipeline"]  # nothing may touch CUDA before Ray assigns the GPU
    head = stack.enter_context(start_head(count, count if cuda else 0, ahead, private | thread_variables(threads)))
    ray = optional_module("ray", "cluster", "cluster")

    @cache
    def connect() -> Any:
        said = head.stdout.readline().strip() if head.stdout else ""
        if not ADDRESS.fullmatch(said):
            raise UtdError(f"Ray did not start on this machine: {said or 'it gave no reason'}")
        stack.enter_context(_connected(ray, said, private))
        return ray

    return Workers(counted(count, "Ray worker"), connect, cuda, folder, threads)


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()


def start_head(workers: int, gpus: int, modules: list[str], variables: dict[str, str]) -> subprocess.Popen[str]:
    """In its own session, so that it outlives Ctrl-C or a kill of our process group for long enough to clean up."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("ray_head.py"), str(workers), str(gpus), *modules],
        env={**inherited, **variables, "PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )


def _join(cluster: str, cuda: bool, folder: Path, stack: ExitStack) -> Workers:
    ray = optional_module("ray", "cluster", "cluster")
    if not ray.is_initialized():
        try:
            stack.enter_context(_connected(ray, cluster, IMPATIENT))
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            reason = " ".join(str(error).split()).split(". ")[0]
            if isinstance(error, ray.exceptions.AuthenticationError):
                reason = "its token is not ours; set RAY_AUTH_MODE and RAY_AUTH_TOKEN as on its head"
            raise SettingError(f"cluster is {cluster}, which could not be joined: {reason}") from error
    seats = find_seats(ray, cuda)
    description = f"{counted(len(seats), 'Ray worker')} on {counted(len({seat.node for seat in seats}), 'node')}"
    return Workers(description, lambda: ray, cuda, folder)


@contextmanager
def _connected(ray: Any, cluster: str, variables: dict[str, str]) -> Iterator[None]:
    """This process as a silent driver, and afterwards as it was."""
    internals = ray._private
    with ExitStack() as stack:
        stack.callback(_reread_environment, ray)
        stack.enter_context(patch.dict(os.environ, variables))
        stack.enter_context(patch.object(internals.ray_constants, "ENABLE_RAY_CLUSTER", False))  # as in PRIVATE
        stack.enter_context(patch.object(internals.worker, "_worker_logs_enabled", False))
        stack.enter_context(patch.object(internals.utils, "set_sigterm_handler", lambda _: None))
        _reread_environment(ray)
        address = internals.services.canonicalize_bootstrap_address(cluster)
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()  # Ray would try for minutes
        if not internals.services.find_node_ids():
            raise ConnectionError("this machine is not one of its nodes; run `ray start --address` here first")
        stack.callback(ray.shutdown)
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        yield


def _reread_environment(ray: Any) -> None:
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
