"""The frames of a corpus before normalisation: a shard for each batch of recordings."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import length_hint
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpu_utd.corpus.decoding import Decoded, decode_recording
from gpu_utd.corpus.duplicates import fingerprint
from gpu_utd.corpus.hearing import Outcome, hear, outcome_of
from gpu_utd.features.batching import Batch, Listed, batch_of, in_batches
from gpu_utd.features.clips import cut_clips
from gpu_utd.features.cmvn import stretch_sums
from gpu_utd.features.extraction import FIT_FRAMES, extract_with_pca, make_frontend
from gpu_utd.features.pca import Pca
from gpu_utd.features.pretrained import model_stamp
from gpu_utd.records import Recording, Samples
from gpu_utd.settings.features import Features, Plp, Pretrained
from gpu_utd.shards.files import Saved, Tensors, side_folder
from gpu_utd.shards.lazily import Lazily
from gpu_utd.shards.local import side_by_side
from gpu_utd.shards.results import Shards
from gpu_utd.shards.store import Store
from gpu_utd.tensors import FRAME_RATE

BATCH_SECONDS = {"cpu": 600, "cuda": 3600}
NAME = "features"

Heard = Iterable[tuple[Recording, Samples]]
Tap = Callable[[Heard, Path], Heard]  # sees each recording's samples go by, and may fill the shard's side folder


def raw_shards(
    members: Sequence[Listed], features: Features, pca: Pca | None, tap: Tap, store: Store
) -> tuple[Shards, Pca | None]:
    """The shards, and the space of their frames: the one given, else one fitted on the first shard."""
    device, frontend = store.device, Lazily(partial(make_frontend, features, store.device))
    store = store.given(features, model_stamp(features.model) if isinstance(features, Pretrained) else None)

    def shards(batches: list[Batch], pca: Pca | None, enough: float, store: Store) -> Shards:
        for batch in batches:
            _forget_if_readable_now(batch, store.find(NAME, batch))
        store = replace(store, earlier=None)  # all that it had is borrowed, and what was forgotten must not come back
        paths = {batch.name: store.path(NAME, batch) for batch in batches} if store.folder else {}

        def work(batch: Batch) -> Tensors:
            outcomes: list[Outcome] = []
            prints: list[np.ndarray] = []
            ready, heard = frontend(), _noted(batch, device, enough, outcomes, prints)
            clips = cut_clips(tap(heard, side_folder(paths[batch.name])) if paths else heard)
            tensors = {}
            # An iterator lets go of the first clip, which as a name would hold its whole recording to the end.
            if length_hint(first := iter(list(islice(clips, 1)))):
                speech, fitted = extract_with_pca(chain(first, clips), features, device, pca, ready)
                tensors = {"frames": speech.frames, "envelope": speech.envelope, "sums": stretch_sums(speech)}
                tensors |= vars(fitted) if fitted and not pca else {}
            notes = torch.frombuffer(bytearray(json.dumps(outcomes).encode()), dtype=torch.uint8)
            return {**tensors, "outcomes": notes, **({"prints": torch.from_numpy(np.stack(prints))} if prints else {})}

        schedule = partial(
            side_by_side, cost=lambda job: job[0].seconds, most=store.at_once if device.type == "cpu" else 1
        )
        return store.make(NAME, batches, lambda: work, schedule)

    first = Shards([])
    if pca is None and not isinstance(features, Plp):
        first = shards([batch_of(members)], None, FIT_FRAMES / FRAME_RATE, store.here())
        members = members[len(list(outcomes_in(first))) :]
        pca = next(map(Pca, first.each("means"), first.each("projection")), None)
    known = store.given(*vars(pca).values()) if pca else store
    rest = shards(in_batches(members, BATCH_SECONDS[device.type]), pca, np.inf, known)
    return replace(rest, shards=first.shards + rest.shards), pca and pca.to(device)


def outcomes_in(shards: Shards) -> Iterator[Outcome]:
    return chain.from_iterable(map(_outcomes, shards.each("outcomes")))


def _outcomes(notes: Tensor) -> list[Outcome]:
    return json.loads(notes.numpy().tobytes())


def _noted(batch: Batch, device: torch.device, enough: float, outcomes: list, prints: list) -> Heard:
    """The recordings that can be read, until they hold `enough` seconds of speech."""
    for result in hear(batch.recordings, device):
        outcomes.append(outcome_of(result))
        if isinstance(result, Decoded):
            ripple, outcomes[-1]["loudest"] = fingerprint(result.samples)
            prints.append(ripple)
            yield result.recording, result.samples
            if (enough := enough - result.recording.speech_seconds) <= 0:
                return


def _forget_if_readable_now(batch: Batch, saved: Saved | None) -> None:
    """A drive that failed for a moment leaves no trace in its files' stamps."""
    outcomes = outcomes_in(Shards([saved])) if saved else ()
    for recording, outcome in zip(batch.recordings, outcomes, strict=False):
        if saved and "unreadable" in outcome.get("skipped", "") and isinstance(decode_recording(recording), Decoded):
            saved.path.unlink(missing_ok=True)
