"""Runs of equal values in consecutive rows."""

from collections.abc import Sequence

import polars as pl


def run_starts(frame: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Whether each row starts a run: it differs from the one before in one of these columns."""
    moved = pl.all().to_physical().ne_missing(pl.all().to_physical().shift())
    starts = frame[list(dict.fromkeys(names))].select(pl.any_horizontal(moved)).to_series()
    return starts.scatter(0, True) if len(starts) else starts


def count_distinct(frame: pl.DataFrame, names: Sequence[str]) -> int:
    """How many combinations these columns take. Long runs make this cheap."""
    return frame[list(dict.fromkeys(names))].filter(run_starts(frame, names)).n_unique()
