"""What is known when a command starts: gathered from every kind of `review=`, and kept in the run folder.

A page holds nothing about recordings that are not in its run, so a review saved from it lacks those rows. They wait in
kept/, beside whatever else a review needs to outlive its run.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np

from gpu_utd.corpus.annotations import TIERED, read_words
from gpu_utd.corpus.recordings import MEDIA, Names, files_under, find_recordings, nfc
from gpu_utd.errors import InputError, counted, listed
from gpu_utd.output.originals import has_length, relative_link
from gpu_utd.output.review import LONGEST_WORD, REVIEW, NumberedTerms, read_review, review_text, run_name
from gpu_utd.output.tables import LEXICON, as_text, from_text, read_columns, read_recordings, read_terms, write_table
from gpu_utd.records import SAMPLE_RATE, Fact, Recording, Review, Samples, Turn
from gpu_utd.runtime.files import check_closed, write_bytes

KEPT = "kept"
WAITING = f"{KEPT}/waiting.tsv"  # rows about recordings that are absent, or have changed
WORD_FILES = f"{KEPT}/words.tsv"  # where the recordings of single words are
NUMBERED = "term file onset offset file_seconds"  # the columns in which a format 1 run's terms are kept
SAVED_AS = re.compile(r"review(?![a-z]).*\.(tsv|csv|txt|xlsx?|ods|numbers)", re.IGNORECASE)
UNUSED = "the review's rows are kept, but not used, for recordings that {}: {}"
AROUND = 0.15  # seconds of a word's recording, on each side of it, that count as speech
TAKE = re.compile(r"(?<=\S)[ _-]+\(?\d+\)?$")  # `mai_2` or `mai (2)`, but not the tone of `ma2`

Given = str | PathLike[str] | Sequence[str | PathLike[str]] | Review | None


@dataclass(frozen=True)
class Known:
    review: Review = Review()  # the facts that hold of these recordings
    waiting: tuple[Fact, ...] = ()
    earlier: Mapping[str, NumberedTerms] = field(default_factory=dict)  # the terms of format 1 runs, by their names
    sources: tuple[Path, ...] = ()
    is_verbatim: bool = False  # whether its one source is a table that needs no rewriting
    warnings: tuple[str, ...] = ()


def saved_reviews(folder: Path) -> list[Path]:
    """A folder's reviews, under any name that a browser or spreadsheet gives them, such as `review (1).tsv`."""
    return sorted(path for path in folder.iterdir() if SAVED_AS.fullmatch(path.name)) if folder.is_dir() else []


def gather(given: Given, recordings: Sequence[Recording], runs: Sequence[Path], tier: str | None = None) -> Known:
    """What `given` says of the recordings. By default that is the review in the first of the `runs` that has one."""
    sources = [] if isinstance(given, Review) else _paths(given) or next(filter(None, map(_review_in, runs)), [])
    folders = list(dict.fromkeys([*runs, *(path.parent for path in sources)]))
    earlier = {name: terms for folder in folders for name, terms in _format_1_terms(folder).items()}
    reviews, warnings, is_verbatim = [given] if isinstance(given, Review) else [], list[str](), False
    for path in sources:
        if path.suffix.lower() in TIERED or (path.is_dir() and files_under(path, TIERED)[0]):
            reviews.append(_word_tiers(path, recordings, tier, warnings))
        elif path.is_dir() or path.suffix.lower() in MEDIA:
            reviews.append(_word_files(path, recordings, warnings))
        else:
            review, is_format_1 = read_review(path, earlier)
            reviews.append(dated := _with_lengths(review, path.parent))
            has_lapsed = bool(_sorted_out({*dated.facts} - {*review.facts}, recordings)[1])  # so the lengths must stay
            is_verbatim = len(sources) == 1 and not is_format_1 and not has_lapsed
    facts = [fact for review in reviews for fact in review.facts]
    mentioned = {fact.file for fact in facts}
    waited = [fact for folder in folders if (folder / WAITING).exists() for fact in _waiting_in(folder)]
    outside = [*(each for folder in folders for each in word_recordings(folder))]
    outside += [each for review in reviews for each in review.recordings]
    ids = {each.id for each in recordings}
    added = {each.id: each for each in outside if each.id in mentioned - ids and each.path.exists()}
    everything = [*recordings, *added.values()]
    holding, waiting = _sorted_out(facts, everything)
    returned, still_waiting = _sorted_out(waited, everything)
    reviewed = {fact.file for fact in holding}
    returned = [fact for fact in returned if fact.file not in reviewed]
    for is_changed, why in ((False, "are not in the run"), (True, "have changed in length")):
        if files := sorted({fact.file for fact in waiting if (fact.file in ids) == is_changed}):
            warnings.append(UNUSED.format(why, listed(files)))
    version = reviews[0].version if len(reviews) == 1 else ""
    review = Review(tuple(dict.fromkeys(holding + returned)), tuple(added.values()), version)
    waiting = [*dict.fromkeys(waiting + still_waiting)]
    return Known(review, tuple(waiting), earlier, tuple(sources), is_verbatim and not returned, tuple(warnings))


