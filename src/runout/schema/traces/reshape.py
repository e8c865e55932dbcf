"""Turning columns of curves and historian exports into plain stacked traces, still untyped."""

from collections.abc import Sequence

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.formatting import counted
from runout.data.roles import Roles
from runout.read.cells.labels import id_text, spell_as_learned, unify_case
from runout.read.cells.numbers import decimal_mark
from runout.read.cells.runs import count_distinct
from runout.read.names import (
    hints_at_axis,
    match_names,
    names_a_machine,
    names_a_tag,
    names_a_value,
    names_an_axis,
    natural_order,
    tidy,
    unused_name,
)
from runout.read.raw import RawTable
from runout.schema.axes import cell_numbers
from runout.schema.ids import PATTERN_ROWS, free_columns, is_dated, is_text
from runout.schema.join import OWN
from runout.schema.roles import role_columns
from runout.schema.traces.layouts import CURVE

FILE_TAG = OWN + "sensor"
SCAN_TIME = OWN + "scan"  # as a number
_REPEAT, _ROW = OWN + "repeat", OWN + "row"
_MAX_CELLS = 2**28
_MOST_COLUMNS = 8  # of an export with a row per tag and time


def unpivot_units(raw: RawTable, roles: Roles, id_name: str) -> RawTable:
    """Turn a column per unit into a row per sample, dropping blanks at each column's end."""
    frame = raw.frame.drop(match_names(roles.ignore, raw.frame.columns).values())
    first = frame.columns[0]
    along = match_names([roles.along], frame.columns).get(roles.along) if roles.along else None
    if along is None and (names_an_axis(first) or hints_at_axis(first) or is_dated(frame[first])):
        along = first
    pieces = []
    for column in frame.drop(along or []):
        cells = column.cast(pl.String).str.strip_chars()
        filled = (cells != "").fill_null(False).arg_true()
        piece = pl.DataFrame({CURVE: cells}).with_columns(pl.lit(column.name).alias(id_name))
        piece = piece.with_columns(frame[along]) if along else piece
        pieces.append(piece.head(filled[-1] + 1 if len(filled) else 1))
    if not pieces:
        raise InputError(f"{raw.name} has only the axis '{along}'. Add a column per unit.")
    return RawTable(raw.name, pl.concat(pieces), True, raw.findings)


def ids_span_files(raw: RawTable, ids: Sequence[str]) -> bool:
    """Whether the same units come again in each file, so that the files are sensors."""
    if len(raw.files) < 2 or not ids:
        return False
    files = raw.per_file([str(place) for place in range(len(raw.files))], FILE_TAG)
    frame = raw.frame.with_columns(files)
    return count_distinct(frame, [*ids, FILE_TAG]) > 1.5 * count_distinct(frame, ids)


def tag_with_files(raw: RawTable, learned: Sequence[str] = ()) -> tuple[str, ...]:
    """Add a column with each row's sensor: its file's name, or the matching one of training."""
    labels = [tidy(label) for label in raw.file_labels()]
    if learned:
        by_length = sorted(learned, key=len, reverse=True)
        named = [next((s for s in by_length if s.casefold() in x.casefold()), "") for x in labels]
        if not all(named) and len(labels) != len(learned):
            raise InputError(
                f"In training each of the files {listed(learned)} held a sensor, but "
                f"{listed(labels)} are not named so. Give as many files, in the same order."
            )
        labels = named if all(named) else list(learned)
    elif len(set(labels)) < len(labels):  # data frames have no names
        labels = [f"{CURVE}_{place + 1}" for place in range(len(labels))]
    raw.frame = raw.frame.with_columns(raw.per_file(labels, FILE_TAG))
    return tuple(labels)


