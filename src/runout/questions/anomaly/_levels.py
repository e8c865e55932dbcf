"""The normal levels of a live stream's sensors: their bands, and a machine's new normal."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from runout.monitoring.checks import MISSING, STUCK
from runout.monitoring.ensemble import EnsembleRun
from runout.monitoring.monitor import Monitor, MonitorRun
from runout.monitoring.preprocessors import RowPreprocessor
from runout.monitoring.sensor_data import SensorData
from runout.pipeline.new_normal import NewNormal
from runout.series.filter_state import NO_STATE

_USUAL = 3.0  # standard deviations: the band of a model that has no expected values


class ShiftedRun:
    """A monitor's run on a batch, less the shifts of the machines that have a new normal."""

    def __init__(self, monitor: Monitor, data: SensorData, normals: Mapping[str, NewNormal]):
        self._values, self._is_new = data.values, ~data.memory.is_old(len(data))
        self._normals = [
            (normals[name], data.machines == code)
            for code, name in enumerate(data.machine_names)
            if name in normals
        ]
        self.shifts, self.is_unjudged = np.zeros(data.values.shape), np.zeros(len(data), bool)
        if self._normals:
            alone = replace(data, memory=NO_STATE, starts=np.ones(len(data), bool))
            self._modes = replace(monitor.modes, longest_change=0).of(alone)
            self._terms = _terms_of(monitor, data.values)
            constants = np.array([e.checks.constant for e in monitor.ensembles])[
                self._modes.clip(0)
            ]
            for normal, own in self._normals:
                self.shifts[own] = normal.shifts(self._modes[own], self._terms[own])
                self.is_unjudged[own] = normal.is_unjudged(self._modes[own], self._terms[own])
            values = data.values - self.shifts
            is_rounding = np.abs(values - constants) <= 1e-9 * np.abs(self.shifts)
            data = replace(data, values=np.where(is_rounding, constants, values))
        self.run = MonitorRun(monitor, data)
        self._is_broken = np.isin(self.run.output.kind, (STUCK, MISSING))
        self.is_unjudged &= ~self._is_broken

    @cached_property
    def _levels(self) -> np.ndarray:
        """(Centre, standard deviation) x rows x sensors."""
        levels = np.full((2, *self._values.shape), np.nan)
        for inside, run in self.run.runs:
            levels[:, inside] = _levels_of(run)
        return levels

    def curves(self) -> dict[str, np.ndarray]:
        """By sensor, new rows x (the reading, and the low and high end of its band)."""
        expected, band = self.run.bands
        if not self.run.monitor.has_behaviour:
            expected, band = self._levels[0], _USUAL * self._levels[1]
        expected = np.where(self.is_unjudged[:, None], np.nan, expected + self.shifts)
        whole = np.stack([self._values, expected - band, expected + band], axis=2)[self._is_new]
        return dict(zip(self.run.data.names, whole.transpose(1, 0, 2), strict=True))

    def learn(self) -> None:
        """Readings in alarm do not count, so a fault that begins meanwhile is not learned."""
        if not any(normal.is_learning for normal, _ in self._normals):
            return
        score = self.run.output.score
        counts = np.where(self.is_unjudged, ~np.isnan(score), score <= 1)
        counts &= self.run.modes == self._modes
        deviations = np.where(counts[:, None], self._values - self._levels[0], np.nan)
        for normal, own in self._normals:
            rows = own & self._is_new
            normal.learn(self._modes[rows], self._terms[rows], deviations[rows])


def normal_shape(monitor: Monitor, sensors: int) -> tuple[int, int, int]:
    return len(monitor.ensembles), sensors, _terms_of(monitor, np.zeros((1, sensors))).shape[1]


def _terms_of(monitor: Monitor, values: np.ndarray) -> np.ndarray:
    """A shift may follow each setting, along a line that bends in the middle of its range."""
    settings = values[:, :0]
    if seen := monitor.modes.conditions:
        settings = np.nan_to_num(4 * (values[:, seen.columns] - seen.bounds.mean(0)) / seen.spans)
    return np.column_stack([np.ones(len(values)), settings, np.abs(settings)])


def _levels_of(run: EnsembleRun) -> np.ndarray:
    """The machine's mean in training or, where there are settings, what those foretell."""
    ensemble, behaviour = run.ensemble, run.ensemble.behaviour
    levels = np.full((2, *run.data.values.shape), np.nan)
    levels[0], levels[1] = ensemble.checks.constant, 0.0
    if behaviour and run.deviations:
        levels[0][:, behaviour.watched] = run.deviations.wide[:, ~behaviour.is_setting]
        if behaviour.is_setting.any():
            return levels
    if stream := ensemble.stream_preprocessor:
        levels[:, :, stream.live] = stream.baselines.levels(run.data, stream.live)[:2]
    elif isinstance(rows := ensemble.preprocessor, RowPreprocessor):
        levels[:, :, rows.live] = np.array([rows.centre, rows.scale])[:, None]
    return levels
