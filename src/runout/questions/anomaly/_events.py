"""Alarm events: rows that are in alarm together, in the units of the sensor to blame."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.formatting import duration, number, percent
from runout.data.units import prepend_keys
from runout.explain import REASONS
from runout.features import describe_interval
from runout.monitoring.behaviour_limits import quantiles
from runout.monitoring.checks import KINDS, NEW_MODE
from runout.monitoring.sensor_data import SensorData
from runout.questions.anomaly._scored import LEAST_BLAME, OWN_WORDS, ScoredData
from runout.validation.events import runs

_ONSET = 50  # rows; later, the fault has spread to sensors that only suffer from it
_SHORTEST_LULL = 10  # rows without an alarm that part two events
_TAKES_OVER, _CLEAR_BLAME = 10, 0.8  # rows in a row, and its share in them
_COMPARED = 60  # readings of each other machine, spread over the event
_ALIKE = 0.5  # of an event's deviation, from which the other machines share it


@dataclass(frozen=True)
class AlarmEvent:
    """Outside a stream, an event is one row."""

    first: int
    last: int
    peak: int
    score: float
    kind: str
    blamed: tuple[tuple[int, float], ...]  # sources with their shares, strongest first
    reasons: tuple[str, ...]
    actual: float = np.nan  # of the first source: means over the rows in alarm
    expected: float = np.nan
    others_actual: float = np.nan  # on the median other machine, at that time
    others_deviation: float = np.nan

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def is_fleet_wide(self) -> bool:
        deviation = self.actual - self.expected
        return bool(self.others_deviation * deviation > _ALIKE * deviation**2)


def episodes(data: SensorData, alarm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of each event. An alarm that flickers is one event."""
    if not data.is_stream or not alarm.any():
        return np.flatnonzero(alarm), np.flatnonzero(alarm)
    stretch = np.cumsum(data.starts)
    firsts, lasts = runs(alarm, stretch)
    apart = (firsts[1:] - lasts[:-1] > _SHORTEST_LULL) | (stretch[firsts[1:]] > stretch[lasts[:-1]])
    return firsts[np.r_[True, apart]], lasts[np.r_[apart, True]]


def _event_rows(scored: ScoredData, alarm: np.ndarray) -> list[np.ndarray]:
    """The rows in alarm of each event. A second fault must not hide inside a long first one."""
    events, has_limits = [], scored.monitor.has_behaviour
    for first, last in zip(*episodes(scored.data, alarm), strict=True):
        rows, cuts = first + np.flatnonzero(alarm[first : last + 1]), []
        if has_limits and len(rows) > _TAKES_OVER:
            shares = scored.blame.shares[scored.places[rows]]
            leads = shares.argmax(axis=1)
            starts, ends = runs(shares.max(axis=1) > _CLEAR_BLAME, leads)
            known = {shares[:_TAKES_OVER].sum(axis=0).argmax()}
            for start in starts[ends - starts + 1 >= _TAKES_OVER]:
                cuts += [start] * int(start > 0 and leads[start] not in known)
                known.add(leads[start])
        events += np.split(rows, cuts)
    return events


def find_events(scored: ScoredData, alarm: np.ndarray) -> list[AlarmEvent]:
    """The events among the alarms under a mask."""
    output, blame, events = scored.output, scored.blame, []
    for rows in _event_rows(scored, alarm):
        peak = int(rows[output.score[rows].argmax()])
        onset, faults = rows[:_ONSET], blame.faults[scored.places[rows]]
        shares = np.log1p(output.score[onset]) @ blame.shares[scored.places[onset]]
        shares /= max(shares.sum(), 1e-300)
        # A sensor's own alarm names the event if it is there for most of it.
        kind = int(np.bincount(output.kind[rows]).argmax())
        own = np.where((faults > 0).mean(axis=0) > 0.5, faults.max(axis=0), 0)
        ranked = np.lexsort((-shares, own == 0))[:REASONS].tolist()
        blamed = tuple((k, float(shares[k])) for k in ranked if shares[k] >= LEAST_BLAME or own[k])
        reasons = []
        for source, share in blamed:
            stretch = blame.stretches[scored.places[peak], source]
            where = f", {describe_interval(stretch)}" if stretch else ""
            words = f" {OWN_WORDS[own[source]]}" if own[source] else f"{where} ({percent(share)})"
            reasons.append(blame.sources[source] + words)
        reasons += ["a mode that was not learned"] * (kind == NEW_MODE)
        score = float(output.score[peak])
        levels = _levels(scored, rows, blamed[0][0]) if blamed else ()
        ends = int(rows[0]), int(rows[-1])
        events.append(AlarmEvent(*ends, peak, score, KINDS[kind], blamed, (*reasons,), *levels))
    return events


