"""Which search runs, and how it is cut into tasks."""

import math
from functools import partial
from warnings import warn

import torch

from gpu_utd.embedding.choice import vector_shape
from gpu_utd.errors import UtdWarning, require
from gpu_utd.launch import current_choice
from gpu_utd.search.cells import cell_search
from gpu_utd.search.exact import exact_best
from gpu_utd.search.faiss import MOST_GPU_HITS, check_faiss, faiss_best, faiss_verdict
from gpu_utd.search.matching import PLACE_FRAMES, TASK_NEIGHBOURS, Cuts, by_shards, place_size
from gpu_utd.search.speakers import in_original_order, speakers_overlapping
from gpu_utd.settings import Auto, Cells, Exact, Faiss, Method, Search, Settings, Sweep, Syllables
from gpu_utd.steps import Extent, Footprint, Sizes, Step, computed, gathered, power_of_two_within
from gpu_utd.tensors import Neighbours, Rows, Segments, Spans, Stretches

LARGEST_EXACT = 15_000  # segments, on any device
EXACT_SECONDS = 1.5  # on a card; a longer exact search gives way to cells
USUAL_SWEEP = 2**21  # segments, up to which its defaults do
TASK_PRODUCTS = {"cpu": 4e12, "cuda": 4e15}  # of two numbers, in a task of an exact search: about a minute's worth


def choose_search(
    search: Search, method: Method, segments: int, device: torch.device, syllables: bool = False
) -> Search:
    """On a card, by the kernels that have passed there and its measured speed."""
    on_card, rates = device.type == "cuda", choice.rates if (choice := current_choice()) else {}
    if isinstance(search, Faiss) and on_card and faiss_verdict(device).fault:
        search = Auto() if _is_index(search) else Exact()
    if not isinstance(search, Auto):
        return search
    if not method.distinct:
        usable = on_card and method.k <= MOST_GPU_HITS
        return Faiss() if usable and faiss_verdict(device).rates.get("wide", 0) > rates.get("wide", 0) else Exact()
    if segments <= LARGEST_EXACT or segments**2 <= EXACT_SECONDS * rates.get("narrow", 0):
        return Exact()
    if on_card:
        return Cells()
    probes = 1 if syllables else Sweep.probes  # three times as many of them are seeds
    doublings = math.ceil(math.log2(segments / USUAL_SWEEP))
    if doublings <= 0:
        return Sweep(probes)
    return Sweep(probes, Sweep.sweeps + min(doublings, 3), min(doublings + 1, 4))  # what keeps the recall


def search_for(settings: Settings, segments: Segments, device: torch.device) -> Search:
    syllables = isinstance(settings.segments, Syllables)
    return choose_search(settings.search, settings.method, len(segments), device, syllables)


def check_search(settings: Settings, device: torch.device) -> None:
    """Refuse a search that cannot run here, before any work is spent."""
    if isinstance(settings.search, Faiss):
        check_faiss(device, settings.method.k, settings.method.distinct)
        if device.type == "cuda" and (fault := faiss_verdict(device).fault):
            warn(f"our own search stands in for FAISS, which on this card {fault}", UtdWarning, stacklevel=2)


def all_neighbours(
    vectors: Rows, spans: Spans | None, search: Search, k: int, distinct: bool = True, among: Stretches | None = None
) -> Neighbours:
    """The k neighbours of all vectors (N, D). With `distinct`, none overlaps its segment, and each is another place.

    Given the stretches that the segments lie `among`, each is matched with other speakers only. With no `spans`,
    each vector is a place of its own.
    """
    require(len(getattr(vectors, "shape", ())) == 2 and len(vectors), "vectors", "of another shape", "(N, D)")
    require(isinstance(search, Exact | Cells | Faiss), "search", repr(search), "Exact(), Cells(), Sweep() or Faiss()")
    if spans is None:
        start = torch.arange(len(vectors), device=vectors.device) * PLACE_FRAMES
        spans = Spans(start, start + 1)
    require(len(spans) == len(vectors), "the number of spans", len(spans), f"that of the vectors, {len(vectors)}")
    return computed(neighbour_search(vectors, spans, search, k, distinct, among), vectors.device)


