"""The selection in a study and in a scoring: refusals, findings, and the rows outside it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import ReadOptions
from runout.pipeline.needs import InputTable, input_columns
from runout.pipeline.spec import Spec
from runout.pipeline.status import STATUS
from runout.read.cells.columns import Demand
from runout.read.names import find_column, match_names
from runout.read.table import hints_from, type_columns
from runout.schema.roles import FILE_ID
from runout.schema.selection import OUTSIDE, Selection, Selector
from runout.schema.selection.expressions import equals
from runout.schema.selection.inputs import InputChoice
from runout.schema.selection.selector import MainRows

_PLACE = "\nplace"


@contextmanager
def selecting(spec: Spec) -> Iterator[Selector]:
    """Apply a spec's selection to all that is read in the block; refuse what met no column."""
    options = spec.options().items()
    roles = [name for name, option in options if option.placeholder in ("COL", "COL,...")]
    named = [
        column for role in roles if role != "ignore" for column in _listed(getattr(spec, role))
    ]
    inputs = InputChoice(spec.inputs, getattr(spec, "trust", ()), named)
    selector = Selector.for_training(spec.where, spec.derive, spec.valid, inputs)
    try:
        with selector.active():
            yield selector
    except InputError as error:
        if selector.emptied and "no rows" in str(error):
            raise InputError(
                f"--where leaves no row of {selector.emptied[-1]}. Widen it.", option="where"
            ) from None
        try:  # a misspelt column may be the true cause
            selector.check_columns()
            if inputs.offered:
                inputs.check_matched()
        except InputError as cause:
            raise InputError(f"{error} Also: {cause}", option=cause.option) from None
        raise
    selector.check_applied()
    inputs.check_matched()


