"""The kernel that judges readings against a normal-behaviour model, one row after the other.

It must go row by row: a sensor that deviates is replaced by its expected value before the other
sensors are judged and before the lags take it in. Values are scaled. An array over the
regressions has those of the wide view first, and then those of the close view.
"""

from typing import NamedTuple

import numpy as np

from runout.data.kernels import copy_into, kernel
from runout.monitoring.basis import advance_means, fill_terms

_SMOOTHING = 0.25
_EDGE, _LEAST_EDGE = 2.0, 4.0  # of what the smoothing takes in: lasting limits; deviations
_SUSPICIOUS = 0.8  # of a limit
_MOST_REPLACED = 12
_SWEEPS = 2
_FEWEST_FOR_MISFIT = 12  # sensors
_USUAL_MISFIT = 0.85  # the mean size of a normal row's standard residuals, and a little


class FilterRows(NamedTuple):
    values: np.ndarray
    steps: np.ndarray  # to which they are rounded, where that is coarser than in training
    along: np.ndarray
    starts: np.ndarray
    campaigns: np.ndarray  # the row of the states
    machines: np.ndarray  # the row of the noise factors
    is_old: np.ndarray


class FilterModel(NamedTuple):
    """The arrays of a ``BehaviourModel``."""

    weights: np.ndarray
    usual_offsets: np.ndarray
    reach: np.ndarray
    noise_weights: np.ndarray
    noise: np.ndarray
    lowest_noise: np.ndarray
    noise_factors: np.ndarray
    lag_sizes: np.ndarray
    limits: np.ndarray
    spreads: np.ndarray
    tolerances: np.ndarray
    floors: np.ndarray
    is_setting: np.ndarray
    step: float
    settling: int


