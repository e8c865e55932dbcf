"""How finely each sensor is written: in the normal data, and in the latest readings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from runout.data.kernels import copy_into, kernel, read_only
from runout.data.tags import saved
from runout.monitoring.sensor_data import SensorData

# Each step divides the one before. The first stands for a reading that is not rounded.
STEPS = np.array([0.0, *(size * 10.0**power for power in range(-7, 4) for size in (1, 5))])
_FEWEST_LEVELS = 5
_CHANGES = 8  # of a sensor's value, that must all be round before it counts as rounded
_SINGLE_PRECISION = 1.2e-7
_BLUR = 0.25  # of the variance of a sensor's noise


@saved("anomaly.precision")
@dataclass(frozen=True)
class Precision:
    """Per column of the normal data, in its own units."""

    steps: np.ndarray  # between its values
    floors: np.ndarray  # the step or the deadband: no deviation within it is an alarm
    spreads: np.ndarray  # its standard deviation
    is_status: np.ndarray  # 0 or 1. Its step counts as a half, so that a flip is a deviation.
    noise: np.ndarray  # what neither the other columns nor its last reading foretell

    @classmethod
    def learn(cls, data: SensorData, deadbands: Mapping[str, float]) -> Self:
        steps, spreads = np.zeros((2, len(data.names)))
        is_status = np.zeros(len(steps), dtype=bool)
        for k, column in enumerate(data.values.T):
            levels = np.unique(known := column[~np.isnan(column)])
            if len(levels) >= _FEWEST_LEVELS:
                steps[k] = np.quantile(np.diff(levels), 0.1)
            elif len(levels) > 1:
                is_status[k] = set(levels) == {0, 1}
                steps[k] = 0.5 if is_status[k] else min(np.diff(levels).min(), 1.0)
            spreads[k] = known.std() if len(levels) > 1 else np.abs(levels).sum()
        floors = np.maximum(steps, [deadbands.get(name, 0.0) for name in data.names])
        return cls(steps, floors, spreads, is_status, np.full(len(steps), np.inf))

    def with_noise(self, columns: np.ndarray, residuals: np.ndarray) -> Self:
        noise, changes = self.noise.copy(), np.nan_to_num(np.diff(residuals, axis=0))
        noise[columns] = np.maximum(np.quantile(np.abs(changes), 0.8, axis=0) / 1.8, 1e-100)
        return replace(self, noise=noise)

    def coarser_steps(self, data: SensorData) -> np.ndarray:
        """Rows x columns: the step that the machine's latest readings are rounded to, or 0.

        Only steps above those of the normal data count. Until a sensor has changed a few times,
        a round value may be luck or a frozen sensor, so the rest of its row must be as round.
        """
        past = data.memory["rounding"]
        notes = past.recall(np.zeros((len(data) * bool(past), 4, len(self.steps))))
        is_first = np.diff(data.machines, prepend=-1) != 0
        least = np.maximum((1.5 + self.is_status) * self.steps, 1e-4 * self.spreads)
        finest, steps = STEPS.searchsorted(least, "right"), np.zeros(data.values.shape, np.float32)
        marks = (read_only(each, np.bool_) for each in (is_first, past.is_old(len(data))))
        _follow_steps(read_only(data.values, np.float64), *marks, finest, notes, steps)
        past.keep(notes)
        return steps

    def is_blurred(self, steps: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The rows in which rounding adds so much noise that these columns' relations break."""
        added = steps[:, columns] ** 2 / (12 * self.noise[columns] ** 2 + 1e-300)
        return (added.max(axis=1) > _BLUR) | (added.mean(axis=1) > _BLUR / 3)


@kernel
def _roundness(value: float, finest: int) -> int:
    """The place in STEPS of the largest step that divides the value; 0 if none from ``finest``."""
    level = finest
    while level < len(STEPS):
        count = value / STEPS[level]
        if abs(count - np.rint(count)) > min(_SINGLE_PRECISION * abs(count), 0.01):
            break
        level += 1
    return level - 1 if level > finest else 0


@kernel
def _follow_steps(
    values: np.ndarray,
    is_first: np.ndarray,
    is_old: np.ndarray,
    finest: np.ndarray,
    notes: np.ndarray,
    steps: np.ndarray,
) -> None:
    state = np.zeros((4, values.shape[1]))
    # The level in force (-1 before any), that of the run of rounder values, and the run's length.
    last, level, run_level, run = state[0], state[1], state[2], state[3]
    for row in range(len(values)):
        if is_old[row]:
            for part in range(len(state)):
                copy_into(state[part], notes[row, part])
            continue
        if is_first[row]:
            last[:], level[:], run_level[:], run[:] = np.nan, -1, len(STEPS) - 1, 0
        rounded, changed, of_row = 0, 0, len(STEPS) - 1
        for k in range(len(last)):
            value = values[row, k]
            if value != last[k] and value != 0 and not np.isnan(value):
                own, last[k] = _roundness(value, finest[k]), value
                run_level[k], run[k] = min(run_level[k], own), run[k] + 1
                if own <= level[k] or run[k] >= _CHANGES:
                    level[k], run_level[k], run[k] = run_level[k], len(STEPS) - 1, 0
            if not np.isnan(last[k]):
                own = int(level[k] if level[k] >= 0 else run_level[k])
                changed, rounded = changed + 1, rounded + (own > 0)
                of_row = min(of_row, own) if own else of_row
        for k in range(len(last)):
            if level[k] >= 0:
                steps[row, k] = STEPS[int(level[k])]
            elif run[k] > 2:
                steps[row, k] = STEPS[int(run_level[k])]
            elif 2 * rounded > changed > 1 and of_row >= finest[k] and run_level[k]:
                steps[row, k] = STEPS[of_row]
        for part in range(len(state) if len(notes) else 0):
            copy_into(notes[row, part], state[part])
