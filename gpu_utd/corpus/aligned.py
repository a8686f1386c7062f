"""Alignments kept in one file for each recording: Buckeye's .phones and .words, and Mboshi's .phn and .wrd."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpu_utd.corpus.recordings import files_under, nfc, split_suffix
from gpu_utd.corpus.turns import merge_turns
from gpu_utd.errors import InputError
from gpu_utd.records import Turn

Interval = tuple[float, float, str]
SILENCE, NOISE = "SIL", "SPN"  # as ZeroSpeech spells them
SUFFIXES = {"phones": (".phones", ".phn"), "words": (".words", ".wrd")}
_BUCKEYE_ENTRY = re.compile(r"^[ \t]*(-?\d+(?:\.\d*)?)[ \t]+\d+[ \t]*([^;\n]*)", re.MULTILINE)
_BUCKEYE_NOISES = ("VOCNOISE", "LAUGH", "UNKNOWN", "<EXCLUDE")


def _buckeye(path: Path) -> Iterator[Interval]:
    """After a header that ends at `#`, each line gives an end time, a colour and a label."""
    _, mark, body = ("\n" + path.read_text(encoding="latin-1")).partition("\n#")
    if not mark:
        raise ValueError("no line of '#' ends its header")
    onset = 0.0
    for time, entry in _BUCKEYE_ENTRY.findall(body):
        if (offset := float(time)) <= onset:  # a few entries are out of order
            continue
        label = entry.strip().removesuffix("+1")
        if path.suffix.lower() == ".words":
            if label and label[0] not in "<{":
                yield onset, offset, label
        elif label[:1].islower():
            yield onset, offset, label.split()[0]
        else:  # pauses, noises and the interviewer are in capitals or brackets
            yield onset, offset, NOISE if label.startswith(_BUCKEYE_NOISES) else SILENCE
        onset = offset


def _plain(path: Path) -> Iterator[Interval]:
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if line.strip():
            onset, offset, label = line.split(None, 2)
            yield float(onset), float(offset), nfc(label.strip())


def read_aligned(folder: Path, kind: str) -> dict[str, list[Interval]]:
    """The phones or words of each recording that has a file of them under the folder."""
    found = {}
    for name in files_under(folder, SUFFIXES[kind])[0]:
        path = folder / name
        stem, suffix = split_suffix(path.name)
        try:
            found[nfc(stem)] = list(_buckeye(path) if suffix == f".{kind}" else _plain(path))
        except (ValueError, OSError) as error:
            raise InputError(f"{path} cannot be read as an alignment of {kind}: {error}") from error
    return found


def speech_of(phones: list[Interval]) -> list[Turn]:
    """The runs of phones between pauses and noises."""
    return list(merge_turns(Turn(onset, offset) for onset, offset, label in phones if label not in (SILENCE, NOISE)))
