"""Alarms of single sensors: a constant one that moves, a live one that sticks or goes missing."""

from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import lag_rows, run_lengths

KINDS = ("abnormal", "drift", "moved", "stuck", "missing", "new mode")
ABNORMAL, DRIFT, MOVED, STUCK, MISSING, NEW_MODE = range(len(KINDS))

_TIMES_THE_LONGEST = 4
_SHORTEST_STICKING = 9  # repeats that pass, however lively the sensor
_SHORTEST_GAP = 2
_RESTING_SHARE = 0.1  # a sensor that has rested for this much of the data may rest for ever


@saved("anomaly.sensor_checks")
@dataclass(frozen=True)
class SensorChecks:
    """Per sensor."""

    constant: np.ndarray  # its value; NaN if it is live
    most_flat: np.ndarray  # rows in a row; infinite where there is no limit
    most_missing: np.ndarray

    @classmethod
    def learn(cls, data: SensorData, normal: np.ndarray) -> "SensorChecks":
        low = np.fmin.reduce(data.values[normal], axis=0)
        high = np.fmax.reduce(_highs(data)[normal], axis=0)
        flat, missing = (runs[normal].max(axis=0) for runs in _runs(data))
        if data.is_stream:
            most_flat = np.maximum(_TIMES_THE_LONGEST * flat, _SHORTEST_STICKING) * 1.0
            most_flat[flat > _RESTING_SHARE * normal.sum() / len(data.firsts)] = np.inf
            most_missing = np.maximum(_TIMES_THE_LONGEST * missing, _SHORTEST_GAP) * 1.0
        else:
            most_flat, most_missing = (np.where(seen, np.inf, 0.0) for seen in (flat, missing))
        most_missing[np.isnan(low)] = np.inf
        is_constant = high - low <= _rounding(low)
        most_flat[is_constant] = np.inf
        return cls(np.where(is_constant, low, np.nan), most_flat, most_missing)

    def without(self, is_exempt: np.ndarray) -> "SensorChecks":
        """With some sensors that never raise an alarm."""
        return SensorChecks(
            np.where(is_exempt, np.nan, self.constant),
            np.where(is_exempt, np.inf, self.most_flat),
            np.where(is_exempt, np.inf, self.most_missing),
        )

    def faults(
        self, data: SensorData, slack: np.ndarray | float = 0.0, may_rest: np.ndarray | bool = False
    ) -> np.ndarray:
        """Rows x sensors: the kind of each sensor's own alarm, or zero.

        A constant may move by ``slack``, and the cells under ``may_rest`` are not stuck.
        """
        faults = np.zeros(data.values.shape, np.int8)
        if not np.isnan(self.constant).all():
            for values in (data.values, _highs(data)):
                faults[np.abs(values - self.constant) > _rounding(self.constant) + slack] = MOVED
        flat, missing = _runs(data)
        faults[(flat > self.most_flat) & np.logical_not(may_rest)] = STUCK
        faults[missing > self.most_missing] = MISSING
        return faults


def _rounding(values: np.ndarray) -> np.ndarray:
    """What writing a number in another format may change."""
    return 1e-12 * np.abs(values)


def _highs(data: SensorData) -> np.ndarray:
    traced = data.highs.shape[1]
    return np.hstack([data.values[:, :-traced], data.highs]) if traced else data.values


def _runs(data: SensorData) -> tuple[np.ndarray, np.ndarray]:
    """For how many rows each sensor has been flat, and missing."""
    if data.is_stream:
        flat = (data.values == lag_rows(data.values, data.starts, 1)) & ~data.starts[:, None]
    else:
        flat = data.values == _highs(data)
        flat[:, : len(data.names) - data.highs.shape[1]] = False
    return (
        run_lengths(flat, data.starts, data.memory["flat"]),
        run_lengths(np.isnan(data.values), data.starts, data.memory["missing"]),
    )