def keep(folder: Path, known: Known, recordings: Sequence[Recording]) -> tuple[Known, list[str]]:
    """Put what is known into a run folder, ahead of its results. Gives what holds of these recordings, and warnings."""
    for name, terms in known.earlier.items():
        rows = [(term, as_text(f.file), f.onset, f.offset, f.file_seconds) for term in terms for f in terms[term]]
        _write_rows(folder / KEPT / f"{name}.tsv", NUMBERED, rows)
    seconds = {each.id: each.seconds for each in recordings}
    facts = [replace(fact, file_seconds=seconds[fact.file]) for fact in known.review.facts if fact.file in seconds]
    waiting = [*(fact for fact in known.review.facts if fact.file not in seconds), *known.waiting]
    if waiting:
        write_bytes(folder / WAITING, _encoded(review_text(waiting)))
    else:
        (folder / WAITING).unlink(missing_ok=True)
    words = [
        (as_text(each.id), relative_link(each.path, folder.resolve()) or each.path, turn.onset, turn.offset)
        for each in known.review.recordings
        for turn in each.speech or ()
    ]
    _write_rows(folder / WORD_FILES, "id path onset offset", words)
    review, warnings, saved = replace(known.review, facts=tuple(facts)), [], saved_reviews(folder)
    if unused := sorted({fact.file for fact in known.review.facts} - seconds.keys()):
        warnings.append(UNUSED.format("were left out", listed(unused)))
    is_in_place = known.is_verbatim and [path.resolve() for path in saved] == [known.sources[0].resolve()]
    if (known.sources or facts) and not is_in_place:
        content = _encoded(review_text([*facts, *waiting], review.version))
        for path in (path for path in saved if (path.name, path.read_bytes()) != (REVIEW, content)):
            old = path.read_bytes()
            check_closed([path])
            write_bytes(copy := folder / KEPT / f"review-{hashlib.sha256(old).hexdigest()[:8]}{path.suffix}", old)
            warnings.append(f"the earlier {path.name} is now {copy}, and {REVIEW} holds the review that this run used")
        write_bytes(folder / REVIEW, content)
        for path in (path for path in saved if not path.samefile(folder / REVIEW)):
            path.unlink()
    return replace(known, review=review), warnings


def _write_rows(path: Path, titles: str, rows: Sequence[tuple]) -> None:
    if rows:
        write_table(path, dict(zip(titles.split(), zip(*rows, strict=True), strict=True)))


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _paths(given: str | PathLike[str] | Sequence[str | PathLike[str]] | None) -> list[Path]:
    """A run folder stands for its review."""
    paths = []
    for name in filter(None, [given] if isinstance(given, str | PathLike) else given or ()):
        if not (path := Path(name).expanduser()).exists():
            raise InputError(f"review is {path}, which does not exist")
        if (path / "run.json").exists() and not saved_reviews(path):
            raise InputError(f"review is {path}, a run folder that holds no {REVIEW}")
        paths += _review_in(path) or [path]
    return paths


def _review_in(folder: Path) -> list[Path]:
    if len(found := saved_reviews(folder)) > 1:
        names = listed(path.name for path in found)
        raise InputError(f"{folder} holds several reviews ({names}); keep the newest, or set review=FILE")
    return found


def _with_lengths(review: Review, folder: Path) -> Review:
    """A row that gives no length is about its recording as the run in the table's folder, if any, read it."""
    if all(fact.file_seconds for fact in review.facts):
        return review
    try:
        seconds = {each.id: each.seconds for each in read_recordings(folder)}
    except InputError:
        return review
    facts = (replace(fact, file_seconds=fact.file_seconds or seconds.get(fact.file)) for fact in review.facts)
    return replace(review, facts=tuple(facts))


def _waiting_in(folder: Path) -> tuple[Fact, ...]:
    return read_review(folder / WAITING, {})[0].facts


def _sorted_out(facts: Iterable[Fact], recordings: Sequence[Recording]) -> tuple[list[Fact], list[Fact]]:
    """The facts that hold, each with its recording's id, and those whose recording is absent or has another length."""
    by_id = {each.id: each for each in recordings}
    names = Names({each.id: each.path for each in recordings})

    @cache
    def recording_of(name: str, seconds: float | None) -> str | None:
        ids = [id_ for id_ in names.candidates(name) if seconds is None or has_length(by_id[id_], seconds)]
        if len(ids) > 1:
            raise InputError(f"in the review, '{name}' could be any of {listed(ids)}; give the recording's whole id")
        return ids[0] if ids else None

    holding, waiting = [], []
    for fact in facts:
        if (id_ := recording_of(fact.file, fact.file_seconds)) is None:
            waiting.append(fact)
        else:
            holding.append(fact if id_ == fact.file else replace(fact, file=id_))
    return holding, waiting


