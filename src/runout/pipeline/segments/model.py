"""The models of all segments as one, which sends each row to its own."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.pipeline.fitted import FittedModel
from runout.pipeline.model import Model
from runout.pipeline.needs import InputColumn, InputTable
from runout.pipeline.segments.merge import merged_findings, merged_scores, stacked
from runout.pipeline.spec import Inputs
from runout.pipeline.status import CHECK_DATA, STATUS
from runout.schema.selection import OUTSIDE


@saved("study.segmented_model")
@dataclass(frozen=True)
class SegmentedModel(FittedModel):
    column: str
    labels: tuple[str, ...]
    models: tuple[Model, ...]  # each selects the rows of its label
    source: str  # the option whose table has the column
    has_conditions: bool  # a row can be outside for another reason than its label

    gives_status = True

    @property
    def needs(self) -> list[InputTable]:
        """What any segment needs. A column is required only if all of them need it."""
        alike: dict[tuple[str, str], list[InputTable]] = {}
        for need in (need for model in self.models for need in model.needs):
            alike.setdefault((need.option, need.name), []).append(need)
        return [
            replace(tables[0], columns=tuple(_columns_of(tables)), independent=False)
            for tables in alike.values()
        ]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        outcomes = [model.score_with_findings(**_arguments(inputs)) for model in self.models]
        found = [findings for _, findings in outcomes]
        if not self._divides_a_log and any(map(self._is_unchecked, found[0])):
            raise InputError(
                f"The input lacks '{self.column}', which says which model scores a row. Add it."
            )
        scores = merged_scores(self.column, self.labels, [scores for scores, _ in outcomes])
        findings = merged_findings(self.column, self.labels, found)
        return scores if self.has_conditions else self._with_unknown(scores), findings

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        """Segment by segment. An input that a segment's model does not use has no share."""
        tables = [model.explain(**_arguments(inputs)) for model in self.models]
        whole = stacked(self.column, self.labels, tables)
        unshared = (name for name in whole.columns if any(name not in own for own in tables))
        return whole.with_columns(
            pl.col(name).fill_null(0) for name in unshared if whole[name].dtype.is_float()
        )

    def follower_class(self) -> None:
        if self.models[0].state.follower_class():
            raise InputError(
                f"This file holds a model for each {self.column}. Watch each with its own file, "
                "model_NAME.runout in the same folder. It takes only its own rows."
            )

    @property
    def _divides_a_log(self) -> bool:
        """Then each machine gets a score from every segment, as from each component."""
        return all(need.shape == "log" for need in self.needs if need.option == self.source)

    def _is_unchecked(self, finding: Finding) -> bool:
        return finding.kind == "selection_unchecked" and self.column in finding.columns

    def _with_unknown(self, scores: pl.DataFrame) -> pl.DataFrame:
        is_unknown = pl.col(STATUS) == OUTSIDE
        words = {STATUS: f"{self.column} is blank or has no model", "action": CHECK_DATA}
        return scores.with_columns(
            pl.when(is_unknown).then(pl.lit(text)).otherwise(name).alias(name)
            for name, text in words.items()
            if name in scores.columns
        )


def _arguments(inputs: Inputs) -> dict[str, Any]:
    """The inputs again as ``Model.score`` takes them."""
    return {**inputs, **{name: value for name, value in asdict(inputs.options).items() if value}}


def _columns_of(tables: Sequence[InputTable]) -> Iterator[InputColumn]:
    alike: dict[str, list[InputColumn]] = {}
    for column in (column for table in tables for column in table.columns):
        alike.setdefault(column.name, []).append(column)
    for columns in alike.values():
        required = len(columns) == len(tables) and all(column.required for column in columns)
        labels = dict.fromkeys(label for column in columns for label in column.labels)
        yield replace(columns[0], required=required, labels=tuple(labels))
