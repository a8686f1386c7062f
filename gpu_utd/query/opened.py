"""A finished run, open for queries."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from gpu_utd.corpus import Source, read_corpus
from gpu_utd.corpus.alike import LIKE_SECONDS
from gpu_utd.corpus.duration import seconds_of
from gpu_utd.corpus.files import nfc
from gpu_utd.device import choose_device
from gpu_utd.errors import InputError, UtdWarning, counted, listed
from gpu_utd.output.folder import MANIFEST
from gpu_utd.output.report import write_listening_page
from gpu_utd.output.stored import read_manifest, read_recordings, read_terms
from gpu_utd.output.tables import decimals, fragment_columns, write_table
from gpu_utd.progress import Stopwatch
from gpu_utd.query.index import Index, open_index
from gpu_utd.query.nearest import nearest_spans
from gpu_utd.query.outside import outside_frames
from gpu_utd.records import Floats, Fragments, Recording, Terms
from gpu_utd.settings import Settings, from_description
from gpu_utd.settings.embedding import Custom, Model
from gpu_utd.settings.query import LONGEST, QUERY_COUNT, check_query
from gpu_utd.shards.keys import file_stamp
from gpu_utd.tensors import FRAME_RATE, Spans, fragments_of

SLACK = 8  # frames by which a query may pass the edges of a stretch of speech and still be cut to it


@dataclass(frozen=True)
class Answer:
    """The nearest occurrences, best first. None overlaps the query or another."""

    query: tuple[Recording, float, float]
    recordings: tuple[Recording, ...]
    fragments: Fragments
    score: Floats

    def columns(self) -> dict[str, list[str]]:
        return {**fragment_columns(self.fragments), "score": decimals(self.score)}

    def write(self, page: str | PathLike[str]) -> Path:
        """A page to hear them on, and beside it their table."""
        recording, onset, offset = self.query
        write_table(Path(page).with_suffix(".tsv"), self.columns())
        title = f"Like {recording.id}, {onset:g} to {offset:g} s"
        return write_listening_page(Path(page), title, self.recordings, self.fragments, self.score, query=self.query)


class OpenRun:
    def __init__(self, folder: Path, recordings: tuple[Recording, ...], settings: Settings, index: Index) -> None:
        self.folder, self.recordings, self._settings, self._index = folder, recordings, settings, index
        self._ids = tuple(recording.id for recording in recordings)
        self._by_path = {recording.path.resolve(): number for number, recording in enumerate(recordings)}
        self._lengths = range(int(index.segments.length.min()), int(index.segments.length.max()) + 1)

    @cached_property
    def terms(self) -> Terms:
        return read_terms(self.folder, self.recordings)

    @torch.no_grad()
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
            frames, span = outside_frames(recording, onset, offset, index, self._settings)
        found, score = nearest_spans(index, frames, span, count, self._lengths, itself)
        fragments = fragments_of(found, index.speech.stretches, self._ids)
        return Answer((recording, onset, offset), self.recordings, fragments, score.double().cpu().numpy())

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
    manifest, recordings = read_manifest(folder), read_recordings(folder)
    config = manifest["config"]
    settings = replace(from_description(config, embedding), device=device, memory=None, gpu_memory=None)
    index = open_index(folder, manifest, recordings, settings, choose_device(device), Stopwatch(progress))
    _warn_of_changes(recordings, (folder / MANIFEST).stat().st_mtime_ns)
    return OpenRun(folder, _translated(recordings, Source(**config["corpus"])), settings, index)


def _warn_of_changes(recordings: tuple[Recording, ...], finished: int) -> None:
    """Answers are about the sound that the run heard, but their page plays the files as they are now."""
    newer = (each for each in recordings if file_stamp(each.path)[2] > finished)
    if changed := [each.id for each in newer if abs(seconds_of(each.path) - (each.seconds or 0)) > LIKE_SECONDS]:
        message = f"changed since the run, so their times may be wrong: {listed(changed)}"
        warnings.warn(message, UtdWarning, stacklevel=2)


def _translated(recordings: tuple[Recording, ...], source: Source) -> tuple[Recording, ...]:
    """The recordings with their translations, for the page, if the corpus is still there."""
    with suppress(InputError):
        translations = {each.id: each.translations for each in read_corpus(source).recordings}
        return tuple(replace(each, translations=translations.get(each.id, ())) for each in recordings)
    return recordings
