"""Voice activity detection (VAD): the speech of recordings with no segments, and the pauses inside given ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from gpu_utd.corpus.turns import merge_turns, with_detected
from gpu_utd.records import SAMPLE_RATE, Floats, Integers, Recording, Samples, Turn
from gpu_utd.runtime.blocks import block_rows, stream_blocks

CHUNK = 512  # samples for each probability
CONTEXT = 64  # samples that a chunk sees before it, and mirrors after it
FFT = 256
HIDDEN = 128
STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
# cuDNN would round floats to TF32, which can move an edge, and torch's switch for that acts on every thread.
LSTM_TYPE = {"cpu": torch.float32, "cuda": torch.float64}

EDGE_PROBABILITY = 0.4  # a turn lasts while the probability of speech is above this,
PEAK_PROBABILITY = 0.8  # and counts if it reaches this
SHORTEST_PAUSE = 0.1  # seconds; longer than LEAD + TRAIL, so that turns stay apart
SHORTEST_TURN = 0.15
LEAD = 0.02  # seconds added before each turn, since the network notices speech late
TRAIL = 0.0  # and after it
SHORTEST_JUDGED = 0.5  # seconds. The network misses words that come alone in less, so such a recording counts whole.

LEVEL = 0.1  # each window is scaled so that its loudest chunks have this amplitude,
LOUDEST = 8  # and this many of them, so that a click does not set the level
WINDOW = 960  # chunks (31 s): longer recordings are cut up, which bounds memory and follows changes of level
WARM_UP = 64  # chunks before a window, in which the network's memory settles
FEWEST_CHUNKS, CHUNK_BYTES = 2**11, 20_000  # that go through the network together, and the scratch memory of each

HOP = SAMPLE_RATE // 100  # samples for each measure of power
QUIET, DEAD = 0.1, 1e-8  # of a recording's loud speech: the power of a pause at most, and of digital silence
QUIET_HOPS, DEAD_HOPS = 25, 3  # for how long either must last
LONG_TURN = 8.0  # seconds, which few speak without a pause, though noise may hide it
CLEAR_PAUSE = 0.2  # seconds. Less without speech, inside a given turn, may be a stop or a weak syllable.


def with_speech(sounds: Sequence[tuple[Recording, Samples]], device: torch.device) -> list[Recording]:
    """Each recording with its speech, detected where none is given, and the pauses inside it."""
    unknown = [torch.from_numpy(samples) for recording, samples in sounds if recording.speech is None]
    detected = iter(detect_speech(unknown, device))
    recordings, pauses, doubtful = [], [], []
    for number, (recording, samples) in enumerate(sounds):
        if not (given := recording.speech is not None):
            found, seconds = next(detected), len(samples) / SAMPLE_RATE
            recording = with_detected(recording, (Turn(0.0, seconds),) if seconds < SHORTEST_JUDGED else found)
        recordings.append(recording)
        pauses.append(dead := list[Turn]())
        for turn, sound, power in _powers(samples, (recording.has_sound and recording.speech) or ()):
            dead += (Turn(*span) for span in (turn.onset + _lasting(power <= DEAD, DEAD_HOPS)).tolist())
            # Running the network on all given speech would add a tenth to a run.
            if given and (len(_lasting(power < QUIET, QUIET_HOPS)) or turn.offset - turn.onset > LONG_TURN):
                doubtful.append((number, turn, torch.from_numpy(sound), power.max() < QUIET))
    judged = detect_speech([sound for _, _, sound, _ in doubtful], device)
    for (number, turn, _, quiet), found in zip(doubtful, judged, strict=True):
        if found or quiet:  # else it may be a song or a whisper, and whoever marked it knows better
            gaps = turns_without([turn], (Turn(turn.onset + each.onset, turn.onset + each.offset) for each in found))
            lengths = [gap.offset - gap.onset for gap in gaps]
            if max(lengths, default=0) >= CLEAR_PAUSE:  # so this turn was not cut at its pauses
                pauses[number] += compress(gaps, (length >= SHORTEST_PAUSE - LEAD for length in lengths))
    return [replace(each, pauses=merge_turns(own)) for each, own in zip(recordings, pauses, strict=True)]


def _powers(samples: Samples, speech: Sequence[Turn]) -> Iterator[tuple[Turn, Samples, NDArray]]:
    """Each turn, its samples, and the power of each hop of them as a share of that of the loud speech."""
    sounds = [samples[round(turn.onset * SAMPLE_RATE) : round(turn.offset * SAMPLE_RATE)] for turn in speech]
    hops = (sound[: len(sound) // HOP * HOP].reshape(-1, HOP) for sound in sounds)
    powers = [np.vecdot(each, each) - np.square(each @ np.ones(HOP, np.float32)) / HOP for each in hops]
    if len(every := np.sort(np.concatenate([[], *powers]))):
        loud = max(every[len(every) * 9 // 10], 1e-4 * every[-1], 1e-30)
        rows = zip(speech, sounds, powers, strict=True)
        yield from ((turn, sound, power / loud) for turn, sound, power in rows if len(power))


def _lasting(mask: NDArray[np.bool_], hops: int) -> Floats:
    """The runs (N, 2) of at least so many hops, in seconds."""
    if np.count_nonzero(mask) < hops:
        return np.zeros((0, 2))
    runs = runs_of(mask)
    return runs[runs[:, 1] - runs[:, 0] >= hops] * HOP / SAMPLE_RATE


def runs_of(mask: NDArray[np.bool_]) -> Integers:
    """The start and stop of each run of True: (N, 2)."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def turns_without(turns: Iterable[Turn], spans: Iterable[Turn]) -> tuple[Turn, ...]:
    """What is left of the turns outside the spans. Both are in order."""
    ahead, left = list(spans)[::-1], []
    for turn in turns:
        onset = turn.onset
        while ahead and ahead[-1].onset < turn.offset:
            left.append(replace(turn, onset=onset, offset=ahead[-1].onset))
            if (onset := max(onset, ahead[-1].offset)) > turn.offset:
                break
            ahead.pop()
        left.append(replace(turn, onset=onset))
    return tuple(turn for turn in left if turn.offset > turn.onset)


