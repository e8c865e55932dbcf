"""Columns that look like an id, a lot, a tool or a time although they were given no such role."""

import re

import numpy as np
import polars as pl

from runout.data.maps import Wafers
from runout.data.units import Units

_LOT_WORDS = {"lot", "batch", "cassette", "foup", "heat", "melt", "campaign", "coil", "boat"}
_WORK_ORDER = re.compile(r"(?i)((work|shop|production)[ _-]?order|job)[ _-]?(id|no|nr|number)?")
_LOT_AND_WAFER = r"(?i)^(.*\d.*?)[-_. /#]+(?:w|wf|wafer)?\d{1,2}$"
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
EQUIPMENT = re.compile(
    r"tool|chamber|operator|shift|machine|station|line|head|spindle|cavity|mou?ld|press(?!u)|oven"
    r"|furnace|tester|equip|eqp|crew|supplier|vendor|recipe|slot|fixture|nozzle",
    re.IGNORECASE,
)
_MOST_LEVELS = 200
_MOST_CODES = 20  # for whole numbers whose name does not say that they are equipment
_MOST_TOOLS = 100
_FEWEST_LOTS = 5
_FEWEST_RISES = 10
_LEAST_LOT_NUMBER = 1000


def words_of(name: str) -> set[str]:
    return set(_words_in_order(name))


def _words_in_order(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=lot)(?=id|no))", " ", name)
    return re.findall(r"[a-z]+", spaced.casefold())


def is_whole(column: pl.Series) -> bool:
    """Whether a column holds whole numbers, apart from its blanks."""
    return column.dtype.is_numeric() and bool((column == column.round()).all())


def may_be_labels(column: pl.Series) -> bool:
    """Whether a column holds text or whole numbers."""
    return column.dtype == pl.String or is_whole(column)


def is_id_like(column: pl.Series) -> bool:
    """Whether a column names units rather than measures them."""
    known = column.drop_nulls()
    if len(known) < 10:
        return False
    share_distinct = known.n_unique() / len(known)
    if column.dtype == pl.String:
        return share_distinct > 0.5
    if not is_whole(known):
        return False
    if words_of(column.name) & (_ID_WORDS | {"number", "no", "nr"}):
        return share_distinct > 0.5
    # A row counter: every value once, with few numbers skipped.
    values = known.to_numpy()
    return share_distinct == 1 and values.max() - values.min() < 1.1 * len(known)


def names_lots(name: str) -> bool:
    """Whether a name such as ``lot_no`` or ``resin batch`` means lots; ``batch_size`` does not."""
    nouns = [word for word in _words_in_order(name) if word not in _ID_WORDS | _COUNTING_WORDS]
    return bool(_LOT_WORDS.intersection(nouns[-1:]) or _WORK_ORDER.fullmatch(name))


def is_lot_like(column: pl.Series) -> bool:
    """Whether a column gathers units that were made together, by its name or by its runs."""
    known = column.drop_nulls()
    if known.is_empty() or not may_be_labels(known):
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


def lot_column(frame: pl.DataFrame) -> str | None:
    """The column that most looks like the lot. Equipment and operator columns are excluded."""
    found = [
        c for c in frame if not EQUIPMENT.search(c.name) and (is_lot_like(c) or _numbers_lots(c))
    ]
    # A label that a good part of all units carry is a product or a model.
    found = [c for c in found if c.drop_nulls().unique_counts().to_numpy().max() <= len(c) / 4]
    ranked = sorted(found, key=lambda c: (not re.search("(?i)lot|batch", c.name), -c.n_unique()))
    return ranked[0].name if ranked else None


def _numbers_lots(column: pl.Series) -> bool:
    """Whether whole numbers name the lots of a material, and are too many to be suspects."""
    is_named = re.fullmatch(r"(?i)[a-z]+[ _-](lot|batch)", column.name) and is_whole(column)
    return bool(is_named) and _MOST_CODES < column.drop_nulls().n_unique() <= column.count() / 1.5


def is_categorical(column: pl.Series) -> bool:
    """Whether a column holds a few labels, or whole numbers that may stand for them."""
    known, most = column.drop_nulls(), _MOST_LEVELS
    if not may_be_labels(known):
        return False
    if column.dtype.is_numeric():
        if known.n_unique() > 1 and len(known) - known.unique_counts().to_numpy().max() < 3:
            return False  # a constant with a stray reading or two
        most = most if EQUIPMENT.search(column.name) else _MOST_CODES
    levels = known.n_unique()
    is_mark = levels == 1 and len(known) < len(column) / 2  # set for some, blank for most
    return is_mark or 1 < levels <= min(most, len(column) / 3)


def is_tool_like(column: pl.Series, *, named: bool) -> bool:
    """Whether a column has a few labels that many units share; if ``named``, also a tool's name."""
    known = column.drop_nulls()
    if not may_be_labels(known):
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


def wafer_lots(wafers: Wafers) -> pl.Series | None:
    """The group as given or named, a column that acts like one, or the first part of the ids."""
    roles = wafers.roles
    if roles.group:
        return wafers.column(roles.group)
    free = wafers.facts.drop(filter(None, (roles.target, roles.split, *roles.ignore)), strict=False)
    if found := [column for column in (*wafers.keys[:, :-1], *free) if is_lot_like(column)]:
        return min(found, key=lambda column: column.n_unique())
    stems = wafers.names.str.extract(_LOT_AND_WAFER).alias("lot in the id")
    is_sound = not stems.has_nulls() and 2 <= stems.n_unique() <= len(stems) / 2
    return stems if is_sound else None
