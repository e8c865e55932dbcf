"""Offline detection of change points: rows at which the level of some sensor steps."""

from dataclasses import dataclass

import numpy as np

from runout.series.monitoring import positions_in_run

_WINDOWS = (10, 40, 160, 640)
_WINDOWS_TO_LEARN_FROM = 8
_SIGMAS = 6.0


@dataclass(frozen=True)
class ChangePoint:
    row: int  # the first at the new level
    column: int
    window: int  # the rows on either side that show it
    strength: float  # in standard deviations of such steps in the normal rows


def _steps(values: np.ndarray, starts: np.ndarray, window: int) -> tuple[np.ndarray, ...]:
    """Rows with a whole window on both sides; there, the step in the mean and the scatter."""
    rows = np.flatnonzero(positions_in_run(starts) >= 2 * window - 1) - window + 1
    sums, squares = (np.cumsum(np.vstack([0 * v[:1], v]), axis=0) for v in (values, values**2))
    before = (sums[rows] - sums[rows - window]) / window
    after = (sums[rows + window] - sums[rows]) / window
    power = (squares[rows + window] - squares[rows - window]) / (2 * window)
    return rows, after - before, np.sqrt(np.maximum(power - (before**2 + after**2) / 2, 0))


def change_points(
    values: np.ndarray, starts: np.ndarray, normal: np.ndarray, normal_starts: np.ndarray
) -> list[ChangePoint]:
    """Compare the means of neighbouring windows of several lengths, the shortest first.

    The ``normal`` rows show how large such steps get by chance, whatever the autocorrelation.
    Steps count for less where the scatter has grown, so neither noise nor a ramp gives a staircase.
    """
    changes: list[ChangePoint] = []
    taken = np.zeros(len(values), dtype=bool)
    for window in _WINDOWS:
        known, usual_steps, usual_scatter = _steps(normal, normal_starts, window)
        rows, steps, scatter = _steps(values, starts, window)
        if len(known) < _WINDOWS_TO_LEARN_FROM * window or not len(rows):
            break
        chance = np.maximum(
            np.quantile(np.abs(usual_steps), 0.9, axis=0) / 1.645, 0.3 / window**0.5
        )
        grown = np.maximum(scatter / np.maximum(usual_scatter.mean(axis=0), 0.1), 1)
        strengths = np.abs(steps) / (chance * grown)
        strongest = strengths.max(axis=1)
        candidates = np.flatnonzero(strongest > _SIGMAS)
        for at in candidates[np.argsort(-strongest[candidates], kind="stable")]:
            row = int(rows[at])
            if not taken[row - window : row + window].any():
                taken[row] = True
                column = int(strengths[at].argmax())
                changes.append(ChangePoint(row, column, window, float(strongest[at])))
    return sorted(changes, key=lambda change: change.row)
