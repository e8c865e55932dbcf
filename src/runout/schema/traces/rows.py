"""Traces with a curve in each row."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.read.names import natural_order
from runout.read.table import Table
from runout.schema.input_schema import TraceSchema
from runout.schema.join import OWN
from runout.schema.roles import unit_columns
from runout.schema.traces.layouts import position
from runout.schema.traces.reshape import FILE_TAG, tag_names
from runout.schema.traces.samples import Floats, SampleIndex
from runout.schema.traces.stacked import TraceSet


def learn_rows(table: Table, roles: Roles, plan: TraceSchema) -> TraceSchema:
    """Name the sensors of ``plan.curves``, and find the columns that describe whole units."""
    frame = table.frame
    points = {name for columns in plan.curves.values() for name in columns}
    carried = [
        name for name in frame.columns if name not in (*roles.id, plan.tag) and name not in points
    ]
    tags = plan.tags
    if plan.tag:
        names = tag_names(frame[plan.tag], ()).drop_nulls().unique()
        tags = tags or tuple(sorted(names, key=natural_order))
        samples = SampleIndex.of(_with_unit_column(frame, roles), _unit_columns(frame, roles))
        steady = [n for n in carried if not samples.any_varies(frame[n])]
        carried = [name for name in carried if name in steady or name in unit_columns(roles)]
    sensors = [_sensor_name(tag, family, plan) for tag in tags or [None] for family in plan.curves]
    return replace(
        plan,
        form=table.form,
        tags=tags,
        sensors={name: name for name in sensors},
        carried=tuple(carried),
        ragged=any(frame[columns[-1]].has_nulls() for columns in plan.curves.values()),
    )


def build_rows(table: Table, roles: Roles, plan: TraceSchema, carried: Collection[str]) -> TraceSet:
    frame, findings = table.frame, list(table.findings)
    kept = [name for name in frame.columns if name in roles.id or name in carried]
    rows: dict[str | None, pl.Series | None] = {None: None}
    units = frame.with_row_index(OWN)[[OWN, *kept]]
    if plan.tag:
        units, rows = _gather_tags(table, roles, plan, kept)
        if unused := [n for n in plan.form.types if n in frame and _is_unused(n, roles, plan)]:
            message = f"{table.name}: left out {listed(unused)}, which vary by sensor."
            findings.append(Finding("unused_columns", message, tuple(unused)))

    # Sensors whose columns have the same positions share an axis.
    grids: dict[tuple[str, tuple[float, ...]], dict[str, Floats]] = {}
    for tag, places in rows.items():
        for family, columns in plan.curves.items():
            if (sensor := _sensor_name(tag, family, plan)) in plan.sensors:
                part = frame[list(columns)]
                part = part if places is None else part.select(pl.all().gather(places))
                grid = grids.setdefault(_axis(columns, header=not plan.form.positions), {})
                grid[plan.sensors[sensor]] = part.to_numpy(order="c", writable=True)
    traces = tuple(_flatten(axis, np.array(points), grid) for (axis, points), grid in grids.items())
    return TraceSet(replace(table, frame=units, findings=tuple(findings)), traces)


def _is_unused(name: str, roles: Roles, plan: TraceSchema) -> bool:
    used = name in (*roles.id, plan.tag, *plan.carried)
    return not used and not any(name in columns for columns in plan.curves.values())


def _sensor_name(tag: str | None, family: str, plan: TraceSchema) -> str:
    if tag is None:
        return family
    return tag if len(plan.curves) == 1 else f"{tag} {family}"


def _unit_columns(frame: pl.DataFrame, roles: Roles) -> list[str]:
    return [name for name in roles.id if name in frame] or [OWN]


def _with_unit_column(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Without an id, number the units by row: each sensor's file lists them in one order."""
    if _unit_columns(frame, roles) != [OWN]:
        return frame
    return frame.with_columns(pl.int_range(pl.len()).over(FILE_TAG).alias(OWN))


def _gather_tags(
    table: Table, roles: Roles, plan: TraceSchema, kept: list[str]
) -> tuple[pl.DataFrame, dict[str | None, pl.Series | None]]:
    """A row per unit, and for each sensor the row that holds each unit's curve."""
    assert plan.tag
    learned = list(plan.tags)
    ids = _unit_columns(table.frame, roles)
    frame = _with_unit_column(table.frame, roles).with_row_index(OWN + "row")
    frame = frame.with_columns(tag_names(frame[plan.tag], learned).alias(plan.tag))
    twice = frame.filter(frame[[*ids, plan.tag]].is_duplicated())
    if twice.height:
        raise InputError(
            f"{table.name}: unit {listed(twice[0, ids].row(0))} has several curves of "
            f"'{twice[0, plan.tag]}'. Keep one, or add the column that tells them apart to --id."
        )
    samples = SampleIndex.of(frame, ids)
    for name in set(kept).intersection(unit_columns(roles)) - {roles.time}:
        if (varies := samples.varies(frame[name])).any():
            unit = frame[int(samples.rows(samples.starts[varies])[0]), ids].row(0)
            raise InputError(
                f"{table.name}: column '{name}' has several values in unit {listed(unit)}, but "
                "must have one for each unit. Correct it."
            )
    units = pl.DataFrame(samples.least(frame[name]) for name in dict.fromkeys([*ids, *kept]))
    rows: dict[str | None, pl.Series | None] = {}
    for tag in learned:
        own = frame.filter(frame[plan.tag] == tag)[[*ids, OWN + "row"]]
        joined = units[ids].join(own, on=ids, how="left", nulls_equal=True, maintain_order="left")
        rows[tag] = joined[OWN + "row"]
    return units, rows


def _axis(columns: Sequence[str], *, header: bool) -> tuple[str, tuple[float, ...]]:
    if not header:
        return "sample", tuple(map(float, range(len(columns))))
    points = tuple(position(name) or 0.0 for name in columns)
    counted = points[0] in (0, 1) and points[-1] - points[0] == len(points) - 1
    return "sample" if counted else "position", points


def _flatten(axis: str, points: Floats, curves: dict[str, Floats]) -> Traces:
    """Matrices of units by points to flat arrays. Blanks at a row's end are no samples."""
    known = np.logical_or.reduce([~np.isnan(matrix) for matrix in curves.values()])
    inside = np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]
    return Traces(
        tuple(curves),
        tuple(matrix.ravel() if inside.all() else matrix[inside] for matrix in curves.values()),
        np.broadcast_to(points, inside.shape)[inside],
        np.append(0, np.cumsum(inside.sum(axis=1))).astype(np.int64),
        axis,
    )
