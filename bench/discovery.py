"""Whole commands from start-up to exit, with their scores, against the time of the paper's exact FAISS search.

That search takes hours, so it is timed on a sample of queries against all the segments, at its best batch size.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from bench.corpora import corpus_root, untranslated
from bench.report import report, timed
from gpu_utd import Settings
from gpu_utd.corpus import read_corpus
from gpu_utd.embedding.choice import make_embedder
from gpu_utd.embedding.embedder import embed_all
from gpu_utd.pipeline import read_speech
from gpu_utd.search.faiss import build_lookup
from gpu_utd.segments.choice import cut_segments
from gpu_utd.settings import Faiss, Paper

BATCH_SIZES = (256, 1024, 4096)


def command_seconds(*arguments: str) -> float:
    return timed(
        lambda: subprocess.run([sys.executable, "-m", "gpu_utd", *arguments], check=True, capture_output=True)
    )[1]


def whole_command(name: str, overrides: list[str], runs: int) -> dict:
    with tempfile.TemporaryDirectory() as out:
        arguments = [*overrides, "corpus.translations=null", "device=cpu", f"out={out}", "overwrite=true"]
        seconds = statistics.median(command_seconds(*arguments) for _ in range(runs))
        manifest, metrics = (json.loads(Path(out, file).read_text()) for file in ("run.json", "metrics.json"))
    print(name, manifest["seconds"], flush=True)
    pairs = metrics["pairs"]

    def at_half(key: str) -> float:
        coverage, values = np.array([(point["coverage"], point[key]) for point in pairs["curve"]], dtype=float).T
        return 100 * float(np.interp(0.5, coverage, values, right=np.nan))

    return {
        "command": name,
        "seconds": seconds,
        "peak GB": manifest["peak_bytes"] / 1e9,
        "NED at 50": at_half("ned"),
        "first-pair NED": at_half("first_pair_ned"),
        "trusted NED": 100 * pairs["ned"],
        "trusted coverage": 100 * pairs["coverage"],
    }


def paper_search_seconds(corpus: str) -> float:
    settings = Settings(Paper())
    _, speech = read_speech(read_corpus(untranslated(corpus)), settings, torch.device("cpu"))
    segments = cut_segments(speech, settings.segments)
    vectors = embed_all(make_embedder(speech, segments, settings), speech.frames, segments)
    lookup = build_lookup(vectors, Faiss())

    def scaled(batch: int) -> float:
        seconds = timed(lambda: lookup(vectors[:batch], Paper.k))[1] * len(vectors) / batch
        print(f"the paper's search in batches of {batch}: {seconds:.0f} s", flush=True)
        return seconds

    return min(map(scaled, BATCH_SIZES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each command, whose median is given")
    parser.add_argument("--no-paper", action="store_true", help="leave out the paper's search")
    options = parser.parse_args()
    mboshi, librispeech = (f"corpus.root={corpus_root(name)}" for name in ("mboshi", "librispeech"))
    commands = {
        "demo": ["+corpus=demo"],
        "LibriSpeech": [librispeech],
        "Mboshi": [mboshi],
        "Mboshi, no speech segments": [mboshi, "corpus.vad=null"],
    }
    rows = [whole_command(name, overrides, options.runs) for name, overrides in commands.items()]
    rows.append({"command": "--help", "seconds": command_seconds("--help")})
    if not options.no_paper:
        seconds = paper_search_seconds("mboshi")
        rows[2]["times faster"] = seconds / rows[2]["seconds"]
        rows.append({"command": "the paper's search of Mboshi, scaled from a sample", "seconds": seconds})
    report("discovery", rows, f"median of {options.runs}, no translations")


if __name__ == "__main__":
    main()
