"""Reading units for training, and recording the schema by which they were read."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import ReadOptions, Roles
from runout.data.traces import Traces
from runout.data.units import Units
from runout.read.cells.columns import Demand
from runout.read.names import match_names, numbered, tidy, unused_name
from runout.read.raw import RawTable, group_alike, stack_alike, stack_tables
from runout.read.shaping import load_shaped
from runout.read.sources.files import Source
from runout.read.table import Table, hints_from
from runout.schema.ids import column_holding, holds_ids
from runout.schema.input_schema import InputSchema, TraceSchema
from runout.schema.join import OWN
from runout.schema.related.inputs import key_demands, learn_related, require_roles
from runout.schema.related.sheets import with_related_sheets
from runout.schema.roles import (
    inferred_role,
    role_columns,
    text_columns,
    unit_columns,
)
from runout.schema.selection import current_selector
from runout.schema.tables import as_text, type_by_roles
from runout.schema.target import clean_labels
from runout.schema.traces.layouts import CURVE, curves_in, lies_in_columns, sensor_column
from runout.schema.traces.reshape import (
    FILE_TAG,
    ids_span_files,
    pivot_tags,
    tag_and_value,
    tag_with_files,
    unpivot_units,
)
from runout.schema.traces.rows import build_rows, learn_rows
from runout.schema.traces.stacked import StackedTraces, TraceSet
from runout.schema.units.assemble import join_all, make_units, traces_of, without_inputs
from runout.schema.units.link import link_inputs

_FILE = f"{OWN}file"


def read_units(
    tables: Sequence[Source], traces: Sequence[Source], roles: Roles, options: ReadOptions
) -> tuple[Units, InputSchema]:
    """Read tables with a row per unit, traces, or both; also return how they were read."""
    if not len(tables) and not len(traces):
        raise InputError("There is nothing to read. Give a table, --traces, or both.")
    hints = hints_from([], named=role_columns(roles), text=text_columns(roles))
    selector, tables = current_selector(), with_related_sheets(tables, options, hints, roles)
    table_raws = stack_alike(selector.load_for_join(tables, options, hints, bool(len(traces))))
    _number_columns_across(table_raws, roles.id)
    files = load_shaped(traces, options, replace(hints, compact=True, curves=True))
    trace_raws, known, roles = _group_traces(files, roles, table_raws)
    del files
    for raw in (*table_raws, *trace_raws):
        raw.require_rows()

    given_id = bool(roles.id)
    _keep_roles_in_tables(table_raws, trace_raws, roles)
    table_raws, related, roles, ignored_later = learn_related(
        table_raws, trace_raws, roles, options
    )
    roles, plans = link_inputs(table_raws, trace_raws, known, roles)

    files_of = [_file_of_rows(raw) for raw in table_raws[:1] if len(raw.files) > 1]
    keys = key_demands(related.links, roles)
    typed = [_type_table(raw, roles, options, keys, is_joined_later=True) for raw in table_raws]
    blocks: list[TraceSet] = []
    for place, raw in enumerate(trace_raws):
        block, plans[place] = _read_traces(
            raw, plans[place], roles, options, [*typed, *(b.table for b in blocks)]
        )
        blocks.append(block)
    whole = join_all(typed, blocks, roles, None)
    for file in files_of:  # units that only a later table has come last
        file = file.extend_constant(None, whole.frame.height).head(whole.frame.height)
        whole = replace(whole, frame=whole.frame.with_columns(file))
    whole = related.attach(whole)
    require_roles(whole, roles)
    more = selector.ignored(ignored_later, whole.frame.columns, whole.name, unit_columns(roles))
    roles = replace(roles, ignore=(*roles.ignore, *more))
    whole = _checked_target(selector.joined(whole, options, roles.ignore), roles)

    # When a lot arrived must not be taken for when a unit was made.
    added = [name for link in related.links for name in link.adds if name in whole.frame]
    if dates := [n for n in added if whole.frame[n].dtype.is_temporal() and n != roles.time]:
        message = f"Left out {listed(dates)}, dates from other tables. --derive can use them."
        whole = replace(whole, findings=(*whole.findings, Finding("date", message, (*dates,))))
    no_facts = {*role_columns(roles), *whole.unclear_dates, *dates}
    facts = [n for n in whole.frame.columns if n not in no_facts and not n.startswith(OWN)]
    plans, named = _name_sensors(plans, traces_of(whole, blocks), whole.frame.columns)
    along = next((plan.along for plan in plans if plan.along), None)
    roles = replace(roles, along=roles.along or along, layout=plans[0].layout if plans else None)
    held = {name for part in (*typed, *(b.table for b in blocks)) for name in part.frame.columns}
    held.update(added)
    lone = len(typed) + len(plans) == 1 and not any(p.layout != "rows" or p.tag for p in plans)
    schema = InputSchema(
        roles,
        options,
        tuple(facts),
        tuple(table.form for table in typed),
        tuple(plans),
        apart=tuple(name for name in facts if name not in held),
        needs_id=given_id or not lone,
        links=tuple(related.links),
    )
    units = replace(make_units(whole, named, roles, facts), related=related.inputs(whole.frame))
    units = replace(units, file=whole.frame[_FILE].alias("file")) if files_of else units
    if unused := selector.unused(units.input_names, roles.target):
        units, schema = without_inputs(units, unused), schema.without(unused)
    return units, schema


def _file_of_rows(raw: RawTable) -> pl.Series:
    return raw.per_file(raw.file_labels(), _FILE).cast(pl.String)


def _number_columns_across(tables: Sequence[RawTable], ids: Sequence[str]) -> None:
    """Number the columns of tables without a header consecutively, across the tables.

    An id column keeps its name where a later table has the same ids in the same place.
    """
    bare = [raw for raw in tables if not raw.header]
    count = 0
    for raw in bare:
        names = raw.frame.columns
        keys = [name for name in ids if count and name in names and name in bare[0].frame]
        keys = [name for name in keys if holds_ids(bare[0].frame[name], raw.frame[name])]
        fresh = iter(numbered(len(names), count + 1))
        raw.frame.columns = [name if name in keys else next(fresh) for name in names]
        count += len(names) - len(keys)


def _keep_roles_in_tables(
    tables: Sequence[RawTable], traces: Sequence[RawTable], roles: Roles
) -> None:
    """Where neither has a header, ``--target column_1`` means the table's first column."""
    if any(not raw.header for raw in tables):
        own = {*roles.id, roles.along, roles.step}
        for raw in traces:
            if not raw.header:
                names = raw.frame.columns
                raw.frame.columns = [n if n in own else f"trace_{n}" for n in names]


