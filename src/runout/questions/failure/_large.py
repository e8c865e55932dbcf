"""Learning from readings too many to hold: only those at which a machine is judged are kept.

Features still use every reading, since they are measured group by group.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.fleet import Fleet, Timeline
from runout.data.parallel import cluster_imap
from runout.data.traces import gather_runs
from runout.features.fleet import FleetMatrix
from runout.pipeline.large.learning import sample_finding
from runout.pipeline.large.partitions import learning_partition
from runout.pipeline.large.scoring import merge_findings, run_on_group
from runout.questions.failure._data import FailureData, Pace, moments_of, read_data, step_for
from runout.questions.failure.model import FailureModel
from runout.questions.failure.spec import FailureSpec
from runout.schema.drift.sample import InputSample
from runout.schema.fleet import lookup_rows, read_fleet
from runout.schema.fleet.clock import known_after_of, known_later, length_on
from runout.schema.fleet.files import read_fleet_files
from runout.schema.fleet.plant import reread_plant
from runout.schema.partition import (
    CELLS_PER_GROUP,
    ROW,
    CannotPartition,
    Partition,
    Partitioner,
    SourceChunk,
    SourcePart,
)
from runout.schema.status import InputChecks
from runout.store.spool import spool_in

_ROWS_FOR_DRIFT = 1_000_000


@dataclass(frozen=True)
class _ThinnedGroup:
    """What stays of one group."""

    name: str
    chunks: list[SourceChunk]  # their rows carry their numbers
    stretches: InputSample
    findings: tuple[Finding, ...]


class LargeFleet:
    """Raises ``CannotPartition`` where thinning cannot be done, or would save nothing."""

    def __init__(self, spec: FailureSpec, width: int) -> None:
        most, partition = int(spec.rows_at_once or 0), learning_partition(spec)
        self._cells = min(CELLS_PER_GROUP, most * width)
        self._all = self._learned = Partitioner(partition, spec.sources_by_field, self._cells)
        self._spec, self._count = spec, len(self._all)
        with spool_in(None) as spool:
            first = next(self._all.groups(spool, 1))
        self._pace = self._settle(first, most)
        self.sampled: list[Finding] = []
        moments = self._all.rows * self._pace.interval / self._pace.step
        if moments > most:
            self._learned = Partitioner(partition, spec.sources_by_field, self._cells, spec.seed)
            self._count = max(int(len(self._learned) * most / moments), 1)
            self.sampled = [sample_finding(self._learned, self._count)]

    def _settle(self, group: Partition, most: int) -> Pace:
        """The first group shows the roles and how often machines are read."""
        spec, readings = self._spec, group.sources["readings"]
        fleet, reading = read_fleet(readings, spec.roles, spec.read_options, needs_sensors=False)
        interval = fleet.readings.median_interval
        if reading.tags or self._all.is_joined or fleet.time is None or not reading.sensors:
            raise CannotPartition("the readings are no plain table of times and sensors")
        self._roles = fleet.roles
        files = read_fleet_files(fleet, reading, {"failures": spec.failures}, spec.read_options)
        self._known_after = known_after_of(fleet, files.failures, spec.known_after)
        horizon = min(length_on(fleet, each, "--horizon") for each in spec.horizon)
        window = horizon - length_on(fleet, spec.lead, "--lead")
        # Half, because the step is rounded.
        step = step_for(self._all.rows, most / 2, interval, window, fleet.in_seconds)
        if not step > interval:
            raise CannotPartition("every reading is needed to warn in time")
        return Pace(self._all.rows, interval, step)

    def _each(
        self, task: Callable[[Partition], Any], stage: str, *, every: bool = False
    ) -> Iterator:
        parts, count = (self._all, len(self._all)) if every else (self._learned, self._count)
        with spool_in(None) as spool:
            groups = parts.groups(spool, count)
            yield from cluster_imap(partial(run_on_group, task), groups, stage, count)

    def read_data(self) -> FailureData:
        """Also sets ``inputs``, a sample of the readings for the drift reference."""
        spec, share = self._spec, _ROWS_FOR_DRIFT / self._all.rows * len(self._all) / self._count
        roles = {"id": self._roles.id, "time": self._roles.time, "known_after": self._known_after}
        bare = spec.model_copy(update=dict.fromkeys(spec.source_fields(), ()) | roles)
        kept = list(self._each(partial(_thin, bare, self._pace.step, share), "Thinning"))
        chunks = [chunk for each in kept for chunk in each.chunks]
        frame = pl.concat((chunk.frame for chunk in chunks), how="diagonal_relaxed")
        whole = replace(chunks[0], frame=frame.sort(ROW).drop(ROW))
        merged = merge_findings([(each.name, each.findings) for each in kept])
        findings = [*self._all.findings, *merged]
        stretches = _joined([each.stretches for each in kept])
        del kept, chunks, frame

        thinned = spec.model_copy(update={"readings": (SourcePart.of("", (whole,)),)})
        data = read_data(thinned, self._pace)
        said = {(finding.kind, finding.columns) for finding in findings}
        own = [
            finding
            for finding in data.findings
            if (finding.kind, finding.columns) not in said and finding.kind != "unmatched_ids"
        ]
        sensors = {gauge.name: stretches.columns[gauge.name] for gauge in data.encoder.gauges}
        self.inputs = replace(stretches, columns=sensors)
        return replace(data, measured=self._matrix(data), findings=(*self.sampled, *own, *findings))

    def _matrix(self, data: FailureData) -> FleetMatrix:
        measures, starts = data.encoder.measures(data.plant), data.at.offsets
        x = np.empty((len(data.at), len(measures)), np.float32, order="F")
        schema, downtime, encoder = data.schema, data.downtime, data.encoder
        options, step = self._spec.read_options, self._pace.step

        def measure(group: Partition) -> tuple[pl.DataFrame, Timeline, np.ndarray]:
            """It may run on a cluster, so it refers to neither ``self`` nor ``data``."""
            plant = downtime.blanked(reread_plant(group.sources, schema, options))
            at = plant.fleet.readings.only(moments_of(plant.fleet.readings, step))
            at = at.only(np.flatnonzero(~downtime.covers(plant, at)))
            return plant.fleet.ids, at, encoder.matrix(plant, at).x

        for ids, at, values in self._each(measure, "Measuring"):
            machines = lookup_rows(data.fleet.ids, ids)[at.machines]
            rows = starts[machines] + np.arange(len(at)) - at.offsets[at.machines]
            assert np.array_equal(data.at.times[rows], at.times)
            x[rows] = values
        return FleetMatrix(x, measures)

    def work_list(self, model: FailureModel, checks: InputChecks | None) -> pl.DataFrame:
        """Of every machine, also those that were not learned from."""
        options = self._spec.read_options

        def score(group: Partition) -> pl.DataFrame:
            plant = reread_plant(group.sources, model.schema, options)
            return model.work_list(model.downtime.blanked(plant), checks)

        return pl.concat(self._each(score, "Scoring", every=True), how="vertical_relaxed")


def _thin(spec: FailureSpec, step: float, share: float, group: Partition) -> _ThinnedGroup:
    readings = group.sources["readings"]
    fleet, _ = read_fleet(readings, spec.roles, spec.read_options, needs_sensors=False)
    at = known_later(fleet, length_on(fleet, spec.known_after, "--known-after")).readings
    # The last reading tells where a record ends, and the second that it has times of day.
    edges = np.r_[at.lasts, np.minimum(at.offsets[:-1] + 1, at.lasts)]
    is_kept = np.zeros(len(group.rows), bool)
    is_kept[fleet.rows[np.r_[moments_of(at, step), edges]]] = True
    chunks, start = [], 0
    for chunk in (chunk for part in readings for chunk in part.chunks):
        own = slice(start, start := start + chunk.frame.height)
        frame = chunk.frame.with_columns(group.rows[ROW][own]).filter(is_kept[own])
        chunks.append(replace(chunk, frame=frame))
    return _ThinnedGroup(group.name, chunks, _stretches(fleet, share), fleet.findings)


def _stretches(fleet: Fleet, share: float) -> InputSample:
    """A share of each machine's readings, in one run at a random place."""
    lengths = fleet.traces.lengths
    taken = np.minimum(np.ceil(lengths * share).astype(np.int64), lengths)
    starts = fleet.traces.offsets[:-1] + np.random.default_rng(0).integers(lengths - taken + 1)
    return InputSample.of_fleet(fleet).only(gather_runs(starts, taken)[0])


def _joined(parts: list[Any]) -> InputSample:
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: np.concatenate([p.columns.get(name, np.full(len(p.times), np.nan)) for p in parts])
        for name in names
    }
    firsts = np.cumsum([0, *(part.machines[-1] + 1 for part in parts[:-1])])
    machines = [part.machines + first for part, first in zip(parts, firsts, strict=True)]
    return InputSample(columns, np.concatenate([p.times for p in parts]), np.concatenate(machines))
