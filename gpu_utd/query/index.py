"""What a query needs of a finished run: taken from its cache, or else made again from its recordings."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from gpu_utd.corpus import Source, read_corpus
from gpu_utd.device import free_bytes
from gpu_utd.embedding.embedder import Embedder
from gpu_utd.errors import InputError, counted, listed
from gpu_utd.features.space import Space
from gpu_utd.features.speech import Voiced, stored_speech
from gpu_utd.output.folder import SHARDS
from gpu_utd.pipeline import embed_speech, read_features
from gpu_utd.progress import Stopwatch
from gpu_utd.records import Recording
from gpu_utd.settings import Settings
from gpu_utd.shards.disk import DiskTensor, Maps
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Segments, Speech


@dataclass(frozen=True)
class Index:
    speech: Speech
    sample: Speech  # some of it before normalisation, which a short query leans on
    space: Space | None
    segments: Segments
    embedder: Embedder
    vectors: torch.Tensor


def open_index(
    folder: Path,
    manifest: dict,
    recordings: tuple[Recording, ...],
    settings: Settings,
    device: torch.device,
    watch: Stopwatch,
) -> Index:
    def index_in(store: Store) -> Index:
        with watch.stage("features"):
            known = replace(store, key=manifest.get("cache", ""))
            if not (voiced := stored_speech(known)):
                voiced, known = _read_again(Source(**manifest["config"]["corpus"]), recordings, settings, store)
        with watch.stage("embedding"):
            embedded = embed_speech(voiced.speech, settings, known)
        vectors = embedded.vectors
        for tensor in (vectors, voiced.speech.frames):
            if isinstance(tensor, DiskTensor):
                tensor.hold()
        if vectors.is_cuda and vectors.nbytes < free_bytes(device) / 2:  # or each query would upload them
            vectors = vectors[:]
        return Index(voiced.speech, voiced.sample, voiced.space, embedded.segments, embedded.embedder, vectors)

    try:
        return index_in(Store(folder / SHARDS, device, maps=Maps(math.inf)))
    except OSError:  # a folder that cannot be written still answers
        return index_in(Store(device=device))


def _read_again(
    source: Source, recordings: tuple[Recording, ...], settings: Settings, store: Store
) -> tuple[Voiced, Store]:
    corpus, seconds = read_corpus(source), {each.id: each.seconds or 0.0 for each in recordings}
    corpus = replace(corpus, recordings=tuple(each for each in corpus.recordings if each.id in seconds))
    reading = read_features(corpus, settings, store)
    now = {each.id: each.seconds or 0.0 for each in reading.corpus.recordings}
    if changed := [name for name in seconds if abs(now.get(name, -1) - seconds[name]) > 0.01]:
        raise InputError(f"{counted(len(changed), 'recording')} of the run have changed or gone: {listed(changed)}")
    return reading.voiced, reading.store
