"""The one join: tables of the same units by id or position, and lookups by any key."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted, verb
from runout.data.roles import ReadOptions
from runout.read.cells.labels import id_text, label_key, respellings
from runout.read.names import find_column, match_names, unused_name
from runout.read.raw import RawTable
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
    everything = [name for table in tables if ids for name in table.frame.columns]
    where = " or ".join(table.name for table in tables)
    ids = [find_column(name, everything, where=where, option="--id") for name in ids]
    whole, *others = (_with_text_ids(table, ids) for table in tables)
    for other in others:
        on = [name for name in ids if name in whole.frame and name in other.frame]
        findings = [*whole.findings, *other.findings]
        if on:
            complete = all(name in other.frame for name in ids if name in whole.frame)
            is_table = not any(name.startswith(OWN) for name in other.frame.columns)
            says = is_table and apart is None
            left, right = _align_by_id(whole, other, on, findings, append=complete, says=says)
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


def rename_linked(raw: RawTable, ours: Collection[str], options: ReadOptions) -> None:
    """Give a table's keys the names that ``--link`` says they have among ``ours``."""
    for pair in options.linked_names:
        for own, other in (pair, pair[::-1]):
            name = match_names([own], ours).get(own)
            theirs = match_names([other], raw.frame.columns).get(other)
            if name and theirs and name not in raw.frame.columns:
                raw.frame = raw.frame.rename({theirs: name})


def spelled_like(frame: pl.DataFrame, ids: pl.DataFrame) -> pl.DataFrame:
    """Respell ids as in ``ids`` (``007`` as ``7``, ``m1`` as ``M1``), unless two would merge."""
    for known in ids:
        if changes := respellings(frame[known.name], known, one_to_one=True):
            frame = frame.with_columns(frame[known.name].replace(changes))
    return frame


def _with_text_ids(table: Table, ids: Sequence[str]) -> Table:
    if not (found := ids and match_names(ids, table.frame.columns)):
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
            "unit and name it with --id, or name their key with --link.",
            option="id",
        )
    message = f"{left.name} and {right.name} share no id, so they were joined by position."
    findings.append(Finding("joined_by_position", message))
    return left.frame, right.frame


