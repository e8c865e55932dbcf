"""How files link on their ids, and how many logged events have readings to go with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.read import id_text
from runout.schema.join import match_rows
from runout.schema.related.keys import lot_columns
from runout.schema.related.link import Link
from runout.schema.table_roles import id_keys
from runout.survey.table import SurveyTable
from runout.survey.timing import is_event_log

_FAILURE = re.compile(r"fail|fault|breakdown", re.IGNORECASE)


@dataclass(frozen=True)
class FileLink:
    """How the ids of one file match those of the main file."""

    file: str
    on: tuple[str, ...]  # empty where they share no id
    ids: int = 0
    main_ids: int = 0
    shared: int = 0
    rows_per_id: float = 0.0
    strays: tuple[str, ...] = ()  # a few ids that only one of the two has


@dataclass(frozen=True)
class EventLogCoverage:
    """An event log, and how many of its events fall within the readings."""

    file: str
    is_failures: bool  # judging by the names of the file and its columns
    events: int
    covered: int | None  # those within their machine's readings; None without any readings


def link_files(table: SurveyTable, tables: Sequence[SurveyTable], link: Link | None) -> FileLink:
    """Compare the ids of a file with those of the main file, or of the one that ``link`` names."""
    on = link.theirs if link else shared_id(table, tables[0].frame)
    ours = link.ours if link else on
    if not on:
        return FileLink(table.name, ())
    frames = [each.frame for each in tables if each is not table]
    if link and link.kind == "shares":
        names = [name for frame in frames for name in frame.columns]
        keys = pl.Series(lot_columns(names, table.frame[on[0]], link.patterns)).to_frame()
    else:
        keys = next(
            (f.select(ours) for f in frames if set(ours) <= set(f.columns)), table.frame[on]
        )
    own, named = (
        pl.DataFrame(map(id_text, each.unique())).drop_nulls().unique()
        for each in (table.frame.select(on), keys)
    )
    rows = match_rows(named, own)
    spare = own.filter(~pl.int_range(pl.len()).is_in(rows.drop_nulls().implode()))
    # A lookup may well describe more than was used.
    lacking = spare if len(spare) and not link else named.filter(rows.is_null())
    strays = tuple(id_keys(lacking, tuple(lacking.columns)).sort().head(3))
    per_id = len(table) / max(len(own), 1)
    return FileLink(table.name, on, len(own), len(named), len(own) - len(spare), per_id, strays)


def shared_id(table: SurveyTable, other: pl.DataFrame) -> tuple[str, ...]:
    """The id columns of a table that another table has too."""
    return tuple(name for name in table.id if name in other.columns)


def event_logs(tables: Sequence[SurveyTable], main: SurveyTable) -> list[EventLogCoverage]:
    """The event logs among the tables."""
    logs = [table for table in tables if is_event_log(table)]
    has_readings = main.time is not None and all(main is not log for log in logs)
    return [
        EventLogCoverage(
            file=log.name,
            is_failures=any(map(_FAILURE.search, [log.name, *log.frame.columns])),
            events=len(log),
            covered=_covered(log, main) if has_readings else None,
        )
        for log in logs
    ]


def link_findings(
    links: Sequence[FileLink], logs: Sequence[EventLogCoverage], main: SurveyTable
) -> list[Finding]:
    """Files that do not link, ids that do not match, and failures without readings."""
    findings = []
    if apart := [one.file for one in links if not one.on]:
        message = f"No id links {listed(apart)} to '{main.name}'. Name any with --id or --link."
        findings.append(Finding("unlinked_files", message))
    for one in links:
        if one.strays:
            message = (
                f"'{one.file}' has {counted(one.ids, 'id')} and '{main.name}' has "
                f"{one.main_ids:,}; both have {one.shared:,}. Examples of the rest: "
                f"{listed(one.strays)}."
            )
            findings.append(Finding("unmatched_ids", message, one.on))
    for log in logs:
        if log.is_failures and log.covered is not None and log.covered < log.events:
            message = (
                f"Of {counted(log.events, 'failure')} in '{log.file}', {log.covered:,} fell within "
                f"their machine's readings in '{main.name}'. A model can learn only from those."
            )
            findings.append(Finding("failures_without_readings", message))
    return findings


def _covered(log: SurveyTable, readings: SurveyTable) -> int:
    on = shared_id(log, readings.frame)

    def stamped(table: SurveyTable) -> pl.DataFrame:
        key = id_keys(table.frame, on) if on else np.zeros(len(table))
        return pl.DataFrame({"key": key, "time": table.clock}, nan_to_null=True)

    time = pl.col("time")
    spans = stamped(readings).group_by("key").agg(first=time.min(), last=time.max())
    return len(stamped(log).join(spans, on="key").filter(time.is_between("first", "last")))
