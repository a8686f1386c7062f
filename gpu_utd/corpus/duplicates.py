"""Second copies of a recording, under another name or in another format.

The fine spectrum at a recording's loudest moments suggests copies. Only the waveforms can confirm one, since those of
two takes never agree, however alike they sound.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpu_utd.corpus.audio import read_span
from gpu_utd.corpus.decoding import Decoded, decode_recording
from gpu_utd.corpus.turns import cut_turns
from gpu_utd.errors import InputError
from gpu_utd.records import SAMPLE_RATE, Floats, Integers, Recording, Samples

LIKE_SECONDS = 0.25  # how much an encoder may pad or delay
LONG = 30.0  # seconds; few recordings longer than this are of one length by chance
SHARED = 0.5  # of the lesser speech. With less in common, leaving one out would lose more than it spares.


LIKE_SPECTRA = 0.7
MOST_SUSPECTS = 3  # for each recording
FEW = 3000  # moments of like length that each may be compared with, on average, before they are sorted into cells
MOST_COMPARED = 8192  # with one moment, where the same beep in every recording fills a cell
BLOCK = 256


MOMENTS = 3
WINDOW = 8192  # samples


def of_like_length(recordings: Sequence[Recording]) -> Iterator[tuple[int, int]]:
    """Neighbours by length, among the long recordings and among those with one file name."""
    names = [each.id.rpartition("/")[2].casefold() for each in recordings]
    seconds = [each.seconds or 0.0 for each in recordings]
    for groups in (names, ["" if length >= LONG else name for name, length in zip(names, seconds, strict=True)]):
        for one, other in pairwise(sorted(zip(groups, seconds, range(len(names)), strict=True))):
            if one[0] == other[0] and other[1] - one[1] <= LIKE_SECONDS:
                yield one[2], other[2]


def is_speech(recording: Recording, time: float) -> bool:
    return any(turn.onset <= time <= turn.offset for turn in recording.speech or ())


def shared_stretch(first: Recording, second: Recording) -> tuple[float, float] | None:
    """The longest stretch that is speech in both, if much of their speech is at the same times."""
    if not first.speech or not second.speech:
        return None
    onsets, offsets = np.array([(turn.onset, turn.offset) for turn in second.speech]).T
    total, longest = 0.0, (0.0, 0.0)
    for turn in first.speech:
        starts, ends = np.maximum(onsets, turn.onset), np.minimum(offsets, turn.offset)
        total += (ends - starts).clip(min=0).sum()
        if (ends - starts)[best := (ends - starts).argmax()] > longest[1] - longest[0]:
            longest = float(starts[best]), float(ends[best])
    return longest if total >= SHARED * min(first.speech_seconds, second.speech_seconds) else None


def find_suspects(seconds: Floats, fingerprints: NDArray[np.float32]) -> list[tuple[int, int]]:
    """For each recording, those of the next in length that are most like it. `fingerprints` is (N, moments, D)."""
    order, each = np.argsort(seconds, kind="stable"), fingerprints.shape[1]
    moments, owner = fingerprints[order].reshape(-1, fingerprints.shape[2]), np.arange(len(order)).repeat(each)
    lengths = seconds[order][owner]
    rivals = np.mean(np.searchsorted(lengths, lengths + LIKE_SECONDS, "right") - np.arange(len(lengths)))
    alike: dict[int, dict[int, float]] = defaultdict(dict)
    for cell in [np.arange(len(moments))] if rivals <= FEW else _cells(moments, rivals):
        for one, other, likeness in _alike(moments[cell], owner[cell], lengths[cell], each * MOST_SUSPECTS):
            alike[one][other] = max(likeness, alike[one].get(other, 0))
    return [
        (int(order[one]), int(order[other]))
        for one, others in alike.items()
        for other in sorted(others, key=lambda other: (-others[other], other))[:MOST_SUSPECTS]
    ]


def _cells(moments: NDArray, rivals: np.floating) -> list[Integers]:
    """The moments of each cell, in order. Each is in the cells of the two likest among a sample of them."""
    count = min(math.isqrt(int(12 * rivals)), len(moments))  # sorting then takes about as long as comparing
    centres = moments[np.random.default_rng(0).choice(len(moments), count, replace=False)]
    nearest = np.empty((len(moments), 2), np.int64)
    for start in range(0, len(moments), BLOCK):
        likeness = moments[start : start + BLOCK] @ centres.T
        for column in nearest[start : start + BLOCK].T:
            column[:] = likeness.argmax(axis=1)
            likeness[np.arange(len(column)), column] = -np.inf
    cell = nearest.ravel()
    return np.split(np.argsort(cell, kind="stable") // 2, np.bincount(cell).cumsum()[:-1])


def _alike(moments: NDArray, owner: Integers, lengths: Floats, most: int) -> Iterator[tuple[int, int, float]]:
    """Both owners and the likeness, for the `most` likest that follow each moment in a recording of like length."""
    first, stop = np.searchsorted(owner, owner, "right"), np.searchsorted(lengths, lengths + LIKE_SECONDS, "right")
    stop = np.minimum(stop, first + MOST_COMPARED)
    for start in range(0, len(moments), BLOCK):
        low, high = first[start], stop[start : start + BLOCK][-1]
        likeness = moments[start : start + BLOCK] @ moments[low:high].T
        seen = owner[start : start + BLOCK, None] >= owner[low:high][:BLOCK]  # each is most like itself
        likeness[:, :BLOCK][seen] = 0
        for row in start + np.flatnonzero(likeness.max(axis=1, initial=0) > LIKE_SPECTRA):
            after = likeness[row - start, first[row] - low : stop[row] - low]
            found = np.flatnonzero(after > LIKE_SPECTRA)
            for column in found[np.argsort(-after[found], kind="stable")[:most]]:
                yield int(owner[row]), int(owner[first[row] + column]), float(after[column])


BINS = slice(128, 642, 2)  # 250 to 1,250 Hz, which every format keeps
STEP = 160
PROBE_SECONDS = 3.0
LIKE_WAVEFORMS = 0.6
AGREEING_SHARE = 0.9  # of a copy's loud windows
LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".sph")

_TAPER = np.hanning(WINDOW).astype(np.float32)
_SMOOTHING = np.hanning(9)


def fingerprint(samples: Samples) -> tuple[NDArray[np.float32], float]:
    """The ripple of the spectrum at the loudest moments, at unit length (MOMENTS, 256), and the first's time."""
    steps = samples[: len(samples) // STEP * STEP].reshape(-1, STEP)
    energy = np.convolve(np.einsum("ij,ij->i", steps, steps), _SMOOTHING, "same")
    windows, loudest = np.zeros((MOMENTS, WINDOW), np.float32), int(energy.argmax()) * STEP / SAMPLE_RATE
    for window in windows:
        peak = int(energy.argmax())
        energy[max(peak - 20, 0) : peak + 20] = 0
        start = max(peak * STEP - WINDOW // 2, 0)
        part = samples[start : start + WINDOW]
        window[: len(part)] = part
    ripple = np.diff(np.sqrt(np.abs(np.fft.rfft(windows * _TAPER)[:, BINS])))
    return ripple / (np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-12), loudest


def find_copies(
    recordings: Sequence[Recording],
    fingerprints: NDArray[np.float32],
    loudest: Sequence[float],
    given: Sequence[Recording],
) -> dict[int, int]:
    """The number of each copy, with that of the recording that is kept in its place.

    `given` are the recordings that came with speech segments, as they came. Those of two copies may be quite different.
    """

    @lru_cache(maxsize=2)
    def samples_of(number: int, whole: bool) -> Samples:
        decoded = decode_recording(recordings[number], whole)
        return decoded.samples if isinstance(decoded, Decoded) else np.zeros(WINDOW, np.float32)

    # Cut at one length for all, since a turn that runs to the end is longer in a padded copy.
    end = max(each.seconds or 0.0 for each in recordings)
    marked = {each.id: sum(turn.offset - turn.onset for turn in cut_turns(each.speech or (), end)) for each in given}
    keys = [_rank(each, round(marked.get(each.id, 0.0), 2)) for each in recordings]
    best_first = sorted(range(len(recordings)), key=keys.__getitem__)
    rank = dict(zip(best_first, range(len(best_first)), strict=True))
    pairs = set(find_suspects(np.array([each.seconds for each in recordings]), fingerprints))
    if given:
        # Where each one's loudest moment is speech in the other, copies would have had like fingerprints.
        doubtful = (
            (a, b)
            for a, b in set(of_like_length(recordings))
            if not (is_speech(recordings[a], loudest[b]) and is_speech(recordings[b], loudest[a]))
        )
        pairs |= {(a, b) for a, b in doubtful if _agree_briefly(recordings[a], recordings[b])}
    suspects = {tuple(sorted(pair, key=rank.__getitem__)) for pair in pairs}
    copies: dict[int, int] = {}
    for better, worse in sorted(suspects, key=lambda pair: (rank[pair[1]], rank[pair[0]])):
        if worse in copies or (given and not shared_stretch(recordings[better], recordings[worse])):
            continue
        if holds(samples_of(better, bool(given)), samples_of(worse, False)):
            copies[worse] = copies.get(better, better)
    return copies


def _agree_briefly(first: Recording, second: Recording) -> bool:
    """Whether two recordings with different segments have the same waveform for a moment of the speech they share."""
    if first.speech == second.speech or (stretch := shared_stretch(first, second)) is None:
        return False
    onset, offset = stretch[0], min(stretch[1], stretch[0] + PROBE_SECONDS)
    begin = max(onset - LIKE_SECONDS, 0.0)
    try:
        around, probe = read_span(first.path, begin, offset + LIKE_SECONDS), read_span(second.path, onset, offset)
    except InputError:
        return False
    return holds(around, np.pad(probe, (round((onset - begin) * SAMPLE_RATE), 0)))


def holds(original: Samples, copy: Samples) -> bool:
    """Whether nearly all that is loud in `copy` is the waveform of `original` at about the same time."""
    reach = int(LIKE_SECONDS * SAMPLE_RATE)
    size = WINDOW // 2
    whole, rest = np.split(copy, [len(copy) // size * size])
    energy = np.append(np.einsum("ij,ij->i", whole.reshape(-1, size), whole.reshape(-1, size)), rest @ rest)
    loud = np.flatnonzero(energy >= np.quantile(energy[energy > 0], 0.9) / 300) if energy.any() else np.arange(0)
    loud = loud[:: max(1, len(loud) // 200)]
    windows, around = _excerpts(copy, loud * size, size), _excerpts(original, loud * size - reach, size + 2 * reach)

    def sliding(long: NDArray, short: NDArray) -> NDArray:
        return np.fft.irfft(np.fft.rfft(long) * np.fft.rfft(short, long.shape[1]).conj())[:, : 2 * reach]

    products = sliding(around, windows)
    # The copy is zero outside its speech segments, and what the original holds there is no disagreement.
    heard = sliding(np.square(around, dtype=np.float64), (windows != 0).astype(np.float64)).clip(min=0)
    norms = np.sqrt(heard * energy[loud, None])
    correlation = products / (norms + 1e-3 * energy[loud, None])
    lag = np.abs(correlation.sum(axis=0)).argmax()  # one for the whole file; a copy may be inverted
    return len(loud) > 0 and bool(np.mean(np.abs(correlation[:, lag]) > LIKE_WAVEFORMS) >= AGREEING_SHARE)


def _excerpts(samples: Samples, starts: NDArray, size: int) -> Samples:
    """`size` samples from each start, zero beyond the ends: (N, size)."""
    excerpts = np.zeros((len(starts), size), np.float32)
    for excerpt, start in zip(excerpts, starts, strict=True):
        part = samples[max(start, 0) : start + size]
        excerpt[max(-start, 0) :][: len(part)] = part
    return excerpts


def _rank(recording: Recording, marked: float) -> tuple:
    """Keep the copy with translations, then more speech marked, a speaker, no loss, and the plainer name."""
    named = recording.speaker or any(turn.speaker for turn in recording.speech or ())
    lossy = recording.path.suffix.lower() not in LOSSLESS
    return not recording.translations, -marked, not named, lossy, len(recording.id)
