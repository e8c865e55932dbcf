"""From files to sheets: which shape they have, which columns are sensors, how to read more."""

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
from runout.pipeline.attachments.fleet import read_recorded_fleet, reread_recorded_fleet
from runout.pipeline.attachments.signals import SignalPlan
from runout.questions.anomaly import _files
from runout.questions.anomaly._images import Inspector
from runout.questions.anomaly._sheet import Sheet, sheet_of_fleet, sheet_of_units, usual_step
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import Source, find_column, names_a_tag, read_table
from runout.read.files import list_recordings
from runout.schema.axes import crosses
from runout.schema.fleet import FleetSchema
from runout.schema.hints import is_id_like, is_lot_like, is_time_like
from runout.schema.input_schema import InputSchema
from runout.schema.units import read_units, reread_units

_ROWS_TO_JUDGE_BY = 20_000
_ALIKE = 0.5  # the correlation of neighbouring rows from which they are not independent


@saved("anomaly.input_schema")
@dataclass(frozen=True)
class Intake:
    """How the training files were read."""

    reading: dict[str, Any]
    sensors: tuple[str, ...]
    mode: str | None
    step: float | None  # of a stream: the usual time between readings
    sensor_rows: int = 0  # of a stream that came with a row per sensor
    signals: SignalPlan | None = None
    inspector: Inspector | None = None

    @property
    def file_option(self) -> str | None:
        return "images" if self.inspector else "signals" if self.signals else None

    def reread(
        self,
        tables: Sequence[Source],
        traces: Sequence[Source],
        options: ReadOptions,
        target: str | None = None,
        files: Sequence[Any] = (),
    ) -> Sheet:
        """Read new files. Their labels are looked for only if ``target`` names them."""
        if self.step is None:
            reading = InputSchema.from_dict(self.reading)
            reading = replace(reading, roles=replace(reading.roles, target=target))
            return self._reread_units((tables, traces), files, reading, options)
        if traces:
            raise InputError("The model watches a stream. Give the readings without --traces.")
        if self.sensor_rows:
            tables = [_upright(table, options, self.sensor_rows) for table in tables]
        learned = FleetSchema.from_dict(self.reading)
        columns = tuple(dict.fromkeys([*learned.columns, *filter(None, [target])]))
        learned = replace(learned, roles=replace(learned.roles, target=target), columns=columns)
        fleet, signals = reread_recorded_fleet(tables, files, learned, self.signals, options)
        for name in filter(None, (self.mode, learned.roles.group)):
            if name not in fleet.columns.columns:
                raise InputError(f"The readings lack '{name}', which the model needs. Add it.")
        sheet = sheet_of_fleet(fleet, self.sensors, self.mode, self.step)
        return replace(sheet, findings=(*sheet.findings, *self._other_pace(sheet)), files=signals)

    def _reread_units(
        self,
        sources: tuple[Sequence[Source], Sequence[Source]],
        files: Sequence[Any],
        reading: InputSchema,
        options: ReadOptions,
    ) -> Sheet:
        if inspector := self.inspector:
            units, image_set = _files.reread_pictured_units(
                sources[0], files, reading, inspector, options
            )
            sheet = _files.sheet_of_pictures(units, image_set, self.mode)
            # In training, --check is read before there is a bank to compare it with.
            return (
                _files.inspected(sheet, inspector.inspect(image_set)) if inspector.banks else sheet
            )
        if plan := self.signals:
            units, signals = _files.reread_recorded_units(sources, files, reading, plan, options)
            return replace(sheet_of_units(units, self.sensors, self.mode), files=signals)
        return sheet_of_units(reread_units(*sources, reading, options), self.sensors, self.mode)

    def _other_pace(self, sheet: Sheet) -> list[Finding]:
        ratio = usual_step(sheet.along) / (self.step or 1.0)
        if len(sheet) < 10 or 1 / 1.5 < ratio < 1.5:
            return []
        message = (
            f"These readings are {ratio:.2g} times as far apart as the normal ones, so the "
            "false-alarm rate may not hold. Export them at the same pace, or learn again."
        )
        return [Finding("other_sampling", message)]


