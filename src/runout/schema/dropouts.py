"""Whether a sensor's zeros, or another far value that recurs, are dropouts or a real state."""

from collections.abc import Sequence

import numpy as np
import polars as pl

_FAR = 3  # times the usual step between readings
_FAR_IF_WHOLE = 10  # likewise for whole numbers, since a small count may well be zero
_FEWEST_LEVELS = 10  # with fewer, a number is a flag or a set point
_FEWEST_ADJACENT = 4  # whole numbers in a row, as from a coarse sensor
_APART, _TIMES = 10, 3  # times the span of the middle 80% of the readings, and times their size
_FEWEST_REPEATS = 3
_CONVERTER_ENDS = (1023, 4095, 8191)  # of 10, 12 and 13 bits, which need not recur
_FEWEST_READINGS = 20
_RARE = 0.12  # below one day in seven
_STRAY = 0.03
_LASTING = 3  # readings
_RECURRING = 4  # runs
_FEWEST_ALIKE = 3  # rows that share a label
_MOST = 0.8
_SAMPLE = 20_000
_ROWS_COMPARED = 500


def is_continuous(values: np.ndarray) -> bool:
    """Whether these known values are measured, and not counts, flags or set points."""
    return bool((values % 1).any()) and len(np.unique(values)) >= _FEWEST_LEVELS


def _is_measured(values: np.ndarray) -> bool:
    """Whether these known values, whole or not, vary as a measurement does."""
    levels = np.unique(values)
    return len(values) >= _FEWEST_READINGS and bool(
        len(levels) >= _FEWEST_LEVELS or np.sum(np.diff(levels) == 1) >= _FEWEST_ADJACENT - 1
    )


def lone_values(values: np.ndarray) -> list[float]:
    """The whole numbers that recur far from all readings, with no other value on the way there.

    A real excursion does not come back to the last digit. A sensor that saturates also reads
    values short of its end.
    """
    sample = np.sort(thinned(values))
    if not len(sample := sample[~np.isnan(sample)]):
        return []
    low, high = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    middle, reach = (low + high) / 2, _APART * (high - low)
    far, counts = np.unique(values[np.abs(values - middle) > reach], return_counts=True)
    is_odd = (np.abs(far) > _TIMES * max(-low, high)) | (far * middle < 0)
    lone = far[
        np.isin(far, _CONVERTER_ENDS) | (is_odd & (far % 1 == 0) & (counts >= _FEWEST_REPEATS))
    ]
    if not len(lone) or not reach or not _is_measured(sample[np.abs(sample - middle) <= reach]):
        return []
    rest = values[~np.isin(values, [0, *lone])] - middle
    return [each for each in lone.tolist() if np.nanmax(rest / (each - middle), initial=0) < 1 / 3]


def thinned(values: np.ndarray, most: int = _SAMPLE) -> np.ndarray:
    """At most so many values, evenly spread. An odd step seldom keeps time with a cycle."""
    return values[:: -(-len(values) // most) | 1]


def drops_out(
    values: np.ndarray,
    others: Sequence[np.ndarray] = (),
    labels: Sequence[pl.Series] = (),
    offsets: np.ndarray | None = None,
    *,
    may_rest: bool = False,
) -> bool:
    """Whether the zeros are a spike far from all readings, which nothing else accounts for.

    ``others`` and ``labels`` are the other columns of the same rows. ``offsets`` cut the rows into
    traces or machines. Of a quantity that ``may_rest``, even one lasting run of zeros is real.
    """
    if not (values == 0).any():
        return False
    known = ~np.isnan(values)
    sample = thinned(values[known & (values != 0)])
    if not _is_measured(sample):
        return False
    is_whole = not (sample % 1).any()
    rows = np.flatnonzero(known)
    level = values[rows] * np.sign(np.median(sample))
    zero = level == 0
    readings, sample = level[~zero], np.sort(sample * np.sign(np.median(sample)))
    steps = thinned(np.abs(np.diff(readings)))
    step = float(np.median(steps[steps > 0])) if steps.any() else np.inf
    least = sample[len(sample) // 100]
    if zero.mean() <= _STRAY:  # steps between operating modes say little about the lowest mode
        step = min(step, (sample[len(sample) // 4] - least) / 1.65 or step)
    if least <= (_FAR_IF_WHOLE if is_whole else _FAR) * step:
        return False

    starts, ends = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2).T
    padded = np.r_[np.inf, level, np.inf]
    is_sudden = np.minimum(padded[starts], padded[ends + 1]) > _FAR * step
    if offsets is not None:  # a trace may begin or end at rest
        edges = np.searchsorted(rows, offsets)
        is_sudden &= np.searchsorted(edges, starts) == np.searchsorted(edges, ends, "right")
    lasts = np.median(ends - starts) >= _LASTING
    if is_sudden.mean() <= 0.5 or (lasts and (may_rest or len(starts) >= _RECURRING)):
        return False
    if zero.mean() > _RARE and (lasts or not _flickers(starts, step, sample)):
        return False
    is_glitch = bool(not lasts and zero.mean() <= _RARE)
    if others and _is_machine_state(others, rows[zero], rows[~zero], is_glitch):
        return False
    return not any(goes_with(label, rows[starts]) for label in labels)


def _flickers(starts: np.ndarray, step: float, ordered: np.ndarray) -> bool:
    """Whether zeros come on no schedule, and the readings go on from where they left off."""
    gaps = np.diff(starts)
    is_regular = len(gaps) < _RECURRING or np.bincount(gaps).max() > _MOST * len(gaps)
    spread = (ordered[-1 - len(ordered) // 10] - ordered[len(ordered) // 10]) / 2.56
    return not is_regular and step < 0.7 * spread  # for independent rows the two are about equal


def _is_machine_state(
    others: Sequence[np.ndarray], zeros: np.ndarray, rest: np.ndarray, is_glitch: bool
) -> bool:
    """Whether other columns are zero just in these rows, or far from their usual values."""
    there, usual = (
        np.array([other[rows] for other in others])
        for rows in (thinned(zeros, _ROWS_COMPARED), thinned(rest, _ROWS_COMPARED))
    )
    along = ((there == 0).mean(axis=1) > _MOST) & ((usual == 0).mean(axis=1) < 1 - _MOST)
    last = (~np.isnan(usual)).sum(axis=1, keepdims=True) - 1
    ends = np.take_along_axis(np.sort(usual), np.c_[last // 50, last - last // 50], axis=1)
    low, high = ends[:, :1], ends[:, 1:]
    is_far = (np.abs(there - (low + high) / 2) > 0.75 * (high - low)) & (there != 0)
    apart = (is_far.mean(axis=1) > _MOST) & (len(zeros) > 1)
    if not along.any():
        return bool(apart.any())
    is_switched_off = (along & (high[:, 0] == 1) & np.isin(low[:, 0], (0, 1))).any()
    # A logger may lose a few channels at once, but seldom and only for a moment.
    return bool(is_switched_off or not is_glitch or (along | apart).mean() >= 0.5)


def goes_with(label: pl.Series, rows: np.ndarray) -> bool:
    """Whether nearly all these rows share a label, such as a tool or a failure, beyond chance."""
    there = label.gather(rows).drop_nulls()
    if len(there) < _FEWEST_ALIKE:
        return False
    commonest = there.mode().sort()[0]
    hits, share = (there == commonest).sum(), (label == commonest).sum() / label.count()
    return bool(hits > _MOST * len(rows) and share < 0.5 and share**hits < 1e-4)
