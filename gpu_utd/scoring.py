"""Scoring what any system found, or an embedding alone, and laying runs out for the ZeroSpeech benchmark."""

import json
import shutil
from collections.abc import Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from warnings import warn

from gpu_utd.corpus import Source, gold_of, read_corpus
from gpu_utd.corpus.source import as_source
from gpu_utd.errors import InputError, UtdWarning, listed, require
from gpu_utd.evaluation.classes import check_ids, read_found
from gpu_utd.evaluation.curve import score_pairs
from gpu_utd.evaluation.lexicon import lexicon_scores
from gpu_utd.evaluation.transcription import reference_of
from gpu_utd.output.folder import METRICS, is_finished, read_manifest
from gpu_utd.output.summary import corpus_warnings
from gpu_utd.records import Gold, Pairs
from gpu_utd.runtime.files import as_json, held, whole_file, write_json
from gpu_utd.settings import Settings, described

EVALUATED = "evaluated"  # the key of metrics.json that keeps every evaluation
LANGUAGES = ("english", "french", "mandarin", "german", "wolof")  # of the benchmark tde17


def evaluate(
    corpus: str | PathLike[str] | Source,
    classes: str | PathLike[str] | None = None,
    *,
    settings: Settings = Settings(),
    out: str | PathLike[str] | None = None,
) -> dict:
    """The scores of a class file or of a table of pairs or terms; without one, of the embedding in `settings`.

    With `out`, they are added to its metrics.json.
    """
    gold = required_gold(source := as_source(corpus))
    if classes is None:
        key, name, scores = "embedding", _changes(settings), _score_settings(source, gold, settings)
    else:
        path = Path(classes).expanduser()
        key, name, scores = "classes", f"{path.absolute().parent.name}/{path.name}", score_file(gold, path)
    if out is not None:
        _add_scores(Path(out).expanduser(), key, name, scores)
    return scores


def required_gold(source: Source) -> Gold:
    if (gold := gold_of(source)) is None:
        raise InputError("the corpus has no gold phones to score against; add gold.phn or set corpus.phones")
    return gold


def score_file(gold: Gold, path: Path) -> dict:
    """All the pairs of a table are trusted, unless it is a run's own."""
    found = read_found(path)
    for warning in check_ids(gold, (found.first if isinstance(found, Pairs) else found.fragments).ids, path):
        warn(warning, UtdWarning, stacklevel=3)
    if not isinstance(found, Pairs):
        return lexicon_scores(gold, reference_of(gold), found)
    is_ours = path.name == "pairs.tsv" and is_finished(path.parent)
    return score_pairs(gold, found, read_manifest(path.parent)["trusted_pairs"] if is_ours else len(found))


def _score_settings(source: Source, gold: Gold, settings: Settings) -> dict:
    """The stages up to the embedding. Nothing else here needs audio or torch."""
    from gpu_utd.pipeline import checked_device, pipeline_for

    if gold.words is None:
        raise InputError("scoring an embedding needs gold words; set corpus.words, or name a file with classes=")
    pipeline = pipeline_for(settings, checked_device(settings), listed=read_corpus(source), gold=gold)
    for warning in (*corpus_warnings(pipeline.corpus), *check_ids(gold, pipeline.ids, "the corpus")):
        warn(warning, UtdWarning, stacklevel=3)
    return pipeline.value("embedding_scores")


def _changes(settings: Settings) -> str:
    """What differs from the defaults in the stages that make an embedding."""
    ours, usual = described(settings), described(Settings())
    changes = (
        f"{stage}={value}" if key == "name" else f"{stage}.{key}={value}"
        for stage in ("method", "features", "segments", "embedding")
        for key, value in ours[stage].items()
        if value != usual[stage].get(key)
    )
    return " ".join(changes) or "default"


def read_metrics(folder: Path) -> dict[str, dict]:
    if not (path := folder / METRICS).exists():
        return {}
    try:
        return {name: {**scores} for name, scores in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{path} is not a file of scores; choose another folder") from None


def _add_scores(folder: Path, key: str, name: str, scores: dict) -> None:
    """`key` takes the latest scores, unless it holds a run's own. Other scores under one name get a number."""
    with held(folder):
        metrics, scores = read_metrics(folder), json.loads(as_json(scores))
        kept = metrics.setdefault(EVALUATED, {"earlier": metrics["classes"]} if "classes" in metrics else {})
        names = (name if number == 1 else f"{name} ({number})" for number in count(1))
        kept[next(each for each in names if kept.get(each, scores) == scores)] = scores
        if key == "classes" or not is_finished(folder):
            metrics[key] = scores
        write_json(folder / METRICS, metrics)


def submission(
    runs: Mapping[str, str | PathLike[str]],
    out: str | PathLike[str],
    *,
    classes: str = "terms",
    overwrite: bool = False,
) -> list[Path]:
    """Copy the class file of each language's run to LANGUAGE.txt, where the benchmark tde17 looks for it."""
    require(classes in ("pairs", "terms", "words"), "classes", classes, "pairs, terms or words")
    require(
        runs and runs.keys() <= {*LANGUAGES},
        "the choice of languages",
        listed(runs) or "empty",
        f"from {listed(LANGUAGES)}",
    )
    sources = {
        Path(out, f"{name}.txt").expanduser(): Path(run, f"{classes}.class").expanduser() for name, run in runs.items()
    }
    for target, source in sources.items():
        read_manifest(source.parent)
        if not source.exists() or not source.stat().st_size:
            hint = "; run it with segment=true" if classes == "words" else ""
            raise InputError(f"the run in {source.parent} has no {classes}, and the benchmark needs some{hint}")
        if target.exists() and target.stat().st_size and not overwrite:  # the benchmark's own template is empty
            raise InputError(f"{target} exists; choose another out, or set overwrite=true")
    for target, source in sources.items():
        with whole_file(target) as partial:
            shutil.copyfile(source, partial)
    return list(sources)
