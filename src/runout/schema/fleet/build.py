"""Building a ``Fleet`` from typed tables of readings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet, UnscoredRows, whole_times_as_int
from runout.data.formatting import counted
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.read.names import unused_name
from runout.read.table import Table, TableSchema
from runout.schema.join import OWN, join_tables, spelled_like
from runout.schema.tables import as_text
from runout.schema.traces.samples import SampleIndex

_ROW, _REPEAT = OWN + "row", OWN + "repeat"


def join_in_time(tables: Sequence[Table], roles: Roles) -> Table:
    """Join tables with other columns to the first.

    With the id and the time, a table adds its own rows where the stamps differ. With the time
    alone it holds for every machine from that time on, and with the id alone at all times.
    """
    whole, *others = tables
    for other in map(as_text, others):
        whole, time = as_text(whole), roles.time
        ids = [name for name in roles.id if name in other.frame]
        if not time or time not in other.frame or time not in whole.frame:
            if not ids and other.frame.height != whole.frame.height:
                raise InputError(
                    f"{other.name} has neither the machine nor the time of {whole.name}. Readings "
                    "are joined only by those: add its columns to the readings beforehand."
                )
            whole = join_tables([whole, other], ids)
            continue
        check_same_clock(whole.frame[time], other.frame[time], whole.name, other.name)
        ours, theirs = whole.frame, spelled_like(other.frame, whole.frame.select(ids))
        names = {n: unused_name(n, ours.columns) for n in theirs.columns if n not in (*ids, time)}
        theirs = theirs.rename(names)
        if len(ids) == len(roles.id):
            keys = [*ids, time]
            repeat = pl.int_range(pl.len()).over(keys).alias(_REPEAT)
            ours, theirs = ours.with_columns(repeat), theirs.with_columns(repeat)
            on = [*keys, _REPEAT]
            frame = ours.join(theirs, on, how="full", coalesce=True, maintain_order="left_right")
            frame = frame.drop(_REPEAT)
        else:
            ours, theirs = ours.with_row_index(_ROW).sort(time), theirs.drop_nulls(time).sort(time)
            frame = ours.join_asof(theirs, on=time, by=ids or None, check_sortedness=False)
            frame = frame.sort(_ROW).drop(_ROW)
        types = {new: other.form.types[old] for old, new in names.items()}
        form = TableSchema({**whole.form.types, **types})
        whole = replace(whole, frame=frame, form=form, findings=whole.findings + other.findings)
    return whole


def check_same_clock(ours: pl.Series, theirs: pl.Series, first: str, second: str) -> None:
    """Refuse two time columns that cannot be compared."""
    if ours.dtype == theirs.dtype:
        return
    if ours.dtype == pl.Datetime and theirs.dtype == pl.Datetime:
        raise InputError(
            f"Of {first} and {second}, one states the UTC offset of its times and the other does "
            "not. Give --timezone, the zone of the times without an offset.",
            option="timezone",
        )
    dated, numbered = (first, second) if ours.dtype == pl.Datetime else (second, first)
    raise InputError(
        f"The times of {dated} are dates, but those of {numbered} are running numbers. "
        "Write both the same way.",
        column=ours.name,
    )


def build_fleet(
    table: Table, roles: Roles, sensors: Sequence[str], columns: Sequence[str]
) -> Fleet:
    frame, findings = table.frame, list(table.findings)

    def note(kind: str, message: str, names: Sequence[str]) -> None:
        findings.append(Finding(kind, f"{table.name}: {message}", tuple(names)))

    ids, time = list(roles.id), roles.time
    rows = np.arange(frame.height)
    for kind, names in (("missing_ids", ids), ("missing_stamps", [time] if time else [])):
        if not any(frame[name].has_nulls() for name in names):
            continue
        known = frame.select(pl.all_horizontal(pl.col(names).is_not_null()))[:, 0]
        if not known.any():
            raise InputError(f"{table.name}: no row has a {listed(names)}. Fill it in.")
        note(kind, f"left out {counted((~known).sum(), 'row')} with no {listed(names)}.", names)
        frame, rows = frame.filter(known), rows[known.to_numpy()]

    samples = SampleIndex.of(frame, ids) if ids else SampleIndex(np.array([0, frame.height]))
    if time:
        along = samples.floats(frame[time])
        if samples.rising(along)[1]:
            note("unsorted_samples", f"put each machine's rows in order of '{time}'.", [time])
            order = np.lexsort((along, samples.units()))
            samples = replace(samples, order=samples.rows(order).astype(np.uint32))
            along = along[order]
        if count := np.count_nonzero(samples.ties(along)):
            hint = "" if ids else " If they are of several machines, give --id."
            message = f"kept {counted(count, 'row')} with the same '{time}' as another.{hint}"
            note("repeated_stamps", message, [time])
    else:
        along = samples.positions()

    def ordered(name: str) -> pl.Series:
        column = frame[name] if samples.order is None else frame[name].gather(samples.order)
        return column.cast(pl.String) if column.dtype == pl.Categorical else column

    in_seconds = time and table.form.types[time].kind in ("time", "clock")
    values = tuple(samples.floats(frame[name]) for name in sensors)
    axis = (time or "sample", "s" if in_seconds else "")
    return Fleet(
        roles,
        pl.DataFrame([samples.first_known(frame[name]) for name in ids]),
        Traces(tuple(sensors), values, along, samples.offsets, *axis),
        ordered(time) if time else None,
        rows if samples.order is None else rows[samples.order],
        pl.DataFrame([ordered(name) for name in columns]),
        tuple(dict.fromkeys(findings)),
        unplaced=_unplaced(table.frame, roles, rows) if len(rows) < table.frame.height else None,
    )


def _unplaced(frame: pl.DataFrame, roles: Roles, kept: np.ndarray) -> UnscoredRows:
    rows = np.setdiff1d(np.arange(frame.height), kept)
    ids = [frame[name].gather(rows).cast(pl.String) for name in roles.id]
    time = [whole_times_as_int(frame[roles.time].gather(rows))] if roles.time else []
    keys = pl.DataFrame([*ids, *time])
    faults = [f"{keys.columns[row.index(None)]} is blank" for row in keys.iter_rows()]
    return UnscoredRows(keys, faults, rows)
