"""``runout evaluate``: baselines, metrics and a decision for predictions made anywhere."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.data.content import Page
from runout.data.durations import seconds
from runout.data.errors import InputError
from runout.data.fleet import time_as_numbers
from runout.decide import PolicyConstraints, Predictions, ThresholdPolicy, learn_policy
from runout.models import Blend, fit_blend, probabilities
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.model import load
from runout.pipeline.question import Question
from runout.pipeline.segments.model import SegmentedModel
from runout.questions.evaluate._data import EvaluateData, read_predictions
from runout.questions.evaluate._outcomes import read_model_scores
from runout.questions.evaluate._page import PredictionsEvaluation, build_page
from runout.questions.evaluate._promise import PromiseCheck
from runout.questions.evaluate.spec import EvaluateSpec
from runout.validation.baselines import as_guessed, baseline_predictions
from runout.validation.cross_validation import Learner, OutOfFold
from runout.validation.events import count_events
from runout.validation.metrics import confusion
from runout.validation.performance import Performance
from runout.validation.resampling import clusters_of
from runout.validation.splits import assign_folds, plain_folds
from runout.validation.splitter import Splitter
from runout.validation.verdict import SampleSize

_FOLDS = 5
_YEAR = 365.25 * 86400


class CalibrationLearner(Learner[tuple[Blend, ThresholdPolicy | None], Predictions]):
    """Learns a calibration and a threshold for the given scores."""

    def __init__(self, data: EvaluateData) -> None:
        self.target, self.y, self.given = data.target, data.y, data.predictions
        self.constraints = (
            PolicyConstraints(threshold=0.5) if data.is_class else data.target.demands
        )

    @cached_property
    def log_odds(self) -> np.ndarray:
        """Rows x 1 x outputs. A score on a scale of its own goes by its rank."""
        each, scores = self.given.probabilities, self.given.output[:, 0]
        if each is None:
            _, place, counts = np.unique(scores, return_inverse=True, return_counts=True)
            share = (counts.cumsum() - counts / 2)[place] / len(place)
            each = np.column_stack([1 - share, share])
        logs = np.log(each.clip(1e-4))
        return (logs if self.target.classes > 2 else logs[:, 1:] - logs[:, :1])[:, None]

    def policy(self, rows: np.ndarray) -> ThresholdPolicy | None:
        if (risk := self.given.risk) is None:
            return None
        bad = self.target.is_bad(self.y[rows])
        return learn_policy(risk[rows], bad, self.target.costs, self.constraints, calibrated=False)

    def fit(self, train: np.ndarray) -> tuple[Blend, ThresholdPolicy | None]:
        blend = fit_blend(self.log_odds[train], self.y[train], self.target.classes)
        return blend, self.policy(train)

    def predict(
        self, fitted: tuple[Blend, ThresholdPolicy | None], rows: np.ndarray
    ) -> Predictions:
        blend, policy = fitted
        decided = self.given.only(rows).decided(self.target, policy)
        return replace(decided, probabilities=probabilities(blend.output(self.log_odds[rows])))


class Evaluate(Question[EvaluateSpec, EvaluateData]):
    def prepare(self) -> EvaluateData:
        if self.spec.model is None:
            return read_predictions(self.spec)
        model = load(self.spec.model)
        if isinstance(model.state, SegmentedModel):
            raise InputError(
                f"Each {model.state.column} has its own promise. Give --model its own file, "
                "model_NAME.runout in the same folder, and select its rows with --where."
            )
        return read_model_scores(self.spec, model.expected or ExpectedMetrics({}))

    def plan(self, data: EvaluateData) -> Splitter:
        if data.predictions.risk is None or data.is_class:
            return Splitter()
        rows = np.arange(len(data.y))
        groups = data.groups if len(np.unique(data.groups)) >= _FOLDS else rows
        fold_of = assign_folds(data.y, groups, _FOLDS, self.spec.seed)
        return Splitter("stratified", plain_folds(rows, fold_of))

    def learner(self, data: EvaluateData, splitter: Splitter) -> CalibrationLearner:
        return CalibrationLearner(data)

    def evaluate(self, data: EvaluateData, held_out: OutOfFold) -> PredictionsEvaluation:
        target, y, rows = data.target, data.y, np.arange(len(data.y))
        time = None if data.time is None else time_as_numbers(data.time)
        # One machine's latest outcome says nothing of the next row's machine.
        order = None if data.has_histories else time
        guesses = baseline_predictions(y, target.classes, [(rows, rows)], order)
        is_grouped = len(np.unique(data.groups)) not in (1, len(y))
        places = data.order if is_grouped or time is None else time
        clusters = clusters_of(
            data.groups, places, as_guessed(y, target.classes) if time is None else None
        )
        is_probability = data.predictions.probabilities is not None

        def performance_of(predictions: Predictions) -> Performance:
            if data.actions is not None:
                predictions = replace(predictions, action=data.actions)
            return Performance(
                target, y, predictions, guesses, clusters, self.spec.seed, is_probability
            )

        policy = held_out.learner.policy(rows)
        given, validated = performance_of(data.predictions.decided(target, policy)), None
        if held_out.outputs:
            in_row_order = held_out.splitter.test_rows.argsort()
            validated = performance_of(Predictions.joined(held_out.outputs).only(in_row_order))
        return PredictionsEvaluation(
            judgement=(validated or given).judgement,
            sample_size=SampleSize.of_units(
                len(y), "row", given.bad if target.target.bad else None
            ),
            metrics=given.metrics,
            baselines=given.baselines,
            decision=(validated or given).decision(policy, calibrated=False),
            findings=data.findings,
            data=data,
            performance=given,
            cross_validated=validated if data.spec.threshold is None else None,
            events=_events(data, given.predictions.alarm),
            promise=PromiseCheck.of(data.promise, given, data.has_histories)
            if data.promise
            else None,
        )

    def summary(self, evaluation: PredictionsEvaluation) -> dict[str, Any]:
        target, y = evaluation.data.target, evaluation.data.y
        summary: dict[str, Any] = {"promise": evaluation.promise} if evaluation.promise else {}
        summary |= {"target": target.target, "rows": len(y), "verdict": evaluation.judgement}
        summary["events"] = evaluation.events
        if target.classes:
            predicted = evaluation.performance.predictions.prediction
            summary["confusion"] = confusion(y, predicted, target.classes)
        if evaluation.cross_validated:
            summary["metrics_cross_validated"] = evaluation.cross_validated.metrics
        return summary

    def report(self, evaluation: PredictionsEvaluation) -> Page:
        return build_page(evaluation)


def _events(data: EvaluateData, alarm: np.ndarray | None) -> dict[str, Any] | None:
    if data.machines is None or data.time is None or alarm is None or not data.has_histories:
        return None
    is_dated, horizon = data.time.dtype.is_temporal(), data.spec.horizon
    if horizon and not is_dated:
        raise InputError(f"--horizon needs dates, and '{data.time.name}' holds plain numbers.")
    time, bad = time_as_numbers(data.time), data.target.is_bad(data.y)
    events = count_events(data.machines, time, bad, alarm, seconds(horizon) if horizon else None)
    has_rate = is_dated and events.exposure
    yearly = _YEAR * events.false_alarms / events.exposure if has_rate else None
    return {
        "failures": len(events.lead_times),
        "caught": events.caught,
        "median_lead_time": np.nanmedian(events.lead_times) if events.caught else None,
        "time_unit": "s" if is_dated else data.time.name,
        "false_alarms": events.false_alarms,
        "false_alarms_per_machine_year": yearly,
    }


QUESTION = Evaluate
