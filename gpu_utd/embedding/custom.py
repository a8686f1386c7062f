"""Anyone's model: a `torch.nn.Module` from padded frames and lengths to vectors."""

import torch
from torch import Tensor
from torch.nn import Module

from gpu_utd.embedding.embedder import Embedder, padded_frames, repeatably
from gpu_utd.errors import SettingError
from gpu_utd.settings.embedding import Custom, Model
from gpu_utd.tensors import Rows, Spans

SCRATCH_PER_FRAME = 256  # numbers that a model is taken to hold for each frame, if the frame itself is smaller


def module_of(model: Custom | Model) -> Module:
    """The module itself, or one made from its name. Its random weights are the same in every run."""
    if not isinstance(model, Custom):
        module: object = model
    else:
        maker = model.maker()
        try:
            module = repeatably(lambda: maker(**model.arguments))
        except Exception as error:
            raise SettingError(f"{model.target} could not be made: {_one_line(error)}") from error
    if not isinstance(module, Module):
        raise SettingError(f"embedding is {module!r:.60}; it must be a torch.nn.Module or a choice in gpu_utd.settings")
    return module


def module_embedder(module: Module, frames: Rows, spans: Spans) -> Embedder:
    """Move the module to the frames' device, in eval mode. Blocks are padded alike, so they cannot sway the result."""
    module.to(frames.device).eval()
    name, longest = type(module).__name__, int(spans.length.max())

    def call(frames: Rows, spans: Spans, size: int | None) -> Tensor:
        steps = torch.arange(max(longest, int(spans.length.max())), device=frames.device)
        padded = padded_frames(frames, spans.start, len(steps))
        padded.masked_fill_((steps >= spans.length[:, None])[..., None], 0)
        try:
            with torch.no_grad():  # each thread has its own setting
                vectors = module(padded, spans.length)
        except Exception as error:
            raise SettingError(f"{name} failed on frames of shape {tuple(padded.shape)}: {_one_line(error)}") from error
        return _checked(vectors, name, len(spans), size).to(frames.device, frames.dtype)

    size = call(frames, spans[:3], None).shape[1]
    return Embedder(
        lambda frames, spans: call(frames, spans, size), size, 4 * longest * max(frames.shape[1], SCRATCH_PER_FRAME)
    )


def _checked(vectors: object, name: str, rows: int, size: int | None) -> Tensor:
    wanted = f"it must return one vector for each segment, a tensor of shape ({rows}, {size or 'E'})"
    if not isinstance(vectors, Tensor):
        raise SettingError(f"{name} returned a {type(vectors).__name__}; {wanted}")
    if vectors.dim() != 2 or not vectors.numel() or vectors.shape != (rows, size or vectors.shape[1]):
        raise SettingError(f"{name} returned shape {tuple(vectors.shape)}; {wanted}")
    if not vectors.isfinite().all():
        raise SettingError(f"{name} returned NaN or infinite values; every vector must be finite")
    return vectors


def _one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
