"""A fleet's readings, logs and attributes, joined by machine and time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.fleet import Timeline
from runout.data.traces import Traces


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
class FleetRecords:
    traces: Traces  # a unit per machine
    failures: LogEntries  # its one column of codes, if it has any, names the component
    repairs: LogEntries  # likewise
    events: tuple[LogEntries, ...]
    conditions: LogEntries  # the text beside the readings, such as an operating mode
    attributes: pl.DataFrame  # a row per machine, or no columns

    @property
    def readings(self) -> Timeline:
        return Timeline(self.traces.along, self.traces.offsets)

    @property
    def logs(self) -> tuple[LogEntries, ...]:
        return (self.failures, self.repairs, self.conditions, *self.events)
