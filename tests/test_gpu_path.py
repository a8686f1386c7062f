"""The path from samples to pairs on CUDA: on a pretend GPU, and on a real one."""

import json
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import DEMO, DEMO_AUDIO, embedded, folder_of, part_of_demo
from kernel_shim import needs_gpu, needs_no_gpu
from pretend_gpu import CPU, CUDA, pretend_gpu

from gpu_utd import Settings, Source, discover, launch, open_run, train
from gpu_utd.corpus import read_corpus
from gpu_utd.pipeline import match_speech, pipeline_for, read_speech
from gpu_utd.runtime import blocks
from gpu_utd.runtime.budget import Budget
from gpu_utd.runtime.device import upload
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.runtime.verdicts import Verdict
from gpu_utd.search.choice import all_neighbours
from gpu_utd.selection.suppression import survivors
from gpu_utd.settings import Cells, Default, Exact, Faiss, Grid, Paper, Rnn, Sweep, Training
from gpu_utd.steps import Sizes

METHODS = {
    "exact": Settings(Default(components=32), search=Exact(), kernels="off"),
    "cells": Settings(Default(components=32), search=Cells(1000)),
    "paper": Settings(Paper(k=20, delta=50), search=Exact(), kernels="off"),
}
PASSED = dict.fromkeys(launch.LIBRARIES, Verdict())


def matched(settings, device, recordings, vad=DEMO / "vad.txt"):
    corpus = read_corpus(Source(str(DEMO), vad=vad and str(vad)))
    with torch.no_grad(), launch.using_kernels(settings.kernels, device) as ran:
        _, speech = read_speech(replace(corpus, recordings=corpus.recordings[:recordings]), settings, device)
        found = match_speech(speech, settings, Stopwatch())
    return found, set(zip(found.matches.first.tolist(), found.matches.second.tolist(), strict=True)), ran


def test_a_run_notes_what_ran_and_only_while_it_lasts():
    slot, boxes = torch.zeros(1, dtype=torch.int64), torch.tensor([[0, 4, 8, 12]])
    with launch.using_kernels("auto", CPU) as ran:
        survivors(slot, boxes, 0.5)
    assert not launch.use_kernel("overlap", CUDA)
    assert ran == {"suppression": "portable"}


@needs_no_gpu
def test_the_pretend_gpu_sees_mixed_devices_waits_and_copies():
    with pretend_gpu() as card:
        values = upload([np.ones(3, np.float32), np.zeros(1, np.float32)], CUDA)
        assert (card.uploads.total(), card.waits.total()) == (16, 0)
        with pytest.raises(RuntimeError, match="both cuda:0 and cpu"):
            values + torch.ones(4)
        assert values[values > 0].cumsum(0).tolist() == [1, 2, 3]
    assert (card.waits.total(), card.downloads.total(), card.unrepeatable.total()) == (2, 12, 1)


@needs_no_gpu
@pytest.mark.parametrize("kernels", ["off", "on"])
@pytest.mark.parametrize("name", METHODS)
def test_a_pretend_gpu_finds_the_cpus_pairs_and_keeps_its_data(name, kernels):
    settings = replace(METHODS[name], segments=Grid(stride=12), search=Cells(2) if name == "cells" else Exact())
    _, expected, _ = matched(settings, CPU, 4)
    with pretend_gpu(verdicts=PASSED) as card:
        _, pairs, ran = matched(replace(settings, kernels=kernels), CUDA, 4)
    assert len(expected) > 30 and len(pairs & expected) >= 0.9 * max(len(pairs), len(expected))
    assert set(ran.values()) == {"kernel" if kernels == "on" else "portable"} and len(ran) == 2 + (name == "paper")
    assert not card.unrepeatable
    allowed = {
        None,
        "steps.py:unsplit",
        "corpus/vad.py:_block_probabilities",
        "tensors.py:rows_within",
        "embedding/choice.py:_embed_rows",
    }  # this test's own reading, and a number for each block
    if kernels == "off":
        allowed |= {"selection/suppression.py:survivors", "search/cells.py:_members", "search/cells.py:_by_tiles"}
    assert set(card.downloads) <= allowed


@needs_no_gpu
@pytest.mark.parametrize("name", ["exact", "paper"])
def test_a_card_that_is_too_small_works_from_disk(name, monkeypatch, tmp_path):
    def pairs(run):
        return {*zip(run.pairs.first.onset.tolist(), run.pairs.second.onset.tolist(), strict=True)}

    settings = replace(METHODS[name], segments=Grid(stride=12))
    folder, stores = folder_of(tmp_path / "field", 5), []
    expected = pairs(discover(folder, replace(settings, device="cpu")))
    limits = Budget.limits
    monkeypatch.setattr("gpu_utd.pipeline.Pipeline.sizes", Sizes(fewest_rows=128, step=128))
    with pretend_gpu():
        whole = discover(folder, settings, out=tmp_path / "whole")
        monkeypatch.setattr(
            Budget,
            "limits",
            lambda *given: stores.append(limits(*given)) or replace(stores[-1], whole=False, key_bytes=0),
        )
        spilled = discover(folder, settings, out=tmp_path / "spilled")
    assert stores[-1].whole and len(list(tmp_path.glob("spilled/cache/shards/neighbours-*"))) > 1
    for run in (whole, spilled):
        assert run.device == "cuda:0" and len(expected & pairs(run)) >= 0.95 * len(expected) > 20


