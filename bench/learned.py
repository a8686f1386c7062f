"""The self-trained RNN against the untrained embedding: one training on each corpus, then a search with its model.

`python -m bench.learned [--corpora mboshi librispeech] [--features plp] [--models DIR]`. With `--models`, the models
are kept there, and one that is there already is used without training again.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from bench.corpora import untranslated
from bench.features import FEATURES, figures
from bench.report import report, timed
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.embedding.rnn import CHECKPOINT
from gpu_utd.pipeline import match_speech, read_speech
from gpu_utd.runtime.device import choose_device, wait_for
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.settings import Default, Gaussian, Rnn
from gpu_utd.training import train


def learn(name: str, base: Settings, model: Path) -> dict[str, object]:
    if (model / CHECKPOINT).exists():
        return {}
    start = time.process_time()
    trained, seconds = timed(lambda: train(untranslated(name), base, out=model, progress=True))
    return {"rounds": len(trained.rounds), "train s": round(seconds), "train CPU s": round(time.process_time() - start)}


def measure(name: str, base: Settings, model: Path, embeddings: list[str]) -> list[dict[str, object]]:
    source, rows = untranslated(name), []
    cost = learn(name, base, model) if "rnn" in embeddings else {}
    device, gold = choose_device("auto"), gold_of(source)
    corpus, speech = read_speech(read_corpus(source), base, device)
    for embedding in embeddings:
        settings = replace(base, embedding=Rnn(str(model)) if embedding == "rnn" else Gaussian())
        watch, label = Stopwatch(wait=lambda: wait_for(device)), {"corpus": name, "embedding": embedding}
        found = match_speech(speech, settings, watch)
        seconds = {"embed s": round(watch.seconds["embedding"], 1), **(cost if embedding == "rnn" else {})}
        rows.append({**label, "pairs": "all", **figures(found, speech, corpus, gold), **seconds})
        del found  # its vectors take a gigabyte
        found = match_speech(speech, replace(settings, method=Default(across_speakers=True)), Stopwatch())
        rows.append({**label, "pairs": "across", **figures(found, speech, corpus, gold)})
        del found
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", default=["mboshi", "librispeech"])
    parser.add_argument("--embeddings", nargs="+", choices=["gaussian", "rnn"], default=["gaussian", "rnn"])
    parser.add_argument("--features", choices=FEATURES, default="plp")
    parser.add_argument("--models", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch, torch.no_grad():
        models = arguments.models or Path(scratch)
        base, kinds = Settings(features=FEATURES[arguments.features]), arguments.embeddings
        rows = [row for name in arguments.corpora for row in measure(name, base, models / name, kinds)]
    report("learned", rows, "No translations. NED, first-pair NED and the share across speakers are at coverage 50.")
