"""The memory and disk that a run may use, and how it keeps within them."""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from gpu_utd.errors import InputError
from gpu_utd.runtime.blocks import LARGEST_BLOCK
from gpu_utd.runtime.cache import Cache
from gpu_utd.runtime.device import free_bytes
from gpu_utd.runtime.files import file_stamp
from gpu_utd.runtime.rows import USUAL_CAPACITY
from gpu_utd.settings import Settings
from gpu_utd.steps import Extent, Footprint, power_of_two_within

SHARE = 0.9  # of what is free, since other programs grow too
CGROUPS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}  # versions 2 and 1
PROGRAM = 1e9  # Python, torch and the other libraries
BLOCKS = 8  # a block's scratch memory is this many times less than the card's budget
LARGEST = 2**31  # the searches number segments and frames in 32 bits
HEADROOM = 1.04  # on the figure that a refusal gives, so that it will do once the speech is known exactly
SMALLER = "fewer recordings, a larger segments.stride or segments=syllables"


@dataclass(frozen=True)
class Limits:
    """What a run may hold at once."""

    whole: bool = False  # whether results stay on the device, as well as going to disk
    brief: bool = False  # whether all that a finished run would delete is kept in memory instead
    key_bytes: float = math.inf  # on the device, for one shard of a search's keys
    map_bytes: float = USUAL_CAPACITY
    decoders: int = 1  # tasks that may decode side by side
    task_bytes: float = 0  # a worker's peak
    cramped: bool = False  # whether the disk lacks room for old results beside new ones


@dataclass(frozen=True)
class Budget:
    """In bytes, as they were when the run began."""

    settings: Settings
    host: float
    card: float | None = None
    folder: Path | None = None  # of the cache
    disk: float | None = None
    cached: int = 0  # on disk already, and either of use or to be replaced

    @property
    def block_bytes(self) -> int:
        return min(power_of_two_within(self.card / BLOCKS), LARGEST_BLOCK) if self.card else 0

    def limits(self, extent: Extent, needs: Footprint, unsaved_bytes: float = 0) -> Limits:
        """What is spare goes first to the keys of a search, and then to keeping files mapped."""
        self._check(extent, needs)
        on_host, on_card = self._least(needs)
        spare = self.host - on_host if self.card is None else self.card - on_card
        keys, program = min(needs.keys, spare), PROGRAM + needs.program
        fits = not self.settings.cluster and spare >= needs.stored + needs.keys
        return Limits(
            whole=fits and self.card is not None,
            brief=fits and needs.stored <= unsaved_bytes,
            key_bytes=math.inf if keys == needs.keys else keys,
            map_bytes=self.host - on_host - (keys if self.card is None else 0),
            decoders=int((self.host - program - (0 if self.folder else needs.stored)) // needs.decoding),
            task_bytes=program + max(needs.decoding, needs.working + keys + USUAL_CAPACITY),
            cramped=self.disk is not None and needs.stored + needs.files > self.disk,
        )

    def _check(self, extent: Extent, needs: Footprint) -> None:
        corpus = f"{extent.seconds / 3600:,.1f} h of speech in about {round(extent.segments, -3):,.0f} segments"
        if max(extent.segments, extent.frames * (1 + self.settings.method.across_speakers)) >= LARGEST:
            raise InputError(f"{corpus} is past the limit of {LARGEST:,} segments or frames; use {SMALLER}")
        on_host, on_card = self._least(needs)
        for needed, budget, kind, key in (
            (on_host, self.host, "memory", "memory"),
            (on_card, self.card, "GPU memory", "gpu_memory"),
            (needs.stored + needs.files - self.cached, self.disk, f"disk in {self.folder}", ""),
        ):
            if budget is not None and needed > budget:
                given = getattr(self.settings, key, None)
                have = f"{key} is {given:g}" if given else f"{_in_units(budget, math.floor)} is free"
                cures = ([f"raise {key}"] if given else []) + self._cures(key, needed - budget, needs)
                if key == "gpu_memory":  # blocks grow with the budget
                    needed = min((needed - self.block_bytes) * BLOCKS / (BLOCKS - 1), needed + LARGEST_BLOCK)
                need = f"{_in_units(needed * HEADROOM, math.ceil)} of {kind}"
                raise InputError(f"{corpus} needs {need}, but {have}; {', '.join(cures)}, or use {SMALLER}")

    def _least(self, needs: Footprint) -> tuple[float, float]:
        """On the host, and on the card."""
        held, program = 0 if self.folder else needs.stored, PROGRAM + needs.program
        if self.card is None:
            return program + held + max(needs.decoding, needs.resident + needs.working), 0
        return program + max(needs.decoding, needs.resident), held + needs.resident + needs.working + self.block_bytes

    def _cures(self, key: str, lacking: float, needs: Footprint) -> list[str]:
        if not key:
            return ["make room", "choose another out"]
        could = {
            "free some": not getattr(self.settings, key),
            "cut the longest recording into parts": key == "memory"
            and needs.decoding - needs.resident - needs.working >= max(lacking, PROGRAM / 4),
            "if this is discover, give it an out": not self.folder and needs.stored >= lacking,
            "try device=cpu": key == "gpu_memory",
        }
        return [cure for cure, helps in could.items() if helps]


def budget_of(settings: Settings, device: torch.device, cache: Cache | None) -> Budget:
    card = None
    if device.type == "cuda":
        card = SHARE * free_bytes(device) if settings.gpu_memory is None else settings.gpu_memory * 1e9
    if cache is None:
        return Budget(settings, host_budget(settings), card)
    return Budget(settings, host_budget(settings), card, cache.folder, free_disk(cache.folder), _cached_bytes(cache))


def host_budget(settings: Settings) -> float:
    """For the whole process, so the default counts what it already holds."""
    if settings.memory is not None:
        return settings.memory * 1e9
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return SHARE * min(free, *cgroup_limits(), math.inf)


def cgroup_limits(listing: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """Slurm and containers limit a job through its control groups, which the machine's own figures do not show."""
    for line in listing.read_text(encoding="utf-8").splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        for folder, name in (CGROUPS[each] for each in controllers.split(",") if each in CGROUPS):
            for path in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int((root / folder / path / name).read_bytes())


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(_nearest(folder)).free


def _cached_bytes(cache: Cache) -> int:
    """In a run's own shards, or in an earlier run's if there are more and they can be linked."""
    drive = _nearest(cache.folder).stat().st_dev
    linked = [cache.earlier] if cache.earlier and _nearest(cache.earlier).stat().st_dev == drive else []
    return max(sum(file_stamp(path)[1] for path in folder.rglob("*")) for folder in (cache.folder, *linked))


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def _in_units(size: float, rounded: Callable[[float], int]) -> str:
    return f"{rounded(size / 1e8) / 10:,} GB" if size >= 1e9 else f"{rounded(size / 1e6)} MB"
