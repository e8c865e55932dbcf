"""A failure log: what it keeps out of the normal data, and whether the alarms would have warned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.durations import length_along
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.roles import ReadOptions
from runout.data.units import prepend_keys
from runout.monitoring.sensor_data import FailureTimes, SensorData
from runout.read import Source
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.files import note_unmatched
from runout.schema.fleet.log_columns import component_column
from runout.schema.fleet.logs import read_log
from runout.schema.fleet.plant import corrective_only
from runout.schema.work_types import find_work_types
from runout.validation.events import Events, count_events

_LONGEST_HORIZON = 60 * 86400.0
_SHARE_OF_HISTORY = 1 / 6
_REPAIR = 0.1  # of the horizon, after a failure
_MONTH = 30.44 * 86400
_DRAWS, _ROWS_DRAWN = 200, 3_000_000


def with_failures(
    data: SensorData,
    fleet: Fleet,
    schema: FleetSchema,
    sources: Sequence[Source],
    options: ReadOptions,
    corrective: str | None,
) -> SensorData:
    """The stream with the failures of its machines."""
    findings: list[Finding] = []
    machines, times, tables = [], [], []
    for source in sources:
        log = read_log(source, fleet, schema, options)[0]
        findings += log.findings
        log = corrective_only(log, find_work_types(log.columns, corrective, log.name, findings))
        note_unmatched(log, findings, must_match=False)
        is_ours = log.machines >= 0
        machines.append(log.machines[is_ours])
        times.append(log.times[is_ours])
        named = component_column(log, None, None, [])
        parts = [
            log.columns[name].filter(is_ours).cast(pl.String).alias("component") for name in named
        ]
        tables.append(pl.DataFrame([*fleet.keys(machines[-1], times[-1]), *parts]))
    if not tables:
        return data
    table = pl.concat(tables, how="diagonal_relaxed")
    pairs, kept = np.unique(np.c_[np.hstack(machines), np.hstack(times)], axis=0, return_index=True)
    failures = FailureTimes(pairs[:, 0].astype(int), pairs[:, 1], table[kept])
    return replace(data, failures=failures).with_findings(findings)


def horizon_of(data: SensorData, given: str | None) -> float:
    """How long before a failure its signs are looked for. By default most history stays normal."""
    if given:
        return length_along(given, data.is_dated, data.keys.columns[-1], "--horizon")
    horizon = _SHARE_OF_HISTORY * float(np.ptp(data.along))
    horizon = min(horizon, _LONGEST_HORIZON) if data.is_dated else horizon
    while horizon > 1e-9 and near_failures(data, horizon).mean() > 0.5:
        horizon /= 2
    return horizon


def near_failures(data: SensorData, horizon: float, *, only_after: bool = False) -> np.ndarray:
    """A mask of the readings before each failure and during its repair."""
    near = np.zeros(len(data), dtype=bool)
    for machine, time in zip(*_entries(data), strict=True):
        first, stop = data.machines.searchsorted([machine, machine + 1])
        ends = [time - horizon * (not only_after), time + _REPAIR * horizon]
        start, end = first + data.along[first:stop].searchsorted(ends)
        near[start:end] = True
    return near


def _entries(data: SensorData) -> tuple[np.ndarray, np.ndarray]:
    failures = data.failures
    return (failures.machines, failures.times) if failures else (np.zeros(0, int), np.zeros(0))


@dataclass(frozen=True)
class Warnings:
    """The alarms against the failures that have readings before them."""

    table: pl.DataFrame
    figures: dict[str, Any]
    at_random: dict[str, Any]  # the same alarms, moved to other times


def warnings_of(
    data: SensorData, alarm: np.ndarray, blamed: pl.Series, horizon: float, seed: int
) -> Warnings:
    """``blamed`` has each reading's first reason. Alarms during a repair count for nothing."""
    assert data.failures
    machines, times = _entries(data)
    firsts, stops = (data.machines.searchsorted(machines + k) for k in (0, 1))
    after = [
        a + data.along[a:b].searchsorted(t) for a, b, t in zip(firsts, stops, times, strict=True)
    ]
    lasts = np.array(after, int) - 1
    is_seen = (lasts >= firsts) & (data.along[lasts] >= times - horizon)
    is_seen[1:] &= np.diff(lasts) != 0  # entries without a reading between them are one failure
    machines, times, firsts = machines[is_seen], times[is_seen], firsts[is_seen]
    counts = ~near_failures(data, horizon, only_after=True)
    is_failure = np.arange(len(data) + len(times)) >= len(data)
    moments = np.r_[data.machines, machines], np.r_[data.along, times - 1e-6], is_failure

    def counted(raised: np.ndarray) -> Events:
        return count_events(*moments, np.r_[raised & counts, np.zeros(len(times), bool)], horizon)

    steps = np.diff(data.along)[~data.starts[1:]]
    exposure = max(float(steps.sum()), 1e-9) / (_MONTH if data.is_dated else horizon)
    shifts = np.random.default_rng(seed).integers(
        len(data), size=min(_DRAWS, _ROWS_DRAWN // len(data) + 5)
    )
    found, chance = counted(alarm), [counted(np.roll(alarm, shift)) for shift in shifts]
    rows = [
        None if np.isnan(lead) else int(first + np.argmax(data.along[first:] >= time - lead - 1e-3))
        for first, time, lead in zip(firsts, times, found.lead_times, strict=True)
    ]
    leads = pl.Series(found.lead_times / (86400 if data.is_dated else 1), nan_to_null=True).round(3)
    own = {
        "warned": leads.is_not_null().cast(pl.Int64),
        "lead_days" if data.is_dated else "lead": leads,
        "first_reason": blamed.gather(pl.Series(rows, dtype=pl.Int64)),
    }
    figures = _figures([found], exposure) | {
        "chance_of_as_many": (1 + sum(e.caught >= found.caught for e in chance)) / (1 + len(chance))
    }
    table = prepend_keys(data.failures.table.filter(is_seen), pl.DataFrame(own))
    return Warnings(table, figures | {"horizon": horizon}, _figures(chance, exposure))


def _figures(draws: list[Events], exposure: float) -> dict[str, Any]:
    leads = np.hstack([each.lead_times for each in draws])
    return {
        "failures": len(draws[0].lead_times),
        "warned": float(np.mean([each.caught for each in draws])),
        "median_lead": None if np.isnan(leads).all() else float(np.nanmedian(leads)),
        "false_alarms_per_machine_month": np.mean([e.false_alarms for e in draws]) / exposure,
    }
