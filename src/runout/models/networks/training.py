"""The one loop that trains every PyTorch network.

Import this module only to fit, after ``require_torch``. Folds train side by side on threads, so
nothing here may draw from PyTorch's global generator outside the lock.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runout.data.parallel import slices
from runout.models.networks._muon import Muon

# Given rows, the network's arguments and last the target. The generator, for augmentation, is
# None on held-out rows.
Batches = Callable[[np.ndarray, np.random.Generator | None], tuple[np.ndarray, ...]]
RowLoss = Callable[[Tensor, Tensor], Tensor]  # output and target to a loss per row
Module = TypeVar("Module", bound=nn.Module)

_WARM_UP = 0.05  # of all steps
_HELD_BATCH = 512
_building = threading.Lock()


@dataclass(frozen=True)
class Schedule:
    """AdamW at a rate that warms up and then falls along a cosine to zero at the last epoch."""

    epochs: int = 30
    batch: int = 64
    rate: float = 3e-3
    kernel_rate: float = 0.0  # if set, Muon trains the 2-D convolutions after the first
    decay: float = 0.01
    clip: float = 1.0  # the largest norm of a gradient
    patience: int = 8  # epochs without a better held-out loss before training stops
    steps_per_epoch: int | None = None  # by default, one pass over the rows
    threads: int = 1  # with more, the last digits depend on the count
    device: str | None = None  # by default a GPU where there is one


@dataclass(frozen=True)
class TrainingResult(Generic[Module]):
    network: Module  # on the CPU, in evaluation mode, at its best epoch
    held_losses: tuple[float, ...]  # per epoch; none without held-out rows

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value.numpy().copy() for name, value in self.network.state_dict().items()}


class Dropout(nn.Module):
    """Dropout from the training run's own generator; ``nn.Dropout`` would share one with others."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.generator: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.share:
            return x
        draws = torch.rand(x.shape, generator=self.generator, device=x.device)
        return x * (draws >= self.share) / (1 - self.share)


def squared_error(output: Tensor, target: Tensor) -> Tensor:
    """The mean over a row's targets. NaN targets cost nothing."""
    gap = torch.where(target.isnan(), 0, output - target.nan_to_num())
    return gap.square().flatten(1).mean(dim=1)


def cross_entropy(output: Tensor, target: Tensor) -> Tensor:
    """For class codes, and either a score per class or one column of log-odds."""
    if output.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(
            output[:, 0], target.float(), reduction="none"
        )
    return functional.cross_entropy(output, target.long(), reduction="none")


def class_weights(codes: np.ndarray, power: float = 1.0) -> np.ndarray:
    """A weight per row: at power 1 every class counts the same, at 0 every row."""
    codes = codes.astype(np.int64)
    weights = np.bincount(codes)[codes] ** -float(power)
    return weights / weights.mean()


def train(
    build: Callable[[], Module],
    batches: Batches,
    loss: RowLoss,
    rows: np.ndarray,
    held: np.ndarray,
    schedule: Schedule,
    seed: int,
    weights: np.ndarray | None = None,
) -> TrainingResult[Module]:
    """Build a network and fit it to ``rows``, stopping early by the loss on ``held``, if any.

    ``weights`` has an entry for every row number in either.
    """
    device = torch.device(schedule.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    network, optimizer, muon = _start(build, schedule, seed, device)
    rng = np.random.default_rng(seed)
    per_epoch = schedule.steps_per_epoch or math.ceil(len(rows) / schedule.batch)
    drawn = _shuffled(rows, schedule.batch, rng)

    def summed_loss(part: np.ndarray, rng: np.random.Generator | None) -> Tensor:
        *inputs, target = (torch.tensor(array, device=device) for array in batches(part, rng))
        losses = loss(network(*inputs), target)
        if weights is not None:
            losses = losses * torch.tensor(weights[part], dtype=losses.dtype, device=device)
        return losses.sum()

    held_losses: list[float] = []
    best, lowest, waited = None, math.inf, 0
    with _threads(schedule.threads):
        for epoch in range(schedule.epochs):
            network.train()
            for step in range(epoch * per_epoch, (epoch + 1) * per_epoch):
                progress = (step + 0.5) / (schedule.epochs * per_epoch)
                share = min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
                optimizer.param_groups[0]["lr"] = schedule.rate * share
                network.zero_grad()
                part = next(drawn)
                (summed_loss(part, rng) / len(part)).backward()
                # One overflowing gradient would turn every weight into NaN.
                if nn.utils.clip_grad_norm_(network.parameters(), schedule.clip).isfinite():
                    optimizer.step()
                    muon.step(schedule.kernel_rate * share)
            network.eval()
            if not len(held):
                continue
            with torch.no_grad():
                parts = slices(len(held), _HELD_BATCH)
                held_losses.append(
                    sum(float(summed_loss(held[part], None)) for part in parts) / len(held)
                )
            waited += 1
            if held_losses[-1] < lowest:
                best = {name: value.clone() for name, value in network.state_dict().items()}
                lowest, waited = held_losses[-1], 0
            if waited >= schedule.patience:
                break
    if best is not None:
        network.load_state_dict(best)
    return TrainingResult(network.cpu(), tuple(held_losses))


def _start(
    build: Callable[[], Module], schedule: Schedule, seed: int, device: torch.device
) -> tuple[Module, torch.optim.Optimizer, Muon]:
    with _building, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = build().to(device)
        kernels = [each for each in network.parameters() if schedule.kernel_rate and each.ndim == 4]
        muon = Muon(kernels[1:], schedule.decay)
        others = [each for each in network.parameters() if each not in set(muon.kernels)]
        optimizer = torch.optim.AdamW(others, weight_decay=schedule.decay, fused=True)
    generator = torch.Generator(device).manual_seed(seed)
    for module in network.modules():
        if isinstance(module, Dropout):
            module.generator = generator
    return network, optimizer, muon


def _shuffled(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches of nearly equal size, pass after pass."""
    while True:
        yield from np.array_split(rng.permutation(rows), math.ceil(len(rows) / size))


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    # Gradients that fade along a sequence become subnormal, and those are many times slower.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
