"""Specification limits from a table: a row per measured column, or a row per limit."""

from collections.abc import Sequence

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import Bounds, ReadOptions
from runout.read import Source, id_text, match_names
from runout.read.formats.row_labels import role_of
from runout.read.formats.settings import note_limits
from runout.read.load import load_all
from runout.read.names import numbered, tidy
from runout.read.raw import RawTable, ReadHints
from runout.schema.selection import current_selector

_LIMITS = ("low", "high", "nominal", "tolerance")


def read_limits(
    sources: Sequence[Source], columns: Sequence[str], options: ReadOptions, noted: list[Finding]
) -> dict[str, Bounds]:
    """The limits of those of these columns that the tables name."""
    limits: dict[str, Bounds] = {}
    for raw in load_all(sources, options, ReadHints()):
        stated = raw.limits or _stated_limits(raw, columns, options)
        found = match_names(stated, columns)
        if not found:
            raise InputError(
                f"{raw.name} gives no limits for any of {listed(columns)}. Write a row per "
                "measurement under the headings column, lower and upper, each lower limit under "
                "its upper one."
            )
        if others := [name for name in stated if name not in found]:
            message = f"{raw.name} has limits for {listed(others)}, which the data lacks."
            noted.append(Finding("unused_limits", message))
        limits |= {column: stated[name] for name, column in found.items()}
    return limits


def _stated_limits(
    raw: RawTable, columns: Sequence[str], options: ReadOptions
) -> dict[str, Bounds]:
    headings = [name for name in raw.frame.columns if _names_a_limit(name)]
    if headings:  # it may have rows for several products, which --where tells apart
        (raw,) = current_selector()([raw], options)
    cells = pl.DataFrame([id_text(column) for column in raw.frame]).fill_null("")
    if headings and len(headings) < cells.width:
        cells = _as_columns(raw.name, cells, headings, columns)
    table = RawTable(raw.name, cells)
    note_limits(table, [list(row) for row in cells.rows()])
    if table.findings:
        raise InputError(table.findings[0].message)
    unread = [name for name in match_names(cells.columns, columns) if name not in table.limits]
    if wrong := [name for name in unread if headings and (cells[name] != "").sum() > 1]:
        raise InputError(
            f"{raw.name}: the limits of {listed(wrong)} cannot be read. Write numbers, each lower "
            "limit under its upper one."
        )
    return table.limits


def _names_a_limit(heading: str) -> bool:
    return (role_of(heading) or role_of(heading, doubtful=True)) in _LIMITS


def _as_columns(
    source: str, cells: pl.DataFrame, headings: list[str], columns: Sequence[str]
) -> pl.DataFrame:
    """Turn a row per measurement into a column per measurement, behind one of the headings."""
    names = max(cells.drop(headings), key=lambda own: len(match_names(own, columns)))
    rows = cells.select(names.name, *headings).filter(names != "").unique(maintain_order=True)
    if repeated := rows[names.name].filter(rows[names.name].is_duplicated()).to_list():
        raise InputError(
            f"{source} gives '{repeated[0]}' different limits. Choose among them with --where, "
            "on a column that it shares with the data."
        )
    turned = {tidy(name): ends for name, *ends in rows.rows()}
    return pl.DataFrame({numbered(1, 0)[0]: headings, **turned})
