"""The rows that files belong to: units or readings, from a table or from the files' own names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import counted
from runout.data.parallel import parallel_map
from runout.data.roles import ReadOptions, Roles
from runout.data.units import Units
from runout.read import id_text
from runout.read.files import FileListing
from runout.schema.input_schema import InputSchema
from runout.schema.pairing import PairedFiles, Pairing, pair_files
from runout.schema.units import read_units

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class RowTable:
    """The columns that may name a row's files or describe them, and which of them are keys."""

    table: pl.DataFrame
    keys: tuple[tuple[str, ...], ...]

    @classmethod
    def of_units(cls, units: Units) -> "RowTable":
        ids, time = units.roles.id, (units.roles.time,) if units.roles.time else ()
        columns = {column.name: column for column in (*units.facts, *units.keys)}
        return cls(pl.DataFrame(columns), (ids, (*ids, *time)))

    @classmethod
    def of_fleet(cls, fleet: Fleet) -> "RowTable":
        keys = fleet.keys(fleet.machines, fleet.traces.along)
        sensors = map(pl.Series, fleet.traces.sensors, fleet.traces.values)
        return cls(pl.DataFrame([*fleet.columns, *keys, *sensors]), (tuple(keys.columns),))

    def pair(self, listing: FileListing, known: Pairing | None = None) -> PairedFiles:
        return pair_files(listing, self.table, self.keys, known)


def units_from_files(
    listing: FileListing, roles: Roles, options: ReadOptions
) -> tuple[Units, InputSchema]:
    """One unit per file, for inputs without a table."""
    frame, roles = listing.table(roles)
    units, reading = read_units([frame], (), roles, options)
    notes = [
        Finding("inferred_role", f"A {listing.noun}'s '{name}' is {listing.classes(name)[0]}.")
        for name in filter(None, (roles.target, roles.group))
    ]
    return replace(units, findings=(*notes, *units.findings)), reading


def new_units_from_files(listing: FileListing, pairing: Pairing, roles: Roles) -> Units:
    """Units to score, where the model needs nothing from a table but what links the files."""
    names, columns = pairing.units_in(listing), pairing.links[0].columns
    if len(columns) > 1:
        raise InputError(f"Give the table too: the {listing.noun}s are matched to its rows.")
    keys = pl.DataFrame({columns[0]: names})
    return Units(len(names), Roles(id=columns, time=roles.time), keys, pl.DataFrame())


def use_link_as_id(
    units: Units, reading: InputSchema, pairing: Pairing
) -> tuple[Units, InputSchema]:
    """For units without an id, use the column that links their files as the id."""
    name = pairing.links[0].columns[0]
    if units.roles.id or name not in units.facts.columns:
        return units, reading
    roles = replace(units.roles, id=(name,))
    keys = pl.DataFrame([id_text(units.facts[name]), *units.keys])
    units = replace(units, roles=roles, keys=keys, facts=units.facts.drop(name))
    return units, replace(reading.without([name]), roles=roles, needs_id=True)


def map_files(
    task: Callable[[int], Outcome], entries: Sequence[int] | np.ndarray, noun: str
) -> tuple[dict[int, Outcome], list[Finding]]:
    """Run a task per file. Unreadable files are left out, but refused if they are the majority."""

    def attempt(entry: int) -> Outcome | InputError:
        try:
            return task(entry)
        except InputError as error:
            return error

    wanted = [int(entry) for entry in entries]
    outcomes = dict(zip(wanted, parallel_map(attempt, wanted, f"Reading {noun}s"), strict=True))
    errors = [each for each in outcomes.values() if isinstance(each, InputError)]
    if 2 * len(errors) > len(outcomes):
        raise errors[0]
    done = {entry: each for entry, each in outcomes.items() if not isinstance(each, InputError)}
    message = f"Left out {counted(len(errors), noun)}. " + " ".join(map(str, errors[:3]))
    return done, [Finding("unreadable_files", message)] * bool(errors)


def row_means(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The mean of each row's entries, without those that are missing; NaN where it has none."""
    sums, counts = np.zeros((2, count, values.shape[1]), values.dtype)
    np.add.at(sums, rows, np.nan_to_num(values))
    np.add.at(counts, rows, ~np.isnan(values))
    return sums / np.where(counts > 0, counts, np.nan)
