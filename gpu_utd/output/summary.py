"""The few lines that a command prints when it ends."""

import numpy as np

from gpu_utd.errors import counted
from gpu_utd.records import Corpus, Run

MOST_LISTED = 10
LONGEST_LINE = 600


def run_summary(run: Run) -> list[str]:
    recordings = run.corpus.recordings
    speech = sum(recording.speech_seconds for recording in recordings)
    lines = [
        f"{counted(len(recordings), 'recording')}, {_duration(speech)} of speech, "
        f"on {run.device} ({run.ran['hardware']}) in {sum(run.seconds.values()):.1f} s",
        *run.corpus.notes,
        f"{counted(len(run.pairs), 'pair')}, of which the first {run.trusted_pairs:,} are trusted",
        f"{counted(len(np.unique(run.terms.label)), 'term')} with {counted(len(run.terms.label), 'occurrence')}"
        + (
            f", {len({each.term for each in run.glosses}):,} of the terms glossed"
            if run.glosses
            else f"; {_why_no_glosses(run)}"
        ),
    ]
    if run.words:
        lines.append(f"All speech cut into {counted(len(run.words.label), 'word')}")
    for name, scores in (run.metrics or {}).items():
        lines += score_summary(name, scores)
    return [*lines, f"Results are in {run.folder}; open report.html there to listen"]


def corpus_warnings(corpus: Corpus) -> list[str]:
    skipped = [f"skipped {each.path}: {each.reason}" for each in corpus.skipped]
    return [*_shortened(skipped, "skipped files"), *_shortened(list(corpus.warnings), "warnings")]


def score_summary(name: str, scores: dict) -> list[str]:
    """Scores in percent: one line, and one more for a ranked list or a lexicon."""
    if "query_map" in scores:
        overall, across = map(_percent, scores["same_different"].values())
        return [
            f"Scores of {name}: same-different AP {overall} ({across} across speakers), "
            f"query MAP {_percent(scores['query_map'])}, on {counted(scores['tokens'], 'gold word')}"
        ]
    figures = {"NED": scores["ned"], "coverage": scores["coverage"]}
    figures |= {f"{key} F": scores[key]["fscore"] for key in ("grouping", "type", "token", "boundary") if key in scores}
    lines = [f"Scores of {name}: " + ", ".join(f"{key} {_percent(value)}" for key, value in figures.items())]
    if half := next((point for point in scores.get("curve", ()) if (point["coverage"] or 0) >= 0.5), None):
        lines.append(
            f"  at coverage {_percent(half['coverage'])}: NED {_percent(half['ned'])}, "
            f"first-pair NED {_percent(half['first_pair_ned'])}"
        )
    if named := scores.get("naming", {}).get("300"):
        lines.append(
            f"  naming the first 300: yield {_percent(named['yield'])}, precision {_percent(named['precision'])}, "
            f"{counted(named['words'], 'different word')}"
        )
    return lines


def delta_summary(delta: float, k: int, segments: int, pairs: int) -> str:
    return (
        f"method.delta={delta:g} kept {k * delta / 100:.3g} of a segment's {k} neighbours on average, about "
        f"{int(segments * k * delta / 100):,} in all; without the segments themselves, their overlaps and repeats, "
        f"that left {counted(pairs, 'pair')}"
    )


def _why_no_glosses(run: Run) -> str:
    if any(recording.translations for recording in run.corpus.recordings):
        return "no translation word goes with any of them"
    return "no translations, so no glosses"


def _percent(fraction: float | None) -> str:
    return "undefined" if fraction is None else f"{100 * fraction:.1f}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.2f} h"


def _shortened(lines: list[str], kind: str) -> list[str]:
    lines = [line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}..." for line in lines]
    rest = len(lines) - MOST_LISTED
    return (
        [*lines[:MOST_LISTED], f"and {rest:,} more {kind}, which the folder's JSON record names"] if rest > 1 else lines
    )
