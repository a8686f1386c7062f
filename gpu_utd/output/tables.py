"""The tab-separated tables of a run folder, written and read back."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_utd.errors import InputError, listed
from gpu_utd.output.naming import Naming, likeliest
from gpu_utd.records import Classes, Floats, Fragments, Gloss, Pairs, Recording, Terms
from gpu_utd.runtime.files import whole_text_file

LEXICON = "lexicon.tsv"  # which the first release did not write
BLOCK = 16_384  # rows that are held as text at once
FORMULA = re.compile(r"'*[=+\-@\t\r]")


def row_blocks(rows: int) -> list[slice]:
    """At least one block, so that an empty table has its header."""
    return [slice(start, start + BLOCK) for start in range(0, max(rows, 1), BLOCK)]


def texts_of(values: NDArray, text: Callable[[Any], str]) -> list[str]:
    """`text` of each value. Times and ids repeat, so it is called once for each distinct one."""
    distinct, index = np.unique(values, return_inverse=True)
    return np.array(list(map(text, distinct.tolist())), dtype=object)[index].tolist()


def decimals(values: Floats | Sequence[float], places: int = 3) -> list[str]:
    return texts_of(np.asarray(values), f"%.{places}f".__mod__)


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running users' text as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`. An apostrophe that guards no formula is the user's own, as in `'a`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_table(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Columns of users' text must have been through `as_text`."""
    texts = {title: ["" if cell is None else str(cell) for cell in column] for title, column in columns.items()}
    _write_blocks(path, [texts])


def _write_blocks(path: Path, blocks: Iterable[dict[str, list[str]]]) -> None:
    with whole_text_file(path) as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        for number, columns in enumerate(blocks):
            if not number:
                writer.writerow(columns)
            lines = zip(*columns.values(), strict=True)
            if any(mark in text for text in map("".join, columns.values()) for mark in '\t\r\n"'):
                writer.writerows(lines)
            else:  # with nothing to quote, this is several times faster
                file.write("\n".join([*map("\t".join, lines), ""]))


def fragment_columns(fragments: Fragments, suffix: str = "") -> dict[str, list[str]]:
    return {
        f"file{suffix}": texts_of(fragments.recording, lambda number: as_text(fragments.ids[number])),
        f"onset{suffix}": decimals(fragments.onset),
        f"offset{suffix}": decimals(fragments.offset),
    }


def write_pairs(path: Path, pairs: Pairs) -> None:
    def columns(rows: slice) -> dict[str, list[str]]:
        sides = fragment_columns(pairs.first[rows], "1") | fragment_columns(pairs.second[rows], "2")
        return sides | {"score": decimals(pairs.score[rows], 5)}

    _write_blocks(path, map(columns, row_blocks(len(pairs))))


def write_words(path: Path, words: Classes) -> None:
    _write_blocks(path, (_class_columns(words, rows) for rows in row_blocks(len(words.label))))


def write_terms(path: Path, terms: Terms) -> None:
    speakers = {name: as_text(name or "") for name in set(terms.speaker)}

    def columns(rows: slice) -> dict[str, list[str]]:
        speaker = [speakers[name] for name in terms.speaker[rows]]
        return _class_columns(terms, rows) | {"speaker": speaker, "score": decimals(terms.score[rows], 5)}

    _write_blocks(path, map(columns, row_blocks(len(terms.label))))


def _class_columns(classes: Classes, rows: slice) -> dict[str, list[str]]:
    return {"term": texts_of(classes.label[rows], str), **fragment_columns(classes.fragments[rows])}


def write_lexicon(path: Path, terms: Terms, glosses: Sequence[Gloss], naming: Naming) -> None:
    """A gloss is the review's, or else the likeliest guess."""
    numbers, term, counts = np.unique(terms.label, return_inverse=True, return_counts=True)
    speakers = Counter(label for label, name in set(zip(terms.label.tolist(), terms.speaker, strict=True)) if name)
    guesses, names = likeliest(glosses), {number: naming.names.get(number, "") for number in numbers.tolist()}
    columns: dict[str, Iterable[object]] = {
        "term": names,
        "transcription": map(as_text, names.values()),
        "gloss": [as_text(naming.glosses.get(name) or guesses.get(number, "")) for number, name in names.items()],
        "occurrences": counts,
        "speakers": [speakers[number] for number in names],
        "seconds": decimals(np.bincount(term, terms.fragments.offset - terms.fragments.onset).tolist()),
    }
    write_table(path, columns)


