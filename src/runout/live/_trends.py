"""The readings around each alert with their expected bands, kept as the model saw them."""

import json
import math
import sqlite3

import numpy as np
import polars as pl

from runout.live._scorer import ScoredReadings
from runout.pipeline.stream import Follower

_LEAD = 60  # readings before an alert
_MOST_POINTS = 400
_MOST_SENSORS = 3


class TrendLog:
    """A point is the time, and then the value, low and high of the headline and of each sensor."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._recent: dict[str, np.ndarray] = {}  # by machine, before this batch
        self._batch: dict[str, tuple[slice, np.ndarray]] = {}
        self._names: list[str] = []

    def begin(self, scored: ScoredReadings, follower: Follower) -> None:
        """Go on to the next batch."""
        for name in self._batch:
            self._recent[name] = self._until(name, self._batch[name][0].stop)
        names = [follower.meaning, *scored.curves]
        if names != self._names:
            self._recent, self._names = {}, names
        band = [pl.col("lower"), pl.col("upper")]
        if follower.limit is not None:
            band = [pl.lit(0.0).alias("lower"), pl.lit(follower.limit).alias("upper")]
        headline = scored.table.select(follower.headline, *band).cast(pl.Float64).to_numpy()
        points = np.column_stack([scored.times, headline, *scored.curves.values()])
        self._batch = {name: (own, points) for name, own in scored.machines}

    def _until(self, name: str, stop: int) -> np.ndarray:
        """The machine's last points before a row of the batch."""
        own, points = self._batch[name]
        points = points[max(own.start, stop - _LEAD) : stop]
        return np.vstack([self._recent.get(name, points[:0]), points])[-_LEAD:].copy()

    def extend(self, alert: int, name: str, rows: list[int], reasons: list[str]) -> None:
        """Add a machine's rows of the batch. The first ``reasons`` choose the sensors."""
        query = "SELECT names, points FROM trends WHERE alert = ?"
        saved, new = self._database.execute(query, [alert]).fetchone(), self._batch[name][1][rows]
        names = json.loads(saved[0]) if saved else [self._names[0], *self._cited(reasons)]
        # After a change of model, a sensor may be gone. It then takes the blanks at the end.
        places = [self._names.index(each) if each in self._names else -1 for each in names]
        columns = [0, *(3 * place + k + (place >= 0) for place in places for k in range(3))]
        if not saved:
            lead = self._until(name, rows[0])
            new = np.vstack([lead[lead[:, 0] <= new[0, 0]], new])  # a counter may have restarted
        points = np.column_stack([new, np.full((len(new), 3), np.nan)])[:, columns]
        if saved:
            points = np.vstack([_unpacked(names, saved[1]), points])
        self._database.execute(
            "INSERT INTO trends (alert, names, points) VALUES (?1, ?2, ?3) "
            "ON CONFLICT (alert) DO UPDATE SET points = ?3",
            [alert, json.dumps(names), _thinned(points).astype("<f8").tobytes()],
        )

    def _cited(self, reasons: list[str]) -> list[str]:
        sensors = sorted(self._names[1:], key=len, reverse=True)
        cited = (next((s for s in sensors if text.startswith(s)), "") for text in reasons)
        return list(dict.fromkeys(filter(None, cited)))[:_MOST_SENSORS]


def _thinned(points: np.ndarray) -> np.ndarray:
    """The first point of each of many equal spans of time, and the last."""
    if len(points) <= _MOST_POINTS:
        return points
    spans = np.linspace(points[0, 0], points[-1, 0], _MOST_POINTS * 3 // 4)
    return points[np.unique([*points[:, 0].searchsorted(spans[:-1]), len(points) - 1])]


def _unpacked(names: list[str], points: bytes) -> np.ndarray:
    return np.frombuffer(points, "<f8").reshape(-1, 1 + 3 * len(names))


def saved_trend(database: sqlite3.Connection, alert: int) -> tuple[list[float], list[dict]]:
    """The times, and a curve for each sensor and last for the headline. A gap is None."""
    row = database.execute("SELECT names, points FROM trends WHERE alert = ?", [alert]).fetchone()
    if row is None:
        return [], []
    points = _unpacked(names := json.loads(row[0]), row[1]).T
    times, *columns = points.tolist()
    rest = [[v if math.isfinite(v) else None for v in own] for own in columns]
    curves = [
        dict(zip(("values", "low", "high"), rest[3 * k :], strict=False), name=name)
        for k, name in enumerate(names)
    ]
    return times, [*curves[1:], curves[0]]
