"""Sound that was recorded twice, not said twice: copies, excerpts, second recorders, jingles and ringtones.

A recording's fingerprint is the frequencies of its strongest partials, every 15 ms. They survive a codec or a room to
within a few hertz, and nobody who says a sentence again hits them. Like moments are brought together by sorting, and
each such seed is extended both ways while the partials agree, as BLAST does for genes (Altschul et al. 1990).
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft

from gpu_utd.corpus.turns import cut_turns
from gpu_utd.corpus.vad import runs_of, turns_without
from gpu_utd.errors import counted, listed
from gpu_utd.records import SAMPLE_RATE, Corpus, Integers, Recording, Samples, Skipped, Turn
from gpu_utd.runtime.compiled import compiled

Fingerprint = NDArray[np.int16]  # a row for each step: its partials in hertz, strongest first or 0, and then its kind

STEP = 240  # samples
STEP_SECONDS = STEP / SAMPLE_RATE
PARTIALS = KIND = 3
END, OUTSIDE, SPEECH, TONE = -1, 0, 1, 2  # kinds; END parts one recording from the next

DECIMATION = 3  # with hardly a filter, so that a high beep folds into the band
WINDOW = 320  # decimated samples: 60 ms
BIN_HERTZ = SAMPLE_RATE / DECIMATION / WINDOW
LOW_BIN, HIGH_BIN = 12, 157  # 200 to 2,600 Hz
BLOCK = 512  # steps of speech that share a noise floor
ABOVE_NOISE, BELOW_STRONGEST, BELOW_BLOCK = 10.0, 0.02, 0.001  # ratios of power that a partial must pass
TONE_STEPS, TONE_CYCLES = 9, 105  # no voice holds its strongest partial to within a hertz for this long

_TAPER = np.hanning(WINDOW + 2)[1:-1].astype(np.float32)
_TILT = (np.arange(HIGH_BIN).clip(max=60) ** 1.5).astype(np.float32)  # higher partials tell more


def fingerprint(samples: Samples, speech: Sequence[Turn]) -> Fingerprint:
    """A row for each step of the samples, zero outside the speech, and one that ends the recording."""
    rows = np.zeros((len(samples) // STEP + 1, PARTIALS + 1), np.int16)
    for turn in speech:
        rows[round(turn.onset / STEP_SECONDS) : round(turn.offset / STEP_SECONDS), KIND] = SPEECH
    rows[-1, KIND] = END
    spoken = np.flatnonzero(rows[:, KIND] == SPEECH)
    for steps in np.array_split(spoken, math.ceil(len(spoken) / BLOCK)) if len(spoken) else ():
        spectra = rfft(_windows(samples, steps, _TAPER))[:, : HIGH_BIN + 1]
        some = np.abs(spectra[:: max(len(steps) // 24, 1)]) ** 2
        floor = ABOVE_NOISE * np.sort(some, axis=0)[len(some) // 5]
        loud = np.sort(some[:, LOW_BIN:].max(axis=1))[len(some) * 4 // 5]
        rows[steps] = _partials(spectra, np.maximum(floor, BELOW_BLOCK * loud), _TILT)
    return rows


@compiled
def _windows(samples: Samples, steps: Integers, taper: Samples) -> Samples:
    windows = np.zeros((len(steps), WINDOW), np.float32)
    for row, step in enumerate(steps):
        start = step * STEP - (WINDOW * DECIMATION - STEP) // 2
        part = samples[max(start, 0) : start + WINDOW * DECIMATION]
        for i in range(len(part) // DECIMATION):
            windows[row, i] = (part[3 * i] + part[3 * i + 1] + part[3 * i + 2]) * taper[i]
    return windows


@compiled
def _partials(spectra: NDArray[np.complex64], floor: Samples, tilt: Samples) -> Fingerprint:
    """The rows of a block of speech."""
    rows = np.zeros((len(spectra), PARTIALS + 1), np.int16)
    power, peaks = np.zeros(HIGH_BIN + 1, np.float32), np.zeros(HIGH_BIN, np.float32)
    held = np.zeros(int(HIGH_BIN * BIN_HERTZ) + 4, np.int64)  # the steps that have a partial near each frequency
    steady = 0
    for step in range(len(spectra)):
        for i in range(HIGH_BIN + 1):
            power[i] = spectra[step, i].real ** 2 + spectra[step, i].imag ** 2
        for i in range(LOW_BIN, HIGH_BIN):
            peaks[i] = power[i] * tilt[i] * (power[i] > max(power[i - 1], power[i + 1], floor[i]))
        least = 0.0
        for partial in range(PARTIALS):
            i = int(peaks.argmax())
            if peaks[i] <= least:
                break
            least, peaks[i] = max(least, BELOW_STRONGEST * peaks[i]), 0
            below, above = np.log(power[i - 1] / power[i] + 1e-9), np.log(power[i + 1] / power[i] + 1e-9)
            hertz = round((i + 0.5 * (below - above) / (below + above - 1e-8)) * BIN_HERTZ)  # the top of a parabola
            rows[step, partial] = hertz
            for near in range(hertz - 3, hertz + 4):
                held[near] += 1
        rows[step, KIND] = SPEECH
        steady = steady + 1 if abs(rows[step, 0] - rows[step - steady, 0]) <= 1 else 1
        if steady >= TONE_STEPS and steady * STEP_SECONDS * rows[step, 0] >= TONE_CYCLES:
            for held_since in range(step - steady + 1, step + 1):
                rows[held_since, KIND] = TONE
    for step in range(len(spectra)):
        for partial in range(PARTIALS):
            if held[rows[step, partial]] > 20 + len(spectra) // 20:  # a hum or a cricket would match at any offset
                rows[step, partial] = 0
    return rows


LIKE_SECONDS = 0.25  # how much an encoder may pad or delay
LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".sph")
TONE_REACH = 3  # steps whose windows hold the edge of a tone
LEAST_REST = 20  # steps with a partial. Less, beside a cut, is the fringe of what was cut.


@dataclass(frozen=True)
class Duplicates:
    """What to leave out of a corpus, by the numbers of its recordings."""

    speech: dict[int, tuple[Turn, ...]]  # what is left of those that lose some
    skipped: dict[int, str]  # why, for those that lose all
    warnings: tuple[str, ...]


def find_duplicates(corpus: Corpus, fingerprints: Fingerprint, given: Corpus) -> Duplicates:
    """Each sound stays once, in the best recording that has it, and no beep stays.

    `fingerprints` are those of the recordings, end to end. `given` is the corpus before its speech was detected.
    """
    recordings, order = corpus.recordings, _best_first(corpus.recordings, given)
    own = np.split(fingerprints, np.flatnonzero(fingerprints[:, KIND] == END)[:-1] + 1)
    starts = np.cumsum([0, *(len(own[number]) for number in order)])
    repeated, matches = find_matches(np.concatenate([own[number] for number in order]))
    sources = {order[again]: order[first] for again, first in _main_sources(matches, starts).items()}
    speech: dict[int, tuple[Turn, ...]] = {}
    skipped: dict[int, str] = {}
    copies, shared, beeps = set[int](), [], []
    for number, again in zip(order, np.split(repeated, starts[1:-1]), strict=True):
        recording, tones = recordings[number], own[number][:, KIND] == TONE
        if number not in sources and not tones.any():
            continue
        speech[number] = turns_without(recording.speech or (), _cuts(own[number], again, tones))
        lost = f"{recording.id} ({recording.speech_seconds - _seconds(speech[number]):.1f} s"
        if number not in sources:
            beeps.append(f"{lost})")
            continue
        # Whatever a jingle covers is alike, so only a match with an intact recording shows a copy.
        intact = sources[number] in copies or sources[number] not in speech
        if sources[number] in skipped:
            sources[number] = sources[sources[number]]
        source = recordings[sources[number]]
        if speech[number] or source is recording:
            shared.append(f"{lost}, also in {'itself' if source is recording else source.id})")
        elif intact and abs((source.seconds or 0) - (recording.seconds or 0)) <= LIKE_SECONDS:
            copies.add(number)
            skipped[number] = f"a copy of {source.id}"
        else:
            skipped[number] = f"it repeats {source.id}: an excerpt, another recorder, or a jingle over all its speech"
    kinds = {"sound that was recorded twice (overlapping takes, a jingle, a ringtone)": shared, "beeps": beeps}
    warnings = (
        f"left out {kind} in {counted(len(found), 'recording')}: {listed(sorted(found), None)}"
        for kind, found in kinds.items()
        if found
    )
    return Duplicates(speech, skipped, tuple(warnings))


def without_duplicates(corpus: Corpus, duplicates: Duplicates) -> Corpus:
    kept, skipped = [], list(corpus.skipped)
    for number, recording in enumerate(corpus.recordings):
        if number in duplicates.skipped:
            skipped.append(Skipped(str(recording.path), duplicates.skipped[number]))
        else:
            kept.append(replace(recording, speech=duplicates.speech.get(number, recording.speech)))
    return replace(corpus, recordings=tuple(kept), skipped=tuple(skipped)).warning_of(duplicates.warnings)


def _seconds(turns: Sequence[Turn]) -> float:
    return sum(turn.offset - turn.onset for turn in turns)


def _best_first(recordings: Sequence[Recording], given: Corpus) -> list[int]:
    """Those with translations, then with more speech marked, a speaker, no loss, more sound and the plainer name."""
    # Cut at one length for all, since a turn that runs to the end is longer in a padded copy.
    end = max(each.seconds or 0.0 for each in recordings)
    marked = {each.id: _seconds(cut_turns(each.speech or (), end)) for each in given.recordings}

    def rank(number: int) -> tuple:
        each = recordings[number]
        named = each.speaker or any(turn.speaker for turn in each.speech or ())
        lossy = each.path.suffix.lower() not in LOSSLESS
        seconds = round(each.seconds or 0.0, 1)
        return not each.translations, -round(marked[each.id], 2), not named, lossy, -seconds, len(each.id)

    return sorted(range(len(recordings)), key=rank)


def _main_sources(matches: Integers, starts: Integers) -> dict[int, int]:
    """For each recording that repeats something, the one that has most of it. Recordings begin at these steps."""
    steps: Counter[tuple[int, int]] = Counter()
    places = np.searchsorted(starts, matches[:, :2], "right") - 1
    for (first, again), length in zip(places.tolist(), matches[:, 2].tolist(), strict=True):
        steps[again, first] += length
    return dict(pair for pair, _ in reversed(steps.most_common()))


def _cuts(rows: Fingerprint, repeated: NDArray[np.bool_], tones: NDArray[np.bool_]) -> list[Turn]:
    """The spans to leave out of a recording's speech."""
    cut = repeated | np.convolve(tones, np.ones(2 * TONE_REACH + 1, bool))[TONE_REACH:-TONE_REACH]
    spoken = rows[:, KIND] > OUTSIDE
    for start, stop in runs_of(spoken):
        if cut[start:stop].any():
            for first, last in start + runs_of(~cut[start:stop]):
                cut[first:last] = np.count_nonzero(rows[first:last, 0]) < LEAST_REST
    spans = runs_of(cut & spoken)
    # A cut that reaches the end of a turn must not leave what rounding put outside its steps.
    widened = ((start - 2 * (not spoken[start - 1]), stop + 2 * (not spoken[stop])) for start, stop in spans.tolist())
    return [Turn(round(start * STEP_SECONDS, 2), round(stop * STEP_SECONDS, 2)) for start, stop in widened]


