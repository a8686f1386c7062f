"""SubRip and WebVTT subtitles as a table. In both, a cue is a line of times and the text down to a blank line."""

import html
import re
from pathlib import Path

from gpu_utd.corpus.tables import Table
from gpu_utd.errors import InputError

# The text also ends at the next cue's number or times, where the blank line is missing.
_CUE = re.compile(r"^[ \t]*(\d+:\S*?)[ \t]*-->[ \t]*(\S*).*\n((?:(?!(?:\d+ *\n)?.*\d *-->).+\n)*)", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.\S+)?\s+([^<>]+)>")
_STYLING = re.compile(r"</?\w[^<>]*>|\{\\[^{}]*\}")


def read_subtitles(path: Path, text: str) -> Table:
    cues = list(_CUE.finditer(text))
    if not cues and text.strip() and not text.startswith("WEBVTT"):
        raise InputError(f"{path} has no line of times such as 00:00:01,200 --> 00:00:02,500")
    lines, line, start = [], 1, 0
    for cue in cues:
        line, start = line + text.count("\n", start, cue.start()), cue.start()
        lines.append(line)
    said = [" ".join(html.unescape(_STYLING.sub("", cue[3])).split()) for cue in cues]
    columns = {
        "onset": [cue[1] for cue in cues],
        "offset": [cue[2] for cue in cues],
        "speaker": ["".join(_VOICE.findall(cue[3])[:1]).strip() for cue in cues],
        "label": said,
        "translation": said,
    }
    return Table(path, lines, columns, {})
