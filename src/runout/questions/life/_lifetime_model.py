"""A table of lifetimes: how it is read, and the saved law that scores another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import whole_times_as_int
from runout.data.formatting import counted, number
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.explain import REASONS
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel
from runout.pipeline.needs import InputTable, input_columns
from runout.pipeline.spec import Inputs, Spec
from runout.questions.life._scores import FAILED, PLAN, REPLACE_NOW, RUN_ON, as_frame
from runout.read import Table, TableSchema, find_column, read_table
from runout.schema.drift.sample import InputSample
from runout.schema.input_schema import with_training_options
from runout.schema.lives.status import failed_flags
from runout.schema.partition import PartitionSpec
from runout.survival import LifeDistribution, predictive_remaining

OTHER = "any other"
_FEWEST_FAILURES = 5
_MOST_LEVELS = 30


@saved("life.covariate")
@dataclass(frozen=True)
class Covariate:
    """A number, measured from its mean, or a label, set against the commonest."""

    name: str
    mean: float = 0.0
    levels: tuple[str, ...] = ()  # the first is the reference; the last may be `OTHER`

    @classmethod
    def of(cls, column: pl.Series, count: np.ndarray, failed: np.ndarray) -> "Covariate":
        if column.dtype.is_numeric():
            known = column.is_not_null().to_numpy()
            mean = np.average(column.to_numpy()[known], weights=count[known]) if known.any() else 0
            return cls(column.name, float(mean))
        table = pl.DataFrame(
            {"level": column.cast(pl.String), "units": count, "failures": count * failed}
        )
        sums = table.drop_nulls().group_by("level").sum().sort("units", "level", descending=True)
        # A level with hardly a failure would get a life without end, so such levels share one.
        levels = sums.filter(pl.col("failures") >= _FEWEST_FAILURES)["level"].head(_MOST_LEVELS)
        has_others = len(levels) < len(sums) or column.has_nulls()
        return cls(column.name, levels=(*levels, *[OTHER] * has_others))

    @property
    def terms(self) -> list[str]:
        return (
            [f"{self.name} = {level}" for level in self.levels[1:]] if self.levels else [self.name]
        )

    def matrix(self, column: pl.Series) -> np.ndarray:
        if not self.levels:
            return np.nan_to_num(numbers_in(column, "--covariates") - self.mean)[:, None]
        codes = {level: code for code, level in enumerate(self.levels)}
        found = column.cast(pl.String).replace_strict(codes, default=codes.get(OTHER, 0))
        return (found.to_numpy()[:, None] == np.arange(1, len(codes))) * 1.0

    def cautions(self, column: pl.Series) -> list[Finding]:
        if self.levels:
            count = len(column) - int(column.cast(pl.String).is_in(self.levels).sum())
            fate = "share one effect" if OTHER in self.levels else f"count as '{self.levels[0]}'"
            cause = "is blank, or has a value with too few known failures,"
        else:
            count, cause, fate = column.null_count(), "is blank", "count as average"
        message = f"'{self.name}' {cause} in {counted(count, 'row')}; they {fate}."
        return [Finding("unknown_covariate", message, (self.name,))] * bool(count)


def numbers_in(column: pl.Series, option: str) -> np.ndarray:
    if not column.dtype.is_numeric() and column.count():
        raise InputError(
            f"{option} column '{column.name}' must hold numbers, and has "
            f"{listed(column.drop_nulls().head(3))}."
        )
    return column.cast(pl.Float64).to_numpy()


def read_lifetimes(
    sources: Sequence[Any],
    options: ReadOptions,
    ids: Sequence[str],
    form: TableSchema | None = None,
) -> Table:
    """One table of all the sources' rows."""
    if not sources:
        raise InputError("There is nothing to read. Give a table of units and their ages.")
    first = read_table(sources[0], options, text_columns=ids, learned=form)
    rest = [
        read_table(s, options, text_columns=ids, learned=form or first.form) for s in sources[1:]
    ]
    frame = pl.concat([first.frame, *(table.frame for table in rest)], how="diagonal_relaxed")
    if frame.is_empty():
        raise InputError(f"{first.name} has a header but no rows. Export it again.")
    return replace(first, frame=frame, findings=sum((t.findings for t in rest), first.findings))


