"""Reading a maintenance log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.durations import DAY
from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.read import Source, Table, TableSchema, id_text
from runout.read.cells.columns import Demand
from runout.read.names import match_names, natural_order
from runout.read.raw import RawTable, stack_alike
from runout.read.shaping import load_shaped
from runout.read.table import hints_from, type_columns
from runout.schema.fleet.log_columns import require_trained_columns
from runout.schema.fleet.logs import lookup_rows
from runout.schema.fleet.roles import with_time_of_day
from runout.schema.lives.status import failed_flags
from runout.schema.meaning import tokens
from runout.schema.selection import current_selector
from runout.schema.tables import as_text
from runout.schema.work_orders.breakdowns import merge_orders, observed_spans, silences, sum_orders
from runout.schema.work_orders.columns import OrderColumns, find_details, find_keys, known_labels
from runout.schema.work_types import WorkTypes, find_work_types, is_open, without_cancelled

_SEASONAL = 400  # days: a pause that comes so often is a season, and will come again
_HOURS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1 / 3600),
    **dict.fromkeys(("min", "mins", "minutes", "minuten"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours", "std", "stunden"), 1.0),
    **dict.fromkeys(("d", "days", "tage"), 24.0),
}
_DEMANDS: dict[str, Demand] = {
    **dict.fromkeys(("time", "end"), "time"),
    **dict.fromkeys(("cost", "downtime", "quantity"), "number"),
    **dict.fromkeys(("system", "mode", "part"), "label"),
    "number": "id",
}


@dataclass(frozen=True)
class WorkOrders:
    """A log. Times are ages, or days since 1970 if it ``is_dated``; downtime is in hours.

    The frames have a column for each role of ``columns`` that the log has, under the role's name.
    """

    name: str
    columns: OrderColumns
    work_types: WorkTypes | None
    is_dated: bool
    zone: str | None
    ids: pl.DataFrame  # a row per machine
    spans: pl.DataFrame  # likewise, as from ``observed_spans``
    orders: pl.DataFrame  # by ``machine`` and time, with ``preventive`` and ``breakdown``
    breakdowns: pl.DataFrame  # by ``machine`` and time, with their number of ``orders``
    findings: list[Finding]
    form: TableSchema  # of the file
    gaps: tuple[tuple[float, float], ...] = ()  # (end, length): times before one are moved up

    def shown(self, times: pl.Series) -> pl.Series:
        """Times as the log has them: dates, or ages."""
        if not self.is_dated:
            return times
        for end, length in reversed(self.gaps):
            times = times - length * (times < end - 1e-6)
        stamps = (times * DAY).round().cast(pl.Int64) * 1_000_000
        return stamps.cast(pl.Datetime("us", self.zone))

    def date(self, time: float) -> str:
        return str(self.shown(pl.Series([time])).dt.date()[0])


def read_work_orders(
    sources: Sequence[Source],
    given: OrderColumns,
    options: ReadOptions,
    *,
    corrective: str | WorkTypes | None = None,
    ignore: Sequence[str] = (),
    roles_are_hints: bool = False,
) -> WorkOrders:
    """Read a row per order. ``corrective`` is ``COL=A,B`` or ``all``, or else inferred.

    With ``roles_are_hints``, a given name that the log lacks is passed over.
    """
    table, keys = _read(sources, given, options, ignore, roles_are_hints)
    name, findings = table.name, list(table.findings)
    frame = without_cancelled(table.frame, name, findings)
    if isinstance(types := corrective, WorkTypes):
        require_trained_columns(name, frame, [types.column])
    else:
        types = find_work_types(frame.drop(*keys.names), types, name, findings)
    columns = find_details(table, keys, [types.column] if types else [], findings)
    roles, needed = columns.roles, [*columns.id, str(columns.time)]
    if lost := frame.height - (frame := frame.drop_nulls(needed)).height:
        message = f"{name}: left out {counted(lost, 'row')} with no {' or no '.join(needed)}."
        findings.append(Finding("missing_ids", message, tuple(needed)))
    if columns.number and (
        twice := frame.height - (frame := frame.unique(maintain_order=True)).height
    ):
        message = f"{name}: left out {counted(twice, 'row')} repeating an order in every cell."
        findings.append(Finding("duplicate_rows", message))
    clock = frame[roles["time"]].dtype
    is_dated = clock == pl.Datetime
    ids = frame.select(columns.id).unique()
    ids = ids[
        sorted(range(ids.height), key=[natural_order(str(r)) for r in ids.rows()].__getitem__)
    ]
    rows = frame.select(
        machine=pl.Series(lookup_rows(ids, frame.select(columns.id))),
        **{role: pl.col(column) for role, column in roles.items() if role != "status"},
        preventive=types.preventive(frame) if types else pl.lit(False),
        **({"work_type": pl.col(types.column)} if types else {}),
    )
    rows = rows.with_columns(known_labels(rows[n]) for n in ("system", "mode", "part") if n in rows)
    rows = rows.cast({"text": pl.String} if columns.text else {})
    rows = _with_times(rows, table, columns, findings)
    if columns.cost:
        rows = rows.with_columns(_costs(frame, rows["time"], columns, findings))
    orders, stops = _split_by_status(rows, frame, columns, findings)
    if orders["preventive"].all():
        raise InputError(
            f"{name} has no breakdown. Check --time, --status and --corrective, or export it again."
        )
    orders = orders.sort("machine", "time", maintain_order=True)
    if "cost" in orders:  # a credit is no breakdown, but lowers the cost of the one before it
        is_work, time = pl.col("cost").fill_null(0) >= 0, pl.col("time")
        own = [name for name in ("machine", "preventive", "system", "mode") if name in orders]
        before = pl.when(is_work).then(time).forward_fill().over(own[:3])
        ends = [pl.when(is_work).then("end")] * ("end" in orders)
        orders = orders.with_columns(*ends, time=before.fill_null(time))
    # Rows that hold nothing of an order are a list of events, of which two may share an age.
    if roles.keys() <= {"time", "status"} and not types and (columns.status or not is_dated):
        orders = orders.with_columns(breakdown=pl.int_range(pl.len()))
    else:
        orders = orders.with_columns(merge_orders(orders, is_dated=is_dated))
    breakdowns = sum_orders(orders)
    if "end" in orders and not columns.downtime and is_dated:
        breakdowns = breakdowns.with_columns(downtime=24 * (pl.col("end") - pl.col("time")))
    if (several := breakdowns.filter(pl.col("orders") > 1)).height:
        message = (
            f"{name}: {several['orders'].sum():,} orders count as "
            f"{counted(several.height, 'breakdown')}, as they are for the same machine"
            f"{' and system' * bool(columns.system)} at about the same time. "
            "Their costs are summed."
        )
        findings.append(Finding("merged_orders", message))
    entries = pl.concat(f["machine", "time"] for f in (breakdowns, orders.filter("preventive")))
    spans = observed_spans(entries, stops, is_dated=is_dated)
    findings += observation_findings(name, ids, spans, is_dated)
    zone = getattr(clock, "time_zone", None)
    return WorkOrders(
        name, columns, types, is_dated, zone, ids, spans, orders, breakdowns, findings, table.form
    )


def _read(
    sources: Sequence[Source],
    given: OrderColumns,
    options: ReadOptions,
    ignore: Sequence[str],
    are_hints: bool,
) -> tuple[Table, OrderColumns]:
    hints = hints_from([], named=given.names, text=given.id)
    raw, *others = stack_alike(load_shaped(sources, options, hints))
    if others:
        raise InputError(f"{others[0].name} has other columns than {raw.name}. Give one log.")
    raw.require_rows()
    ignored = current_selector().ignored(ignore, raw.frame.columns, raw.name)
    raw.frame = raw.frame.drop(name for name in ignored if name not in given.names)
    if are_hints:
        held = match_names(given.names, raw.frame.columns)
        ids = given.id if all(name in held for name in given.id) else ()
        named = {role: name for role, name in given.roles.items() if name in held}
        given = OrderColumns(ids, **named, other_costs=())
    keys = find_keys(raw, given)
    demands = {name: _DEMANDS[role] for role, name in keys.roles.items() if role in _DEMANDS}
    demands |= dict.fromkeys(keys.other_costs, "number")
    table = as_text(type_columns(raw, options, demands | dict.fromkeys(keys.id, "id"), {}))
    table = replace(table, frame=with_time_of_day(table, keys.time))
    return _without_overlap(table, raw), keys


def _without_overlap(table: Table, raw: RawTable) -> Table:
    """Exports of overlapping periods hold some orders twice. One file's own repeats all stay."""
    if len(raw.files) == 1:
        return table
    row, file = table.frame.to_struct("row"), raw.per_file([name for name, _ in raw.files], "file")
    nth = pl.int_range(pl.len()).over("row", "file")
    is_new = pl.DataFrame([row, file]).select(pl.struct("row", nth=nth).is_first_distinct())
    frame = table.frame.filter(is_new.to_series())
    if not (twice := table.frame.height - frame.height):
        return table
    message = f"{table.name}: left out {counted(twice, 'row')} that an earlier file has too."
    findings = (*table.findings, Finding("duplicate_rows", message))
    return replace(table, frame=frame, findings=findings)