def _format_1_terms(folder: Path) -> dict[str, NumberedTerms]:
    """The terms of the format 1 run in a folder, and of those that it has replaced or followed."""
    runs: dict[str, Iterable[tuple]] = {}
    for path in sorted(folder.glob(f"{KEPT}/run-*.tsv")):
        term, file, *times = read_columns(path, NUMBERED)
        runs[path.stem] = zip(map(int, term), map(from_text, file), *(map(float, each) for each in times), strict=True)
    if not (folder / LEXICON).exists():
        with suppress(InputError):  # no run, or one so damaged that no review can be read against it
            terms = read_terms(folder, recordings := read_recordings(folder))
            found, of = terms.fragments, [recordings[number] for number in terms.fragments.recording]
            columns = [each.id for each in of], found.onset.tolist(), found.offset.tolist(), [r.seconds for r in of]
            runs[run_name(terms)] = zip(terms.label.tolist(), *columns, strict=True)
    numbered: dict[str, dict[int, list[Fact]]] = {name: defaultdict(list) for name in runs}
    for name, rows in runs.items():
        for number, id_, onset, offset, seconds in rows:
            numbered[name][number].append(Fact(id_, onset, offset, file_seconds=seconds))
    return {name: dict(terms) for name, terms in numbered.items()}


def _word_tiers(path: Path, recordings: Sequence[Recording], tier: str | None, warnings: list[str]) -> Review:
    found = read_words(path, Names({each.id: each.path for each in recordings}), tier)
    labels = [(id_, each) for id_, labels in found.by_id.items() for each in labels]
    facts = [
        Fact(id_, round(each.onset, 3), round(each.offset, 3), nfc(" ".join(each.text.split())))
        for id_, each in labels
        if 0.001 < each.offset - each.onset <= LONGEST_WORD
    ]
    if not facts:
        raise InputError(f"{path} has no words for any of the recordings")
    warnings += [*found.warnings, *(f"the review leaves out {each.path}: {each.reason}" for each in found.skipped)]
    if found.strangers:
        warnings.append(f"{path} has words for recordings that are not in the run: {listed(found.strangers)}")
    if len(facts) < len(labels):
        warnings.append(f"{path} has {counted(len(labels) - len(facts), 'label')} too long or short for a word")
    return Review(tuple(facts))


def _word_files(path: Path, recordings: Sequence[Recording], warnings: list[str]) -> Review:
    """Recordings of one word each, named after it, or numbered within a folder that is."""
    from gpu_utd.corpus.audio import read_span

    paths, skipped = find_recordings(path)
    ids = {each.path.resolve(): each.id for each in recordings}
    facts, outside, faults = [], [], [f"{each.path} {each.reason}" for each in skipped]
    for name, file in paths.items():
        try:
            samples = read_span(file, 0.0, LONGEST_WORD + 1)
            if len(samples) > LONGEST_WORD * SAMPLE_RATE or (span := spoken_span(samples)) is None:
                raise InputError(f"{file} is silent, or too long for one word")
        except InputError as error:
            faults.append(str(error))
            continue
        stem = name.rpartition("/")[2]
        word = nfc(file.resolve().parent.name) if stem.isdigit() else TAKE.sub("", stem)
        if (id_ := ids.get(file.resolve())) is None:
            turn = Turn(
                round(max(span[0] - AROUND, 0.0), 2), round(min(span[1] + AROUND, len(samples) // 160 / 100), 2)
            )
            outside.append(Recording(id_ := f"{nfc(path.resolve().stem)}/{name}", file.resolve(), speech=(turn,)))
        facts.append(Fact(id_, *span, " ".join(word.split())))
    if not facts:
        raise InputError(
            faults[0] if faults else f"{path} holds no review, recordings of words, or ELAN or Praat files"
        )
    warnings += [f"the review leaves out a word: {fault}" for fault in faults]
    return Review(tuple(facts), tuple(outside))


def word_recordings(folder: Path) -> list[Recording]:
    """The recordings of single words that a run has read with its corpus."""
    if not (folder / WORD_FILES).exists():
        return []
    rows = zip(*read_columns(folder / WORD_FILES, "id path onset offset"), strict=True)
    return [
        Recording(from_text(id_), (folder / link).resolve(), speech=(Turn(float(onset), float(offset)),))
        for id_, link, onset, offset in rows
    ]


def spoken_span(samples: Samples) -> tuple[float, float] | None:
    """The word in a recording of one: its loudest burst of sound, without the room before it or a button's click."""
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)  # of 10 ms
    if len(frames) < 5 or not (power := frames.var(axis=1)).max() > 1e-9:
        return None
    decibels = 10 * np.log10(power / power.max() + 1e-12)
    loud = np.flatnonzero(decibels > np.clip(np.quantile(decibels, 0.1) + 6, -35, -20))
    bursts = np.split(loud, np.flatnonzero(np.diff(loud) > 25) + 1)  # a stop's closure is shorter than that
    word = max(bursts, key=lambda burst: np.sqrt(power[burst]).sum())
    return int(word[0]) / 100, (int(word[-1]) + 1) / 100
