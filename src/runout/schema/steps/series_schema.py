"""From files to series, in the same way for fitting and for scoring."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.data.traces import hold_last_value
from runout.data.units import prepend_keys
from runout.read import respellings
from runout.schema.drift.sample import InputSample
from runout.schema.error_codes import Codes
from runout.schema.fleet import FleetSchema, reread_fleet
from runout.schema.status import Evidence
from runout.schema.steps.grid import TimeGrid
from runout.schema.steps.history import Floats, Key, RecentHistory, SeriesHistory
from runout.schema.steps.notes import SeriesNotes
from runout.schema.steps.placing import SeriesPlacer, TimedRows

ROW_COUNT = "step"  # the time column where the input has none
TARGET_COLUMN = "sensor"  # names the target in outputs, where there are several


@saved("forecast.known_input")
@dataclass(frozen=True)
class KnownInput:
    """An input that is known in advance. Text has a column for each label but the first."""

    name: str
    labels: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return (
            [f"{self.name} = {label}" for label in self.labels[1:]] if self.labels else [self.name]
        )

    def coded(self, column: pl.Series) -> list[Floats]:
        parts = [column == label for label in self.labels[1:]] if self.labels else [column]
        return [part.cast(pl.Float64).to_numpy() for part in parts]


@dataclass(frozen=True)
class FutureInputs:
    """The rows of ``--future``. Without an id they hold for every series."""

    time: pl.Series | None
    columns: pl.DataFrame
    findings: tuple[Finding, ...] = ()


def column_of(fleet: Fleet, name: str) -> pl.Series:
    if name in fleet.traces.sensors:
        values = fleet.traces.values[fleet.traces.sensors.index(name)]
        return pl.Series(name, values, nan_to_null=True)
    if name not in fleet.columns:
        raise InputError(f"The series lack the column '{name}', which the model was fitted with.")
    return fleet.columns[name]


def time_of(fleet: Fleet) -> pl.Series:
    return pl.Series(ROW_COUNT, fleet.traces.along + 1) if fleet.time is None else fleet.time


def read_future(
    sources: Sequence[Any], reading: FleetSchema, options: ReadOptions | None = None
) -> FutureInputs | None:
    """Whichever of the series' columns ``--future`` has, typed as they were there."""
    if not sources:
        return None
    names = (*reading.roles.id, *reading.sensors, *reading.columns)
    loose = replace(reading, sensors=(), columns=names, id_from_files=False)
    fleet = reread_fleet(sources, replace(loose, roles=replace(reading.roles, id=())), options)
    expected = ("repeated_stamps", "unsorted_samples")  # of several series read as one
    findings = tuple(f for f in fleet.findings if f.kind not in expected)
    return FutureInputs(fleet.time, fleet.columns, findings)


