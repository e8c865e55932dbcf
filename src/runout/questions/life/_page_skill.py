"""The report's evidence: held-out errors beside the baselines, and how they were obtained."""

import numpy as np

from runout.data.content import Block, Chart, Mark, ReportTable, Series
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number, percent
from runout.questions.life._backtest import Backtest, units_of
from runout.questions.life._evidence import Evidence
from runout.report.sections.skill import BASELINE_WORDS
from runout.validation.prognostics import ALPHA
from runout.validation.resampling import Estimate
from runout.validation.verdict import USEFUL_GAIN

_METRICS = {
    "rmse": "RMSE",
    "rmse_uncapped": "RMSE of the whole, uncapped life",
    "mae": "MAE",
    "phm08": "PHM08 score per forecast",
    "alpha_lambda": f"Within {percent(ALPHA)} of the truth (alpha-lambda)",
    "coverage": "True life inside the 90% interval",
    "interval_width": "Width of that interval",
}
_SHARES = ("alpha_lambda", "coverage")


def worded(metric: str, value: float) -> str:
    return percent(value) if metric in _SHARES else number(value)


def _ranged(metric: str, found: Estimate) -> str:
    value, low, high = (worded(metric, part) for part in (found.value, found.low, found.high))
    return f"{value} ({low} to {high})"


def skill_blocks(evidence: Evidence, backtest: Backtest) -> list[Block]:
    unit, everyone = evidence.unit, [backtest.metrics, *backtest.baselines.values()]
    rows = [
        [label, *(_ranged(name, own[name]) for own in everyone)]
        for name, label in _METRICS.items()
        if name in backtest.metrics
    ]
    caption = f"Over the readings of held-out lives, in {unit}, with 95% intervals."
    if np.isfinite(evidence.cap):
        caption += (
            f" Errors count remaining life up to {number(evidence.cap)}; coverage, all of it."
        )
    columns = [
        "Metric",
        "Model",
        *(BASELINE_WORDS[name].capitalize() for name in backtest.baselines),
    ]
    shown = sample_rows(np.arange(len(backtest.true)), 1500)
    true = np.minimum(backtest.true[shown], evidence.cap)
    shares = [100 * stage["share_of_life"] for stage in backtest.stages]
    accuracy = [
        Series(name, shares, [100 * stage[key] for stage in backtest.stages], "line", tone)  # type: ignore[arg-type]
        for name, key, tone in (
            ("Model", "alpha_lambda", "model"),
            ("By age alone", "baseline_alpha_lambda", "baseline"),
        )
    ]
    return [
        ReportTable("Held-out errors", caption, columns, rows),
        Chart(
            "Predicted against true",
            "Points above the line promised more life than there was.",
            f"True remaining life ({unit})",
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
            accuracy,
            [Mark("y", 0), Mark("y", 100)],
        ),
    ]


def validation_blocks(evidence: Evidence, backtest: Backtest) -> list[Block]:
    records = evidence.records
    kept = "machine" if np.array_equal(units_of(records), records.machines) else "life"
    return [
        f"The metrics come from {counted(len(backtest.rows), 'reading')} of "
        f"{counted(int(records.lives.failed.sum()), 'failed life', 'failed lives')}, all in "
        f"backtest.csv. Each was forecast from its own past, by a model that saw nothing of that "
        f"{kept}. The baseline is the other folds' mean remaining life at the same age.",
        f"The verdict is no signal if the 95% interval of the gain reaches zero, useful if even "
        f"its low end is {percent(USEFUL_GAIN)} or more, and weak in between; the interval "
        f"resamples each {kept} whole. With costs, the gain is in cost, and the verdict is never "
        "better than that of the errors.",
    ]
