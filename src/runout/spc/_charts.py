"""Individuals, EWMA and p charts. Values are finite and in the order they were made."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]

_D2 = 2 / math.sqrt(math.pi)  # the mean range of two standard normal values
_WILD = 8  # robust standard deviations; such readings would blow the limits wide open
_WINDOW = 50
_MOST_AUTOCORRELATION = 0.3


@dataclass(frozen=True)
class ControlChart:
    """Plotted values, with a standard deviation for each. The limits are three of those away."""

    values: Floats
    centre: float
    sigma: Floats
    independent: bool = True  # run rules hold only for independent points

    @property
    def lower(self) -> Floats:
        return self.centre - 3 * self.sigma

    @property
    def upper(self) -> Floats:
        return self.centre + 3 * self.sigma

    @property
    def z(self) -> Floats:
        """Each value's distance from the centre in sigmas; zero on a chart with no spread."""
        distance = self.values - self.centre
        return np.divide(distance, self.sigma, out=np.zeros(len(distance)), where=self.sigma > 0)

    @property
    def outside(self) -> NDArray[np.bool_]:
        """The points beyond a limit. A count can lie exactly on its limit, which is inside."""
        return np.abs(self.z) > 3 + 1e-9


def individuals(values: ArrayLike) -> ControlChart:
    """Shewhart's chart of single readings, with sigma from the mean moving range.

    The moving range understates the spread of autocorrelated readings, so those get their overall
    standard deviation and are marked as not independent. Outliers are plotted but do not affect the
    limits.

    Parameters
    ----------
    values : array
        Finite readings, in order of time.

    Returns
    -------
    ControlChart
        With ``centre``, the limits ``lower`` and ``upper``, and the mask ``outside``.

    Examples
    --------
    >>> individuals([5, 6, 5, 4, 5, 6, 4, 5, 5, 6, 15]).outside.nonzero()[0].tolist()
    [10]
    """
    readings = np.asarray(values, dtype=np.float64)
    low, lower, middle, upper, high = np.quantile(readings, [0.1, 0.25, 0.5, 0.75, 0.9])
    reach = _WILD * (high - low) / (2 * special.ndtri(0.9))
    # A great shift of over a tenth of the readings widens that, but not the quartiles.
    reach = min(reach, 4 * _WILD * (upper - lower) / (2 * special.ndtri(0.75)) or reach)
    usual = readings[np.abs(readings - middle) <= reach] if reach else readings
    independent = autocorrelation(usual) <= max(_MOST_AUTOCORRELATION, 3 / math.sqrt(len(usual)))
    sigma = short_term_sigma(np.diff(usual)) if independent else usual.std(ddof=1)
    return ControlChart(readings, float(usual.mean()), np.full(len(readings), sigma), independent)


def ewma(values: ArrayLike, *, centre: float, sigma: float, weight: float = 0.2) -> ControlChart:
    """The chart of the exponentially weighted moving average, which shows small lasting shifts.

    Parameters
    ----------
    values : array
        Finite readings, in order of time.
    centre, sigma : float
        The mean and standard deviation of single readings when in control.
    weight : float
        The weight of the newest reading, above 0 and at most 1.

    Returns
    -------
    ControlChart
    """
    offsets = np.asarray(values, dtype=np.float64) - centre
    # Older readings than these weigh less than a rounding error.
    memory = min(len(offsets), math.ceil(37 / weight))
    smoothed = np.convolve(offsets, weight * (1 - weight) ** np.arange(memory))[: len(offsets)]
    settled = 1 - (1 - weight) ** (2 * np.arange(1, len(offsets) + 1))
    spread = sigma * np.sqrt(weight / (2 - weight) * settled)
    return ControlChart(centre + smoothed, centre, spread, independent=False)


def p_chart(bad: ArrayLike, sizes: ArrayLike) -> ControlChart:
    """The chart of the share of bad units in each subgroup.

    Where neighbouring subgroups differ by more than binomial chance, as they do when units come in
    lots, the limits widen by Laney's factor. Where under five bad units are expected, they widen to
    the exact binomial limit, since the normal one would give false alarms.

    Parameters
    ----------
    bad, sizes : array
        The number of bad units, and of all units, in each subgroup.

    Returns
    -------
    ControlChart
    """
    counts, totals = np.asarray(bad, dtype=np.float64), np.asarray(sizes, dtype=np.float64)
    rate = float(counts.sum() / totals.sum())
    binomial = ControlChart(counts / totals, rate, np.sqrt(rate * (1 - rate) / totals))
    if not 0 < rate < 1:
        return binomial
    sigma = binomial.sigma * max(short_term_sigma(np.diff(binomial.z)), 1.0)
    exact = np.ceil(special.bdtrik(special.ndtr(3), totals, rate)) / totals
    sigma = np.where(totals * rate < 5, np.fmax(sigma, (exact - rate) / 3), sigma)
    return ControlChart(binomial.values, rate, sigma)


def short_term_sigma(steps: Floats) -> float:
    """The standard deviation that the steps between consecutive readings imply."""
    return float(np.abs(steps).mean() / _D2) if len(steps) else 0.0


def autocorrelation(values: Floats) -> float:
    """Lag-one autocorrelation: the median over short windows, so that a shift does not count."""
    width = min(_WINDOW, len(values) // 3)
    if width < 5:
        return 0.0
    windows = values[: len(values) // width * width].reshape(-1, width)
    windows = windows - windows.mean(axis=1, keepdims=True)
    power = (windows**2).sum(axis=1)
    lagged = (windows[:, 1:] * windows[:, :-1]).sum(axis=1)
    # A window that never moves is as predictable as can be.
    estimate = np.median(np.divide(lagged, power, out=np.ones(len(power)), where=power > 0))
    return float(min(estimate + (1 + 3 * estimate) / width, 1.0))  # short windows bias it down
