"""Robust decomposition of a series into trend, season, cycle and remainder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from runout.series._arima import Floats
from runout.series._estimate import as_series
from runout.series._fitting import auto_arima
from runout.series._outliers import obvious_spikes, robust_sd

_ROUNDS = 5


@dataclass(frozen=True)
class SeasonalDecomposition:
    """The parts add up to the readings. Only the remainder has gaps."""

    trend: Floats
    season: Floats
    cycle: Floats  # swings that are slower than the season but have no fixed length
    remainder: Floats
    periods: tuple[float, ...]


def decompose(y: ArrayLike, periods: Sequence[float] | None = None) -> SeasonalDecomposition:
    """Split a series into trend, season, cycle and remainder. Outliers have little effect.

    Parameters
    ----------
    y : array of shape (n_steps,)
        Evenly spaced readings. NaN is a gap.
    periods : sequence of float, optional
        The lengths of the seasons in steps. By default they are found.

    Returns
    -------
    SeasonalDecomposition
        ``trend``, ``season``, ``cycle`` and ``remainder``, which add up to ``y``.
    """
    y = as_series(y)
    periods = auto_arima(y).model.periods if periods is None else periods
    periods = tuple(period for period in sorted(periods) if 2 <= period <= len(y) / 2)
    seen, slow = ~np.isnan(y), len(y) / 8
    fast = min(max(0.6 * max(periods, default=0), len(y) / 100, 3.0), slow)
    middle = np.nanmedian(y)
    known, weights = np.where(seen, y - middle, 0), 1.0 * (seen & ~obvious_spikes(y, None, periods))
    patterns = np.zeros((len(periods), len(y)))
    for _ in range(_ROUNDS):
        level = _local_line(known - patterns.sum(axis=0), weights, fast)
        for k, period in enumerate(periods):
            patterns[k] += _seasonal_means(known - level - patterns.sum(axis=0), weights, period)
        remainder = np.where(seen, known - level - patterns.sum(axis=0), np.nan)
        if size := robust_sd(remainder):
            far = np.minimum(np.abs(remainder) / (4 * size), 30)
            weights = np.where(seen, 1 / (1 + far**4), 0)
    trend = _local_line(level, 1.0 * seen, slow)
    return SeasonalDecomposition(
        trend + middle, patterns.sum(axis=0), level - trend, remainder, periods
    )


def _local_line(values: Floats, weights: Floats, width: float) -> Floats:
    """Local linear regression at each step, with Gaussian weights of this width."""
    count, width = len(values), max(width, 1.0)
    size = 1 << int(count + 8 * width).bit_length()
    away = np.fft.fftfreq(size, 1 / size) / width
    bells = np.fft.rfft(np.exp(-(away**2) / 2) * np.array([away**0, away, away**2]))
    w, wt, wtt = np.fft.irfft(np.fft.rfft(weights, size) * bells)[:, :count]
    wy, wty = np.fft.irfft(np.fft.rfft(weights * values, size) * bells[:2])[:, :count]
    near, steps = w > 0.05 * w.max(), np.arange(count)
    w, wt, wtt, wy, wty = (part[near] for part in (w, wt, wtt + 1e-9 * w, wy, wty))
    return np.interp(steps, steps[near], (wtt * wy - wt * wty) / (w * wtt - wt * wt))


def _seasonal_means(values: Floats, weights: Floats, period: float) -> Floats:
    """The mean at each point of the season. With few repeats, neighbouring points are pooled."""
    is_fine = period == round(period) and (period <= 60 or len(values) >= 4 * period)
    bins = round(period) if is_fine else max(min(48, len(values) // 6), 2)
    place = np.arange(len(values)) % period * (bins / period)
    phase = np.rint(place).astype(np.int64) % bins
    mass, sums = (np.bincount(phase, part, bins) for part in (weights, weights * values))
    used = np.flatnonzero(mass > 0)
    means = sums[used] / mass[used]
    return np.interp(place, used, means - means.mean(), period=bins)
