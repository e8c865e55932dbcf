"""Time windows over each machine's past. Nothing here looks ahead or at another machine."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from runout.data.as_of import kernel_arrays
from runout.data.fleet import Timeline
from runout.data.kernels import kernel, read_only
from runout.data.parallel import parallel_map, thread_count
from runout.data.tags import saved

STATISTICS = ("mean", "SD", "minimum", "maximum", "slope")
_SAMPLES_PER_TASK = 100_000
_FLAT = 1e-20  # a squared correlation under this is rounding, whose sign would be arbitrary


def rolling(readings: Timeline, values: np.ndarray, at: Timeline, width: float) -> np.ndarray:
    """``STATISTICS`` x moments, of the known values in ``(t - width, t]``.

    The slope is by least squares, per unit of time. A statistic is NaN where it has too few values.
    """
    result = np.empty((len(STATISTICS), len(at)))
    arrays = (*kernel_arrays(readings), read_only(values, np.float64), *kernel_arrays(at))
    tasks = min(len(readings) // _SAMPLES_PER_TASK + 1, 4 * thread_count())
    bounds = np.searchsorted(readings.offsets, np.linspace(0, len(readings), tasks + 1)[:-1])
    shares = list(pairwise([*bounds.tolist(), len(at.offsets) - 1]))
    parallel_map(lambda share: _roll(*arrays, float(width), *share, result), shares)
    return result


def tumbling(readings: Timeline, values: np.ndarray, at: Timeline, width: float) -> np.ndarray:
    """As ``rolling``, of the latest finished block; blocks end at multiples of ``width``."""
    ends = np.minimum(np.floor(at.times / width) * width, at.times)
    return rolling(readings, values, Timeline(ends, at.offsets), width)


@saved("series.lookback")
@dataclass(frozen=True)
class Lookback:
    """The time before a moment, in equal steps: the sequence that a recurrent network reads."""

    step: float
    count: int

    @property
    def ends(self) -> NDArray[np.float64]:
        """How long before the moment each step ends, oldest first."""
        return self.step * np.arange(self.count, dtype=np.float64)[::-1]

    def mean(self, readings: Timeline, values: np.ndarray, at: Timeline, end: float) -> np.ndarray:
        """Per moment, the mean in the step with this end; NaN where it has no reading."""
        return rolling(readings, values, at.shifted(-end), self.step)[0]


@kernel
def _roll(
    times: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    at: np.ndarray,
    starts: np.ndarray,
    width: float,
    first: int,
    stop: int,
    result: np.ndarray,
) -> None:
    """Rolling statistics with two stacks: suffix sums of an older part, and a running newer part.

    Nothing is ever subtracted, so a spike of 1e30 leaves no trace once it has left the window.
    Sums are taken about the older part's last sample, which the window always holds.
    """
    longest = 0
    for machine in range(first, stop):
        longest = max(longest, offsets[machine + 1] - offsets[machine])
    t, x = np.empty(longest), np.empty(longest)
    older = np.empty((longest, 7))  # from the pivot backwards, so the rows in use stay in cache
    for machine in range(first, stop):
        if starts[machine] == starts[machine + 1]:
            continue
        known = 0
        for sample in range(offsets[machine], offsets[machine + 1]):
            t[known], x[known] = times[sample], values[sample]
            known += values[sample] == values[sample]
        low = high = pivot = 0
        t0 = x0 = sx = sxx = st = stt = stx = least = most = 0.0
        for moment in range(starts[machine], starts[machine + 1]):
            now = at[moment]
            while high < known and t[high] <= now:
                dt, dx = t[high] - t0, x[high] - x0
                sx, sxx = sx + dx, sxx + dx * dx
                st, stt, stx = st + dt, stt + dt * dt, stx + dt * dx
                least, most = min(least, x[high]), max(most, x[high])
                high += 1
            while low < high and t[low] <= now - width:
                low += 1
            if low == high:
                for statistic in range(5):
                    result[statistic, moment] = np.nan
                continue
            if low >= pivot:
                pivot, t0, x0 = high, t[high - 1], x[high - 1]
                sx = sxx = st = stt = stx = 0.0
                least = most = x0
                for back in range(high - low):
                    value = x[high - 1 - back]
                    dt, dx = t[high - 1 - back] - t0, value - x0
                    sx, sxx = sx + dx, sxx + dx * dx
                    st, stt, stx = st + dt, stt + dt * dt, stx + dt * dx
                    least, most = min(least, value), max(most, value)
                    older[back, 0], older[back, 1], older[back, 2] = sx, sxx, st
                    older[back, 3], older[back, 4] = stt, stx
                    older[back, 5], older[back, 6] = least, most
                sx = sxx = st = stt = stx = 0.0
                least = most = x0
            back, count = pivot - 1 - low, high - low
            share = 1.0 / count
            sum_x, sum_t = sx + older[back, 0], st + older[back, 2]
            xx = max(sxx + older[back, 1] - sum_x * sum_x * share, 0.0)
            tt = stt + older[back, 3] - sum_t * sum_t * share
            tx = stx + older[back, 4] - sum_t * sum_x * share
            slope = tx / tt if tx * tx > _FLAT * xx * tt else 0.0
            result[0, moment] = x0 + sum_x * share
            result[1, moment] = np.sqrt(xx / (count - 1)) if count > 1 else np.nan
            result[2, moment] = min(least, older[back, 5])
            result[3, moment] = max(most, older[back, 6])
            result[4, moment] = slope if tt > 0 else np.nan
