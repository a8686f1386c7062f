import gc
import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the command line does, before torch loads

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """A Mac has no FAISS."""
    from gpu_utd.settings import Faiss

    for item in items if not find_spec("faiss") else ():
        if hasattr(item, "callspec") and isinstance(item.callspec.params.get("search"), Faiss):
            item.add_marker(pytest.mark.skip(reason="FAISS is not installed"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the objects of torch, Transformers and Ray


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora and awkward inputs."""
    if "GPU_UTD_DATA" not in os.environ:
        pytest.skip("GPU_UTD_DATA is not set")
    return Path(os.environ["GPU_UTD_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo_matching():
    """The default method's segments, vectors and matches on the demo corpus."""
    import torch

    from gpu_utd import Settings, Source
    from gpu_utd.corpus import read_corpus
    from gpu_utd.package import shipped
    from gpu_utd.pipeline import match_speech, read_speech
    from gpu_utd.runtime.progress import Stopwatch

    _, speech = read_speech(read_corpus(Source(str(shipped("demo")))), Settings(), torch.device("cpu"))
    return match_speech(speech, Settings(), Stopwatch())


@pytest.fixture
def small_shards(monkeypatch):
    """Several shards at every stage, for a minute of speech."""
    from builders import SMALL

    monkeypatch.setattr("gpu_utd.pipeline.Pipeline.sizes", SMALL)