# What a step adds to a match's score: a cost, and a gain for each partial by how many hertz it is off.
COST, BLANK_COST = 0.8, 0.2
GAINS = (4.0, 3.0, 2.0, 2.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.5)
LEAST_SCORE = 90.0  # a little above the best that speech said again reaches in our corpora
FIRST_DROP, FAINT_DROP = 8.0, 30.0  # by which a score may fall before a match ends: at least, and more at 1 a step
SEED_STEPS, SEED_STRIDE, SEED_HERTZ = 8, 4, 24  # a seed is the strongest partial of these steps, rounded
SEEDS_AT_ONCE = 1 << 21
NEAREST = 67  # steps; any closer, and a long vowel would match itself


def find_matches(rows: Fingerprint, at_once: int = SEEDS_AT_ONCE) -> tuple[NDArray[np.bool_], Integers]:
    """Which steps repeat earlier ones, and the matches (M, 3): where each was first, where it is again, its length.

    `rows` are fingerprints end to end.
    """
    repeated, matches = np.zeros(len(rows), bool), [np.zeros((0, 3), np.int64)]
    seeds = rows[:, 0] > 0
    # A sound that comes many times is found in groups, and the first of each group meets the others in the next round.
    while seeds.any():
        found = np.concatenate([_extended(rows, order, repeated) for order in _sorted(rows, seeds, at_once)])
        matches.append(found)
        seeds = np.zeros_like(seeds)
        for first, _, length in found:
            seeds[first : first + length] = True
        seeds &= ~repeated & (rows[:, 0] > 0)
    return repeated, np.concatenate(matches)


