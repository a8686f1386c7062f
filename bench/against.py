"""Whole commands against those of another checkout, turn by turn: python -m bench.against OTHER [CASE...]

OTHER must be able to import its own dependencies. The corpora are FLAC, and are kept in `--folder`.
"""

import argparse
import json
import shutil
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from bench.command_inputs import input_root
from bench.corpora import corpus_root
from bench.discovery import command_seconds
from bench.perturbed import perturbed_corpus
from bench.report import RESULTS, report

CASES = {"default": 3, "whisper": 1, "minute": 3, "hours": 1}  # runs of each, whose median is given


def as_flac(name: str, folder: Path) -> Path:
    def copy(source: str, target: str) -> None:
        if source.endswith(".opus"):
            samples, rate = soundfile.read(source)
            soundfile.write(Path(target).with_suffix(".flac"), samples.clip(-1, 1), rate)
        else:
            shutil.copyfile(source, target)

    root = folder / f"{name}-flac"
    return root if root.exists() else shutil.copytree(corpus_root(name), root, copy_function=copy)


def keys_of(case: str, folder: Path) -> list[str]:
    if case == "hours":
        return [f"corpus.root={perturbed_corpus('mboshi', 10, folder)}", "memory=8"]
    root = input_root(folder, 1, "short") if case == "minute" else as_flac("mboshi", folder)
    return [f"corpus.root={root}", f"features={'plp' if case == 'default' else 'whisper'}"]


def measured(keys: list[str], source: Path | None, folder: Path) -> dict[str, float]:
    with TemporaryDirectory(dir=folder) as out:
        seconds = command_seconds(*keys, "device=cpu", f"out={out}", source=source)
        files = {(status := path.stat()).st_ino: status.st_size for path in Path(out).rglob("*")}
        manifest = json.loads(Path(out, "run.json").read_bytes())
    print(source or "ours", seconds, manifest["seconds"], flush=True)
    return {"seconds": seconds, "peak GB": manifest["peak_bytes"] / 1e9, "folder GB": sum(files.values()) / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--folder", type=Path, default=RESULTS / "corpora")
    options = parser.parse_args()
    folder, sources, rows = options.folder.absolute(), {"other": options.other, "ours": None}, []
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources.values():
        measured(["+corpus=demo"], source, folder)  # compiles the loops
    for case in options.cases:
        keys, row = keys_of(case, folder), {"case": case}
        runs = [{side: measured(keys, source, folder) for side, source in sources.items()} for _ in range(CASES[case])]
        for measure in runs[0]["ours"]:
            other, ours = (statistics.median(run[side][measure] for run in runs) for side in sources)
            row[measure] = f"{other:.3g} to {ours:.3g}: {ours / other:.2f}"
        rows.append(row)
    report("against", rows, f"from {options.other} to this checkout")


if __name__ == "__main__":
    main()
