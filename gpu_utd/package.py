"""The installed package: its version, its shipped folders and its lazy exports."""

import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

VERSION = "0.1.0"
LIBRARIES = """
    torch numpy scipy numba soundfile av soxr silero-vad transformers faiss-cpu faiss-gpu triton cupy-cuda13x
    faiss ray rapidfuzz hydra-core
""".split()  # noqa: SIM905
PACKAGE = Path(__file__).parent
IN_CHECKOUT = not (PACKAGE / "conf").is_dir()


def versions() -> dict[str, str]:
    """Ours, Python's, and those of the installed libraries that can change a result."""
    from importlib.metadata import PackageNotFoundError, version

    found = {"gpu_utd": VERSION, "python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def shipped(name: str) -> Path:
    """A wheel has `conf` and `kernels` inside the package; a checkout has them beside it."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def lazy_exports(package: str, module_of: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the submodule that defines each name."""

    def load(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_of[name]}"), name)

    return load


@cache
def source_digest() -> str:
    """Of all our code, the kernels too."""
    modules = (path for path in PACKAGE.rglob("*.py") if path.parent.name != "kernels")
    files = sorted(modules) + sorted(shipped("kernels").glob("[a-z]*.*"))
    return sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def user_cache() -> Path:
    """For what is worth keeping between runs and belongs to none."""
    from platformdirs import user_cache_path

    return user_cache_path("gpu_utd", appauthor=False)
