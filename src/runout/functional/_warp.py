"""Dynamic time warping of every curve to one reference.

The table of costs is filled along its anti-diagonals. Their cells do not depend on each other,
so the compiler works on several at once.
"""

from dataclasses import replace

import numpy as np

from runout.data.errors import InputError
from runout.data.kernels import kernel
from runout.data.traces import Traces
from runout.functional._axis_steps import regrid
from runout.functional._grid import to_grid
from runout.functional._ragged import concatenate_traces, take_units
from runout.functional._step_state import StepState, column_means, level_and_scale

LONGEST_WARPED = 3000  # samples; the table grows with the square
_POINTS_TO_COMPARE = 64
_CURVES_TO_COMPARE = 200
_BOTH, _CURVE, _REFERENCE = 0, 1, 2  # which of the two moved on to reach a cell


def learn_warp(traces: Traces, golden: Traces | None, *, open_ended: bool) -> StepState:
    """The reference (the golden curve, or the one nearest the median) and each sensor's scale."""
    usable = np.flatnonzero(traces.lengths > 1)
    if open_ended and len(usable):  # a reference must be one of those that ran to the end
        usable = usable[traces.lengths[usable] >= np.quantile(traces.lengths[usable], 0.75)]
    if not len(usable) or (golden is not None and golden.lengths[0] < 2):
        raise InputError("Time warping needs a reference curve with two samples or more.")
    some = take_units(traces, usable[:: -(-len(usable) // _CURVES_TO_COMPARE)])
    scales = np.array([level_and_scale(values)[1] for values in some.values])
    if golden is None:
        distance = np.zeros(len(some))
        for values, scale in zip(some.values, scales, strict=True):
            grid = to_grid(some.along, values, some.offsets, _POINTS_TO_COMPARE) / scale
            present = ~np.isnan(grid[:, 0])
            if present.any():
                apart = ((grid - np.median(grid[present], axis=0)) ** 2).sum(axis=1)
                distance += np.where(present, apart, 1e12)
        golden = take_units(some, np.array([distance.argmin()]))
    golden = _shortened(golden)
    scales[[np.isnan(values).all() for values in golden.values]] = np.inf
    curves = np.array([column_means(values[None]) for values in golden.values])
    # The clock time of the reference run does not apply to the other curves.
    origin = golden.along[0] if traces.axis_unit == "s" else 0.0
    return StepState(traces.sensors, golden.along - origin, curves, scales=scales)


def warp(traces: Traces, reference: StepState, window: float, *, open_ended: bool) -> Traces:
    """Each curve on the reference's axis: at each point, the mean of the samples matched to it.

    A match may stray from the diagonal by ``window``, as a share of the run. With ``open_ended``
    a curve may finish before the reference does.
    """
    traces = _shortened(traces)
    values = np.array(traces.values)
    matched = np.array([traces.sensors.index(name) for name in reference.names])
    weights, size = 1 / reference.scales, len(reference.along)
    backward = np.ascontiguousarray(reference.curves[:, ::-1] * weights[:, None])
    warped = np.full((len(values), len(traces), size), np.nan)
    sources = np.full((len(traces), size), -1)
    offsets = np.array(traces.offsets, dtype=np.int64)
    _warp_all(values, offsets, matched, weights, backward, window, open_ended, warped, sources)
    reached = sources >= 0
    return replace(
        traces,
        values=tuple(sensor[reached] for sensor in warped),
        along=np.broadcast_to(reference.along, reached.shape)[reached],
        offsets=np.r_[0, np.cumsum(reached.sum(axis=1))],
        steps=None if traces.steps is None else traces.steps[sources[reached]],
    )


def _shortened(traces: Traces) -> Traces:
    if traces.lengths.max(initial=0) <= LONGEST_WARPED:
        return traces
    each = (take_units(traces, slice(unit, unit + 1)) for unit in range(len(traces)))
    return concatenate_traces(
        [regrid(c, LONGEST_WARPED) if len(c.along) > LONGEST_WARPED else c for c in each]
    )


@kernel
def _warp_all(
    values: np.ndarray,
    offsets: np.ndarray,
    matched: np.ndarray,
    weights: np.ndarray,
    backward: np.ndarray,
    window: float,
    open_ended: bool,
    warped: np.ndarray,
    sources: np.ndarray,
) -> None:
    longest, size = 1, backward.shape[1]
    for unit in range(len(sources)):
        longest = max(longest, offsets[unit + 1] - offsets[unit])
    curve, present = np.empty((len(matched), longest)), np.empty(len(matched), np.bool_)
    moves, starts = np.empty(longest * size, np.uint8), np.empty(longest + size, np.int64)
    path = np.empty((longest + size, 2), np.int64)
    for unit in range(len(sources)):
        first, length = offsets[unit], offsets[unit + 1] - offsets[unit]
        if length == 0:
            continue
        for k in range(len(matched)):
            present[k] = _forward_fill(
                values[matched[k], first : first + length], weights[k], curve[k]
            )
        i, j = length - 1, 0  # a lone sample stays one
        if length > 1:
            j = _fill_moves(curve, present, length, backward, window, open_ended, moves, starts)
        count = 0
        while True:
            path[count, 0], path[count, 1], count = i, j, count + 1
            sources[unit, j] = first + i
            if i == 0 and j == 0:
                break
            move = _REFERENCE if i == 0 else _CURVE if j == 0 else moves[starts[i + j] + i]
            i, j = i - (move != _REFERENCE), j - (move != _CURVE)
        for sensor in range(len(values)):
            total, taken = 0.0, 0
            for k in range(count):
                if k and path[k, 1] != path[k - 1, 1]:
                    total, taken = 0.0, 0
                reading = values[sensor, first + path[k, 0]]
                if not np.isnan(reading):
                    total, taken = total + reading, taken + 1
                    warped[sensor, unit, path[k, 1]] = total / taken


@kernel
def _forward_fill(readings: np.ndarray, weight: float, filled: np.ndarray) -> bool:
    """Copy weighted readings, filling each gap from the one before. False if there are none."""
    latest = np.nan
    for reading in readings:
        if not np.isnan(reading):
            latest = reading
            break
    for i in range(len(readings)):
        latest = latest if np.isnan(readings[i]) else readings[i]
        filled[i] = latest * weight
    return not np.isnan(latest)


@kernel
def _fill_moves(
    curve: np.ndarray,
    present: np.ndarray,
    length: int,
    backward: np.ndarray,
    window: float,
    open_ended: bool,
    moves: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Record the cheapest move into cell (i, j) at ``moves[starts[i + j] + i]``; return the end."""
    size = backward.shape[1]
    # Entry i + 1 of a diagonal is its cell in row i, so that row -1 exists.
    older, old, new = np.empty(length + 2), np.empty(length + 2), np.empty(length + 2)
    older[0], old[0], old[1] = 0.0, np.inf, np.inf
    costs, slope = np.empty(length), (length - 1) / (length + size - 2)
    reach = max(window * slope * (size - 1), 1.0) + 1e-9
    used, end, cheapest = 0, size - 1, np.inf
    for diagonal in range(length + size - 1):
        low = max(0, diagonal - size + 1, int(np.ceil(diagonal * slope - reach)))
        high = min(length - 1, diagonal, int(np.floor(diagonal * slope + reach)))
        count = high - low + 1
        for k in range(count):
            costs[k] = 0.0
        for sensor in range(len(curve)):
            if present[sensor]:
                own, other = curve[sensor, low:], backward[sensor, size - 1 - diagonal + low :]
                for k in range(count):
                    costs[k] += (own[k] - other[k]) * (own[k] - other[k])
        both, above, beside = older[low:], old[low:], old[low + 1 :]
        totals, chosen = new[low + 1 :], moves[used:]
        for k in range(count):
            single = above[k] if above[k] <= beside[k] else beside[k]
            move = _CURVE if above[k] <= beside[k] else _REFERENCE
            chosen[k] = _BOTH if both[k] <= single else move
            totals[k] = costs[k] + (both[k] if both[k] <= single else single)
        new[low], new[high + 2] = np.inf, np.inf
        starts[diagonal], used = used - low, used + count
        if open_ended and high == length - 1 and new[length] / (diagonal + 2) <= cheapest:
            end, cheapest = diagonal - high, new[length] / (diagonal + 2)
        older, old, new = old, new, older
    return end
