"""Runs of equal or blank readings of one sensor. A machine's readings are adjacent, in order."""

import numpy as np

_USUAL = 0.997  # of the readings: longer runs in training were faults themselves
_SHORT = 6  # readings


def count_repeats(
    values: np.ndarray, machines: np.ndarray, rows: np.ndarray, carried: np.ndarray | None = None
) -> np.ndarray:
    """For these readings, how many in a row before each were equal to it, or blank as it is."""

    def is_repeat(now: np.ndarray | slice, before: np.ndarray | slice) -> np.ndarray:
        is_same = (values[now] == values[before]) | (
            np.isnan(values[now]) & np.isnan(values[before])
        )
        return np.asarray(is_same & (machines[now] == machines[before]))

    # Short runs before a few rows are counted without a pass over all readings.
    counts = np.zeros(len(rows), np.int64)
    for _ in range(_SHORT if carried is None and len(rows) < len(values) else 0):
        goes_on = is_repeat(rows - counts, rows - counts - 1) & (rows > counts)
        if not goes_on.any():
            return counts
        counts += goes_on
    goes_on = np.r_[False, is_repeat(slice(1, None), slice(-1))]
    starts = np.flatnonzero(~goes_on if carried is None else ~goes_on | (carried >= 0))
    start = starts[starts.searchsorted(rows, "right") - 1]
    return np.asarray(rows - start + (0 if carried is None else np.maximum(carried[start], 0)))


def usual_runs(values: np.ndarray, machines: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A sensor's readings to learn from, and the most blanks and repeats in a row that pass.

    A run that has not ended may be a fault of today, so the longest few are not learned from.
    A value that most machines never change is a setting, and cannot be stuck.
    """
    repeats = count_repeats(values, machines, np.arange(len(values)))
    lasts = np.flatnonzero(np.diff(machines, append=-1))
    is_whole = repeats[lasts] == np.diff(lasts, prepend=-1) - 1
    is_setting = np.mean(is_whole & ~np.isnan(values[lasts])) > 0.5
    is_kept, longest = np.ones(len(values), bool), np.argsort(-repeats[lasts], kind="stable")
    for last in lasts[longest[: 0 if is_setting else len(lasts) // 5 + 1]]:
        is_kept[last - repeats[last] : last + 1] = repeats[last] in (0, len(values) - 1)
    if is_kept.any():
        values, repeats = values[is_kept], repeats[is_kept]
    is_blank = np.isnan(values)
    blanks, equals = (
        2 * float(np.quantile(run, _USUAL, method="higher")) + 2 if run.any() else 0.0
        for run in ((repeats + 1) * is_blank, repeats * ~is_blank)
    )
    return values, blanks, np.inf if is_setting else max(equals, 3.0)
