"""The `discover` command: the pipeline, run in memory or in a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from gpu_utd.corpus import Source
from gpu_utd.corpus.source import as_source
from gpu_utd.errors import require
from gpu_utd.output.folder import SHARDS, claimed, stale_exports, write_manifest, write_results
from gpu_utd.output.plots import draw_plots
from gpu_utd.pipeline import checked_device, run_stages
from gpu_utd.records import Run
from gpu_utd.runtime.device import peak_bytes, wait_for
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.settings import Settings, described_run
from gpu_utd.shards.store import Store


def discover(
    corpus: str | PathLike[str] | Source,
    settings: Settings = Settings(),
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    reuse: str | PathLike[str] | None = None,
    progress: bool = False,
) -> Run:
    """Find what recurs in a folder of recordings, or in any `Source`. With `out`, write a run folder too.

    Work that is finished in `out`, or in the run folder `reuse`, is not done again.
    """
    require(isinstance(settings, Settings), "settings", repr(settings), "a gpu_utd.Settings")
    source = as_source(corpus)
    device = checked_device(settings)
    watch = Stopwatch(progress, lambda: wait_for(device))
    if out is None:
        require(not (settings.cluster or reuse), "out", None, "a folder when cluster or reuse is set")
        return run_stages(source, settings, Store(device=device), watch)[0]
    folder, earlier = Path(out).expanduser(), Path(reuse).expanduser() if reuse else None
    require(not earlier or earlier.is_dir(), "reuse", reuse, "a run folder")
    with claimed(folder, overwrite), _store_in(folder, earlier, settings, device) as store:
        run, reading = run_stages(source, settings, store, watch)
        run = replace(run, corpus=run.corpus.warning_of(stale_exports(folder)), folder=folder)
        with watch.stage("output"):
            write_results(folder, run, reading.tapes, partial(_kept_plots, store))
            store.prune()
        write_manifest(folder, run, described_run(source, settings), {**peak_bytes(device), "cache": reading.store.key})
    return run


def _kept_plots(store: Store, curve: list[dict], trusted: int) -> dict[str, bytes]:
    def draw() -> dict[str, Tensor]:
        images = draw_plots(curve, trusted)
        return {name: torch.frombuffer(bytearray(image), dtype=torch.uint8) for name, image in images.items()}

    kept = store.given(curve, trusted).once("plots", draw)
    return {name: image.cpu().numpy().tobytes() for name, image in kept.items()}


@contextmanager
def _store_in(folder: Path, earlier: Path | None, settings: Settings, device: torch.device) -> Iterator[Store]:
    store = Store(folder.absolute() / SHARDS, device, earlier=earlier and earlier / SHARDS)
    if settings.cluster is None:
        yield store
        return
    from gpu_utd.shards.cluster import ray_workers

    with ray_workers(settings.cluster, device, folder.absolute()) as workers:
        yield replace(store, workers=workers)
