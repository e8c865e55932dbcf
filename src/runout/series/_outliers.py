"""Additive outliers: readings that jump away and return at once. They are treated as gaps."""

from collections.abc import Sequence

import numpy as np

from runout.series._arima import Arima, Floats
from runout.series._kalman import LONGEST_SPIKE

DEVIATIONS = 4.5
MOST_OUTLIERS = 0.12  # a larger share is normal for the process


def robust_sd(errors: Floats) -> float:
    """A standard deviation from the upper quartile of the errors, which tolerates 20% outliers."""
    known = np.abs(errors[~np.isnan(errors)])
    return float(np.partition(known, k := len(known) * 3 // 4)[k]) / 1.15 if len(known) else 0.0


def _jumps(y: Floats) -> Floats:
    """Each reading's distance from the median of its neighbours."""
    jumps, seen = np.zeros(len(y)), ~np.isnan(y)
    padded = np.pad(y[seen], LONGEST_SPIKE, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * LONGEST_SPIKE + 1)
    jumps[seen] = y[seen] - np.sort(windows, axis=1)[:, LONGEST_SPIKE]
    return jumps


def obvious_spikes(y: Floats, inputs: Floats | None, periods: Sequence[float]) -> np.ndarray:
    """Spikes that show without a model, unless they repeat each season or an input jumps too."""
    known = y[~np.isnan(y)]
    if len(known) < 12 or not (size := robust_sd(np.diff(known))):
        return np.zeros(len(y), np.bool_)
    jumps = _jumps(y) / size
    is_spike = np.abs(jumps) > DEVIATIONS
    if not is_spike.any():
        return is_spike
    for period in periods:
        lag, near = round(period), np.r_[jumps, np.zeros(round(period))]
        steps = np.flatnonzero(is_spike)
        shares = np.array([near[steps - lag], near[steps + lag]]) / jumps[steps]
        is_spike[steps[((shares > 0.5) & (shares < 2)).any(axis=0)]] = False
    for column in () if inputs is None else inputs.T:
        moves = np.abs(_jumps(column)) > DEVIATIONS * robust_sd(np.diff(column))
        if is_spike[moves].sum() > 0.4 * moves.sum():
            is_spike &= ~moves
    return is_spike & (is_spike.sum() <= MOST_OUTLIERS * len(known))


def detect_outliers(
    model: Arima, y: Floats, inputs: Floats | None, start: int = 0
) -> tuple[np.ndarray, Floats]:
    """The readings that the filter treats as outliers, and its predictions on the model's scale."""
    is_aside = np.zeros(len(y), np.bool_)
    if model.outlier_limit < np.inf and (early := model.shape.used_up):
        # The filter has no prediction of these, and would take them as they are.
        is_aside[:early] = obvious_spikes(y[: 2 * early + 12], None, model.periods)[:early]
    kept, predicted, _ = model.one_step(np.where(is_aside, np.nan, y), inputs, start, skip=True)
    is_aside = np.isnan(kept) & ~np.isnan(y)
    if model.shape.D:  # an outlier that repeats a season later is a change of the pattern
        lag, away = model.shape.period, np.where(is_aside, model.on_scale(y) - predicted, 0)
        is_aside[lag:] &= ~(np.abs(away[lag:] - away[:-lag]) < np.abs(away[lag:]) / 2)
    return is_aside, predicted


def find_level_shifts(is_aside: np.ndarray, readings: Floats, predicted: Floats) -> np.ndarray:
    """The outliers after which the series stayed nearer to them than to the prediction."""
    aside, kept = np.flatnonzero(is_aside), np.flatnonzero(~is_aside & ~np.isnan(readings))
    away, lasts = readings - predicted, np.zeros(len(is_aside), np.bool_)
    aside = aside[aside < kept.max(initial=0)]
    lasts[aside] = away[kept[np.searchsorted(kept, aside)]] / away[aside] > 0.5
    return lasts
