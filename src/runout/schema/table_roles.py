"""Infers the id and the time of any table, whether its rows are units, readings or events."""

import numpy as np
import polars as pl

from runout.data.roles import Roles
from runout.read.cells.runs import run_starts
from runout.read.names import hints_at_axis, names_an_id
from runout.schema.axes import unit_and_axis
from runout.schema.hints import is_time_like, may_be_labels
from runout.schema.target import as_labels

_SAMPLE = 100_000
_MOST_CANDIDATES = 30  # ids and times stand near the front of a wide table


def id_keys(frame: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    """One text per row for an id of one or more columns; null where any part is blank."""
    parts = pl.DataFrame([as_labels(frame[name]) for name in columns])
    return parts.select(pl.concat_str(pl.all(), separator=" / ")).to_series()


def is_constant_per_id(frame: pl.DataFrame, column: str, id: tuple[str, ...]) -> bool:
    """Whether no id has two different values in a column."""
    values = frame.group_by(id).agg(pl.col(column).drop_nulls().n_unique())
    return bool((values[:, -1] <= 1).all())


def _could_name(column: pl.Series) -> bool:
    return may_be_labels(column) and column.drop_nulls().n_unique() > 1


def link_columns(main: pl.DataFrame, other: pl.DataFrame, roles: Roles) -> tuple[str, ...]:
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


def likely_id(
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
    counting = (name for name in free[:3] if _has_own_axis(frame, name, roles))
    for name in named[:1] or counting:
        # A tool or a lot has units that fare differently; a unit has one outcome.
        if roles.target not in frame.columns or is_constant_per_id(frame, roles.target, (name,)):
            return (name,)
    return ()


def _has_own_axis(frame: pl.DataFrame, name: str, roles: Roles) -> bool:
    """Whether time starts anew or pauses when a column changes. Through a state it runs on."""
    if not (axis := running_column(frame, (name,), roles)):
        return False
    head = frame.head(_SAMPLE)
    steps = head[axis].diff().to_numpy()[1:]
    changes = run_starts(head, [name]).to_numpy()[1:]
    return not changes.any() or not 0 < np.median(steps[changes]) < 3 * np.nanmedian(steps)


def interleaved_machines(frame: pl.DataFrame, roles: Roles) -> tuple[str, str] | None:
    """The id and the running time of machines whose rows are mixed, as fleets infer them."""
    free = [c.name for c in frame if c.name not in (roles.target, roles.group) and may_be_labels(c)]
    pair = unit_and_axis(frame, free)
    if not pair or not hints_at_axis(pair[1]) or not frame[pair[1]].dtype.is_numeric():
        return None
    if roles.target in frame.columns and not is_constant_per_id(frame, roles.target, pair[:1]):
        return None
    return pair


def dated_column(frame: pl.DataFrame, roles: Roles) -> str | None:
    """The first column without another role that holds dates or time stamps."""
    free = (c for c in frame if c.name not in (roles.target, *roles.id) and c.count())
    return next((column.name for column in free if _says_when(column)), None)


def _says_when(column: pl.Series) -> bool:
    return column.dtype.is_temporal() or (hints_at_axis(column.name) and is_time_like(column))


def running_column(frame: pl.DataFrame, id: tuple[str, ...], roles: Roles) -> str | None:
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
