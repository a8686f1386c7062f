"""Results on disk. Each is a shard: a folder, named by all that went into it, that appears whole or not at all."""

import base64
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial
from hashlib import file_digest
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor
from xxhash import xxh3_128

from gpu_utd.package import source_digest, versions
from gpu_utd.runtime.files import link_or_copy, move, with_room
from gpu_utd.runtime.rows import DiskRows, Maps, Piece, mapped

VALUE, TENSORS, CHECKSUM = "value.json", "tensors.safetensors", "checksum"
LONGEST_INSIDE = 110  # characters that a shard's name and its files add to the cache's path
OUR_NAME = re.compile(r"\w+-[0-9a-f]{32}(-[0-9a-f]{16}|\.safetensors)?")


def digest(*facts: object) -> str:
    """Of tensors and arrays by their contents, of dataclasses by their fields, and of anything else by its `repr`."""
    total = xxh3_128()

    def add(fact: Any) -> None:
        if isinstance(fact, Tensor):
            total.update(
                fact.detach().cpu().contiguous().as_strided([fact.numel()], [1]).view(torch.uint8).numpy().data
            )
            fact = fact.shape, fact.dtype
        elif isinstance(fact, np.ndarray):
            total.update(fact.tobytes())
            fact = fact.shape, fact.dtype
        elif isinstance(fact, FunctionType):
            fact = fact.__module__, fact.__qualname__
        elif isinstance(fact, frozenset):
            fact = sorted(fact)
        elif isinstance(fact, tuple | list | dict) or (is_dataclass(fact) and not isinstance(fact, DiskRows)):
            parts: Any = fact.items() if isinstance(fact, dict) else fact
            if is_dataclass(fact):
                parts = [getattr(fact, each.name) for each in fields(fact) if each.compare]
            for part in parts:
                add(part)
            fact = type(fact).__name__, len(parts)
        total.update(f"{fact!a}\n".encode())

    add(facts)
    return total.hexdigest()


@cache
def program_stamp() -> str:
    """Of our source and of the libraries that decide our numbers, so that no version reads another's cache."""
    return digest(source_digest(), versions())


@dataclass(frozen=True)
class Shard:
    folder: Path  # other files that its task wrote here are kept, lent and deleted with it
    tree: Any  # its value as JSON, which names its tensors
    ran: dict[str, str]  # whether each of the task's jobs used its kernel

    def value(self, device: torch.device, maps: Maps | None = None) -> Any:
        """With `maps`, its tensors stay on disk as rows. They come on `device`, unless they were kept off one."""

        return self._decoded(self.tree, device, maps)

    def _decoded(self, tree: Any, device: torch.device, maps: Maps | None) -> Any:
        decoded, file = partial(self._decoded, device=device, maps=maps), self.folder / TENSORS
        match tree:
            case list():
                return tuple(map(decoded, tree))
            case {"tensor": name, "on_device": on_device}:
                found, place = mapped(file, name), device if on_device else torch.device("cpu")
                if maps is None:
                    return found.to(place, copy=True)
                return DiskRows((Piece(file, name, 0, len(found)),), found.shape[1:], found.dtype, place, maps)
            case {"array": name}:
                return mapped(file, name).numpy().copy()
            case {"dict": items}:
                return dict(decoded(items))
            case {"bytes": text}:
                return base64.b64decode(text)
            case {"path": text}:
                return Path(text)
            case {"class": name, "fields": values}:
                return _our_dataclass(name)(*decoded(values))
        return tree


def save_shard(folder: Path, make: Callable[[Path], Any], ran: dict[str, str], device: torch.device) -> Any:
    """Save and return the value from `make`, which is given a folder for files of its own, and fills `ran`."""
    draft = folder.with_name(f"partial-{uuid4().hex}")  # a worker that was given up for lost may still be writing
    draft.mkdir(parents=True)
    try:
        value = make(draft)
        tensors: dict[str, Tensor] = {}
        (draft / VALUE).write_text(json.dumps({"tree": _encoded(value, tensors, device), "ran": ran}), encoding="ascii")
        _save_tensors(tensors, draft / TENSORS)
        with suppress(PermissionError):  # FAT drives have no modes
            shutil.copymode(draft / VALUE, draft / TENSORS)  # safetensors would let only this user read it
        (draft / CHECKSUM).write_bytes(_checksum(draft))
        _delete(folder)
        move(draft, folder)
    finally:
        _delete(draft)
    return value


