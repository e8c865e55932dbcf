"""From files to lives, the same way for training and for scoring."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import counted
from runout.data.tags import saved
from runout.pipeline.attachments.fleet import read_recorded_fleet, reread_recorded_fleet
from runout.pipeline.attachments.signals import SignalPlan
from runout.pipeline.spec import Inputs
from runout.questions.life._leaks import leaking_sensors
from runout.questions.life._records import Calendar, Event, Records, logged_events
from runout.questions.life.spec import LifeSpec
from runout.read import find_column, match_names
from runout.schema.error_codes import Codes, codes_in, without_codes
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import with_training_options
from runout.survival import Expression, ended_at_threshold

_ZERO_CELSIUS = 273.15


@saved("life.input_schema")
@dataclass(frozen=True)
class Intake:
    reading: dict[str, Any]
    calendar: Calendar
    sensors: tuple[str, ...]
    indicator: str | None  # comes after the sensors
    spellings: dict[str, str]  # the indicator's names, and their columns
    conditions: tuple[str, ...]  # the settings, or the temperature
    labels: dict[str, list[str]]  # of the settings that are text
    crossing: tuple[float, ...] = ()  # the indicator's start and threshold, where it has one
    had_logs: bool = False
    signals: SignalPlan | None = None
    codes: Codes = field(default_factory=dict)

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.sensors, *filter(None, [self.indicator]))

    def records(self, fleet: Fleet, events: dict[int, list[Event]], all_failed: bool) -> Records:
        findings: list[Finding] = []
        columns = without_codes(fleet.traces.by_sensor, self.codes, findings)
        values = [columns[name] for name in self.sensors]
        if self.indicator:
            parts = {name: columns[column] for name, column in self.spellings.items()}
            is_column = self.indicator in parts
            values.append(parts[self.indicator] if is_column else Expression(self.indicator)(parts))
            if undefined := int(np.isnan(values[-1]).sum()):
                message = f"'{self.indicator}' has no value in {counted(undefined, 'reading')}."
                findings.append(Finding("undefined_indicator", message, (self.indicator,)))
        conditions = [self._condition(fleet, columns, name) for name in self.conditions]
        matrices = (
            np.reshape(part, (len(part), len(fleet.rows))).T for part in (values, conditions)
        )
        records = self.calendar.cut(fleet, events, *matrices, all_failed=all_failed)
        return replace(records, findings=(*records.findings, *findings))

    def _condition(self, fleet: Fleet, columns: dict[str, np.ndarray], name: str) -> np.ndarray:
        if name not in self.labels:
            return columns[name]
        if name not in fleet.columns:
            raise InputError(f"The readings have no column '{name}', a setting of the model.")
        codes = {label: float(code) for code, label in enumerate(self.labels[name])}
        text = fleet.columns[name].cast(pl.String)
        return text.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()

    def to_threshold(self, records: Records) -> Records:
        """End each life where its indicator crosses, and give temperatures in kelvin."""
        if not self.crossing:
            return records
        lives, kept = ended_at_threshold(records.lives, *self.crossing)
        if (lives.conditions <= -_ZERO_CELSIUS).any():
            raise InputError(f"'{self.conditions[0]}' goes below absolute zero. Correct it.")
        findings = records.findings
        if later := int((~kept).sum()):
            message = (
                f"Left out {counted(later, 'reading')} taken after the threshold was first "
                "crossed. If units were repaired then, give the times with --maintenance."
            )
            findings += (Finding("past_threshold", message),)
        lives = replace(lives, conditions=lives.conditions + _ZERO_CELSIUS)
        is_over = records.is_over | lives.failed
        return Records(
            records.fleet, lives, records.samples[kept], is_over, findings, records.signals
        )

    def reread(self, inputs: Inputs) -> Records:
        reading = FleetSchema.from_dict(self.reading)
        given = (inputs["readings"], inputs["signals"])
        fleet, signals = reread_recorded_fleet(*given, reading, self.signals, inputs.options)
        options = with_training_options(inputs.options, reading.options)
        logs = (inputs["failures"], inputs["maintenance"])
        records = self.records(*logged_events(fleet, reading, options, *logs), False)
        return self.to_threshold(replace(records, signals=signals))


def open_records(spec: LifeSpec) -> tuple[Intake, Records]:
    """Read the training files. Lives do not yet end at a threshold."""
    fleet, reading, signals = read_recorded_fleet(spec, spec.readings, spec.roles)
    plan = signals.plan if signals else None
    fleet, events = logged_events(
        fleet, reading, spec.read_options, spec.failures, spec.maintenance
    )
    numbers = fleet.traces.by_sensor
    texts = [name for name in fleet.columns.columns if name != fleet.roles.target]
    role, named = "--settings", spec.settings
    if spec.temperature:
        role, named, texts = "--temperature", (spec.temperature,), []
    found = (find_column(n, [*numbers, *texts], where="The input", option=role) for n in named)
    conditions = tuple(dict.fromkeys(found))
    labels = {
        name: fleet.columns[name].cast(pl.String).drop_nulls().unique().sort().to_list()
        for name in conditions
        if name in texts
    }
    indicator, spellings = _indicator(spec, [name for name in numbers if name not in conditions])
    sensors, findings, calendar = [], list(fleet.findings), Calendar.of(fleet)
    if spec.approach == "histories":
        free = [name for name in numbers if name not in (*conditions, indicator)]
        sensors = [name for name in free if _varies(numbers[name])]
        flat = [name for name in free if name not in sensors]
        text = [n for n in texts if n not in conditions and not fleet.columns[n].dtype.is_numeric()]
        for kind, names, why in (
            ("constant", flat, "never vary"),
            ("unused_columns", text, "are not numbers"),
        ):
            if names:
                findings.append(
                    Finding(kind, f"Left out, as they {why}: {listed(names)}.", tuple(names))
                )
        values = np.reshape([numbers[name] for name in sensors], (len(sensors), len(fleet.rows))).T
        lives = calendar.cut(fleet, events, values, values[:, :0], all_failed=spec.all_failed).lives
        trusted = match_names(spec.trust, sensors).values()
        leaks, cautions = leaking_sensors(lives, sensors, trusted)
        sensors, findings = [name for name in sensors if name not in leaks], cautions + findings
        if not sensors and not indicator:
            raise InputError(
                "".join(f"{caution.message} " for caution in cautions)
                + "No sensor varies, so there is no wear to follow. For lifetimes alone, give a "
                "row per unit and --age."
            )
    if not fleet.roles.time:
        message = "No column was found to say when, so each row is one step in time. Give --time."
        findings.append(Finding("no_time", message))
    if not calendar.time_is_age:
        message = (
            f"Ages are in {calendar.unit} since a unit's first reading or its last repair, so a "
            "unit that was already worn when its record began is older than it seems."
        )
        findings.append(Finding("age_origin", message, (fleet.traces.axis,)))
    needed = {*sensors, *conditions, *spellings.values(), fleet.roles.target}
    needed |= plan.columns if plan else set()
    kept = reading.without({*reading.sensors, *reading.columns} - needed).to_dict()
    intake = Intake(kept, calendar, tuple(sensors), indicator, spellings, conditions, labels)
    codes = codes_in({name: numbers[name] for name in (*sensors, *spellings.values())}, spec.trust)
    had_logs = bool(spec.failures or spec.maintenance)
    intake = replace(intake, had_logs=had_logs, signals=plan, codes=codes)
    records = intake.records(replace(fleet, findings=tuple(findings)), events, spec.all_failed)
    if indicator and np.isnan(records.lives.values[:, -1]).all():
        raise InputError(f"--indicator '{indicator}' has no value in any row. Check its columns.")
    if np.isnan(records.lives.conditions).any(axis=1).all():
        raise InputError(f"No row has a value for all of {role} {listed(conditions)}.")
    return intake, replace(records, signals=signals)


def _varies(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and np.ptp(known) > 0)


def _indicator(spec: LifeSpec, columns: list[str]) -> tuple[str | None, dict[str, str]]:
    text = spec.indicator
    if not text and spec.approach == "degradation":
        if len(columns) != 1:
            raise InputError(f"--fails-at needs --indicator, such as one of {listed(columns)}.")
        text = columns[0]
    if not text:
        return None, {}
    for column in columns:
        if column.casefold() == text.strip().casefold():
            return column, {column: column}
    names = Expression(text).names
    if not names:
        raise InputError(f"--indicator '{text}' names no column. They are {listed(columns)}.")
    where = "The input, among its columns of readings,"
    return text, {n: find_column(n, columns, where=where, option="--indicator") for n in names}
