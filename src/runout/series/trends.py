"""Exponentially weighted levels and slopes of unevenly spaced readings, from their past only."""

from itertools import pairwise

import numpy as np

from runout.data.kernels import kernel, read_only
from runout.series.filter_state import NO_STATE, FilterState


def weighted_lines(
    time: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    span: float,
    past: FilterState = NO_STATE,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each row: the weighted mean, the slope, and the fitted line's present value.

    A reading's weight falls by e over ``span``, a duration, so gaps count. Missing readings have
    no weight; all three are NaN until a series has had one. The slope is shrunk towards zero
    while the readings cover little of the span.
    """
    out = np.full((3, *values.shape), np.nan)
    arrays = (
        read_only(time, np.float64),
        read_only(values, np.float64),
        read_only(offsets, np.int64),
    )
    firsts = past.only(offsets[:-1])
    sums = firsts.recall(np.zeros((len(offsets) - 1, values.shape[1], 5)))
    _weighted_lines(*arrays, read_only(firsts.is_old(len(sums)), np.int64), float(span), sums, out)
    past.only(offsets[1:] - 1).keep(sums)
    return out[0], out[1], out[2]


@kernel
def _weighted_lines(
    time: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    done: np.ndarray,
    span: float,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    for unit in range(len(offsets) - 1):
        for column in range(values.shape[1]):
            # Sums of w, w t, w t^2, w y and w t y, with t in spans before the present.
            own = sums[unit, column]
            w, wt, wtt, wy, wty = own[0], own[1], own[2], own[3], own[4]
            for row in range(offsets[unit] + done[unit], offsets[unit + 1]):
                if w > 0:
                    gap = (time[row] - time[row - 1]) / span
                    keep = np.exp(-min(gap, 30.0)) if w > 1e-200 else 1.0
                    wtt = keep * (wtt - 2 * gap * wt + gap * gap * w)
                    wt, wty = keep * (wt - gap * w), keep * (wty - gap * wy)
                    w, wy = keep * w, keep * wy
                y = values[row, column]
                if y == y:
                    w, wy = w + 1, wy + y
                if w > 0:
                    mean, centre = wy / w, wt / w
                    slope = (wty / w - centre * mean) / (wtt / w - centre * centre + 0.02)
                    out[0, row, column] = mean
                    out[1, row, column] = slope / span
                    out[2, row, column] = mean - slope * centre
            own[0], own[1], own[2], own[3], own[4] = w, wt, wtt, wy, wty


def early_means(
    time: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    span: float,
    past: FilterState = NO_STATE,
) -> np.ndarray:
    """At each row, the mean of the readings so far within ``span`` of the series' first."""
    counts = (time <= first_values(time, offsets, past["start"]) + span)[:, None] & ~np.isnan(
        values
    )
    seen = running_totals(counts, offsets, past["count"])
    sums = running_totals(np.where(counts, values, 0), offsets, past["sum"])
    return sums / np.where(seen > 0, seen, np.nan)


def first_values(
    values: np.ndarray, offsets: np.ndarray, past: FilterState = NO_STATE
) -> np.ndarray:
    """At each row, the first value of its series."""
    firsts = past.only(offsets[:-1]).recall(values[offsets[:-1]])
    return past.keep(np.repeat(firsts, np.diff(offsets)))


def running_totals(
    values: np.ndarray, offsets: np.ndarray, past: FilterState = NO_STATE
) -> np.ndarray:
    """At each row, the sum of its series so far. Only the first row of a series may be old."""
    totals = past.recall(values.astype(np.float64))
    for start, stop in pairwise(offsets):
        totals[start:stop].cumsum(axis=0, out=totals[start:stop])
    return past.keep(totals)
