"""The table of predictions: held out for the rows that have an outcome, and scored for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.units import prepend_keys
from runout.pipeline.status import STATUS, UNIT_RULE, with_status
from runout.schema.status import Evidence, InputChecks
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


def checked_predictions(
    table: pl.DataFrame, checks: InputChecks | None, evidence: Evidence
) -> pl.DataFrame:
    """Such a table with the status of each row that has a score."""
    is_scored = table["fold"].ne_missing("training")
    places = evidence.places if len(evidence.sample) else np.arange(table.height)  # maps alone
    rows = np.where(is_scored, places, -1)
    lacks = {words: mask & (rows >= 0) for words, mask in evidence.lacks.items()}
    evidence = replace(evidence, rows=rows, lacks=lacks)
    scores = with_status(table.drop("fold"), UNIT_RULE, checks, evidence)
    return scores.with_columns(pl.when(is_scored).then(STATUS), table["fold"])


def with_outcome(table: pl.DataFrame, outcome: pl.Series) -> pl.DataFrame:
    """Add the user's outcome as the last column, renamed if it clashes with one of ours."""
    both = prepend_keys(outcome.to_frame(), table)
    return both.select(pl.nth(range(1, both.width)), pl.nth(0))
