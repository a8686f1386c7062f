"""Search through FAISS, which reads the tensors where they lie."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from gpu_utd.blocks import block_rows, slices
from gpu_utd.errors import SettingError, install_advice, optional_module, require
from gpu_utd.progress import tracked
from gpu_utd.search.faiss_indexes import Knn, cpu_knn, gpu_knn
from gpu_utd.search.matching import BYTES_PER_CANDIDATE, best_of, best_places, overlapping
from gpu_utd.search.pairing import Best
from gpu_utd.settings import Faiss
from gpu_utd.tensors import Spans, joined, spread_sample

HITS_PER_PLACE = 8  # FAISS cannot skip overlaps or repeats of a place, so it is asked for this many times k
TRAINING_SAMPLE = 100_000
CPU_QUERIES = 2**14  # in one call; FAISS needs large batches
MOST_GPU_HITS = 2048  # its GPU_MAX_SELECTION_K


def faiss_best(vectors: Tensor, spans: Spans, keys: int, k: int, distinct: bool, settings: Faiss) -> Best:
    """A search among the first `keys` of the vectors, for any of them."""
    device = vectors.device
    check_faiss(device, k, distinct)
    hits = min(k * HITS_PER_PLACE if distinct else k, keys)
    knn = build_lookup(vectors[:keys], settings)

    def best_in_block(rows: slice) -> tuple[Tensor, Tensor]:
        with _explained(settings, device):
            similarity, index = knn(vectors[rows], hits)
        similarity.masked_fill_(index < 0, -torch.inf)
        if distinct:
            similarity.masked_fill_(overlapping(spans[rows], spans, index), -torch.inf)
        return (best_places if distinct else best_of)(similarity, index, k)

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        size = block_rows(hits * BYTES_PER_CANDIDATE, device) if vectors.is_cuda else CPU_QUERIES
        blocks = slices(rows.stop, size, rows.start)
        return joined(tracked(map(best_in_block, blocks), len(blocks)))

    return best


def build_lookup(vectors: Tensor, settings: Faiss) -> Knn:
    faiss, training = load_faiss(vectors.device), spread_sample(len(vectors), TRAINING_SAMPLE, vectors.device)
    with _explained(settings, vectors.device):
        return (gpu_knn if vectors.is_cuda else cpu_knn)(faiss, vectors, training, settings)


def load_faiss(device: torch.device) -> ModuleType:
    on_gpu = device.type == "cuda"
    faiss = optional_module("faiss", "search=faiss, which method=paper uses,", "gpu" if on_gpu else "cpu")
    if on_gpu and not hasattr(faiss, "StandardGpuResources"):
        raise SettingError(
            "this FAISS has no GPU support; use search=exact or device=cpu, "
            f"or uninstall faiss-cpu and faiss-gpu, then {install_advice('gpu')}"
        )
    import_module("faiss.contrib.torch_utils")  # teaches FAISS to take tensors, on torch's current stream
    return faiss


def check_faiss(device: torch.device, k: int, distinct: bool) -> None:
    """Refuse a k, or a build of FAISS, that will not work on this device."""
    most = MOST_GPU_HITS // (HITS_PER_PLACE if distinct else 1)
    rule = f"{most:,} or less for FAISS on a GPU; search=exact has no limit"
    require(device.type != "cuda" or k <= most, "method.k", k, rule)
    load_faiss(device)


@contextmanager
def _explained(settings: Faiss, device: torch.device) -> Iterator[None]:
    """FAISS's errors name a C++ function, a file and a condition before they come to the cause."""
    try:
        yield
    except RuntimeError as error:
        if not (said := re.match(r"Error in .*? at \S+:\d+: (?:Error: '(.*?)' failed(?:: )?)?(.*)", str(error), re.S)):
            raise
        cause = " ".join(re.sub(r"^\w+::\w+:", "", said[2]).split()) or f"it needs {said[1]}"
        named = f"search.index={settings.index}" + (settings.parameters and f" search.parameters={settings.parameters}")
        raise SettingError(f"FAISS cannot run {named} on {device}: {cause}") from error
