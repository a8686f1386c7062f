"""A run's report.html."""

import shutil
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpu_utd.errors import counted
from gpu_utd.output.report.clips import CLIPS, Clips, taped
from gpu_utd.output.report.document import occurrence_data, write_page
from gpu_utd.output.report.identity import REVIEW, REVIEW_COLUMNS, run_name
from gpu_utd.output.report.tape import REEL
from gpu_utd.output.summary import score_summary
from gpu_utd.output.tables import FORMULA
from gpu_utd.records import Corpus, Gloss, Recording, Skipped, Terms

REPORT = "report.html"
PLOTS = {"ned_coverage.png": "NED against coverage", "ned_pairs.png": "NED against the number of pairs"}


def write_report(
    folder: Path,
    recordings: Sequence[Recording],
    terms: Terms,
    glosses: Sequence[Gloss] = (),
    tapes: Sequence[Path] = (),
    *,
    metrics: dict | None = None,
    warnings: Sequence[str] = (),
) -> Path:
    """Write report.html and clips/, after the plots. Recordings that are on none of the `tapes` are decoded again."""
    run = run_name(terms)
    used = {terms.fragments.ids[number] for number in np.unique(terms.fragments.recording).tolist()}
    clips, spare = Clips(), folder / f".partial-{CLIPS}"
    try:
        for tape in tapes:
            clips.add(tape)
        _tape([each for each in recordings if each.id in used and each.id not in clips.stretches], spare)
        clips.add(spare)
        data = occurrence_data(recordings, terms.fragments, terms.speaker, terms.score, clips)
        stretches = (stretch for recording in data["recordings"] for stretch in recording["stretches"])
        reels = {reel for _, length, at in stretches for reel in range(at // REEL, (at + length - 1) // REEL + 1)}
        clips.publish(folder, run, reels)
    finally:
        shutil.rmtree(spare, ignore_errors=True)
    by_term = defaultdict(list)
    for gloss in glosses:
        by_term[int(gloss.term)].append((gloss.gloss, round(float(gloss.probability), 2)))
    sizes = {"term": len(np.unique(terms.label)), "occurrence": len(terms.label), "recording": len(recordings)}
    data["occurrences"]["term"] = terms.label.tolist()
    data |= {
        "summary": " · ".join(counted(number, noun) for noun, number in sizes.items()),
        "reels": f"{CLIPS}/{run}-",
        "glosses": by_term,
        "review": {"run": run, "file": f"{REVIEW}.tsv", "columns": REVIEW_COLUMNS, "formula": FORMULA.pattern},
        "scores": [line for name, scores in (metrics or {}).items() for line in score_summary(name, scores)],
        "plots": [plot for plot in PLOTS.items() if (folder / plot[0]).exists()],
        "warnings": list(warnings),
    }
    write_page(folder / REPORT, f"Terms in {folder.resolve().name}", data)
    return folder / REPORT


def _tape(recordings: list[Recording], folder: Path) -> None:
    from gpu_utd.corpus.decoding import decode

    results = decode(Corpus(tuple(recordings))) if recordings else ()
    heard = ((each.recording, each.samples) for each in results if not isinstance(each, Skipped))
    deque(taped(heard, folder), maxlen=0)  # the page says so where it has no sound
