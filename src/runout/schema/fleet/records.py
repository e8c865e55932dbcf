"""Reading a fleet for training, and reading later files by the same schema."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.roles import ReadOptions, Roles
from runout.data.tags import saved
from runout.read.cells.columns import ColumnType
from runout.read.cells.periods import calendar_columns, join_calendar
from runout.read.names import ROW_NUMBER_NAMES, find_column, names_an_axis
from runout.read.raw import RawTable, stack_alike
from runout.read.sources.files import Source
from runout.read.table import Table, TableSchema, hints_from
from runout.schema.fleet.build import build_fleet, join_in_time
from runout.schema.fleet.roles import files_overlap, holds_times, infer_roles, with_time_of_day
from runout.schema.fleet.scans import join_scans
from runout.schema.input_schema import (
    lists_to_tuples,
    names_for_width,
    require_columns,
    tuples_to_lists,
    with_training_options,
    wrong_width,
)
from runout.schema.roles import (
    FILE_ID,
    inferred_role,
    key_columns,
    resolve_roles,
    role_columns,
    text_columns,
)
from runout.schema.selection import current_selector
from runout.schema.tables import digits_as_numbers, type_by_roles
from runout.schema.traces.reshape import pivot_tags, tag_and_value


@saved("schema.fleet")
@dataclass(frozen=True)
class FleetSchema:
    """How a fleet was read, for ``reread_fleet``. It holds no paths and no data but labels."""

    roles: Roles
    options: ReadOptions
    form: TableSchema
    sensors: tuple[str, ...]  # later files must have these
    columns: tuple[str, ...]  # and may have these
    id_from_files: bool = False
    tag_and_value: tuple[str, ...] = ()  # the two columns of a historian export
    tags: tuple[str, ...] = ()
    scan: float = 0.0  # the longest time between the rows of one reading
    held_tags: tuple[str, ...] = ()  # they keep their value until their next row

    def without(self, columns: Iterable[str]) -> "FleetSchema":
        """The same schema, which neither requires nor returns these sensors and columns."""
        gone = set(columns)
        sensors, kept = (
            tuple(name for name in names if name not in gone)
            for names in (self.sensors, self.columns)
        )
        return replace(self, sensors=sensors, columns=kept)

    def to_dict(self) -> dict[str, Any]:
        parts = {"roles": tuples_to_lists(asdict(self.roles)), "options": asdict(self.options)}
        return {**tuples_to_lists(vars(self)), **parts, "form": self.form.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "FleetSchema":
        parts = {
            "roles": Roles(**lists_to_tuples(data["roles"])),
            "options": ReadOptions(**data["options"]),
        }
        return cls(
            **{**lists_to_tuples(data), **parts, "form": TableSchema.from_dict(data["form"])}
        )


def read_fleet(
    sources: Sequence[Source],
    roles: Roles,
    options: ReadOptions,
    *,
    keep: Sequence[str] = (),
    needs_sensors: bool = True,
) -> tuple[Fleet, FleetSchema]:
    """Read a row per reading of one or many machines; also return how they were read.

    Files with other columns than the first are joined to it by machine and time. ``keep`` names
    columns, such as a status, that are no sensors: like the target, group, split and step they
    are found in ``Fleet.columns``, spelled as in ``keep``.
    """
    hints = hints_from([], named=[*role_columns(roles), *keep], text=text_columns(roles))
    selector = current_selector()
    raws = _stack_readings(selector.load_for_join(sources, options, replace(hints, compact=True)))
    first = raws[0]
    positions = () if first.header else tuple(first.frame.columns)
    from_files = roles.id == (FILE_ID,) and FILE_ID not in first.frame
    for raw in raws if from_files else ():
        raw.add_file_labels(FILE_ID)
    roles = resolve_roles(replace(roles, time=roles.time or roles.along, along=None), raws, raws)
    if roles.time in roles.id:
        raise InputError(f"Column '{roles.time}' is given as both --id and --time. Drop one.")
    for raw in raws:
        raw.spell_as(keep)
    for name in keep:
        find_column(name, [n for raw in raws for n in raw.frame.columns], where=first.name)
    roles = _with_calendar(raws, roles, keep)
    roles = infer_roles(first, roles, keep, id_is_settled=from_files)
    undecided = not roles.id and len(first.files) > 1 and FILE_ID not in first.frame
    if undecided:
        first.add_file_labels(FILE_ID)

    pair: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    scan, held, tables = 0.0, tuple[str, ...](), []
    for raw in raws:
        raw.spell_as(role_columns(roles))
        own = _roles_present(raw, replace(roles, id=(FILE_ID,)) if undecided else roles)
        spare = replace(own, ignore=(*own.ignore, *keep))
        if found := own.time and tag_and_value(raw, spare):
            outcomes = [*filter(None, [roles.target]), *keep]
            length, holds = join_scans(raw, own, found, options, {}, outcomes=outcomes)
            pair, tags = found, (*tags, *pivot_tags(raw, own, *found, held=holds))
            scan, held = scan or length, (*held, *holds)
        tables.append(_type_readings(raw, own, options, {}))
    if undecided:
        tables[0], roles = _infer_id_from_files(tables[0], roles)
        from_files = bool(roles.id)

    table = selector.joined(join_in_time(tables, roles), options, roles.ignore)
    table, sensors, columns = _find_sensors(table, roles, keep)
    unused = selector.unused([*sensors, *columns], roles.target)
    sensors = tuple(name for name in sensors if name not in unused)
    columns = tuple(n for n in columns if n not in unused or n in (*role_columns(roles), *keep))
    if needs_sensors and not sensors:
        raise InputError(
            f"{table.name} has no column of readings: besides the id and the time it has "
            f"{listed(columns) or 'nothing'}. Give a file with a column of numbers per sensor."
        )
    form = TableSchema(table.form.types, positions)
    schema = FleetSchema(roles, options, form, sensors, columns, from_files, pair, tags, scan, held)
    return build_fleet(table, roles, sensors, columns), schema


def reread_fleet(
    sources: Sequence[Source], learned: FleetSchema, options: ReadOptions | None = None
) -> Fleet:
    """Read a fleet to score. Whatever ``options`` sets replaces what training was given."""
    options = with_training_options(options, learned.options)
    roles, types = learned.roles, learned.form.types
    hints = hints_from([learned.form], named=[*role_columns(roles), *learned.tag_and_value])
    selector = current_selector()
    raws = _stack_readings(selector.load_for_join(sources, options, replace(hints, compact=True)))
    keys = key_columns(roles)
    undecided = not roles.id and len(raws[0].files) > 1
    clocks = [n for n, t in types.items() if t.kind in ("clock", "time")]
    wanted = {*keys, *learned.sensors, *learned.columns, *clocks}
    tables: list[Table] = []
    for raw in raws:
        if not raw.header:
            raw.frame.columns = names_by_count(raw, learned)
        raw.spell_as([*keys, *learned.tag_and_value, *types])
        if (learned.id_from_files and FILE_ID not in raw.frame) or (undecided and not tables):
            raw.add_file_labels(FILE_ID)
        calendar = calendar_columns(raw.frame.columns)
        if calendar[-1:] == [roles.time] and types[calendar[-1]].kind == "time":
            join_calendar(raw, calendar)
        if not tables:
            require_columns(raw.name, keys, raw.frame.columns)
        own = _roles_present(raw, replace(roles, id=(FILE_ID,)) if undecided else roles)
        if learned.tags and set(learned.tag_and_value) <= set(raw.frame.columns):
            tag, value = learned.tag_and_value
            if learned.scan or learned.held_tags:
                join_scans(raw, own, (tag, value), options, types, learned.scan, learned.tags)
            pivot_tags(raw, own, tag, value, learned.tags, learned.held_tags)
        extra = [name for name in raw.frame.columns if name not in wanted and name not in own.id]
        tables.append(_type_readings(raw, replace(own, ignore=tuple(extra)), options, types))
    if undecided:
        tables[0], roles = _infer_id_from_files(tables[0], roles)
    table = selector.joined(join_in_time(tables, roles), options)
    require_columns(table.name, learned.sensors, table.frame.columns)
    columns = [name for name in learned.columns if name in table.frame]
    return build_fleet(table, roles, learned.sensors, columns)


def _stack_readings(files: Sequence[RawTable]) -> list[RawTable]:
    if not files:
        raise InputError("There is nothing to read. Give a file of readings.")
    raws = stack_alike(files)
    for raw in raws:
        raw.require_rows()
    return raws


def _with_calendar(raws: Sequence[RawTable], roles: Roles, keep: Sequence[str]) -> Roles:
    """Combine year and month columns into the time, if no other column holds it."""
    first = raws[0]
    taken = {*role_columns(replace(roles, time=None)), *keep}
    free = [name for name in first.frame.columns if name not in taken]
    if not (calendar := calendar_columns(free)) or roles.time not in (None, calendar[-1]):
        return roles
    others = (first.frame[name] for name in free if name not in calendar)
    if not roles.time and any(holds_times(c) or names_an_axis(c.name) for c in others):
        return roles
    joined = [join_calendar(raw, calendar) for raw in raws if {*calendar} <= {*raw.frame.columns}]
    return replace(roles, time=calendar[-1]) if joined[0] else roles


def _roles_present(raw: RawTable, roles: Roles) -> Roles:
    time = roles.time if roles.time in raw.frame.columns else None
    return replace(roles, id=tuple(name for name in roles.id if name in raw.frame), time=time)


def _type_readings(
    raw: RawTable, roles: Roles, options: ReadOptions, types: Mapping[str, ColumnType]
) -> Table:
    table = type_by_roles(raw, roles, options, learned=types, is_joined_later=True)
    return replace(table, frame=with_time_of_day(table, roles.time))


def _infer_id_from_files(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Take each file as a machine, unless the files follow one another in time."""
    frame = table.frame
    if roles.time is None or files_overlap(frame[roles.time], frame[FILE_ID]):
        finding = inferred_role(table.name, "--id", [FILE_ID], "a machine for each file")
        roles = replace(roles, id=(FILE_ID,))
    else:
        message = (
            f"{table.name}: the files follow one another in time, so they were read as one "
            f"machine. Give --id {FILE_ID} if each is a machine or a run of its own."
        )
        finding, frame = Finding("inferred_role", message), frame.drop(FILE_ID)
    return replace(table, frame=frame, findings=(*table.findings, finding)), roles