def _group_traces(
    files: Sequence[RawTable], roles: Roles, tables: Sequence[RawTable]
) -> tuple[list[RawTable], list[TraceSchema | None], Roles]:
    """Stack the trace files into sets. Only those with a column per unit have a plan yet."""
    raws: list[RawTable] = []
    columnwise: list[RawTable] = []
    for group in group_alike(files, ragged=len(tables) == 0):
        if lies_in_columns(group, roles, tables):
            columnwise += [file for raw in group for file in raw.split()]
        else:
            raws.append(stack_tables(group))
    plans: list[TraceSchema | None] = [None] * len(raws)
    if not columnwise:
        return raws, plans, roles

    if len(roles.id) > 1:
        raise InputError("With a column per unit, the header is the whole id. Give one --id.")
    headers = pl.Series([name for raw in columnwise for name in raw.frame.columns[1:]])
    holder = column_holding(tables[0], headers, roles) if tables and not roles.id else None
    name = tidy(roles.id[0]) if roles.id else holder or "unit"
    name = match_names([name], tables[0].frame.columns if tables else ()).get(name, name)
    raw = stack_tables([unpivot_units(file, roles, name) for file in columnwise])
    along = next((column for column in raw.frame.columns if column not in (name, CURVE)), None)
    if roles.layout is None:
        raw.findings.append(
            inferred_role(raw.name, "--layout", ["columns"], "a curve in each column")
        )
    ignore = tuple(n for n in roles.ignore if any(n in other.frame for other in (*tables, *raws)))
    roles = replace(roles, id=(name,), along=roles.along or along, ignore=ignore)
    return [*raws, raw], [*plans, TraceSchema("columns")], roles


