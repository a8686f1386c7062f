"""What runs on a Ray node. It travels as code and imports gpu_utd late, since a node may lack it or have another."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def source_digest() -> str | None:
    package = find_spec("gpu_utd")
    if not package or not package.origin:
        return None
    files = sorted(Path(package.origin).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def node_fault(cwd: str, path: list[str], marker: Path, digest: str | None) -> str | None:
    """Why this node cannot work for the driver that has just made the file `marker`."""
    if not marker.exists():
        return f"does not see {marker.parent}; it must be on a file system that all nodes share"
    if not Path(cwd).is_dir():
        return f"does not see the working folder {cwd}; it must be on a file system that all nodes share"
    sys.path[:0] = path
    if source_digest() != digest:
        return "does not have the same gpu_utd as this machine; install one version on all nodes"
    return None


def thread_variables(threads: int) -> dict[str, str]:
    pools = "OMP", "MKL", "OPENBLAS", "NUMBA"
    return {"OMP_WAIT_POLICY": "PASSIVE", **{f"{pool}_NUM_THREADS": str(threads) for pool in pools}}


class Worker:
    """An actor, because a process that has used one GPU cannot be given another, as Ray's plain tasks would do."""

    def __init__(self, threads: int) -> None:
        os.environ.update(thread_variables(threads))
        self.threads = threads
        self.pickled = b""
        self.work: Callable[[Any], None] | None = None

    def begin(self, cwd: str, path: list[str], pickled: bytes) -> None:
        os.chdir(cwd)
        sys.path[:] = dict.fromkeys([*path, *sys.path])
        self.pickled, self.work = pickled, None

    def do(self, task: bytes) -> None:
        if self.work is None:
            self.work, self.pickled = pickle.loads(self.pickled), b""
        import torch

        torch.set_num_threads(self.threads)
        with torch.no_grad():
            self.work(pickle.loads(task))

    def end(self) -> None:
        """Leave the memory to the driver and to the next stage."""
        self.pickled, self.work = b"", None
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
