"""Fitting a monitor. Limits come from cross-validated scores of the normal rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.formatting import counted
from runout.models.detectors import ScoreDistribution
from runout.models.networks import CELLS
from runout.monitoring.baselines import DriftBands, standardise
from runout.monitoring.checks import SensorChecks
from runout.monitoring.members import learn_members
from runout.monitoring.modes import FEWEST_ROWS, OperatingModes
from runout.monitoring.monitor import DetectorEnsemble, Monitor, MonitorOutput, ScoreScaler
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
from runout.validation.splits import assign_folds
from runout.validation.splitter import NO_ROWS, Fold, Split, Splitter

_FOLDS, _FOLDS_WHEN_LARGE = 10, 5
_LARGE, _WIDE = 5000, 100  # rows, sensors
_EMBARGO = 5  # rows on either side of a held-out block that are not learned from either
_FEWEST_FOR_CREEP = 1500
_MEMBER_RATE = 0.02  # at which the members are put on one scale
_Fitted = tuple[DetectorEnsemble, DetectorInputs]  # the inputs are slow to make again


@dataclass(frozen=True)
class MonitorSettings:
    detectors: tuple[str, ...]
    rate: float
    persistence: int
    hysteresis: float
    seed: int
    follows_drift: bool = True
    most_folds: int = _FOLDS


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

    def calibrated(self, settings: MonitorSettings) -> "ModeFit":
        """With only the detectors of ``settings``, and limits that hold the rate."""
        if not self.ensemble.preprocessor:
            return self
        names, stream = settings.detectors, self.ensemble.stream_preprocessor
        drifting = len(stream.drift.sensors) / len(stream.live) if stream else 0
        # A very small shift cannot be told from drift, or from what a short history never showed.
        if len(names) > 1 and (drifting or self.normal.sum() < _FEWEST_FOR_CREEP):
            names = tuple(name for name in names if name != "creep")
        chosen = [k for k, member in enumerate(self.ensemble.members) if member.name in names]
        raw, known = self.raw[:, chosen], self.raw[self.normal][:, chosen]
        typical = np.median(known, axis=0)
        own = [self._limit(column, _MEMBER_RATE) for column in known.T]
        reach = np.maximum(np.array(own) - typical, 1e-3 * typical + 1e-9)
        scaler = replace(self.ensemble.scaler, typical=typical, reach=reach, limit=1.0)
        scores = scaler.score(raw, self.data.starts)[self.normal]
        # What drifts will later do things that no block of the normal data shows.
        limit = max(self._limit(scores, settings.rate), 0.01) * (1 + drifting)
        members = tuple(self.ensemble.members[k] for k in chosen)
        ensemble = replace(self.ensemble, members=members, scaler=replace(scaler, limit=limit))
        return replace(self, ensemble=ensemble, raw=raw)

    def _limit(self, scores: np.ndarray, rate: float) -> float:
        return ScoreDistribution.of(scores, effective_size(self.data, scores)).limit(rate)

    @cached_property
    def scores(self) -> np.ndarray:
        """Of the detectors alone."""
        if not self.ensemble.preprocessor:
            return np.zeros(len(self.data))
        return self.ensemble.scaler.score(self.raw, self.data.starts)


@dataclass(frozen=True)
class MonitorFit:
    data: SensorData
    normal: np.ndarray
    modes: OperatingModes
    fits: tuple[ModeFit, ...]

    @property
    def monitor(self) -> Monitor:
        return Monitor(self.modes, tuple(fit.ensemble for fit in self.fits))

    @cached_property
    def held_out(self) -> MonitorOutput:
        return self.monitor.predict(self.data, [fit.raw for fit in self.fits])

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
            fits.append(replace(fit, ensemble=replace(fit.ensemble, scaler=scaler)))
        return replace(self, fits=tuple(fits))


def fit_monitor(
    data: SensorData, normal: np.ndarray, modes: OperatingModes, settings: MonitorSettings
) -> MonitorFit:
    """Fit the detectors to the normal rows of each mode. ``calibrated`` then sets the limits."""
    masks = modes.of(data) == np.arange(len(modes.names))[:, None]
    fits = [_fit_mode(data.only(inside), normal[inside], settings) for inside in masks]
    return MonitorFit(data, normal, modes, tuple(fits))


def require_enough(data: SensorData, count: int) -> None:
    if count < FEWEST_ROWS:
        raise InputError(
            f"There are {counted(count, f'normal {data.noun}')} to learn from, and at least "
            f"{FEWEST_ROWS} are needed in a mode; hundreds are better. Give more normal data."
        )


def live_sensors(data: SensorData, normal: np.ndarray, checks: SensorChecks) -> np.ndarray:
    return np.flatnonzero(np.isnan(checks.constant) & ~np.isnan(data.values[normal]).all(axis=0))


def _fit_mode(data: SensorData, normal: np.ndarray, settings: MonitorSettings) -> ModeFit:
    rows = np.flatnonzero(normal)
    require_enough(data, len(rows) * 2)  # a search for anomalies may have taken half
    checks = SensorChecks.learn(data, normal)
    live = live_sensors(data, normal, checks)
    scaler = ScoreScaler(np.zeros(0), np.zeros(0), 1.0, settings.persistence, settings.hysteresis)
    ensemble = DetectorEnsemble(checks, None, (), scaler)
    if not len(live):
        return ModeFit(data, normal, ensemble, np.zeros((len(data), 0)))
    drift = None
    if data.is_stream:
        drift = DriftBands.learn(data, rows, standardise(data, rows, live) * settings.follows_drift)
    learner = _EnsembleLearner(data, normal, live, drift, ensemble, settings)
    refit = Fold(rows, NO_ROWS, tuple(_limit_splits(data, normal, settings)))
    return cross_validate(learner, Splitter(refits=(refit,))).saved


def _limit_splits(data: SensorData, normal: np.ndarray, settings: MonitorSettings) -> list[Split]:
    folds, splits = folds_of(data, settings.seed, settings.most_folds), []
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
class _EnsembleLearner(Learner[_Fitted, tuple[np.ndarray, np.ndarray]]):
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

    def predict(self, fitted: _Fitted, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ensemble, inputs = fitted
        # A fold that holds out no normal rows shares the final fit.
        if ensemble.preprocessor and not inputs.views:
            inputs = ensemble.preprocessor.transform(self.data)
        return ensemble.raw(inputs, rows), inputs.is_ready[rows]

    def release(self, fitted: _Fitted) -> None:
        preprocessor = fitted[0].preprocessor
        if self.data.store and isinstance(preprocessor, TracePreprocessor):
            self.data.store.forget(preprocessor.features.preparations)

    def calibrate(self, fit: FoldFit) -> ModeFit:
        (ensemble, inputs), order = fit.fitted, np.argsort(fit.tuning_rows)
        outputs = zip(*fit.tuning_outputs, strict=True)
        raw, is_ready = (np.concatenate(each)[order] for each in outputs)
        is_ready &= inputs.is_ready
        if np.sum(normal := self.normal & is_ready) < FEWEST_ROWS // 4:
            raise InputError(
                "Hardly any normal reading follows on from two others of the same machine and "
                "mode. Check --id and --time, or leave --time out to judge each row alone."
            )
        return ModeFit(self.data, normal, ensemble, np.where(is_ready[:, None], raw, np.nan))
