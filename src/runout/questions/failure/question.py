"""``runout failure``: which machines fail soon, by models that are validated forward in time."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from runout.data.content import Page
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.parallel import report_progress
from runout.data.units import prepend_keys
from runout.explain import Attribution, rank_drivers
from runout.pipeline.question import Question
from runout.pipeline.status import with_status
from runout.questions.failure._data import FailureData, read_data
from runout.questions.failure._large import LargeFleet
from runout.questions.failure._learning import FailureLearner
from runout.questions.failure._page import build_page
from runout.questions.failure._predictor import VISIT
from runout.questions.failure._splits import choose_split
from runout.questions.failure._validation import (
    FEWEST_TO_TRUST,
    FailureEvaluation,
    FailureValidation,
    leaderboard,
)
from runout.questions.failure.model import FailureModel, PastFailures
from runout.questions.failure.spec import FailureSpec
from runout.schema.drift.sample import InputSample
from runout.schema.status import InputChecks
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter
from runout.validation.verdict import SampleSize

_ROWS_FOR_DRIVERS = 300  # per fold
_MOST_REASONS = 20_000  # rows of predictions.csv
_DRIVER_FIELDS = ("description", "importance", "share", "rank_by_fold")


class FailureQuestion(Question[FailureSpec, FailureData]):
    _large: LargeFleet | None = None

    def prepare(self) -> FailureData:
        return read_data(self.spec)

    def prepare_by_groups(self, width: int) -> FailureData:
        self._large = LargeFleet(self.spec, width)
        return self._large.read_data()

    def plan(self, data: FailureData) -> Splitter:
        splitter = choose_split(data, self.spec)
        if np.isnan(data.y[splitter.test_rows]).all():
            raise InputError(
                "The history is too short to validate forward in time. Give a longer one, or a "
                "shorter --horizon.",
                option="horizon",
            )
        return splitter

    def learner(self, data: FailureData, splitter: Splitter) -> FailureLearner:
        return FailureLearner(data, self.spec.seed)

    def evaluate(self, data: FailureData, held_out: OutOfFold) -> FailureEvaluation:
        report_progress("Judging")
        run, large, costs = FailureValidation(data, held_out), self._large, data.goal.costs
        verdict, past = run.judgement.verdict, PastFailures.of(data.plant)
        model = FailureModel(
            data.schema, data.encoder, data.downtime, data.target, held_out.saved, verdict, past
        )
        attributions = _attributions(run)
        ranking = rank_drivers(attributions, ())
        chief = {d.source: data.matrix.measures[_chief(attributions, d.source)] for d in ranking}
        sensors = [gauge.name for gauge in data.encoder.gauges]
        inputs = large.inputs if large else InputSample.of_fleet(data.fleet, sensors)
        checks = InputChecks.learn(inputs, {driver.source: driver.share for driver in ranking})
        work = large.work_list(model, checks) if large else model.work_list(data.plant, checks)
        last = work[:, data.fleet.ids.width]
        work = work.filter(~model.is_stale(last, last))
        work = work.sort("probability", descending=True, nulls_last=True, maintain_order=True)
        visits = work.filter(action=VISIT)
        policies, baselines = run.policies, run.performance.baselines
        return FailureEvaluation(
            judgement=run.judgement,
            sample_size=SampleSize(run.failures, "test failure"),
            metrics=run.per_failure | run.performance.metrics,
            baselines={
                name: policies.get(name, {}) | baselines.get(name, {})
                for name in (*policies, *baselines)
            },
            decision={
                "rule": data.goal.rule,
                "threshold": expit(held_out.saved.threshold),
                "costs": costs and {"miss": costs.miss, "false_alarm": costs.false_alarm},
                f"saving_{run.per_period}": run.best_policy[1],
                "fixed_interval": run.fixed_interval[1],
                "work_list": visits.cast({pl.Datetime: pl.String}).to_dicts(),
            },
            drivers=[
                replace(driver, description=chief[driver.source].name).entry(*_DRIVER_FIELDS)
                for driver in ranking
            ],
            findings=(*_cautions(run), *data.findings, *run.splitter.findings),
            tables={"predictions": _predictions(run, model, checks), "work_list": work},
            model=model,
            training_inputs=inputs,
            input_checks=checks,
            run=run,
            ranking=ranking,
            chief_features=chief,
            visits=visits,
            leaderboard=leaderboard(run) if self.spec.models and len(data.members) > 1 else [],
        )

    def summary(self, evaluation: FailureEvaluation) -> dict[str, Any]:
        run, data, spans = evaluation.run, evaluation.run.data, evaluation.run.data.spans
        return {
            "machines": len(data.fleet),
            "moments": len(data.at),
            "moments_held_out": len(run.test_rows),
            "failures": len(data.labels.failures.timeline),
            "events": {
                "failures": run.failures,
                "caught": len(run.caught),
                "unwatched": len(run.unwatched),
                "false_alarms": int(run.tallies["model"].needless.sum()),
                "median_lead_time": np.median(run.lead_times) if len(run.caught) else None,
                "exposure": run.watch.exposure.sum(),
            },
            "components": run.components,
            "horizons": run.horizons,
            "time_unit": "s" if spans.in_seconds else spans.axis,
            "windows": {"rolling": spans.rolling, "tumbling": spans.tumbling, "past": spans.past},
            "downtime": data.downtime,
            "roles": {"id": data.fleet.roles.id, "time": data.fleet.roles.time},
            "inputs": list(dict.fromkeys(measure.source for measure in data.matrix.measures)),
            "features": len(data.matrix.measures),
            "blend": dict(
                zip(data.members, run.held_out.saved.heads[0].blend.weights, strict=True)
            ),
            **({"leaderboard": evaluation.leaderboard} if evaluation.leaderboard else {}),
            "validation": run.splitter.summary,
            "verdict": run.judgement,
        }

    def report(self, evaluation: FailureEvaluation) -> Page:
        return build_page(evaluation)


def _attributions(run: FailureValidation) -> list[Attribution]:
    """Per fold, of moments before a failure: what matters is what announces one."""
    data, found = run.data, []
    for fold, predictor, _ in run.held_out.by_fold:
        if len(rows := sample_rows(fold.test[data.y[fold.test] == 1], _ROWS_FOR_DRIVERS)):
            found.append(predictor.attribution(data.matrix, rows))
    return found


def _chief(attributions: list[Attribution], source: str) -> int:
    """The column of the feature that carries most of a source."""
    own = attributions[0].spans[source]
    weights = np.sum([np.abs(each.values[:, own]).sum(axis=0) for each in attributions], axis=0)
    return own.start + int(weights.argmax())


def _predictions(
    run: FailureValidation, model: FailureModel, checks: InputChecks | None
) -> pl.DataFrame:
    """A row per held-out moment, in the order of the input, with reasons for the alarms."""
    data, splitter, rows, frames = run.data, run.splitter, run.splitter.test_rows, []
    parts = zip(splitter.folds, splitter.fold_names, run.predictors, run.by_fold, strict=True)
    for fold, name, predictor, risks in parts:
        wanted = sample_rows(np.flatnonzero(risks.alarm), _MOST_REASONS // len(splitter.folds))
        reasons = predictor.reasons(data.matrix, data.spans, fold.test, wanted)
        frames.append(risks.frame(data.target, reasons).with_columns(fold=pl.lit(name)))
    failed = pl.Series(data.y[rows], nan_to_null=True).cast(pl.Int8)
    keys = data.fleet.keys(data.at.machines[rows], data.at.times[rows])
    table = prepend_keys(keys, pl.concat(frames).with_columns(failed=failed))
    evidence = model.evidence(data.plant, data.samples[rows])
    table = with_status(table, model.status_rule, checks, evidence)
    return table[np.argsort(data.fleet.rows[data.samples[rows]], kind="stable")]


def _cautions(run: FailureValidation) -> list[Finding]:
    findings, data = [], run.data
    if run.failures < FEWEST_TO_TRUST:
        share = run.per_failure["failures_caught"]
        known = len(data.labels.failures.timeline)
        message = (
            f"With {counted(known, 'failure')} on record and {run.failures} in the test, little "
            f"can be known: the share that would be caught may lie anywhere from "
            f"{percent(share.low)} to {percent(share.high)}. 'runout anomaly' learns normal "
            "running instead, and needs no failures."
        )
        findings.append(Finding("few_failures", message))
    if len(run.unwatched):
        why = "had no reading in time to warn"
        if data.schema.step:
            why = "followed another too closely for a warning with this --lead"
        message = (
            f"{counted(len(run.unwatched), 'failure')} of the test {why}, and count as missed."
        )
        findings.append(Finding("unwatched_failures", message))
    return findings


QUESTION = FailureQuestion
