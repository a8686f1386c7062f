"""The `gpu` tests, then each stage's time beside its peers. Whatever cannot run here is named, with the reason."""

import argparse
import os
import time
from pathlib import Path

from bench.corpora import corpus_root
from bench.gpu.parts import PARTS, run_parts
from bench.gpu.task import Task
from bench.report import report
from gpu_utd import UtdError
from gpu_utd.package import shipped
from gpu_utd.runtime.device import choose_device, describe

SECONDS = 450  # which leaves half a minute of eight for starting and ending


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"all, or some of: {' '.join(PARTS)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--corpus", help="a folder; Mboshi on a GPU if GPU_UTD_DATA is set, else the demo")
    parser.add_argument("--hours", type=float, help="of perturbed copies; 100 on a GPU, 0.1 on a CPU")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="after which the parts still to run are named")
    parser.add_argument("--tile", action="append", default=[], help="QUERIES,KEYS,WARPS,STAGES[,STEP,RUN,BAND] to try")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}; choose from {', '.join(PARTS)}")
    try:
        device = choose_device(options.device)
    except UtdError as error:
        parser.error(str(error))
    on_card = device.type == "cuda"
    root = options.corpus or (corpus_root("mboshi") if on_card and "GPU_UTD_DATA" in os.environ else shipped("demo"))
    tiles = tuple(tuple(map(int, shape.split(","))) for shape in options.tile)
    task = Task(str(Path(root).resolve()), device, options.hours or (100 if on_card else 0.1), tiles)
    rows = []
    for each in run_parts(task, options.parts, time.monotonic() + options.seconds):
        print(*each.values(), sep=" | ", flush=True)
        rows.append(each)
    report("gpu", rows, f"{device} ({describe(device)}), {Path(task.root).name}; targets are for Mboshi on an H100")
    return int(any(each["value"] == "FAILED" for each in rows))


if __name__ == "__main__":
    raise SystemExit(main())
