"""Wall seconds of every feature, from the command line and from Python, on short files and on one long file.

`python -m bench.commands [--sizes minute hours] [--only NAME...] [--skip NAME...] [--folder DIR] [--build]`.
The folder keeps the inputs, and each row's latest times as they come, so the table can be filled in several sittings.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.command_inputs import SHAPES, input_root
from bench.command_rows import ROWS, SIZES
from bench.report import RESULTS, report, timed
from gpu_utd.cli.commands import COMMANDS
from gpu_utd.cli.config import Request, plan
from gpu_utd.errors import UtdError
from gpu_utd.runtime.files import write_json

NOTE = (
    "CLI is start-up to exit; API is the same call in a warm process. Speech segments are given, except in detection. "
    "report is the default run's output stage. evaluate, export and query use that run. train is 30 steps."
)


def through_cli(words: list[str]) -> float:
    return timed(lambda: subprocess.run([sys.executable, "-m", "gpu_utd", *words], check=True, capture_output=True))[1]


def through_api(words: list[str]) -> float:
    [(command, job)] = plan(Request(words[0], words[1:]) if words[0] in COMMANDS else Request("discover", words))
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return timed(lambda: command.execute(job))[1]


INTERFACES = {"CLI": through_cli, "API": through_api}


@dataclass
class Column:
    """One size, shape and interface. Its runs are its own, since a repeated command would reuse their cache."""

    size: str
    shape: str
    interface: str
    inputs: Path
    runs: Path
    model: Path
    done: set[str] = field(default_factory=set)

    def measure(self, name: str) -> float:
        row, out, run = ROWS[name], self.runs / name, self.runs / "default"
        if row.needs and row.needs not in self.done:
            self.measure(row.needs)
        if row.stage:
            return stage_seconds(run)[row.stage]
        root = input_root(self.inputs, minutes_of(name, self.size), self.shape)
        id_, onset, *_ = (root / "vad.txt").read_text(encoding="utf-8").splitlines()[1].split("\t")
        command = f"{row.command} {cheaper_keys(name, self.size)}".replace(
            "{stretch}", f"audio={id_} onset={onset} offset={float(onset) + 0.5}"
        )
        words = [word.format(root=root, out=out, run=run, model=self.model) for word in command.split()]
        started = sum(os.times()[:4])
        seconds = INTERFACES[self.interface](words)
        busy = sum(os.times()[:4]) - started
        print(self.runs.name, name, f"{seconds:.2f} s, CPU {busy:.2f} s", stage_seconds(out) or "", flush=True)
        self.done.add(name)
        if out not in (run, self.model):
            shutil.rmtree(out, ignore_errors=True)
        return seconds


def stage_seconds(run: Path) -> dict[str, float]:
    return json.loads((run / "run.json").read_bytes())["seconds"] if (run / "run.json").exists() else {}


def minutes_of(name: str, size: str) -> int:
    return min(SIZES[size], ROWS[name].most_minutes)


def cheaper_keys(name: str, size: str) -> str:
    return ROWS[name].cheaper if size == "hours" else ""


def measure_all(names: list[str], sizes: list[str], folder: Path, scratch: Path) -> list[dict[str, object]]:
    """Every row in the folder's record, with these measured again. One that fails does not stop the others."""
    record = folder / "seconds.json"
    saved = json.loads(record.read_bytes()) if record.exists() else {}
    model = scratch / "warm-up/train"
    warm_up = Column("minute", "short", "API", folder, model.parent, model)
    if "rnn" in names:
        warm_up.measure("train")
    for size in sizes:
        columns = [
            Column(size, shape, interface, folder, scratch / f"{size}-{shape}-{interface}", model)
            for shape, interface in product(SHAPES, INTERFACES)
        ]
        for name in names:
            cells = {"feature": name, "minutes": minutes_of(name, size), "with": cheaper_keys(name, size)}
            try:
                if name not in warm_up.done:  # imports libraries, and compiles the loops for the command line too
                    warm_up.measure(name)
                cells |= {f"{each.shape} {each.interface}": round(each.measure(name), 2) for each in columns}
            except (UtdError, subprocess.CalledProcessError) as error:
                print(name, "failed:", getattr(error, "stderr", error), file=sys.stderr)
                cells["with"] = "FAILED"
            saved[f"{size} {name}"] = cells
            write_json(record, saved)
    return [saved[key] for size, name in product(SIZES, ROWS) if (key := f"{size} {name}") in saved]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="NAME", help=", ".join(ROWS))
    parser.add_argument("--skip", nargs="+", choices=ROWS, default=[], metavar="NAME")
    parser.add_argument("--folder", type=Path, default=RESULTS / "commands")
    parser.add_argument("--build", action="store_true", help="build the inputs, and time nothing")
    arguments = parser.parse_args()
    names = [name for name in ROWS if name in arguments.only and name not in arguments.skip]
    sizes = [size for size in SIZES if size in arguments.sizes]
    for name, size in product(names, sizes):
        input_root(arguments.folder, minutes_of(name, size), SHAPES[0])
    if not arguments.build:
        with TemporaryDirectory(dir=arguments.folder) as scratch:
            report("commands", measure_all(names, sizes, arguments.folder, Path(scratch)), NOTE)
