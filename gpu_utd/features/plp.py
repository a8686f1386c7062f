"""Perceptual linear prediction (Hermansky 1990), with the defaults of Kaldi's compute-plp-feats and no dither."""

import math
from functools import cache

import torch
from torch import Tensor

from gpu_utd.records import SAMPLE_RATE

WINDOW = 400
FFT_SIZE = 512
BANDS = 23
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
    import torchaudio  # whole: threads that each import a part of a package can deadlock

    first = torchaudio.functional.compute_deltas(frames.T)
    return torch.cat([frames, first.T, torchaudio.functional.compute_deltas(first).T], dim=1)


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


@cache
def _tables(device: torch.device) -> tuple[Tensor, ...]:
    """The taper (512,), mel banks over real and imaginary parts (514, 23), inverse DFT (13, 23) and lifter (12, 1)."""
    import torchaudio

    taper = torch.hann_window(WINDOW, periodic=False).pow(0.85) * FULL_SCALE
    banks, centres = torchaudio.compliance.kaldi.get_mel_banks(
        BANDS, FFT_SIZE, SAMPLE_RATE, 20.0, 0.0, 100.0, -500.0, 1.0
    )
    squared = centres.reshape(-1, 1).square()
    loudness = (squared / (squared + 1.6e5)).square() * (squared + 1.44e6) / (squared + 9.61e6)
    banks = torch.nn.functional.pad(banks * loudness, (0, 1)).T.repeat_interleave(2, dim=0)

    # The first and last bands stand in for 0 Hz and the Nyquist frequency as well.
    wide = torch.cos(torch.outer(torch.arange(ORDER + 1), torch.arange(BANDS + 2)) * math.pi / (BANDS + 1))
    cosines = wide[:, 1:-1].clone()
    cosines[:, [0, -1]] += wide[:, [0, -1]] / 2
    lifter = 1 + LIFTER / 2 * torch.sin(math.pi * torch.arange(1, ORDER + 1)[:, None] / LIFTER)
    taper = torch.nn.functional.pad(taper, (0, FFT_SIZE - WINDOW))
    return tuple(table.to(device) for table in (taper, banks, cosines / (BANDS + 1), lifter))
