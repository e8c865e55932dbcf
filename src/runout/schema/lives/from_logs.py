"""A failure log and a maintenance log to lifetimes, where there are no readings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.read import Source, read_table
from runout.schema.fleet.logs import lookup_rows
from runout.schema.input_schema import with_training_options
from runout.schema.join import spelled_like
from runout.schema.lives.log_rule import LifeLogRule
from runout.schema.work_orders import OrderColumns, WorkOrders, read_work_orders
from runout.schema.work_orders.breakdowns import observed_spans
from runout.schema.work_orders.reader import log_gaps, observation_findings
from runout.schema.work_types import is_inspection

AGE = "age"
_OF_BREAKDOWNS = ("merged_orders", "observed_span", "inferred_unit")


@dataclass(frozen=True)
class LoggedLives:
    """Both frames start with the machine's id. Ages are in days, if the log has dates."""

    lives: pl.DataFrame  # those of known start: ``start``, ``age``, ``entry`` and ``ended_by``
    present: pl.DataFrame  # a row per machine with its ``age``; null if that is not known
    is_dated: bool
    findings: list[Finding]


@saved("life.log_schema")
@dataclass(frozen=True)
class LifeLogSchema:
    rule: LifeLogRule
    options: dict[str, Any]
    ids: tuple[str, ...]
    time: str | None
    had_maintenance: bool
    form: dict[str, Any] = field(default_factory=dict)  # of the failure log

    def read(
        self, failures: Sequence[Source], maintenance: Sequence[Source], options: ReadOptions
    ) -> tuple["LifeLogSchema", LoggedLives]:
        """Also return the schema with the roles that were inferred."""
        rule, options = self.rule, with_training_options(options, ReadOptions(**self.options))
        options = replace(options, date_order=options.date_order or self.options.get("date_order"))
        roles = OrderColumns(self.ids, self.time, system=rule.failed_in)
        log = read_work_orders(failures, roles, options, corrective=rule.work_types or "all")
        roles = OrderColumns(log.columns.id, log.columns.time, system=rule.renewed_in)
        repairs = [
            read_work_orders([source], roles, options, corrective="all", roles_are_hints=True)
            for source in maintenance
            if read_table(source, options).frame.height
        ]
        learned = replace(self, options=asdict(options), ids=roles.id, time=roles.time)
        return replace(learned, form=log.form.to_dict()), _lives(log, repairs, rule)


def _lives(log: WorkOrders, repairs: list[WorkOrders], rule: LifeLogRule) -> LoggedLives:
    findings = [finding for finding in log.findings if finding.kind != "observed_span"]
    ids, entries, events = log.ids, [log.orders["machine", "time"]], _own_events(log, rule)
    for own in repairs:
        if own.is_dated != log.is_dated or own.ids.width != ids.width:
            raise InputError(f"Give machines and times in {own.name} as they are in {log.name}.")
        findings += [finding for finding in own.findings if finding.kind not in _OF_BREAKDOWNS]
        names = spelled_like(
            own.ids.rename(dict(zip(own.ids.columns, ids.columns, strict=True))), ids
        )
        ids = pl.concat([ids, names]).unique(maintain_order=True)
        rows = own.orders.with_columns(machine=lookup_rows(ids, names)[own.orders["machine"]])
        entries.append(rows["machine", "time"])
        if rule.renewed_in and own.columns.system == rule.renewed_in:
            rows = rows.filter(rule.is_own(rows["system"]).fill_null(True))
        events.append(rows.select("machine", "time", failed=False, restart="time"))
    opens, spans = _observed(log, pl.concat(entries))
    findings += observation_findings(log.name, ids, spans, log.is_dated)

    time, failed, start = pl.col("time"), pl.col("failed"), pl.col("start")
    if not log.is_dated:
        events.append(spans.select("machine", time=0.0, failed=False, restart=0.0))
    gaps, said = log_gaps(log, log.breakdowns["time"].unique().sort().to_numpy())
    for low, high in gaps:  # each life is censored there, and the next has no known start
        events = [own.filter(~time.is_between(low, high, "none")) for own in events]
        lost = pl.lit(None, pl.Float64)
        events.append(spans.select("machine", time=low + 1e-6, failed=False, restart=lost))
    ended = (
        pl.concat(events).join(spans["machine", "stop"], "machine").filter(time <= pl.col("stop"))
    )
    ended = ended.sort("machine", "time", ~failed).unique(
        ["machine", "time"], keep="first", maintain_order=True
    )
    if log.is_dated:
        ended = ended.filter(~is_repair_logged_early())
    cause = pl.when(failed).then(pl.lit("failure")).when(pl.col("restart").is_null())
    ended = ended.with_columns(ended_by=cause.then(pl.lit("gap")).otherwise(pl.lit("replacement")))
    running = spans.select("machine", time="stop", ended_by=pl.lit("end of observation"))
    every = pl.concat([ended, running], how="diagonal").sort("machine", maintain_order=True)
    every = every.with_columns(start=pl.col("restart").shift().over("machine"))
    every = every.with_columns(age=(time - start).clip(0), entry=(opens - start).clip(0))
    ages = every.filter(failed.is_null())[AGE].set(spans["stops_at_order"], None)
    findings += said + _left_out(every, int((ages.is_null() & ~spans["stops_at_order"]).sum()))
    if log.is_dated:
        message = f"Ages are in days, as of {log.date(spans['stop'].to_numpy().max())}."
        findings.append(Finding("age_origin", message))
    kept = every.filter(pl.col(AGE) > pl.col("entry"))
    lives = ids[kept["machine"]].hstack([log.shown(kept["start"]), *kept[AGE, "entry", "ended_by"]])
    return LoggedLives(lives, ids.hstack([ages]), log.is_dated, findings)


