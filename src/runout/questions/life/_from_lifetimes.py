"""Remaining life from lifetimes alone: ages at failure, and of the units still running."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.durations import is_plain
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.life._costs import prices_of
from runout.questions.life._lifetime_model import (
    LifetimeModel,
    TableIntake,
    read_lifetimes,
)
from runout.questions.life._lifetime_table import open_lifetimes
from runout.questions.life._page_lifetimes import Study, build_page
from runout.questions.life.spec import LifeSpec
from runout.schema.drift.reference import DriftReference
from runout.schema.lives.cutting import unit_of
from runout.store.files import plain
from runout.survival import (
    FAMILIES,
    LifeDistribution,
    Lifetimes,
    b_life_bounds,
    best_interval,
    fit_life_law,
    kaplan_meier,
)
from runout.validation.metrics import means
from runout.validation.resampling import Estimate, estimate
from runout.validation.splits import assign_folds
from runout.validation.verdict import Judgement, judge

_CLEARLY_BETTER = 2.0  # in log-likelihood
_FOLDS = 5
_FEWEST_TO_VALIDATE = 5
_Z = 1.959963984540054


def answer(spec: LifeSpec) -> Result:
    table = read_lifetimes(spec.readings, spec.read_options, spec.id)
    intake, data, used, failed, findings = open_lifetimes(spec, table)
    if spec.horizon and not is_plain(spec.horizon):
        raise InputError(f"Give --horizon as a plain number, in the unit of '{intake.age}'.")
    pooled = {family: fit_life_law(data.pooled, family) for family in FAMILIES}
    laws = {f: fit_life_law(data, f) for f in FAMILIES} if data.covariates.size else pooled
    lead = laws["lognormal"].log_likelihood - laws["weibull"].log_likelihood
    law = laws[spec.distribution or ("lognormal" if lead > _CLEARLY_BETTER else "weibull")]
    prices, assumed = prices_of(spec, pooled[law.family])
    interval, rate, never = best_interval(law, prices)
    model = LifetimeModel(intake, law, interval, float(spec.horizon) if spec.horizon else None)

    scores: dict[str, dict[str, Estimate]] = {}
    predictions, judgement = model.table(table.frame, failed), None
    if data.covariates.size and data.failed.sum() >= _FEWEST_TO_VALIDATE:
        folds = assign_folds(data.failed * 1.0, np.arange(len(data.age)), _FOLDS, spec.seed)
        held, scores, judgement = _validate(data, law, folds, spec.seed)
        fold_of = np.full(len(used), _FOLDS)
        fold_of[used] = folds
        models = [replace(model, law=own, interval=best_interval(own, prices)[0]) for own in held]
        predictions = _held_out([*models, model], table.frame, failed, fold_of)
    counts = np.ones(len(used))
    counts[used] = data.count
    actions = predictions["action"].to_frame().with_columns(units=counts).drop_nulls()
    decision = {
        "cost_of_failure": prices.failure,
        "cost_of_replacement": prices.replacement,
        "costs_assumed": bool(assumed),
        "actions": dict(actions.group_by("action").sum().sort("action").iter_rows()),
        "fixed_interval": interval,
        "policies": {"fixed_interval": {"cost_rate": rate}, "run_to_failure": {"cost_rate": never}},
    }
    described = {str(family): _described(data.pooled, own) for family, own in pooled.items()}
    effects, drivers = _effects(intake, data, law)
    curve = kaplan_meier(data)
    summary: dict[str, Any] = {
        "approach": "lifetimes",
        "why": "There are ages but no readings, so a distribution of lives is fitted, and each "
        "unit's remaining life follows from the age that it has reached.",
        "time_unit": unit_of(intake.age),
        "units": data.count.sum(),
        "failures": data.count @ data.failed,
        "censored": data.count @ ~data.failed,
        "distribution": law.family,
        **described,
        "covariates": effects,
        "horizon": model.horizon,
        "verdict": judgement,
    }
    if model.horizon:
        risks = predictions["probability"].fill_null(0).to_numpy()
        summary["expected_failures"] = risks @ (counts * ~failed)
    findings += [*_cautions(data, interval), *assumed]
    study = Study(
        spec, data, pooled, curve, summary, decision, scores, judgement, predictions, findings
    )
    return Result(
        spec=spec,
        page=build_page(study),
        metrics=plain(scores.get("model", {})),
        baselines=plain({name: own for name, own in scores.items() if name != "model"}),
        decision=plain(decision),
        drivers=plain(drivers),
        findings=findings,
        summary=plain(summary | {"kaplan_meier": curve}),
        tables={"predictions": predictions},
        model=Model(spec.question, model, DriftReference.learn(model.sample(table.frame))),
    )


def _cautions(data: Lifetimes, interval: float) -> list[Finding]:
    findings, oldest = [], float(data.age.max())
    if (failures := data.count @ data.failed) < 10:
        message = f"The fit rests on {counted(int(failures), 'failure')}. Go by the bounds of B10."
        findings.append(Finding("few_failures", message))
    if np.isfinite(interval) and interval > oldest:
        message = f"The best interval lies beyond the greatest age seen, {number(oldest)}."
        findings.append(Finding("extrapolated", message))
    return findings


def _described(data: Lifetimes, law: LifeDistribution) -> dict[str, Any]:
    low, high = np.exp(np.outer([-_Z, _Z], np.sqrt(np.diag(law.covariance).clip(0))).clip(-50, 50))
    if law.family == "weibull":
        own = {"shape": law.shape, "shape_bounds": [law.shape * low[1], law.shape * high[1]]}
        own |= {"scale": law.scale, "scale_bounds": [law.scale * low[0], law.scale * high[0]]}
    else:
        own = {"mu": law.coefficients[0], "sigma": law.spread}
    return own | {
        "b10": Estimate(law.b_life(0.1), *b_life_bounds(data, law)),
        "median": law.b_life(0.5),
        "log_likelihood": law.log_likelihood,
    }


def _effects(
    intake: TableIntake, data: Lifetimes, law: LifeDistribution
) -> tuple[list[dict], list[dict]]:
    """How each term stretches a life, and the covariates by how far they move lives."""
    terms = [(one.name, term) for one in intake.covariates for term in one.terms]
    slopes, errors = law.coefficients[1:], np.sqrt(np.diag(law.covariance)[1:-1].clip(0))
    factors = np.exp(np.clip([slopes, slopes - _Z * errors, slopes + _Z * errors], -50, 50)).T
    effects = [
        {"source": source, "term": term, "life_factor": Estimate(*own)}
        for (source, term), own in zip(terms, factors.tolist(), strict=True)
    ]
    sizes = {}
    for one in intake.covariates:
        moved = data.covariates @ (slopes * [source == one.name for source, _ in terms])
        sizes[one.name] = np.average(
            np.abs(moved - np.average(moved, weights=data.count)), weights=data.count
        )
    order = sorted((name for name in sizes if sizes[name] > 0), key=lambda name: -sizes[name])
    total = sum(sizes.values())
    return effects, [
        {"source": n, "importance": sizes[n], "share": sizes[n] / total} for n in order
    ]


def _validate(
    data: Lifetimes, law: LifeDistribution, folds: np.ndarray, seed: int
) -> tuple[list[LifeDistribution], dict[str, dict[str, Estimate]], Judgement]:
    """The log loss of what befell each held-out unit, with the covariates and by age alone.

    A failure counts as one within its tenth of the failures' ages, so the loss has no unit.
    """
    edges = np.unique(
        np.r_[0, np.quantile(data.age[data.failed], np.arange(1, 10) / 10), data.age.max()]
    )
    after = np.searchsorted(edges, data.age)
    since = np.where(data.failed, np.maximum(edges[after - 1], data.entry), data.age)
    losses, held = {"model": np.empty(len(folds)), "age": np.empty(len(folds))}, []
    for fold in range(_FOLDS):
        own = folds == fold
        for name, known in (("age", data.pooled), ("model", data)):
            fitted = fit_life_law(known.only(~own), law.family, steady=True)
            stretch = fitted.stretch(known.covariates[own])
            entry, start, stop = (
                fitted.log_survival(a[own] / stretch) for a in (data.entry, since, edges[after])
            )
            within = np.log(np.maximum(-np.expm1(stop - start), 1e-12))
            losses[name][own] = np.minimum(entry - start - data.failed[own] * within, 30)
        held.append(fitted)
    rows = np.arange(len(folds))
    losses = {name: own * data.count / data.count.mean() for name, own in losses.items()}
    scores = {
        name: {"log_loss": own} for name, own in estimate([means(**losses)], rows, seed).items()
    }
    return held, scores, judge("log loss", losses.pop("model"), losses, rows, seed)


def _held_out(
    models: list[LifetimeModel], frame: pl.DataFrame, failed: np.ndarray, folds: np.ndarray
) -> pl.DataFrame:
    parts = [
        models[k].table(frame.filter(folds == k), failed[folds == k]) for k in np.unique(folds)
    ]
    return pl.concat(parts, how="vertical_relaxed")[np.argsort(np.argsort(folds, kind="stable"))]
