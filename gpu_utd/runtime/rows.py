"""Rows that stay in their files. Only the files in use are mapped into memory."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock
from typing import NamedTuple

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


class Piece(NamedTuple):
    """Some rows of one tensor of a file."""

    path: Path
    name: str
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class DiskRows:
    """Pieces of files, end to end, as `tensors.Rows`. What is read comes on `device`; `rows[:]` is the whole."""

    pieces: tuple[Piece, ...]
    row: tuple[int, ...]  # the shape of one
    dtype: torch.dtype
    device: torch.device
    maps: Maps = field(default_factory=Maps)

    @cached_property
    def bounds(self) -> list[int]:
        return [0, *accumulate(piece.stop - piece.start for piece in self.pieces)]

    @property
    def shape(self) -> torch.Size:
        return torch.Size((len(self), *self.row))

    def __len__(self) -> int:
        return self.bounds[-1]

    def __repr__(self) -> str:
        """Its files' folders are named by all that went into them, so this tells it from any other."""
        return f"DiskRows({[(piece.path.parent.name, *piece[1:]) for piece in self.pieces]})"

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step == 1:
                return self.narrow(0, start, max(stop - start, 0))._whole()
            rows = torch.arange(len(self))[rows]
        elif rows.dtype == torch.bool:
            rows = torch.arange(len(self))[rows.cpu()]
        index = rows.flatten().cpu()
        return self.index_select(0, torch.where(index < 0, index + len(self), index)).view(*rows.shape, *self.row)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        assert dim == 0
        rows = index.cpu().long().contiguous()
        if len(self.pieces) == 1 or not len(rows):
            return self._piece(0).index_select(0, rows).to(self.device)
        low, high = map(int, rows.aminmax())
        if low < 0 or high >= len(self):
            raise IndexError(f"row {low if low < 0 else high} is not among {len(self)}")
        first, last = (bisect_right(self.bounds, row) - 1 for row in (low, high))
        if first == last:
            return self._piece(first).index_select(0, rows - self.bounds[first]).to(self.device)
        # NumPy sorts small integers in one pass. Gathering twice is faster than scattering once.
        piece = (np.searchsorted(self.bounds, rows.numpy(), "right") - 1).astype(np.min_scalar_type(last))
        order, stops = np.argsort(piece, kind="stable"), np.bincount(piece).cumsum().tolist()
        inside = torch.from_numpy((rows.numpy() - np.take(self.bounds, piece))[order])
        found, back = torch.empty(len(rows), *self.row, dtype=self.dtype), np.empty_like(order)
        for number, (start, stop) in enumerate(pairwise([0, *stops])):
            if start < stop:
                torch.index_select(self._piece(number), 0, inside[start:stop], out=found[start:stop])
        back[order] = np.arange(len(order))
        return found.index_select(0, torch.from_numpy(back)).to(self.device)

    def narrow(self, dim: int, start: int, length: int) -> "DiskRows":
        """Consecutive rows, which stay on disk."""
        assert dim == 0
        pieces = (
            piece._replace(
                start=piece.start + max(start - low, 0), stop=min(piece.start + start + length - low, piece.stop)
            )
            for piece, low in zip(self.pieces, self.bounds, strict=False)
        )
        kept = tuple(piece for piece in pieces if piece.start < piece.stop)
        return replace(self, pieces=kept or (self.pieces[0]._replace(start=0, stop=0),))

    def followed_by(self, others: Sequence["DiskRows"]) -> "DiskRows":
        return replace(self, pieces=tuple(piece for each in (self, *others) for piece in each.pieces))

    def hold(self) -> None:
        """Map every file, which keeps it readable even if it is deleted, for as long as the maps have room."""
        for number in range(len(self.pieces)):
            self._piece(number)

    def _whole(self) -> Tensor:
        if len(self.pieces) == 1:
            return self._piece(0).to(self.device)
        out = torch.empty(self.shape, dtype=self.dtype, device=self.device)
        for (path, name, start, stop), low in zip(self.pieces, self.bounds, strict=False):
            # Mapped only while they are copied, or they would be in memory twice.
            out[low : low + stop - start] = mapped(path, name)[start:stop]
        return out

    def _piece(self, number: int) -> Tensor:
        path, name, start, stop = self.pieces[number]
        return self.maps.get(path, name)[start:stop]
