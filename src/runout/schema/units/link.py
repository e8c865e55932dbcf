"""Inferring the id that links the inputs, and the layout of each set of traces."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.roles import Roles
from runout.read.cells.labels import id_text
from runout.read.names import names_a_tag, names_an_axis, names_an_id, unused_name
from runout.read.raw import RawTable
from runout.schema.axes import crosses, unit_and_axis
from runout.schema.ids import (
    column_holding,
    free_columns,
    is_text,
    named_id,
    shared_id,
    stacked_id,
    unclear_id_error,
)
from runout.schema.input_schema import TraceSchema
from runout.schema.roles import FILE_ID, inferred_role
from runout.schema.traces.layouts import curves_in, find_layout, plainly_rows

_FEW_SENSORS = 20
_FEW_ROWS = 5


def link_inputs(
    tables: Sequence[RawTable],
    traces: Sequence[RawTable],
    plans: Sequence[TraceSchema | None],
    roles: Roles,
) -> tuple[Roles, list[TraceSchema]]:
    """Infer the id and the layouts, and give the id columns the same names in all inputs."""
    first, *others = [*tables, *traces]
    for other in others if tables and not roles.id else ():
        is_traces = any(other is raw for raw in traces)
        if ids := shared_id(first, other, roles, is_traces=is_traces):
            roles = replace(roles, id=ids)
            first.findings.append(
                inferred_role(first.name, "--id", ids, f"which {other.name} shares")
            )
            break
    linked = []
    for raw, plan in zip(traces, plans, strict=True):
        raw.spell_as(roles.id)
        if plan is None:
            roles, plan = _link_traces(raw, tables[0] if tables else None, roles)
        linked.append(plan)
    if not roles.id and (ids := named_id(first, roles, or_text=not tables)):
        roles = replace(roles, id=ids)
        first.findings.append(inferred_role(first.name, "--id", ids, "which names each row"))
    for raw in tables:
        raw.spell_as(roles.id)
    for raw in others[: max(len(tables) - 1, 0)]:
        _check_join_by_position(first, raw, roles)
    return roles, linked


def _link_traces(raw: RawTable, table: RawTable | None, roles: Roles) -> tuple[Roles, TraceSchema]:
    plan = TraceSchema("stacked")
    own = None
    candidates: list[str] = []
    present = [name for name in roles.id if name in raw.frame]
    if present and len(present) < len(roles.id) and len(raw.files) == 1:
        lacking = [name for name in roles.id if name not in present]
        raw.note("partial_id", f"has no {listed(lacking)}, so it joins on {listed(present)} alone.")
    if not present:
        in_rows = roles.layout == "rows" or (roles.layout is None and plainly_rows(raw, roles))
        has_curves = bool(curves_in(raw, roles))
        may_be_rows = has_curves and not any(map(names_an_axis, raw.frame.columns))
        if in_rows:
            own = _row_id(raw, roles)
        else:
            own, candidates = stacked_id(raw, roles, may_be_rows=may_be_rows)
            is_plain = any(names_an_id(name) or is_text(raw.frame[name]) for name in candidates)
            if not (is_plain or may_be_rows) and (crossing := _id_from_values(raw, roles)):
                own, candidates = crossing, [crossing]
        if not in_rows and _files_are_units(raw, table, roles, own):
            own = unused_name(FILE_ID, raw.frame.columns)
            raw.add_file_labels(own)
            plan = replace(plan, id_from_files=True)
        elif own is None and not candidates and has_curves:
            own = _row_id(raw, roles)
    if own:
        roles, name = _adopt_id(raw, own, table, roles, from_files=plan.id_from_files)
        plan = replace(plan, id_column=None if name == own or plan.id_from_files else own)

    layout = "stacked" if plan.id_from_files else find_layout(raw, roles)
    has_id = any(name in raw.frame for name in roles.id)
    if layout is None or (not has_id and (layout == "stacked" or candidates)):
        raise unclear_id_error(raw, candidates)
    if roles.layout is None and layout == "rows":
        raw.findings.append(inferred_role(raw.name, "--layout", ["rows"], "a curve in each row"))
    return roles, replace(plan, layout=layout)


def _id_from_values(raw: RawTable, roles: Roles) -> str | None:
    """The id of stacked rows in any order, inferred from values where names do not help."""
    frame, free = raw.frame, free_columns(raw, roles)
    if roles.along and roles.along in frame:
        return next((name for name in free[:4] if crosses(frame[name], frame[roles.along])), None)
    pair = unit_and_axis(frame, free)
    return pair[0] if pair else None


def _row_id(raw: RawTable, roles: Roles) -> str | None:
    """The id of curves in rows, where a unit may have a row for each sensor or in each file."""
    one_each = raw.frame.head(raw.files[0][1])
    if tag := next(filter(names_a_tag, raw.frame.columns), None):
        one_each = one_each.filter(one_each[tag].eq_missing(one_each[tag].head(1))).drop(tag)
    ids = named_id(RawTable(raw.name, one_each), roles, or_text=True)
    return ids[0] if ids else None


def _files_are_units(
    raw: RawTable, table: RawTable | None, roles: Roles, column: str | None
) -> bool:
    if len(raw.files) < 2:
        return False
    if roles.id == (FILE_ID,):
        return True
    labels = pl.Series(raw.file_labels())
    if table and column_holding(table, labels, replace(roles, id=())):
        return True
    if table and {rows for _, rows in raw.files} == {table.frame.height}:
        return False  # each file has a row for every unit, so it is a sensor
    if column:  # a lot or a tool may span several files, where a unit does not
        return raw.frame[column].n_unique() < len(labels) / 2 and len(raw.files) > 2
    return raw.header or (raw.frame.width < _FEW_SENSORS and roles.layout != "rows")


def _adopt_id(
    raw: RawTable, own: str, table: RawTable | None, roles: Roles, *, from_files: bool
) -> tuple[Roles, str]:
    """Make the traces' id column the id, under the name that the table has for it."""
    if len(roles.id) > 1:
        raise InputError(
            f"{raw.name} has none of the --id columns {listed(roles.id)}. Add them.", option="id"
        )
    holder = column_holding(table, raw.frame[own], replace(roles, id=())) if table else None
    name = roles.id[0] if roles.id else holder or own
    if table and not roles.id and not holder and (theirs := named_id(table, roles)):
        name = theirs[0]  # the join will show how the two differ
    raw.frame = raw.frame.rename({own: name})
    if from_files:
        raw.findings.append(inferred_role(raw.name, "--id", [name], "from the names of the files"))
    elif name != own:
        raw.findings.append(inferred_role(raw.name, "--id", [name], f"which is '{own}' there"))
    else:
        raw.findings.append(inferred_role(raw.name, "--id", [name], "which marks each unit's rows"))
    return replace(roles, id=(name,)), name


def _check_join_by_position(first: RawTable, other: RawTable, roles: Roles) -> None:
    """Refuse to join by position two tables that both name their units, differently."""
    if any(name in first.frame and name in other.frame for name in roles.id):
        return
    ours, theirs = (
        [name for name in raw.frame.columns if name in roles.id or names_an_id(name)]
        for raw in (first, other)
    )
    leading = first.frame[:, 0], other.frame[:, 0]
    if first.header and other.header and _are_reordered(*leading):
        ours, theirs = ([column.name] for column in leading)
    elif not (named_id(other, roles) or set(theirs) & set(roles.id)):
        return
    if ours and theirs:
        raise InputError(
            f"{first.name} names its units by {listed(ours)} and {other.name} by {listed(theirs)}. "
            "Say which columns mean the same with --link COL=COL.",
            option="link",
        )


def _are_reordered(ours: pl.Series, theirs: pl.Series) -> bool:
    """Whether two columns hold the same ids, but not row for row."""
    ours, theirs = id_text(ours), id_text(theirs)
    is_id = len(ours) == ours.n_unique() > _FEW_ROWS
    return is_id and ours.sort().equals(theirs.sort()) and not ours.equals(theirs)
