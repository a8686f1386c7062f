"""Text files and tables as people, spreadsheets and other programs save them.

From the top: bytes to text, text to rows, cells to times, rows to a `Shape` that says which column is which, and
`read_table`, through which every table of speech segments, speakers, translations or gold goes.
"""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from gpu_utd.errors import InputError, listed
from gpu_utd.records import Floats

Row = tuple[int, list[str]]  # the number of its line, and its cells
Known = Callable[[str], object]  # whether a name means a recording

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
TIMES = ("onset", "offset", "duration")
FREE_TEXT = ("translation", "label", "speaker")
LONGEST_UTTERANCE = 100  # seconds

# A header names a role by one of these words. Where several columns do, the earlier word wins.
_TITLES = {
    "id": "recording file filename fichier archivo arquivo datei audio wav path f fid rec enregistrement id "
    "utterance utt item name",
    "onset": "onset start begin beginning starttime tmin xmin from debut inicio anfang beginn",
    "offset": "offset end stop endtime tmax xmax to fin fim ende",
    "duration": "duration dur length duree duracion dauer",
    "speaker": "speaker spk spkr participant talker locuteur hablante falante sprecher",
    "translation": "translation traduction traduccion traducao ubersetzung gloss meaning text",
    "label": "label phone phoneme word text annotation",
    "tier": "tier",
}
_MILLISECONDS = {"ms", "msec", "millis", "milliseconds"}
_FILLERS = _MILLISECONDS | {"id", "name", "time", "s", "ss", "hh", "mm", "sec", "secs", "seconds", "in", "free"}
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:s|secs?|seconds)?")
_COMMENT = re.compile(r"^(?:#[ #]|;; |\\\t).*", re.MULTILINE)  # the last is the frequency range of an Audacity label
# Read as Windows-1252, Chinese, Cyrillic or Japanese gives runs of accents and signs, as does damaged UTF-8.
_SIGN = r"[^\0-\x7f\xa0«»‘’“”„…–—]"
_GARBLED = re.compile(rf"{_SIGN}{{3,}}|(?<![A-Za-z]){_SIGN}{{2}}(?![A-Za-z])|{_SIGN}?[¤¥¦¨¯¶¸]{_SIGN}?|Ã{_SIGN}")


def _nobody(name: str) -> bool:
    return False


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    """A file's text, with every line ending in a newline."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook; save the sheet as CSV and name that file")
    match = from_bytes(read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    text = str(match or "")
    if match is None or "\0" in text or (match.encoding == "cp1252" and _is_garbled(text)):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    text = text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def _is_garbled(text: str) -> bool:
    return 2 * sum(map(len, _GARBLED.findall(text))) > len(re.findall(_SIGN, text))


def split_rows(text: str, delimiter: str, known: Known = _nobody) -> list[Row]:
    """The rows that hold something."""
    return list(_rows(text, delimiter, known))


def _rows(text: str, delimiter: str, known: Known) -> Iterator[Row]:
    if delimiter == SPACES and not text.startswith('"') and '\n"' not in text:
        return (row for row in enumerate(map(str.split, text.split("\n")), 1) if row[1])
    csv.field_size_limit(2**31 - 1)

    def parsed(quoting: bool) -> Iterator[Row]:
        mode = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=mode, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
        return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())

    def is_row(line: str) -> bool:
        return delimiter in line and (delimiter == "\t" or any(map(known, line.split(delimiter))))

    # No spreadsheet wrote quotation marks that do not pair up, or that enclose other rows: those are part of the text.
    try:
        quoted = (cell for _, cells in parsed(True) for cell in cells if "\n" in cell)
        quoting = '"' in text and not any(is_row(line) for cell in quoted for line in cell.split("\n")[1:])
    except csv.Error:
        quoting = False
    return parsed(quoting)


def parse_time(cell: str) -> float | None:
    """Seconds from `1.5`, `1,5`, `1.5 s`, `1,001.5` or `0:01:02.5`; None for anything else."""
    text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell).lower()).replace("−", "-")
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.rindex), "")
    if len(text) > 40 or not (match := _CLOCK.fullmatch(text.replace(",", "."))):
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


@dataclass(frozen=True)
class Table:
    """Columns of text by role, with the line that each row came from."""

    path: Path
    lines: Sequence[int]
    columns: dict[str, list[str]]
    titles: dict[str, str]

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def spans(self, maybe_milliseconds: bool = False) -> tuple[Floats, Floats]:
        """Onsets and offsets in seconds. Kaldi's offset of -1, the end of the recording, is infinite.

        With `maybe_milliseconds`, whole numbers that are too far apart for seconds of an utterance are milliseconds.
        """
        onset = self._seconds("onset")
        offset = self._seconds("offset") if "offset" in self.columns else onset + self._seconds("duration")
        offset[offset == -1] = np.inf
        for row in np.flatnonzero(offset < onset).tolist():
            raise self.error(row, f"the span ends at {offset[row]:g}, before it starts at {onset[row]:g}")
        if maybe_milliseconds and not (onset % 1).any() and (offset - onset > LONGEST_UTTERANCE).any():
            return onset / 1000, offset / 1000
        return onset, offset

    def _seconds(self, role: str) -> Floats:
        cells = self.columns[role]
        try:
            times = np.array(cells, dtype=np.float64)
        except ValueError:
            times = np.array([parse_time(cell) for cell in cells], dtype=np.float64)
            if any("." in cell and "," not in cell for cell in cells):
                for row in (row for row, cell in enumerate(cells) if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)):
                    problem = f"the comma in '{cells[row]}' is ambiguous; write times like 1234.5"
                    raise self.error(row, problem) from None
        for row in np.flatnonzero(np.isnan(times)).tolist():
            raise self.error(row, f"the {role} is '{cells[row][:40]}'; it must be seconds, such as 1.25, or h:mm:ss")
        title = set(words_in(self.titles.get(role, "")))  # `start (ms)`, but not ELAN's `Begin Time - ss.msec`
        return times / 1000 if title & _MILLISECONDS and "ss" not in title else times


def words_in(title: str) -> list[str]:
    """`début_Time2` as debut, time and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return re.findall(r"[a-z]+|\d+", unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode().lower())


