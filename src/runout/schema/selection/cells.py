"""The columns that an option names, typed as in training and without their error codes."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding, GarbledCells
from runout.data.formatting import number
from runout.data.roles import Bounds, ReadOptions
from runout.read.cells.numbers import decimal_mark
from runout.read.names import match_names
from runout.read.raw import RawTable
from runout.read.table import Table, type_columns
from runout.schema.error_codes import codes_in_table, table_without_codes
from runout.schema.selection.expressions import SqlExpression
from runout.schema.selection.inputs import InputChoice
from runout.schema.selection.selection import Selection


class CellReader:
    """In training, it learns each column from the first table that has it."""

    def __init__(self, selection: Selection, inputs: InputChoice | None) -> None:
        self.types, self.codes = dict(selection.types), dict(selection.error_codes)
        self.findings: list[Finding] = []
        self._inputs, self._derived = inputs, selection.formulas

    def typed(self, raw: RawTable, names: Sequence[str], options: ReadOptions) -> pl.DataFrame:
        """A copy of these columns. The table keeps its cells, which its reader types by role."""
        given = [name for name in names if name not in self._derived]
        known = {name: self.types[own] for name, own in match_names(given, self.types).items()}
        table = _typed(raw, given, options, known)
        for name in table.unclear_dates:
            raise InputError(
                f"{raw.name}: the dates in '{name}' can be read in two ways. Give --date-order."
            )
        if self._inputs:
            self.types |= {name: own for name, own in table.form.types.items() if name not in known}
        else:
            self.findings += [each for each in table.findings if isinstance(each, GarbledCells)]
        return pl.DataFrame([(table.frame if name in given else raw.frame)[name] for name in names])

    def readings(
        self, raw: RawTable, expression: SqlExpression, options: ReadOptions
    ) -> pl.DataFrame:
        """The columns of an expression, under the names that it gives them."""
        found = {name: match_names([name], raw.frame.columns)[name] for name in expression.columns}
        frame = self.typed(raw, list(dict.fromkeys(found.values())), options)
        if self._inputs:
            self._learn_codes(raw, frame, options, self._inputs.trust)
        codes = {
            name: self.codes[own] for name, own in match_names(frame.columns, self.codes).items()
        }
        if expression.option == "--where":  # `power = 0` means the zeros, whatever they are
            codes = {name: [code for code in own if code] for name, own in codes.items()}
        noted: list[Finding] = []
        frame = table_without_codes(frame, codes, noted)
        if expression.option == "--derive":
            self.findings += [
                replace(each, message=f"{each.message} So it is in what is derived from it.")
                for each in noted
            ]
        return pl.DataFrame([frame[column].alias(name) for name, column in found.items()])

    def _learn_codes(
        self, raw: RawTable, frame: pl.DataFrame, options: ReadOptions, trust: Sequence[str]
    ) -> None:
        new = [c.name for c in frame if c.dtype == pl.Float64 and c.name not in self._derived]
        if not (new := [name for name in new if not match_names([name], self.codes)]):
            return
        if self._derived and any((frame[name] == 0).any() for name in new):
            # Only the other columns can tell a dropout from a true zero.
            frame = _typed(raw, raw.frame.columns, options, {}).frame
        others = [name for name in frame.columns if name not in new]
        codes = codes_in_table(frame, [*others, *match_names(trust, new).values()])
        self.codes |= {name: codes.get(name, []) for name in new}


def _typed(raw: RawTable, names: Sequence[str], options: ReadOptions, types: dict) -> Table:
    cells = pl.DataFrame([raw.frame[name] for name in names])
    copy = replace(raw, frame=cells, findings=[], decimal=raw.decimal or decimal_mark(raw.frame))
    table = type_columns(copy, options, {}, types)
    return replace(table, frame=table.frame.cast({pl.Categorical: pl.String}))


def outside_range(values: pl.Series, bounds: Bounds) -> pl.Series:
    if values.dtype != pl.Float64 and values.count():
        raise InputError(f"--valid needs numbers, and '{values.name}' holds none.", option="valid")
    low, high = -float("inf") if bounds[0] is None else bounds[0], bounds[1]
    inside = values.cast(pl.Float64).is_between(low, float("inf") if high is None else high)
    return ~inside.fill_null(True)


def range_words(bounds: Bounds) -> str:
    low, high = (None if end is None else number(end, 10) for end in bounds)
    return f"{low} to {high}" if low and high else f"from {low}" if low else f"up to {high}"