def write_glosses(path: Path, glosses: Sequence[Gloss]) -> None:
    def columns(rows: slice) -> dict[str, list[str]]:
        return {
            "term": [str(each.term) for each in glosses[rows]],
            "gloss": [as_text(each.gloss) for each in glosses[rows]],
            "probability": decimals([each.probability for each in glosses[rows]], 4),
        }

    _write_blocks(path, map(columns, row_blocks(len(glosses))))


def write_recordings(path: Path, recordings: Sequence[Recording]) -> None:
    columns = {
        "id": [as_text(recording.id) for recording in recordings],
        "path": [str(recording.path.absolute()) for recording in recordings],
        "seconds": decimals([recording.seconds or 0.0 for recording in recordings]),
        "speech_seconds": decimals([recording.speech_seconds for recording in recordings]),
        "speaker": [as_text("|".join(_speakers(recording))) for recording in recordings],
    }
    write_table(path, columns)


def _speakers(recording: Recording) -> list[str]:
    names = [turn.speaker or recording.speaker for turn in recording.speech or ()] or [recording.speaker]
    return [name for name in dict.fromkeys(names) if name]


def read_recordings(folder: Path) -> tuple[Recording, ...]:
    """recordings.tsv, which holds neither turns nor translations. A recording with several speakers is given none."""
    with as_written_by_run(path := folder / "recordings.tsv"):
        return tuple(
            Recording(from_text(id_), _path(audio), None if "|" in who else from_text(who) or None, seconds=float(end))
            for id_, audio, end, who in zip(*read_columns(path, "id path seconds speaker"), strict=True)
        )


def read_terms(folder: Path, recordings: Sequence[Recording]) -> Terms:
    """terms.tsv. Its fragments number the recordings in the order given."""
    with as_written_by_run(path := folder / "terms.tsv"):
        *columns, speaker, score = read_columns(path, "term file onset offset speaker score")
        found, speakers = _classes(path, recordings, *columns), tuple(from_text(cell) or None for cell in speaker)
        return Terms(found.fragments, found.label, speakers, np.array(score, np.float64))


def read_words(folder: Path, recordings: Sequence[Recording]) -> Classes | None:
    with as_written_by_run(path := folder / "words.tsv"):
        return _classes(path, recordings, *read_columns(path, "term file onset offset")) if path.exists() else None


def _classes(path: Path, recordings: Sequence[Recording], *columns: list[str]) -> Classes:
    term, file, onset, offset = columns
    numbers, names = {each.id: number for number, each in enumerate(recordings)}, [from_text(cell) for cell in file]
    if strangers := sorted(set(names) - numbers.keys()):
        raise InputError(f"{path} names recordings that are not in recordings.tsv: {listed(strangers)}")
    recording = np.array([numbers[name] for name in names], np.int64)
    fragments = Fragments(tuple(numbers), recording, np.array(onset, np.float64), np.array(offset, np.float64))
    return Classes(fragments, np.array(term, np.int64))


def read_glosses(folder: Path) -> tuple[Gloss, ...]:
    """glosses.tsv, or none for a run without translations."""
    if not (path := folder / "glosses.tsv").exists():
        return ()
    with as_written_by_run(path):
        rows = zip(*read_columns(path, "term gloss probability"), strict=True)
        return tuple(Gloss(int(term), from_text(gloss), float(probability)) for term, gloss, probability in rows)


def _path(cell: str) -> Path:
    """Undo `files.UNDECODED`."""
    return Path(re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), cell))


def read_columns(path: Path, titles: str) -> list[list[str]]:
    with as_written_by_run(path), path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = filter(None, csv.reader(file, delimiter="\t"))
        if missing := [title for title in titles.split() if title not in header]:
            raise ValueError(f"no tab-separated column {listed(missing)}")
        return [[row[column] for row in rows] for column in map(header.index, titles.split())]


@contextmanager
def as_written_by_run(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, OverflowError, csv.Error) as error:
        raise InputError(f"{path} is not as the run wrote it ({error}); restore it, or run again") from error
