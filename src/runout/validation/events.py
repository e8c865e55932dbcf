"""Alarms judged as an operator meets them: failures caught, how early, and needless episodes."""

from dataclasses import dataclass

import numpy as np

from runout.validation.visits import needless_episodes


@dataclass(frozen=True)
class Events:
    machines: np.ndarray  # of each failure
    lead_times: np.ndarray  # of each failure, from its first alarm; NaN where it was missed
    false_alarms: int  # episodes that touch no failure's window
    exposure: float  # the time that the machines were watched, in all

    @property
    def caught(self) -> int:
        return int(np.sum(~np.isnan(self.lead_times)))


def runs(flag: np.ndarray, machine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of each unbroken run of a flag; rows are sorted by machine."""
    continues = np.r_[False, flag[:-1] & flag[1:] & (machine[1:] == machine[:-1])]
    return np.flatnonzero(flag & ~continues), np.flatnonzero(flag & ~np.r_[continues[1:], False])


def count_events(
    machine: np.ndarray,
    time: np.ndarray,
    bad: np.ndarray,
    alarm: np.ndarray,
    horizon: float | None = None,
) -> Events:
    """Each run of bad rows of a machine is one failure.

    Without a horizon, the run is the warning window and the failure comes at its end. With one,
    the failure comes at the run's start, and an alarm up to ``horizon`` before it counts.
    False alarms are counted in episodes, which last a horizon or else a typical window.
    """
    order = np.lexsort((time, machine))
    machine, time, bad, alarm = (each[order] for each in (machine, time, bad, alarm))
    firsts, lasts = runs(bad, machine)
    own_starts, own_ends = runs(np.ones(len(machine), dtype=bool), machine)
    lead_times, in_window = np.full(len(firsts), np.nan), np.zeros(len(time), dtype=bool)
    for index, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        start, failed_at = first, time[last]
        if horizon is not None:
            # An alarm from before the last failure was about that one.
            floor = max(
                own_starts[np.searchsorted(own_ends, first)], lasts[index - 1] + 1 if index else 0
            )
            start, failed_at = (
                floor + np.searchsorted(time[floor:first], time[first] - horizon),
                time[first],
            )
        in_window[start : last + 1] = True
        if len(raised := np.flatnonzero(alarm[start : last + 1])):
            lead_times[index] = max(failed_at - time[start + raised[0]], 0)
    if horizon is None:
        steps = np.diff(time)[np.diff(machine) == 0]
        windows = time[lasts] - time[firsts] + (np.median(steps) if len(steps) else 0)
        horizon = float(np.median(windows)) if len(windows) else np.inf
    life = np.searchsorted(np.union1d(own_ends, lasts), np.arange(len(time)))
    false_alarms = len(needless_episodes(time, life, in_window, alarm, horizon))
    return Events(
        machine[firsts], lead_times, false_alarms, float(np.sum(time[own_ends] - time[own_starts]))
    )
