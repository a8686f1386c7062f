"""A model folder: who may write to it, and what it holds. The checkpoint comes last and marks it as finished."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_utd.embedding.checkpoint import CHECKPOINT, UNFINISHED
from gpu_utd.errors import InputError
from gpu_utd.files import held

STATE = Path(UNFINISHED, "state.safetensors")
LATEST = Path(UNFINISHED, CHECKPOINT)  # the network that finds the next round's pairs
RECORD = "training.json"


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Hold the folder for one training. A model in it stays until the new one is finished."""
    with held(folder):
        if (folder / CHECKPOINT).exists() and not overwrite:
            raise InputError(f"{folder} holds a finished model; choose another out, or set overwrite=true")
        yield


def discard_state(folder: Path) -> None:
    shutil.rmtree(folder / UNFINISHED)
