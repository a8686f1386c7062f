"""Checks that a card's kernels, and FAISS on it, give what the portable code gives; and the speed of its searches.

`python -m gpu_utd.proof DEVICE CHECK...` prints a verdict for each, and stops at the first fault.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from gpu_utd.errors import UtdError
from gpu_utd.launch import Choice, choosing
from gpu_utd.runtime.device import wait_for
from gpu_utd.runtime.verdicts import MARK, Verdict
from gpu_utd.search.cells import cell_best
from gpu_utd.search.exact import exact_best
from gpu_utd.search.faiss import faiss_best
from gpu_utd.search.matching import GROUP, Best, overlapping
from gpu_utd.selection.suppression import SMALL_SLOT, self_overlap, survivors
from gpu_utd.settings import Default, Faiss, Paper
from gpu_utd.tensors import Spans

Result = TypeVar("Result")

# The width, the number of neighbours and whether they are distinct, of each method's search.
SHAPES = {"narrow": (Default.components, Default.k, True), "wide": (39 * Paper.rows, Paper.k, False)}
CASES = {"cpu": (1, 140), "cuda": (1, 333, 5_003)}  # vectors; a CPU only emulates the kernels
TIMED = {"cpu": (2, 64), "cuda": (2**14, 2**17)}  # queries and keys


class Differs(Exception):
    """From the portable code."""


def tied_vectors(count: int, width: int, device: torch.device) -> tuple[Tensor, Spans]:
    """Segments of a grid, with vectors of small integers: every product is exact in any precision, and many tie.

    They drift, so that the closest to a segment are those that overlap it. Some are digital silence.
    """
    random, row = torch.Generator().manual_seed(count), torch.arange(count)
    vectors = torch.randint(-1, 2, (count // 16 + 1, width), generator=random)[row // 16]
    vectors *= torch.randint(0, 4, (count, width), generator=random) > 0
    vectors[5::41] = 0
    start = row // 8 * 4
    return vectors.half().to(device), Spans(start, start + 20 + row % 8 * 4).to(device)


def both_ways(kernel: str, device: torch.device, work: Callable[[], Result]) -> tuple[Result, Result]:
    """With the kernel, and without."""
    with choosing(Choice((kernel,), device.type)):
        found = work()
    return found, work()


def same_neighbours(
    found: tuple[Tensor, Tensor], expected: tuple[Tensor, Tensor], vectors: Tensor, spans: Spans, distinct: bool
) -> None:
    """Among ties any will do, so each neighbour is checked by its product."""
    (similarity, index), missing = found, found[1] < 0
    products = (vectors.float() @ vectors.float().T).gather(1, index.long().clamp(0, len(vectors) - 1))
    places = (index // (GROUP if distinct else 1)).sort().values
    if (
        not torch.equal(similarity, expected[0])
        or not torch.equal(similarity, products.masked_fill(missing, -torch.inf))
        or ((places[:, 1:] == places[:, :-1]) & (places[:, 1:] >= 0)).any()
        or (distinct and (overlapping(spans, spans, index) & ~missing).any())
    ):
        raise Differs


def rate(search: Callable[..., Best], shape: str, device: torch.device) -> float:
    """Pairs of vectors a second."""
    (queries, keys), (width, k, distinct) = TIMED[device.type], SHAPES[shape]
    start = torch.arange(keys, device=device) // 8 * 4
    best = search(
        torch.randn(keys, width, dtype=torch.half, device=device), Spans(start, start + 32), keys, k, distinct, GROUP
    )
    for _ in range(2):  # the first warms up
        wait_for(device)
        began = time.perf_counter()
        best(slice(0, queries))
        wait_for(device)
    return queries * keys / (time.perf_counter() - began)


def portable(device: torch.device) -> dict[str, float]:
    return {shape: rate(exact_best, shape, device) for shape in SHAPES}


def exact_search(device: torch.device) -> dict[str, float]:
    for width, k, distinct in SHAPES.values():
        for count in CASES[device.type]:
            vectors, spans = tied_vectors(count, width, device)
            given = vectors, spans, count, k, distinct, GROUP
            found, expected = both_ways("exact_search", device, partial(_all_rows, exact_best, *given))
            same_neighbours(found, expected, vectors, spans, distinct)
    with choosing(Choice(("exact_search",), device.type)):
        return portable(device)


def cell_search(device: torch.device) -> dict[str, float]:
    """Cells of very unequal sizes, one of them empty. Each place is in one cell, so ties cannot change the products."""
    for count in CASES[device.type]:
        vectors, spans = tied_vectors(count, Default.components, device)
        spans = Spans(spans.start, spans.start + 32)  # the portable code skips a whole group that overlaps surround
        cells = torch.rand(count, 7, generator=torch.Generator().manual_seed(0)).argsort()
        own = (torch.arange(count) // 32).double().sqrt().long() % 6
        nearest = torch.cat([own[:, None], (own[:, None] + 1 + cells[:, :1] % 6) % 7], dim=1).int().to(device)
        search = partial(cell_best, nearest=nearest, cells=7, k=Default.k, place=GROUP)
        found, expected = both_ways("cell_search", device, partial(_all_rows, search, vectors, spans, count=count))
        same_neighbours(found, expected, vectors, spans, True)
    return {}


def faiss(device: torch.device) -> dict[str, float]:
    search, (width, k, distinct) = partial(faiss_best, settings=Faiss()), SHAPES["wide"]
    for count in CASES[device.type]:
        vectors, spans = tied_vectors(count, width, device)
        expected = _all_rows(exact_best, vectors, spans, count, k, distinct, 1)
        for given in (vectors, vectors.float()):
            same_neighbours(_all_rows(search, given, spans, count, k, distinct, 1), expected, vectors, spans, distinct)
    return {"wide": rate(lambda vectors, *rest: search(vectors.float(), *rest), "wide", device)}


def overlap(device: torch.device) -> dict[str, float]:
    for count in (0, 1, 1000):
        edges = _boxes(count, 12, device).T
        if not torch.equal(*both_ways("overlap", device, partial(self_overlap, Spans(*edges[:2]), Spans(*edges[2:])))):
            raise Differs
    return {}


def suppression(device: torch.device) -> dict[str, float]:
    """Slots of one pair, of a few, and of more than a block's."""
    slot = torch.repeat_interleave(torch.tensor([1, 5, SMALL_SLOT + 1, *[3] * 200, 1500, 2])).to(device)
    for extent in (1, 40):
        work = partial(survivors, slot, _boxes(len(slot), extent, device), Paper.pair_overlap)
        if not torch.equal(*both_ways("suppression", device, work)):
            raise Differs
    return {}


