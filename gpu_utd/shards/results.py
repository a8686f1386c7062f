"""The shards of one stage, read as tensors."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

import torch
from torch import Tensor

from gpu_utd.shards.disk import DiskTensor, Maps, mapped
from gpu_utd.shards.files import Saved, Tensors, side_folder

Shard = Saved | Tensors


@dataclass(frozen=True)
class Shards:
    shards: list[Shard]
    device: torch.device = torch.device("cpu")  # where rows go when they are read from a file
    whole: bool = False  # whether files are read whole, and not left on disk
    maps: Maps = field(default_factory=Maps)

    def __getitem__(self, name: str) -> Tensor:
        """All the shards' tensors of this name, end to end."""
        ranges, shards = self.ranges(name), self._with(name)
        first = _tensor(shards[0], name)
        if saved := [shard.path for shard in shards if isinstance(shard, Saved)]:
            parts = saved, name, [rows.stop - rows.start for rows in ranges], self.maps
            tensor = DiskTensor(parts, first.shape[1:], first.dtype, self.device)
            return tensor[:] if self.whole else tensor
        if len(shards) == 1:
            return first
        out = first.new_empty(ranges[-1].stop, *first.shape[1:])
        for shard, rows in zip(shards, ranges, strict=True):
            assert isinstance(shard, dict)
            shard[name] = out[rows].copy_(shard[name])  # so that the whole is never held twice
        return out

    @property
    def names(self) -> list[str]:
        """Of the files. They say all that went into these results."""
        return [shard.path.name for shard in self.shards if isinstance(shard, Saved)]

    @property
    def side_folders(self) -> list[Path]:
        return [side_folder(shard.path) for shard in self.shards if isinstance(shard, Saved)]

    def ranges(self, name: str) -> list[slice]:
        """The rows that each shard has in the whole tensor."""
        counts = (len(shard[name]) if isinstance(shard, dict) else shard.rows[name] for shard in self._with(name))
        return [slice(*edges) for edges in pairwise(accumulate(counts, initial=0))]

    def each(self, name: str) -> Iterator[Tensor]:
        """Each shard's tensor of this name, where it lies."""
        return (_tensor(shard, name) for shard in self._with(name))

    def _with(self, name: str) -> list[Shard]:
        return [shard for shard in self.shards if name in (shard if isinstance(shard, dict) else shard.rows)]


def _tensor(shard: Shard, name: str) -> Tensor:
    return shard[name] if isinstance(shard, dict) else mapped(shard.path, name)
