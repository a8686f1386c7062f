"""Exhaustive search beside its peers and the card's peak. Peers run on the first block of queries, and are scaled."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from bench.gpu.task import Task, attempt, row
from gpu_utd import Settings
from gpu_utd.launch import using_kernels
from gpu_utd.runtime.blocks import block_rows, slices
from gpu_utd.search.choice import all_neighbours
from gpu_utd.search.exact import exact_best
from gpu_utd.search.faiss import faiss_best
from gpu_utd.search.matching import best_of, best_of_groups, masked_similarity, place_size
from gpu_utd.selection.paper import apart, top_percent
from gpu_utd.selection.suppression import in_order, suppress
from gpu_utd.settings import Exact, Faiss, Paper
from gpu_utd.steps import unsplit
from gpu_utd.tensors import Neighbours, Segments, concatenated

K = 16
PEAK_SIZE = {"cuda": 8192, "cpu": 256}
PEERS = {"portable": exact_best, "FAISS": partial(faiss_best, settings=Faiss())}
FIRST_BLOCK = 2**16  # queries, less the last recording that they cut


def peak(task: Task, dtype: torch.dtype) -> float:
    """Operations a second, in a large product of random matrices."""
    size = PEAK_SIZE[task.device.type]
    left, right = torch.randn(2, size, size, device=task.device).to(dtype)
    return 2 * size**3 / task.timed(lambda: left @ right.T, 20)[1]


def first_block(segments: Segments) -> slice:
    return unsplit(slices(len(segments), FIRST_BLOCK), segments.recording)[0]


def plain_search(vectors: Tensor, segments: Segments, k: int, distinct: bool) -> Neighbours:
    """The first block's neighbours by chunked products and topk, in the vectors' own precision."""

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        if distinct:
            return best_of_groups(masked_similarity(vectors[rows], vectors, segments[rows], segments), k, place)
        return (vectors[rows] @ vectors.T).topk(min(k, len(vectors)))

    place = place_size(segments)
    parts = slices(first_block(segments).stop, block_rows(vectors.itemsize * len(vectors), vectors.device))
    similarity, index = best_of(*concatenated(map(best, parts)), k)
    return Neighbours(index, similarity)


def compared(
    task: Task, vectors: Tensor, segments: Segments, k: int, distinct: bool, agreement: Callable[[Neighbours], str]
) -> Iterator[dict]:
    """Seconds for all queries: ours in full, then each peer's."""
    measure = f"search, {len(vectors):,} x {vectors.shape[1]}, k={k}"

    rows = first_block(segments)

    def in_first_block(search: Callable) -> Neighbours:
        return Neighbours(*reversed(search(vectors, segments, len(vectors), k, distinct, place_size(segments))(rows)))

    def in_full() -> Neighbours:
        found = all_neighbours(vectors, segments, Exact(), k, distinct)
        return Neighbours(found.index[rows], found.similarity[rows])

    def ours() -> Iterator[dict]:
        with using_kernels("on", task.device):
            first, seconds = task.timed(in_full, 3 if distinct else 1)
        yield row(measure, "kernels", seconds, "s", agreement(first))

    def peer(way: str, search: Callable[[], Neighbours]) -> Iterator[dict]:
        first, seconds = task.timed(search, 1)
        yield row(measure, way, seconds * len(vectors) / len(first.index), "s", f"scaled; {agreement(first)}")

    yield from attempt(measure, "kernels", ours())
    for way, search in PEERS.items():
        yield from attempt(measure, way, peer(way, partial(in_first_block, search)))
    rounded = vectors.bfloat16()
    yield from attempt(measure, "bf16 mm", peer("bf16 mm", lambda: plain_search(rounded, segments, k, distinct)))


def search(task: Task) -> Iterator[dict]:
    vectors, segments = task.embedded(Settings(), torch.half)
    rates = {str(dtype).removeprefix("torch."): peak(task, dtype) for dtype in (torch.bfloat16, torch.half)}
    yield from (row("matrix-product peak", name, rate / 1e12, "TFLOP/s") for name, rate in rates.items())
    truth = plain_search(vectors.float(), segments, K, True).index

    def agreement(found: Neighbours) -> str:
        return f"{float((truth[:, :, None] == found.index[:, None]).any(dim=2).float().mean()):.2%} of fp32 neighbours"

    rows = list(compared(task, vectors, segments, K, True, agreement))
    yield from rows
    measure, seconds = rows[0]["measure"], {each["way"]: each["value"] for each in rows if each["unit"]}
    if ours := seconds.pop("kernels", None):
        fastest = min(seconds, key=seconds.__getitem__)
        yield row(measure, "kernels", seconds[fastest] / ours, "times faster", f"than {fastest}; target 5")
        share = 2 * len(vectors) * vectors.numel() / ours / rates["bfloat16"]
        yield row(
            measure, "kernels", 100 * share, "% of bf16 peak", "first pass's products over all the time; target 50"
        )


def paper_search(task: Task) -> Iterator[dict]:
    vectors, segments = task.embedded(Settings(Paper()), torch.float)

    def pairs(block: Neighbours) -> set[tuple[int, int]]:
        top = top_percent(block, first_block(segments), segments, Paper.delta)
        matches = suppress(in_order(apart(top, segments, Paper())), segments, Paper.pair_overlap)
        return set(zip(matches.first.tolist(), matches.second.tolist(), strict=True))

    truth = pairs(plain_search(vectors, segments, Paper.k, False))

    def agreement(found: Neighbours) -> str:
        return f"{len(truth & pairs(found)) / max(len(truth), 1):.2%} of {len(truth):,} fp32 pairs; target 99%"

    yield from compared(task, vectors, segments, Paper.k, False, agreement)
