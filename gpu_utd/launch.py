"""Which of the kernels in `kernels/` a run uses, and how one is launched on torch's memory and stream."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any
from warnings import warn

import numpy as np
import torch
from torch import Tensor

from gpu_utd.errors import SettingError, UtdWarning, install_advice
from gpu_utd.package import shipped
from gpu_utd.runtime.verdicts import verdicts_on

LIBRARIES = {"overlap": "cupy", "suppression": "cupy", "exact_search": "triton", "cell_search": "triton"}
THREADS = 256  # in a block of selection.cu


@dataclass(frozen=True)
class Choice:
    kernels: tuple[str, ...]
    device_type: str = "cuda"
    rates: dict[str, float] = field(default_factory=dict)  # of the exact search that they leave, as in a `Verdict`
    ran: dict[str, str] = field(default_factory=dict)


_choice: ContextVar[Choice | None] = ContextVar("kernels", default=None)


def choose_kernels(setting: str, device: torch.device) -> Choice:
    """The kernels that have passed their check on this card. With `on`, one that has not is an error."""
    if device.type != "cuda":
        if setting == "on":
            raise SettingError(f"kernels is on, but they need a GPU and the device is {device}; try kernels=auto")
        return Choice(())
    wanted = [] if setting == "off" else list(LIBRARIES)
    verdicts = verdicts_on(["portable", *(name for name in wanted if find_spec(LIBRARIES[name]))], device)
    faults: dict[str, list[str]] = {}
    for name in wanted:
        if fault := verdicts[name].fault if name in verdicts else f"cannot be built without {LIBRARIES[name]}":
            faults.setdefault(fault, []).append(name)
    if faults:
        said = "; ".join(f"{' and '.join(names)} {fault}" for fault, names in faults.items())
        said += "" if verdicts.keys() >= set(wanted) else f"; {install_advice('gpu')}"
        if setting == "on":
            raise SettingError(f"kernels is on, but {said}")
        warn(f"slower portable code stands in for GPU kernels: {said}", UtdWarning, stacklevel=2)
    kernels = tuple(name for name in wanted if name in verdicts and not verdicts[name].fault)
    return Choice(kernels, rates=verdicts["exact_search" if "exact_search" in kernels else "portable"].rates)


def using_kernels(setting: str, device: torch.device) -> AbstractContextManager[dict[str, str]]:
    """Let the stages use kernels. Yields a dict that fills, as each job runs, with `kernel` or `portable`."""
    return choosing(choose_kernels(setting, device))


@contextmanager
def choosing(choice: Choice) -> Iterator[dict[str, str]]:
    token = _choice.set(choice)
    try:
        yield choice.ran
    finally:
        _choice.reset(token)


def current_choice() -> Choice | None:
    return _choice.get()


def use_kernel(name: str, device: torch.device) -> bool:
    """Whether a job on this device goes to its kernel, which is noted for run.json. Never, outside `using_kernels`."""
    if (choice := _choice.get()) is None:
        return False
    used = name in choice.kernels and device.type == choice.device_type
    choice.ran[name] = "kernel" if used else "portable"
    return used


def launch_cuda(name: str, rows: int, *arguments: Tensor | int | float) -> None:
    """Run a kernel of selection.cu, with a thread for each row, on the device of its first argument."""
    if rows:
        _run_cuda(name, -(-rows // THREADS), arguments)


def launch_triton(name: str, grid: tuple[int, ...], *arguments: Tensor | int, **shape: int) -> None:
    """Run a kernel of search.py, compiled for `shape`, on the device of its first argument."""
    _run_triton(name, grid, arguments, shape)


def by_value(argument: Tensor | int | float) -> np.int64 | np.float64:
    """Every parameter has 64 bits. A tensor goes as its address, so nothing is copied and no stream waits."""
    if isinstance(argument, Tensor):
        assert argument.is_contiguous()
        return np.int64(argument.data_ptr())
    return np.float64(argument) if isinstance(argument, float) else np.int64(argument)


def _run_cuda(name: str, blocks: int, arguments: tuple) -> None:
    import cupy

    device = arguments[0].device
    with cupy.cuda.Device(device.index), cupy.cuda.Stream.from_external(torch.cuda.current_stream(device)):
        _cuda_module().get_function(name)((blocks,), (THREADS,), tuple(map(by_value, arguments)))


def _run_triton(name: str, grid: tuple[int, ...], arguments: tuple, shape: dict[str, int]) -> None:
    with torch.cuda.device(arguments[0].device):  # Triton takes torch's current stream on the current device
        getattr(triton_module(), name)[grid](*arguments, **shape)


@cache
def _cuda_module() -> Any:
    import cupy

    source = (shipped("kernels") / "selection.cu").read_text(encoding="utf-8")
    return cupy.RawModule(code=source, options=("--std=c++17", f"-DTHREADS={THREADS}"))


@cache
def triton_module() -> ModuleType:
    spec = spec_from_file_location("gpu_utd_search_kernels", shipped("kernels") / "search.py")
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
