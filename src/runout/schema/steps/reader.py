"""Reading the series for the first time: which columns are what, and on which steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import counted
from runout.data.roles import ReadOptions, Roles
from runout.read import find_column
from runout.schema.error_codes import codes_to_expect, fleet_without_codes
from runout.schema.fleet import read_fleet
from runout.schema.status import Evidence
from runout.schema.steps.grid import WEEK, TimeGrid, learn_time_grid
from runout.schema.steps.history import SeriesHistory
from runout.schema.steps.notes import SeriesNotes
from runout.schema.steps.series_schema import (
    FutureInputs,
    KnownInput,
    SeriesSchema,
    column_of,
    read_future,
    time_of,
)

MOST_HORIZON, MOST_FORECASTS = 10_000, 10_000_000
MOST_LABELS, MOST_INPUTS, MOST_WATCHED = 30, 200, 100
_WHERE = "The table of series"


@dataclass(frozen=True)
class SeriesOptions:
    """The options of these names. Empty ones are inferred."""

    horizon: str
    target: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    every: str | None = None
    watches_sensors: bool = False  # keeps the sensors that are neither target nor known
    keep_outliers: bool = False


@dataclass(frozen=True)
class SeriesData:
    schema: SeriesSchema
    histories: list[SeriesHistory]
    notes: SeriesNotes
    findings: list[Finding]
    evidence: Evidence  # of the forecasts from the end of each history


def read_series(
    sources: Sequence[Any],
    future: Sequence[Any],
    roles: Roles,
    read_options: ReadOptions,
    options: SeriesOptions,
) -> SeriesData:
    fleet, reading = read_fleet(sources, roles, read_options)
    plan = read_future(future, reading)
    targets = _targets(options, fleet, plan)
    codes = codes_to_expect(fleet.traces, targets if options.keep_outliers else ())
    fleet = fleet_without_codes(fleet, codes)
    findings = [f for f in fleet.findings if f.kind != "repeated_stamps" or not fleet.ids.width]
    findings += plan.findings if plan else ()
    if not options.target:
        message = f"Took --target {targets[0]}, the only column to forecast."
        findings.append(Finding("inferred_role", message, targets))
    grid = _grid(options, fleet, targets)
    findings += _grid_findings(grid, options, fleet)
    horizon = math.ceil(grid.steps_in(options.horizon, "--horizon") - 1e-9) or 1
    if horizon > MOST_HORIZON or horizon * len(fleet) * len(targets) > MOST_FORECASTS:
        raise InputError(
            f"--horizon is {horizon:,} steps of {grid.step_words}. The limits are "
            f"{MOST_HORIZON:,} steps, and {MOST_FORECASTS:,} in all series. Give a longer --every.",
            option="horizon",
        )

    schema = SeriesSchema(
        reading.to_dict(), tuple(fleet.ids.columns), targets, (), (), grid, horizon, codes
    )
    others = [
        name for name in (*fleet.traces.sensors, *fleet.columns.columns) if name not in targets
    ]
    known = _known(options, schema, fleet, plan, others)
    if known and not options.known:
        names = tuple(each.name for each in known)
        message = f"Took {listed(names)} as known inputs, being filled in over the horizon."
        findings.append(Finding("inferred_role", message, names))
    spare = [name for name in others if name not in (each.name for each in known)]
    watched = tuple(
        name for name in spare if options.watches_sensors and name in fleet.traces.sensors
    )
    schema = replace(schema, known=known, watched=watched)
    if len(schema.known_columns) > MOST_INPUTS or len(watched) > MOST_WATCHED:
        raise InputError(
            f"The limits are {MOST_INPUTS} columns of known inputs and {MOST_WATCHED} other "
            "sensors for networks. Name the inputs with --known, or drop some with --ignore."
        )
    unused = tuple(name for name in spare if name not in watched)
    told = {name for each in findings if each.kind == "unused_columns" for name in each.columns}
    if untold := tuple(name for name in unused if name not in told):
        message = (
            f"Not used: {listed(untold)}. An input must be known over the whole horizon, from "
            "--future or from later rows with a blank target."
        )
        findings.append(Finding("unused_columns", message, untold))
    schema = replace(schema, reading=reading.without(unused).to_dict())
    histories, notes = schema.histories(fleet, plan)
    histories = schema.completed(histories, notes)
    return SeriesData(schema, histories, notes, findings, schema.evidence(fleet, histories))


def _named(names: Sequence[str], fleet: Fleet, option: str) -> tuple[str, ...]:
    columns = [*fleet.traces.sensors, *fleet.columns.columns]
    roles = dict.fromkeys(fleet.roles.id, "--id") | dict.fromkeys(fleet.roles.ignore, "--ignore")
    roles |= {fleet.roles.time: "--time"} if fleet.roles.time else {}
    if whole := [c for c in columns if c.replace(" ", "") == ",".join(names).replace(" ", "")]:
        return (whole[0],)  # a name with a comma in it
    found = [find_column(name, [*columns, *roles], where=_WHERE, option=option) for name in names]
    for name in roles.keys() & found:
        raise InputError(
            f"Column '{name}' cannot be both {option} and {roles[name]}. "
            f"Give {roles[name]} another column."
        )
    return tuple(dict.fromkeys(found))


def _targets(options: SeriesOptions, fleet: Fleet, plan: FutureInputs | None) -> tuple[str, ...]:
    targets = _named(options.target, fleet, "--target")
    if not targets:
        inputs = {*_named(options.known, fleet, "--known"), *(plan.columns.columns if plan else ())}
        targets = tuple(name for name in fleet.traces.sensors if name not in inputs)
        if len(targets) != 1:
            raise InputError(
                f"Give --target, the column to forecast: one or more of "
                f"{listed(fleet.traces.sensors, 20)}.",
                option="target",
            )
    for name in targets:
        column = column_of(fleet, name).drop_nulls()
        if not len(column):
            raise InputError(
                f"--target '{name}' has no readings. Name another column.", option="target"
            )
        if column.dtype != pl.Float64:
            raise InputError(
                f"--target '{name}' holds {listed(column.unique(maintain_order=True), 3)}, and "
                "only numbers can be forecast. Name another column.",
                option="target",
            )
    return targets


def _grid(options: SeriesOptions, fleet: Fleet, targets: Sequence[str]) -> TimeGrid:
    series = []
    for name in targets:
        rows = np.flatnonzero(column_of(fleet, name).is_not_null().to_numpy())
        ends = np.searchsorted(rows, fleet.traces.offsets)
        series += [rows[start:stop] for start, stop in pairwise(ends) if stop > start]
    return learn_time_grid(time_of(fleet), series, options.every)


def _grid_findings(grid: TimeGrid, options: SeriesOptions, fleet: Fleet) -> list[Finding]:
    findings = []
    if fleet.time is None:
        message = f"No column holds times, so each row is a step, counted in '{grid.name}'."
        findings.append(Finding("no_time", message))
    if grid.is_binned and not options.every:
        message = (
            f"The readings are unevenly spaced, so they were gathered in steps of "
            f"{grid.step_words}, each named by its start. --every sets another step."
        )
        findings.append(Finding("uneven_times", message, (grid.name,)))
    if count := len(grid.open_slots):
        message = (
            f"Only {counted(count, 'step')} of the {WEEK / grid.step:,.0f} in a week are ever "
            "read. The others count as closed: the model and the horizon pass over them."
        )
        findings.append(Finding("closed_times", message, (grid.name,)))
    return findings


def _known(
    options: SeriesOptions,
    schema: SeriesSchema,
    fleet: Fleet,
    plan: FutureInputs | None,
    others: Sequence[str],
) -> tuple[KnownInput, ...]:
    """Those named; else those of ``--future``, and those that most series have over the horizon."""
    named = _named(options.known, fleet, "--known")
    for name in set(named) & set(schema.targets):
        raise InputError(f"Column '{name}' is given as both --target and --known. Drop one.")
    planned = [name for name in others if plan and name in plan.columns]
    if plan and not planned:
        raise InputError(
            "--future has none of the series' other columns. An input needs its past in the "
            "series and its future in --future, under one name."
        )
    for name in named:
        if not _as_known(column_of(fleet, name)):
            raise InputError(
                f"--known '{name}' must hold numbers, or text with 2 to {MOST_LABELS} labels.",
                option="known",
            )
    if named:
        return tuple(filter(None, (_as_known(column_of(fleet, name)) for name in named)))
    last = fleet.traces.offsets[1:] - 1
    goes_on = column_of(fleet, schema.targets[0])[last].null_count() * 2 >= len(last)
    columns = (column_of(fleet, name) for name in others if goes_on or name in planned)
    usable = (c for c in columns if c.dtype == pl.String or c.name in fleet.traces.sensors)
    candidate = replace(schema, known=tuple(filter(None, map(_as_known, usable))))
    if not candidate.known:
        return ()
    histories = candidate.histories(fleet, plan)[0]
    lacks = np.mean([h.unknown_ahead.any(axis=0) for h in histories], axis=0)
    lacking = {name for name, share in zip(candidate.sources, lacks, strict=True) if share > 0.5}
    return tuple(
        each for each in candidate.known if each.name in planned or each.name not in lacking
    )


def _as_known(column: pl.Series) -> KnownInput | None:
    if column.dtype != pl.String:
        return KnownInput(column.name) if column.dtype == pl.Float64 and column.count() else None
    counts = column.drop_nulls().alias("label").value_counts()
    labels = counts.sort("count", "label", descending=[True, False])["label"]
    return KnownInput(column.name, tuple(labels)) if 2 <= len(labels) <= MOST_LABELS else None
