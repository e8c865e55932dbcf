"""Alert episodes, each logged once: a machine in alarm, silent or with faulty inputs, or drift."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import counted, duration
from runout.live._actions import ALARM, add_tables
from runout.live._machine import MachineState
from runout.live._normals import NormalLog
from runout.live._readings import LONE_MACHINE
from runout.live._scorer import ScoredReadings
from runout.live._state import WatchState, transaction, utc_timestamp
from runout.live._trends import TrendLog
from runout.pipeline.new_normal import FALSE_ALARM
from runout.pipeline.status import CHECK_DATA, STATUS
from runout.pipeline.stream import QUIET_READINGS, Follower
from runout.schema.drift.recent import WINDOW

SILENT = "silent"
_NO_LONGER_SHELVED = """
SELECT number, closed_at IS NULL AND judgement IS NULL
FROM withheld CROSS JOIN worked_alerts ON alert = number WHERE shelved_until IS NULL
"""
_DISMISSED = f"""
SELECT number FROM worked_alerts WHERE closed_at IS NULL AND judgement = '{FALSE_ALARM}'
"""
_WORSE = 2  # times the highest figure that was judged a false alarm
_SEVERAL = "other inputs"
_SOUND_READINGS = 2 * WINDOW  # normal readings that end a drift episode, also after a restart


@dataclass
class _Episode:
    number: int
    last_seen: float  # the time of its last alarm; for inputs, the count of readings then


def alert_reasons(scores: dict[str, Any]) -> list[str]:
    return [text for name, text in scores.items() if name.startswith("reason_") and text]


def _called(name: str) -> str:
    """A machine's name as the start of a sentence."""
    return f"No. {name}" if name.isdigit() else name.capitalize() if name == LONE_MACHINE else name


