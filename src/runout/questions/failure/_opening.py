"""Reads the training inputs, and decides what each of their columns is for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.durations import is_plain, round_duration, size_of
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog
from runout.pipeline.spec import flag
from runout.questions.failure._attributes import plan_attributes
from runout.questions.failure._columns import (
    LogPlan,
    component_column,
    end_column,
    event_columns,
    usable_codes,
)
from runout.questions.failure._files import Files, known_later, on_grid, read_beside, short_name
from runout.questions.failure._inputs import DAY, InputPlan, Plant, assemble, with_attributes
from runout.questions.failure.spec import FailureSpec
from runout.read import Source, find_column, id_text
from runout.schema.error_codes import codes_in
from runout.schema.fleet import FleetSchema, read_fleet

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


def length_on(fleet: Fleet, length: str | None, option: str) -> float:
    """A length of time as the user wrote it, on the fleet's axis; zero if none was given."""
    if length is None or not size_of(length):
        return 0.0
    in_seconds = fleet.traces.axis_unit == "s"
    if is_plain(length) and in_seconds:
        raise InputError(f"{flag(option)} {length} needs a unit: s, min, h, d or w, as in 24h.")
    if not is_plain(length) and not in_seconds:
        raise InputError(
            f"'{fleet.traces.axis}' is a running number and not a date, so write {flag(option)} as "
            f"a plain number in its units, without the unit of '{length}'."
        )
    return size_of(length)


def open_plant(spec: FailureSpec) -> tuple[Plant, InputPlan]:
    sources = {name: getattr(spec, name) for name in spec.source_fields()}
    base, place, fleet, reading = _read_base(spec)
    if fleet.time is None:
        raise InputError(
            "The readings have no column of times to place the failures by. Give --time."
        )
    delay = length_on(fleet, spec.known_after, "known_after")
    step = None
    if base != "readings" or not fleet.traces.sensors:
        window = length_on(fleet, spec.horizon[0], "horizon") - length_on(fleet, spec.lead, "lead")
        step, delay = round_duration(window / _LOOKS_PER_HORIZON, fleet.is_dated), 0.0
        reading = reading.without([*reading.sensors, *reading.columns])
        sources["events"] = (*sources["readings"], *sources["events"])
    files = read_beside(known_later(fleet, delay), reading, sources, spec.read_options, {})
    files, reading = _without(files, reading, spec.ignore)
    findings: list[Finding] = []
    if step:
        files = on_grid(files, step)
        findings.append(_NO_SENSORS)
    elif spec.known_after is None and may_sum_up_days(files):
        files, delay = replace(files, fleet=known_later(files.fleet, DAY)), DAY
        findings.append(Finding("dates_only", _KNOWN_AT_DAYS_END, (fleet.traces.axis,)))

    logged = [
        n
        for frame in (files.fleet.columns, *(e.columns for e, _ in files.events))
        for n in frame.columns
    ]
    tables = tuple(
        plan_attributes(
            short_name(source, "attributes"), table, fleet.roles.id, logged, spec.trust, findings
        )
        for source, table in zip(spec.attributes, files.attributes, strict=True)
    )
    keys = [plan.key[0] for plan in tables if plan.key != fleet.roles.id]
    joined = [name for plan in tables if plan.key != fleet.roles.id for name in plan.columns]
    whole, _ = with_attributes(files, tables)
    is_timed = fleet.is_dated and not all(
        _all_midnight(fleet, times) for times in (files.fleet.traces.along, files.failures[0].times)
    )

    def by_day(log: FleetLog, consequence: str) -> bool:
        found = is_timed and len(log) >= _FEWEST_MIDNIGHTS and _all_midnight(fleet, log.times)
        if found:
            message = f"{log.name} has dates without a time of day, so {consequence}."
            findings.append(Finding("dates_only", message))
        return found

    log, form = files.failures
    codes = component_column(log, spec.component, None, findings)
    components = tuple(id_text(log.columns[codes[0]]).drop_nulls().unique().sort()) if codes else ()
    early = by_day(log, "a failure counts from its day's start, and that day as downtime")
    failures = LogPlan("failures", form, codes, (), end_column(log), early)
    late = "each entry counts as known at its day's end"
    maintenance = None
    if files.maintenance:
        log, form = files.maintenance
        codes = component_column(log, None, components, findings)
        maintenance = LogPlan("maintenance", form, codes, by_day=by_day(log, late))
    events = []
    for source, (log, form) in zip(sources["events"], whole.events, strict=True):
        codes, states = event_columns(log, keys, joined, findings)
        events.append(
            LogPlan(short_name(source, "events"), form, codes, states, None, by_day(log, late))
        )
        if not log.ids.width and len(files.fleet) > 1:
            message = f"{log.name} names no machine, so each of its entries holds for all of them."
            findings.append(Finding("plant_wide_log", message))
    own = whole.fleet.columns.drop(*keys, *joined, strict=False)
    text = pl.DataFrame([column for column in own if column.dtype == pl.String])
    conditions = usable_codes(text, "The readings", findings, is_log=False)
    conditions += [name for name in joined if name in whole.fleet.columns]

    plan = InputPlan(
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
        codes_in(files.fleet.traces.by_sensor, spec.trust),
    )
    plant = assemble(files, plan, is_training=True)
    return replace(plant, findings=(*plant.findings, *findings)), plan


