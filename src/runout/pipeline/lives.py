"""From files to lives, the same way for training and for scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.pipeline.attachments.fleet import reread_recorded_fleet
from runout.pipeline.attachments.signals import SignalPlan, SignalTable
from runout.pipeline.spec import Inputs
from runout.read import Source, find_column, match_names
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import Codes, codes_to_expect, fleet_without_codes
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import with_training_options
from runout.schema.lives.covariates import OTHER, Covariate
from runout.schema.lives.cutting import LifeClock, LifeEvent, LifeSpans, logged_events
from runout.schema.lives.leaks import leaking_sensors
from runout.schema.lives.log_rule import LifeLogRule
from runout.schema.status import Evidence
from runout.survival import Expression, LifeHistories, ended_at_threshold

_ZERO_CELSIUS = 273.15


@dataclass(frozen=True)
class FleetLives:
    """Lives, and where they lie in the fleet."""

    fleet: Fleet
    lives: LifeHistories
    samples: np.ndarray  # per row of the lives, its place in the fleet
    is_over: np.ndarray  # per life: failed or replaced
    findings: tuple[Finding, ...]
    signals: SignalTable | None = None  # a line per place in the fleet

    @classmethod
    def of(
        cls,
        fleet: Fleet,
        spans: LifeSpans,
        values: Sequence[np.ndarray],
        conditions: Sequence[np.ndarray],
    ) -> "FleetLives":
        """``values`` and ``conditions`` are columns, with a row for each of the fleet's samples."""
        sensors, settings = (
            np.reshape(columns, (len(columns), len(fleet.rows))).T[spans.samples]
            for columns in (values, conditions)
        )
        lives = LifeHistories(spans.offsets, spans.age, sensors, settings, spans.end, spans.failed)
        return cls(fleet, lives, spans.samples, spans.is_over, (*fleet.findings, *spans.findings))

    @property
    def machines(self) -> np.ndarray:
        """The machine of each life."""
        return self.fleet.machines[self.samples[self.lives.last]]

    @property
    def latest(self) -> np.ndarray:
        """The last row of each machine, in the order in which the input first names them."""
        rows = self.lives.last[np.diff(self.machines, append=-1) != 0]
        first = np.minimum.reduceat(self.fleet.rows, self.fleet.traces.offsets[:-1])
        return rows[np.argsort(first, kind="stable")]

    @property
    def names(self) -> list[str]:
        """What to call each life."""
        machines, names = self.machines, self.fleet.names
        number = np.arange(len(machines)) - np.searchsorted(machines, machines) + 1
        is_alone = np.bincount(machines)[machines] == 1
        parts = zip(machines, number, is_alone, strict=True)
        return [names[m] if alone else f"{names[m]}, life {n}" for m, n, alone in parts]

    def keys(self, rows: np.ndarray) -> pl.DataFrame:
        samples = self.samples[rows]
        return self.fleet.keys(self.fleet.machines[samples], self.fleet.traces.along[samples])


