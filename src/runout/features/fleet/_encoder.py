"""The features of a fleet, and their values at given times."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.as_of import last_entry, time_since, values_at, window_counts
from runout.data.codes import TableArrays
from runout.data.examples import FeatureKind, SequenceColumns
from runout.data.fleet import LogEntries, Plant, Timeline, time_as_numbers
from runout.data.tags import saved
from runout.features._table import CategoryEncoder, ColumnArrays
from runout.features.fleet._sensors import Column, FleetFeature, SensorEncoder
from runout.features.fleet._windows import WindowLengths

_MOST_KINDS = 40  # of one column of codes; rarer ones count only among all the log's entries
_FEWEST_OF_A_KIND = 5
_MOST_CATEGORIES = 32
_LARGEST = 1e30
_FAILURES, _REPAIRS, _CONDITIONS = range(3)  # places in `Plant.logs`
_ATTRIBUTES = -1


@dataclass(frozen=True)
class FleetMatrix:
    x: np.ndarray  # moments x measures, float32
    measures: tuple[FleetFeature, ...]  # those of one source stand together

    @property
    def course(self) -> SequenceColumns | None:
        """For recurrent networks: the columns of sensor and event sequences, and static columns."""
        steps: dict[str, list[int]] = {}
        for place, measure in enumerate(self.measures):
            if measure.kind == FeatureKind.READING:
                steps.setdefault(measure.source, []).append(place)
        static = [
            m.kind == FeatureKind.NUMBER and (m.source not in steps or m.form != "number")
            for m in self.measures
        ]
        return (
            SequenceColumns(np.array(list(steps.values())).T, np.flatnonzero(static))
            if steps
            else None
        )


@saved("fleet.event_count")
@dataclass(frozen=True)
class EventCounter:
    """Counts the entries with one label in one log, or all entries if ``column`` is None."""

    source: str
    log: int
    column: str | None = None
    label: str | None = None


@saved("fleet.state_feature")
@dataclass(frozen=True)
class StateEncoder:
    """A machine's attribute, or the latest value in a column of a log."""

    source: str
    log: int
    column: str
    categories: CategoryEncoder | None

    def cells(self, plant: Plant) -> pl.Series:
        table = plant.attributes if self.log == _ATTRIBUTES else plant.logs[self.log].states
        return table[self.column]


