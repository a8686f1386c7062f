"""The `gpu` tests, plain and under compute-sanitizer."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator

from bench.gpu.runs import CHECKOUT
from bench.gpu.task import Task, row

OUR_KERNELS = ["overlap", "suppress", "chunk_maxima", "best_groups", "chunk_products"]
SANITIZED = {  # the cases for each tool, which slows a kernel up to a hundred times
    "memcheck": "overlaps or chain or 100000 or first_pass_writes or ragged or finds_the_best",
    "racecheck": "chain or 100000",
}


def tests(task: Task) -> Iterator[dict]:
    yield _pytest(task, "pytest", [], [])


def sanitizer(task: Task) -> Iterator[dict]:
    ours = [word for name in OUR_KERNELS for word in ("--kernel-name", f"kns={name}")]
    for tool, cases in SANITIZED.items():
        wrapper = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *ours]
        # Without torch's cache, each tensor is an allocation of its own, whose bounds the tool knows.
        yield _pytest(task, tool, wrapper, ["-k", cases], PYTORCH_NO_CUDA_MEMORY_CACHING="1")


def _pytest(task: Task, way: str, wrapper: list[str], options: list[str], **variables: str) -> dict:
    if task.device.type != "cuda" or (wrapper and not shutil.which(wrapper[0])):
        return row("gpu tests", way, "not run", note=f"no {wrapper[0]}" if task.device.type == "cuda" else "no GPU")
    words = [*wrapper, sys.executable, "-m", "pytest", "-m", "gpu", "-q", "-rsf", "--tb=short", *options]
    done = subprocess.run(words, cwd=CHECKOUT, env=os.environ | variables, capture_output=True, text=True)
    print(done.stdout, done.stderr, flush=True)
    return row(
        "gpu tests", way, "FAILED" if done.returncode else "passed", note=done.stdout.strip().rpartition("\n")[2]
    )
