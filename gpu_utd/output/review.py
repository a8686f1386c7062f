"""review.tsv: facts about recordings, as the report saves them and as a spreadsheet saves them again.

page/table.js reads the same tables by the same rules.
"""

import csv
import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.tables import DELIMITERS, parse_time, read_text, split_rows
from gpu_utd.errors import InputError
from gpu_utd.output.tables import as_text, fragment_columns, from_text, texts_of
from gpu_utd.records import Fact, Review, Terms

REVIEW = "review.tsv"
COLUMNS = ("file", "onset", "offset", "transcription", "verdict", "gloss", "heard", "alone", "file_seconds", "version")
FORMAT_1_COLUMNS = ("run", "term", "transcription", "rejected")  # `rejected` counts a term's occurrences from 1
_OTHER_TITLES = {
    "file": "recording filename file_name audio fichier archivo",
    "onset": "start begin start_time begin_time tmin début debut inicio",
    "offset": "end stop end_time tmax fin",
    "transcription": "word label text form mot palabra",
    "gloss": "meaning glose",
}
TITLES = {column: column for column in (*COLUMNS, *FORMAT_1_COLUMNS)} | {
    title: column for column, titles in _OTHER_TITLES.items() for title in titles.split()
}
ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
LOST = {"transcription": "?", "gloss": "??", "file": "??"}  # what a spreadsheet leaves of letters that it cannot save
LONGEST_WORD = 10.0  # seconds
WHOLE = re.compile(r"\+?(\d{1,9}|\d{1,3}(?:[,.'’\s]\d{3}){1,2})(?:[.,]0{1,2})?")  # 1234, 1,234 or 1234.00

Row = defaultdict[str, str]  # cells by column; `where` names the file and line
NumberedTerms = Mapping[int, Sequence[Fact]]  # a format 1 run's occurrences, by term


def review_text(facts: Iterable[Fact], version: str = "") -> str:
    """Without the byte-order mark, Excel would not read the table as UTF-8."""
    writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
    writer.writerow(COLUMNS)
    for fact in facts:
        verdict, heard, alone = ("yes" if answer else "no" for answer in (fact.verdict, fact.heard, fact.alone))
        onset, offset, seconds = ("" if t is None else f"{t:.3f}" for t in (fact.onset, fact.offset, fact.file_seconds))
        file, transcription, gloss = map(as_text, (fact.file, fact.transcription, fact.gloss))
        writer.writerow((file, onset, offset, transcription, verdict, gloss, heard, alone, seconds, version))
    return "\ufeff" + text.getvalue()


def read_review(path: Path, earlier: Mapping[str, NumberedTerms]) -> tuple[Review, bool]:
    """The review, and whether it had format 1, whose term numbers mean those of one of the `earlier` runs."""
    rows = _rows(path)
    if not _is_unicode(path.read_bytes()):
        for row, cell in ((row, row[column]) for row in rows for column, sign in LOST.items() if sign in row[column]):
            raise InputError(f"{row['where']}: '{cell}' has probably lost letters; save the original as CSV UTF-8")
    numbered = [row for row in rows if "term" in row and "rejected" in row]
    facts = [*_migrated(numbered, earlier), *_facts(row for row in rows if "rejected" not in row)]
    versions = {row["version"] for row in rows} - {""}
    return Review(tuple(dict.fromkeys(facts)), version=versions.pop() if len(versions) == 1 else ""), bool(numbered)


def _is_unicode(content: bytes) -> bool:
    """Whether a file shows that its encoding holds every letter. In any other, a spreadsheet writes ? for IPA."""
    is_utf8 = content.decode(errors="ignore").encode() == content
    return content.startswith((b"\xff\xfe", b"\xfe\xff")) or (is_utf8 and not content.isascii())


def _rows(path: Path) -> list[Row]:
    """The rows under each header, at the delimiter that makes sense of the most."""
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows, columns, has_header = [], dict(zip(COLUMNS[:5], range(5), strict=True)), False
        width = len(columns)
        for line, cells in split_rows(text, delimiter):
            cells = [" ".join(cell.split()) for cell in cells]
            if header := _header(cells):
                if not header.keys() & {"transcription", "verdict"}:
                    raise InputError(f"{path}, line {line}: no column has the title 'transcription'")
                columns, width, has_header = header, len(cells), True
                continue
            row = Row(str, {title: cells[at] if at < len(cells) else "" for title, at in columns.items()})
            row["where"] = f"{path}, line {line}"
            if _times(row) or has_header:
                rows.append(row)
                if any(cells[width:]) and (_times(row) or row["run"].startswith("run-")):
                    raise InputError(f"{row['where']}: more cells than titles; quote any that hold the delimiter")
        if rows or has_header:
            return rows
    raise InputError(f"{path} is no review: no row has the titles file, onset, offset and transcription")


