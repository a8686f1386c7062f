"""Full segmentation on the real corpora, beside a cut every 0.3 s.

`python -m bench.segmentation [--features plp whisper] [--corpora mboshi librispeech]`
"""

import argparse

import numpy as np
import torch

from bench.corpora import untranslated
from bench.features import FEATURES
from bench.report import report
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import score_classes
from gpu_utd.pipeline import match_speech, read_speech
from gpu_utd.records import Classes, Gold
from gpu_utd.runtime.device import choose_device, wait_for
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.segmentation.words import find_words
from gpu_utd.tensors import Segments, Stretches, fragments_of, ragged_range


def cut_every(frames: int, stretches: Stretches, ids: tuple[str, ...]) -> Classes:
    stretch, step = ragged_range(-(-stretches.length // frames))
    start = stretches.start[stretch] + step * frames
    words = Segments(start, (start + frames).minimum(stretches.end[stretch]), stretch, stretches.recording[stretch])
    return Classes(fragments_of(words, stretches, ids), np.arange(len(words)))


def inner_fscore(boundary: dict, given: dict) -> float:
    """Boundary F once the boundaries that whole stretches have are taken from both the found and the gold."""
    hits = boundary["recall"] - given["recall"]  # all three are shares of the gold boundaries
    found = boundary["recall"] / boundary["precision"] - given["recall"] / given["precision"]
    return 2 * hits / (found + 1 - given["recall"])


def figures(gold: Gold, words: Classes, stretches: Stretches) -> dict[str, object]:
    scores = score_classes(gold, words)
    given = score_classes(gold, cut_every(int(stretches.length.max()), stretches, words.fragments.ids))["boundary"]
    seconds = (words.fragments.offset - words.fragments.onset).round(2)
    shares = {
        **{f"{name} F": scores[name]["fscore"] for name in ("token", "boundary")},
        "inner boundary F": inner_fscore(scores["boundary"], given),
        **{f"{name} F": scores[name]["fscore"] for name in ("type", "grouping")},
        "NED": scores["ned"],
        "under 0.2 s": np.mean(seconds < 0.2),
        "over 0.5 s": np.mean(seconds > 0.5),
    }
    counts = {"words": len(words.label), "terms": int(words.label.max()) + 1}
    return {name: round(100 * float(share), 1) for name, share in shares.items() if share is not None} | counts


def measure(name: str, features: str, baseline: bool) -> list[dict[str, object]]:
    source, settings = untranslated(name), Settings(features=FEATURES[features])
    device, gold = choose_device(settings.device), gold_of(source)
    watch = Stopwatch(wait=lambda: wait_for(device))
    with watch.stage("features"):
        corpus, speech = read_speech(read_corpus(source), settings, device)
    found, ids = match_speech(speech, settings, watch), tuple(each.id for each in corpus.recordings)
    to_pairs = sum(watch.seconds.values())
    with watch.stage("words"):
        words = find_words(speech, ids, settings, found.segments, found.neighbours)
    seconds = {"to pairs s": round(to_pairs, 1), "words s": round(watch.seconds["words"], 1)}
    ours = {"corpus": name, "system": features, **figures(gold, words, speech.stretches), **seconds}
    if not baseline:
        return [ours]
    regular = figures(gold, cut_every(30, speech.stretches, ids), speech.stretches)
    return [{**dict.fromkeys(ours, ""), "corpus": name, "system": "every 0.3 s", **regular}, ours]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=["plp", "whisper"])
    parser.add_argument("--corpora", nargs="+", default=["mboshi", "librispeech"])
    arguments = parser.parse_args()
    rows = []
    with torch.no_grad():
        for name in arguments.corpora:
            for number, features in enumerate(arguments.features):
                rows += measure(name, features, baseline=number == 0)
    report("segmentation", rows, "No translations. Inner boundary F leaves out the edges of speech stretches.")
