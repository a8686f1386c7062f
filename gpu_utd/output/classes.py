"""Writing ZeroSpeech class files: `Class N`, a line of `file onset offset` per fragment, and a blank line."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np

from gpu_utd.output.tables import decimals, row_blocks, texts_of
from gpu_utd.records import Classes
from gpu_utd.runtime.files import whole_text_file

HEADING = "Class"
_ENCODED = re.compile(r"[\s%]")


def encode_id(name: str) -> str:
    """An id as one field. Only white space and % change, so other tools still find their gold."""
    if name == HEADING:  # it would start a class
        return f"%{ord(name[0]):X}{name[1:]}"
    return _ENCODED.sub(lambda match: quote(match[0]), name)


def as_written(classes: Classes) -> Classes:
    """The classes as their file holds them: to the millisecond."""
    spans = classes.fragments
    return Classes(replace(spans, onset=spans.onset.round(3), offset=spans.offset.round(3)), classes.label)


def write_classes(path: Path, classes: Classes) -> None:
    """Write the classes in order of label. A label is its class's number."""
    classes = as_written(classes)
    order = np.argsort(classes.label, kind="stable")
    ids = [encode_id(name) for name in classes.fragments.ids]
    edge = np.ones(len(order) + 1, dtype=bool)  # before each fragment, and after the last
    edge[1:-1] = np.diff(classes.label[order]) != 0
    with whole_text_file(path) as file:
        for block in row_blocks(len(order)):
            rows, opens, closes = order[block], np.flatnonzero(edge[:-1][block]), np.flatnonzero(edge[1:][block])
            fragments = classes.fragments[rows]
            names = texts_of(fragments.recording, ids.__getitem__)
            lines = list(map(" ".join, zip(names, decimals(fragments.onset), decimals(fragments.offset), strict=True)))
            for row, label in zip(opens.tolist(), classes.label[rows[opens]].tolist(), strict=True):
                lines[row] = f"{HEADING} {label}\n{lines[row]}"
            for row in closes.tolist():
                lines[row] += "\n"
            file.write("\n".join([*lines, ""]))