def _listed(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()


def selected_values(spec: Spec, column: str, option: str) -> tuple[str, pl.Series]:
    """The first input that has a column, and the column in its selected rows.

    The series has the column's name as the table spells it.
    """
    selector = Selector.for_training(spec.where, spec.derive, spec.valid, InputChoice())
    options, names = spec.read_options, []
    fields = sorted(spec.sources_by_field.items(), key=lambda pair: pair[0] != spec.positional)
    for field, sources in (pair for pair in fields if pair[1]):
        raws = selector.load_for_join(sources, options, hints_from([], named=[column]), True)
        for raw in raws:
            names += raw.frame.columns
            if found := match_names([column], raw.frame.columns):
                selector.select_now(raw, options)
                return field, selector.cells.typed(raw, [found[column]], options).to_series()
    raise AssertionError(find_column(column, names, where="The input", option=option))


def narrowed(spec: Spec, column: str, value: Any) -> Spec:
    """The same study, of the rows in which a column has one of its ``selected_values``."""
    return spec.model_copy(update={"where": (*spec.where, equals(column, value))})


def source_needs(needs: Sequence[InputTable], selection: Selection) -> list[InputTable]:
    """The needs with given columns in place of derived ones. Those of conditions are optional."""
    form, tables = selection.form, list[InputTable]()
    named = selection.spelled(name for each in selection.conditions for name in each.columns)
    elsewhere = {column.name for need in needs[1:] for column in need.columns}
    for need in needs:
        required = selection.sources_of(c.name for c in need.columns if c.required)
        optional = [column.name for column in need.columns]
        optional += [name for name in named if name not in elsewhere and not tables]
        own = {column.name: column for column in need.columns}
        columns = tuple(
            replace(own.get(column.name, column), required=column.required)
            for column in input_columns(form, required, selection.sources_of(optional))
        )
        tables.append(replace(need, columns=columns) if need.columns else need)
    return tables


@contextmanager
def repeating(selection: Selection) -> Iterator[Selector]:
    """Apply a saved selection to all that is read in the block."""
    selector = Selector(selection)
    try:
        with selector.active():
            yield selector
    except InputError as error:
        for name, formula in selection.formulas.items():
            if formula in selector.unapplied() and f"'{name}'" in str(error):
                sources = listed(selection.sources_of([name]))
                raise InputError(f"{error} '{name}' is derived from {sources}.") from None
        raise
    for each in selector.unapplied():
        if each in selection.conditions:
            message = (
                f"The model learned from rows where {each.text}. That cannot be checked without "
                f"{listed(each.columns)}, so it is taken to hold."
            )
            selector.findings.append(Finding("selection_unchecked", message, each.columns))


def invalid_inputs(
    rows: MainRows, needs: Sequence[InputTable], height: int
) -> dict[str, np.ndarray]:
    """By the words of a status, the scores that lack an input because it was not valid."""
    if height != rows.inside.sum():
        return {}
    used = [column.name for need in needs for column in need.columns if column.required]
    return {
        f"{name} {words}": mask[rows.inside]
        for (name, words), mask in rows.invalid.items()
        if match_names([name], used)
    }


def with_outside_rows(
    scores: pl.DataFrame,
    rows: MainRows,
    needs: Sequence[InputTable],
    options: ReadOptions,
    *,
    by_row: bool,
) -> pl.DataFrame:
    """Put back what was not selected, with its id, its time and a status, and nothing else.

    ``by_row`` says that there is a score for each row. Otherwise a unit or machine is outside
    if none of its rows is selected.
    """
    if rows.inside.all():
        return scores
    known = {FILE_ID, *(column.name for need in needs for column in need.columns)}
    keys = _keys(rows, scores.select(takewhile(known.__contains__, scores.columns)), options)
    outside = pl.lit(OUTSIDE).alias(STATUS)
    if not rows.inside.any():
        blanks = (scores[name].clear(scores.height) for name in scores.columns if name not in keys)
        scores = scores.with_columns(blanks).with_columns(outside)
        return scores if by_row else _without_times(scores, keys)
    if by_row and scores.height == rows.inside.sum():
        others = keys.with_row_index(_PLACE) if keys.width else _places(len(rows.inside))
        scores = scores.with_columns(others[_PLACE].filter(rows.inside))
        others = others.filter(~rows.inside)
    elif ids := [column.name for column in keys if column.dtype == pl.String]:
        others = keys[ids].drop_nulls().unique(maintain_order=True).with_row_index(_PLACE)
        scores = scores.join(others, ids, "left", maintain_order="left")
        others = others.join(scores, ids, "anti")
    else:
        return scores
    whole = pl.concat([scores, others.with_columns(outside)], how="diagonal_relaxed")
    return whole.sort(_PLACE, maintain_order=True, nulls_last=True).drop(_PLACE)


def _places(count: int) -> pl.DataFrame:
    return pl.int_range(count, dtype=pl.UInt32, eager=True).to_frame(_PLACE)


def _without_times(scores: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """A row per id, as where other ids are selected."""
    times = [column.name for column in keys if column.dtype != pl.String]
    blanks = (scores[name].clear(scores.height) for name in times)
    return scores.with_columns(blanks).unique(maintain_order=True)


def _keys(rows: MainRows, like: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """The id and the time of every row, typed as they are in the scores."""
    raw = replace(rows.table, findings=[])
    raw.spell_as(like.columns)
    if FILE_ID in like.columns and FILE_ID not in raw.frame.columns:
        raw.add_file_labels(FILE_ID)
    keys = []
    for column in (column for column in like if column.name in raw.frame.columns):
        demand: Demand = "id" if column.dtype == pl.String else "time"
        cells, values = replace(raw, frame=raw.frame[[column.name]]), None
        with suppress(InputError):  # rows that are not scored must not stop the others
            values = type_columns(cells, options, {column.name: demand}, {}).frame.to_series()
        values = column.clear(len(rows.inside)) if values is None else values
        keys.append(values.cast(column.dtype, strict=False))
    return pl.DataFrame(keys)
