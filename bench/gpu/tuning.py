"""The fused search with other tiles and chunks than its own, on the first block of queries."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, replace
from functools import partial

import torch
from torch import Tensor

from bench.gpu.searches import K
from bench.gpu.task import Task, row
from gpu_utd import Settings
from gpu_utd.launch import choose_kernels
from gpu_utd.runtime.blocks import block_rows
from gpu_utd.search.fused import Tile, chunk_maxima, chunk_size, fused_lookup, padded_width, tiles_for
from gpu_utd.search.matching import GROUP, half_precision
from gpu_utd.settings import Paper
from gpu_utd.tensors import Segments

QUERIES = 2**16
# Queries, keys, warps and stages. The last two let two programs share a multiprocessor, so that one's maxima are
# taken during the other's products.
NARROW = [(256, 128, 8, 2), (256, 128, 16, 3), (256, 64, 8, 3), (128, 128, 8, 3), (128, 64, 4, 3), (128, 64, 8, 3)]
WIDE = [(128, 256, 8, 4), (256, 128, 8, 3), (128, 128, 4, 3), (128, 128, 8, 3)]
VISITS = [(64, GROUP, 4, 2), (64, GROUP, 4, 3), (128, GROUP, 4, 3), (128, GROUP, 8, 4)]


def tiles(task: Task) -> Iterator[dict]:
    choose_kernels("on", task.device)
    yield from _swept(task, *task.embedded(Settings(), torch.half), K, True, NARROW)
    yield from _swept(task, *task.embedded(Settings(Paper()), torch.half), Paper.k, False, WIDE)


def _swept(task: Task, vectors: Tensor, segments: Segments, k: int, distinct: bool, shapes: list) -> Iterator[dict]:
    count, width = vectors.shape
    own = tiles_for(task.device)
    first = own.first_pass(width)
    size = chunk_size(count, k, distinct, first)
    rows = slice(
        0,
        min(
            count,
            QUERIES,
            block_rows(fused_lookup(vectors, segments, count, k, distinct, GROUP, own).row_bytes, task.device),
        ),
    )

    def rated(measure: str, way: str, work: Callable[[], object]) -> dict:
        from triton import OutOfResources

        try:
            return row(f"{measure}, D={width}", way, 2e-12 * rows.stop * count * width / task.timed(work)[1], "TFLOP/s")
        except OutOfResources as error:
            return row(f"{measure}, D={width}", way, "not run", note=f"needs {error.required} of {error.name}")

    def first_pass(tile: Tile) -> dict:
        chunk = max(size, tile.keys)
        operands = half_precision(vectors, count + -count % chunk, padded_width(width))
        return rated(
            "first pass", str(astuple(tile)), partial(chunk_maxima, operands, rows, len(operands) // chunk, chunk, tile)
        )

    def both_passes(visits: Tile, chunk: int) -> dict:
        lookup = fused_lookup(vectors, segments, count, k, distinct, GROUP, replace(own, visits=visits), chunk)
        return rated("both passes", f"{astuple(visits)[:4]}, chunks of {chunk}", partial(lookup.best, rows))

    others = [Tile(*shape, band=first.band) for shape in shapes] + [Tile(*shape) for shape in task.tiles]
    orders = [
        replace(first, run=first.run * 4),
        replace(first, band=first.band // 4),
        replace(first, band=first.band * 4),
    ]
    yield from map(first_pass, [first, *others, *orders])
    yield from (both_passes(own.visits, chunk) for chunk in (size, size // 2, size * 2) if chunk >= first.keys)
    yield from (both_passes(Tile(*shape), size) for shape in VISITS)
