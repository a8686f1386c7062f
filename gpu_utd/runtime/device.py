"""The device that a run uses."""

import re
import shutil
import sys
import warnings
from collections.abc import Sequence

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.nn.functional import linear

from gpu_utd.errors import SettingError, UtdWarning, counted
from gpu_utd.records import Samples

NO_CARD = re.compile("no NVIDIA driver|No CUDA GPUs", re.IGNORECASE)  # in torch's errors

ABILITIES = torch.cpu.get_capabilities()
# Torch's usual library, MKL, leaves AVX-512 unused on AMD's processors, where oneDNN is then over twice as quick.
BY_ONEDNN = torch.backends.mkldnn.is_available() and ABILITIES.get("avx512_f") and "AMD" in ABILITIES["cpu_name"]
FEWEST_FOR_ONEDNN = 2**24  # multiplications


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU that can be used, and says why it passes over one. One that is asked for must be usable."""
    if name == "cpu":
        return torch.device("cpu")
    number = int(name.partition(":")[2] or 0)
    with warnings.catch_warnings(action="ignore"):  # torch's own are many lines
        present = torch.cuda.device_count() if torch.cuda.is_available() else 0
        fault = _lacks_code(number) if number < present else None if present else _why_unseen()
    if number < present and not fault:
        return torch.device("cuda", number)
    if name != "auto":
        raise SettingError(
            f"device is {name}, but {fault or 'torch finds ' + counted(present, 'CUDA device')}; try device=cpu"
        )
    if fault:
        warnings.warn(f"using the CPU, because {fault}", UtdWarning, stacklevel=2)
    return torch.device("cpu")


def _why_unseen() -> str | None:
    """None if the machine simply has no card."""
    if not torch.backends.cuda.is_built():
        return "this torch was built without CUDA" if shutil.which("nvidia-smi") else None
    try:
        torch.cuda.init()
    except RuntimeError as error:
        if not NO_CARD.search(said := " ".join(str(error).split()).split(". ")[0]):
            return f"torch's CUDA {torch.version.cuda} cannot start: {said}"
    return None


def _lacks_code(number: int) -> str | None:
    """Machine code runs on later cards of its own generation, and PTX on any later card."""
    card, built = torch.cuda.get_device_capability(number), " ".join(torch.cuda.get_arch_list())
    targets = [(kind, divmod(int(digits), 10)) for kind, digits in re.findall(r"(sm|compute)_(\d+)", built)]
    if not targets or any(target <= card and (kind == "compute" or target[0] == card[0]) for kind, target in targets):
        return None
    return f"this torch has no code for the {torch.cuda.get_device_name(number)} (sm_{card[0]}{card[1]}), only {built}"


def product_type(device: torch.device) -> torch.dtype:
    """Half precision on tensor cores."""
    return torch.float16 if device.type == "cuda" else torch.float32


def model_type(device: torch.device) -> torch.dtype:
    """Where a pretrained model is quickest. A CPU with no instructions for bfloat16 emulates it slowly."""
    return torch.bfloat16 if device.type == "cpu" and ABILITIES.get("avx512_bf16") else product_type(device)


def products(queries: Tensor, keys: Tensor) -> Tensor:
    """Inner products (Q, K) in float32. In half precision, so many would tie that the best could not be told."""
    return torch.mm(queries, keys.T, torch.float32) if queries.dtype == torch.half else inner(queries, keys)


def inner(queries: Tensor, keys: Tensor) -> Tensor:
    """Inner products (Q, K) in the type of their factors. For shapes that recur: oneDNN compiles code for each."""
    if queries.is_cpu and BY_ONEDNN and queries.numel() * len(keys) >= FEWEST_FOR_ONEDNN:
        return linear(queries.to_mkldnn(), keys).to_dense()
    return queries @ keys.T


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else counted(torch.get_num_threads(), "thread")


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def peak_bytes(device: torch.device) -> dict[str, int]:
    """The process's peak memory, and the card's, under their keys in run.json."""
    peaks = {"peak_device_bytes": torch.cuda.max_memory_allocated(device)} if device.type == "cuda" else {}
    if sys.platform == "win32":
        return {"peak_bytes": psutil.Process().memory_info().peak_wset, **peaks}
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return {"peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, **peaks}


def free_bytes(device: torch.device) -> int:
    """A card's memory that no tensor holds. The driver counts torch's cache as taken, though torch will reuse it."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def shared_bytes(device: torch.device) -> int:
    """The most shared memory that one block of a kernel may have."""
    return torch.cuda.get_device_properties(device).shared_memory_per_block_optin  # type: ignore[attr-defined]


def upload(parts: Sequence[Samples], device: torch.device) -> Tensor:
    """Samples end to end on the device. From pinned memory the copy is only queued, so the host goes on decoding."""
    staged = torch.empty(sum(map(len, parts)), dtype=torch.float32, pin_memory=device.type == "cuda")
    if parts:
        np.concatenate(parts, out=staged.numpy())
    return staged.to(device, non_blocking=True)
