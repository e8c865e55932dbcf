"""A fleet's records cut into lives: where each begins, and whether it ends in failure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.durations import DAY, is_plain, size_of
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import counted
from runout.data.roles import CensoringRoles, ReadOptions
from runout.data.tags import saved
from runout.schema.fleet import FleetSchema, read_log
from runout.schema.lives.from_logs import is_repair_logged_early
from runout.schema.lives.log_rule import LifeLogRule
from runout.schema.lives.status import check_status, failed_flags, unreadable_statuses
from runout.schema.work_orders import merge_orders

_SECONDS_PER_HOUR = 3600.0
_YOUNG = 0.25  # of its last: a first reading this early means that the time column is an age
_SYMBOLS = ("s", "ms", "sec", "min", "h", "hrs", "km")
_MULTIPLES = ("k", "x1000", "hundreds", "thousand", "thousands", "million", "millions")
_COUNTED = (
    *("second", "minute", "hour", "day", "week", "month", "year", "cycle", "snapshot", "sample"),
    *("cut", "shot", "stroke", "run", "start", "flight", "revolution", "weld", "hole"),
)
LifeEvent = tuple[float, bool]  # its time, and whether it is a failure


@dataclass(frozen=True)
class LifeSpans:
    """Life ``i`` owns rows ``offsets[i]:offsets[i + 1]``."""

    offsets: np.ndarray
    samples: np.ndarray  # per row, its place in the fleet
    age: np.ndarray  # per row
    end: np.ndarray  # per life: its age when it failed, or was last seen working
    failed: np.ndarray
    is_over: np.ndarray  # per life: failed or replaced
    findings: list[Finding]


@saved("life.time_and_status")
@dataclass(frozen=True)
class LifeClock:
    """How time and status are to be understood. Fixed in training, so a batch cannot change it."""

    unit: str  # of ages, in words
    divisor: float
    time_is_age: bool
    status: str | None
    status_is_of_record: bool  # it is on every row of a life, and not only on the failure's
    status_is_censoring: bool  # its 1 means not failed

    @classmethod
    def of(cls, fleet: Fleet) -> "LifeClock":
        traces, first, last = fleet.traces, fleet.traces.offsets[:-1], fleet.traces.offsets[1:] - 1
        starts, stops = traces.along[first], traces.along[last]
        is_age = starts.min() >= 0 and np.quantile(starts, 0.75) <= _YOUNG * np.median(stops)
        is_age |= starts.min() >= 0 and any(
            word in traces.axis.lower() for word in ("age", "cycle")
        )
        of_record, censoring = False, isinstance(fleet.roles, CensoringRoles)
        if status := fleet.roles.target:
            check_status(fleet.columns[status], censoring)
            flags = failed_flags(fleet.columns[status], censoring) == 1
            flagged = np.logical_or.reduceat(flags, first) & (last > first)
            of_record = bool(flags[first[flagged]].sum() > flagged.sum() / 2)
        if fleet.is_dated:
            return cls("hours", _SECONDS_PER_HOUR, False, status, of_record, censoring)
        return cls(
            unit_of(traces.unit or traces.axis), 1.0, bool(is_age), status, of_record, censoring
        )

    def length(self, text: str | None, option: str) -> float | None:
        """A length of time from an option, in the unit of ages."""
        if text is None or is_plain(text):
            return None if text is None else float(text)
        if self.divisor == 1:
            raise InputError(
                f"The times are not dates, so give {option} as a plain number.", option=option
            )
        return size_of(text) / self.divisor

    def cut(self, fleet: Fleet, logged: dict[int, list[LifeEvent]], all_failed: bool) -> LifeSpans:
        """Cut each machine's record at its failures, replacements and restarts."""
        along, offsets, flags = fleet.traces.along, fleet.traces.offsets, None
        if self.status and self.status in fleet.columns:
            flags = failed_flags(fleet.columns[self.status], self.status_is_censoring)
        parts, restarts = [], 0
        for machine in range(len(fleet)):
            runs = _runs(fleet, np.arange(offsets[machine], offsets[machine + 1]))
            restarts += len(runs) - 1
            for later, run in zip(range(len(runs))[::-1], runs, strict=True):
                events = logged.get(machine, [])
                if flags is not None:
                    run, marked = self._marked(run, along, flags)
                    events = events + marked
                if all_failed:
                    events = [*events, (along[run[-1]], True)]
                origin = min(0.0, along[run[0]]) if self.time_is_age else along[run[0]]
                for *life, ended in _lives(run, along, origin, events):
                    parts.append((*life, ended or later > 0))
        rows, origins, ends, failures, over = zip(*parts, strict=True)
        samples, sizes = np.concatenate(rows), [len(own) for own in rows]
        age = (along[samples] - np.repeat(origins, sizes)) / self.divisor
        end = np.subtract(ends, origins) / self.divisor
        offsets, failed = np.r_[0, np.cumsum(sizes)], np.array(failures)
        findings = _notes(fleet, flags, restarts, len(along) - len(samples))
        if self.status and flags is not None:
            findings += unreadable_statuses(fleet.columns[self.status])
        if instant := int((failed & (end == 0)).sum()):
            message = f"{counted(instant, 'failure')} came at age zero, and taught nothing."
            findings.append(Finding("failed_at_once", message))
        return LifeSpans(offsets, samples, age, end, failed & (end > 0), np.array(over), findings)

    def _marked(
        self, run: np.ndarray, along: np.ndarray, flags: np.ndarray
    ) -> tuple[np.ndarray, list[LifeEvent]]:
        """The rows in service, and the failures that the status marks."""
        down = flags[run] == 1
        if self.status_is_of_record:
            if self.status_is_censoring and down[:-1].all() and flags[run[-1]] == 0:
                return run, []  # only the last row of a unit that still runs is marked
            known = ~np.isnan(flags[run])
            ends = run[known][np.diff(down[known] * 1, append=0) < 0]
            ends[ends == run[known][-1:].sum()] = run[-1]
            return run, [(time, True) for time in along[ends]]
        stays = down & np.r_[False, down[:-1]]
        # A life starts when the repair is over, which is the last row that says down.
        repaired = along[run[stays & ~np.r_[down[1:], True]]]
        events = [(time, True) for time in along[run[down & ~stays]]]
        return run[~stays], events + [(time, False) for time in repaired]


