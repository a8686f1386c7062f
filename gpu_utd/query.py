"""Finding a stretch of any recording, or a term, in a finished run."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.corpus import Source, read_corpus, read_span
from gpu_utd.corpus.decoding import SILENT
from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.vad import detect_speech
from gpu_utd.embedding.embedder import Embedder
from gpu_utd.errors import InputError, UtdWarning, counted, listed
from gpu_utd.features.clips import cut_clips
from gpu_utd.features.cmvn import normalise
from gpu_utd.features.extraction import extract_speech
from gpu_utd.features.pca import Pca
from gpu_utd.features.speech import followed_by
from gpu_utd.output.folder import MANIFEST, QUERIES, SHARDS, read_manifest
from gpu_utd.output.known import gather, word_recordings
from gpu_utd.output.originals import has_changed, located, relocated
from gpu_utd.output.report import REPORT, write_query_page
from gpu_utd.output.tables import LEXICON, decimals, fragment_columns, read_recordings, read_terms, write_table
from gpu_utd.pipeline import QUERIED, ReopenedPipeline, pipeline_for
from gpu_utd.records import SAMPLE_RATE, Floats, Fragments, Recording, Terms, Turn
from gpu_utd.runtime.budget import Limits
from gpu_utd.runtime.cache import Cache
from gpu_utd.runtime.device import choose_device, free_bytes
from gpu_utd.runtime.files import file_stamp
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.runtime.rows import DiskRows
from gpu_utd.search.matching import best_of_groups, place_size
from gpu_utd.selection.evidence import frame_agreement, sampled_frames
from gpu_utd.selection.suppression import self_overlap
from gpu_utd.settings import Settings, from_description
from gpu_utd.settings.commands import LONGEST, QUERY_COUNT, check_query
from gpu_utd.settings.embedding import Custom, Model
from gpu_utd.tensors import FRAME_RATE, Rows, Segments, Spans, Speech, fragments_of, parts_of

SPARE_PLACES = 60  # tried beyond three for each occurrence asked for
EDGE_STEP = 0.08  # of the query's length
FRAMES_WEIGHT = 0.55  # of their agreement, beside the cosine of the embeddings
SLOWEST = 1.2  # how much longer than the query's a match's pieces can be


CONTEXT = 4.0  # seconds on each side, whose speech tells the speaker and the room from the word
PAST_THE_END = 0.05  # seconds by which an offset may be rounded up


SLACK = 8  # frames by which a query may pass the edges of a stretch of speech and still be cut to it


@dataclass(frozen=True)
class Index:
    speech: Speech
    sample: Speech  # some of it before normalisation, which a short query leans on
    pca: Pca | None
    segments: Segments
    embedder: Embedder
    vectors: Rows
    call: Callable  # runs a function with the device's kernels and blocks


def open_index(
    folder: Path,
    manifest: dict,
    recordings: tuple[Recording, ...],
    settings: Settings,
    device: torch.device,
    watch: Stopwatch,
) -> Index:
    def index_in(writing: bool) -> Index:
        cache: Cache | None = Cache(folder / SHARDS)
        pipeline, entries = pipeline_for(settings, device, watch, cache, kind=ReopenedPipeline), manifest.get("cache")
        is_whole = isinstance(entries, dict) and tuple(entries) == QUERIED and pipeline.restore(entries)
        if is_whole and pipeline.ingested:
            pipeline.runner.limits = Limits(brief=not writing)
        else:
            cache = cache if writing else None
            corpus = read_corpus(replace(_source_of(manifest, folder), translations=None))
            everything = {each.id: each for each in (*word_recordings(folder), *corpus.recordings)}
            corpus = replace(corpus, recordings=tuple(everything[id_] for id_ in seconds if id_ in everything))
            pipeline = pipeline_for(settings, device, watch, cache, listed=corpus)
            now = {each.id: each.seconds or 0.0 for each in pipeline.corpus.recordings}
            if changed := [name for name in seconds if abs(now.get(name, -1) - seconds[name]) > 0.01]:
                raise InputError(f"run again, since recordings of the run have changed or gone: {listed(changed)}")
        speech, layout, vectors = pipeline.speech, pipeline.layout, pipeline.vectors
        pipeline.runner.maps.capacity = math.inf
        for rows in (vectors, speech.frames):
            if isinstance(rows, DiskRows):
                rows.hold()
        size = vectors.shape.numel() * vectors.dtype.itemsize
        if device.type == "cuda" and size < free_bytes(device) / 2:  # or each query would upload them
            vectors = vectors[:]
        return Index(
            speech, layout.sample, layout.pca, pipeline.segments, pipeline.embedder, vectors, pipeline.runner.call
        )

    seconds = {each.id: each.seconds or 0.0 for each in recordings}
    try:
        return index_in(writing=True)
    except OSError:  # a folder that cannot be written still answers
        return index_in(writing=False)


def _source_of(manifest: dict, folder: Path) -> Source:
    """The run's corpus, which may have moved with it. Before `unannotated`, every tier was speech, and only that."""
    given = manifest["config"]["corpus"]
    if "unannotated" not in given:
        given = given | {"unannotated": "skip", "tier": given["tier"] or "*"}
    paths = {key: Path(value) for key, value in given.items() if isinstance(value, str) and Path(value).is_absolute()}
    return Source(**given | {key: str(relocated(path, folder)) for key, path in paths.items()})


