"""The saved curves model: scores and summaries of any curves, without scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import single_threaded_blas
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.data.units import Units, prepend_keys
from runout.functional import (
    CurveClusters,
    CurveDecomposition,
    CurveMeasures,
    IdealCurve,
    JointComponents,
    OutlierScale,
    Preparation,
    measure_curves,
)
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_unit
from runout.pipeline.needs import InputTable, unit_tables
from runout.pipeline.spec import Inputs
from runout.questions.curves._spans import Spans, span_findings
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import Codes, blanked_inputs, units_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.partition import PartitionSpec
from runout.schema.status import Evidence
from runout.schema.units import reread_units


@saved("curves.sensor_model")
@dataclass(frozen=True)
class SensorModel:
    name: str
    trace_set: int
    fit: CurveDecomposition
    ideal: IdealCurve
    yardstick: OutlierScale


@saved("curves.model")
@dataclass(frozen=True)
class CurvesModel(FittedModel):
    reading: dict[str, Any]
    preparations: tuple[Preparation, ...]  # one per set of traces
    sensors: tuple[SensorModel, ...]
    joint: JointComponents | None  # wherever there are several sensors
    reports_joint: bool
    clusters: CurveClusters | None
    error_codes: Codes = field(default_factory=dict)

    @property
    def needs(self) -> list[InputTable]:
        return unit_tables(self.reading)

    def sample(self, units: Units) -> InputSample:
        used = [sensor.name for sensor in self.sensors]
        traces = tuple(each.only(used) for each in units.traces)
        return InputSample.of_units(replace(units, facts=pl.DataFrame(), traces=traces))

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        given = reread_units(
            [], inputs["traces"], InputSchema.from_dict(self.reading), inputs.options
        )
        units = units_without_codes(given, self.error_codes)
        inputs.seen = self.sample(units)
        inputs.evidence = Evidence(inputs.seen, codes=blanked_inputs(given, units))
        prepared, findings = prepare_all(self.preparations, units.traces)
        with single_threaded_blas():  # the blocks already have a thread each
            measures = [
                measure_curves(prepared[s.trace_set], s.name, s.fit, s.ideal) for s in self.sensors
            ]
        findings += self.span_findings(units, measures)
        return prepend_keys(units.keys, self.table(measures)), [*units.findings, *findings]

    def explain(self, inputs: dict[str, tuple[Any, ...]]) -> pl.DataFrame:
        raise InputError("A curves model predicts no outcome to explain. Use score for its scores.")

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        return by_unit(replace(partition, main=("traces",)), self.reading, inputs)

    def overall(self, measures: Sequence[CurveMeasures]) -> np.ndarray:
        """The scores that stand for a whole unit."""
        if self.joint:
            return self.joint.scores([one.scores for one in measures])
        return measures[0].scores[:, : self.sensors[0].fit.count]

    @property
    def overall_shares(self) -> np.ndarray:
        """The share of the variance that each of those scores explains."""
        return self.joint.shares if self.joint else self.sensors[0].fit.shares

    def oddness(self, measures: Sequence[CurveMeasures]) -> np.ndarray:
        """Sensors x units."""
        pairs = zip(self.sensors, measures, strict=True)
        return np.array([sensor.yardstick.oddness(one) for sensor, one in pairs])

    def table(self, measures: Sequence[CurveMeasures]) -> pl.DataFrame:
        """Our columns of ``summaries.csv`` and of a scored file."""
        columns: dict[str, np.ndarray] = {}
        if self.reports_joint:
            columns |= score_columns("joint", self.overall(measures))
        for sensor, one in zip(self.sensors, measures, strict=True):
            columns |= score_columns(sensor.name, one.scores[:, : sensor.fit.count])
            columns |= {f"{sensor.name}_{name}": values for name, values in one.figures.items()}
        columns["oddness"] = np.fmax.reduce(self.oddness(measures))
        if self.clusters:
            columns["cluster"] = self.clusters.assign(self.overall(measures))
        whole = {f"{sensor.name}_points" for sensor in self.sensors} | {"cluster"}
        table = pl.DataFrame(pl.Series(name, v, nan_to_null=True) for name, v in columns.items())
        return table.cast(dict.fromkeys(whole & set(columns), pl.Int64))

    def span_findings(self, units: Units, measures: Sequence[CurveMeasures]) -> list[Finding]:
        """Curves that have no scores, or scores from only a part."""
        pairs = zip(self.sensors, measures, strict=True)
        spans = [
            Spans(s.name, s.fit.grid, one.figures["start"], one.figures["end"], one.scored)
            for s, one in pairs
        ]
        return span_findings(units, spans)


def score_columns(prefix: str, scores: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_fpc{k + 1}": column for k, column in enumerate(scores.T)}


def prepare_all(
    preparations: Sequence[Preparation], sets: Sequence[Traces]
) -> tuple[list[Traces], list[Finding]]:
    done = [one.apply_with_findings(t) for one, t in zip(preparations, sets, strict=True)]
    return [traces for traces, _ in done], [finding for _, found in done for finding in found]
