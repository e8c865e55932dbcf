"""A log's breakdowns as recurrent events."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Assumption
from runout.data.formatting import counted
from runout.schema.work_orders import WorkOrders
from runout.schema.work_orders.breakdowns import observed_spans
from runout.survival.recurrence import Recurrences

YEAR = 365.2425
_STRAY_SHARE, _STRAY_GAP = 0.01, 100  # of the orders; times their mean gap


def without_strays(log: WorkOrders) -> WorkOrders:
    """A few orders long before or after all others are mistyped or planned dates. The log is not
    taken to cover them, or every machine would seem to have been retired before its end."""
    if not log.is_dated or log.columns.status:
        return log
    times = np.unique(log.orders["time"].to_numpy())
    few, gaps = int(_STRAY_SHARE * len(times)) + 1, np.diff(times)
    if len(times) <= 10 * few:
        return log
    long = np.flatnonzero(gaps > max(_STRAY_GAP * gaps[few:-few].mean(), YEAR / 4))
    first = times[long[long < few].max(initial=-1) + 1]
    last = times[long[long >= len(gaps) - few].min(initial=len(gaps))]
    kept = log.orders.filter(pl.col("time").is_between(first, last))
    if kept.height == log.orders.height:
        return log
    every = pl.DataFrame({"machine": range(log.ids.height)}).cast(kept["machine"].dtype)
    spans = observed_spans(kept, every.with_columns(stop=pl.lit(None, pl.Float64)), is_dated=True)
    ends = log.shown(pl.Series([first, last])).dt.date()
    message = (
        f"{log.name}: took the log to run from {ends[0]} to {ends[1]}. Rates and trends leave out "
        f"{counted(log.orders.height - kept.height, 'order')} far outside that time."
    )
    if gone := [" ".join(row) for row in log.ids.filter(spans["stops_at_order"]).rows()]:
        message += f" Took {listed(gone)} to be out of service, after a long silence."
    others = [finding for finding in log.findings if finding.kind != "observed_span"]
    return replace(log, spans=spans, findings=[*others, Assumption("observed_span", message)])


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

    @cached_property
    def since_first_order(self) -> Recurrences:
        """For trends: the silence before a machine was bought would look like a rising rate."""
        own, first = self.failures, self.stop.copy()
        if not self.log.is_dated:
            return own
        orders = self.observed(self.log.orders["machine", "time"])
        np.minimum.at(first, orders["machine"].to_numpy(), orders["time"].to_numpy())
        waited = first - self.start
        later = Recurrences(own.span - waited, own.machine, own.age - waited[own.machine])
        return later.only(later.age > 0)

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
