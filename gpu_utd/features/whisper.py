"""Whisper's encoder on windows of any length. Its own `forward` insists on 30 s, mostly padding for our clips."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu

from gpu_utd.features.clips import HOP
from gpu_utd.records import SAMPLE_RATE

FFT_SIZE = 400
STRIDE = 2 * HOP  # samples between frames; the first is centred on sample 0
DYNAMIC_RANGE = 8  # powers of ten


def whisper_states(encoder: Any, samples: Tensor) -> Iterator[Tensor]:
    """The input to the first layer, then the output of each: (B, n * STRIDE) to (B, n, D) each."""
    mel = log_mel(samples, encoder.num_mel_bins).to(encoder.dtype)
    hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).mT.contiguous()
    hidden += encoder.embed_positions.weight[: hidden.shape[1]]
    yield hidden
    for layer in encoder.layers:
        hidden = layer(hidden, None)
        yield hidden


def log_mel(samples: Tensor, bands: int) -> Tensor:
    """Whisper's input, worked out on the device: (B, T * HOP) to (B, bands, T)."""
    taper, banks = _tables(bands, samples.device)
    spectrum = torch.stft(samples, FFT_SIZE, HOP, window=taper, return_complex=True).mT[:, :-1]
    power = ((spectrum.real.square() + spectrum.imag.square()) @ banks).clamp_(min=1e-10).log10_().mT
    return power.maximum(power.amax(dim=(1, 2), keepdim=True) - DYNAMIC_RANGE) / 4 + 1


@cache
def _tables(bands: int, device: torch.device) -> tuple[Tensor, Tensor]:
    from transformers.audio_utils import mel_filter_bank

    banks = mel_filter_bank(FFT_SIZE // 2 + 1, bands, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
    return torch.hann_window(FFT_SIZE, device=device), torch.from_numpy(banks).to(device, torch.float)
