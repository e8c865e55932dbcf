"""The tables and columns that a saved model must be given, for faces that describe them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from runout.read import TableSchema
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import InputSchema

Kind = Literal["number", "time", "text"]
_KINDS: dict[str, Kind] = {"number": "number", "time": "time"}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    required: bool = True
    labels: tuple[str, ...] = ()  # of text: those met in training, if they were few


@dataclass(frozen=True)
class Need:
    """One table. ``option`` is the input that takes it; ``name`` tells apart several of those."""

    option: str
    columns: tuple[Column, ...]
    required: bool = True
    name: str = ""
    shape: Literal["units", "series", "log"] = "units"  # only a log may be empty
    independent: bool = False  # no row's score depends on another row

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}


def columns_of(
    form: TableSchema | Mapping[str, Any],
    required: Iterable[str | None],
    optional: Iterable[str | None] = (),
) -> tuple[Column, ...]:
    """Columns with the types that they were read with. One that the form lacks is text."""
    types = (form if isinstance(form, TableSchema) else TableSchema.from_dict(form)).types
    needed = dict.fromkeys(filter(None, required), True)
    needed |= {name: False for name in optional if name and name not in needed}
    return tuple(
        Column(name, _KINDS.get(types[name].kind, "text"), is_required, types[name].spellings)
        if name in types
        else Column(name, "text", is_required)
        for name, is_required in needed.items()
    )


def needs_of_units(
    saved: Mapping[str, Any], option: str = "table", *, independent: bool = False
) -> list[Need]:
    """From a saved ``InputSchema``: one table with a row per unit, and each set of traces."""
    reading = InputSchema.from_dict(saved)
    roles, needs = reading.roles, []
    ids = roles.id * reading.needs_id
    if reading.tables:
        form = TableSchema({n: t for each in reading.tables[::-1] for n, t in each.types.items()})
        facts = [name for name in reading.facts if name in form.types]
        optional = [name for name in (*roles.id, roles.time, roles.group) if name in form.types]
        columns = columns_of(form, [*(n for n in ids if n in form.types), *facts], optional)
        needs.append(Need(option, columns, required=bool(facts), independent=independent))
    for place, plan in enumerate((plan for plan in reading.traces if plan.sensors), start=1):
        points = [name for names in plan.curves.values() for name in names]
        own = [plan.tag, *points] if points else [plan.along, plan.day, plan.step, *plan.sensors]
        carried = [name for name in plan.carried if name in reading.facts]
        names = [*(name for name in ids if name in plan.form.types), *own, *carried]
        is_free = plan.layout == "columns" or plan.ragged  # their columns differ from file to file
        needs.append(
            Need(
                "traces",
                () if is_free else columns_of(plan.form, names),
                name=str(place),
                shape="units" if points else "series",
            )
        )
    return needs


def need_of_fleet(
    saved: Mapping[str, Any], option: str = "readings", used: Iterable[str | None] = ()
) -> Need:
    """From a saved ``FleetSchema``. Besides the sensors, the ``used`` columns must be there."""
    reading = FleetSchema.from_dict(saved)
    required = [*reading.roles.id, reading.roles.time, *reading.sensors, *used]
    return Need(option, columns_of(reading.form, required, reading.columns), shape="series")


def columns_of_log(
    readings: Mapping[str, Any], form: Mapping[str, Any], used: Iterable[str | None]
) -> tuple[Column, ...]:
    """The columns of a log: the machine and time as in the readings, then its own."""
    reading = FleetSchema.from_dict(readings)
    keys = columns_of(reading.form, [*reading.roles.id, reading.roles.time])
    return (*keys, *columns_of(form, used))