def _with_times(
    rows: pl.DataFrame, table: Table, columns: OrderColumns, findings: list[Finding]
) -> pl.DataFrame:
    """Times as numbers, downtime in hours, and neither running backwards."""
    is_dated = rows["time"].dtype == pl.Datetime
    for role in {"time", "end"}.intersection(rows.columns):
        times = time_as_numbers(rows[role]) / (DAY if is_dated else 1)
        rows = rows.with_columns(pl.Series(role, times, nan_to_null=True))
    if not is_dated and (rows["time"] < 0).any():
        raise InputError(f"{table.name}: '{columns.time}' holds ages below zero. Correct them.")
    if name := columns.downtime:
        form = table.form.types[name]
        words = ["s"] if form.kind == "clock" else tokens(f"{name} {form.unit or ''}")
        if not (units := [_HOURS[word] for word in words if word in _HOURS]):
            message = (
                f"{table.name}: took '{name}' to be in hours. If not, put min or days in its name."
            )
            findings.append(Assumption("inferred_unit", message, (name,)))
        rows = rows.with_columns(pl.col("downtime") * (units[-1] if units else 1.0))
    for role, least in (("end", pl.col("time")), ("downtime", pl.lit(0))):
        if role in rows and (wrong := rows.filter(pl.col(role) < least).height):
            name = columns.roles[role]
            message = f"{table.name}: '{name}' counts as missing in {counted(wrong, 'order')}, "
            message += "which would end before the start."
            findings.append(Finding("invalid_values", message, (name,)))
            rows = rows.with_columns(pl.when(pl.col(role) >= least).then(role))
    return rows


