"""The saved curves model: scores and summaries of any curves, without scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import parallel_map, single_threaded_blas
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.data.units import Units, prepend_keys
from runout.functional import (
    CurveDecomposition,
    JointComponents,
    Preparation,
    summarise,
    take_units,
    unit_blocks,
)
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_unit
from runout.pipeline.needs import InputTable, unit_tables
from runout.pipeline.spec import Inputs
from runout.questions.curves._oddness import Yardstick
from runout.questions.curves._spans import Spans, cautions_about
from runout.schema.drift.sample import InputSample
from runout.schema.input_schema import InputSchema
from runout.schema.partition import PartitionSpec
from runout.schema.units import reread_units


@saved("curves.target_curve")
@dataclass(frozen=True)
class Ideal:
    """What a sensor's curves should do at each point of its grid. NaN asks nothing."""

    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def has_target(self) -> bool:
        return not np.isnan(self.target).all()

    @property
    def limited(self) -> np.ndarray:
        return ~np.isnan(self.lower) | ~np.isnan(self.upper)

    def compare(self, curves: np.ndarray) -> dict[str, np.ndarray]:
        """Each curve's distance from the target and share inside the limits, where observed."""
        figures = {}
        if self.has_target:
            figures["distance"] = root_mean_square(curves - self.target)
        if self.limited.any():
            outside = ((curves < self.lower) | (curves > self.upper)).sum(axis=1)
            with np.errstate(invalid="ignore"):
                figures["inside"] = 1 - outside / (self.limited & ~np.isnan(curves)).sum(axis=1)
        return figures


def root_mean_square(curves: np.ndarray) -> np.ndarray:
    """Of each row's known values; NaN for a row with none."""
    result = np.einsum("ij,ij->i", curves, curves) / curves.shape[1]
    holed = curves[np.isnan(result)]
    known = ~np.isnan(holed)
    with np.errstate(invalid="ignore"):
        result[np.isnan(result)] = (np.where(known, holed, 0) ** 2).sum(axis=1) / known.sum(axis=1)
    return np.sqrt(result)


@dataclass(frozen=True)
class Measures:
    """One sensor's curves in numbers, with an entry per unit. It is never saved."""

    scores: np.ndarray  # on every component, reported or not
    covered: np.ndarray  # the share of the grid that was observed; 1 for sparse curves
    figures: Mapping[str, np.ndarray]

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.scores[:, 0])


def measure(traces: Traces, sensor: str, fit: CurveDecomposition, ideal: Ideal) -> Measures:
    """Scores, summaries, the residual and what the ideal asks for."""
    traces = traces.only([sensor])

    def block(units: slice) -> dict[str, np.ndarray]:
        part = take_units(traces, units)
        figures, observed = summarise(part, part.values[0]), fit.grid.place(part, part.values[0])
        observed[~(figures["end"] > figures["start"])] = np.nan  # one point is no curve
        scores = fit.scores(observed)
        residual = root_mean_square(observed - fit.fitted(scores))
        covered = np.ones(len(part)) if fit.grid.sparse else 1 - np.isnan(observed).mean(axis=1)
        figures |= {"residual": residual, **ideal.compare(observed)}
        return {"scores": scores, "covered": covered, **figures}

    parts = parallel_map(block, unit_blocks(traces), "Scoring")
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Measures(figures.pop("scores"), figures.pop("covered"), figures)


@saved("curves.sensor_model")
@dataclass(frozen=True)
class SensorModel:
    name: str
    trace_set: int
    fit: CurveDecomposition
    ideal: Ideal
    yardstick: Yardstick

    def oddness(self, measures: Measures) -> np.ndarray:
        return self.yardstick.oddness(
            measures.scores, measures.figures["residual"], measures.covered
        )


@saved("curves.clusters")
@dataclass(frozen=True)
class Clusters:
    """A unit belongs to the nearest centre, with each score divided by its scale."""

    centres: np.ndarray
    scales: np.ndarray

    def assign(self, scores: np.ndarray) -> np.ndarray:
        """Cluster numbers from 1; NaN for a unit without scores."""
        points = scores[:, : len(self.scales)]
        distances = [(((points - c) / self.scales) ** 2).sum(axis=1) for c in self.centres]
        return np.where(np.isnan(points[:, 0]), np.nan, np.argmin(distances, axis=0) + 1)


@saved("curves.model")
@dataclass(frozen=True)
class CurvesModel(FittedModel):
    reading: dict[str, Any]
    preparations: tuple[Preparation, ...]  # one per set of traces
    sensors: tuple[SensorModel, ...]
    joint: JointComponents | None  # wherever there are several sensors
    reports_joint: bool
    clusters: Clusters | None

    @property
    def needs(self) -> list[InputTable]:
        return unit_tables(self.reading)

    def sample(self, units: Units) -> InputSample:
        used = [sensor.name for sensor in self.sensors]
        traces = tuple(each.only(used) for each in units.traces)
        return InputSample.of_units(replace(units, facts=pl.DataFrame(), traces=traces))

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        units = reread_units(
            [], inputs["traces"], InputSchema.from_dict(self.reading), inputs.options
        )
        inputs.seen = self.sample(units)
        prepared, findings = prepare_all(self.preparations, units.traces)
        with single_threaded_blas():  # the blocks already have a thread each
            measures = [
                measure(prepared[s.trace_set], s.name, s.fit, s.ideal) for s in self.sensors
            ]
        findings += self.cautions(units, measures)
        return prepend_keys(units.keys, self.table(measures)), [*units.findings, *findings]

    def explain(self, inputs: dict[str, tuple[Any, ...]]) -> pl.DataFrame:
        raise InputError("A curves model predicts no outcome to explain. Use score for its scores.")

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        return by_unit(replace(partition, main=("traces",)), self.reading, inputs)

    def overall(self, measures: Sequence[Measures]) -> np.ndarray:
        """The scores that stand for a whole unit."""
        if self.joint:
            return self.joint.scores([one.scores for one in measures])
        return measures[0].scores[:, : self.sensors[0].fit.count]

    def oddness(self, measures: Sequence[Measures]) -> np.ndarray:
        """Sensors x units."""
        return np.array([s.oddness(one) for s, one in zip(self.sensors, measures, strict=True)])

    def table(self, measures: Sequence[Measures]) -> pl.DataFrame:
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

    def cautions(self, units: Units, measures: Sequence[Measures]) -> list[Finding]:
        """Curves that have no scores, or scores from only a part."""
        pairs = zip(self.sensors, measures, strict=True)
        spans = [
            Spans(s.name, s.fit.grid, one.figures["start"], one.figures["end"], one.scored)
            for s, one in pairs
        ]
        return cautions_about(units, spans)


def score_columns(prefix: str, scores: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_fpc{k + 1}": column for k, column in enumerate(scores.T)}


def prepare_all(
    preparations: Sequence[Preparation], sets: Sequence[Traces]
) -> tuple[list[Traces], list[Finding]]:
    done = [one.apply_with_findings(t) for one, t in zip(preparations, sets, strict=True)]
    return [traces for traces, _ in done], [finding for _, found in done for finding in found]
