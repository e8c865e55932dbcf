"""The fitted detectors and limits of every mode, and their scores and blame."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved
from runout.monitoring.checks import DRIFT, NEW_MODE, SensorChecks
from runout.monitoring.members import Detectors
from runout.monitoring.modes import UNKNOWN, OperatingModes
from runout.monitoring.preprocessors import (
    DetectorInputs,
    Preprocessor,
    StreamPreprocessor,
    by_source,
)
from runout.monitoring.sensor_data import SensorData
from runout.series.filter_state import NO_STATE, FilterState
from runout.series.monitoring import alarm_levels

OWN_ALARM = 2.0  # the least score of a row with a sensor's own alarm
_BAND = 3.0  # standard deviations


@saved("anomaly.score_scaler")
@dataclass(frozen=True)
class ScoreScaler:
    """Puts the members' scores on one scale, where 0 is typical and 1 is the limit."""

    typical: np.ndarray
    reach: np.ndarray  # from there to each member's own limit
    limit: float
    persistence: int
    hysteresis: float

    def scaled(self, raw: np.ndarray) -> np.ndarray:
        return (raw - self.typical) / (self.reach * self.limit)

    def score(
        self, raw: np.ndarray, starts: np.ndarray, past: FilterState = NO_STATE
    ) -> np.ndarray:
        return self.latched(np.nan_to_num(self.scaled(raw).max(axis=1)), starts, past)

    def latched(
        self, scores: np.ndarray, starts: np.ndarray, past: FilterState = NO_STATE
    ) -> np.ndarray:
        if starts.all() and not past:
            return scores
        return alarm_levels(scores, starts, self.persistence, self.hysteresis, past)


