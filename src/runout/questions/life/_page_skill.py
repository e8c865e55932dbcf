"""Held-out errors beside those of the baselines, and how they were obtained."""

from collections.abc import Callable

import numpy as np

from runout.data.content import Block, Chart, Mark, ReportTable, Series
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number, percent
from runout.questions.life._evaluation import LifeEvaluation
from runout.report.sections.skill import BASELINE_WORDS, with_interval
from runout.survival.backtest import LifeBacktest
from runout.validation.prognostics import ALPHA
from runout.validation.verdict import USEFUL_GAIN

_METRICS = {
    "rmse_uncapped": "RMSE of the whole life",
    "rmse": "RMSE",
    "mae": "MAE",
    "phm08": "PHM08 score per forecast",
    "alpha_lambda": f"Within {percent(ALPHA)} of the truth (alpha-lambda)",
    "coverage": "True life inside the 90% interval",
    "interval_width": "Width of that interval",
}
_CAPPED = ("rmse", "mae", "phm08", "alpha_lambda")


def metric_format(metric: str) -> Callable[[float], str]:
    return percent if metric in ("alpha_lambda", "coverage") else number


def skill_blocks(evaluation: LifeEvaluation, backtest: LifeBacktest) -> list[Block]:
    unit, everyone = evaluation.unit, [backtest.metrics, *backtest.baselines.values()]
    labels = {
        n: label + ", capped" * bool(backtest.cap and n in _CAPPED) for n, label in _METRICS.items()
    }
    rows = [
        [label, *(with_interval(own[name], metric_format(name)) for own in everyone)]
        for name, label in labels.items()
        if name in backtest.metrics
    ]
    caption = f"Over the readings of held-out lives, in {unit}, with 95% intervals."
    if backtest.cap:
        caption += f" Capped figures count remaining life up to about {number(backtest.cap)}."
    columns = ["Metric", "Model", *(BASELINE_WORDS[n].capitalize() for n in backtest.baselines)]
    shown = sample_rows(np.arange(len(backtest.true)), 1500)
    true = np.minimum(backtest.true[shown], backtest.caps[shown])
    shares = [100 * stage["share_of_life"] for stage in backtest.stages]
    by_model, by_age = (
        [100 * stage[key] for stage in backtest.stages]
        for key in ("alpha_lambda", "baseline_alpha_lambda")
    )
    return [
        ReportTable("Held-out errors", caption, columns, rows),
        Chart(
            "Predicted against true",
            "Points above the line promised more life than there was.",
            f"True remaining life{', capped' * bool(backtest.cap)} ({unit})",
            f"Predicted ({unit})",
            [
                Series("Readings", true, backtest.forecast.point[shown], "points", "model"),
                Series("Exact", [0, true.max()], [0, true.max()], "dashed", "ink"),
            ],
        ),
        Chart(
            "Alpha-lambda accuracy",
            f"The share of units forecast to within {percent(ALPHA)} at each stage of their life.",
            "Share of life used (%)",
            "Units (%)",
            [
                Series("Model", shares, by_model, "line", "model"),
                Series("By age alone", shares, by_age, "line", "baseline"),
            ],
            [Mark("y", 0), Mark("y", 100)],
        ),
    ]


def validation_blocks(evaluation: LifeEvaluation, backtest: LifeBacktest) -> list[Block]:
    data = evaluation.data
    kept = "machine" if np.array_equal(data.folds.groups, data.records.machines) else "life"
    return [
        f"The metrics come from {counted(len(backtest.rows), 'reading')} of "
        f"{counted(int(data.lives.failed.sum()), 'failed life', 'failed lives')}, all in "
        f"backtest.csv. Each was forecast from its own past, by a model that saw nothing of that "
        f"{kept}. The baseline is the other folds' mean remaining life at the same age.",
        f"The verdict is no signal if the 95% interval of the gain reaches zero, useful if even "
        f"its low end is {percent(USEFUL_GAIN)} or more, and weak in between; the interval "
        f"resamples each {kept} whole. With costs, the gain is in cost, and the verdict is never "
        "better than that of the errors.",
    ]
