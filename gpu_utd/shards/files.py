"""A shard as a file: the tensors that one task gave, which appear whole or not at all."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gpu_utd.files import link_or_copy

SUFFIX = ".safetensors"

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
        save_file({name: each.cpu().contiguous() for name, each in tensors.items()}, partial, ran)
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
    """None if the file is absent, or was cut short by a loss of power."""
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
        rows = {name: file.get_slice(name).get_shape()[0] for name in file.keys()}  # noqa: SIM118  (not a dict)
        return Saved(path, rows, file.metadata() or {})
    return None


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
