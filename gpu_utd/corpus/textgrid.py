"""A Praat TextGrid as tiers, in each form that Praat opens: long, short, free, chronological and binary.

The forms are those of "TextGrid file formats" in Praat's manual. All hold the same numbers and texts, and only the
chronological one has them in another order. Python's other readers go by the lines of the first two.
"""

import io
import re
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gpu_utd.corpus.tables import read_bytes, read_text
from gpu_utd.corpus.tiers import Interval, Tier
from gpu_utd.errors import InputError

BINARY = b"ooBinaryFile"
CHRONOLOGICAL = "Praat chronological TextGrid text file"
INTERVALS, POINTS = "IntervalTier", "TextTier"
# Only texts in quotes and free-standing numbers count. Comments, indices in brackets and other words are for people.
_VALUE = re.compile(r'("(?:[^"]|"")*+")|!.*|\[[^\]\n]*\]|([-+]?\.?\d[^\s"!]*)|[^\s="]+')

Values = Iterator[Any]


def read_textgrid(path: Path) -> list[Tier]:
    """The interval tiers. A blank interval is a pause, since intervals fill their tier."""
    try:
        data = read_bytes(path)
        values = _binary_values(data) if data.startswith(BINARY) else _text_values(read_text(path))
        if next(values) == CHRONOLOGICAL:
            tiers = _in_order_of_time(values)
        elif next(values) == "TextGrid":
            tiers = _tier_after_tier(values)
        else:
            raise ValueError("another kind of object")
        return [
            Tier(name.strip(), tuple(_labelled(entries)), end=float(end))
            for (kind, name, _, end), entries in tiers
            if kind == INTERVALS
        ]
    except (ValueError, TypeError, AttributeError, LookupError, StopIteration, struct.error) as error:
        raise InputError(f"{path} is not a whole TextGrid; open it in Praat and save it again") from error


def _labelled(entries: list[tuple]) -> list[Interval]:
    return [(float(onset), float(offset), label.strip()) for onset, offset, label in entries if label.strip()]


def _entry(kind: str, values: Values) -> tuple:
    """An interval has two times and a text, and a point has one time and a text."""
    return tuple(islice(values, {INTERVALS: 3, POINTS: 2}[kind]))


def _tier_after_tier(values: Values) -> list[tuple[tuple, list[tuple]]]:
    _, _, count = islice(values, 3)
    tiers = []
    for _ in range(int(count)):
        kind, name, start, end, size = islice(values, 5)
        tiers.append(((kind, name, start, end), [_entry(kind, values) or next(values) for _ in range(int(size))]))
    if next(values, None) is not None:
        raise ValueError("more than its sizes say")
    return tiers


def _in_order_of_time(values: Values) -> list[tuple[tuple, list[tuple]]]:
    _, _, count = islice(values, 3)
    tiers: dict[int, tuple[tuple, list[tuple]]] = {
        number: ((next(values), *islice(values, 3)), []) for number in range(1, int(count) + 1)
    }
    for number in values:
        (kind, *_), entries = tiers[number]
        entries.append(_entry(kind, values))
    return list(tiers.values())


def _text_values(text: str) -> Values:
    for quoted, number in _VALUE.findall(text):
        if quoted or number:
            yield quoted[1:-1].replace('""', '"') if quoted else float(number)


def _binary_values(data: bytes) -> Values:
    """The values that the text form would hold. Numbers are big-endian, and a text follows its length."""
    file = io.BytesIO(data)

    def take(form: str) -> tuple:
        return struct.unpack(f">{form}", file.read(struct.calcsize(f">{form}")))

    def text(length_form: str = "H") -> str:
        if (length := take(length_form)[0]) != 0xFFFF:
            return take(f"{length}s")[0].decode("latin-1")
        units = b""
        for _ in range(take("H")[0]):  # characters of UTF-16, of which some take two units
            (unit,) = take("2s")
            units += unit + (take("2s")[0] if 0xD8 <= unit[0] <= 0xDB else b"")
        return units.decode("utf-16-be")

    yield from (*take(f"{len(BINARY)}s"), text("B"))
    start, end, _, count = take("dd?i")
    yield from (start, end, count)
    for _ in range(count):
        kind, name, (start, end, size) = text("B"), text(), take("ddi")
        yield from (kind, name, start, end, size)
        for _ in range(size):
            yield from (*take("dd" if kind == INTERVALS else "d"), text())
