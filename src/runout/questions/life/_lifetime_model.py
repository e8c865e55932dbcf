"""The saved distribution of lifetimes, which scores a table of ages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted, number
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.explain import REASONS
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel
from runout.pipeline.needs import InputTable, input_columns
from runout.pipeline.spec import Inputs, Spec
from runout.questions.life._scores import (
    FAILED,
    LIFE_RULE,
    PLAN,
    REPLACE_NOW,
    RUN_ON,
    SPARE,
    as_frame,
)
from runout.read import Table
from runout.schema.drift.sample import InputSample
from runout.schema.lives.from_logs import LifeLogSchema
from runout.schema.lives.lifetimes import LifetimeSchema
from runout.schema.lives.status import failed_flags, is_unreadable, unreadable_statuses
from runout.schema.partition import CannotPartition, PartitionSpec
from runout.schema.status import Evidence, InputChecks
from runout.survival import LifeDistribution, predictive_remaining

_OF_TRAINING = ("unknown_start", "no_exposure", "unknown_age", "inferred_role", "merged_orders")
_NOTABLE_EFFECT = 0.3  # on the log of life


@saved("life.lifetime_model")
@dataclass(frozen=True)
class LifetimeModel(FittedModel):
    intake: LifetimeSchema
    law: LifeDistribution
    interval: float  # the best age to replace a unit with covariates of zero at
    horizon: float | None

    status_rule = LIFE_RULE

    @property
    def needs(self) -> list[InputTable]:
        columns = input_columns(self.intake.form, self.intake.columns, [self.intake.status])
        return [InputTable("readings", columns, independent=True)]

    def sample(self, frame: pl.DataFrame) -> InputSample:
        return InputSample.of_table(frame.select(one.name for one in self.intake.covariates))

    def evidence(self, frame: pl.DataFrame, coded: Mapping[str, np.ndarray]) -> Evidence:
        """The covariates and the age."""
        name, ages = self.intake.age, self.intake.ages(frame)
        sample = InputSample({name: ages, **self.sample(frame).columns})
        lacks = {f"{name} is blank": np.isnan(ages)}
        if (status := self.intake.status) and status in frame.columns:
            lacks[f"{status} is unreadable"] = is_unreadable(frame[status]).to_numpy()
        return Evidence(sample, codes=coded, lacks=lacks)

    def checks(self, frame: pl.DataFrame) -> InputChecks | None:
        """A covariate matters by how much it moves the life; the age matters more than them all."""
        effects = np.abs(self._effects(frame)).mean(axis=0)
        shares = {one.name: e for one, e in zip(self.intake.covariates, effects, strict=True)}
        shares[self.intake.age] = max(1.5 * effects.sum(), _NOTABLE_EFFECT)
        checks = InputChecks.learn(self.evidence(frame, {}).sample, shares, wears=True)
        if checks:  # every unit was young once
            checks.far[0, 0] = checks.wild[0, 0] = 0
        return checks

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        table, coded = self._read(inputs)
        frame, status = table.frame, self.intake.status
        findings = [*table.findings, *self.intake.cautions(frame)]
        if blank := frame[self.intake.age].null_count():
            message = f"No age, and so no forecast, for {counted(blank, 'row')}."
            findings.append(Finding("missing_ages", message, (self.intake.age,)))
        inputs.seen, inputs.evidence = self.sample(frame), self.evidence(frame, coded)
        failed = np.zeros(frame.height, bool)
        if status and status in frame.columns:
            failed = failed_flags(frame[status], self.intake.status_is_censoring) == 1
            findings += unreadable_statuses(frame[status])
        return self.table(frame, failed), findings

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        options = {"score": ["prediction"], "target_kind": "number", "id": list(self.intake.ids)}
        return ExpectedMetrics(metrics, options)

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        return replace(partition, noun="unit", beside=(), options=inputs.options)

    def follower_class(self) -> NoReturn:
        raise InputError(
            "This model was fitted to lifetimes alone, so there are no readings to watch. "
            "Score the units' ages with runout score."
        )

    def table(self, frame: pl.DataFrame, failed: np.ndarray) -> pl.DataFrame:
        """For each row, the life left to a unit that has reached its age."""
        age, covariates = self.intake.ages(frame), self.intake.matrix(frame)
        stretch = self.law.stretch(covariates)
        median = self.law.remaining(age / stretch, [0.5])[:, 0] * stretch
        lower, upper = predictive_remaining(self.law, age, covariates, [0.05, 0.95]).T
        columns = {"prediction": median, "lower": lower, "upper": upper}
        if self.horizon:
            now, then = (self.law.log_survival((age + t) / stretch) for t in (0, self.horizon))
            columns["probability"] = -np.expm1(then - np.maximum(now, -1e300))
        wait = np.maximum(self.interval * stretch - age, 0)
        # A replacement that the unit will hardly live to see is no plan.
        unplanned = np.isinf(wait) | (wait > upper)
        is_likely = median < (self.horizon or 0)
        cases = [failed, np.isnan(age), unplanned & is_likely, unplanned, wait == 0]
        actions = pl.Series("action", [FAILED, None, SPARE, RUN_ON, REPLACE_NOW, PLAN])
        case = np.select(cases, range(5), 5)
        planned = as_frame({"replace_in": np.where(case >= 4, wait, np.nan)})
        scores = as_frame(columns).hstack([actions.gather(case), *planned, *self._reasons(frame)])
        return prepend_keys(self.intake.keys(frame), scores)

    def _read(self, inputs: Inputs) -> tuple[Table, dict[str, np.ndarray]]:
        if inputs["failures"] or inputs["maintenance"]:
            raise InputError("This model was fitted to lifetimes alone, and takes no logs.")
        return self.intake.reread(inputs["readings"], inputs.options)

    def _effects(self, frame: pl.DataFrame) -> np.ndarray:
        """Rows x covariates, on the log of life."""
        matrices = self.intake.matrices(frame)
        parts = np.split(self.law.coefficients[1:], np.cumsum([m.shape[1] for m in matrices]))
        effects = [matrix @ own for matrix, own in zip(matrices, parts, strict=False)]
        return np.reshape(effects, (len(effects), frame.height)).T

    def _reasons(self, frame: pl.DataFrame) -> list[pl.Series]:
        effects, names = self._effects(frame), [one.name for one in self.intake.covariates]
        texts = np.full(effects.shape, None, object)
        for place, name in enumerate(names):
            distinct, which = np.unique(effects[:, place], return_inverse=True)
            words = [
                f"{name} ({number(np.exp(e))} times the life)" if e else None for e in distinct
            ]
            texts[:, place] = np.array(words, object)[which]
        order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :REASONS]
        ranked = np.take_along_axis(texts, order, axis=1)
        return as_frame({f"reason_{k + 1}": own for k, own in enumerate(ranked.T)}).get_columns()

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        """The output is the log of the unit's scale of life."""
        frame = self._read(inputs)[0].frame
        effects, base = self._effects(frame), np.full(frame.height, self.law.coefficients[0])
        each = {one.name: own for one, own in zip(self.intake.covariates, effects.T, strict=True)}
        totals = as_frame({"base": base, "output": base + effects.sum(axis=1)})
        return prepend_keys(self.intake.keys(frame), prepend_keys(as_frame(each), totals))