CHECKS = {check.__name__: check for check in (portable, exact_search, cell_search, faiss, overlap, suppression)}


def verdict_on(check: str, device: torch.device) -> Verdict:
    try:
        with torch.no_grad():
            return Verdict(rates=CHECKS[check](device))
    except Differs:
        return Verdict("gave other results than the portable code")
    except torch.OutOfMemoryError:
        return Verdict("could not be checked, since the card's memory is full", lasting=False)
    except Exception as error:  # compilers, drivers and CUDA's libraries fail in any way
        said = " ".join(str(error).split())[:200]
        return Verdict(f"failed: {said if isinstance(error, UtdError) else f'{type(error).__name__}: {said}'}")


def main(device: str, *checks: str) -> None:
    for check in checks:
        verdict = verdict_on(check, torch.device(device))
        print(MARK + json.dumps(asdict(verdict)), flush=True)
        if verdict.fault:
            return


def _all_rows(search: Callable[..., Best], vectors: Tensor, *given: object, **named: object) -> tuple[Tensor, Tensor]:
    return search(vectors, *given, **named)(slice(0, len(vectors)))


def _boxes(count: int, extent: int, device: torch.device) -> Tensor:
    """On a grid of 4 frames, so that shares of exactly a half, and equal boxes, are common."""
    random = torch.Generator().manual_seed(0)
    start = 2**30 + 4 * torch.randint(extent, (count, 2), generator=random)
    end = start + 4 * torch.randint(1, 13, (count, 2), generator=random)
    return torch.stack([start, end], dim=2).flatten(1).to(device)


if __name__ == "__main__":
    main(*sys.argv[1:])
