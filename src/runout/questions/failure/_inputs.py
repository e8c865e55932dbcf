"""From the inputs to a fleet's records: learning how in training, and repeating it in scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog, FleetRecords, LogEntries, Timeline, time_as_numbers
from runout.data.tags import saved
from runout.pipeline.needs import InputTable, fleet_table, input_columns, log_columns
from runout.pipeline.spec import Inputs, flag
from runout.questions.failure._attributes import AttributePlan, described
from runout.questions.failure._columns import LogPlan, require_columns
from runout.questions.failure._files import (
    Files,
    known_later,
    on_grid,
    read_beside,
    short_name,
    unmatched,
)
from runout.read import Source, id_text, respellings
from runout.schema.error_codes import Codes, traces_without_codes
from runout.schema.fleet import FleetSchema, reread_fleet
from runout.schema.input_schema import with_training_options

DAY = 86_400.0


@saved("failure.input_schema")
@dataclass(frozen=True)
class InputPlan:
    reading: dict[str, object]
    base: str  # the option whose file gives the names of the id and the time
    place: int  # of that file among those of the option
    step: float | None  # between the moments of a fleet without sensors
    delay: float
    conditions: tuple[str, ...]
    failures: LogPlan
    maintenance: LogPlan | None
    events: tuple[LogPlan, ...]
    attributes: tuple[AttributePlan, ...]
    components: tuple[str, ...]  # as the failure log spelled them
    error_codes: Codes

    @property
    def needs(self) -> list[InputTable]:
        def log(option: str, plan: LogPlan, *, required: bool = True) -> InputTable:
            used = [name for name in (*plan.codes, *plan.states) if name in plan.form["types"]]
            columns = log_columns(self.reading, plan.form, used)
            return InputTable(option, columns, required, plan.name, "log")

        return [
            *([] if self.step else [fleet_table(self.reading, used=self.conditions)]),
            log("failures", self.failures, required=self.base == "failures"),
            *([log("maintenance", self.maintenance)] if self.maintenance else []),
            *(log("events", plan) for plan in self.events),
            *(
                InputTable(
                    "attributes",
                    input_columns(plan.form, [*plan.key, *plan.columns]),
                    True,
                    plan.name,
                )
                for plan in self.attributes
            ),
        ]


@dataclass(frozen=True)
class Plant:
    fleet: Fleet
    records: FleetRecords
    restarts: Timeline  # repairs, and the ends of failures where the log has them
    findings: tuple[Finding, ...]


def reopen(inputs: Inputs, plan: InputPlan) -> Plant:
    """Read the inputs of a scoring run."""
    reading = FleetSchema.from_dict(plan.reading)
    options, sources = with_training_options(inputs.options, reading.options), dict(inputs)
    if plan.base != "readings" and sources["readings"]:
        raise InputError("The model was trained on logs alone. Give them under their options.")
    if plan.base == "readings" and not sources["readings"]:
        raise InputError("There is nothing to score. Name the readings after the model.")
    if plan.step and plan.base == "readings":
        sources["events"] = (*sources["readings"], *sources["events"])
    sources, forms = logs_as_in_training(sources, plan)
    first = sources[plan.base]
    first = first if plan.base == "readings" else [first[plan.place]]
    fleet = known_later(reread_fleet(first, reading, inputs.options), plan.delay)
    files = read_beside(fleet, reading, sources, options, forms)
    return assemble(on_grid(files, plan.step) if plan.step else files, plan, is_training=False)


def logs_as_in_training(
    sources: dict[str, Any], plan: InputPlan
) -> tuple[dict[str, Any], dict[str, list[dict[str, Any]]]]:
    """The logs and tables in the order of training, and by option the forms that they had then."""
    expected: dict[str, Sequence[LogPlan | AttributePlan]] = {
        "maintenance": [plan.maintenance] if plan.maintenance else [],
        "events": plan.events,
        "attributes": plan.attributes,
    }
    for field, plans in expected.items():
        names, given = [each.name for each in plans], sources[field]
        if len(given) != len(names) and not (field == "maintenance" and given and names):
            had = f"with {flag(field)} {listed(names)}" if names else f"without {flag(field)}"
            raise InputError(
                f"The model was trained {had}. Give the same inputs; a log may be empty."
            )
        sources[field] = given if field == "maintenance" else _in_order(given, names)
    forms = {field: [each.form for each in plans] for field, plans in expected.items()}
    forms["failures"] = [plan.failures.form]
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


def with_attributes(files: Files, plans: Sequence[AttributePlan]) -> tuple[Files, pl.DataFrame]:
    """Add to the logs and the readings what is known of the operators and the like they name.

    Also return the attributes of the machines.
    """
    fleet, events, findings = files.fleet, list(files.events), list(files.fleet.findings)
    machines = fleet.ids
    for table, plan in zip(files.attributes, plans, strict=True):
        findings += table.findings
        if plan.key == fleet.roles.id:
            machines = described(machines, "the readings", table, plan, findings)
            continue
        if plan.key[0] in fleet.columns:
            columns = described(fleet.columns, "the readings", table, plan, findings)
            fleet = replace(fleet, columns=columns)
        for place, (log, form) in enumerate(events):
            if plan.key[0] in log.columns:
                columns = described(log.columns, log.name, table, plan, findings)
                events[place] = replace(log, columns=columns), form
    fleet = replace(fleet, findings=tuple(findings))
    attributes = pl.DataFrame([c for c in machines if c.name not in fleet.roles.id])
    return replace(files, fleet=fleet, events=events), attributes


def assemble(files: Files, plan: InputPlan, *, is_training: bool) -> Plant:
    """Join everything by machine and time."""
    files, attributes = with_attributes(files, plan.attributes)
    fleet, findings = files.fleet, list(files.fleet.findings)
    if plan.error_codes:
        traces = traces_without_codes(fleet.traces, plan.error_codes, findings)
        fleet = replace(fleet, traces=traces)
    for log in files.logs:
        findings += log.findings
        unmatched(log, findings, must_match=is_training)
    count = len(fleet)
    failed = files.failures[0]
    failures = _entries(failed, plan.failures, count, plan.components, late=False)
    nothing = Timeline(np.zeros(0), np.zeros(count + 1, np.int64))
    repairs = LogEntries("repairs", nothing, pl.DataFrame(), pl.DataFrame())
    if files.maintenance and plan.maintenance:
        repairs = _entries(files.maintenance[0], plan.maintenance, count, plan.components)
    pairs = zip(files.events, plan.events, strict=True)
    events = tuple(_entries(log, own, count) for (log, _), own in pairs)
    require_columns("The file of readings", fleet.columns, plan.conditions)
    readings = Timeline(fleet.traces.along, fleet.traces.offsets)
    states = pl.DataFrame([fleet.columns[name] for name in plan.conditions])
    conditions = LogEntries("readings", readings, pl.DataFrame(), states)

    machines, times = repairs.timeline.machines, repairs.timeline.times
    if (end := plan.failures.end) and end in failed.columns:
        ends = time_as_numbers(failed.columns[end].cast(pl.Datetime("us"), strict=False))
        known = (failed.machines >= 0) & (ends >= failed.times)
        machines, times = np.r_[machines, failed.machines[known]], np.r_[times, ends[known]]
    order = np.lexsort((times, machines))
    return Plant(
        fleet,
        FleetRecords(fleet.traces, failures, repairs, events, conditions, attributes),
        Timeline.of(machines[order], times[order], count),
        tuple(dict.fromkeys(findings)),
    )


def _entries(
    log: FleetLog, plan: LogPlan, count: int, spellings: Sequence[str] = (), *, late: bool = True
) -> LogEntries:
    machines, rows = log.machines, np.arange(len(log))
    if not log.ids.width:  # it is about the whole plant
        machines, rows = np.repeat(np.arange(count), len(log)), np.tile(rows, count)
    order = np.lexsort((log.times[rows], machines))
    order = order[machines[order] >= 0]
    rows = rows[order]
    names = (*plan.codes, *plan.states)
    if len(log):
        require_columns(log.name, log.columns, names)
    columns = {
        name: log.columns[name].gather(rows) if len(log) else pl.Series(name, [], pl.String)
        for name in names
    }
    codes = [id_text(columns[name]) for name in plan.codes]
    known = pl.Series(spellings, dtype=pl.String)
    codes = [each.replace(respellings(each, known, one_to_one=False)) for each in codes]
    times = log.times[rows] + (DAY if late and plan.by_day else 0)
    return LogEntries(
        plan.name,
        Timeline.of(machines[order], times, count),
        pl.DataFrame(codes),
        pl.DataFrame([columns[name] for name in plan.states]),
    )
