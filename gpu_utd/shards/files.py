"""A shard as a file: the tensors that one task gave, which appear whole or not at all."""

import os
import re
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gpu_utd.runtime.files import link_or_copy

SUFFIX = ".safetensors"
OUR_NAME = re.compile(r"[a-z0-9]+-[0-9a-f]{32}(\.safetensors)?|\.tmp[0-9A-Za-z]{6}")  # the last is safetensors' own
CHECK, PLACES, PLACE_BYTES = "check", 32, 512

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Saved:
    path: Path
    rows: dict[str, int]  # of each tensor
    ran: dict[str, str]  # whether each of the task's jobs used its kernel


def save_shard(path: Path, tensors: Tensors, ran: dict[str, str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{uuid4().hex}")  # a worker that was given up for lost may still be writing
    try:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would let only this user read it, whatever the umask
        tensors = {name: each.cpu().contiguous() for name, each in tensors.items()}
        save_file(tensors, partial, {**ran, CHECK: _spot_check(tensors)})
        with suppress(PermissionError):  # FAT drives have no modes
            partial.chmod(mode)
        partial.replace(path)
    except SafetensorError as error:
        if not (code := re.search(r"os error (\d+)", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def find_shard(path: Path) -> Saved | None:
    """None if the file is absent, or a loss of power has cut it short or left a hole in it."""
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
        tensors, notes = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        if notes.pop(CHECK, None) == _spot_check(tensors):
            return Saved(path, {name: len(tensor) for name, tensor in tensors.items()}, notes)
    return None


def _spot_check(tensors: Tensors) -> str:
    """A checksum of places all through each tensor. To read it all, or to wait for the disk, would slow every run."""
    total = 0
    for name in sorted(name for name in tensors if tensors[name].numel()):
        data = tensors[name].flatten().view(torch.uint8).numpy()
        for start in np.linspace(0, max(len(data) - PLACE_BYTES, 0), PLACES, dtype=np.int64).tolist():
            total = zlib.crc32(data[start : start + PLACE_BYTES].data, total)
    return str(total)


def side_folder(shard: Path) -> Path:
    """For other files that a shard's task writes. They are kept, lent and deleted with the shard."""
    return shard.with_suffix("")


def borrow_shard(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if side_folder(source).is_dir():
        shutil.copytree(side_folder(source), side_folder(target), copy_function=link_or_copy, dirs_exist_ok=True)
    link_or_copy(source, target)


def delete(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