def first_states(offsets: np.ndarray, seen: np.ndarray, lags: int) -> np.ndarray:
    """A row per campaign: the readings seen, the last time, and the arrays of ``judge_rows``."""
    rest = np.zeros((len(seen), offsets.shape[1] * 3 // 2 + 2 * lags))
    return np.column_stack([seen, np.full(len(seen), -np.inf), offsets, rest])


@kernel
def _weigh(terms: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for k in range(len(terms)):
        term = terms[k]
        if term != 0:
            for j in range(len(sums)):
                sums[j] += term * weights[k, j]


@kernel
def _replace(
    terms: np.ndarray,
    expected: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    lags: tuple,
    basis: tuple,
) -> None:
    """Give each column that has a source regression its expected value, and update the rest."""
    before = terms.copy()
    for _ in range(_SWEEPS):
        for k in range(len(sources)):
            if sources[k] >= 0:
                # Clipped, since columns that foretell each other could run away together.
                value = min(max(expected[sources[k]], basis[0][0, k] - 1), basis[0][1, k] + 1)
                change, terms[k], before[k] = value - terms[k], value, value
                for j in range(len(expected)):
                    expected[j] += change * weights[k, j]
        fill_terms(terms, lags[0], lags[1], basis)
        for k in range(len(terms)):
            before[k] = terms[k] - before[k]
        _weigh(before, weights, expected)
        copy_into(before, terms)


@kernel
def _noise(
    terms: np.ndarray,
    doubts: np.ndarray,
    basis: tuple,
    model: FilterModel,
    machine: int,
    sizes: np.ndarray,
) -> None:
    """The standard deviation of each regression here, with the share of doubtful terms."""
    bounds, pairs = basis[:2]
    first, factors = bounds.shape[1], model.noise_factors[machine]
    copy_into(sizes, model.noise)
    _weigh(terms[first : first + len(model.noise_weights)], model.noise_weights, sizes)
    for j in range(len(sizes)):
        sizes[j] = (factors[j] * max(sizes[j], model.lowest_noise[j])) ** 2
    for k in range(len(terms)):
        doubt = doubts[k]
        if k < first + len(pairs):
            own = k if k < first else pairs[k - first, 0]
            beyond = max(bounds[0, own] - terms[own], terms[own] - bounds[1, own], 0.0)
            doubt += basis[5][own] * beyond
        if doubt > 1e-4:
            for j in range(len(sizes)):
                sizes[j] += (doubt * model.weights[k, j]) ** 2
    for j in range(len(sizes)):
        sizes[j] = np.sqrt(sizes[j])


@kernel
def _standardise(
    x: np.ndarray, expected: np.ndarray, is_setting: np.ndarray, sizes: np.ndarray, z: np.ndarray
) -> None:
    """Of one view. In unusual conditions all its regressions err more, which is no one's fault."""
    total, count = 0.0, 0
    for k in range(len(x)):
        is_used = not (is_setting[k] or np.isnan(x[k]))
        z[k] = (x[k] - expected[k]) / sizes[k] if is_used else 0.0
        total, count = total + min(abs(z[k]), _LEAST_EDGE), count + is_used
    if count >= _FEWEST_FOR_MISFIT and total > _USUAL_MISFIT * count:
        misfit = total / (_USUAL_MISFIT * count)
        for k in range(len(x)):
            z[k], sizes[k] = z[k] / misfit, sizes[k] * misfit


@kernel
def _compare(
    model: FilterModel,
    smooth: np.ndarray,
    floors: np.ndarray,
    sources: np.ndarray,
    work: np.ndarray,
) -> int:
    """Hold each residual and its trend against the limits. Return the next column to replace."""
    sizes, z, trend, ratio, excess = work[1], work[2], work[3], work[4], work[5]
    count, worst, suspect, farthest = len(floors), 0.0, -1, 0.0
    for j in range(2 * count):
        k, size = j - count * (j >= count), abs(z[j])
        tolerance = model.tolerances[int(z[j] > 0), j]
        least = max(floors[k], tolerance) / sizes[j]
        lasting = max(model.limits[1, j], least)
        edge = max(_EDGE * lasting, _LEAST_EDGE)
        trend[j] = smooth[j] + _SMOOTHING * (min(max(z[j], -edge), edge) - smooth[j])
        ratio[j] = max(size / max(model.limits[0, j], least), abs(trend[j]) / lasting)
        excess[j] = size / edge
        if size * sizes[j] <= max(1.001 * floors[k], tolerance / 2):
            ratio[j] = min(ratio[j], 0.5)
        elif sources[k] < 0:
            worst = max(worst, ratio[j], excess[j])
        # In standard deviations, a shift shows most in the sensor that has it, allowed or not.
        far = max(size, abs(trend[j]) / model.spreads[j])
        if sources[k] < 0 and far > farthest:
            suspect, farthest = k, far
    return suspect if worst > _SUSPICIOUS else -1


@kernel
def _telling(ratio: np.ndarray, column: int) -> int:
    """The regression that says what to expect. A shared fault drags the close view along."""
    close = len(ratio) // 2 + column
    return column if ratio[column] > max(1, ratio[close] / 2) else close


@kernel
def judge_rows(
    rows: FilterRows,
    model: FilterModel,
    basis: tuple,
    states: np.ndarray,
    notes: np.ndarray,
    out: tuple,
) -> None:
    """Fill ``out``, the arrays of ``Deviations``, and any ``notes`` with each row's state."""
    count, lag_count = len(model.floors), len(model.lag_sizes)
    terms, doubts = np.zeros(len(model.weights)), np.zeros(len(model.weights))
    kept, floors, sources = np.zeros(lag_count), np.zeros(count), np.zeros(count, np.int64)
    work = np.zeros((6, 2 * count))
    expected, sizes, z, trend, ratio, excess = work[0], work[1], work[2], work[3], work[4], work[5]
    for row in range(len(rows.values)):
        state, x = states[rows.campaigns[row]], rows.values[row]
        if rows.is_old[row]:
            copy_into(state, notes[row])
            continue
        offsets, smooth = state[2 : 2 + 2 * count], state[2 + 2 * count : 2 + 4 * count]
        held, lags = state[2 + 4 * count : 2 + 5 * count], state[2 + 5 * count :]
        means, unknown = lags[:lag_count], lags[lag_count:]
        elapsed = rows.along[row] - state[1] if rows.along[row] >= state[1] else np.inf
        unseen = max(1 - 2 * model.step / elapsed, 0.0)  # the share of that time without readings
        for k in range(lag_count):
            kept[k] = np.exp(-elapsed / basis[4][k])
            unknown[k] = kept[k] * unknown[k] + (1 - kept[k]) * unseen
            doubts[len(doubts) - lag_count + k] = 2 * unknown[k] * model.lag_sizes[k]
        if rows.starts[row]:
            smooth[:], held[:] = 0.0, 0.0
        has_blank = False
        for k in range(count):
            terms[k], sources[k] = (held[k], count + k) if np.isnan(x[k]) else (x[k], -1)
            has_blank |= np.isnan(x[k])
            doubts[k], floors[k] = rows.steps[row, k] / 2, max(model.floors[k], rows.steps[row, k])
        fill_terms(terms, means, kept, basis)
        copy_into(expected, offsets)
        _weigh(terms, model.weights, expected)
        is_settling = state[0] < model.settling
        for turn in range(_MOST_REPLACED + 1):
            if turn or has_blank:
                _replace(terms, expected, sources, model.weights, (means, kept), basis)
            _noise(terms, doubts, basis, model, rows.machines[row], sizes)
            for first in (0, count):
                _standardise(x, expected[first:], model.is_setting, sizes[first:], z[first:])
            suspect = _compare(model, smooth, floors, sources, work)
            if suspect < 0 or is_settling or turn == _MOST_REPLACED:
                break
            sources[suspect] = _telling(ratio, suspect)
            doubts[suspect] = sizes[sources[suspect]]
        for k in range(count):
            j = _telling(ratio, k)
            out[0][row, k] = expected[j]
            out[1][row, k] = max(model.limits[1, j] * sizes[j], floors[k], model.tolerances[1, j])
            out[2][row, k] = np.nan if is_settling else max(ratio[k], ratio[count + k])
            out[3][row, k] = excess[j] > 1 and not is_settling
        for k in range(out[5].shape[1]):
            out[5][row, k] = expected[k]
        for chart in range(out[4].shape[1]):
            for j in range(out[4].shape[2]):
                out[4][row, chart, j] = np.nan if is_settling else work[2 + chart, j]
        if is_settling:
            for j in range(2 * count):
                offsets[j] += z[j] * sizes[j] / (state[0] + 1)
                if state[0] + 1 == model.settling:  # a start far from all known levels is a fault
                    usual, reach = model.usual_offsets[j], model.reach[j]
                    offsets[j] = min(max(offsets[j], usual - reach), usual + reach)
        else:
            copy_into(smooth, trend)
        for k in range(lag_count):  # a lag that took in a replaced value is in doubt
            term = basis[3][k]
            if sources[term if term < count else basis[1][term - count, 0]] >= 0:
                unknown[k] = min(unknown[k] + 1 - kept[k], 1.0)
        advance_means(terms, means, basis[3])
        state[0], state[1] = state[0] + 1, rows.along[row]
        copy_into(held, terms)
        if len(notes):
            copy_into(notes[row], state)