def nearest_spans(
    index: Index, frames: Rows, query: Spans, count: int, lengths: range, itself: Spans | None
) -> tuple[Segments, Tensor]:
    """Up to `count` spans that do not overlap `itself` or each other, best first, with their scores.

    `query` is one span of `frames`, and `lengths` are those of the run's segments.
    """
    length = int(query.length)
    pieces = math.ceil(length * SLOWEST / lengths[-1])
    found = _candidates(index, frames, query, min(max(length, lengths[0]), lengths[-1]), 3 * count + SPARE_PLACES)
    if itself is not None:
        found = found[self_overlap(found, itself) == 0]
    if not len(found):
        return found, torch.empty(0, device=frames.device)
    ours, theirs = (
        _in_pieces(index, frames, query, pieces, lengths),
        _in_pieces(index, index.speech.frames, found, pieces, lengths),
    )
    sampled = (sampled_frames(*side) for side in ((index.speech.frames, found), (frames, query)))
    score = (theirs * ours).sum(dim=2).mean(dim=1) + FRAMES_WEIGHT * frame_agreement(*sampled)
    order = score.argsort(descending=True, stable=True)
    kept = order[_apart(found[order], count)]
    return found[kept], score[kept]


def _candidates(index: Index, frames: Rows, query: Spans, probe_length: int, places: int) -> Segments:
    length, stretches = int(query.length), index.speech.stretches
    lead = (length - probe_length) // 2  # negative where the query is shorter than any segment
    start = (query.start + lead).clamp(0, len(frames) - probe_length)
    probe = normalize(index.embedder.embed(frames, Spans(start, start + probe_length)))[0]
    parts = (index.vectors[rows] for rows in parts_of(index.vectors))
    similarity = torch.cat([torch.mv(part, probe.to(part.dtype)) for part in parts]).float()
    hits = index.segments[best_of_groups(similarity[None], places, place_size(index.segments))[1][0]]

    steps = max(2, round(length * EDGE_STEP)) * torch.tensor([-1, 0, 1], device=frames.device)
    moves = torch.cartesian_prod(steps, steps).repeat(len(hits), 1)
    hits = hits[torch.arange(len(hits), device=frames.device).repeat_interleave(len(steps) ** 2)]
    start = torch.maximum(hits.start - lead + moves[:, 0], stretches.start[hits.stretch])
    end = torch.minimum(hits.end + (length - probe_length - lead) + moves[:, 1], stretches.end[hits.stretch])
    return Segments(start, end, hits.stretch, hits.recording)[2 * (end - start) > length]


def _in_pieces(index: Index, frames: Rows, spans: Spans, pieces: int, lengths: range) -> Tensor:
    """Unit vectors of equal parts of each span: (N, pieces, D)."""
    edges = spans.start[:, None] + spans.length[:, None] * torch.arange(pieces + 1, device=frames.device) // pieces
    start = edges[:, :-1].flatten()
    end = start + edges.diff().flatten().clamp(1, lengths[-1])
    return normalize(index.embedder.embed(frames, Spans(start, end))).unflatten(0, (len(spans), pieces))


