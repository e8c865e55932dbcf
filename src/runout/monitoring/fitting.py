"""Fitting a monitor. Limits come from cross-validated scores of the normal rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.formatting import counted
from runout.models.detectors import ScoreDistribution
from runout.models.networks import CELLS
from runout.monitoring.baselines import DriftBands, standardise
from runout.monitoring.behaviour_fit import BehaviourFit, BehaviourLearner, SensorOptions
from runout.monitoring.checks import SensorChecks
from runout.monitoring.ensemble import DetectorEnsemble, EnsembleRun, ScoreScaler
from runout.monitoring.faults import Fault
from runout.monitoring.members import EXPECTED, learn_members
from runout.monitoring.modes import FEWEST_ROWS, OperatingModes
from runout.monitoring.monitor import Monitor, MonitorOutput, MonitorRun
from runout.monitoring.preprocessors import (
    DetectorInputs,
    Preprocessor,
    StreamPreprocessor,
    TracePreprocessor,
    learn_preprocessor,
)
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import autocorrelation_time
from runout.validation.cross_validation import FoldFit, Learner, cross_validate
from runout.validation.events import runs
from runout.validation.splits import assign_folds
from runout.validation.splitter import NO_ROWS, Fold, Split, Splitter

_FOLDS, _FOLDS_WHEN_LARGE = 10, 5
_LARGE, _WIDE = 5000, 100  # rows, sensors
_EMBARGO = 5  # rows on either side of a held-out block that are not learned from either
_FEWEST_FOR_CREEP = 1500
_AGEING = 6.0  # times the tolerance, by which the joint limit is raised
_LOWEST_SENSOR_LIMIT = 0.65  # below it, a deviation within a deadband could be an alarm
_FRINGE = (1, 4)  # rows before and after a fault
_MEMBER_RATE = 0.02  # at which the members are put on one scale
_Fitted = tuple[DetectorEnsemble, DetectorInputs]  # the inputs are slow to make again
_Outputs = tuple[np.ndarray, np.ndarray, DetectorEnsemble | None]


@dataclass(frozen=True)
class MonitorSettings:
    detectors: tuple[str, ...]
    rate: float
    persistence: int
    hysteresis: float
    seed: int
    sensors: SensorOptions = field(default_factory=SensorOptions)
    follows_drift: bool = True
    most_folds: int = _FOLDS

    @property
    def has_sensor_limits(self) -> bool:
        return EXPECTED in self.detectors or bool(self.sensors.settings or self.sensors.deadbands)


def folds_of(data: SensorData, seed: int, most: int = _FOLDS) -> np.ndarray:
    """Whole lots or campaigns; else blocks of time, wherever the order of the rows matters."""
    is_large = len(data) > _LARGE or len(data.names) > _WIDE or data.shape == "traces"
    count = _FOLDS_WHEN_LARGE if is_large else most
    if "group" in data.roles and data.roles["group"].n_unique() > 2:
        return assign_folds(np.zeros(len(data)), group_codes(data.roles["group"]), count, seed)
    in_order = "time" in data.roles or any(f.kind == "rows_in_order" for f in data.findings)
    if data.is_stream or in_order:
        ranks, sizes = data.time_ranks
        return ranks * count // sizes
    return assign_folds(np.zeros(len(data)), np.arange(len(data)), count, seed)


def widened(mask: np.ndarray, data: SensorData, before: int, after: int) -> np.ndarray:
    """In a stream, a mask with the neighbours of its rows."""
    if not data.is_stream:
        return mask
    counts, index = np.r_[0, np.cumsum(mask)], np.arange(len(mask))
    return counts[np.minimum(index + before + 1, len(mask))] > counts[np.maximum(index - after, 0)]


def effective_size(data: SensorData, scores: np.ndarray) -> float:
    """How many independent scores these are worth."""
    if not data.is_stream:
        return len(scores)
    # Ranks, since a few wild scores would hide how alike the others are.
    return len(scores) / float(autocorrelation_time(scores.argsort().argsort()[:, None] * 1.0)[0])


@dataclass(frozen=True)
class ModeFit:
    """One mode: detectors of all its normal rows, and each row's scores from fits without it."""

    data: SensorData
    normal: np.ndarray  # those that limits are set on
    ensemble: DetectorEnsemble
    raw: np.ndarray  # rows x members
    behaviour: BehaviourFit | None = None
    folds: np.ndarray = field(default_factory=lambda: NO_ROWS)
    fold_ensembles: tuple[DetectorEnsemble, ...] = ()

    @property
    def held_out(self) -> EnsembleRun:
        deviations = self.behaviour.held_out if self.behaviour else None
        return EnsembleRun(self.ensemble, self.data, self.raw, deviations)

    @property
    def has_network(self) -> bool:
        return any(member.name in CELLS for member in self.ensemble.members)

    def without_fold(self, fold: int) -> DetectorEnsemble:
        """As fitted on the other folds, with the final limits."""
        assert self.behaviour
        behaviour = replace(self.behaviour.model, regressions=self.behaviour.fold_regressions[fold])
        ensemble = replace(self.ensemble, behaviour=behaviour)
        if not ensemble.preprocessor:
            return ensemble
        own = self.fold_ensembles[np.unique(self.folds).searchsorted(fold)]
        names = {member.name for member in ensemble.members}
        members = tuple(member for member in own.members if member.name in names)
        return replace(ensemble, preprocessor=own.preprocessor, members=members)

    def calibrated(self, settings: MonitorSettings) -> "ModeFit":
        """With only the detectors of ``settings``, and limits that hold the rate together."""
        names, stream = settings.detectors, self.ensemble.stream_preprocessor
        drifting = len(stream.drift.sensors) / len(stream.live) if stream else 0
        # A very small shift cannot be told from drift, or from what a short history never showed.
        if len(names) > 1 and (drifting or self.normal.sum() < _FEWEST_FOR_CREEP):
            names = tuple(name for name in names if name != "creep")
        chosen = [k for k, member in enumerate(self.ensemble.members) if member.name in names]
        ensemble, levels = self.ensemble, self._sensor_scores[self.normal]
        if ensemble.has_sensor_limits:
            # Their limits already allow for chance, so they may leave more than half of the rate.
            factor = max(self._limit(levels, settings.rate / (1 + bool(chosen))), 1.0)
            ensemble, levels = replace(ensemble, sensor_limit=factor), levels / factor
        raw, known = self.raw[:, chosen], self.raw[self.normal][:, chosen]
        if not chosen:
            return replace(self, ensemble=replace(ensemble, preprocessor=None, members=()), raw=raw)
        typical = np.median(known, axis=0)
        own = [self._limit(column, _MEMBER_RATE) for column in known.T]
        reach = np.maximum(np.array(own) - typical, 1e-3 * typical + 1e-9)
        scaler = replace(ensemble.scaler, typical=typical, reach=reach, limit=1.0)
        scores = scaler.score(raw, self.data.starts)[self.normal]
        spent = np.mean((levels > 1) & (scores <= self._limit(scores, settings.rate)))
        limit = max(self._limit(scores, max(settings.rate - spent, settings.rate / 2)), 0.01)
        # What drifts or ages will later do things that no block of the normal data shows.
        ageing = self.behaviour.tolerance if self.behaviour and ensemble.has_sensor_limits else 0
        ageing *= 1 - drifting**2  # what drifts is held against its recent level, which ages too
        scaler = replace(scaler, limit=limit * (1 + drifting + _AGEING * ageing))
        members = tuple(ensemble.members[k] for k in chosen)
        return replace(self, ensemble=replace(ensemble, members=members, scaler=scaler), raw=raw)

    def _limit(self, scores: np.ndarray, rate: float) -> float:
        return ScoreDistribution.of(scores, effective_size(self.data, scores)).limit(rate)

    @cached_property
    def _sensor_scores(self) -> np.ndarray:
        return self.held_out.sensor_levels.max(axis=1)

    @cached_property
    def scores(self) -> np.ndarray:
        """Of the limits and detectors, without the checks."""
        if not self.ensemble.preprocessor:
            return self._sensor_scores
        joint = self.ensemble.scaler.score(self.raw, self.data.starts)
        return np.maximum(joint, self._sensor_scores) if self.ensemble.has_sensor_limits else joint


