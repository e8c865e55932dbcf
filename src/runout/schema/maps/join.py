"""Joining further tables to maps: labels and lots per wafer, or later outcomes per die."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.maps import MapRoles, Wafers
from runout.data.roles import ReadOptions
from runout.read.cells.columns import Demand
from runout.read.raw import RawTable
from runout.read.table import Table, type_columns
from runout.schema.join import look_up, rename_linked
from runout.schema.maps.roles import matching_column, suggested_column
from runout.schema.tables import as_text


def type_map_table(
    raw: RawTable, roles: MapRoles, options: ReadOptions, demands: Mapping[str, Demand]
) -> Table:
    """Type a table's columns as their roles demand."""
    columns = raw.frame.columns
    asked: list[tuple[str | None, Demand]] = [
        (suggested_column("group", columns), "label"),
        (roles.group, "label"),
        (roles.split, "label"),
        (roles.time, "time"),
        *((name, "id") for name in roles.id),
    ]
    own = {column: demand for name, demand in asked if (column := matching_column(name, columns))}
    return type_columns(raw, options, own | dict(demands), {})


def join_map_table(
    wafers: Wafers, raw: RawTable, options: ReadOptions, *, scoring: bool = False
) -> Wafers:
    """Join a table on the ids that it shares, with x and y if it has them, or on another column."""
    roles, dies = wafers.roles, wafers.dies
    known = pl.DataFrame([*wafers.keys, *wafers.facts.drop(wafers.keys.columns, strict=False)])
    rename_linked(raw, known.columns, options)
    wanted = {name: matching_column(name, raw.frame.columns) for name in roles.id}
    if not wanted[roles.id[-1]]:
        wanted[roles.id[-1]] = suggested_column("id", raw.frame.columns)
    places = {
        name: matching_column(name, raw.frame.columns) or suggested_column(role, raw.frame.columns)
        for role, name in zip("xy", dies.places.columns if dies else (), strict=False)
    }
    is_per_die = bool(places) and all(places.values())
    names = {
        theirs: ours
        for ours, theirs in (wanted | places if is_per_die else wanted).items()
        if theirs
    }
    raw.frame = raw.frame.rename(names)
    table = type_map_table(
        raw, roles, options, dict.fromkeys(places if is_per_die else (), "number")
    )
    ids = [name for name in roles.id if name in names.values()]
    frame, findings = table.frame, [*wafers.findings, *table.findings]

    def added(ours: pl.DataFrame, noun: str) -> pl.DataFrame:
        found = look_up(ours, as_text(table), ours.columns, noun, findings, is_training=not scoring)
        return found.drop(ours.columns)

    if dies and is_per_die:
        if (
            roles.bin
            and matching_column(roles.bin, frame.columns)
            and not matching_column(roles.target, frame.columns)
        ):
            raise InputError(f"{raw.name} holds dies too, but in other columns. Give them apart.")
        ours = dies.places.hstack(wafers.keys[dies.wafer])
        _require_whole_id(wafers.keys, ids, raw.name)
        new = added(ours.select(*ids, *places), "dies")
        held = [*dies.columns.columns, *wafers.facts.columns, *roles.id]
        dies = replace(dies, columns=pl.DataFrame([*dies.columns, *new.drop(held, strict=False)]))
        return replace(wafers, dies=dies, findings=tuple(findings))
    if roles.id[-1] in ids:
        _require_whole_id(wafers.keys, ids, raw.name)
    elif not ids:  # a table of lots or tools
        ids = [c.name for c in frame if c.name in known.columns and c.is_unique().all()][:1]
    if not ids:
        raise InputError(
            f"{raw.name} has no column {listed(roles.id)} to match its {frame.height:,} rows to "
            f"the {len(wafers):,} wafers. Its columns are {listed(frame.columns)}."
        )
    new = added(known.select(ids), "wafers").drop(known.columns, strict=False)
    return replace(wafers, facts=pl.DataFrame([*wafers.facts, *new]), findings=tuple(findings))


def _require_whole_id(keys: pl.DataFrame, ids: list[str], name: str) -> None:
    if (keys.n_unique(ids) if ids else 1) < keys.n_unique():
        lacking = listed(column for column in keys.columns if column not in ids)
        raise InputError(f"{name} needs {lacking} too: without, a row fits several wafers.")
