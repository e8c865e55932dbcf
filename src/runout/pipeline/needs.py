"""The tables and columns that a saved model must be given, for the service and workbench."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from runout.read import TableSchema
from runout.read.cells.columns import ColumnType
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import InputSchema
from runout.schema.related.attach import needed_links
from runout.schema.related.keys import pattern_of
from runout.schema.related.link import Link

ColumnKind = Literal["number", "time", "text"]
_KINDS: dict[str, ColumnKind] = {"number": "number", "time": "time"}


@dataclass(frozen=True)
class InputColumn:
    name: str
    kind: ColumnKind
    required: bool = True
    labels: tuple[str, ...] = ()  # of text: those met in training, if they were few


@dataclass(frozen=True)
class InputTable:
    """A table that ``option`` takes. ``name`` tells apart several tables of one option."""

    option: str
    columns: tuple[InputColumn, ...]
    required: bool = True
    name: str = ""
    shape: Literal["units", "series", "log"] = "units"  # only a log may be empty
    independent: bool = False  # no row's score depends on another row

    @cached_property
    def kinds(self) -> dict[str, ColumnKind]:
        return {column.name: column.kind for column in self.columns}


def input_columns(
    form: TableSchema | Mapping[str, Any],
    required: Iterable[str | None],
    optional: Iterable[str | None] = (),
) -> tuple[InputColumn, ...]:
    """Columns with the types that they were read with. One that the form lacks is text."""
    types = (form if isinstance(form, TableSchema) else TableSchema.from_dict(form)).types
    needed = dict.fromkeys(filter(None, required), True)
    needed |= {name: False for name in optional if name and name not in needed}
    return tuple(
        InputColumn(name, _kind(types[name]), is_required, types[name].spellings)
        if name in types
        else InputColumn(name, "text", is_required)
        for name, is_required in needed.items()
    )


def _kind(read_as: ColumnType) -> ColumnKind:
    return "text" if read_as.serial else _KINDS.get(read_as.kind, "text")


def unit_tables(
    saved: Mapping[str, Any], option: str = "table", *, independent: bool = False
) -> list[InputTable]:
    """From a saved ``InputSchema``: one table with a row per unit, and each set of traces."""
    reading = InputSchema.from_dict(saved)
    roles, needs = reading.roles, []
    ids = roles.id * reading.needs_id
    if reading.tables:
        form = TableSchema({n: t for each in reading.tables[::-1] for n, t in each.types.items()})
        facts = [name for name in reading.facts if name in form.types]
        optional = [name for name in (*roles.id, roles.time, roles.group) if name in form.types]
        needed = needed_links(reading.links, reading.facts)
        links = [link for link in reading.links if link.kind != "units"]
        keys = [name for k in sorted(needed) for name in reading.links[k].ours]
        shares = {pattern for link in links for pattern in link.patterns}
        optional += [name for link in links for name in link.ours if name in form.types]
        optional += [name for name in form.types if pattern_of(name) in shares]
        required = [*(name for name in (*ids, *keys) if name in form.types), *facts]
        columns, label = input_columns(form, required, optional), "units" if links else ""
        needs.append(
            InputTable(option, columns, bool(facts or needed), label, "units", independent)
        )
        needs += _related_tables(option, links, [reading.links[k] for k in needed])
    for place, plan in enumerate((plan for plan in reading.traces if plan.sensors), start=1):
        points = [name for names in plan.curves.values() for name in names]
        own = [plan.tag, *points] if points else [plan.along, plan.day, plan.step, *plan.sensors]
        carried = [name for name in plan.carried if name in reading.facts]
        names = [*(name for name in ids if name in plan.form.types), *own, *carried]
        is_free = plan.layout == "columns" or plan.ragged  # their columns differ from file to file
        needs.append(
            InputTable(
                "traces",
                () if is_free else input_columns(plan.form, names),
                name=str(place),
                shape="units" if points else "series",
            )
        )
    return needs


def _related_tables(option: str, links: Sequence[Link], needed: Sequence[Link]) -> list[InputTable]:
    """A table that serves several keys is asked for once."""
    forms = {(link.table, *link.form.types): link for link in links}.values()
    return [
        InputTable(
            option,
            input_columns(link.form, link.form.types),
            required=any(link.form == other.form for other in needed),
            name=link.name,
        )
        for link in forms
    ]


def fleet_table(
    saved: Mapping[str, Any], option: str = "readings", used: Iterable[str | None] = ()
) -> InputTable:
    """From a saved ``FleetSchema``. Besides the sensors, the ``used`` columns must be there."""
    reading = FleetSchema.from_dict(saved)
    required = [*reading.roles.id, reading.roles.time, *reading.sensors, *used]
    return InputTable(
        option, input_columns(reading.form, required, reading.columns), shape="series"
    )


def log_columns(
    readings: Mapping[str, Any], form: Mapping[str, Any], used: Iterable[str | None]
) -> tuple[InputColumn, ...]:
    """The columns of a log: the machine and time as in the readings, then its own."""
    reading = FleetSchema.from_dict(readings)
    keys = input_columns(reading.form, [*reading.roles.id, reading.roles.time])
    return (*keys, *input_columns(form, used))
