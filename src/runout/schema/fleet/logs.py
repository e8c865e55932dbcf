"""Logs keyed by machine and time, and tables keyed by machine, matched to a fleet."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog, time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.read.cells.columns import ColumnType, Demand
from runout.read.names import hints_at_axis, names_a_machine, names_an_axis, names_an_id
from runout.read.raw import RawTable
from runout.read.sources.files import Source
from runout.read.table import Table, TableSchema, hints_from, load_alike, type_columns
from runout.schema.fleet.build import check_same_clock
from runout.schema.fleet.records import FleetSchema
from runout.schema.fleet.roles import dated_column, with_time_of_day
from runout.schema.ids import distinct_ids, is_text
from runout.schema.join import OWN, rename_linked, spelled_like
from runout.schema.roles import key_columns
from runout.schema.tables import as_text
from runout.schema.work_types import without_cancelled

_PLACE = OWN + "place"


def read_log(
    source: Source,
    fleet: Fleet,
    schema: FleetSchema,
    options: ReadOptions,
    *,
    learned: TableSchema | None = None,
    needs_id: bool = True,
) -> tuple[FleetLog, TableSchema]:
    """Read a row per event. Also return the form that, as ``learned``, reads later logs alike.

    The machine and the time are found under the fleet's names for them or by what they hold. A
    log may be empty. It may name no machine if the fleet has only one, or without ``needs_id``.
    """
    raw = _load(source, fleet, options, learned)
    if fleet.time is None:
        raise InputError(
            f"{raw.name} cannot be placed among readings that have no time. Give --time.",
            option="time",
        )
    ids = find_ids(raw, fleet.ids)
    if needs_id and not ids and len(fleet) > 1:
        raise _no_machine_error(raw, fleet.roles.id)
    named = [c.name for c in raw.frame if names_a_machine(c.name) and c.n_unique() > 1]
    if named and not fleet.roles.id:
        raise InputError(
            f"{raw.name} is about several machines ('{named[0]}'), but the readings were taken as "
            "those of one. Give --id, or keep only that machine's entries.",
            option="id",
        )
    time = _find_time(raw, fleet, ids)
    demands: dict[str, Demand] = {**dict.fromkeys(ids, "id"), time: "time"}
    types = dict(learned.types) if learned else {}
    # A short log may not show the order of day and month, so that of the readings is used.
    own = schema.form.types.get(fleet.time.name, ColumnType("number"))
    hinted = replace(options, date_order=options.date_order or own.date_order)
    if not fleet.is_dated and raw.frame[time].cast(pl.String).str.contains(r"^[\d.,]+$").all():
        types[time] = ColumnType("number")  # large counts of cycles are no Excel days
    table = as_text(type_columns(raw, hinted, demands, types))
    frame, findings = with_time_of_day(table, time), list(table.findings)
    if needs_id:  # in a log of other events, "cancelled" is itself an event
        frame = without_cancelled(frame, raw.name, findings)

    known = frame.drop_nulls([*ids, time])
    if lost := frame.height - known.height:
        message = f"{raw.name}: left out {counted(lost, 'row')} with no {listed([*ids, time])}."
        findings.append(Finding("missing_ids", message, (*ids, time)))
    if known.height:
        check_same_clock(fleet.time, known[time], "the readings", raw.name)
    frame = spelled_like(known.sort(time, maintain_order=True), fleet.ids.select(ids))
    names = pl.DataFrame([frame[name] for name in ids])
    machines = lookup_rows(fleet.ids, names) if ids else np.full(frame.height, -(len(fleet) > 1))
    rest = pl.DataFrame([column for column in frame if column.name not in (*ids, time)])
    form = TableSchema({n: t for n, t in table.form.types.items() if n in rest.columns})
    return FleetLog(
        raw.name, names, machines, time_as_numbers(frame[time]), rest, tuple(findings)
    ), form


def read_attributes(
    source: Source,
    fleet: Fleet,
    options: ReadOptions,
    *,
    learned: TableSchema | None = None,
    logged: Collection[str] = (),
) -> Table:
    """Read a table without times. Its key is named as in the fleet, or among the ``logged``."""
    raw = _load(source, fleet, options, learned)
    rename_linked(raw, [*fleet.columns.columns, *logged], options)
    ids = find_ids(raw, fleet.ids)
    demands: dict[str, Demand] = dict.fromkeys(ids, "id")
    table = as_text(type_columns(raw, options, demands, learned.types if learned else {}))
    form = TableSchema({name: t for name, t in table.form.types.items() if name not in ids})
    return replace(table, frame=spelled_like(table.frame, fleet.ids.select(ids)), form=form)


def lookup_rows(known: pl.DataFrame, ids: pl.DataFrame) -> NDArray[np.int64]:
    """The row of ``known``, whose rows are distinct, that each row of ``ids`` equals; else -1."""
    found = ids.join(known.with_row_index(_PLACE), ids.columns, how="left", maintain_order="left")
    return found[_PLACE].cast(pl.Int64).fill_null(-1).to_numpy()


def _load(
    source: Source, fleet: Fleet, options: ReadOptions, learned: TableSchema | None
) -> RawTable:
    keys = key_columns(fleet.roles)
    hints = hints_from([learned] if learned else [], named=keys, text=fleet.roles.id)
    raw = load_alike(source, options, hints)
    rename_linked(raw, keys, options)
    raw.spell_as([*keys, *(learned.types if learned else ())])
    return raw


def find_ids(raw: RawTable, known: pl.DataFrame) -> list[str]:
    """Find the id columns and rename them to the fleet's names; empty if there are none."""
    ids = known.columns
    present = [name for name in ids if name in raw.frame]
    if len(present) == len(ids):
        return ids
    if present:
        raise _no_machine_error(raw, ids)
    if len(ids) > 1:
        return []
    wanted = distinct_ids(known[ids[0]]).implode()
    fits = []
    for column in raw.frame:
        named = names_a_machine(column.name) or names_an_id(column.name)
        # Small numbers match by chance, so a column of them must also be named as an id.
        if named or is_text(column):
            held = distinct_ids(column)
            common = held.is_in(wanted).sum()
            if common > min(len(held), len(known)) / 2 and (
                is_text(column) or "operat" not in column.name.lower()
            ):
                fits.append((not names_a_machine(column.name), -common, column.name))
        if names_a_machine(column.name):
            fits.append((True, 0, column.name))
    if not fits:
        return []
    name = min(fits)[-1]
    raw.note("inferred_role", f"took '{name}' for the machine, which the readings call '{ids[0]}'.")
    raw.frame = raw.frame.rename({name: ids[0]})
    return ids


def _find_time(raw: RawTable, fleet: Fleet, ids: Sequence[str]) -> str:
    free = [name for name in raw.frame.columns if name not in ids]
    if fleet.roles.time in free:
        return fleet.roles.time
    named = [n for n in free if names_an_axis(n) or hints_at_axis(n) or "cycle" in n.lower()]
    numbers = [name for name in free if not is_text(raw.frame[name])]
    dated = dated_column(raw, free)
    counted = named[0] if named else numbers[0] if len(numbers) == 1 else None
    name = (dated or counted) if fleet.is_dated else (counted or dated)
    if name is None and not raw.frame.height and free:
        name = free[0]
    if name is None:
        raise InputError(
            f"{raw.name} has no column of times: its columns are {listed(raw.frame.columns)}. "
            f"Add one, named '{fleet.roles.time}' as in the readings.",
            file=raw.name,
        )
    return name


def _no_machine_error(raw: RawTable, ids: Sequence[str]) -> InputError:
    return InputError(
        f"{raw.name} does not say which machine a row is about: its columns are "
        f"{listed(raw.frame.columns)}. Add {listed(ids)}, as in the readings.",
        file=raw.name,
    )
