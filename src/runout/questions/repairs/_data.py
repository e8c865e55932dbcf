"""A log's breakdowns as recurrent events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from runout.schema.work_orders import WorkOrders
from runout.survival.recurrence import Recurrences

YEAR = 365.2425


@dataclass(frozen=True)
class RepairHistory:
    """A machine's age counts from the start of its observation."""

    log: WorkOrders

    @cached_property
    def start(self) -> np.ndarray:
        return self.log.spans["start"].to_numpy()

    @cached_property
    def stop(self) -> np.ndarray:
        return self.log.spans["stop"].to_numpy()

    @cached_property
    def in_service(self) -> np.ndarray:
        """Ages do not say that a machine was retired. A stop well before the log's end does."""
        now = self.stop.max()
        leeway = 0.05 * (now - self.start.min()) * ~self.log.spans["stops_at_order"].to_numpy()
        return (now - self.stop <= leeway) | (not self.log.is_dated)

    @cached_property
    def failures(self) -> Recurrences:
        return self.events(self.inside(self.log.breakdowns))

    def since_first_order(self, *, until_last: bool = False) -> Recurrences:
        """For trends: the silence before a machine was bought would look like a rising rate, and
        that after it was retired like a falling one."""
        own, first, last = self.failures, self.stop.copy(), self.start.copy()
        if not self.log.is_dated:
            return own
        machine, time = map(pl.Series.to_numpy, self.observed(self.log.orders["machine", "time"]))
        np.minimum.at(first, machine, time)
        np.maximum.at(last, machine, time)
        waited = first - self.start
        span = ((last if until_last else self.stop) - self.start - waited).clip(0)
        later = Recurrences(span, own.machine, own.age - waited[own.machine])
        return later.only((later.age > 0) & ((later.age < span[own.machine]) | (not until_last)))

    def events(self, rows: pl.DataFrame) -> Recurrences:
        machine = rows["machine"].to_numpy().astype(np.int64)
        ages = rows["time"].to_numpy() - self.start[machine]
        return Recurrences(self.stop - self.start, machine, ages)

    def inside(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Without the rows that begin or end a machine's observation, which would bias its rate."""
        span, time = self.log.spans[rows["machine"]], rows["time"]
        is_first = span["starts_at_order"] & (time <= span["start"])
        is_last = span["stops_at_order"] & (time >= span["stop"])
        return self.observed(rows.filter(~is_first & ~is_last))

    def observed(self, rows: pl.DataFrame) -> pl.DataFrame:
        span = self.log.spans[rows["machine"]]
        return rows.filter(rows["time"].is_between(span["start"], span["stop"]))

    def sized(self, rows: pl.DataFrame, column: str) -> tuple[Recurrences, np.ndarray]:
        """The rows that state a size, such as a cost, and those sizes."""
        rows = rows.drop_nulls(column)
        return self.events(rows), rows[column].to_numpy()
