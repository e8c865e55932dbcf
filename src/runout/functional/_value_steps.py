"""Steps that change a sensor's readings and leave its axis alone."""

import math
from collections.abc import Callable

import numpy as np

from runout.data.traces import Traces
from runout.functional._grid import observed_grid
from runout.functional._polynomials import local_polynomials, subtract_polynomials
from runout.functional._ragged import curve_mean, kernel_arrays, per_sample
from runout.functional._step_state import StepState, column_means, level_and_scale

_ABOVE_BASELINE = 0.01  # the weight of a reading above the baseline; those below get the rest
_BASELINE_ROUNDS = 10
_STIFFEST = 1e10  # past this the banded solve loses too many digits
_MOST_REFERENCE_POINTS = 20_000


def _centre(traces: Traces, values: np.ndarray) -> np.ndarray:
    # From the lowest value first, so that a flat curve becomes exactly zero.
    raised = values - per_sample(traces, traces.per_unit(np.fmin, values))
    return raised - curve_mean(traces, raised)


def _scale(traces: Traces, values: np.ndarray) -> np.ndarray:
    counts = traces.per_unit(np.add, 1.0 - np.isnan(values))
    squares = traces.per_unit(np.add, np.nan_to_num(_centre(traces, values)) ** 2)
    spread = np.sqrt(squares / (counts - 1))
    return values / per_sample(traces, np.where(spread > 0, spread, 1.0))


def _minmax(traces: Traces, values: np.ndarray) -> np.ndarray:
    low, high = traces.per_unit(np.fmin, values), traces.per_unit(np.fmax, values)
    width = np.where(high > low, high - low, 1.0)
    return (values - per_sample(traces, low)) / per_sample(traces, width)


def _savgol(
    traces: Traces, values: np.ndarray, window: float, order: float, derivative: float
) -> np.ndarray:
    result = np.full(len(values), np.nan)
    shape = int(min(window, len(values))), int(order), int(derivative)
    local_polynomials(*kernel_arrays(traces, values), *shape, result)
    return result * math.factorial(int(derivative))


def _detrend(traces: Traces, values: np.ndarray, degree: float) -> np.ndarray:
    result = values.copy()
    subtract_polynomials(*kernel_arrays(traces, values), int(degree), result)
    return result


def _baseline(traces: Traces, values: np.ndarray, stiffness: float) -> np.ndarray:
    """Subtract a stiff baseline under the peaks, fitted by asymmetric least squares."""
    from scipy.linalg import solveh_banded

    if len(values) < 2:  # too few for the solver
        return values * 0
    # No second difference spans two curves, so one banded system holds each curve's own.
    left = per_sample(traces, traces.offsets[1:]) - np.arange(len(values))
    strength = np.minimum((stiffness * traces.lengths) ** 4, _STIFFEST)
    opens = np.where(left > 2, per_sample(traces, strength), 0.0)
    centres, closes = np.roll(opens, 1), np.roll(opens, 2)
    bands = np.array([opens + 4 * centres + closes, -2 * (opens + centres), opens])
    centred = _centre(traces, values)
    known, readings = ~np.isnan(values), np.nan_to_num(centred)
    weights = known * 1.0
    for _ in range(_BASELINE_ROUNDS):
        system = bands.copy()
        system[0] += weights + 1e-14 * bands[0] + 1e-12
        floor = solveh_banded(system, weights * readings, lower=True, check_finite=False)
        weights = known * np.where(readings > floor, _ABOVE_BASELINE, 1 - _ABOVE_BASELINE)
    return centred - floor


VALUE_STEPS: dict[str, Callable[..., np.ndarray]] = {
    "values": lambda _, y, low, high: np.where((y >= low) & (y <= high), y, np.nan),
    "centre": _centre,
    "scale": _scale,
    "minmax": _minmax,
    "snv": lambda traces, y: _scale(traces, _centre(traces, y)),
    "log": lambda _, y, offset: np.log(y + offset),
    "sqrt": lambda _, y: np.sqrt(y),
    "square": lambda _, y: y**2,
    "exp": lambda _, y: np.exp(y),
    "logit": lambda _, y: np.log(y / (1 - y)),
    "negate": lambda _, y: -y,
    "savgol": _savgol,
    "detrend": _detrend,
    "baseline": _baseline,
}


def learn_levels(traces: Traces) -> StepState:
    levels, scales = np.array([level_and_scale(values) for values in traces.values]).T
    return StepState(traces.sensors, levels=levels, scales=scales)


def standardise(traces: Traces, values: np.ndarray, learned: StepState, sensor: int) -> np.ndarray:
    return (values - learned.levels[sensor]) / learned.scales[sensor]


def learn_mean_spectra(traces: Traces) -> StepState:
    along = np.unique(traces.along)
    if len(along) <= traces.lengths.max(initial=0):  # the curves share their points
        places = np.searchsorted(along, traces.along)
        means = []
        for values in traces.values:
            known = ~np.isnan(values)
            sums = np.bincount(places[known], values[known], len(along))
            means.append(column_means((sums / np.bincount(places[known], None, len(along)))[None]))
    else:
        size, bounds = np.clip(traces.lengths.max(), 2, _MOST_REFERENCE_POINTS), along[[0, -1]]
        grids = (
            observed_grid(traces.along, values, traces.offsets, size, (bounds[0], bounds[1]))
            for values in traces.values
        )
        along, means = np.linspace(bounds[0], bounds[1], size), list(map(column_means, grids))
    return StepState(traces.sensors, along, np.array(means))


def correct_scatter(
    traces: Traces, values: np.ndarray, learned: StepState, sensor: int
) -> np.ndarray:
    """Undo the offset and gain that best turn the mean spectrum into each curve."""
    ideal = np.interp(traces.along, learned.along, learned.curves[sensor]) + 0 * values
    shape, centred = _centre(traces, ideal), _centre(traces, values)
    gain = curve_mean(traces, shape * centred) / curve_mean(traces, shape**2)
    return curve_mean(traces, ideal) + centred / np.where(np.abs(gain) > 0, gain, 1.0)
