"""The road of ``runout failure``: a case, its validated models, a work list and the reasons."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.parallel import report_progress
from runout.data.units import prepend_keys
from runout.explain import Attribution, Driver, rank_drivers
from runout.models import choose_members
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.failure._case import Case, open_case
from runout.questions.failure._evidence import Evidence
from runout.questions.failure._large import LargeFleet
from runout.questions.failure._page import build_page
from runout.questions.failure._plans import choose_scheme
from runout.questions.failure._review import FEWEST_TO_TRUST, Review, leaderboard
from runout.questions.failure._trial import Trial
from runout.questions.failure.model import FailureModel, PastFailures
from runout.questions.failure.spec import FailureSpec
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.store.files import plain

_MEMBERS = ("boosting", "extra-trees")
_ROWS_FOR_DRIVERS = 300  # per fold
_MOST_REASONS = 20_000  # rows of predictions.csv


def answer(spec: FailureSpec) -> Result:
    """Learn which machines fail soon, and judge how well."""
    case = open_case(spec)
    return _answer(
        spec, case, InputSample.of_fleet(case.fleet), lambda state: state.work_list(case.plant)
    )


def answer_by_groups(spec: FailureSpec, width: int) -> Result:
    """The same, of Parquet with ``width`` columns and more rows than can be held."""
    fleet = LargeFleet(spec, width)
    return _answer(spec, *fleet.open_case(), fleet.work_list)


def _answer(
    spec: FailureSpec,
    case: Case,
    seen: InputSample,
    work_list: Callable[[FailureModel], pl.DataFrame],
) -> Result:
    members = choose_members(spec.models, 0, False, True, 2) if spec.models else _MEMBERS
    scheme = choose_scheme(case, spec)
    if not any(np.isfinite(case.y[fold.own.held]).any() for fold in scheme.folds):
        raise InputError(
            "The history is too short to validate forward in time. Give a longer one, or a "
            "shorter --horizon."
        )
    trial = Trial(case, scheme, members, spec.seed)
    report_progress("Judging")
    review = Review(trial)
    state = FailureModel(
        case.plan,
        case.coder,
        case.downtime,
        case.brief,
        trial.predictors[-1],
        review.judgement.verdict,
        PastFailures.of(case.plant),
    )
    attributions = _attributions(trial)
    current = work_list(state)
    current = current.filter(~state.is_stale(current[:, : case.fleet.ids.width + 1]))
    evidence = Evidence(
        review,
        rank_drivers(attributions, ()),
        attributions,
        current.sort("probability", descending=True, nulls_last=True, maintain_order=True),
        (*_cautions(review), *case.findings, *scheme.findings),
        leaderboard(review) if spec.models and len(members) > 1 else [],
    )
    baselines = review.record.baselines
    return Result(
        spec=spec,
        page=build_page(evidence, spec.command()),
        metrics=plain(review.per_failure | review.record.metrics),
        baselines=plain(
            {
                name: review.policies.get(name, {}) | baselines.get(name, {})
                for name in (*review.policies, *baselines)
            }
        ),
        decision=plain(_decision(evidence)),
        drivers=[_driver_entry(evidence, driver) for driver in evidence.drivers],
        findings=evidence.findings,
        summary=plain(_summary(evidence)),
        tables={"predictions": _predictions(trial), "work_list": evidence.work_list},
        model=Model(spec.question, state, DriftReference.learn(seen)),
    )


def _attributions(trial: Trial) -> list[Attribution]:
    """Per fold, of moments before a failure: what matters is what announces one."""
    case, found = trial.case, []
    for fold, predictor in zip(trial.scheme.folds, trial.predictors, strict=False):
        rows = sample_rows(fold.own.held[case.y[fold.own.held] == 1], _ROWS_FOR_DRIVERS)
        if len(rows):
            found.append(predictor.attribution(case.matrix, rows))
    return found


def _predictions(trial: Trial) -> pl.DataFrame:
    """A row per held-out moment, in the order of the input, with reasons for the alarms."""
    case, frames = trial.case, []
    most = _MOST_REASONS // len(trial.scheme.folds)
    parts = zip(trial.scheme.folds, trial.predictors, trial.fold_forecasts, strict=False)
    for number, (fold, predictor, forecast) in enumerate(parts, start=1):
        explained = np.zeros(len(forecast.alarm), bool)
        explained[sample_rows(np.flatnonzero(forecast.alarm), most)] = True
        rows, spans = fold.own.held, case.coder.spans
        frame = predictor.scored(case.brief, spans, case.matrix, rows, forecast, explained)
        name = "test" if trial.scheme.kind == "given" else f"fold {number}"
        failed = pl.Series(case.y[rows], nan_to_null=True).cast(pl.Int8)
        frames.append(frame.with_columns(fold=pl.lit(name), failed=failed))
    rows = np.concatenate([fold.own.held for fold in trial.scheme.folds])
    keys = case.fleet.keys(case.at.machines[rows], case.at.times[rows])
    return prepend_keys(keys, pl.concat(frames))[np.argsort(case.fleet.rows[case.samples[rows]])]


def _cautions(review: Review) -> list[Finding]:
    findings, case = [], review.case
    if review.failures < FEWEST_TO_TRUST:
        share = review.per_failure["failures_caught"]
        known = len(np.unique(case.outcomes.next[case.y == 1]))
        message = (
            f"With {counted(known, 'failure')} on record and {review.failures} held out, little "
            f"can be known: the share that would be caught may lie anywhere from "
            f"{percent(share.low)} to {percent(share.high)}. 'runout anomaly' learns normal "
            "running instead, and needs no failures."
        )
        findings.append(Finding("few_failures", message))
    if len(review.unwatched):
        message = (
            f"{counted(len(review.unwatched), 'held-out failure')} had no reading in time to warn, "
            "and count as missed."
        )
        findings.append(Finding("unwatched_failures", message))
    return findings


def _decision(evidence: Evidence) -> dict[str, Any]:
    review, goal = evidence.review, evidence.case.goal
    ages = review.fixed_interval[1]
    return {
        "rule": goal.rule,
        "threshold": expit(review.trial.predictors[-1].threshold),
        "costs": goal.costs and {"miss": goal.costs.miss, "false_alarm": goal.costs.false_alarm},
        f"saving_{review.per_period}": evidence.saving,
        "fixed_interval": ages,
        "work_list": evidence.visits.cast({pl.Datetime: pl.String}).to_dicts(),
    }


def _driver_entry(evidence: Evidence, driver: Driver) -> dict[str, Any]:
    return {
        "source": driver.source,
        "description": evidence.measure_of(driver)[1].name,
        "importance": driver.importance,
        "share": driver.share,
        "rank_by_fold": list(driver.ranks),
    }


def _summary(evidence: Evidence) -> dict[str, Any]:
    review, case, trial = evidence.review, evidence.case, evidence.review.trial
    spans, saved = case.coder.spans, trial.predictors[-1]
    return {
        "machines": len(case.fleet),
        "moments": len(case.at),
        "moments_held_out": len(trial.rows),
        "failures": len(case.outcomes.failures.timeline),
        "events": {
            "failures": review.failures,
            "caught": len(review.caught),
            "unwatched": len(review.unwatched),
            "false_alarms": int(review.tallies["model"].needless.sum()),
            "median_lead_time": np.median(review.lead_times) if len(review.caught) else None,
            "exposure": review.watch.exposure.sum(),
        },
        "components": review.components,
        "horizons": review.horizons,
        "time_unit": "s" if spans.in_seconds else spans.axis,
        "windows": {"rolling": spans.rolling, "tumbling": spans.tumbling, "past": spans.past},
        "downtime": case.downtime,
        "roles": {"id": case.fleet.roles.id, "time": case.fleet.roles.time},
        "inputs": list(dict.fromkeys(measure.source for measure in case.matrix.measures)),
        "features": len(case.matrix.measures),
        "blend": dict(zip(trial.members, saved.heads[0].blend.weights, strict=True)),
        **({"leaderboard": evidence.leaderboard} if evidence.leaderboard else {}),
        "validation": {"kind": trial.scheme.kind, "description": trial.scheme.words},
        "verdict": vars(review.judgement),
    }