def take_in(spec: AnomalySpec) -> tuple[Sheet, Intake]:
    """Read the data to learn from."""
    if spec.images:
        return _take_pictures(spec)
    if not spec.traces and (spec.time or spec.stream or spec.layout == "rows" or spec.periods):
        return _take_stream(spec)
    signals, findings = None, []
    if spec.signals:
        listing = list_recordings(spec.signals, spec.read_options, spec.id)
        if listing.is_dated and not (spec.normal or spec.traces or spec.window or spec.target):
            return _take_stream(spec)
        units, reading, signals = _files.read_recorded_units(spec, listing)
    else:
        units, reading = read_units(spec.normal, spec.traces, spec.roles, spec.read_options)
    may_be_stream = not (spec.traces or spec.window)
    if may_be_stream and any(_is_stream(units, stamp) for stamp in _stamps(units.facts)[:1]):
        return _take_stream(spec)
    if may_be_stream and _rows_follow_on(units.facts.head(_ROWS_TO_JUDGE_BY)):
        message = (
            "Neighbouring rows are much alike, as in a stream, but each was judged alone. If they "
            "are in order of time, --stream or --time will find far smaller faults."
        )
        findings.append(Finding("rows_in_order", message))
    mode, plan = _mode(spec, units), signals.plan if signals else None
    facts = [column for column in units.facts if column.name != mode]
    sensors, left_out = _sort_out(facts, np.zeros(len(units)), _trusted(spec, plan))
    sensors += [name for traces in units.traces for name in traces.sensors]
    _require_some(sensors, left_out)
    unused = set(reading.facts) - {*sensors, mode, *(plan.columns if plan else ())}
    sheet = sheet_of_units(units, sensors, mode, spec.steps)
    intake = Intake(reading.without(unused).to_dict(), tuple(sensors), mode, None, signals=plan)
    return replace(sheet, findings=(*sheet.findings, *findings, *left_out), files=signals), intake


def _mode(spec: AnomalySpec, units: Units) -> str | None:
    where = "The units' table"
    return spec.mode and find_column(spec.mode, units.facts.columns, where=where, option="--mode")


def _trusted(spec: AnomalySpec, plan: SignalPlan | None) -> list[str]:
    """A figure of a recording that only ever rises is wear, not a counter."""
    return [*spec.trust, *(plan.names if plan else ())]


def _take_pictures(spec: AnomalySpec) -> tuple[Sheet, Intake]:
    units, reading, image_set = _files.read_pictured_units(spec)
    mode = _mode(spec, units)
    sheet = _files.sheet_of_pictures(units, image_set, mode)
    if unused := [n for n in reading.facts if n not in (mode, *image_set.plan.pairing.columns)]:
        message = f"Left out because only the pictures are judged: {listed(unused)}."
        sheet = replace(sheet, findings=(*sheet.findings, Finding("unused_columns", message)))
    saved = reading.without(unused).to_dict()
    return sheet, Intake(saved, sheet.names, mode, None, inspector=Inspector(image_set.plan))


def _take_stream(spec: AnomalySpec) -> tuple[Sheet, Intake]:
    options, is_transposed = spec.read_options, spec.layout == "rows"
    tables = [_upright(table, options) for table in spec.normal] if is_transposed else spec.normal
    keep = [spec.mode] if spec.mode else []
    roles = replace(spec.roles, layout=None)
    fleet, reading, signals = read_recorded_fleet(spec, tables, roles, keep)
    plan = signals.plan if signals else None
    sensors, left_out = _sort_out(_free_columns(fleet, keep), fleet.machines, _trusted(spec, plan))
    _require_some(sensors, left_out)
    step = usual_step(fleet.traces.along)
    sheet = sheet_of_fleet(fleet, sensors, spec.mode, step)
    unused = {*reading.sensors, *reading.columns} - {*sensors, *keep, fleet.roles.group}
    saved = reading.without(unused - (plan.columns if plan else set())).to_dict()
    sensor_rows = tables[0].width if is_transposed else 0
    intake = Intake(saved, tuple(sensors), spec.mode, step, sensor_rows, plan)
    return replace(sheet, findings=(*sheet.findings, *left_out), files=signals), intake


