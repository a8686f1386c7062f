"""A store that keeps a run within its budget, or one line that says why none can."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gpu_utd.budget.free import cached_bytes, card_budget, free_disk, host_budget
from gpu_utd.budget.needs import HEARING, Needs, needs_of
from gpu_utd.budget.size import Size, size_of, speech_share
from gpu_utd.errors import InputError
from gpu_utd.features.batching import Listed
from gpu_utd.settings import Settings
from gpu_utd.shards.disk import Maps
from gpu_utd.shards.store import Store

LARGEST = 2**31  # the searches number segments and frames in 32 bits
DOUBT = 0.8  # of the speech that a sample suggests, so that chance does not refuse a corpus that fits
HEADROOM = 1.04  # on the figure that a refusal gives, so that it will do once the speech is known exactly
SMALLER = "fewer recordings, a larger segments.stride or segments=syllables"


@dataclass(frozen=True)
class Budget:
    """In bytes, as they were when the run began."""

    settings: Settings
    host: float
    card: float | None
    disk: float | None
    cached: int = 0  # on disk already, and either of use or to be replaced

    def for_features(self, members: Sequence[Listed], store: Store) -> Store:
        """Before any recording is decoded. Unless it would fit if all were speech, a sample is heard first."""
        recordings, seconds = [each.recording for each in members], [each.seconds for each in members]
        with suppress(InputError):
            return self.for_size(size_of(recordings, seconds, self.settings.segments), store)
        unknown = [each for each in members if each.recording.speech is None]
        share = DOUBT * speech_share(unknown, store.device) if unknown else 1
        return self.for_size(size_of(recordings, seconds, self.settings.segments, share), store)

    def for_size(self, size: Size, store: Store) -> Store:
        """What is spare goes first to the keys of a search, and then to keeping files mapped."""
        needs = needs_of(size, self.settings, store.device)
        self._check(size, needs, store)
        on_host, on_card = self._least(needs, store)
        spare = self.host - on_host if self.card is None else self.card - on_card
        keys = min(needs.keys, spare)
        return replace(
            store,
            whole=self.card is not None and not store.workers and spare >= needs.stored + needs.keys,
            room=math.inf if keys == needs.keys else keys,
            maps=Maps(self.host - on_host - (keys if self.card is None else 0)),
            at_once=int((self.host - needs.program - (0 if store.folder else needs.stored)) // needs.hearing),
            task_bytes=int(needs.program + max(needs.hearing, needs.working + keys + Maps().capacity)),
            cramped=self.disk is not None and needs.disk > self.disk,
        )

    def _check(self, size: Size, needs: Needs, store: Store) -> None:
        corpus = f"{size.seconds / 3600:,.1f} h of speech in about {round(size.segments, -3):,.0f} segments"
        rows = size.frames * (2 if getattr(self.settings.method, "across_speakers", False) else 1)
        if max(size.segments, rows) >= LARGEST:
            raise InputError(f"{corpus} is past the limit of {LARGEST:,} segments or frames; use {SMALLER}")
        on_host, on_card = self._least(needs, store)
        for needed, budget, kind, key in (
            (on_host, self.host, "memory", "memory"),
            (on_card, self.card, "GPU memory", "gpu_memory"),
            (needs.disk - self.cached, self.disk, f"disk in {store.folder}", ""),
        ):
            if budget is not None and needed > budget:
                given = getattr(self.settings, key, None)
                have = f"{key} is {given:g}" if given else f"{_in_units(budget, math.floor)} is free"
                cures = ([f"raise {key}"] if given else []) + self._cures(key, needed - budget, needs, store)
                need = f"{_in_units(needed * HEADROOM, math.ceil)} of {kind}"
                raise InputError(f"{corpus} needs {need}, but {have}; {', '.join(cures)}, or use {SMALLER}")

    def _least(self, needs: Needs, store: Store) -> tuple[float, float]:
        """On the host, and on the card."""
        held = 0 if store.folder else needs.stored
        if self.card is None:
            return needs.program + held + max(needs.hearing, needs.resident + needs.working), 0
        return needs.program + max(needs.hearing, needs.resident), held + needs.resident + needs.working

    def _cures(self, key: str, lacking: float, needs: Needs, store: Store) -> list[str]:
        if not key:
            return ["make room", "choose another out"]
        could = {
            "free some": not getattr(self.settings, key),
            "cut the longest recording into parts": key == "memory"
            and needs.hearing - max(HEARING, needs.resident + needs.working) >= lacking,
            "if this is discover, give it an out": not store.folder and needs.stored >= lacking,
            "try device=cpu": key == "gpu_memory",
        }
        return [cure for cure, helps in could.items() if helps]


def _in_units(size: float, rounded: Callable[[float], int]) -> str:
    return f"{rounded(size / 1e8) / 10:,} GB" if size >= 1e9 else f"{rounded(size / 1e6)} MB"


def budget_of(settings: Settings, store: Store) -> Budget:
    card = card_budget(settings, store.device) if store.device.type == "cuda" else None
    disk = (free_disk(store.folder), cached_bytes(store.folder, store.earlier)) if store.folder else (None, 0)
    return Budget(settings, host_budget(settings), card, *disk)
