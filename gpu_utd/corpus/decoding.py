"""Decode a corpus on all cores, in order, a little ahead of whoever uses it, and keep account of what was read."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gpu_utd.corpus.audio import Spread, read_audio, repaired
from gpu_utd.corpus.turns import cut_turns, merge_turns
from gpu_utd.errors import InputError, counted, listed
from gpu_utd.records import SAMPLE_RATE, Corpus, Recording, Samples, Skipped, Turn

if TYPE_CHECKING:
    import torch

PADDING = 0.1  # seconds decoded on each side of a turn
SHORTEST = 0.1  # seconds; no word is shorter
SILENT = 1e-4  # peak to peak: three steps of 16-bit audio, which dither alone reaches
ROUNDING = 0.011  # seconds by which a time written with two decimals may pass the end
LOOK_AHEAD_BYTES = 32 << 20  # of files, beyond one file for each thread
DETECTION_SECONDS = {"cpu": 240, "cuda": 1800}  # of audio in a batch
NOTABLE_PAUSES = 0.02  # as a share of the speech


@dataclass(frozen=True)
class Decoded:
    recording: Recording
    warnings: tuple[str, ...]
    samples: Samples  # mono, 16 kHz, as long as the recording


@dataclass(frozen=True)
class Outcome:
    """What decoding learned of a recording that it could read."""

    seconds: float
    speech: tuple[Turn, ...]
    pauses: tuple[Turn, ...]
    warnings: tuple[str, ...]


def decode_recording(recording: Recording, spread: Spread = map) -> Decoded | Skipped:
    """One recording's samples, or why it is of no use."""
    path, given = recording.path, recording.speech
    wanted = [Turn(0.0, math.inf)] if given is None else given
    padded = merge_turns(Turn(max(turn.onset - PADDING, 0.0), turn.offset + PADDING) for turn in wanted)
    try:
        if not recording.has_sound:  # the pages of this silence are never written, so it takes no memory
            samples, warnings = np.zeros(round((recording.seconds or 0) * SAMPLE_RATE), np.float32), list[str]()
        elif recording.array is not None:
            samples, warnings = repaired(recording.id, recording.array)
        else:
            samples, warnings = read_audio(path, [(turn.onset, turn.offset) for turn in padded], spread)
    except InputError as error:
        return Skipped(str(path), str(error).removeprefix(f"{path} is "))
    seconds = len(samples) / SAMPLE_RATE
    if seconds < SHORTEST:
        return Skipped(str(path), f"too short: {seconds:.3f} s" if seconds else "empty")
    speech = None if given is None else cut_turns(given, seconds)
    if speech == ():
        return Skipped(str(path), f"none of its speech segments is within its {seconds:.2f} s; are they in seconds?")
    # A few samples nearly always settle it.
    if recording.has_sound and np.ptp(samples[::1009]) < SILENT and np.ptp(samples) < SILENT:
        return Skipped(str(path), "silent" if given is None else "silent in all its speech segments")
    if late := [turn for turn in given or () if seconds + ROUNDING < turn.offset < math.inf or turn.onset >= seconds]:
        dropped = sum(turn.onset >= seconds for turn in late)
        warnings.append(
            f"{recording.id} ends at {seconds:.2f} s, before the end of {counted(len(late), 'speech segment')}: "
            f"{len(late) - dropped} cut, {dropped} dropped"
        )
    return Decoded(replace(recording, speech=speech, seconds=seconds), tuple(warnings), samples)


def _size(recording: Recording) -> int:
    try:
        return recording.path.stat().st_size
    except OSError:
        return 0  # decoding will give the reason


def _decoded_ahead(recordings: Iterable[Recording], threads: int) -> Iterator[Decoded | Skipped]:
    waiting = deque(recordings)
    running: deque[tuple[Future[Decoded | Skipped], int]] = deque()
    held = 0
    # A long recording's thread waits for its pieces, so in one pool they could find every thread taken.
    files, pieces = (ThreadPoolExecutor(threads, thread_name_prefix="decode") for _ in range(2))
    try:
        while waiting or running:
            while waiting and (len(running) < threads or (held < LOOK_AHEAD_BYTES and len(running) < 32 * threads)):
                recording = waiting.popleft()
                running.append((files.submit(decode_recording, recording, spread=pieces.map), _size(recording)))
                held += running[-1][1]
            held -= running[0][1]
            yield running.popleft()[0].result()
    finally:
        pieces.shutdown(cancel_futures=True)
        files.shutdown(cancel_futures=True)


def decode(corpus: Corpus, *, threads: int | None = None) -> Iterator[Decoded | Skipped]:
    """One result for each recording, in the corpus's order.

    Where speech turns are given, the samples away from them are zero. `threads` defaults to torch's number for the
    calling thread, and never changes the samples.
    """
    if threads is None:
        import torch

        threads = torch.get_num_threads()
    if threads == 1:
        return (decode_recording(recording) for recording in corpus.recordings)
    return _decoded_ahead(corpus.recordings, threads)


def decode_with_speech(recordings: Sequence[Recording], device: "torch.device") -> Iterator[Decoded | Skipped]:
    """The same, with speech detected where none is given, and the pauses inside it."""
    from gpu_utd.corpus.vad import with_speech
    from gpu_utd.runtime.blocks import batches, until_stopped

    results, size = until_stopped(decode(Corpus(tuple(recordings)))), DETECTION_SECONDS[device.type] * SAMPLE_RATE
    for batch in batches(results, lambda one: len(one.samples) if isinstance(one, Decoded) else 0, size):
        found = iter(with_speech([(one.recording, one.samples) for one in batch if isinstance(one, Decoded)], device))
        while batch:  # so that a batch is not held while the next is read
            one = batch.pop(0)
            yield replace(one, recording=next(found)) if isinstance(one, Decoded) else one


def outcome_of(result: Decoded | Skipped) -> Outcome | str:
    """For a recording that was skipped, the reason."""
    if isinstance(result, Skipped):
        return result.reason
    recording = result.recording
    return Outcome(recording.seconds or 0.0, recording.speech or (), recording.pauses, result.warnings)


def as_decoded(corpus: Corpus, outcomes: Iterable[Outcome | str]) -> Corpus:
    """The corpus once each of its recordings has had its outcome."""
    read, skipped, warnings = [], [], list[str]()
    for recording, outcome in zip(corpus.recordings, outcomes, strict=True):
        if isinstance(outcome, str):
            skipped.append(Skipped(str(recording.path), outcome))
        else:
            read.append(replace(recording, seconds=outcome.seconds, speech=outcome.speech, pauses=outcome.pauses))
            warnings += outcome.warnings
    if not read:
        reasons = listed((f"{each.path} ({each.reason})" for each in skipped), 3)
        raise InputError(f"no recording is left to read: {reasons or 'the corpus has none'}")
    if speechless := [recording.id for recording in read if not recording.speech]:
        warnings.append(f"no speech was found in {counted(len(speechless), 'recording')}: {listed(speechless, None)}")
    paused, notes = sum(pause.offset - pause.onset for each in read for pause in each.pauses), corpus.notes
    if (share := paused / max(sum(each.speech_seconds for each in read), SHORTEST)) >= NOTABLE_PAUSES:
        notes += (f"Pauses inside the speech segments are {share:.0%} of them, and were not searched",)
    return replace(corpus, recordings=tuple(read), skipped=(*corpus.skipped, *skipped), notes=notes).warning_of(
        warnings
    )
