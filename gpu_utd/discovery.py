"""The `discover` command: the pipeline, run in memory or in a run folder."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch

from gpu_utd.corpus import gold_of
from gpu_utd.errors import require
from gpu_utd.evaluation import check_ids
from gpu_utd.inputs import AnyCorpus, Inputs, given_corpus
from gpu_utd.output.folder import SHARDS, claimed, stale_exports, write_manifest, write_results
from gpu_utd.output.known import Given, Known, gather, keep
from gpu_utd.pipeline import QUERIED, Pipeline, checked_device, pipeline_for
from gpu_utd.records import Run
from gpu_utd.runtime.cache import Cache
from gpu_utd.runtime.device import describe, peak_bytes, wait_for
from gpu_utd.runtime.executors import Workers, local_workers
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.runtime.ray import ray_workers
from gpu_utd.settings import Settings, choice_name, described_run


def discover(
    corpus: AnyCorpus,
    settings: Settings = Settings(),
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    reuse: str | PathLike[str] | None = None,
    review: Given = None,
    review_tier: str | None = None,
    progress: bool = False,
) -> Run:
    """Find what recurs in a folder of recordings, any `Source`, a list of files, `Waveforms` or `Frames`.

    With `out`, write a run folder too. Work that is finished there, or in the run folder `reuse`, is not done again.
    `review` is what is known: a table, word tiers, a folder of one-word recordings, or several of them.
    By default it is `out`'s, or else `reuse`'s.
    """
    inputs = given_corpus(corpus, settings)
    for key, path in {"out": out, "reuse": reuse}.items():
        require(isinstance(path, str | PathLike | None), key, f"a {type(path).__name__}", "a path")
    source, settings, device = inputs.source, inputs.settings, checked_device(inputs.settings)
    with Stopwatch(progress, lambda: wait_for(device)) as watch:
        if out is None:
            require(not (settings.cluster or reuse), "out", None, "a folder when cluster or reuse is set")
            given, known = _read(inputs, review, review_tier, [], watch)
            return _run(pipeline_for(settings, device, watch, **given), known)
        folder, earlier = Path(out).expanduser(), Path(reuse).expanduser() if reuse else None
        require(not earlier or earlier.is_dir(), "reuse", reuse, "a run folder")
        cache = Cache(folder.absolute() / SHARDS, earlier and earlier / SHARDS)
        with claimed(folder, overwrite), _workers(settings.cluster, device, cache.folder) as workers:
            given, known = _read(inputs, review, review_tier, [folder, *filter(None, [earlier])], watch)
            pipeline = pipeline_for(settings, device, watch, cache, workers, **given)
            run, plots = _run(pipeline, known), pipeline.plots
            with watch.stage("output"):
                known, warnings = keep(folder, known, run.corpus.recordings)
                run = replace(run, corpus=run.corpus.warning_of([*warnings, *stale_exports(folder)]), folder=folder)
                write_results(folder, run, pipeline.ingested.tapes, plots, known)
                pipeline.tidy()
            entries = {name: pipeline.entry(name) for name in QUERIED}
            write_manifest(folder, run, described_run(source, settings), {**peak_bytes(device), "cache": entries})
    return run


def _read(inputs: Inputs, review: Given, tier: str | None, runs: list[Path], watch: Stopwatch) -> tuple[dict, Known]:
    """The pipeline's inputs, and what is known of the corpus."""
    with watch.stage("corpus"):
        corpus, gold = inputs.read(), gold_of(inputs.source)
        warnings = check_ids(gold, [each.id for each in corpus.recordings], "the corpus") if gold else ()
        known = gather(review, corpus.recordings, runs, tier)
    corpus = replace(corpus.warning_of(warnings), recordings=(*corpus.recordings, *known.review.recordings))
    return {"listed": corpus, "gold": gold, "review": known.review}, known


def _run(pipeline: Pipeline, known: Known) -> Run:
    pipeline.run(until="metrics")
    runner, rescored = pipeline.runner, pipeline.rescored
    runner.maps.clear()
    warnings = [*known.warnings, *rescored.warnings]
    ran = {
        "hardware": runner.workers.description if runner.workers else describe(runner.device),
        "search": choice_name(pipeline.search),
        "rescoring": choice_name(rescored.ran),
        **runner.kernels.ran,
    }
    found = pipeline.pairs, pipeline.trusted, pipeline.terms, pipeline.glosses, pipeline.words, pipeline.metrics
    return Run(pipeline.reported.warning_of(warnings), *found, str(runner.device), ran, pipeline.watch.seconds)


def _workers(cluster: str | None, device: torch.device, folder: Path) -> AbstractContextManager[Workers | None]:
    if cluster is None:
        return nullcontext()
    rule = "cuda when cluster is set; choose the GPUs with CUDA_VISIBLE_DEVICES"
    require(device.type != "cuda" or not device.index, "device", device, rule)
    return (local_workers if cluster == "local" or cluster.isdigit() else ray_workers)(cluster, device, folder)
