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
from runout.features.fleet import FleetEncoder, FleetMatrix, median_interval
from runout.pipeline.large.learning import sample_finding
from runout.pipeline.large.partitions import learning_partition
from runout.pipeline.large.scoring import merge_findings, run_on_group
from runout.pipeline.spec import Inputs
from runout.questions.failure._case import Case, Pace, looks, open_case, step_for
from runout.questions.failure._files import known_later, read_beside
from runout.questions.failure._inputs import InputPlan, Plant, reopen
from runout.questions.failure._labels import Downtime
from runout.questions.failure._opening import length_on, may_sum_up_days
from runout.questions.failure.model import FailureModel
from runout.questions.failure.spec import FailureSpec
from runout.schema.drift.sample import InputSample
from runout.schema.fleet import lookup_rows, read_fleet
from runout.schema.partition import (
    CELLS_PER_GROUP,
    ROW,
    CannotPartition,
    Partition,
    Partitioner,
    SourceChunk,
    SourcePart,
)
from runout.store.spool import spool_in

_ROWS_OF_THE_USUAL = 1_000_000


@dataclass(frozen=True)
class _Kept:
    """What stays of one group."""

    name: str
    chunks: list[SourceChunk]  # their rows carry their numbers
    stretches: InputSample
    findings: tuple[Finding, ...]


class LargeFleet:
    """Raises ``CannotPartition`` where thinning cannot be done, or would save nothing."""

    def __init__(self, spec: FailureSpec, width: int) -> None:
        most, division = int(spec.rows_at_once or 0), learning_partition(spec)
        self._cells = min(CELLS_PER_GROUP, most * width)
        self._all = self._dealer = Partitioner(division, spec.inputs, self._cells)
        self._spec, self._count, self._known_after = spec, len(self._all), spec.known_after
        with spool_in(None) as spool:
            first = next(self._all.groups(spool, 1))
        self._pace = self._settle(first, most)
        self.sampled: list[Finding] = []
        moments = self._all.rows * self._pace.interval / self._pace.step
        if moments > most:
            self._dealer = Partitioner(division, spec.inputs, self._cells, spec.seed)
            self._count = max(int(len(self._dealer) * most / moments), 1)
            self.sampled = [sample_finding(self._dealer, self._count)]

    def _settle(self, group: Partition, most: int) -> Pace:
        """The first group shows the roles and how often machines are read."""
        spec, readings = self._spec, group.sources["readings"]
        fleet, reading = read_fleet(readings, spec.roles, spec.read_options, needs_sensors=False)
        interval = median_interval(Timeline(fleet.traces.along, fleet.traces.offsets))
        if reading.tags or self._all.is_joined or fleet.time is None or not reading.sensors:
            raise CannotPartition("the readings are no plain table of times and sensors")
        self._roles = fleet.roles
        if spec.known_after is None:
            failures = dict.fromkeys(spec.source_fields(), ()) | {"failures": spec.failures}
            if may_sum_up_days(read_beside(fleet, reading, failures, spec.read_options, {})):
                self._known_after = "1d"
        horizon = min(length_on(fleet, each, "horizon") for each in spec.horizon)
        window = horizon - length_on(fleet, spec.lead, "lead")
        # Half, because the step is rounded.
        step = step_for(self._all.rows, most / 2, interval, window, fleet.traces.axis_unit == "s")
        if not step > interval:
            raise CannotPartition("every reading is needed to warn in time")
        return Pace(self._all.rows, interval, step)

    def _each(
        self, task: Callable[[Partition], Any], stage: str, *, every: bool = False
    ) -> Iterator:
        dealer, count = (self._all, len(self._all)) if every else (self._dealer, self._count)
        with spool_in(None) as spool:
            yield from cluster_imap(
                partial(run_on_group, task), dealer.groups(spool, count), stage, count
            )

    def open_case(self) -> tuple[Case, InputSample]:
        """Also a sample of the readings, for what is usual."""
        spec, share = self._spec, _ROWS_OF_THE_USUAL / self._all.rows * len(self._all) / self._count
        roles = {"id": self._roles.id, "time": self._roles.time, "known_after": self._known_after}
        brief = spec.model_copy(update=dict.fromkeys(spec.source_fields(), ()) | roles)
        kept = list(self._each(partial(_thin, brief, self._pace.step, share), "Thinning"))
        chunks = [chunk for each in kept for chunk in each.chunks]
        frame = pl.concat((chunk.frame for chunk in chunks), how="diagonal_relaxed")
        whole = replace(chunks[0], frame=frame.sort(ROW).drop(ROW))
        findings = [
            *self._all.findings,
            *merge_findings([(each.name, each.findings) for each in kept]),
        ]
        stretches = _joined([each.stretches for each in kept])
        del kept, chunks, frame

        case = open_case(
            spec.model_copy(update={"readings": (SourcePart.of("", (whole,)),)}), self._pace
        )
        said = {(finding.kind, finding.columns) for finding in findings}
        own = [
            finding
            for finding in case.findings
            if (finding.kind, finding.columns) not in said and finding.kind != "unmatched_ids"
        ]
        sensors = {gauge.name: stretches.columns[gauge.name] for gauge in case.coder.gauges}
        case = replace(case, measured=self._matrix(case), findings=(*self.sampled, *own, *findings))
        return case, replace(stretches, columns=sensors)

    def _matrix(self, case: Case) -> FleetMatrix:
        measures, starts = case.coder.measures(case.plant.records), case.at.offsets
        x = np.empty((len(case.at), len(measures)), np.float32, order="F")
        reader = partial(_reopened, case.plan, case.downtime, self._spec.read_options)
        task = partial(_measure, reader, case.downtime, case.coder, self._pace.step)
        for ids, at, values in self._each(task, "Measuring"):
            machines = lookup_rows(case.fleet.ids, ids)[at.machines]
            rows = starts[machines] + np.arange(len(at)) - at.offsets[at.machines]
            assert np.array_equal(case.at.times[rows], at.times)
            x[rows] = values
        return FleetMatrix(x, measures)

    def work_list(self, state: FailureModel) -> pl.DataFrame:
        """Of every machine, also those that were not learned from."""
        reader = partial(_reopened, state.plan, state.downtime, self._spec.read_options)
        each = self._each(lambda group: state.work_list(reader(group)), "Scoring", every=True)
        return pl.concat(each, how="vertical_relaxed")


