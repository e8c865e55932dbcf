"""Recordings as the readings of machines: each of their features is a sensor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runout.data.errors import InputError
from runout.data.fleet import Fleet
from runout.data.roles import ReadOptions, Roles
from runout.pipeline.attachments.options import SignalOptions
from runout.pipeline.attachments.rows import RowTable
from runout.pipeline.attachments.signals import SignalPlan, SignalTable
from runout.read import Source
from runout.read.files import FILE, list_recordings
from runout.schema.fleet import FleetSchema, read_fleet, reread_fleet


def read_recorded_fleet(
    spec: SignalOptions, tables: Sequence[Source], roles: Roles, keep: Sequence[str] = ()
) -> tuple[Fleet, FleetSchema, SignalTable | None]:
    """As ``read_fleet``. Without a table, a folder is a machine and a file's name tells when."""
    options = spec.read_options
    if not spec.signals:
        return *read_fleet(tables, roles, options, keep=keep), None
    listing = list_recordings(spec.signals, options, _keys(roles))
    if not tables:
        time = roles.time or ("time" if listing.moments else None)
        frame, roles = listing.table(replace(roles, time=time), of_machines=True)
        tables = [frame]
    fleet, reading = read_fleet(tables, roles, options, keep=keep, needs_sensors=False)
    signals = SignalTable.learn(spec, listing, RowTable.of_fleet(fleet))
    plan = signals.plan
    # The speed says how a machine runs; a file's number and its sample rate say nothing.
    fleet = _with_figures(fleet, signals, plan.columns - {plan.speed})
    return fleet, replace(reading, sensors=(*reading.sensors, *plan.names)), signals


def reread_recorded_fleet(
    tables: Sequence[Source],
    recordings: Sequence[Any],
    reading: FleetSchema,
    plan: SignalPlan | None,
    options: ReadOptions,
) -> tuple[Fleet, SignalTable | None]:
    """As ``reread_fleet``."""
    if plan is None:
        if recordings:
            raise InputError("The model was trained without --signals. Leave them out.")
        return reread_fleet(tables, reading, options), None
    if not recordings:
        raise InputError("The model was trained on recordings. Give them with --signals.")
    reading = reading.without(plan.names)
    listing = list_recordings(recordings, options, _keys(reading.roles))
    if not tables:
        if reading.sensors or plan.columns - {FILE}:
            raise InputError("The model needs the table of readings too, as in training.")
        roles = reading.roles
        asked = roles if roles.target in reading.columns else replace(roles, target=None)
        tables = [listing.table(replace(asked, split=None), of_machines=True)[0]]
    fleet = reread_fleet(tables, reading, options)
    signals = plan.measured(listing, RowTable.of_fleet(fleet), options)
    return _with_figures(fleet, signals, set()), signals


def _keys(roles: Roles) -> list[str]:
    return [*roles.id, *filter(None, [roles.time])]


def _with_figures(fleet: Fleet, signals: SignalTable, spent: set[str]) -> Fleet:
    kept = fleet.traces.only(set(fleet.traces.sensors) - spent)
    values = (*kept.values, *(column.to_numpy() for column in signals.figures))
    return replace(
        fleet,
        traces=replace(kept, sensors=(*kept.sensors, *signals.figures.columns), values=values),
        columns=fleet.columns.drop(spent, strict=False),
        findings=(*fleet.findings, *signals.findings),
    )
