"""Which embedding is used, and the vectors of all segments."""

import sys
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gpu_utd.embedding.custom import module_embedder, module_of
from gpu_utd.embedding.embedder import Embedder, embed_all, for_any_length, mixed, probe
from gpu_utd.embedding.gaussian import gaussian_embedder, gaussian_weights
from gpu_utd.embedding.rnn import load_checkpoint, network_embedder
from gpu_utd.embedding.whitening import POWER, Whitening, fit_whitening, whitened
from gpu_utd.errors import SettingError
from gpu_utd.features.extraction import frame_size
from gpu_utd.features.pca import Pca
from gpu_utd.runtime.files import file_stamp
from gpu_utd.settings import Exact, Gaussian, Rnn, Search, Settings
from gpu_utd.settings.embedding import Embedding, described_model
from gpu_utd.settings.features import Features
from gpu_utd.steps import Extent, Footprint, Sizes, Step
from gpu_utd.tensors import MARGIN, Rows, Segments, Spans, Speech

LEARNED_POWER = 0.25  # training has done part of the whitening
TASK_BYTES = 1 << 28


@dataclass(frozen=True)
class Encoder:
    """An embedding before it is whitened."""

    embedder: Embedder
    power: float = POWER  # of its whitening
    share: float = 1.0  # of each similarity, where two are mixed


def check_embedding(settings: Settings) -> None:
    """Refuse a checkpoint or a model that cannot be used, before any work is spent."""
    if isinstance(settings.embedding, Rnn):
        load_checkpoint(settings.embedding.checkpoint, settings.features)
    elif not isinstance(settings.embedding, Gaussian):
        module_of(settings.embedding)


def trained_pca(embedding: Embedding, features: Features) -> Pca | None:
    """The principal components that a checkpoint's frames were reduced to. Any other corpus must take the same."""
    return load_checkpoint(embedding.checkpoint, features)[1] if isinstance(embedding, Rnn) else None


def make_embedder(speech: Speech, segments: Segments, settings: Settings) -> Embedder:
    """The embedding that the settings name, whitened on these segments if the method does that."""
    encoders = make_encoders(speech, segments, settings.embedding, settings.features, settings.method.rows)
    return embedder_of(encoders, fit_whitenings(encoders, speech, segments, settings.method.components))


def make_encoders(
    speech: Speech, segments: Segments, embedding: Embedding, features: Features, rows: int
) -> list[Encoder]:
    frames, longest = speech.frames, int(segments.length.max())
    gaussian = partial(_gaussian, rows, frames.shape[1], frames.device)
    if isinstance(embedding, Gaussian):
        return [Encoder(for_any_length(partial(gaussian, embedding), longest))]
    if not isinstance(embedding, Rnn):
        return [Encoder(module_embedder(module_of(embedding), frames, segments))]
    network = load_checkpoint(embedding.checkpoint, features)[0].to(frames.device)
    if (size := network.layout.frame_size) != frames.shape[1]:
        raise SettingError(
            f"{embedding.checkpoint} was trained on frames of {size} numbers; these have {frames.shape[1]}"
        )
    learned = Encoder(network_embedder(network), LEARNED_POWER, 1 - embedding.gaussian)
    plain = Encoder(for_any_length(partial(gaussian, Gaussian()), longest), share=embedding.gaussian)
    return [learned, plain] if embedding.gaussian else [learned]


def fit_whitenings(
    encoders: list[Encoder], speech: Speech, segments: Segments, components: int | None
) -> tuple[Whitening, ...]:
    """One for each encoder, or none without `components`."""
    given = speech.frames, segments
    return tuple(fit_whitening(each.embedder, *given, components, each.power) for each in encoders if components)


def embedder_of(encoders: list[Encoder], whitenings: tuple[Whitening, ...]) -> Embedder:
    embedders = [each.embedder for each in encoders]
    first, *second = map(whitened, embedders, whitenings) if whitenings else embedders
    return mixed(first, second[0], encoders[1].share) if second else first


def stamp(encoders: list[Encoder], speech: Speech, segments: Segments, embedding: Embedding, *_: object) -> list:
    """What tells that a checkpoint or anyone's model has changed, while its settings have not."""
    if isinstance(embedding, Gaussian):
        return []
    vectors = probe(encoders[0].embedder, speech.frames, segments)
    if isinstance(embedding, Rnn):
        return [vectors]
    module = module_of(embedding)
    files = {getattr(sys.modules.get(type(part).__module__), "__file__", None) for part in module.modules()}
    sources = map(file_stamp, sorted(filter(None, files)))
    return [vectors, described_model(embedding), *module.state_dict().values(), *sources]


def precision(components: int | None, search: Search, device: torch.device) -> torch.dtype:
    """Unwhitened vectors need float32, unless our search multiplies them in half precision on a card."""
    return torch.half if components or (device.type == "cuda" and search == Exact()) else torch.float


def embedded(embedder: Embedder, frames: Rows, spans: Spans, dtype: torch.dtype, sizes: Sizes = Sizes()) -> Step[Rows]:
    """Vectors of unit length: (N, size)."""
    tasks = sizes.tasks(len(spans), TASK_BYTES / (embedder.size * dtype.itemsize))
    inputs = embedder, frames, Spans(spans.start, spans.end), int(spans.length.max()), dtype
    return Step("vectors", _embed_rows, inputs, tasks, at_once=2)


def is_quick(settings: Settings) -> bool:
    """Whether the vectors take about as long to make as to read."""
    return isinstance(settings.embedding, Gaussian)


def vector_shape(settings: Settings) -> tuple[int, int]:
    """The numbers in a vector, and the bytes of each. Anyone's model is taken to give as many as the usual one."""
    method, embedding = settings.method, settings.embedding
    if method.components is None:
        return frame_size(settings.features) * ((isinstance(embedding, Gaussian) and embedding.rows) or method.rows), 4
    return method.components * (2 if isinstance(embedding, Rnn) and embedding.gaussian else 1), 2


def footprint(extent: Extent, settings: Settings, _: torch.device) -> Footprint:
    width, size = vector_shape(settings)
    return Footprint(stored=extent.segments * width * size)


def _embed_rows(
    embedder: Embedder, frames: Rows, spans: Spans, longest: int, dtype: torch.dtype, rows: slice
) -> Tensor:
    ours = spans[rows]
    first, last = torch.stack(ours.start.aminmax()).tolist()
    low, high = max(first - MARGIN, 0), last + longest + 2 * MARGIN
    return embed_all(embedder, frames[low:high], Spans(ours.start - low, ours.end - low), dtype)


def _gaussian(rows: int, size: int, device: torch.device, gaussian: Gaussian, longest: int) -> Embedder:
    weights = gaussian_weights(longest, gaussian.rows or rows, gaussian.spread, gaussian.growth)
    return gaussian_embedder(weights.to(device), size)
