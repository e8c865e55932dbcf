"""The report's sections on the backtest."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, ReportTable, Series
from runout.data.formatting import counted, number, percent
from runout.questions.forecast._backtest import RollingBacktest
from runout.questions.forecast._charts import time_chart, times, titled
from runout.questions.forecast._evaluation import ForecastResults
from runout.questions.forecast._performance import BacktestPerformance
from runout.report.sections.common import gallery
from runout.report.sections.skill import BASELINE_WORDS, with_interval

_REPLAYS = 6


def skill_blocks(results: ForecastResults, performance: BacktestPerformance) -> list[Block]:
    charts = [] if results.schema.horizon == 1 else _by_lead(results, performance)
    return [_leaderboard(performance), *charts, *_replays(results, performance.backtest)]


def _baseline_name(name: str) -> str:
    return BASELINE_WORDS[name].capitalize()


def _leaderboard(performance: BacktestPerformance) -> ReportTable:
    weights = performance.backtest.weights
    entries, is_blend = [("The forecast", performance.metrics, "")], len(weights) > 1
    for name, weight in weights.items() if is_blend else ():
        entries.append((name.upper(), performance.each[name], percent(round(weight, 2))))
    entries += [(_baseline_name(name), own, "") for name, own in performance.baselines.items()]
    rows: list[list[Cell]] = []
    for name, metrics, share in sorted(entries, key=lambda entry: entry[1]["mase"].value):
        errors = (number(metrics[key].value) for key in ("mae", "rmse"))
        rows.append([name, with_interval(metrics["mase"]), *errors, *[share] * is_blend])
    caption = (
        "Over all leads, the best first. The scaled error (MASE) is the absolute error over the "
        "series' mean change between readings, with its 95% interval."
    )
    columns = ["Forecast", "Scaled error", "MAE", "RMSE", *["Weight"] * is_blend]
    own = [row[0] for row in rows].index("The forecast")
    return ReportTable("Errors in the backtest", caption, columns, rows, [own])


def _by_lead(results: ForecastResults, performance: BacktestPerformance) -> list[Chart]:
    means = performance.scaled.group_by("lead").mean().sort("lead")
    leads, ahead = means["lead"].to_numpy(), f"Steps ahead, of {results.grid.step_words}"
    lines = [Series("The forecast", leads, means["prediction"].to_numpy(), "line", "model")]
    lines += [
        Series(_baseline_name(name), leads, means[name].to_numpy(), "dashed")
        for name in performance.baselines
    ]
    inside = [
        Series("Inside", leads, 100 * means["inside"].to_numpy(), "line", "model"),
        Series("Intended", leads[[0, -1]], [90, 90], "line", "baseline", [85, 85], [95, 95]),
    ]
    return [
        Chart(
            "Error by lead",
            "Lower is better. The forecast is worth having as far as it stays under the others.",
            ahead,
            "Scaled error",
            lines,
        ),
        Chart(
            "Readings inside the 90% interval",
            "A line under the band means that the interval is too narrow at that lead.",
            ahead,
            "Inside (%)",
            inside,
        ),
    ]


def _replays(results: ForecastResults, backtest: RollingBacktest) -> list[Block]:
    """The latest few forecasts that do not overlap, on the readings that came."""
    horizon, charts = results.schema.horizon, []
    for one in results.shown:
        history, rows = one.history, backtest.rows.filter(series=one.place)
        origins: list[int] = []
        before = history.end - min(horizon, len(history.y) // 5)
        for origin in rows["origin"].unique().sort(descending=True):
            if origin <= before and len(origins) < max(_REPLAYS, 60 // horizon):
                origins.append(origin)
                before = origin - horizon
        if not origins:
            continue
        past = history.latest(history.end - origins[-1] + horizon)
        own = rows.filter(pl.col("origin").is_in(origins))
        steps = (own["origin"] + own["lead"] - 1 - past.first).to_numpy()
        drawn = np.full((3, len(past.y)), np.nan)
        drawn[:, steps] = own.select("prediction", "lower", "upper").to_numpy().T
        axis = np.array(times(results, past, past.first, len(past.y)))
        lines = [Series("Readings", axis.tolist(), past.y, "line", "ink")]
        parts = [steps] if horizon == 1 else [steps[own["origin"] == o] for o in origins]
        for part in parts:
            line, lower, upper = drawn[:, part]
            lines.append(
                Series("Forecast", axis[part].tolist(), line, "line", "model", lower, upper)
            )
        caption = "Each stretch was forecast at its start, from the readings until then."
        charts.append(time_chart(results, titled("Forecasts of the past", history), caption, lines))
    return gallery("Series", charts)


def validation_blocks(results: ForecastResults, backtest: RollingBacktest) -> list[Block]:
    origins = backtest.rows.select("series", "origin").n_unique()
    words: list[Block] = [
        f"The later part of each series was forecast from {counted(origins, 'origin')} in all, "
        f"which gave {counted(len(backtest.rows), 'forecast')} to check. Seasons, orders, "
        "coefficients and the width of intervals were learned from the earlier part alone, "
        + (f"and anew for each of {backtest.folds} folds. " if backtest.folds > 1 else "once. ")
        + "From one origin to the next the model only took in readings, as runout score does. "
        "The saved model was then fitted up to the last reading.",
        "The verdict compares the scaled error with the best of the last value, the last season "
        "and drift. Its interval resamples whole series or, if those are few, stretches of time.",
    ]
    if results.schema.known:
        words.append(
            "The backtest took known inputs as they turned out. Where a plan is not kept, the "
            "forecast is worse than shown."
        )
    if len(backtest.members) > 1:
        words.append(
            "Networks were trained before the first fold. Each fold was blended with weights from "
            "the folds before it, and the first with equal ones."
        )
    return words
