"""Two forecasters that are blended with ARIMA: a ridge on many lags, and a damped trend.

Both read one series without what is known ahead of it, and give origins x leads.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Self

import numpy as np

from runout.data.kernels import kernel
from runout.data.tags import saved
from runout.data.traces import hold_last_value
from runout.schema.steps.history import Floats
from runout.validation.origins import ahead, spaced_origins

LAGS, DAMPED = "lags", "damped"
_FEWEST_LAGS, _MOST_LAGS, _MOST_WEIGHTS = 24, 700, 100_000
_READINGS_PER_LAG = 10
_MOST_EXAMPLES = 4000
_PENALTIES = (0.08, 0.008, 0.0008)  # per step back, in mean squared changes
_NEARLY = 1.01  # the strongest penalty is taken whose held-out error is this near the least
_LEAST_ERROR = 0.3  # of the mean error: smaller ones get no more weight
_SMOOTHINGS = np.array(
    list(product((0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1), (0.01, 0.05, 0.15, 0.4), (0.8, 0.9, 0.98)))
)


def lag_count(readings: int, horizon: int, seasons: Iterable[float]) -> int:
    """Two horizons, or the longest season that the readings allow. 0 if they are too few."""
    most = min(readings // _READINGS_PER_LAG, _MOST_LAGS, _MOST_WEIGHTS // horizon)
    if most < _FEWEST_LAGS or readings < _READINGS_PER_LAG * horizon:
        return 0
    fitting = (round(season) for season in seasons if season <= most)
    return min(max(2 * horizon, _FEWEST_LAGS, *fitting), most)


@saved("forecast.lag_ridge")
@dataclass(frozen=True)
class LagRidge:
    """A ridge regression for each lead. It works on differences from the latest reading, so it
    follows a level that it has never seen."""

    name: ClassVar[str] = LAGS
    weights: Floats  # lags x leads, the latest lag first

    @classmethod
    def fit(cls, y: Floats, lags: int, horizon: int) -> Self | None:
        origins = spaced_origins(y, lags, len(y) - horizon + 1, _MOST_EXAMPLES)
        read = np.flatnonzero(~np.isnan(y))
        if len(origins) < lags or not (scale := np.mean(np.diff(y[read]) ** 2)):
            return None
        x, last = _lagged(y, origins, lags)
        moves = ahead(np.interp(np.arange(len(y)), read, y[read]), origins, horizon) - last
        growing, cut = np.diag(scale * np.arange(1, lags + 1)), len(x) * 3 // 4

        def solved(importance: np.ndarray, penalties: Iterable[float]) -> list[Floats]:
            weighted = x.T * (importance / importance.sum())
            gram, cross = weighted @ x, weighted @ moves
            return [np.linalg.solve(gram + penalty * growing, cross) for penalty in penalties]

        trials = solved(np.arange(len(x)) < cut, _PENALTIES)
        errors = np.array([np.abs(moves - x @ weights).mean(axis=1) for weights in trials])
        held = errors[:, cut:].mean(axis=1)
        best = int(np.argmax(held <= _NEARLY * held.min()))
        # Less weight on large errors comes near to least absolute errors.
        importance = 1 / np.maximum(errors[best], _LEAST_ERROR * errors[best].mean() or 1)
        return cls(*solved(importance, [_PENALTIES[best]]))

    def forecasts(self, y: Floats, origins: np.ndarray, horizon: int) -> Floats:
        x, last = _lagged(y, origins, len(self.weights))
        return last + x @ self.weights[:, :horizon]


def _lagged(y: Floats, origins: np.ndarray, lags: int) -> tuple[Floats, Floats]:
    """Origins x lags of differences from the latest reading, and that reading."""
    x = hold_last_value(y[:, None])[:, 0][np.maximum(origins[:, None] - 1 - np.arange(lags), 0)]
    return np.nan_to_num(x - x[:, :1]), x[:, :1]


@saved("forecast.damped_trend")
@dataclass(frozen=True)
class DampedTrend:
    """Holt's exponential smoothing with a slope that fades (Gardner and McKenzie 1985)."""

    name: ClassVar[str] = DAMPED
    level_rate: float
    slope_rate: float
    damping: float

    @classmethod
    def fit(cls, y: Floats) -> Self:
        states = np.empty((len(y), 2))
        errors = [_smooth(y, *own, states) for own in _SMOOTHINGS.tolist()]
        return cls(*_SMOOTHINGS[np.argmin(errors)].tolist())

    def forecasts(self, y: Floats, origins: np.ndarray, horizon: int) -> Floats:
        states = np.empty((len(y), 2))
        _smooth(y, self.level_rate, self.slope_rate, self.damping, states)
        level, slope = states[origins - 1].T[:, :, None]
        return level + slope * np.cumsum(self.damping ** np.arange(1, horizon + 1))


LinearMember = LagRidge | DampedTrend


@kernel
def _smooth(
    y: Floats, level_rate: float, slope_rate: float, damping: float, states: Floats
) -> float:
    """Write the level and slope after each step. Returns the sum of squared one-step errors."""
    level, slope, total = np.nan, 0.0, 0.0
    for step in range(len(y)):
        slope *= damping
        level = y[step] if np.isnan(level) else level + slope
        error = y[step] - level
        if not np.isnan(error):
            level += level_rate * error
            slope += level_rate * slope_rate * error
            total += error * error
        states[step, 0], states[step, 1] = level, slope
    return total
