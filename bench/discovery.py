"""Whole commands from start-up to exit, with their scores, against the time of the paper's exact search.

That search takes hours, so it is timed on a sample of queries against all the segments, by FAISS and by torch.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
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
from gpu_utd.search.exact import exact_best
from gpu_utd.search.faiss import build_lookup
from gpu_utd.segments.choice import cut_segments
from gpu_utd.settings import Faiss, Paper

BATCH_SIZES = (256, 2048)


def command_seconds(*arguments: str, source: Path | None = None) -> float:
    """`source` is another checkout to run in place of this one."""
    return timed(
        lambda: subprocess.run(
            [sys.executable, "-m", "gpu_utd", *arguments], check=True, capture_output=True, cwd=source
        )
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


def paper_search_seconds(corpus: str) -> dict[str, float]:
    settings = Settings(Paper())
    _, speech = read_speech(read_corpus(untranslated(corpus)), settings, torch.device("cpu"))
    segments = cut_segments(speech, settings.segments)
    vectors = embed_all(make_embedder(speech, segments, settings), speech.frames, segments)
    lookup, ours = build_lookup(vectors, Faiss()), exact_best(vectors, segments, len(vectors), Paper.k, False, 1)

    def scaled(search: Callable[[slice], object], batch: int) -> float:
        return timed(lambda: search(slice(0, batch)))[1] * len(vectors) / batch

    return {
        "FAISS": min(scaled(lambda rows: lookup(vectors[rows], Paper.k), batch) for batch in BATCH_SIZES),
        "search=exact": scaled(ours, BATCH_SIZES[-1]),
    }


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
        rows[2]["times faster"] = min(seconds.values()) / rows[2]["seconds"]
        rows += [
            {"command": f"the paper's search of Mboshi, by {way}", "seconds": each} for way, each in seconds.items()
        ]
    report("discovery", rows, f"median of {options.runs}, no translations")


if __name__ == "__main__":
    main()