@saved("life.logged_lifetime_model")
@dataclass(frozen=True)
class LoggedLifetimeModel(LifetimeModel):
    """Scores each machine's present life, whose age follows from the logs."""

    logs: LifeLogSchema

    @property
    def needs(self) -> list[InputTable]:
        logs, types = self.logs, self.logs.rule.work_types
        keys = [*logs.ids, logs.time]
        codes = [logs.rule.failed_in, types.column if types else None]
        own = input_columns(logs.form, [*keys, *codes], logs.form["types"])
        return [
            InputTable("failures", own, True, shape="series"),
            InputTable("maintenance", own[: len(keys)], logs.had_maintenance, shape="log"),
        ]

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> NoReturn:
        raise CannotPartition("the ages follow from the whole log")

    def follower_class(self) -> NoReturn:
        raise InputError(
            "This model was fitted to logs alone, so there are no readings to watch. Run runout "
            "score on the logs at regular times."
        )

    def _read(self, inputs: Inputs) -> tuple[Table, dict[str, np.ndarray]]:
        needed = [need.option for need in self.needs if need.required]
        if inputs["readings"] or not all(inputs[option] for option in needed):
            given = " and ".join(f"--{option}" for option in needed)
            raise InputError(f"This model was fitted to logs alone. Give {given}, as in training.")
        found = self.logs.read(inputs["failures"], inputs["maintenance"], inputs.options)[1]
        findings = tuple(one for one in found.findings if one.kind not in _OF_TRAINING)
        return Table("The logs", found.present, findings), {}
