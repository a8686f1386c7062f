"""What copies, pauses, jingles and damage do to the lexicon.

`python -m bench.hazards [--corpus librispeech] [--seed 0] [SETTING=VALUE ...]` builds each case with the `hazards.py`
that comes with the corpora. A term is real if it joins two different moments of speech. It is junk if it is not real,
or if most of its occurrences lie in what holds no word.
"""

import argparse
import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.corpora import corpus_root

HAZARDS = ("clean", "trimmed", "recorder", "sentences", "gated", "intro", "ring", "damaged")
FIRST = 20

Span = tuple[str, float, float]


def rows_of(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]


def overlap(one: Span, other: Span) -> float:
    """As a share of the first."""
    return max(min(one[2], other[2]) - max(one[1], other[1]), 0) / (one[2] - one[1]) * (one[0] == other[0])


def judged(case: Path, run: Path) -> tuple[int, int]:
    """The number of real terms, and of junk among the first."""
    junk, terms = defaultdict(list), defaultdict(list)
    for name, onset, offset in rows_of(case / "junk.tsv"):
        junk[name].append((name, float(onset), float(offset)))
    originals = {copy: (original, float(cut)) for copy, original, cut in rows_of(case / "copies.tsv")}
    with (run / "terms.tsv").open(encoding="utf-8-sig", newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            name, cut = originals.get(row["file"], (row["file"], 0.0))
            terms[int(row["term"])].append((name, float(row["onset"]) + cut, float(row["offset"]) + cut))
    real = bad = 0
    for term, spans in terms.items():
        spoken = [span for span in spans if sum(overlap(span, each) for each in junk[span[0]]) < 0.5]
        real += (joins := any(not overlap(spoken[0], other) for other in spoken))
        bad += term < FIRST and (not joins or 2 * len(spoken) < len(spans))
    return real, bad


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="librispeech")
    parser.add_argument("--seed", default="0")
    parser.add_argument("settings", nargs="*")
    given = parser.parse_args()
    root = corpus_root(given.corpus)
    print(f"| Case | Real terms | Junk in the first {FIRST} |\n|---|---|---|")
    for hazard in HAZARDS:
        with TemporaryDirectory() as folder:
            case, run = Path(folder, "case"), Path(folder, "run")
            build = [root.parents[1] / "hazards.py", hazard, root, case, "--seed", given.seed]
            for command in (build, ["-m", "gpu_utd", f"corpus.root={case}", f"out={run}", *given.settings]):
                subprocess.run([sys.executable, *command], check=True, capture_output=True)
            print("| {} | {} | {} |".format(hazard, *judged(case, run)), flush=True)


if __name__ == "__main__":
    main()
