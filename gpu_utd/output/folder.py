"""A run folder: who may write to it, and what it holds. run.json is written last and marks the run as finished."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path

from gpu_utd.errors import InputError, listed
from gpu_utd.output.classes import write_classes
from gpu_utd.output.known import Known
from gpu_utd.output.naming import name_terms
from gpu_utd.output.report import REPORT, write_report
from gpu_utd.output.tables import (
    LEXICON,
    as_written_by_run,
    write_glosses,
    write_lexicon,
    write_pairs,
    write_recordings,
    write_terms,
    write_words,
)
from gpu_utd.package import versions
from gpu_utd.records import Run
from gpu_utd.runtime.files import check_closed, held, write_bytes, write_json

FORMAT = 1
MANIFEST = "run.json"
METRICS = "metrics.json"
UNFINISHED = ".unfinished"  # tells an interrupted run from a folder of someone's own files
SHARDS = "cache/shards"
QUERIES = "queries"
RESULTS = (
    *("pairs.tsv", "pairs.class", "terms.tsv", LEXICON, "terms.class", "words.tsv", "words.class", "glosses.tsv"),
    *("recordings.tsv", METRICS, "ned_coverage.png", "ned_pairs.png", REPORT),
)


def is_finished(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and not (folder / UNFINISHED).exists()


def read_manifest(folder: Path) -> dict:
    """run.json, of a run that is finished and that this version can read."""
    if (folder / UNFINISHED).exists():
        raise InputError(f"the run in {folder} is unfinished; give the command that started it again")
    if not (path := folder / MANIFEST).is_file():
        raise InputError(f"{folder} is no run folder: " + (f"it has no {MANIFEST}" if folder.is_dir() else "not found"))
    with as_written_by_run(path):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(f"{folder} has format {manifest['format']}, and this gpu_utd reads {FORMAT}; upgrade it")
    return manifest


def unused_folder(name: str) -> tuple[Path, Path | None]:
    """The first of runs/NAME, runs/NAME-2, ... that holds no results, or an unfinished run; and the one before it."""
    before = None
    for number in count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        if (folder / UNFINISHED).exists() or not _results_in(folder):
            break
        before = folder
    return folder, before


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Hold the folder for one run. Only its cache changes until `write_results`, so a run that fails loses nothing."""
    with held(folder):
        if is_finished(folder) and not overwrite:
            raise InputError(f"{folder} holds a finished run; choose another out, or set overwrite=true")
        others = [name for name in _results_in(folder) if name != METRICS or not overwrite]
        if others and not (folder / UNFINISHED).exists() and MANIFEST not in others:
            raise InputError(f"{folder} is no run, yet holds {listed(others)}; choose another out")
        check_closed(folder / name for name in (MANIFEST, *RESULTS))
        yield


def stale_exports(folder: Path) -> tuple[str, ...]:
    """A warning about an earlier run's exports, which stay because someone may have edited them."""
    names = [f"{name}/" for name in ("elan", "praat") if (folder / name).is_dir() and (folder / MANIFEST).exists()]
    more = ", as do the dictionary and the sound in examples/" * any(folder.glob("examples/*.wav"))
    return (f"{' and '.join(names)} in {folder} hold the earlier run's terms{more}; export again",) if names else ()


def write_results(
    folder: Path,
    run: Run,
    tapes: Sequence[Path],
    plots: Mapping[str, bytes],
    known: Known,
) -> None:
    check_closed(folder / name for name in (MANIFEST, *RESULTS))
    (folder / UNFINISHED).touch()
    # An earlier run's queries hold its sound, which may since have been withdrawn.
    pages = [page for page in folder.glob(f"{QUERIES}/*.html") if page.with_suffix(".tsv").exists()]
    for path in [*(folder / name for name in (MANIFEST, *RESULTS)), *pages, *(p.with_suffix(".tsv") for p in pages)]:
        path.unlink(missing_ok=True)
    write_pairs(folder / "pairs.tsv", run.pairs)
    write_classes(folder / "pairs.class", run.pairs[: run.trusted_pairs].as_classes())
    write_recordings(folder / "recordings.tsv", run.corpus.recordings)
    write_lexicon(folder / LEXICON, run.terms, run.glosses, name_terms(run.terms, known.review.facts))
    write_terms(folder / "terms.tsv", run.terms)
    write_classes(folder / "terms.class", run.terms)
    if run.words:
        write_words(folder / "words.tsv", run.words)
        write_classes(folder / "words.class", run.words)
    if any(recording.translations for recording in run.corpus.recordings):
        write_glosses(folder / "glosses.tsv", run.glosses)
    if run.metrics:
        write_json(folder / METRICS, run.metrics)
    for name, image in plots.items():
        write_bytes(folder / name, image)
    write_report(
        folder,
        run.corpus.recordings,
        run.terms,
        run.glosses,
        tapes,
        review=known.review,
        earlier=known.earlier,
        metrics=run.metrics,
        warning_count=len(run.corpus.skipped) + len(run.corpus.warnings),
    )


def write_manifest(folder: Path, run: Run, config: dict, more: dict) -> None:
    manifest = {
        "format": FORMAT,
        "versions": versions(),
        "config": config,
        "device": run.device,
        "ran": run.ran,
        "trusted_pairs": run.trusted_pairs,
        "seconds": {stage: round(seconds, 3) for stage, seconds in run.seconds.items()},
        **more,
        "notes": run.corpus.notes,
        "skipped": [asdict(skipped) for skipped in run.corpus.skipped],
        "warnings": run.corpus.warnings,
    }
    write_json(folder / MANIFEST, manifest)
    (folder / UNFINISHED).unlink()


def _results_in(folder: Path) -> list[str]:
    return [name for name in (MANIFEST, *RESULTS) if (folder / name).exists()]
