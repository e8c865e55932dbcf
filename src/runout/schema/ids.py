"""Inferring the id columns of units from untyped cells."""

from collections.abc import Sequence

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.roles import Roles
from runout.read.cells.labels import id_text
from runout.read.cells.runs import count_distinct, run_starts
from runout.read.formats.header import cell_kind
from runout.read.names import names_a_tag, names_an_axis, names_an_id
from runout.read.raw import RawTable
from runout.schema.roles import role_columns

_SAMPLE = 60
PATTERN_ROWS = 200_000  # so many first rows show a pattern as well as all rows would


def _sample(column: pl.Series) -> list[str]:
    cells = id_text(column.gather_every(len(column) // _SAMPLE + 1)).drop_nulls()
    return cells.to_list() or id_text(column.drop_nulls().head(_SAMPLE)).drop_nulls().to_list()


def is_text(column: pl.Series) -> bool:
    cells = _sample(column) if column.dtype != pl.Float64 else []
    return sum(cell_kind(cell) == "word" for cell in cells) > len(cells) / 2


def is_dated(column: pl.Series) -> bool:
    cells = _sample(column) if column.dtype != pl.Float64 else []
    return sum(cell_kind(cell) == "time" for cell in cells) > len(cells) / 2


def could_name(column: pl.Series) -> bool:
    """Whether the cells are words or whole numbers, not measurements."""
    cells = _sample(column)
    return bool(cells) and (all(cell.lstrip("-").isdigit() for cell in cells) or is_text(column))


def free_columns(raw: RawTable, roles: Roles) -> list[str]:
    """The columns without a role."""
    taken = set(role_columns(roles))
    return [name for name in raw.frame.columns if name not in taken]


def free_or_group_columns(raw: RawTable, roles: Roles) -> list[str]:
    """The columns without a role, and the group, which may also be part of an id."""
    taken = set(role_columns(roles)) - {roles.group}
    return [name for name in raw.frame.columns if name not in taken]


def named_id(raw: RawTable, roles: Roles, *, or_text: bool = False) -> tuple[str, ...]:
    """A column with a value of its own in each row, and a name that says it is an id."""
    free = free_columns(raw, roles)
    named = [name for name in free if names_an_id(name)]
    for name in named + [name for name in free[:2] if or_text and is_text(raw.frame[name])]:
        column = id_text(raw.frame[name])
        if could_name(column) and not column.has_nulls() and column.n_unique() == len(column):
            return (name,)
    return ()


def shared_id(
    table: RawTable, other: RawTable, roles: Roles, *, is_traces: bool
) -> tuple[str, ...]:
    """The columns that two inputs share, if they tell the table's rows apart."""
    if not (table.header and other.header):
        return ()
    free = free_or_group_columns(table, roles)
    other.spell_as(free)
    ours, theirs = table.frame, other.frame
    shared = [name for name in free if name in theirs and not (is_traces and names_an_axis(name))]
    shared = [n for n in shared if could_name(ours[n]) or (not is_traces and is_dated(ours[n]))]
    labels = [name for name in shared if names_an_id(name) or is_text(ours[name])]
    names = labels if labels and count_distinct(ours, labels) > 0.9 * ours.height else shared
    if not names:
        return ()
    counts = count_distinct(ours, names), count_distinct(theirs, names)
    if counts[0] <= ours.height / 2 and (is_traces or counts[1] < theirs.height):
        return ()
    for name in sorted(names, key=lambda name: not names_an_id(name)) if len(names) > 1 else ():
        if (count_distinct(ours, [name]), count_distinct(theirs, [name])) == counts:
            return (name,)
    return tuple(names)


def distinct_ids(cells: pl.Series) -> pl.Series:
    """A column's distinct values, in lower case and without leading zeros."""
    text = id_text(cells.unique()).str.to_lowercase().str.strip_chars_start("0")
    return text.drop_nulls().unique()


def holds_ids(column: pl.Series, ids: pl.Series) -> bool:
    """Whether a table's column tells most rows apart, and overlaps these ids by over half."""
    held, wanted = distinct_ids(column), distinct_ids(ids)
    common = held.is_in(wanted.implode()).sum()
    return len(held) > len(column) / 2 and common > min(len(held), len(wanted)) / 2


def column_holding(table: RawTable, ids: pl.Series, roles: Roles) -> str | None:
    """The one column of a table that holds these ids."""
    # Small numbers match by chance, so a column of them must also be named as an id.
    frame, ids = table.frame, ids.unique()
    names = [n for n in free_or_group_columns(table, roles) if names_an_id(n) or is_text(frame[n])]
    fits = [name for name in names if holds_ids(frame[name], ids)]
    return fits[0] if len(fits) == 1 else None


def stacked_id(raw: RawTable, roles: Roles, *, may_be_rows: bool) -> tuple[str | None, list[str]]:
    """The id column of stacked rows, judged by its name or its runs, and all candidates."""
    frame = raw.frame
    candidates: dict[str, int] = {}
    free = free_columns(raw, roles)
    for place, name in enumerate(free):
        named = names_an_id(name)
        if names_a_tag(name) or names_an_axis(name) or (place > 30 and not named):
            continue
        if not could_name(frame[name]):
            continue
        if named or is_text(frame[name]):
            count = count_distinct(frame, [name])
            fits = (
                named
                or run_starts(frame, [name]).sum() == count
                or _pairs_with_axis(raw, name, roles)
            )
        else:
            count = int(run_starts(frame, [name]).sum())
            fits = place == 0 and restarts_a_counter(raw, name, free)
        if fits and 1 < count <= frame.height / 2:
            candidates[name] = count
    names = list(candidates)
    if roles.target in frame.columns:
        labelled = frame[[*names, roles.target]].filter(run_starts(frame, [*names, roles.target]))
        labels = id_text(labelled[roles.target]).str.to_lowercase()
        labelled = labelled.with_columns(labels).drop_nulls()
        steady = [
            n
            for n in names
            if count_distinct(labelled, [n, roles.target]) == count_distinct(labelled, [n])
        ]
        # Where nothing else is possible, an unsteady target is refused later, naming the unit.
        names = steady if steady or may_be_rows else names
    # The unit is the finest of them: each of the others has one value within it.
    for name in sorted(names, key=lambda name: (-candidates[name], not names_an_id(name))):
        if len(names) == 1 or count_distinct(frame, names) == candidates[name]:
            return name, names
    return None, names


def _pairs_with_axis(raw: RawTable, name: str, roles: Roles) -> bool:
    """Whether, in shuffled rows, this column and a restarting axis tell the rows apart."""
    axes = [roles.along] if roles.along else list(filter(names_an_axis, raw.frame.columns))
    if not axes or axes[0] not in raw.frame:
        return False
    head = raw.frame.head(PATTERN_ROWS)
    apart = count_distinct(head, [name, axes[0]]) == head.height
    return apart and count_distinct(head, axes[:1]) <= head.height / 2


def restarts_a_counter(raw: RawTable, name: str, free: Sequence[str]) -> bool:
    """Whether another column rises within each run of this one, and starts again at the next."""
    head = raw.frame.head(PATTERN_ROWS)
    starts = run_starts(head, [name])
    if starts.sum() != count_distinct(head, [name]):
        return False
    for other in [other for other in free[:4] if other != name]:
        steps = id_text(head[other]).cast(pl.Float64, strict=False).diff()
        if (steps > 0).fill_null(False).equals(~starts):
            return True
    return False


def unclear_id_error(raw: RawTable, candidates: Sequence[str]) -> InputError:
    what = "It might be" if candidates else "The columns are"
    return InputError(
        f"{raw.name}: it is not clear which rows make one unit. {what} "
        f"{listed(candidates or raw.frame.columns, 12)}. Give --id COLUMN (or several, with "
        "commas), or --layout rows or --layout columns if each row or column is a whole curve.",
        option="id",
    )
