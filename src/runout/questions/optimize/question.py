"""The steps of ``runout optimize``: from runs that were made, or a first design without any."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from runout.data.content import Page
from runout.pipeline.question import Evaluation, Question
from runout.questions.optimize._data import ProcessData, read_process
from runout.questions.optimize._evaluation import OptimizeEvaluation, evaluate_process
from runout.questions.optimize._page import design_page, process_page
from runout.questions.optimize._suggest import first_design
from runout.questions.optimize._validation import ProcessLearner, plan_folds
from runout.questions.optimize.spec import OptimizeSpec
from runout.validation.cross_validation import OutOfFold
from runout.validation.splitter import Splitter


class Optimize(Question[OptimizeSpec, ProcessData]):
    def prepare(self) -> ProcessData:
        return read_process(self.spec)

    def plan(self, data: ProcessData) -> Splitter:
        return plan_folds(data, self.spec.seed)

    def learner(self, data: ProcessData, splitter: Splitter) -> ProcessLearner:
        return ProcessLearner(data)

    def evaluate(self, data: ProcessData, held_out: OutOfFold) -> Evaluation:
        return evaluate_process(data, held_out, self.spec)

    def summary(self, evaluation: OptimizeEvaluation) -> Mapping[str, Any]:
        data = evaluation.data
        return {
            "verdict": evaluation.judgement,
            "validation": evaluation.splitter.summary,
            "rows": len(data.y),
            "designed": data.is_design,
            "context": [column.name for column in data.context],
        }

    def report(self, evaluation: OptimizeEvaluation) -> Page:
        return process_page(evaluation, self.spec.probability)


class FirstDesign(Question[OptimizeSpec, pl.DataFrame]):
    def prepare(self) -> pl.DataFrame:
        return first_design(self.spec)

    def evaluate(self, data: pl.DataFrame, held_out: OutOfFold) -> Evaluation:
        return Evaluation(tables={"suggestions": data})

    def report(self, evaluation: Evaluation) -> Page:
        return design_page(evaluation.tables["suggestions"])


def _question(spec: OptimizeSpec) -> Question:
    return Optimize(spec) if spec.table else FirstDesign(spec)


QUESTION = _question
