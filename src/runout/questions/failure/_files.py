"""The input files as typed tables on one clock, with one list of machines."""

from collections.abc import Mapping, Sequence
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
from runout.schema.fleet import FleetSchema, lookup_rows, read_attributes, read_log

Sources = Mapping[str, Sequence[Source]]
_MOST_MOMENTS = 20_000_000


@dataclass(frozen=True)
class Files:
    """Each log and table comes with its form, as plain data."""

    fleet: Fleet
    failures: tuple[FleetLog, dict[str, Any]]
    maintenance: tuple[FleetLog, dict[str, Any]] | None
    events: list[tuple[FleetLog, dict[str, Any]]]
    attributes: list[Table]

    @property
    def logs(self) -> list[FleetLog]:
        return [each[0] for each in (self.failures, self.maintenance, *self.events) if each]

    def with_fleet(self, fleet: Fleet) -> "Files":
        """The same logs, with their machines found in another fleet."""
        files = self.with_logs(
            [
                replace(log, machines=lookup_rows(fleet.ids, log.ids)) if log.ids.width else log
                for log in self.logs
            ]
        )
        return replace(files, fleet=fleet)

    def with_logs(self, logs: Sequence[FleetLog]) -> "Files":
        """``logs`` stand in the order of the property."""
        new = iter(logs)
        return replace(
            self,
            failures=(next(new), self.failures[1]),
            maintenance=self.maintenance and (next(new), self.maintenance[1]),
            events=[(next(new), form) for _, form in self.events],
        )


def short_name(source: Source, spare: str) -> str:
    """What to call an input in a reason: ``errors`` for ``logs/errors.csv.gz``."""
    if isinstance(source, str) and is_address(source):
        return Address(source).short_name or spare
    name = PurePath(source).name.partition(".")[0] if isinstance(source, str) else ""
    return name.strip("*?_- ") or spare


def read_beside(
    fleet: Fleet,
    reading: FleetSchema,
    sources: Sources,
    options: ReadOptions,
    forms: Mapping[str, Sequence[dict[str, Any]]],
) -> Files:
    """Read the logs and tables. ``forms`` has those of training, by option, or is empty."""

    def learned(field: str, place: int = 0) -> TableSchema | None:
        return TableSchema.from_dict(forms[field][place]) if forms else None

    def log(field: str, each: Sequence[Source], place: int = 0) -> tuple[FleetLog, dict[str, Any]]:
        settings: dict[str, Any] = {"learned": learned(field, place), "needs_id": field != "events"}
        parts = [read_log(source, fleet, reading, options, **settings) for source in each]
        return _merged([part for part, _ in parts]), parts[0][1].to_dict()

    return Files(
        fleet,
        log("failures", sources["failures"]),
        log("maintenance", sources["maintenance"]) if sources["maintenance"] else None,
        [log("events", [source], place) for place, source in enumerate(sources["events"])],
        [
            read_attributes(source, fleet, options, learned=learned("attributes", place))
            for place, source in enumerate(sources["attributes"])
        ],
    )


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


def known_later(fleet: Fleet, delay: float) -> Fleet:
    """The same readings, stamped when they became known."""
    if not delay:
        return fleet
    along = fleet.traces.along + delay
    return replace(fleet, traces=replace(fleet.traces, along=along), time=fleet.stamps(along))


def on_grid(files: Files, step: float) -> Files:
    """For a fleet without sensors: every machine of any log, looked at once in every ``step``.

    A machine is watched from its first entry to the last entry of any machine, because its own
    silence is no sign that it was retired.
    """
    base, logs = files.fleet, files.logs
    ids = base.ids
    for place, log in enumerate(logs):
        if log.ids.width:
            names = [c.replace(respellings(c, ids[c.name], one_to_one=True)) for c in log.ids]
            logs[place] = replace(log, ids=pl.DataFrame(names))
            ids = pl.concat([ids, logs[place].ids]).unique(maintain_order=True)
    count = max(ids.height, 1)
    files = files.with_logs(logs).with_fleet(replace(base, ids=ids))
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    own = [log for log in files.logs if len(log) and (log.ids.width or count == 1)]
    for log in own:
        np.minimum.at(first, log.machines, log.times)
        np.maximum.at(last, log.machines, log.times)
    # Repairs are often on record from long before the other logs began.
    repairs = files.maintenance and files.maintenance[0]
    begun = min((log.times.min() for log in own if log is not repairs), default=-np.inf)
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


def unmatched(log: FleetLog, findings: list[Finding], *, must_match: bool) -> None:
    """Say which entries are about machines that have no readings."""
    strangers = log.machines < 0
    if not log.ids.width or not strangers.any():
        return
    names = [", ".join(row) for row in log.ids.filter(strangers).unique(maintain_order=True).rows()]
    if must_match and strangers.all():
        raise InputError(
            f"{log.name} names {listed(names, 3)}, and none of them has readings. Check that the "
            "files belong together, and --id."
        )
    message = (
        f"{log.name}: left out {strangers.sum():,} of {len(log):,} entries, about machines "
        f"without readings: {listed(names, 3)}."
    )
    findings.append(Finding("unmatched_ids", message, tuple(log.ids.columns)))
