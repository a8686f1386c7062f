"""Loops that Numba compiles. They release the interpreter, and are kept on disk where that can be written."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable, **options: Any) -> Any:
    try:
        return njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # neither the package nor the user's home is writable, as in many containers
        return njit(nogil=True, **options)(function)