def tag_columns(raw: RawTable, free: Sequence[str]) -> list[str]:
    """The columns that say which quantity each row holds: by their name, or by its values."""
    values = list(filter(names_a_value, free))
    if (named := list(filter(names_a_tag, free))) or len(values) != 1 or len(free) > _MOST_COLUMNS:
        return named
    head = raw.frame.head(PATTERN_ROWS)
    numbers = cell_numbers(head[values[0]])
    words = [n for n in free if n not in values and not names_a_machine(n) and is_text(head[n])]
    found = [name for name in words if _parts_quantities(head[name], numbers)]
    # Units of measure part them too, but into fewer.
    return [max(found, key=lambda name: head[name].n_unique())] if found else []


def _parts_quantities(labels: pl.Series, numbers: pl.Series) -> bool:
    """Whether the numbers have a scale of their own for each label, as machines' would not."""
    value = pl.col("value")
    groups = (
        pl.DataFrame({"label": labels, "value": numbers})
        .drop_nulls()
        .group_by("label")
        .agg(level=value.median().abs(), spread=value.std(), rows=pl.len())
        .filter(pl.col("rows") > 2)
    )
    low, high = pl.col("level").min(), pl.col("level").max()
    differ = (high > 3 * low) & (high - low > 10 * pl.col("spread").median())
    return bool(groups.select(differ).item())


def tag_and_value(raw: RawTable, roles: Roles) -> tuple[str, str] | None:
    """Find the tag column and the value column of a historian export."""
    frame = raw.frame
    free = [n for n in free_columns(raw, roles) if not names_an_axis(n)]
    tags, values = tag_columns(raw, free), list(filter(names_a_value, free))
    rest = [name for name in free if name not in tags + values]
    if len(rest) <= 3 and not (tags and values):
        rest = [name for name in rest if not is_dated(frame[name])]
        words = [name for name in rest if is_text(frame[name])]
        values = values or [name for name in rest if name not in words]
        axis = _axis(raw, roles) if words and len(values) == 1 and not tags else None
        # Without a telling name, only stamps that repeat tell a tag from a recipe step.
        if axis and count_distinct(frame, [*roles.id, axis]) <= frame.height / 1.5:
            tags = [n for n in words if count_distinct(frame, [*roles.id, axis, n]) == frame.height]
    if len(tags) != 1 or len(values) != 1:
        return None
    several = count_distinct(frame, [*roles.id, tags[0]]) > count_distinct(frame, roles.id)
    return (tags[0], values[0]) if several else None


def _axis(raw: RawTable, roles: Roles) -> str | None:
    names = raw.frame.columns
    dated = (name for name in names if is_dated(raw.frame[name]))
    given = [name for name in (roles.along, roles.time) if name in names]
    found = [*given, *filter(names_an_axis, names), *dated]

    def varies(name: str, frame: pl.DataFrame) -> bool:
        return count_distinct(frame, [*roles.id, name]) > count_distinct(frame, roles.id)

    # The first rows nearly always show it, and counting all stamps takes seconds.
    return next((n for n in found if varies(n, raw.frame.head(1000)) or varies(n, raw.frame)), None)


def _is_bookkeeping(frame: pl.DataFrame, name: str, axis: str | None) -> bool:
    """Whether a column beside tags and values is a constant flag, or the time again as a number."""
    if is_text(frame[name]) or is_dated(frame[name]):
        return False
    is_second_clock = names_an_axis(name) and axis is not None and is_dated(frame[axis])
    return is_second_clock or frame[name].n_unique() == 1


def tag_names(column: pl.Series, learned: Sequence[str]) -> pl.Series:
    """Sensor names as they would be spelled in a header."""
    cells = column.cast(pl.String) if column.dtype == pl.Categorical else id_text(column)
    names = cells.replace({cell: tidy(cell) or None for cell in cells.unique().drop_nulls()})
    return spell_as_learned(names, learned, one_to_one=False) if learned else unify_case(names)[0]


