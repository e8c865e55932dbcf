"""The columns of a scored file, from forecasts of remaining life."""

import numpy as np
import polars as pl

from runout.data.content import Cell
from runout.data.formatting import number
from runout.data.units import prepend_keys
from runout.explain import REASONS
from runout.pipeline.lives import FleetLives
from runout.pipeline.status import FAILED, StatusRule
from runout.survival import LifeForecast, ReplacementRule, failure_probability

REPLACE_NOW, PLAN, RUN_ON, SPARE = "replace now", "plan", "run to failure", "have a spare ready"
BEYOND, REPLACED = "not within the horizon", "replaced"
LIFE_RULE = StatusRule(
    (REPLACE_NOW,),
    (FAILED, REPLACED),
    (
        "prediction",
        "lower",
        "upper",
        "median",
        "probability",
        "replace_in",
        "wear_began",
        "similar_to",
    ),
    ("alarm",),
    advice=(REPLACE_NOW, PLAN, RUN_ON, SPARE, BEYOND),
    plans=("replace_in",),
)


def scored_table(
    records: FleetLives,
    rows: np.ndarray,
    forecast: LifeForecast,
    rule: ReplacementRule,
    reasons: np.ndarray,
    details: dict[str, np.ndarray],
) -> pl.DataFrame:
    """A row for each of these readings. ``details`` are further columns."""
    lives, waits = records.lives, rule.waits(forecast)
    owner = lives.owner[rows]
    is_over = (rows == lives.last[owner]) & records.is_over[owner]
    cases = {
        FAILED: is_over & lives.failed[owner],
        REPLACED: is_over,
        REPLACE_NOW: waits < rule.gap,
        BEYOND: np.isnan(rule.within_sight(waits)),
    }
    columns = {
        "prediction": rule.within_sight(forecast.point),
        "lower": np.minimum(forecast.lower, rule.sees_to),
        "upper": rule.within_sight(forecast.upper),
    }
    if rule.horizon:
        columns["probability"] = failure_probability(forecast.quantiles, rule.horizon)
    columns["action"] = np.select(list(cases.values()), list(cases), PLAN)
    columns["replace_in"] = np.where(is_over, np.nan, rule.within_sight(waits))
    columns |= {f"reason_{k + 1}": reasons[:, k] for k in range(REASONS)}
    columns |= {"age": lives.age[rows], "median": rule.within_sight(forecast.median), **details}
    return prepend_keys(records.keys(rows), as_frame(columns))


def as_frame(columns: dict[str, np.ndarray]) -> pl.DataFrame:
    """NaN and None become blanks."""
    return pl.DataFrame(
        pl.Series(name, cells.tolist(), pl.String)
        if cells.dtype.kind in "OU"
        else pl.Series(name, cells, nan_to_null=True)
        for name, cells in columns.items()
    )


def most_pressing_first(scores: pl.DataFrame) -> pl.DataFrame:
    return scores.sort("replace_in", "lower", nulls_last=True, maintain_order=True)


def rounded_cell(cell: Cell) -> Cell:
    return number(cell) if isinstance(cell, float) else cell
