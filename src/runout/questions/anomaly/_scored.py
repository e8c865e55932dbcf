"""Scores with their reasons, row by row and as alarm events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.units import prepend_keys
from runout.explain import REASONS, format_cell
from runout.features import describe_interval
from runout.monitoring.checks import KINDS, MISSING, MOVED, NEW_MODE, STUCK
from runout.monitoring.modes import CHANGING, UNKNOWN
from runout.monitoring.monitor import Blame, Monitor, MonitorOutput
from runout.monitoring.sensor_data import SensorData
from runout.validation.events import runs

_LEAST_BLAME = 0.02
_OWN_WORDS = {MOVED: "was constant but moved", STUCK: "is stuck", MISSING: "is missing"}
_ONSET = 50  # rows; later, the fault has spread to sensors that only suffer from it
_SHORTEST_LULL = 10  # rows without an alarm that part two events


@dataclass(frozen=True)
class ScoredData:
    monitor: Monitor
    data: SensorData
    output: MonitorOutput
    blame: Blame  # of the rows in alarm

    @classmethod
    def of(
        cls, monitor: Monitor, data: SensorData, output: MonitorOutput | None = None
    ) -> "ScoredData":
        output = output or monitor.predict(data)
        return cls(monitor, data, output, monitor.blame(data, output.score > 1))

    @cached_property
    def alarm(self) -> np.ndarray:
        return self.output.score > 1

    @cached_property
    def places(self) -> np.ndarray:
        """Of each row in alarm, its row of ``blame``."""
        return np.cumsum(self.alarm) - 1

    def subject(self, row: int, source: int) -> str:
        """``flow is stuck``, ``flow = 3.2`` or ``force, 12 to 15 s``."""
        name, at = self.blame.sources[source], (self.places[row], source)
        if fault := self.blame.faults[at]:
            return f"{name} {_OWN_WORDS[fault]}"
        if stretch := self.blame.stretches[at]:
            return f"{name}, {describe_interval(stretch)}"
        if source >= len(self.data.names):
            return name
        value = float(self.data.values[row, source])
        return format_cell(name, None if np.isnan(value) else value)

    def frame(self) -> pl.DataFrame:
        output, modes = self.output, self.monitor.modes
        notes = np.where(output.mode == CHANGING, 1, 0)
        columns = {
            "score": pl.Series(output.score, nan_to_null=True),
            "alarm": pl.Series(self.alarm, dtype=pl.Int64),
            "alarm_kind": _named(KINDS, output.kind, self.alarm),
        }
        if len(modes.names) > 1 or modes.is_given:
            columns["mode"] = _named(modes.names, output.mode, output.mode >= 0)
        if self.data.is_stream:
            words = ("too little history", "changing mode")
            columns["note"] = _named(words, notes, np.isnan(output.score))
        if files := self.data.files:
            columns |= {column.name: column for column in files.columns(np.arange(len(self.data)))}
        return pl.DataFrame(columns | self._reasons())

    def _reasons(self) -> dict[str, pl.Series]:
        rows, shares = np.flatnonzero(self.alarm), self.blame.shares
        ranked = np.argsort(-shares, axis=1, kind="stable")[:, :REASONS]
        percents = [percent(whole / 100) for whole in range(101)]
        columns = {}
        for rank in range(REASONS):
            texts: list[str | None] = [None] * len(self.data)
            sources = ranked[:, rank].tolist() if rank < len(ranked.T) else []
            for place, source in enumerate(sources):
                if (share := shares[place, source]) >= _LEAST_BLAME:
                    subject = self.subject(rows[place], source)
                    texts[rows[place]] = f"{subject} ({percents[round(100 * share)]})"
            for row in np.flatnonzero(self.output.kind == NEW_MODE) if rank == 0 else ():
                mode = format_cell("mode", self.data.roles["mode"][int(row)])
                texts[row] = f"{mode} was not learned"
            columns[f"reason_{rank + 1}"] = pl.Series(texts, dtype=pl.String)
        return columns


def _named(names: tuple[str, ...], codes: np.ndarray, wanted: np.ndarray) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(wanted, codes, len(names)))


def in_input_order(data: SensorData, scores: pl.DataFrame) -> pl.DataFrame:
    """A row of scores per row of the data, behind its keys."""
    return prepend_keys(data.keys, scores)[np.argsort(data.rows, kind="stable")]


def scoring_findings(scored: ScoredData) -> list[Finding]:
    """What the model has not seen before, and which sensors raised alarms of their own."""
    data, monitor, findings = scored.data, scored.monitor, []
    if (is_new := scored.output.mode == UNKNOWN).any():
        labels = data.roles["mode"].filter(is_new).fill_null("").unique().sort()
        message = (
            f"{counted(int(is_new.sum()), data.noun)} are in alarm because the normal data has "
            f"too little or nothing of their mode: {listed(labels)}. Add normal data of it."
        )
        findings.append(Finding("new_mode", message))
    streams = [e.stream_preprocessor for e in monitor.ensembles if e.stream_preprocessor]
    known = {name for stream in streams for name in stream.baselines.machines}
    if streams and (new := [name for name in data.machine_names if name not in known]):
        how = (
            "take their level from their own first readings"
            if streams[0].baselines.settling
            else "are compared with the one machine that was learned"
        )
        message = f"The model has not seen {listed(new)}. They {how}, so the rate may not hold."
        findings.append(Finding("new_machine", message))
    for fault, words in _OWN_WORDS.items():
        columns = np.flatnonzero((scored.blame.faults == fault).any(axis=0))
        if names := tuple(scored.blame.sources[column] for column in columns):
            message = f"A sensor that {words} raised its own alarm: {listed(names)}."
            findings.append(Finding(f"sensor_{KINDS[fault]}", message, names))
    return findings


@dataclass(frozen=True)
class AlarmEvent:
    """Rows that are in alarm together. Outside a stream, an event is one row."""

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


def episodes(data: SensorData, alarm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of each event. An alarm that flickers is one event."""
    if not data.is_stream or not alarm.any():
        return np.flatnonzero(alarm), np.flatnonzero(alarm)
    stretch = np.cumsum(data.starts)
    firsts, lasts = runs(alarm, stretch)
    apart = (firsts[1:] - lasts[:-1] > _SHORTEST_LULL) | (stretch[firsts[1:]] > stretch[lasts[:-1]])
    return firsts[np.r_[True, apart]], lasts[np.r_[apart, True]]


