"""Pages to listen to and review, which open from disk: a run's report.html, and the answer to a query.

A page is passed on to other people, so it holds no path, and nothing of a recording that its run did not use.
"""

import hashlib
import html
import json
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from string import Template

import numpy as np

from gpu_utd.errors import InputError, UtdWarning, counted
from gpu_utd.output import review as table
from gpu_utd.output.clips import CLIPS, LEVELS, MU, REEL, Index, Tape, in_samples, sample_spans, within, write_clips
from gpu_utd.output.naming import ALIKE, EXACT, milliseconds
from gpu_utd.output.originals import SAME_LENGTH, has_changed
from gpu_utd.output.summary import score_summary
from gpu_utd.output.tables import FORMULA
from gpu_utd.records import SAMPLE_RATE, Floats, Fragments, Gloss, Recording, Review, Terms, Turn
from gpu_utd.runtime.files import write_bytes

REPORT = "report.html"
PLOTS = {"ned_coverage.png": "NED against coverage", "ned_pairs.png": "NED against the number of pairs"}
CONTEXT = 2.0  # seconds played on each side of an occurrence
PAGE = Path(__file__).parent / "page"
SCRIPTS = "data sound spectrogram journal naming table transfer list occurrences search terms keys main"
RULES = {  # what the scripts share with their twins in Python
    "sound": {"rate": SAMPLE_RATE, "reel": REEL, "mu": MU, "levels": LEVELS, "context": in_samples(CONTEXT)},
    "naming": {"alike": ALIKE, "exact": EXACT, "sameLength": SAME_LENGTH},
    "table": {
        "file": table.REVIEW,
        "columns": table.COLUMNS,
        "format1": table.FORMAT_1_COLUMNS,
        "titles": list(table.TITLES.items()),
        "answers": list(table.ANSWERS.items()),
        "lost": table.LOST,
        "longest": table.LONGEST_WORD,
        "whole": table.WHOLE.pattern,
        "formula": FORMULA.pattern,
    },
}


def write_report(
    folder: Path,
    recordings: Sequence[Recording],
    terms: Terms,
    glosses: Sequence[Gloss] = (),
    tapes: Sequence[Path] = (),
    *,
    review: Review = Review(),
    earlier: Mapping[str, table.NumberedTerms] | None = None,
    metrics: dict | None = None,
    warning_count: int = 0,
) -> Path:
    """Write report.html and clips/, after the plots. `earlier` lets the page take up the work of format 1 reports."""
    name = "run-" + _digest([(each.id, each.seconds, sample_spans(each.speech)) for each in recordings])
    index = write_clips(folder, name, recordings, tapes)
    data = _page_data(recordings, terms.fragments, terms.speaker, terms.score, index, review)
    data["occurrences"]["term"] = terms.label.tolist()
    by_term = defaultdict(list)
    for gloss in glosses:
        by_term[int(gloss.term)].append((gloss.gloss, round(float(gloss.probability), 2)))
    sizes = {"term": len(np.unique(terms.label)), "occurrence": len(terms.label), "recording": len(recordings)}
    data |= {
        "summary": " · ".join(counted(number, noun) for noun, number in sizes.items()),
        "reels": f"{CLIPS}/{name}-",
        "glosses": by_term,
        "alike": [] if terms.alike is None else terms.alike.tolist(),
        "earlier": {run: _numbered(numbered, recordings) for run, numbered in (earlier or {}).items()},
        "scores": [line for name, scores in (metrics or {}).items() for line in score_summary(name, scores)],
        "plots": [plot for plot in PLOTS.items() if (folder / plot[0]).exists()],
        "warnings": [f"The run gave {counted(warning_count, 'warning')}, which run.json lists."] * bool(warning_count),
    }
    return _write_page(folder / REPORT, f"Terms in {folder.resolve().name}", data)


def write_query_page(
    path: Path,
    query: tuple[Recording, float, float],
    recordings: Sequence[Recording],
    hits: Fragments,
    scores: Floats,
    review: Review = Review(),
    report: str | None = None,
) -> Path:
    """The hits in the order given, below the query, with their sound inside the page. `report` is a link to the run's.

    A recording that cannot be read, or has changed, gives a warning; or an error, if there is a page to lose.
    """
    asked, onset, offset = query
    is_outside = not any(each.id == asked.id and each.path == asked.path for each in recordings)
    if is_outside:  # only the stretch itself was offered, and its file may be named like one of the run's
        asked = replace(asked, id=f"{asked.id} (query)", speech=())
    by_id = {each.id: each for each in (*recordings, asked)}
    ids = (*hits.ids, asked.id) if is_outside else hits.ids
    columns = (ids.index(asked.id), hits.recording), (onset, hits.onset), (offset, hits.offset)
    shown = Fragments(ids, *(np.append(first, rest) for first, rest in columns))
    reels: list[bytes] = []
    tape = Tape(lambda _, script: reels.append(script))
    unread = _read_around(shown, by_id, tape)
    for id_, reason in unread.items():
        if path.exists():
            raise InputError(f"{path} is left as it was, since a new page would have no sound for {id_}: {reason}")
        warnings.warn(f"the page has no sound for {id_}: {reason}", UtdWarning, stacklevel=2)
    speakers = [by_id[ids[number]].speaker for number in shown.recording.tolist()]
    data = _page_data(list(by_id.values()), shown, speakers, np.append(math.nan, scores), tape.index, review)
    data |= {
        "summary": counted(len(hits), "occurrence"),
        "query": {"isOutside": is_outside, "report": report},
        "warnings": [f"This page has no sound for {id_}." for id_ in unread],
    }
    return _write_page(path, f"Like {query[0].id}, {onset:g} to {offset:g} s", data, reels)


