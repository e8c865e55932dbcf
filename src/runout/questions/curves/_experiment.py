"""Functional design of experiments: from factors to scores to curves, and the best settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.units import Units
from runout.functional import (
    CurveGoal,
    Design,
    DesignFactor,
    FPCAOptions,
    best_settings,
)
from runout.questions.curves._response import HeldOut, Response, hold_out
from runout.questions.curves._sensors import Sensor
from runout.schema.target import as_labels
from runout.validation.splits import assign_folds
from runout.validation.verdict import Judgement, judge

BASELINE = "the mean curve"
_FEWEST_RUNS, _MOST_LEVELS = 6, 12
_RUNS_TO_FIT, _RUNS_TO_VALIDATE = 20_000, 2000


@dataclass(frozen=True)
class Experiment:
    design: Design
    settings: np.ndarray  # units x factors
    runs: np.ndarray  # the units that have all settings and a curve
    sensors: tuple[Sensor, ...]
    responses: tuple[Response, ...]
    folds: np.ndarray  # per unit, from 1; NaN where not judged
    held_out: tuple[HeldOut, ...]
    judgement: Judgement
    importances: np.ndarray  # per factor, the share of the curves' variance that it moves
    best: np.ndarray | None
    findings: tuple[Finding, ...]

    def predicted(self, settings: np.ndarray, sensor: int) -> np.ndarray:
        return self.design.matrix(settings[None]) @ self.responses[sensor].shapes

    @property
    def best_by_name(self) -> dict[str, float | str]:
        pairs = zip(self.design.factors, () if self.best is None else self.best, strict=False)
        return {f.name: f.levels[int(at)] if f.levels else float(at) for f, at in pairs}


def run_experiment(
    units: Units, names: Sequence[str], sensors: Sequence[Sensor], options: FPCAOptions, seed: int
) -> Experiment:
    """Model the curves from the columns ``names``, validate that, and seek the ideal."""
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
            f"and there are {len(runs)}. Add runs, or name fewer factors."
        )
    if unused := [s.name for s in sensors if s.measures.scored[runs].sum() < _FEWEST_RUNS]:
        message = f"The experiment leaves out {listed(unused)}, which too few runs have."
        findings.append(Finding("too_few_runs", message, tuple(unused)))
    coded = [_factor(units.facts[name], runs) for name in names]
    design, settings = Design.of([f for f, _ in coded]), np.column_stack([s for _, s in coded])

    responses = []
    for sensor in usable:
        rows = sample_rows(runs[sensor.measures.scored[runs]], _RUNS_TO_FIT)
        terms = design.matrix(settings[rows])
        responses.append(Response.fit(sensor.model.fit, terms, sensor.observed(rows)))
    groups, folds = _deal(units, sample_rows(runs, _RUNS_TO_VALIDATE, seed), seed)
    held_out = tuple(hold_out(sensor, design, settings, folds, options) for sensor in usable)
    best = _seek(design, usable, responses, seed)
    tried = design.matrix(settings[sample_rows(runs, _RUNS_TO_FIT)])
    return Experiment(
        design=design,
        settings=settings,
        runs=runs,
        sensors=tuple(usable),
        responses=tuple(responses),
        folds=folds,
        held_out=held_out,
        judgement=_judge(usable, held_out, groups, seed),
        importances=_importances(design, settings[sample_rows(runs, 500)], usable, responses),
        best=best,
        findings=(*findings, *_design_findings(design, tried, best)),
    )


def _factor(column: pl.Series, runs: np.ndarray) -> tuple[DesignFactor, np.ndarray]:
    """A column as a factor, and each unit's setting of it."""
    levels = column[runs].unique().sort()
    if len(levels) < 2:
        raise InputError(f"The factor '{column.name}' never changes. Take it out of --factors.")
    if column.dtype.is_numeric():
        return DesignFactor(
            column.name, levels[0], levels[-1], curved=len(levels) > 2
        ), column.to_numpy()
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"The factor '{column.name}' has {len(levels):,} different labels, "
            f"and at most {_MOST_LEVELS} can be modelled. Group them, or take it out of --factors."
        )
    codes = column.replace_strict(levels, range(len(levels)), default=None, return_dtype=pl.Float64)
    return DesignFactor(column.name, 0, len(levels) - 1, tuple(as_labels(levels))), codes.to_numpy()


def _deal(units: Units, runs: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's group and fold. A small design can spare only one run at a time."""
    groups = np.arange(len(units))
    if units.group is not None:
        ranks = units.group.rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
        groups = np.where(ranks > 0, -ranks, groups)
    count = min(
        len(np.unique(groups[runs])), 20 if len(runs) <= 20 else 10 if len(runs) <= 80 else 5
    )
    if count < 2:
        raise InputError("Validation keeps groups whole, and all runs belong to one. Drop --group.")
    folds = np.full(len(units), np.nan)
    folds[runs] = assign_folds(np.zeros(len(runs)), groups[runs], count, seed) + 1
    return groups, folds


def _judge(
    sensors: Sequence[Sensor], held_out: Sequence[HeldOut], groups: np.ndarray, seed: int
) -> Judgement:
    """Squared errors, with each sensor in units of its own variance."""
    errors = np.array([(one.error, one.baseline_error) for one in held_out])
    errors /= np.array([sensor.variation for sensor in sensors])[:, None, None]
    judged = ~np.isnan(errors[:, 0]).all(axis=0)
    if not judged.any():
        raise InputError("No run can be judged by the others. Check --group.")
    losses, baseline = np.nansum(errors**2, axis=0)[:, judged]
    return judge("squared error", losses, {BASELINE: baseline}, groups[judged], seed)


def _seek(
    design: Design, sensors: Sequence[Sensor], responses: Sequence[Response], seed: int
) -> np.ndarray | None:
    wishes = [
        CurveGoal(response.shapes, sensor.variation, **vars(sensor.model.ideal))
        for sensor, response in zip(sensors, responses, strict=True)
        if sensor.model.ideal.has_target or sensor.model.ideal.limited.any()
    ]
    return best_settings(design, wishes, seed) if wishes else None


def _importances(
    design: Design, settings: np.ndarray, sensors: Sequence[Sensor], responses: Sequence[Response]
) -> np.ndarray:
    """Half the mean squared change of the curves when one factor takes another run's setting."""
    rng = np.random.default_rng(0)
    gram = sum(
        response.shapes @ response.shapes.T / response.shapes.shape[1] / sensor.variation**2
        for sensor, response in zip(sensors, responses, strict=True)
    )
    before = np.repeat(settings, 2000 // len(settings) + 1, axis=0)
    shares = []
    for factor in range(len(design.factors)):
        after = before.copy()
        after[:, factor] = rng.permutation(after[:, factor])
        change = design.matrix(after) - design.matrix(before)
        shares.append(((change @ gram) * change).sum(axis=1).mean() / 2 / len(sensors))
    return np.clip(shares, 0, 1)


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
