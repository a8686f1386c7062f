"""Stretches of speech end to end, a byte a sample, cut into reels.

A page opened from disk may load scripts but not read files, so each reel is a script. page/sound.js plays them.
"""

import base64
import math
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from gpu_utd.corpus.turns import merge_turns
from gpu_utd.records import SAMPLE_RATE, Samples, Turn

REEL = 1 << 18  # samples, 16 s: a browser loads one for each occurrence in view
MU = 255
LEVELS = 127
CONTEXT = 2.0  # seconds played on each side of an occurrence


def widened(spans: Iterable[tuple[float, float]], margin: float) -> list[slice]:
    """The samples within `margin` seconds of any span, as disjoint slices in order."""
    turns = merge_turns(Turn(max(onset - margin, 0.0), offset + margin) for onset, offset in spans)
    return [slice(round(turn.onset * SAMPLE_RATE), round(turn.offset * SAMPLE_RATE)) for turn in turns]


def mu_law(samples: Samples, peak: float) -> bytes:
    """Signed bytes on a logarithmic scale that ends at `peak`, so a faint recording loses no more than a loud one."""
    level = np.abs(samples)
    level *= MU / peak
    level += 1
    np.log(level, out=level)
    level *= LEVELS / math.log1p(MU)
    return np.rint(np.copysign(level, samples, out=level), out=level).astype(np.int8).tobytes()


class Tape:
    """`save` is given each reel's number and script as the reel fills."""

    def __init__(self, save: Callable[[int, bytes], object]) -> None:
        # By recording id: a stretch's first sample in the recording, its length, and its place on the tape.
        self.stretches: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        self._save = save
        self._reels = 0
        self._codes = bytearray()

    def add(self, id_: str, stretches: Iterable[tuple[int, Samples]]) -> None:
        """A recording's stretches in order, each with the number of its first sample."""
        stretches = [(first, samples) for first, samples in stretches if len(samples)]
        peak = max((float(max(samples.max(), -samples.min())) for _, samples in stretches), default=0.0)
        for first, samples in stretches:
            self.stretches[id_].append((first, len(samples), self._reels * REEL + len(self._codes)))
            while len(samples):
                room = REEL - len(self._codes)
                self._codes += mu_law(samples[:room], max(peak, 1e-9))
                samples = samples[room:]
                if len(self._codes) == REEL:
                    self.end_reel()

    def end_reel(self) -> None:
        if self._codes:
            self._save(self._reels, b'takeReel("%b");\n' % base64.b64encode(self._codes))
            self._reels += 1
            self._codes.clear()
