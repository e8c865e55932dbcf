"""What either approach to readings has learned, and the result that is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.units import prepend_keys
from runout.pipeline.lives import FleetLives
from runout.questions.life._backtest import Backtest
from runout.questions.life._forecast import Forecast, Terms, as_frame
from runout.questions.life.model import LifeModel
from runout.questions.life.spec import LifeSpec
from runout.survival import LifeDistribution, ReplacementCosts, best_interval


@dataclass(frozen=True)
class Evidence:
    spec: LifeSpec
    records: FleetLives
    model: LifeModel
    rows: np.ndarray  # readings spread over every life, the last of each among them
    forecast: Forecast  # for those rows; held out wherever the failure is known
    predictions: pl.DataFrame
    backtest: Backtest | None
    cap: float
    why_this_way: str
    method: Sequence[Block]  # the approach's own part of the report
    drivers: Sequence[dict[str, Any]]
    summary: dict[str, Any]
    findings: tuple[Finding, ...]

    @property
    def unit(self) -> str:
        return self.model.intake.calendar.unit


def terms_of(
    law: LifeDistribution,
    prices: ReplacementCosts,
    gap: float,
    horizon: float | None,
    sees_to: float = np.inf,
) -> Terms:
    """Time in service is worth what it costs under the best fixed interval."""
    return Terms(prices, best_interval(law, prices)[1], gap, horizon, sees_to)


def held_out_table(
    records: FleetLives,
    models: Sequence[LifeModel],
    folds: np.ndarray,
    rows: np.ndarray,
    forecast: Forecast,
) -> pl.DataFrame:
    """A row per machine at its last reading, by the model at its life's place in ``folds``."""
    latest, lives = records.latest, records.lives
    owner, parts = lives.owner[latest], []
    places = [np.flatnonzero(folds[owner] == fold) for fold in np.unique(folds[owner])]
    for own in places:
        model = models[folds[owner[own[0]]]]
        parts.append(
            model.table(records, latest[own], forecast[np.searchsorted(rows, latest[own])])
        )
    table = pl.concat(parts)[np.argsort(np.concatenate(places))]
    actual = np.where(lives.failed[owner], lives.remaining[latest].clip(0), np.nan)
    return prepend_keys(table, as_frame({"actual": actual}))


def backtest_table(evidence: Evidence, backtest: Backtest) -> pl.DataFrame:
    """Every held-out forecast that the metrics are made of."""
    own = backtest.forecast
    columns = {"prediction": own.point, "lower": own.lower, "upper": own.upper}
    columns |= {"age": evidence.records.lives.age[backtest.rows], "actual": backtest.true}
    return prepend_keys(evidence.records.keys(backtest.rows), as_frame(columns))


def with_cautions(evidence: Evidence) -> Evidence:
    """Add what the backtest says against taking the forecasts as they stand."""
    lives, findings = evidence.records.lives, []
    if (backtest := evidence.backtest) and backtest.metrics["coverage"].value < 0.8:
        message = (
            f"The 90% intervals held only {percent(backtest.metrics['coverage'].value)} of the "
            "true lives in validation. Allow a wider margin than they show."
        )
        findings.append(Finding("low_coverage", message))
    if backtest and (running := int((~lives.failed).sum())):
        message = (
            f"{counted(running, 'life', 'lives')} did not end in failure. Those inform the model, "
            "but errors and costs can be measured only on those that did, which run shorter."
        )
        findings.append(Finding("censored", message))
    return replace(evidence, findings=(*evidence.findings, *findings))
