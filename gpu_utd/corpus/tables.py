"""The one table reader: speech segments, speakers, translations and gold all go through it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from gpu_utd.errors import InputError, listed
from gpu_utd.records import Floats

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
BLOCK = 1 << 17  # characters that are split at once


# A header names a role by one of these words. Where several columns do, the earlier word wins.
_WORDS = {
    "id": "recording file filename fichier archivo arquivo datei audio wav path f fid rec enregistrement id "
    "utterance utt item name",
    "onset": "onset start begin beginning starttime tmin xmin from debut inicio anfang beginn",
    "offset": "offset end stop endtime tmax xmax to fin fim ende",
    "duration": "duration dur length duree duracion dauer",
    "speaker": "speaker spk spkr participant talker locuteur hablante falante sprecher",
    "translation": "translation traduction traduccion traducao ubersetzung gloss meaning text",
    "label": "label phone phoneme word text",
}
_MILLISECONDS = {"ms", "msec", "millis", "milliseconds"}
_FILLERS = _MILLISECONDS | {"id", "name", "time", "s", "ss", "hh", "mm", "sec", "secs", "seconds", "in", "free"}
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:s|secs?|seconds)?")
TIMES = ("onset", "offset", "duration")


FREE_TEXT = ("translation", "label", "speaker")
# Rows that hold no data: comments, Audacity's frequency ranges, and RTTM's lines other than turns.
_ASIDES = re.compile(
    r"^(?:#[ #]|;; |\\\t|(?:SPKR-INFO|NON-LEX|NON-SPEECH|LEXEME|NOSCORE|SEGMENT) .*<NA>).*", re.MULTILINE
)


def read_text(path: Path) -> str:
    """A file's text, with every line ending in a newline."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook; save the sheet as CSV and name that file")
    try:
        match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    text = str(match).replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def _quoted_rows(text: str, delimiter: str, quoting: bool) -> Iterator[tuple[int, list[str]]]:
    mode = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=mode, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
    return ((reader.line_num, cells) for cells in reader)


def split_rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The line number and cells of each row that holds something."""
    if delimiter == SPACES and not text.startswith('"') and '\n"' not in text:
        return [row for row in enumerate(map(str.split, text.split("\n")), 1) if row[1]]
    try:
        rows = list(_quoted_rows(text, delimiter, quoting=True))
    except csv.Error:  # no spreadsheet wrote these quotation marks, so they are part of the text
        rows = list(_quoted_rows(text, delimiter, quoting=False))
    return [(line, cells) for line, cells in rows if "".join(cells).strip()]


def split_columns(text: str, width: int) -> list[list[str]] | None:
    """The columns of a text with `width` bare words on every line, else None. Several times faster than rows."""
    if '"' in text:
        return None
    columns: list[list[str]] = [[] for _ in range(width)]
    seen: dict[str, str] = {}  # ids, times and labels repeat, and one copy of each will do
    start = 0
    while lines := text[start : text.find("\n", start + BLOCK) + 1 or None]:
        words = lines.replace("\n", " \0 ").split()
        ends = words[width :: width + 1]
        if len(words) != lines.count("\n") * (width + 1) or ends.count("\0") != len(ends):
            return None
        for number, column in enumerate(columns):
            cells = words[number :: width + 1]
            column += map(seen.setdefault, cells, cells)
        start += len(lines)
    return columns


def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return re.findall(r"[a-z]+|\d+", unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode().lower())


def header_roles(cells: Sequence[str], roles: Collection[str]) -> dict[str, int]:
    """The column of each role that a row names, if it is a header."""
    meant = [set(_words(re.sub(r"\(.*\)", "", cell))) for cell in cells]
    titles = [(column, title) for column, title in enumerate(meant) if len(title - _FILLERS) <= 1]
    found: dict[str, int] = {}
    for role in (role for role in _WORDS if role in roles):
        for word in _WORDS[role].split():
            for column, title in titles:
                if word in title and title <= _FILLERS | {word} and column not in found.values():
                    found.setdefault(role, column)
    return found


def seconds_per_unit(title: str) -> float:
    """0.001 for `start (ms)`, and 1 for `start` or ELAN's `Begin Time - ss.msec`."""
    words = set(_words(title))
    return 0.001 if words & _MILLISECONDS and "ss" not in words else 1.0


def parse_time(cell: str) -> float | None:
    """Seconds from `1.5`, `1,5`, `1.5 s`, `1,001.5` or `0:01:02.5`; None for anything else."""
    text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell).lower()).replace("−", "-")
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.rindex), "")
    if not (match := _CLOCK.fullmatch(text.replace(",", "."))):
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


Known = Callable[[str], object]  # whether a name means a recording
IGNORED = "-"
RTTM = {"id": 1, "onset": 3, "duration": 4, "speaker": 7, IGNORED: 8}


@dataclass(frozen=True)
class Form:
    """What a table should hold."""

    orders: tuple[str, ...]  # the roles of the columns where there is no header, such as "id onset offset"
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # roles that only a header can give


