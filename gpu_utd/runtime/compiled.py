"""Loops that Numba compiles. They release the interpreter, and are kept in the user's cache folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numba

from gpu_utd.package import IN_CHECKOUT, source_digest, user_cache

_configuring = Lock()


def compiled(function: Callable, **options: Any) -> Any:
    try:
        with _in_user_cache():
            return numba.njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # that folder cannot be written, as in many containers
        return numba.njit(nogil=True, **options)(function)


@contextmanager
def _in_user_cache() -> Iterator[None]:
    """Never beside our source, where pip would leave the files behind to hide the next install.

    Numba reads these settings as it decorates, so other people's functions keep their own.
    """
    # Numba notices a change to a loop's own file, but not to a constant that an upgrade changes in another.
    folder = user_cache() / "numba" / ("checkout" if IN_CHECKOUT else source_digest()[:16])
    config: Any = numba.config
    with _configuring:
        before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before[0] or str(folder), "UserProvidedCacheLocator"
        try:
            yield
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before
