"""Join a fleet's files into a ``Plant``, by the same schema in training and in scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from runout.data.durations import DAY
from runout.data.errors import InputError, listed
from runout.data.fleet import FleetLog, LogEntries, Plant, Timeline, time_as_numbers
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.read import Source, id_text, respellings
from runout.schema.error_codes import Codes, fleet_without_codes
from runout.schema.fleet.attributes import AttributeSchema, join_attributes
from runout.schema.fleet.clock import known_later
from runout.schema.fleet.files import (
    FleetFiles,
    FormsByOption,
    SourcesByOption,
    note_unmatched,
    on_grid,
    read_fleet_files,
    short_name,
)
from runout.schema.fleet.log_columns import LogSchema, require_trained_columns
from runout.schema.fleet.records import FleetSchema, reread_fleet
from runout.schema.input_schema import with_training_options
from runout.schema.work_types import WorkTypes


@saved("failure.input_schema")
@dataclass(frozen=True)
class PlantSchema:
    """How a plant was read, for ``reread_plant``."""

    reading: dict[str, object]
    base: str  # the option whose file gives the names of the id and the time
    place: int  # of that file among those of the option
    step: float | None  # between the moments of a fleet without sensors
    delay: float
    conditions: tuple[str, ...]
    failures: LogSchema
    maintenance: LogSchema | None
    events: tuple[LogSchema, ...]
    attributes: tuple[AttributeSchema, ...]
    components: tuple[str, ...]  # as the failure log spelled them
    error_codes: Codes
    work_types: WorkTypes | None = None  # of the failure log


def reread_plant(sources: SourcesByOption, schema: PlantSchema, options: ReadOptions) -> Plant:
    """Read the inputs of a scoring run. Whatever ``options`` sets replaces that of training."""
    reading = FleetSchema.from_dict(schema.reading)
    options = with_training_options(options, reading.options)
    if schema.base != "readings" and sources["readings"]:
        raise InputError("The model was trained on logs alone. Give them under their options.")
    if schema.base == "readings" and not sources["readings"]:
        raise InputError("There is nothing to score. Name the readings after the model.")
    if schema.step and schema.base == "readings":
        sources = {**sources, "events": (*sources["readings"], *sources["events"])}
    sources, forms = logs_as_in_training(sources, schema)
    first = sources[schema.base]
    first = first if schema.base == "readings" else [first[schema.place]]
    fleet = known_later(reread_fleet(first, reading, options), schema.delay)
    files = read_fleet_files(fleet, reading, sources, options, forms)
    return assemble(on_grid(files, schema.step) if schema.step else files, schema)


def logs_as_in_training(
    sources: SourcesByOption, schema: PlantSchema
) -> tuple[SourcesByOption, FormsByOption]:
    """The logs and tables in the order of training, and by option the forms that they had then."""
    expected: dict[str, Sequence[LogSchema | AttributeSchema]] = {
        "maintenance": [schema.maintenance] if schema.maintenance else [],
        "events": schema.events,
        "attributes": schema.attributes,
    }
    for option, schemas in expected.items():
        names, given = [each.name for each in schemas], sources[option]
        if len(given) != len(names) and not (option == "maintenance" and given and names):
            had = f"with --{option} {listed(names)}" if names else f"without --{option}"
            raise InputError(
                f"The model was trained {had}. Give the same inputs; a log may be empty."
            )
        if option != "maintenance":
            sources = {**sources, option: _in_order(given, names)}
    forms = {option: [each.form for each in schemas] for option, schemas in expected.items()}
    forms["failures"] = [schema.failures.form]
    return sources, forms


def _in_order(sources: Sequence[Source], names: Sequence[str]) -> list[Source]:
    """Files that are named as in training take their places; the others keep their order."""
    free: dict[int, Source] = dict(enumerate(sources))
    places = [
        next((k for k, source in free.items() if short_name(source, "") == name), None)
        if names.count(name) == 1
        else None
        for name in names
    ]
    rest = iter([k for k in free if k not in places])
    return [free[next(rest) if place is None else place] for place in places]


def with_attributes(
    files: FleetFiles, schemas: Sequence[AttributeSchema], *, is_training: bool = True
) -> tuple[FleetFiles, pl.DataFrame]:
    """Add to the logs and the readings what is known of the operators and the like they name.

    Also return the attributes of the machines.
    """
    fleet, events, findings = files.fleet, list(files.events), list(files.fleet.findings)
    machines, join = fleet.ids, partial(join_attributes, is_training=is_training)
    for table, schema in zip(files.attributes, schemas, strict=True):
        findings += table.findings
        if schema.key == fleet.roles.id:
            machines = join(machines, "machines", table, schema, findings)
            continue
        if schema.key[0] in fleet.columns:
            columns = join(fleet.columns, "readings", table, schema, findings)
            fleet = replace(fleet, columns=columns)
        for place, log in enumerate(events):
            if schema.key[0] in log.columns:
                columns = join(log.columns, f"rows of {log.name}", table, schema, findings)
                events[place] = replace(log, columns=columns)
    fleet = replace(fleet, findings=tuple(findings))
    attributes = pl.DataFrame([c for c in machines if c.name not in fleet.roles.id])
    return replace(files, fleet=fleet, events=events), attributes


def assemble(files: FleetFiles, schema: PlantSchema, *, is_training: bool = False) -> Plant:
    """Join everything by machine and time."""
    files, attributes = with_attributes(files, schema.attributes, is_training=is_training)
    fleet = fleet_without_codes(files.fleet, schema.error_codes)
    findings = list(fleet.findings)
    for log in files.logs:
        findings += log.findings
        note_unmatched(log, findings, must_match=is_training)
    count = len(fleet)
    failed = corrective_only(files.failures, schema.work_types)
    failures = _entries(failed, schema.failures, count, schema.components, late=False)
    nothing = Timeline(np.zeros(0), np.zeros(count + 1, np.int64))
    repairs = LogEntries("repairs", nothing, pl.DataFrame(), pl.DataFrame())
    if files.maintenance is not None and schema.maintenance:
        repairs = _entries(files.maintenance, schema.maintenance, count, schema.components)
    pairs = zip(files.events, schema.events, strict=True)
    events = tuple(_entries(log, own, count) for log, own in pairs)
    require_trained_columns("The file of readings", fleet.columns, schema.conditions)
    states = pl.DataFrame([fleet.columns[name] for name in schema.conditions])
    conditions = LogEntries("readings", fleet.readings, pl.DataFrame(), states)

    machines, times = repairs.timeline.machines, repairs.timeline.times
    if (end := schema.failures.end) and end in failed.columns:
        ends = time_as_numbers(failed.columns[end].cast(pl.Datetime("us"), strict=False))
        known = (failed.machines >= 0) & (ends >= failed.times)
        machines, times = np.r_[machines, failed.machines[known]], np.r_[times, ends[known]]
    order = np.lexsort((times, machines))
    restarts = Timeline.of(machines[order], times[order], count)
    noticed = tuple(dict.fromkeys(findings))
    return Plant(fleet, failures, repairs, events, conditions, attributes, restarts, noticed)


def corrective_only(log: FleetLog, types: WorkTypes | None) -> FleetLog:
    """The log without its preventive orders, and without the column that marks them."""
    if not types or not len(log):
        return log
    require_trained_columns(log.name, log.columns, [types.column])
    rows = np.flatnonzero(~types.preventive(log.columns).to_numpy())
    ids, columns = (
        pl.DataFrame([column[rows] for column in table if column.name != types.column])
        for table in (log.ids, log.columns)
    )
    return replace(
        log, ids=ids, machines=log.machines[rows], times=log.times[rows], columns=columns
    )


def _entries(
    log: FleetLog,
    schema: LogSchema,
    count: int,
    spellings: Sequence[str] = (),
    *,
    late: bool = True,
) -> LogEntries:
    machines, rows = log.machines, np.arange(len(log))
    if not log.ids.width:  # it is about the whole plant
        machines, rows = np.repeat(np.arange(count), len(log)), np.tile(rows, count)
    order = np.lexsort((log.times[rows], machines))
    order = order[machines[order] >= 0]
    rows = rows[order]
    names = (*schema.codes, *schema.states)
    if len(log):
        require_trained_columns(log.name, log.columns, names)
    columns = {
        name: log.columns[name].gather(rows) if len(log) else pl.Series(name, [], pl.String)
        for name in names
    }
    codes = [id_text(columns[name]) for name in schema.codes]
    known = pl.Series(spellings, dtype=pl.String)
    codes = [each.replace(respellings(each, known, one_to_one=False)) for each in codes]
    times = log.times[rows] + (DAY if late and schema.by_day else 0)
    return LogEntries(
        schema.name,
        Timeline.of(machines[order], times, count),
        pl.DataFrame(codes),
        pl.DataFrame([columns[name] for name in schema.states]),
    )
