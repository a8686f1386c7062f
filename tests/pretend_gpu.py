"""A CUDA device that is really the CPU, to run the GPU path where there is no card.

Its tensors say that they are on `cuda:0` and hold real numbers. It refuses what CUDA refuses, a host tensor among
device ones, and notes the places in gpu_utd that would wait for the card, copy to or from it, or not repeat exactly.
"""

import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import torch
from kernel_shim import emulated_launches
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from gpu_utd.package import PACKAGE

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITING = {
    *(aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.bincount, aten.equal, aten.is_nonzero),
    *(aten._unique2, aten.unique_consecutive, aten.unique_dim, aten._linalg_eigh, aten.segment_reduce),
}
ATOMIC_SUMS = {aten.index_add, aten.index_add_, aten.scatter_add, aten.scatter_add_, aten.cumsum, aten.cumsum_}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_host):
        layout = {"strides": on_host.stride(), "storage_offset": on_host.storage_offset(), "dtype": on_host.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, on_host.shape, device=CUDA, **layout)
        tensor.on_host = on_host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError("this tensor has outlived its pretend GPU")

    def __repr__(self):
        return f"OnCard({self.shape}, {self.dtype})"

    def tolist(self):
        return self.cpu().tolist()


class Card(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.waits, self.unrepeatable = Counter(), Counter(), Counter()  # by place in gpu_utd
        self.uploads, self.downloads = Counter(), Counter()  # bytes

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        from_card = any(isinstance(each, OnCard) for each in tensors)
        to_card = kwargs["device"].type == "cuda" if kwargs.get("device") else from_card
        if not (from_card or to_card):
            return func(*args, **kwargs)
        self._inspect(name, args, kwargs, tensors, to_card)
        if kwargs.get("device"):
            kwargs["device"] = CPU
        plain, named = tree_map_only(OnCard, lambda tensor: tensor.on_host, (args, kwargs))
        if name is aten.mm and plain[0].dtype == torch.half:  # tensor cores add in float32
            result = (plain[0].float() @ plain[1].float()).to(plain[2] if len(plain) > 2 else torch.half)
        else:
            result = func(*plain, **named)
        if name is aten.copy_:
            return args[0]
        if not to_card:
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, OnCard, result))

    def _inspect(self, name, args, kwargs, tensors, to_card):
        place, on_host = _place(), [each for each in tensors if not isinstance(each, OnCard) and each.dim()]
        self.operations[place] += 1
        waits = name in WAITING or (name is aten.repeat_interleave and not kwargs.get("output_size"))
        if name in (aten._to_copy, aten.copy_):
            source, to_card = (args[1], isinstance(args[0], OnCard)) if name is aten.copy_ else (args[0], to_card)
            if isinstance(source, OnCard) != to_card and (source.dim() or not to_card):
                (self.uploads if to_card else self.downloads)[place] += source.nbytes
                waits = not (to_card and kwargs.get("non_blocking"))
        elif name in INDEXING and isinstance(args[0], OnCard):  # CUDA sends host indices over, and counts a mask
            assert not any(each is value for each in on_host for value in args[2:]), f"host values at {place}"
            waits = bool(on_host) or any(each is not None and each.dtype == torch.bool for each in args[1])
        elif on_host and any(isinstance(each, OnCard) for each in tensors):
            raise RuntimeError(f"{name} at {place} has tensors on both cuda:0 and cpu")
        self.waits.update([place] * waits)
        adds = name in ATOMIC_SUMS or (
            name in (aten.scatter_reduce, aten.scatter_reduce_) and args[4] in ("sum", "mean")
        )
        self.unrepeatable.update([place] * (adds and args[0].is_floating_point()))


class _AboveDispatch(TorchFunctionMode):
    """Tensors made from Python data reach their device below the dispatcher's sight, and an LSTM would call cuDNN."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        kwargs.pop("pin_memory", None)
        if func is torch.lstm and isinstance(args[0], OnCard):
            return tuple(map(OnCard, func(*tree_map_only(torch.Tensor, lambda tensor: tensor.on_host, args))))
        if func is torch.Tensor.new_tensor:
            func, args, kwargs = torch.tensor, args[1:], {"dtype": args[0].dtype, "device": args[0].device, **kwargs}
        if func in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return func(*args, **kwargs).to(device)
        return func(*args, **kwargs)


def _place():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(str(PACKAGE)):
        frame = frame.f_back
    return frame and f"{Path(frame.f_code.co_filename).relative_to(PACKAGE).as_posix()}:{frame.f_code.co_name}"


@contextmanager
def pretend_gpu(free=7 << 30):
    answers = {
        **dict.fromkeys(["_lazy_init", "synchronize", "empty_cache", "reset_peak_memory_stats"]),
        **dict.fromkeys(["memory_reserved", "memory_allocated", "max_memory_allocated", "current_device"], 0),
        **{"is_available": True, "device_count": 1, "get_device_name": "pretend", "mem_get_info": (free, free)},
    }
    torch._C._ensureCUDADeviceGuardSet()
    with pytest.MonkeyPatch.context() as patch, emulated_launches(), _AboveDispatch(), Card() as card:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        patch.setattr(torch.cuda, "device", nullcontext)
        patch.setattr(torch.nn.LSTM, "flatten_parameters", lambda _: None)
        patch.setattr(torch._C, "_InferenceMode", lambda _: torch.no_grad())  # in which a subclass can have no views
        yield card
