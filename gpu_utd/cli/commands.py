"""The commands. A command's fields are its own keys, and its docstring is its line of --help."""

import csv
import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import gpu_utd
from gpu_utd import Settings, Source
from gpu_utd.cli.values import Paths, Time
from gpu_utd.corpus.source import AUTO
from gpu_utd.errors import SettingError
from gpu_utd.settings import Custom, described_run
from gpu_utd.settings.commands import QUERY_COUNT, Training, check_query, without_resources

if TYPE_CHECKING:
    from gpu_utd.query import OpenRun


@dataclass(frozen=True)
class Job:
    source: Source
    settings: Settings
    swept: bool = False

    @property
    def name(self) -> str:
        """Of the corpus, for a folder's default name."""
        place = self.source.root or (self.source.audio != AUTO and self.source.audio)
        return Path(place).resolve().name if place else "corpus"

    @property
    def corpus(self) -> Source:
        if self.source == Source():
            raise SettingError("no corpus is chosen; try +corpus=demo, or +corpus=folder corpus.root=DIR")
        return self.source


def warn(message: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


@contextmanager
def shown_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(message)
        yield


def conclude(summary: Iterable[str], problems: Iterable[str] = ()) -> None:
    for warning in problems:
        warn(warning)
    print(*summary, sep="\n")


@dataclass(frozen=True)
class Discover:
    """find what recurs in a corpus, and write a run folder"""

    out: str | None = None
    overwrite: bool = False
    reuse: str | None = None
    review: Paths | None = None
    review_tier: str | None = None

    def execute(self, job: Job) -> None:
        from gpu_utd.output.folder import unused_folder
        from gpu_utd.output.summary import corpus_warnings, run_summary

        source, (out, before) = job.corpus, (Path(self.out).expanduser(), None) if self.out else unused_folder(job.name)
        if job.swept and not self.overwrite and _holds_run_of(job, out):
            print(f"{out} is finished; overwrite=true runs it again")
            return
        keys: dict = vars(self) | {"out": out, "reuse": self.reuse or before}
        run = gpu_utd.discover(source, job.settings, **keys, progress=True)
        conclude(run_summary(run), corpus_warnings(run.corpus))


def _holds_run_of(job: Job, folder: Path) -> bool:
    from gpu_utd.output.folder import is_finished, read_manifest
    from gpu_utd.runtime.files import as_json

    config = json.loads(as_json(described_run(job.corpus, job.settings)))
    return is_finished(folder) and without_resources(read_manifest(folder)["config"]) == without_resources(config)


@dataclass(frozen=True)
class Evaluate:
    """score a class file or a table of pairs or terms against a corpus's gold; without one, the embedding"""

    classes: str | None = None
    out: str | None = None

    def execute(self, job: Job) -> None:
        from gpu_utd.output.summary import score_summary

        scores = gpu_utd.evaluate(job.corpus, self.classes, settings=job.settings, out=self.out or None)
        conclude(score_summary(self.classes or "embedding", scores))


@dataclass(frozen=True)
class Compare:
    """put runs, folders of runs and other systems' files in one table and one plot"""

    runs: Paths
    out: str | None = None

    def execute(self, job: Job) -> None:
        from gpu_utd.comparison import comparison_summary

        rows = gpu_utd.compare(self.runs, corpus=None if job.source == Source() else job.source, out=self.out or None)
        conclude(comparison_summary(rows, self.out))


def compare_sweep(outs: list[str], folder: str) -> None:
    """A sweep that has scores ends with their comparison."""
    from gpu_utd.comparison import compare, comparison_summary, scored_folders

    if len(jobs := scored_folders(outs)) > 1:
        with shown_warnings():
            conclude(comparison_summary(compare(jobs, out=folder), folder))


@dataclass(frozen=True)
class Submission:
    """lay out a run of each language as the ZeroSpeech benchmark takes it"""

    out: str
    english: str | None = None
    french: str | None = None
    mandarin: str | None = None
    german: str | None = None
    wolof: str | None = None
    classes: str = "terms"
    overwrite: bool = False

    def execute(self, job: Job) -> None:
        from gpu_utd.scoring import LANGUAGES, submission

        runs = {language: run for language in LANGUAGES if (run := getattr(self, language))}
        conclude(f"Wrote {path}" for path in submission(runs, self.out, classes=self.classes, overwrite=self.overwrite))


@dataclass(frozen=True)
class Train:
    """learn an embedding from the corpus alone, for embedding=rnn"""

    out: str
    overwrite: bool = False
    training: Training = Training()

    def execute(self, job: Job) -> None:
        from gpu_utd.output.summary import corpus_warnings
        from gpu_utd.training import training_summary

        trained = gpu_utd.train(
            job.corpus, job.settings, self.training, out=self.out, overwrite=self.overwrite, progress=True
        )
        conclude(training_summary(trained), corpus_warnings(trained.corpus))


@dataclass(frozen=True)
class Query:
    """list the nearest occurrences of a stretch of any recording, or of a term"""

    run: str
    audio: str | None = None
    onset: Time | None = None
    offset: Time | None = None
    term: int | None = None
    count: int = QUERY_COUNT

    def execute(self, job: Job) -> None:
        from gpu_utd.output.folder import QUERIES

        stretch = self.audio, self.onset, self.offset
        if self.term is not None and stretch == (None, None, None):
            answer, name = self._opened(job).query_term(self.term, self.count), f"term-{self.term}"
        elif self.term is None and self.audio and self.onset is not None and self.offset is not None:
            check_query(self.onset, self.offset, self.count)
            answer = self._opened(job).query(self.audio, self.onset, self.offset, self.count)
            name = answer.name
        else:
            raise SettingError("query needs either audio=FILE onset=SECONDS offset=SECONDS, or term=NUMBER")
        columns = answer.columns()
        csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows(
            [columns, *zip(*columns.values(), strict=True)]
        )
        page = answer.write(Path(self.run, QUERIES, f"{name}.html").expanduser())
        print(f"Open {page} to listen", file=sys.stderr)

    def _opened(self, job: Job) -> "OpenRun":
        model = job.settings.embedding if isinstance(job.settings.embedding, Custom) else None
        return gpu_utd.open_run(self.run, device=job.settings.device, embedding=model, progress=True)


@dataclass(frozen=True)
class Export:
    """write a run's terms as ELAN and Praat files, and its named words as a dictionary"""

    run: str
    review: Paths | None = None
    review_tier: str | None = None
    named: bool = False
    language: str = "qaa"
    gloss_language: str = "und"
    overwrite: bool = False

    def execute(self, job: Job) -> None:
        exported = gpu_utd.export(**vars(self))
        conclude(exported.summary(), exported.warnings)


COMMANDS = {kind.__name__.lower(): kind for kind in (Discover, Evaluate, Compare, Train, Query, Export, Submission)}
