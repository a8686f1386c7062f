"""A long recording is decoded in pieces, side by side. Where they are cut never depends on the number of threads."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gpu_utd.records import SAMPLE_RATE

PIECE = 60 * SAMPLE_RATE
LEAD_IN = SAMPLE_RATE  # decoded before a cut and dropped, so that a lossy decoder has settled and leaves no seam

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # `map`, or that of a pool of threads
