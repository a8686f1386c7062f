"""The recurrent network, and its checkpoints: safetensors files of tensors and JSON, so loading one runs no code.

A checkpoint of format 1 holds the network's weights, so what it computes must not change.
"""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from gpu_utd.embedding.embedder import Embedder, padded_frames, repeatably
from gpu_utd.errors import InputError, SettingError
from gpu_utd.features.pca import Pca
from gpu_utd.settings import Settings, described
from gpu_utd.settings.features import Features
from gpu_utd.tensors import Rows, Spans

ROW_BYTES = 8192  # of scratch memory, where several spans share each start


FORMAT = 1
KEY = "gpu_utd"  # of our one entry in the file's metadata
CHECKPOINT = "embedding.safetensors"  # in a model folder
UNFINISHED = ".training"  # the folder beside it, while training goes on
SPACE = "space."  # begins the names of the tensors that reduce wide frames
PLACES = ("folder",)  # settings that say where a corpus's features are, and not what they are


@dataclass(frozen=True)
class Layout:
    frame_size: int
    step: int = 4  # frames read at a time
    width: int = 384  # of the encoder's hidden layer
    code: int = 128  # numbers that it gives for each step
    state: int = 64  # of the recurrence
    channels: int = 40  # numbers in a row of the embedding
    rows: int = 8
    spread: float = 0.06  # standard deviation of a row's window, as a share of the segment's length
    context: int = 4  # frames read past each edge: a match that goes on has its edge phones right


class Network(nn.Module):
    """An encoder of each step, a GRU that runs from the segment's start, and its outputs averaged into a few rows.

    The last state alone would have to learn to remember the whole word, which takes far more pairs and time.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.encoder = nn.Sequential(
            nn.Linear(layout.step * layout.frame_size, layout.width),
            nn.ReLU(),
            nn.Linear(layout.width, layout.code),
            nn.LayerNorm(layout.code),
            nn.ReLU(),
        )
        self.recurrence = nn.GRU(layout.code, layout.state, batch_first=True)
        self.readout = nn.Linear(layout.code + layout.state, layout.channels)

    def forward(self, frames: Tensor) -> Tensor:
        """Segments of one length, a whole number of steps: (B, L, D) to (B, rows, channels)."""
        outputs = self.outputs(self.encoder(frames.unflatten(1, (-1, self.layout.step)).flatten(2)))
        weights = row_weights(torch.full((1,), frames.shape[1], device=frames.device), frames.shape[1], self.layout)
        return torch.einsum("rs,bsc->brc", weights[0], outputs)

    def outputs(self, codes: Tensor) -> Tensor:
        """(B, S, code) to (B, S, channels). Each depends only on the steps up to its own."""
        return self.readout(torch.cat([codes, self.recurrence(codes)[0]], dim=2))


def row_weights(length: Tensor, longest: int, layout: Layout) -> Tensor:
    """For each length (B,), the weight of each step in each row: (B, rows, S). It is 0 past the end."""
    frame = torch.arange(longest + -longest % layout.step, device=length.device) + 0.5
    centre = (torch.arange(layout.rows, device=length.device)[:, None] + 0.5) / layout.rows
    share = frame / length[:, None, None]
    exponent = (-0.5 * ((share - centre) / layout.spread).square()).clamp(min=-25)  # denormal numbers are slow
    return exponent.masked_fill(share > 1, -torch.inf).softmax(dim=2).unflatten(2, (-1, layout.step)).sum(dim=3)


def network_embedder(network: Network) -> Embedder:
    """Spans in any order. Those in a block that share a start share one recurrence, and each step is encoded once."""
    layout = network.layout

    @torch.no_grad()
    def embed(frames: Rows, spans: Spans) -> Tensor:
        starts, start = (spans.start - layout.context).unique(return_inverse=True)
        lengths, length = (spans.length + 2 * layout.context).unique(return_inverse=True)
        weights = row_weights(lengths, int(lengths[-1]), layout)
        offsets = layout.step * torch.arange(weights.shape[2], device=frames.device)
        steps, step = (starts[:, None] + offsets).unique(return_inverse=True)
        codes = network.encoder(padded_frames(frames, steps.clamp(min=0), layout.step).flatten(1))
        outputs = network.outputs(nn.functional.embedding(step, codes))
        return (weights.index_select(0, length) @ outputs.index_select(0, start)).flatten(1)

    return Embedder(embed, layout.rows * layout.channels, ROW_BYTES)


def packed(tensors: dict[str, Tensor], about: dict) -> bytes:
    """The bytes of a file with these tensors and plain values, a format version and a checksum."""
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    about = {"format": FORMAT, **about}
    return save(tensors, {KEY: json.dumps({**about, "sha256": _checksum(tensors, about)})})


def unpacked(path: Path) -> tuple[dict[str, Tensor], dict]:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})[KEY])
            if (version := about["format"]) > FORMAT:
                raise InputError(f"{path} has format {version}, and this gpu_utd reads up to {FORMAT}; upgrade it")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if about.pop("sha256") != _checksum(tensors, about):
            raise InputError(f"{path} is damaged: its contents do not match its checksum")
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a file that gpu-utd train wrote") from error
    return tensors, about


def checkpoint_bytes(network: Network, features: Features, pca: Pca | None, training: dict) -> bytes:
    """`training` says how the network came about. It is kept for people, and never read back."""
    about = {"features": _features(features), "layout": asdict(network.layout), "training": training}
    tensors = {} if pca is None else {f"{SPACE}{name}": tensor for name, tensor in vars(pca).items()}
    return packed(network.state_dict() | tensors, about)


def load_checkpoint(checkpoint: str, features: Features) -> tuple[Network, Pca | None]:
    """The network in a model folder or file, on the CPU, and the space of the frames that it reads."""
    path = _file_of(Path(checkpoint).expanduser())
    tensors, about = unpacked(path)
    try:
        trained, network = about["features"], repeatably(lambda: Network(Layout(**about["layout"])))
        axes = {name.removeprefix(SPACE): tensors.pop(name) for name in list(tensors) if name.startswith(SPACE)}
        pca = Pca(**axes) if axes else None
        network.load_state_dict(tensors)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold a trained network") from error
    ours = _features(features)
    if any(ours.get(key) != value for key, value in trained.items()):
        raise SettingError(f"{checkpoint} was trained on {_as_typed(trained)}, but this run has {_as_typed(ours)}")
    return network.eval(), pca


def _file_of(path: Path) -> Path:
    file = path / CHECKPOINT if path.is_dir() else path
    if file.is_file():
        return file
    if (path / UNFINISHED).is_dir():
        raise InputError(f"the training in {path} is unfinished; run the same train command to carry it on")
    problem = f"holds no {CHECKPOINT}" if path.is_dir() else "does not exist"
    raise InputError(f"embedding.checkpoint is {path}, which {problem}; gpu-utd train makes one")


def _features(features: Features) -> dict:
    return {
        key: value for key, value in described(Settings(features=features))["features"].items() if key not in PLACES
    }


def _as_typed(features: dict) -> str:
    return " ".join(f"features{'' if key == 'name' else '.' + key}={value}" for key, value in features.items())


def _checksum(tensors: dict[str, Tensor], about: dict) -> str:
    digest = sha256(json.dumps(about, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