@saved("life.lifetime_schema")
@dataclass(frozen=True)
class LifetimeSchema:
    form: dict[str, Any]
    options: dict[str, Any]
    ids: tuple[str, ...]
    age: str
    status: str | None
    covariates: tuple[Covariate, ...]

    @property
    def columns(self) -> list[str]:
        """Those that scoring needs."""
        return [*self.ids, self.age, *(covariate.name for covariate in self.covariates)]

    def reread(self, inputs: Inputs) -> Table:
        if inputs["failures"] or inputs["maintenance"]:
            raise InputError("This model was fitted to lifetimes alone, and takes no logs.")
        options = with_training_options(inputs.options, ReadOptions(**self.options))
        form = TableSchema.from_dict(self.form)
        table = read_lifetimes(inputs["readings"], options, self.ids, form)
        for name in self.columns:
            find_column(name, table.frame.columns, where=table.name)
        return table

    def ages(self, frame: pl.DataFrame) -> np.ndarray:
        ages = numbers_in(frame[self.age], "--age")
        if len(wrong := np.flatnonzero(ages < 0)):
            raise InputError(
                f"--age column '{self.age}' is below zero in data row {wrong[0] + 1:,}. Correct it."
            )
        return ages

    def matrices(self, frame: pl.DataFrame) -> list[np.ndarray]:
        return [covariate.matrix(frame[covariate.name]) for covariate in self.covariates]

    def matrix(self, frame: pl.DataFrame) -> np.ndarray:
        return np.hstack([np.zeros((frame.height, 0)), *self.matrices(frame)])

    def keys(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(
            [*(frame[name] for name in self.ids), whole_times_as_int(frame[self.age])]
        )

    def cautions(self, frame: pl.DataFrame) -> list[Finding]:
        return [finding for one in self.covariates for finding in one.cautions(frame[one.name])]


@saved("life.lifetime_model")
@dataclass(frozen=True)
class LifetimeModel(FittedModel):
    intake: LifetimeSchema
    law: LifeDistribution
    interval: float  # the best age to replace a unit with covariates of zero at
    horizon: float | None

    @property
    def needs(self) -> list[InputTable]:
        columns = input_columns(self.intake.form, self.intake.columns, [self.intake.status])
        return [InputTable("readings", columns, independent=True)]

    def sample(self, frame: pl.DataFrame) -> InputSample:
        return InputSample.of_table(frame.select(one.name for one in self.intake.covariates))

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        table = self.intake.reread(inputs)
        frame, status = table.frame, self.intake.status
        findings = [*table.findings, *self.intake.cautions(frame)]
        if blank := frame[self.intake.age].null_count():
            message = f"{counted(blank, 'row')} have no age, and so no forecast."
            findings.append(Finding("missing_ages", message, (self.intake.age,)))
        inputs.seen = self.sample(frame)
        failed = np.zeros(frame.height, bool)
        if status and status in frame.columns:
            failed = failed_flags(frame[status]) == 1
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
        actions = pl.Series("action", [FAILED, None, RUN_ON, REPLACE_NOW, PLAN])
        case = np.select([failed, np.isnan(age), np.isinf(wait), wait == 0], range(4), 4)
        planned = as_frame({"replace_in": np.where(case >= 3, wait, np.nan)})
        scores = as_frame(columns).hstack([actions.gather(case), *planned, *self._reasons(frame)])
        return prepend_keys(self.intake.keys(frame), scores)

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
        frame = self.intake.reread(inputs).frame
        effects, base = self._effects(frame), np.full(frame.height, self.law.coefficients[0])
        each = {one.name: own for one, own in zip(self.intake.covariates, effects.T, strict=True)}
        totals = as_frame({"base": base, "output": base + effects.sum(axis=1)})
        return prepend_keys(self.intake.keys(frame), prepend_keys(as_frame(each), totals))
