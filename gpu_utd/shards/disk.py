"""Tensors that stay in their shards' files. Only the files in use are mapped into memory."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

USUAL_CAPACITY = 1 << 30


def mapped(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)


class Maps:
    """The tensors that were used last, up to `capacity` bytes. Another process starts with none."""

    def __init__(self, capacity: float = USUAL_CAPACITY) -> None:
        self.capacity = capacity
        self._held: OrderedDict[tuple[Path, str], Tensor] = OrderedDict()
        self._bytes = 0
        self._lock = Lock()

    def get(self, path: Path, name: str) -> Tensor:
        with self._lock:
            if (tensor := self._held.pop((path, name), None)) is None:
                tensor = mapped(path, name)
                self._bytes += tensor.nbytes
                while self._held and self._bytes > self.capacity:
                    self._bytes -= self._held.popitem(last=False)[1].nbytes
            self._held[path, name] = tensor
            return tensor

    def clear(self) -> None:
        with self._lock:
            self._held.clear()
            self._bytes = 0

    def __reduce__(self) -> tuple:
        return Maps, ()


class DiskTensor(Tensor):
    """One tensor from each of several files, end to end. Only rows can be read, and they come on `device`.

    So the stages that gather rows work alike in memory and on disk. `tensor[:]` is the whole as an ordinary tensor.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _parts: tuple[Sequence[Path], str, Sequence[int], Maps]
    _bounds: list[int]

    def __new__(
        cls,
        parts: tuple[Sequence[Path], str, Sequence[int], Maps],
        row: Sequence[int],
        dtype: torch.dtype,
        device: torch.device,
    ) -> "DiskTensor":
        """`parts` are the files, the tensor's name in them, the rows in each, and where they are mapped."""
        bounds = [0, *accumulate(parts[2])]
        tensor = Tensor._make_wrapper_subclass(cls, (bounds[-1], *row), dtype=dtype, device=device)
        tensor._parts, tensor._bounds = parts, bounds
        return tensor

    def __reduce_ex__(self, _: object) -> tuple:
        return DiskTensor, (self._parts, tuple(self.shape[1:]), self.dtype, self.device)

    def __repr__(self) -> str:  # type: ignore[override]
        """Its files are named by all that went into them, so this tells it from any other."""
        return f"DiskTensor({self._parts[1]} in {[path.name for path in self._parts[0]]})"

    @classmethod
    def __torch_dispatch__(cls, func: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise NotImplementedError(f"{func} needs a tensor in memory; take some rows of this one first")

    def new_empty(self, *size: Any, **options: Any) -> Tensor:
        return torch.empty(*size, **{"dtype": self.dtype, "device": self.device, **options})

    def __getitem__(self, rows: slice | Tensor) -> Tensor:  # type: ignore[override]
        if isinstance(rows, slice):
            return self._range(*rows.indices(len(self))[:2])
        return self.index_select(0, rows.flatten() % len(self)).view(*rows.shape, *self.shape[1:])

    def index_select(self, dim: int, index: Tensor) -> Tensor:  # type: ignore[override]
        assert dim == 0
        rows = index.cpu().long().contiguous()
        if len(self._bounds) == 2 or not len(rows):
            return self._part(0).index_select(0, rows).to(self.device)
        first, last = (bisect_right(self._bounds, int(row)) - 1 for row in rows.aminmax())
        if first == last:
            return self._part(first).index_select(0, rows - self._bounds[first]).to(self.device)
        # NumPy sorts small integers in one pass. Gathering twice is faster than scattering once.
        part = (np.searchsorted(self._bounds, rows.numpy(), "right") - 1).astype(np.min_scalar_type(last))
        order, stops = np.argsort(part, kind="stable"), np.bincount(part).cumsum().tolist()
        inside = torch.from_numpy((rows.numpy() - np.take(self._bounds, part))[order])
        found, back = torch.empty(len(rows), *self.shape[1:], dtype=self.dtype), np.empty_like(order)
        for number, (start, stop) in enumerate(pairwise([0, *stops])):
            if start < stop:
                torch.index_select(self._part(number), 0, inside[start:stop], out=found[start:stop])
        back[order] = np.arange(len(order))
        return found.index_select(0, torch.from_numpy(back)).to(self.device)

    def ranges(self) -> list[slice]:
        """The rows of each file. On the host, reading one of these copies nothing."""
        return list(map(slice, self._bounds, self._bounds[1:]))

    def hold(self) -> None:
        """Map every file, which keeps it readable even if it is deleted, for as long as the maps have room."""
        for number in range(len(self._bounds) - 1):
            self._part(number)

    def _range(self, start: int, stop: int) -> Tensor:
        paths, name, *_ = self._parts
        parts = [(n, rows) for n, rows in enumerate(self.ranges()) if rows.start < stop and start < rows.stop]
        if len(parts) == 1:
            number, rows = parts[0]
            return self._part(number)[start - rows.start : stop - rows.start].to(self.device)
        out = self.new_empty(max(stop - start, 0), *self.shape[1:])
        for number, rows in parts:  # mapped only while they are copied, or they would be in memory twice
            low, high = max(start, rows.start), min(stop, rows.stop)
            out[low - start : high - start] = mapped(paths[number], name)[low - rows.start : high - rows.start]
        return out

    def _part(self, number: int) -> Tensor:
        paths, name, _, maps = self._parts
        return maps.get(paths[number], name)


def ranges_of(tensor: Tensor) -> list[slice]:
    """The cheapest parts in which to read all of any tensor."""
    return tensor.ranges() if isinstance(tensor, DiskTensor) else [slice(0, len(tensor))]


def rows_within(ordered: Tensor, values: slice) -> slice:
    """The rows of a sorted column (N,) whose values lie in a range."""
    edges = torch.tensor([values.start, values.stop], device=ordered.device)
    before = torch.stack([torch.searchsorted(ordered[rows], edges) for rows in ranges_of(ordered)])
    return slice(*before.sum(dim=0).tolist())
