"""Functional design of experiments: from factors to scores to curves, and the best settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.units import Units
from runout.doe import Design, DesignFactor
from runout.functional import (
    CurveGoal,
    CurveResponse,
    best_settings,
    factor_importances,
)
from runout.questions.curves._sensors import FittedSensor
from runout.questions.curves._validation import CurveErrors, held_out_errors
from runout.questions.curves.model import score_columns
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement, judge

_BASELINE = "the mean curve"
_FEWEST_RUNS = 6
_RUNS_TO_FIT = 20_000


@dataclass(frozen=True)
class Runs:
    """The units and sensors of an experiment, with the factors' settings."""

    design: Design
    settings: np.ndarray  # units x factors
    runs: np.ndarray  # the units that have all settings and a curve
    sensors: Sequence[FittedSensor]
    findings: Sequence[Finding]


@dataclass(frozen=True)
class Experiment(Runs):
    responses: Sequence[CurveResponse]  # per sensor, of all runs
    folds: np.ndarray  # per unit, from 1; NaN where not judged
    errors: Sequence[CurveErrors]  # per sensor
    judgement: Judgement
    importances: np.ndarray  # per factor, the share of the curves' variance that it moves
    best: np.ndarray | None

    @property
    def best_by_name(self) -> dict[str, float | str]:
        pairs = zip(self.design.factors, () if self.best is None else self.best, strict=False)
        return {f.name: f.value(at) for f, at in pairs}

    def metrics(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those of the model, and those of its baseline."""
        each = {s.name: one for s, one in zip(self.sensors, self.errors, strict=True)}
        metrics = {
            "r2": self.judgement.gain,
            "rmse": {name: np.sqrt(np.nanmean(one.error**2)) for name, one in each.items()},
            "band_coverage": {name: np.nanmean(one.coverage) for name, one in each.items()},
        }
        errors = {name: np.sqrt(np.nanmean(one.baseline_error**2)) for name, one in each.items()}
        return metrics, {_BASELINE: {"rmse": errors}}

    def decision(self) -> dict[str, Any] | None:
        """The best settings, with how near to the ideal their predicted curves come."""
        if self.best is None:
            return None
        decision: dict[str, Any] = {"settings": self.best_by_name}
        terms = self.design.matrix(self.best[None])
        for sensor, response in zip(self.sensors, self.responses, strict=True):
            for name, value in sensor.model.ideal.compare(terms @ response.shapes).items():
                decision.setdefault(name, {})[sensor.name] = float(value[0])
        return decision

    def predictions(self) -> pl.DataFrame:
        """Each run's held-out scores, and the error of its held-out curve."""
        columns: dict[str, np.ndarray] = {}
        for sensor, held in zip(self.sensors, self.errors, strict=True):
            scores = score_columns(sensor.name, held.scores)
            columns |= {f"{name}_predicted": values for name, values in scores.items()}
            columns[f"{sensor.name}_error"] = held.error
            columns[f"{sensor.name}_baseline_error"] = held.baseline_error
        columns["fold"] = self.folds
        return pl.DataFrame(columns, nan_to_null=True).cast({"fold": pl.Int64})


def select_runs(units: Units, names: Sequence[str], sensors: Sequence[FittedSensor]) -> Runs:
    """What the columns ``names`` can be the factors of."""
    has_settings = np.all([units.facts[name].is_not_null().to_numpy() for name in names], axis=0)
    has_curve = np.any([sensor.measures.scored for sensor in sensors], axis=0)
    runs, findings = np.flatnonzero(has_settings & has_curve), []
    if blank := int((has_curve & ~has_settings).sum()):
        message = f"The experiment leaves out {counted(blank, 'unit')} with a blank factor."
        findings.append(Finding("blank_factors", message, tuple(names)))
    usable = [s for s in sensors if s.measures.scored[runs].sum() >= _FEWEST_RUNS]
    if not usable:
        raise InputError(
            f"--factors needs {_FEWEST_RUNS} runs or more that have a curve and every setting, "
            f"and there are {len(runs)}. Add runs, or name fewer factors.",
            option="factors",
        )
    if unused := [s.name for s in sensors if s.measures.scored[runs].sum() < _FEWEST_RUNS]:
        message = f"The experiment leaves out {listed(unused)}, which too few runs have."
        findings.append(Finding("too_few_runs", message, tuple(unused)))
    design = Design.of([DesignFactor.of(units.facts[name][runs]) for name in names])
    settings = np.column_stack([f.settings(units.facts[f.name]) for f in design.factors])
    return Runs(design, settings, runs, usable, findings)


def evaluate_experiment(data: Runs, held_out: OutOfFold, seed: int) -> Experiment:
    """Model the curves of all runs from the factors, judge that model, and seek the ideal."""
    design, settings, runs, sensors = data.design, data.settings, data.runs, data.sensors
    responses, goals = [], []
    for sensor in sensors:
        rows, ideal = (
            sample_rows(runs[sensor.measures.scored[runs]], _RUNS_TO_FIT),
            sensor.model.ideal,
        )
        terms = design.matrix(settings[rows])
        responses.append(CurveResponse.fit(sensor.fit, terms, sensor.observed(rows)))
        if ideal.has_target or ideal.limited.any():
            goals.append(CurveGoal(responses[-1].shapes, sensor.fit.variation, **vars(ideal)))
    best = best_settings(design, goals, seed) if goals else None
    folds = np.full(len(settings), np.nan)
    for number, fold in enumerate(held_out.splitter.folds, 1):
        folds[fold.test] = number
    errors, scales = held_out_errors(held_out, len(settings)), [s.fit.variation for s in sensors]
    tried = design.matrix(settings[sample_rows(runs, _RUNS_TO_FIT)])
    findings = [*data.findings, *held_out.splitter.findings, *_design_findings(design, tried, best)]
    return Experiment(
        **vars(replace(data, findings=findings)),
        responses=responses,
        folds=folds,
        errors=errors,
        judgement=_judge(errors, scales, held_out.splitter, seed),
        importances=factor_importances(design, settings[sample_rows(runs, 500)], responses, scales),
        best=best,
    )


def _judge(
    each: Sequence[CurveErrors], scales: Sequence[float], splitter: Splitter, seed: int
) -> Judgement:
    """Squared errors, with each sensor in units of its own variance."""
    errors = np.array([(one.error, one.baseline_error) for one in each])
    errors /= np.array(scales)[:, None, None]
    judged = ~np.isnan(errors[:, 0]).all(axis=0)
    if not judged.any():
        raise InputError("No run can be judged by the others. Check --group.", option="group")
    losses, baseline = np.nansum(errors**2, axis=0)[:, judged]
    return judge(
        "squared error",
        losses,
        {_BASELINE: baseline},
        splitter.clusters(np.flatnonzero(judged), (losses - baseline)[:, None]),
        seed,
    )


def _design_findings(design: Design, tried: np.ndarray, best: np.ndarray | None) -> list[Finding]:
    remarks = {}
    if len(design.factors) > 1 and not design.has_interactions:
        remarks["no_interactions"] = "The factors have too many interactions to model, so none is."
    if (rank := np.linalg.matrix_rank(tried)) < len(design.terms):
        remarks["aliased_terms"] = (
            f"The runs can tell apart only {rank} of the model's {len(design.terms)} terms. "
            "The penalty shares out the rest, so trust single terms less than the whole curve."
        )
    if best is not None:
        inverse = np.linalg.inv(tried.T @ tried + 1e-3 * np.eye(tried.shape[1]))
        both = np.vstack([design.matrix(best[None]), tried])
        leverages = ((both @ inverse) * both).sum(axis=1)
        if leverages[0] > 3 * leverages[1:].max():
            remarks["untried_settings"] = (
                "The best settings are a combination unlike any that was run. Confirm them first."
            )
    names = tuple(factor.name for factor in design.factors)
    return [Finding(kind, message, names) for kind, message in remarks.items()]
