"""The saved failure model. Scoring it imports neither scikit-learn nor LightGBM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.durations import size_of
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.fleet import Plant, Timeline, time_as_numbers
from runout.data.formatting import counted
from runout.data.parallel import report_progress, slices
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.features.fleet import FleetEncoder
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.fitted import FittedModel, verdict_findings
from runout.pipeline.large.partitions import by_machine
from runout.pipeline.needs import InputTable, fleet_table, input_columns, log_columns
from runout.pipeline.spec import Inputs, Spec
from runout.pipeline.status import StatusRule, with_status
from runout.pipeline.stream import Follower
from runout.questions.failure._predictor import DOWN, RUN, VISIT, FailurePredictor, FailureTarget
from runout.schema.drift.sample import InputSample
from runout.schema.fleet.attributes import unmatched_machines
from runout.schema.fleet.failures import Downtime
from runout.schema.fleet.files import SourcesByOption
from runout.schema.fleet.log_columns import LogSchema
from runout.schema.fleet.plant import PlantSchema, reread_plant
from runout.schema.partition import CannotPartition, PartitionSpec
from runout.schema.status import Evidence, InputChecks

_CELLS_AT_ONCE = 50_000_000


@saved("failure.past_failures")
@dataclass(frozen=True)
class PastFailures:
    """The failure log of training, which stands in where scoring is given none."""

    names: tuple[str, ...]
    columns: tuple[tuple[str | float | None, ...], ...]

    @classmethod
    def of(cls, plant: Plant) -> "PastFailures":
        log = plant.failures
        keys = plant.fleet.keys(log.timeline.machines, log.timeline.times)
        table = pl.DataFrame([*keys, *log.codes]).cast(pl.String)
        return cls(tuple(table.columns), tuple(map(tuple, table)))

    @property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, self.columns, strict=True)))


@saved("failure.model")
@dataclass(frozen=True)
class FailureModel(FittedModel):
    schema: PlantSchema
    encoder: FleetEncoder
    downtime: Downtime
    target: FailureTarget
    predictor: FailurePredictor
    verdict: str
    past: PastFailures

    status_rule = StatusRule(
        (VISIT,),
        withheld=("prediction", "probability*", "component", "period", "expected_saving"),
        cleared=("alarm",),
        advice=(RUN, VISIT),
    )

    @property
    def needs(self) -> list[InputTable]:
        schema = self.schema

        def log(option: str, own: LogSchema, *, required: bool = True) -> InputTable:
            used = [name for name in (*own.codes, *own.states) if name in own.form["types"]]
            used += (
                [types.column] if own is schema.failures and (types := schema.work_types) else []
            )
            columns = log_columns(schema.reading, own.form, used)
            return InputTable(option, columns, required, own.name, "log")

        return [
            *([] if schema.step else [fleet_table(schema.reading, used=schema.conditions)]),
            log("failures", schema.failures, required=schema.base == "failures"),
            *([log("maintenance", schema.maintenance)] if schema.maintenance else []),
            *(log("events", own) for own in schema.events),
            *(
                InputTable("attributes", input_columns(t.form, [*t.key, *t.columns]), True, t.name)
                for t in schema.attributes
            ),
        ]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        plant, findings = self._read(inputs)
        findings += self.cautions(plant)
        inputs.seen = InputSample.of_fleet(plant.fleet)
        if not inputs.get("all_rows"):
            work = self._latest(plant)
            evidence = self.evidence(plant, plant.fleet.readings.lasts)
            latest = work[:, : plant.fleet.ids.width + 1]
            lacks = {**evidence.lacks, **self.lacks_among_groups(work, latest)}
            inputs.evidence = replace(evidence, lacks=lacks, unscored=plant.fleet.unscored())
            return work, [*findings, *self.check_groups(latest)]
        at, width = plant.fleet.readings, len(self.encoder.measures(plant))
        pieces = slices(len(at), _CELLS_AT_ONCE // width)
        frames = []
        for done, piece in enumerate(pieces):
            report_progress("Scoring", done, len(pieces))
            part = at.only(np.arange(piece.start, piece.stop))
            frames.append(self.scored(plant, part, explain=False))
        evidence = self.evidence(plant, np.argsort(plant.fleet.rows, kind="stable"))
        inputs.evidence = replace(evidence, unscored=plant.fleet.unplaced)
        return plant.fleet.in_input_order(pl.concat(frames)), findings

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        plant, _ = self._read(inputs)
        is_whole = inputs.get("all_rows")
        at = plant.fleet.readings if is_whole else _now(plant)
        matrix = self.encoder.matrix(plant, at)
        table, fleet = self.predictor.attribution(matrix, np.arange(len(at))).frame(), plant.fleet
        if is_whole:
            return fleet.in_input_order(table)
        return prepend_keys(fleet.keys(at.machines, at.times), table)

    def expected_metrics(
        self,
        spec: Spec,
        metrics: dict[str, Any],
        decision: Mapping[str, Any],
        summary: Mapping[str, Any],
    ) -> ExpectedMetrics:
        options = {"score": ["probability"], "threshold": decision["threshold"]}
        window = (size_of(spec.given().get("lead", "0")), self.target.horizons[0])
        return ExpectedMetrics(metrics, summary["roles"] | options, window=window)

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        if self.schema.step:
            raise CannotPartition("a model without sensors watches all machines up to one time")
        return by_machine(partition, self.schema.reading, inputs)

    def group_summary(self, scores: pl.DataFrame, partition: PartitionSpec) -> pl.DataFrame:
        """Each machine's id and the time of its latest reading."""
        return scores[:, : len(partition.ids) + 1]

    def check_groups(self, summaries: pl.DataFrame) -> list[Finding]:
        """Name the machines without recent readings."""
        if not (is_stale := self.is_stale(summaries[:, -1], summaries[:, -1])).any():
            return []
        names = map(", ".join, summaries[:, :-1].filter(is_stale).iter_rows())
        message = f"No recent readings of {listed(names)}. The time column gives the last one."
        return [Finding("stale_readings", message)]

    def lacks_among_groups(
        self, scores: pl.DataFrame, summaries: pl.DataFrame
    ) -> dict[str, np.ndarray]:
        is_stale = self.is_stale(scores[:, summaries.width - 1], summaries[:, -1])
        return {"no recent readings": is_stale & scores["action"].ne_missing(DOWN).to_numpy()}

    def follower_class(self) -> type[Follower]:
        from runout.questions.failure.stream import FailureFollower

        return FailureFollower

    def evidence(self, plant: Plant, samples: np.ndarray) -> Evidence:
        """Of scores at these readings. A machine that is down needs no readings."""
        asked, order = np.unique(samples, return_inverse=True)
        is_down = self.downtime.covers(plant, plant.fleet.readings.only(asked))[order]
        rows = np.where(is_down, -1, samples)
        lacks = {
            f"{', '.join(table.key)} has no match in {table.name}": mask[
                plant.fleet.machines[samples]
            ]
            for table in self.schema.attributes
            if (mask := unmatched_machines(plant.attributes, table)) is not None
        }
        return Evidence(InputSample.of_fleet(plant.fleet), rows, plant.fleet.coded, lacks=lacks)

    def work_list(self, plant: Plant, checks: InputChecks | None) -> pl.DataFrame:
        """A row per machine with its status, as of its latest reading."""
        evidence = self.evidence(plant, plant.fleet.readings.lasts)
        return with_status(self._latest(plant), self.status_rule, checks, evidence)

    def _latest(self, plant: Plant) -> pl.DataFrame:
        at = _now(plant)
        scores = self.scored(plant, at, explain=True)
        return prepend_keys(plant.fleet.keys(at.machines, at.times), scores)

    def is_stale(self, last: pl.Series, fleet: pl.Series) -> np.ndarray:
        """Per machine, whether its ``last`` reading is over a horizon older than the fleet's."""
        grace = max(self.target.horizons[0], 2 * self.encoder.spans.interval)
        is_early = time_as_numbers(last) < np.nanmax(time_as_numbers(fleet)) - grace
        return is_early & (last.dtype == pl.Datetime)

    def with_failures(self, inputs: Inputs) -> tuple[SourcesByOption, list[Finding]]:
        """The inputs, with the failure log of training if they have none."""
        if inputs["failures"]:
            return inputs, []
        message = (
            "No --failures were given, so the model goes by those that it was trained with. "
            "Give the log if a machine has failed since."
        )
        return {**inputs, "failures": (self.past.frame,)}, [Finding("no_failure_log", message)]

    def _read(self, inputs: Inputs) -> tuple[Plant, list[Finding]]:
        sources, findings = self.with_failures(inputs)
        plant = self.downtime.blanked(reread_plant(sources, self.schema, inputs.options))
        return plant, [*findings, *plant.findings]

    def scored(self, plant: Plant, at: Timeline, *, explain: bool | np.ndarray) -> pl.DataFrame:
        """A row per moment. Those in alarm have reasons, as have those that ``explain`` picks."""
        spans, rows = self.encoder.spans, np.arange(len(at))
        matrix = self.encoder.matrix(plant, at)
        risks = self.predictor.predict(self.target, matrix.x, rows)
        is_down = self.downtime.covers(plant, at)
        wanted = np.flatnonzero((risks.alarm | explain) & ~is_down)
        table = risks.frame(self.target, self.predictor.reasons(matrix, spans, rows, wanted))
        history = at.times - plant.fleet.traces.starts[at.machines] + spans.interval
        runs = pl.lit(pl.Series(~is_down))
        return table.with_columns(pl.when(runs).then(pl.all())).with_columns(
            pl.col("alarm").fill_null(0),
            pl.col("action").fill_null(DOWN),
            short_history=pl.Series(history < spans.rolling[-1]).cast(pl.Int8),
        )

    def cautions(self, plant: Plant) -> list[Finding]:
        findings, spans = verdict_findings(self.verdict), self.encoder.spans
        traces, needed = plant.fleet.traces, spans.past + spans.rolling[-1]
        if short := int(np.sum(traces.durations + spans.interval < spans.rolling[-1])):
            message = (
                f"{counted(short, 'machine')} with less than {spans.words(spans.rolling[-1])} of "
                f"records: marked in short_history. Give {spans.words(needed)} to use the model "
                "in full."
            )
            findings.append(Finding("short_history", message))
        interval = plant.fleet.readings.median_interval
        if interval > 2 * spans.interval or interval < spans.interval / 2:
            message = (
                f"Readings come every {spans.words(interval)}, but came every "
                f"{spans.words(spans.interval)} in training, so the risks may be off."
            )
            findings.append(Finding("other_sampling", message))
        for name, values in zip(traces.sensors, traces.values, strict=True):
            if np.isnan(values).all():
                findings.append(Finding("missing_sensors", f"'{name}' has no readings.", (name,)))
        for name, labels in self.encoder.unknown_labels(plant).items():
            message = f"The model has not learned these values of '{name}': {listed(labels)}."
            findings.append(Finding("new_category", message, (name,)))
        return findings


def _now(plant: Plant) -> Timeline:
    readings = plant.fleet.readings
    return readings.only(readings.lasts)
