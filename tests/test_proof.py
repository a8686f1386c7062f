"""What a run does with a card: checking its kernels, choosing its search, and passing over one that does not suit."""

import sys

import pytest
import torch
from kernel_shim import emulated_launches, needs_gpu, needs_no_gpu
from pretend_gpu import CPU, CUDA, pretend_gpu

from gpu_utd import Settings, launch, proof
from gpu_utd.errors import SettingError, UtdError, UtdWarning
from gpu_utd.runtime.blocks import block_rows, with_smaller_blocks
from gpu_utd.runtime.device import choose_device
from gpu_utd.runtime.verdicts import MARK, Verdict, verdicts_on
from gpu_utd.search.choice import check_search, choose_search
from gpu_utd.settings import Auto, Cells, Default, Exact, Faiss, Paper

PASSED = dict.fromkeys(launch.LIBRARIES, Verdict())
FAKE_PROOF = f"""
import ctypes, json, sys
for check in sys.argv[3:]:
    print(check, file=open(sys.argv[1], "a"), flush=True)
    print("a library's own line")
    if check == "crashes":
        ctypes.string_at(0)
    fault = {{"differs": "gave other results", "busy": "no memory"}}.get(check)
    print({MARK!r} + json.dumps({{"fault": fault, "lasting": check != "busy"}}), flush=True)
    if fault:
        break
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_utd.runtime.verdicts.user_cache", lambda: tmp_path)


@needs_no_gpu
@pytest.mark.parametrize("kernel", launch.LIBRARIES)
def test_each_kernel_passes_its_check_and_fails_it_with_one_wrong_number(kernel, monkeypatch):
    def spoilt(run, output):
        def launched(name, grid, arguments, *shape):
            run(name, grid, arguments, *shape)
            if name != "chunk_maxima" and name != "chunk_products":
                numbers = arguments[output].view(-1)
                numbers[0] = not numbers[0] if numbers.dtype == torch.bool else 77

        return launched

    with emulated_launches():
        assert proof.verdict_on(kernel, CPU).fault is None
        with monkeypatch.context() as patch:
            patch.setattr(launch, "_run_cuda", spoilt(launch._run_cuda, -1))
            patch.setattr(launch, "_run_triton", spoilt(launch._run_triton, 6))
            assert proof.verdict_on(kernel, CPU).fault == "gave other results than the portable code"


def test_the_real_proof_runs_in_its_own_process_and_says_what_cannot_be_built():
    pytest.importorskip("faiss")
    verdicts = verdicts_on(["portable", "faiss", "overlap"], CPU)
    assert verdicts["portable"].rates.keys() == {"narrow", "wide"} and verdicts["faiss"].rates["wide"] > 0
    assert verdicts["overlap"].fault.startswith("failed: ") and "\n" not in verdicts["overlap"].fault


def test_a_check_that_fails_or_crashes_costs_only_itself_and_verdicts_are_kept(tmp_path, monkeypatch):
    def run():
        (log := tmp_path / "log").write_text("")
        found = verdicts_on(checks, CPU, [sys.executable, "-c", FAKE_PROOF, str(log)])
        return {
            name: verdict.fault and verdict.fault.split()[0] for name, verdict in found.items()
        }, log.read_text().split()

    faults = {"good": None, "crashes": "crashed", "differs": "gave", "busy": "no", "also good": None}
    checks = [name.replace(" ", "_") for name in faults]
    expected = dict(zip(checks, faults.values(), strict=True))
    assert run() == (expected, checks)
    assert run() == (expected, ["busy"])
    for path in tmp_path.glob("cards/*"):
        path.write_text("[damaged")
    assert run() == (expected, checks)
    for name in ("source_digest", "versions"):
        monkeypatch.setattr(f"gpu_utd.runtime.verdicts.{name}", lambda: "another")
        assert run() == (expected, checks)


@needs_no_gpu
def test_auto_takes_the_kernels_that_passed_and_says_in_one_line_why_not_the_rest(monkeypatch):
    with pretend_gpu(verdicts=PASSED):
        assert launch.choose_kernels("auto", CUDA).kernels == tuple(launch.LIBRARIES)
        assert launch.choose_kernels("off", CUDA).kernels == launch.choose_kernels("auto", CPU).kernels == ()
    with pretend_gpu(verdicts={"exact_search": Verdict(), "cell_search": Verdict("crashed with status -11")}):
        why = r"overlap and suppression cannot be built without cupy; cell_search crashed with status -11; .*\[gpu\]'$"
        with pytest.warns(UtdWarning, match=why) as said:
            assert launch.choose_kernels("auto", CUDA).kernels == ("exact_search",)
        assert len(said) == 1
        with pytest.raises(SettingError, match=f"^kernels is on, but {why}"):
            launch.choose_kernels("on", CUDA)
    with pytest.raises(SettingError, match=r"^kernels is on, but they need a GPU and the device is cpu; try"):
        launch.using_kernels("on", CPU)


@needs_no_gpu
@pytest.mark.parametrize(
    ("kernel", "faiss", "default", "paper"),
    [
        (Verdict(rates={"narrow": 2e12, "wide": 3e11}), Verdict(rates={"wide": 5e10}), Exact(), Exact()),
        (Verdict(rates={"narrow": 1e11, "wide": 2e10}), Verdict(rates={"wide": 5e10}), Cells(), Faiss()),
        (Verdict("crashed"), Verdict(rates={"wide": 5e10}), Cells(), Faiss()),
        (Verdict("crashed"), Verdict("crashed"), Cells(), Exact()),
    ],
)
@pytest.mark.filterwarnings("ignore:slower portable code")
def test_the_search_follows_the_size_the_verdicts_and_the_speed(kernel, faiss, default, paper, monkeypatch):
    monkeypatch.setattr("gpu_utd.search.faiss.load_faiss", lambda _: None)
    with pretend_gpu(verdicts=PASSED | {"exact_search": kernel, "faiss": faiss}), launch.using_kernels("auto", CUDA):
        assert choose_search(Auto(), Default(), 1_400_000, CUDA) == default
        assert choose_search(Auto(), Default(), 50_000, CUDA) == Exact()
        assert choose_search(Auto(), Default(), 14_000_000, CUDA) == Cells()
        assert choose_search(Auto(), Paper(), 1_400_000, CUDA) == paper
        assert choose_search(Auto(), Paper(k=5000), 1_400_000, CUDA) == Exact()
        assert choose_search(Faiss(), Paper(), 1_400_000, CUDA) == (Exact() if faiss.fault else Faiss())
        if faiss.fault:
            with pytest.warns(UtdWarning, match="stands in for FAISS, which on this card crashed"):
                check_search(Settings(search=Faiss()), CUDA)


@needs_no_gpu
@pytest.mark.parametrize(
    ("card", "built", "suits"),
    [
        ((6, 1), "sm_75 sm_80 sm_86 sm_90 compute_90", False),
        ((7, 0), "sm_75 sm_80", False),
        ((8, 9), "sm_75 sm_80 sm_86", True),
        ((12, 0), "sm_80 sm_90a", False),
        ((12, 0), "sm_80 compute_90", True),
        ((12, 1), "sm_100 sm_120", True),
    ],
)
def test_a_card_that_torch_has_no_code_for_is_passed_over(card, built, suits):
    with pretend_gpu(answers={"get_device_capability": card, "get_arch_list": built.split()}):
        if suits:
            assert choose_device("auto") == choose_device("cuda") == CUDA
            return
        with pytest.warns(UtdWarning, match=r"^using the CPU, because this torch has no code for the pretend \(sm_"):
            assert choose_device("auto") == CPU
        with pytest.raises(SettingError, match=r"^device is cuda, but this torch has no code .*; try device=cpu$"):
            choose_device("cuda")


@pytest.mark.filterwarnings("error")
def test_an_old_driver_is_named_and_no_driver_is_not(monkeypatch):
    def init():
        raise RuntimeError(said)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", init)
    said = "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"
    assert choose_device("auto") == CPU
    said = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver"
    with pytest.warns(UtdWarning, match=r"using the CPU, because .* too old \(found version 11040\)$"):
        assert choose_device("auto") == CPU
    with pytest.raises(SettingError, match=r"^device is cuda, but .* too old"):
        choose_device("cuda")


@needs_no_gpu
def test_a_card_that_runs_out_of_memory_gets_smaller_blocks_or_one_line():
    def work():
        tried.append(size := block_rows(1, CUDA))
        if size > fits:
            raise torch.OutOfMemoryError
        return size

    with pretend_gpu(free=2**33 - 1):
        tried, fits = [], 2**27
        assert with_smaller_blocks(work, CUDA) == fits and tried == [2**29, 2**28, 2**27]
        fits = 0
        with pytest.raises(UtdError, match=r"^the GPU ran out of memory; "):
            with_smaller_blocks(work, CUDA)


@pytest.mark.gpu
@needs_gpu
def test_every_kernel_passes_its_check_on_this_card():
    assert launch.choose_kernels("on", CUDA).rates["narrow"] > 0
