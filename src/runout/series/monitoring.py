"""Causal filters for streams. ``starts`` marks the first row of each unbroken stretch."""

import numpy as np

from runout.data.kernels import kernel, read_only
from runout.data.traces import hold_last_value
from runout.series.filter_state import NO_STATE, FilterState


def positions_in_run(starts: np.ndarray) -> np.ndarray:
    """How many rows of its stretch come before each row."""
    index = np.arange(len(starts))
    return index - np.maximum.accumulate(np.where(starts, index, 0))


def lag_rows(values: np.ndarray, starts: np.ndarray, lag: int) -> np.ndarray:
    """The row ``lag`` rows back, or the first of the stretch where there is none."""
    return values[np.arange(len(values)) - np.minimum(positions_in_run(starts), lag)]


def forward_fill(
    values: np.ndarray, starts: np.ndarray, past: FilterState = NO_STATE
) -> np.ndarray:
    """Each missing value replaced by the last one known in its stretch, if there is one."""
    if past:
        return past.keep(
            forward_fill(past.recall(values.copy()), starts | past.is_old(len(values)))
        )
    return hold_last_value(values, starts)


def run_lengths(flags: np.ndarray, starts: np.ndarray, past: FilterState = NO_STATE) -> np.ndarray:
    """Per column, for how many rows in a row a flag has been set."""
    lengths = past.recall(np.empty(flags.shape, np.int64))
    _count(read_only(flags, np.bool_), *_marks(starts, past), lengths)
    return past.keep(lengths)


def _marks(starts: np.ndarray, past: FilterState) -> tuple[np.ndarray, np.ndarray]:
    return read_only(starts, np.bool_), read_only(past.is_old(len(starts)), np.bool_)


@kernel
def _count(flags: np.ndarray, starts: np.ndarray, is_old: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(len(flags)):
        if is_old[row]:
            continue
        for column in range(flags.shape[1]):
            before = 0 if row == 0 or starts[row] else lengths[row - 1, column]
            lengths[row, column] = before + 1 if flags[row, column] else 0


def ewma_filter(
    values: np.ndarray,
    starts: np.ndarray,
    weight: float,
    bound: float = np.inf,
    past: FilterState = NO_STATE,
) -> np.ndarray:
    """The exponentially weighted mean of each column, starting from zero in every stretch.

    The mean is clipped to ``bound`` as soon as the values are back inside it, so that it recovers
    as fast from a large fault as from a small one.
    """
    result = past.recall(np.empty(values.shape))
    _smooth(read_only(values, np.float64), *_marks(starts, past), weight, bound, result)
    return past.keep(result)


@kernel
def _smooth(
    values: np.ndarray,
    starts: np.ndarray,
    is_old: np.ndarray,
    weight: float,
    bound: float,
    result: np.ndarray,
) -> None:
    for row in range(len(values)):
        if is_old[row]:
            continue
        for column in range(values.shape[1]):
            value = values[row, column]
            reach = max(bound, abs(value))
            before = 0.0 if row == 0 or starts[row] else result[row - 1, column]
            before = min(max(before, -reach), reach)
            result[row, column] = before + weight * (value - before)


def local_level(
    values: np.ndarray, starts: np.ndarray, weight: float, past: FilterState = NO_STATE
) -> np.ndarray:
    """The exponentially weighted mean of the earlier rows of the stretch alone."""
    mass = ewma_filter(np.ones((len(values), 1)), starts, weight, past=past["mass"])
    return lag_rows(ewma_filter(values, starts, weight, past=past) / mass, starts, 1)


def alarm_levels(
    scores: np.ndarray,
    starts: np.ndarray,
    persistence: int,
    hysteresis: float,
    past: FilterState = NO_STATE,
) -> np.ndarray:
    """Per row, and per column if there are any, the highest limit at which it is in alarm.

    An alarm opens once ``persistence`` scores in a row pass the limit, and closes when a score
    falls ``hysteresis`` of the limit below it. Since a row is in alarm exactly where its level
    passes the limit, a quantile of the levels sets the share of time in alarm.
    """
    opening = scores
    for lag in range(1, persistence):
        opening = np.minimum(opening, lag_rows(scores, starts, lag))
    levels, is_early = opening.copy(), positions_in_run(starts) < persistence - 1
    levels[is_early] = np.minimum(levels[is_early], 0.0)
    is_set = read_only(starts | past.is_old(len(starts)), np.bool_)
    shape = (len(scores), int(np.prod(scores.shape[1:])))
    closing = read_only(scores / (1 - hysteresis), np.float64)
    _latch(past.recall(levels).reshape(shape), closing.reshape(shape), is_set)
    return past.keep(levels)


@kernel
def _latch(levels: np.ndarray, closing: np.ndarray, starts: np.ndarray) -> None:
    for row in range(1, len(levels)):
        for k in range(levels.shape[1] * (not starts[row])):
            levels[row, k] = max(levels[row, k], min(levels[row - 1, k], closing[row, k]))


def autocorrelation_time(values: np.ndarray) -> np.ndarray:
    """Per column, the number of rows that are equivalent to one independent row."""
    centred = values - values.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * len(values), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: len(values)]
    # Summed only while positive: beyond that it is noise.
    kept = covariance * np.minimum.accumulate(covariance > 0, axis=0)
    return np.maximum(2 * kept.sum(axis=0) / np.maximum(covariance[0], 1e-300) - 1, 1.0)
