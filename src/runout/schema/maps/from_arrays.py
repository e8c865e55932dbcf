"""Building ``Wafers`` from arrays, and from grids saved as text."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.maps import MapRoles, Wafers
from runout.data.roles import ReadOptions
from runout.read.cells.labels import id_text
from runout.read.formats.frames import read_frame
from runout.read.maps.arrays import GridStack, as_maps, as_sites
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import stem
from runout.schema.maps.join import type_map_table
from runout.schema.maps.roles import matching_column, suggested_column, with_lot_in_id

_SMALLEST_GRID = 6


def is_grid(raw: RawTable, roles: MapRoles) -> bool:
    """Whether a table is a map itself, with a cell per die."""
    is_wide = raw.frame.width >= _SMALLEST_GRID and raw.files[0][1] >= _SMALLEST_GRID
    return is_wide and not raw.header and not matching_column(roles.x, raw.frame.columns)


def as_stack(raw: RawTable) -> GridStack:
    cells = raw.frame.select(pl.all().cast(pl.String).str.strip_chars().replace("", None))
    numbers = cells.cast(pl.Float64, strict=False)
    if (
        not numbers.null_count().equals(cells.null_count())
        or raw.frame.height > 5 * raw.frame.width
    ):
        raise InputError(
            f"{raw.name} has no header and is no grid of numbers. Name its columns by their "
            "place, such as --id column_1 --x column_2 --y column_3 --bin column_4."
        )
    return GridStack(raw.name, numbers.to_numpy().ravel(), np.array([numbers.shape]), {})


def from_arrays(
    stacks: Sequence[GridStack],
    tables: list[RawTable],
    roles: MapRoles,
    options: ReadOptions,
    scoring: bool,
) -> Wafers:
    name = stacks[0].name + (f" and {len(stacks) - 1:,} more" if len(stacks) > 1 else "")
    values = stacks[0].values if len(stacks) == 1 else np.concatenate([s.values for s in stacks])
    shapes = np.concatenate([each.shapes for each in stacks])
    if not len(values):
        raise InputError(f"{name} holds no maps. Export it again.")
    findings: list[Finding] = []
    roles, keys, facts = _array_facts(name, stacks, tables, roles, options, findings)
    if len(roles.value) > 1:
        raise InputError(f"{name} holds one number per cell, so --value takes one name.")
    if roles.value:
        return Wafers(
            roles, keys, as_sites(roles.value[0], values, shapes), facts, findings=tuple(findings)
        )
    maps, bins = as_maps(name, values, shapes, roles.pass_bin or ("1",))
    if not scoring and not (bins["passes"].any() and (roles.pass_bin or bins.height > 1)):
        raise InputError(
            f"{name} holds only the bins {listed(bins['bin'])}, and arrays are read as 0 for no "
            "die, 1 for a pass and more for a fail. Name the passing bin with --pass-bin, or a "
            "measurement with --value."
        )
    return Wafers(roles, keys, maps, facts, bins=bins, findings=tuple(findings))


def _array_facts(
    name: str,
    stacks: Sequence[GridStack],
    tables: list[RawTable],
    roles: MapRoles,
    options: ReadOptions,
    findings: list[Finding],
) -> tuple[MapRoles, pl.DataFrame, pl.DataFrame]:
    """The ids and facts of maps. If maps have no names, ``tables`` join by position."""
    count, raws = sum(len(each.shapes) for each in stacks), []
    if any(each.facts for each in stacks):
        frames = [pl.DataFrame(dict(s.facts) or {"map": [None] * len(s.shapes)}) for s in stacks]
        raws.append(
            replace(read_frame(pl.concat(frames, how="diagonal_relaxed"), ReadHints()), name=name)
        )

    def ids_among(columns: Sequence[str]) -> list[str]:
        given = [found for each in roles.id if (found := matching_column(each, columns))]
        return given or [
            *filter(None, [suggested_column("id", columns) or matching_column("name", columns)])
        ]

    files = [re.sub(r"\.np[yz]$", "", stem(each.name)) for each in stacks]
    is_file_each = len(set(files)) == count and stacks[0].name != files[0]
    has_ids = bool(raws and ids_among(raws[0].frame.columns))
    while tables and not has_ids and not is_file_each:
        raws.append(raw := tables.pop(0))
        if raw.frame.height != count:
            raise InputError(
                f"{raw.name} has {raw.frame.height:,} rows for {count:,} maps, which have no ids "
                "to match by. Give a row per map, in their order."
            )
    read = [type_map_table(raw, roles, options, {}) for raw in raws]
    findings += [finding for table in read for finding in table.findings]
    facts = pl.DataFrame({c.name: c for table in read[::-1] for c in table.frame}).cast(
        {pl.Categorical: pl.String}
    )
    numbers = pl.Series(np.arange(1, count + 1)).cast(pl.String)
    if ids := ids_among(facts.columns):
        roles = with_lot_in_id(facts, replace(roles, id=tuple(ids)), name, findings)
        keys = pl.DataFrame([id_text(facts[each]).fill_null("map " + numbers) for each in roles.id])
        return roles, keys, facts.drop(roles.id)
    own = roles.id[-1] if roles.id else "wafer"
    return replace(roles, id=(own,)), pl.DataFrame({own: files if is_file_each else numbers}), facts
