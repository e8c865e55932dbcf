"""Typing tables by their roles, and reading any files as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import cast

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.roles import ReadOptions, Roles
from runout.read.cells.columns import ColumnType, Demand
from runout.read.cells.numbers import decimal_mark
from runout.read.names import names_an_axis, numbered, unused_name
from runout.read.raw import RawTable, stack_alike
from runout.read.sources.files import Source
from runout.read.table import Table, hints_from, type_columns
from runout.schema.ids import is_dated, is_text
from runout.schema.join import join_tables
from runout.schema.related.twins import unstack_twins
from runout.schema.roles import FILE_ID, required_types, resolve_roles, role_columns
from runout.schema.selection import current_selector
from runout.schema.traces.reshape import pivot_tags, tag_and_value, tag_columns

_LARGEST = 1e37  # anything larger is a code, such as the 9.9e37 of an overloaded instrument


@dataclass(frozen=True)
class SourceTables:
    tables: list[Table]  # those that have rows
    roles: Roles  # as the tables spell them
    file_columns: dict[str, str]  # for each table of several files, the column that names them
    findings: list[Finding]


def read_files(sources: Sequence[Source], roles: Roles, options: ReadOptions) -> SourceTables:
    """Read sources as tables. Files with the same columns are stacked, others kept apart."""
    hints = hints_from([], named=role_columns(roles), text=roles.id)
    raws: list[RawTable] = []
    findings: list[Finding] = []
    file_columns = {}
    selector = current_selector()
    files = selector.load_for_join(sources, options, replace(hints, curves=True))
    for raw in unstack_twins(stack_alike(files), options.linked_names):
        raw.name = unused_name(_short_name(raw), [earlier.name for earlier in raws])
        if not raw.frame.height:
            raw.note("empty_files", "there are no rows under its header.")
            findings += raw.findings
            continue
        raw.spell_as([name for earlier in raws for name in earlier.frame.columns])
        if len(raw.files) > 1:
            file_columns[raw.name] = column = unused_name(FILE_ID, raw.frame.columns)
            labels = raw.per_file(raw.file_labels(), column)
            raw.frame = raw.frame.with_columns(labels.cast(pl.String))
        raws.append(raw)
    if not raws:
        raise InputError(f"{findings[-1].message} Export it again.")

    if side_by_side := _are_side_by_side(raws):
        for place, raw in enumerate(raws):
            if not raw.header:
                before = sum(one.frame.width for one in raws[:place] if not one.header)
                raw.frame.columns = numbered(raw.frame.width, before + 1)
    for raw in raws:
        _tags_as_columns(raw, roles)
        if not side_by_side:
            selector.select_now(raw, options)
    roles = resolve_roles(roles, raws, [])
    roles = replace(roles, id=tuple(name for name in roles.id if name != roles.time))
    tables = [
        _without_huge_values(type_columns(raw, options, required_types(roles), {})) for raw in raws
    ]
    if side_by_side:
        limits = {name: ends for table in tables for name, ends in table.limits.items()}
        name = " + ".join(raw.name for raw in raws)
        tables = [selector.joined(replace(join_tables(tables), name=name, limits=limits), options)]
    findings += [finding for table in tables for finding in table.findings]
    return SourceTables(tables, roles, file_columns, findings)


def _short_name(raw: RawTable) -> str:
    """A file's own name, or for several that of the folder or archive that holds them all."""
    first, *others = (PurePath(name) for name, _ in raw.files)
    if not others:
        return first.name
    homes = (home for home in first.parents if all(home in path.parents for path in others))
    return f"{next(homes, PurePath()).name or first.name} ({len(raw.files):,} files)"


def _are_side_by_side(raws: Sequence[RawTable]) -> bool:
    """Whether the files hold other columns of the same rows: equally long, with no shared name."""
    names = [name for raw in raws if raw.header for name in raw.frame.columns]
    equal = len({raw.frame.height for raw in raws}) == 1
    return len(raws) > 1 and equal and len(set(names)) == len(names)


def _tags_as_columns(raw: RawTable, roles: Roles) -> None:
    """Give each tag of a historian export a column, so that each is graded on its own."""
    tags = [name for name in tag_columns(raw, raw.frame.columns) if is_text(raw.frame[name])]
    if not tags:
        return
    raw.spell_as(role_columns(roles))
    ids = [name for name in roles.id if name in raw.frame.columns and name != roles.time]
    if any(names_an_axis(name) or is_dated(raw.frame[name]) for name in ids):
        return
    own = replace(roles, id=tuple(ids))
    if (pair := tag_and_value(raw, own)) and pair[0] in tags:
        columns = pivot_tags(raw, own, *pair)
        raw.note("tags_as_columns", f"read the {len(columns):,} values of '{pair[0]}' as columns.")


def type_by_roles(
    raw: RawTable,
    roles: Roles,
    options: ReadOptions,
    *,
    demands: Mapping[str, Demand] | None = None,
    learned: Mapping[str, ColumnType] | None = None,
    is_joined_later: bool = False,
) -> Table:
    """Drop the ignored columns, and type the others as their roles and ``demands`` require."""
    awaited = current_selector().columns_in(roles.ignore) if is_joined_later else ()
    raw.decimal = raw.decimal or decimal_mark(raw.frame)
    raw.frame = raw.frame.drop({*roles.ignore}.difference(awaited), strict=False)
    required = {**required_types(roles), **(demands or {})}
    return _without_huge_values(type_columns(raw, options, required, learned or {}))


def _without_huge_values(table: Table) -> Table:
    """Blank the values that are too large to be readings, with a finding."""
    for column in table.frame:
        if column.dtype.is_float() and any(
            abs(cast("float", extreme or 0)) > _LARGEST for extreme in (column.min(), column.max())
        ):
            name, huge = column.name, column.abs() > _LARGEST
            count = int(huge.sum())
            message = (
                f"{table.name}, column '{name}': took {counted(count, 'absurdly large value')} "
                "as missing."
            )
            table = replace(
                table,
                frame=table.frame.with_columns(column.set(huge.fill_null(False), None)),
                invalid={**table.invalid, name: table.invalid.get(name, 0) + count},
                findings=(*table.findings, Finding("invalid_values", message, (name,))),
            )
    return table


def as_text(table: Table) -> Table:
    """Cast Categorical columns to String."""
    return replace(table, frame=table.frame.cast({pl.Categorical: pl.String}))


def digits_as_numbers(
    frame: pl.DataFrame, types: Mapping[str, ColumnType], names: Sequence[str]
) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    """Turn those of these columns to numbers that hold only digits but were kept as text.

    The reader keeps digits with leading zeros as text, in case they are ids.
    """
    types = dict(types)
    for name in names:
        if types[name].kind == "text" and frame[name].count() and _is_digits(frame[name]):
            frame = frame.with_columns(frame[name].cast(pl.String).cast(float))
            types[name] = ColumnType("number")
    return frame, types


def _is_digits(column: pl.Series) -> bool:
    return bool(column.unique().cast(pl.String).str.contains(r"^-?[0-9]{1,15}$").all())
