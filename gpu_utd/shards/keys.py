"""Names for results. A name changes with anything that could change its result."""

import os
from functools import cache
from hashlib import sha256
from importlib.metadata import version

import torch
from torch import Tensor

from gpu_utd.package import PACKAGE, shipped
from gpu_utd.shards.disk import DiskTensor

LIBRARIES = ("torch", "numpy", "numba", "av", "soundfile", "soxr", "silero-vad", "graspologic-native")


def digest(*facts: object) -> str:
    """Of tensors in memory by their contents, and of anything else by its `repr`."""
    total = sha256()
    for fact in facts:
        if isinstance(fact, Tensor) and not isinstance(fact, DiskTensor):
            total.update(fact.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
            fact = fact.shape, fact.dtype
        total.update(f"{fact!a}\n".encode())
    return total.hexdigest()[:32]


def file_stamp(path: str | os.PathLike[str]) -> tuple[str, int, int, int]:
    """What tells that a file has changed. No program can set its ctime back, as it can its mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116  (pathlib would double the time for many files)
    except OSError:
        return os.fspath(path), 0, 0, 0
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns  # noqa: PTH100


@cache
def program_stamp() -> str:
    """Of our source and of the libraries that decide our numbers, so that no version reads another's cache."""
    files = sorted(PACKAGE.rglob("*.py")) + sorted(shipped("kernels").glob("[a-z]*.*"))
    return digest(sha256(b"".join(path.read_bytes() for path in files)).digest(), *map(version, LIBRARIES))
