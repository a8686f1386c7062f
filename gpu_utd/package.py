"""The installed package: its shipped folders, its lazy exports and its compiled loops."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent
IN_CHECKOUT = not (PACKAGE / "conf").is_dir()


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
