"""A fleet's readings, logs and tables, typed, on one clock and with one list of machines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from runout.data.address import Address, is_address
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog
from runout.data.roles import ReadOptions
from runout.data.traces import Traces
from runout.read import Source, Table, TableSchema, respellings
from runout.schema.fleet.logs import lookup_rows, read_attributes, read_log
from runout.schema.fleet.records import FleetSchema
from runout.schema.selection import Selector, current_selector

SourcesByOption = Mapping[str, Sequence[Source]]
FormsByOption = dict[str, list[dict[str, Any]]]  # a ``TableSchema`` as plain data, per log or table
_MOST_MOMENTS = 20_000_000


@dataclass(frozen=True)
class FleetFiles:
    fleet: Fleet
    failures: FleetLog
    maintenance: FleetLog | None
    events: list[FleetLog]
    attributes: list[Table]
    forms: FormsByOption  # of the logs

    @property
    def logs(self) -> list[FleetLog]:
        return [log for log in (self.failures, self.maintenance, *self.events) if log is not None]

    def map_logs(self, change: Callable[[FleetLog], FleetLog]) -> "FleetFiles":
        """Change each log, in the order of ``logs``."""
        return replace(
            self,
            failures=change(self.failures),
            maintenance=None if self.maintenance is None else change(self.maintenance),
            events=[change(log) for log in self.events],
        )

    def with_fleet(self, fleet: Fleet) -> "FleetFiles":
        """The same logs, with their machines found in another fleet."""

        def matched(log: FleetLog) -> FleetLog:
            return replace(log, machines=lookup_rows(fleet.ids, log.ids)) if log.ids.width else log

        return replace(self.map_logs(matched), fleet=fleet)


def short_name(source: Source, spare: str) -> str:
    """What to call an input in a reason: ``errors`` for ``logs/errors.csv.gz``."""
    if isinstance(source, str) and is_address(source):
        return Address(source).short_name or spare
    name = PurePath(source).name.partition(".")[0] if isinstance(source, str) else ""
    return name.strip("*?_- ") or spare


def read_fleet_files(
    fleet: Fleet,
    schema: FleetSchema,
    sources: SourcesByOption,
    options: ReadOptions,
    learned: FormsByOption | None = None,
) -> FleetFiles:
    """Read the logs and tables that go with a fleet; with ``learned``, as in training."""
    forms: FormsByOption = {}

    def form(option: str, place: int) -> TableSchema | None:
        return TableSchema.from_dict(learned[option][place]) if learned else None

    def log(option: str, each: Sequence[Source], place: int = 0) -> FleetLog:
        settings: dict[str, Any] = {"learned": form(option, place), "needs_id": option != "events"}
        parts = [read_log(source, fleet, schema, options, **settings) for source in each]
        forms.setdefault(option, []).append(parts[0][1].to_dict())
        return _merged([part for part, _ in parts])

    failures = log("failures", sources["failures"])
    maintenance = log("maintenance", sources["maintenance"]) if sources.get("maintenance") else None
    events = [log("events", [one], place) for place, one in enumerate(sources.get("events", ()))]
    logged = [name for each in events for name in each.columns.columns]
    files = FleetFiles(
        fleet,
        failures,
        maintenance,
        events,
        [
            read_attributes(
                source, fleet, options, learned=form("attributes", place), logged=logged
            )
            for place, source in enumerate(sources.get("attributes", ()))
        ],
        forms,
    )
    selector = current_selector()
    for table in files.attributes:
        if table.name in selector.narrowed and selector.main:
            files = _selected_machines(files, table, selector)
    return files


def _selected_machines(files: FleetFiles, table: Table, selector: Selector) -> FleetFiles:
    """Only the machines that ``--where`` has left in a table of attributes."""
    fleet, ids = files.fleet, files.fleet.ids.columns
    if not ids or not set(ids) <= set(table.frame.columns):
        raise InputError(
            f"--where cannot select by {table.name}, which has no row per machine. "
            "Select by a column of the readings or of a log.",
            option="where",
        )
    known = table.frame.select(ids).unique()
    inside = np.zeros(int(fleet.rows.max()) + 1, bool)
    inside[fleet.rows] = (lookup_rows(known, fleet.ids) >= 0)[fleet.machines]
    if selector.inputs and not inside.any():
        raise InputError(
            f"--where leaves no machine of {table.name} that has readings.", option="where"
        )
    inside = selector.keep(inside)
    machines = np.unique(fleet.machines[inside[fleet.rows]])
    samples, offsets = fleet.traces.samples_of(machines)
    values = tuple(own[samples] for own in fleet.traces.values)
    fleet = replace(
        fleet,
        ids=fleet.ids[machines],
        traces=replace(
            fleet.traces, values=values, along=fleet.traces.along[samples], offsets=offsets
        ),
        time=None if fleet.time is None else fleet.time[samples],
        rows=fleet.rows[samples],
        columns=pl.DataFrame([column[samples] for column in fleet.columns]),
    )

    def selected(log: FleetLog) -> FleetLog:
        if not log.ids.width:
            return log
        rows = np.flatnonzero(lookup_rows(known, log.ids) >= 0)
        columns = pl.DataFrame([column[rows] for column in log.columns])
        return replace(log, ids=log.ids[rows], times=log.times[rows], columns=columns)

    return files.map_logs(selected).with_fleet(fleet)


def _merged(logs: Sequence[FleetLog]) -> FleetLog:
    if len(logs) == 1:
        return logs[0]
    if len({log.ids.width for log in logs}) > 1:
        raise InputError(
            f"Only some of {listed(log.name for log in logs)} name machines. Add them."
        )

    def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
        counted = [
            f.with_columns(pl.Series("\n", log.times)) for f, log in zip(frames, logs, strict=True)
        ]
        return pl.DataFrame(pl.concat(counted, how="diagonal_relaxed").get_columns()).drop("\n")

    return FleetLog(
        " + ".join(log.name for log in logs),
        stacked([log.ids for log in logs]),
        np.concatenate([log.machines for log in logs]),
        np.concatenate([log.times for log in logs]),
        stacked([log.columns for log in logs]),
        tuple(finding for log in logs for finding in log.findings),
    )


def on_grid(files: FleetFiles, step: float) -> FleetFiles:
    """For a fleet without sensors: every machine of any log, looked at once in every ``step``.

    A machine is watched from its first entry to the last entry of any machine, because its own
    silence is no sign that it was retired.
    """
    base, ids = files.fleet, files.fleet.ids

    def respelled(log: FleetLog) -> FleetLog:
        nonlocal ids
        if log.ids.width:
            names = [c.replace(respellings(c, ids[c.name], one_to_one=True)) for c in log.ids]
            log = replace(log, ids=pl.DataFrame(names))
            ids = pl.concat([ids, log.ids]).unique(maintain_order=True)
        return log

    files = files.map_logs(respelled)
    files, count = files.with_fleet(replace(base, ids=ids)), max(ids.height, 1)
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    own = [log for log in files.logs if len(log) and (log.ids.width or count == 1)]
    for log in own:
        np.minimum.at(first, log.machines, log.times)
        np.maximum.at(last, log.machines, log.times)
    # Repairs are often on record from long before the other logs began.
    begun = min((log.times.min() for log in own if log is not files.maintenance), default=-np.inf)
    last = np.full(count, last.max()) if base.is_dated else last
    first = np.minimum(np.maximum(first, begun), last)
    if np.sum(last - first) / step > _MOST_MOMENTS:
        raise InputError(
            "The logs span too many horizons to look at each. Give a longer --horizon, or check "
            "them for a stray date."
        )
    grids = [
        np.append(np.arange(np.ceil(start / step), np.ceil(end / step)) * step, end)
        for start, end in zip(first, last, strict=True)
    ]
    along, offsets = np.concatenate(grids), np.cumsum([0, *map(len, grids)])
    fleet = replace(
        files.fleet,
        traces=Traces((), (), along, offsets, base.traces.axis, base.traces.axis_unit),
        time=base.stamps(along),
        rows=np.arange(len(along)),
        columns=pl.DataFrame(),
        findings=tuple(f for f in base.findings if f.kind == "inferred_role"),
    )
    return replace(files, fleet=fleet)


def note_unmatched(log: FleetLog, findings: list[Finding], *, must_match: bool) -> None:
    """Say which entries are about machines that have no readings."""
    strangers = log.machines < 0
    if not log.ids.width or not strangers.any():
        return
    names = [", ".join(row) for row in log.ids.filter(strangers).unique(maintain_order=True).rows()]
    if must_match and strangers.all():
        raise InputError(
            f"{log.name} names {listed(names, 3)}, and none of them has readings. Check that the "
            "files belong together, and --id.",
            option="id",
        )
    message = (
        f"{log.name}: left out {strangers.sum():,} of {len(log):,} entries, about machines "
        f"without readings: {listed(names, 3)}."
    )
    findings.append(Finding("unmatched_ids", message, tuple(log.ids.columns)))
