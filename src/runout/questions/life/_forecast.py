"""Forecasts of remaining life, and the columns of a scored file that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.explain import REASONS
from runout.pipeline.lives import FleetLives
from runout.survival import (
    LOWER,
    MEDIAN,
    UPPER,
    ReplacementCosts,
    failure_probability,
    optimal_waits,
)

REPLACE_NOW, PLAN, RUN_ON = "replace now", "plan", "run to failure"
BEYOND, FAILED, REPLACED = "not within the horizon", "failed", "replaced"


@dataclass(frozen=True)
class Forecast:
    """For some rows: the prediction, and the quantiles of the whole, uncapped remaining life."""

    point: np.ndarray
    quantiles: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Forecast":
        return Forecast(self.point[rows], self.quantiles[rows])

    @classmethod
    def gathered(cls, places: Sequence[np.ndarray], parts: Sequence["Forecast"]) -> "Forecast":
        """Parts put together in the order of their places."""
        point = np.concatenate([part.point for part in parts])
        whole = cls(point, np.vstack([part.quantiles for part in parts]))
        return whole[np.argsort(np.concatenate(places), kind="stable")]

    @property
    def lower(self) -> np.ndarray:
        return np.minimum(self.quantiles[:, LOWER], self.point)

    @property
    def median(self) -> np.ndarray:
        return self.quantiles[:, MEDIAN]

    @property
    def upper(self) -> np.ndarray:
        return np.maximum(self.quantiles[:, UPPER], self.point)


@saved("life.action_rule")
@dataclass(frozen=True)
class Terms:
    """What turns a forecast into an action."""

    prices: ReplacementCosts
    rate: float  # what a unit of time in service is worth
    gap: float  # from one reading to the next
    horizon: float | None
    sees_to: float  # nothing is said of lives longer than this

    def waits(self, forecast: Forecast) -> np.ndarray:
        return optimal_waits(forecast.quantiles, self.prices.failure, self.rate)

    def within_sight(self, lives: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(lives) & (lives <= self.sees_to), lives, np.nan)


def scored_table(
    records: FleetLives,
    rows: np.ndarray,
    forecast: Forecast,
    terms: Terms,
    reasons: np.ndarray,
    details: dict[str, np.ndarray],
) -> pl.DataFrame:
    """A row for each of these readings. ``details`` are further columns."""
    lives, waits = records.lives, terms.waits(forecast)
    owner = lives.owner[rows]
    is_over = (rows == lives.last[owner]) & records.is_over[owner]
    cases = {
        FAILED: is_over & lives.failed[owner],
        REPLACED: is_over,
        REPLACE_NOW: waits < terms.gap,
        BEYOND: np.isnan(terms.within_sight(forecast.point)),
        RUN_ON: np.isinf(waits),
    }
    columns = {
        "prediction": terms.within_sight(forecast.point),
        "lower": np.minimum(forecast.lower, terms.sees_to),
        "upper": terms.within_sight(forecast.upper),
    }
    if terms.horizon:
        columns["probability"] = failure_probability(forecast.quantiles, terms.horizon)
    columns["action"] = np.select(list(cases.values()), list(cases), PLAN)
    columns["replace_in"] = np.where(is_over, np.nan, terms.within_sight(waits))
    columns |= {f"reason_{k + 1}": reasons[:, k] for k in range(REASONS)}
    columns |= {"age": lives.age[rows], "median": terms.within_sight(forecast.median), **details}
    return prepend_keys(records.keys(rows), as_frame(columns))


def as_frame(columns: dict[str, np.ndarray]) -> pl.DataFrame:
    """NaN and None become blanks."""
    return pl.DataFrame(
        pl.Series(name, cells.tolist(), pl.String)
        if cells.dtype.kind in "OU"
        else pl.Series(name, cells, nan_to_null=True)
        for name, cells in columns.items()
    )
