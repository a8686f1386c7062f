"""A CUDA device that is really the CPU, to run the GPU path where there is no card.

Its tensors say that they are on `cuda:0` and hold real numbers. It refuses what CUDA refuses, a host tensor among
device ones, and notes the places in gpu_utd that would wait for the card, copy to or from it, or not repeat exactly.
It also counts launches, the bytes that they read and write, and the memory in use.
"""

import math
import sys
import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import torch
from kernel_shim import emulated_launches
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from gpu_utd import launch
from gpu_utd.package import PACKAGE
from gpu_utd.runtime.verdicts import Verdict
from gpu_utd.search import faiss

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITING = {
    *(aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.bincount, aten.equal, aten.is_nonzero),
    *(aten._unique2, aten.unique_consecutive, aten.unique_dim, aten._linalg_eigh, aten.segment_reduce),
}
ATOMIC_SUMS = {aten.index_add, aten.index_add_, aten.scatter_add, aten.scatter_add_, aten.cumsum, aten.cumsum_}
GATHERS = {aten.index, aten.index_select, aten.gather, aten.embedding, aten.searchsorted}  # read only what they take
SCATTERS = {aten.index_put_, aten._index_put_impl_, aten.scatter_, aten.scatter_reduce_, aten.index_copy_}
NO_LAUNCH = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten._unsafe_view, aten.unsqueeze_}
SLOW = {"narrow": 5e10, "wide": 1e10}  # pairs a second: about what a gaming card's memory allows the portable search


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
        self.traffic, self.held, self.peak, self._users = Counter(), 0, 0, Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        from_card = any(isinstance(each, OnCard) for each in tensors)
        to_card = kwargs["device"].type == "cuda" if kwargs.get("device") else from_card
        if not (from_card or to_card):
            return func(*args, **kwargs)
        place = _place()
        self._inspect(place, name, args, kwargs, tensors, to_card)
        if kwargs.get("device"):
            kwargs["device"] = CPU
        plain, named = tree_map_only(OnCard, lambda tensor: tensor.on_host, (args, kwargs))
        if name in (aten.mm, aten.bmm) and plain[0].dtype == torch.half:  # tensor cores add in float32
            result = (plain[0].float() @ plain[1].float()).to(plain[2] if len(plain) > 2 else torch.half)
        else:
            result = func(*plain, **named)
        if not func.is_view and name not in NO_LAUNCH:
            self._count(place, name, tree_leaves((plain, named)), tree_leaves(result))
        if name is aten.copy_:
            return args[0]
        if not to_card:
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, self._held, result))

    def _count(self, place, name, *sides):
        read, written = ([_bytes(each) for each in side if isinstance(each, torch.Tensor)] for side in sides)
        if name in GATHERS:
            read[0] = min(read[0], sum(written))
        elif name in SCATTERS:
            read, written = read[1:], read[-1:]
        elif name is aten.copy_ or name.__name__.startswith("new_") or name.__name__.endswith("_like"):
            read = read[1:]
        self.operations[place] += 1
        self.traffic[place] += sum(read + written)

    def _held(self, on_host):
        """A storage is in use for as long as any tensor on the card is a view of it."""

        def change(users):
            self._users[address] += users
            self.held += size * users * (self._users[address] == (users > 0))
            self.peak = max(self.peak, self.held)

        address, size, tensor = (
            on_host.untyped_storage().data_ptr(),
            on_host.untyped_storage().nbytes(),
            OnCard(on_host),
        )
        change(1)
        weakref.finalize(tensor, change, -1)
        return tensor

    def _inspect(self, place, name, args, kwargs, tensors, to_card):
        on_host = [each for each in tensors if not isinstance(each, OnCard) and each.dim()]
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
    """Tensors made from Python data reach their device below the dispatcher's sight, and an RNN would call cuDNN."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        """Autograd's engine would ask the driver, so what needs gradients is done again on the host, in a shadow."""
        kwargs = dict(kwargs or {})
        if func is torch.autograd.grad:
            return tuple(map(OnCard, func(*tree_map_only(OnCard, _shadow, args[:2]))))
        on_card = [each for each in tree_leaves((args, kwargs)) if isinstance(each, OnCard)]
        if not (torch.is_grad_enabled() and any(each.requires_grad or hasattr(each, "shadow") for each in on_card)):
            return self._run(func, args, kwargs)
        with torch.no_grad():
            result = self._run(func, args, kwargs)
        if any(isinstance(each, OnCard) for each in tree_leaves(result)):
            plain, named = tree_map_only(OnCard, _shadow, (args, kwargs))
            for tensor, shadow in zip(tree_leaves(result), tree_leaves(func(*plain, **named)), strict=True):
                tensor.shadow = shadow
        return result

    def _run(self, func, args, kwargs):
        kwargs.pop("pin_memory", None)
        if func in (torch.lstm, torch.gru) and isinstance(args[0], OnCard):
            plain = tree_map_only(OnCard, lambda tensor: tensor.on_host, args)
            plain = tree_map_only(torch.Tensor, lambda tensor: tensor.to(plain[2][0].dtype), plain)
            return tuple(map(OnCard, func(*plain)))
        if func is torch.Tensor.__getitem__ and isinstance(args[0], OnCard) and isinstance(args[1], list):
            args = args[0], torch.tensor(args[1], dtype=torch.long)
        if func is torch.Tensor.new_tensor:
            func, args, kwargs = torch.tensor, args[1:], {"dtype": args[0].dtype, "device": args[0].device, **kwargs}
        if func in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return func(*args, **kwargs).to(device)
        return func(*args, **kwargs)


