"""Contrastive learning (InfoNCE): a view must be nearer to its partner than to the rest of its batch."""

from hashlib import sha256

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from gpu_utd.embedding.rnn import Network
from gpu_utd.runtime.blocks import stream_blocks
from gpu_utd.settings.commands import Training
from gpu_utd.tensors import under
from gpu_utd.training.data import Batcher, Examples

TEMPERATURE = 0.1
WEIGHT_DECAY = 0.1
WARM_UP = 30  # steps
BATCHES_PER_STEP = 2  # a CPU's cores take one each; the result is the same with any number of cores
HELD_OUT_BATCHES = 20
MIXED_PRECISION = ("cuda",)  # CPUs emulate half precision slowly


def contrastive_loss(vectors: Tensor) -> Tensor:
    """Of (2B, E), where rows i and B + i are partners."""
    first, second = normalize(vectors.float()).chunk(2)
    logits, partner = first @ second.T / TEMPERATURE, torch.arange(len(first), device=first.device)
    return (cross_entropy(logits, partner) + cross_entropy(logits.T, partner)) / 2


class Learner:
    """A network and its optimiser. A step's batches depend only on its number, so training can resume anywhere."""

    def __init__(self, network: Network, batcher: Batcher, training: Training) -> None:
        self.device = batcher.frames.device
        self.network, self.batcher, self.training = network.to(self.device), batcher, training
        self.weights = list(network.parameters())
        self.mixed = self.device.type in MIXED_PRECISION
        self.restart()

    def restart(self) -> None:
        """Forget the optimiser's history, as each round does."""
        self.optimiser = torch.optim.AdamW(self.weights, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
        self.scaler = torch.amp.GradScaler(self.device.type, init_scale=2.0**10, enabled=self.mixed)

    def step(self, examples: Examples, round_: int, step: int, steps: int) -> None:
        """The rate rises, holds, and falls to nothing over the last two thirds of the round."""

        def gradients(batch: int) -> tuple[Tensor, ...]:
            with torch.enable_grad():
                loss = self._loss(examples, round_, step, batch) / BATCHES_PER_STEP
                return torch.autograd.grad(self.scaler.scale(loss), self.weights)

        parts = list(stream_blocks(gradients, range(BATCHES_PER_STEP), self.device))
        for weight, *each in zip(self.weights, *parts, strict=True):
            weight.grad = sum(each[1:], start=each[0])
        share = min((step + 1) / WARM_UP, 1, 1.5 * (steps - step) / steps)
        self.optimiser.param_groups[0]["lr"] = share * self.training.learning_rate
        self.scaler.step(self.optimiser)
        self.scaler.update()

    def held_out_loss(self, examples: Examples) -> float:
        """The mean over a fixed set of batches."""
        loss = torch.no_grad()(lambda batch: self._loss(examples, batch))
        return float(torch.stack(list(stream_blocks(loss, range(HELD_OUT_BATCHES), self.device))).mean())

    def state(self) -> tuple[dict[str, Tensor], dict]:
        """All that the next step depends on, as tensors and as plain values."""
        moments = self.optimiser.state_dict()["state"]
        tensors = {f"optimiser.{number}.{name}": value for number in moments for name, value in moments[number].items()}
        return tensors | self.network.state_dict(prefix="network."), self.scaler.state_dict()

    def resume(self, tensors: dict[str, Tensor], scaler: dict) -> None:
        self.network.load_state_dict(under("network", tensors))
        moments = {number: under(f"optimiser.{number}", tensors) for number in range(len(self.weights))}
        state = {number: moment for number, moment in moments.items() if moment}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})
        if scaler:
            self.scaler.load_state_dict(scaler)

    def _loss(self, examples: Examples, *key: int) -> Tensor:
        seed = int.from_bytes(sha256(repr((self.training.seed, *key)).encode()).digest()[:7])
        batch = self.batcher.draw(examples, seed)
        with torch.autocast(self.device.type, torch.float16, enabled=self.mixed):
            vectors = self.network(batch)
        return contrastive_loss(vectors.flatten(1))
