"""The table of predictions: held out for the rows that have an outcome, and scored for the rest."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from runout.data.units import prepend_keys
from runout.validation.splitter import Splitter

NEW = "new"


def predictions_table(
    splitter: Splitter,
    frames: Sequence[pl.DataFrame],
    score_new: Callable[[np.ndarray], pl.DataFrame],
    learned: np.ndarray,
    count: int,
) -> pl.DataFrame:
    """A row for each of ``count`` rows, with its ``fold`` last.

    ``frames`` are for the test rows of each fold. ``score_new`` applies the saved model to the
    rows that are neither those nor ``learned``. Rows that were only learned from are blank.
    """
    rows = splitter.test_rows
    named = list(zip(frames, splitter.fold_names, strict=True))
    if len(new := np.setdiff1d(np.arange(count), np.r_[learned, rows])):
        named.append((score_new(new), NEW))
    table = pl.concat((f.with_columns(fold=pl.lit(name)) for f, name in named), how="diagonal")
    place = np.full(count, np.nan)
    place[np.r_[rows, new]] = np.arange(len(rows) + len(new))
    table = table[pl.Series(place, nan_to_null=True).cast(pl.Int64)]
    return table.with_columns(pl.col("fold").fill_null("training"))


def with_outcome(table: pl.DataFrame, outcome: pl.Series) -> pl.DataFrame:
    """Add the user's outcome as the last column, renamed if it clashes with one of ours."""
    both = prepend_keys(outcome.to_frame(), table)
    return both.select(pl.nth(range(1, both.width)), pl.nth(0))
