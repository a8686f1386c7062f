"""Which search runs."""

import math

import torch
from torch import Tensor

from gpu_utd.search.cells import cell_search
from gpu_utd.search.exact import exact_best
from gpu_utd.search.faiss import check_faiss, faiss_best
from gpu_utd.search.pairing import TASK_NEIGHBOURS, Best, Cuts, Pairing, search_by_shards
from gpu_utd.settings import Auto, Cells, Exact, Faiss, Method, Paper, Search, Settings, Sweep
from gpu_utd.shards.sizes import power_of_two_within, row_tasks
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Neighbours, Spans

LARGEST_EXACT = {"cpu": 15_000, "cuda": 4_000_000}  # segments
USUAL_SWEEP = 2**21  # segments, up to which its defaults do
TASK_PRODUCTS = {"cpu": 4e12, "cuda": 4e15}  # of two numbers, in a task of an exact search: about a minute's worth
FEWEST_KEYS, CELL_KEYS = 2**16, 2**21  # in a shard


def choose_search(
    search: Search, method: Method, segments: int, device: torch.device, syllables: bool = False
) -> Search:
    if not isinstance(search, Auto):
        return search
    if isinstance(method, Paper):
        return Faiss()
    if segments <= LARGEST_EXACT[device.type]:
        return Exact()
    if device.type != "cpu":
        return Cells()
    probes = 1 if syllables else Sweep.probes  # three times as many of them are seeds
    doublings = math.ceil(math.log2(segments / USUAL_SWEEP))
    if doublings <= 0:
        return Sweep(probes)
    return Sweep(probes, Sweep.sweeps + min(doublings, 2), min(doublings + 1, 4))  # what keeps the recall


def check_search(settings: Settings, device: torch.device) -> None:
    """Refuse a search that cannot run here, before any work is spent."""
    if isinstance(choose_search(settings.search, settings.method, 0, device), Faiss):
        check_faiss(device, settings.method.k, distinct=not isinstance(settings.method, Paper))


def all_neighbours(
    vectors: Tensor, spans: Spans, search: Search, k: int, distinct: bool = True, store: Store = Store()
) -> Neighbours:
    """The k neighbours of all vectors (N, D). With `distinct`, none overlaps its segment, and each is another place."""
    spans, store = store.shared("spans", Spans(spans.start, spans.end)), store.given(search, k, distinct)
    if isinstance(search, Sweep):
        from gpu_utd.search.sweep import sweep_search  # Numba takes half a second to import

        return sweep_search(vectors, spans, k, search, store)
    cuts = _cuts(vectors, search, k, store.room)
    if isinstance(search, Cells):
        return cell_search(vectors, spans, k, search.probes, cuts, store)

    def build(pairing: Pairing) -> Best:
        given = pairing.rows(vectors), pairing.spans(spans), pairing.count, k, distinct
        return faiss_best(*given, search) if isinstance(search, Faiss) else exact_best(*given)

    return search_by_shards(lambda: build, k, cuts, store)


def key_bytes(width: int, item_size: int, search: Search) -> int:
    """The most memory that one key takes while it is searched: as it is read, as it is multiplied, and in an index."""
    return width * (item_size + 4 + 4 * _is_index(search)) + 64


def fixed_keys(search: Search, count: int, device: torch.device) -> int | None:
    """The keys in a shard, where that would sway the result. None where it is as many as fit."""
    if _is_index(search):
        return count
    return min(count, CELL_KEYS) if isinstance(search, Cells) and device.type == "cpu" else None


def _is_index(search: Search) -> bool:
    return isinstance(search, Faiss) and search != Faiss()


def _cuts(vectors: Tensor, search: Search, k: int, room: float) -> Cuts:
    (count, width), most = vectors.shape, power_of_two_within(TASK_NEIGHBOURS / k)
    if search in (Exact(), Faiss()):
        most = min(most, power_of_two_within(max(TASK_PRODUCTS[vectors.device.type] / (count * width), 2**12)))
    if (keys := fixed_keys(search, count, vectors.device)) is None:
        fitting = room / key_bytes(width, vectors.element_size(), search)
        keys = count if fitting >= count else max(power_of_two_within(fitting / 2), FEWEST_KEYS)  # queries join them
    return Cuts(row_tasks(count, most if keys >= count else min(most, keys)), keys)