def _read_around(fragments: Fragments, by_id: Mapping[str, Recording], tape: Tape) -> dict[str, str]:
    """Put the fragments, and the speech around them, on the tape. Gives the reason for each recording that is not."""
    from gpu_utd.corpus.audio import read_span

    spans, unread = defaultdict(list), {}
    for number, onset, offset in zip(fragments.recording, fragments.onset, fragments.offset, strict=True):
        spans[fragments.ids[number]].append(Turn(float(onset), float(offset)))
    for id_, turns in spans.items():
        recording = by_id[id_]
        speech = sample_spans(None if recording.speech is None else (*recording.speech, *turns))
        around = sample_spans(Turn(turn.onset - CONTEXT, turn.offset + CONTEXT) for turn in turns)
        parts = [part for first, last in around for part in within(speech, first, last)]
        try:
            if recording.seconds and has_changed(recording):
                raise InputError(f"{recording.path} has changed since the run")
            tape.add(id_, ((a, read_span(recording.path, a / SAMPLE_RATE, b / SAMPLE_RATE)) for a, b in parts))
        except InputError as error:
            unread[id_] = str(error)
    tape.end_reel()
    return unread


def _page_data(
    recordings: Sequence[Recording],
    fragments: Fragments,
    speakers: Sequence[str | None],
    scores: Floats,
    index: Index,
    review: Review,
) -> dict:
    """What every page needs: columns, with times in milliseconds and each name given once."""
    numbers = {recording.id: number for number, recording in enumerate(recordings)}
    names = {name: number for number, name in enumerate(dict.fromkeys(speakers))}
    starts, ends = milliseconds(fragments)
    facts = [
        (numbers[file], round(1000 * onset), round(1000 * offset), text, int(verdict), int(heard), int(alone), gloss)
        for file, onset, offset, text, verdict, heard, alone, gloss, _ in map(astuple, review.facts)
    ]
    return RULES | {
        "recordings": [_recording(recording, index.get(recording.id, [])) for recording in recordings],
        "speakers": list(names),
        "occurrences": {
            "recording": np.array([numbers[id_] for id_ in fragments.ids], int)[fragments.recording].tolist(),
            "start": starts.tolist(),
            "end": ends.tolist(),
            "speaker": [names[name] for name in speakers],
            "score": [score if math.isfinite(score) else None for score in np.round(scores, 3).tolist()],
        },
        "review": {"facts": facts, "version": review.version, "digest": _digest(facts)},
    }


def _recording(recording: Recording, stretches: Sequence[tuple[int, int, int]]) -> dict:
    spans = [(first, first + length) for first, length, _ in stretches]
    said = [each for each in recording.translations if within(spans, in_samples(each.onset), in_samples(each.offset))]
    return {
        "id": recording.id,
        "seconds": round(recording.seconds or 0.0, 3),
        "speaker": recording.speaker,
        "stretches": stretches,
        "translations": [(round(1000 * t.onset), round(1000 * min(t.offset, 1e9)), t.text) for t in said],
    }


def _numbered(terms: table.NumberedTerms, recordings: Sequence[Recording]) -> dict[int, list]:
    """Each term's occurrences as (recording, start, end), or None where that recording has gone or changed."""
    now = {each.id: (number, each.seconds or 0.0) for number, each in enumerate(recordings)}
    return {
        term: [
            (now[fact.file][0], round(1000 * fact.onset), round(1000 * fact.offset))
            if fact.file in now and abs(now[fact.file][1] - (fact.file_seconds or 0.0)) <= SAME_LENGTH
            else None
            for fact in facts
        ]
        for term, facts in terms.items()
    }


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:10]


def _write_page(path: Path, title: str, data: dict, reels: Sequence[bytes] = ()) -> Path:
    """Users' text goes in as JSON, and the scripts only ever set it as text. `reels` are kept inside the page."""
    text = Template(_read("page.html")).substitute(
        title=html.escape(title),
        style=_read("style.css"),
        data=json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(_read(f"{name}.js") for name in SCRIPTS.split()),
        reels=b"".join(reels).decode(),
    )
    write_bytes(path, text.encode(errors="replace"))  # a file's name may be no valid text
    return path


def _read(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")
