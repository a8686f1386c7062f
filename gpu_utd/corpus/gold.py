"""Gold phones and words. They score results and never feed them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gpu_utd.corpus.aligned import read_aligned
from gpu_utd.corpus.layouts import FOLDER
from gpu_utd.corpus.named import subset_ids
from gpu_utd.corpus.parts import layout_of, part
from gpu_utd.corpus.recordings import Names, find_recordings, nfc
from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.corpus.tables import Form, read_table
from gpu_utd.errors import InputError
from gpu_utd.records import Alignment, Floats, Fragments, Gold

GOLD = Form(("id onset offset label",), ("id", "onset", "offset", "label"), optional=("duration",))


def _alignment(
    names: Sequence[str], onset: Floats, offset: Floats, labels: Sequence[str], id_of: Callable[[str], str] = nfc
) -> Alignment:
    ids = {name: id_of(name) for name in dict.fromkeys(names)}
    index = {id_: number for number, id_ in enumerate(dict.fromkeys(ids.values()))}
    number_of = {name: index[id_] for name, id_ in ids.items()}
    recording = np.fromiter(map(number_of.__getitem__, names), np.int64, len(names))
    spelling = {label: nfc(label) for label in set(labels)}
    return Alignment(Fragments(tuple(index), recording, onset, offset), tuple(map(spelling.__getitem__, labels)))


def _from_table(path: Path, recordings: Names) -> Alignment:
    table = read_table(path, GOLD, recordings.candidates)
    if not table.lines:
        raise InputError(f"{path} is empty; it should hold lines of 'file onset offset label'")
    names, labels = table.columns["id"], table.columns["label"]
    if "" in labels:
        raise table.error(labels.index(""), "the row has no label; mark silence as SIL")
    written = set(names)

    def id_of(name: str) -> str:
        id_ = recordings.find(name, path)
        return nfc(name) if id_ is None or (id_ != name and id_ in written) else id_

    return _alignment(names, *table.spans(), labels, id_of)


def _from_folder(folder: Path, kind: str, only: set[str] | None) -> Alignment | None:
    found = read_aligned(folder, kind)
    rows = [(id_, *interval) for id_ in sorted(found) if only is None or id_ in only for interval in found[id_]]
    if not rows:
        return None
    names, onset, offset, labels = zip(*rows, strict=True)
    return _alignment(names, np.array(onset), np.array(offset), labels)


def read_gold(phones: Path, words: Path | None = None) -> Gold:
    """Every row of `file onset offset label`, silence included, in the files' order."""
    return Gold(_from_table(Path(phones), Names({})), None if words is None else _from_table(Path(words), Names({})))


def gold_of(source: Source) -> Gold | None:
    """The corpus's gold under the ids of its recordings, or None where it has no phones. It needs no audio."""
    if (phones_path := part(source, "phones")) is None:
        if source.words not in (AUTO, None):
            raise InputError("corpus.words is set without corpus.phones; scoring words needs the gold phones too")
        return None
    audio = part(source, "audio")
    recordings = Names(find_recordings(audio, flat=layout_of(source) is not FOLDER)[0] if audio else {})

    def read(kind: str, path: Path | None) -> Alignment | None:
        if path is None or not path.is_dir():
            return None if path is None else _from_table(path, recordings)
        alignment = _from_folder(path, kind, subset_ids(source))
        if alignment is None and getattr(source, kind) != AUTO:
            raise InputError(f"corpus.{kind} is {path}, which holds no alignments of {kind}")
        return alignment

    phones = read("phones", phones_path)
    return None if phones is None else Gold(phones, read("words", part(source, "words")))
