"""Search through FAISS, which reads the tensors where they lie."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gpu_utd.errors import SettingError, install_advice, optional_module, require
from gpu_utd.runtime.blocks import block_rows, slices
from gpu_utd.runtime.device import free_bytes
from gpu_utd.runtime.progress import tracked
from gpu_utd.runtime.verdicts import Verdict, verdicts_on
from gpu_utd.search.cells import kmeans
from gpu_utd.search.matching import BYTES_PER_CANDIDATE, Best, best_of, best_places, overlapping
from gpu_utd.settings import Faiss
from gpu_utd.tensors import Spans, concatenated, spread_sample

MOST_SCRATCH_BYTES = 3 << 29  # FAISS's own ceiling


HITS_PER_PLACE = 8  # FAISS cannot skip overlaps or repeats of a place, so it is asked for this many times k
TRAINING_SAMPLE = 100_000
CPU_QUERIES = 2**14  # in one call; FAISS needs large batches
MOST_GPU_HITS = 2048  # its GPU_MAX_SELECTION_K


Knn = Callable[[Tensor, int], tuple[Tensor, Tensor]]  # queries (Q, D) and k to similarity and index, (Q, k)


def cpu_knn(faiss: ModuleType, vectors: Tensor, training: Tensor, settings: Faiss) -> Knn:
    vectors = vectors.float().contiguous()
    if settings == Faiss():
        return lambda queries, k: faiss.knn(queries.float(), vectors, k, metric=faiss.METRIC_INNER_PRODUCT)
    index = faiss.index_factory(vectors.shape[1], settings.index, faiss.METRIC_INNER_PRODUCT)
    faiss.ParameterSpace().set_index_parameters(index, settings.parameters)
    index.train(vectors[training])
    index.add(vectors)
    return lambda queries, k: index.search(queries.float(), k)


def gpu_knn(faiss: ModuleType, vectors: Tensor, training: Tensor, settings: Faiss) -> Knn:
    """FAISS's torch wrappers take the stream of the current device, so each call makes the vectors' device current."""
    device, metric = vectors.device, faiss.METRIC_INNER_PRODUCT
    resources = _resources(faiss, device)
    with torch.cuda.device(device):
        index = None if settings == Faiss() else _gpu_index(faiss, resources, vectors, training, settings)

    def knn(queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        with torch.cuda.device(device):
            if index is None:
                return faiss.knn_gpu(resources, queries, vectors, k, metric=metric, device=device.index)
            return index.search(queries.float(), k)

    return knn


def _resources(faiss: ModuleType, device: torch.device) -> Any:
    """FAISS allocates beside torch, and cannot use what torch has cached."""
    torch.cuda.empty_cache()
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(min(free_bytes(device) // 4, MOST_SCRATCH_BYTES) >> 20 << 20)
    resources.setPinnedMemory(0)  # only queries on the host go through it
    return resources


def _gpu_index(faiss: ModuleType, resources: Any, vectors: Tensor, training: Tensor, settings: Faiss) -> Any:
    empty = faiss.index_factory(vectors.shape[1], settings.index, faiss.METRIC_INNER_PRODUCT)
    kinds = faiss.IndexFlat, faiss.IndexFlatIP, faiss.IndexIVFFlat, faiss.IndexIVFScalarQuantizer, faiss.IndexIVFPQ
    rule = "Flat, or IVF with Flat, SQ or PQ codes (such as IVF4096,Flat) on a GPU; device=cpu takes any"
    require(type(empty) in kinds, "search.index", settings.index, rule)
    if isinstance(empty, faiss.IndexIVFFlat):
        # FAISS would copy its training sample to the host. This way only the centres go there.
        rule = f"an index with no more lists than the {len(vectors):,} segments"
        require(empty.nlist <= len(vectors), "search.index", settings.index, rule)
        empty.quantizer.add(kmeans(vectors, empty.nlist).cpu().float().numpy())
        empty.is_trained = True
    index = faiss.index_cpu_to_gpu(resources, vectors.device.index, empty)
    faiss.GpuParameterSpace().set_index_parameters(index, settings.parameters)
    if not index.is_trained:
        index.train(vectors[training].float())
    for block in vectors.split(block_rows(16 * vectors.shape[1], vectors.device)):
        index.add(block.float())
    return index


def faiss_best(vectors: Tensor, spans: Spans, keys: int, k: int, distinct: bool, place: int, settings: Faiss) -> Best:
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
        return best_places(similarity, index, k, place) if distinct else best_of(similarity, index, k)

    def best(rows: slice) -> tuple[Tensor, Tensor]:
        size = block_rows(hits * BYTES_PER_CANDIDATE, device) if vectors.is_cuda else CPU_QUERIES
        blocks = slices(rows.stop, size, rows.start)
        return concatenated(tracked(map(best_in_block, blocks), len(blocks)))

    return best


def build_lookup(vectors: Tensor, settings: Faiss) -> Knn:
    faiss, training = load_faiss(vectors.device), spread_sample(len(vectors), TRAINING_SAMPLE, vectors.device)
    with _explained(settings, vectors.device):
        return (gpu_knn if vectors.is_cuda else cpu_knn)(faiss, vectors, training, settings)


def load_faiss(device: torch.device, mac: bool = sys.platform == "darwin") -> ModuleType:
    if mac and not _shares_openmp():
        raise SettingError(
            "search=faiss aborts on a Mac, where its wheel's OpenMP clashes with torch's; use search=exact"
        )
    on_gpu = device.type == "cuda"
    faiss = optional_module("faiss", "search=faiss", "gpu" if on_gpu else "cpu")
    if on_gpu and not hasattr(faiss, "StandardGpuResources"):
        raise SettingError(
            "this FAISS has no GPU support; use search=exact or device=cpu, "
            f"or uninstall faiss-cpu and faiss-gpu, then {install_advice('gpu')}"
        )
    import_module("faiss.contrib.torch_utils")  # teaches FAISS to take tensors, on torch's current stream
    return faiss


def _shares_openmp() -> bool:
    """Whether there is a FAISS that brings no OpenMP of its own. Importing it to find out could abort."""
    spec = find_spec("faiss")
    return bool(spec and spec.origin and not any(Path(spec.origin).parent.glob(".dylibs/libomp*")))


def faiss_verdict(device: torch.device) -> Verdict:
    """Whether FAISS has passed its check on this card."""
    try:
        load_faiss(device)
    except SettingError as error:
        return Verdict(str(error))
    return verdicts_on(["faiss"], device)["faiss"]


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
