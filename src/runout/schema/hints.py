"""Columns that look like an id, a lot or a time although they were given no such role."""

import re

import numpy as np
import polars as pl

from runout.data.units import Units

_LOT_WORDS = {"lot", "batch", "cassette", "foup", "heat", "melt", "campaign", "coil", "boat"}
_WORK_ORDER = re.compile(r"(?i)((work|shop|production)[ _-]?order|job)[ _-]?(id|no|nr|number)?")
_ID_WORDS = {"id", "uid", "udi", "uuid", "serial", "sn", "barcode", "index", "idx", "key"}
_COUNTING_WORDS = {"no", "nr", "num", "number", "code", "name"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "epoch", "stamp"}
_TOOL_WORDS = {
    "tool",
    "chamber",
    "machine",
    "equipment",
    "eqp",
    "station",
    "line",
    "stage",
    "recipe",
}
_MOST_TOOLS = 100
_FEWEST_LOTS = 5
_FEWEST_RISES = 10
_LEAST_LOT_NUMBER = 1000


def words_of(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=lot)(?=id|no))", " ", name)
    return set(re.findall(r"[a-z]+", spaced.casefold()))


def _is_whole(known: pl.Series) -> bool:
    return known.dtype.is_numeric() and bool((known == known.round()).all())


def is_id_like(column: pl.Series) -> bool:
    """Whether a column names units rather than measures them."""
    known = column.drop_nulls()
    if len(known) < 10:
        return False
    share_distinct = known.n_unique() / len(known)
    if column.dtype == pl.String:
        return share_distinct > 0.5
    if not _is_whole(known):
        return False
    if words_of(column.name) & (_ID_WORDS | {"number", "no", "nr"}):
        return share_distinct > 0.5
    # A row counter: every value once, with few numbers skipped.
    values = known.to_numpy()
    return share_distinct == 1 and values.max() - values.min() < 1.1 * len(known)


def is_lot_like(column: pl.Series) -> bool:
    """Whether a column gathers units that were made together, by its name or by its runs."""
    known = column.drop_nulls()
    if known.is_empty() or not (column.dtype == pl.String or _is_whole(known)):
        return False
    lots = known.n_unique()
    if not _FEWEST_LOTS <= lots <= len(known) / 1.5:
        return False
    words = words_of(column.name)
    if words & _LOT_WORDS and (
        column.dtype == pl.String or words <= _LOT_WORDS | _ID_WORDS | _COUNTING_WORDS
    ):
        return True
    if _WORK_ORDER.fullmatch(column.name):
        return True
    # Many labels that each come in one unbroken run, or too many and too small to be tools.
    in_runs = lots >= 10 and len(known.rle()) == lots
    if column.dtype == pl.String:
        return in_runs or lots >= max(30, len(known) / 30)
    # The settings of an experiment come in runs too, but are small or round numbers.
    return in_runs and (known >= _LEAST_LOT_NUMBER).all() and (known % 5 != 0).any()


def is_tool_like(column: pl.Series, *, named: bool) -> bool:
    """Whether a column has a few labels that many units share; if ``named``, also a tool's name."""
    known = column.drop_nulls()
    if not (column.dtype == pl.String or _is_whole(known)):
        return False
    is_shared = 2 <= known.n_unique() <= min(_MOST_TOOLS, len(known) / 10)
    return is_shared and (not named or bool(words_of(column.name) & _TOOL_WORDS))


def is_time_like(column: pl.Series) -> bool:
    """Whether a column says when a unit was made: dates, or named epoch or Excel stamps."""
    known = column.drop_nulls()
    if known.n_unique() < 5 or len(known) < len(column) / 2:
        return False
    if column.dtype.is_temporal():
        return True
    if not column.dtype.is_numeric() or not words_of(column.name) & _TIME_WORDS:
        return False
    values = known.to_numpy()
    return bool(values.min() > 1e8 or ("time" not in words_of(column.name) and values.min() > 3e4))


def counter_resets(values: np.ndarray, machines: np.ndarray) -> int | None:
    """How often a counter was reset; None for values that do not count up."""
    known = ~np.isnan(values)
    steps = np.diff(values[known])[np.diff(machines[known]) == 0]
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if len(rises) < _FEWEST_RISES or len(falls) > len(rises) / 10:
        return None
    # A sensor that sweeps up and down falls as gently as it rises.
    return len(falls) if not len(falls) or np.median(falls) > 5 * np.median(rises) else None


def lots_in_id(units: Units) -> list[pl.Series]:
    """The columns of a compound id that look like lots."""
    parts = [units.keys[name] for name in units.roles.id]
    return [part for part in parts if len(parts) > 1 and is_lot_like(part)]
