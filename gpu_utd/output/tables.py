"""The tab-separated tables of a run folder."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gpu_utd.output.cells import decimals, row_blocks, texts_of
from gpu_utd.records import Classes, Fragments, Gloss, Pairs, Recording, Terms
from gpu_utd.runtime.files import whole_text_file

FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running users' text as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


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
