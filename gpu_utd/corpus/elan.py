"""ELAN's files as tiers, in seconds of the recording that they link to: .eaf, and its export as tab-delimited text.

An .eaf is plain XML, and only what is needed is asked of it: other programs leave out or bend the rest.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring

from gpu_utd.corpus.recordings import Names, loose_parts
from gpu_utd.corpus.tables import TIMES, Table, header_roles, parse_time, read_bytes, split_rows
from gpu_utd.corpus.tiers import Interval, Tier
from gpu_utd.errors import InputError

GAP = 0.002  # seconds; times are rounded to milliseconds
HEAD = 10_000  # characters that tell an export from another table
COLUMN = "tier:"  # before its name, the role of a column that is one tier
_TIME_TITLE = re.compile(r".* - (hh:mm:ss\.ms|ss\.msec|msec|hh:mm:ss:ff.*|PAL.*|NTSC.*)")  # in any of ELAN's languages
_TIME_CODE = re.compile(r"\d+:\d\d:\d\d[:;]\d\d")
_MEDIA_LINE = re.compile(r'^"?#(file:.*?) -- offset: (-?\d+).*', re.MULTILINE)


@dataclass(frozen=True)
class Link:
    """The recording that a media link means, now that files may have moved or gone."""

    id: str
    target: str  # as the ELAN file gives it
    sure: bool  # whether the folder agrees too, and not only the file's name

    def refusal(self, file: Path) -> InputError:
        return InputError(
            f"{file} links to {self.target}, which is not among the recordings; "
            f"if {self.id} is that recording, link it in ELAN"
        )


def _folders(name: str | Path, depth: int = 1) -> tuple[str, ...]:
    """The last few folders of a file's path."""
    return tuple(loose_parts(str(name))[-depth - 1 : -1])


def _find_link(relative: str, absolute: str, file: Path, names: Names) -> Link | None:
    """None if no one recording has the linked name. An InputError if that one is evidently another recording."""
    beside = (file.parent / unquote(relative).removeprefix("file:/")).resolve() if relative else Path()
    targets = beside.as_posix(), unquote(absolute), absolute
    if not (found := [(ids[0], target) for target in targets if len(ids := names.candidates(target)) == 1]):
        return None
    for id_, target in found:
        path, depth = names.paths[id_], max(id_.count("/"), 1)
        if _folders(target, depth) in (_folders(path.absolute(), depth), _folders(path.resolve(), depth)):
            return Link(id_, target, True)
    id_ = found[0][0]
    path, depth = names.paths[id_].absolute(), id_.count("/")
    link = Link(id_, unquote(relative or absolute), depth > 0 and _folders(id_, depth) == _folders(file, depth))
    # Recorders use the same names on every card, so a file that is missing from one folder has not moved to another.
    within = depth and beside.parent != file.parent.resolve() and path.parents[depth].resolve() in beside.parents[1:]
    if within or ({_folders(target) for _, target in found} - {_folders(id_)}) & names.folders:
        raise link.refusal(file)
    return link


def read_elan(path: Path, names: Names) -> tuple[Link | None, list[Tier]]:
    """The linked recording, if it is in the corpus, and the tiers."""
    try:
        document = fromstring(read_bytes(path).lstrip())
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError("another kind of XML")
        link, origin = _linked(document.findall("HEADER/MEDIA_DESCRIPTOR"), path, names)
        return link, list(_tiers(document, origin))
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not a whole ELAN file; open it in ELAN and save it again") from error


def _linked(media: list[Element], path: Path, names: Names) -> tuple[Link | None, float]:
    """The recording that the media links name, and its time origin. Sound is preferred to video."""
    media = sorted(media, key=lambda each: not each.get("MIME_TYPE", "").startswith("audio"))
    origins = [float(each.get("TIME_ORIGIN") or 0) / 1000 for each in media]
    for each, origin in zip(media, origins, strict=True):
        if link := _find_link(each.get("RELATIVE_MEDIA_URL", ""), each.get("MEDIA_URL", ""), path, names):
            return link, origin
    return None, origins[0] if media else 0.0


def _slots(annotation: Element) -> tuple[str, str]:
    return annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]


