"""Inferring the machine and time columns of a fleet's records."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.fleet import time_as_numbers
from runout.data.roles import Roles
from runout.read.cells.labels import id_text
from runout.read.cells.periods import holds_periods
from runout.read.cells.runs import count_distinct
from runout.read.cells.times import holds_whole_days, localize, looks_dated
from runout.read.names import (
    ROW_NUMBER_NAMES,
    hints_at_axis,
    names_a_machine,
    names_a_tag,
    names_an_axis,
    names_an_id,
)
from runout.read.raw import RawTable
from runout.read.table import Table
from runout.schema.axes import cell_numbers, crosses, is_shared_axis, unit_and_axis
from runout.schema.ids import PATTERN_ROWS, could_name, is_dated, is_text, restarts_a_counter
from runout.schema.roles import inferred_role, role_columns
from runout.schema.traces.reshape import tag_columns

_WORK_ITEM = re.compile(
    r"(?i)batch|lot|run|wafer|part|piece|coil|order|job|event|error|alarm|operator"
)
_FIRST_CELLS = 20
_MOST_COLUMNS = 30  # an id or a running number is among the first, or is named as one


def infer_roles(raw: RawTable, roles: Roles, keep: Sequence[str], *, id_is_settled: bool) -> Roles:
    """Fill in the id and the time. Either may stay empty."""
    taken = {*role_columns(roles), *keep}
    free = [name for name in raw.frame.columns if name not in taken]
    if roles.time is None and (dated := dated_column(raw, free)):
        roles = replace(roles, time=dated)
        raw.findings.append(inferred_role(raw.name, "--time", [dated], "which holds times"))
    if not roles.id and not id_is_settled and (name := _machine_column(raw, free, roles.time)):
        ids = (*_site_column(raw, free, name, roles.time), name)
        roles = replace(roles, id=ids)
        raw.findings.append(inferred_role(raw.name, "--id", ids, "which marks each machine's rows"))
    if roles.time is None and (name := _counter_column(raw, free, roles.id)):
        roles = replace(roles, time=name)
        raw.findings.append(inferred_role(raw.name, "--time", [name], "which counts the time"))
    return roles


def dated_column(raw: RawTable, free: Sequence[str]) -> str | None:
    """The column of times that says when a row was written."""
    frame = raw.frame
    dated = [n for n in free if holds_times(frame[n])]
    if not dated and len(periods := [n for n in free if holds_periods(frame[n])]) == 1:
        # A month beside a running day or cycle is only a label of its many rows.
        is_finest = frame[periods[0]].n_unique() > 2 and not any(
            n != periods[0] and names_an_axis(n) for n in free
        )
        return periods[0] if is_finest else None
    if len(dated) < 2:
        return dated[0] if dated else None
    likely = [n for n in dated if names_an_axis(n) or re.search(r"(?i)start|begin|^from$", n)]
    if likely:
        return likely[0]
    # The date of an installation or of a last service changes far less often than a stamp.
    counts = {name: frame[name].head(PATTERN_ROWS).n_unique() for name in dated}
    first, second, *_ = sorted(dated, key=lambda name: -counts[name])
    if counts[first] < 2 * counts[second]:
        raise InputError(
            f"{raw.name}: it is not clear which of {listed(dated)} says when a row was written. "
            "Give --time, and that column the same name in every file.",
            option="time",
        )
    return first


def holds_times(column: pl.Series) -> bool:
    if column.dtype.is_numeric():
        return False
    cells = id_text(column.drop_nulls().head(_FIRST_CELLS)).drop_nulls()
    return is_dated(column) or sum(map(looks_dated, cells)) > len(cells) / 2


def _machine_column(raw: RawTable, free: Sequence[str], time: str | None) -> str | None:
    head = raw.frame.head(PATTERN_ROWS)
    tags = [*filter(names_a_tag, head.columns)] or tag_columns(raw, free)
    free = [name for name in free if name != time and name not in tags]
    named = [n for n in free if names_a_machine(n)] or [n for n in free if names_an_id(n)]
    others = [name for name in free[:_MOST_COLUMNS] if name not in named]
    named, others = (
        [n for n in names if not names_an_axis(n) and could_name(head[n])]
        for names in (named, others)
    )
    named = [
        n for n in named if names_a_machine(n) or count_distinct(head, [n]) <= head.height / 1.5
    ]
    if time is None:
        if not named and (pair := unit_and_axis(head, free)):
            return pair[0]
        counters = [name for name in free if names_an_axis(name) or hints_at_axis(name)]
        # In rows sorted by cycle, the machines' numbers look like a counter that restarts.
        others = [name for name in others if not (named and name in counters)]
        restarting = (
            name
            for name in [*named, *others[:4]]
            if 1 < count_distinct(head, [name]) <= head.height / 2
            and restarts_a_counter(raw, name, [*counters[:1], *free])
        )
        return next(restarting, named[0] if named else None)

    stamp = [time, *tags]
    alone = count_distinct(head, stamp)
    apart = {name: count_distinct(head, [name, *stamp]) for name in named}
    if named:
        best = max(named, key=apart.__getitem__)
        # One machine that works off batch after batch has no two rows at one time.
        if apart[best] > alone or not _WORK_ITEM.search(best):
            return best
    if alone > head.height / 1.2:
        return None
    fits = [
        name
        for name in others
        if (is_text(head[name]) or name in free[:2] or crosses(head[name], head[time]))
        and count_distinct(head, [name]) <= head.height / 2
        and count_distinct(head, [name, *stamp]) > 0.98 * head.height
    ]
    return fits[0] if fits else None


def _site_column(raw: RawTable, free: Sequence[str], machine: str, time: str | None) -> list[str]:
    """A line or plant in front of the machine's name, if that name recurs in several."""
    head, time = raw.frame.head(PATTERN_ROWS), time or next(filter(names_an_axis, free), None)
    before = [name for name in free[: free.index(machine)] if name != time][:4]
    if not time or not before:
        return []
    places = head[[machine, time]].to_struct()
    return [name for name in before if crosses(head[name], places)][:1]


