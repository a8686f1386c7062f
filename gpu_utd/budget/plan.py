"""A store that keeps a run within its budget, or one line that says why none can."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gpu_utd.budget.free import card_budget, disk_budget, host_budget
from gpu_utd.budget.needs import Needs, needs_of
from gpu_utd.budget.size import Size, size_of, speech_share
from gpu_utd.errors import InputError
from gpu_utd.features.batching import Listed
from gpu_utd.settings import Settings
from gpu_utd.shards.disk import Maps
from gpu_utd.shards.store import Store

LARGEST = 2**31  # segments, and twice the frames: the searches number them in 32 bits
DOUBT = 0.8  # of the speech that a sample suggests, so that chance does not refuse a corpus that fits
SMALLER = "use fewer recordings, a larger segments.stride or segments=syllables"


@dataclass(frozen=True)
class Budget:
    """In bytes, as they were when the run began."""

    settings: Settings
    host: float
    card: float | None
    disk: float | None

    def for_features(self, members: Sequence[Listed], store: Store) -> Store:
        """Before any recording is decoded. Unless it would fit if all were speech, a sample is heard first."""
        recordings, seconds = [each.recording for each in members], [each.seconds for each in members]
        with suppress(InputError):
            return self.for_size(size_of(recordings, seconds, self.settings.segments), store)
        unknown = [each for each in members if each.recording.speech is None]
        share = DOUBT * speech_share(unknown, store.device) if unknown else 1
        return self.for_size(size_of(recordings, seconds, self.settings.segments, share), store)

    def for_size(self, size: Size, store: Store) -> Store:
        needs = needs_of(size, self.settings, store.device)
        corpus = f"{size.seconds / 3600:,.1f} h of speech in about {round(size.segments, -3):,.0f} segments"
        if max(size.segments, 2 * size.frames) >= LARGEST:
            raise InputError(f"{corpus} is past the limit of {LARGEST:,} segments or 2,900 h; {SMALLER}")
        on_host, on_card = self._least(needs, store)
        for needed, budget, kind, key in (
            (on_host, self.host, "memory", "memory"),
            (on_card, self.card, "GPU memory", "gpu_memory"),
            (needs.disk, self.disk, f"disk in {store.folder}", ""),
        ):
            if budget is not None and needed > budget:
                have = (
                    f"{key} is {budget / 1e9:g}"
                    if getattr(self.settings, key, None)
                    else f"{budget / 1e9:.1f} GB is free"
                )
                raise InputError(
                    f"{corpus} needs {needed / 1e9:.1f} GB of {kind}, but {have}; {self._cure(key, needs, store)}"
                )
        spare = self.host - on_host if self.card is None else self.card - on_card
        whole = self.card is not None and not store.workers and spare >= needs.stored + needs.keys
        room = min(needs.keys, spare - whole * needs.stored) + 1
        return replace(
            store,
            whole=whole,
            room=float("inf") if room > needs.keys else room,
            maps=Maps(self.host - on_host - (self.card is None) * room),
            at_once=int((self.host - needs.program - (not store.folder) * needs.stored) // needs.hearing),
            task_bytes=int(needs.program + max(needs.hearing, needs.working + room + Maps().capacity)),
        )

    def _least(self, needs: Needs, store: Store) -> tuple[float, float]:
        """On the host, and on the card."""
        held = 0 if store.folder else needs.stored
        if self.card is None:
            return needs.program + held + max(needs.hearing, needs.resident + needs.working), 0
        return needs.program + max(needs.hearing, needs.resident), held + needs.resident + needs.working

    def _cure(self, key: str, needs: Needs, store: Store) -> str:
        if not key:
            return f"free some, choose another out, {SMALLER}"
        if key == "memory" and needs.hearing > needs.resident + needs.working:
            return "cut the longest recording into parts"
        spill = "" if store.folder else "give discover an out folder, which lets most of it stay on disk, or "
        return spill + ("try device=cpu, " if key == "gpu_memory" else "") + SMALLER


def budget_of(settings: Settings, store: Store) -> Budget:
    card = card_budget(settings, store.device) if store.device.type == "cuda" else None
    return Budget(settings, host_budget(settings), card, disk_budget(store.folder) if store.folder else None)