def _slot_times(document: Element) -> dict[str, float]:
    """Seconds of each time slot. Those that ELAN left unaligned share out the time between their neighbours."""
    aligned = (slot.attrib for slot in document.iter("TIME_SLOT") if slot.get("TIME_VALUE"))
    times = {slot["TIME_SLOT_ID"]: float(slot["TIME_VALUE"]) / 1000 for slot in aligned}
    for tier in document.iter("TIER"):
        following = dict(map(_slots, tier.iter("ALIGNABLE_ANNOTATION")))
        for start in [start for start in following if start in times]:
            chain = [following[start]]
            while chain[-1] not in times and chain[-1] in following and len(chain) <= len(following):
                chain.append(following[chain[-1]])
            if chain[-1] in times:
                step = (times[chain[-1]] - times[start]) / len(chain)
                times.update({slot: times[start] + step * place for place, slot in enumerate(chain[:-1], 1)})
    return times


def _tiers(document: Element, origin: float) -> Iterator[Tier]:
    times, tiers = _slot_times(document), document.findall("TIER")
    slots = {each.attrib["ANNOTATION_ID"]: _slots(each) for each in document.iter("ALIGNABLE_ANNOTATION")}
    parents = {each.attrib["ANNOTATION_ID"]: each.attrib["ANNOTATION_REF"] for each in document.iter("REF_ANNOTATION")}
    types = {each.get("LINGUISTIC_TYPE_ID"): each.attrib for each in document.iter("LINGUISTIC_TYPE")}

    def intervals(tier: Element) -> Iterator[Interval]:
        for annotation in tier.iterfind("ANNOTATION/*"):
            key = annotation.attrib["ANNOTATION_ID"]
            for _ in tiers:  # a chain of references is no longer than the number of tiers
                key = parents.get(key, key)
            start, end = slots.get(key, ("", "")) if annotation.tag == "REF_ANNOTATION" else _slots(annotation)
            if start in times and end in times:
                yield times[start], times[end], annotation.findtext("ANNOTATION_VALUE", "").strip()

    for tier in tiers:
        kind = tier.get("LINGUISTIC_TYPE_REF", "")
        yield _tier(
            tier.attrib["TIER_ID"].strip(),
            list(intervals(tier)),
            origin,
            participant=tier.get("PARTICIPANT", "").strip() or None,
            kind=kind,
            parent=tier.get("PARENT_REF") or None,
            coded=bool(types.get(kind, {}).get("CONTROLLED_VOCABULARY_REF")),
        )


def _tier(name: str, marked: Sequence[Interval], origin: float = 0.0, **facts: Any) -> Tier:
    """Blank annotations await a transcription, unless they fill the tier from its start, as pauses from Praat do."""
    filled = all(after[0] - before[1] <= GAP for before, after in pairwise([(0.0, 0.0, ""), *sorted(marked)]))
    moved = [(onset + origin, offset + origin, label) for onset, offset, label in marked]
    labelled = tuple(each for each in moved if each[2])
    blank = () if filled else tuple(each for each in moved if not each[2])
    return Tier(name, labelled, blank, subdivides=len({each[:2] for each in marked}) < 0.9 * len(marked), **facts)


def read_export(path: Path, text: str, owner: str, names: Names) -> dict[str, list[Tier]]:
    """The tiers of each recording in a table of tiers, such as ELAN exports. Empty for any other table.

    The recording is the one that a column or the media line names, or else the `owner` after which the file is named.
    """
    for target, origin in _MEDIA_LINE.findall(text[:HEAD])[:1]:
        if int(origin):
            raise InputError(f"{path} is of a recording with a time origin, which its times may lack; give the .eaf")
        owner = unquote(target) if names.candidates(unquote(target)) else owner
    delimiter = max("\t;,", key=lambda mark: sum(line.count(mark) > 1 for line in text[:HEAD].split("\n")))
    head = split_rows(_MEDIA_LINE.sub("", text[:HEAD].rpartition("\n")[0]), delimiter)
    timed = (row for row in head if _is_header(row[1]) or sum(parse_time(cell) is not None for cell in row[1]) > 1)
    line, first = next(timed, (0, []))  # any rows above it are titles
    if not first:
        return {}
    header = _is_header(first)
    files = [("id", at) for at, cell in enumerate(first) if cell.endswith(".eaf")]  # several files were exported as one
    columns = _titled_columns(first) if header else _untitled_columns(first) | dict(files)
    if "onset" not in columns or not ("id" in columns or names.candidates(owner)):
        return {}
    if not header and names.candidates(first[0]):
        return {}  # a recording stands where the tier would
    rows = [row for row in split_rows(_MEDIA_LINE.sub("", text), delimiter) if row[0] >= line + header]
    cells = {role: ["".join(row[at : at + 1]).strip() for _, row in rows] for role, at in columns.items()}
    table = Table(path, [line for line, _ in rows], cells, {role: first[at] for role, at in columns.items() if header})
    return _exported_tiers(table, owner, in_whole_numbers=not header and first[columns["offset"]].isdigit())