@dataclass(frozen=True)
class MonitorFit:
    data: SensorData
    normal: np.ndarray
    modes: OperatingModes
    fits: tuple[ModeFit, ...]

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.modes, tuple(fit.ensemble for fit in self.fits))

    @property
    def faults(self) -> list[Fault]:
        """What the normal-behaviour models set aside."""
        modes, faults = self.modes.of(self.data), []
        for code, fit in enumerate(self.fits):
            rows, stretches = np.flatnonzero(modes == code), np.cumsum(fit.data.starts)
            own = fit.behaviour if fit.ensemble.has_sensor_limits else None
            for column, mask in zip(own.model.columns, own.faults.T, strict=True) if own else ():
                spans = zip(*runs(mask, stretches), strict=True)
                faults += [Fault(rows[a : b + 1], self.data.names[column]) for a, b in spans]
        return faults

    @cached_property
    def held_out(self) -> MonitorOutput:
        return MonitorRun(self.monitor, self.data, [fit.held_out for fit in self.fits]).output

    @cached_property
    def scores(self) -> np.ndarray:
        """Held out, and of the detectors alone."""
        modes, scores = self.modes.of(self.data), np.zeros(len(self.data))
        for code, fit in enumerate(self.fits):
            scores[modes == code] = fit.scores
        return scores

    def calibrated(self, settings: MonitorSettings) -> "MonitorFit":
        return replace(self, fits=tuple(fit.calibrated(settings) for fit in self.fits))

    def with_limit(self, factor: float) -> "MonitorFit":
        """The limit of every mode multiplied."""
        fits = []
        for fit in self.fits:
            scaler = replace(fit.ensemble.scaler, limit=fit.ensemble.scaler.limit * factor)
            own = fit.ensemble.sensor_limit * max(factor, _LOWEST_SENSOR_LIMIT)
            fits.append(
                replace(fit, ensemble=replace(fit.ensemble, scaler=scaler, sensor_limit=own))
            )
        return replace(self, fits=tuple(fits))


