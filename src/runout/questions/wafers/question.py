"""``runout wafers``: a survey of the maps and, given a target, a validated model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.content import Page
from runout.data.maps import MapRoles
from runout.data.parallel import report_progress
from runout.data.units import prepend_keys
from runout.pipeline.question import Evaluation, Question
from runout.pipeline.tables import checked_predictions, with_outcome
from runout.questions.wafers._data import WaferData, labelled_data
from runout.questions.wafers._evaluation import WaferValidation
from runout.questions.wafers._learning import MapLearner
from runout.questions.wafers._page import model_page, survey_page
from runout.questions.wafers._predictor import MapExamples
from runout.questions.wafers._scored import with_die_keys, without_blank_maps
from runout.questions.wafers._splits import split_by_lot
from runout.questions.wafers.model import WafersModel
from runout.questions.wafers.spec import WafersSpec
from runout.schema.error_codes import Codes, codes_in_wafers, wafers_without_codes
from runout.schema.maps import read_wafers
from runout.schema.status import InputChecks
from runout.spatial import WaferNeighbours, map_features
from runout.spatial.survey import WaferSurvey
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter

_DRIVER_FIELDS = ("description", "importance", "share")


@dataclass(frozen=True, kw_only=True)
class SurveyEvaluation(Evaluation):
    survey: WaferSurvey


@dataclass(frozen=True, kw_only=True)
class PatternEvaluation(Evaluation):
    validation: WaferValidation
    scores: pl.DataFrame  # the predictions with their status, without keys or outcome


class WaferSurveyQuestion(Question[WafersSpec, WaferSurvey]):
    """Without a target: yields and patterns, and a model that finds the most alike past wafers."""

    def prepare(self) -> WaferSurvey:
        survey, self.codes = _read(self.spec)
        return survey

    def evaluate(self, data: WaferSurvey, held_out: OutOfFold) -> SurveyEvaluation:
        survey, wafers, model = data, data.wafers, None
        if len(survey.mapped):
            groups = np.arange(len(wafers)) if survey.lots is None else group_codes(survey.lots)
            names = wafers.names.to_numpy()
            neighbours = WaferNeighbours.learn(survey.measures, survey.mapped, names, groups)
            model = WafersModel(
                wafers.roles, self.spec.read_options, neighbours=neighbours, error_codes=self.codes
            )
        return SurveyEvaluation(
            findings=wafers.findings,
            tables=_tables(survey),
            model=model,
            training_inputs=MapExamples(survey.measures).drift_sample(),
            survey=survey,
        )

    def summary(self, evaluation: SurveyEvaluation) -> dict[str, Any]:
        return evaluation.survey.summary

    def report(self, evaluation: SurveyEvaluation) -> Page:
        return survey_page(evaluation.survey)


class WaferModelQuestion(Question[WafersSpec, WaferData]):
    """With a target: the survey, and a model of each wafer's pattern or each die's outcome."""

    def prepare(self) -> WaferData:
        survey, self.codes = _read(self.spec)
        return labelled_data(self.spec, survey)

    def plan(self, data: WaferData) -> Splitter:
        return split_by_lot(data, self.spec.group is not None)

    def learner(self, data: WaferData, splitter: Splitter) -> MapLearner:
        return MapLearner(data, splitter.groups)

    def evaluate(self, data: WaferData, held_out: OutOfFold) -> PatternEvaluation:
        validation, wafers, saved = WaferValidation(data, held_out), data.wafers, held_out.saved
        findings = [*wafers.findings, *validation.splitter.findings, *data.findings]
        report_progress("Finding reasons")
        judgement = validation.performance.judgement
        options = self.spec.read_options
        model = WafersModel(
            wafers.roles, options, saved, None, data.die_inputs, judgement.verdict, self.codes
        )
        evidence = model.evidence(wafers, data.examples)
        checks = InputChecks.learn(evidence.sample.only(validation.splitter.final.train))
        scores = validation.predictions[:, :-1]
        if not data.die_inputs:
            scores = without_blank_maps(scores, wafers, data.examples, findings)
        scores = checked_predictions(scores, checks, evidence)
        return PatternEvaluation(
            judgement=judgement,
            sample_size=data.sample_size,
            metrics=validation.metrics,
            baselines=validation.performance.baselines,
            decision=validation.performance.decision(saved.calibration.policy),
            drivers=[driver.entry(*_DRIVER_FIELDS) for driver in validation.drivers],
            findings=findings,
            tables={"predictions": _keyed_predictions(validation, scores)} | _tables(data.survey),
            model=model,
            training_inputs=evidence.sample,
            input_checks=checks,
            validation=validation,
            scores=scores,
        )

    def summary(self, evaluation: PatternEvaluation) -> dict[str, Any]:
        validation, data = evaluation.validation, evaluation.validation.data
        weights = validation.held_out.saved.calibration.blend.weights
        return data.survey.summary | {
            "target": data.target.target,
            "level": data.noun,
            "held_out": len(validation.rows),
            "patterns": validation.by_pattern,
            "blend": dict(zip(data.members, weights, strict=True)),
            "validation": validation.splitter.summary,
            "verdict": evaluation.judgement,
        }

    def report(self, evaluation: PatternEvaluation) -> Page:
        return model_page(
            evaluation.validation,
            evaluation.scores,
            evaluation.decision,
            evaluation.findings,
            evaluation.too_few,
        )


def _read(spec: WafersSpec) -> tuple[WaferSurvey, Codes]:
    roles = MapRoles(**{name: getattr(spec, name) for name in MapRoles.__dataclass_fields__})
    wafers = read_wafers(spec.maps, roles, spec.read_options)
    codes = codes_in_wafers(wafers)
    wafers = wafers_without_codes(wafers, codes)
    report_progress("Measuring the maps")
    return WaferSurvey(wafers, map_features(wafers.maps)), codes


def _tables(survey: WaferSurvey) -> dict[str, pl.DataFrame]:
    if not survey.has_bins:
        return {}
    tables = {"wafers": survey.table}
    if survey.tests:
        tables["tests"] = pl.DataFrame(survey.tests, infer_schema_length=None)
    return tables


def _keyed_predictions(validation: WaferValidation, scores: pl.DataFrame) -> pl.DataFrame:
    """The scores and the outcome, after the columns that name each wafer or die."""
    data, table = validation.data, with_outcome(scores, validation.predictions[:, -1])
    if data.die_inputs:
        return with_die_keys(data.wafers, table)
    return prepend_keys(data.wafers.keys, table)


def _choose(spec: WafersSpec) -> Question:
    return WaferModelQuestion(spec) if spec.target else WaferSurveyQuestion(spec)


QUESTION = _choose
