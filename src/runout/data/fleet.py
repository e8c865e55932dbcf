"""The readings of one or many machines over time, and the logs that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.findings import Finding
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.data.units import prepend_keys


@dataclass(frozen=True)
class UnscoredRows:
    """Rows of the input that cannot be scored, but keep their place in the scores."""

    keys: pl.DataFrame  # the id, and with ``rows`` the time
    faults: Sequence[str | None]  # None for a sound reading of a unit that had failed
    rows: np.ndarray | None = None  # in the input; None where a score stands for a whole machine

    def by_machine(self, ids: int) -> "UnscoredRows":
        """The first row of each machine, which the first ``ids`` columns name."""
        keys = self.keys[:, :ids]
        if not keys.width:
            return UnscoredRows(keys, ())
        is_first = keys.to_struct().is_first_distinct()
        is_first &= keys.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        return UnscoredRows(keys.filter(is_first), [self.faults[k] for k in is_first.arg_true()])


@dataclass(frozen=True)
class Fleet:
    """Samples sorted by machine, then time; those that share a stamp keep the input's order.

    Machine ``i`` owns samples ``traces.offsets[i]:traces.offsets[i + 1]``, at least one.
    ``traces.along`` is the time: seconds since 1970, a running number, or the count of the
    machine's rows from 0 where there is no time column.
    """

    roles: Roles  # as given or inferred, spelled as in the files
    ids: pl.DataFrame  # a row per machine, as text; no columns for a lone machine without an id
    traces: Traces  # every column of numbers without a role, constant ones too
    time: pl.Series | None  # per sample: Datetime, or Float64 for a running number
    rows: NDArray[np.int64]  # per sample: its row in the input
    columns: pl.DataFrame  # per sample: text, other times, and the columns that have a role
    findings: tuple[Finding, ...] = ()
    coded: dict[str, np.ndarray] = field(default_factory=dict)  # by sensor: the blanked error codes
    unplaced: UnscoredRows | None = None  # the rows without an id or a time

    def __len__(self) -> int:
        return len(self.traces)

    @property
    def is_dated(self) -> bool:
        return self.time is not None and self.time.dtype == pl.Datetime

    @property
    def in_seconds(self) -> bool:
        return self.traces.axis_unit == "s"

    @property
    def readings(self) -> "Timeline":
        return Timeline(self.traces.along, self.traces.offsets)

    @property
    def names(self) -> list[str]:
        """The name of each machine in reports and messages."""
        return [", ".join(row) for row in self.ids.iter_rows()] or ["the machine"]

    @property
    def machines(self) -> NDArray[np.int64]:
        """The machine of each sample."""
        return np.repeat(np.arange(len(self)), self.traces.lengths)

    def stamps(self, along: np.ndarray) -> pl.Series:
        """Convert positions on the time axis to values of the time column."""
        numbers = pl.Series(self.traces.axis, along, dtype=pl.Float64, nan_to_null=True)
        if self.time is None or not self.is_dated:
            return numbers
        return (numbers * 1e6).round().cast(pl.Int64).cast(self.time.dtype)

    def keys(self, machines: np.ndarray, along: np.ndarray) -> pl.DataFrame:
        """The id and time columns of a scored file with a row for each of these moments."""
        ids = [column.gather(machines) for column in self.ids]
        return pl.DataFrame(
            ids if self.time is None else [*ids, whole_times_as_int(self.stamps(along))]
        )

    def unscored(self, scored: np.ndarray | None = None) -> UnscoredRows | None:
        """What a score per machine leaves out, or else a score for each of these samples."""
        lost = self.unplaced
        if scored is None:
            return lost and lost.by_machine(self.ids.width)
        if len(scored) == len(self.rows):
            return lost
        rest = np.setdiff1d(np.arange(len(self.rows)), scored)
        keys, faults = self.keys(self.machines[rest], self.traces.along[rest]), [None] * len(rest)
        if lost is None or lost.rows is None:
            return UnscoredRows(keys, faults, self.rows[rest])
        keys = pl.concat([keys, lost.keys], how="vertical_relaxed")
        return UnscoredRows(keys, [*faults, *lost.faults], np.r_[self.rows[rest], lost.rows])

    def in_input_order(self, scores: pl.DataFrame) -> pl.DataFrame:
        """A row of scores per sample, behind its id and time, in the order of the input's rows."""
        ids = [column.gather(self.machines) for column in self.ids]
        keys = pl.DataFrame(ids if self.time is None else [*ids, whole_times_as_int(self.time)])
        return prepend_keys(keys, scores)[np.argsort(self.rows, kind="stable")]