@saved("fleet.encoder")
@dataclass(frozen=True)
class FleetEncoder:
    """The feature definitions. Statistics of the fleet's behaviour are learned later, per fold."""

    spans: WindowLengths
    gauges: tuple[SensorEncoder, ...]
    tallies: tuple[EventCounter, ...]
    parts: tuple[str, ...]  # the components that are repaired or fail
    states: tuple[StateEncoder, ...]

    @classmethod
    def learn(cls, plant: Plant, spans: WindowLengths, until: float) -> "FleetEncoder":
        """The sensors' scales come from the readings before ``until``."""
        traces, logs = plant.fleet.traces, plant.logs
        is_early = traces.along < until
        gauges = tuple(SensorEncoder.learn(n, own[is_early]) for n, own in traces.by_sensor.items())
        tallies = [EventCounter("failures", _FAILURES)]
        tallies += [EventCounter("repairs", _REPAIRS)] * bool(len(plant.repairs.timeline))
        for place, log in enumerate(logs[3:], start=3):
            tallies += [EventCounter(log.name, place)] * bool(
                log.codes.width or not log.states.width
            )
            tallies += [
                EventCounter(
                    label if label[0].isalpha() else f"{c.name} {label}", place, c.name, label
                )
                for c in log.codes
                for label in _commonest(c, _MOST_KINDS, _FEWEST_OF_A_KIND)
            ]
        named = [column for log in logs[:2] for column in log.codes]
        parts = _commonest(pl.concat(named), _MOST_KINDS, _FEWEST_OF_A_KIND) if named else ()
        tables = [(_ATTRIBUTES, plant.attributes), *enumerate(log.states for log in logs)]
        states = [
            StateEncoder(column.name, place, column.name, _categories(column))
            for place, table in tables
            for column in table
        ]
        taken = Counter([*traces.sensors, *map(_age_of, parts)])

        def apart(source: str) -> str:
            taken[source] += 1
            return source if taken[source] == 1 else f"{source} ({taken[source]})"

        states = [replace(each, source=apart(each.source)) for each in states]
        tallies = [replace(each, source=apart(each.source)) for each in tallies]
        return cls(spans, gauges, tuple(tallies), tuple(sorted(parts)), tuple(states))

    def without(self, columns: Collection[str]) -> "FleetEncoder":
        """This encoder without some columns of the readings."""
        gauges = tuple(gauge for gauge in self.gauges if gauge.name not in columns)
        states = (s for s in self.states if s.log != _CONDITIONS or s.column not in columns)
        return replace(self, gauges=gauges, states=tuple(states))

    def unknown_labels(self, plant: Plant) -> dict[str, list[str]]:
        """By column, the codes and categories that have no feature of their own."""
        known: dict[tuple[int, str], set[str | None]] = {}
        for tally in self.tallies:
            if tally.column:
                known.setdefault((tally.log, tally.column), set()).add(tally.label)
        columns = [(plant.logs[log].codes[name], own) for (log, name), own in known.items()]
        columns += [
            (s.cells(plant), set(s.categories.categories)) for s in self.states if s.categories
        ]
        found = {
            c.name: sorted(set(c.drop_nulls().unique().cast(pl.String)) - own) for c, own in columns
        }
        return {name: labels for name, labels in found.items() if labels}

    def measures(self, plant: Plant) -> tuple[FleetFeature, ...]:
        nowhere = Timeline(np.zeros(0), np.zeros_like(plant.fleet.traces.offsets))
        return tuple(measure for measure, _ in self._columns(plant, nowhere))

    def matrix(self, plant: Plant, at: Timeline) -> FleetMatrix:
        """A row per moment, from what was on record about its machine at that time."""
        measures = self.measures(plant)
        x = np.empty((len(at), len(measures)), np.float32, order="F")
        for place, (_, values) in enumerate(self._columns(plant, at)):
            np.clip(values, -_LARGEST, _LARGEST, out=x[:, place], casting="unsafe")
        return FleetMatrix(x, measures)

    def age(self, plant: Plant, at: Timeline, part: str | None = None) -> np.ndarray:
        """The time since a component, or any, last failed or was repaired."""
        since = [time_since(_of_part(log, part), at) for log in plant.logs[:2]]
        age = np.fmin(*since)
        # A running number, such as cycles, counts from when the machine was new.
        return age if self.spans.in_seconds else np.where(np.isnan(age), at.times, age)

    def _columns(self, plant: Plant, at: Timeline) -> Iterator[Column]:
        traces, spans = plant.fleet.traces, self.spans
        for gauge in self.gauges:
            values = traces.values[traces.sensors.index(gauge.name)]
            yield from gauge.columns(plant.fleet.readings, values, at, spans)
        for tally in self.tallies:
            entries = plant.logs[tally.log].of_kind(tally.column, tally.label)
            is_event = tally.log not in (_FAILURES, _REPAIRS)
            yield FleetFeature(tally.source, "time since the last", "time"), time_since(entries, at)
            for width in spans.rolling if is_event else (spans.past,):
                words = f"count in {spans.words(width)}"
                yield FleetFeature(tally.source, words), window_counts(entries, at, width)
            if is_event and spans.lookback:
                for end in spans.lookback.ends:
                    count = window_counts(entries, at.shifted(-end), spans.lookback.step)
                    words = f"count {spans.step_words(end)}"
                    yield FleetFeature(tally.source, words, kind=FeatureKind.READING), count
        yield FleetFeature("time since any repair or failure", form="age"), self.age(plant, at)
        for part in self.parts:
            yield FleetFeature(_age_of(part), form="age"), self.age(plant, at, part)
        for state in self.states:
            yield from _state_columns(state, plant, at)


def _age_of(part: str) -> str:
    return f"age of {part}"


def _of_part(log: LogEntries, part: str | None) -> Timeline:
    """An entry in a log without components is about the whole machine."""
    return log.of_kind(log.codes.columns[0] if part and log.codes.width else None, part)


def _commonest(column: pl.Series, most: int, fewest: int = 1) -> tuple[str, ...]:
    tally = column.drop_nulls().alias("label").value_counts().filter(pl.col("count") >= fewest)
    return tuple(tally.sort("count", "label", descending=[True, False])["label"].head(most))


def _categories(column: pl.Series) -> CategoryEncoder | None:
    if column.dtype != pl.String:
        return None
    return CategoryEncoder(column.name, _commonest(column, _MOST_CATEGORIES))


def _state_columns(state: StateEncoder, plant: Plant, at: Timeline) -> Iterator[Column]:
    column, places = state.cells(plant), at.machines
    if state.log != _ATTRIBUTES:
        known = np.flatnonzero(column.is_not_null())
        column, places = (
            column.gather(known),
            last_entry(plant.logs[state.log].timeline.only(known), at),
        )
    if state.categories:
        # The blank at the end serves the moments before the first entry, whose place is -1.
        text = column.cast(pl.String).extend_constant(None, 1)
        values = np.hstack(
            state.categories.blocks(ColumnArrays(TableArrays(text.to_frame())), places)
        )
        for feature, each in zip(state.categories.features, values.T, strict=True):
            rest = (0, feature.kind, feature.opposite)
            yield (
                FleetFeature(
                    state.source, feature.name, "flag" if feature.opposite else "number", *rest
                ),
                each,
            )
    elif column.dtype == pl.Datetime:
        elapsed = at.times - values_at(time_as_numbers(column), places)
        # A date that lies ahead, such as that of retirement, was not known yet.
        yield (
            FleetFeature(state.source, "time since", "time"),
            np.where(elapsed >= 0, elapsed, np.nan),
        )
    else:
        yield FleetFeature(state.source), values_at(time_as_numbers(column), places)
