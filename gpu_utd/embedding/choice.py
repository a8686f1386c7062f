"""Which embedding is used."""

import sys
from functools import partial

from torch import Tensor

from gpu_utd.embedding.custom import module_embedder, module_of
from gpu_utd.embedding.embedder import Embedder, for_any_length, mixed, probe
from gpu_utd.embedding.gaussian import gaussian_embedder, gaussian_weights
from gpu_utd.embedding.rnn import load_checkpoint, network_embedder
from gpu_utd.embedding.whitening import POWER, Whitening, fit_whitening, whitened
from gpu_utd.errors import SettingError
from gpu_utd.features.pca import Pca
from gpu_utd.settings import Gaussian, Method, Paper, Rnn, Settings
from gpu_utd.settings.embedding import described_model
from gpu_utd.shards.keys import digest, file_stamp
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Segments, Speech

LEARNED_POWER = 0.25  # training has done part of the whitening


def check_embedding(settings: Settings) -> None:
    """Refuse a checkpoint or a model that cannot be used, before any work is spent."""
    if isinstance(settings.embedding, Rnn):
        load_checkpoint(settings.embedding.checkpoint, settings)
    elif not isinstance(settings.embedding, Gaussian):
        module_of(settings.embedding)


def trained_pca(settings: Settings) -> Pca | None:
    """The principal components that a checkpoint's frames were reduced to. Any other corpus must take the same."""
    embedding = settings.embedding
    return load_checkpoint(embedding.checkpoint, settings)[1] if isinstance(embedding, Rnn) else None


def make_embedder(speech: Speech, segments: Segments, settings: Settings, store: Store = Store()) -> Embedder:
    method, embedding, frames = settings.method, settings.embedding, speech.frames
    longest = int(segments.length.max())

    def for_method(embedder: Embedder, power: float = POWER) -> Embedder:
        if isinstance(method, Paper):
            return embedder
        # Fitted again, its axes could differ by rounding, and the shards of one run would not agree.
        known = store.given(probe(embedder, frames, segments), method.components) if store.folder else store
        fitted = known.once(
            "whitening", lambda: vars(fit_whitening(embedder, frames, segments, method.components, power))
        )
        return whitened(embedder, Whitening(**fitted))

    if isinstance(embedding, Gaussian):
        return for_method(_gaussian(embedding, method, frames, longest))
    if not isinstance(embedding, Rnn):
        return for_method(module_embedder(module_of(embedding), frames, segments))
    network = load_checkpoint(embedding.checkpoint, settings)[0].to(frames.device)
    if (size := network.layout.frame_size) != frames.shape[1]:
        raise SettingError(
            f"{embedding.checkpoint} was trained on frames of {size} numbers; these have {frames.shape[1]}"
        )
    learned = for_method(network_embedder(network), LEARNED_POWER)
    if not embedding.gaussian:
        return learned
    gaussian = for_any_length(partial(_gaussian, Gaussian(), method, frames[:1].clone()), longest)
    return mixed(learned, for_method(gaussian), embedding.gaussian)


def embedding_stamp(settings: Settings) -> str:
    """What could change a few vectors of anyone's model and leave its `probe` alone."""
    if isinstance(settings.embedding, Gaussian | Rnn):
        return ""
    module = module_of(settings.embedding)
    files = {getattr(sys.modules.get(type(part).__module__), "__file__", None) for part in module.modules()}
    return digest(
        described_model(settings.embedding),
        *module.state_dict().values(),
        *map(file_stamp, sorted(filter(None, files))),
    )


def _gaussian(gaussian: Gaussian, method: Method, frames: Tensor, longest: int) -> Embedder:
    weights = gaussian_weights(longest, gaussian.rows or method.rows, gaussian.spread, gaussian.growth)
    return gaussian_embedder(weights.to(frames.device), frames.shape[1])
