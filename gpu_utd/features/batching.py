"""Recordings in batches of about equal length, each named by all that its frames depend on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpu_utd.corpus.duplicates import LOSSLESS
from gpu_utd.features.precomputed import candidate_files
from gpu_utd.records import Recording
from gpu_utd.runtime.blocks import batches
from gpu_utd.settings.features import Features, Precomputed
from gpu_utd.shards.keys import digest, file_stamp

SMALL_FILE = 1 << 20  # bytes; opening thousands of these would cost more than a rough length does
BYTES_PER_SECOND = {True: 20_000, False: 2_500}  # of lossless files and of others, at the low end


@dataclass(frozen=True)
class Listed:
    """A recording as it is before it is decoded."""

    recording: Recording
    stamp: str
    seconds: float  # roughly


@dataclass(frozen=True)
class Batch:
    name: str
    members: Sequence[Listed] = field(repr=False)

    @property
    def recordings(self) -> list[Recording]:
        return [each.recording for each in self.members]

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.members)


def listing(recordings: Sequence[Recording], features: Features) -> list[Listed]:
    return [_listed(recording, features) for recording in recordings]


def batch_of(members: Sequence[Listed]) -> Batch:
    return Batch(digest(*(each.stamp for each in members)), members)


def in_batches(members: Sequence[Listed], seconds: int) -> list[Batch]:
    return [batch_of(group) for group in batches(members, lambda each: each.seconds, seconds)]


def _listed(recording: Recording, features: Features) -> Listed:
    audio = file_stamp(recording.path)
    arrays = candidate_files(recording, features) if isinstance(features, Precomputed) else ()
    stamp = repr((recording.id, audio, recording.speech, recording.diarization, *map(file_stamp, arrays)))
    if audio[1] <= SMALL_FILE:
        return Listed(recording, stamp, audio[1] / BYTES_PER_SECOND[recording.path.suffix.lower() in LOSSLESS])
    from gpu_utd.corpus.duration import seconds_of

    return Listed(recording, stamp, seconds_of(recording.path))
