"""The saved life models. Scoring them imports neither scikit-learn nor LightGBM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.parallel import slices
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.large.partitions import by_machine
from runout.pipeline.lives import FleetLives, LifeSchema
from runout.pipeline.needs import InputTable, fleet_table, log_columns
from runout.pipeline.spec import Inputs, Spec
from runout.pipeline.stream import Follower
from runout.questions.life import _lifetime_model  # noqa: F401  (registers its saved types)
from runout.questions.life._forecasters import DegradationForecaster, RegressionForecaster
from runout.questions.life._scores import LIFE_RULE, scored_table
from runout.schema.partition import PartitionSpec
from runout.survival import LifeForecast, ReplacementRule

_ROWS_AT_ONCE = 20_000


@saved("life.model")
@dataclass(frozen=True)
class LifeModel(FittedModel):
    intake: LifeSchema
    forecaster: RegressionForecaster | DegradationForecaster
    terms: ReplacementRule
    verdict: str | None

    status_rule = LIFE_RULE

    @property
    def needs(self) -> list[InputTable]:
        keys = log_columns(self.intake.reading, {"types": {}, "positions": []}, ())
        logs = [
            InputTable(option, keys, False, shape="log") for option in ("failures", "maintenance")
        ]
        if self.intake.signals:
            return [InputTable("readings", (), required=False), InputTable("signals", ()), *logs]
        return [fleet_table(self.intake.reading, used=self.intake.conditions), *logs]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        records, rows = self._read(inputs)
        unscored = records.fleet.unscored(records.samples if inputs.get("all_rows") else None)
        inputs.evidence = replace(self.intake.evidence(records, rows), unscored=unscored)
        inputs.seen = inputs.evidence.sample
        parts = [rows[part] for part in slices(len(rows), _ROWS_AT_ONCE)]
        table = pl.concat(self.table(records, part) for part in parts)
        findings = [*records.findings, *self.forecaster.cautions(records.lives)]
        if short := int(table[:, table.columns.index("short_history")].sum()):
            message = (
                f"short_history marks {counted(short, 'row')} with too little history, or none "
                "from the start of the life. Score each unit with its whole record."
            )
            findings.append(Finding("short_history", message))
        has_logs = bool(inputs["failures"] or inputs["maintenance"])
        return table, [*findings, *self.cautions(has_logs=has_logs)]

    def cautions(self, *, has_logs: bool) -> list[Finding]:
        """What holds whatever the readings are."""
        findings = []
        if self.intake.had_logs and not has_logs:
            message = (
                "No log was given, so each record is taken for one life. If any unit was "
                "repaired within it, give --failures or --maintenance as in training."
            )
            findings.append(Finding("no_log", message))
        return findings + verdict_findings(self.verdict)

    def table(
        self, records: FleetLives, rows: np.ndarray, forecast: LifeForecast | None = None
    ) -> pl.DataFrame:
        lives, model = records.lives, self.forecaster
        forecast = forecast or model.forecast(lives, rows)
        words = (model.reasons(lives, rows), model.details(lives, rows))
        table = scored_table(records, rows, forecast, self.terms, *words)
        return table.hstack(
            records.signals.columns(records.samples[rows]) if records.signals else []
        )

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        records, rows = self._read(inputs)
        parts = self.forecaster.attribution(records.lives, rows)
        return prepend_keys(records.keys(rows), parts.frame())

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        options = {"score": ["prediction"], "target_kind": "number"}
        roles = {role: self.intake.reading["roles"][role] for role in ("id", "time")}
        unit = self.intake.calendar.divisor
        return ExpectedMetrics(metrics, options | roles, life_unit=unit, cap=summary.get("cap"))

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        return by_machine(partition, self.intake.reading, inputs)

    def follower_class(self) -> type[Follower]:
        from runout.questions.life.stream import LifeFollower

        return LifeFollower

    def _read(self, inputs: Inputs) -> tuple[FleetLives, np.ndarray]:
        records = self.intake.reread(inputs)
        if inputs.get("all_rows"):
            return records, np.argsort(records.fleet.rows[records.samples])
        return records, records.latest
