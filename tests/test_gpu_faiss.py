"""FAISS's indexes and messages, and its use on a card."""

from types import SimpleNamespace

import pytest
import torch
from builders import embedded
from kernel_shim import needs_gpu, needs_no_gpu
from pretend_gpu import CUDA, OnCard, pretend_gpu

from gpu_utd import Settings
from gpu_utd.errors import SettingError
from gpu_utd.search.choice import all_neighbours, check_search
from gpu_utd.settings import Exact, Faiss, Paper

faiss = pytest.importorskip("faiss")
SEGMENTS, VECTORS = embedded([300, 300], 0, size=16)
ON_CARD = [Faiss(), Faiss("IVF8,Flat", "nprobe=8"), Faiss("IVF8,SQfp16", "nprobe=8")]


def recall(search, device="cpu", dtype=torch.float):
    expected = all_neighbours(VECTORS, SEGMENTS, Exact(), 2, True)
    found = all_neighbours(VECTORS.to(device, dtype), SEGMENTS.to(device), search, 2, True)
    return float((found.index.cpu() == expected.index).float().mean())


@pytest.mark.parametrize(
    ("index", "low", "high"),
    [
        ("HNSW4", "efSearch=1", "efSearch=256"),
        ("IVF8,PQ2x4fs,RFlat", "nprobe=8", "nprobe=8,k_factor_rf=32"),
        ("IVF8,PQ8x4fs,RFlat", "k_factor_rf=4", "k_factor_rf=4 nprobe=8"),
    ],
)
def test_parameters_reach_the_index(index, low, high):
    assert recall(Faiss(index, low)) < 0.8 < 0.95 < recall(Faiss(index, high))


@pytest.mark.parametrize(
    ("index", "parameters", "cause"),
    [
        ("Nonsense", "", "search.index=Nonsense on cpu: could not parse index string Nonsense$"),
        ("IVF9999,Flat", "", r"cpu: Number of training points \(\d+\) should be at least as large as number of"),
        ("IVF8,Flat", "nprobe", "search.parameters=nprobe on cpu: could not interpret parameters nprobe$"),
        ("IVF8,Flat", "efSearch=3", "cpu: could not set parameter efSearch$"),
        ("LSH", "", "cpu: it needs metric == METRIC_L2$"),
        ("HNSW8", "efSearch=0", "^efSearch in search.parameters is 0; it must be 1 or more$"),
        ("HNSW0", "", "^search.index is HNSW0; it must be"),
    ],
)
def test_a_bad_index_or_parameter_is_one_line(index, parameters, cause):
    with pytest.raises(SettingError, match=cause) as caught:
        recall(Faiss(index, parameters))
    assert "\n" not in str(caught.value) and ".cpp" not in str(caught.value)


def test_a_k_or_a_build_that_a_card_cannot_use_is_refused_before_any_work(monkeypatch):
    with pytest.raises(SettingError, match=r"^method\.k is 2049; it must be 2,048 or less for FAISS on a GPU"):
        check_search(Settings(Paper(k=2049), search=Faiss()), CUDA)
    check_search(Settings(Paper(k=2049), search=Faiss()), torch.device("cpu"))
    monkeypatch.delattr(faiss, "StandardGpuResources", raising=False)
    with pytest.raises(SettingError, match=r"^this FAISS has no GPU support; use search=exact or device=cpu"):
        check_search(Settings(Paper(k=2048), search=Faiss()), CUDA)


@pytest.fixture
def pretend_faiss(monkeypatch):
    """FAISS's GPU calls, answered by its CPU code. They take only tensors that are on the card."""

    def knn_gpu(resources, queries, vectors, k, metric, device):
        assert queries.dtype == vectors.dtype
        return tuple(map(OnCard, faiss.knn(queries.on_host.float(), vectors.on_host.float(), k, metric=metric)))

    def index_cpu_to_gpu(resources, device, index):
        return SimpleNamespace(
            index=index,
            is_trained=index.is_trained,
            train=lambda vectors: calls.append("train") or index.train(vectors.on_host),
            add=lambda vectors: index.add(vectors.on_host),
            search=lambda queries, k: tuple(map(OnCard, index.search(queries.on_host, k))),
        )

    calls = []
    pca = SimpleNamespace(
        set_index_parameters=lambda on, text: faiss.ParameterSpace().set_index_parameters(on.index, text)
    )
    resources = SimpleNamespace(setTempMemory=calls.append, setPinnedMemory=calls.append)
    parts = {"StandardGpuResources": lambda: resources, "GpuParameterSpace": lambda: pca}
    for name, part in {**parts, "knn_gpu": knn_gpu, "index_cpu_to_gpu": index_cpu_to_gpu}.items():
        monkeypatch.setattr(faiss, name, part, raising=False)
    return calls


@needs_no_gpu
@pytest.mark.parametrize("search", ON_CARD, ids=str)
def test_faiss_is_given_the_cards_own_tensors_and_a_share_of_its_memory(search, pretend_faiss):
    with pretend_gpu(free=2**31) as card:
        assert recall(search, CUDA, torch.half) > 0.98
    assert pretend_faiss == [2**29, 0] + ["train"] * ("SQ" in search.index)
    assert (
        sum(size for place, size in card.downloads.items() if place) <= 8 * 16 * 2 + 8
    )  # centres, and a block's start


@needs_no_gpu
@pytest.mark.parametrize("index", ["HNSW8", "PCA8,IVF8,Flat", "IVF8,PQ8x4fs,RFlat", "IVF9999,Flat"])
def test_an_index_that_a_card_cannot_hold_is_one_line(index, pretend_faiss):
    with pretend_gpu(), pytest.raises(SettingError, match=f"^search.index is {index}; it must be"):
        recall(Faiss(index), CUDA)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.skipif(not hasattr(faiss, "StandardGpuResources"), reason="this FAISS has no GPU support")
@pytest.mark.parametrize("dtype", [torch.float, torch.half])
@pytest.mark.parametrize("search", ON_CARD, ids=str)
def test_faiss_on_a_card_finds_the_neighbours_on_any_stream(search, dtype):
    with torch.cuda.stream(torch.cuda.Stream()):
        assert recall(search, CUDA, dtype) > 0.98