@cache
def _network(device: torch.device) -> tuple[dict[str, Tensor], nn.LSTM]:
    # Found by path, because importing silero_vad sets torch to one thread.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    weights = {name: weight.to(device) for name, weight in load_file(str(path)).items()}
    for name in STRIDES:
        weights[f"{name}.weight"] = weights[f"{name}.weight"].permute(2, 1, 0).contiguous()
    lstm = nn.LSTM(HIDDEN, HIDDEN, device="meta")
    cell = {
        name: weights[f"lstm_cell.{name.removesuffix('_l0')}"].to(LSTM_TYPE[device.type]) for name in lstm.state_dict()
    }
    lstm.load_state_dict(cell, assign=True)
    lstm.flatten_parameters()
    return weights, lstm


def _spectra(waveforms: Tensor) -> Tensor:
    """Magnitudes of the four half-overlapping frames of each chunk: (B, T * CHUNK) to (4, T * B, FFT / 2 + 1)."""
    chunks = pad(waveforms, (CONTEXT, 0)).unfold(1, CONTEXT + CHUNK, CHUNK).transpose(0, 1)
    window = torch.hann_window(FFT, device=waveforms.device)
    frames = waveforms.new_empty(4, *chunks.shape[:2], FFT)
    # Only the last frame reaches the mirrored samples, so the chunks need not be copied to be padded.
    torch.mul(chunks.unfold(2, FFT, FFT // 2).movedim(2, 0), window, out=frames[:3])
    torch.mul(chunks[..., CONTEXT - FFT :], window[:-CONTEXT], out=frames[3, ..., :-CONTEXT])
    torch.mul(chunks[..., -CONTEXT - 1 : -1].flip(2), window[-CONTEXT:], out=frames[3, ..., -CONTEXT:])
    spectra = torch.fft.rfft(frames.flatten(1, 2))
    return (spectra.real * spectra.real).addcmul_(spectra.imag, spectra.imag).sqrt_()


def _convolve(frames: Tensor, taps: Tensor, bias: Tensor, stride: int) -> Tensor:
    """A padded convolution of width 3 and its ReLU, time first: (F, N, in) and (3, in, out) to (F / stride, N, out).

    With four frames at most, matrix products that skip the padding are faster than conv1d.
    """
    result = linear(frames[::stride].contiguous(), taps[1].T, bias)
    for row, centre in zip(result, range(0, len(frames), stride), strict=True):
        for side in (-1, 1):
            if 0 <= centre + side < len(frames):
                row.addmm_(frames[centre + side], taps[1 + side])
    return result.relu_()


@torch.inference_mode()
def speech_probabilities(waveforms: Tensor) -> Tensor:
    """The probability of speech in each chunk: (B, T * CHUNK) to (B, T). Later samples never affect earlier chunks."""
    weights, lstm = _network(waveforms.device)
    hidden = _spectra(waveforms)
    for name, stride in STRIDES.items():
        hidden = _convolve(hidden, weights[f"{name}.weight"], weights[f"{name}.bias"], stride)
    states, _ = lstm(hidden.view(-1, len(waveforms), HIDDEN).to(LSTM_TYPE[waveforms.device.type]))
    logits = states.float().relu_().flatten(0, 1) @ weights["final_conv.weight"].flatten() + weights["final_conv.bias"]
    return logits.sigmoid().view(-1, len(waveforms)).T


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
    blocks = list(_blocks(windows, max(FEWEST_CHUNKS, block_rows(CHUNK_BYTES, device))))
    for block, rows in zip(
        blocks, stream_blocks(lambda block: _block_probabilities(block, device), blocks, device), strict=True
    ):
        for (recording, start, samples), row in zip(block, rows, strict=True):
            probabilities[recording][start : start + WINDOW] = row[min(start, WARM_UP) : _chunks(samples)]
    return [turns(row, len(waveform) / SAMPLE_RATE) for row, waveform in zip(probabilities, waveforms, strict=True)]


def turns(probabilities: NDArray, seconds: float) -> tuple[Turn, ...]:
    """The turns of a recording, to 10 ms, from the probability of speech in each of its chunks: (T,)."""
    curve = np.concatenate([[0], probabilities, [0]])
    before = runs_of(probabilities > EDGE_PROBABILITY)
    # Interpolating between the centres of chunks places an edge more finely than their 32 ms.
    crossings = before + (EDGE_PROBABILITY - curve[before]) / (curve[before + 1] - curve[before])
    times = (crossings - 0.5) * CHUNK / SAMPLE_RATE
    spans: list[list[float]] = []
    for (rise, fall), (onset, offset) in zip(before, times.tolist(), strict=True):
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
def _block_probabilities(block: list[Window], device: torch.device) -> NDArray:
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
