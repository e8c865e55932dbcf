"""The report's sections on the backtest."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, ReportTable, Series
from runout.data.formatting import counted, number, percent
from runout.questions.forecast._drawing import gallery, times
from runout.questions.forecast._evidence import Evidence
from runout.questions.forecast._review import Review
from runout.report.sections.skill import BASELINE_WORDS, with_interval

_REPLAYS = 6


def skill_blocks(evidence: Evidence, review: Review) -> list[Block]:
    charts = [] if evidence.model.intake.horizon == 1 else _by_lead(evidence, review)
    return [_leaderboard(evidence, review), *charts, *_replays(evidence, review)]


def _baseline_name(name: str) -> str:
    return BASELINE_WORDS[name].capitalize()


def _leaderboard(evidence: Evidence, review: Review) -> ReportTable:
    backtest, is_blend = review.backtest, len(review.backtest.members) > 1
    entries = [("The forecast", review.metrics, "")]
    for name, weight in zip(backtest.members, evidence.model.mixture.weights, strict=True):
        entries += [(name.upper(), review.each[name], percent(round(weight, 2)))] * is_blend
    entries += [(_baseline_name(name), review.each[name], "") for name in backtest.baselines]
    entries.sort(key=lambda entry: entry[1]["mase"].value)
    rows: list[list[Cell]] = [
        [
            name,
            with_interval(own["mase"]),
            *(number(own[k].value) for k in ("mae", "rmse")),
            *[weight] * is_blend,
        ]
        for name, own, weight in entries
    ]
    caption = (
        "Over all leads, the best first. The scaled error (MASE) is the absolute error over the "
        "series' mean change between readings, with its 95% interval."
    )
    columns = ["Forecast", "Scaled error", "MAE", "RMSE", *["Weight"] * is_blend]
    own = [row[0] for row in rows].index("The forecast")
    return ReportTable("Errors in the backtest", caption, columns, rows, [own])


def _by_lead(evidence: Evidence, review: Review) -> list[Chart]:
    means = review.scaled.group_by("lead").mean().sort("lead")
    leads, ahead = (
        means["lead"].to_numpy(),
        f"Steps ahead, of {evidence.model.intake.clock.step_words}",
    )
    lines = [Series("The forecast", leads, means["prediction"].to_numpy(), "line", "model")]
    lines += [
        Series(_baseline_name(name), leads, means[name].to_numpy(), "dashed")
        for name in review.backtest.baselines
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


def _replays(evidence: Evidence, review: Review) -> list[Block]:
    """The latest few forecasts that do not overlap, on the readings that came."""
    intake, charts = evidence.model.intake, []
    for place in evidence.shown:
        history, rows = evidence.histories[place], review.backtest.rows.filter(series=place)
        origins: list[int] = []
        before = history.end - min(intake.horizon, len(history.y) // 5)
        for origin in rows["origin"].unique().sort(descending=True):
            if origin <= before and len(origins) < max(_REPLAYS, 60 // intake.horizon):
                origins.append(origin)
                before = origin - intake.horizon
        if not origins:
            continue
        past = history.latest(history.end - origins[-1] + intake.horizon)
        own = rows.filter(pl.col("origin").is_in(origins))
        steps = (own["origin"] + own["lead"] - 1 - past.first).to_numpy()
        drawn = np.full((3, len(past.y)), np.nan)
        drawn[:, steps] = own.select("prediction", "lower", "upper").to_numpy().T
        axis = np.array(times(evidence, past, past.first, len(past.y)))
        lines = [Series("Readings", axis.tolist(), past.y, "line", "ink")]
        parts = [steps] if intake.horizon == 1 else [steps[own["origin"] == o] for o in origins]
        for part in parts:
            lines.append(
                Series(
                    "Forecast",
                    axis[part].tolist(),
                    drawn[0, part],
                    "line",
                    "model",
                    *drawn[1:, part],
                )
            )
        caption = "Each stretch was forecast at its start, from the readings until then."
        title = f"Forecasts of the past: {history.name}" if history.key else "Forecasts of the past"
        charts.append(
            Chart(title, caption, intake.clock.name, evidence.target_words, lines, wide=True)
        )
    return gallery(charts)


def validation_blocks(evidence: Evidence, review: Review) -> list[Block]:
    backtest, intake = review.backtest, evidence.model.intake
    origins = backtest.rows.select("series", "origin").n_unique()
    words = [
        f"The later part of each series was forecast from {counted(origins, 'origin')} in all, "
        f"which gave {counted(len(backtest.rows), 'forecast')} to check. Seasons, orders, "
        "coefficients and the width of intervals were learned from the earlier part alone, "
        + (f"and anew for each of {backtest.folds} folds. " if backtest.folds > 1 else "once. ")
        + "From one origin to the next the model only took in readings, as runout score does. "
        "The saved model was then fitted up to the last reading.",
        "The verdict compares the scaled error with the best of the last value, the last season "
        "and drift. Its interval resamples whole series or, if those are few, stretches of time.",
    ]
    if intake.known:
        words.append(
            "The backtest took known inputs as they turned out. Where a plan is not kept, the "
            "forecast is worse than shown."
        )
    if len(backtest.members) > 1:
        words.append(
            "Networks were trained before the first fold. Each fold was blended with weights from "
            "the folds before it, and the first with equal ones."
        )
    return [*words]
