"""What translations do for Mboshi's pairs: python -m bench.translations [--features whisper] [--bansal STOP_LIST]"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from bench.lexicon import FEATURES, matched, percent
from bench.report import report
from gpu_utd.evaluation import at_coverage, score_pairs
from gpu_utd.evaluation.words import average_precision, correct_pairs
from gpu_utd.records import Gold, Pairs, Recording
from gpu_utd.rescoring.rules import rescore
from gpu_utd.selection.ranking import rank_pairs
from gpu_utd.settings import Agreement, Bansal
from gpu_utd.tensors import Matches, in_seconds

TOP_PAIRS = 400_000
Row = tuple[str, float | None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", choices=FEATURES, default="plp")
    parser.add_argument("--bansal", metavar="STOP_LIST", help="score the published rule, with this stop list")
    arguments = parser.parse_args()
    rule = Bansal(arguments.bansal) if arguments.bansal else Agreement()
    found, gold = matched("mboshi", arguments.features)
    speech, segments, recordings = found.speech, found.segments, found.corpus.recordings

    def rankings(matches: Matches) -> list[Pairs]:
        rescored = rescore(matches, found.trusted, speech, segments, recordings, rule).matches
        return [in_seconds(each, segments, speech.stretches, found.ids) for each in (matches, rescored)]

    before, after = rankings(found.matches)
    deep = rank_pairs(found.neighbours, speech, segments, candidates=found.neighbours.index.shape[1])[:TOP_PAIRS]
    rows = [
        *pair_rows(gold, before, found.trusted, "no translations"),
        *pair_rows(gold, after, found.trusted, "translations"),
        *precision_rows(gold, recordings, *rankings(deep)),
    ]
    name = f"translations-{arguments.features}{'-bansal' if arguments.bansal else ''}"
    report(name, [{"measure": measure, "Mboshi": figure} for measure, figure in rows])


def pair_rows(gold: Gold, pairs: Pairs, trusted: int, condition: str) -> Iterator[Row]:
    half, scores = at_coverage(gold, pairs, 0.5) or {}, score_pairs(gold, pairs, trusted)
    yield f"pairs, {condition}: NED at coverage 50", percent(half.get("ned"))
    yield f"pairs, {condition}: first-pair NED there", percent(half.get("first_pair_ned"))
    yield f"pairs, {condition}: NED of the trusted", percent(scores["ned"])
    yield f"pairs, {condition}: coverage of the trusted", percent(scores["coverage"])


def precision_rows(gold: Gold, recordings: Sequence[Recording], before: Pairs, after: Pairs) -> Iterator[Row]:
    """Translations are compared by recording, which is an utterance in Mboshi."""
    texts = [" ".join(each.text for each in recording.translations).lower() for recording in recordings]
    text = np.unique(texts, return_inverse=True)[1]
    rankings = [
        (correct_pairs(gold, pairs), text[pairs.first.recording] != text[pairs.second.recording])
        for pairs in (before, after)
    ]
    yield "pairs scored for average precision", len(before)
    for name, (without, with_them) in [
        ("AP", [average_precision(correct) for correct, _ in rankings]),
        ("AP, less identical translations", [average_precision(right[kept]) for right, kept in rankings]),
    ]:
        yield f"{name}: by sound alone", without
        yield f"{name}: with translations", with_them


if __name__ == "__main__":
    with torch.no_grad():
        main()
