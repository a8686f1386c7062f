"""One recording's occurrences as tiers, in an ELAN file and in a TextGrid."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from praatio.utilities.textgrid_io import getTextgridAsStr
from pympi.Elan import Eaf, to_string

from gpu_utd.corpus.recordings import MEDIA
from gpu_utd.output.naming import Occurrence
from gpu_utd.output.originals import relative_link
from gpu_utd.records import Recording
from gpu_utd.runtime.files import file_name

TERMS, GLOSSES, WORDS = "terms", "glosses", "words"
_CONTROLS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]+")  # XML forbids most, and a label is one line
_TYPES = {".wav": "audio/x-wav", ".mp4": "video/mp4", ".mpg": "video/mpeg", ".mov": "video/quicktime"}


class Annotation(NamedTuple):
    start: int  # milliseconds
    end: int
    label: str
    gloss: str


class Layer(NamedTuple):
    """A tier of terms or words, with the tier of its glosses."""

    kind: str
    suffix: str  # `@Ana`, where a recording has several speakers
    speaker: str | None
    annotations: list[Annotation]


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def without_overlap(occurrences: Iterable[Occurrence]) -> list[Occurrence]:
    """In order of time. Heard occurrences keep their edges, then named ones; another is cut to the time that is left.

    One that loses most of its time is dropped. If the review states its name, that joins the label that covers it.
    """
    kept: list[Occurrence] = []
    for each in sorted(occurrences, key=lambda each: (not each.heard, not each.stated, not each.name)):
        first = bisect_left(kept, each.start + 1, key=lambda other: other.end)
        last = bisect_left(kept, each.end, key=lambda other: other.start)
        edges = [each.start, *(edge for other in kept[first:last] for edge in (other.start, other.end)), each.end]
        gap = max(range(last - first + 1), key=lambda at: edges[2 * at + 1] - edges[2 * at])
        start, end = edges[2 * gap : 2 * gap + 2]
        if 2 * (end - start) > each.end - each.start:
            kept.insert(first + gap, each if first == last else replace(each, start=start, end=end))
        elif each.stated and each.name and first < last:
            at = max(range(first, last), key=lambda at: min(kept[at].end, each.end) - max(kept[at].start, each.start))
            names = dict.fromkeys([*filter(None, kept[at].name.split(" / ")), each.name])
            kept[at] = replace(kept[at], name=" / ".join(names))
    return kept


def layers_of(recording: Recording, terms: Sequence[Occurrence], words: Sequence[Occurrence]) -> list[Layer]:
    """One tier of terms for each speaker, and one of any words. A fact that meets no term has the nearest speaker."""
    spoken, by_speaker = [each for each in terms if each.speaker], defaultdict(list)
    for each in terms:
        speaker = each.speaker or recording.speaker
        if spoken and not speaker:
            speaker = min(spoken, key=lambda other: abs(other.start - each.start)).speaker
        by_speaker[printable(speaker or "")].append(each)
    layers = [
        Layer(TERMS, f"@{speaker}" * (len(by_speaker) > 1), speaker or None, _annotations(own))
        for speaker, own in sorted(by_speaker.items()) or [(printable(recording.speaker or ""), [])]
    ]
    return [*layers, Layer(WORDS, "", None, _annotations(words))] if words else layers


def _annotations(occurrences: Iterable[Occurrence]) -> list[Annotation]:
    return [
        Annotation(each.start, each.end, printable(each.name or str(each.term)), printable(each.gloss))
        for each in without_overlap(occurrences)
    ]


def elan_text(recording: Recording, layers: Sequence[Layer], folder: Path, date: str) -> str:
    """The file as it should read in `folder`. Each tier of glosses depends on its tier of terms."""
    eaf = Eaf(author="gpu_utd")
    eaf.adocument["DATE"] = date
    eaf.tiers.clear()
    eaf.linguistic_types.clear()
    eaf.add_linguistic_type(TERMS)
    eaf.add_linguistic_type(GLOSSES, "Symbolic_Association", timealignable=False)
    _link(eaf, recording.path, folder)
    # Filled directly: pympi would leave the time slots out of order, and search the tier for each gloss's parent.
    times = sorted(
        (time, side, number, place)
        for number, layer in enumerate(layers)
        for place, each in enumerate(layer.annotations)
        for side, time in (("end", each.end), ("start", each.start))
    )
    slots = {key[1:]: eaf.generate_ts_id(key[0]) for key in times}
    ids = count(1)
    for number, (kind, suffix, speaker, annotations) in enumerate(layers):
        terms, glosses = kind + suffix, GLOSSES + suffix
        eaf.add_tier(terms, TERMS, part=speaker)
        if any(each.gloss for each in annotations):
            eaf.add_tier(glosses, GLOSSES, parent=terms, part=speaker)
        for place, each in enumerate(annotations):
            id_ = f"a{next(ids)}"
            eaf.tiers[terms][0][id_] = slots["start", number, place], slots["end", number, place], each.label, None
            if each.gloss:
                eaf.tiers[glosses][1][f"a{next(ids)}"] = id_, each.gloss, None, None
    eaf.properties = [("lastUsedAnnotationId", next(ids) - 1)]
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + to_string(eaf)


def _link(eaf: Eaf, audio: Path, folder: Path) -> None:
    """ELAN takes a link for a path as it stands, so nothing is percent-encoded."""
    suffix, path, relative = audio.suffix.lower(), audio.as_posix(), relative_link(audio, folder)
    is_video = MEDIA.get(suffix, 0) >= MEDIA[".mp4"]  # the first of the videos, which come last
    url = f"file:{path}" if path.startswith("//") else f"file:///{path.lstrip('/')}"
    kind = _TYPES.get(suffix, "video/*" if is_video else "audio/*")
    eaf.add_linked_file(printable(url), relative and printable(relative), kind)


def textgrid_text(recording: Recording, layers: Sequence[Layer]) -> str:
    """Long form, as long as the recording, with each tier of glosses below its tier of terms."""
    end = max([recording.seconds or 0.0, *(each.end / 1000 for layer in layers for each in layer.annotations[-1:])])
    tiers = []
    for kind, suffix, _, annotations in layers:
        labels = [(each.start / 1000, each.end / 1000, each.label) for each in annotations]
        glosses = [(each.start / 1000, each.end / 1000, each.gloss) for each in annotations if each.gloss]
        for name, entries in [(kind + suffix, labels), (GLOSSES + suffix, glosses)][: 1 + bool(glosses)]:
            tiers.append({"class": "IntervalTier", "name": name, "xmin": 0, "xmax": end, "entries": entries})
    return getTextgridAsStr({"xmin": 0, "xmax": end, "tiers": tiers}, "long_textgrid", includeBlankSpaces=True)


def opener_files(recordings: Sequence[Recording], folder: Path) -> Iterator[tuple[str, str]]:
    """A TextGrid has no link, so a script opens it with its sound. No cell of its table begins as a formula does."""
    yield "open.praat", Path(__file__).with_name("open.praat").read_text(encoding="utf-8")
    rows = [("grid", "relative", "absolute")]
    for recording in recordings:
        absolute = recording.path.as_posix()
        rows.append(
            ("./" + file_name(f"{recording.id}.TextGrid"), relative_link(recording.path, folder) or absolute, absolute)
        )
    yield "audio.links", "".join("\t".join(map(printable, row)) + "\n" for row in rows)
