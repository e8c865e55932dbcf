"""Remaining life from logs alone: each failure or replacement starts a component's next life."""

from dataclasses import fields, replace

import numpy as np
import polars as pl

from runout.data.durations import DAY, is_plain, size_of
from runout.data.errors import InputError
from runout.data.formatting import counted
from runout.questions.life._components import survey_of
from runout.questions.life._lifetime_model import LifetimeModel, LoggedLifetimeModel
from runout.questions.life._lifetimes import FromLifetimes
from runout.questions.life._page_lifetimes import LifetimeEvaluation
from runout.schema.lives.cutting import unit_of
from runout.schema.lives.from_logs import AGE, LifeLogSchema, LoggedLives
from runout.schema.lives.lifetimes import LifetimeSchema, LifetimeTable
from runout.validation.cross_validation import OutOfFold

_FEWEST_FAILURES = 3


class FromLogs(FromLifetimes):
    """The law is fitted to all lives, and the advice is for those that run at present."""

    _logs: LifeLogSchema
    _found: LoggedLives

    def prepare(self) -> LifetimeTable:
        spec, survey = self.spec, survey_of(self.spec)
        rule = survey.rule_for(spec.component)
        given = LifeLogSchema(rule, {}, spec.id, spec.time, bool(spec.maintenance))
        self._logs, self._found = given.read(spec.failures, spec.maintenance, spec.read_options)
        lives = self._found.lives
        failed = (lives["ended_by"] == "failure").to_numpy()
        if failed.sum() < _FEWEST_FAILURES:
            whole = counted(int(failed.sum()), "life", "lives")
            raise InputError(
                f"The logs show the start and the failure of {whole}, and {_FEWEST_FAILURES} are "
                "needed. Add the dates of installation or replacement with --maintenance."
            )
        if spec.horizon and not is_plain(spec.horizon) and not self._found.is_dated:
            raise InputError(
                "The times are not dates, so give --horizon as a plain number.", option="horizon"
            )
        table = self._table(lives, failed, lives["entry"].to_numpy())
        return replace(table, findings=[*survey.findings, *self._found.findings])

    def _table(self, frame: pl.DataFrame, failed: np.ndarray, entry: np.ndarray) -> LifetimeTable:
        schema = LifetimeSchema({}, {}, self._logs.ids, AGE, None, (), False)
        age = schema.ages(frame)
        return LifetimeTable(
            schema, frame, age, failed, np.ones(len(age)), entry, age > entry, [], {}
        )

    @property
    def horizon(self) -> float | None:
        given = self.spec.horizon
        return size_of(given) / DAY if given and not is_plain(given) else super().horizon

    def evaluate(self, data: LifetimeTable, held_out: OutOfFold) -> LifetimeEvaluation:
        frame = self._found.present
        present = self._table(frame, np.zeros(frame.height, bool), np.zeros(frame.height))
        evaluation = super().evaluate(replace(present, findings=data.findings), held_out)
        state = {one.name: getattr(evaluation.model, one.name) for one in fields(LifetimeModel)}
        model = LoggedLifetimeModel(**state, logs=self._logs)
        summary = evaluation.summary | {
            "approach": "logs",
            "why": "There are logs but no readings. A life runs from a failure or a replacement to "
            "the next, and one that did not end in failure is censored.",
            "time_unit": "days" if self._found.is_dated else unit_of(str(self._logs.time)),
            "component": self._logs.rule.component,
        }
        tables = {**evaluation.tables, "lifetimes": data.frame}
        checks = model.checks(data.frame)
        return replace(evaluation, model=model, summary=summary, tables=tables, input_checks=checks)


QUESTION = FromLogs
