"""Read a plant for training, and decide what each column of its logs and tables is for."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from runout.data.durations import round_duration
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog, Plant
from runout.data.roles import ReadOptions, Roles
from runout.read import id_text
from runout.schema.error_codes import codes_to_expect
from runout.schema.fleet.attributes import learn_attributes
from runout.schema.fleet.clock import all_midnight, known_after_of, known_later, length_on
from runout.schema.fleet.files import (
    FleetFiles,
    SourcesByOption,
    on_grid,
    read_fleet_files,
    short_name,
)
from runout.schema.fleet.log_columns import (
    LogSchema,
    component_column,
    end_column,
    event_columns,
    usable_codes,
)
from runout.schema.fleet.plant import PlantSchema, assemble, corrective_only, with_attributes
from runout.schema.fleet.records import FleetSchema, read_fleet
from runout.schema.selection import current_selector
from runout.schema.work_types import find_work_types

_LOOKS_PER_HORIZON = 4
_FEWEST_MIDNIGHTS = 5
_NO_SENSORS = Finding(
    "no_sensors",
    "There are no sensors, so each machine is looked at regularly from its first entry in any log "
    "to the end of the logs. One that was retired before then counts as running.",
)
_KNOWN_AT_DAYS_END = (
    "The readings have dates without a time of day, so each counts as known at its day's end, "
    "which is its time in the output. If they were really taken at midnight, give --known-after 0."
)


def read_plant(
    sources: SourcesByOption,
    roles: Roles,
    options: ReadOptions,
    *,
    horizon: str,
    lead: str | None,
    known_after: str | None,
    component: str | None,
    corrective: str | None,
    ignore: Sequence[str],
    trust: Collection[str],
) -> tuple[Plant, PlantSchema]:
    """Also return the schema by which ``reread_plant`` reads later inputs alike."""
    base, place, fleet, reading = _read_base(sources, roles, options)
    if fleet.time is None:
        raise InputError(
            "The readings have no column of times to place the failures by. Give --time.",
            option="time",
        )
    step, delay = None, length_on(fleet, known_after, "--known-after")
    if base != "readings" or not fleet.traces.sensors:
        window = length_on(fleet, horizon, "--horizon") - length_on(fleet, lead, "--lead")
        step, delay = round_duration(window / _LOOKS_PER_HORIZON, fleet.is_dated), 0.0
        reading = reading.without([*reading.sensors, *reading.columns])
        sources = {**sources, "events": (*sources["readings"], *sources["events"])}
    files, reading = _without(read_fleet_files(fleet, reading, sources, options), reading, ignore)
    findings: list[Finding] = []
    types = find_work_types(files.failures.columns, corrective, files.failures.name, findings)
    log = corrective_only(files.failures, types)
    if step:
        files = on_grid(files, step)
        findings.append(_NO_SENSORS)
    elif (inferred := known_after_of(fleet, log, known_after)) != known_after:
        delay = length_on(fleet, inferred, "--known-after")
        findings.append(Finding("dates_only", _KNOWN_AT_DAYS_END, (fleet.traces.axis,)))
    files = replace(files, fleet=known_later(files.fleet, delay))

    logged = [
        *files.fleet.columns.columns,
        *(n for log in files.events for n in log.columns.columns),
    ]
    ids, forms = fleet.roles.id, files.forms
    tables = tuple(
        learn_attributes(short_name(source, "attributes"), table, ids, logged, trust, findings)
        for source, table in zip(sources["attributes"], files.attributes, strict=True)
    )
    keys = [table.key[0] for table in tables if table.key != ids]
    joined = [name for table in tables if table.key != ids for name in table.columns]
    whole, _ = with_attributes(files, tables)
    is_timed = fleet.is_dated and not all(
        all_midnight(fleet, times) for times in (files.fleet.traces.along, log.times)
    )

    def by_day(log: FleetLog, consequence: str) -> bool:
        found = is_timed and len(log) >= _FEWEST_MIDNIGHTS and all_midnight(fleet, log.times)
        if found:
            message = f"{log.name} has dates without a time of day, so {consequence}."
            findings.append(Finding("dates_only", message))
        return found

    codes = component_column(log, component, None, findings)
    components = tuple(id_text(log.columns[codes[0]]).drop_nulls().unique().sort()) if codes else ()
    early = by_day(log, "a failure counts from its day's start, and that day as downtime")
    failures = LogSchema("failures", forms["failures"][0], codes, (), end_column(log), early)
    late = "each entry counts as known at its day's end"
    maintenance = None
    if (repairs := files.maintenance) is not None:
        codes, form = component_column(repairs, None, components, findings), forms["maintenance"][0]
        maintenance = LogSchema("maintenance", form, codes, by_day=by_day(repairs, late))
    events = []
    for source, log, form in zip(
        sources["events"], whole.events, forms.get("events", ()), strict=True
    ):
        codes, states = event_columns(log, keys, joined, findings)
        events.append(
            LogSchema(short_name(source, "events"), form, codes, states, None, by_day(log, late))
        )
        if not log.ids.width and len(files.fleet) > 1:
            message = f"{log.name} names no machine, so each of its entries holds for all of them."
            findings.append(Finding("plant_wide_log", message))
    own = whole.fleet.columns.drop(*keys, *joined, strict=False)
    text = pl.DataFrame([column for column in own if column.dtype == pl.String])
    conditions = usable_codes(text, "The readings", findings, is_log=False)
    conditions += [name for name in joined if name in whole.fleet.columns]

    schema = PlantSchema(
        reading.to_dict(),
        base,
        place,
        step,
        delay,
        tuple(conditions),
        failures,
        maintenance,
        tuple(events),
        tables,
        components,
        codes_to_expect(files.fleet.traces, trust),
        types,
    )
    plant = assemble(files, schema, is_training=True)
    return replace(plant, findings=(*plant.findings, *findings)), schema


def _read_base(
    sources: SourcesByOption, roles: Roles, options: ReadOptions
) -> tuple[str, int, Fleet, FleetSchema]:
    """The readings; without any, the first log that names machines, with its option and place."""
    read = partial(read_fleet, roles=roles, options=options, needs_sensors=False)
    if sources["readings"]:
        return "readings", 0, *read(sources["readings"])
    for place, source in enumerate(sources["events"]):
        with suppress(InputError):  # it is read again as a log, which reports what is wrong
            fleet, reading = read([source])
            if fleet.roles.id and fleet.time is not None:
                return "events", place, fleet, reading
    return "failures", 0, *read(sources["failures"][:1])


def _without(
    files: FleetFiles, reading: FleetSchema, ignore: Sequence[str]
) -> tuple[FleetFiles, FleetSchema]:
    """Leave out the ignored columns, wherever they are."""
    fleet = files.fleet
    frames = [fleet.columns, *(log.columns for log in files.logs)]
    frames += [table.frame for table in files.attributes]
    every = [*fleet.traces.sensors, *(name for frame in frames for name in frame.columns)]
    keys = [*fleet.roles.id, fleet.traces.axis]
    every = list(dict.fromkeys([*keys, *every]))
    selector = current_selector()
    gone = selector.ignored(ignore, every, "The input", keys)
    if taken := [name for name in gone if name in keys]:
        raise InputError(f"{listed(taken)} is taken as the id or the time. Give --id and --time.")
    # The failure log and the repairs say what happened, and a table's key joins it.
    tables = [*(log.columns for log in files.events), *(table.frame for table in files.attributes)]
    counts = Counter(name for frame in (fleet.columns, *tables) for name in frame.columns)
    facts = [name for frame in tables for name in frame.columns if name not in keys]
    gone += selector.unused([name for name in facts if counts[name] == 1])

    def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([column for column in frame if column.name not in gone])

    traces = fleet.traces.only(set(fleet.traces.sensors) - set(gone))
    files = replace(
        files.map_logs(lambda log: replace(log, columns=narrowed(log.columns))),
        fleet=replace(fleet, traces=traces, columns=narrowed(fleet.columns)),
        attributes=[replace(table, frame=narrowed(table.frame)) for table in files.attributes],
    )
    return files, reading.without(gone)
