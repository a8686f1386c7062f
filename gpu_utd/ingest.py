"""A corpus's raw features, batch by batch. Batches that the cache holds stay whole, so only new recordings are read."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from gpu_utd.corpus.decoding import Decoded, Outcome, as_decoded, decode_recording
from gpu_utd.corpus.duplicates import LOSSLESS
from gpu_utd.errors import InputError
from gpu_utd.features.clips import EDGE
from gpu_utd.features.extraction import FIT_FRAMES, make_frontend
from gpu_utd.features.pca import Pca
from gpu_utd.features.precomputed import candidate_files
from gpu_utd.features.pretrained import model_stamp
from gpu_utd.features.speech import Raw, raw_features
from gpu_utd.output.clips import taped
from gpu_utd.records import SAMPLE_RATE, Corpus, Recording
from gpu_utd.runtime.blocks import batches
from gpu_utd.runtime.cache import digest, program_stamp
from gpu_utd.runtime.files import file_stamp
from gpu_utd.runtime.runner import Runner, Work, shard_name
from gpu_utd.segments.choice import segments_in
from gpu_utd.settings import Settings
from gpu_utd.settings.features import Features, Plp, Precomputed, Pretrained
from gpu_utd.settings.stages import Segmenting
from gpu_utd.steps import Extent, Footprint, Sizes, end_to_end
from gpu_utd.tensors import FRAME_RATE

NAME, TAPE = "features", "tape"
CARD_BATCH = 6  # times a CPU's
SMALL_FILE = 1 << 20  # bytes; opening thousands of these would cost more than a rough length does
BYTES_PER_SECOND = {True: 20_000, False: 2_500}  # of lossless files and of others, at the low end
PROBES, PROBE_SECONDS = 40, 20.0
DOUBT = 0.8  # of the speech that a sample suggests, so that chance does not refuse a corpus that fits
FIT_SECONDS = FIT_FRAMES / FRAME_RATE

Order = tuple[tuple[str, int, int], ...]  # runs of a shard's recordings


@dataclass(frozen=True)
class Listed:
    """A recording as it is before it is decoded."""

    recording: Recording  # with only what its frames depend on
    stamp: str  # of that, and of its files
    seconds: float  # roughly


@dataclass(frozen=True)
class Batch:
    """What a task gives."""

    stamps: tuple[str, ...]
    raw: Raw
    fitted: Pca | None = None


@dataclass(frozen=True)
class Ingested:
    """The names of the shards and their order say all that went into it."""

    order: Order
    sizes: tuple[tuple[int, int, int], ...]  # `raw`'s, since a file that could not be read once may be now
    raw: Raw = field(compare=False)
    pca: Pca | None = field(compare=False)
    tapes: list[Path] = field(compare=False)  # of their sound, for the report


def ingest(
    corpus: Corpus,
    settings: Settings,
    pca: Pca | None,
    sizes: Sizes,
    runner: Runner,
    footprint: Callable[[Extent], Footprint],
) -> Ingested:
    """A corpus that cannot fit is refused before it is decoded, or at the latest once its speech is known."""
    features, device = settings.features, runner.device
    members = [listed(recording, features) for recording in corpus.recordings]

    def admit(recordings: Sequence[Recording], seconds: Sequence[float], share: float = 1) -> None:
        extent = extent_of(recordings, seconds, settings.segments, share)
        runner.admit(extent, footprint(extent), sizes.unsaved_bytes)

    try:
        admit(corpus.recordings, rough := [each.seconds for each in members])
    except InputError:  # it may fit even so, since not all sound is speech
        unknown = [each for each in members if each.recording.speech is None]
        admit(corpus.recordings, rough, DOUBT * speech_share(unknown, device) if unknown else 1)

    done: dict[str, Batch] = {}
    if pca is None and not isinstance(features, Plp):
        done = _extracted(members, features, None, math.inf, runner, fitting=True)
        pca = next(
            (Pca(each.fitted.means[:], each.fitted.projection[:]) for each in done.values() if each.fitted), None
        )
    taken = {stamp for each in done.values() for stamp in each.stamps}
    seconds = sizes.batch_seconds * (CARD_BATCH if device.type == "cuda" else 1)
    done |= _extracted([each for each in members if each.stamp not in taken], features, pca, seconds, runner)

    order = tuple(_runs(members, done))
    raw = _joined(done, order)
    decoded = as_decoded(corpus, raw.outcomes)
    admit(decoded.recordings, [each.seconds or 0.0 for each in decoded.recordings])
    tapes = [runner.cache.folder / name / TAPE for name in dict.fromkeys(run[0] for run in order) if runner.cache]
    return Ingested(order, raw.sizes, raw, pca and pca.to(device), tapes)


def reopened(order: Order, runner: Runner) -> Ingested | None:
    """What `ingest` gave, less its PCA and tapes, if all its batches are still in the cache."""
    assert runner.cache
    shards = {name: runner.cache.find(name) for name, *_ in order}
    done = {name: shard.value(runner.device, runner.maps) for name, shard in shards.items() if shard}
    if len(done) < len(shards):
        return None
    raw = _joined(done, order)
    return Ingested(order, raw.sizes, raw, None, [])


def _joined(done: dict[str, Batch], order: Order) -> Raw:
    return end_to_end([done[name].raw.of(slice(start, stop)) for name, start, stop in order])


def listed(recording: Recording, features: Features) -> Listed:
    recording, audio = replace(recording, speaker=None, translations=()), file_stamp(recording.path)
    arrays = candidate_files(recording, features) if isinstance(features, Precomputed) else ()
    stamp = digest(repr((replace(recording, path=Path()), audio, *map(file_stamp, arrays))), recording.array)
    if recording.seconds is not None:
        return Listed(recording, stamp, recording.seconds)
    if audio[1] <= SMALL_FILE:
        return Listed(recording, stamp, audio[1] / BYTES_PER_SECOND[recording.path.suffix.lower() in LOSSLESS])
    from gpu_utd.corpus.duration import seconds_of

    return Listed(recording, stamp, seconds_of(recording.path))


def extent_of(
    recordings: Sequence[Recording], seconds: Sequence[float], segmenting: Segmenting, share: float = 1
) -> Extent:
    """Recordings of these lengths, in which speech that is still to be detected is this `share` of the sound."""
    turns = [
        (number, max(min(turn.offset, end) - turn.onset, 0))
        for number, (recording, end) in enumerate(zip(recordings, seconds, strict=True))
        for turn in recording.speech or ()
    ]
    turns += [(number, share * seconds[number]) for number, each in enumerate(recordings) if each.speech is None]
    number, length = np.array(turns, np.float64).reshape(-1, 2).T
    segments = np.bincount(number.astype(int), segments_in(length * FRAME_RATE, segmenting), minlength=1)
    frames = length.sum() * FRAME_RATE + 2 * EDGE * len(length)
    return Extent(len(recordings), length.sum(), frames, segments.sum(), segments.max(), max(seconds, default=0))


def speech_share(members: Sequence[Listed], device: torch.device) -> float:
    """Seconds of speech for each of their rough seconds, judged from short windows from all over the recordings."""
    from gpu_utd.corpus.audio import read_span
    from gpu_utd.corpus.duration import seconds_of
    from gpu_utd.corpus.vad import detect_speech

    ends, shares = np.cumsum([each.seconds for each in members]), []
    for place in (np.arange(PROBES) + 0.5) / PROBES * ends[-1]:
        member, share = members[number := int(np.searchsorted(ends, place))], 0.0
        with suppress(InputError, ZeroDivisionError):
            seconds = seconds_of(member.recording.path)
            onset = max(seconds - PROBE_SECONDS, 0) * float(ends[number] - place) / member.seconds
            samples = read_span(member.recording.path, onset, onset + PROBE_SECONDS)
            (turns,) = detect_speech([torch.from_numpy(samples).to(device)])
            spoken = sum(turn.offset - turn.onset for turn in turns)
            share = spoken / (len(samples) / SAMPLE_RATE) * seconds / member.seconds
        shares.append(share)
    return float(np.mean(shares))


def _extracted(
    members: Sequence[Listed],
    features: Features,
    pca: Pca | None,
    seconds: float,
    runner: Runner,
    fitting: bool = False,
) -> dict[str, Batch]:
    """By shard, batches of about so many `seconds`. When `fitting`, just one, with enough speech to fit a PCA on."""
    given = features, pca, runner.device, fitting
    model = model_stamp(features.model, runner.device) if runner.cache and isinstance(features, Pretrained) else None
    key = digest(program_stamp(), features, pca, runner.device.type, fitting, model) if runner.cache else ""
    left, tasks = {each.stamp: each for each in members}, dict[str, list[Listed]]()
    for name in runner.cache.names(f"{NAME}-{key}-") if runner.cache else ():
        if not (fitting and tasks) and (stamps := _still_good(name, left, runner, fitting)):
            tasks[name] = [left.pop(stamp) for stamp in stamps]
    if not (fitting and tasks):
        for group in batches(left.values(), lambda each: each.seconds, seconds):
            name = shard_name(NAME, key, [each.stamp for each in group])
            if runner.cache:
                runner.cache.refuse(name)
            tasks[name] = group
    costs = [sum(each.seconds for each in group) for group in tasks.values()]
    return dict(zip(tasks, runner.each(partial(_extractor, *given), tasks, runner.limits.decoders, costs), strict=True))


def _still_good(name: str, left: dict[str, Listed], runner: Runner, fitting: bool) -> tuple[str, ...]:
    """The recordings of a cached batch, if all are among those `left` and it would come out the same today."""
    assert runner.cache
    if not (shard := runner.cache.peek(name)):
        return ()
    batch: Batch = shard.value(runner.device, runner.maps)
    if not left.keys() >= set(batch.stamps):
        return ()
    outcomes = list(zip(batch.stamps, batch.raw.outcomes, strict=True))
    speech = sum(turn.offset - turn.onset for _, each in outcomes if isinstance(each, Outcome) for turn in each.speech)
    if fitting and speech < FIT_SECONDS and len(left) > len(outcomes):  # more speech would give a better PCA
        return ()
    # A drive that failed for a moment leaves no trace in its files' stamps.
    unread = (left[stamp].recording for stamp, each in outcomes if isinstance(each, str) and "unreadable" in each)
    if any(isinstance(decode_recording(recording), Decoded) for recording in unread):
        return ()
    return batch.stamps if runner.cache.find(name) else ()


def _extractor(features: Features, pca: Pca | None, device: torch.device, fitting: bool) -> Work:
    frontend = make_frontend(features, device)

    def extract(members: Sequence[Listed], shard: Path | None) -> Batch:
        recordings, enough = [each.recording for each in members], FIT_SECONDS if fitting else math.inf
        tap = partial(taped, folder=shard / TAPE) if shard else iter
        raw, fitted = raw_features(recordings, features, frontend, pca, device, enough, tap)
        return Batch(tuple(each.stamp for each in members[: len(raw.outcomes)]), raw, fitted if fitting else None)

    return extract


def _runs(members: Sequence[Listed], done: dict[str, Batch]) -> Iterator[tuple[str, int, int]]:
    """The corpus in its own order, as runs of each shard's recordings."""
    where = {stamp: (name, place) for name, batch in done.items() for place, stamp in enumerate(batch.stamps)}
    places = enumerate(where[each.stamp] for each in members)
    for (name, _), run in groupby(places, lambda item: (item[1][0], item[1][1] - item[0])):
        inside = [place for _, (_, place) in run]
        yield name, inside[0], inside[-1] + 1
