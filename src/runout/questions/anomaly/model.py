"""The saved anomaly model. Scoring it imports neither scikit-learn nor LightGBM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_machine, by_unit
from runout.pipeline.needs import InputTable, fleet_table, unit_tables
from runout.pipeline.spec import Inputs, Spec
from runout.pipeline.stream import Follower
from runout.questions.anomaly._events import events_table, find_events
from runout.questions.anomaly._intake import Intake
from runout.questions.anomaly._monitor import Monitor
from runout.questions.anomaly._scored import Scored, cautions, in_input_order
from runout.questions.anomaly._sheet import Sheet
from runout.schema.partition import PartitionSpec


@saved("anomaly.model")
@dataclass(frozen=True)
class AnomalyModel(FittedModel):
    intake: Intake
    monitor: Monitor

    @property
    def needs(self) -> list[InputTable]:
        if option := self.intake.file_option:
            return [InputTable("normal", (), required=False), InputTable(option, ())]
        if self.intake.step is None:
            return unit_tables(self.intake.reading, "normal", independent=True)
        return [fleet_table(self.intake.reading, "normal", [self.intake.mode])]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        sheet = self._read(inputs)
        inputs.seen = sheet.sample
        scored = Scored.of(self.monitor, sheet, self.monitor.read(sheet))
        findings = [*sheet.findings, *cautions(self.monitor, scored)]
        if inputs.get("per_event"):
            return events_table(scored, find_events(scored, scored.alarm)), findings
        return in_input_order(sheet, scored.frame()), findings

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        """Each score, shared out among the sensors by their blame."""
        sheet = self._read(inputs)
        readout = self.monitor.read(sheet)
        blame = self.monitor.blame(sheet, np.ones(len(sheet), dtype=bool))
        amounts = blame.shares * readout.score[:, None]
        each = pl.DataFrame(amounts, schema=list(blame.sources), orient="row")
        totals = {"base": readout.score - amounts.sum(axis=1), "output": readout.score}
        return in_input_order(sheet, prepend_keys(each, pl.DataFrame(totals)).fill_nan(None))

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        roles = self.intake.reading["roles"]
        options = {"id": roles["id"], "score": ["score"], "threshold": 1.0 + 1e-12}
        options |= {"time": roles["time"]} if self.intake.step else {}
        rate = decision["false_alarm_rate"]
        stated = {"false_alarm_rate": {"value": rate, "low": rate / 2, "high": 2 * rate}}
        return ExpectedMetrics(metrics | stated, options)

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        split = by_unit if self.intake.step is None else by_machine
        return split(partition, self.intake.reading, inputs)

    def scores_each_reading(self, inputs: Inputs) -> bool:
        return self.intake.step is not None and not inputs.get("per_event")

    def follower_class(self) -> type[Follower]:
        from runout.questions.anomaly.stream import AnomalyFollower

        return AnomalyFollower

    def _read(self, inputs: Inputs) -> Sheet:
        if inputs["check"] or inputs["periods"]:
            raise InputError(
                "--check and --periods belong to runout anomaly. Name the file to score by itself."
            )
        option = self.intake.file_option
        for kind in ("images", "signals"):
            if bool(inputs[kind]) != (kind == option):
                words = "without --{}. Leave them out" if inputs[kind] else "on --{}. Give them"
                raise InputError(f"The model was trained {words.format(kind)}.")
        files = inputs[option] if option else ()
        return self.intake.reread(inputs["normal"], inputs["traces"], inputs.options, files=files)
