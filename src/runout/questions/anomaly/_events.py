"""Alarms as an operator meets them: a start, an end, a peak and the sensors to blame."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.formatting import percent
from runout.data.units import prepend_keys
from runout.explain import REASONS
from runout.features import describe_interval
from runout.questions.anomaly._checks import KINDS, NEW_MODE
from runout.questions.anomaly._scored import LEAST_BLAME, OWN_WORDS, Scored
from runout.questions.anomaly._sheet import Sheet
from runout.validation.events import runs

_ONSET = 50  # rows; later, the fault has spread to sensors that only suffer from it
_SHORTEST_LULL = 10  # rows without an alarm that part two events


@dataclass(frozen=True)
class Event:
    """Rows of a sheet. Outside a stream, an event is one row."""

    first: int
    last: int
    peak: int
    score: float
    kind: str
    blamed: tuple[tuple[int, float], ...]  # sources with their shares, strongest first
    reasons: tuple[str, ...]

    @property
    def size(self) -> int:
        return self.last - self.first + 1


def episodes(sheet: Sheet, alarm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of each event. An alarm that flickers is one event."""
    if sheet.shape != "stream" or not alarm.any():
        return np.flatnonzero(alarm), np.flatnonzero(alarm)
    stretch = np.cumsum(sheet.starts)
    firsts, lasts = runs(alarm, stretch)
    apart = (firsts[1:] - lasts[:-1] > _SHORTEST_LULL) | (stretch[firsts[1:]] > stretch[lasts[:-1]])
    return firsts[np.r_[True, apart]], lasts[np.r_[apart, True]]


def find_events(scored: Scored, alarm: np.ndarray) -> list[Event]:
    """The events among the alarms under a mask."""
    readout, blame, events = scored.readout, scored.blame, []
    for first, last in zip(*episodes(scored.sheet, alarm), strict=True):
        rows = first + np.flatnonzero(alarm[first : last + 1])
        peak = int(rows[readout.score[rows].argmax()])
        onset, faults = rows[:_ONSET], blame.faults[scored.places[rows]]
        shares = np.log1p(readout.score[onset]) @ blame.shares[scored.places[onset]]
        shares /= max(shares.sum(), 1e-300)
        # A sensor's own alarm names the event if it is there for most of it.
        kind = int(np.bincount(readout.kind[rows]).argmax())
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
        score = float(readout.score[peak])
        events.append(Event(int(first), int(last), peak, score, KINDS[kind], blamed, (*reasons,)))
    return events


def stamps(sheet: Sheet) -> pl.Series:
    """Each row's time, or else its row number in the input."""
    if sheet.shape == "stream" and "time" in sheet.marks.columns:
        return sheet.keys[:, -1]
    return pl.Series("row", sheet.rows + 1)


def id_columns(sheet: Sheet, rows: np.ndarray) -> pl.DataFrame:
    has_time = sheet.shape == "stream" and "time" in sheet.marks.columns
    columns = sheet.keys.get_columns()[: sheet.keys.width - has_time]
    return pl.DataFrame([column.gather(rows) for column in columns])


def events_table(scored: Scored, events: list[Event]) -> pl.DataFrame:
    sheet, when = scored.sheet, stamps(scored.sheet)
    firsts, lasts, peaks = (
        np.array([(e.first, e.last, e.peak) for e in events], int).reshape(-1, 3).T
    )
    columns = {"row": when.gather(firsts)}
    if sheet.shape == "stream":
        columns = {"start": when.gather(firsts), "end": when.gather(lasts)}
        columns |= {"peak": when.gather(peaks), "readings": pl.Series(lasts - firsts + 1)}
    columns["score"] = pl.Series([event.score for event in events], dtype=pl.Float64)
    columns["alarm_kind"] = pl.Series([event.kind for event in events], dtype=pl.String)
    for rank in range(REASONS):
        texts = [event.reasons[rank] if rank < len(event.reasons) else None for event in events]
        columns[f"reason_{rank + 1}"] = pl.Series(texts, dtype=pl.String)
    return prepend_keys(id_columns(sheet, firsts), pl.DataFrame(columns))