def _align_by_id(
    left: Table, right: Table, on: list[str], findings: list[Finding], *, append: bool, says: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both frames, with the rows of one id at the same position. Two ids never become one."""
    ours, theirs = left.frame, right.frame
    for name in on:
        if changes := respellings(theirs[name], ours[name], one_to_one=True):
            theirs = theirs.with_columns(theirs[name].replace(changes))
            old, new = min(changes.items())
            message = f"{right.name}: matched {counted(len(changes), 'id')} such as '{old}'"
            findings.append(Finding("id_spellings", f"{message} to '{new}'.", (name,)))
    remedy = (
        "Keep a row per unit, add the column that tells them apart to --id, or, "
        "if the rows are samples, give the file as --traces."
    )
    theirs = _one_row_per_key(right.name, theirs, on, findings, remedy)
    rows = _equal_rows(ours[on], theirs[on])
    _require_a_match(right.name, ours[on], theirs[on], rows)
    if says or rows.has_nulls():
        findings.append(_matches(right.name, ours[on], rows, "units"))
    every = pl.int_range(theirs.height, dtype=pl.UInt32, eager=True)
    spare = every.filter(~every.is_in(rows.drop_nulls().implode()))
    if len(spare) and append:
        message = f"{left.name} lacks {counted(len(spare), 'unit')} of {right.name}"
        findings.append(
            Finding("unmatched_ids", f"{message}: {_examples(theirs[spare][on])}.", (*on,))
        )
        ours, rows = pl.concat([ours, ours.clear(len(spare))]), pl.concat([rows, spare])
    return ours, theirs.select(pl.all().gather(rows))


def look_up(
    ours: pl.DataFrame,
    table: Table,
    on: Sequence[str],
    noun: str,
    findings: list[Finding],
    *,
    is_training: bool,
) -> pl.DataFrame:
    """For each of our keys, the table's row that has it in ``on``; blank where there is none.

    Training says how many rows matched, and refuses a table that matches none. Scoring does
    neither, as it may be given a single new unit.
    """
    keyed = table.frame.with_columns(map(id_text, table.frame.select(on)))
    remedy = "Keep one row for each, or name the rest of the key with --link."
    theirs = _one_row_per_key(table.name, keyed, list(on), findings, remedy)
    rows = match_rows(ours, theirs.select(on))
    if is_training:
        _require_a_match(table.name, ours, theirs.select(on), rows)
        spare = theirs.height - rows.drop_nulls().n_unique()
        unused = f" Its other {spare:,} of {theirs.height:,} rows {verb(spare, 'match')} none."
        findings.append(_matches(table.name, ours, rows, noun, unused * bool(spare)))
    elif rows.has_nulls():
        findings.append(_matches(table.name, ours, rows, noun))
    return theirs.select(pl.all().gather(rows))


def match_rows(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.Series:
    """The row of ``theirs``, whose keys are distinct text, that has each of our keys; else null.

    A key that no row has as it is written may match one row by ``loose_keys``.
    """
    ours = pl.DataFrame(c if c.dtype in (pl.String, pl.Categorical) else id_text(c) for c in ours)
    rows = _equal_rows(ours, theirs)
    lost = ours.filter(rows.is_null()).unique().drop_nulls().cast(pl.String)
    if lost.is_empty() or theirs.is_empty():
        return rows
    loose = pl.DataFrame(map(loose_keys, theirs))
    clear = loose.is_unique().arg_true()
    found = clear.gather(
        _equal_rows(pl.DataFrame(loose_keys(id_text(c)) for c in lost), loose[clear])
    )
    return rows.fill_null(found.gather(_equal_rows(ours, lost))) if found.count() else rows


def loose_keys(text: pl.Series) -> pl.Series:
    """Keys without case, spaces or the zeros that pad a number: ``Lot 07`` is ``lot7``."""
    unpadded = label_key(text).str.replace_all(r"(^|[^\d.,])0+(\d)", "${1}${2}")
    return unpadded.str.replace_all(" ", "", literal=True)


def _equal_rows(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.Series:
    known = pl.DataFrame(b.cast(a.dtype).alias(a.name) for a, b in zip(ours, theirs, strict=True))
    return ours.join(known.with_row_index(_ROW), ours.columns, "left", maintain_order="left")[_ROW]


def _one_row_per_key(
    name: str, frame: pl.DataFrame, on: list[str], findings: list[Finding], remedy: str
) -> pl.DataFrame:
    named = frame.drop_nulls(on)
    if named.height < frame.height:
        message = f"{name}: left out {counted(frame.height - named.height, 'row')}"
        findings.append(Finding("missing_ids", f"{message} with no {listed(on)}.", (*on,)))
    if not named.select(on).is_duplicated().any():
        return named
    distinct = named.unique(maintain_order=True)
    clashes = distinct.filter(distinct.select(on).is_duplicated())
    if clashes.height:
        keys = clashes.n_unique(on)
        unlike = (
            n for n in frame.columns if n[0] != OWN and clashes.n_unique(list({*on, n})) > keys
        )
        raise InputError(
            f"{name} has differing rows for one {listed(on)}: {_examples(clashes[on])} "
            f"{'differs' if keys == 1 else 'differ'} in {listed(unlike, 3)}. {remedy}"
        )
    message = f"{name}: merged {counted(named.height - distinct.height, 'exactly repeated row')}."
    findings.append(Finding("repeated_rows", message, (*on,)))
    return distinct


def _require_a_match(name: str, ours: pl.DataFrame, theirs: pl.DataFrame, rows: pl.Series) -> None:
    if not rows.count():
        raise InputError(
            f"No row of {name} matches by {listed(ours.columns)}: the first table has "
            f"{_examples(ours)}, the second {_examples(theirs)}. "
            "Check that the files belong together, and --id or --link.",
            column=ours.columns[0],
            file=name,
        )


def _matches(name: str, ours: pl.DataFrame, rows: pl.Series, noun: str, more: str = "") -> Finding:
    message = f"{name}: matched {rows.count():,} of {len(rows):,} {noun} by {listed(ours.columns)}."
    if not rows.has_nulls():
        return Finding("matched_rows", message + more, (*ours.columns,))
    lacking = ours.filter(rows.is_null()).drop_nulls()
    message += f" It lacks {_examples(lacking)}." if lacking.height else " The rest have none."
    return Finding("unmatched_ids", message + more, (*ours.columns,))


def _examples(keys: pl.DataFrame) -> str:
    first = pl.DataFrame(map(id_text, keys.head(1000).unique(maintain_order=True).head(3)))
    return listed(", ".join(row) for row in first.fill_null("").iter_rows()) or "no rows"
