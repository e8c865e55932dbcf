"""The Western Electric run rules and a trend rule, gathered into episodes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.spc._charts import ControlChart

_BEYOND = "beyond 3 sigma"
_EWMA = "EWMA beyond its limit"
_TREND = "6 in a row rising or falling"
# So many points, of so many in a row, lie beyond so many sigmas on one side.
_ZONE_RULES = {
    _BEYOND: (1, 1, 3),
    "2 of 3 beyond 2 sigma": (2, 3, 2),
    "4 of 5 beyond 1 sigma": (4, 5, 1),
    "8 in a row on one side": (8, 8, 0),
}
_TREND_POINTS = 6
RULES = (*_ZONE_RULES, _TREND)
_LULL = 8  # violations no further apart than this are one episode


@dataclass(frozen=True)
class Episode:
    """A stretch of points, ``first`` to ``last``, that breaks rules on one side of the centre."""

    first: int
    last: int
    side: int  # 1 for above the centre, -1 for below it
    rules: tuple[str, ...]
    peak: int  # the point furthest out
    strength: float  # in sigmas: that point, or the stretch's mean if that is less likely


def violations(chart: ControlChart, side: int) -> dict[str, NDArray[np.bool_]]:
    """For each rule that applies, the points that take part in breaking it on one side."""
    z = side * chart.z
    beyond = chart.outside & (z > 0)
    if not chart.independent:
        return {_BEYOND: beyond}
    broken = {
        rule: beyond if window == 1 else _in_pattern(z > sigmas, needed, window)
        for rule, (needed, window, sigmas) in _ZONE_RULES.items()
    }
    steps = _in_pattern(side * np.diff(chart.values) > 0, _TREND_POINTS - 1, _TREND_POINTS - 1)
    return broken | {_TREND: np.append(steps, False) | np.append(False, steps)}


def episodes(chart: ControlChart, smoothed: ControlChart | None = None) -> list[Episode]:
    """A chart's violations of the run rules, as one entry per stretch of points.

    Parameters
    ----------
    chart : ControlChart
    smoothed : ControlChart, optional
        An EWMA chart of the same points, whose signals count as one more rule.

    Returns
    -------
    list of Episode
        In order, each with its ``first`` and ``last`` point, ``side`` and ``rules``.
    """
    found = []
    for side in (1, -1):
        z, broken = side * chart.z, violations(chart, side)
        if _TREND in broken:  # a fall can lie wholly above the centre, and is then high
            trend = broken[_TREND] | violations(chart, -side)[_TREND]
            runs = np.cumsum(np.diff(trend, prepend=False))
            broken[_TREND] = trend & (np.bincount(runs, z)[runs] > 0)
        if smoothed:  # the average lags, and may be high when the readings are low again
            broken[_EWMA] = violations(smoothed, side)[_BEYOND] & (z > 0)
        points = np.flatnonzero(np.logical_or.reduce(list(broken.values())))
        if not len(points):
            continue
        # A point beyond the other limit ends an episode, however short the lull.
        reversals = np.cumsum(z < -3)[points]
        ends = (np.diff(points) > _LULL) | (np.diff(reversals) > 0)
        for run in np.split(points, np.flatnonzero(ends) + 1):
            first, last = int(run[0]), int(run[-1])
            stretch = z[first : last + 1]
            together = stretch.sum() / np.sqrt(len(stretch)) if chart.independent else 0.0
            rules = tuple(rule for rule, mask in broken.items() if mask[first : last + 1].any())
            peak = first + int(stretch.argmax())
            if z[peak] > 0:  # else it is the rest of a trend that a reversal cut off
                strength = float(max(z[peak], together))
                found.append(Episode(first, last, side, rules, peak, strength))
    return sorted(found, key=lambda episode: episode.first)


def _in_pattern(hits: NDArray[np.bool_], needed: int, window: int) -> NDArray[np.bool_]:
    """The hits that lie in some window that holds enough of them."""
    if len(hits) < window:
        return np.zeros(len(hits), dtype=bool)
    box = np.ones(window)
    full = np.convolve(hits, box, mode="valid") >= needed
    return hits & (np.convolve(full, box) > 0)
