"""Failure labels: after each moment a failure followed, none did, or it is not known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.as_of import entries_up_to, just_before, last_entry, next_entry, values_at
from runout.data.findings import Finding
from runout.data.fleet import Plant, Timeline
from runout.data.tags import saved

_MOST_COMPONENTS = 12
_SOONER_THAN_CHANCE = 0.25
_SILENT_FAILURES = 12.0  # so many expected, and none logged: the log does not cover that time


@saved("failure.downtime")
@dataclass(frozen=True)
class Downtime:
    """A machine is down from a failure to its restart, but for ``limit`` at the most."""

    limit: float
    until_restart: bool

    @classmethod
    def learn(cls, plant: Plant, at: Timeline, stated: bool) -> "Downtime":
        """Repairs end a downtime only if they follow failures far sooner than other moments.

        With ``stated``, the failure log itself says when each machine ran again.
        """
        failures, restarts = plant.failures.timeline, plant.restarts

        def waits(moments: Timeline) -> np.ndarray:
            following = next_entry(restarts, just_before(moments))
            wait = values_at(restarts.times, following) - moments.times
            return wait[~np.isnan(wait)]

        repair, chance = waits(failures), waits(at)
        if stated and len(repair):
            return cls(float(repair.max()), True)
        if len(repair) < max(len(failures) / 2, 1) or not len(chance):
            return cls(0.0, True)
        prompt = repair[repair <= _SOONER_THAN_CHANCE * np.median(chance)]
        if len(prompt) < len(repair) / 2:
            return cls(0.0, True)
        return cls(float(min(prompt.max(), 3 * np.quantile(prompt, 0.9))), True)

    def covers(self, plant: Plant, at: Timeline) -> np.ndarray:
        """Per moment, whether its machine was down, going by what was on record then."""
        failures, restarts = plant.failures.timeline, plant.restarts
        failed = values_at(failures.times, last_entry(failures, at))
        restarted = values_at(restarts.times, last_entry(restarts, at)) >= failed
        is_within = (at.times - failed < self.limit) & ~(restarted & self.until_restart)
        return is_within | (at.times == failed)

    def ends(self, plant: Plant, delay: float) -> Timeline:
        """The moments that come ``delay`` after each failed machine runs again."""
        failures, restarts = plant.failures.timeline, plant.restarts
        restarts = restarts.only(np.flatnonzero(self.covers(plant, just_before(restarts))))
        ends = failures.shifted(self.limit).merged(restarts).shifted(delay)
        return ends.only(np.flatnonzero(~self.covers(plant, ends)))

    def blanked(self, plant: Plant) -> Plant:
        """The same records without what the sensors of a machine read while it stood."""
        fleet, is_down = plant.fleet, self.covers(plant, plant.fleet.readings)
        values = tuple(np.where(is_down, np.nan, each) for each in fleet.traces.values)
        return replace(plant, fleet=replace(fleet, traces=replace(fleet.traces, values=values)))


@dataclass(frozen=True)
class Failures:
    """Breakdowns: entries that were logged together, or while the machine stood, are one."""

    timeline: Timeline  # as logged
    components: np.ndarray  # failures x components
    stops: np.ndarray  # when each machine stopped, which may be earlier

    @classmethod
    def of(
        cls, plant: Plant, downtime: Downtime, names: tuple[str, ...], interval: float
    ) -> "Failures":
        log, entries = plant.failures, plant.failures.timeline
        stood = downtime.covers(plant, just_before(entries))
        is_first = np.diff(entries.machines, prepend=-1) > 0
        is_new = is_first | (~stood & (np.diff(entries.times, prepend=0) >= interval / 2))
        failure = np.cumsum(is_new) - 1
        components = np.zeros((int(is_new.sum()), len(names)), bool)
        for place, name in enumerate(names):
            components[failure[(log.codes[:, 0] == name).fill_null(False).to_numpy()], place] = True
        timeline = entries.only(np.flatnonzero(is_new))
        return cls(timeline, components, timeline.times)


@dataclass(frozen=True)
class FailureLabels:
    at: Timeline  # the moments
    failures: Failures
    ends: np.ndarray  # per machine, when its records stop
    is_dated: bool
    lead: float

    @cached_property
    def covered(self) -> tuple[float, float]:
        """The time that the failure log speaks for, where it plainly starts late or stops early."""
        times, failed = self.at.times, self.failures.timeline.times
        if not self.is_dated or len(failed) < 2 * _SILENT_FAILURES:
            return -np.inf, np.inf
        first, last = failed.min(), failed.max()
        inside = np.count_nonzero((times >= first) & (times <= last))
        rate = (len(np.unique(failed)) - 1) / max(int(inside), 1)
        start = first if rate * np.count_nonzero(times < first) > _SILENT_FAILURES else -np.inf
        stop = last if rate * np.count_nonzero(times > last) > _SILENT_FAILURES else np.inf
        return float(start), float(stop)

    @cached_property
    def next(self) -> np.ndarray:
        """Per moment, its machine's next failure; -1 if none is on record."""
        return next_entry(self.failures.timeline, self.at)

    @cached_property
    def wait(self) -> np.ndarray:
        """Per moment, the time to that failure; negative where the machine has already stopped."""
        wait = values_at(self.failures.stops, self.next) - self.at.times
        return np.nan_to_num(wait, nan=np.inf)

    @cached_property
    def is_too_late(self) -> np.ndarray:
        return self.wait < self.lead

    def within(self, horizon: float) -> np.ndarray:
        """1 where a failure follows within the horizon, 0 where none does, NaN where not known."""
        times, (start, stop) = self.at.times, self.covered
        is_seen = times + horizon <= np.minimum(self.ends[self.at.machines], stop)
        y = np.where(self.wait <= horizon, 1.0, np.where(is_seen & (times >= start), 0.0, np.nan))
        return np.where(self.is_too_late, np.nan, y)

    def of_components(self, horizon: float) -> np.ndarray:
        """Moments x components: which fail within the horizon; NaN where no named one does."""
        timeline, components = self.failures.timeline, self.failures.components
        totals = np.vstack([np.zeros(components.shape[1]), np.cumsum(components, axis=0)])
        y = np.full((len(self.at), components.shape[1]), np.nan, np.float32)
        rows = np.flatnonzero(self.within(horizon) == 1)
        last = entries_up_to(timeline, self.at.only(rows).shifted(horizon))
        failing = totals[np.maximum(last, self.next[rows] + 1)] > totals[self.next[rows]]
        y[rows] = np.where(failing.any(axis=1, keepdims=True), failing, np.nan)
        return y


def common_components(codes: pl.DataFrame, findings: list[Finding]) -> tuple[str, ...]:
    """The components to tell apart, from the codes of a failure log; none if there is one."""
    if not codes.width:
        return ()
    tally = codes[:, 0].drop_nulls().alias("name").value_counts()
    names = tally.sort("count", "name", descending=[True, False])["name"].to_list()
    if len(names) > _MOST_COMPONENTS:
        message = (
            f"Of {len(names):,} components the {_MOST_COMPONENTS} that fail most are told apart. "
            "The others count towards the risk of any failure."
        )
        findings.append(Finding("rare_components", message, tuple(codes.columns)))
    return tuple(sorted(names[:_MOST_COMPONENTS])) if len(names) > 1 else ()
