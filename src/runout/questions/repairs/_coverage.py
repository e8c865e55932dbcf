"""The time for which a log was kept. Rates and trends come from that time alone."""

from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.findings import Assumption
from runout.data.formatting import counted
from runout.schema.work_orders import WorkOrders
from runout.schema.work_orders.breakdowns import observed_spans, silences
from runout.schema.work_orders.reader import log_gaps, observation_findings


def within_coverage(log: WorkOrders) -> WorkOrders:
    """The log with its gaps closed, and without the silences at its ends. Beyond those lie only
    scheduled work or a few mistyped dates, and every machine would seem to have improved."""
    if not log.is_dated or log.columns.status:
        return log
    time, ends = pl.col("time"), np.quantile(log.orders["time"], [0, 1])
    days = np.r_[ends[0], log.breakdowns["time"].unique().sort(), ends[1]]
    long, few = np.flatnonzero(silences(days)), len(days) // 100 + 2
    outer = long[long < few], long[long >= len(days) - 1 - few]
    first, last = days[outer[0].max(initial=-1) + 1], days[outer[1].min(initial=len(days) - 1)]
    gaps, findings = log_gaps(log, days[(days >= first) & (days <= last)])
    if outside := log.orders.filter(~time.is_between(first, last)).height:
        message = (
            f"{log.name}: took the log to run from {log.date(first)} to {log.date(last)}. Rates "
            f"and trends leave out {counted(outside, 'order')} outside that time."
        )
        findings.append(Assumption("log_coverage", message))
    if not findings:
        return log
    for start, end in gaps:
        closed, first = time - (time.clip(start, end) - end), first - (start - end)
        moved = {name: vars(log)[name].with_columns(closed) for name in ("orders", "breakdowns")}
        log = replace(log, **moved, gaps=(*log.gaps, (end, end - start)))
    every = log.spans.select(machine=pl.int_range(pl.len()), stop=pl.lit(None, pl.Float64))
    spans = observed_spans(log.orders.filter(time.is_between(first, last)), every, is_dated=True)
    findings += observation_findings(log.name, log.ids, spans, is_dated=True)
    others = [finding for finding in log.findings if finding.kind != "observed_span"]
    return replace(log, spans=spans, findings=others + findings)