def _apart(spans: Spans, count: int) -> list[int]:
    """The first `count` spans that overlap no earlier one of them."""
    kept: dict[int, tuple[int, int]] = {}
    for row, (start, end) in enumerate(zip(spans.start.tolist(), spans.end.tolist(), strict=True)):
        if len(kept) < count and all(end <= low or high <= start for low, high in kept.values()):
            kept[row] = start, end
    return list(kept)


def outside_frames(
    recording: Recording, onset: float, offset: float, index: Index, settings: Settings
) -> tuple[Rows, Spans]:
    """Frames normalised as the run's are, and the query's span among them."""
    device, begin = index.vectors.device, max(onset - CONTEXT, 0.0)
    around = read_span(recording.path, begin, offset + CONTEXT)
    first = round(begin * SAMPLE_RATE)
    if (first + len(around)) / SAMPLE_RATE < offset - PAST_THE_END or not len(around):
        raise InputError(f"{recording.path} ends before {offset:g} s")
    samples = np.zeros(first + len(around), np.float32)  # the untouched pages cost nothing, and times stay the file's
    samples[first:] = around
    if np.ptp(samples[round(onset * SAMPLE_RATE) : round(offset * SAMPLE_RATE)]) < SILENT:
        raise InputError(f"{recording.path} is silent from {onset:g} to {offset:g} s")
    (spoken,) = detect_speech([torch.from_numpy(around).to(device)])
    turns = (*(Turn(begin + turn.onset, begin + turn.offset) for turn in spoken), Turn(onset, offset))
    clips = cut_clips([(replace(recording, speech=turns), samples)])
    speech = normalise(
        followed_by(index.sample, extract_speech(clips, settings.features, device, index.pca)),
        settings.method.cmvn,
    )
    return speech.frames, speech.stretches[-1:]


@dataclass(frozen=True)
class Answer:
    """The nearest occurrences, best first. None overlaps the query or another."""

    query: tuple[Recording, float, float]
    recordings: tuple[Recording, ...]
    fragments: Fragments
    score: Floats
    folder: Path  # of the run

    @property
    def name(self) -> str:
        """For its files. Any query but one of a recording with a plain id has a digest of its path."""
        recording, onset, offset = self.query
        stem = recording.id.rpartition("/")[2][:50]
        if stem != recording.id or recording not in self.recordings:
            stem += "-" + hashlib.sha256(os.fsencode(recording.path.resolve())).hexdigest()[:6]
        return f"{stem}-{onset:.10g}-{offset:.10g}"

    def columns(self) -> dict[str, list[str]]:
        return {**fragment_columns(self.fragments), "score": decimals(self.score)}

    def write(self, page: str | PathLike[str]) -> Path:
        """A page to hear and review them on, and beside it their table."""
        path, review = Path(page), gather(None, self.recordings, [self.folder]).review
        # A report of the first release cannot take the hits.
        is_beside = path.resolve().parent == (self.folder / QUERIES).resolve() and (self.folder / LEXICON).exists()
        report = f"../{REPORT}" if is_beside else None
        write_query_page(path, self.query, self.recordings, self.fragments, self.score, review, report)
        write_table(path.with_suffix(".tsv"), self.columns())
        return path