def fit_monitor(
    data: SensorData, normal: np.ndarray, modes: OperatingModes, settings: MonitorSettings
) -> MonitorFit:
    """Fit the detectors to the normal rows of each mode. ``calibrated`` then sets the limits."""
    masks = modes.of(data) == np.arange(len(modes.names))[:, None]
    fits = [_fit_mode(data.only(inside), normal[inside], settings) for inside in masks]
    learned = np.zeros(len(data), dtype=bool)
    for inside, fit in zip(masks, fits, strict=True):
        learned[inside] = _without_faults(
            fit.data, normal[inside], fit.behaviour if settings.has_sensor_limits else None
        )
    return MonitorFit(data, np.where(masks.any(axis=0), learned, normal), modes, tuple(fits))


def require_enough(data: SensorData, count: int) -> None:
    if count < FEWEST_ROWS:
        raise InputError(
            f"There are {counted(count, f'normal {data.noun}')} to learn from, and at least "
            f"{FEWEST_ROWS} are needed in a mode; hundreds are better. Give more normal data."
        )


def live_sensors(data: SensorData, normal: np.ndarray, checks: SensorChecks) -> np.ndarray:
    return np.flatnonzero(np.isnan(checks.constant) & ~np.isnan(data.values[normal]).all(axis=0))


def _without_faults(data: SensorData, normal: np.ndarray, fit: BehaviourFit | None) -> np.ndarray:
    kept = normal & ~widened(fit.faults.sum(axis=1) > 0, data, *_FRINGE) if fit else normal
    return kept if kept.sum() > normal.sum() / 2 else normal


def _fit_mode(data: SensorData, normal: np.ndarray, settings: MonitorSettings) -> ModeFit:
    require_enough(data, int(normal.sum()) * 2)  # a search for anomalies may have taken half
    checks, options = SensorChecks.learn(data, normal), settings.sensors
    live, is_setting = live_sensors(data, normal, checks), np.isin(data.names, options.settings)
    scaler = ScoreScaler(np.zeros(0), np.zeros(0), 1.0, settings.persistence, settings.hysteresis)
    ensemble = DetectorEnsemble(checks.without(is_setting), None, (), scaler)
    folds, behaviour, joint = folds_of(data, settings.seed, settings.most_folds), None, data
    live = live if (~is_setting[live]).any() else live[:0]
    if len(live) and (data.is_stream or settings.has_sensor_limits):
        _limit_splits(data, normal, folds)
        behaviour = BehaviourLearner(data, normal, folds, live, options).fit(settings.rate)
        ensemble = replace(ensemble, behaviour=behaviour.model)
        if settings.has_sensor_limits:
            ensemble, live = replace(ensemble, sensor_limit=1.0), live[behaviour.is_joint]
            joint = ensemble.joint_data(data, behaviour.held_out)
            normal = _without_faults(data, normal, behaviour)
    fit = ModeFit(data, normal, ensemble, np.zeros((len(data), 0)), behaviour, folds)
    if not len(live) or settings.detectors == (EXPECTED,):
        return fit
    rows, drift = np.flatnonzero(normal), None
    if data.is_stream:
        drift = DriftBands.learn(
            joint, rows, standardise(joint, rows, live) * settings.follows_drift
        )
        if (
            behaviour and behaviour.ages and settings.has_sensor_limits
        ):  # its limits watch the levels
            drift = replace(drift, widths=drift.widths + np.inf)
    learner = _EnsembleLearner(
        joint, normal, live, drift, replace(ensemble, behaviour=None), settings
    )
    refit = Fold(rows, NO_ROWS, tuple(_limit_splits(data, normal, folds)))
    own = cross_validate(learner, Splitter(refits=(refit,))).saved
    ensemble = replace(own.ensemble, behaviour=ensemble.behaviour)
    return replace(own, data=data, ensemble=ensemble, behaviour=behaviour, folds=folds)


