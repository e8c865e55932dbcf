"""Typed tables, and the schema by which later files get the same types."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, compress, filterfalse
from typing import Any

import numpy as np
import polars as pl

from runout.data.codes import columns_of_type, only_columns
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.parallel import parallel_map
from runout.data.roles import Bounds, ReadOptions
from runout.data.tags import saved
from runout.read.cells.columns import ColumnReader, ColumnType, Demand
from runout.read.cells.numbers import decimal_mark
from runout.read.cells.runs import run_starts
from runout.read.names import match_names, name_key
from runout.read.raw import RawTable, ReadHints, group_alike, stack_tables
from runout.read.shaping import load_shaped
from runout.read.sources.files import Source

_LONG = 50_000
_CELLS_AT_ONCE = 250_000
_MAX_FINDINGS = 10  # of one kind, for one table
_DEFAULTS = ReadOptions()
_NUMBER = ColumnType("number")


@saved("read.table_types")
@dataclass(frozen=True)
class TableSchema:
    """The types of a table's columns. ``positions`` lists them all where it had no header."""

    types: Mapping[str, ColumnType] = field(default_factory=dict)
    positions: tuple[str, ...] = ()

    @cached_property
    def text_names(self) -> list[str]:
        return [name for name, own in self.types.items() if own.kind == "text"]

    @cached_property
    def has_commas(self) -> bool:
        return any(own.decimal == "comma" for own in self.types.values())

    def to_dict(self) -> dict[str, Any]:
        types = {
            name: {key: list(v) if key == "spellings" else v for key, v in asdict(t).items() if v}
            for name, t in self.types.items()
        }
        return {"types": types, "positions": list(self.positions)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "TableSchema":
        types = {
            name: _NUMBER
            if entry == {"kind": "number"}
            else ColumnType(**{**entry, "spellings": tuple(entry.get("spellings", ()))})
            for name, entry in data["types"].items()
        }
        return cls(types, tuple(data["positions"]))


@dataclass(frozen=True)
class Table:
    """A table whose columns are Float64, String or Datetime. Missing values are null."""

    name: str
    frame: pl.DataFrame
    findings: tuple[Finding, ...] = ()
    invalid: dict[str, int] = field(default_factory=dict)  # cells that were turned to missing
    form: TableSchema = field(default_factory=TableSchema)
    # The specification limits and units of measure that the file states, by column.
    limits: dict[str, Bounds] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    rate: float | None = None  # likewise that of sampling, in Hz

    @property
    def unclear_dates(self) -> tuple[str, ...]:
        """Columns of dates that stayed text because they can be read in two ways."""
        return tuple(name for name, t in self.form.types.items() if t.kind == "unclear date")


def read_table(
    source: Source,
    options: ReadOptions = _DEFAULTS,
    *,
    text_columns: Sequence[str] = (),
    time_columns: Sequence[str] = (),
    learned: TableSchema | None = None,
    blank_rows: bool = False,
) -> Table:
    """Read a path, folder, glob, ``-`` or data frame; the files of one source are stacked.

    ``text_columns`` are read as ids. ``time_columns`` must be times or running numbers: serial
    dates are converted there and ambiguous dates refused. Names that the table lacks are passed
    over. ``learned``, the ``form`` of an earlier table, makes its columns come out alike. With
    ``blank_rows``, a line of empty cells is a row.
    """
    forms = [learned] if learned else []
    hints = hints_from(forms, named=[*text_columns, *time_columns], text=text_columns)
    raw = load_alike(source, options, replace(hints, blank_rows=blank_rows, curves=not hints.names))
    if learned:
        raw.spell_as(list(learned.types))
    demands: dict[str, Demand] = {}
    demands |= dict.fromkeys(match_names(text_columns, raw.frame.columns).values(), "id")
    demands |= dict.fromkeys(match_names(time_columns, raw.frame.columns).values(), "time")
    return type_columns(raw, options, demands, learned.types if learned else {})


def load_alike(source: Source, options: ReadOptions, hints: ReadHints) -> RawTable:
    """The files of one source, stacked. They must have the same columns."""
    first, *others = group_alike(load_shaped([source], options, hints))
    if others:
        raise InputError(
            f"{first[0].name} and {others[0][0].name} have different columns "
            f"({listed(first[0].frame.columns, 4)} against {listed(others[0][0].frame.columns, 4)})"
            ". Give them as separate inputs, or narrow the pattern."
        )
    return stack_tables(first)


def hints_from(
    forms: Sequence[TableSchema], *, named: Collection[str] = (), text: Collection[str] = ()
) -> ReadHints:
    return ReadHints(
        names=_name_keys(tuple(chain(named, *(form.types for form in forms)))),
        text=frozenset(map(name_key, chain(text, *(form.text_names for form in forms)))),
        width=max((len(form.positions) for form in forms), default=0),
        headerless=bool(forms) and all(form.positions for form in forms),
        commas=any(form.has_commas for form in forms),
    )


@lru_cache(16)
def _name_keys(names: tuple[str, ...]) -> frozenset[str]:
    """Cached, as a model asks for the same names with every row that it scores."""
    return frozenset(map(name_key, names))


def type_columns(
    raw: RawTable,
    options: ReadOptions,
    demands: Mapping[str, Demand],
    learned: Mapping[str, ColumnType],
    only: Sequence[str] = (),
) -> Table:
    """Give every column its type, or keep ``only`` these. ``raw`` is emptied, to save memory."""
    types = dict.fromkeys(names := only or raw.frame.columns, _NUMBER)
    ready = _read_already(only_columns(raw.frame, names), demands, learned)
    unread = filterfalse(set(ready.columns).__contains__, names) if ready.width < len(names) else ()
    cells = {name: raw.frame[name] for name in unread}
    # A column that is left out may show the mark.
    decimal = raw.decimal or (decimal_mark(raw.frame) if cells else None)
    readers = {
        name: ColumnReader(
            raw.name, name, options, demands.get(name, "any"), learned.get(name), decimal, raw.files
        )
        for name in cells
    }
    # Work on one Series uses one core, and long columns of text take by far the most.
    slow = [name for name in readers if len(cells[name]) > _LONG and cells[name].dtype == pl.String]
    raw.frame = raw.frame.clear()

    def read(name: str) -> tuple[pl.Series, ColumnType]:
        return _read_column(readers[name], cells.pop(name))

    done = dict(zip(slow, parallel_map(read, slow), strict=True))
    done = {name: done.get(name) or read(name) for name in readers}
    columns = [own.alias(name) for name, (own, _) in done.items()]
    frame = ready
    if columns:
        frame = only_columns(ready.hstack(columns) if ready.width else pl.DataFrame(columns), names)
    types |= {name: own for name, (_, own) in done.items()}
    invalid = {name: reader.invalid for name, reader in readers.items() if reader.invalid}
    findings = [finding for reader in readers.values() for finding in reader.findings]
    form = TableSchema(types, () if raw.header else tuple(types))
    noted = (*raw.findings, *_cap_findings(raw.name, findings))
    limits = {name: own for name, own in raw.limits.items() if name in types}
    units = {name: own for name, own in raw.units.items() if name in types}
    return Table(raw.name, frame, noted, invalid, form, limits, units, raw.rate)


def _read_already(
    frame: pl.DataFrame, demands: Mapping[str, Demand], learned: Mapping[str, ColumnType]
) -> pl.DataFrame:
    """The columns that need no parsing: finite floats, where training had numbers."""
    floats = columns_of_type(frame, pl.Float64)
    names = [n for n in floats if n in learned and learned[n].kind == "number" and n not in demands]
    if (frame := only_columns(frame, names)).is_empty():
        return pl.DataFrame()
    if frame.height == 1 and math.isfinite(sum(filter(None, frame.row(0)))):
        return frame  # far quicker than an array
    parts = frame.iter_slices(_CELLS_AT_ONCE // frame.width + 1)
    lacking = sum((~np.isfinite(part.to_numpy())).sum(axis=0) for part in parts)
    if not np.any(lacking):
        return frame
    return only_columns(frame, [*compress(names, np.equal(lacking, frame.null_count().row(0)))])


def _read_column(reader: ColumnReader, cells: pl.Series) -> tuple[pl.Series, ColumnType]:
    """Categorical cells are read once per distinct value, and stay Categorical if text."""
    if cells.dtype != pl.Categorical:
        return reader.read(cells)
    runs = (
        cells.filter(run_starts(cells.to_frame(), [cells.name])) if reader.demand == "id" else cells
    )
    distinct = runs.unique()
    trial = replace(reader, findings=[])
    text = distinct.cast(pl.String)
    values, form = trial.read(text)
    folded = reader.demand == "id" or text.str.to_lowercase().n_unique() == len(text)
    if trial.findings or not folded:  # counts and row numbers need the real rows
        return reader.read(cells.cast(pl.String))
    if values.dtype == pl.String:
        if values.equals(text):
            return cells, form
        values = values.cast(pl.Categorical)
    codes = (distinct.to_physical() + 1).fill_null(0).to_numpy()
    places = np.zeros(codes.max() + 1, dtype=np.uint32)
    places[codes] = np.arange(len(codes))
    return values.gather(pl.Series(places[(cells.to_physical() + 1).fill_null(0).to_numpy()])), form


def _cap_findings(source: str, findings: list[Finding]) -> list[Finding]:
    """Keep the first few findings of each kind, and sum up the others in one."""
    kept: list[Finding] = []
    for kind in dict.fromkeys(finding.kind for finding in findings):
        alike = [finding for finding in findings if finding.kind == kind]
        kept += alike[:_MAX_FINDINGS]
        if rest := tuple(name for finding in alike[_MAX_FINDINGS:] for name in finding.columns):
            kept.append(Finding(kind, f"{source}: the like was found in {listed(rest)}.", rest))
    return kept
