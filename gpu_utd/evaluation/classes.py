"""Reading a ZeroSpeech class file, ours or another tool's."""

from collections.abc import Sequence
from math import inf
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.tables import read_text
from gpu_utd.errors import InputError, counted, listed
from gpu_utd.evaluation.arrays import number_items
from gpu_utd.evaluation.transcription import renumbered
from gpu_utd.output.classes import HEADING, encode_id
from gpu_utd.records import Classes, Fragments, Gold


def read_classes(path: Path) -> Classes:
    """The classes of a file, labelled 0, 1, 2, ... in its order."""
    headings: dict[str, int] = {}
    written: dict[str, int] = {}
    recordings: list[int] = []
    onsets, offsets, starts = [], [], []
    for number, fields in enumerate(map(str.split, read_text(path).split("\n")), start=1):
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
            raise InputError(f"{path}, line {number}: expected `Class N` or `file onset offset`: {found!r}") from None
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
