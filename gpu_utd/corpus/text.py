"""From the bytes of a file to rows of cells."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from gpu_utd.errors import InputError

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
BLOCK = 1 << 17  # characters that are split at once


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
