"""Columns as the factors of a drill-down, and stand-ins for lots where none is known."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from scipy.special import chdtrc

from runout.schema.target import as_labels
from runout.survey.drilldown import Factor
from runout.survey.table import Codes, Floats

_FEWEST_STRETCHES = 20
_SHIFTS = ("06:00 to 14:00", "14:00 to 22:00", "22:00 to 06:00")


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
