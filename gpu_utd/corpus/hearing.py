"""Recordings with known speech and their samples, and an account of what was read and what was not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch

from gpu_utd.corpus.decoding import Decoded, decode
from gpu_utd.corpus.turns import with_detected
from gpu_utd.errors import InputError, counted, listed
from gpu_utd.records import SAMPLE_RATE, Corpus, Recording, Skipped, Turn
from gpu_utd.runtime.blocks import batches, until_stopped

DETECTION_SECONDS = {"cpu": 240, "cuda": 1800}  # of audio in a batch

Outcome = dict  # what became of one recording, in values that JSON can hold


def hear(recordings: Sequence[Recording], device: torch.device) -> Iterator[Decoded | Skipped]:
    """Decode the recordings in order, and find the speech where none is given."""
    results = until_stopped(decode(Corpus(tuple(recordings))))
    if all(recording.speech is not None for recording in recordings):
        yield from results
        return
    size = DETECTION_SECONDS[device.type] * SAMPLE_RATE
    for batch in batches(results, lambda one: len(one.samples) if isinstance(one, Decoded) else 0, size):
        yield from _with_speech(batch, device)


def outcome_of(result: Decoded | Skipped) -> Outcome:
    if isinstance(result, Skipped):
        return {"skipped": result.reason}
    speech = [(turn.onset, turn.offset, turn.speaker) for turn in result.recording.speech or ()]
    return {"seconds": result.recording.seconds, "speech": speech, "warnings": result.warnings}


def as_heard(corpus: Corpus, outcomes: Iterable[Outcome]) -> Corpus:
    """The corpus once each of its recordings has had its outcome."""
    read, skipped, warnings = [], [], list(corpus.warnings)
    for recording, outcome in zip(corpus.recordings, outcomes, strict=True):
        if "skipped" in outcome:
            skipped.append(Skipped(str(recording.path), outcome["skipped"]))
        else:
            speech = tuple(Turn(*turn) for turn in outcome["speech"])
            read.append(replace(recording, speech=speech, seconds=outcome["seconds"]))
            warnings += outcome["warnings"]
    if not read:
        reasons = listed((f"{each.path} ({each.reason})" for each in skipped), 3)
        raise InputError(f"no recording is left to read: {reasons or 'the corpus has none'}")
    if speechless := [recording.id for recording in read if not recording.speech]:
        warnings.append(f"no speech was found in {counted(len(speechless), 'recording')}: {listed(speechless, None)}")
    return Corpus(tuple(read), (*corpus.skipped, *skipped), tuple(warnings))


def without_copies(corpus: Corpus, copies: dict[int, int]) -> Corpus:
    """`copies` has the number of each copy, with that of the recording that is kept in its place."""
    read = corpus.recordings
    skipped = (Skipped(str(read[copy].path), f"a copy of {read[kept].id}") for copy, kept in sorted(copies.items()))
    kept = tuple(recording for number, recording in enumerate(read) if number not in copies)
    return Corpus(kept, (*corpus.skipped, *skipped), corpus.warnings)


def _with_speech(batch: list[Decoded | Skipped], device: torch.device) -> list[Decoded | Skipped]:
    from gpu_utd.corpus.vad import SHORTEST_JUDGED, detect_speech

    unknown = {n: one for n, one in enumerate(batch) if isinstance(one, Decoded) and one.recording.speech is None}
    waveforms = [torch.from_numpy(one.samples) for one in unknown.values()]
    for (number, one), turns in zip(unknown.items(), detect_speech(waveforms, device), strict=True):
        if (seconds := len(one.samples) / SAMPLE_RATE) < SHORTEST_JUDGED:
            turns = (Turn(0.0, seconds),)
        batch[number] = replace(one, recording=with_detected(one.recording, turns))
    return batch