@dataclass(frozen=True)
class Shape:
    delimiter: str
    columns: dict[str, int]
    header_line: int = 0
    titles: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.titles) or max(self.columns.values()) + 1

    def join_id(self, cells: list[str], known: Known) -> list[str]:
        """Put together an id with spaces in it, in a table that is itself split at spaces."""
        if self.delimiter == SPACES and self.columns.get("id") == 0:
            for words in range(min(len(cells) - self.width + 1, 12), 1, -1):
                if known(name := " ".join(cells[:words])):
                    return [name, *cells[words:]]
        return cells

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row has times where this shape has them, or else a cell for each column."""
        needed = [role for role in self.columns if role in TIMES] or list(self.columns)
        if any(self.columns[role] >= len(cells) for role in needed):
            return False
        return all(parse_time(cells[self.columns[role]]) is not None for role in needed if role in TIMES)

    def names_recording(self, cells: Sequence[str], known: Known) -> bool:
        column = self.columns.get("id", len(cells))
        return column < len(cells) and bool(known(cells[column].strip()))

    def is_data(self, cells: Sequence[str], known: Known) -> bool:
        """Whether a row is meant as data, even if it is mistyped, and so is no title."""
        times = [cells[at] for role, at in self.columns.items() if role in TIMES and at < len(cells)]
        return (
            self.fits(cells) or self.names_recording(cells, known) or any(re.match(r"\s*\d+[.,]\d", t) for t in times)
        )


def _shapes(delimiter: str, rows: list[tuple[int, list[str]]], form: Form, known: Known) -> Iterator[Shape]:
    """The shape that a header gives, or else one for each order of columns."""
    if "onset" in form.required and any(cells[0] == "SPEAKER" and "<NA>" in cells for _, cells in rows):
        yield Shape(delimiter, RTTM)
        return
    roles = {*" ".join(form.orders).split(), *form.optional}
    for line, cells in rows:
        columns = header_roles(cells, roles)
        if len(columns) < 2 and len(list(filter(None, cells))) > 1 and any(known(cell.strip()) for cell in cells):
            break
        if any(parse_time(cell) is not None for cell in cells):
            continue
        titles = tuple(cell.strip() for cell in cells)
        spare = [column for column, title in enumerate(titles) if title and column not in columns.values()]
        if len(columns) > 1 or (columns and spare and (delimiter != SPACES or len(cells) == 2)):
            if "id" not in columns:  # its title may be anything, or nothing
                below = [row for number, row in rows if number > line]
                for column in (column for column in range(len(titles)) if column not in columns.values()):
                    if any(known(row[column].strip()) for row in below if column < len(row)):
                        columns.setdefault("id", column)
                if "id" in form.required and spare:
                    columns.setdefault("id", spare[0])
            yield Shape(delimiter, columns, line, titles)
            if len(columns) > 1 and (columns.keys() & set(TIMES) or columns.keys() >= set(form.required)):
                return
    for order in form.orders:
        yield Shape(delimiter, {role: column for column, role in enumerate(order.split()) if role != IGNORED})


def find_shape(text: str, form: Form, known: Known) -> Shape:
    """The shape under which the most rows name a recording and have their times in place."""
    head = "".join(line[0] for line in islice(re.finditer(r"\n*.+\n", text), 60))
    best: tuple[tuple[int, ...], Shape] | None = None
    for delimiter in DELIMITERS:
        rows = split_rows(head, delimiter)
        for shape in _shapes(delimiter, rows, form, known):
            body = [shape.join_id(cells, known) for line, cells in rows if line > shape.header_line]
            fitting = [cells for cells in body if shape.fits(cells) and len(cells) > 1]
            named = sum(shape.names_recording(cells, known) for cells in body if len(cells) > 1)
            # A few mistyped times must not turn the others into text, nor a few numbers a text into times.
            timed = len(fitting) if "onset" in shape.columns else 0
            if "onset" in shape.columns and "onset" not in form.required and 2 * timed < named:
                timed = -1
            exact = sum(len(cells) == shape.width for cells in fitting)
            nameless = bool(fitting) and "id" not in shape.columns  # the file's name gives the recording
            score = (named, nameless, timed, len(shape.columns) * bool(shape.titles), bool(shape.titles), exact)
            if best is None or score > best[0]:
                best = score, shape
    assert best is not None
    return best[1]


@dataclass(frozen=True)
class Table:
    """Columns of text by role, with the line that each row came from."""

    path: Path
    lines: Sequence[int]
    columns: dict[str, list[str]]
    titles: dict[str, str]

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def seconds(self, role: str) -> Floats:
        cells = self.columns[role]
        try:
            times = np.array(cells, dtype=np.float64)
        except ValueError:
            times = np.array([parse_time(cell) for cell in cells], dtype=np.float64)
            if any("." in cell and "," not in cell for cell in cells):
                for row in (row for row, cell in enumerate(cells) if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)):
                    raise self.error(
                        row, f"the comma in '{cells[row]}' is ambiguous; write times like 1234.5"
                    ) from None
        for row in np.flatnonzero(np.isnan(times)).tolist():
            raise self.error(row, f"the {role} is '{cells[row]}'; it must be seconds, such as 1.25, or h:mm:ss")
        return times * seconds_per_unit(self.titles.get(role, ""))

    def spans(self) -> tuple[Floats, Floats]:
        """Onsets and offsets. Kaldi's offset of -1, the end of the recording, is infinite."""
        onset = self.seconds("onset")
        offset = self.seconds("offset") if "offset" in self.columns else onset + self.seconds("duration")
        offset[offset == -1] = np.inf
        for row in np.flatnonzero(offset < onset).tolist():
            raise self.error(row, f"the span ends at {offset[row]:g}, before it starts at {onset[row]:g}")
        return onset, offset


