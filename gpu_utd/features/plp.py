"""Perceptual linear prediction (Hermansky 1990), with the defaults of Kaldi's compute-plp-feats and no dither."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

from gpu_utd.records import SAMPLE_RATE

WINDOW = 400
FFT_SIZE = 512
BANDS = 23
LOWEST_HZ = 20
ORDER = 12
LIFTER = 22
PREEMPHASIS = 0.97
FULL_SCALE = 32768  # Kaldi works on 16-bit integers
FLOOR = torch.finfo(torch.float32).eps  # keeps digital silence finite


def band_energies(windows: Tensor) -> tuple[Tensor, Tensor]:
    """The energy (T,) of each window of samples (T, 400), and of its mel bands, weighted for equal loudness (T, 23)."""
    taper, banks, _, _ = _tables(windows.device)
    centred = windows - windows.mean(dim=1, keepdim=True)
    energy = (torch.linalg.vector_norm(centred, dim=1) * FULL_SCALE).square()
    padded = centred.new_zeros(len(centred), FFT_SIZE)
    torch.sub(centred[:, 1:], centred[:, :-1], alpha=PREEMPHASIS, out=padded[:, 1:WINDOW])  # the taper starts at 0
    spectrum = torch.view_as_real(torch.fft.rfft(padded.mul_(taper)))
    return energy.clamp_(min=FLOOR), (spectrum.flatten(1).square_() @ banks).clamp_(min=FLOOR)


def cepstra(energy: Tensor, bands: Tensor) -> Tensor:
    """The log energy, then the 12 cepstra of an all-pole model of the loudness spectrum: (T, 13)."""
    _, _, cosines, lifter = _tables(bands.device)
    autocorrelation = cosines @ bands.pow(0.33333).T
    return torch.cat([energy.log()[None], _cepstrum(_levinson(autocorrelation)) * lifter]).T


def with_deltas(frames: Tensor) -> Tensor:
    """(T, D) to (T, 3D): the frames, then their first and second deltas, which reach 4 frames each way."""
    first = _slopes(frames.T)
    return torch.cat([frames, first.T, _slopes(first).T], dim=1)


def _slopes(tracks: Tensor) -> Tensor:
    """Of the least-squares line through each five frames, with the edges repeated: (D, T) to (D, T)."""
    offsets = torch.arange(-2, 3, device=tracks.device, dtype=tracks.dtype).repeat(len(tracks), 1, 1)
    return conv1d(pad(tracks[None], (2, 2), "replicate"), offsets, groups=len(tracks))[0] / 10


def _levinson(autocorrelation: Tensor) -> Tensor:
    """Autocorrelations (13, T) to the coefficients a (12, T) of the filter 1 / (1 + sum of a[i] z^-(i+1))."""
    error = autocorrelation[0]
    poles = torch.zeros_like(autocorrelation[1:])
    for i in range(ORDER):
        reflection = (autocorrelation[i + 1] + (poles[:i].flip(0) * autocorrelation[1 : i + 1]).sum(0)) / error
        error = error * (1 - reflection.square()).clamp(min=1e-5)
        poles[:i] -= reflection * poles[:i].flip(0)
        poles[i] = -reflection
    return poles


def _cepstrum(poles: Tensor) -> Tensor:
    order = torch.arange(1, ORDER + 1, device=poles.device)[:, None]
    weighted = torch.zeros_like(poles)  # n times the nth cepstrum
    for i in range(ORDER):
        weighted[i] = -(i + 1) * poles[i] - (poles[:i].flip(0) * weighted[:i]).sum(0)
    return weighted / order


def _mel_banks() -> tuple[Tensor, Tensor]:
    """Triangles of equal width in mels (23, 256), and their centres in Hz (23, 1)."""
    low, high = (1127 * math.log(1 + hertz / 700) for hertz in (LOWEST_HZ, SAMPLE_RATE / 2))
    edges = low + torch.arange(BANDS + 2)[:, None] * ((high - low) / (BANDS + 1))
    mels = 1127 * (1 + torch.arange(FFT_SIZE // 2) * (SAMPLE_RATE / FFT_SIZE) / 700).log()
    widths = edges.diff(dim=0)
    rising, falling = (mels - edges[:-2]) / widths[:-1], (edges[2:] - mels) / widths[1:]
    return rising.minimum(falling).clamp(min=0), 700 * ((edges[1:-1] / 1127).exp() - 1)


@cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    """The taper (512,), mel banks over real and imaginary parts (514, 23), inverse DFT (13, 23) and lifter (12, 1)."""
    taper = torch.hann_window(WINDOW, periodic=False).pow(0.85) * FULL_SCALE
    banks, centres = _mel_banks()
    squared = centres.square()
    loudness = (squared / (squared + 1.6e5)).square() * (squared + 1.44e6) / (squared + 9.61e6)
    banks = pad(banks * loudness, (0, 1)).T.repeat_interleave(2, dim=0)

    # The first and last bands stand in for 0 Hz and the Nyquist frequency as well.
    wide = torch.cos(torch.outer(torch.arange(ORDER + 1), torch.arange(BANDS + 2)) * math.pi / (BANDS + 1))
    cosines = wide[:, 1:-1].clone()
    cosines[:, [0, -1]] += wide[:, [0, -1]] / 2
    lifter = 1 + LIFTER / 2 * torch.sin(math.pi * torch.arange(1, ORDER + 1)[:, None] / LIFTER)
    taper = pad(taper, (0, FFT_SIZE - WINDOW))
    return tuple(table.to(device) for table in (taper, banks, cosines / (BANDS + 1), lifter))
