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
from runout.monitoring.monitor import Monitor, MonitorRun
from runout.monitoring.sensor_data import SensorData
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_machine, by_unit
from runout.pipeline.needs import InputTable, fleet_table, unit_tables
from runout.pipeline.spec import Inputs, Spec
from runout.pipeline.status import StatusRule
from runout.pipeline.stream import Follower
from runout.questions.anomaly._events import events_table, find_events
from runout.questions.anomaly._inputs import AnomalySchema
from runout.questions.anomaly._scored import ScoredData, in_input_order, scoring_findings
from runout.schema.partition import PartitionSpec
from runout.schema.status import APART, FAR


@saved("anomaly.model")
@dataclass(frozen=True)
class AnomalyModel(FittedModel):
    schema: AnomalySchema
    monitor: Monitor

    status_rule = StatusRule(allows=(APART, FAR), cites_faults=True)

    @property
    def needs(self) -> list[InputTable]:
        if option := self.schema.file_option:
            return [InputTable("normal", (), required=False), InputTable(option, ())]
        if self.schema.step is None:
            return unit_tables(self.schema.reading, "normal", independent=True)
        return [fleet_table(self.schema.reading, "normal", [self.schema.mode])]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        data = self._read(inputs)
        inputs.seen = data.sample
        scored = ScoredData.of(self.monitor, data)
        findings = [*data.findings, *scoring_findings(scored)]
        if inputs.get("per_event"):
            events = find_events(scored, scored.alarm)
            inputs.evidence = scored.evidence(np.array([each.peak for each in events], int))
            return events_table(scored, events), findings
        inputs.evidence = scored.evidence(np.argsort(data.rows, kind="stable"))
        return in_input_order(data, scored.frame()), findings

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        """Each score, shared out among the sensors by their blame."""
        data = self._read(inputs)
        run = MonitorRun(self.monitor, data)
        output, blame = run.output, run.blame(np.ones(len(data), dtype=bool))
        amounts = blame.shares * output.score[:, None]
        each = pl.DataFrame(amounts, schema=list(blame.sources), orient="row")
        totals = {"base": output.score - amounts.sum(axis=1), "output": output.score}
        return in_input_order(data, prepend_keys(each, pl.DataFrame(totals)).fill_nan(None))

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        roles = self.schema.reading["roles"]
        options = {"id": roles["id"], "score": ["score"], "threshold": 1.0 + 1e-12}
        options |= {"time": roles["time"]} if self.schema.step else {}
        rate = decision["false_alarm_rate"]
        stated = {"false_alarm_rate": {"value": rate, "low": rate / 2, "high": 2 * rate}}
        return ExpectedMetrics(metrics | stated, options)

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        split = by_unit if self.schema.step is None else by_machine
        return split(partition, self.schema.reading, inputs)

    def scores_each_reading(self, inputs: Inputs) -> bool:
        return self.schema.step is not None and not inputs.get("per_event")

    def follower_class(self) -> type[Follower]:
        from runout.questions.anomaly.stream import AnomalyFollower

        return AnomalyFollower

    @staticmethod
    def refuse_study_files(inputs: Inputs) -> None:
        if any(inputs[name] for name in ("check", "periods", "failures", "judgements")):
            raise InputError(
                "A saved model takes no --failures, --judgements, --check or --periods: they "
                "belong to runout anomaly. Name the file to score by itself."
            )

    def _read(self, inputs: Inputs) -> SensorData:
        self.refuse_study_files(inputs)
        option = self.schema.file_option
        for kind in ("images", "signals"):
            if bool(inputs[kind]) != (kind == option):
                words = "without --{}. Leave them out" if inputs[kind] else "on --{}. Give them"
                raise InputError(f"The model was trained {words.format(kind)}.")
        files = inputs[option] if option else ()
        return self.schema.reread(inputs["normal"], inputs["traces"], inputs.options, files=files)
