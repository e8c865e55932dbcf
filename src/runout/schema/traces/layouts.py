"""Inferring the layout of traces: stacked, a curve per row, or a curve per column."""

import re
from collections.abc import Sequence

import polars as pl

from runout.data.roles import Layout, Roles
from runout.read.cells.labels import id_text
from runout.read.cells.runs import count_distinct
from runout.read.names import (
    hints_at_axis,
    name_number,
    names_a_tag,
    names_an_axis,
    names_an_id,
    tidy,
)
from runout.read.raw import RawTable
from runout.schema.ids import (
    column_holding,
    free_columns,
    free_or_group_columns,
    holds_ids,
    is_dated,
    is_text,
)

CURVE = "curve"  # the sensor's name where the file gives none
_MIN_POINTS = 3
_LONG_FAMILY = 30  # more numbered columns than this are points of a curve rather than sensors
_MEMBER = re.compile(
    r"(.*?\D)[ _.\-\[(@=]*?(\d+(?:\.\d+)?)[\])]?|(\d+(?:\.\d+)?) ?([^\W\d]\S{0,4})"
)


def position(name: str) -> float | None:
    """The axis position in a column name such as ``850.5``, ``force_12`` or ``850 nm``."""
    if (number := name_number(name)) is not None:
        return number
    member = _MEMBER.fullmatch(name)
    return float(member[2] or member[3]) if member else None


def curve_columns(
    names: Sequence[str], *, header: bool, least: int = _MIN_POINTS
) -> dict[str, tuple[str, ...]]:
    """The columns that make up each curve of a row, in the order of their positions."""
    if not header:
        return {CURVE: tuple(names)} if len(names) >= min(least, 2) else {}
    families: dict[str, list[str]] = {}
    for name in names:
        if name_number(name) is not None:
            families.setdefault(CURVE, []).append(name)
        elif member := _MEMBER.fullmatch(name):
            family = f"{CURVE} by {member[4]}" if member[4] else member[1].strip(" _.-[(@=")
            families.setdefault(tidy(family) or CURVE, []).append(name)
    return {
        sensor: tuple(sorted(columns, key=lambda name: position(name) or 0))
        for sensor, columns in families.items()
        if len(columns) >= least
    }


def curves_in(raw: RawTable, roles: Roles) -> dict[str, tuple[str, ...]]:
    free = free_columns(raw, roles)
    if not raw.header:
        edges = {*free[:5], *free[-5:]}
        free = [
            n
            for n in free
            if n not in edges or not (is_text(raw.frame[n]) or is_dated(raw.frame[n]))
        ]
    families = curve_columns(free, header=raw.header)
    return {
        name: columns for name, columns in families.items() if not is_text(raw.frame[columns[0]])
    }


def lies_in_columns(raws: Sequence[RawTable], roles: Roles, tables: Sequence[RawTable]) -> bool:
    """Whether files of like columns have an axis down the side and a unit in each other column."""
    if roles.layout:
        return roles.layout == "columns"
    raw = next(raws[0].split())
    first, *others = raw.frame.columns
    taken = {name.casefold() for name in (*roles.id, roles.target, roles.step) if name}
    if len(others) < 2 or taken.intersection(name.casefold() for name in raw.frame.columns):
        return False
    if not raw.header or not (names_an_axis(first) or hints_at_axis(first)):
        return False
    if count_distinct(raw.frame, [first]) < raw.frame.height:
        return False
    if tables and len(roles.id) == 1 and roles.id[0] in tables[0].frame:
        return holds_ids(tables[0].frame[roles.id[0]], pl.Series(others))
    if tables:
        return column_holding(tables[0], pl.Series(others), Roles()) is not None
    steps = id_text(raw.frame[first]).str.replace(",", ".").cast(pl.Float64, strict=False).diff()
    ordered = is_dated(raw.frame[first]) or (
        steps.count() and steps.sign().drop_nulls().n_unique() == 1
    )
    plain = not any(names_an_id(name) or is_text(raw.frame[name]) for name in others[:30])
    return len(raws) == len(raws[0].files) == 1 and bool(ordered) and plain


def sensor_column(raw: RawTable, roles: Roles) -> str | None:
    """In rows of curves, the column that tells apart the several rows of one unit."""
    ids = [name for name in roles.id if name in raw.frame]
    units = count_distinct(raw.frame, ids) if ids else raw.frame.height
    if units == raw.frame.height:
        return None
    free = [
        name
        for name in free_or_group_columns(raw, roles)
        if position(name) is None or not raw.header
    ]
    for name in sorted(free[:30], key=lambda name: not names_a_tag(name)):
        if names_a_tag(name) or is_text(raw.frame[name]):
            apart = count_distinct(raw.frame, [*ids, name]) == raw.frame.height
            if apart and count_distinct(raw.frame, [name]) <= 2 * raw.frame.height / units:
                return name
    return None


def plainly_rows(raw: RawTable, roles: Roles) -> bool:
    """Whether the header alone shows a curve in each row."""
    curves = curves_in(raw, roles)
    if not raw.header or not curves or {roles.along, roles.step} & set(raw.frame.columns):
        return False
    if any(name_number(columns[0]) is not None for columns in curves.values()):
        return True
    long = max(map(len, curves.values())) > _LONG_FAMILY
    return long and not any(map(names_an_axis, raw.frame.columns))


def find_layout(raw: RawTable, roles: Roles) -> Layout | None:
    """Rows or stacked, once the id is known if there is one."""
    if roles.layout:
        return roles.layout
    if plainly_rows(raw, roles):
        return "rows"
    ids = [name for name in roles.id if name in raw.frame]
    has_curves = bool(curves_in(raw, roles)) and not {roles.along, roles.step} & {
        *raw.frame.columns
    }
    if not ids:
        return "rows" if has_curves else None
    single_rows = raw.frame.height < 2 * count_distinct(raw.frame, ids)
    if has_curves and not single_rows:
        tag = sensor_column(raw, roles)
        single_rows = tag is not None and (names_a_tag(tag) or not raw.header)
    return "rows" if has_curves and single_rows else "stacked"
