"""Joining further tables to maps: labels and lots per wafer, or later outcomes per die."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.maps import MapRoles, Wafers
from runout.data.roles import ReadOptions
from runout.read.cells.columns import Demand
from runout.read.raw import RawTable
from runout.read.table import Table, type_columns
from runout.schema.join import spelled_like
from runout.schema.maps.roles import matching_column, suggested_column
from runout.schema.tables import as_text

_ROW = "\0row"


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


def join_map_table(wafers: Wafers, raw: RawTable, options: ReadOptions) -> Wafers:
    """Join a table on the ids that it shares, and on x and y if it has them."""
    roles, dies = wafers.roles, wafers.dies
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
    frame = spelled_like(as_text(table).frame, wafers.keys.select(ids))
    findings = [*wafers.findings, *table.findings]
    if dies and is_per_die:
        if (
            roles.bin
            and matching_column(roles.bin, frame.columns)
            and not matching_column(roles.target, frame.columns)
        ):
            raise InputError(f"{raw.name} holds dies too, but in other columns. Give them apart.")
        ours = dies.places.hstack(wafers.keys[dies.wafer])
        added = _align_rows(ours, frame, [*ids, *places], "dies", raw.name, findings)
        held = [*dies.columns.columns, *wafers.facts.columns, *roles.id]
        dies = replace(dies, columns=pl.DataFrame([*dies.columns, *added.drop(held, strict=False)]))
        return replace(wafers, dies=dies, findings=tuple(findings))
    if not ids:
        raise InputError(
            f"{raw.name} has no column {listed(roles.id)} to match its {frame.height:,} rows to "
            f"the {len(wafers):,} wafers. Its columns are {listed(frame.columns)}."
        )
    added = _align_rows(wafers.keys, frame, ids, "wafers", raw.name, findings)
    facts = pl.DataFrame([*wafers.facts, *added.drop(wafers.facts.columns, strict=False)])
    return replace(wafers, facts=facts, findings=tuple(findings))


def _align_rows(
    ours: pl.DataFrame,
    theirs: pl.DataFrame,
    on: list[str],
    noun: str,
    name: str,
    findings: list[Finding],
) -> pl.DataFrame:
    """The other columns of ``theirs``, with one row for each row of ``ours``."""
    if len(on) < ours.width and ours.select(on).n_unique() < ours.n_unique():
        lacking = listed(name for name in ours.columns if name not in on)
        raise InputError(f"{name} needs {lacking} too: {listed(on)} alone fits several {noun}.")
    theirs = theirs.unique(maintain_order=True).drop_nulls(on)
    if (repeated := theirs.filter(theirs.select(on).is_duplicated())).height:
        example = ", ".join(f"{column} {repeated[column][0]}" for column in on)
        raise InputError(
            f"{name} has differing rows for {example}. Keep one, and join several patterns with +."
        )
    joined = ours.select(on).join(
        theirs.with_row_index(_ROW), on=on, how="left", maintain_order="left"
    )
    if not joined[_ROW].count():
        raise InputError(
            f"No row of {name} matches the {noun} by {listed(on)}: it has "
            f"{listed(theirs[on[-1]].unique(maintain_order=True), 3)}, and they have "
            f"{listed(ours[on[-1]].unique(maintain_order=True), 3)}."
        )
    if spare := theirs.height - joined[_ROW].drop_nulls().n_unique():
        message = f"{name}: {spare:,} of {theirs.height:,} rows match none of the {noun}."
        findings.append(Finding("unmatched_rows", message, tuple(on)))
    return joined.drop(_ROW, *on)
