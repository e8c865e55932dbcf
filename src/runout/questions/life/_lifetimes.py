"""Remaining life from lifetimes alone: ages at failure, and of the units still running."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Page
from runout.data.durations import is_plain
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.pipeline.question import Question
from runout.pipeline.status import with_status
from runout.questions.life._costs import cost_entries, prices_of
from runout.questions.life._lifetime_model import LifetimeModel
from runout.questions.life._page_lifetimes import LifetimeEvaluation, lifetimes_page
from runout.questions.life.spec import LifeSpec
from runout.schema.lives.cutting import unit_of
from runout.schema.lives.lifetimes import LifetimeSchema, LifetimeTable, read_lifetimes
from runout.survival import (
    FAMILIES,
    LifeDistribution,
    Lifetimes,
    b_life_bounds,
    best_interval,
    fit_life_law,
    kaplan_meier,
    overdue_age,
)
from runout.survival.renewals import expected_replacements, planning_period
from runout.validation.cross_validation import Learner, OutOfFold, cross_validate
from runout.validation.metrics import means
from runout.validation.resampling import Estimate, estimate
from runout.validation.splits import assign_folds, plain_folds
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement, SampleSize, judge

_CLEARLY_BETTER = 2.0  # in log-likelihood
_FOLDS = 5
_FEWEST_TO_VALIDATE = 5
_Z = 1.959963984540054


@dataclass(frozen=True)
class LawLearner(Learner[LifeDistribution, np.ndarray]):
    """Fits a distribution of the same family as ``law``. An output is the log loss of each row."""

    lifetimes: Lifetimes
    law: LifeDistribution
    pooled: dict[Any, LifeDistribution]  # of each family, on all rows and without covariates

    def fit(self, train: np.ndarray) -> LifeDistribution:
        return fit_life_law(self.lifetimes.only(train), self.law.family, steady=True)

    def predict(self, fitted: LifeDistribution, rows: np.ndarray) -> np.ndarray:
        # A failure counts as one within its tenth of the failures' ages, so the loss has no unit.
        age, failed = self.lifetimes.age, self.lifetimes.failed
        edges = np.unique(np.r_[0, np.quantile(age[failed], np.arange(1, 10) / 10), age.max()])
        return fitted.log_losses(self.lifetimes.only(rows), edges)


class FromLifetimes(Question[LifeSpec, LifetimeTable]):
    @property
    def horizon(self) -> float | None:
        return float(self.spec.horizon) if self.spec.horizon else None

    def prepare(self) -> LifetimeTable:
        spec = self.spec
        roles = ("age", "failed", "censored", "count", "entry")
        columns = {role: getattr(spec, role) for role in roles}
        others = {"ids": spec.id, "covariates": spec.covariates, "ignore": spec.ignore}
        data = read_lifetimes(spec.readings, spec.read_options, columns, **others)
        if spec.horizon and not is_plain(spec.horizon):
            raise InputError(
                f"Give --horizon as a plain number, in the unit of '{data.schema.age}'.",
                option="horizon",
            )
        return data

    def plan(self, data: LifetimeTable) -> Splitter:
        """Only the effect of covariates is validated."""
        lifetimes = _used_lifetimes(data)
        failed, rows = lifetimes.failed, np.arange(data.used.sum())
        if not lifetimes.covariates.size or failed.sum() < _FEWEST_TO_VALIDATE:
            return Splitter()
        fold_of = assign_folds(failed * 1.0, rows, _FOLDS, self.spec.seed)
        return Splitter("stratified", plain_folds(rows, fold_of))

    def learner(self, data: LifetimeTable, splitter: Splitter) -> LawLearner:
        """The family is chosen on all rows, and that fit is the one to save."""
        lifetimes = _used_lifetimes(data)
        pooled = {family: fit_life_law(lifetimes.pooled, family) for family in FAMILIES}
        laws = pooled
        if lifetimes.covariates.size:
            laws = {family: fit_life_law(lifetimes, family) for family in FAMILIES}
        lead = laws["lognormal"].log_likelihood - laws["weibull"].log_likelihood
        family = self.spec.distribution or ("lognormal" if lead > _CLEARLY_BETTER else "weibull")
        return LawLearner(lifetimes, laws[family], pooled)

    def evaluate(self, data: LifetimeTable, held_out: OutOfFold) -> LifetimeEvaluation:
        spec, learner = self.spec, held_out.learner
        lifetimes, law, pooled = learner.lifetimes, learner.law, learner.pooled
        prices, assumed = prices_of(spec, pooled[law.family])
        interval, rate, never = best_interval(law, prices)
        due = interval if np.isfinite(interval) else overdue_age(law, prices)
        model = LifetimeModel(data.schema, law, due, self.horizon)
        scores, judgement = _judge(held_out, spec.seed) if held_out.outputs else ({}, None)
        predictions, checks = _predictions(data, held_out, model), model.checks(data.frame)
        predictions = with_status(
            predictions, model.status_rule, checks, model.evidence(data.frame, data.coded)
        )
        counts = np.where(data.used, data.count, 1.0)
        actions = predictions["action"].to_frame().with_columns(units=counts).drop_nulls()
        policies = {"fixed_interval": {"cost_rate": rate}, "run_to_failure": {"cost_rate": never}}
        decision = cost_entries(spec, prices) | {
            "actions": dict(actions.group_by("action").sum().sort("action").iter_rows()),
            "fixed_interval": interval,
            "due_at": due,
            "policies": policies,
        }
        effects, drivers = _effects(data.schema, lifetimes, law)
        summary: dict[str, Any] = {
            "approach": "lifetimes",
            "why": "There are ages but no readings, so a distribution of lives is fitted, and each "
            "unit's remaining life follows from the age that it has reached.",
            "time_unit": unit_of(data.schema.age),
            "units": lifetimes.count.sum(),
            "failures": lifetimes.count @ lifetimes.failed,
            "censored": lifetimes.count @ ~lifetimes.failed,
            "distribution": law.family,
            **{family: _described(lifetimes.pooled, own) for family, own in pooled.items()},
            "covariates": effects,
            "horizon": model.horizon,
            "verdict": judgement,
        }
        if model.horizon:
            risks = predictions["probability"].fill_null(0).to_numpy()
            summary["expected_failures"] = risks @ (counts * ~data.failed)
        tables = {"predictions": predictions}
        if (running := _running(data)).count.any():
            period = planning_period(law, lifetimes.age.max(), model.horizon)
            tables["replacements"] = expected_replacements(law, running, period)
        return LifetimeEvaluation(
            judgement=judgement,
            sample_size=SampleSize(int(summary["failures"]), "failure"),
            metrics=scores.pop("model", {}),
            baselines=scores,
            decision=decision,
            drivers=drivers,
            findings=[*data.findings, *_cautions(lifetimes, interval), *assumed],
            tables=tables,
            model=model,
            training_inputs=model.sample(data.frame),
            input_checks=checks,
            lifetimes=lifetimes,
            laws=pooled,
            summary=summary | {"kaplan_meier": kaplan_meier(lifetimes)},
        )

    def summary(self, evaluation: LifetimeEvaluation) -> dict[str, Any]:
        return evaluation.summary

    def report(self, evaluation: LifetimeEvaluation) -> Page:
        return lifetimes_page(evaluation)


def _all_lifetimes(data: LifetimeTable) -> Lifetimes:
    covariates = data.schema.matrix(data.frame)
    return Lifetimes(data.age, data.failed, data.count, data.entry, covariates)


def _used_lifetimes(data: LifetimeTable) -> Lifetimes:
    return _all_lifetimes(data).only(data.used)


def _running(data: LifetimeTable) -> Lifetimes:
    """With the new units, which teach nothing yet but will need replacing too."""
    return _all_lifetimes(data).only(~data.failed & ~np.isnan(data.age + data.count))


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
    schema: LifetimeSchema, data: Lifetimes, law: LifeDistribution
) -> tuple[list[dict], list[dict]]:
    """How each term stretches a life, and the covariates by how far they move lives."""
    terms = [(one.name, term) for one in schema.covariates for term in one.terms]
    slopes, errors = law.coefficients[1:], np.sqrt(np.diag(law.covariance)[1:-1].clip(0))
    factors = np.exp(np.clip([slopes, slopes - _Z * errors, slopes + _Z * errors], -50, 50)).T
    effects = [
        {"source": source, "term": term, "life_factor": Estimate(*own)}
        for (source, term), own in zip(terms, factors.tolist(), strict=True)
    ]
    sizes = {}
    for one in schema.covariates:
        moved = data.covariates @ (slopes * [source == one.name for source, _ in terms])
        moved -= np.average(moved, weights=data.count)
        sizes[one.name] = np.average(np.abs(moved), weights=data.count)
    order = sorted((name for name in sizes if sizes[name] > 0), key=lambda name: -sizes[name])
    total = sum(sizes.values())
    drivers = [{"source": n, "importance": sizes[n], "share": sizes[n] / total} for n in order]
    return effects, drivers


def _judge(held_out: OutOfFold, seed: int) -> tuple[dict[str, dict[str, Estimate]], Judgement]:
    """The held-out log loss with the covariates, and by age alone."""
    learner, lifetimes = held_out.learner, held_out.learner.lifetimes
    by_age = cross_validate(replace(learner, lifetimes=lifetimes.pooled), held_out.splitter)
    losses = {
        name: own.in_row_order(own.outputs) * lifetimes.count / lifetimes.count.mean()
        for name, own in (("model", held_out), ("age", by_age))
    }
    rows = np.arange(len(lifetimes.age))
    scores = {
        name: {"log_loss": own} for name, own in estimate([means(**losses)], rows, seed).items()
    }
    return scores, judge("log loss", losses.pop("model"), losses, rows, seed)


def _predictions(data: LifetimeTable, held_out: OutOfFold, saved: LifetimeModel) -> pl.DataFrame:
    """A failed unit by the model of the fold that tests it, and any other by the saved model.

    So the actions follow the interval that the report states.
    """
    if not held_out.outputs:
        return saved.table(data.frame, data.failed)
    used, is_held = np.flatnonzero(data.used), data.used & data.failed
    parts = [
        (replace(saved, law=law), used[fold.test][is_held[used[fold.test]]])
        for fold, law, _ in held_out.by_fold
    ]
    parts.append((saved, np.flatnonzero(~is_held)))
    tables = [
        model.table(data.frame[rows], data.failed[rows]) for model, rows in parts if len(rows)
    ]
    order = np.argsort(np.concatenate([rows for _, rows in parts]))
    return pl.concat(tables, how="vertical_relaxed")[order]


QUESTION = FromLifetimes