@saved("forecast.input_schema")
@dataclass(frozen=True)
class SeriesSchema:
    reading: dict[str, Any]  # a `FleetSchema`
    ids: tuple[str, ...]
    targets: tuple[str, ...]
    known: tuple[KnownInput, ...]
    watched: tuple[str, ...]
    grid: TimeGrid
    horizon: int
    error_codes: Codes = field(default_factory=dict)

    @property
    def known_columns(self) -> list[str]:
        return [name for each in self.known for name in each.columns]

    @property
    def sources(self) -> list[str]:
        """The input behind each of ``known_columns``."""
        return [each.name for each in self.known for _ in each.columns]

    @property
    def target_words(self) -> str:
        return "Reading" if self._several else self.targets[0]

    def keyed(self, keys: Sequence[Key], repeats: Any, table: pl.DataFrame) -> pl.DataFrame:
        """A table behind the columns that name its series; each key covers ``repeats`` rows."""
        names = [*self.ids, *[TARGET_COLUMN + "_" * (TARGET_COLUMN in self.ids)] * self._several]
        rows = np.repeat(np.arange(len(keys)), repeats)
        own = [pl.Series(n, [key[k] for key in keys], pl.String)[rows] for k, n in enumerate(names)]
        return prepend_keys(pl.DataFrame(own), table)

    def timed(
        self, histories: Sequence[SeriesHistory], slots: Sequence[np.ndarray], table: pl.DataFrame
    ) -> pl.DataFrame:
        """A table behind its id and time columns; each series has a row for each of its slots."""
        counts = [len(own) for own in slots]
        phases = np.repeat([history.phase for history in histories], counts)
        time = self.grid.stamps(np.concatenate(slots), phases).to_frame()
        return self.keyed([history.key for history in histories], counts, prepend_keys(time, table))

    @property
    def _several(self) -> bool:
        return len(self.targets) > 1

    def sample(self, fleet: Fleet) -> InputSample:
        """The readings that drift is judged by."""
        used = {*self.targets, *self.watched, *(each.name for each in self.known)}
        return InputSample.of_fleet(fleet, used)

    def evidence(self, fleet: Fleet, histories: Sequence[SeriesHistory]) -> Evidence:
        """A forecast rests on its machine's last row. Rows that only plan inputs do not count."""
        traces, sample, lasts = fleet.traces, self.sample(fleet), fleet.readings.lasts
        if self.known:
            is_read = ~np.isnan([traces.by_sensor[name] for name in self.targets]).all(axis=0)
            read = np.where(is_read, np.arange(len(sample)), -1)
            lasts = np.maximum.reduceat(read, traces.offsets[:-1])
        last_of = dict(zip(fleet.ids.rows() or [()], lasts, strict=True))
        rows = [last_of.get(history.key[: len(self.ids)], -1) for history in histories]
        places = np.repeat(rows, self.horizon)
        return Evidence(sample, places, fleet.coded, unscored=fleet.unscored())

    def histories(
        self, fleet: Fleet | None, plan: FutureInputs | None, memory: RecentHistory | None = None
    ) -> tuple[list[SeriesHistory], SeriesNotes]:
        """Each series on steps, after what ``memory`` has of it. Its inputs may yet have gaps."""
        notes, histories, has_time = SeriesNotes(), [], self.reading["roles"]["time"] is not None
        placer = SeriesPlacer(self.grid, self.horizon, has_time, notes)
        keys = memory.keys if memory else ()
        places = {key: place for place, key in enumerate(keys)}
        remembered = list(dict.fromkeys(key[: len(self.ids)] for key in keys))
        recorded = self._recorded(fleet, remembered, notes)
        planned = self._planned(plan, [machine for machine, _ in recorded], notes)
        for (machine, rows), ahead in zip(recorded, planned, strict=True):
            for k, target in enumerate(self.targets):
                key = machine + (target,) * self._several
                own = rows.values[:, [k, *range(len(self.targets), rows.values.shape[1])]]
                past = memory.recall(places[key]) if memory and key in places else None
                if history := placer.history(key, TimedRows(rows.along, own), ahead, past):
                    histories.append(history)
                else:
                    notes.note("empty", ", ".join(key))
        if not histories:
            raise InputError(f"{listed(self.targets)} has no readings. Give some to go on from.")
        return histories, notes

    def _recorded(
        self, fleet: Fleet | None, remembered: Sequence[Key], notes: SeriesNotes
    ) -> list[tuple[Key, TimedRows]]:
        """Each machine's targets, known inputs and watched sensors; no rows without a fleet."""
        if fleet is None:
            width = len(self.targets) + len(self.known_columns) + len(self.watched)
            return [
                (machine, TimedRows(np.zeros(0), np.zeros((0, width)))) for machine in remembered
            ]
        if fleet.ids.width != len(self.ids):
            raise InputError("The model is of one series, and these files overlap in time.")
        known = pl.DataFrame([column_of(fleet, each.name) for each in self.known])
        targets, watched = (
            [column_of(fleet, name).to_numpy() for name in names]
            for names in (self.targets, self.watched)
        )
        values = np.column_stack([*targets, *self._coded(known, notes), *watched])
        along = self.grid.axis(time_of(fleet))
        machines = _spelled_as(fleet.ids, remembered) or [()]
        spans = (slice(*ends) for ends in pairwise(fleet.traces.offsets))
        return [
            (m, TimedRows(along[own], values[own])) for m, own in zip(machines, spans, strict=True)
        ]

    def _planned(
        self, plan: FutureInputs | None, machines: Sequence[Key], notes: SeriesNotes
    ) -> list[TimedRows]:
        """Each machine's rows of the plan, matched by whichever id columns that has."""
        if plan is None or not self.known:
            return [TimedRows(np.zeros(0), np.zeros((0, len(self.known_columns))))] * len(machines)
        values = np.column_stack(self._coded(plan.columns, notes))
        along = np.zeros(len(values)) if plan.time is None else self.grid.axis(plan.time)
        places = [k for k, name in enumerate(self.ids) if name in plan.columns]
        wanted = [tuple(machine[k] for k in places) for machine in machines]
        keys = _spelled_as(plan.columns[:, [self.ids[k] for k in places]], wanted) if places else []
        rows: dict[Key, list[int]] = defaultdict(list)
        for row, key in enumerate(keys or [()] * len(values)):
            rows[key].append(row)
        return [TimedRows(along[rows[key]], values[rows[key]]) for key in wanted]

    def _coded(self, table: pl.DataFrame, notes: SeriesNotes) -> list[Floats]:
        columns = []
        for each in self.known:
            if each.name not in table:
                columns += [np.full(table.height, np.nan)] * len(each.columns)
                continue
            columns += each.coded(table[each.name])
            met = table[each.name].drop_nulls().unique().sort() if each.labels else ()
            for label in met:
                notes.note("new_labels", f"{each.name} = {label}", label not in each.labels)
        return columns

    def completed(self, histories: list[SeriesHistory], notes: SeriesNotes) -> list[SeriesHistory]:
        """Fill the gaps of known inputs, or refuse if most series lack them over the horizon."""
        if not self.known:
            return histories
        lacks = np.array([h.unknown_ahead.any(axis=0) for h in histories])
        if (mostly := lacks.mean(axis=0) > 0.5).any():
            column = int(mostly.argmax())
            one = histories[int(lacks[:, column].argmax())]
            step = one.end + one.unknown_ahead[:, column].argmax()
            raise InputError(
                f"The input '{self.sources[column]}' must be known for all {self.horizon:,} steps "
                f"of the horizon, and {one.quoted} lacks it at "
                f"{self.grid.stamps(np.array([step]), one.phase)[0]}. Give its values in --future "
                "FILE, or in rows with a blank target after the last reading."
            )
        completed = []
        for history, lacking in zip(histories, lacks, strict=True):
            blank = np.isnan(history.known[: len(history.y)]).any(axis=1) & ~np.isnan(history.y)
            notes.note("held_inputs", history.name, np.count_nonzero(blank))
            notes.note("unplanned", history.name, int(lacking.any()))
            known = hold_last_value(hold_last_value(history.known)[::-1])[::-1]
            completed.append(replace(history, known=np.nan_to_num(known)))
        return completed


def _spelled_as(ids: pl.DataFrame, keys: Sequence[Key]) -> list[Key]:
    """The rows of ``ids``, matched to ``keys`` as tables are joined: ``007`` is ``7``."""
    columns = []
    for place, column in enumerate(ids.cast(pl.String)):
        theirs = pl.Series([key[place] for key in keys], dtype=pl.String)
        changes = respellings(column, theirs, one_to_one=True) if keys else {}
        columns.append(column.replace(changes) if changes else column)
    return pl.DataFrame(columns).rows()
