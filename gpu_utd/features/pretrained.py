"""Frames from a layer of a Hugging Face model. Only JSON and safetensors are read, so no checkpoint runs code."""

import json
import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpu_utd.errors import InputError, listed, optional_module, require
from gpu_utd.features import whisper
from gpu_utd.features.clips import HOP, Frontend, RawFrames, Window
from gpu_utd.records import SAMPLE_RATE
from gpu_utd.runtime.blocks import block_rows, slices
from gpu_utd.runtime.device import model_type
from gpu_utd.runtime.files import file_stamp
from gpu_utd.settings.features import Pretrained
from gpu_utd.tensors import under

WAVEFORM_MODELS = {"hubert": "HubertModel", "wav2vec2": "Wav2Vec2Model", "wavlm": "WavLMModel"}
KINDS = [*WAVEFORM_MODELS, "whisper"]
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors"]
NOT_FOUND = "is neither a folder nor a model that can be downloaded"
FETCHING_KEYS = ("attn_implementation", "_attn_implementation", "quantization_config")  # can name kernels on the hub


# Windows are mirrored out to a multiple of this many samples, so that many have one length. Padding to a batch's
# longest would make a clip's frames depend on its batch: wav2vec 2.0 normalises over time, whatever the mask.
LENGTH_STEP = 16 * HOP
CPU_PASS_FRAMES = 1_600
FRAME_BYTES = 2**16  # of a model's scratch memory for 10 ms: mostly the first layers of a waveform model
# Not cuDNN, which builds a plan for each new shape, and windows come in many.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

Loaded = tuple[Any, list[str], list[str]]  # a model, the weights that it lacks, and those of the wrong size


def load_model(name: str, layer: int) -> tuple[Any, bool]:
    """A model whose output is `hidden_states[layer]` of the whole one, and whether it takes samples of variance 1."""
    folder = _folder(name, [CONFIG, PREPROCESSOR])
    values = {key: value for key, value in _read_json(folder / CONFIG).items() if key not in FETCHING_KEYS}
    preprocessor = _read_json(folder / PREPROCESSOR) if (folder / PREPROCESSOR).exists() else {}
    if (kind := str(values.get("model_type"))) not in KINDS:
        raise InputError(f"{name} is a model of type {kind}, not {listed(KINDS)}; features=precomputed takes any")
    if (rate := preprocessor.get("sampling_rate", SAMPLE_RATE)) != SAMPLE_RATE:
        raise InputError(f"{name} takes audio at {rate} Hz, not {SAMPLE_RATE}; features=precomputed takes any model")
    build = _whisper if kind == "whisper" else partial(_waveform_model, _transformers(), WAVEFORM_MODELS[kind])
    with _explained(f"{name} cannot be loaded"):
        layers = int(values["encoder_layers" if kind == "whisper" else "num_hidden_layers"])
    require(layer <= layers, "features.layer", layer, f"from 0 to {layers} for {name}")
    if folder != Path(name).expanduser() and not any(folder.glob("*.safetensors")):
        _announce_download(name)
    files = _weight_files(name)
    with _explained(f"{name} cannot be loaded"):
        weights = {key: value for file in files for key, value in load_file(file).items()}
        model, missing, mismatched = build(values, layer, weights)
    if mismatched:
        raise InputError(f"{name} cannot be loaded: its weights do not have the sizes that its {CONFIG} gives")
    if missing:
        raise InputError(f"{name} lacks weights that its {CONFIG} calls for: {listed(sorted(missing), 2)}")
    return model.requires_grad_(False), preprocessor.get("do_normalize", True)


def model_stamp(name: str, device: torch.device) -> list:
    """What tells that a model has changed. On the hub, each revision has a folder of its own."""
    if (folder := Path(name).expanduser()).is_dir():
        return [model_type(device), *(file_stamp(path) for path in sorted(folder.iterdir()) if path.is_file())]
    return [model_type(device), _folder(name, [CONFIG]).name]


def _transformers() -> Any:
    return optional_module("transformers", "a model other than Whisper", "pretrained")


def _whisper(config: dict, layers: int, weights: dict[str, Tensor]) -> Loaded:
    with torch.device("meta"):
        model = whisper.WhisperEncoder(config, layers)
    wanted, ours = model.state_dict(), under("encoder", weights) | under("model.encoder", weights)
    mismatched = [key for key in wanted.keys() & ours if ours[key].shape != wanted[key].shape]
    fitting = {key: ours[key] for key in wanted.keys() & ours if key not in mismatched}
    return model, model.load_state_dict(fitting, strict=False, assign=True).missing_keys, mismatched


def _waveform_model(transformers: Any, kind: str, values: dict, layers: int, weights: dict[str, Tensor]) -> Loaded:
    architecture = getattr(transformers, kind)
    config = architecture.config_class.from_dict(values)
    config.update({"num_hidden_layers": layers, "add_adapter": False, "mask_time_prob": 0.0})
    with _quiet(transformers.logging):
        # Given a name or a folder, from_pretrained may unpickle, or ask a web service to convert the weights.
        model, loaded = architecture.from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    if config.do_stable_layer_norm:
        model.encoder.layer_norm = torch.nn.Identity()  # it belongs to the last layer of the whole model
    missing = [key for key in loaded["missing_keys"] if not key.startswith("masked_spec")]
    return model, missing, list(loaded["mismatched_keys"])


