"""The blend: a non-negative sum of the members' outputs, calibrated on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import outputs_of
from runout.data.tags import saved
from runout.models._fit_options import prior_log_odds
from runout.models._members import Member
from runout.validation.metrics import log_losses

_BETWEEN_WEIGHTS = 0.4  # a prior deviation: few units cannot tell members apart
# Scales of Cauchy priors on the weights' sum less one, and on the intercept. Our own members are
# nearly calibrated, so a few units should not rescale them. The long tails let many units do so.
_ANY_SCORES = (1.0, 2.1)
_OWN_LOG_ODDS = (0.25, 0.15)
_OWN_NUMBERS = (0.1, 0.03)


@saved("models.blend")
@dataclass(frozen=True)
class Blend:
    weights: NDArray[np.float64]  # per member
    intercept: NDArray[np.float64]  # per output

    def output(self, member_outputs: np.ndarray) -> np.ndarray:
        """Rows x members x outputs to rows x outputs."""
        return self.intercept + np.einsum("rmo,m->ro", member_outputs, self.weights)

    def contributions(
        self, members: Sequence[Member], x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows x features x outputs, and the base that they add to."""
        values, base = np.zeros((*x.shape, len(self.intercept))), self.intercept.copy()
        for member, weight in zip(members, self.weights, strict=True):
            if weight > 0:
                values[:, member.columns] += weight * member.contributions(x)
                base += weight * member.base
        return values, base


def member_outputs(members: Sequence[Member], x: np.ndarray) -> np.ndarray:
    """Rows x members x outputs."""
    return np.stack([member.output(x) for member in members], axis=1)


def probabilities(output: np.ndarray) -> np.ndarray:
    """Rows x classes, from log-odds (two classes) or a score per class."""
    scores = np.column_stack([np.zeros(len(output)), output]) if output.shape[1] == 1 else output
    raised = np.exp(scores - scores.max(axis=1, keepdims=True, initial=-np.inf))
    return raised / raised.sum(axis=1, keepdims=True)


def fit_blend(
    outputs: np.ndarray, y: np.ndarray, classes: int, usual: np.ndarray | None = None
) -> Blend:
    """Weigh members by their held-out outputs. For classes this is also Platt's calibration.

    ``usual`` holds the weights to expect, which sum to one, of members that are nearly calibrated.
    """
    from scipy.optimize import minimize

    _, count, width = outputs.shape
    of_sum, of_level = _ANY_SCORES if usual is None else _OWN_LOG_ODDS if classes else _OWN_NUMBERS
    leeway = np.r_[of_sum, np.full(width, of_level)] ** 2
    shape = np.full(count, 1 / count) if usual is None else usual
    targets = outputs_of(y, classes)
    level = prior_log_odds(targets) if classes else targets.mean(axis=0)
    scale = 1.0 if classes else float(targets.std()) or 1.0
    centred = (outputs - level) / scale
    if classes:
        # Label smoothing by half a unit per class keeps perfect separation from giving 0 or 1.
        shares = np.bincount(y.astype(np.int64), minlength=classes)
        doubt = (0.5 / (shares + 1))[y.astype(np.int64), None]
        wanted = targets * (1 - doubt) + doubt * (1 - targets) / (classes - 1)
    else:
        wanted = (targets - level) / scale

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, shift = parameters[:count], parameters[count:]
        blended = shift + np.einsum("rmo,m->ro", centred, weights)
        loss, slope = (
            _class_loss(blended + level, wanted) if classes else _number_loss(blended, wanted)
        )
        apart, off = weights - shape * weights.sum(), np.r_[weights.sum() - 1, shift]
        loss += apart @ apart / _BETWEEN_WEIGHTS**2 / 2 + np.log1p(off**2 / leeway).sum()
        back = 2 * off / (leeway + off**2)
        pull = np.r_[(apart - apart @ shape) / _BETWEEN_WEIGHTS**2 + back[0], back[1:]]
        return loss, pull + np.r_[np.einsum("rmo,ro->m", centred, slope), slope.sum(axis=0)]

    start = np.r_[shape, np.zeros(width)]
    bounds = [(0, None)] * count + [(None, None)] * width
    # Members that nearly agree make a narrow valley, in which a small step is no sign of the end.
    until = {"ftol": 0, "gtol": 1e-4, "maxiter": 300}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=until).x
    return Blend(best[:count], level * (1 - best[:count].sum()) + scale * best[count:])


def _class_loss(output: np.ndarray, wanted: np.ndarray) -> tuple[float, np.ndarray]:
    every = probabilities(output)
    full = np.column_stack([1 - wanted, wanted]) if output.shape[1] == 1 else wanted
    return -float((full * np.log(every + 1e-300)).sum()), every[:, -output.shape[1] :] - wanted


def _number_loss(output: np.ndarray, wanted: np.ndarray) -> tuple[float, np.ndarray]:
    """The negative normal log-likelihood with the variance profiled out, and its gradient."""
    variance = float(((output - wanted) ** 2).mean()) + 1e-12
    return len(output) / 2 * np.log(variance), (output - wanted) / variance


def row_losses(output: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """The log loss or squared error of each row of a model's output."""
    return log_losses(y, probabilities(output)) if classes else (y - output[:, 0]) ** 2
