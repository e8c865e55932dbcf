"""Settles the id and the time of each table, and which table is the main one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.roles import Bounds, ReadOptions, Roles
from runout.read import Source, find_column, id_text, respellings
from runout.read.cells.times import counted_as, from_count
from runout.read.names import match_names
from runout.read.table import hints_from
from runout.schema.error_codes import codes_in_table, table_without_codes
from runout.schema.related.find import JoinPlan
from runout.schema.related.keys import names_a_lot
from runout.schema.related.sheets import with_related_sheets
from runout.schema.roles import inferred_role, role_columns
from runout.schema.selection import current_selector
from runout.schema.table_roles import (
    dated_column,
    interleaved_machines,
    likely_id,
    link_columns,
    running_column,
)
from runout.schema.tables import read_files
from runout.survey.limits import read_limits
from runout.survey.related import relate
from runout.survey.table import SurveyTable


@dataclass(frozen=True)
class SurveyInputs:
    """The main table comes first: the one with the target, else the largest."""

    tables: list[SurveyTable]
    target: str | None
    group: str | None
    bounds: dict[str, Bounds]
    findings: list[Finding]
    plan: JoinPlan


def read_inputs(
    sources: Sequence[Source],
    given: Roles,
    options: ReadOptions,
    limits: Mapping[str, Bounds],
    trust: Sequence[str] = (),
    limit_files: Sequence[Source] = (),
) -> SurveyInputs:
    """Read the files, and infer the roles that were left out."""
    hints = hints_from([], named=role_columns(given), text=given.id)
    files = read_files(with_related_sheets(sources, options, hints, given), given, options)
    roles, findings = files.roles, files.findings
    kept = [file for file in files.tables if set(file.frame.columns) - set(roles.ignore)]
    if not kept:
        raise InputError("--ignore leaves no column to describe. Ignore fewer.")
    kept.sort(key=lambda t: (roles.target not in t.frame.columns, -len(t.frame) * t.frame.width))
    frames = [file.frame.drop(roles.ignore, strict=False) for file in kept]
    for place, file in enumerate(kept[1:], 1):
        # How a side table's export was cut up links to nothing, and is no suspect.
        if (column := files.file_columns.get(file.name)) and column not in role_columns(roles):
            frames[place] = frames[place].drop(column, strict=False)
    plan = relate(kept, frames, roles, options)
    findings += plan.findings
    links = [link_columns(frames[0], frame, roles) for frame in frames[1:]]
    linking = tuple(dict.fromkeys(name for link in links for name in link))
    for place, related in plan.related.items():
        links[place - 1] = related.theirs
        # The key of a lookup is no id of the units, but it may name the machine of each reading.
        if (
            related.kind == "lookup"
            and roles.target
            and (names_a_lot(related.ours[0]) or not dated_column(frames[0], roles))
        ):
            linking = tuple(name for name in linking if name not in related.ours)
    tables: list[SurveyTable] = []
    for file, frame, link in zip(kept, frames, [linking, *links], strict=True):
        name = file.name
        time = roles.time if roles.time in frame.columns else dated_column(frame, roles)
        id = tuple(column for column in roles.id if column in frame.columns)
        mixed = None if time else interleaved_machines(frame, roles)
        if not id:
            id = link if tables and link else likely_id(frame, roles, time, link)
            id = id or (mixed[:1] if mixed else ())
            by_file = files.file_columns.get(name)
            if not id and by_file in frame.columns and by_file != roles.target:
                id = (str(by_file),)
            if id:
                reason = (
                    "which the files share"
                    if id == link
                    else "which seems to say whose each row is"
                )
                findings.append(inferred_role(name, "--id", id, reason))
        time = time or running_column(frame, id, roles)
        time = time or (mixed[1] if mixed and id == mixed[:1] else None)
        if time and time != roles.time:
            findings.append(inferred_role(name, "--time", [time], "which seems to say when"))
            if frame[time].dtype == pl.Float64 and (count := counted_as(frame[time])):
                frame = frame.with_columns(from_count(frame[time], count, options.timezone))
                message = f"{name}, column '{time}': read the numbers as dates ({count})."
                findings.append(Finding("time_format", message, (time,)))
        frame = frame.with_columns(id_text(frame[column]) for column in {*id, *link})
        if tables:
            frame = _spelled_as(frame, tables[0].frame, id, name, findings)
        tables.append(SurveyTable.arranged(name, frame, id, time, file.invalid))

    columns = [column for frame in frames for column in frame.columns]
    where = " or ".join(table.name for table in tables)
    given_limits = {
        find_column(column, columns, where=where, option="--limits"): ends
        for column, ends in limits.items()
    }
    trusted = [find_column(name, columns, where=where, option="--trust") for name in trust]
    stated = {name: ends for file in kept[::-1] for name, ends in file.limits.items()}
    stated |= read_limits(limit_files, columns, options, findings)
    keys = {*role_columns(roles), *given_limits}
    keys |= {name for link in plan.links for name in (*link.ours, *link.theirs)}
    keys |= {name for table in tables for name in (*table.id, table.time) if name}
    selector = current_selector()
    # A column that --where has narrowed to one value is not faulty, and has nothing to tell.
    named = [name for condition in selector.selection.conditions for name in condition.columns]
    chosen = match_names(named, frames[0].columns).values()
    fixed = [name for name in chosen if frames[0][name].n_unique() == 1]
    fixed = fixed if len(fixed) < frames[0].width else []
    unused = {*selector.unused(columns, roles.target), *fixed} - keys
    tables = [replace(table, frame=table.frame.drop(unused, strict=False)) for table in tables]
    noted: list[Finding] = []
    tables = [_without_codes(table, roles, trusted, noted) for table in tables]
    measured = {c.name for t in tables for c in t.frame if c.dtype == pl.Float64 and c.count() > 1}
    bounds = {name: ends for name, ends in stated.items() if name in measured} | given_limits
    findings += sorted(noted, key=lambda each: each.columns[0] not in (*bounds, roles.target))
    return SurveyInputs(tables, roles.target, roles.group, bounds, _merged(findings), plan)


def _without_codes(
    table: SurveyTable, roles: Roles, trusted: Collection[str], findings: list[Finding]
) -> SurveyTable:
    """Blank the numbers that are no readings, and count them among the invalid cells."""
    values = table.frame.drop(*table.id, *filter(None, (table.time, roles.group)), strict=False)
    offsets = np.r_[table.starts, len(table)] if table.time else None
    codes = codes_in_table(values, trusted, offsets, roles.target, predicts=False)
    frame = table_without_codes(
        table.frame, codes, findings, lambda row: f"row {table.rows[row] + 1:,}"
    )
    invalid = dict(table.invalid)
    for name in codes:
        invalid[name] = invalid.get(name, 0) + table.frame[name].count() - frame[name].count()
    return replace(table, frame=frame, invalid=invalid)


def _spelled_as(
    frame: pl.DataFrame, main: pl.DataFrame, id: Sequence[str], name: str, findings: list[Finding]
) -> pl.DataFrame:
    """Match ids that differ from the main table's only in case or leading zeros."""
    for column in (column for column in id if column in main.columns):
        if changes := respellings(frame[column], id_text(main[column]), one_to_one=True):
            frame = frame.with_columns(frame[column].replace(changes))
            message = f"{name}: matched ids such as {listed(sorted(changes), 2)} to their like."
            findings.append(Finding("id_spellings", message, (column,)))
    return frame


def _merged(findings: Sequence[Finding]) -> list[Finding]:
    """Say once what was inferred alike for several files."""
    alike: dict[object, list[Finding]] = {}
    for place, finding in enumerate(findings):
        key = finding.columns if finding.kind == "inferred_role" else place
        alike.setdefault(key, []).append(finding)
    return [
        replace(first, message=f"{first.message} Likewise for {counted(len(rest), 'more file')}.")
        if rest
        else first
        for first, *rest in alike.values()
    ]
