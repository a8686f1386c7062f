"""The memory and the disk that a run may use."""

import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from gpu_utd.runtime.device import free_bytes
from gpu_utd.settings import Settings
from gpu_utd.shards.keys import file_stamp

SHARE = 0.9  # of what is free, since other programs grow too
CGROUPS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}  # versions 2 and 1


def host_budget(settings: Settings) -> float:
    """For the whole process, so the default counts what it already holds."""
    if settings.memory is not None:
        return settings.memory * 1e9
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return SHARE * min(free, *cgroup_limits(), math.inf)


def card_budget(settings: Settings, device: torch.device) -> float:
    if settings.gpu_memory is not None:
        return settings.gpu_memory * 1e9
    return SHARE * free_bytes(device)


def cgroup_limits(listing: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """Slurm and containers limit a job through its control groups, which the machine's own figures do not show."""
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        for folder, name in (CGROUPS[each] for each in controllers.split(",") if each in CGROUPS):
            for path in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int((root / folder / path / name).read_text())


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(_nearest(folder)).free


def cached_bytes(shards: Path, earlier: Path | None) -> int:
    """In a run's own shards, or in an earlier run's if there are more and they can be linked."""
    linked = [earlier] if earlier and _nearest(earlier).stat().st_dev == _nearest(shards).stat().st_dev else []
    return max(sum(map(_size, folder.rglob("*"))) for folder in (shards, *linked))


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def _size(path: Path) -> int:
    return file_stamp(path)[1]  # 0 for one that a run in progress has just deleted
