"""Applies a ``Selection`` to each table that is read, in one study or one scoring."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, cast

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, distinct_numbers
from runout.data.roles import ReadOptions
from runout.read.cells.columns import ColumnType
from runout.read.load import load_all
from runout.read.names import find_column, find_columns, match_names
from runout.read.raw import RawTable, ReadHints, group_alike, stack_alike, stack_tables
from runout.read.shaping import SHAPER
from runout.read.sources.files import Source
from runout.read.table import Table, TableSchema
from runout.schema.join import OWN
from runout.schema.selection.cells import CellReader, outside_range, range_words
from runout.schema.selection.expressions import QUOTING, SqlExpression, conditions_in
from runout.schema.selection.inputs import InputChoice
from runout.schema.selection.selection import Selection

OUTSIDE = "outside the selection"  # a status
_VALUES_SHOWN = 8


@dataclass
class MainRows:
    """The rows of the first table that was read, before any was left out."""

    table: RawTable
    inside: np.ndarray  # a mask
    invalid: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)  # by column, fault


class Selector:
    """With ``inputs`` it is training, and learns the types and error codes of its columns."""

    def __init__(
        self, selection: Selection, inputs: InputChoice | None = None, *, logs_only: bool = False
    ) -> None:
        self._logs_only = logs_only  # no table is the main one
        self.selection, self.inputs, self.cells = selection, inputs, CellReader(selection, inputs)
        self.main: MainRows | None = None
        self.findings: list[Finding] = []
        self.narrowed: set[str] = set()  # the tables that have lost rows
        self.emptied: list[str] = []  # or all of them, as a log may
        self.unmatched: Mapping[str, np.ndarray] = {}  # by their status, the units a join missed
        self._applied: set[SqlExpression | str] = set()  # with the names of the valid ranges
        self._waiting: set[SqlExpression] = set()  # for a join
        self._tables: dict[str, list[str]] = {}

    @classmethod
    def for_training(
        cls, where: Iterable[str], derive: Iterable[str], valid: Iterable[str], inputs: InputChoice
    ) -> Self:
        conditions = tuple(part for text in where for part in conditions_in(text))
        return cls(Selection(conditions, tuple(derive), tuple(valid)), inputs)

    @contextmanager
    def active(self) -> Iterator[Self]:
        """Select from every table that is loaded inside the block."""
        token = SHAPER.set(self)
        try:
            yield self
        finally:
            SHAPER.reset(token)

    def __call__(self, raws: list[RawTable], options: ReadOptions) -> list[RawTable]:
        """Shape tables that stand alone."""
        if not self.selection:
            return raws
        shaped: list[RawTable] = []
        for group in group_alike(raws):
            is_named = any(self.columns_in(raw.frame.columns) for raw in group)
            shaped += [stack_tables(group)] if is_named else group
        for raw in shaped:
            self._shape_columns(raw, options)
            self._select_rows(raw, options)
        return shaped

    def load_for_join(
        self,
        sources: Sequence[Source],
        options: ReadOptions,
        hints: ReadHints,
        others: bool = False,
    ) -> list[RawTable]:
        """Load tables that keep their rows until ``joined``, unless there is only one."""
        return self.before_join(load_all(sources, options, hints), options, others)

    def before_join(
        self, raws: list[RawTable], options: ReadOptions, others: bool = False
    ) -> list[RawTable]:
        """Shape the columns of such tables. ``others`` says that more inputs will join them."""
        if not self.selection:
            return raws
        raws = stack_alike(raws)
        for raw in raws:
            if not raw.header:  # its columns get their names later
                continue
            self._shape_columns(raw, options)
            if len(raws) == 1 and not others:
                self._select_rows(raw, options)
            else:
                self._waiting |= {each for each in self.selection.conditions if _holds(raw, each)}
        return raws

    def joined(self, table: Table, options: ReadOptions, ignore: Collection[str] = ()) -> Table:
        """Apply what had to wait for the join, and drop the ``ignore`` columns kept for that."""
        if not self.selection:
            return table
        raw, types = RawTable(table.name, table.frame), dict(table.form.types)
        self._shape_columns(raw, options, again=True)
        self._waiting.clear()
        self._select_rows(raw, options, again=True)
        kinds = {pl.Float64: ColumnType("number"), pl.String: ColumnType("text")}
        for column in raw.frame:
            if column.name not in table.frame.columns:
                types[column.name] = kinds.get(type(column.dtype), ColumnType("time"))
        frame = raw.frame.drop(ignore, strict=False)
        return replace(table, frame=frame, form=replace(table.form, types=types))

    def select_now(self, raw: RawTable, options: ReadOptions) -> None:
        """Select from a table that was loaded for a join, and is not joined after all."""
        if self.selection:
            self._shape_columns(raw, options, again=True)
            self._waiting.clear()
            self._select_rows(raw, options)

    def columns_in(self, names: Iterable[str]) -> set[str]:
        """Those of these columns that must be kept until ``joined``."""
        return set(match_names(self.selection.columns, names).values()) if self.selection else set()

    def _shape_columns(self, raw: RawTable, options: ReadOptions, *, again: bool = False) -> None:
        """Blank the invalid values and add the derived columns."""
        is_main = self.main is None and not self._logs_only
        if is_main:
            self.main = MainRows(raw, np.ones(raw.frame.height, bool))
        self._blank_invalid(raw, options, self.selection.ranges, is_main, again)
        for name, formula in self.selection.formulas.items():
            if not _holds(raw, formula) or (again and formula in self._applied):
                continue
            if taken := match_names([name], raw.frame.columns):
                if self.inputs and formula not in self._applied:
                    raise InputError(
                        f"{raw.name} has a column '{name}'. --derive needs a new name.",
                        option="derive",
                    )
                raw.frame = raw.frame.drop(taken[name])
            values = formula.column(self.cells.readings(raw, formula, options))
            raw.frame = raw.frame.with_columns(values.alias(name))
            self._applied.add(formula)
            own = match_names(self.selection.ranges, [name])
            self._blank_invalid(raw, options, own, is_main, False)
        self._tables.setdefault(raw.name, []).extend(raw.frame.columns)
        if is_main and self.main:
            self.main.table = replace(raw)

    def _blank_invalid(
        self, raw: RawTable, options: ReadOptions, names: Iterable[str], is_main: bool, again: bool
    ) -> None:
        for name, column in match_names(names, raw.frame.columns).items():
            if again and name in self._applied:
                continue
            self._applied.add(name)
            bounds = self.selection.ranges[name]
            is_invalid = outside_range(self.cells.typed(raw, [column], options)[column], bounds)
            if count := int(is_invalid.sum()):
                cells = raw.frame[column]
                raw.frame = raw.frame.with_columns(cells.zip_with(~is_invalid, cells.clear(1)))
                words = f"is outside its valid range ({range_words(bounds)})"
                message = f"{raw.name}: '{column}' {words} in {counted(count, 'row')}"
                self._note("outside_valid_range", f"{message}: taken as missing.", [column])
                if is_main and self.main:
                    self.main.invalid[column, words] = is_invalid.to_numpy()

    def _select_rows(self, raw: RawTable, options: ReadOptions, *, again: bool = False) -> None:
        own = [c for c in self.selection.conditions if c not in self._waiting and _holds(raw, c)]
        if not own:
            return
        columns = [self.cells.readings(raw, each, options) for each in own]
        masks = [each.mask(frame) for each, frame in zip(own, columns, strict=True)]
        inside = np.logical_and.reduce([mask.to_numpy() for mask in masks])
        is_new, text = not self._applied.issuperset(own), " and ".join(each.text for each in own)
        self._applied.update(own)
        if self.inputs and is_new and len(inside) and not inside.any():
            held = dict.fromkeys(_describe(column) for frame in columns for column in frame)
            raise InputError(
                f"--where leaves no row of {raw.name}: [{text}]. {' '.join(held)}", option="where"
            )
        if not inside.all() or (is_new and self.inputs):
            count = f"{int(inside.sum()):,} of {counted(len(inside), 'row')}"
            names = [name for frame in columns for name in frame.columns]
            self._note("selection", f"{raw.name}: selected {count}, where {text}.", names)
        if self.main and (again or self.main.table.frame is raw.frame):
            inside = self.keep(inside, raw if again else None)
        if not inside.all():
            self.narrowed.add(raw.name)
            self.emptied += [raw.name] * (not inside.any())
            ends = np.r_[0, np.cumsum(inside)][np.cumsum([0, *(rows for _, rows in raw.files)])]
            files = zip(raw.files, np.diff(ends).tolist(), strict=True)
            raw.files = [(name, rows) for (name, _), rows in files if rows] or [(raw.name, 0)]
            raw.frame = raw.frame.filter(inside)

    def keep(self, inside: np.ndarray, joined: RawTable | None = None) -> np.ndarray:
        """Record which of the main table's remaining rows are selected; return those to read.

        Where none is selected all are read, since only a scoring shows what columns scores have.
        """
        assert self.main is not None
        main = self.main
        if not main.inside.any():
            return np.ones(len(inside), bool)
        if joined and main.inside.all():
            invalid = main.invalid if len(inside) == len(main.inside) else {}
            self.main = MainRows(replace(joined), inside, invalid)
        elif len(inside) == main.inside.sum():
            main.inside = main.inside.copy()
            main.inside[main.inside] = inside
        return inside if inside.any() else ~inside

    def _note(self, kind: str, message: str, columns: Iterable[str]) -> None:
        if (finding := Finding(kind, message, tuple(dict.fromkeys(columns)))) not in self.findings:
            self.findings.append(finding)

    @property
    def noticed(self) -> list[Finding]:
        return list(dict.fromkeys([*self.findings, *self.cells.findings]))

    def unapplied(self) -> list[SqlExpression]:
        """The expressions whose columns no table had."""
        expressions = (*self.selection.formulas.values(), *self.selection.conditions)
        return [each for each in expressions if each not in self._applied]

    def check_columns(self) -> None:
        """Refuse an option that names a column which no table so far has."""
        columns = list(dict.fromkeys(name for own in self._tables.values() for name in own))
        columns = [name for name in columns if not name.startswith(OWN)]
        find = partial(find_column, columns=columns, where=" or ".join(self._tables))
        for each in self.unapplied() if columns else ():
            for name in each.columns:
                try:
                    find(name, option=str(each))
                except InputError as error:
                    raise InputError(f"{error} {QUOTING}", option=error.option) from None
        for name in self.selection.ranges if columns else ():
            find(name, option="--valid")

    def check_applied(self) -> None:
        """Refuse an option that found no table to apply to."""
        self.check_columns()
        if self.selection and not self._tables:
            raise InputError("--where, --derive and --valid apply to tables, and none was read.")
        for each in self.unapplied():
            raise InputError(
                f"{each} needs {listed(each.columns)} in one table, with one value for each row "
                "that the question learns from. Select these rows in the file."
            )

    def learned(self) -> Selection:
        """What scoring repeats. A score must not depend on whether the outcome is known yet."""
        whole = self._with_cells()
        targets = self.inputs.targets if self.inputs else ()
        outcomes = {name for target in targets for name in (target, *whole.relatives_of(target))}
        outcomes -= set(self.inputs.trust if self.inputs else ())
        kept = (c.text for c in whole.conditions if outcomes.isdisjoint(whole.spelled(c.columns)))
        return replace(whole, where=tuple(kept))

    def ignored(
        self,
        patterns: Sequence[str],
        columns: Sequence[str],
        where: str,
        spared: Iterable[str] = (),
    ) -> list[str]:
        """The columns of ``--ignore``. No wildcard takes one that is named for another use."""
        named = [*spared, *((*self.inputs.patterns, *self.inputs.named) if self.inputs else ())]
        kept = {*match_names(named, columns).values()} - {*match_names(patterns, columns).values()}
        found = find_columns(patterns, columns, where=where, option="--ignore")
        return [name for name in found if name not in kept]

    def unused(self, names: Sequence[str], target: str | None = None) -> list[str]:
        """Those of these candidate inputs that ``--inputs`` leaves out, or that tell the target."""
        if self.inputs is None:
            return []
        return self.inputs.unused(names, target, self._with_cells(), self.findings)

    def _with_cells(self) -> Selection:
        form = TableSchema(self.cells.types).to_dict()
        return replace(self.selection, form=form, error_codes=self.cells.codes)


def current_selector() -> Selector:
    """The active selector; outside a study or a scoring, one that changes nothing."""
    return cast("Selector | None", SHAPER.get()) or Selector(Selection())


def _holds(raw: RawTable, expression: SqlExpression) -> bool:
    return all(match_names([name], raw.frame.columns) for name in expression.columns)


def _describe(column: pl.Series) -> str:
    values = column.drop_nulls().unique().sort()
    if values.is_empty():
        return f"'{column.name}' is blank."
    if column.dtype == pl.String:
        return f"'{column.name}' holds {listed(values, _VALUES_SHOWN)}."
    ends = [values[0], values[-1]]
    low, high = distinct_numbers(ends) if column.dtype == pl.Float64 else ends
    return f"'{column.name}' runs from {low} to {high}."