def _folder(name: str, patterns: list[str]) -> Path:
    """The folder of that name, or else the hub's cache with these files of that model in it.

    A model that has been downloaded is used as it is, so a run needs no network and gives what it gave before.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    with _explained(f"{name} {NOT_FOUND}"):
        held = [try_to_load_from_cache(name, file) for file in (CONFIG, WEIGHTS[0])]
        if all(isinstance(file, str) for file in held) and try_to_load_from_cache(name, PREPROCESSOR):
            return Path(str(held[0])).parent
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=patterns))


def _announce_download(name: str) -> None:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    with _explained(f"{name} {NOT_FOUND}"), disable_progress_bars():
        size = sum(each.file_size or 0 for each in snapshot_download(name, allow_patterns=WEIGHTS, dry_run=True))
    if size:
        what = f"{name} ({size / 1e6:,.0f} MB) from Hugging Face to {constants.HF_HUB_CACHE}"
        print(f"Downloading {what}, this once. Your recordings stay here.", file=sys.stderr, flush=True)


def _weight_files(name: str) -> list[Path]:
    folder = _folder(name, WEIGHTS)
    for pattern in WEIGHTS:
        if files := sorted(folder.glob(pattern)):
            return files
    raise InputError(
        f"{name} has no {WEIGHTS[0]}, and pickled weights are never loaded; if you trust it, make a folder to use with "
        f"transformers.AutoModel.from_pretrained({name!r}).save_pretrained('FOLDER')"
    )


def _read_json(path: Path) -> dict:
    with _explained(f"{path} cannot be read"):
        return dict(json.loads(path.read_bytes()))


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """Any error as one line: the hub passes on its HTTP library's, and a faulty config can raise anything."""
    try:
        yield
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise InputError(f"{what}: {reason}") from error


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """No bars across ours, and no report of the layers that we leave out."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@dataclass(frozen=True)
class Encoder:
    run: Callable[[Tensor], Tensor]  # samples (B, S) to frames (B, n, D)
    stride: int  # samples between frames
    centre: float  # of the first frame, in samples
    positional: bool


def pretrained_frontend(settings: Pretrained, device: torch.device) -> Frontend:
    encoder = load_encoder(settings, device)
    return Frontend(partial(encode_windows, encoder, device), encoder.positional)


def load_encoder(settings: Pretrained, device: torch.device) -> Encoder:
    model, unit_variance = load_model(settings.model, settings.layer)
    model.to(device, model_type(device))

    def last_layers(states: Callable[[Tensor], Iterable[Tensor]]) -> Callable[[Tensor], Tensor]:
        return lambda samples: torch.cat(tuple(deque(states(samples), maxlen=settings.span)), dim=2)

    if isinstance(model, whisper.WhisperEncoder):
        return Encoder(last_layers(model.states), whisper.STRIDE, 0, positional=True)
    strides = model.config.conv_stride
    field = 1 + sum((size - 1) * math.prod(strides[:depth]) for depth, size in enumerate(model.config.conv_kernel))
    run = last_layers(partial(_waveform_states, model, unit_variance))
    return Encoder(run, math.prod(strides), field / 2, positional=False)


def encode_windows(encoder: Encoder, device: torch.device, windows: Sequence[Window]) -> list[RawFrames]:
    by_length = defaultdict(list)
    for number, window in enumerate(windows):
        by_length[math.ceil(len(window.samples_in_context) / LENGTH_STEP) * LENGTH_STEP].append(number)
    frames: dict[int, Tensor] = {}
    sums = []
    on_card = device.type == "cuda"
    most = HOP * (block_rows(FRAME_BYTES, device) if on_card else CPU_PASS_FRAMES)
    for length, numbers in by_length.items():
        for rows in slices(len(numbers), max(most // length, 1)):
            parts = (windows[number].samples_in_context for number in numbers[rows])
            samples = np.stack([np.pad(part, (0, length - len(part)), mode="reflect") for part in parts])
            with sdpa_kernel(ATTENTION) if on_card else nullcontext():
                encoded = encoder.run(torch.from_numpy(samples).to(device, non_blocking=True)).float()
            sums.append(encoded.sum())
            frames.update(zip(numbers[rows], encoded, strict=True))
    if not torch.stack(sums).isfinite().all():
        raise InputError(f"features.model gives NaN or infinite frames on {device}; try another layer or device")
    step = HOP / encoder.stride
    return [
        RawFrames(frames[number], (window.lead + 0.5) * step - encoder.centre / encoder.stride, step, len(window))
        for number, window in enumerate(windows)
    ]


def _waveform_states(model: Any, unit_variance: bool, samples: Tensor) -> Sequence[Tensor]:
    if unit_variance:
        samples = torch.nn.functional.layer_norm(samples, samples.shape[1:], eps=1e-7)
    output = model(samples.to(model.dtype), output_hidden_states=True)
    return output.hidden_states or [output.last_hidden_state]  # a model of no layers records none
