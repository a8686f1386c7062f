"""What the columns of a table mean, and times as people write them."""

import re
import unicodedata
from collections.abc import Collection, Sequence

# A header names a role by one of these words. Where several columns do, the earlier word wins.
_WORDS = {
    "id": "recording file filename fichier archivo arquivo datei audio wav path f fid rec enregistrement id "
    "utterance utt item name",
    "onset": "onset start begin beginning starttime tmin xmin from debut inicio anfang beginn",
    "offset": "offset end stop endtime tmax xmax to fin fim ende",
    "duration": "duration dur length duree duracion dauer",
    "speaker": "speaker spk spkr participant talker locuteur hablante falante sprecher",
    "translation": "translation traduction traduccion traducao ubersetzung gloss meaning text",
    "label": "label phone phoneme word text",
}
_MILLISECONDS = {"ms", "msec", "millis", "milliseconds"}
_FILLERS = _MILLISECONDS | {"id", "name", "time", "s", "ss", "hh", "mm", "sec", "secs", "seconds", "in", "free"}
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:s|secs?|seconds)?")
TIMES = ("onset", "offset", "duration")


def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return re.findall(r"[a-z]+|\d+", unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode().lower())


def header_roles(cells: Sequence[str], roles: Collection[str]) -> dict[str, int]:
    """The column of each role that a row names, if it is a header."""
    meant = [set(_words(re.sub(r"\(.*\)", "", cell))) for cell in cells]
    titles = [(column, title) for column, title in enumerate(meant) if len(title - _FILLERS) <= 1]
    found: dict[str, int] = {}
    for role in (role for role in _WORDS if role in roles):
        for word in _WORDS[role].split():
            for column, title in titles:
                if word in title and title <= _FILLERS | {word} and column not in found.values():
                    found.setdefault(role, column)
    return found


def seconds_per_unit(title: str) -> float:
    """0.001 for `start (ms)`, and 1 for `start` or ELAN's `Begin Time - ss.msec`."""
    words = set(_words(title))
    return 0.001 if words & _MILLISECONDS and "ss" not in words else 1.0


def parse_time(cell: str) -> float | None:
    """Seconds from `1.5`, `1,5`, `1.5 s`, `1,001.5` or `0:01:02.5`; None for anything else."""
    text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell).lower()).replace("−", "-")
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.rindex), "")
    if not (match := _CLOCK.fullmatch(text.replace(",", "."))):
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds
