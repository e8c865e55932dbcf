"""What either approach to readings makes of its held-out forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.units import prepend_keys
from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.lives import FleetLives, LifeSchema
from runout.pipeline.question import Evaluation
from runout.pipeline.status import CHECK_DATA, with_status
from runout.questions.life._costs import cost_entries, prices_of
from runout.questions.life._data import LifeData
from runout.questions.life._forecasters import DegradationForecaster, RegressionForecaster
from runout.questions.life._scores import as_frame
from runout.questions.life.model import LifeModel
from runout.questions.life.spec import LifeSpec
from runout.schema.status import InputChecks
from runout.survival import (
    LifeDistribution,
    LifeForecast,
    Lifetimes,
    ReplacementRule,
    best_interval,
)
from runout.survival.backtest import LifeBacktest
from runout.survival.renewals import expected_replacements, planning_period
from runout.validation.cross_validation import OutOfFold
from runout.validation.verdict import SampleSize


@dataclass(frozen=True, kw_only=True)
class LifeEvaluation(Evaluation):
    model: LifeModel
    spec: LifeSpec
    data: LifeData
    forecast: LifeForecast  # for ``data.rows``; held out wherever the failure is known
    backtest: LifeBacktest | None
    summary: dict[str, Any]

    @property
    def unit(self) -> str:
        return self.summary["time_unit"]


def evaluate_forecasts(
    spec: LifeSpec,
    data: LifeData,
    held_out: OutOfFold,
    forecast: LifeForecast,
    saved: RegressionForecaster | DegradationForecaster,
    *,
    law: LifeDistribution,
    drivers: Sequence[dict[str, Any]],
    findings: Sequence[Finding],
    why: str,
    details: dict[str, Any],
) -> LifeEvaluation:
    """Price the forecasts, judge them, and assemble the model.

    ``law`` is of the fleet's lives. ``why`` and ``details`` are the approach's part of the summary.
    """
    records, lives = data.records, data.lives
    prices, assumed = prices_of(spec, law)
    # Time in service is worth what it costs under the best fixed interval.
    interval, rate, never = best_interval(law, prices)
    rule = ReplacementRule(prices, rate, lives.gap, data.horizon, data.sees_to)
    backtest = None
    if data.can_validate:
        judged = replace(rule, sees_to=data.judged_to)
        backtest = LifeBacktest(
            data.folds, data.rows, forecast, judged, data.caps, by_cost=not assumed
        )
    model = LifeModel(data.schema, saved, rule, backtest.judgement.verdict if backtest else None)
    evidence = data.schema.evidence(records, records.latest)
    checks = InputChecks.learn(evidence.sample, _shares(data.schema, drivers))
    predictions = _predictions(data, held_out, model, forecast)
    tables = {"predictions": with_status(predictions, model.status_rule, checks, evidence)}
    actions = tables["predictions"]["action"].value_counts().sort("action")
    decision = cost_entries(spec, prices) | {"actions": dict(actions.iter_rows())}
    decision["by_age_alone"] = {"interval": interval, "saving": 1 - rate / never}
    findings = [*findings, *records.findings, *saved.cautions(lives), *assumed]
    summary = {
        "approach": spec.approach,
        "why": why,
        "roles": records.fleet.roles,
        "time_unit": data.schema.calendar.unit,
        "units": len(records.fleet),
        "lives": len(lives),
        "failures": int(lives.failed.sum()),
        "censored": int((~lives.failed).sum()),
        "horizon": data.horizon,
        **details,
    }
    if not records.is_over[lives.owner[records.latest]].all():
        is_trusted = (tables["predictions"]["action"] != CHECK_DATA) & (
            model.verdict != "no signal"
        )
        tables["replacements"] = _replacements(spec, data, law, forecast, is_trusted.to_numpy())
    if signals := records.signals:
        tables["signals"] = signals.listed()
        summary |= {"bearing_faults": fault_counts(signals)} if signals.plan.bearing else {}
    if backtest:
        tables["backtest"] = _backtest_table(records, backtest)
        decision |= backtest.decision()
        summary |= {"verdict": backtest.judgement, "by_share_of_life": backtest.stages}
        findings += _cautions(backtest)
    return LifeEvaluation(
        judgement=backtest.judgement if backtest else None,
        sample_size=SampleSize(int(lives.failed.sum()), "failure"),
        metrics=backtest.metrics if backtest else {},
        baselines=backtest.baselines if backtest else {},
        decision=decision,
        drivers=drivers,
        findings=findings,
        tables=tables,
        model=model,
        training_inputs=evidence.sample,
        input_checks=checks,
        spec=spec,
        data=data,
        forecast=forecast,
        backtest=backtest,
        summary=summary,
    )


def _replacements(
    spec: LifeSpec,
    data: LifeData,
    law: LifeDistribution,
    forecast: LifeForecast,
    is_trusted: np.ndarray,
) -> pl.DataFrame:
    """Of the running units. One whose forecast cannot be trusted goes by its age."""
    lives, latest = data.lives, data.records.latest
    runs = ~data.records.is_over[lives.owner[latest]]
    quantiles = forecast.quantiles[np.searchsorted(data.rows, latest)]
    quantiles = np.where(is_trusted[:, None], quantiles, np.nan)[runs]
    oldest = lives.end.max() if data.can_validate else np.inf
    period = planning_period(law, oldest, data.horizon if spec.horizon else None)
    running = Lifetimes.of(np.maximum(lives.age[latest[runs]], 1e-9 * period), False)
    return expected_replacements(law, running, period, quantiles, int(lives.failed.sum()))


def _shares(schema: LifeSchema, drivers: Sequence[dict[str, Any]]) -> dict[str, float]:
    """By column. The settings and an indicator's columns are needed, whatever the drivers."""
    shares = {driver["source"]: driver["share"] for driver in drivers}
    needed = (*schema.conditions, *schema.spellings.values())
    return shares | dict.fromkeys(needed, max(shares.values(), default=1.0))


def _predictions(
    data: LifeData, held_out: OutOfFold, model: LifeModel, forecast: LifeForecast
) -> pl.DataFrame:
    """A row per machine at its last reading, by the model of the fold that tests it."""
    latest, lives = data.records.latest, data.lives
    places, parts = [], []
    for fold, forecaster, _ in held_out.by_fold:
        if len(own := np.flatnonzero(np.isin(latest, fold.test))):
            known = forecast[np.searchsorted(data.rows, latest[own])]
            parts.append(
                replace(model, forecaster=forecaster).table(data.records, latest[own], known)
            )
            places.append(own)
    table = pl.concat(parts)[np.argsort(np.concatenate(places))]
    actual = np.where(lives.failed[lives.owner[latest]], lives.remaining[latest].clip(0), np.nan)
    return prepend_keys(table, as_frame({"actual": actual}))


def _backtest_table(records: FleetLives, backtest: LifeBacktest) -> pl.DataFrame:
    """Every held-out forecast that the metrics are made of."""
    own = backtest.forecast
    columns = {"prediction": own.point, "lower": own.lower, "upper": own.upper}
    columns |= {"age": records.lives.age[backtest.rows], "actual": backtest.true}
    if backtest.cap:
        columns["cap"] = np.where(np.isfinite(backtest.caps), backtest.caps, np.nan)
    return prepend_keys(records.keys(backtest.rows), as_frame(columns))


def _cautions(backtest: LifeBacktest) -> list[Finding]:
    """What the backtest says against taking the forecasts as they stand."""
    findings = []
    if (coverage := backtest.metrics["coverage"].value) < 0.8:
        message = (
            f"The 90% intervals held only {percent(coverage)} of the true lives in validation. "
            "Allow a wider margin than they show."
        )
        findings.append(Finding("low_coverage", message))
    if running := int((~backtest.lives.failed).sum()):
        message = (
            f"{counted(running, 'life', 'lives')} did not end in failure. Such lives inform the "
            "model, but errors and costs can be measured only on those that did, which run shorter."
        )
        findings.append(Finding("censored", message))
    return findings