def header_roles(cells: Sequence[str], roles: Collection[str]) -> dict[str, int]:
    """The column of each role that a row names, if it is a header."""
    meant = [set(words_in(re.sub(r"\(.*\)", "", cell[:200]))) for cell in cells]
    titles = [(column, title) for column, title in enumerate(meant) if len(title - _FILLERS) <= 1]
    found: dict[str, int] = {}
    for role in (role for role in _TITLES if role in roles):
        for word in _TITLES[role].split():
            for column, title in titles:
                if word in title and title <= _FILLERS | {word} and column not in found.values():
                    found.setdefault(role, column)
    return found


@dataclass(frozen=True)
class Form:
    """What a table should hold."""

    orders: tuple[str, ...]  # the roles of the columns where there is no header, such as "id onset offset"
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # roles that only a header can give


@dataclass(frozen=True)
class Shape:
    """How one table is laid out."""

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
        timed = any(re.match(r"\s*\d+[.,]\d", cell) for cell in times)
        timed |= self.delimiter != SPACES and len(times) > 1 and parse_time(times[-1]) is not None
        return timed or self.fits(cells) or self.names_recording(cells, known)


def _shapes(delimiter: str, rows: list[Row], form: Form, known: Known) -> Iterator[Shape]:
    """The shape that a header gives, or else one for each order of columns."""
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
        yield Shape(delimiter, {role: column for column, role in enumerate(order.split())})


def _find_shape(text: str, form: Form, known: Known) -> Shape:
    """The shape under which the most rows name a recording and have their times in place."""
    head = "".join(line[0] for line in islice(re.finditer(r"\n*.+\n", text), 60))
    best: tuple[tuple[int, ...], Shape] | None = None
    for delimiter in (each for each in DELIMITERS if each in head or each == "\t"):
        rows = split_rows(head, delimiter, known)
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


def read_table(path: Path, text: str, form: Form, known: Known = _nobody, chosen: str | None = None) -> Table:
    """Read a table with any delimiter, with or without title rows and a header.

    `known` says whether a name means a recording. `chosen` is the title of the form's last required column.
    """
    text = _without_comments(text, known)
    shape = _find_shape(text, form, known)
    shape = replace(shape, columns=_settled_columns(path, shape, form, chosen))
    width, lines, cells = shape.width, list[int](), list[str]()
    for line, row in _body(path, text, shape, form, known):
        lines.append(line)
        row = row if len(row) == width else _fitted(row, shape, known, f"{path}, line {line}")
        cells += map(sys.intern, row)  # ids, times and labels repeat, and gold may have a million rows
    columns = {role: list(map(str.strip, cells[at::width])) for role, at in shape.columns.items()}
    table = Table(path, lines, columns, {role: shape.titles[at] for role, at in shape.columns.items() if shape.titles})
    if "" in columns.get("id", ()):
        raise table.error(columns["id"].index(""), "the row names no recording")
    return table


def _without_comments(text: str, known: Known) -> str:
    """A row for a recording named `# x` stays."""

    def kept(line: re.Match) -> str:
        return line[0] if any(known(line[0][: end.start()]) for end in re.finditer(r"[\t;,| ]", line[0][:300])) else ""

    return _COMMENT.sub(kept, text) if any(mark in text for mark in "#;\\") else text


def _settled_columns(path: Path, shape: Shape, form: Form, chosen: str | None) -> dict[str, int]:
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


def _body(path: Path, text: str, shape: Shape, form: Form, known: Known) -> Iterator[Row]:
    """The rows from the first that holds data. Those before it are titles, but one after it must be right."""
    rows = dropwhile(lambda row: row[0] <= shape.header_line, _rows(text, shape.delimiter, known))
    titles, header = [], list(shape.titles)
    for line, cells in rows:
        if shape.is_data(shape.join_id(cells, known), known):
            yield line, cells
            yield from (row for row in rows if row[1] != header)  # joined tables repeat the header
            return
        titles.append((line, " ".join(shape.delimiter.join(cells).split())[:60]))
    for line, found in titles[:1]:
        raise InputError(f"{path}, line {line}: expected the columns '{form.orders[0]}', found '{found}'")


def _fitted(cells: list[str], shape: Shape, known: Known, where: str) -> list[str]:
    """A row with too few or too many cells, brought to the table's width."""
    cells, width = shape.join_id(cells, known), shape.width
    if any(cell.strip() for cell in cells[width:]):
        free = FREE_TEXT[:1] if shape.delimiter == "\t" else FREE_TEXT
        if any(shape.columns.get(role) == width - 1 for role in free):  # text that holds the delimiter, unquoted
            glue = shape.delimiter + " " * (shape.delimiter in ",;")
            return [*cells[: width - 1], glue.join(filter(None, cells[width - 1 :]))]
        split_decimals = shape.delimiter == "," and len(cells) > width + 1 and "".join(cells[1:]).isdigit()
        if split_decimals or (shape.titles and shape.delimiter != SPACES):
            raise InputError(f"{where}: {len(cells)} cells where {width} belong; quote any that hold the delimiter")
    return cells[:width] + [""] * (width - len(cells))
