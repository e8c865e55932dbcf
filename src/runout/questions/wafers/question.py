"""``runout wafers``: a survey of the maps and, given a target, a validated model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.content import Page
from runout.data.findings import Finding
from runout.data.maps import MapRoles, Wafers
from runout.data.parallel import report_progress
from runout.data.units import prepend_keys
from runout.pipeline.question import Evaluation, Question
from runout.questions.wafers._data import WaferData, labelled_data
from runout.questions.wafers._evaluation import WaferValidation
from runout.questions.wafers._learning import MapLearner
from runout.questions.wafers._page import model_page, survey_page
from runout.questions.wafers._scored import with_die_keys
from runout.questions.wafers._splits import split_by_lot
from runout.questions.wafers._subjects import MapExamples
from runout.questions.wafers._survey import WaferSurvey
from runout.questions.wafers.model import WafersModel, without_blank_maps
from runout.questions.wafers.spec import WafersSpec
from runout.schema.maps import read_wafers
from runout.spatial import WaferNeighbours
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter


@dataclass(frozen=True, kw_only=True)
class SurveyEvaluation(Evaluation):
    survey: WaferSurvey


@dataclass(frozen=True, kw_only=True)
class PatternEvaluation(SurveyEvaluation):
    run: WaferValidation


class Surveying(Question[WafersSpec, tuple[Wafers, MapExamples]]):
    """Without a target: yields and patterns, and a model that finds the most alike past wafers."""

    def prepare(self) -> tuple[Wafers, MapExamples]:
        return _read(self.spec)

    def evaluate(self, data: tuple[Wafers, MapExamples], held_out: OutOfFold) -> SurveyEvaluation:
        wafers, examples = data
        survey, model = WaferSurvey(wafers, examples.measures), None
        if len(survey.mapped):
            groups = np.arange(len(wafers)) if survey.lots is None else group_codes(survey.lots)
            names = wafers.names.to_numpy()
            library = WaferNeighbours.learn(survey.measures, survey.mapped, names, groups)
            model = WafersModel(wafers.roles, self.spec.read_options, library=library)
        return SurveyEvaluation(
            findings=wafers.findings,
            tables=_tables(survey),
            model=model,
            training_inputs=examples.sample(None),
            survey=survey,
        )

    def summary(self, evaluation: SurveyEvaluation) -> dict[str, Any]:
        return evaluation.survey.summary

    def report(self, evaluation: SurveyEvaluation) -> Page:
        return survey_page(evaluation.survey)


class Predicting(Question[WafersSpec, WaferData]):
    """With a target: the survey, and a model of each wafer's pattern or each die's outcome."""

    def prepare(self) -> WaferData:
        wafers, examples = _read(self.spec)
        self.survey = WaferSurvey(wafers, examples.measures)
        return labelled_data(self.spec, wafers, examples)

    def plan(self, data: WaferData) -> Splitter:
        return split_by_lot(data, self.spec.group is not None)

    def learner(self, data: WaferData, splitter: Splitter) -> MapLearner:
        return MapLearner(data, splitter.groups)

    def evaluate(self, data: WaferData, held_out: OutOfFold) -> PatternEvaluation:
        run, wafers, saved = WaferValidation(data, held_out), data.wafers, held_out.saved
        findings = [*wafers.findings, *run.splitter.findings, *data.findings]
        report_progress("Finding reasons")
        predictions, judgement = _keyed(wafers, run, findings), run.performance.judgement
        options = self.spec.read_options
        return PatternEvaluation(
            judgement=judgement,
            metrics=run.metrics,
            baselines=run.performance.baselines,
            decision=run.performance.decision(saved.tuning.policy),
            drivers=[driver.entry("description", "importance", "share") for driver in run.drivers],
            findings=findings,
            tables={"predictions": predictions} | _tables(self.survey),
            model=WafersModel(
                wafers.roles, options, saved, None, data.die_inputs, judgement.verdict
            ),
            training_inputs=data.subjects.sample(data.die_inputs),
            survey=self.survey,
            run=run,
        )

    def summary(self, evaluation: PatternEvaluation) -> dict[str, Any]:
        run, data = evaluation.run, evaluation.run.data
        return evaluation.survey.summary | {
            "target": data.aim.target,
            "level": data.noun,
            "held_out": len(run.rows),
            "patterns": run.by_pattern,
            "blend": dict(zip(data.members, run.held_out.saved.tuning.blend.weights, strict=True)),
            "validation": run.splitter.summary,
            "verdict": evaluation.judgement,
        }

    def report(self, evaluation: PatternEvaluation) -> Page:
        return model_page(
            evaluation.survey, evaluation.run, evaluation.decision, evaluation.findings
        )


def _read(spec: WafersSpec) -> tuple[Wafers, MapExamples]:
    roles = MapRoles(**{name: getattr(spec, name) for name in MapRoles.__dataclass_fields__})
    wafers = read_wafers(spec.maps, roles, spec.read_options)
    report_progress("Measuring the maps")
    return wafers, MapExamples.of(wafers)


def _tables(survey: WaferSurvey) -> dict[str, pl.DataFrame]:
    if not survey.has_bins:
        return {}
    tests = survey.tests
    return {"wafers": survey.table} | (
        {"tests": pl.DataFrame(tests, infer_schema_length=None)} if tests else {}
    )


def _keyed(wafers: Wafers, run: WaferValidation, findings: list[Finding]) -> pl.DataFrame:
    if run.data.die_inputs:
        return with_die_keys(wafers, run.predictions)
    scores = without_blank_maps(run.predictions[:, :-1], wafers, run.data.subjects, findings)
    return prepend_keys(wafers.keys, scores.hstack(run.predictions[:, -1:]))


def _choose(spec: WafersSpec) -> Question:
    return Predicting(spec) if spec.target else Surveying(spec)


QUESTION = _choose