@saved("anomaly.mode_monitor")
@dataclass(frozen=True)
class DetectorEnsemble:
    """One mode. Where every sensor is constant in it, only the checks remain."""

    checks: SensorChecks
    preprocessor: Preprocessor | None
    members: Detectors
    scaler: ScoreScaler

    @property
    def stream_preprocessor(self) -> StreamPreprocessor | None:
        return self.preprocessor if isinstance(self.preprocessor, StreamPreprocessor) else None

    def raw(self, inputs: DetectorInputs, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([member.score(inputs, rows) for member in self.members])

    def predict(
        self, data: SensorData, raw: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and kind of alarm. ``raw`` replaces the members' own scores."""
        score, kind = np.zeros(len(data)), np.zeros(len(data), np.int8)
        if self.preprocessor:
            inputs = self.preprocessor.transform(data)
            raw = self.raw(inputs, np.arange(len(data))) if raw is None else raw
            raw, past = np.where(inputs.is_ready[:, None], raw, np.nan), data.memory["alarm"]
            score = self.scaler.score(raw, data.starts, past)
            if inputs.drift.size:
                excess = inputs.drift.max(axis=1) * inputs.is_ready
                drift = self.scaler.latched(excess, data.starts, past["drift"])
                kind[(drift > 1) & (score <= 1)] = DRIFT
                score = np.where(drift > 1, np.maximum(score, drift), score)
            score = np.where(inputs.is_ready, score, np.nan)
        own = self.checks.faults(data).max(axis=1)
        return np.where(own, np.fmax(score, OWN_ALARM), score), np.where(own, own, kind)

    def blame(self, data: SensorData, rows: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The members' blame by source; the nearer one is to the alarm, the more weight."""
        if not self.preprocessor:
            return {}
        inputs, places = self.preprocessor.transform(data), self.preprocessor.places(data.names)
        weights = np.maximum(self.scaler.scaled(self.raw(inputs, rows)), 1e-3) ** 2
        total = np.zeros((len(rows), len(places)))
        for member, weight in zip(self.members, weights.T, strict=True):
            # Squared, since a faulty sensor casts some suspicion on all that move with it.
            own = self.preprocessor.by_place(member.view, member.blame(inputs, rows) ** 2)
            total += own * (weight / np.maximum(own.sum(axis=1), 1e-300))[:, None]
        if stream := self.stream_preprocessor:
            for owner, excess in zip(stream.drift.owners, inputs.drift[rows].T, strict=True):
                total[:, owner] += len(self.members) * np.where(excess > 0.8, excess**2, 0)
        return by_source(places, total / total.sum(axis=1, keepdims=True).clip(1e-300))


@dataclass(frozen=True)
class MonitorOutput:
    """Per row. A score is NaN where there is too little history, or the mode is changing."""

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


@saved("anomaly.monitor")
@dataclass(frozen=True)
class Monitor:
    modes: OperatingModes
    ensembles: tuple[DetectorEnsemble, ...]

    @property
    def members(self) -> Detectors:
        return tuple(member for ensemble in self.ensembles for member in ensemble.members)

    def by_mode(
        self, data: SensorData
    ) -> Iterator[tuple[DetectorEnsemble, np.ndarray, SensorData]]:
        """Each mode that occurs, with the mask and the data of its rows."""
        modes = self.modes.of(data)
        for code, ensemble in enumerate(self.ensembles):
            if (inside := modes == code).any():
                yield ensemble, inside, data.only(inside)

    def predict(self, data: SensorData, raws: list[np.ndarray] | None = None) -> MonitorOutput:
        """``raws`` replace the members' scores in each mode by those from held-out fits."""
        modes = self.modes.of(data)
        score = np.where(modes == UNKNOWN, OWN_ALARM, np.nan)
        kind = np.where(modes == UNKNOWN, NEW_MODE, 0).astype(np.int8)
        for index, (ensemble, inside, own) in enumerate(self.by_mode(data)):
            score[inside], kind[inside] = ensemble.predict(own, raws[index] if raws else None)
        return MonitorOutput(score, kind, modes)

    def blame(self, data: SensorData, wanted: np.ndarray) -> Blame:
        """The blame of the rows under a mask. A sensor with an alarm of its own comes first."""
        preprocessors = [each.preprocessor for each in self.ensembles if each.preprocessor]
        named = [place.source for each in preprocessors for place in each.places(data.names)]
        sources = tuple(dict.fromkeys([*data.names, *named]))
        shape = (int(wanted.sum()), len(sources))
        shares, stretches, faults = np.zeros(shape), np.full(shape, None), np.zeros(shape, np.int8)
        for ensemble, inside, own in self.by_mode(data):
            if len(rows := np.flatnonzero(wanted[inside])):
                at = inside[wanted]
                faults[at, : len(data.names)] = ensemble.checks.faults(own)[rows]
                for source, (share, stretch) in ensemble.blame(own, rows).items():
                    shares[at, sources.index(source)] = share
                    stretches[at, sources.index(source)] = stretch
        shares += 9 * (faults > 0)
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
        return Blame(sources, shares, stretches, faults)


@dataclass(frozen=True)
class NormalBands:
    """Of a stream, rows x sensors: the normal level, its scatter and the band round it."""

    centre: np.ndarray
    scale: np.ndarray
    reach: np.ndarray
    starts: np.ndarray  # with every change of mode

    @classmethod
    def of(cls, monitor: Monitor, data: SensorData) -> "NormalBands":
        centre, scale, reach = np.full((3, *data.values.shape), np.nan)
        starts = np.ones(len(data), dtype=bool)
        for ensemble, inside, own in monitor.by_mode(data):
            centre[inside], reach[inside] = ensemble.checks.constant, 0.0
            starts[inside] = own.starts
            if stream := ensemble.stream_preprocessor:
                cells = np.ix_(inside, stream.live)
                centre[cells], scale[cells], _ = stream.baselines.levels(own, stream.live)
                widths = np.full((len(own), len(stream.live)), _BAND)
                drifting = stream.drift.sensors
                widths[:, drifting] = stream.drift.bands(own)[:, : len(drifting)].clip(_BAND)
                reach[cells] = widths * scale[cells]
        return cls(centre, scale, reach, starts)

    def scaled(self, data: SensorData, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        scaled = (data.values[rows] - self.centre[rows]) / self.scale[rows]
        return np.nan_to_num(scaled).clip(-1e4, 1e4)
