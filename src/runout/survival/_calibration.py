"""The distribution of remaining life around a forecast, learned from held-out errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from runout.data.tags import saved
from runout.survival._histories import LEVELS, MEDIAN
from runout.survival._lifetimes import Lifetimes, kaplan_meier

_MOST_BINS = 12
_TRUSTED = 0.02  # beyond this level, tails go on as a normal's would


@saved("survival.error_quantiles")
@dataclass(frozen=True)
class ErrorQuantiles:
    """Quantiles of the error in ``log(remaining + shift)``, at several levels of the forecast."""

    shift: float
    centres: NDArray[np.float64]
    errors: NDArray[np.float64]  # centres x levels

    def quantiles(self, forecast: np.ndarray) -> NDArray[np.float64]:
        """Forecasts, on that log scale, to quantiles of remaining life."""
        place = np.interp(forecast, self.centres, np.arange(len(self.centres)))
        below, part = place.astype(np.int64), (place % 1)[:, None]
        above = np.minimum(below + 1, len(self.centres) - 1)
        logs = forecast[:, None] + (1 - part) * self.errors[below] + part * self.errors[above]
        return np.maximum(np.exp(logs) - self.shift, 0)


def learn_error_quantiles(
    forecast: np.ndarray, remaining: np.ndarray, failed: np.ndarray, lives: int, shift: float
) -> ErrorQuantiles:
    """Learn the quantiles. Rows that have not ``failed`` are censored: their error is a lower
    bound.

    The errors of a few ``lives`` understate those of the next, so they are widened as Student's
    t would.
    """
    errors = np.log(remaining + shift) - forecast
    bins = int(np.clip(min(lives, failed.sum() // 10), 1, _MOST_BINS))
    edges = np.unique(np.quantile(forecast[failed], np.arange(1, bins) / bins))
    which = np.searchsorted(edges, forecast)
    groups = [which == k for k in np.unique(which[failed])]
    table = np.array([_quantiles(errors[rows], failed[rows]) for rows in groups])
    widening = stdtrit(max(lives - 1, 2), 0.95) / ndtri(0.95)
    table = table[:, [MEDIAN]] + widening * (table - table[:, [MEDIAN]])
    return ErrorQuantiles(shift, np.array([np.median(forecast[rows]) for rows in groups]), table)


def _quantiles(errors: np.ndarray, failed: np.ndarray) -> np.ndarray:
    curve = kaplan_meier(Lifetimes.of(np.exp(errors.clip(-50, 50)), failed))
    z, values, wanted = ndtri(curve.positions), np.log(curve.ages), ndtri(LEVELS)
    low, high = np.clip([ndtri(_TRUSTED), -ndtri(_TRUSTED)], z[0], z[-1])
    inner = np.interp(wanted.clip(low, high), z, values)
    slope = np.ptp(inner) / (high - low) if high > low else max(errors.std(), 0.25)
    return inner + slope * (wanted - wanted.clip(low, high))