def _columns(path: Path, shape: Shape, form: Form, chosen: str | None) -> dict[str, int]:
    """The column of each role, once a free-text column with a title of the user's own is settled."""
    columns, titles = dict(shape.columns), [title.casefold() for title in shape.titles]
    if chosen is not None:
        if chosen.casefold() not in titles:
            raise InputError(
                f"{path} has no column '{chosen}'; its header has: {listed(shape.titles, 12) or 'nothing'}"
            )
        columns[form.required[-1]] = titles.index(chosen.casefold())
    spare = [column for column, title in enumerate(titles) if title and column not in columns.values()]
    for role in (*form.required, *(("onset", "offset") if columns.keys() & {"onset", "offset"} else ())):
        if role in FREE_TEXT and len(spare) == 1:
            columns.setdefault(role, spare[0])
        if role not in columns and not (role == "offset" and "duration" in columns):
            raise InputError(
                f"{path}: which column is the {role}? Title it '{role}' (found: {listed(shape.titles, 12)})"
            )
    return columns


def _body(path: Path, text: str, shape: Shape, form: Form, known: Known) -> list[tuple[int, list[str]]]:
    """The rows from the first that holds data. Those before it are titles, but one after it must be right."""
    rows = [row for row in split_rows(text, shape.delimiter) if row[0] > shape.header_line]
    for number, (_, cells) in enumerate(rows):
        if shape.is_data(shape.join_id(cells, known), known):
            return [row for row in rows[number:] if tuple(row[1]) != shape.titles]  # joined tables repeat the header
    if rows:
        found = " ".join(shape.delimiter.join(rows[0][1]).split())[:60]
        raise InputError(f"{path}, line {rows[0][0]}: expected the columns '{form.orders[0]}', found '{found}'")
    return []


def _fitted(cells: list[str], shape: Shape, known: Known, where: str) -> list[str]:
    """A row with too few or too many cells, brought to the table's width."""
    cells, width = shape.join_id(cells, known), shape.width
    if any(cell.strip() for cell in cells[width:]):
        if any(shape.columns.get(role) == width - 1 for role in FREE_TEXT):  # text that holds the delimiter, unquoted
            glue = shape.delimiter + " " * (shape.delimiter in ",;")
            return [*cells[: width - 1], glue.join(filter(None, cells[width - 1 :]))]
        split_decimals = shape.delimiter == "," and len(cells) > width + 1 and "".join(cells[1:]).isdigit()
        if split_decimals or (shape.titles and shape.delimiter != SPACES):
            raise InputError(f"{where}: {len(cells)} cells where {width} belong; quote any that hold the delimiter")
    return cells + [""] * (width - len(cells))


def read_table(path: Path, form: Form, known: Known = lambda name: False, chosen: str | None = None) -> Table:
    """Read a table with any delimiter, with or without title rows and a header.

    `known` says whether a name means a recording. `chosen` is the title of the form's last required column.
    """
    text = read_text(path)
    if any(mark in text for mark in "#;\\<"):
        text = _ASIDES.sub("", text)
    shape = find_shape(text, form, known)
    shape = replace(shape, columns=_columns(path, shape, form, chosen))
    width = shape.width
    bare = split_columns(text, width) if shape.delimiter == SPACES and not shape.titles else None
    if bare and shape.is_data([column[0] for column in bare], known):
        return Table(path, range(1, len(bare[0]) + 1), {role: bare[at] for role, at in shape.columns.items()}, {})
    body = _body(path, text, shape, form, known)
    rows = [row if len(row) == width else _fitted(row, shape, known, f"{path}, line {line}") for line, row in body]
    columns = {role: [row[at].strip() for row in rows] for role, at in shape.columns.items()}
    titles = {role: shape.titles[at] for role, at in shape.columns.items() if shape.titles}
    table = Table(path, [line for line, _ in body], columns, titles)
    if "" in columns.get("id", ()):
        raise table.error(columns["id"].index(""), "the row names no recording")
    return table
