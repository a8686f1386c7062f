"""The GPU benchmark, small, on a CPU; and the kernels' compilation for real cards."""

import json
import shutil
import subprocess
import sys
import time

import pytest
import torch
from builders import DEMO, part_of_demo

from bench import report
from bench.gpu import resources
from bench.gpu.__main__ import main
from bench.gpu.parts import PARTS, run_parts
from bench.gpu.runs import CHECKOUT
from bench.gpu.task import Task


def test_the_benchmark_times_what_a_cpu_can_run_and_names_the_rest(tmp_path, monkeypatch):
    corpus = part_of_demo(tmp_path / "corpus", 3)
    monkeypatch.setattr(report, "RESULTS", tmp_path)
    assert main(["--device", "cpu", "--corpus", str(corpus), "--hours", "0.004"]) == 0
    rows = json.loads((tmp_path / "gpu.json").read_text())["rows"]
    timed = [(each["measure"].split(",")[0], each["way"]) for each in rows if each["unit"] and each["value"] > 0]
    assert {"portable", "CPU", "FAISS", "bf16 mm", "bfloat16"} <= {way for _, way in timed}
    assert {"method=default", "method=paper search=exact", "the whole command", "suppression"} <= dict(timed).keys()
    assert any("hours" in measure for measure, _ in timed)
    absent = [each for each in rows if each["way"] in ("kernels", "pytest", "memcheck", "")]
    assert len(absent) >= len(PARTS) - 1 and all(
        each["value"] == "not run" and "GPU" in each["note"] for each in absent
    )


def test_parts_that_run_out_of_time_are_named():
    rows = run_parts(Task(str(DEMO), torch.device("cpu"), 1), ["search", "paper"], time.monotonic() + 0.1)
    assert [(each["measure"], each["value"]) for each in rows] == [("search", "not finished"), ("paper", "not run")]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("card", [75, 90])
def test_the_cuda_kernels_compile_with_no_spills(card):
    spilled = {each["kernel"]: each["spilled"] for each in resources.cuda_resources(card)}
    assert spilled == {"self_overlap": 0, "suppress": 0}


def test_the_search_kernels_compile_for_tensor_cores_and_fit():
    pytest.importorskip("triton")
    # In a process that has not used Triton's interpreter. `python -m bench.gpu.resources` tries more cards and sizes.
    code = (
        "import json, bench.gpu.resources as r; print(json.dumps([[*r.search_resources(c, False)] for c in (86, 90)]))"
    )
    ampere, hopper = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT))
    for card, rows, products in [(86, ampere, "mma.sync"), (90, hopper, "wgmma")]:
        assert [(each["products"], each["spilled"]) for each in rows] == [(products, 0)] * 3
        assert max(each["shared"] for each in rows) <= resources.SHARED_BYTES[card]
