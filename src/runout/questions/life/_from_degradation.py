"""Remaining life from an indicator on its way to a threshold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.parallel import cluster_map, single_threaded_blas
from runout.pipeline.result import Result
from runout.questions.life._backtest import FEWEST_FAILURES, fleet_law, folds_of, run_backtest
from runout.questions.life._costs import prices_of
from runout.questions.life._data import open_records
from runout.questions.life._evidence import Evidence, held_out_table, terms_of
from runout.questions.life._forecast import Forecast
from runout.questions.life._forecasters import Wearing
from runout.questions.life._page_method import degradation_blocks
from runout.questions.life._result import result_of
from runout.questions.life.model import LifeModel
from runout.questions.life.spec import LifeSpec
from runout.survival import (
    LAWS,
    LEVELS,
    DegradationModel,
    Expression,
    LifeDistribution,
    LifeHistories,
    Lifetimes,
    ParticleFilterModel,
    best_life_distribution,
    first_readings,
    fit_custom_law,
    fit_degradation,
    prior_names,
)

_AGE = "t"
_HORIZON = 10  # times the longest record
_MOST_JUDGED = 4000
_MOST_TO_FIT = 8000  # readings for the few parameters of the fleet; forecasts use them all


def answer(spec: LifeSpec) -> Result:
    intake, records = open_records(spec)
    assert spec.fails_at is not None and intake.indicator
    name, threshold = intake.indicator, spec.fails_at
    start = float(np.median(first_readings(records.lives)))
    if start == threshold:
        raise InputError(f"'{name}' starts at --fails-at {threshold:g}. Give its value at failure.")
    intake = replace(intake, crossing=(start, threshold))
    records = intake.to_threshold(records)
    lives, span = records.lives, float(records.lives.age.max())
    if span == 0 and not spec.prior:
        raise InputError(
            "Every unit has one reading at age zero, which shows no rate of wear. Check --id and "
            "--time, or state a typical life with --prior life=MEAN:DEVIATION."
        )
    stated_life = spec.priors.get("life", (0.0,))[0]
    horizon = intake.calendar.length(spec.horizon, "--horizon")
    far = _HORIZON * max(span, stated_life) or 1.0
    sight = horizon or far
    learn = _learner(spec, lives, threshold, max(sight, far))

    # Lives that have not failed hold no answer to leak, so the saved model forecasts them.
    is_judged = (lives.failed & (np.diff(lives.offsets) > 1)).sum() >= FEWEST_FAILURES
    folds = folds_of(records, spec.seed) if is_judged else np.full(len(lives), -1)
    count, rows = folds.max() + 1, lives.checkpoints(_MOST_JUDGED)
    forecaster_of = np.where(lives.failed & is_judged, folds, count)
    places = [np.flatnonzero(forecaster_of[lives.owner[rows]] == k) for k in range(count + 1)]

    # A unit that is past the threshold from the start shows nothing of the way there.
    progress = (lives.values[:, 0] - start) / (threshold - start)
    teaches = np.logical_or.reduceat(progress < 1, lives.offsets[:-1])

    def fit(fold: int) -> tuple[Wearing, Forecast]:
        model = Wearing(
            learn(lives.only(teaches & (folds != fold)).thinned(_MOST_TO_FIT)), name, sight
        )
        return model, model.forecast(lives, rows[places[fold]])

    with single_threaded_blas():
        models, parts = zip(*cluster_map(fit, range(count + 1), "Learning"), strict=True)
    saved, forecast = models[-1], Forecast.gathered(places, parts)
    law = (
        fleet_law(lives)
        if is_judged
        else _foreseen_law(lives, forecast[np.isin(rows, lives.last)], far)
    )
    prices, assumed = prices_of(spec, law)
    terms, backtest = terms_of(law, prices, lives.gap, sight, sight), None
    if is_judged:
        judged = replace(terms, sees_to=max(sight, far))
        backtest = run_backtest(
            records, folds, rows, forecast, judged, np.inf, by_cost=not assumed, seed=spec.seed
        )
    model = LifeModel(intake, saved, terms, backtest.judgement.verdict if backtest else None)
    by_fold = [replace(model, forecaster=one) for one in models]
    summary = {
        "indicator": name,
        "starts_at": start,
        "fails_at": threshold,
        "law": spec.given().get("law", "learned"),
        "parameters": {
            key: {"value": value, "deviation": deviation}
            for key, (value, deviation) in saved.path.parameters().items()
        },
    }
    if spec.temperature:
        summary["reference_kelvin"] = saved.path.course.reference_kelvin
    evidence = Evidence(
        spec=spec,
        records=records,
        model=model,
        rows=rows,
        forecast=forecast,
        predictions=held_out_table(records, by_fold, forecaster_of, rows, forecast),
        backtest=backtest,
        cap=np.inf,
        why_this_way=(
            f"A failure threshold was given, so each unit's '{name}' is followed from about "
            f"{number(start)} towards {threshold:g}, which needs no failures to learn from."
        ),
        method=(),
        drivers=[{"source": name, "importance": 1.0, "share": 1.0}],
        summary=summary,
        findings=(
            *_cautions(lives, saved, is_judged),
            *records.findings,
            *saved.cautions(lives),
            *assumed,
        ),
    )
    return result_of(replace(evidence, method=degradation_blocks(evidence)))


def _learner(
    spec: LifeSpec, lives: LifeHistories, threshold: float, horizon: float
) -> Callable[[LifeHistories], DegradationModel | ParticleFilterModel]:
    law, priors = spec.law or "learned", spec.priors
    if isinstance(law, str) and law in LAWS:
        known = prior_names(law, bool(spec.temperature))
        if unknown := priors.keys() - set(known):
            raise InputError(
                f"--prior names {listed(sorted(unknown))}, but the {law} law has {listed(known)}."
            )
        if law == "paris" and not 0 < np.nanmin(lives.values) < threshold:
            raise InputError("Paris' law is for a crack of some length that grows to --fails-at.")
        return lambda part: fit_degradation(part, threshold, law, priors)
    if spec.temperature:
        raise InputError(f"--temperature works with the laws {listed(LAWS)}, not with your own.")
    function = law if callable(law) else _written_law(law, set(priors))
    if not priors.keys() - {"noise"}:
        raise InputError("Your law needs a --prior for each parameter, such as b=0.02:0.01.")
    return lambda part: fit_custom_law(part, threshold, function, priors, horizon)


def _written_law(text: str, priors: set[str]) -> Callable[..., np.ndarray]:
    expression = Expression(text)
    if _AGE not in expression.names:
        raise InputError(
            f"--law '{text}' is neither one of {listed(LAWS)} nor arithmetic over the age {_AGE}."
        )
    if differing := (set(expression.names) - {_AGE}) ^ (priors - {"noise"}):
        raise InputError(
            f"--law and --prior must name the same parameters, and only one has "
            f"{listed(sorted(differing))}. Write each as --prior NAME=MEAN:DEVIATION."
        )
    return lambda age, **parameters: expression({_AGE: age, **parameters})


def _foreseen_law(lives: LifeHistories, last: Forecast, horizon: float) -> LifeDistribution:
    """The fleet's lives as the forecasts see them, where too few have ended to show it."""
    ahead = last.quantiles[:, np.searchsorted(LEVELS, [0.1, 0.3, 0.5, 0.7, 0.9])]
    ends = lives.age[lives.last, None] + np.minimum(ahead, horizon)
    return best_life_distribution(Lifetimes.of(np.maximum(ends.ravel(), 1e-6 * horizon)))


def _cautions(lives: LifeHistories, model: Wearing, is_judged: bool) -> list[Finding]:
    findings, wear = [], first_readings(lives.showing(model.wear(lives)[:, None]))
    if not is_judged:
        message = (
            f"With {counted(int(lives.failed.sum()), 'failure')}, the forecasts cannot be checked "
            "against real lives. They rest on the law, its priors and the readings so far."
        )
        findings.append(Finding("not_validated", message))
    last = lives.showing(model.wear(lives)[:, None]).filled()[lives.last, 0]
    if not lives.failed.any() and np.nanmedian(last) < np.median(wear) - 0.1:
        message = (
            f"'{model.indicator}' moves away from {model.path.course.threshold:g}. Check that "
            "--fails-at is in its units, and that the units were not past it from the start."
        )
        findings.append(Finding("moves_away", message, (model.indicator,)))
    return findings
