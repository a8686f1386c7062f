"""Spoken term discovery: the recurring words in speech that nobody has transcribed."""

from typing import TYPE_CHECKING

from gpu_utd import settings
from gpu_utd.corpus.source import Source
from gpu_utd.errors import UtdError
from gpu_utd.package import VERSION, lazy_exports
from gpu_utd.settings import Settings

if TYPE_CHECKING:
    from gpu_utd.comparison import compare
    from gpu_utd.discovery import discover
    from gpu_utd.inputs import Frames, Waveforms
    from gpu_utd.output.export import export
    from gpu_utd.query import open_run
    from gpu_utd.records import Run
    from gpu_utd.scoring import evaluate
    from gpu_utd.training import train

__version__ = VERSION
__all__ = [
    "Frames",
    "Run",
    "Settings",
    "Source",
    "UtdError",
    "Waveforms",
    "compare",
    "discover",
    "evaluate",
    "export",
    "open_run",
    "settings",
    "train",
]

_MODULE_OF = {
    "compare": "comparison",
    "discover": "discovery",
    "evaluate": "scoring",
    "export": "output.export",
    "open_run": "query",
    "train": "training",
    "Run": "records",
    "Frames": "inputs",
    "Waveforms": "inputs",
}

__getattr__ = lazy_exports(__name__, _MODULE_OF)
