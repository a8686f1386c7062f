"""The table of transcriptions and rejections that the report saves, also after a spreadsheet has saved it again."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.tables import DELIMITERS, read_text, split_rows
from gpu_utd.errors import InputError, listed
from gpu_utd.output.report.identity import REVIEW, REVIEW_COLUMNS, run_name
from gpu_utd.output.stored import from_text
from gpu_utd.records import Terms

_SAVED_AS = re.compile(rf"{REVIEW}(?![a-z]).*\.(tsv|csv|txt|xlsx?|ods|numbers)", re.IGNORECASE)
_WHOLE = re.compile(r"\+?(\d{1,9}|\d{1,3}(?:[,.'’\s]\d{3}){1,2})(?:[.,]0{1,2})?")  # 1234, 1,234 or 1234.00


@dataclass(frozen=True)
class Review:
    transcriptions: dict[int, str] = field(default_factory=dict)  # by term
    rejected: frozenset[int] = frozenset()  # rows of the terms


def find_review(folder: Path) -> Path | None:
    """The run folder's review, under any name that a browser or spreadsheet gives it, such as `review (1).tsv`."""
    found = sorted(path for path in folder.iterdir() if _SAVED_AS.fullmatch(path.name))
    if len(found) > 1:
        raise InputError(f"{folder} holds several reviews ({listed(path.name for path in found)}); set review=FILE")
    return found[0] if found else None


def read_review(path: Path, terms: Terms) -> Review:
    rows, run = _rows(path), run_name(terms)
    named = {cells[0].lower() for _, cells in rows if cells[0].lower().startswith("run-")}  # added rows may name none
    if rows and named != {run}:
        raise InputError(
            f"{path} was made for other terms than this run's ({listed(sorted(named)) or 'no run named'}, not {run}); "
            "move it away, or set review= to the one saved from this run's report"
        )
    occurrences = defaultdict(list)
    for row, term in enumerate(terms.label.tolist()):
        occurrences[term].append(row)
    transcriptions: dict[int, str] = {}
    rejected = set()
    for line, (_, number, text, place) in rows:
        where = f"{path}, line {line}"
        if not (text or place):
            continue
        if (term := _whole(number)) not in occurrences:
            raise InputError(f"{where}: this run has no term '{number}'")
        if text and transcriptions.setdefault(term, text := nfc(from_text(text))) != text:
            raise InputError(f"{where}: term {term} is '{text}' here and '{transcriptions[term]}' above; keep one")
        if place:
            most = len(occurrences[term])
            if not 1 <= _whole(place) <= most:
                raise InputError(
                    f"{where}: rejected is '{place}'; it must be an occurrence of term {term}, 1 to {most}"
                )
            rejected.add(occurrences[term][_whole(place) - 1])
    return Review(transcriptions, frozenset(rejected))


def _whole(cell: str) -> int:
    """A whole number in any of a spreadsheet's formats, or -1."""
    match = _WHOLE.fullmatch(cell.removeprefix("'"))
    return int(re.sub(r"\D", "", match[1])) if match else -1


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """The line number and the cells under REVIEW_COLUMNS of each row below the header."""
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows = split_rows(text, delimiter)
        for start, (_, header) in enumerate(rows, 1):
            titles = [title.strip().casefold() for title in header]
            if set(REVIEW_COLUMNS) <= set(titles):
                places = [titles.index(title) for title in REVIEW_COLUMNS]
                body = [(line, cells + [""] * len(titles)) for line, cells in rows[start:] if cells != header]
                for line in (line for line, cells in body if "".join(cells[len(titles) :]).strip()):
                    raise InputError(f"{path}, line {line}: more cells than titles; quote any that hold the delimiter")
                return [(line, [" ".join(cells[place].split()) for place in places]) for line, cells in body]
    raise InputError(f"{path} is no review: no row has the titles {listed(REVIEW_COLUMNS)}")
