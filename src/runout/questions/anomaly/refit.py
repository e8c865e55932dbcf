"""Refitting a monitor: false alarms on the latest normal rows, and faults that must be caught.

The study's own held-out scores set its limit, so they cannot test it. A second monitor therefore
learns without the latest rows. Faults are planted in those, since a blind monitor has no false
alarms either.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from runout.data.errors import InputError, listed
from runout.data.formatting import counted
from runout.monitoring.monitor import Monitor, MonitorRun
from runout.monitoring.sensor_data import SensorData
from runout.pipeline.model import Model
from runout.pipeline.refit.hook import NothingToCompare, Refit
from runout.pipeline.refit.losses import PairedLosses
from runout.pipeline.refit.record import RowKeys, digests
from runout.questions.anomaly._events import episodes
from runout.questions.anomaly._failures import near_failures
from runout.questions.anomaly._learning import MonitorLearner
from runout.questions.anomaly._performance import clusters

_HELD_OUT = 1 / 3  # of each machine's rows that are new to the old model
_WARM_UP = 500  # readings
_LENGTH, _EVERY = 20, 60  # readings of a planted fault, and from one to the next
_TRIALS, _MOST_ROUNDS = 8, 12  # per sensor
_BANDS, _DEVIATIONS = 3.0, 6.0  # the size of a planted shift; the latter where there is no band


class AnomalyRefit(Refit):
    not_repeated = ("split", "check")

    def learned(self) -> RowKeys:
        return _keys(self.data.given.only(self.data.learning))

    def compare(self, old: Model) -> PairedLosses:
        before: Any = old.state
        dataset, data, analysis = self.data, self.data.given, self.evaluation.analysis
        with self.selecting(old):
            theirs = before._read(self.inputs_of(old))
        if theirs.shape != data.shape or not np.array_equal(theirs.rows, data.rows):
            raise InputError("The old model reads these inputs in another shape. Check them.")
        is_normal = dataset.learning & (data.labels != 1) & ~near_failures(data, dataset.horizon)
        if analysis.tuned.was_searched:
            is_normal[dataset.fitted] &= ~analysis.tuned.found
        held = _latest(data, self.fresh(old, _keys(theirs), is_normal, data.noun))
        rival = MonitorLearner(self.spec, dataset).fit(np.flatnonzero(dataset.fitted & ~held))
        near = maximum_filter1d(held, 2 * _WARM_UP * data.is_stream + 1)
        pairs = (before.monitor, theirs.only(near)), (rival.learned.monitor, data.only(near))
        false = np.array([_alarms(*pair)[held[near]] for pair in pairs])
        caught, sensors = _planted(pairs, held[near], _sizes(old, *pairs[0], held[near]))
        # The monitor to be saved has learned none of the known faults, and must see them.
        spans = zip(*episodes(data, data.labels == 1), strict=True)
        faults = [*dataset.faults, *(np.arange(first, last + 1) for first, last in spans)]
        seen = (
            [_alarms(before.monitor, theirs), _alarms(self.evaluation.model.monitor, data)]
            if faults
            else []
        )
        known = np.array(
            [[alarm[rows].any() for rows in faults] for alarm in seen] or [[], []], bool
        )
        figures = {
            "false_alarm_rate": false,
            "planted_faults_caught": caught,
            "true_faults_caught": known,
        }
        doubt = _blind_spots(caught, sensors, known)
        if not (missed := ~caught if caught.size else ~known).size:
            raise NothingToCompare(
                "A monitor that is blind would win on normal data alone, and no faults can be "
                "planted in these inputs. Give more readings, or some that are labelled abnormal."
            )
        count, groups = false.shape[1] + missed.shape[1], clusters(data.only(held))
        was, new = np.hstack([own * count / (2 * own.shape[1]) for own in (false, missed)])
        return PairedLosses(
            "mean of false alarm and miss rates",
            "trial",
            was,
            new,
            {"never or always alarming": np.full(count, 0.5)},
            np.r_[groups, groups.max() + 1 + np.arange(missed.shape[1])],
            doubt,
            margin=self.spec.rate / 2,  # two sound monitors differ by as much
            figures={k: (own[0].mean(), own[1].mean()) for k, own in figures.items() if own.size},
        )


def _keys(data: SensorData) -> RowKeys:
    time = data.roles.get_column("time", default=None)
    ids = data.keys.get_columns()[: data.keys.width - (time is not None)]
    # A stream's ids name machines, which matters only beside a time; other ids, only without one.
    names = digests(ids) if data.is_stream == (time is not None) else None
    lots = digests([data.roles["group"]]) if "group" in data.roles and not data.is_stream else None
    return RowKeys(time, names, lots, data.sample)


def _latest(data: SensorData, rows: np.ndarray) -> np.ndarray:
    """A mask of the last of these rows of each machine, with whole lots."""
    ranks, sizes = data.take(rows).time_ranks
    is_late = ranks >= (1 - _HELD_OUT) * sizes
    if not data.is_stream:
        lots = clusters(data)[rows]
        is_late = np.isin(lots, lots[is_late])
    return np.isin(np.arange(len(data)), rows[is_late])


def _alarms(monitor: Monitor, data: SensorData) -> np.ndarray:
    return np.concatenate(
        [MonitorRun(monitor, data.only(p)).output.score > 1 for p in data.pieces()]
    )


def _sizes(old: Model, monitor: Monitor, data: SensorData, held: np.ndarray) -> dict[str, float]:
    """By sensor, a shift that the old model was made to catch, whatever the new data's spread."""
    if data.shape not in ("stream", "rows") or not (reference := old.drift_reference):
        return {}
    spreads = (reference.deciles[-1] - reference.deciles[0]) / 2.56
    usual = dict(zip(reference.names, _DEVIATIONS * spreads, strict=True))
    sizes = np.array([usual.get(name, 0.0) for name in data.names])
    if monitor.has_behaviour:
        bands = np.ma.masked_invalid(MonitorRun(monitor, data).bands[1][held])
        bands = _BANDS * np.ma.median(np.ma.masked_equal(bands, 0), axis=0).filled(0)
        sizes = bands if bands.any() else sizes
    return {name: size for name, size in zip(data.names, sizes, strict=True) if size > 0}


