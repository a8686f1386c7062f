"""The lexicon on the real corpora: python -m bench.lexicon [--features plp whisper] [--corpora mboshi ...]"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from bench.corpora import corpus_root
from bench.report import report
from gpu_utd import Settings, Source
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import naming, score_classes
from gpu_utd.evaluation.lexicon import gloss_accuracy, word_recall
from gpu_utd.pipeline import Pipeline, pipeline_for
from gpu_utd.records import Corpus, Gold
from gpu_utd.rescoring.translations import translated_utterances
from gpu_utd.runtime.device import choose_device
from gpu_utd.settings import Plp, Whisper

FEATURES = {"plp": Plp(), "whisper": Whisper()}
CORPORA = ("mboshi", "librispeech", "speechocean", "aishell")
Row = dict[str, object]


def matched(name: str, features: str) -> tuple[Pipeline, Gold]:
    source, settings = Source(str(corpus_root(name))), Settings(features=FEATURES[features])
    found = pipeline_for(settings, choose_device(settings.device), listed=read_corpus(source))
    found.value("trusted")
    return found, gold_of(source)


def continued(found: Pipeline, translations: bool = False, **given: object) -> Pipeline:
    """The stages after the pairs once more, for the same speech."""
    known = {name: found.value(name) for name in ("speech", "segments", "matches", "trusted")}
    recordings = found.corpus.recordings
    corpus = Corpus(recordings if translations else tuple(replace(each, translations=()) for each in recordings))
    return pipeline_for(Settings(segment=True), found.speech.frames.device, corpus=corpus, **known, **given)


def lexicon_rows(found: Pipeline, gold: Gold) -> Iterator[Row]:
    recordings = found.corpus.recordings
    for translations in sorted({False, any(each.translations for each in recordings)}):
        run = continued(found, translations)
        run.value("rescored")
        began = time.process_time()
        terms, words, glosses = run.terms, run.words, run.glosses
        seconds = time.process_time() - began
        named, scores, size = naming(gold, terms)["300"], score_classes(gold, terms), np.bincount(terms.label)
        speakers = np.bincount([term for term, _ in set(zip(terms.label.tolist(), terms.speaker, strict=True))])
        utterances = translated_utterances(recordings)
        shares = {
            "yield": named["yield"],
            "precision": named["precision"],
            "NED": scores["ned"],
            "coverage": scores["coverage"],
            "word in one term": word_recall(gold, terms, both=True),
            "two speakers": np.mean(speakers[:100] > 1),
            "token F": score_classes(gold, words)["token"]["fscore"],
            "first gloss": gloss_accuracy(gold, terms, glosses, utterances) if translations else None,
            "no stop words": gloss_accuracy(gold, terms, glosses, utterances, stop_words=0) if translations else None,
        }
        counts = {"names": named["words"], "terms": len(size), "words": len(words.label), "CPU s": round(seconds, 1)}
        yield {"translations": translations, **{name: percent(share) for name, share in shares.items()}, **counts}


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * float(share), 1)


def on_corpora(name: str, measure: Callable[[Pipeline, Gold], Iterator[Row]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    arguments = parser.parse_args()
    with torch.no_grad():
        rows = [
            {"corpus": corpus, "features": features, **row}
            for features in arguments.features
            for corpus in arguments.corpora
            for row in measure(*matched(corpus, features))
        ]
    report(name, rows)


if __name__ == "__main__":
    on_corpora("lexicon", lexicon_rows, __doc__)