def neighbour_search(
    vectors: Rows,
    spans: Spans,
    search: Search,
    k: int,
    distinct: bool = True,
    among: Stretches | None = None,
    sizes: Sizes = Sizes(),
    key_bytes: float = math.inf,
) -> Step[Neighbours]:
    """The steps of `all_neighbours`. Keys that take more than `key_bytes` are searched a shard at a time."""
    cuts, place = _cuts(vectors, search, k, sizes, key_bytes), place_size(spans) if distinct else 1

    def steps(vectors: Rows | Step[Rows], spans: Spans) -> Step[Neighbours]:
        if isinstance(search, Sweep):
            from gpu_utd.search.sweep import sweep_search  # Numba takes half a second to import

            return sweep_search(vectors, spans, k, place, search, sizes)
        if isinstance(search, Cells):
            return cell_search(vectors, spans, k, place, search.probes, cuts)
        build = partial(faiss_best, settings=search) if isinstance(search, Faiss) else exact_best
        return by_shards(partial(build, distinct=distinct), (vectors, spans), k, place, cuts)

    if among is None:
        return steps(vectors, Spans(spans.start, spans.end))
    assert isinstance(spans, Segments)
    order, overlapping = speakers_overlapping(spans, among)
    tasks = sizes.tasks(len(order), sizes.shard_rows / 4)
    return in_original_order(steps(gathered("ordered", vectors, order, tasks), overlapping), order, tasks)


def footprint(extent: Extent, settings: Settings, device: torch.device) -> Footprint:
    method, count, sizes = settings.method, extent.segments, Sizes()
    (width, size), found = vector_shape(settings), 8 * method.k
    search = choose_search(settings.search, method, max(int(count), 1), device)
    if isinstance(search, Sweep):
        from gpu_utd.search.sweep import sweep_footprint

        needs = sweep_footprint(count, width, method.k, search, sizes)
    else:
        each, fixed = _key_bytes(width, size, search), _fixed_keys(search, int(count), device, sizes)
        task = sizes.task_rows(count)
        lists = 4 * min(task * found, 8 * TASK_NEIGHBOURS) + 200 * task  # so far, new, joined and chosen; and visits
        held = fixed or min(count, 2 * sizes.fewest_rows)
        needs = Footprint(working=held * each + lists, keys=0 if fixed else count * each)
    if method.across_speakers:  # their order and spans; vectors and neighbours in that order
        needs += Footprint(resident=100 * count, stored=count * (width * size + found))
    return needs + Footprint(stored=count * found)


def _key_bytes(width: int, item_size: int, search: Search) -> int:
    """The most memory that one key takes while it is searched: as it is read, as it is multiplied, and in an index."""
    return width * (item_size + 4 + 4 * _is_index(search)) + 64


def _fixed_keys(search: Search, count: int, device: torch.device, sizes: Sizes) -> int | None:
    """The keys in a shard, where that would sway the result. None where it is as many as fit."""
    if _is_index(search):
        return count
    return min(count, sizes.shard_rows) if isinstance(search, Cells) and device.type == "cpu" else None


def _is_index(search: Search) -> bool:
    return isinstance(search, Faiss) and search != Faiss()


def _cuts(vectors: Rows, search: Search, k: int, sizes: Sizes, key_bytes: float) -> Cuts:
    (count, width), most = vectors.shape, TASK_NEIGHBOURS / k
    if search in (Exact(), Faiss()):
        most = min(most, max(TASK_PRODUCTS[vectors.device.type] / (count * width), 2**12))
    if (keys := _fixed_keys(search, count, vectors.device, sizes)) is None:
        fitting = key_bytes / _key_bytes(width, vectors.dtype.itemsize, search)
        keys = count if fitting >= count else max(power_of_two_within(fitting / 2), sizes.fewest_rows)  # and queries
    return Cuts(sizes.tasks(count, most if keys >= count else min(most, keys)), keys)
