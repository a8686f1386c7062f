"""Which of the kernels in `kernels/` a run uses, and how one is launched on torch's memory and stream."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpu_utd.errors import SettingError, optional_module
from gpu_utd.package import shipped

LIBRARIES = {"overlap": "cupy", "suppression": "cupy", "exact_search": "triton", "cell_search": "triton"}
PROVED: tuple[str, ...] = ()  # kernels whose `gpu` tests have passed on a real card: those that `auto` uses
THREADS = 256  # in a block of selection.cu


@dataclass(frozen=True)
class Choice:
    kernels: tuple[str, ...]
    device_type: str = "cuda"
    ran: dict[str, str] = field(default_factory=dict)


_choice: ContextVar[Choice | None] = ContextVar("kernels", default=None)


def choose_kernels(setting: str, device: torch.device) -> tuple[str, ...]:
    """The kernels that `Settings.kernels` asks for. With `on`, one that cannot run here is an error."""
    if setting == "on":
        if device.type != "cuda":
            raise SettingError(f"kernels is on, but they need a GPU and the device is {device}; try kernels=auto")
        for library in dict.fromkeys(LIBRARIES.values()):
            optional_module(library, "kernels=on", "gpu")
        return tuple(LIBRARIES)
    if setting == "off" or device.type != "cuda":
        return ()
    return tuple(name for name in PROVED if find_spec(LIBRARIES[name]))


def using_kernels(setting: str, device: torch.device) -> AbstractContextManager[dict[str, str]]:
    """Let the stages use kernels. Yields a dict that fills, as each job runs, with `kernel` or `portable`."""
    return choosing(Choice(choose_kernels(setting, device)))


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
