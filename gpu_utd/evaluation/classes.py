"""Reading what a system found, ours or another: a ZeroSpeech class file, a table of terms or a table of pairs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from urllib.parse import unquote
from warnings import warn

import numpy as np

from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.tables import DELIMITERS, Table, read_text, split_rows
from gpu_utd.errors import InputError, UtdWarning, counted, listed
from gpu_utd.evaluation.arrays import number_items
from gpu_utd.evaluation.transcription import renumbered
from gpu_utd.output.classes import HEADING, encode_id
from gpu_utd.output.tables import from_text
from gpu_utd.records import Classes, Fragments, Gold, Pairs

SPAN = ("file", "onset", "offset")
PAIR_TITLES = tuple(f"{title}{side}" for side in "12" for title in SPAN)
TERM_TITLES = ("term", *SPAN)
HEAD = 4096  # characters in which a table's header must lie


def read_found(path: Path) -> Classes | Pairs:
    """A table is told from a class file by the titles of its columns."""
    text = read_text(path)
    for delimiter in DELIMITERS:
        for line, cells in split_rows(text[:HEAD], delimiter):
            titles = [re.sub(r"[\s_]", "", cell).lower() for cell in cells]
            if {*titles} >= {*PAIR_TITLES} or {*titles} >= {*TERM_TITLES}:
                rows = [row for row in split_rows(text, delimiter) if row[0] > line and row[1] != cells]
                table = _table(path, titles, rows)
                return _pairs(table) if PAIR_TITLES[0] in titles else _terms(table)
    return _classes(path, text)


def _table(path: Path, titles: list[str], rows: list[tuple[int, list[str]]]) -> Table:
    width = max(column for column, title in enumerate(titles) if title in (*PAIR_TITLES, *TERM_TITLES, "score")) + 1
    for line, cells in rows:
        if len(cells) < width or "".join(cells[len(titles) :]).strip():
            raise InputError(f"{path}, line {line}: {counted(len(cells), 'cell')} where {len(titles)} belong")
    columns = {title: [cells[column].strip() for _, cells in rows] for column, title in enumerate(titles[:width])}
    table = Table(path, [line for line, _ in rows], columns, {})
    for title in ("term", "file", "file1", "file2"):
        if "" in columns.get(title, ()):
            raise table.error(columns[title].index(""), f"the row has no {title}")
    return table


def _fragments(table: Table, sides: Sequence[str] = ("",)) -> list[Fragments]:
    names, written = number_items([name for side in sides for name in table.columns[f"file{side}"]])
    ids, index = number_items([nfc(from_text(name)) for name in names])
    spans = (replace(table, columns={title: table.columns[title + side] for title in SPAN}).spans() for side in sides)
    recordings = np.split(index[written], len(sides))
    return [Fragments(tuple(ids), recording, *span) for recording, span in zip(recordings, spans, strict=True)]


def _terms(table: Table) -> Classes:
    """Numbered terms are in the order of their numbers, and named ones in the table's."""
    names, label = number_items(table.columns["term"])
    if all(name.isdecimal() for name in names):
        label = np.unique([int(name) for name in names], return_inverse=True)[1][label]
    return Classes(_fragments(table)[0], label)


def _pairs(table: Table) -> Pairs:
    """Pairs are ranked by their score, highest first, or else by their place in the table."""
    score = -np.arange(len(table.lines), dtype=np.float64)
    for row, cell in enumerate(table.columns.get("score", ())):
        try:
            score[row] = float(cell.replace(",", "."))
        except ValueError:
            score[row] = inf
    for row in np.flatnonzero(~np.isfinite(score)).tolist():
        raise table.error(row, f"the score is '{table.columns['score'][row]}'; it must be a number")
    if np.any(np.diff(score) > 0):
        warn(f"{table.path} is not in order; its highest scores are taken for the best", UtdWarning, stacklevel=2)
    first, second = _fragments(table, "12")
    return Pairs(first, second, score)[np.argsort(-score, kind="stable")]


def read_classes(path: Path) -> Classes:
    """The classes of a class file, labelled 0, 1, 2, ... in its order."""
    return _classes(path, read_text(path))


def _classes(path: Path, text: str) -> Classes:
    headings: dict[str, int] = {}
    written: dict[str, int] = {}
    recordings: list[int] = []
    onsets, offsets, starts = [], [], []
    for number, fields in enumerate(map(str.split, text.split("\n")), start=1):
        if not fields:
            continue
        if fields[0] == HEADING and len(fields) > 1:
            if (earlier := headings.setdefault(fields[1], number)) != number:
                raise InputError(f"{path}, line {number}: class {fields[1]} was already given on line {earlier}")
            starts.append(len(recordings))
            continue
        try:
            name, start, end = fields
            onset, offset = float(start), float(end)
        except ValueError:
            found = " ".join(fields)[:120]
            tables = f", or the titles `{' '.join(PAIR_TITLES)}` or `{' '.join(TERM_TITLES)}`" * (not starts)
            problem = f"expected `Class N` or `file onset offset`{tables}: {found!r}"
            raise InputError(f"{path}, line {number}: {problem}") from None
        if not -inf < onset < offset < inf:
            raise InputError(f"{path}, line {number}: {start} to {end} is not a span of time")
        if not starts:
            raise InputError(f"{path}, line {number}: a fragment comes before the first `Class N` line")
        recordings.append(written.setdefault(name, len(written)))
        onsets.append(onset)
        offsets.append(offset)

    ids, index = number_items([nfc(_decode_id(name)) for name in written])
    fragments = Fragments(tuple(ids), index[recordings], np.array(onsets), np.array(offsets))
    return Classes(fragments, np.arange(len(starts)).repeat(np.diff([*starts, len(recordings)])))


def _decode_id(field: str) -> str:
    """Undo `encode_id`. A % that it cannot have written is another tool's, and stays."""
    name = unquote(field)
    return name if encode_id(name) == field else field


def check_ids(gold: Gold, names: Sequence[str], source: Path | str) -> tuple[str, ...]:
    """A warning if some recordings named in `source` have no gold, and an error if none has."""
    ids = gold.phones.spans.ids
    named = Fragments(tuple(names), np.arange(len(names)), np.zeros(len(names)), np.zeros(len(names)))
    missing = [named.ids[index] for index in named.recording[renumbered(named, ids).recording == len(ids)]]
    if not missing:
        return ()
    if len(missing) == len(named):
        raise InputError(
            f"no recording in {source} has gold phones: it names {listed(missing, 3)}, "
            f"and the gold names {listed(ids, 3)}"
        )
    return (f"{source} names {counted(len(missing), 'recording')} with no gold, left unscored: {listed(missing)}",)