@saved("life.input_schema")
@dataclass(frozen=True)
class LifeSchema:
    """How a fleet was read as lives in training."""

    reading: dict[str, Any]
    calendar: LifeClock
    sensors: tuple[str, ...]
    indicator: str | None  # comes after the sensors
    spellings: dict[str, str]  # the indicator's names, and their columns
    conditions: tuple[str, ...]  # the settings, or the temperature and then the covariates
    labels: dict[str, list[str]]  # of the settings that are text
    crossing: tuple[float, ...] = ()  # the indicator's start and threshold, where it has one
    had_logs: bool = False
    signals: SignalPlan | None = None
    codes: Codes = field(default_factory=dict)
    covariates: tuple[Covariate, ...] = ()
    log_rule: LifeLogRule | None = None

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.sensors, *filter(None, [self.indicator]))

    @property
    def _plain_conditions(self) -> tuple[str, ...]:
        return self.conditions[: len(self.conditions) - len(self.covariates)]

    def records(
        self, fleet: Fleet, events: dict[int, list[LifeEvent]], all_failed: bool
    ) -> FleetLives:
        findings: list[Finding] = []
        fleet = fleet_without_codes(fleet, self.codes)
        columns = fleet.traces.by_sensor
        values = [columns[name] for name in self.sensors]
        if self.indicator:
            parts = {name: columns[column] for name, column in self.spellings.items()}
            is_column = self.indicator in parts
            values.append(parts[self.indicator] if is_column else Expression(self.indicator)(parts))
            if undefined := int(np.isnan(values[-1]).sum()):
                message = f"'{self.indicator}' has no value in {counted(undefined, 'reading')}."
                findings.append(Finding("undefined_indicator", message, (self.indicator,)))
        conditions = [self._condition(fleet, columns, name) for name in self._plain_conditions]
        for one in self.covariates:
            column = _covariate_column(fleet, one.name)
            findings += one.cautions(column.drop_nulls())
            conditions += [*np.where(column.is_null().to_numpy(), np.nan, one.matrix(column).T)]
        records = FleetLives.of(
            fleet, self.calendar.cut(fleet, events, all_failed), values, conditions
        )
        return replace(records, findings=(*records.findings, *findings))

    def evidence(self, records: FleetLives, rows: np.ndarray) -> Evidence:
        """Of scores at these rows of the lives. An indicator is expected to reach its threshold."""
        used = {*self.sensors, *self.conditions, *self.spellings.values()}
        sample = InputSample.of_fleet(records.fleet, used)
        expected = {}
        if self.crossing:
            start, threshold = self.crossing
            low, high = sorted((start, 2 * threshold - start))
            way = (low, high) if self.indicator in self.spellings else (-np.inf, np.inf)
            expected = dict.fromkeys(self.spellings.values(), way)
        places, lacks = records.samples[rows], {}
        for one in self.covariates:
            if one.levels and OTHER not in one.levels:
                labels = _covariate_column(records.fleet, one.name).gather(places).cast(pl.String)
                lacks[f"{one.name} is new"] = ~labels.is_in(one.levels).fill_null(True).to_numpy()
        return Evidence(sample, places, records.fleet.coded, expected, lacks)

    def _condition(self, fleet: Fleet, columns: dict[str, np.ndarray], name: str) -> np.ndarray:
        if name not in self.labels:
            return columns[name]
        if name not in fleet.columns:
            raise InputError(f"The readings have no column '{name}', a setting of the model.")
        codes = {label: float(code) for code, label in enumerate(self.labels[name])}
        text = fleet.columns[name].cast(pl.String)
        return text.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()

    def to_threshold(self, records: FleetLives) -> FleetLives:
        """End each life where its indicator crosses, and give temperatures in kelvin."""
        if not self.crossing:
            return records
        lives, kept = ended_at_threshold(records.lives, *self.crossing)
        is_heat = np.arange(lives.conditions.shape[1]) < len(self._plain_conditions)
        if (lives.conditions[:, is_heat] <= -_ZERO_CELSIUS).any():
            raise InputError(f"'{self.conditions[0]}' goes below absolute zero. Correct it.")
        findings = records.findings
        if later := int((~kept).sum()):
            message = (
                f"Left out {counted(later, 'reading')} taken after the threshold was first "
                "crossed. If units were repaired then, give the times with --maintenance."
            )
            findings += (Finding("past_threshold", message),)
        lives = replace(lives, conditions=lives.conditions + is_heat * _ZERO_CELSIUS)
        is_over = records.is_over | lives.failed
        return FleetLives(
            records.fleet, lives, records.samples[kept], is_over, findings, records.signals
        )

    def reread(self, inputs: Inputs) -> FleetLives:
        reading = FleetSchema.from_dict(self.reading)
        given = (inputs["readings"], inputs["signals"])
        fleet, signals = reread_recorded_fleet(*given, reading, self.signals, inputs.options)
        options = with_training_options(inputs.options, reading.options)
        logs = (inputs["failures"], inputs["maintenance"])
        records = self.records(*logged_events(fleet, reading, options, *logs, self.log_rule), False)
        return self.to_threshold(replace(records, signals=signals))


