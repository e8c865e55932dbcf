"""Process capability indices against specification limits."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from runout.spc._charts import short_term_sigma

# A sigma from moving ranges is as certain as a standard deviation from this share of the readings.
_MOVING_RANGE_EFFICIENCY = 0.605


@dataclass(frozen=True)
class Capability:
    """Cp and Cpk use the short-term spread, Pp and Ppk the overall one.

    An index is NaN where it is not defined: Cp and Pp with one limit, and all without any spread.
    """

    count: int
    mean: float
    cp: float
    cpk: float
    cpk_interval: tuple[float, float]  # 95%, by Bissell's approximation
    pp: float
    ppk: float
    outside: int  # readings that do lie outside the limits
    expected_outside: float  # the share that would, were the readings normal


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
    steps = np.diff(readings)
    if series is not None:
        labels = np.asarray(series)
        steps = steps[labels[1:] == labels[:-1]]
    mean = float(readings.mean())
    within = short_term_sigma(steps) or math.nan
    overall = float(readings.std(ddof=1)) if np.ptp(readings) else math.nan
    floor, ceiling = -math.inf if low is None else low, math.inf if high is None else high
    width = math.nan if low is None or high is None else high - low
    margin = min(mean - floor, ceiling - mean)
    cpk, count = margin / (3 * within), len(readings)
    freedom = _MOVING_RANGE_EFFICIENCY * (count - 1)
    reach = special.ndtri(0.975) * math.sqrt(1 / (9 * count) + cpk * cpk / (2 * freedom))
    tails = np.array([floor - mean, mean - ceiling]) / overall
    return Capability(
        count=count,
        mean=mean,
        cp=width / (6 * within),
        cpk=cpk,
        cpk_interval=(cpk - reach, cpk + reach),
        pp=width / (6 * overall),
        ppk=margin / (3 * overall),
        outside=int(((readings < floor) | (readings > ceiling)).sum()),
        expected_outside=float(special.ndtr(tails).sum()),
    )
