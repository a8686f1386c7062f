"""From blocks of any rate and number of channels to mono at 16 kHz."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from gpu_utd.records import SAMPLE_RATE, Samples

BLOCK = 1 << 18  # frames read at a time


def channel_signs(covariance: np.ndarray) -> np.ndarray:
    """-1 for each channel that is inverted with respect to the first live one, else 1: (C, C) to (C,)."""
    power = covariance.diagonal()
    loudest, first_live = power.argmax(), (power >= 0.01 * power.max()).argmax()
    inverted = covariance[loudest] < -0.5 * np.sqrt(power * power[loudest])
    return np.where(inverted == inverted[first_live], 1, -1)


class Mixer:
    """Unless signs are given, they come from all that has been heard so far, so they settle with the first sound."""

    def __init__(self, signs: np.ndarray | int | None = None) -> None:
        self.signs = signs
        self.covariance = np.zeros((1, 1))

    def mono(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """The mean of the channels, (frames, channels) to (frames,), with inverted ones turned so that none cancels."""
        for block in blocks:
            if not np.isfinite(block).all():
                block = np.nan_to_num(block, nan=0.0, posinf=0.0, neginf=0.0)
            if (channels := block.shape[1]) == 1 or not len(block):
                yield block[:, 0]
                continue
            centred = np.ascontiguousarray(block[::7].T, dtype=np.float64)
            centred -= centred.mean(axis=1, keepdims=True)
            self.covariance = self.covariance + np.einsum("if,jf->ij", centred, centred)
            signs = channel_signs(self.covariance) if self.signs is None else self.signs
            weights = np.full(channels, signs / channels, np.float32)
            mixed = block[:, 0] * weights[0]
            for channel in range(1, channels):
                mixed += block[:, channel] * weights[channel]
            yield mixed


def resampled(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    """Mono blocks at 16 kHz, with no delay and no seams."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def joined(blocks: Iterable[Samples]) -> Samples:
    """The blocks end to end. A buffer that grows in place holds them once, where concatenation would twice."""
    buffer = bytearray()
    for block in blocks:
        buffer += np.ascontiguousarray(block).data
    return np.frombuffer(buffer, np.float32)
