"""The smallest lasting shift that each sensor would show, found by planting it in held-out rows.

Every trial is a copy of a stretch of normal readings. Like a live stream, it begins with a few
old rows that carry the state of all filters, so thousands of trials are scored as one batch.
"""

from dataclasses import dataclass, replace

import numpy as np

from runout.data.parallel import parallel_map
from runout.monitoring.behaviour_limits import quantiles
from runout.monitoring.ensemble import DetectorEnsemble, EnsembleRun
from runout.monitoring.fitting import ModeFit
from runout.monitoring.preprocessors import WINDOW
from runout.monitoring.sensor_data import SensorData
from runout.series.filter_state import FilterState

_LENGTHS = (20, 100)  # readings that a shift lasts, at least and at most
_STRETCHES = (3, 7)
_CELLS = 4_000_000  # in all trials of one size
_WARM_UP, _OLD = 500, 8  # rows
_HALVINGS = 6
_SMALLEST, _LARGEST = 1 / 32, 8  # times the sensor's own limit


@dataclass(frozen=True)
class Sensitivity:
    """A shift is caught if the alarm is on for over half of it. Medians over the stretches."""

    columns: np.ndarray
    shifts: np.ndarray  # (fall, rise) x columns; infinite where none was caught
    delays: np.ndarray  # per column, readings until a rise or fall of that size is in alarm
    spans: np.ndarray  # of the normal readings
    length: int

    @property
    def is_unwatched(self) -> np.ndarray:
        """Only a shift beyond the whole normal range would be caught."""
        return self.shifts.min(axis=0) > self.spans


def measure_sensitivity(fit: ModeFit) -> Sensitivity | None:
    """None without a stretch of normal rows that is long enough."""
    if not (fit.behaviour and fit.data.is_stream):
        return None
    columns, data = fit.behaviour.model.watched, fit.data
    rows = _CELLS // (2 * max(len(columns), 1) * len(data.names))
    length = int(np.clip(min(rows // _STRETCHES[0], np.bincount(fit.folds).max() // 2), *_LENGTHS))
    length = max(min(length, len(data) // len(data.firsts) // 12), _LENGTHS[0])
    ends = _stretch_ends(fit, length, int(np.clip(rows // length, *_STRETCHES)))
    if not (len(ends) and len(columns)):
        return None
    trials = np.array(parallel_map(lambda end: _Trials(fit, end, length).smallest(), ends.tolist()))
    shifts = quantiles(trials[:, 0], 0.5)[0]
    delays = quantiles(trials[:, 1].reshape(-1, len(columns)), 0.5)[0]
    low, high = quantiles(data.values[np.ix_(fit.normal, columns)], 0.001, 0.999)
    return Sensitivity(columns, shifts, delays, high - low, length)


def _stretch_ends(fit: ModeFit, length: int, count: int) -> np.ndarray:
    """The last rows of stretches of one fold and campaign without an alarm, evenly spread."""
    campaigns = fit.data.campaigns[0]
    is_break = (fit.scores > 1) | ~(fit.normal | np.isnan(fit.raw).any(axis=1))
    is_break |= (np.diff(campaigns, prepend=-1) != 0) | (np.diff(fit.folds, prepend=-1) != 0)
    index = np.arange(len(is_break))
    age = index - np.maximum.accumulate(np.where(is_break, index, 0))
    ends = np.flatnonzero((age >= length) & (index >= length + _OLD) & fit.normal)
    places = ((np.arange(count) + 0.5) * len(ends) / count).astype(int)
    return np.unique(ends[places]) if len(ends) else ends


class _Trials:
    """One stretch, with a copy for a fall and for a rise of each sensor."""

    def __init__(self, fit: ModeFit, end: int, length: int) -> None:
        assert fit.behaviour
        self.ensemble: DetectorEnsemble = fit.without_fold(int(fit.folds[end]))
        self.columns, self.length = fit.behaviour.model.watched, length
        start, old = (
            end + 1 - length,
            _OLD + self.ensemble.scaler.persistence + WINDOW * fit.has_network,
        )
        before = np.arange(max(start - _WARM_UP, 0), start)
        memory = FilterState.of(np.zeros(len(before), dtype=bool), {})
        EnsembleRun(self.ensemble, replace(fit.data.take(before), memory=memory)).predict()
        self.old, copies = min(old, len(before)), 2 * len(self.columns)
        notes = memory.notes_on(before >= start - self.old)
        self.notes = {key: np.tile(own, (copies, 1)) for key, own in notes.items()}
        rows = np.arange(start - self.old, end + 1)
        self.data: SensorData = fit.data.take(np.tile(rows, copies))
        self.is_old = np.tile(rows < start, copies)
        model = fit.behaviour.model
        bands = np.median(fit.behaviour.held_out.band[start : end + 1], axis=0)
        self.scale = np.tile(np.minimum(bands, 10 * model.basis.scale)[~model.is_setting], 2)

    def smallest(self) -> np.ndarray:
        """(Shift, delay) x (fall, rise) x columns, by halving the range of each shift."""
        low, high = _SMALLEST * self.scale, _LARGEST * self.scale
        delays = np.full(len(low), np.nan)
        for _ in range(_HALVINGS):
            sizes = np.sqrt(low * high)
            is_caught, own = self._caught(sizes)
            low, high = np.where(is_caught, low, sizes), np.where(is_caught, sizes, high)
            delays = np.where(is_caught, own, delays)
        return np.array([np.where(np.isnan(delays), np.inf, high), delays]).reshape(2, 2, -1)

    def _caught(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.data.values.reshape(len(sizes), -1, len(self.data.names)).copy()
        signs = np.repeat([-1, 1], len(self.columns))
        values[np.arange(len(sizes)), self.old :, np.tile(self.columns, 2)] += (signs * sizes)[
            :, None
        ]
        memory = FilterState.of(self.is_old, self.notes)
        data = replace(self.data, values=values.reshape(self.data.values.shape), memory=memory)
        score = EnsembleRun(self.ensemble, data).predict()[0].reshape(len(sizes), -1)[:, self.old :]
        alarm = score > 1
        return 2 * alarm.sum(axis=1) > np.sum(~np.isnan(score), axis=1), alarm.argmax(axis=1) + 1
