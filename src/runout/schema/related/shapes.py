"""Telling a history from a blend, and both from samples of a trace.

A history has a row per event: it names a step that units pass about once each. A trace has many
rows per step, or nothing but numbers along an axis.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.read.cells.labels import id_text
from runout.read.names import match_names, names_an_axis
from runout.schema.hints import words_of
from runout.schema.ids import PATTERN_ROWS, could_name, is_dated, is_text
from runout.schema.related.link import Link

_STEP_WORDS = {"step", "operation", "op", "oper", "stage", "process", "schritt"}
_WEIGHT_WORDS = {"fraction", "share", "amount", "quantity", "qty", "kg", "mass", "percent", "pct"}
_SEVERAL_ROWS = 1.5  # for each unit, on average; fewer are mistakes in a table with one
_MOST_VISITS = 1.5  # of a unit to one step, on average
_MOST_STEPS = 1000
_FEWEST_UNITS_PER_STEP = 2
_SAMPLE_KEYS = 2000


def whole_keys(frame: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """The distinct rows of a large table's first keys, or of all of a small one's."""
    if frame.height > PATTERN_ROWS:
        first = frame[key[0]].head(PATTERN_ROWS).unique(maintain_order=True).head(_SAMPLE_KEYS)
        frame = frame.filter(frame[key[0]].is_in(first.implode()))
    return frame.drop_nulls(key).unique(maintain_order=True)


def as_history(link: Link, rows: pl.DataFrame, step: str | None = None) -> Link | None:
    """The link with the step and the times of a history; None if ``rows`` are no history."""
    key, units = list(link.theirs), rows.n_unique(link.theirs)
    if rows.height < _SEVERAL_ROWS * units:
        return None
    others = [column for column in rows if column.name not in key]
    carried = tuple(c.name for c in others if rows.n_unique([*key, c.name]) == units)
    others = [column for column in others if column.name not in carried]
    times = tuple(c.name for c in others if is_dated(c))
    labels = [c.name for c in others if c.name not in times and could_name(c)]
    fits = {}
    for name in labels:
        passed, steps = rows.n_unique([*key, name]), rows[name].n_unique()
        is_named = bool(words_of(name) & _STEP_WORDS) and not names_an_axis(name)
        # Numbered steps count samples unless each also has a time or a tool.
        is_step = is_text(rows[name]) or (is_named and len(times) + len(labels) > 1)
        is_shared = steps <= min(_MOST_STEPS, passed / _FEWEST_UNITS_PER_STEP)
        if is_step and is_shared and rows.height <= _MOST_VISITS * passed:
            # Nearly every unit passes each step, but only one of that step's tools.
            fits[name] = (is_named, round(passed / units / steps, 1), is_text(rows[name]))
    given = match_names([step], labels).get(step) if step else None
    step = given or max(fits, key=fits.__getitem__, default=None)
    if step is None:
        return None
    return replace(link, kind="history", step=step, times=times[:2], carried=carried)


def as_blend(link: Link, rows: pl.DataFrame, lot: str) -> Link | None:
    """The link with the weight of a blend, whose ``lot`` another table describes; else None."""
    key = list(link.theirs)
    others = [column for column in rows if column.name not in (*key, lot)]
    # A blend may list the lots of each material, which is then its step.
    steps = [
        c.name
        for c in others
        if is_text(c) and rows.n_unique([lot, c.name]) == rows.n_unique([lot])
    ]
    steps = [
        name for name in steps if rows.n_unique([*key, name]) >= _SEVERAL_ROWS * rows.n_unique(key)
    ]
    amounts = [c for c in map(_as_numbers, others) if c.count() > len(c) / 2 and (c >= 0).all()]
    for amount in amounts:
        named = bool(words_of(amount.name) & _WEIGHT_WORDS)
        totals = rows.with_columns(amount).group_by(key).agg(pl.col(amount.name).sum())
        is_share = np.isclose(totals[amount.name].to_numpy()[:, None], [1, 100], 0.02).any(axis=1)
        if named or is_share.mean() > 0.9 or len(others) == 1:
            return replace(link, kind="blend", weight=amount.name, step=next(iter(steps), None))
    return None


def are_shares(columns: pl.DataFrame) -> bool:
    """Whether columns hold the amounts of a blend: many are zero, or they have a fixed total."""
    amounts = pl.DataFrame(map(_as_numbers, columns.head(_SAMPLE_KEYS))).fill_null(0).to_numpy()
    totals = amounts.sum(axis=1)
    is_fixed = np.isclose(totals, np.median(totals), rtol=0.02).mean() > 0.9
    return bool(amounts.min() >= 0 and totals.any() and (is_fixed or (amounts == 0).mean() > 0.3))


def _as_numbers(column: pl.Series) -> pl.Series:
    return (
        id_text(column).str.replace(",", ".").str.strip_suffix("%").cast(pl.Float64, strict=False)
    )
