"""Frames that the user worked out: one array for each recording, of which only the speech is read."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from pickle import UnpicklingError
from threading import Lock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.errors import InputError, counted
from gpu_utd.features.clips import EDGE, Frontend, RawFrames, Window
from gpu_utd.records import FRAME_FILES, Recording
from gpu_utd.settings.features import Precomputed
from gpu_utd.tensors import FRAME_RATE

IN_MEMORY = "(memory)"  # the folder, for frames that come with their recordings
SLACK_SECONDS = 0.1  # by which frames may miss the audio's length: extractors and decoders treat its ends differently
SLACK_FRAMES = 2  # the same, for slow frames

_PARSING = Lock()  # NumPy reads a header with `ast`, which two threads cannot safely use at once in Python 3.11


def precomputed_frontend(settings: Precomputed, device: torch.device) -> Frontend:
    folder = Path(settings.folder).expanduser()
    if settings.folder != IN_MEMORY and not folder.is_dir():
        raise InputError(f"features.folder is {folder}, which is not a folder")
    return Frontend(partial(_read_windows, settings, device))


def _read_windows(settings: Precomputed, device: torch.device, windows: Sequence[Window]) -> list[RawFrames]:
    raws = []
    for recording, group in groupby(windows, lambda window: window.clip.stretch.recording):
        held = None if recording.has_sound else recording.array
        path = _file_of(recording, settings) if held is None else Path(recording.id)
        frames = checked_frames(mapped_frames(path) if held is None else held, path, recording, settings.rate)
        raws += [_cut(frames, path, window, settings, device) for window in group]
    return raws


def candidate_files(recording: Recording, settings: Precomputed) -> list[Path]:
    return [Path(settings.folder, f"{recording.id}{suffix}").expanduser() for suffix in FRAME_FILES]


def _file_of(recording: Recording, settings: Precomputed) -> Path:
    paths = candidate_files(recording, settings)
    found = [path for path in paths if path.is_file()]
    if not found:
        raise InputError(f"{recording.id} has no features: there is neither {paths[0]} nor {paths[1].name} beside it")
    if len(found) > 1:
        raise InputError(f"{recording.id} has two files of features, {paths[0]} and {paths[1].name}; remove one")
    return found[0]


def mapped_frames(path: Path) -> NDArray | Tensor:
    try:
        if path.suffix == ".npy":
            with _PARSING:
                frames = np.lib.format.open_memmap(path, mode="r")
        else:
            frames = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (OSError, ValueError, RuntimeError, EOFError, UnpicklingError) as error:
        saver = "numpy.save" if path.suffix == ".npy" else "torch.save"
        reason = getattr(error, "strerror", None) or f"it is cut short, or is not one array of numbers from {saver}"
        raise InputError(f"{path} cannot be read: {reason}") from error
    if not isinstance(frames, np.ndarray | Tensor):
        raise InputError(f"{path} holds a {type(frames).__name__}; it must hold one tensor")
    if not (frames.is_floating_point() if isinstance(frames, Tensor) else frames.dtype.kind == "f"):
        raise InputError(f"{path} holds {frames.dtype}; it must hold floating-point numbers")
    return frames


def checked_frames(frames: NDArray | Tensor, path: Path, recording: Recording, rate: float) -> NDArray | Tensor:
    if frames.ndim == 3 and len(frames) == 1:  # a model's batch of one
        frames = frames[0]
    if frames.ndim != 2 or 0 in frames.shape:
        raise InputError(f"{path} has shape {tuple(frames.shape)}; it must be (frames, numbers)")
    if (seconds := recording.seconds) is None:
        return frames
    fits = [abs(size - seconds * rate) <= max(SLACK_SECONDS * rate, SLACK_FRAMES) for size in frames.shape]
    if not fits[0]:
        raise InputError(
            f"{path} has {counted(len(frames), 'frame')} for {seconds:.2f} s of audio, which is "
            f"{len(frames) / seconds:.4g} a second, and features.rate is {rate:g}"
            + (f"; is its shape {tuple(frames.shape)} the wrong way round?" if fits[1] else "")
        )
    return frames


def _cut(
    frames: NDArray | Tensor, path: Path, window: Window, settings: Precomputed, device: torch.device
) -> RawFrames:
    """The frames that the window's rows lie among. Past the ends of the file, its first or last stands in."""
    rate, step = settings.rate, settings.rate / FRAME_RATE
    first_centre = 0.5 if settings.first_centre is None else settings.first_centre * rate
    first = (window.clip.stretch.onset - EDGE + window.start + 0.5) * step - first_centre
    low = min(max(math.floor(first - step), 0), len(frames) - 1)
    part = frames[low : max(math.ceil(first + len(window) * step), low) + 1]
    part = part.detach() if isinstance(part, Tensor) else torch.from_numpy(np.array(part, np.float32))
    part = part.to(torch.float, copy=True)  # checked on the host, or each window would wait for the card
    if not (finite := part.isfinite().all(dim=1)).all():
        frame = low + int(finite.int().argmin())
        raise InputError(f"{path} has NaN or infinite numbers in frame {frame}, at {frame / rate:.2f} s")
    return RawFrames(part.to(device, non_blocking=True), first - low, step, len(window))
