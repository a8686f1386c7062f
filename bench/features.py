"""Each kind of features on the real corpora: all pairs, and the pairs that join two speakers alone.

`python -m bench.features [--features plp whisper] [--corpora mboshi librispeech]`. Run the demo with a model first,
or its download is timed too.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from bench.corpora import untranslated
from bench.report import report
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation.curve import rank_pairs as scored_ranking
from gpu_utd.evaluation.transcription import phone_timeline
from gpu_utd.pipeline import Pipeline, match_speech, read_speech
from gpu_utd.records import Corpus, Gold
from gpu_utd.runtime.device import choose_device, wait_for
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.settings import Default
from gpu_utd.settings.features import Features, Plp, Pretrained, Whisper
from gpu_utd.tensors import Speech, in_seconds

FEATURES: dict[str, Features] = {
    "plp": Plp(),
    "whisper": Whisper(),
    "whisper-tiny": Whisper("openai/whisper-tiny", 3),
    "wav2vec2": Pretrained("facebook/wav2vec2-base-960h", 5),
}


def figures(found: Pipeline, speech: Speech, corpus: Corpus, gold: Gold) -> dict[str, object]:
    """Percentages at coverage 50, and for the trusted pairs."""
    matches, ids = found.matches, tuple(each.id for each in corpus.recordings)
    ranking = scored_ranking(phone_timeline(gold), in_seconds(matches, found.segments, speech.stretches, ids))
    speaker = speech.stretches.speaker[found.segments.stretch]
    across = (speaker[matches.first] != speaker[matches.second]).cpu().numpy()
    row: dict[str, object] = {}
    for prefix, depth in [("", ranking.depth(0.5)), ("trusted ", found.trusted)]:
        if depth:
            point = ranking.point(depth)
            shares = {"NED": point["ned"], "first-pair": point["first_pair_ned"], "across": np.mean(across[:depth])}
            shares |= {"coverage": point["coverage"]} if prefix else {}
            row |= {prefix + name: round(100 * float(share), 1) for name, share in shares.items()}
    return row


def measure(name: str, features: str) -> list[dict[str, object]]:
    source, settings = untranslated(name), Settings(features=FEATURES[features])
    device, gold = choose_device(settings.device), gold_of(source)
    watch = Stopwatch(wait=lambda: wait_for(device))
    with watch.stage("features"):
        corpus, speech = read_speech(read_corpus(source), settings, device)
    found = match_speech(speech, settings, watch)
    seconds = {"features s": round(watch.seconds["features"], 1), "to pairs s": round(sum(watch.seconds.values()), 1)}
    across = match_speech(speech, replace(settings, method=Default(across_speakers=True)), Stopwatch())
    label = {"corpus": name, "features": features}
    return [
        {**label, "pairs": "all", **figures(found, speech, corpus, gold), **seconds},
        {**label, "pairs": "across", **figures(across, speech, corpus, gold)},
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=["plp", "whisper"])
    parser.add_argument("--corpora", nargs="+", default=["mboshi", "librispeech"])
    arguments = parser.parse_args()
    with torch.no_grad():
        rows = [row for name in arguments.corpora for each in arguments.features for row in measure(name, each)]
    report("features", rows, "No translations. NED, first-pair NED and the share across speakers are at coverage 50.")
