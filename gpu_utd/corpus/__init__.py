"""Recordings, speech turns, speakers, translations and gold, from the files that people have.

The exports load on first use, so that the command line can read `Source` without NumPy or an audio library.
"""

from typing import TYPE_CHECKING

from gpu_utd.corpus.source import Source
from gpu_utd.package import lazy_exports

if TYPE_CHECKING:
    from gpu_utd.corpus.audio import read_span
    from gpu_utd.corpus.decoding import Decoded, decode
    from gpu_utd.corpus.gold import gold_of, read_gold
    from gpu_utd.corpus.reading import read_corpus

__all__ = ["Decoded", "Source", "decode", "gold_of", "read_corpus", "read_gold", "read_span"]

_MODULE_OF = {
    "Decoded": "decoding",
    "decode": "decoding",
    "gold_of": "gold",
    "read_corpus": "reading",
    "read_gold": "gold",
    "read_span": "audio",
}

__getattr__ = lazy_exports(__name__, _MODULE_OF)