def name_tags(raw: RawTable, tag: str, learned: Sequence[str]) -> None:
    """Spell the tags as columns, and leave out the rows that are of none."""
    raw.decimal = raw.decimal or decimal_mark(raw.frame)  # a column that is left out may show it
    frame = raw.frame.with_columns(tag_names(raw.frame[tag], learned).alias(tag))
    if blank := frame[tag].null_count():
        raw.note("missing_tags", f"left out {counted(blank, 'row')} with no '{tag}'.", [tag])
        frame = frame.drop_nulls(tag)
    if own := sorted(n for n in frame[tag].unique() if n.startswith("$") and n.endswith("$")):
        raw.note("skipped_rows", f"left out the logger's own entries {listed(own)}.", [tag])
        frame = frame.filter(~pl.col(tag).is_in(own))
    raw.frame = frame


def pivot_tags(
    raw: RawTable,
    roles: Roles,
    tag: str,
    value: str,
    learned: Sequence[str] = (),
    held: Sequence[str] = (),
) -> tuple[str, ...]:
    """Give each tag a column, and list them. ``learned`` tags get one even if no row has them.

    After ``join_scans``, a tag that is ``held`` keeps its value until its next row.
    """
    if SCAN_TIME not in raw.frame:
        name_tags(raw, tag, learned)
    frame, filled = raw.frame, []
    axis = roles.along if roles.along in frame.columns else _axis(raw, roles)
    keys = [*roles.id, *([axis] if axis else []), *[SCAN_TIME] * (SCAN_TIME in frame)]
    others = [name for name in frame.columns if name not in (*keys, tag, value)]
    if not learned:
        kept, stamps = role_columns(roles), count_distinct(frame, keys)
        per_tag = [
            n for n in others if n not in kept and count_distinct(frame, [*keys, n]) > stamps
        ]
        if per_tag:
            raw.note("unused_columns", f"left out {listed(per_tag)}, which vary by tag.", per_tag)
        others = [name for name in others if name not in per_tag]
        if spare := [n for n in others if n not in kept and _is_bookkeeping(frame, n, axis)]:
            raw.note("unused_columns", f"left out {listed(spare)}, which are no readings.", spare)
        others = [name for name in others if name not in spare]

    frame = frame.with_columns(pl.int_range(pl.len()).over(*keys, tag).alias(_REPEAT))
    keys.append(_REPEAT)
    wide = frame.group_by(keys, maintain_order=True).agg(pl.col(others).drop_nulls().first())
    parts = {key[0]: part for key, part in frame[[*keys, tag, value]].group_by(tag)}
    names = list(learned) or sorted(parts, key=natural_order)
    if wide.height * len(names) > max(_MAX_CELLS, 4 * frame.height):
        raise InputError(
            f"{raw.name}: {len(names):,} tags with time stamps of their own are too many for one "
            "axis. Export them at a common interval, or as a file per tag."
        )
    if absent := [name for name in names if name not in parts]:
        raw.note("missing_sensors", f"no readings of {listed(absent)}.", absent)
    for name in names:
        part = parts.get(name, frame.clear())[[*keys, value]]
        own = part.drop(value).with_row_index(_ROW)
        rows = wide[keys].join(own, on=keys, how="left", nulls_equal=True, maintain_order="left")
        if name in held and SCAN_TIME in keys and (blanks := rows[_ROW].null_count()):
            latest = pl.col(_ROW).forward_fill()
            rows = rows.select(latest.over(roles.id or pl.lit(0), order_by=[SCAN_TIME, _REPEAT]))
            filled += [name] * (rows[_ROW].null_count() < blanks)
        cells = part[value].gather(rows[_ROW])
        wide = wide.with_columns(cells.alias(unused_name(name, wide.columns)))
    if filled:
        raw.note("held_tags", f"{listed(filled)} keep their value until their next row.", filled)
    raw.frame, raw.files = wide.drop(_REPEAT, SCAN_TIME, strict=False), [(raw.name, wide.height)]
    return tuple(names)
