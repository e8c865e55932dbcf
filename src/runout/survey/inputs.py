"""Settles the id and the time of each table, and which table is the main one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.roles import Bounds, ReadOptions, Roles
from runout.read import Source, find_column, hints_at_axis, id_text, names_an_id, respellings
from runout.schema.hints import is_time_like
from runout.schema.roles import inferred_role, role_columns
from runout.schema.tables import read_files
from runout.survey.outcomes import is_constant_per_id
from runout.survey.table import SurveyTable, id_keys

_SAMPLE = 100_000
_MOST_CANDIDATES = 30  # ids and times stand near the front of a wide table


@dataclass(frozen=True)
class SurveyInputs:
    """The main sheet comes first: the one with the target, else the largest."""

    sheets: list[SurveyTable]
    target: str | None
    group: str | None
    bounds: dict[str, Bounds]
    findings: list[Finding]


def read_inputs(
    sources: Sequence[Source], given: Roles, options: ReadOptions, limits: Mapping[str, Bounds]
) -> SurveyInputs:
    """Read the files, and infer the roles that were left out."""
    files = read_files(sources, given, options)
    roles, findings = files.roles, files.findings
    tables = [table for table in files.tables if set(table.frame.columns) - set(roles.ignore)]
    if not tables:
        raise InputError("--ignore leaves no column to describe. Ignore fewer.")
    tables.sort(key=lambda t: (roles.target not in t.frame.columns, -len(t.frame) * t.frame.width))
    frames = [table.frame.drop(roles.ignore, strict=False) for table in tables]
    for place, table in enumerate(tables[1:], 1):
        # How a side table's export was cut up links to nothing, and is no suspect.
        if (column := files.file_columns.get(table.name)) and column not in role_columns(roles):
            frames[place] = frames[place].drop(column, strict=False)
    links = [_shared(frames[0], frame, roles) for frame in frames[1:]]

    sheets: list[SurveyTable] = []
    for table, frame, link in zip(tables, frames, [_union(links), *links], strict=True):
        name = table.name
        time = roles.time if roles.time in frame.columns else _dated_column(frame, roles)
        id = tuple(column for column in roles.id if column in frame.columns)
        if not id:
            id = link if sheets and link else _likely_id(frame, roles, time, link)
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
        time = time or _running_column(frame, id, roles)
        if time and time != roles.time:
            findings.append(inferred_role(name, "--time", [time], "which seems to say when"))
        frame = frame.with_columns(id_text(frame[column]) for column in {*id, *link})
        if sheets:
            frame = _spelled_as(frame, sheets[0].frame, id, name, findings)
        sheets.append(SurveyTable.arranged(name, frame, id, time, table.invalid))

    columns = [column for frame in frames for column in frame.columns]
    where = " or ".join(sheet.name for sheet in sheets)
    bounds = {
        find_column(column, columns, where=where, option="--limits"): ends
        for column, ends in limits.items()
    }
    return SurveyInputs(sheets, roles.target, roles.group, bounds, _merged(findings))


def _union(links: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for link in links for name in link))


def _could_name(column: pl.Series) -> bool:
    whole = column.dtype.is_numeric() and bool((column == column.round()).all())
    return (whole or column.dtype == pl.String) and column.drop_nulls().n_unique() > 1


def _shared(main: pl.DataFrame, other: pl.DataFrame, roles: Roles) -> tuple[str, ...]:
    """The columns on which another table may link to the main one."""
    names = [
        name
        for name in other.columns
        if name in main.columns and name not in (roles.target, roles.time)
        if names_an_id(name) or main[name].dtype == pl.String or other[name].is_unique().all()
        if _could_name(main[name]) and not hints_at_axis(name)
        if not _says_when(main[name]) and not _says_when(other[name])
    ]
    if len(names) > 1:  # a wafer's id may already say all that its lot does
        together = other.n_unique(names)
        return next(((name,) for name in names if other[name].n_unique() == together), (*names,))
    return tuple(names)


def _likely_id(
    frame: pl.DataFrame, roles: Roles, time: str | None, link: tuple[str, ...]
) -> tuple[str, ...]:
    """The columns that name a unit or a machine, where something in the table says so."""
    free = [
        name
        for name in frame.columns[:_MOST_CANDIDATES]
        if name not in (roles.target, roles.group, time) and _could_name(frame[name])
    ]
    named = sorted(filter(names_an_id, free), key=lambda name: -frame[name].n_unique())
    if named and frame[named[0]].n_unique() > 0.9 * len(frame):
        return (named[0],)
    if link:
        return link
    if time and frame[time].n_unique() < len(frame) / 1.5:  # machines that report side by side
        for name in dict.fromkeys([*named, *free]):
            few = frame[name].n_unique() <= len(frame) / 10
            if few and frame.n_unique([name, time]) > 0.99 * len(frame):
                return (name,)
    counting = (name for name in free[:3] if _running_column(frame, (name,), roles))
    for name in named[:1] or counting:
        # A tool or a lot has units that fare differently; a unit has one outcome.
        if roles.target not in frame.columns or is_constant_per_id(frame, roles.target, (name,)):
            return (name,)
    return ()


def _dated_column(frame: pl.DataFrame, roles: Roles) -> str | None:
    free = (c for c in frame if c.name not in (roles.target, *roles.id) and c.count())
    return next((column.name for column in free if _says_when(column)), None)


def _says_when(column: pl.Series) -> bool:
    return column.dtype.is_temporal() or (hints_at_axis(column.name) and is_time_like(column))


def _running_column(frame: pl.DataFrame, id: tuple[str, ...], roles: Roles) -> str | None:
    """A number such as a cycle, which rises through each id's rows and restarts with the next."""
    head = frame.head(_SAMPLE)
    follows = (id_keys(head, id).rle_id().diff() == 0).fill_null(False) if id else None
    for place, column in enumerate(head[:, :_MOST_CANDIDATES]):
        name, named = column.name, hints_at_axis(column.name)
        if name in (roles.target, *id) or not column.dtype.is_numeric() or names_an_id(name):
            continue
        rises = (column.diff() > 0).fill_null(False)
        if follows is None:
            fits = named and rises[1:].all()
        else:
            steady = follows.sum() > 0.8 * len(head) and rises.filter(follows).all()
            restarts = place < 4 and not follows[1:].all() and not rises.filter(~follows).any()
            fits = steady and (named or (restarts and _could_name(column)))
        if fits and len(head) > 1:
            return name
    return None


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
