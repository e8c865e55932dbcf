"""Detection of the columns that name tools, chambers, operators, shifts and lots."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from scipy.special import chdtrc

from runout.schema.hints import is_lot_like
from runout.schema.target import as_labels
from runout.survey.drilldown import Factor
from runout.survey.table import Codes, Floats

_EQUIPMENT = re.compile(
    r"tool|chamber|operator|shift|machine|station|line|head|spindle|cavity|mou?ld|press(?!u)|oven"
    r"|furnace|tester|equip|eqp|crew|supplier|vendor|recipe|slot|fixture|nozzle",
    re.IGNORECASE,
)
_MOST_LEVELS = 200
_MOST_CODES = 20  # for whole numbers whose name does not say that they are equipment
_FEWEST_STRETCHES = 20
_SHIFTS = ("06:00 to 14:00", "14:00 to 22:00", "22:00 to 06:00")


def is_categorical(column: pl.Series) -> bool:
    """Whether a column holds a few labels, or whole numbers that may stand for them."""
    known, most = column.drop_nulls(), _MOST_LEVELS
    if column.dtype.is_numeric():
        if not (known == known.round()).all():
            return False
        if known.n_unique() > 1 and len(known) - known.unique_counts().to_numpy().max() < 3:
            return False  # a constant with a stray reading or two
        most = most if _EQUIPMENT.search(column.name) else _MOST_CODES
    elif column.dtype != pl.String:
        return False
    levels = known.n_unique()
    is_mark = levels == 1 and len(known) < len(column) / 2  # set for some, blank for most
    return is_mark or 1 < levels <= min(most, len(column) / 3)


def to_factor(column: pl.Series) -> Factor:
    """A column as a factor. A blank has no level."""
    levels = column.drop_nulls().unique().sort()
    codes = column.replace_strict(levels, range(len(levels)), default=-1, return_dtype=pl.Int64)
    return Factor(column.name, tuple(as_labels(levels)), codes.fill_null(-1).to_numpy())


def time_of_day(stamps: pl.Series, columns: Collection[str]) -> list[Factor]:
    """A factor of three 8-hour shifts from the timestamps, unless a column names the shift."""
    if not stamps.dtype.is_temporal() or any("shift" in name.casefold() for name in columns):
        return []
    codes = ((stamps.dt.hour().cast(pl.Int64) - 6) % 24 // 8).fill_null(-1).to_numpy()
    return [Factor("time of day", _SHIFTS, codes)] if len(np.unique(codes)) > 1 else []


def lot_column(frame: pl.DataFrame) -> str | None:
    """The column that most looks like the lot. Equipment and operator columns are excluded."""
    found = [c for c in frame if not _EQUIPMENT.search(c.name) and is_lot_like(c)]
    # A label that a good part of all units carry is a product or a model.
    found = [c for c in found if c.drop_nulls().unique_counts().to_numpy().max() <= len(c) / 4]
    ranked = sorted(found, key=lambda c: (not re.search("(?i)lot|batch", c.name), -c.n_unique()))
    return ranked[0].name if ranked else None


def records_failure(factor: Factor, bad: Floats) -> bool:
    """Whether a column records the failure itself, as a defect code or a failure flag does.

    Good units then all share one value, or are all blank, and most other values are bad units'.
    """
    if _EQUIPMENT.search(factor.name):
        return False
    plain = np.bincount(factor.codes[bad == 0] + 1).argmax() - 1
    marked = factor.codes != plain
    return bool(marked.sum() >= 3 and bad[marked].mean() >= 0.98)


def pseudo_lots(outcome: Floats, factors: Sequence[Factor]) -> Codes | None:
    """Blocks of consecutive units to use as lots; None if neighbours' outcomes are independent."""
    count = len(outcome)
    ranks = pl.Series(outcome).rank().to_numpy().astype(np.float64)
    ranks = (ranks - ranks.mean()) / (ranks.std() or 1.0)
    # A lot most likely ends where one of the factors that seldom change does change.
    changes = [np.diff(factor.codes, prepend=factor.codes[0]) != 0 for factor in factors]
    runs = (
        sum((ends for ends in changes if ends.mean() < 0.25), np.zeros(count)).astype(bool).cumsum()
    )
    even = np.arange(count) // max(int(np.sqrt(count) / 2), 2)
    for block in (runs, even) if _FEWEST_STRETCHES <= runs[-1] <= count / 2 else (even,):
        sizes, sums = np.bincount(block), np.bincount(block, ranks)
        if chdtrc(len(sizes) - 1, (sums**2 / sizes).sum()) < 0.01:
            return _merge_correlated(block, ranks)
    return None


def _merge_correlated(block: Codes, ranks: Floats) -> Codes:
    """Merge blocks in pairs until neighbouring ones are uncorrelated."""
    while True:
        sums = np.bincount(block, ranks)
        alike = sums[1:] @ sums[:-1] > 2 / np.sqrt(len(sums)) * (sums @ sums)
        if not alike or len(sums) < 2 * _FEWEST_STRETCHES:
            return block
        block = block // 2
