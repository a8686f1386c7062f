"""Terms, rescoring and glosses against their targets: python -m bench.lexicon [--features whisper] [CORPUS...]"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from bench.corpora import corpus_root
from bench.report import report, timed
from gpu_utd import Settings, Source
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import at_coverage, score_classes, score_pairs
from gpu_utd.evaluation.lexicon import gloss_accuracy, word_recall
from gpu_utd.evaluation.words import average_precision, correct_pairs
from gpu_utd.lexicon.glosses import find_glosses
from gpu_utd.lexicon.terms import find_terms
from gpu_utd.pipeline import Pipeline, match_speech, read_speech
from gpu_utd.records import Gold, Pairs, Recording, Terms
from gpu_utd.rescoring.rules import rescore
from gpu_utd.rescoring.translations import translated_utterances
from gpu_utd.runtime.device import choose_device
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.selection.ranking import rank_pairs
from gpu_utd.settings.features import Plp, Whisper
from gpu_utd.settings.stages import Agreement, Bansal
from gpu_utd.tensors import Matches, Speech, in_seconds

FEATURES = {"plp": Plp(), "whisper": Whisper()}
TOP_PAIRS = 400_000
Row = tuple[str, float | None, str]  # measure, figure, target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["mboshi", "librispeech"])
    parser.add_argument("--features", choices=FEATURES, default="plp")
    parser.add_argument("--bansal", metavar="STOP_LIST", help="score the published rule, with this stop list")
    arguments = parser.parse_args()
    settings = Settings(features=FEATURES[arguments.features])
    rule = Bansal(arguments.bansal) if arguments.bansal else Agreement()
    figures: dict[tuple[str, str], dict[str, object]] = {}
    for name in arguments.corpora:
        source = Source(str(corpus_root(name)))
        (recordings, speech, found), seconds = timed(lambda source=source: matched(source, settings))
        for measure, figure, target in measures(gold_of(source), recordings, speech, found, seconds, rule):
            figures.setdefault((measure, target), {})[name] = figure
    rows = [{"measure": measure, **cells, "target on Mboshi": target} for (measure, target), cells in figures.items()]
    name = f"lexicon-{arguments.features}{'-bansal' if arguments.bansal else ''}"
    report(name, rows, "The run's time leaves out start-up, scoring and output, so the share is an upper bound.")


def matched(source: Source, settings: Settings) -> tuple[Sequence[Recording], Speech, Pipeline]:
    corpus, speech = read_speech(read_corpus(source), settings, choose_device(settings.device))
    return corpus.recordings, speech, match_speech(speech, settings, Stopwatch())


def measures(
    gold: Gold,
    recordings: Sequence[Recording],
    speech: Speech,
    found: Pipeline,
    matching_seconds: float,
    rule: Agreement | Bansal,
) -> Iterator[Row]:
    segments, trusted = found.segments, found.trusted

    def terms_of(matches: Matches) -> Terms:
        given = matches, trusted, found.vectors, segments, speech.stretches, recordings
        return find_terms(*given, frames=speech.frames, neighbours=found.neighbours)

    def rescored(matches: Matches) -> Matches:
        return rescore(matches, trusted, speech, segments, recordings, rule).matches

    def pairs_of(matches: Matches) -> Pairs:
        return in_seconds(matches, segments, speech.stretches, tuple(each.id for each in recordings))

    matches, rescoring_seconds = timed(lambda: rescored(found.matches))
    terms, terms_seconds = timed(lambda: terms_of(matches))
    glosses, glosses_seconds = timed(lambda: find_glosses(terms, recordings))
    translated = any(each.translations for each in recordings)
    yield from term_rows(gold, terms_of(found.matches) if translated else terms, "no translations", targets=True)
    yield from pair_rows(gold, pairs_of(found.matches), trusted, "no translations", "")
    if translated:
        yield from term_rows(gold, terms, "translations", targets=False)
        yield from pair_rows(gold, pairs_of(matches), trusted, "translations", "17.5 or less")
        deep = rank_pairs(found.neighbours, speech, segments, candidates=found.neighbours.index.shape[1])[:TOP_PAIRS]
        yield from precision_rows(gold, recordings, pairs_of(deep), pairs_of(rescored(deep)))
        accuracy = gloss_accuracy(gold, terms, glosses, translated_utterances(recordings))
        yield "200 commonest terms: right first gloss, %", percent(accuracy), "50 or more"
    seconds = {"rescoring": rescoring_seconds, "terms": terms_seconds, "glosses": glosses_seconds}
    yield from ((f"seconds for {stage}", taken, "") for stage, taken in seconds.items())
    yield "their share of the run, %", percent(1 / (1 + matching_seconds / sum(seconds.values()))), "15 or less"


def term_rows(gold: Gold, terms: Terms, condition: str, targets: bool) -> Iterator[Row]:
    scores, size = score_classes(gold, terms), np.bincount(terms.label)
    speakers = np.bincount([term for term, _ in set(zip(terms.label.tolist(), terms.speaker, strict=True))])
    rows = [
        ("NED", percent(scores["ned"]), "25 or less"),
        ("coverage", percent(scores["coverage"]), "50 or more"),
        ("number", len(size), ""),
        ("occurrences each", float(size.mean()), "4 or more"),
        ("share of a common word in one, %", percent(word_recall(gold, terms)), "35 or more with whisper"),
        ("the same, sharing half of both, %", percent(word_recall(gold, terms, both=True)), ""),
        ("of 5 or more, with 2 speakers, %", percent(np.mean(speakers[size >= 5] > 1)), "40 or more with whisper"),
    ]
    return ((f"terms, {condition}: {name}", figure, target if targets else "") for name, figure, target in rows)


def pair_rows(gold: Gold, pairs: Pairs, trusted: int, condition: str, target: str) -> Iterator[Row]:
    half, scores = at_coverage(gold, pairs, 0.5) or {}, score_pairs(gold, pairs, trusted)
    yield f"pairs, {condition}: NED at coverage 50", percent(half.get("ned")), target
    yield f"pairs, {condition}: first-pair NED there", percent(half.get("first_pair_ned")), ""
    yield f"pairs, {condition}: NED of the trusted", percent(scores["ned"]), ""
    yield f"pairs, {condition}: coverage of the trusted", percent(scores["coverage"]), ""


def precision_rows(gold: Gold, recordings: Sequence[Recording], before: Pairs, after: Pairs) -> Iterator[Row]:
    """Translations are compared by recording, which is an utterance in Mboshi."""
    texts = [" ".join(each.text for each in recording.translations).lower() for recording in recordings]
    text = np.unique(texts, return_inverse=True)[1]
    rankings = [
        (correct_pairs(gold, pairs), text[pairs.first.recording] != text[pairs.second.recording])
        for pairs in (before, after)
    ]
    yield "pairs scored for average precision", len(before), f"{TOP_PAIRS:,}"
    for name, targets, (without, with_them) in [
        ("AP", ("0.46 or more", "2 or more"), [average_precision(correct) for correct, _ in rankings]),
        ("AP, less identical translations", ("", ""), [average_precision(right[kept]) for right, kept in rankings]),
    ]:
        yield f"{name}: by sound alone", without, ""
        yield f"{name}: with translations", with_them, targets[0]
        yield f"{name}: ratio", with_them / without, targets[1]


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * float(share), 1)


if __name__ == "__main__":
    with torch.no_grad():
        main()
