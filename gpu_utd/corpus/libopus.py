"""The libopus in PyAV's wheel, called on many packets at once without the interpreter."""

import ctypes
import ctypes.util
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from llvmlite.binding import add_symbol
from numba.core.types import ExternalFunction, intc, intp
from numpy.typing import NDArray

from gpu_utd.records import SAMPLE_RATE, Samples
from gpu_utd.runtime.compiled import compiled

LONGEST_PACKET = SAMPLE_RATE * 120 // 1000

# Linked by name: if they were arguments, Numba would work out their types anew at every call, which is slow.
_state_size: Any = ExternalFunction("opus_decoder_get_size", intc(intc))
_reset: Any = ExternalFunction("opus_decoder_init", intc(intp, intc, intc))
_decode: Any = ExternalFunction("opus_decode_float", intc(intp, intp, intc, intp, intc, intc))


@cache
def libopus() -> ctypes.CDLL | None:
    """PyAV's copy of libopus, or else the system's. `decode_packets` needs it to have been found."""
    package = Path(av.__file__).parent
    bundled = [*package.with_name("av.libs").glob("libopus-*"), *package.glob(".dylibs/libopus.*")]
    if not (name := str(bundled[0]) if bundled else ctypes.util.find_library("opus")):
        return None
    library = ctypes.CDLL(name)
    for function in (_state_size, _reset, _decode):
        add_symbol(function.symbol, ctypes.cast(library[function.symbol], ctypes.c_void_p).value)
    return library


@compiled
def decode_packets(data: NDArray, packets: NDArray, lead_in: int, samples: Samples) -> bool:
    """Decode mono packets, end to end in `data`, into their places in `samples`. False if one is damaged.

    `packets` has the size, first sample and end of each: (N, 3). The sound of the first `lead_in` is dropped.
    """
    decoder, dropped = np.empty(_state_size(1), np.uint8), np.empty(LONGEST_PACKET, np.float32)
    at = 0
    for number in range(len(packets)):
        size, first, _ = packets[number]
        if number == 0 or first != packets[number - 1, 2]:
            _reset(decoder.ctypes.data, SAMPLE_RATE, 1)
        out = dropped if number < lead_in else samples[first:]
        if _decode(decoder.ctypes.data, data[at:].ctypes.data, size, out.ctypes.data, LONGEST_PACKET, 0) < 0:
            return False
        at += size
    return True
