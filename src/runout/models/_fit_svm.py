"""Support vector machines by scikit-learn, and the entropy-based fuzzy SVM on top of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC, SVR

from runout.data.examples import NUMBERS, Examples
from runout.models._fit_options import FitOptions, inner_splits, subsample
from runout.models._kernel import KernelMember
from runout.models._members import Scaler
from runout.models._platt import platt_scaling

_MOST_ROWS = 3000
_STRENGTHS = (1.0, 10.0)
_MOST_ITERATIONS = 2_000_000

Memberships = Callable[[np.ndarray, np.ndarray], np.ndarray]


def entropy_memberships(
    x: np.ndarray, positive: np.ndarray, k: int = 7, m: int = 10, beta: float = 0.05
) -> np.ndarray:
    """Fan and others' weights: negatives count for less the more mixed their k neighbours are.

    The negatives' range of entropy is cut into m equal bins. The highest entropy belongs to the
    last bin, and where all are equal every negative belongs to the first.
    """
    if not 0 <= beta * (m - 1) <= 1 + 1e-12:
        raise ValueError(f"beta must lie between 0 and 1 / (m - 1); got beta={beta} and m={m}.")
    memberships = np.ones(len(x))
    if len(x) < 2 or positive.all():
        return memberships
    neighbours = NearestNeighbors(n_neighbors=min(k, len(x) - 1)).fit(x).kneighbors()[1]
    share = positive[neighbours[~positive]].mean(axis=1)
    entropy = entr(share) + entr(1 - share)
    if np.ptp(entropy) > 1e-12:
        bins = np.floor(m * (entropy - entropy.min()) / np.ptp(entropy) + 1e-9)
        memberships[~positive] = np.maximum(1 - beta * np.minimum(bins, m - 1), 0)
    return memberships


@dataclass(frozen=True)
class SVMSettings:
    """The settings of an SVM, named as scikit-learn names them."""

    C: float = 1.0
    kernel: str = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    epsilon: float = 0.1
    memberships: Memberships | None = None

    def fit(self, examples: Examples, scaler: Scaler) -> KernelMember:
        """Fit an SVM that gives raw decision values; one against the rest for several classes."""
        z = scaler.apply(examples.x)
        gamma = self.gamma if not isinstance(self.gamma, str) else 1 / (z.shape[1] * z.var() or 1)
        shared: dict[str, Any] = {"C": self.C, "kernel": self.kernel, "gamma": gamma}
        shared |= {"degree": self.degree, "coef0": self.coef0, "max_iter": _MOST_ITERATIONS}
        weights, intercept = np.zeros((len(z), examples.outputs)), np.zeros(examples.outputs)
        for output, y in enumerate(examples.targets.T):
            if np.ptp(y) == 0:
                intercept[output] = 2 * y[0] - 1 if examples.classes else y[0]
                continue
            sample_weight = np.ones(len(y)) if examples.weights is None else examples.weights
            if self.memberships:
                sample_weight = sample_weight * self.memberships(z, y == (y.mean() <= 0.5))
            used = np.flatnonzero(sample_weight > 0)
            machine = SVC(**shared) if examples.classes else SVR(epsilon=self.epsilon, **shared)
            machine.fit(z[used], y[used], sample_weight[used])
            weights[used[machine.support_], output] = machine.dual_coef_[0]
            intercept[output] = machine.intercept_[0]
        support = weights.any(axis=1)
        is_linear = self.kernel == "linear"
        form = (
            (1.0, "poly", 1, 0.0)
            if is_linear
            else (float(gamma), self.kernel, self.degree, self.coef0)
        )
        columns = np.arange(z.shape[1])
        return KernelMember(columns, scaler, z[support], weights[support], intercept, *form)


def fit_svm(
    examples: Examples,
    options: FitOptions,
    *,
    kernel: str = "rbf",
    memberships: Memberships | None = None,
) -> KernelMember:
    """An SVM on scaled features, with C and the scale of its output settled by inner folds."""
    columns = examples.columns(*NUMBERS)
    sample = subsample(examples, columns, options.rows(_MOST_ROWS), options.seed)
    scaler = Scaler.learn(sample.x)
    centre, scale = (0.0, 1.0) if sample.classes else (sample.y.mean(), sample.y.std() or 1.0)
    sample = replace(sample, y=(sample.y - centre) / scale, weights=sample.shares)
    offset = float(kernel == "poly")  # without it a polynomial has no lower powers

    tried = []
    for strength in _STRENGTHS:
        machine = SVMSettings(
            strength / (10 if kernel == "linear" else 1),
            kernel,
            coef0=offset,
            memberships=memberships,
        )
        held_out = np.zeros((len(sample.y), sample.outputs))
        for train, held in inner_splits(sample, 3, options.seed):
            held_out[held] = machine.fit(sample.only(train), scaler).output(sample.x[held])
        slope, level = platt_scaling(held_out, sample) if sample.classes else (scale, centre)
        if sample.classes:
            log_odds = slope * held_out + level
            errors = np.logaddexp(0, log_odds) - sample.targets * log_odds
        else:
            errors = (held_out - sample.targets) ** 2
        tried.append((sample.shares @ errors.sum(axis=1), machine, slope, level))
    _, machine, slope, level = min(tried, key=lambda each: each[0])
    raw = machine.fit(sample, scaler)
    return replace(
        raw, columns=columns, weights=raw.weights * slope, intercept=raw.intercept * slope + level
    )


def fit_fuzzy_svm(examples: Examples, options: FitOptions, *, kernel: str = "rbf") -> KernelMember:
    """As ``fit_svm``, with the commoner class weighted by ``entropy_memberships``."""
    return fit_svm(examples, options, kernel=kernel, memberships=entropy_memberships)
