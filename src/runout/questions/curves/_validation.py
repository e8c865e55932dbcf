"""The folds of an experiment. Each learns its own grid, components and response surface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.units import Units
from runout.doe import Design
from runout.functional import (
    CurveDecomposition,
    CurveResponse,
    FPCAOptions,
    decompose_curves,
    root_mean_square,
    take_units,
)
from runout.questions.curves._sensors import FittedSensor
from runout.schema.relations import Relations
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.resemblance import residuals
from runout.validation.splits import assign_folds, blocked_folds, plain_folds
from runout.validation.splitter import Splitter

_MOST_RUNS = 2000
_Fit = tuple[CurveDecomposition, CurveResponse] | None  # None where a fold cannot be judged


@dataclass(frozen=True)
class CurveErrors:
    """One sensor's runs, each predicted by a model that never saw it. NaN where not judged."""

    error: np.ndarray  # root mean square
    baseline_error: np.ndarray
    coverage: np.ndarray  # the share of the curve inside its band
    scores: np.ndarray


def split_runs(
    units: Units,
    design: Design,
    settings: np.ndarray,
    runs: np.ndarray,
    scores: np.ndarray,
    seed: int,
) -> Splitter:
    """Folds of whole groups, or stretches. A small design can spare only one run at a time."""
    runs, groups = sample_rows(runs, _MOST_RUNS, seed), np.arange(len(units))
    if units.group is not None:
        groups = group_codes(units.group)
    # Runs at the same settings are meant to be alike, so only what the design leaves is tested.
    left = residuals(np.nan_to_num(scores[runs]), design.matrix(settings[runs]))
    factors = [units.facts[factor.name] for factor in design.factors]
    relations = replace(Relations.of(units, factors), times=())
    found = find_dependence(Dependence(groups), relations, runs, left)
    groups = found.groups
    if found.order is not None:
        blocked = blocked_folds(runs, found.order, groups, found.reach)
        folds = tuple(replace(fold, tuning=()) for fold in blocked.folds)
        return replace(blocked, folds=folds, refits=(), findings=found.findings)
    most = 20 if len(runs) <= 20 else 10 if len(runs) <= 80 else 5
    if (count := min(len(np.unique(groups[runs])), most)) < 2:
        raise InputError("Validation keeps groups whole, and all runs belong to one. Drop --group.")
    fold_of = assign_folds(np.zeros(len(runs)), groups[runs], count, seed)
    return Splitter("grouped", plain_folds(runs, fold_of), groups=groups, findings=found.findings)


class SensorRuns:
    """Fits and predicts one sensor's curves among ``runs``, whose design matrix is ``terms``."""

    def __init__(
        self, sensor: FittedSensor, runs: np.ndarray, terms: np.ndarray, options: FPCAOptions
    ) -> None:
        scored = sensor.measures.scored[runs]
        self.name, self.final = sensor.name, sensor.fit
        self.runs, self.terms = runs[scored], terms[scored]
        self.traces = take_units(sensor.traces, self.runs)
        method = "sparse" if self.final.grid.sparse else options.method or "direct"
        self.options = replace(options, method=method)

    def fit(self, train: np.ndarray) -> _Fit:
        rows = np.flatnonzero(np.isin(self.runs, train))
        if not 2 <= len(rows) < len(self.runs):
            return None
        fit, _ = decompose_curves(self.traces, self.name, rows, self.options)
        curves = fit.place(self.traces, rows)
        seen = ~np.isnan(curves).all(axis=1)
        return fit, CurveResponse.fit(fit, self.terms[rows[seen]], curves[seen])

    def predict(self, fitted: _Fit, test: np.ndarray) -> np.ndarray:
        """A row per test run: the fields of ``CurveErrors``, side by side."""
        final, rows = self.final, np.flatnonzero(np.isin(self.runs, test))
        outputs = np.full((len(test), 3 + final.count), np.nan)
        if fitted is None:
            return outputs
        fit, response = fitted
        curves, predicted = fit.place(self.traces, rows), self.terms[rows] @ response.shapes
        apart = np.abs(curves - predicted)
        inside = np.where(np.isnan(apart), np.nan, apart <= response.half_width(self.terms[rows]))
        regridded = np.array([np.interp(final.grid.along, fit.grid.along, y) for y in predicted])
        outputs[np.isin(test, self.runs)] = np.c_[
            root_mean_square(apart),
            root_mean_square(curves - fit.components.mean),
            root_mean_square(inside) ** 2,
            final.components.scores(regridded)[:, : final.count],
        ]
        return outputs


@dataclass(frozen=True)
class ResponseLearner(Learner[list[_Fit], list[np.ndarray]]):
    sensors: Sequence[SensorRuns]
    stage = "Validating"

    def fit(self, train: np.ndarray) -> list[_Fit]:
        return [sensor.fit(train) for sensor in self.sensors]

    def predict(self, fitted: list[_Fit], rows: np.ndarray) -> list[np.ndarray]:
        return [sensor.predict(fit, rows) for sensor, fit in zip(self.sensors, fitted, strict=True)]


def held_out_errors(held_out: OutOfFold, units: int) -> list[CurveErrors]:
    """For each sensor, with an entry per unit."""
    found = []
    for by_fold in zip(*held_out.outputs, strict=True):
        outputs = np.full((units, by_fold[0].shape[1]), np.nan)
        outputs[held_out.splitter.test_rows] = np.vstack(by_fold)
        found.append(CurveErrors(outputs[:, 0], outputs[:, 1], outputs[:, 2], outputs[:, 3:]))
    return found
