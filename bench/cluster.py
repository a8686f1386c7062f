"""The whole command with one and with two one-core workers, beside what the machine's second core can give at all.

That ceiling is the throughput of two one-thread commands at once, over that of one alone.
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from bench.corpora import corpus_root
from bench.discovery import command_seconds
from bench.report import report, timed
from bench.resume import checksums

SHARED_STAGES = ("features", "embedding", "search", "selection")


def measured(*keys: str) -> tuple[dict, dict]:
    with tempfile.TemporaryDirectory() as parent:
        seconds = command_seconds(*keys, "device=cpu", f"out={parent}/run")
        stages = json.loads(Path(parent, "run/run.json").read_text())["seconds"]
        print(keys, seconds, stages, flush=True)
        row = {"seconds": seconds, "features to selection": sum(stages[stage] for stage in SHARED_STAGES)}
        return row, checksums(Path(parent, "run"))


def ceiling() -> dict:
    def command(_: int = 0) -> None:
        measured(f"corpus.root={corpus_root('librispeech')}")

    with patch.dict(os.environ, OMP_NUM_THREADS="1"), ThreadPoolExecutor(2) as pool:
        alone, both = timed(command)[1], timed(lambda: list(pool.map(command, range(2))))[1]
    return {"run": "ceiling, on LibriSpeech", "times faster": 2 * alone / both}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", help="for the command; by default, Mboshi")
    parser.add_argument(
        "--workers-only", action="store_true", help="leave out the run without workers, and the ceiling"
    )
    options = parser.parse_args()
    keys = options.keys or [f"corpus.root={corpus_root('mboshi')}"]
    runs = {f"cluster={count}": measured(*keys, f"cluster={count}") for count in (1, 2)}
    runs |= {} if options.workers_only else {"no workers": measured(*keys)}
    one, expected = runs["cluster=1"]
    rows = [
        {
            "run": name,
            **row,
            "times faster": one["seconds"] / row["seconds"],
            "those stages, times faster": one["features to selection"] / row["features to selection"],
            "same files": files == expected,
        }
        for name, (row, files) in runs.items()
    ]
    report("cluster", rows if options.workers_only else [*rows, ceiling()], " ".join(keys))


if __name__ == "__main__":
    main()
