"""Reading the inputs: which shape they have, and how to read new ones alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.data.units import Units
from runout.monitoring.sensor_data import SensorData, data_of_fleet, data_of_units, usual_step
from runout.pipeline.attachments.fleet import read_recorded_fleet, reread_recorded_fleet
from runout.pipeline.attachments.images import ImageSet
from runout.pipeline.attachments.rows import RowTable, use_link_as_id
from runout.pipeline.attachments.signals import SignalPlan
from runout.questions.anomaly._failures import with_failures
from runout.questions.anomaly._files import (
    data_of_pictures,
    read_recorded_units,
    units_to_learn,
    units_to_score,
    with_heat_maps,
    with_signal_features,
)
from runout.questions.anomaly._images import ImageDetector
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import Source, find_column
from runout.read.cells.measures import unit_in_name
from runout.read.files import list_pictures, list_recordings
from runout.read.names import find_columns
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import InputSchema
from runout.schema.sensors import (
    looks_like_stream,
    read_transposed,
    require_sensors,
    rows_follow_on,
    select_sensors,
)
from runout.schema.units import read_units, reread_units


@saved("anomaly.input_schema")
@dataclass(frozen=True)
class AnomalySchema:
    """How the training files were read."""

    reading: dict[str, Any]
    sensors: tuple[str, ...]
    mode: str | None
    step: float | None  # of a stream: the usual time between readings
    sensor_rows: int = 0  # of a stream that came with a row per sensor
    signals: SignalPlan | None = None
    image_detector: ImageDetector | None = None

    @property
    def file_option(self) -> str | None:
        return "images" if self.image_detector else "signals" if self.signals else None

    def unit_of(self, sensor: str) -> str:
        """As its cells or its name give it; else nothing."""
        form = self.reading.get("form")
        own = FleetSchema.from_dict(self.reading).form.types.get(sensor) if form else None
        return (own and own.unit) or unit_in_name(sensor) or ""

    def reread(
        self,
        tables: Sequence[Source],
        traces: Sequence[Source],
        options: ReadOptions,
        target: str | None = None,
        files: Sequence[Any] = (),
        failures: Sequence[Source] = (),
        corrective: str | None = None,
    ) -> SensorData:
        """Read new files. Their labels are looked for only if ``target`` names them."""
        if self.step is None:
            reading = InputSchema.from_dict(self.reading)
            reading = replace(reading, roles=replace(reading.roles, target=target))
            return self._reread_units((tables, traces), files, reading, options)
        if traces:
            raise InputError("The model watches a stream. Give the readings without --traces.")
        if self.sensor_rows:
            tables = [read_transposed(table, options, self.sensor_rows) for table in tables]
        learned = FleetSchema.from_dict(self.reading)
        columns = tuple(dict.fromkeys([*learned.columns, *filter(None, [target])]))
        learned = replace(learned, roles=replace(learned.roles, target=target), columns=columns)
        fleet, signals = reread_recorded_fleet(tables, files, learned, self.signals, options)
        for name in filter(None, (self.mode, learned.roles.group)):
            if name not in fleet.columns.columns:
                raise InputError(f"The readings lack '{name}', which the model needs. Add it.")
        data = data_of_fleet(fleet, self.sensors, self.mode, self.step)
        data = with_failures(data, fleet, learned, failures, options, corrective)
        return replace(data, files=signals).with_findings(self._other_pace(data))

    def _reread_units(
        self,
        sources: tuple[Sequence[Source], Sequence[Source]],
        files: Sequence[Any],
        reading: InputSchema,
        options: ReadOptions,
    ) -> SensorData:
        if detector := self.image_detector:
            listing, plan = list_pictures(files), detector.plan
            units = units_to_score((sources[0], ()), listing, plan.pairing, reading, options)
            image_set = plan.image_set(listing, RowTable.of_units(units))
            data = data_of_pictures(units, image_set, self.mode)
            # In training, --check is read before there is a bank to compare it with.
            return with_heat_maps(data, detector.heat_maps(image_set)) if detector.banks else data
        if self.signals:
            listing = list_recordings(files, options, reading.roles.id)
            units = units_to_score(sources, listing, self.signals.pairing, reading, options)
            signals = self.signals.measured(listing, RowTable.of_units(units), options)
            data = data_of_units(with_signal_features(units, signals), self.sensors, self.mode)
            return replace(data, files=signals)
        return data_of_units(reread_units(*sources, reading, options), self.sensors, self.mode)

    def _other_pace(self, data: SensorData) -> list[Finding]:
        ratio = usual_step(data.along) / (self.step or 1.0)
        if len(data) < 10 or 1 / 1.5 < ratio < 1.5:
            return []
        message = (
            f"These readings are {ratio:.2g} times as far apart as the normal ones, so the "
            "false-alarm rate may not hold. Export them at the same pace, or learn again."
        )
        return [Finding("other_sampling", message)]


def read_training_data(spec: AnomalySpec) -> tuple[SensorData, AnomalySchema]:
    """Read the data to learn from."""
    if spec.images:
        return _read_pictures(spec)
    if not spec.traces and (
        spec.time or spec.stream or spec.layout == "rows" or spec.periods or spec.failures
    ):
        return _read_stream(spec)
    signals, findings = None, []
    if spec.signals:
        listing = list_recordings(spec.signals, spec.read_options, spec.id)
        if listing.is_dated and not (spec.normal or spec.traces or spec.window or spec.target):
            return _read_stream(spec)
        units, reading, signals = read_recorded_units(spec, listing)
    else:
        units, reading = read_units(spec.normal, spec.traces, spec.roles, spec.read_options)
    may_be_stream = not (spec.traces or spec.window)
    if may_be_stream and looks_like_stream(units.facts):
        return _read_stream(spec)
    if may_be_stream and rows_follow_on(units.facts):
        message = (
            "Neighbouring rows are much alike, as in a stream, but each was judged alone. If they "
            "are in order of time, --stream or --time will find far smaller faults."
        )
        findings.append(Finding("rows_in_order", message))
    mode, plan = _mode(spec, units), signals.plan if signals else None
    facts = [column for column in units.facts if column.name != mode]
    sensors, left_out = select_sensors(facts, np.zeros(len(units)), _trusted(spec, plan, facts))
    sensors += [name for traces in units.traces for name in traces.sensors]
    require_sensors(sensors, left_out)
    unused = set(reading.facts) - {*sensors, mode, *(plan.columns if plan else ())}
    data = data_of_units(units, sensors, mode, spec.steps)
    saved = reading.without(unused).to_dict()
    schema = AnomalySchema(saved, tuple(sensors), mode, None, signals=plan)
    return replace(data, files=signals).with_findings([*findings, *left_out]), schema


def _mode(spec: AnomalySpec, units: Units) -> str | None:
    where = "The units' table"
    return spec.mode and find_column(spec.mode, units.facts.columns, where=where, option="--mode")


def _trusted(spec: AnomalySpec, plan: SignalPlan | None, columns: list[pl.Series]) -> list[str]:
    """A figure of a recording that only ever rises is wear, not a counter."""
    names = [column.name for column in columns]
    settings = find_columns(spec.settings, names, where="The normal data", option="--settings")
    if texts := [c.name for c in columns if c.name in settings and not c.dtype.is_numeric()]:
        raise InputError(f"--settings takes numbers, and {listed(texts)} holds none. Use --mode.")
    return [*spec.trust, *settings, *(plan.names if plan else ())]


def _read_pictures(spec: AnomalySpec) -> tuple[SensorData, AnomalySchema]:
    listing = list_pictures(spec.images)
    units, reading = units_to_learn(spec, listing)
    image_set = ImageSet.open(spec, listing, RowTable.of_units(units))
    units, reading = use_link_as_id(units, reading, image_set.plan.pairing)
    mode = _mode(spec, units)
    data = data_of_pictures(units, image_set, mode)
    if unused := [n for n in reading.facts if n not in (mode, *image_set.plan.pairing.columns)]:
        message = f"Left out because only the pictures are judged: {listed(unused)}."
        data = data.with_findings([Finding("unused_columns", message)])
    saved, detector = reading.without(unused).to_dict(), ImageDetector(image_set.plan)
    return data, AnomalySchema(saved, data.names, mode, None, image_detector=detector)


def _read_stream(spec: AnomalySpec) -> tuple[SensorData, AnomalySchema]:
    options, is_transposed = spec.read_options, spec.layout == "rows"
    tables = (
        [read_transposed(table, options) for table in spec.normal] if is_transposed else spec.normal
    )
    keep = [spec.mode] if spec.mode else []
    roles = replace(spec.roles, layout=None)
    fleet, reading, signals = read_recorded_fleet(spec, tables, roles, keep)
    plan = signals.plan if signals else None
    columns = _free_columns(fleet, keep)
    sensors, left_out = select_sensors(columns, fleet.machines, _trusted(spec, plan, columns))
    require_sensors(sensors, left_out)
    step = usual_step(fleet.traces.along)
    data = data_of_fleet(fleet, sensors, spec.mode, step)
    data = with_failures(data, fleet, reading, spec.failures, options, spec.corrective)
    unused = {*reading.sensors, *reading.columns} - {*sensors, *keep, fleet.roles.group}
    saved = reading.without(unused - (plan.columns if plan else set())).to_dict()
    sensor_rows = tables[0].width if is_transposed else 0
    schema = AnomalySchema(saved, tuple(sensors), spec.mode, step, sensor_rows, plan)
    return replace(data, files=signals).with_findings(left_out), schema


def _free_columns(fleet: Fleet, keep: Sequence[str]) -> list[pl.Series]:
    roles, traces = fleet.roles, fleet.traces
    taken = {roles.target, roles.group, roles.split, *keep}
    named = zip(traces.sensors, traces.values, strict=True)
    sensors = [pl.Series(name, values, nan_to_null=True) for name, values in named]
    return [*sensors, *(column for column in fleet.columns if column.name not in taken)]