def _counter_column(raw: RawTable, free: Sequence[str], ids: Sequence[str]) -> str | None:
    """A column that counts the cycles, hours or rows of each machine."""
    head = raw.frame.head(PATTERN_ROWS)
    ids = [name for name in ids if name in head]
    parts = [head[name] for name in ids]
    parts = parts or [raw.per_file([name for name, _ in raw.files], "file").head(PATTERN_ROWS)]
    machine = pl.DataFrame(parts).to_struct()
    found, unsorted = [], []
    for place, name in enumerate(free):
        named = names_an_axis(name) or bool(re.search(r"(?i)cycles?$", name))
        if name in ids or not (named or hints_at_axis(name) or place < 4):
            continue
        values = cell_numbers(head[name])
        both = pl.DataFrame({"machine": machine, "value": values}).drop_nulls()
        steps = both.select(pl.col("value").diff().over("machine"))[:, 0].drop_nulls()
        if len(steps) < 2:
            continue
        rises = (steps > 0).sum() > 0.99 * len(steps)
        shuffled = named and "cycle" in name.lower() and both.n_unique() == both.height
        counts = rises and steps.n_unique() == 1 and (values == values.floor()).all()
        if counts or shuffled or (rises and (named or hints_at_axis(name))):
            found.append((not named, name in ROW_NUMBER_NAMES, place))
        elif not found and is_shared_axis(machine, head[name]):
            unsorted.append((not named, not hints_at_axis(name), place))
    return free[min(found or unsorted)[-1]] if found or unsorted else None


def files_overlap(time: pl.Series, files: pl.Series) -> bool:
    """Whether files cover the same period. If so, each is a machine and not a period."""
    frame = pl.DataFrame({"time": time_as_numbers(time), "file": files}).drop_nans("time")
    spans = frame.group_by("file").agg(pl.col("time").max() - pl.col("time").min())
    return frame.height > 0 and bool(spans["time"].sum() > 1.2 * np.ptp(frame["time"].to_numpy()))


def with_time_of_day(table: Table, time: str | None) -> pl.DataFrame:
    """Make one stamp, under the name ``time``, of a column of dates and one of times of day."""
    frame, types = table.frame, table.form.types
    clocks = [name for name in frame.columns if types[name].kind == "clock"]
    clocks = [name for name in clocks if name == time or hints_at_axis(name)]
    if time not in frame.columns or not clocks:
        return frame
    days = [c.name for c in frame if holds_whole_days(c)]
    if not days or time not in (*days, *clocks):
        return frame
    day, clock = (time if time in names else names[0] for names in (days, clocks))
    elapsed = (frame[clock] * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    zone = getattr(frame[day].dtype, "time_zone", None)
    stamps = localize(frame[day].dt.replace_time_zone(None) + elapsed, zone)
    return frame.drop(day, clock).with_columns(stamps.alias(time))