@dataclass(frozen=True)
class FleetLog:
    """Things that happened to machines, in order of time. Every part has a row per entry."""

    name: str
    ids: pl.DataFrame  # spelled as the fleet does; no columns where the log names no machine
    machines: NDArray[np.int64]  # the place in the fleet; -1 for a machine that is not in it
    times: NDArray[np.float64]  # on the fleet's axis
    columns: pl.DataFrame  # the others: Float64, String or Datetime
    findings: tuple[Finding, ...] = ()

    def __len__(self) -> int:
        return len(self.times)


@dataclass(frozen=True)
class Timeline:
    """Times per machine: machine ``i`` owns ``times[offsets[i]:offsets[i + 1]]``, in order."""

    times: NDArray[np.float64]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, machines: np.ndarray, times: np.ndarray, count: int) -> "Timeline":
        """From entries that are sorted by machine, then time."""
        return cls(times, np.searchsorted(machines, np.arange(count + 1)))

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def machines(self) -> NDArray[np.int64]:
        """The machine of each entry."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @property
    def lasts(self) -> NDArray[np.int64]:
        """The last entry of each machine, where every machine has one."""
        return self.offsets[1:] - 1

    @property
    def median_interval(self) -> float:
        """The median time between a machine's entries; NaN if none has two."""
        steps = np.diff(self.times)[np.diff(self.machines) == 0]
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan

    def only(self, entries: np.ndarray) -> "Timeline":
        """The entries at these ascending indices. Machines left without entries are kept."""
        return Timeline(self.times[entries], np.searchsorted(entries, self.offsets))

    def shifted(self, by: float) -> "Timeline":
        return Timeline(self.times + by, self.offsets)

    def merged(self, other: "Timeline") -> "Timeline":
        """The entries of both, each time of a machine once."""
        pairs = np.r_[self.machines, other.machines], np.r_[self.times, other.times]
        machines, times = np.unique(pairs, axis=1)
        return Timeline.of(machines, times, len(self.offsets) - 1)


@dataclass(frozen=True)
class LogEntries:
    """One log. Both frames have a row per entry, or no columns."""

    name: str
    timeline: Timeline
    codes: pl.DataFrame  # text that says what happened
    states: pl.DataFrame  # text or numbers that hold until the next entry

    def of_kind(self, column: str | None, label: str | None) -> Timeline:
        """The entries with a code; all of them without a column."""
        if column is None:
            return self.timeline
        return self.timeline.only(np.flatnonzero((self.codes[column] == label).fill_null(False)))


@dataclass(frozen=True)
class Plant:
    """A fleet's readings, logs and attributes, joined by machine and time."""

    fleet: Fleet
    failures: LogEntries  # its one column of codes, if it has any, names the component
    repairs: LogEntries  # likewise
    events: tuple[LogEntries, ...]
    conditions: LogEntries  # the text beside the readings, such as an operating mode
    attributes: pl.DataFrame  # a row per machine, or no columns
    restarts: Timeline  # repairs, and the ends of failures where the log has them
    findings: tuple[Finding, ...]

    @property
    def logs(self) -> tuple[LogEntries, ...]:
        return (self.failures, self.repairs, self.conditions, *self.events)


def whole_times_as_int(time: pl.Series) -> pl.Series:
    """A running number without the ``.0`` that it did not have in the input."""
    whole = time.dtype.is_float() and ((time == time.floor()) & (time.abs() < 2**53)).all()
    return time.cast(pl.Int64) if whole else time


def time_as_numbers(time: pl.Series) -> NDArray[np.float64]:
    """A time column as numbers: dates are seconds since 1970, and a blank is NaN."""
    numbers = time.to_physical().cast(pl.Float64).to_numpy()
    return numbers / 1e6 if time.dtype == pl.Datetime else numbers
