"""A model folder, and how far its training has come, saved so that the same command carries it on."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from gpu_utd.embedding.rnn import CHECKPOINT, UNFINISHED, packed, unpacked
from gpu_utd.errors import InputError
from gpu_utd.runtime.files import held, write_bytes
from gpu_utd.tensors import Matches, under
from gpu_utd.training.learner import Learner

STATE = Path(UNFINISHED, "state.safetensors")
LATEST = Path(UNFINISHED, CHECKPOINT)  # the network that finds the next round's pairs
RECORD = "training.json"


AFRESH = "set overwrite=true to start again"


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Hold the folder for one training. A model in it stays until the new one is finished."""
    with held(folder):
        if (folder / CHECKPOINT).exists() and not overwrite:
            raise InputError(f"{folder} holds a finished model; choose another out, or set overwrite=true")
        yield


def discard_state(folder: Path) -> None:
    shutil.rmtree(folder / UNFINISHED)


@dataclass(frozen=True)
class Round:
    pairs: int
    steps: int
    loss_before: float  # on held-out speech and pairs
    loss_after: float

    @property
    def gain(self) -> float:
        return 1 - self.loss_after / self.loss_before if self.loss_before else 0.0


@dataclass
class State:
    task: dict  # the settings and the speech, which a resumed training must share
    rounds: list[Round] = field(default_factory=list)  # the finished ones
    step: int = 0  # of the round after them
    pairs: Matches | None = None  # its pairs, once they are found
    loss_before: float = 0.0
    before: dict[str, Tensor] = field(default_factory=dict)  # the weights that it began with


def save_state(folder: Path, state: State, learner: Learner) -> None:
    tensors, scaler = learner.state()
    for prefix, parts in {"before": state.before, "pairs": {} if state.pairs is None else vars(state.pairs)}.items():
        tensors |= {f"{prefix}.{name}": tensor for name, tensor in parts.items()}
    about = {"task": state.task, "rounds": [asdict(each) for each in state.rounds], "step": state.step}
    write_bytes(folder / STATE, packed(tensors, about | {"loss_before": state.loss_before, "scaler": scaler}))


def check_state(folder: Path, task: dict, overwrite: bool) -> bool:
    """Whether there is a saved state that agrees with these parts of a task. Another is given up only on request."""
    if not (folder / STATE).exists():
        return False
    try:
        saved = unpacked(folder / STATE)[1]["task"]
        if changed := [key for key in task if saved.get(key) != task[key]]:
            raise InputError(f"{folder} holds an unfinished training with other {' and '.join(changed)}")
    except InputError as error:
        if overwrite:
            return False
        raise InputError(f"{error}; {AFRESH}") from error
    return True


def load_state(folder: Path, learner: Learner, device: torch.device) -> State:
    tensors, about = unpacked(folder / STATE)
    learner.resume(tensors, about["scaler"])
    pairs = {name: tensor.to(device) for name, tensor in under("pairs", tensors).items()}
    rounds = [Round(**each) for each in about["rounds"]]
    found = Matches(**pairs) if pairs else None
    return State(about["task"], rounds, about["step"], found, about["loss_before"], under("before", tensors))