def _find_sensors(
    table: Table, roles: Roles, keep: Sequence[str]
) -> tuple[Table, tuple[str, ...], tuple[str, ...]]:
    """Return the table, its sensors and its other columns."""
    frame = table.frame
    names = [name for name in frame.columns if name not in (*roles.id, roles.time)]
    free = [name for name in names if name not in (*role_columns(roles), *keep)]
    frame, types = digits_as_numbers(frame, table.form.types, free)
    numbers = [name for name in free if types[name].kind == "number"]
    counters = [name for name in numbers if _is_counter(frame[name])]
    findings = table.findings
    if counters:
        message = f"{table.name}: {listed(counters)} count rows or time, and are no sensors."
        findings += (Finding("unused_columns", message, tuple(counters)),)
    sensors = tuple(name for name in numbers if name not in counters)
    table = replace(table, frame=frame, form=TableSchema(types), findings=findings)
    return table, sensors, tuple(name for name in names if name not in sensors)


def _is_counter(column: pl.Series) -> bool:
    """Whether a column is a second axis, or the row numbers that pandas and R write."""
    steps = column.head(1000).diff().drop_nulls()
    if names_an_axis(column.name):
        return (steps > 0).sum() > 0.9 * len(steps) > 0
    return column.name in ROW_NUMBER_NAMES and len(steps) > 1 and bool((steps == 1).all())


def names_by_count(raw: RawTable, learned: FleetSchema) -> list[str]:
    """Name the columns of a file without a header, which may lack those that are not needed."""
    roles, positions = learned.roles, learned.form.positions
    needed = {*roles.id, roles.time, *learned.sensors, *learned.tag_and_value}
    spare = [name for name in positions if name not in needed]
    omissions = ((), [roles.target], learned.columns, [*learned.columns, *roles.ignore], spare)
    names = names_for_width(positions, raw.frame.width, omissions)
    if names is None:
        raise wrong_width(raw, [positions] if positions else [])
    return names