def read_lives(
    fleet: Fleet,
    reading: FleetSchema,
    options: ReadOptions,
    *,
    signals: SignalTable | None = None,
    failures: Sequence[Source] = (),
    maintenance: Sequence[Source] = (),
    log_rule: LifeLogRule | None = None,
    all_failed: bool = False,
    settings: Sequence[str] = (),
    temperature: str | None = None,
    covariates: Sequence[str] = (),
    indicator: str | None = None,
    indicator_only: bool = False,
    trust: Sequence[str] = (),
) -> tuple[LifeSchema, FleetLives]:
    """Cut a training fleet into lives and choose its sensors. No life ends at a threshold yet."""
    plan = signals.plan if signals else None
    fleet, events = logged_events(fleet, reading, options, failures, maintenance, log_rule)
    codes = codes_to_expect(fleet.traces, trust)
    cleaned = fleet_without_codes(fleet, codes)
    numbers = cleaned.traces.by_sensor
    texts = [name for name in fleet.columns.columns if name != fleet.roles.target]
    encoded = _covariates(cleaned, covariates, [*numbers, *texts])
    role, named = "--settings", settings
    if temperature:
        role, named, texts = "--temperature", (temperature,), []
    found = (find_column(n, [*numbers, *texts], where="The input", option=role) for n in named)
    conditions = tuple(dict.fromkeys(found))
    labels = {
        name: fleet.columns[name].cast(pl.String).drop_nulls().unique().sort().to_list()
        for name in conditions
        if name in texts
    }
    if twice := [one.name for one in encoded if one.name in conditions]:
        raise InputError(f"Column {listed(twice)} is given two roles. Drop one.")
    conditions += tuple(one.name for one in encoded)
    candidates = [name for name in numbers if name not in conditions]
    indicator, spellings = _indicator(indicator, candidates, is_required=indicator_only)
    sensors, findings, calendar = [], list(fleet.findings), LifeClock.of(fleet)
    if not indicator_only:
        free = [name for name in candidates if name != indicator]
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
        trusted = match_names(trust, sensors).values()
        tested = [name for name in sensors if name not in trusted]
        spans = calendar.cut(fleet, events, all_failed)
        lives = FleetLives.of(fleet, spans, [numbers[name] for name in tested], []).lives
        ended = lives.only(lives.failed)
        columns = dict(zip(tested, ended.values.T, strict=True))
        leaks, cautions = leaking_sensors(columns, ended.age, ended.end[ended.owner], ended.gap)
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
    schema = LifeSchema(kept, calendar, tuple(sensors), indicator, spellings, conditions, labels)
    codes = {name: own for name, own in codes.items() if name in needed}
    had_logs = bool(failures or maintenance)
    schema = replace(schema, had_logs=had_logs, signals=plan, codes=codes)
    schema = replace(schema, covariates=encoded, log_rule=log_rule)
    records = schema.records(replace(fleet, findings=tuple(findings)), events, all_failed)
    if indicator and np.isnan(records.lives.values[:, -1]).all():
        raise InputError(
            f"--indicator '{indicator}' has no value in any row. Check its columns.",
            option="indicator",
        )
    if np.isnan(records.lives.conditions).any(axis=1).all():
        role = "the columns" if encoded else role
        raise InputError(f"No row has a value for all of {role} {listed(conditions)}.")
    return schema, replace(records, signals=signals)


def _covariates(fleet: Fleet, names: Sequence[str], free: list[str]) -> tuple[Covariate, ...]:
    """Every reading shows a rate of wear, so a label needs readings and not failures."""
    found = (find_column(name, free, where="The input", option="--covariates") for name in names)
    columns = (_covariate_column(fleet, name).drop_nulls() for name in dict.fromkeys(found))
    return tuple(Covariate.of(own, np.ones(len(own)), np.ones(len(own))) for own in columns)


def _covariate_column(fleet: Fleet, name: str) -> pl.Series:
    if name in (numbers := fleet.traces.by_sensor):
        return pl.Series(name, numbers[name], nan_to_null=True)
    if name not in fleet.columns:
        raise InputError(f"The readings have no column '{name}', a covariate of the model.")
    return fleet.columns[name]


def _varies(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and np.ptp(known) > 0)


def _indicator(
    text: str | None, columns: list[str], *, is_required: bool
) -> tuple[str | None, dict[str, str]]:
    if not text and is_required:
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
        raise InputError(
            f"--indicator '{text}' names no column. They are {listed(columns)}.", option="indicator"
        )
    where = "The input, among its columns of readings,"
    return text, {n: find_column(n, columns, where=where, option="--indicator") for n in names}