def _upright(source: Source, options: ReadOptions, sensors: int = 0) -> pl.DataFrame:
    """A table with a row per sensor, turned. Later files may also stand upright already."""
    frame = read_table(source, options).frame
    if sensors and (frame.height != sensors or frame.width == sensors):
        return frame
    is_named = frame.dtypes[0] == pl.String
    names = frame[:, 0].to_list() if is_named else [f"column_{k + 1}" for k in range(len(frame))]
    frame = frame[:, int(is_named) :]
    if len(set(names) - {None}) < len(names) or not all(t.is_numeric() for t in frame.dtypes):
        raise InputError(
            "--layout rows needs a row of numbers per sensor, with at most a name of its own in "
            "front. If the sensors are columns, give --stream instead."
        )
    return frame.transpose(column_names=names)


def _free_columns(fleet: Fleet, keep: Sequence[str]) -> list[pl.Series]:
    roles, traces = fleet.roles, fleet.traces
    taken = {roles.target, roles.group, roles.split, *keep}
    named = zip(traces.sensors, traces.values, strict=True)
    sensors = [pl.Series(name, values, nan_to_null=True) for name, values in named]
    return [*sensors, *(column for column in fleet.columns if column.name not in taken)]


def _rows_follow_on(head: pl.DataFrame) -> bool:
    """Whether several columns, and not just one that the table is sorted by, move smoothly."""
    numbers = [c.drop_nulls().to_numpy() for c in head if c.dtype.is_numeric()]
    live = [v for v in numbers if len(v) > 30 and (np.diff(v) < 0).any() and (np.diff(v) > 0).any()]
    smooth = sum(np.mean(np.diff(v) ** 2) < 2 * (1 - _ALIKE) * v.var() for v in live)
    return smooth > 0 and smooth >= len(live) / 4


def _stamps(facts: pl.DataFrame) -> list[str]:
    """The columns that say when, dates first."""
    dated = [column.name for column in facts if column.dtype == pl.Datetime]
    return dated or [column.name for column in facts if is_time_like(column)]


def _is_stream(units: Units, stamp: str) -> bool:
    """Whether the rows are readings of tags, or follow on once each machine's are in order."""
    head = units.facts.head(_ROWS_TO_JUDGE_BY)
    if head[stamp].n_unique() <= head.height / 1.5:
        if any(names_a_tag(column.name) and column.dtype == pl.String for column in head):
            return True
        if machine := next((column.name for column in head if crosses(column, head[stamp])), None):
            return _rows_follow_on(head.sort(machine, stamp).drop(machine))
    return _rows_follow_on(head) or _rows_follow_on(head.sort(stamp, maintain_order=True))


def _is_counter(column: pl.Series, machines: np.ndarray) -> bool:
    """Whether a column only ever rises, apart from a few resets."""
    values = column.to_numpy()
    known = ~np.isnan(values)
    steps = np.diff(values[known])[np.diff(machines[known]) == 0]
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if len(rises) < 10 or len(falls) > len(rises) / 10:
        return False
    # A sensor that sweeps up and down falls as gently as it rises.
    return not len(falls) or bool(np.median(falls) > 5 * np.median(rises) and falls.min() > 0)


def _sort_out(
    columns: Sequence[pl.Series], machines: np.ndarray, trust: Sequence[str]
) -> tuple[list[str], list[Finding]]:
    sensors: list[str] = []
    left_out: dict[str, list[str]] = {kind: [] for kind in _LEFT_OUT}
    for column in columns:
        if not column.count():
            left_out["empty"].append(column.name)
        elif not column.dtype.is_numeric():
            left_out["not_numbers"].append(column.name)
        elif column.name in trust:
            sensors.append(column.name)
        elif is_id_like(column) or is_lot_like(column) or is_time_like(column):
            left_out["id_like"].append(column.name)
        else:
            (left_out["counter"] if _is_counter(column, machines) else sensors).append(column.name)
    findings = [
        Finding(kind, f"{_LEFT_OUT[kind]}: {listed(names)}.", tuple(names))
        for kind, names in left_out.items()
        if names
    ]
    return sensors, findings


def _require_some(sensors: Sequence[str], left_out: Sequence[Finding]) -> None:
    if not sensors:
        reasons = " ".join(finding.message for finding in left_out)
        raise InputError(f"No column holds measurements to watch. {reasons}".strip())


_LEFT_OUT = {
    "empty": "Left out because they hold no value",
    "not_numbers": "Left out because they hold text or dates (see --mode, --target and --time)",
    "id_like": "Left out because they name or date rows rather than measure (keep with --trust)",
    "counter": "Left out because they only count up (keep with --trust)",
}
