"""Learning a normal-behaviour model from history that holds glitches, stops and past faults.

Each round fits the regressions, judges every fold with those of the others, and replaces what
lies far beyond the usual by its expected value. The limits come from the rest.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np

from runout.data.examples import sample_rows
from runout.monitoring.basis import BehaviourTerms, envelopes, near_copies, siblings
from runout.monitoring.behaviour import BehaviourModel, Deviations, Regressions, SensorLimits
from runout.monitoring.behaviour_limits import (
    MOST_TOLERANCE,
    chart_limits,
    far_stretches,
    fleet_tolerance,
    noise_model,
    quantiles,
    site_signals,
    tolerance_factors,
    usual_highs,
)
from runout.monitoring.regressions import RegressionFit
from runout.monitoring.resolution import Precision
from runout.monitoring.sensor_data import SensorData, usual_step
from runout.series.monitoring import forward_fill

_STRICT_ROUNDS = 4
_ROWS_FOR_SIBLINGS = 2000
_FIRST_LIMITS = [[12.0], [6.0]]
_LEAST_NOISE = 0.015  # of a sensor's standard deviation
_SLIGHT = 0.05  # a tolerance that is taken for none
_CLEAR = 1.25  # times the tolerance, from which a deviation may be set aside
_JUMP = 3.0  # times the noise: a step in resolution this large looks like a fault


@dataclass(frozen=True)
class SensorOptions:
    """What the user said of the columns."""

    settings: tuple[str, ...] = ()
    deadbands: Mapping[str, float] = field(default_factory=dict)
    trusted: Collection[str] = ()


@dataclass(frozen=True)
class BehaviourFit:
    model: BehaviourModel
    held_out: Deviations
    faults: np.ndarray  # rows x the model's columns: what was not learned
    fold_regressions: dict[int, Regressions]
    tolerance: float  # in a sensor's standard deviations
    is_of_site: np.ndarray

    @property
    def ages(self) -> bool:
        """Whether the machines change much over the months."""
        return self.tolerance > MOST_TOLERANCE / 2

    @property
    def is_joint(self) -> np.ndarray:
        """The columns for the joint detectors, which know of no deadband or resolution."""
        model, precision = self.model, self.model.precision
        is_coarse = (precision.steps > _JUMP * precision.noise) & ~precision.is_status
        is_apart = (is_coarse | (precision.floors > precision.steps))[model.columns]
        is_apart |= self.is_of_site & self.ages
        return ~(is_apart | model.is_setting)


class BehaviourLearner:
    """Of one mode. ``columns`` are those that vary in it."""

    def __init__(
        self,
        data: SensorData,
        normal: np.ndarray,
        folds: np.ndarray,
        columns: np.ndarray,
        options: SensorOptions,
    ) -> None:
        self.data, self.normal, self.folds, self.columns = data, normal, folds, columns
        self.known, names = data.only(normal), [data.names[k] for k in columns]
        self.is_setting = np.isin(names, options.settings)
        self.is_trusted = np.isin(names, list(options.trusted))
        self.precision = Precision.learn(self.known, options.deadbands)
        self.step, values = usual_step(data.along), data.values[:, columns]
        basis = BehaviourTerms.learn(
            values[normal], self.known.along, self.is_setting, self.step, _history(data)
        )
        self.basis = basis
        self.scaled = basis.scaled(values)
        self.first_guess = np.nan_to_num(
            forward_fill(self.scaled.clip(basis.bounds[0] - 1, basis.bounds[1] + 1), data.starts)
        )
        self.barred = self._barred(names)
        self.is_of_site = site_signals(self.known)[columns]
        self.rests = np.ptp(quantiles(values[normal], 0.25, 0.75), axis=0) == 0
        self.parts = {fold: data.only(folds == fold) for fold in np.unique(folds).tolist()}

    def fit(self, rate: float) -> BehaviourFit:
        is_missing, repaired = np.isnan(self.scaled), self.first_guess
        faults, width = np.zeros(is_missing.shape, dtype=bool), 2 * len(self.columns)
        limits = SensorLimits(np.ones(width) * _FIRST_LIMITS, np.ones(width), np.zeros((2, width)))
        penalties, tolerance = None, None
        for turn in range(_STRICT_ROUNDS + 2):
            fit = self._regression_fit(repaired)
            penalties = fit.best_penalties() if penalties is None or turn == 1 else penalties
            fitted = self._round(fit, penalties, is_missing | faults, limits)
            is_blank = np.tile(is_missing | ~self.normal[:, None], 2)[:, None]
            charts = np.where(is_blank, np.nan, fitted.held_out.charts)
            factors = tolerance_factors(fitted.model.noise, self.rests, self.is_of_site)
            before, faults = faults, self._faults(charts, fitted, (tolerance or 0.0) * factors)
            kept = np.where(np.tile(faults, 2)[:, None], np.nan, charts)[self.normal]
            limits = chart_limits(kept, rate, tolerance or 0.0, factors)
            is_steady = turn > 0 and np.sum(faults != before) <= 0.05 * faults.sum()
            if tolerance is not None and is_steady:
                break
            # Faults make the machines seem to age, so that is judged once they are set aside.
            if tolerance is None and (is_steady or turn + 1 == _STRICT_ROUNDS):
                tolerance = fitted.tolerance if fitted.tolerance > _SLIGHT else 0.0
                if not tolerance:
                    break
            is_out = is_missing | faults | (fitted.held_out.is_wild & ~self.is_trusted)
            repaired = np.where(is_out, self.basis.scaled(fitted.held_out.expected), self.scaled)
        model = replace(fitted.model, limits=limits)
        held_out = self._held_out(model, fitted.fold_regressions)
        left = self.data.values[:, self.columns] - held_out.expected
        model = replace(model, precision=self.precision.with_noise(self.columns, left[self.normal]))
        return replace(
            fitted, model=model, held_out=held_out, faults=faults, tolerance=tolerance or 0.0
        )

    def _barred(self, names: list[str]) -> np.ndarray:
        """Terms x regressions: what may not foretell each column, in the wide and close view."""
        is_sensor = ~self.is_setting[:, None]
        rows = sample_rows(np.flatnonzero(self.normal), _ROWS_FOR_SIBLINGS)
        values = self.data.values[np.ix_(rows, self.columns)]
        is_sibling = siblings(names) | envelopes(values)
        close = (is_sibling & is_sensor) | np.eye(len(names), dtype=bool)
        apart = is_sensor if self.is_setting.any() else near_copies(self.first_guess[self.normal])
        return np.hstack([close | apart, close])[self.basis.owners].any(axis=1)

    def _regression_fit(self, repaired: np.ndarray) -> RegressionFit:
        campaigns, names = self.data.campaigns
        is_first = np.diff(campaigns, prepend=-1) != 0
        elapsed = np.where(is_first, np.inf, np.abs(np.diff(self.data.along, prepend=0)))
        terms = self.basis.matrix(repaired, elapsed)[self.normal]
        if not self.data.is_stream:  # lots have no offsets
            campaigns, names = self.data.machines, [""]
        return RegressionFit(
            terms, campaigns[self.normal], names, self.folds[self.normal], self.barred
        )

    def _round(
        self, fit: RegressionFit, penalties: np.ndarray, is_out: np.ndarray, limits: SensorLimits
    ) -> BehaviourFit:
        count, folds = len(self.columns), self.folds[self.normal]
        residuals, regressions = np.zeros((len(folds), 2 * count)), {}
        for fold in self.parts:
            regressions[fold], residuals[folds == fold] = fit.without(fold, penalties)
        residuals[np.tile(is_out[self.normal], 2)] = np.nan
        rounding = self.precision.steps[self.columns] / self.basis.scale / 12**0.5
        least = np.tile(np.maximum(rounding, _LEAST_NOISE), 2)
        model = BehaviourModel(
            columns=self.columns,
            is_setting=self.is_setting,
            step=self.step,
            precision=self.precision,
            basis=self.basis,
            regressions=fit.without(None, penalties)[0],
            noise=noise_model(self.known, self.basis, fit.terms, residuals, self.barred, least),
            limits=limits,
        )
        tolerance = fleet_tolerance(self.known, residuals[:, count:][:, ~self.is_setting])
        held_out = self._held_out(model, regressions)
        return BehaviourFit(model, held_out, is_out, regressions, tolerance, self.is_of_site)

    def _held_out(self, model: BehaviourModel, regressions: dict[int, Regressions]) -> Deviations:
        each = [
            replace(model, regressions=regressions[fold]).judge(part, all_charts=True)
            for fold, part in self.parts.items()
        ]
        order = np.argsort(np.argsort(self.folds, kind="stable"))
        arrays = (
            np.concatenate([getattr(own, f.name) for own in each]) for f in fields(Deviations)
        )
        return Deviations(*(array[order] for array in arrays))

    def _faults(
        self, charts: np.ndarray, fitted: BehaviourFit, tolerances: np.ndarray
    ) -> np.ndarray:
        ratios = np.nan_to_num(np.abs(charts) / usual_highs(charts[self.normal]))
        ratios = ratios.reshape(len(charts), 4, -1).max(axis=1)
        left = np.abs(self.data.values[:, self.columns] - fitted.held_out.expected)
        allowed = tolerances[1, : len(self.columns)] * self.basis.scale
        least = np.maximum(self.precision.floors[self.columns], _CLEAR * allowed)
        return far_stretches(ratios * (left > least) * ~self.is_trusted, self.data)


def _history(data: SensorData) -> float:
    """The rows of a typical machine, as far as its stretches are long enough to show a lag."""
    if not data.is_stream:
        return 0.0
    return min(len(data) / len(np.unique(data.campaigns[0])), 15 * len(data) / data.starts.sum())