def find_events(scored: ScoredData, alarm: np.ndarray) -> list[AlarmEvent]:
    """The events among the alarms under a mask."""
    output, blame, events = scored.output, scored.blame, []
    for first, last in zip(*episodes(scored.data, alarm), strict=True):
        rows = first + np.flatnonzero(alarm[first : last + 1])
        peak = int(rows[output.score[rows].argmax()])
        onset, faults = rows[:_ONSET], blame.faults[scored.places[rows]]
        shares = np.log1p(output.score[onset]) @ blame.shares[scored.places[onset]]
        shares /= max(shares.sum(), 1e-300)
        # A sensor's own alarm names the event if it is there for most of it.
        kind = int(np.bincount(output.kind[rows]).argmax())
        own = np.where((faults > 0).mean(axis=0) > 0.5, faults.max(axis=0), 0)
        ranked = np.lexsort((-shares, own == 0))[:REASONS].tolist()
        blamed = tuple((k, float(shares[k])) for k in ranked if shares[k] >= _LEAST_BLAME or own[k])
        reasons = []
        for source, share in blamed:
            stretch = blame.stretches[scored.places[peak], source]
            where = f", {describe_interval(stretch)}" if stretch else ""
            words = f" {_OWN_WORDS[own[source]]}" if own[source] else f"{where} ({percent(share)})"
            reasons.append(blame.sources[source] + words)
        reasons += ["a mode that was not learned"] * (kind == NEW_MODE)
        score = float(output.score[peak])
        events.append(
            AlarmEvent(int(first), int(last), peak, score, KINDS[kind], blamed, (*reasons,))
        )
    return events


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
