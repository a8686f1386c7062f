"""Gold phones and words, from a table, an aligner's TextGrids, or a file for each recording as Buckeye has them.

They score results and never feed them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gpu_utd.corpus.annotations import TIERED, Reader, gather, owner_of
from gpu_utd.corpus.layouts import layout_of, part, recordings_in, subset_ids
from gpu_utd.corpus.recordings import Names, files_under, nfc, split_suffix
from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.corpus.tables import Form, read_table, read_text
from gpu_utd.corpus.tiers import Interval, Tier, level_tiers
from gpu_utd.errors import InputError, listed
from gpu_utd.records import Alignment, Floats, Fragments, Gold

GOLD = Form(("id onset offset label",), ("id", "onset", "offset", "label"), optional=("duration",))
SILENCE, NOISE = "SIL", "SPN"  # as ZeroSpeech spells them
SUFFIXES = {"phones": (".phones", ".phn"), "words": (".words", ".wrd")}
_BUCKEYE_ENTRY = re.compile(r"^[ \t]*(-?\d+(?:\.\d*)?)[ \t]+\d+[ \t]*([^;\n]*)", re.MULTILINE)
_BUCKEYE_NOISES = ("VOCNOISE", "LAUGH", "UNKNOWN", "<EXCLUDE")


def read_gold(phones: Path, words: Path | None = None) -> Gold:
    """Every row of `file onset offset label`, silence included, in the files' order."""
    return Gold(_from_table(Path(phones), Names({})), None if words is None else _from_table(Path(words), Names({})))


def gold_of(source: Source) -> Gold | None:
    """The corpus's gold under the ids of its recordings, or None where it has no phones. It needs no audio."""
    if part(source, "phones") is None:
        if source.words not in (AUTO, None):
            raise InputError("corpus.words is set without corpus.phones; scoring words needs the gold phones too")
        return None
    audio = part(source, "audio")
    recordings = Names(recordings_in(source, audio)[0] if audio else {})

    def read(level: str) -> Alignment | None:
        if (path := part(source, level)) is None:
            return None
        if not path.is_dir() and path.suffix.lower() not in TIERED:
            return _from_table(path, recordings)
        found = (path.is_dir() and read_aligned(path, level)) or _from_tiers(path, level, recordings)
        subset = subset_ids(source)
        rows = [(id_, *each) for id_ in sorted(found) if subset is None or id_ in subset for each in found[id_]]
        if not rows:
            if getattr(source, level) != AUTO:
                raise InputError(f"corpus.{level} is {path}, which holds no alignments of {level}")
            return None
        names, onset, offset, labels = zip(*rows, strict=True)
        return _alignment(names, np.array(onset), np.array(offset), labels)

    phones = read("phones")
    return None if phones is None else Gold(phones, read("words"))


def gold_warnings(source: Source) -> list[str]:
    """Say so when a run on a ZeroSpeech subset cannot be compared with published scores."""
    layout = layout_of(source)
    if source.subset == "all" or source.phones != AUTO or ((phones := part(source, "phones")) and phones.is_file()):
        return []
    missing = f"ZeroSpeech's gold for {layout.title} is missing, so no score can be compared with the challenge's"
    return [f"{missing}: {layout.how_to_get_gold} into {source.root}"]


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
    table = read_table(path, read_text(path), GOLD, recordings.candidates)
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


def _from_tiers(path: Path, level: str, recordings: Names) -> dict[str, list[Interval]]:
    """The phones or words of TextGrids or ELAN files. Between phones there is silence, as in a table."""
    files = files_under(path, TIERED)[0] if path.is_dir() else [path.name]
    if not files:
        return {}

    def choose(tiers: Sequence[Tier], file: Path) -> list[Tier]:
        if not (chosen := level_tiers(tiers, level)) and any(tier.spoken for tier in tiers):
            raise InputError(f"{file} has no tier named '{level}'; it has: {listed((tier.name for tier in tiers), 12)}")
        return chosen

    def intervals(tier: Tier, tiers: Sequence[Tier]) -> Iterator[Interval]:
        for onset, offset, label in tier.spoken:
            if label:
                yield onset, offset, NOISE if label.lower() in ("spn", "<usb>") else label
        yield tier.end, tier.end, SILENCE

    without_audio = {
        nfc(Path(name).stem): Path(name) for name in files if not recordings.candidates(owner_of(name, recordings))
    }
    found = gather(path, Names({**without_audio, **recordings.paths}), None, Reader(choose, intervals))
    for each in found.skipped:  # scores against part of the gold would look like scores against all of it
        raise InputError(f"{each.path} {each.reason}")
    return {id_: list(_with_silence(marked, level == "phones")) for id_, marked in found.by_id.items()}


def _with_silence(marked: list[Interval], wanted: bool) -> Iterator[Interval]:
    end = 0.0
    for onset, offset, label in sorted(marked):
        if wanted and onset > end:
            yield end, onset, SILENCE
        if offset > onset:
            yield onset, offset, label
        end = max(end, offset)


def read_aligned(folder: Path, level: str) -> dict[str, list[Interval]]:
    """The phones or words under a folder: Buckeye's .phones and .words, or .phn and .wrd as Mboshi has them."""
    found = {}
    for name in files_under(folder, SUFFIXES[level])[0]:
        path = folder / name
        stem, suffix = split_suffix(path.name)
        try:
            found[nfc(stem)] = list(_buckeye(path) if suffix == f".{level}" else _plain(path))
        except (ValueError, OSError) as error:
            raise InputError(f"{path} cannot be read as an alignment of {level}: {error}") from error
    return found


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
