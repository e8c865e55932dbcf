"""Process capability indices against specification limits."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from runout.spc._charts import short_term_sigma
from runout.spc._quantile_curve import QuantileCurve, indices

# A sigma from moving ranges is as certain as a standard deviation from this share of the readings.
_MOVING_RANGE_EFFICIENCY = 0.605
_MANY_OUTSIDE = 0.01  # of the readings
WANDERS = 1.3  # the overall spread over the short-term one


@dataclass(frozen=True)
class Capability:
    """Cp and Cpk use the short-term spread, Pp and Ppk the overall one.

    An index is NaN where it is not defined: Cp and Pp with one limit, and all without any spread.
    Readings that are far from a bell curve are judged ``by_percentiles``, as in ISO 22514-2: the
    median and the quantiles at 0.135% and 99.865% replace the mean and three sigma.
    """

    count: int
    mean: float
    cp: float
    cpk: float
    cpk_interval: tuple[float, float]  # 95%, by Bissell's approximation or by resampling
    pp: float
    ppk: float
    outside: int  # readings that do lie outside the limits
    expected_outside: float  # the share that would, in the long run
    by_percentiles: bool = False


def capability(
    values: ArrayLike, low: float | None, high: float | None, *, series: ArrayLike | None = None
) -> Capability:
    """Process capability against specification limits.

    Parameters
    ----------
    values : array
        Two or more finite readings, in order of time.
    low, high : float or None
        The limits. Either may be None.
    series : array, optional
        Each reading's machine, so that no moving range spans two machines.

    Returns
    -------
    Capability
        With ``cp``, ``cpk``, ``cpk_interval``, ``pp``, ``ppk`` and ``outside``.

    Examples
    --------
    >>> round(capability([9.9, 10.1, 10.0, 10.2, 9.8], low=9, high=11).cpk, 2)
    1.67
    """
    readings = np.asarray(values, dtype=np.float64)
    labels = np.zeros(len(readings)) if series is None else np.asarray(series)
    follows = labels[1:] == labels[:-1]
    mean = float(readings.mean())
    within = short_term_sigma(np.diff(readings)[follows]) or math.nan
    overall = float(readings.std(ddof=1)) if np.ptp(readings) else math.nan
    floor, ceiling = -math.inf if low is None else low, math.inf if high is None else high
    width = math.nan if low is None or high is None else high - low
    margin = min(mean - floor, ceiling - mean)
    cpk, count = margin / (3 * within), len(readings)
    tails = np.array([floor - mean, mean - ceiling]) / overall
    normal = Capability(
        count=count,
        mean=mean,
        cp=width / (6 * within),
        cpk=cpk,
        cpk_interval=_bissell_interval(cpk, count),
        pp=width / (6 * overall),
        ppk=margin / (3 * overall),
        outside=int(((readings < floor) | (readings > ceiling)).sum()),
        expected_outside=float(special.ndtr(tails).sum()),
    )
    curve = QuantileCurve.of(readings)
    return _by_percentiles(normal, curve, follows, floor, ceiling) if curve else normal


def _by_percentiles(
    normal: Capability,
    curve: QuantileCurve,
    follows: np.ndarray,
    low: float,
    high: float,
) -> Capability:
    width, sides = indices(curve.quantiles, low, high)
    pp, ppk = float(width) if np.isfinite(width) else math.nan, float(np.fmin(*sides))
    if not math.isfinite(ppk):  # half of the readings are at one end, such as a detection limit
        return normal
    if ppk > normal.ppk and normal.outside > max(2, _MANY_OUTSIDE * normal.count):
        return normal  # readings that pile up just past a limit would give an index near 1
    share = curve.share_outside(low, high)
    found = replace(normal, pp=pp, ppk=ppk, expected_outside=share, by_percentiles=True)
    # The short-term share of the spread, on the scale on which the readings are normal.
    within = short_term_sigma(np.diff(curve.scores)[follows]) / float(curve.scores.std(ddof=1))
    # Where the process wanders, that may be what gives the shape, and Cpk leaves it out.
    if not within > 0 or (within * WANDERS < 1 and normal.cpk < ppk / within):
        return found
    resampled = indices(curve.resampled, low, high)[1]
    ends = np.nanquantile(resampled, [0.025, 0.975], axis=1, method="nearest").min(axis=1) / within
    ends = [*ends.tolist(), *_bissell_interval(ppk / within, normal.count)]
    return replace(found, cp=pp / within, cpk=ppk / within, cpk_interval=(min(ends), max(ends)))


def _bissell_interval(cpk: float, count: int) -> tuple[float, float]:
    freedom = _MOVING_RANGE_EFFICIENCY * (count - 1)
    reach = special.ndtri(0.975) * math.sqrt(1 / (9 * count) + cpk * cpk / (2 * freedom))
    return cpk - reach, cpk + reach
