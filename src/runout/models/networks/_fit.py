"""Fitting a recurrent network to outcomes. PyTorch is imported when that begins."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from runout.data.examples import outputs_of, sample_rows
from runout.data.extras import require
from runout.data.parallel import parallel_map
from runout.models._fit_options import prior_log_odds
from runout.models.networks._network import NetworkEnsemble, RecurrentNet, SequenceScaler
from runout.models.networks._sequences import Sequences
from runout.validation.splits import assign_folds

if TYPE_CHECKING:
    from runout.models.networks.training import Schedule

_CHECKS = 20  # of the held-out loss, in a whole run
_MOST_HELD = 1500
_FEWEST_TO_HOLD_OUT = 25


def require_torch(purpose: str) -> None:
    """Refuse ``purpose`` in one line where PyTorch is not installed."""
    require("torch", "deep", purpose)


@dataclass(frozen=True)
class NetworkOptions:
    """The size of a network, and how it is trained."""

    hidden: int = 32
    steps: int = 1000  # of the optimiser, at most
    nets: int = 1  # to average, each with other examples held out
    batch: int = 64
    rate: float = 1e-2
    decay: float = 0.1
    dropout: float = 0.1
    clip: float = 1.0
    patience: int | None = 7  # checks without a gain, of 20 in all; None holds nothing out
    held_share: float = 0.15
    device: str | None = None

    def schedule(self) -> "Schedule":
        from runout.models.networks.training import Schedule

        checks = min(_CHECKS, self.steps)
        sizes = (checks, self.batch, self.rate, self.decay, self.clip, self.patience or checks)
        return Schedule(*sizes, steps_per_epoch=self.steps // checks, device=self.device)

    def held_out(self, strata: np.ndarray, groups: np.ndarray, seed: int, net: int) -> np.ndarray:
        """A mask of whole groups for early stopping. Small data sets hold nothing out."""
        folds = min(max(round(1 / self.held_share), 2), len(np.unique(groups)))
        if self.patience is None or folds < 2 or len(groups) < _FEWEST_TO_HOLD_OUT:
            return np.zeros(len(groups), bool)
        return assign_folds(strata, groups, folds, seed) == net % folds


def training_and_validation_rows(held: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and a bounded sample of the held-out rows."""
    return np.flatnonzero(~held), sample_rows(np.flatnonzero(held), _MOST_HELD, seed)


def fit_network(
    sequences: Sequences,
    y: np.ndarray,
    cell: str = "lstm",
    *,
    classes: int = 0,
    seed: int = 0,
    groups: np.ndarray | None = None,
    held: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    plan: NetworkOptions | None = None,
) -> NetworkEnsemble:
    """Fit a network. ``y`` holds class codes, or numbers per example, of which NaN are ignored.

    Training stops early by the examples under the mask ``held``, or else by some ``groups``.
    """
    require_torch(f"The network '{cell}'")
    from runout.models.networks._modules import RecurrentModule, RecurrentNetModule
    from runout.models.networks.training import cross_entropy, squared_error, train

    plan, inlet = plan or NetworkOptions(), SequenceScaler.learn(sequences)
    weights = None if weights is None else weights / weights.mean()
    target, centre, scale = _targets(y, classes)
    variables, static = sequences.values.shape[1] + 1, sequences.beside.shape[1]
    groups = np.arange(len(y)) if groups is None else groups

    def build() -> RecurrentNetModule:
        recurrent = RecurrentModule(cell, variables, plan.hidden, inlet.usual_length)
        module = RecurrentNetModule(recurrent, static, len(centre), plan.dropout)
        if classes:
            rates = prior_log_odds(outputs_of(y, classes), weights)
            module.output.bias.data.copy_(module.output.bias.new_tensor(rates))
        return module

    def batch(rows: np.ndarray, _: np.random.Generator | None) -> tuple[np.ndarray, ...]:
        x, lengths, beside = inlet.arrays(sequences.only(rows))
        return x.astype(np.float32), lengths, beside.astype(np.float32), target[rows]

    def fit(net: int) -> RecurrentNet:
        mask = plan.held_out(_strata(y, classes), groups, seed, net) if held is None else held
        loss, own = cross_entropy if classes else squared_error, seed + 7919 * net
        rows = training_and_validation_rows(mask, seed)
        return train(build, batch, loss, *rows, plan.schedule(), own, weights).network.fitted()

    return NetworkEnsemble(inlet, tuple(parallel_map(fit, range(plan.nets))), centre, scale)


def _strata(y: np.ndarray, classes: int) -> np.ndarray:
    return y if classes else np.zeros(len(y))


def _targets(y: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the nets learn, and the centre and scale that turn their outputs back."""
    if classes:
        outputs = classes if classes > 2 else 1
        return y.astype(np.int64), np.zeros(outputs), np.ones(outputs)
    numbers = np.ma.masked_invalid(y.reshape(len(y), -1).astype(np.float64))
    centre, scale = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
    target = (numbers.filled(np.nan) - centre) / np.where(scale > 0, scale, 1)
    return target.astype(np.float32), centre, scale
