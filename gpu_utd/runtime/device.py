"""The device that a run uses."""

import resource
import sys
from collections.abc import Sequence

import numpy as np
import torch

from gpu_utd.errors import SettingError, counted
from gpu_utd.records import Samples

MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU if there is one. A GPU that is asked for and absent is an error."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    number, present = int(name.partition(":")[2] or 0), torch.cuda.device_count() if torch.cuda.is_available() else 0
    if number >= present:
        raise SettingError(f"device is {name}, but torch finds {counted(present, 'CUDA device')}; try device=cpu")
    return torch.device("cuda", number)


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else counted(torch.get_num_threads(), "thread")


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def peak_bytes(device: torch.device) -> dict[str, int]:
    """The process's peak memory, and the card's, under their keys in run.json."""
    peaks = {"peak_device_bytes": torch.cuda.max_memory_allocated(device)} if device.type == "cuda" else {}
    return {"peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT, **peaks}


def free_bytes(device: torch.device) -> int:
    """A card's memory that no tensor holds. The driver counts torch's cache as taken, though torch will reuse it."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def shared_bytes(device: torch.device) -> int:
    """The most shared memory that one block of a kernel may have."""
    return torch.cuda.get_device_properties(device).shared_memory_per_block_optin  # type: ignore[attr-defined]


def upload(parts: Sequence[Samples], device: torch.device) -> torch.Tensor:
    """Samples end to end on the device. From pinned memory the copy is only queued, so the host goes on decoding."""
    staged = torch.empty(sum(map(len, parts)), dtype=torch.float32, pin_memory=device.type == "cuda")
    if parts:
        np.concatenate(parts, out=staged.numpy())
    return staged.to(device, non_blocking=True)
