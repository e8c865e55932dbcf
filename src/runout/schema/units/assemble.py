"""Joining tables and sets of traces into units."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.codes import only_columns
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.data.units import Units
from runout.read.cells.labels import id_text
from runout.read.cells.serials import serial_text
from runout.read.cells.times import parse_stamps
from runout.read.table import Table
from runout.schema.join import OWN, join_tables
from runout.schema.roles import unit_columns
from runout.schema.traces.stacked import TraceSet


def join_all(
    tables: Sequence[Table], blocks: Sequence[TraceSet], roles: Roles, apart: Collection[str] | None
) -> Table:
    """One row per unit, with the place of its traces in each block."""
    parts = list(tables)
    for number, block in enumerate(blocks):
        frame = block.table.frame
        frame = frame.with_row_index(f"{OWN}{number}").drop(OWN, strict=False)
        parts.append(replace(block.table, frame=frame))
    ids = [name for name in roles.id if any(name in part.frame for part in parts)]
    return join_tables(parts, ids, agreeing=unit_columns(roles), apart=apart)


def traces_of(whole: Table, blocks: Sequence[TraceSet]) -> tuple[Traces, ...]:
    """The traces in the order of the rows. Call it once: it may reorder them in place."""
    return tuple(
        _take(entry, whole.frame[f"{OWN}{number}"])
        for number, block in enumerate(blocks)
        for entry in block.traces
    )


def _take(traces: Traces, units: pl.Series) -> Traces:
    """The traces of these units; a null one has no samples."""
    known = units.is_not_null().to_numpy()
    places = units.fill_null(0).to_numpy()
    lengths = np.where(known, traces.lengths[places], 0)
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int64)
    if np.array_equal(places[known], np.arange(len(traces))):
        return replace(traces, offsets=offsets)
    samples = np.repeat(traces.offsets[places] - offsets[:-1], lengths)
    samples += np.arange(len(samples))

    def reorder(values: np.ndarray) -> np.ndarray:
        if len(values) != len(samples) or not values.flags.writeable:
            return values[samples]
        values[:] = values[samples]  # in place, so that only one sensor is ever held twice
        return values

    return replace(
        traces,
        values=tuple(map(reorder, traces.values)),
        along=reorder(traces.along),
        steps=None if traces.steps is None else reorder(traces.steps),
        offsets=offsets,
    )


def make_units(
    whole: Table, traces: tuple[Traces, ...], roles: Roles, facts: Sequence[str]
) -> Units:
    frame = whole.frame

    def column(name: str | None) -> pl.Series | None:
        return None if name is None else frame.get_column(name, default=None)

    time = column(roles.time)
    if time is not None and (serial := whole.form.types[time.name].serial):
        time = time.cast(pl.Float64)  # as a key or a group, it keeps its spelling
        frame = frame.with_columns(serial_text(time, serial))
    keys = {name: frame[name] for name in (*roles.id, roles.time) if name and name in frame}
    target, group, split = column(roles.target), column(roles.group), column(roles.split)
    if time is not None and time.dtype == pl.String:  # it is part of the id as well
        dated = whole.form.types[time.name].kind == "time"
        time = parse_stamps(time, None, None).times if dated else time.cast(pl.Float64)
    return Units(
        count=frame.height,
        roles=roles,
        keys=pl.DataFrame(keys),
        facts=only_columns(frame, facts),
        traces=traces,
        target=target,
        time=time,
        group=None if group is None else id_text(group),
        split=None if split is None else id_text(split),
        findings=tuple(dict.fromkeys(whole.findings)),
    )


def without_inputs(units: Units, names: Collection[str]) -> Units:
    facts = pl.DataFrame([column for column in units.facts if column.name not in names])
    traces = (each.only(set(each.sensors).difference(names)) for each in units.traces)
    return replace(units, facts=facts, traces=tuple(each for each in traces if each.sensors))
