"""Putting one series' rows on a time grid, between what is remembered and what is planned."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from runout.schema.steps.grid import TimeGrid
from runout.schema.steps.history import Floats, Key, SeriesHistory
from runout.schema.steps.notes import MOST_STEPS, SeriesNotes


class TimedRows(NamedTuple):
    along: np.ndarray  # times on the grid's axis
    values: Floats


@dataclass(frozen=True)
class SeriesPlacer:
    grid: TimeGrid
    horizon: int
    has_time: bool
    notes: SeriesNotes

    def history(
        self,
        key: Key,
        rows: TimedRows,
        plan: TimedRows,
        past: tuple[float, np.ndarray, Floats] | None,
    ) -> SeriesHistory | None:
        """``rows`` hold the target, known inputs and watched sensors, as does the remembered
        ``past``, which counts up to their first reading. None if neither has any."""
        name, is_read = ", ".join(key), ~np.isnan(rows.values[:, 0])
        if not past and not is_read.any():
            return None
        nothing = np.zeros(0, np.int64), rows.values[:0]
        phase, old_slots, old = past or (self.grid.phase(rows.along[is_read]), *nothing)
        slots, is_open = self.grid.slots(rows.along, phase)
        self.notes.note("closed", name, np.count_nonzero(is_read & ~is_open))
        slots, values = slots[is_open], rows.values[is_open]
        if past and not self.has_time and not _repeats(slots, values, old_slots, old):
            slots = slots + old_slots[-1]
            self.notes.note("follows_on", name, len(slots))

        read = self._finished(slots[is_read[is_open]], name)
        if len(read):
            old_slots, old = old_slots[old_slots < read[0]], old[old_slots < read[0]]
        every = np.r_[old_slots[~np.isnan(old[:, 0])], read]
        if not len(every):
            return None
        first = int(every[every > every.max() - MOST_STEPS].min())
        count = int(every.max()) + 1 - first
        placed = _on_steps(slots - first, values, count + self.horizon)
        placed = np.where(np.isnan(placed), _on_steps(old_slots - first, old, len(placed)), placed)
        y, known, watched = np.hsplit(placed, [1, 1 + plan.values.shape[1]])

        since = max(old_slots.max(initial=first - 1) + 1 - first, 0)
        self.notes.note("gaps", name, np.count_nonzero(np.isnan(y[since:count])))
        if len(seen := np.flatnonzero(~np.isnan(y[:count, 0]))) > 10 and not past:
            self.notes.note("lone_latest", name, seen[-1] > 2 * seen[-2])
        self.notes.note("cut", name, np.count_nonzero(read < first))
        self.notes.note("averaged", name, len(read) - len(np.unique(read)))
        known = self._with_plan(known, plan, phase, first)
        return SeriesHistory(key, phase, first, y[:count, 0].copy(), known, watched[:count].copy())

    def _finished(self, read: np.ndarray, name: str) -> np.ndarray:
        """The slots of readings, without a last bin that is still filling."""
        earlier = read[read < read.max(initial=np.iinfo(np.int64).min)]
        if len(earlier) and len(read) - len(earlier) < self.grid.fewest:
            self.notes.note("unfinished", name)
            return earlier
        return read

    def _with_plan(self, known: Floats, plan: TimedRows, phase: float, first: int) -> Floats:
        """For the past, what was recorded stands; for the horizon, the plan does."""
        count = len(known) - self.horizon
        steps = count + np.arange(len(plan.values))
        if self.has_time:
            slots, is_open = self.grid.slots(plan.along, phase)
            steps = np.where(is_open, slots - first, -1)
        planned = _on_steps(steps, plan.values, len(known))
        is_ahead = np.arange(len(known))[:, None] >= count
        return np.where(np.isnan(known) | (is_ahead & ~np.isnan(planned)), planned, known)


def _on_steps(steps: np.ndarray, rows: Floats, count: int) -> Floats:
    """The mean of the rows at each of ``count`` steps, column by column; NaN where it has none."""
    inside = (steps >= 0) & (steps < count)
    steps, rows, means = steps[inside], rows[inside], np.full((count, rows.shape[1]), np.nan)
    for column, own in zip(rows.T, means.T, strict=True):
        seen = ~np.isnan(column)
        visits = np.bincount(steps[seen], minlength=count)
        np.divide(np.bincount(steps[seen], column[seen], count), visits, own, where=visits > 0)
    return means


def _repeats(slots: np.ndarray, values: Floats, old_slots: np.ndarray, old: Floats) -> bool:
    """Whether rows without times begin with the very readings that were fitted."""
    again = _on_steps(slots - old_slots[0], values[:, :1], len(old))[:, 0]
    shared = ~np.isnan(again) & ~np.isnan(old[:, 0])
    return bool(shared.any()) and np.allclose(again[shared], old[shared, 0], rtol=1e-9, atol=0)
