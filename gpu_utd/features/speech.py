"""Raw shards to the normalised speech of a corpus, less second copies of its recordings."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from gpu_utd.corpus.duplicates import find_copies
from gpu_utd.errors import InputError
from gpu_utd.features.clips import stretches_of
from gpu_utd.features.cmvn import Rule, mean_and_scale, normalised_rows
from gpu_utd.features.extraction import NO_SPEECH, lay_out
from gpu_utd.features.pca import Pca
from gpu_utd.features.raw import outcomes_in
from gpu_utd.features.subset import with_stretches, without_recordings
from gpu_utd.records import Corpus
from gpu_utd.runtime.blocks import slices
from gpu_utd.shards.files import Tensors
from gpu_utd.shards.results import Shards
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Speech, Stretches, under

SHARD_FRAMES = 2**21
SAMPLE_FRAMES = 10_000


@dataclass(frozen=True)
class Voiced:
    """A corpus's speech, and what more speech needs to be compared with it."""

    speech: Speech
    sample: Speech  # some of it before normalisation
    pca: Pca | None
    copies: dict[int, int]  # the number of each copy, with that of the recording that is kept in its place


def normalised_speech(given: Corpus, heard: Corpus, raw: Shards, pca: Pca | None, rule: Rule, store: Store) -> Voiced:
    """`heard` is the `given` corpus as the raw shards found it."""
    layout = store.once("layout", lambda: _layout(given, heard, raw, rule) | _prefixed("space", pca))

    def prepare() -> Callable[[slice], Tensors]:
        frames, stretches = raw["frames"], Stretches(**under("stretches", layout))
        statistics = stretches, layout["mean"], layout["scale"]
        return lambda rows: {"frames": normalised_rows(frames[rows], rows.start, *statistics)}

    return _voiced(layout, store.here().make("frames", _tasks(layout), prepare))


def stored_speech(store: Store) -> Voiced | None:
    """What `normalised_speech` left in this store, if it is all still there."""
    layout = store.once("layout", dict) if store.find("layout") else None
    frames = layout and store.found("frames", _tasks(layout))
    return _voiced(layout, frames) if layout and frames else None


def _layout(given: Corpus, heard: Corpus, raw: Shards, rule: Rule) -> Tensors:
    recordings, device = heard.recordings, raw.device
    listed = [
        stretch for number, each in enumerate(recordings) for stretch in stretches_of(each, number, each.seconds or 0)
    ]
    if not listed:
        raise InputError(NO_SPEECH)
    prints = torch.cat(list(raw.each("prints"))).numpy()
    loudest = [outcome["loudest"] for outcome in outcomes_in(raw) if "loudest" in outcome]
    copies = find_copies(recordings, prints, loudest, [each for each in given.recordings if each.speech is not None])
    kept, stretches = without_recordings(lay_out(listed).to(device), list(copies))
    mean, scale = mean_and_scale(rule(raw["sums"][:][kept], stretches))
    speech = Speech(raw["frames"], stretches, raw["envelope"][:])
    order = torch.randperm(len(stretches), generator=torch.Generator().manual_seed(0)).to(device)
    lengths = stretches.length[order]
    sample = with_stretches(speech, order[lengths.cumsum(0) - lengths < SAMPLE_FRAMES].sort().values)
    small = {"mean": mean, "scale": scale, "envelope": speech.envelope, "copies": torch.tensor([*copies.items()])}
    sampled = {"sample frames": sample.frames, "sample envelope": sample.envelope}
    return small | sampled | _prefixed("stretches", stretches) | _prefixed("sample", sample.stretches)


def _tasks(layout: Tensors) -> list[slice]:
    return slices(len(layout["envelope"]), SHARD_FRAMES)


def _voiced(layout: Tensors, normalised: Shards) -> Voiced:
    speech = Speech(normalised["frames"], Stretches(**under("stretches", layout)), layout["envelope"])
    sample = Speech(layout["sample frames"], Stretches(**under("sample", layout)), layout["sample envelope"])
    pca = under("space", layout)
    return Voiced(speech, sample, Pca(**pca) if pca else None, dict(layout["copies"].tolist()))


def _prefixed(name: str, parts: object) -> Tensors:
    return {f"{name}.{part}": tensor for part, tensor in vars(parts).items()} if parts else {}
