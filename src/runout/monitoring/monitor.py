"""The ensembles of all operating modes, and their scores, blame and expected values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from runout.data.tags import saved
from runout.monitoring.checks import NEW_MODE
from runout.monitoring.ensemble import OWN_ALARM, DetectorEnsemble, EnsembleRun
from runout.monitoring.members import Detectors
from runout.monitoring.modes import UNKNOWN, OperatingModes
from runout.monitoring.sensor_data import SensorData


@dataclass(frozen=True)
class MonitorOutput:
    """Per row. A score is NaN with too little history, a changing mode or unseen settings."""

    score: np.ndarray
    kind: np.ndarray
    mode: np.ndarray


@dataclass(frozen=True)
class Blame:
    """Some rows x sources."""

    sources: tuple[str, ...]
    shares: np.ndarray
    stretches: np.ndarray  # of a trace, a SourceRegion; else None
    faults: np.ndarray  # the kind of a sensor's own alarm
    expected: np.ndarray  # NaN where there is no normal-behaviour model

    def only(self, rows: np.ndarray) -> "Blame":
        return Blame(self.sources, *(getattr(self, each.name)[rows] for each in fields(self)[1:]))

    @classmethod
    def joined(cls, parts: Sequence["Blame"]) -> "Blame":
        names = [each.name for each in fields(cls)[1:]]
        return cls(parts[0].sources, *(np.vstack([getattr(p, n) for p in parts]) for n in names))


@saved("anomaly.monitor")
@dataclass(frozen=True)
class Monitor:
    modes: OperatingModes
    ensembles: tuple[DetectorEnsemble, ...]

    @property
    def members(self) -> Detectors:
        return tuple(member for ensemble in self.ensembles for member in ensemble.members)

    @property
    def has_behaviour(self) -> bool:
        return any(ensemble.behaviour for ensemble in self.ensembles)


class MonitorRun:
    """A monitor on some data. ``runs`` replace those of the modes by held-out ones."""

    def __init__(
        self, monitor: Monitor, data: SensorData, runs: Sequence[EnsembleRun] = ()
    ) -> None:
        self.monitor, self.data, self.modes = monitor, data, monitor.modes.of(data)
        self.runs = [
            (inside, runs[code] if runs else EnsembleRun(ensemble, data.only(inside)))
            for code, ensemble in enumerate(monitor.ensembles)
            if (inside := self.modes == code).any()
        ]

    @cached_property
    def output(self) -> MonitorOutput:
        score = np.where(self.modes == UNKNOWN, OWN_ALARM, np.nan)
        kind = np.where(self.modes == UNKNOWN, NEW_MODE, 0).astype(np.int8)
        for inside, run in self.runs:
            score[inside], kind[inside] = run.predict()
        return MonitorOutput(score, kind, self.modes)

    @cached_property
    def bands(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows x sensors: the expected value, and the limit of a lasting rise above it."""
        expected, band = np.full((2, *self.data.values.shape), np.nan, np.float64)
        for inside, run in self.runs:
            ensemble = run.ensemble
            if ensemble.behaviour and run.deviations:
                expected[inside], band[inside] = ensemble.checks.constant, 0.0
                is_used = ~ensemble.behaviour.is_setting
                cells = np.ix_(inside, ensemble.behaviour.watched)
                expected[cells] = run.deviations.expected[:, is_used]
                factor = ensemble.sensor_limit if ensemble.has_sensor_limits else 1.0
                band[cells] = factor * run.deviations.band[:, is_used]
        return expected, band

    def blame(self, wanted: np.ndarray) -> Blame:
        """The blame of the rows under a mask. A sensor with an alarm of its own comes first."""
        names, count = self.data.names, len(self.data.names)
        preprocessors = [e.preprocessor for e in self.monitor.ensembles if e.preprocessor]
        named = [place.source for each in preprocessors for place in each.places(names)]
        sources = tuple(dict.fromkeys([*names, *named]))
        shape = (int(wanted.sum()), len(sources))
        shares, stretches, faults = np.zeros(shape), np.full(shape, None), np.zeros(shape, np.int8)
        for inside, run in self.runs:
            if len(rows := np.flatnonzero(wanted[inside])):
                at = inside[wanted]
                faults[at, :count] = run.faults[rows]
                for source, (share, stretch) in run.blame(rows).items():
                    shares[at, sources.index(source)] = share
                    stretches[at, sources.index(source)] = stretch
        shares += 9 * (faults > 0)
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
        expected = np.full(shape, np.nan)
        if self.monitor.has_behaviour:
            expected[:, :count] = self.bands[0][wanted]
        return Blame(sources, shares, stretches, faults, expected)
