"""Reading new files the way the training files were read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.roles import ReadOptions, Roles
from runout.data.units import Units
from runout.read.cells.columns import ColumnType
from runout.read.names import match_names, numbered
from runout.read.raw import RawTable, group_alike, stack_alike, stack_tables
from runout.read.shaping import load_shaped
from runout.read.sources.files import Source
from runout.read.table import Table, hints_from, type_columns
from runout.schema.input_schema import (
    InputSchema,
    TraceSchema,
    names_for_width,
    require_columns,
    with_training_options,
    wrong_width,
)
from runout.schema.join import OWN
from runout.schema.related.inputs import assign_related, key_demands
from runout.schema.related.sheets import with_known_sheets
from runout.schema.roles import required_types, role_columns, unit_columns
from runout.schema.selection import current_selector
from runout.schema.tables import as_text
from runout.schema.traces.layouts import curve_columns
from runout.schema.traces.reshape import FILE_TAG, pivot_tags, tag_with_files, unpivot_units
from runout.schema.traces.rows import build_rows
from runout.schema.traces.stacked import StackedTraces, TraceSet
from runout.schema.units.assemble import join_all, make_units, traces_of


def reread_units(
    tables: Sequence[Source],
    traces: Sequence[Source],
    schema: InputSchema,
    options: ReadOptions | None = None,
) -> Units:
    """Read units to score. Whatever ``options`` sets replaces what training was given."""
    if not len(tables) and not len(traces):
        raise InputError("There is nothing to read. Give a table, --traces, or both.")
    return _ScoringReader(schema, options).read(tables, traces)


class _ScoringReader:
    def __init__(self, schema: InputSchema, options: ReadOptions | None) -> None:
        self.schema, self.roles = schema, schema.roles
        self.options = with_training_options(options, schema.options)
        forms = [*schema.tables, *(plan.form for plan in schema.traces)]
        self.types = dict(chain.from_iterable(form.types.items() for form in reversed(forms)))
        twins = [name.rpartition(" (")[0] for name in schema.apart if name in schema.facts]
        self.selector = current_selector()
        named = self.selector.selection.columns
        self.wanted = list(
            dict.fromkeys([*unit_columns(self.roles), *schema.facts, *twins, *named])
        )

    def read(self, tables: Sequence[Source], traces: Sequence[Source]) -> Units:
        schema, roles = self.schema, self.roles
        named = [*role_columns(roles), *self.wanted]
        forms = [*schema.tables, *(link.form for link in schema.links if link.kind != "units")]
        hints = hints_from(forms, named=named)
        hints = replace(hints, blank_rows=not roles.id)
        tables = with_known_sheets(tables, self.options, hints, forms)
        files = self.selector.load_for_join(tables, self.options, hints, bool(len(traces)))
        raws = self._stack_tables(files)
        raws, related, keys = assign_related(raws, schema, self.options, self.wanted)
        typed = [self._read_table(raw, keys) for raw in raws]

        blocks = self._read_traces(traces, named) if len(traces) or schema.traces else []
        whole = related.attach(join_all(typed, blocks, roles, schema.apart))
        whole = self.selector.joined(whole, self.options)
        where = " or ".join(part.name for part in (*typed, *(block.table for block in blocks)))
        require_columns(where, [*roles.id * schema.needs_id, *schema.facts], whole.frame.columns)
        roles = replace(roles, id=tuple(name for name in roles.id if name in whole.frame))
        units = make_units(whole, traces_of(whole, blocks), roles, schema.facts)
        units = replace(units, related=related.inputs(whole.frame))
        self.selector.unmatched = units.related.unmatched
        return units

    def _read_traces(self, traces: Sequence[Source], named: Sequence[str]) -> list[TraceSet]:
        if not self.schema.traces:
            raise InputError("The model was trained without traces. Give the file as a table.")
        hints = hints_from([plan.form for plan in self.schema.traces], named=named)
        files = load_shaped(traces, self.options, replace(hints, compact=True, curves=True))
        return [
            self._read_trace_set(stack_tables(raws), plan)
            for plan, raws in self._assign_files(files)
        ]

    def _stack_tables(self, files: Sequence[RawTable]) -> list[RawTable]:
        raws = stack_alike(files)
        forms = [form.positions for form in self.schema.tables if form.positions]
        for raw in [raw for raw in raws if not raw.header]:
            fits = [
                (form, names) for form in forms if (names := self._names_by_count(raw, form, ()))
            ]
            if not fits:
                raise wrong_width(raw, forms)
            form, raw.frame.columns = min(fits, key=lambda fit: len(fit[0]))
            forms.remove(form)
        return raws

    def _names_by_count(
        self, raw: RawTable, names: Sequence[str], sensors: Sequence[str]
    ) -> list[str] | None:
        """Name the columns of a file without a header, which may lack those not needed."""
        roles = self.roles
        needed = {*roles.id, *self.schema.facts, *sensors, roles.along, roles.step}
        labels = [roles.target, roles.split, roles.group, *roles.ignore]
        spare = [name for name in names if name not in needed]
        omissions = ((), labels[:1], labels[:2], labels, [*labels, roles.time], spare)
        return names_for_width(names, raw.frame.width, omissions)

    def _read_table(self, raw: RawTable, keys: Sequence[str]) -> Table:
        names = [*self.roles.id, *self.wanted, *keys]
        raw.spell_as([*names, *self.types])
        if len(self.schema.tables) + len(self.schema.traces) <= 1:
            return self._type_columns(raw, names, self.types)
        own = [form for form in self.schema.tables if set(self.roles.id) <= set(form.types)]
        if len(own) == len(self.schema.tables) and own:  # else a join by position would follow
            require_columns(raw.name, self.roles.id * self.schema.needs_id, raw.frame.columns)
        # Two tables may hold one name with different types.
        alike = min(
            self.schema.tables,
            key=lambda form: len(form.types.keys() ^ set(raw.frame.columns)),
            default=None,
        )
        return self._type_columns(raw, names, {**self.types, **(alike.types if alike else {})})

    def _type_columns(
        self, raw: RawTable, names: Sequence[str], types: Mapping[str, ColumnType]
    ) -> Table:
        raw.require_rows()
        if not (only := [*filter(set(names).__contains__, raw.frame.columns)]):
            raw.frame = pl.zeros(raw.frame.height, eager=True).to_frame(f"{OWN}rows")
        demands = required_types(self.roles) | key_demands(self.schema.links, self.roles)
        return type_columns(raw, self.options, demands, types, only)

    def _assign_files(self, files: Sequence[RawTable]) -> list[tuple[TraceSchema, list[RawTable]]]:
        """Give each file to the set of traces whose columns it has most of."""
        plans = self.schema.traces
        shares: list[list[RawTable]] = [[] for _ in plans]
        for group in group_alike(files):
            fits = [self._match_score(group[0], plan) for plan in plans]
            # Among equally good sets, files come in the order of training.
            best = max(range(len(plans)), key=lambda place: (fits[place], not shares[place]))
            if plans[best].layout == "columns":
                group = [file for raw in group for file in raw.split()]
            shares[best] += [self._with_training_names(raw, plans[best]) for raw in group]
        for plan, raws in zip(plans, shares, strict=True):
            if plan.sensors and not raws:
                raise InputError(
                    f"The model needs traces of {listed(plan.sensors)}. Give them with --traces."
                )
        return [(plan, raws) for plan, raws in zip(plans, shares, strict=True) if raws]

    def _match_score(self, raw: RawTable, plan: TraceSchema) -> float:
        if not raw.header:
            return -abs(len(plan.form.positions) - raw.frame.width)
        names = [*plan.form.types, *filter(None, (plan.tag, plan.value))]
        found = len(match_names(names, raw.frame.columns))
        return max(found / len(names), 0.5 if plan.layout == "columns" else 0)

    def _with_training_names(self, raw: RawTable, plan: TraceSchema) -> RawTable:
        """Give a file's columns the names that they had in training."""
        roles = self.roles
        if plan.layout == "columns":
            ignore = Roles(along=plan.along, ignore=roles.ignore)
            return unpivot_units(raw, ignore, roles.id[0])
        if not raw.header:
            positions = plan.form.positions
            points = [name for names in plan.curves.values() for name in names]
            names = self._names_by_count(raw, positions, [*plan.sensors, *points])
            if plan.ragged and positions and names != [n for n in positions if n != roles.target]:
                more = numbered(raw.frame.width, len(positions) + 1)
                names = [*positions, *more][: raw.frame.width]
            if names is None:
                raise wrong_width(raw, [positions] if positions else [])
            raw.frame.columns = names
        own = filter(None, (plan.tag, plan.value, plan.id_column))
        raw.spell_as([*roles.id, *own, *plan.form.types, *self.wanted])
        if plan.id_column in raw.frame.columns and roles.id[0] not in raw.frame:
            raw.frame = raw.frame.rename({plan.id_column: roles.id[0]})
        return raw

    def _read_trace_set(self, raw: RawTable, plan: TraceSchema) -> TraceSet:
        raw.require_rows()
        if plan.id_from_files and self.roles.id[0] not in raw.frame:
            raw.add_file_labels(self.roles.id[0])
        ids = [name for name in self.roles.id if name in plan.form.types]
        require_columns(raw.name, ids * self.schema.needs_id, raw.frame.columns)
        roles = replace(self.roles, id=tuple(n for n in ids if n in raw.frame), along=plan.along)
        if plan.tag == FILE_TAG:
            tag_with_files(raw, plan.tags)
        types = {**self.types, **plan.form.types}
        if plan.layout == "rows":
            return self._read_curves_in_rows(raw, plan, roles, types)

        axes = [name for name in (plan.along, plan.day, plan.step) if name]
        require_columns(raw.name, axes, raw.frame.columns)
        if plan.tag and plan.value and {plan.tag, plan.value} <= set(raw.frame.columns):
            pivot_tags(raw, roles, plan.tag, plan.value, plan.tags)
        require_columns(raw.name, list(plan.sensors), raw.frame.columns)
        # A name that was a fact of the table may be a sensor or the axis here.
        own = {*roles.id, *plan.sensors, *axes, *(n for n in plan.form.types)} - {*plan.carried}
        carried = [name for name in self.wanted if name not in own]
        names = [*roles.id, *axes, *plan.sensors, *carried]
        return StackedTraces(self._type_columns(raw, names, types), roles).build(plan, carried)

    def _read_curves_in_rows(
        self, raw: RawTable, plan: TraceSchema, roles: Roles, types: dict[str, ColumnType]
    ) -> TraceSet:
        curves = {
            family: names
            for family, names in plan.curves.items()
            if plan.tag or family in plan.sensors
        }
        if plan.ragged:
            taken = {*role_columns(self.roles), *plan.carried, plan.tag}
            free = [name for name in raw.frame.columns if name not in taken]
            found = curve_columns(free, header=raw.header, least=1)
            curves = {family: found.get(family, names) for family, names in curves.items()}
        points = [name for names in curves.values() for name in names]
        tag = [plan.tag] if plan.tag else []
        require_columns(raw.name, [*tag, *points], raw.frame.columns)
        types = dict.fromkeys(points, ColumnType("number")) | types
        carried = [name for name in self.wanted if name not in points]
        table = as_text(self._type_columns(raw, [*roles.id, *tag, *points, *carried], types))
        return build_rows(table, roles, replace(plan, curves=curves), carried)