def _left_out(lives: pl.DataFrame, ageless: int) -> list[Finding]:
    failures, findings = lives.filter("failed"), list[Finding]()
    if first := failures["start"].null_count():
        message = (
            f"Left out {counted(first, 'first failure')}, as it is not known when those lives "
            "began. To use them, add the dates of installation to --maintenance."
        )
        findings.append(Finding("unknown_start", message))
    if unseen := int((failures[AGE] <= failures["entry"]).sum()):
        message = f"Left out {counted(unseen, 'failure')} at the start of a life or of the log."
        findings.append(Finding("no_exposure", message))
    if ageless:
        message = (
            f"The age is not known in {counted(ageless, 'machine')} with no failure or replacement "
            "on record. Such machines are missing from the fit and from the failures to expect."
        )
        findings.append(Assumption("unknown_age", message))
    return findings


def is_repair_logged_early() -> pl.Expr:
    """Of events in order, in days: a replacement less than a day before a failure is its repair.

    A log with only dates puts it at midnight, where it would cut the life just before it fails.
    """
    soon = pl.col("time").shift(-1) - pl.col("time") < 1
    follows = (pl.col("failed").shift(-1) & soon).over("machine").fill_null(False)
    return ~pl.col("failed") & follows


def _own_events(log: WorkOrders, rule: LifeLogRule) -> list[pl.DataFrame]:
    """The component's breakdowns, and the preventive orders that replace it."""
    broken, planned = log.breakdowns, log.orders.filter("preventive")
    if rule.work_types:
        planned = planned.filter(~is_inspection(planned["work_type"]))
    if rule.failed_in:
        broken, planned = (own.filter(rule.is_own(own["system"])) for own in (broken, planned))
    restart = pl.coalesce("end", "time") if "end" in broken else pl.col("time")
    return [
        own.select("machine", "time", failed=is_failure, restart=restart)
        for own, is_failure in ((broken, True), (planned, False))
    ]


def _observed(log: WorkOrders, entries: pl.DataFrame) -> tuple[float, pl.DataFrame]:
    """When the failure log opens, and each machine's span. Repairs may be on record for longer."""
    stated = log.spans.with_row_index("machine").cast({"machine": pl.Int64})
    stated = stated.filter("stop_is_stated")["machine", "stop"]
    spans = observed_spans(entries, stated, is_dated=log.is_dated)
    spans = spans.with_columns(machine=pl.int_range(pl.len()))
    if not log.is_dated:
        return 0.0, spans
    # The failure log as a whole is judged like one machine among all the entries.
    both = pl.concat(
        own.select(machine=pl.lit(k, pl.Int64), time="time")
        for k, own in enumerate([log.breakdowns, entries])
    )
    opens, closes = observed_spans(both, stated.clear(), is_dated=True)["start", "stop"].row(0)
    stop = pl.col("stop")
    return opens, spans.with_columns(
        pl.when("stop_is_stated").then(stop).otherwise(stop.clip(None, closes))
    )
