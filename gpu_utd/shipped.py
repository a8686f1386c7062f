"""The folders that ship with the package."""

from pathlib import Path

PACKAGE = Path(__file__).parent
IN_CHECKOUT = not (PACKAGE / "conf").is_dir()


def shipped(name: str) -> Path:
    """A wheel has `conf` and `kernels` inside the package; a checkout has them beside it."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name