def _thin(spec: FailureSpec, step: float, share: float, group: Partition) -> _Kept:
    readings = group.sources["readings"]
    fleet, _ = read_fleet(readings, spec.roles, spec.read_options, needs_sensors=False)
    traces = known_later(fleet, length_on(fleet, spec.known_after, "known_after")).traces
    # The last reading tells where a record ends, and the second that it has times of day.
    ends = traces.offsets[1:] - 1
    edges = np.r_[ends, np.minimum(traces.offsets[:-1] + 1, ends)]
    is_kept = np.zeros(len(group.rows), bool)
    is_kept[fleet.rows[np.r_[looks(Timeline(traces.along, traces.offsets), step), edges]]] = True
    chunks, start = [], 0
    for chunk in (chunk for part in readings for chunk in part.chunks):
        own = slice(start, start := start + chunk.frame.height)
        frame = chunk.frame.with_columns(group.rows[ROW][own]).filter(is_kept[own])
        chunks.append(replace(chunk, frame=frame))
    return _Kept(group.name, chunks, _stretches(fleet, share), fleet.findings)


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


def _reopened(plan: InputPlan, downtime: Downtime, options: Any, group: Partition) -> Plant:
    inputs = Inputs(group.sources)
    inputs.options = options
    return downtime.blanked(reopen(inputs, plan))


def _measure(
    read: Callable[[Partition], Plant],
    downtime: Downtime,
    coder: FleetEncoder,
    step: float,
    group: Partition,
) -> tuple[pl.DataFrame, Timeline, np.ndarray]:
    plant = read(group)
    records = plant.records
    at = records.readings.only(looks(records.readings, step))
    at = at.only(np.flatnonzero(~downtime.covers(records.failures.timeline, plant.restarts, at)))
    return plant.fleet.ids, at, coder.matrix(records, at).x