class AlertLog:
    """Opens and closes alerts. Call its methods inside the batch's transaction."""

    def __init__(self, state: WatchState, follower: Follower, destinations: Sequence[str]) -> None:
        self._database, self._follower, self._destinations = state.database, follower, destinations
        query = "SELECT kind, coalesce(machine, input), number, last_seen FROM alerts"
        self._open = {
            (kind, subject): _Episode(*rest)
            for kind, subject, *rest in state.database.execute(f"{query} WHERE closed_at IS NULL")
        }
        self.news: list[str] = []  # messages to print after the commit
        add_tables(state.database)
        self._state, self.trends, self.normals = state, TrendLog(state.database), NormalLog(state)
        self._taken_up: object = None
        self._dismissed: set[int] = set()  # open alarms that were judged false
        self._told: set[str] = set()  # the notes that were printed

    def take_up_actions(self, follower: Follower) -> None:
        """Follow what people did on the page. Call it between batches, outside a transaction."""
        execute = self._database.execute
        latest = execute("SELECT max(number) FROM actions").fetchone()
        due = execute(_NO_LONGER_SHELVED).fetchall()
        if latest == self._taken_up and follower is self._follower and not due:
            return
        with transaction(self._database):
            for name in self.normals.take_up(follower):
                self.news.append(f"{_called(name)} learns its new normal from its next readings.")
                if (ALARM, name) in self._open:
                    self._close((ALARM, name))
            self._dismissed = {number for (number,) in execute(_DISMISSED)}
            for number, is_wanted in due:
                execute("DELETE FROM withheld WHERE alert = ?", [number])
                if is_wanted:
                    self._send(number)
        self._follower, self._taken_up = follower, latest

    def follow(self, scored: ScoredReadings, table: pl.DataFrame) -> None:
        """Open and close each machine's episodes. ``table`` holds the scores as they are logged."""
        calm = self._follower.calm
        self.trends.begin(scored, self._follower)
        self.normals.save((name for name, _ in scored.machines), self._follower)
        if self._state.get("watched_since") is None:
            first = table["time"].min() if self._follower.is_dated else utc_timestamp()
            self._state.set(watched_since=first)
        self._follow(ALARM, scored.alarm, calm, scored, table)
        self._follow(
            CHECK_DATA, scored.is_unjudged, QUIET_READINGS * self._follower.step, scored, table
        )

    def _follow(
        self, kind: str, flags: np.ndarray, calm: float, scored: ScoredReadings, table: pl.DataFrame
    ) -> None:
        times, alarms, renewals = scored.times.tolist(), flags.tolist(), scored.is_renewed.tolist()
        concerned = [m for m in scored.machines if (kind, m[0]) in self._open or any(alarms[m[1]])]
        keys = {row: (kind, name) for name, own in concerned for row in range(own.start, own.stop)}
        spans: dict[int, list[int]] = {}  # by alert, its rows
        figures, peaks = table[self._follower.headline], dict(self._state.get("peaks", ()))
        for row in sorted(keys, key=times.__getitem__):
            episode = self._open.get(keys[row])
            is_clear = not (alarms[row] or scored.is_unjudged[row])  # no evidence ends no alarm
            is_calm = episode and is_clear and times[row] - episode.last_seen >= calm
            figure = (self._follower.limit and alarms[row] and figures[row]) or 0.0
            # A nuisance that lasts must not hide a fault that comes on top of it.
            is_dismissed = episode and episode.number in self._dismissed
            is_worse = episode and is_dismissed and figure > _WORSE * peaks.get(episode.number, 0)
            if is_calm or is_worse or (episode and renewals[row]):
                self._touch(self._open[keys[row]])
                self._close(keys[row])
            if alarms[row]:
                episode = self._open.get(keys[row]) or self._raise(kind, table.row(row, named=True))
                episode.last_seen = times[row]
                if episode.number not in self._dismissed:
                    peaks[episode.number] = max(figure, peaks.get(episode.number, 0))
            if episode := self._open.get(keys[row]):
                spans.setdefault(episode.number, []).append(row)
        for name, _ in concerned:
            if episode := self._open.get((kind, name)):
                self._touch(episode)
        if concerned:
            numbers = {each.number for each in self._open.values()}
            self._state.set(peaks=[pair for pair in peaks.items() if pair[0] in numbers])
        for number, rows in spans.items():
            self._update(number, kind, rows, [row for row in rows if alarms[row]], table)

    def _update(
        self, number: int, kind: str, rows: list[int], flagged: list[int], table: pl.DataFrame
    ) -> None:
        """Keep an alert's trend and its latest words. Its own text stays as it was sent."""
        first, last = (table.row((flagged or rows)[k], named=True) for k in (0, -1))
        self.trends.extend(number, first["machine"], rows, alert_reasons(first))
        if flagged:
            reasons = alert_reasons(last)  # a model may explain only some readings
            self._database.execute(
                "UPDATE trends SET latest_text = ?, latest_reasons = coalesce(?, latest_reasons) "
                "WHERE alert = ?",
                [self._text(kind, last), json.dumps(reasons) if reasons else None, number],
            )

    def _text(self, kind: str, scores: dict[str, Any]) -> str:
        words = (
            self._follower.words(scores) if kind == ALARM else f"cannot be judged: {scores[STATUS]}"
        )
        return f"{_called(scores.get('unit') or scores['machine'])} {words}."

    def _raise(self, kind: str, scores: dict[str, Any]) -> _Episode:
        text, name = self._text(kind, scores), scores.pop("machine")
        return self._log(kind, text, machine=name, time=scores.pop("time"), scores=scores)

    def note(self, findings: Sequence[Finding], machines: set[str]) -> None:
        """Keep the notes on a batch. One stays while a machine that it may be about is faulty."""
        faulty = {name for kind, name in self._open if kind in (ALARM, CHECK_DATA)}
        earlier = self._state.get("notes", {})
        about = {
            key: rest
            for key, names in self._state.get("noted_machines", {}).items()
            if key in earlier and (rest := [*faulty.intersection(names) - machines])
        }
        notes = {key: earlier[key] for key in about}
        for each in findings:
            notes[key := f"{each.kind} {each.columns}"] = each.message
            about[key] = [*about.get(key, ()), *faulty & machines]
            self.news += [f"Note: {each.message}"] * (key not in self._told)
            self._told.add(key)
        self._state.set(notes=notes, noted_machines=about)

    def heard_from(self, name: str) -> None:
        if (SILENT, name) in self._open:
            self._close((SILENT, name))

    def is_silent(self, name: str) -> bool:
        return (SILENT, name) in self._open

    def fell_silent(self, name: str, machine: MachineState, seconds: float) -> None:
        text = f"{_called(name)} has sent no new reading for {duration(seconds)}."
        if machine.late:
            late = counted(machine.late, "reading")
            text += f" Check its clock: {late} came with an earlier time than its latest."
        self._log(SILENT, text, machine=name, time=machine.scores.get("time"))

    def follow_inputs(self, findings: Sequence[Finding], readings: int, *, is_news: bool) -> None:
        """Open and close drift episodes. ``readings`` is the count of accepted readings so far.

        Inputs often drift together, so only the first open alert of a kind is sent.
        """
        for finding in findings:
            subject = finding.columns[0] if len(finding.columns) == 1 else _SEVERAL
            if (finding.kind, subject) not in self._open:
                is_first = all(kind != finding.kind for kind, _ in self._open)
                self._log(finding.kind, finding.message, input=subject, sent=is_news and is_first)
            for name in {subject, *finding.columns}:
                if episode := self._open.get((finding.kind, name)):
                    episode.last_seen = readings
                    self._touch(episode)
        for (kind, name), episode in list(self._open.items()):
            if (
                kind not in (ALARM, SILENT, CHECK_DATA)
                and readings - episode.last_seen >= _SOUND_READINGS
            ):
                self._close((kind, name))

    def close_all(self) -> None:
        for key in list(self._open):
            self._close(key)

    def _log(
        self, kind: str, text: str, *, scores: dict | None = None, sent: bool = True, **about: Any
    ) -> _Episode:
        scores = scores or {}
        figures = {name: cell for name, cell in scores.items() if not name.startswith("reason_")}
        reasons = alert_reasons(scores)
        row = {"id": uuid.uuid4().hex, "kind": kind, "logged_at": utc_timestamp(), "text": text}
        row |= {**about, "reasons": json.dumps(reasons), "scores": json.dumps(figures)}
        statement = f"INSERT INTO alerts ({', '.join(row)}, last_seen) VALUES ({'?, ' * len(row)}0)"
        number = self._database.execute(statement, list(row.values())).lastrowid or 0
        query = "SELECT shelved_until FROM worked_alerts WHERE number = ?"
        if sent and self._database.execute(query, [number]).fetchone()[0]:
            self._database.execute("INSERT INTO withheld VALUES (?)", [number])
        elif sent:
            self._send(number)
        when = "" if about.get("time") is None else f" at {about['time']}"
        self.news.append(" ".join([f"[{kind}{when}]", text, "; ".join(reasons)]).strip())
        episode = self._open[kind, about.get("machine") or about["input"]] = _Episode(number, 0)
        return episode

    def _send(self, number: int) -> None:
        self._database.executemany(
            "INSERT INTO deliveries (alert, destination) VALUES (?, ?)",
            [(number, destination) for destination in self._destinations],
        )

    def _touch(self, episode: _Episode) -> None:
        statement = "UPDATE alerts SET last_seen = ? WHERE number = ?"
        self._database.execute(statement, [episode.last_seen, episode.number])

    def _close(self, key: tuple[str, str]) -> None:
        statement = "UPDATE alerts SET closed_at = ? WHERE number = ?"
        self._database.execute(statement, [utc_timestamp(), self._open.pop(key).number])