def _sorted(rows: Fingerprint, seeds: NDArray[np.bool_], at_once: int) -> Iterator[Integers]:
    """The seeds, a part at a time, each next to those that go on alike for longest."""
    cells, parts = (rows[:, 0] // SEED_HERTZ).astype(np.uint8), math.ceil(np.count_nonzero(seeds) / at_once)
    part_of = (cells + 3 * np.roll(cells, -SEED_STRIDE)) % min(parts, 255)  # like seeds share a part
    for part in range(parts):
        steps = np.flatnonzero(seeds & (part_of == part))
        keys = np.zeros(len(steps), np.int64)
        for later in range(SEED_STEPS):
            keys = keys << 7 | cells.take(steps + later * SEED_STRIDE, mode="clip")
        yield steps[np.argsort(keys, kind="stable")]


@compiled
def _extended(rows: Fingerprint, order: Integers, repeated: NDArray[np.bool_]) -> Integers:
    """The matches that grow from neighbours in `order`. Their later sides are marked in `repeated`."""
    matches = [np.int64(each) for each in range(0)]  # empty, and of a type that Numba can tell
    for i in range(1, len(order)):
        first, again = min(order[i - 1], order[i]), max(order[i - 1], order[i])
        if again - first < NEAREST or repeated[again]:
            continue
        ahead, after = _reach(rows, first, again, np.int64(1))  # Numba would compile once for each literal
        if not after:
            continue
        behind, before = _reach(rows, first - 1, again - 1, np.int64(-1))
        if ahead + behind >= LEAST_SCORE:
            matches += [first - before, again - before, before + after]
            for step in range(-before, after):
                repeated[again + step] |= rows[first + step, KIND] != OUTSIDE
    return np.array(matches, np.int64).reshape(-1, 3)


@compiled
def _reach(rows: Fingerprint, one: int, other: int, direction: int) -> tuple[float, int]:
    """The best score from an earlier and a later step on, and how many steps give it."""
    score, best, steps, length, lowest = 0.0, 0.0, 0, 0, -FIRST_DROP
    while rows[one, KIND] != END and rows[other, KIND] != END and score > lowest:
        if rows[other, 0] and rows[one, KIND] != OUTSIDE:
            score -= COST
        else:
            score -= BLANK_COST * (1 if best < LEAST_SCORE / 2 else 0.2)
        for partial in range(PARTIALS):
            hertz = rows[one, partial]
            off = min(abs(hertz - rows[other, 0]), abs(hertz - rows[other, 1]), abs(hertz - rows[other, 2]))
            if hertz and off < len(GAINS):
                # A low partial, or one that was already there, is more easily met by chance.
                moved = min(abs(hertz - rows[one - 1, 0]), abs(hertz - rows[one - 1, 1]), abs(hertz - rows[one - 1, 2]))
                weight = 0.6 if hertz < 450 else 1.3 if hertz > 900 else 1.0
                score += GAINS[off] * weight * (0.6 if off and moved <= 2 else 1.0)
        one, other, steps = one + direction, other + direction, steps + 1
        if score > best:
            best, length = score, steps
            # A faint match must bridge more than a clear one, which must not swallow a word between two prompts.
            lowest = best - FIRST_DROP - min(best / 2, FAINT_DROP * (length / best) ** 2)
    return best, length