def _limit_splits(data: SensorData, normal: np.ndarray, folds: np.ndarray) -> list[Split]:
    splits = []
    for fold in np.unique(folds):
        held = folds == fold
        train = normal & ~widened(held, data, _EMBARGO, _EMBARGO)
        train = train if train.sum() > normal.sum() / 3 else normal & ~held
        if train.sum() < FEWEST_ROWS // 4:
            raise InputError(
                f"Nearly all normal {data.noun}s lie in one group or stretch of time, so none are "
                "left to set a limit on. Give more normal data, or leave out --group."
            )
        splits.append((np.flatnonzero(train), np.flatnonzero(held)))
    return splits


@dataclass(frozen=True)
class _EnsembleLearner(Learner[_Fitted, _Outputs]):
    """Fits the detectors of one mode, and gives raw scores and which rows have enough history."""

    data: SensorData
    normal: np.ndarray
    live: np.ndarray
    drift: DriftBands | None
    unfitted: DetectorEnsemble
    settings: MonitorSettings
    stage = "Setting limits"

    def fit_for_tuning(self, train: np.ndarray) -> _Fitted:
        data, names = self.data, self.settings.detectors
        preprocessor: Preprocessor
        if self.drift:
            preprocessor = StreamPreprocessor.learn(data, train, self.live, self.drift)
        else:
            has_network = any(name in CELLS for name in names)
            preprocessor = learn_preprocessor(data, train, self.live, readings=has_network)
        inputs = preprocessor.transform(data)
        members = learn_members(data.shape, names, inputs, train, self.settings.seed)
        return replace(self.unfitted, preprocessor=preprocessor, members=members), inputs

    def fit(self, train: np.ndarray) -> _Fitted:
        """Without the views, which cannot be sent back from a cluster."""
        ensemble, inputs = self.fit_for_tuning(train)
        return ensemble, replace(inputs, views={}, sequences=None)

    def predict(self, fitted: _Fitted, rows: np.ndarray) -> _Outputs:
        ensemble, inputs = fitted
        # A fold that holds out no normal rows shares the final fit.
        if ensemble.preprocessor and not inputs.views:
            inputs = ensemble.preprocessor.transform(self.data)
        return ensemble.raw(inputs, rows), inputs.is_ready[rows], ensemble if self.drift else None

    def release(self, fitted: _Fitted) -> None:
        preprocessor = fitted[0].preprocessor
        if self.data.store and isinstance(preprocessor, TracePreprocessor):
            self.data.store.forget(preprocessor.features.preparations)

    def calibrate(self, fit: FoldFit) -> ModeFit:
        (ensemble, inputs), order = fit.fitted, np.argsort(fit.tuning_rows)
        *outputs, others = zip(*fit.tuning_outputs, strict=True)
        raw, is_ready = (np.concatenate(each)[order] for each in outputs)
        is_ready &= inputs.is_ready
        if np.sum(normal := self.normal & is_ready) < FEWEST_ROWS // 4:
            raise InputError(
                "Hardly any normal reading follows on from two others of the same machine and "
                "mode. Check --id and --time, or leave --time out to judge each row alone."
            )
        raw = np.where(is_ready[:, None], raw, np.nan)
        return ModeFit(self.data, normal, ensemble, raw, fold_ensembles=others)
