"""Scoring a class file from any system. It needs neither audio nor torch."""

import json
from os import PathLike
from pathlib import Path
from warnings import warn

from gpu_utd.corpus import Source, gold_of
from gpu_utd.corpus.source import as_source
from gpu_utd.errors import InputError, UtdWarning
from gpu_utd.evaluation import check_ids, read_classes, score_classes
from gpu_utd.output.folder import METRICS
from gpu_utd.runtime.files import write_json


def evaluate(
    corpus: str | PathLike[str] | Source, classes: str | PathLike[str], *, out: str | PathLike[str] | None = None
) -> dict:
    """The ZeroSpeech scores of a class file. With `out`, they also go under `classes` in its metrics.json."""
    gold = gold_of(as_source(corpus))
    if gold is None:
        raise InputError("the corpus has no gold phones to score against; add gold.phn or set corpus.phones")
    found = read_classes(Path(classes).expanduser())
    for warning in check_ids(gold, found.fragments.ids, str(classes)):
        warn(warning, UtdWarning, stacklevel=2)
    scores = score_classes(gold, found)
    if out is not None:
        path = Path(out, METRICS).expanduser()
        try:
            others = dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError):
            raise InputError(f"{path} is not a file of scores; choose another out") from None
        write_json(path, {**others, "classes": scores})
    return scores
