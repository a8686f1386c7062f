"""An ELAN file as tiers, timed in seconds of the recording that it links to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpu_utd.corpus.links import Link, find_link
from gpu_utd.corpus.recordings import Names
from gpu_utd.corpus.tiers import Tier
from gpu_utd.errors import InputError


def _linked(media: list[dict[str, str]], path: Path, names: Names) -> tuple[Link | None, float]:
    """The recording that the media links name, and its time origin. Sound is preferred to video."""
    media = sorted(media, key=lambda link: not link.get("MIME_TYPE", "").startswith("audio"))
    for link in media:
        if found := find_link(link.get("RELATIVE_MEDIA_URL", ""), link.get("MEDIA_URL", ""), path, names):
            return found, float(link.get("TIME_ORIGIN", 0)) / 1000
    return None, float(media[0].get("TIME_ORIGIN", 0)) / 1000 if media else 0.0


def _slot_times(eaf: Any) -> dict[str, float]:
    """Seconds of each time slot. Those that ELAN left unaligned share out the time between their neighbours."""
    times = {slot: value / 1000 for slot, value in eaf.timeslots.items() if value is not None}
    for aligned, *_ in eaf.tiers.values():
        following = {start: end for start, end, *_ in aligned.values()}
        for start in [start for start in following if start in times]:
            chain = [following[start]]
            while chain[-1] not in times and chain[-1] in following and len(chain) <= len(following):
                chain.append(following[chain[-1]])
            if chain[-1] in times:
                step = (times[chain[-1]] - times[start]) / len(chain)
                times.update({slot: times[start] + step * place for place, slot in enumerate(chain[:-1], 1)})
    return times


def _tiers(eaf: Any, origin: float) -> Iterator[Tier]:
    times = _slot_times(eaf)
    slots = {key: value[:2] for aligned, *_ in eaf.tiers.values() for key, value in aligned.items()}
    parents = {key: value[0] for _, referring, *_ in eaf.tiers.values() for key, value in referring.items()}
    for name, (aligned, referring, attributes, _) in eaf.tiers.items():
        labels = {key: value[2] for key, value in aligned.items()} | {key: value[1] for key, value in referring.items()}
        intervals = []
        for key, label in labels.items():
            for _ in eaf.tiers:  # a chain of references is no longer than the number of tiers
                key = parents.get(key, key)
            if label.strip() and all(slot in times for slot in slots[key]):
                start, end = slots[key]
                intervals.append((times[start] + origin, times[end] + origin, label.strip()))
        participant = attributes.get("PARTICIPANT", "").strip() or None
        kind = attributes.get("LINGUISTIC_TYPE_REF", "")
        yield Tier(name, tuple(intervals), participant, "PARENT_REF" in attributes, kind)


def read_elan(path: Path, names: Names) -> tuple[Link | None, list[Tier]]:
    """The linked recording, if it is in the corpus, and the tiers."""
    from pympi.Elan import Eaf

    try:
        eaf = Eaf(str(path), suppress_version_warning=True)
        link, origin = _linked(eaf.media_descriptors, path, names)
        return link, list(_tiers(eaf, origin))
    except InputError:
        raise
    except Exception as error:  # pympi raises a bare Exception for bad XML, and KeyError for a missing attribute
        raise InputError(f"{path} is not a whole ELAN file; open it in ELAN and save it again") from error