def _levels(scored: ScoredData, rows: np.ndarray, source: int) -> tuple[float, ...]:
    """A sensor's mean and expected mean, on the side where it mostly deviates."""
    if source >= len(scored.data.names):
        return ()
    actual = scored.data.values[rows, source]
    expected = scored.blame.expected[scored.places[rows], source]
    deviations = np.nan_to_num(actual - expected)
    side = deviations * deviations.sum() > 0
    return (float(actual[side].mean()), float(expected[side].mean())) if side.any() else ()


def with_other_machines(scored: ScoredData, events: list[AlarmEvent]) -> list[AlarmEvent]:
    """What the blamed sensor did elsewhere meanwhile. No score depends on it."""
    data, deviations = scored.data, scored.deviations
    if deviations is None or len(data.firsts) < 2 or not events:
        return events
    firsts, lasts = np.array([(event.first, event.last) for event in events]).T
    sources = np.array([e.blamed[0][0] if np.isfinite(e.actual) else 0 for e in events])[:, None]
    means = np.full((len(data.firsts), 2, len(events)), np.nan)
    for own, rows in zip(means, np.split(np.arange(len(data)), data.firsts[1:]), strict=True):
        starts = data.along[rows].searchsorted(data.along[firsts])
        counts = data.along[rows].searchsorted(data.along[lasts], "right") - starts
        spread = starts[:, None] + counts[:, None] * np.arange(_COMPARED) // _COMPARED
        cells = rows[spread.clip(max=len(rows) - 1)], sources
        is_other = (counts > 0) & (data.machines[firsts] != data.machines[rows[0]])
        is_known = ~np.isnan(deviations[cells]) & is_other[:, None]
        sums = np.where(is_known, [data.values[cells], deviations[cells]], 0).sum(axis=2)
        own[:] = sums / np.where(is_known.any(axis=1), is_known.sum(axis=1), np.nan)
    return [
        replace(event, others_actual=actual, others_deviation=deviation)
        if np.isfinite(event.actual)
        else event
        for event, actual, deviation in zip(events, *quantiles(means, 0.5)[0].tolist(), strict=True)
    ]


def stamps(data: SensorData) -> pl.Series:
    """Each row's time, or else its row number in the input."""
    return (
        data.keys[:, -1]
        if data.is_stream and "time" in data.roles
        else pl.Series("row", data.rows + 1)
    )


def id_columns(data: SensorData, rows: np.ndarray) -> pl.DataFrame:
    has_time = data.is_stream and "time" in data.roles
    columns = data.keys.get_columns()[: data.keys.width - has_time]
    return pl.DataFrame([column.gather(rows) for column in columns])


def events_table(scored: ScoredData, events: list[AlarmEvent]) -> pl.DataFrame:
    """The other machines are shown where the deviations of all were kept, as in a study."""
    data, when = scored.data, stamps(scored.data)
    firsts, lasts, peaks = (
        np.array([(e.first, e.last, e.peak) for e in events], int).reshape(-1, 3).T
    )
    columns = {"row": when.gather(firsts)}
    if data.is_stream:
        columns = {"start": when.gather(firsts), "end": when.gather(lasts)}
        columns |= {"peak": when.gather(peaks), "readings": pl.Series(lasts - firsts + 1)}
    columns["score"] = pl.Series([event.score for event in events], dtype=pl.Float64)
    columns["alarm_kind"] = pl.Series([event.kind for event in events], dtype=pl.String)
    if scored.monitor.has_behaviour:
        names = [scored.blame.sources[e.blamed[0][0]] if e.blamed else None for e in events]
        columns["sensor"] = pl.Series(names, dtype=pl.String)
        has_others = scored.deviations is not None and len(data.firsts) > 1
        for name in ("actual", "expected", *["others_actual", "others_deviation"] * has_others):
            values = pl.Series([getattr(e, name) for e in events], dtype=pl.Float64)
            columns[name] = values.fill_nan(None)
        if has_others:
            columns["fleet_wide"] = pl.Series(
                [int(e.is_fleet_wide) for e in events], dtype=pl.Int64
            )
    for rank in range(REASONS):
        texts = [event.reasons[rank] if rank < len(event.reasons) else None for event in events]
        columns[f"reason_{rank + 1}"] = pl.Series(texts, dtype=pl.String)
    return prepend_keys(id_columns(data, firsts), pl.DataFrame(columns))


def time_words(data: SensorData, row: int) -> str:
    stamp = stamps(data)
    if stamp.dtype == pl.Datetime:
        return f"{stamp[row]:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    return f"{stamp.name} {stamp[row]:.10g}"


def subject_words(data: SensorData, row: int) -> str:
    """A machine or a unit; nothing for a lone machine."""
    ids = id_columns(data, np.array([row]))
    named = ", ".join(column[0] or "" for column in ids if column.dtype == pl.String)
    named = f"{ids.columns[0]} {named}" if named.isdigit() else named
    return named if named or data.is_stream else f"row {data.rows[row] + 1}"


def length_words(data: SensorData, span: float) -> str:
    if data.is_dated:
        return duration(span)
    has_time = "time" in data.roles
    return f"{number(span)} ({stamps(data).name})" if has_time else f"{span:,.0f} rows"