def _costs(
    frame: pl.DataFrame, time: pl.Series, columns: OrderColumns, findings: list[Finding]
) -> pl.Series:
    """The sum of the parts. A zero is not known yet in an open order, or after the last booking."""
    parts = pl.col(str(columns.cost), *columns.other_costs)
    total = pl.when(pl.any_horizontal(parts.is_not_null())).then(pl.sum_horizontal(parts))
    is_early = is_open(frame) | (pl.lit(time) > pl.lit(time).filter(total != 0).max())
    cost, is_due = frame.select(cost=total, due=((total == 0) & is_early).fill_null(False))
    if count := int(is_due.sum()):
        message = f"The cost of {counted(count, 'order')} is not booked yet, and counts as unknown."
        findings.append(Finding("open_orders", message, (str(columns.cost),)))
    return cost.set(is_due, None)


def _split_by_status(
    rows: pl.DataFrame, frame: pl.DataFrame, columns: OrderColumns, findings: list[Finding]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The orders, and the ``stop`` of each machine that has one. An unclear status is an order."""
    is_stop = np.zeros(rows.height, bool)
    if columns.status:
        status = frame[columns.status]
        is_stop = failed_flags(status) == 0
        if not is_stop.any():
            raise InputError(
                f"--status column '{status.name}' holds {listed(id_text(status).unique().sort())}, "
                "but no 0. Write 1 for a repair and 0 where a machine's observation ends.",
                option="status",
            )
    stops = rows.filter(is_stop).group_by("machine").agg(stop=pl.col("time").max())
    orders = rows.filter(~is_stop).join(stops, "machine", how="left", maintain_order="left")
    is_late = (orders["time"] > orders["stop"]).fill_null(False)
    if is_late.any():
        late = counted(int(is_late.sum()), "order")
        message = f"Left out {late} after a machine's last 0 in '{columns.status}'."
        findings.append(Finding("after_observation", message, (str(columns.status),)))
    return orders.filter(~is_late).drop("stop"), stops


def log_gaps(log: WorkOrders, days: np.ndarray) -> tuple[list[list[float]], list[Finding]]:
    """The start and end of each long silence between the ``days`` of its breakdowns."""
    gaps = np.c_[days[:-1], days[1:]][silences(days)]
    if not log.is_dated or np.diff(np.r_[days[0], gaps[:, 0], days[-1]]).max() < _SEASONAL:
        return [], []
    said = " or ".join(f"between {log.date(start)} and {log.date(end)}" for start, end in gaps)
    message = f"{log.name}: there is no breakdown {said}. Left that time out, as a gap in the log."
    return gaps.tolist(), [Assumption("log_coverage", message)] * bool(said)


def observation_findings(
    name: str, ids: pl.DataFrame, spans: pl.DataFrame, is_dated: bool
) -> list[Finding]:
    stopped = "observed only up to the last order, which overstates the rate of repairs. "
    stopped += "Add a row with each one's present age and the status 0."
    stopped = "out of service now, after a long silence." if is_dated else stopped
    ways = {"starts_at_order": "in service from the first order.", "stops_at_order": stopped}
    cut = {ways[end]: [*map(" ".join, ids.filter(spans[end]).rows())] for end in ways}
    said = [f"{listed(machines)} to be {way}" for way, machines in cut.items() if machines]
    return [Assumption("observed_span", f"{name}: took {' Took '.join(said)}")] * bool(said)
