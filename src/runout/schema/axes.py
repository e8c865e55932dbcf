"""Inferring the id and the axis from values alone, for any column names and row order.

Units that are read at the same times fill a grid of units by times, with no cell taken twice.
Measurements never do that by chance.
"""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from runout.read.cells.labels import id_text
from runout.read.cells.runs import run_starts
from runout.read.names import hints_at_axis, names_a_tag, names_an_axis, names_an_id
from runout.schema.ids import PATTERN_ROWS, could_name

_FEWEST_ROWS = 12
_LEAST_FILLED = 0.2  # of the grid; lives differ in length
_LEADING = 4  # columns that are tried whatever their names
_MOST_READINGS = 8
_MIN_SMOOTHNESS_GAIN = 0.1
_PERIOD = re.compile(r"(?i)year|month|week|day|shift|hour|minute")


def cell_numbers(column: pl.Series) -> pl.Series:
    """Untyped cells as numbers; null where they are none."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64)
    return id_text(column).str.replace(",", ".").cast(pl.Float64, strict=False)


def _fill_a_grid(units: pl.Series, places: pl.Series) -> bool:
    """Whether several units share their places, and each has a place once."""
    both = pl.DataFrame(
        {"unit": units.head(PATTERN_ROWS), "place": places.head(PATTERN_ROWS)}
    ).drop_nulls()
    counts = both["unit"].n_unique(), both["place"].n_unique()
    return (
        both.height >= max(_FEWEST_ROWS, _LEAST_FILLED * counts[0] * counts[1])
        and max(counts) <= both.height / 1.5
        and both.n_unique() > 0.99 * both.height
    )


def crosses(column: pl.Series, times: pl.Series) -> bool:
    """Whether a column names units that share these times, with one row per unit and time."""
    return _may_be_unit(column) and _fill_a_grid(column, times)


def _may_be_unit(column: pl.Series) -> bool:
    """Days and their hours fill a grid too, but are one clock."""
    name = column.name
    is_other = names_an_axis(name) or names_a_tag(name) or _PERIOD.fullmatch(name)
    return not is_other and could_name(column)


def is_shared_axis(units: pl.Series, column: pl.Series) -> bool:
    """Whether a column of numbers is the axis on which these units are read."""
    units, places = units.head(PATTERN_ROWS), cell_numbers(column.head(PATTERN_ROWS))
    if not _fill_a_grid(units, places):
        return False
    if names_an_axis(column.name):
        return True
    both = pl.DataFrame({"unit": units, "place": places})
    steps = both.select(pl.col("place").diff().over("unit"))[:, 0].drop_nulls()
    if (steps < 0).sum() > 0.9 * len(steps):
        return False  # it may count down to a failure
    # A setpoint that every unit follows fills the grid too, but is not evenly spaced.
    gaps = np.diff(places.drop_nulls().unique().sort().to_numpy())
    return hints_at_axis(column.name) or np.isclose(gaps, np.median(gaps), rtol=0.01).mean() > 0.9


def unit_and_axis(frame: pl.DataFrame, free: Sequence[str]) -> tuple[str, str] | None:
    """Find the id column and the axis column that together identify every row."""
    head = frame.head(PATTERN_ROWS)
    tried = [
        name
        for place, name in enumerate(free)
        if (place < _LEADING or names_an_id(name) or hints_at_axis(name))
        and not names_a_tag(name)
        and head[name].n_unique() <= head.height / 1.5
    ]
    for pair in combinations(tried[: 2 * _LEADING], 2):
        if not _fill_a_grid(head[pair[0]], head[pair[1]]):
            continue
        ways = [
            (unit, axis)
            for unit, axis in (pair, pair[::-1])
            if _may_be_unit(head[unit]) and not names_an_id(axis)
        ]
        ways = [(unit, axis) for unit, axis in ways if cell_numbers(head[axis]).count()]
        if len(ways) == 2:
            readings = [name for name in free if name not in pair][:_MOST_READINGS]
            ways = [_order_as_unit_and_axis(head, *pair, readings)]
        if ways and is_shared_axis(head[ways[0][0]], head[ways[0][1]]):
            return ways[0]
    return None


def _order_as_unit_and_axis(
    head: pl.DataFrame, one: str, other: str, readings: Sequence[str]
) -> tuple[str, str]:
    """Of two columns of whole numbers, decide which is the unit and which the axis."""
    if hints_at_axis(one) != hints_at_axis(other):
        is_unit = hints_at_axis(other)
    else:
        gain = _smoothness(head, one, other, readings) - _smoothness(head, other, one, readings)
        runs = run_starts(head, [one]).sum(), run_starts(head, [other]).sum()
        is_unit = gain > 0 if abs(gain) > _MIN_SMOOTHNESS_GAIN else runs[0] <= runs[1]
    return (one, other) if is_unit else (other, one)


def _smoothness(head: pl.DataFrame, unit: str, axis: str, readings: Sequence[str]) -> float:
    """How similar consecutive readings of a unit are; near 0 if ``axis`` is no real axis."""
    cells = {"unit": head[unit], "place": cell_numbers(head[axis])}
    best, value = 0.0, pl.col("value")
    for name in readings:
        frame = pl.DataFrame({**cells, "value": cell_numbers(head[name])}).sort("place")
        jumps, spread = frame.select(
            jumps=(value.diff().over("unit") ** 2).mean(),
            spread=((value - value.mean().over("unit")) ** 2).mean(),
        ).row(0)
        if jumps and spread:
            best = max(best, 1 - jumps / (2 * spread))
    return best
