"""The fitted detectors and limits of every mode, and what they make of a sheet."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved
from runout.questions.anomaly._checks import DRIFT, NEW_MODE, Checks
from runout.questions.anomaly._fronts import Front, Seen, StreamFront, by_source
from runout.questions.anomaly._modes import UNKNOWN, Modes
from runout.questions.anomaly._panel import Part
from runout.questions.anomaly._retold import Retold
from runout.questions.anomaly._sheet import Sheet
from runout.series.filter_state import NO_STATE, FilterState
from runout.series.monitoring import alarm_levels

OWN_ALARM = 2.0  # the least score of a row with a sensor's own alarm


@saved("anomaly.score_scaler")
@dataclass(frozen=True)
class Gauge:
    """Puts the parts' scores on one scale, where 0 is typical and 1 is the limit."""

    typical: np.ndarray
    reach: np.ndarray  # from there to each part's own limit
    limit: float
    persistence: int
    hysteresis: float

    def scaled(self, raw: np.ndarray) -> np.ndarray:
        return (raw - self.typical) / (self.reach * self.limit)

    def score(
        self, raw: np.ndarray, starts: np.ndarray, past: FilterState = NO_STATE
    ) -> np.ndarray:
        return self.latched(np.nan_to_num(self.scaled(raw).max(axis=1)), starts, past)

    def latched(
        self, scores: np.ndarray, starts: np.ndarray, past: FilterState = NO_STATE
    ) -> np.ndarray:
        if starts.all() and not past:
            return scores
        return alarm_levels(scores, starts, self.persistence, self.hysteresis, past)


@saved("anomaly.mode_monitor")
@dataclass(frozen=True)
class Watch:
    """One mode. Where every sensor is constant in it, only the checks remain."""

    checks: Checks
    front: Front | None
    parts: tuple[Part | Retold, ...]
    gauge: Gauge

    def raw(self, sheet: Sheet, seen: Seen, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([part.score(seen, sheet.starts, rows) for part in self.parts])

    def read(self, sheet: Sheet, raw: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and kind of alarm. ``raw`` replaces the parts' own scores."""
        score, kind = np.zeros(len(sheet)), np.zeros(len(sheet), np.int8)
        if self.front:
            seen = self.front.see(sheet)
            raw = self.raw(sheet, seen, np.arange(len(sheet))) if raw is None else raw
            raw, past = np.where(seen.is_ready[:, None], raw, np.nan), sheet.memory["alarm"]
            score = self.gauge.score(raw, sheet.starts, past)
            if seen.drift.size:
                excess = seen.drift.max(axis=1) * seen.is_ready
                drift = self.gauge.latched(excess, sheet.starts, past["drift"])
                kind[(drift > 1) & (score <= 1)] = DRIFT
                score = np.where(drift > 1, np.maximum(score, drift), score)
            score = np.where(seen.is_ready, score, np.nan)
        own = self.checks.faults(sheet).max(axis=1)
        return np.where(own, np.fmax(score, OWN_ALARM), score), np.where(own, own, kind)

    def blame(self, sheet: Sheet, rows: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The parts' blame by source; the nearer a part is to raising the alarm, the more say."""
        if not self.front:
            return {}
        seen, places = self.front.see(sheet), self.front.places(sheet.names)
        says = np.maximum(self.gauge.scaled(self.raw(sheet, seen, rows)), 1e-3) ** 2
        total = np.zeros((len(rows), len(places)))
        for part, say in zip(self.parts, says.T, strict=True):
            # Squared, since a faulty sensor casts some suspicion on all that move with it.
            own = self.front.by_place(part.view, part.blame(seen, sheet.starts, rows) ** 2)
            total += own * (say / np.maximum(own.sum(axis=1), 1e-300))[:, None]
        if isinstance(self.front, StreamFront):
            for owner, excess in zip(self.front.drift.owners, seen.drift[rows].T, strict=True):
                total[:, owner] += len(self.parts) * np.where(excess > 0.8, excess**2, 0)
        return by_source(places, total / total.sum(axis=1, keepdims=True).clip(1e-300))


@dataclass(frozen=True)
class Readout:
    """Per row. A score is NaN where there is too little history, or the mode is changing."""

    score: np.ndarray
    kind: np.ndarray
    mode: np.ndarray


@dataclass(frozen=True)
class Blame:
    """Some rows x sources."""

    sources: tuple[str, ...]
    shares: np.ndarray
    stretches: np.ndarray  # of a trace, a Place; else None
    faults: np.ndarray  # the kind of a sensor's own alarm


@saved("anomaly.monitor")
@dataclass(frozen=True)
class Monitor:
    modes: Modes
    watches: tuple[Watch, ...]

    def by_mode(self, sheet: Sheet) -> Iterator[tuple[Watch, np.ndarray, Sheet]]:
        """Each mode that occurs, with the mask and the sheet of its rows."""
        modes = self.modes.of(sheet)
        for code, watch in enumerate(self.watches):
            if (inside := modes == code).any():
                yield watch, inside, sheet.only(inside)

    def read(self, sheet: Sheet, raws: list[np.ndarray] | None = None) -> Readout:
        """``raws`` replace the parts' scores in each mode by those from held-out fits."""
        modes = self.modes.of(sheet)
        score = np.where(modes == UNKNOWN, OWN_ALARM, np.nan)
        kind = np.where(modes == UNKNOWN, NEW_MODE, 0).astype(np.int8)
        for index, (watch, inside, own) in enumerate(self.by_mode(sheet)):
            score[inside], kind[inside] = watch.read(own, raws[index] if raws else None)
        return Readout(score, kind, modes)

    def blame(self, sheet: Sheet, wanted: np.ndarray) -> Blame:
        """The blame of the rows under a mask. A sensor with an alarm of its own comes first."""
        fronts = [watch.front for watch in self.watches if watch.front]
        named = [place.source for front in fronts for place in front.places(sheet.names)]
        sources = tuple(dict.fromkeys([*sheet.names, *named]))
        shape = (int(wanted.sum()), len(sources))
        shares, stretches, faults = np.zeros(shape), np.full(shape, None), np.zeros(shape, np.int8)
        for watch, inside, own in self.by_mode(sheet):
            if len(rows := np.flatnonzero(wanted[inside])):
                at = inside[wanted]
                faults[at, : len(sheet.names)] = watch.checks.faults(own)[rows]
                for source, (share, stretch) in watch.blame(own, rows).items():
                    shares[at, sources.index(source)] = share
                    stretches[at, sources.index(source)] = stretch
        shares += 9 * (faults > 0)
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
        return Blame(sources, shares, stretches, faults)