class OpenRun:
    def __init__(self, folder: Path, recordings: tuple[Recording, ...], settings: Settings, index: Index) -> None:
        self.folder, self.recordings, self._settings, self._index = folder, recordings, settings, index
        self._ids = tuple(recording.id for recording in recordings)
        self._by_path = {recording.path.resolve(): number for number, recording in enumerate(recordings)}
        self._lengths = range(int(index.segments.length.min()), int(index.segments.length.max()) + 1)

    @cached_property
    def terms(self) -> Terms:
        return read_terms(self.folder, self.recordings)

    def query(self, audio: str | PathLike[str], onset: float, offset: float, count: int = QUERY_COUNT) -> Answer:
        """Occurrences like a stretch of `audio`, which is any recording's path, or the id of one in the run."""
        check_query(onset, offset, count)
        path, index = Path(audio).expanduser(), self._index
        number = self._by_path.get(path.resolve())
        if number is None and not path.is_file():
            if nfc(str(audio)) not in self._ids:
                raise InputError(f"{audio} is neither a file nor the id of a recording in {self.folder}")
            number = self._ids.index(nfc(str(audio)))
        recording = Recording(path.stem, path) if number is None else self.recordings[number]
        frames, span = index.speech.frames, None if number is None else self._spoken(number, onset, offset)
        itself = span
        asked = round((offset - onset) * FRAME_RATE)
        if span is None or not -min(SLACK, asked // 4) <= int(span.length) - asked <= 1:
            frames, span = index.call(partial(outside_frames, recording, onset, offset, index, self._settings))
        found, score = index.call(partial(nearest_spans, index, frames, span, count, self._lengths, itself))
        fragments = fragments_of(found, index.speech.stretches, self._ids)
        return Answer((recording, onset, offset), self.recordings, fragments, score.double().cpu().numpy(), self.folder)

    def query_term(self, term: int, count: int = QUERY_COUNT) -> Answer:
        """Occurrences like a term's best example."""
        rows, fragments = np.flatnonzero(self.terms.label == term), self.terms.fragments
        if not len(rows):
            raise InputError(f"{self.folder} has no term {term}; it has {counted(len(set(self.terms.label)), 'term')}")
        onset, offset = float(fragments.onset[rows[0]]), float(fragments.offset[rows[0]])
        return self.query(
            self.recordings[fragments.recording[rows[0]]].path, onset, min(offset, onset + LONGEST), count
        )

    def _spoken(self, number: int, onset: float, offset: float) -> Spans | None:
        """The rows from the first to the last frame of speech in a span of one of the run's recordings."""
        stretches = self._index.speech.stretches
        stretches = stretches[stretches.recording == number]
        shift = stretches.start - stretches.onset
        start = torch.maximum(round(onset * FRAME_RATE) + shift, stretches.start)
        end = torch.minimum(round(offset * FRAME_RATE) + shift, stretches.end)
        parts = Spans(start, end)[end > start]
        return Spans(parts.start[:1], parts.end[-1:]) if len(parts) else None


@torch.no_grad()
def open_run(
    folder: str | PathLike[str],
    *,
    device: str = "auto",
    embedding: Custom | Model | None = None,
    progress: bool = False,
) -> OpenRun:
    """Without its cache, this reads the run's recordings again. A run made with your own `embedding` needs it again."""
    folder = Path(folder).expanduser()
    manifest, recordings = read_manifest(folder), located(read_recordings(folder), folder)
    settings = replace(from_description(manifest["config"], embedding), device=device, memory=None, gpu_memory=None)
    with Stopwatch(progress) as watch:
        index = open_index(folder, manifest, recordings, settings, choose_device(device), watch)
    _warn_of_changes(recordings, (folder / MANIFEST).stat().st_mtime_ns)
    return OpenRun(folder, _with_speech(_translated(recordings, _source_of(manifest, folder)), index), settings, index)


def _warn_of_changes(recordings: tuple[Recording, ...], finished: int) -> None:
    """Answers are about the sound that the run decoded, so their page has none from files that have changed."""
    newer = (each for each in recordings if file_stamp(each.path)[2] > finished)
    if changed := [each.id for each in newer if has_changed(each)]:
        message = f"changed since the run, so their times may be wrong: {listed(changed)}"
        warnings.warn(message, UtdWarning, stacklevel=2)


def _with_speech(recordings: tuple[Recording, ...], index: Index) -> tuple[Recording, ...]:
    """The recordings with the turns that the run used, outside which a page holds no sound."""
    turns: list[list[Turn]] = [[] for _ in recordings]
    stretches = index.speech.stretches
    columns = stretches.recording, stretches.onset, stretches.onset + stretches.length
    for number, first, last in zip(*(column.tolist() for column in columns), strict=True):
        turns[number].append(Turn(first / FRAME_RATE, last / FRAME_RATE))
    return tuple(replace(each, speech=tuple(own)) for each, own in zip(recordings, turns, strict=True))


def _translated(recordings: tuple[Recording, ...], source: Source) -> tuple[Recording, ...]:
    """The recordings with their translations, for the page, if the corpus is still there."""
    with suppress(InputError):
        translations = {each.id: each.translations for each in read_corpus(source).recordings}
        return tuple(replace(each, translations=translations.get(each.id, ())) for each in recordings)
    return recordings