def unit_of(name: str) -> str:
    """The words for a length of time, given the name of its column."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    multiples = [word for word in words if word[0].isdigit() or word in _MULTIPLES]
    for word in () if multiples else reversed(words):
        if word in _SYMBOLS or word.endswith(("cycles", "hours", "days", "miles")):
            return word
        if word.removesuffix("s") in _COUNTED:
            return word.removesuffix("s") + "s"
    return "time units"


def _runs(fleet: Fleet, rows: np.ndarray) -> list[np.ndarray]:
    """A machine's rows, apart for each time that its counter started again."""
    along = fleet.traces.along
    if fleet.is_dated or np.sum(np.diff(along[rows]) == 0) < 3:
        return [rows]
    written = rows[np.argsort(fleet.rows[rows])]
    falls = np.flatnonzero(np.diff(along[written]) < 0) + 1
    is_restart = along[written[falls]] <= np.quantile(along[rows], _YOUNG)
    return np.split(written, falls) if is_restart.all() and len(falls) < len(rows) / 4 else [rows]


def _lives(
    rows: np.ndarray, along: np.ndarray, origin: float, events: list[LifeEvent]
) -> Iterator[tuple[np.ndarray, float, float, bool, bool]]:
    """Rows, origin, end, failed and over. A reading at the time of an event is the old life's."""
    done, times = 0, along[rows]
    for time, failed in sorted(events, key=lambda event: (event[0], not event[1])):
        stop = int(np.searchsorted(times, time, "right"))
        if stop > done:
            yield rows[done:stop], origin, time, failed, True
        done, origin = stop, time
    if done < len(rows):
        yield rows[done:], origin, times[-1], False, False


def _notes(fleet: Fleet, flags: np.ndarray | None, restarts: int, down: int) -> list[Finding]:
    findings = []
    if restarts:
        message = f"'{fleet.traces.axis}' restarts {counted(restarts, 'time')}; each is a new life."
        findings.append(Finding("restarts", message, (fleet.traces.axis,)))
    if down:
        message = f"Left out {counted(down, 'reading')} taken while a unit stayed failed."
        findings.append(Finding("down_time", message))
    if flags is not None and (blank := int(np.isnan(flags).sum())):
        message = f"The status is not known in {counted(blank, 'row')}; they mark no failure."
        findings.append(Finding("blank_status", message, (fleet.roles.target or "",)))
    return findings


def logged_events(
    fleet: Fleet,
    reading: FleetSchema,
    options: ReadOptions,
    failures: Sequence[Any],
    maintenance: Sequence[Any],
    rule: LifeLogRule | None = None,
) -> tuple[Fleet, dict[int, list[LifeEvent]]]:
    """The entries of the logs by machine, and the fleet with what was noticed in them.

    Without a ``rule``, each entry is a failure or a replacement of the whole machine.
    """
    findings, parts = list(fleet.findings), []
    for source, is_failure in [*((s, True) for s in failures), *((s, False) for s in maintenance)]:
        log, _ = read_log(source, fleet, reading, options)
        findings += log.findings
        if (strange := log.machines < 0).any():
            names = dict.fromkeys(map(", ".join, log.ids.filter(strange).iter_rows()))
            message = f"{log.name}: left out the entries of {listed(names)}, with no readings."
            findings.append(Finding("unknown_machines", message))
        if len(log):
            failed, replaced = (rule or LifeLogRule()).endings(log, is_failure)
            entries = pl.DataFrame({"machine": log.machines, "time": log.times, "failed": failed})
            parts.append(entries.filter((failed | replaced) & ~strange))
    events: dict[int, list[LifeEvent]] = {}
    if parts:
        entries = pl.concat(parts).sort("machine", "time", ~pl.col("failed"))
        entries = _once_each(entries) if rule and fleet.is_dated else entries
        for machine, time, is_failure in entries.iter_rows():
            events.setdefault(machine, []).append((time, is_failure))
    return replace(fleet, findings=tuple(findings)), events


def _once_each(entries: pl.DataFrame) -> pl.DataFrame:
    """A breakdown fails once: its later orders are its repair, and none comes before it."""
    days = entries.with_columns(pl.col("time") / DAY, preventive=~pl.col("failed"))
    is_first = merge_orders(days, is_dated=True).is_first_distinct()
    is_early = days.select(is_repair_logged_early()).to_series()
    return entries.with_columns(pl.col("failed") & is_first).filter(~is_early)
