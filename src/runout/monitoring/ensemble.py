"""What watches one operating mode: each sensor's own limit, the joint detectors and the checks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.tags import saved
from runout.monitoring.behaviour import BehaviourModel, Deviations
from runout.monitoring.checks import DRIFT, SensorChecks
from runout.monitoring.members import Detectors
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
_AT_ONCE = 10.0  # times its limit: such a reading needs no second one
_SHARES_BLAME = 0.8  # of its limit
_SPARSE, _GAPS = 1.4, 3  # so many usual steps, so many times in a row, are another pace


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
    """Where every sensor is constant in the mode, only the checks remain."""

    checks: SensorChecks
    preprocessor: Preprocessor | None
    members: Detectors
    scaler: ScoreScaler
    behaviour: BehaviourModel | None = None
    sensor_limit: float = 0.0  # multiplies the sensors' own limits; 0 if they are unused

    @property
    def stream_preprocessor(self) -> StreamPreprocessor | None:
        return self.preprocessor if isinstance(self.preprocessor, StreamPreprocessor) else None

    @property
    def has_sensor_limits(self) -> bool:
        return self.sensor_limit > 0

    def raw(self, inputs: DetectorInputs, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([member.score(inputs, rows) for member in self.members])

    def joint_data(self, data: SensorData, deviations: Deviations | None) -> SensorData:
        """What the joint detectors see: neither the settings' effect nor one sensor's fault."""
        if not (self.behaviour and deviations and self.has_sensor_limits):
            return data
        values, columns = data.values.copy(), self.behaviour.columns
        own, instead = values[:, columns], deviations.expected
        if self.behaviour.is_setting.any():
            own = np.where(np.isnan(own), np.nan, deviations.charts[:, 0, : len(columns)])
            instead = np.zeros(len(columns))
        values[:, columns] = np.where(deviations.is_wild, instead, own)
        return replace(data, values=values)


class EnsembleRun:
    """An ensemble on the rows of its mode. Held-out results may be given in place of its own."""

    def __init__(
        self,
        ensemble: DetectorEnsemble,
        data: SensorData,
        raw: np.ndarray | None = None,
        deviations: Deviations | None = None,
    ) -> None:
        self.ensemble, self.data, self._raw = ensemble, data, raw
        self.steps, self.deviations = None, deviations
        if (behaviour := ensemble.behaviour) and deviations is None:
            self.steps = behaviour.precision.coarser_steps(data) if data.is_stream else None
            self.deviations = behaviour.judge(data, self.steps)

    @cached_property
    def inputs(self) -> DetectorInputs:
        assert self.ensemble.preprocessor
        joint = self.ensemble.joint_data(self.data, self.deviations)
        return self.ensemble.preprocessor.transform(joint)

    @cached_property
    def sensor_levels(self) -> np.ndarray:
        """Rows x the behaviour model's columns: the score of each sensor by its own limit."""
        ensemble, past = self.ensemble, self.data.memory["sensor alarm"]
        if not (self.deviations and ensemble.has_sensor_limits):
            return np.zeros((len(self.data), 1))
        ratios = np.nan_to_num(self.deviations.ratios) / ensemble.sensor_limit
        past["ratios"].keep(past["ratios"].recall(ratios))
        levels = ensemble.scaler.latched(ratios, self.data.starts, past)
        is_plain = ratios > (_AT_ONCE if ensemble.scaler.persistence <= 2 else np.inf)
        return np.where(is_plain, ratios, levels)

    @cached_property
    def is_blurred(self) -> np.ndarray:
        """The rows that are rounded or sampled too coarsely for the joint detectors."""
        behaviour, stream = self.ensemble.behaviour, self.ensemble.stream_preprocessor
        if self.steps is None or not (behaviour and stream and self.ensemble.has_sensor_limits):
            return np.zeros(len(self.data), dtype=bool)
        is_far = self.data.starts | (np.diff(self.data.along, prepend=0) > _SPARSE * behaviour.step)
        is_sparse = np.convolve(is_far, np.ones(_GAPS))[: len(is_far)] == _GAPS
        return is_sparse | behaviour.precision.is_blurred(self.steps, stream.live)

    @cached_property
    def faults(self) -> np.ndarray:
        """Rows x sensors: the kind of a sensor's own alarm."""
        if not (behaviour := self.ensemble.behaviour):
            return self.ensemble.checks.faults(self.data)
        precision, steps = behaviour.precision, 0.0 if self.steps is None else self.steps
        deadbands = precision.floors * (precision.floors > precision.steps)
        slack = np.maximum(0.5001 * steps, deadbands)
        may_rest = precision.is_status | (4 * slack > precision.noise)
        return self.ensemble.checks.faults(self.data, slack, may_rest)

    def predict(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and kind of alarm."""
        data, scaler = self.data, self.ensemble.scaler
        score, kind = np.zeros(len(data)), np.zeros(len(data), np.int8)
        if self.ensemble.preprocessor:
            inputs, raw, past = self.inputs, self._raw, data.memory["alarm"]
            raw = self.ensemble.raw(inputs, np.arange(len(data))) if raw is None else raw
            counts = inputs.is_ready & ~self.is_blurred
            score = scaler.score(np.where(counts[:, None], raw, np.nan), data.starts, past)
            if inputs.drift.size:
                excess = inputs.drift.max(axis=1) * counts
                drift = scaler.latched(excess, data.starts, past["drift"])
                kind[(drift > 1) & (score <= 1)] = DRIFT
                score = np.where(drift > 1, np.maximum(score, drift), score)
            score = np.where(inputs.is_ready, score, np.nan)
        if self.deviations and self.ensemble.has_sensor_limits:
            level = self.sensor_levels.max(axis=1)
            score = np.where(
                np.isnan(self.deviations.ratios[:, 0]), np.nan, np.maximum(score, level)
            )
            kind[level > 1] = 0
        own = self.faults.max(axis=1)
        return np.where(own, np.fmax(score, OWN_ALARM), score), np.where(own, own, kind)

    def blame(self, rows: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By source. Where a sensor is past its own limit, only those near theirs are to blame."""
        blame, behaviour = self._joint_blame(rows), self.ensemble.behaviour
        if not (behaviour and self.ensemble.has_sensor_limits):
            return blame
        levels = self.sensor_levels[rows]
        is_own = (levels.max(axis=1) > 1) | (not blame) | self.is_blurred[rows]
        shares = np.where(
            levels >= _SHARES_BLAME * levels.max(axis=1, keepdims=True).clip(0, 1), levels**4, 0
        )
        shares *= (is_own / shares.sum(axis=1).clip(1e-300))[:, None]
        blame = {source: (share * ~is_own, stretch) for source, (share, stretch) in blame.items()}
        for column, share in zip(behaviour.columns, shares.T, strict=True):
            joint, stretch = blame.get(
                name := self.data.names[column], (0, np.full(len(rows), None))
            )
            blame[name] = joint + share, stretch
        return blame

    def _joint_blame(self, rows: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The nearer a member is to the alarm, the more weight."""
        ensemble = self.ensemble
        if not (preprocessor := ensemble.preprocessor):
            return {}
        inputs, places = self.inputs, preprocessor.places(self.data.names)
        weights = np.maximum(ensemble.scaler.scaled(ensemble.raw(inputs, rows)), 1e-3) ** 2
        total = np.zeros((len(rows), len(places)))
        for member, weight in zip(ensemble.members, weights.T, strict=True):
            # Squared, since a faulty sensor casts some suspicion on all that move with it.
            own = preprocessor.by_place(member.view, member.blame(inputs, rows) ** 2)
            total += own * (weight / np.maximum(own.sum(axis=1), 1e-300))[:, None]
        if stream := ensemble.stream_preprocessor:
            for owner, excess in zip(stream.drift.owners, inputs.drift[rows].T, strict=True):
                total[:, owner] += len(ensemble.members) * np.where(excess > 0.8, excess**2, 0)
        return by_source(places, total / total.sum(axis=1, keepdims=True).clip(1e-300))