def _type_table(
    raw: RawTable,
    roles: Roles,
    options: ReadOptions,
    more: dict[str, Demand],
    *,
    is_joined_later: bool = False,
) -> Table:
    positions = () if raw.header else tuple(n for n in raw.frame.columns if not n.startswith(OWN))
    roles = replace(roles, ignore=tuple(name for name in roles.ignore if more.get(name) != "id"))
    table = type_by_roles(raw, roles, options, demands=more, is_joined_later=is_joined_later)
    return replace(table, form=replace(table.form, positions=positions))


def _read_traces(
    raw: RawTable, plan: TraceSchema, roles: Roles, options: ReadOptions, tables: Sequence[Table]
) -> tuple[TraceSet, TraceSchema]:
    ids = [name for name in roles.id if name in raw.frame]
    own = replace(roles, id=tuple(ids))
    if plan.layout == "rows":
        plan = replace(plan, curves=curves_in(raw, own))
        if not plan.curves:
            raise InputError(
                f"{raw.name} has no curves in its rows: their columns must be named by number "
                f"(850, 852, ...) or in families (force_1, force_2, ...), but are "
                f"{listed(raw.frame.columns)}. Rename them, or give another --layout."
            )
        lengths = {rows for _, rows in raw.files}
        side_by_side = len(raw.files) > 1 and tables and lengths == {tables[0].frame.height}
        plan = replace(plan, tag=sensor_column(raw, own))
        if plan.tag is None and (ids_span_files(raw, ids) if ids else side_by_side):
            plan = replace(plan, tag=FILE_TAG, tags=tag_with_files(raw))
        numbers: dict[str, Demand] = {n: "number" for names in plan.curves.values() for n in names}
        table = as_text(
            _type_table(raw, roles, options, numbers | ({plan.tag: "id"} if plan.tag else {}))
        )
        plan = learn_rows(table, own, plan)
        return build_rows(table, own, plan, plan.carried), plan

    positions = () if raw.header else tuple(raw.frame.columns)
    if plan.layout == "columns" and ids_span_files(raw, ids):
        plan = replace(plan, tag=FILE_TAG, value=CURVE, tags=tag_with_files(raw))
    elif plan.layout == "stacked" and (pair := tag_and_value(raw, own)):
        plan = replace(plan, tag=pair[0], value=pair[1])
    if plan.tag and plan.value:
        plan = replace(plan, tags=pivot_tags(raw, own, plan.tag, plan.value, plan.tags))
    stacked = StackedTraces(_type_table(raw, roles, options, {}), own)
    plan = stacked.learn(plan, timed_elsewhere=any(roles.time in t.frame.columns for t in tables))
    if positions:
        added = ids if plan.id_from_files else ()
        positions = tuple(name for name in positions if name not in added)
        plan = replace(plan, form=replace(plan.form, positions=positions))
    return stacked.build(plan, plan.carried), plan


def _checked_target(whole: Table, roles: Roles) -> Table:
    if not roles.target:
        return whole
    if whole.form.types[roles.target].kind in ("time", "unclear date"):
        raise InputError(
            f"{whole.name}: column '{roles.target}' holds dates. "
            f"Give {roles.target_option} a column of classes or numbers."
        )
    target, findings = clean_labels(whole.frame[roles.target])
    frame = whole.frame.with_columns(target)
    return replace(whole, frame=frame, findings=(*whole.findings, *findings))


def _name_sensors(
    plans: Sequence[TraceSchema], traces: Sequence[Traces], columns: Sequence[str]
) -> tuple[list[TraceSchema], tuple[Traces, ...]]:
    """Give every sensor a name that no other sensor and no column has."""
    taken, final = set(columns), []
    for name in (name for entry in traces for name in entry.sensors):
        final.append(unused_name(name, taken))
        taken.add(final[-1])
    remaining = list(zip((name for entry in traces for name in entry.sensors), final, strict=True))

    def claim(name: str) -> str:
        return remaining.pop([old for old, _ in remaining].index(name))[1]

    names = iter(final)
    renamed = tuple(replace(e, sensors=tuple(next(names) for _ in e.sensors)) for e in traces)
    return [replace(p, sensors={name: claim(name) for name in p.sensors}) for p in plans], renamed