class _Generator(torch.Generator):
    device = CUDA


def _shadow(tensor):
    if tensor.requires_grad and not hasattr(tensor, "shadow"):
        tensor.shadow = tensor.on_host.detach().requires_grad_()
    return getattr(tensor, "shadow", tensor.on_host)


def _bytes(tensor):
    """What is expanded is read once."""
    return tensor.itemsize * math.prod(size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)


def _place():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(str(PACKAGE)):
        frame = frame.f_back
    return frame and f"{Path(frame.f_code.co_filename).relative_to(PACKAGE).as_posix()}:{frame.f_code.co_name}"


@contextmanager
def pretend_gpu(free=7 << 30, verdicts=None, answers=None):
    """Only the kernels that have `verdicts` are installed. `answers` replace those of `torch.cuda`."""
    verdicts = {"portable": Verdict(rates=SLOW)} | (verdicts or {})
    installed = {launch.LIBRARIES.get(name) for name in verdicts}
    answers = {
        **dict.fromkeys(["_lazy_init", "synchronize", "empty_cache", "reset_peak_memory_stats"]),
        **dict.fromkeys(["memory_reserved", "memory_allocated", "max_memory_allocated", "current_device"], 0),
        **{"is_available": True, "device_count": 1, "get_device_name": "pretend", "mem_get_info": (free, free)},
        **{"get_device_capability": (9, 0), "get_arch_list": ["sm_90"], **(answers or {})},
    }
    torch._C._ensureCUDADeviceGuardSet()
    with (
        pytest.MonkeyPatch.context() as patch,
        emulated_launches(),
        _AboveDispatch(),
        Card() as card,
    ):
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        patch.setattr(torch.cuda, "device", nullcontext)
        patch.setattr("gpu_utd.training.data.Generator", lambda *device: _Generator() if device else torch.Generator())
        patch.setattr(launch, "find_spec", installed.__contains__)
        for module in (launch, faiss):
            patch.setattr(module, "verdicts_on", lambda checks, _: {name: verdicts[name] for name in checks})
        patch.setattr(torch.nn.RNNBase, "flatten_parameters", lambda _: None)
        patch.setattr(torch.__future__, "get_overwrite_module_params_on_conversion", lambda: True)  # keeps our class
        patch.setattr(torch._C, "_InferenceMode", lambda _: torch.no_grad())  # in which a subclass can have no views
        yield card
