"""Stacked traces, a row per sample, to flat arrays and a row of facts per unit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.read.cells.runs import count_distinct
from runout.read.cells.times import holds_whole_days
from runout.read.names import ROW_NUMBER_NAMES, hints_at_axis, names_an_axis, natural_order
from runout.read.table import Table
from runout.schema.axes import is_shared_axis
from runout.schema.input_schema import TraceSchema
from runout.schema.roles import inferred_role, unit_columns
from runout.schema.tables import digits_as_numbers
from runout.schema.traces.samples import Floats, SampleIndex, in_one_piece

NO_STEP = "(none)"
_DAY = 86_400.0


@dataclass(frozen=True)
class TraceSet:
    """One set of trace files: ``table`` has a row for each unit of ``traces``."""

    table: Table
    traces: tuple[Traces, ...]


class StackedTraces:
    """Builds traces from a stacked table, freeing each column once it is an array."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table, self.roles = replace(table, frame=table.frame.clear()), roles
        self.findings = list(table.findings)
        self.frame = self._with_ids(table.frame)
        self.samples = SampleIndex.of(self.frame, roles.id)

    def learn(self, plan: TraceSchema, *, timed_elsewhere: bool) -> TraceSchema:
        """Decide which column is the axis, which are sensors, and which describe whole units."""
        roles = self.roles
        step = roles.step if roles.step in self.frame.columns else None
        names = [name for name in self.frame.columns if name not in (*roles.id, step)]
        varying = [name for name in names if self.samples.any_varies(self.frame[name])]
        per_unit = unit_columns(roles)
        free = [name for name in varying if name not in per_unit]
        self.frame, types = digits_as_numbers(self.frame, self.table.form.types, free)
        self.table = replace(self.table, form=replace(self.table.form, types=types))
        along = roles.along if roles.along in names else None
        along = along or (roles.time if roles.time in varying else self._infer_axis(free))

        days = [
            name
            for name in free
            if along and types[along].kind == "clock" and holds_whole_days(self.frame[name])
        ]
        day = days[0] if days else None
        free = [name for name in free if name not in (along, day)]
        sensors = [n for n in free if types[n].kind == "number" and not self._is_counter(n)]
        left_out = [name for name in free if name not in sensors]
        if left_out:
            message = f"left out {listed(left_out)}: text, times and counters that vary in a unit"
            self._note(
                "unused_columns", f"{message} are no sensors. --step names a step.", left_out
            )
        if not sensors:
            raise InputError(
                f"{self.table.name}: no column of numbers varies within a unit "
                f"({listed(roles.id)}), so there are no traces. Check --id and --layout, or give "
                "the file as a table.",
                option="traces",
            )
        carried = [n for n in names if n in per_unit or (n not in varying and n != along)]
        if timed_elsewhere and roles.time in varying:
            carried.remove(roles.time)
        used = {*roles.id, *sensors, *carried, along, day, step}
        return replace(
            plan,
            form=replace(self.table.form, types={n: t for n, t in types.items() if n in used}),
            sensors={name: name for name in sensors},
            carried=tuple(carried),
            along=along,
            day=day,
            step=step,
        )

    def build(self, plan: TraceSchema, carried: Collection[str]) -> TraceSet:
        if plan.along and plan.day:
            midnight = self.frame[plan.day].dt.epoch("s")
            self.frame = self.frame.with_columns(self.frame[plan.along] + midnight)
        elif plan.along and self.table.form.types[plan.along].kind == "clock":
            self._unwrap_midnight(plan.along)
        if plan.along:
            self._sort(plan.along, plan.step)
        samples, frame = self.samples, self.frame
        units = [samples.first_known(frame[name]) for name in self.roles.id]
        units += [self._per_unit(name) for name in frame.columns if name in carried]
        steps, step_names = self._steps(plan.step)
        along = samples.viewed(frame[plan.along]) if plan.along else samples.positions()
        in_seconds = plan.along and self.table.form.types[plan.along].kind in ("time", "clock")
        tied = samples.ties(along, *([] if steps is None else [steps]))
        if count := np.count_nonzero(tied):
            message = f"kept {counted(count, 'sample')} with the same '{plan.along}' as another."
            self._note("repeated_stamps", message, [plan.along or ""])

        columns = [frame[name] for name in reversed(list(plan.sensors))]
        self.frame = frame = frame.clear()
        values = []
        while columns:
            values.append(samples.viewed(columns.pop()))
        if count:
            _sort_ties(values, tied)
        traces = Traces(
            tuple(plan.sensors.values()),
            tuple(values),
            along,
            samples.offsets,
            plan.along or "sample",
            "s" if in_seconds else "",
            steps,
            step_names,
        )
        table = replace(self.table, frame=pl.DataFrame(units), findings=tuple(self.findings))
        return TraceSet(table, (traces,) if values else ())

    def _with_ids(self, frame: pl.DataFrame) -> pl.DataFrame:
        ids = list(self.roles.id)
        if not any(frame[name].has_nulls() for name in ids):
            return frame
        named = frame[ids].drop_nulls()
        once_each = named.height and count_distinct(named, ids) == named.height < frame.height / 2
        if once_each:  # merged cells in a spreadsheet
            self._note("missing_ids", f"filled {listed(ids)} down from each unit's first row.", ids)
            frame = frame.with_columns(frame[ids].fill_null(strategy="forward"))
        return self._drop_blank_rows(frame, ids, "missing_ids")

    def _drop_blank_rows(self, frame: pl.DataFrame, names: list[str], kind: str) -> pl.DataFrame:
        kept = frame.drop_nulls(names)
        if not kept.height:
            raise InputError(f"{self.table.name}: no row has a {listed(names)}. Fill it in.")
        if lost := frame.height - kept.height:
            self._note(kind, f"left out {counted(lost, 'row')} with no {listed(names)}.", names)
        return kept

    def _infer_axis(self, names: Sequence[str]) -> str | None:
        ranked = []
        for place, name in enumerate(names):
            kind = self.table.form.types[name].kind
            sure = kind in ("time", "clock", "unclear date") or names_an_axis(name)
            unnamed = bool(self.table.form.positions) and place == 0
            if kind == "text" or not (sure or unnamed or hints_at_axis(name)):
                continue
            up, down = self.samples.rising(self._axis_values(name))
            ordered = min(up, down) < 0.01 and max(up, down) > (0 if sure else 0.9)
            if sure or (ordered and up > down):
                coarse = max(up, down) < 0.5 or holds_whole_days(self.frame[name])
                ranked.append((coarse, not ordered, kind != "time", not sure, place))
        along = names[min(ranked)[-1]] if ranked else self._shared_axis(names)
        if along is None:
            return None
        if self.table.form.types[along].kind == "unclear date":
            doubt = next(
                f for f in self.findings if f.kind == "unclear_dates" and along in f.columns
            )
            raise InputError(doubt.message)
        self.findings.append(
            inferred_role(self.table.name, "--along", [along], "which runs in each unit")
        )
        return along

    def _shared_axis(self, names: Sequence[str]) -> str | None:
        """A column on whose values all units are read, with a sensor beside it."""
        numbers = [name for name in names if self.table.form.types[name].kind == "number"]
        likely = [*filter(hints_at_axis, numbers), *numbers[:2]] if len(numbers) > 1 else []
        units = self.frame[list(self.roles.id)].to_struct()
        return next((name for name in likely if is_shared_axis(units, self.frame[name])), None)

    def _is_counter(self, name: str) -> bool:
        """Whether a column is a second axis, or the row numbers that pandas and R write."""
        if names_an_axis(name):
            return True
        head = self.frame[name].head(1000)
        return name in ROW_NUMBER_NAMES and bool((head.diff().drop_nulls() == 1).all())

    def _sort(self, along: str, step: str | None) -> None:
        if self.frame[along].has_nulls():
            self.frame = self._drop_blank_rows(self.frame, [along], "missing_stamps")
            self.samples = SampleIndex.of(self.frame, self.roles.id)
        stamps = self._axis_values(along)
        if falls := self.samples.falls(stamps):
            self._note("unsorted_samples", f"put each unit's rows in order of '{along}'.", [along])
        if falls or step:
            self.samples = self.samples.sorted_by(stamps, self._steps(step)[0])

    def _axis_values(self, name: str) -> Floats:
        """A column's samples. The column is made contiguous once, as an axis is read often."""
        self.frame = pl.DataFrame([in_one_piece(c) if c.name == name else c for c in self.frame])
        return self.samples.viewed(self.frame[name])

    def _unwrap_midnight(self, along: str) -> None:
        """Add a day to the morning times of a unit whose times have a gap of over 12 hours."""
        clock, ids = pl.col(along), self.roles.id
        morning = clock < _DAY / 2
        hole = clock.filter(~morning).min().over(ids) - clock.filter(morning).max().over(ids)
        wrapped = morning & (hole > _DAY / 2).fill_null(False) & (clock.max().over(ids) <= _DAY)
        self.frame = self.frame.with_columns(clock + wrapped * _DAY)

    def _steps(self, step: str | None) -> tuple[NDArray[np.int32] | None, tuple[str, ...]]:
        if step is None:
            return None, ()
        column = self.frame[step]
        labels = column.unique().cast(pl.String).fill_null(NO_STEP)
        names = sorted(set(labels), key=natural_order)
        codes = column.cast(pl.String).fill_null(NO_STEP).cast(pl.Enum(names)).to_physical()
        steps = codes.cast(pl.Int32).to_numpy(writable=True)
        return (steps if self.samples.order is None else steps[self.samples.order]), tuple(names)

    def _per_unit(self, name: str) -> pl.Series:
        column, roles = self.frame[name], self.roles
        varies = self.samples.varies(column)
        if not varies.any():
            return self.samples.first_known(column)
        if name != roles.time:
            unit = int(np.argmax(varies))
            rows = self.frame[self.samples.rows(np.arange(*self.samples.offsets[unit : unit + 2]))]
            values = listed(rows[name].drop_nulls().unique(maintain_order=True), 3)
            place = (
                f"'{name}' has several values ({values}) in unit {listed(rows[0, roles.id].row(0))}"
            )
            if name in unit_columns(roles):
                # A few values may come from an id that is too coarse. Many are a sensor's.
                is_sensor = 2 * rows[name].n_unique() > rows.height > 4
                raise InputError(
                    f"{self.table.name}: column {place}, but must have one for each unit. "
                    "Correct it, or add the column that tells these units apart to --id.",
                    column=name if is_sensor else None,
                )
            self._note("varying_fact", f"{place}, unlike in training; took the least.", [name])
        return self.samples.least(column)

    def _note(self, kind: str, message: str, columns: Sequence[str]) -> None:
        self.findings.append(Finding(kind, f"{self.table.name}: {message}", tuple(columns)))


def _sort_ties(sensors: list[Floats], tied: NDArray[np.bool_]) -> None:
    """Sort readings that share a stamp, so that the order of the file's rows does not count.

    Each sensor is sorted alone, so it does not matter either which others are read.
    """
    follows = np.append(False, tied)
    places = np.flatnonzero(follows | np.append(tied, False))
    groups = np.cumsum(~follows[places])
    for index, values in enumerate(sensors):
        readings = values[places]
        ordered = readings[np.lexsort((readings, groups))]
        if not np.array_equal(ordered, readings, equal_nan=True):
            sensors[index] = np.require(values, requirements="W")
            sensors[index][places] = ordered
