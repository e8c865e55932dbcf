"""Remaining life from an indicator on its way to a threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.data.content import Page
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.pipeline.lives import LifeSchema
from runout.pipeline.question import Question
from runout.questions.life._data import LifeData, read_training_lives
from runout.questions.life._evaluation import LifeEvaluation, evaluate_forecasts
from runout.questions.life._forecasters import DegradationForecaster
from runout.questions.life._page import build_page
from runout.questions.life._page_method import degradation_blocks
from runout.questions.life.spec import LifeSpec
from runout.survival import (
    LAWS,
    DegradationModel,
    Expression,
    LifeForecast,
    LifeHistories,
    ParticleFilterModel,
    first_readings,
    fit_custom_law,
    fit_degradation,
    prior_names,
)
from runout.survival.backtest import FEWEST_FAILURES, fleet_law, foreseen_law, gather_forecasts
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.splitter import NO_ROWS, Fold, Splitter

_AGE = "t"
_HORIZON = 10  # times the longest record
_MOST_JUDGED = 4000
_MOST_TO_FIT = 8000  # readings for the few parameters of the fleet; forecasts use them all
_FitLaw = Callable[[LifeHistories], DegradationModel | ParticleFilterModel]


@dataclass(frozen=True, kw_only=True)
class DegradationData(LifeData):
    indicator: str
    far: float  # a remaining life far beyond any on record


@dataclass(frozen=True)
class DegradationLearner(Learner[DegradationForecaster, LifeForecast]):
    stage = "Learning"

    fit_law: _FitLaw
    lives: LifeHistories
    fold_of: np.ndarray  # per life
    used: np.ndarray  # per life
    indicator: str
    horizon: float

    def fit(self, train: int) -> DegradationForecaster:
        lives = self.lives.only(self.used & (self.fold_of != train)).thinned(_MOST_TO_FIT)
        return DegradationForecaster(self.fit_law(lives), self.indicator, self.horizon)

    def predict(self, fitted: DegradationForecaster, rows: np.ndarray) -> LifeForecast:
        return fitted.forecast(self.lives, rows)


class FromDegradation(Question[LifeSpec, DegradationData]):
    def prepare(self) -> DegradationData:
        spec = self.spec
        schema, records = read_training_lives(spec)
        assert spec.fails_at is not None and schema.indicator
        indicator, threshold = schema.indicator, spec.fails_at
        start = float(np.median(first_readings(records.lives)))
        if start == threshold:
            raise InputError(
                f"'{indicator}' starts at --fails-at {threshold:g}. Give its value at failure.",
                option="fails_at",
            )
        schema = replace(schema, crossing=(start, threshold))
        records = schema.to_threshold(records)
        lives, span = records.lives, float(records.lives.age.max())
        if span == 0 and not spec.prior:
            raise InputError(
                "Every unit has one reading at age zero, which shows no rate of wear. Check --id "
                "and --time, or state a typical life with --prior life=MEAN:DEVIATION."
            )
        stated_life = spec.priors.get("life", (0.0,))[0]
        horizon = schema.calendar.length(spec.horizon, "--horizon")
        far = _HORIZON * max(span, stated_life) or 1.0
        horizon = horizon or far
        failures = (lives.failed & (np.diff(lives.offsets) > 1)).sum()
        return DegradationData(
            schema,
            records,
            lives.checkpoints(_MOST_JUDGED),
            spec.seed,
            horizon,
            sees_to=horizon,
            judged_to=max(horizon, far),
            can_validate=failures >= FEWEST_FAILURES,
            indicator=indicator,
            far=far,
        )

    def plan(self, data: DegradationData) -> Splitter:
        is_held = data.lives.failed[data.lives.owner[data.rows]] & data.can_validate
        folds = data.folds.testing(data.rows[is_held]) if data.can_validate else ()
        # Lives that have not failed hold no answer to leak, so the saved model forecasts them.
        rest = Fold(len(folds), data.rows[~is_held])
        return Splitter("grouped", (*folds, rest), (Fold(rest.train, NO_ROWS),))

    def learner(self, data: DegradationData, splitter: Splitter) -> DegradationLearner:
        lives, (start, threshold) = data.lives, data.schema.crossing
        fit_law = _law_fitter(self.spec, lives, data.schema, data.judged_to)
        fold_of = data.folds.fold_of if data.can_validate else np.full(len(lives), -1)
        # A unit that is past the threshold from the start shows nothing of the way there.
        progress = (lives.values[:, 0] - start) / (threshold - start)
        used = np.logical_or.reduceat(progress < 1, lives.offsets[:-1])
        return DegradationLearner(fit_law, lives, fold_of, used, data.indicator, data.sees_to)

    def evaluate(self, data: DegradationData, held_out: OutOfFold) -> LifeEvaluation:
        lives, saved, (start, threshold) = data.lives, held_out.saved, data.schema.crossing
        forecast = gather_forecasts(held_out, held_out.outputs)
        last = forecast[np.isin(data.rows, lives.last)]
        details = {
            "indicator": data.indicator,
            "starts_at": start,
            "fails_at": threshold,
            "law": self.spec.given().get("law", "learned"),
            "parameters": {
                key: {"value": value, "deviation": deviation}
                for key, (value, deviation) in saved.path.parameters().items()
            },
        }
        if self.spec.temperature:
            details["reference_kelvin"] = saved.path.course.reference_kelvin
        return evaluate_forecasts(
            self.spec,
            data,
            held_out,
            forecast,
            saved,
            law=fleet_law(lives) if data.can_validate else foreseen_law(lives, last, data.far),
            drivers=[{"source": data.indicator, "importance": 1.0, "share": 1.0}],
            findings=_cautions(lives, saved, data.can_validate),
            why=f"A failure threshold was given, so each unit's '{data.indicator}' is followed "
            f"from about {number(start)} towards {threshold:g}, which needs no failures to learn "
            "from.",
            details=details,
        )

    def summary(self, evaluation: LifeEvaluation) -> dict[str, Any]:
        return evaluation.summary

    def report(self, evaluation: LifeEvaluation) -> Page:
        return build_page(evaluation, degradation_blocks(evaluation))


def _law_fitter(
    spec: LifeSpec, lives: LifeHistories, schema: LifeSchema, horizon: float
) -> _FitLaw:
    law, priors, threshold = spec.law or "learned", spec.priors, schema.crossing[1]
    if isinstance(law, str) and law in LAWS:
        known = prior_names(law, bool(spec.temperature))
        if unknown := priors.keys() - set(known):
            raise InputError(
                f"--prior names {listed(sorted(unknown))}, but the {law} law has {listed(known)}.",
                option="prior",
            )
        if law == "paris" and not 0 < np.nanmin(lives.values) < threshold:
            raise InputError("Paris' law is for a crack of some length that grows to --fails-at.")
        terms = [term for one in schema.covariates for term in one.terms]
        return lambda part: fit_degradation(part, threshold, law, priors, terms)
    if schema.conditions:
        option = "--temperature" if spec.temperature else "--covariates"
        raise InputError(f"{option} works with the laws {listed(LAWS)}, not with your own.")
    function = law if callable(law) else _written_law(law, set(priors))
    if not priors.keys() - {"noise"}:
        raise InputError("Your law needs a --prior for each parameter, such as b=0.02:0.01.")
    return lambda part: fit_custom_law(part, threshold, function, priors, horizon)


def _written_law(text: str, priors: set[str]) -> Callable[..., np.ndarray]:
    expression = Expression(text)
    if _AGE not in expression.names:
        raise InputError(
            f"--law '{text}' is neither one of {listed(LAWS)} nor arithmetic over the age {_AGE}.",
            option="law",
        )
    if differing := (set(expression.names) - {_AGE}) ^ (priors - {"noise"}):
        raise InputError(
            f"--law and --prior must name the same parameters, and only one has "
            f"{listed(sorted(differing))}. Write each as --prior NAME=MEAN:DEVIATION."
        )
    return lambda age, **parameters: expression({_AGE: age, **parameters})


def _cautions(lives: LifeHistories, model: DegradationForecaster, is_judged: bool) -> list[Finding]:
    findings, wear = [], lives.showing(model.wear(lives)[:, None])
    if not is_judged:
        message = (
            f"With {counted(int(lives.failed.sum()), 'failure')}, the forecasts cannot be checked "
            "against real lives. They rest on the law, its priors and the readings so far."
        )
        findings.append(Finding("not_validated", message))
    first, last = first_readings(wear), wear.filled()[lives.last, 0]
    if not lives.failed.any() and np.nanmedian(last) < np.median(first) - 0.1:
        message = (
            f"'{model.indicator}' moves away from {model.path.course.threshold:g}. Check that "
            "--fails-at is in its units, and that the units were not past it from the start."
        )
        findings.append(Finding("moves_away", message, (model.indicator,)))
    return findings


QUESTION = FromDegradation
