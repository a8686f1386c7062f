"""Voice activity detection, for recordings that come with no speech segments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.blocks import stream_blocks
from gpu_utd.corpus.silero import CHUNK, speech_probabilities
from gpu_utd.records import SAMPLE_RATE, Turn

EDGE_PROBABILITY = 0.4  # a turn lasts while the probability of speech is above this,
PEAK_PROBABILITY = 0.8  # and counts if it reaches this
SHORTEST_PAUSE = 0.1  # seconds; longer than LEAD + TRAIL, so that turns stay apart
SHORTEST_TURN = 0.15
LEAD = 0.02  # seconds added before each turn, since the network notices speech late
TRAIL = 0.0  # and after it

LEVEL = 0.1  # each window is scaled so that its loudest chunks have this amplitude,
LOUDEST = 8  # and this many of them, so that a click does not set the level
WINDOW = 960  # chunks (31 s): longer recordings are cut up, which bounds memory and follows changes of level
WARM_UP = 64  # chunks before a window, in which the network's memory settles
BLOCK = {"cpu": 2**11, "cuda": 2**15}  # chunks that go through the network together; at least WARM_UP + WINDOW


class Window(NamedTuple):
    recording: int
    start: int  # its first chunk after the warm-up
    samples: Tensor


def detect_speech(waveforms: Sequence[Tensor], device: torch.device | None = None) -> list[tuple[Turn, ...]]:
    """The speech in each waveform (mono float32 at 16 kHz), whatever its loudness.

    The network runs on `device`, by default that of the waveforms. They go to another a block at a time.
    """
    if not waveforms:
        return []
    device = device or waveforms[0].device
    windows = [
        Window(recording, start, waveform[max(start - WARM_UP, 0) * CHUNK : (start + WINDOW) * CHUNK])
        for recording, waveform in enumerate(waveforms)
        for start in range(0, _chunks(waveform), WINDOW)
    ]
    probabilities = [np.empty(_chunks(waveform), np.float32) for waveform in waveforms]
    blocks = list(_blocks(windows, BLOCK[device.type]))
    for block, rows in zip(blocks, stream_blocks(lambda block: _heard(block, device), blocks, device), strict=True):
        for (recording, start, samples), row in zip(block, rows, strict=True):
            probabilities[recording][start : start + WINDOW] = row[min(start, WARM_UP) : _chunks(samples)]
    return [turns(row, len(waveform) / SAMPLE_RATE) for row, waveform in zip(probabilities, waveforms, strict=True)]


def turns(probabilities: NDArray, seconds: float) -> tuple[Turn, ...]:
    """The turns of a recording, to 10 ms, from the probability of speech in each of its chunks: (T,)."""
    curve = np.concatenate([[0], probabilities, [0]])
    before = np.flatnonzero(np.diff(curve > EDGE_PROBABILITY))
    # Interpolating between the centres of chunks places an edge more finely than their 32 ms.
    crossings = before + (EDGE_PROBABILITY - curve[before]) / (curve[before + 1] - curve[before])
    times = (crossings - 0.5) * CHUNK / SAMPLE_RATE
    spans: list[list[float]] = []
    for (rise, fall), (onset, offset) in zip(before.reshape(-1, 2), times.reshape(-1, 2).tolist(), strict=True):
        if curve[rise : fall + 1].max() < PEAK_PROBABILITY:
            continue
        if spans and onset - spans[-1][1] < SHORTEST_PAUSE:
            spans[-1][1] = offset
        else:
            spans.append([onset, offset])
    return tuple(
        Turn(round(max(onset - LEAD, 0.0), 2), min(round(offset + TRAIL, 2), seconds))
        for onset, offset in spans
        if offset - onset >= SHORTEST_TURN
    )


def _chunks(samples: Tensor) -> int:
    return -(-len(samples) // CHUNK)


@torch.inference_mode()
def _heard(block: list[Window], device: torch.device) -> NDArray:
    """The probability of speech in each chunk of each window: (B, T)."""
    windows = [window.samples for window in block]
    if windows[0].device != device:
        windows = list(torch.cat(windows).to(device).split([len(samples) for samples in windows]))
    return speech_probabilities(_levelled(windows)).cpu().numpy()


def _blocks(windows: list[Window], chunks: int) -> Iterator[list[Window]]:
    """Windows of like length, so that little padding makes them a rectangle."""
    windows = sorted(windows, key=lambda window: len(window.samples), reverse=True)
    start = 0
    while start < len(windows):
        size = chunks // max(_chunks(windows[start].samples), LOUDEST)
        yield windows[start : start + size]
        start += size


def _levelled(windows: list[Tensor]) -> Tensor:
    """Windows, longest first, padded with silence and each scaled to LEVEL: (B, T * CHUNK)."""
    batch = windows[0].new_zeros(len(windows), max(_chunks(windows[0]), LOUDEST) * CHUNK)
    for row, samples in zip(batch, windows, strict=True):
        torch.sub(samples, samples.mean(), out=row[: len(samples)])  # a recorder's offset would drown quiet speech
    amplitude = torch.linalg.vector_norm(batch.view(len(windows), -1, CHUNK), dim=2) / CHUNK**0.5
    loud = amplitude.topk(LOUDEST).values[:, -1:]
    return batch.mul_(LEVEL / loud.clamp(min=1e-6))