@needs_no_gpu
@pytest.mark.parametrize("settings", [Settings(search=Cells(4)), METHODS["exact"]], ids=["cells", "exact"])
def test_blocks_keep_to_the_memory_that_they_declare(settings, monkeypatch, tmp_path):
    def measuring(work, blocks, device):
        def measured(block):
            card.peak = before = card.held
            result = work(block)
            name = (work.__closure__[1].cell_contents if work.__name__ == "fill" else work).__qualname__
            peaks[name] = max(peaks[name], (card.peak - before) / 2**20)
            return result

        return stream_blocks(measured, blocks, device)

    peaks, stream_blocks = Counter(), blocks.stream_blocks
    for module in [each for each in sys.modules.values() if vars(each).get("stream_blocks") is stream_blocks]:
        monkeypatch.setattr(module, "stream_blocks", measuring)
    monkeypatch.setattr(Budget, "block_bytes", 2**20)
    with pretend_gpu() as card:
        discover(Source(str(part_of_demo(tmp_path, 7)), phones=None, words=None), replace(settings, kernels="off"))
    for name in ("extract_with_pca", "detect_speech"):  # they take a window at the least, which is over this budget
        del peaks[f"{name}.<locals>.<lambda>"]
    assert len(peaks) >= 5 and {name: peak for name, peak in peaks.items() if peak > 1.1} == {}


@needs_no_gpu
def test_a_query_on_a_card_finds_the_cpus_occurrences_with_its_kernels(tmp_path):
    def answers(device):
        opened = open_run(tmp_path / "run", device=device)
        return [
            opened.query(audio, 0.6, 1.0, 2).fragments.onset.tolist() for audio in (DEMO_AUDIO[0].stem, DEMO_AUDIO[9])
        ]

    discover(folder_of(tmp_path / "field", 4), Settings(segments=Grid(8), device="cpu"), out=tmp_path / "run")
    expected = answers("cpu")
    with pretend_gpu(verdicts=PASSED) as card:
        assert answers("cuda") == expected
    assert card.operations and not card.operations["selection/suppression.py:self_overlap"]  # its kernel ran instead


@needs_no_gpu
def test_training_on_a_card_learns_and_its_model_runs_there(tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_utd.training.learner.HELD_OUT_BATCHES", 1)
    settings, field = replace(METHODS["exact"], segments=Grid(8, 24, 40)), folder_of(tmp_path / "field", 9)
    with pretend_gpu():
        trained = train(field, settings, Training(rounds=1, steps=3), out=tmp_path / "model")
        run = discover(field, replace(settings, embedding=Rnn(str(tmp_path / "model"))))
    assert trained.device == run.device == "cuda:0" and trained.rounds[0].gain > 0 and len(run.pairs) > 20


@needs_no_gpu
def test_the_budget_for_the_card_bounds_its_blocks():
    with pretend_gpu():
        for gigabytes, size in ((None, 2**29), (1, 2**26)):
            pipeline = pipeline_for(Settings(kernels="off", gpu_memory=gigabytes), CUDA)
            assert pipeline.runner.call(lambda: blocks.block_rows(1, CUDA)) == size


@needs_no_gpu
def test_more_recordings_cost_no_more_operations():
    counts = []
    for recordings in (2, 4, 8):
        with pretend_gpu() as card:
            matched(replace(METHODS["exact"], segments=Grid(stride=8), method=Default(components=4)), CUDA, recordings)
        counts.append((card.operations.total(), card.waits.total()))
    assert counts[1] == pytest.approx(counts[2], abs=2)  # the first run also uploads tables


@needs_no_gpu
def test_speech_detection_and_the_sweep_mix_no_devices():
    settings = Settings(segments=Grid(stride=8), search=Sweep(), kernels="off")
    expected = matched(settings, CPU, 2, vad=None)[0].segments.start.tolist()
    with pretend_gpu():
        assert matched(settings, CUDA, 2, vad=None)[0].segments.start.tolist() == expected


@needs_no_gpu
@pytest.mark.parametrize(
    ("search", "kernels"), [(Exact(), "off"), (Exact(), "on"), (Cells(2), "off"), (Cells(2), "on")]
)
def test_less_free_memory_means_more_blocks_but_the_same_neighbours_and_waits(search, kernels):
    segments, vectors = embedded([100, 100], 0)
    runs = []
    for free in (2**33, 2**19):
        with pretend_gpu(free, PASSED) as card, launch.using_kernels(kernels, CUDA):
            found = all_neighbours(vectors.half().to(CUDA), segments.to(CUDA), search, 4, True)
            runs.append((card.operations.total(), found.index.tolist(), card.waits))
    assert runs[0][0] < runs[1][0] and runs[0][1:] == runs[1][1:]


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("kernels", ["off", "on"])
@pytest.mark.parametrize("name", METHODS)
def test_a_gpu_finds_the_cpus_pairs_and_the_same_again_on_another_stream(name, kernels):
    settings = replace(METHODS[name], kernels=kernels, segments=Grid(stride=8))
    _, expected, _ = matched(replace(settings, kernels="off"), CPU, 12)
    _, pairs, _ = matched(settings, CUDA, 12)
    # Rounding moves a few segments to other cells.
    assert len(pairs & expected) >= (0.8 if name == "cells" else 0.95) * max(len(pairs), len(expected))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert matched(settings, CUDA, 12)[1] == pairs


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("search", [Exact(), Cells(), Faiss(), Faiss("IVF16,Flat", "nprobe=4")], ids=str)
def test_no_embedding_is_copied_to_the_host(search, tmp_path):
    if isinstance(search, Faiss) and not hasattr(pytest.importorskip("faiss"), "StandardGpuResources"):
        pytest.skip("this FAISS has no GPU support")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        found, pairs, _ = matched(Settings(search=search, kernels="on"), CUDA, len(DEMO_AUDIO))
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    copied = sum(event["args"]["bytes"] for event in events if event.get("name", "").startswith("Memcpy DtoH"))
    assert 16 * len(pairs) <= copied < 16 * len(pairs) + found.vectors.nbytes / 10
