"""Whisper's encoder on windows of any length. The one in transformers insists on 30 s, and takes seconds to import."""

import math
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from gpu_utd.features.clips import HOP
from gpu_utd.records import SAMPLE_RATE

FFT_SIZE = 400
STRIDE = 2 * HOP  # samples between frames; the first is centred on sample 0
DYNAMIC_RANGE = 8  # powers of ten
KNEE_MEL, KNEE_HZ, GROWTH = 15, 1000, 6.4 ** (1 / 27)  # Slaney's scale: linear up to the knee, then this much a mel


class Layer(nn.Module):
    """Its parts, and the encoder's, have the names of a checkpoint's weights."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.self_attn = nn.ModuleDict({f"{n}_proj": nn.Linear(width, width, n != "k") for n in ("q", "k", "v", "out")})
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, states: Tensor) -> Tensor:
        *inwards, outwards = self.self_attn.values()
        normed = self.self_attn_layer_norm(states)
        heads = (project(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for project in inwards)
        states = outwards(scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)).add_(states)
        return self.fc2(gelu(self.fc1(self.final_layer_norm(states)))).add_(states)


class WhisperEncoder(nn.Module):
    def __init__(self, config: dict, layers: int) -> None:
        super().__init__()
        width, heads, hidden = (config[key] for key in ("d_model", "encoder_attention_heads", "encoder_ffn_dim"))
        self.conv1 = nn.Conv1d(config["num_mel_bins"], width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = nn.ParameterDict({"weight": torch.empty(config["max_source_positions"], width)})
        self.layers = nn.ModuleList(Layer(width, heads, hidden) for _ in range(layers))

    def states(self, samples: Tensor) -> Iterator[Tensor]:
        """The input to the first layer, then the output of each: (B, n * STRIDE) to (B, n, D) each."""
        mel = log_mel(samples, self.conv1.in_channels).to(self.conv1.weight.dtype)
        states = gelu(self.conv2(gelu(self.conv1(mel)))).mT.contiguous()
        yield states.add_(self.embed_positions["weight"][: states.shape[1]])
        for layer in self.layers:
            yield (states := layer(states))


def log_mel(samples: Tensor, bands: int) -> Tensor:
    """Whisper's input, worked out on the device: (B, T * HOP) to (B, bands, T)."""
    taper, banks = _tables(bands, samples.device)
    spectrum = torch.stft(samples, FFT_SIZE, HOP, window=taper, return_complex=True).mT[:, :-1]
    power = ((spectrum.real.square() + spectrum.imag.square()) @ banks).clamp_(min=1e-10).log10_().mT
    return power.maximum(power.amax(dim=(1, 2), keepdim=True) - DYNAMIC_RANGE) / 4 + 1


@cache
def _tables(bands: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The taper, and triangles of equal area (bins, bands)."""
    hertz = torch.linspace(0, SAMPLE_RATE / 2, FFT_SIZE // 2 + 1, dtype=torch.float64)
    mel = torch.linspace(0, KNEE_MEL + math.log(SAMPLE_RATE / 2 / KNEE_HZ, GROWTH), bands + 2, dtype=torch.float64)
    corners = KNEE_HZ * torch.where(mel < KNEE_MEL, mel / KNEE_MEL, GROWTH ** (mel - KNEE_MEL))
    low, peak, high = corners.unfold(0, bands, 1)
    rising, falling = (hertz[:, None] - low) / (peak - low), (high - hertz[:, None]) / (high - peak)
    banks = rising.minimum(falling).clamp(min=0) * 2 / (high - low)
    return torch.hann_window(FFT_SIZE, device=device), banks.to(device, torch.float)
