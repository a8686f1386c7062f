"""One recording's layers as an ELAN file."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from pympi.Elan import Eaf, to_string

from gpu_utd.corpus.recordings import MEDIA
from gpu_utd.output.export.layers import GLOSSES, TERMS, Annotation, printable, tier_name
from gpu_utd.records import Recording

_TYPES = {".wav": "audio/x-wav", ".mp4": "video/mp4", ".mpg": "video/mpeg", ".mov": "video/quicktime"}


def relative_link(audio: Path, folder: Path) -> str | None:
    """`../../audio/a.wav`, or None for a file on another drive."""
    try:
        link = os.path.relpath(audio, folder).replace(os.sep, "/")
    except ValueError:
        return None
    return link if link.startswith("../") else f"./{link}"


def elan_text(recording: Recording, layers: Sequence[Sequence[Annotation]], folder: Path, date: str) -> str:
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
        (time, side, layer, place)
        for layer, annotations in enumerate(layers)
        for place, each in enumerate(annotations)
        for side, time in (("end", each.end), ("start", each.start))
    )
    slots = {key[1:]: eaf.generate_ts_id(key[0]) for key in times}
    speaker, ids = recording.speaker and printable(recording.speaker), count(1)
    for layer, annotations in enumerate(layers):
        terms, glosses = tier_name(TERMS, layer), tier_name(GLOSSES, layer)
        eaf.add_tier(terms, TERMS, part=speaker)
        if any(each.gloss for each in annotations):
            eaf.add_tier(glosses, GLOSSES, parent=terms, part=speaker)
        for place, each in enumerate(annotations):
            id_ = f"a{next(ids)}"
            eaf.tiers[terms][0][id_] = slots["start", layer, place], slots["end", layer, place], each.label, None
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
