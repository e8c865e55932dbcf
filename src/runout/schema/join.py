"""Joining tables on their ids, or by position."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.read.cells.labels import id_text, respellings
from runout.read.names import find_column, match_names, unused_name
from runout.read.table import Table, TableSchema

# A header cannot hold a line break, so names that start with one are the reader's own.
OWN = "\n"
_ROW = OWN + "row"


def join_tables(
    tables: Sequence[Table],
    ids: Sequence[str] = (),
    *,
    agreeing: Collection[str] = (),
    apart: Collection[str] | None = None,
) -> Table:
    """Join tables to the first, whose rows keep their order and may repeat an id.

    A table joins on the ``ids`` it has, or by position if it has none. Its rows that match
    nothing are appended. A column that two tables hold is merged where they agree and otherwise
    kept twice, the second as ``name (2)``; disagreement in ``agreeing`` is refused. ``apart``
    lists those second names, to repeat an earlier join's outcome whatever the values.
    """
    everything = [name for table in tables for name in table.frame.columns]
    where = " or ".join(table.name for table in tables)
    ids = [find_column(name, everything, where=where, option="--id") for name in ids]
    whole, *others = (_with_text_ids(table, ids) for table in tables)
    for other in others:
        on = [name for name in ids if name in whole.frame and name in other.frame]
        findings = [*whole.findings, *other.findings]
        if on:
            complete = all(name in other.frame for name in ids if name in whole.frame)
            left, right = _align_by_id(whole, other, on, findings, append=complete)
        else:
            left, right = _align_by_position(whole, other, findings)
        types = {**other.form.types, **whole.form.types}
        columns = {column.name: column for column in left}
        for column in right:
            name = column.name
            second = unused_name(name, columns)
            if name in ids and name in columns:
                columns[name] = columns[name].fill_null(column)
            elif name not in columns:
                columns[name] = column
            elif _can_merge(columns[name], column, whole, other, agreeing, apart, second):
                alike = column.dtype == columns[name].dtype
                columns[name] = columns[name].fill_null(column) if alike else columns[name]
            else:
                columns[second], types[second] = column, other.form.types[name]
                message = f"{other.name} has other values of '{name}'; they are named '{second}'."
                findings.append(Finding("repeated_names", message, (second,)))
        invalid = {**other.invalid, **whole.invalid}
        whole = Table(
            whole.name, pl.DataFrame(columns), tuple(findings), invalid, TableSchema(types)
        )
    return whole


def spelled_like(frame: pl.DataFrame, ids: pl.DataFrame) -> pl.DataFrame:
    """Respell ids as in ``ids`` (``007`` as ``7``, ``m1`` as ``M1``), unless two would merge."""
    for known in ids:
        if changes := respellings(frame[known.name], known, one_to_one=True):
            frame = frame.with_columns(frame[known.name].replace(changes))
    return frame


def _with_text_ids(table: Table, ids: Sequence[str]) -> Table:
    found = match_names(ids, table.frame.columns)
    if not found:
        return table
    names = {column: name for name, column in found.items()}
    columns = [id_text(c).alias(names[c.name]) if c.name in names else c for c in table.frame]
    return replace(table, frame=pl.DataFrame(columns))


def _can_merge(
    first: pl.Series,
    second: pl.Series,
    left: Table,
    right: Table,
    agreeing: Collection[str],
    apart: Collection[str] | None,
    second_name: str,
) -> bool:
    if first.name not in agreeing and apart is not None:
        return second_name not in apart
    ours, theirs = (id_text(column).str.to_lowercase() for column in (first, second))
    differ = (ours != theirs).fill_null(False)
    if first.name in agreeing and differ.any():
        row = differ.arg_true()[0]
        raise InputError(
            f"Column '{first.name}' is '{ours[row]}' in row {row + 1:,} of {left.name}, but "
            f"'{theirs[row]}' for the same unit in {right.name}. Keep it in one of them."
        )
    return not differ.any()


def _align_by_position(
    left: Table, right: Table, findings: list[Finding]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if left.frame.height != right.frame.height:
        raise InputError(
            f"{left.name} has {left.frame.height:,} units and {right.name} has "
            f"{right.frame.height:,}, and they share no id. Give both a column that names the "
            "unit, and name it with --id."
        )
    message = f"{left.name} and {right.name} share no id, so they were joined by position."
    findings.append(Finding("joined_by_position", message))
    return left.frame, right.frame


def _align_by_id(
    left: Table, right: Table, on: list[str], findings: list[Finding], *, append: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both frames, with the rows of one id at the same position."""
    ours, theirs = left.frame, right.frame
    for name in on:
        if changes := respellings(theirs[name], ours[name], one_to_one=True):
            theirs = theirs.with_columns(theirs[name].replace(changes))
            old, new = min(changes.items())
            message = f"{right.name}: matched {len(changes):,} ids such as '{old}' to '{new}'."
            findings.append(Finding("id_spellings", message, (name,)))
    theirs = _one_row_per_id(right.name, theirs, on, findings)

    rows = ours.select(on).join(
        theirs.select(on).with_row_index(_ROW), on=on, how="left", maintain_order="left"
    )[_ROW]
    if not rows.count():
        raise InputError(
            f"{left.name} and {right.name} have no {listed(on)} in common: the first has "
            f"{_example_ids(ours, on)}, the second {_example_ids(theirs, on)}. "
            "Check that the files belong together, and --id."
        )
    if rows.has_nulls():
        lacking = ours.filter(rows.is_null())
        message = f"{lacking.height:,} of {ours.height:,} units are not in {right.name}"
        findings.append(
            Finding("unmatched_ids", f"{message}: {_example_ids(lacking, on)}.", (*on,))
        )
    every = pl.int_range(theirs.height, dtype=pl.UInt32, eager=True)
    spare = every.filter(~every.is_in(rows.drop_nulls().implode()))
    if len(spare) and append:
        message = f"{len(spare):,} units of {right.name} are not in {left.name}"
        examples = _example_ids(theirs[spare], on)
        findings.append(Finding("unmatched_ids", f"{message}: {examples}.", (*on,)))
        ours, rows = pl.concat([ours, ours.clear(len(spare))]), pl.concat([rows, spare])
    return ours, theirs.select(pl.all().gather(rows))


def _one_row_per_id(
    name: str, frame: pl.DataFrame, on: list[str], findings: list[Finding]
) -> pl.DataFrame:
    named = frame.drop_nulls(on)
    if named.height < frame.height:
        message = f"{name}: left out {frame.height - named.height:,} rows with no {listed(on)}."
        findings.append(Finding("missing_ids", message, (*on,)))
    if not named.select(on).is_duplicated().any():
        return named
    distinct = named.unique(maintain_order=True)
    clashes = distinct.filter(distinct.select(on).is_duplicated())
    if clashes.height:
        raise InputError(
            f"{name} has differing rows for one {listed(on)}: {_example_ids(clashes, on)}. "
            "Keep a row per unit, add the column that tells them apart to --id, or, "
            "if the rows are samples, give the file as --traces."
        )
    message = f"{name}: merged {named.height - distinct.height:,} rows that repeat others exactly."
    findings.append(Finding("repeated_rows", message, (*on,)))
    return distinct


def _example_ids(frame: pl.DataFrame, on: list[str]) -> str:
    ids = frame.select(on).head(1000).unique(maintain_order=True).head(3).fill_null("")
    return listed(", ".join(row) for row in ids.iter_rows()) or "no rows"
