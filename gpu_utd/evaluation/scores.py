"""The ZeroSpeech scores of classes and of ranked pairs, as metrics.json holds them."""

import numpy as np

from gpu_utd.evaluation.arrays import number_slices
from gpu_utd.evaluation.coverage import covered_share
from gpu_utd.evaluation.curve import rank_pairs
from gpu_utd.evaluation.matches import boundary, grouping, type_and_token
from gpu_utd.evaluation.ned import class_ned
from gpu_utd.evaluation.reference import Reference, reference_of
from gpu_utd.evaluation.spelling import spoken
from gpu_utd.evaluation.timeline import Timeline, renumbered
from gpu_utd.evaluation.transcription import Runs, phone_timeline, transcribe
from gpu_utd.output.classes import as_written
from gpu_utd.records import Classes, Fragments, Gold, Integers, Pairs


def score_classes(gold: Gold, classes: Classes) -> dict:
    """`ned`, `coverage`, `grouping` and, given gold words, `type`, `token` and `boundary`. None where undefined."""
    return _of_classes(reference_of(gold), classes)


def score_pairs(gold: Gold, pairs: Pairs, trusted: int) -> dict:
    """The scores of the first `trusted` pairs as a class file, their `first_pair_ned`, and the whole list's `curve`."""
    return _of_pairs(reference_of(gold), pairs, trusted)


def score_run(gold: Gold, pairs: Pairs, trusted: int, terms: Classes, words: Classes | None) -> dict:
    """All of metrics.json, at the times that the run's files hold."""
    reference, lexicons = reference_of(gold), {"terms": terms, **({"words": words} if words else {})}
    scores = {name: _of_classes(reference, _as_written(each)) for name, each in lexicons.items()}
    return {"pairs": _of_pairs(reference, pairs, trusted), **scores}


def at_coverage(gold: Gold, pairs: Pairs, coverage: float) -> dict | None:
    """The point of the curve at the fewest pairs that reach a coverage (a fraction), or None if none do."""
    ranking = rank_pairs(phone_timeline(gold), pairs)
    depth = ranking.depth(coverage)
    return None if depth is None else ranking.point(depth)


def _of_classes(reference: Reference, classes: Classes) -> dict:
    fragments, runs, label = _transcribed(reference.phones, classes)
    return {
        "ned": class_ned(*spoken(reference.phones, runs), label),
        "coverage": covered_share(reference.phones, runs),
        **_matches(reference, fragments, runs, label),
    }


def _of_pairs(reference: Reference, pairs: Pairs, trusted: int) -> dict:
    ranking, trusted = rank_pairs(reference.phones, pairs), min(trusted, len(pairs))
    point = ranking.point(trusted)
    return {
        "ned": point["ned"],
        "coverage": point["coverage"],
        **_matches(reference, *_transcribed(reference.phones, _as_written(pairs[:trusted].as_classes()))),
        "first_pair_ned": point["first_pair_ned"],
        "curve": ranking.curve(through=trusted),
    }


def _as_written(classes: Classes) -> Classes:
    return Classes(as_written(classes.fragments), classes.label)


def _transcribed(phones: Timeline, classes: Classes) -> tuple[Fragments, Runs, Integers]:
    """The fragments that hold a phone, their runs, and their classes numbered from 0. No measure sees the others."""
    fragments = renumbered(classes.fragments, phones.spans.ids)
    runs = transcribe(phones, fragments)
    kept, filled = runs.transcribed, runs.stop > runs.first
    runs = Runs(runs.first[filled], runs.stop[filled], (np.cumsum(filled) - 1)[runs.of_fragment[kept]])
    return fragments[kept], runs, np.unique(classes.label[kept], return_inverse=True)[1]


def _matches(reference: Reference, fragments: Fragments, runs: Runs, label: Integers) -> dict:
    """Here the kind of a fragment or word is its whole spelling, silence included."""
    phones, words = reference.phones, reference.words
    token = number_slices(reference.timed, runs.first, runs.stop)[runs.of_fragment]
    if words is None:
        kind = number_slices(phones.label, runs.first, runs.stop)[runs.of_fragment]
        return {"grouping": grouping(fragments, token, kind, label)}
    first, stop = phones.overlapping(words.spans)
    kinds = number_slices(phones.label, np.append(runs.first, first), np.append(runs.stop, stop))
    kind, word_kind = kinds[runs.of_fragment], kinds[len(runs.first) :]
    return {
        "grouping": grouping(fragments, token, kind, label),
        **type_and_token(words, word_kind, fragments, kind),
        "boundary": boundary(phones, words, runs),
    }
