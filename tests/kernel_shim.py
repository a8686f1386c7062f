"""The kernels' real source on a CPU: CUDA through cuda_shim.cpp, and Triton through its interpreter."""

import ctypes
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import Phase

from gpu_utd import launch
from gpu_utd.package import shipped
from gpu_utd.search import fused as tiles

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no CUDA device")
# The interpreter patches Triton's language in place, so one process cannot both interpret and compile.
needs_no_gpu = pytest.mark.skipif(HAS_GPU, reason="the same cases run on the GPU")
NO_SHRINKING = [Phase.explicit, Phase.generate]  # which would take minutes on a failing kernel
PLACES = [pytest.param("cpu", marks=needs_no_gpu), pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]


@cache
def _library():
    if not shutil.which("g++"):
        pytest.skip("no g++")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++20", "-O1", "-shared", "-fPIC", f"-DTHREADS={launch.THREADS}", f"-I{shipped('kernels')}"]
        subprocess.run(
            ["g++", *flags, Path(__file__).with_name("cuda_shim.cpp"), "-o", f"{folder}/shim.so"], check=True
        )
        return ctypes.CDLL(f"{folder}/shim.so")


def _on_host(argument):
    return getattr(argument, "on_host", argument)  # see pretend_gpu.py


def _run_cuda(name, blocks, arguments):
    words = b"".join(launch.by_value(_on_host(each)).tobytes() for each in arguments)
    run = getattr(_library(), f"launch_{name}")
    run.restype = ctypes.c_bool
    assert run(ctypes.c_longlong(blocks), words, len(arguments)), "a wrong number of arguments, or a missed barrier"


def _run_triton(name, grid, arguments, shape):
    interpreter = pytest.importorskip("triton.runtime.interpreter")
    from triton import JITFunction

    assert all(each.is_contiguous() for each in arguments if isinstance(each, torch.Tensor))
    interpreted = cache(lambda kernel: interpreter.InterpretedFunction(kernel))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JITFunction, "__call__", lambda kernel, *args, **named: interpreted(kernel.fn)(*args, **named))
        interpreted(getattr(launch.triton_module(), name).fn)[grid](*map(_on_host, arguments), **shape)


@contextmanager
def emulated_launches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "_run_cuda", _run_cuda)
        patch.setattr(launch, "_run_triton", _run_triton)
        patch.setattr(tiles, "shared_bytes", lambda device: max(tiles.TILES))
        yield


@contextmanager
def kernels_on(place, by_choice=True):
    """All kernels, on the card or emulated. Unwritten output is poisoned. `by_choice`, a stage must choose one."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)  # fills torch.empty with NaN or the largest integer
    try:
        with (
            nullcontext() if place == "cuda" else emulated_launches(),
            launch.choosing(launch.Choice(tuple(launch.LIBRARIES), place)) as ran,
        ):
            yield
    finally:
        torch._C._set_deterministic_algorithms(False)
    assert set(ran.values()) == ({"kernel"} if by_choice else set())