def _is_header(cells: list[str]) -> bool:
    return bool(len(header_roles(cells, TIMES)) > 1 or _TIME_TITLE.fullmatch(cells[0]))


def _titled_columns(titles: list[str]) -> dict[str, int]:
    """A column of tier names, or else ELAN's times in one or more notations and then a column for each tier."""
    columns = header_roles(titles, ("tier", *TIMES, "label", "speaker"))
    if not ({"tier", "onset", "label"} <= columns.keys() and columns.keys() & {"offset", "duration"}):
        notations = [match and match[1] for match in map(_TIME_TITLE.fullmatch, titles)]
        times = [at for at, notation in enumerate(notations) if notation and notation == notations[0]]
        tiers = {f"{COLUMN}{title}": at for at, title in enumerate(titles) if title and not notations[at]}
        if len(times) < 2 or not tiers:
            return {}
        columns = {"onset": times[0], "duration" if columns.get("duration") == times[1] else "offset": times[1]} | tiers
    files = [at for at, title in enumerate(titles) if title.lower() in ("file", "file path", "filename", "recording")]
    return {role: at for role, at in columns.items() if at not in files} | ({"id": files[-1]} if files else {})


def _untitled_columns(cells: list[str]) -> dict[str, int]:
    """The tier, perhaps its participant, then begin, end and perhaps duration in each notation, then the text."""
    begin = len(list(takewhile(lambda cell: parse_time(cell) is None, cells)))
    if begin == 1 and cells[1].isdigit() and re.search("[:.]", cells[2]):  # a participant with a number for a name
        begin = 2
    onset = parse_time(cells[begin]) or 0.0
    notations = len(list(takewhile(lambda cell: _same_time(cell, onset), cells[begin:])))
    end, text = begin + notations, begin + 2 * notations
    if begin not in (1, 2) or text >= len(cells) or (offset := parse_time(cells[end])) is None:
        return {}
    text += notations * (text + notations < len(cells) and _same_time(cells[text], offset - onset))
    return {"tier": 0, "onset": begin, "offset": end, "label": text} | ({"speaker": 1} if begin == 2 else {})


def _same_time(cell: str, seconds: float) -> bool:
    """Whether a cell gives this time, in any of ELAN's notations."""
    if (time := parse_time(cell)) is None:
        return bool(_TIME_CODE.fullmatch(cell))
    return abs(time - seconds) <= GAP or (cell.isdigit() and abs(time / 1000 - seconds) <= GAP)


def _exported_tiers(table: Table, owner: str, in_whole_numbers: bool) -> dict[str, list[Tier]]:
    found: dict[str, dict[tuple[str, str], list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for number, (onset, offset) in enumerate(zip(*table.spans(maybe_milliseconds=in_whole_numbers), strict=True)):
        row = {role: cells[number] for role, cells in table.columns.items()}
        labels = {role.removeprefix(COLUMN): cell for role, cell in row.items() if role.startswith(COLUMN)}
        labels = labels or {row["tier"]: row["label"]}
        recording = re.sub(r"\.eaf$", ".wav", row.get("id", owner))  # as a file's name, it may have other folders
        for name in [name for name in labels if labels[name]] or list(labels)[:1]:
            found[recording][name, row.get("speaker", "")].append((float(onset), float(offset), labels[name]))
    return {
        recording: [_tier(name, marked, participant=who or None) for (name, who), marked in tiers.items()]
        for recording, tiers in found.items()
    }
