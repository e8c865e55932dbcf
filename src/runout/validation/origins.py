"""Forecast origins: where to put them, what followed, and the forecasts that need no model."""

from collections.abc import Iterable

import numpy as np

from runout.data.traces import hold_last_value
from runout.schema.steps.history import Floats

LAST, SEASONAL, DRIFT, MEAN = "last_value", "seasonal_last_value", "drift", "mean"
FEWEST_READINGS = 12  # for a backtest


def spaced_origins(y: Floats, start: int, stop: int, most: int) -> np.ndarray:
    """Origins just after readings, spread so that they favour no point of any season."""
    origins = start + np.flatnonzero(~np.isnan(y[start - 1 : stop - 1]))
    if len(origins) <= most:
        return origins
    within = np.arange(most) * (5**0.5 - 1) / 2 % 1
    return np.unique(origins[((np.arange(most) + within) * len(origins) / most).astype(np.int64)])


def ahead(y: Floats, origins: np.ndarray, horizon: int) -> Floats:
    """Origins x leads of the readings that followed; NaN past the end."""
    return np.r_[y, np.nan][np.minimum(origins[:, None] + np.arange(horizon), len(y))]


def mean_change(y: Floats) -> float:
    """The mean change from one reading to the next: the scale of the MASE."""
    changes = np.abs(np.diff(y[~np.isnan(y)]))
    return float(changes.mean()) if changes.any() else 1.0


def best_period(y: Floats, periods: Iterable[float]) -> int | None:
    """Of some season lengths, the one at which the series repeats itself best."""
    errors = {}
    for period in sorted({round(period) for period in periods if 2 <= period < len(y) - 2}):
        changes = np.abs(y[period:] - y[:-period])
        if not np.isnan(changes).all():
            errors[period] = float(np.nanmean(changes))
    return min(errors, key=errors.__getitem__, default=None)


def trivial_forecasts(
    y: Floats, origins: np.ndarray, horizon: int, period: int | None
) -> dict[str, Floats]:
    """Origins x leads for each baseline. ``y`` begins with a reading; origins follow one."""
    leads, known = np.arange(horizon), origins[:, None] - 1
    last = y[known] + 0 * leads
    means = np.nancumsum(y) / np.cumsum(~np.isnan(y))
    seasonal = last
    if period:
        cycles = np.r_[y, np.full(-len(y) % period, np.nan)].reshape(-1, period)
        steps = known + 1 - period + leads % period
        seasonal = np.where(steps < 0, np.nan, hold_last_value(cycles).ravel()[steps.clip(0)])
    return {
        LAST: last,
        SEASONAL: np.where(np.isnan(seasonal), last, seasonal),
        DRIFT: last + (last - y[0]) / np.maximum(known, 1) * (leads + 1),
        MEAN: means[known] + 0 * leads,
    }
