"""Running again with one late setting changed, and runs that are killed at random moments and then carried on."""

import argparse
import hashlib
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.corpora import corpus_root
from bench.discovery import command_seconds
from bench.report import report

CHANGES = ("lexicon.likeness=0.9", "method.coverage=0.8")


def checksums(folder: Path) -> dict[str, str]:
    """Of every file but the cache, the lock and run.json, which holds times."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    kept = (name for name in names if name.parts[0] not in ("cache", ".lock", "run.json"))
    return {str(name): hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in kept}


def again(corpus: str, features: str) -> list[dict]:
    with tempfile.TemporaryDirectory() as out:
        command = (
            f"corpus.root={corpus_root(corpus)}",
            "device=cpu",
            f"features={features}",
            f"out={out}",
            "overwrite=true",
        )
        first = command_seconds(*command)
        later = {change: command_seconds(*command, *CHANGES[: n + 1]) for n, change in enumerate(CHANGES)}
        review = Path(out, "known.tsv")
        id_, onset, offset, word = (corpus_root(corpus) / "gold.wrd").read_text(encoding="utf-8").split()[4:8]
        review.write_text(f"file\tonset\toffset\ttranscription\n{id_}\t{onset}\t{offset}\t{word}\n", encoding="utf-8")
        later["a review"] = command_seconds(*command, *CHANGES, f"review={review}")
    rows = [{"run": f"again with {key}", "seconds": each, "times faster": first / each} for key, each in later.items()]
    return [{"run": f"{corpus}, the first", "seconds": first}, *rows]


def killed(corpus: str, kills: int) -> list[dict]:
    """Each kill is of a fresh run. A run that ends before its moment comes is not counted."""
    draw, same, stages, resumed = random.Random(0), 0, [], []
    command = [f"corpus.root={corpus_root(corpus)}", "device=cpu"]
    with tempfile.TemporaryDirectory() as parent:
        unbroken = command_seconds(*command, f"out={parent}/run")
        expected = checksums(Path(parent, "run"))
    while len(resumed) < kills:
        with tempfile.TemporaryDirectory() as parent:
            out = Path(parent, "run")
            process = subprocess.Popen(
                [sys.executable, "-m", "gpu_utd", *command, f"out={out}"], stdout=subprocess.PIPE
            )
            try:
                process.wait(draw.uniform(0, unbroken))
            except subprocess.TimeoutExpired:
                process.kill()
            process.communicate()
            if process.returncode != -signal.SIGKILL:
                continue
            shards = sorted(out.glob("cache/shards/*-*/checksum"), key=lambda path: path.stat().st_mtime_ns)
            stages.append(shards[-1].parent.name.partition("-")[0] if shards else "none")
            is_finished = (out / "run.json").exists() and not (out / ".unfinished").exists()
            resumed.append(0.0 if is_finished else command_seconds(*command, f"out={out}"))
            same += checksums(out) == expected
            print(f"killed after {stages[-1]}, carried on in {resumed[-1]:.1f} s; {same} the same", flush=True)
    return [
        {"run": f"{corpus}, unbroken", "seconds": unbroken, "files": len(expected)},
        {
            "run": f"carried on after {kills} kills (mean)",
            "seconds": sum(resumed) / kills,
            "same files": same,
            "last shard before a kill": " ".join(sorted(set(stages))),
        },
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--corpus", default="librispeech", help="to kill; Mboshi is the one that is run again")
    parser.add_argument("--features", default="plp", help="of the runs that are repeated")
    options = parser.parse_args()
    report(
        "resume", again("mboshi", options.features) + (killed(options.corpus, options.kills) if options.kills else [])
    )


if __name__ == "__main__":
    main()
