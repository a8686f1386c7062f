"""One HTML file from the template, style and scripts in page/, and the data that they show."""

import html
import json
import math
from collections.abc import Sequence
from pathlib import Path
from string import Template

import numpy as np

from gpu_utd.output.report.clips import Clips
from gpu_utd.output.report.tape import CONTEXT, LEVELS, MU, REEL, Tape
from gpu_utd.records import SAMPLE_RATE, Floats, Fragments, Recording
from gpu_utd.runtime.files import whole_file

PAGE = Path(__file__).parent / "page"
SCRIPTS = ("data", "sound", "spectrogram", "review", "table", "list", "occurrences", "search", "terms", "keys", "main")


def occurrence_data(
    recordings: Sequence[Recording],
    fragments: Fragments,
    speakers: Sequence[str | None],
    scores: Floats,
    tape: Tape | Clips,
) -> dict:
    """What every page needs of its occurrences: columns, with times in samples and each name given once."""
    by_id = {recording.id: recording for recording in recordings}
    used, recording = np.unique(fragments.recording, return_inverse=True)
    names = {name: number for number, name in enumerate(dict.fromkeys(speakers))}
    return {
        "sound": {"rate": SAMPLE_RATE, "reel": REEL, "mu": MU, "levels": LEVELS, "context": in_samples(CONTEXT)},
        "recordings": [_recording(by_id[fragments.ids[number]], tape) for number in used.tolist()],
        "speakers": list(names),
        "occurrences": {
            "recording": recording.tolist(),
            "first": np.rint(fragments.onset * SAMPLE_RATE).astype(np.int64).tolist(),
            "last": np.rint(fragments.offset * SAMPLE_RATE).astype(np.int64).tolist(),
            "speaker": [names[name] for name in speakers],
            "score": [score if math.isfinite(score) else None for score in np.round(scores, 3).tolist()],
        },
    }


def in_samples(seconds: float) -> int:
    return round(min(seconds, 1e9) * SAMPLE_RATE)  # JSON has no infinity


def _recording(recording: Recording, tape: Tape | Clips) -> dict:
    translations = [(in_samples(each.onset), in_samples(each.offset), each.text) for each in recording.translations]
    return {"id": recording.id, "stretches": tape.stretches.get(recording.id, []), "translations": translations}


def write_page(path: Path, title: str, data: dict, reels: Sequence[bytes] = ()) -> None:
    """Users' text goes in as JSON, and the scripts only ever set it as text. `reels` are kept inside the page."""
    text = Template(_read("page.html")).substitute(
        title=html.escape(title),
        style=_read("style.css"),
        data=json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(_read(f"{name}.js") for name in SCRIPTS),
        reels=b"".join(reels).decode(),
    )
    with whole_file(path) as partial:
        partial.write_bytes(text.encode(errors="replace"))  # a file's name may be no valid text


def _read(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")