class Cache:
    """A run's folder of shards. It borrows from an `earlier` run's, which it leaves unchanged."""

    def __init__(self, folder: Path, earlier: Path | None = None) -> None:
        self.folder, self.earlier = with_room(folder, LONGEST_INSIDE), earlier and with_room(earlier, LONGEST_INSIDE)
        self._whole: dict[str, Shard] = {}  # what this run uses
        self._refused: set[str] = set()
        self._checked: set[Path] = set()

    def find(self, name: str) -> Shard | None:
        """None if the shard is absent, or if any byte of it has changed."""
        if name in self._whole:
            return self._whole[name]
        if name in self._refused or not (shard := self.peek(name)):
            return None
        if shard.folder != (ours := self.folder / name):
            _delete(ours)
            try:
                shutil.copytree(shard.folder, ours, copy_function=link_or_copy)
            except (FileNotFoundError, shutil.Error):  # that run may be going on, and done with it
                return None
            if not (ours / CHECKSUM).exists():
                return None
        return self.made(name)

    def peek(self, name: str) -> Shard | None:
        """A whole shard, here or in the earlier run, without taking it into use."""
        folders = (folder / name for folder in filter(None, (self.folder, self.earlier)))
        return next((_read(folder) for folder in folders if self._is_whole(folder)), None)

    def made(self, name: str) -> Shard:
        self._whole[name] = _read(self.folder / name)
        return self._whole[name]

    def names(self, prefix: str) -> list[str]:
        """Of shards here and in the earlier run, whole or not."""
        folders = filter(None, (self.folder, self.earlier))
        return list(dict.fromkeys(path.name for folder in folders for path in sorted(folder.glob(f"{prefix}*"))))

    def discard(self, prefix: str) -> None:
        for path in self._entries(prefix):
            self._whole.pop(path.name, None)
            self._checked.discard(path)
            _delete(path)

    def prune(self, prefix: str = "") -> None:
        """Delete what this run has not used."""
        for path in self._entries(prefix):
            if path.name not in self._whole:
                self._checked.discard(path)
                _delete(path)

    def refuse(self, name: str) -> None:
        """Have a shard made again, though it may be whole."""
        self._whole.pop(name, None)
        self._refused.add(name)

    def _is_whole(self, folder: Path) -> bool:
        with suppress(OSError):
            if folder in self._checked or (folder / CHECKSUM).read_bytes() == _checksum(folder):
                self._checked.add(folder)
        return folder in self._checked

    def _entries(self, prefix: str) -> Iterator[Path]:
        return (path for path in list(self.folder.glob(f"{prefix}*")) if OUR_NAME.fullmatch(path.name))


def _encoded(value: Any, tensors: dict[str, Tensor], device: torch.device) -> Any:
    name, encoded = str(len(tensors)), partial(_encoded, tensors=tensors, device=device)
    match value:
        case Tensor():
            tensors[name] = value.cpu().contiguous()
            return {"tensor": name, "on_device": value.device.type == device.type}
        case np.ndarray():
            tensors[name] = torch.from_numpy(value.copy())
            return {"array": name}
        case np.generic():
            return value.item()
        case tuple() | list():
            return list(map(encoded, value))
        case dict():
            return {"dict": encoded(list(value.items()))}
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case Path():
            return {"path": str(value)}
    if is_dataclass(value):
        values = [getattr(value, each.name) for each in fields(value)]
        return {"class": f"{type(value).__module__}:{type(value).__name__}", "fields": encoded(values)}
    return value


@cache
def _our_dataclass(name: str) -> Any:
    """Opening a run folder never runs code that it names."""
    if not (re.fullmatch(r"gpu_utd(\.[a-z_]*[a-z])+:\w+", name) and is_dataclass(kind := resolve_name(name))):
        raise ValueError(f"{name} is not a type of result")
    return kind


def _save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    seen: set[int] = set()
    for name, tensor in tensors.items():  # safetensors refuses two views of one memory
        if (memory := tensor.untyped_storage().data_ptr()) in seen:
            tensors[name] = tensor.clone()
        seen.add(memory)
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        if not (code := re.search(r"os error (\d+)", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error


def _checksum(folder: Path) -> bytes:
    total = xxh3_128()
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and path.name != CHECKSUM):
        total.update(path.relative_to(folder).as_posix().encode())
        with path.open("rb") as file:
            file_digest(file, lambda: total)  # type: ignore[arg-type, return-value]
    return total.hexdigest().encode()


def _read(folder: Path) -> Shard:
    return Shard(folder, **json.loads((folder / VALUE).read_bytes()))


def _delete(path: Path) -> None:
    """Windows keeps a file that is still mapped, so that is set aside for a later run to delete, or its shard kept."""
    tensors = path / TENSORS if path.is_dir() else path
    with suppress(OSError):
        tensors = tensors.rename(path.with_name(f"spent-{uuid4().hex}"))
    with suppress(PermissionError):
        tensors.unlink(missing_ok=True)
    if not (path / TENSORS).exists():
        shutil.rmtree(path, ignore_errors=True)
