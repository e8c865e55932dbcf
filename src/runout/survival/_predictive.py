"""Intervals of remaining life that include the uncertainty of the fitted parameters."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from runout.survival._lifetimes import LifeDistribution

_NODES, _WEIGHTS = np.array([-np.sqrt(3), 0, np.sqrt(3)]), np.array([1, 4, 1]) / 6  # Gauss-Hermite
_HALVINGS = 14


def predictive_remaining(
    law: LifeDistribution, age: np.ndarray, covariates: np.ndarray, levels: Sequence[float]
) -> np.ndarray:
    """Units x levels: as ``law.remaining``, averaged over the parameters' uncertainty."""
    design = np.column_stack([np.ones(len(age)), covariates])
    spread_error = np.sqrt(max(law.covariance[-1, -1], 1e-300))
    # A unit's log of life errs partly with the log of the spread, and partly on its own.
    shared = design @ law.covariance[:-1, -1] / spread_error
    own = np.sqrt(np.maximum(((design @ law.covariance[:-1, :-1]) * design).sum(1) - shared**2, 0))
    usual = law.stretch(covariates)[:, None]
    laws = [
        (
            replace(law, spread=law.spread * np.exp(a * spread_error)),
            usual * np.exp(np.clip(a * shared + b * own, -50, 50))[:, None],
        )
        for a, b in product(_NODES, repeat=2)
    ]
    ages = age[:, None]
    so_far = [np.maximum(one.log_survival(ages / stretch), -1e300) for one, stretch in laws]
    each = [one.remaining(age / stretch[:, 0], levels) * stretch for one, stretch in laws]
    # A mixture's quantile lies between those of its parts.
    high = np.max(each, axis=0)
    low = np.maximum(np.min(each, axis=0), 1e-9 * high)
    weights = np.outer(_WEIGHTS, _WEIGHTS).ravel()
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        outlive = sum(
            weight * np.exp(np.minimum(one.log_survival((ages + middle) / stretch) - start, 0))
            for weight, (one, stretch), start in zip(weights, laws, so_far, strict=True)
        )
        is_later = outlive > 1 - np.asarray(levels)
        low, high = np.where(is_later, middle, low), np.where(is_later, high, middle)
    return np.sqrt(low * high)
