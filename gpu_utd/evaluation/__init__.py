"""Scores against gold alignments. Nothing here imports torch."""

from gpu_utd.evaluation.classes import check_ids, read_classes
from gpu_utd.evaluation.curve import at_coverage, pair_scores, score_pairs
from gpu_utd.evaluation.lexicon import lexicon_scores, naming
from gpu_utd.evaluation.metrics import score_classes
from gpu_utd.evaluation.transcription import reference_of
from gpu_utd.output.classes import as_written
from gpu_utd.records import Classes, Gold, Pairs

__all__ = ["at_coverage", "check_ids", "naming", "read_classes", "score_classes", "score_pairs", "score_run"]


def score_run(gold: Gold, pairs: Pairs, trusted: int, terms: Classes, words: Classes | None) -> dict:
    """The `pairs`, `terms` and `words` of metrics.json, at the times that the run's files hold."""
    reference, lexicons = reference_of(gold), {"terms": terms, "words": words}
    scores = {name: lexicon_scores(gold, reference, as_written(each)) for name, each in lexicons.items() if each}
    return {"pairs": pair_scores(reference, pairs, trusted), **scores}