def _planted(
    pairs: Any, held: np.ndarray, sizes: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Models x trials, whether each planted shift was caught; and the sensor of each trial."""
    data = pairs[0][1]
    length, every = (_LENGTH, _EVERY) if data.is_stream else (1, 1)
    rows = np.flatnonzero(held)
    trials = rows[np.arange(0, len(rows) - length + 1, every)[:, None] + np.arange(length)]
    trials = trials[data.machines[trials[:, 0]] == data.machines[trials[:, -1]]]
    if not (len(trials) and sizes):
        return np.zeros((2, 0), bool), np.zeros(0, str)
    rounds = min(-(-_TRIALS * len(sizes) // len(trials)), _MOST_ROUNDS)
    rng, caught = np.random.default_rng(0), list[list[np.ndarray]]()
    sensors = rng.permutation(np.resize(list(sizes), rounds * len(trials))).reshape(rounds, -1)
    for names in sensors:
        signs = rng.choice([-1, 1], len(trials))
        caught.append([])
        for monitor, own in pairs:
            values = own.values.copy()
            for name in sizes.keys() & own.names:
                shifts = signs[names == name, None] * sizes[name]
                values[trials[names == name], own.names.index(name)] += shifts
            caught[-1].append(
                _alarms(monitor, replace(own, values=values))[trials].mean(axis=1) > 0.25
            )
    return np.hstack(caught), sensors.ravel()


def _blind_spots(caught: np.ndarray, sensors: np.ndarray, known: np.ndarray) -> str:
    if lost := int((known[0] & ~known[1]).sum()):
        return f"the new one misses {counted(lost, 'true fault')} that the old one catches"
    counts = {str(name): caught[:, sensors == name].sum(axis=1) for name in np.unique(sensors)}
    if blind := [name for name, (old, new) in counts.items() if old >= 3 and 2 * new < old]:
        return f"the new one misses shifts in {listed(blind)} that the old one was made to catch"
    return ""


REFIT = AnomalyRefit