def _read_base(spec: FailureSpec) -> tuple[str, int, Fleet, FleetSchema]:
    """The readings; without any, the first log that names machines, with its option and place."""

    def read(sources: Sequence[Source]) -> tuple[Fleet, FleetSchema]:
        return read_fleet(sources, spec.roles, spec.read_options, needs_sensors=False)

    if spec.readings:
        return "readings", 0, *read(spec.readings)
    for place, source in enumerate(spec.events):
        with suppress(InputError):  # it is read again as a log, which reports what is wrong
            fleet, reading = read([source])
            if fleet.roles.id and fleet.time is not None:
                return "events", place, fleet, reading
    return "failures", 0, *read(spec.failures[:1])


def _without(
    files: Files, reading: FleetSchema, ignore: tuple[str, ...]
) -> tuple[Files, FleetSchema]:
    """Leave out the ignored columns, wherever they are."""
    fleet = files.fleet
    frames = [
        fleet.columns,
        *(log.columns for log in files.logs),
        *(t.frame for t in files.attributes),
    ]
    every = [*fleet.traces.sensors, *(name for frame in frames for name in frame.columns)]
    keys = [*fleet.roles.id, fleet.traces.axis]
    every = list(dict.fromkeys([*keys, *every]))
    gone = [find_column(name, every, where="The input", option="--ignore") for name in ignore]
    if taken := [name for name in gone if name in keys]:
        raise InputError(f"{listed(taken)} is taken as the id or the time. Give --id and --time.")

    def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([column for column in frame if column.name not in gone])

    traces = fleet.traces.only(set(fleet.traces.sensors) - set(gone))
    files = replace(
        files.with_logs([replace(log, columns=narrowed(log.columns)) for log in files.logs]),
        fleet=replace(fleet, traces=traces, columns=narrowed(fleet.columns)),
        attributes=[replace(table, frame=narrowed(table.frame)) for table in files.attributes],
    )
    return files, reading.without(gone)


def _all_midnight(fleet: Fleet, times: np.ndarray) -> bool:
    stamps = fleet.stamps(times[:: len(times) // 1000 + 1])
    first = fleet.stamps(times[:1000])
    return all((each.dt.truncate("1d") == each).all() for each in (stamps, first))


def may_sum_up_days(files: Files) -> bool:
    """Daily means that counted from their day's start would give that day's failures away."""
    fleet, failures = files.fleet, files.failures[0].times
    if not fleet.is_dated or not _all_midnight(fleet, fleet.traces.along):
        return False
    return not _all_midnight(fleet, failures)