def _header(cells: Sequence[str]) -> dict[str, int] | None:
    """The place of each column, if the row is a header. A column's own title wins over any other."""
    titles = [nfc(cell).lower().removesuffix(" (s)").replace(" ", "_") for cell in cells]
    columns = {TITLES[title]: titles.index(title) for title in reversed(TITLES) if title in titles}
    if columns.keys() >= set(FORMAT_1_COLUMNS):
        return {title: columns[title] for title in FORMAT_1_COLUMNS}
    return (
        {title: columns[title] for title in COLUMNS if title in columns} if columns.keys() >= {*COLUMNS[:3]} else None
    )


def _times(row: Row) -> tuple[float, float] | None:
    onset, offset = parse_time(row["onset"]), parse_time(row["offset"])
    return None if onset is None or offset is None else (round(onset, 3), round(offset, 3))


def _answer(row: Row, column: str, default: bool) -> bool:
    if row[column] and row[column].lower() not in ANSWERS:
        raise InputError(f"{row['where']}: {column} is '{row[column]}'; it must be yes, no or empty")
    return ANSWERS.get(row[column].lower(), default)


def _text(cell: str) -> str:
    return nfc(from_text(cell))


def _facts(rows: Iterable[Row]) -> Iterator[Fact]:
    named: dict[tuple, str] = {}
    for row in rows:
        where, text, times = row["where"], _text(row["transcription"]), _times(row)
        said = [row[column] for column in ("transcription", "verdict", "heard")]
        is_total = not re.search(r"[^\d\s.,]", "".join(said)) and (not row["file"] or "total" in row["file"].lower())
        if is_total or not any(said) or not re.search(r"\d", row["onset"] + row["offset"]):
            continue  # a note, or a sum
        if not times or not 0 <= times[0] < times[1]:
            raise InputError(f"{where}: '{row['onset']}' to '{row['offset']}' must be rising times in seconds")
        if not row["file"]:
            raise InputError(f"{where}: the row names no recording")
        # Where the decimal mark is a comma, a spreadsheet may take 1.250 for 1250.
        if times[1] - times[0] > LONGEST_WORD and (text or (times[1] >= 1000 and times[1] % 1 == 0)):
            raise InputError(f"{where}: no word lasts from {row['onset']} to {row['offset']}; are these seconds?")
        answers = _answer(row, "verdict", True), _answer(row, "heard", True), _answer(row, "alone", False)
        fact = Fact(_text(row["file"]), *times, text, *answers, _text(row["gloss"]), parse_time(row["file_seconds"]))
        if fact.verdict and text and (above := named.setdefault((fact.file, times), text)) != text:
            raise InputError(f"{where}: this stretch is '{text}' here and '{above}' above; keep one")
        yield fact


def run_name(terms: Terms) -> str:
    """The name by which a format 1 review, and a format 1 report's work in a browser, know their terms."""
    columns = [texts_of(terms.label, str), *fragment_columns(terms.fragments).values()]
    text = "\n".join("\t".join(column) for column in columns)
    return "run-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def _migrated(rows: Sequence[Row], earlier: Mapping[str, NumberedTerms]) -> Iterator[Fact]:
    """Facts for each occurrence of the terms that format 1 rows name, and for those that they reject."""
    run = next((row["run"].lower() for row in rows if row["run"].lower().startswith("run-")), "no run named")
    names: dict[tuple[str, int], str] = {}
    rejected: dict[tuple[str, int], set[int]] = defaultdict(set)
    for row in rows:
        where, text, place = row["where"], _text(row["transcription"]), row["rejected"]
        if row["run"].lower().startswith("run-"):
            run = row["run"].lower()
        elif row["run"] or not row["term"]:
            continue  # a note, or a sum. A row that someone added may name no run.
        if not (text or place):
            continue
        if run not in earlier:
            raise InputError(
                f"{where}: this review numbers the terms of another run ({run}); "
                "put it in the folder of that run, and name it there with review="
            )
        if (term := _whole(row["term"])) not in earlier[run]:
            raise InputError(f"{where}: the run has no term '{row['term']}'")
        if text and (above := names.setdefault((run, term), text)) != text:
            raise InputError(f"{where}: term {term} is '{text}' here and '{above}' above; keep one")
        if place and not 1 <= _whole(place) <= (most := len(earlier[run][term])):
            raise InputError(f"{where}: rejected is '{place}'; it must be an occurrence of term {term}, 1 to {most}")
        rejected[run, term] |= {_whole(place)} if place else set()
    for (run, term), places in rejected.items():
        name, is_first = names.get((run, term), ""), True  # the first that is kept was played when the term was chosen
        for number, fact in enumerate(earlier[run][term], 1):
            if number in places:
                yield replace(fact, transcription=name, verdict=False)
            elif name:
                yield replace(fact, transcription=name, heard=is_first)
                is_first = False


def _whole(cell: str) -> int:
    """A whole number in any of a spreadsheet's formats, or -1."""
    match = WHOLE.fullmatch(cell.removeprefix("'"))
    return int(re.sub(r"\D", "", match[1])) if match else -1
