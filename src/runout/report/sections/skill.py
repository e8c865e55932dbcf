"""How good predictions are, beside the baselines: a sentence, key figures, charts and a table."""

from collections.abc import Callable, Sequence

import numpy as np

from runout.data.content import Block, Cell, Chart, KeyFigure, ReportTable, Series
from runout.data.examples import sample_rows
from runout.data.formatting import number, percent
from runout.decide import TargetSpec, threshold_curve
from runout.validation.metrics import confusion
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate
from runout.validation.verdict import Judgement

BASELINE_WORDS = {
    "random": "a random guess",
    "majority": "always the commonest class",
    "distribution": "a guess by the class shares",
    "threshold": "flagging as many at random",
    "base_rate": "guessing the overall rate",
    "recent_rate": "guessing the recent rate",
    "mean": "guessing the mean",
    "recent_mean": "guessing the mean of the last ten",
    "nearby_rate": "guessing the rate of the nearest training units",
    "nearby_mean": "guessing the mean of the nearest training units",
    "no_change": "guessing no change from one unit to the next",
    "pass_all": "passing all units",
    "scrap_all": "scrapping all units",
    "inspect_all": "inspecting all units",
    "age": "going by age alone",
    "mean_life": "the fleet's mean life given age",
    "mean_failed_life": "the failed units' mean life given age",
    "run_to_failure": "running to failure",
    "fixed_interval": "the best fixed interval",
    "last_value": "repeating the last value",
    "seasonal_last_value": "repeating the last season",
    "drift": "carrying on the drift",
    "own_rate": "a constant rate per machine",
    "fleet_rate": "one constant rate for the fleet",
}
_METRIC_WORDS = {
    "auc": "AUC",
    "f1": "F1",
    "macro_f1": "Macro F1",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "r2": "R squared",
    "brier": "Brier score",
    "coverage": "Inside the 90% interval",
}
# For the first screen.
_PLAIN_WORDS = {
    "auc": "Ranks bad above good (a guess: 50%)",
    "precision": "Flags that are right",
    "accuracy": "Right class",
    "balanced_accuracy": "Right class, if all were equally common",
    "rmse": "Typical error",
    "r2": "Variation explained",
    "coverage": "Inside the 90% range",
}
WEIGHT_WORDS = (
    "In brackets is the weight of a reason. Weights add up, and each +1 nearly triples a small "
    "chance."
)
_MOST_POINTS = 2000
_CALIBRATION_EDGES = (0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9)


def metric_name(name: str) -> str:
    return _METRIC_WORDS.get(name, name.replace("_", " ").capitalize())


def with_interval(estimate: Estimate, word: Callable[[float], str] = number) -> str:
    return f"{word(estimate.value)} ({word(estimate.low)} to {word(estimate.high)})"


def estimate_figure(
    label: str, estimate: Estimate, word: Callable[[float], str] = number
) -> KeyFigure:
    return KeyFigure(label, word(estimate.value), f"{word(estimate.low)} to {word(estimate.high)}")


def headline_metrics(performance: Performance) -> tuple[str, ...]:
    """The few metrics that say most about this kind of target."""
    if performance.target.classes > 2:
        return "accuracy", "macro_f1"
    return ("auc", "average_precision") if performance.target.classes else ("rmse", "r2")


def claim(performance: Performance) -> str:
    """What the model does, as the rest of a sentence about it."""
    if performance.target.classes > 2:
        return (
            f"names the right class for {percent(performance.metrics['accuracy'].value)} of units"
        )
    if performance.target.classes:
        flagged = performance.predictions.flagged
        caught = flagged[performance.bad].sum() / max(performance.bad.sum(), 1)
        return (
            f"finds {percent(caught)} of the bad units by flagging {percent(flagged.mean())} of "
            "all units"
        )
    return (
        f"predicts {performance.target.target.name} with a typical error of "
        f"{number(performance.metrics['rmse'].value)}, "
        f"against {number(performance.baselines['mean']['rmse'])} for the plain mean"
    )


def rival_words(judgement: Judgement) -> str:
    return BASELINE_WORDS.get(judgement.baseline, judgement.baseline)


def gain_words(judgement: Judgement) -> str:
    """The gain behind a verdict in plain words, as the rest of a sentence about the model."""
    gain, rival, is_cost = judgement.gain, rival_words(judgement), judgement.loss == "cost"
    if gain.high < 0:
        return f"{'costs more' if is_cost else 'does worse'} than {rival}"
    if not gain.low > 1e-9:
        return f"shows no sure {'saving against' if is_cost else 'gain over'} {rival}"
    value, low, high = map(percent, (gain.value, gain.low, gain.high))
    if is_cost:
        return f"costs {value} less than {rival} (95% sure: {low} to {high})"
    # Other losses have no everyday meaning, but the share of them that is avoided is a score.
    value, low, high = (share.removesuffix("%") for share in (value, low, high))
    return f"scores {value} out of 100 (95% sure: {low} to {high}), where {rival} scores 0"


def reason_words(target: TargetSpec) -> str:
    """How to read the figure in brackets after a reason."""
    return WEIGHT_WORDS if target.classes else f"Figures in brackets are in {target.reason_unit}."


def blend_words(members: Sequence[str], weights: np.ndarray) -> str:
    shares = (f"{name} {weight:.2f}" for name, weight in zip(members, weights, strict=True))
    return f"Its members and their weights: {', '.join(shares)}."


def key_figures(performance: Performance, count_label: str) -> list[KeyFigure]:
    figures, target = [], performance.target
    if target.costs and "cost_per_unit" in performance.metrics:
        note = f"{number(target.costs.miss * performance.bad.mean())} if all pass"
        note += (
            f", {number(target.costs.false_alarm * (~performance.bad).mean())} if all are scrapped"
        )
        figures.append(
            KeyFigure("Cost per unit", number(performance.metrics["cost_per_unit"].value), note)
        )
    names = ("auc", "precision") if target.classes else ("rmse", "r2", "coverage")
    for name in ("accuracy", "balanced_accuracy") if target.classes > 2 else names:
        if each := performance.metrics.get(name):
            show = number if name == "rmse" else lambda share: percent(max(share, 0))
            figures.append(estimate_figure(_PLAIN_WORDS[name], each, show))
    note = f"{performance.bad.sum():,} of them bad" if target.has_bad_units else ""
    return [*figures, KeyFigure(count_label, f"{len(performance.y):,}", note)]


def skill_blocks(
    performance: Performance,
    order: np.ndarray,
    order_label: str,
    with_absurd: Performance | None = None,
) -> list[Block]:
    """``order`` places each row along the chart of a numeric target's errors."""
    blocks: list[Block] = (
        [] if performance.target.classes else [*_numeric_charts(performance, order, order_label)]
    )
    if (risk := performance.predictions.risk) is not None:
        blocks += _ranking_charts(risk, performance.bad)
        if performance.is_probability:
            blocks.append(calibration_chart(risk, performance.bad))
    blocks.append(against_baselines(performance, with_absurd))
    if performance.target.classes > 2:
        blocks.append(confusion_table(performance, "predicted one"))
    return blocks


def confusion_table(performance: Performance, column: str) -> ReportTable:
    """Of several classes. ``column`` is the word for a predicted class."""
    names = performance.target.target.classes
    counts = confusion(performance.y, performance.predictions.prediction, len(names)).tolist()
    rows: list[list[Cell]] = [[name, *row] for name, row in zip(names, counts, strict=True)]
    caption = f"A row per true class and a column per {column}; the diagonal is right."
    return ReportTable("Which classes are confused", caption, ["True class", *names], rows)


def against_baselines(performance: Performance, with_absurd: Performance | None) -> ReportTable:
    baselines = {
        name: each
        for name, each in performance.baselines.items()
        if each.keys() & performance.metrics.keys()
    }
    rows: list[list[Cell]] = []
    for name, estimate in performance.metrics.items():
        row: list[Cell] = [metric_name(name), with_interval(estimate)]
        if with_absurd:
            row.append(with_interval(with_absurd.metrics[name]))
        lifts = [each["lift"][name] for each in baselines.values() if name in each["lift"]]
        row.append(f"{number(min(lifts), 2)}x" if lifts else None)
        rows.append([*row, *(each.get(name) for each in baselines.values())])
    columns = [
        "Metric",
        "Model (95% interval)",
        *["With every unit"] * bool(with_absurd),
        "Lift",
    ]
    return ReportTable(
        "All metrics",
        "Lift is how many times better the model is than the best of the baselines to its right.",
        [*columns, *(BASELINE_WORDS[name].capitalize() for name in baselines)],
        rows,
    )


def _ranking_charts(risk: np.ndarray, bad: np.ndarray) -> list[Chart]:
    curve = {name: 100 * values[::-1] for name, values in threshold_curve(risk, bad, None).items()}
    caught = "Bad units caught (%)"

    def chart(
        title: str, caption: str, x: tuple[str, str], y: tuple[str, str], chance: list[float]
    ) -> Chart:
        series = [
            Series("Model", curve[x[0]], curve[y[0]], tone="model"),
            Series("At random", [0, 100], chance, "dashed", "baseline"),
        ]
        return Chart(
            title, f"{caption} The further above the dashed line, the better.", x[1], y[1], series
        )

    return [
        chart(
            "Bad units caught",
            "Going down the units from the riskiest.",
            ("flagged", "Units flagged (%)"),
            ("recall", caught),
            [0, 100],
        ),
        chart(
            "Precision and recall",
            "How many flags are right as more is caught.",
            ("recall", caught),
            ("precision", "Flags that are right (%)"),
            [100 * bad.mean()] * 2,
        ),
        chart(
            "ROC curve",
            "What each false alarm buys.",
            ("false_alarm_rate", "Good units flagged (%)"),
            ("recall", caught),
            [0, 100],
        ),
    ]


def calibration_chart(risk: np.ndarray, bad: np.ndarray) -> Chart:
    _, band, n = np.unique(
        np.searchsorted(_CALIBRATION_EDGES, risk), return_inverse=True, return_counts=True
    )
    said, seen = np.bincount(band, risk) / n, np.bincount(band, bad) / n
    # Wilson's interval, which holds up for small counts.
    centre = (seen + 1.92 / n) / (1 + 3.84 / n)
    reach = 1.96 * np.sqrt(seen * (1 - seen) / n + 0.96 / n**2) / (1 + 3.84 / n)
    top = 100 * min(1.2 * max(said.max(), seen.max()), 1)
    limits = 100 * (centre - reach), 100 * (centre + reach)
    return Chart(
        "Do the risks come true?",
        "Points near the dashed line mean that the probabilities can be taken at face value.",
        "Predicted risk (%)",
        "Really bad (%)",
        [
            Series("Units", 100 * said, 100 * seen, "points", "model", *limits),
            Series("Perfect", [0, top], [0, top], "dashed", "baseline"),
        ],
    )


def _numeric_charts(performance: Performance, order: np.ndarray, order_label: str) -> list[Chart]:
    name, shown = (
        performance.target.target.name,
        sample_rows(np.arange(len(performance.y)), _MOST_POINTS),
    )
    actual, predicted = performance.y[shown], performance.predictions.prediction[shown]
    ends = [actual.min(), actual.max()]
    return [
        Chart(
            "Predicted against measured",
            "Each point is a unit; the nearer to the dashed line, the better.",
            f"Predicted {name}",
            f"Measured {name}",
            [
                Series("Units", predicted, actual, "points", "model"),
                Series("Perfect", ends, ends, "dashed", "baseline"),
            ],
        ),
        Chart(
            "Errors in order",
            "An even band round zero is good. Runs above or below it point to drift that the "
            "inputs miss.",
            order_label,
            "Measured minus predicted",
            [Series("Units", order[shown], actual - predicted, "points", "model")],
        ),
    ]


def placed(rows: np.ndarray, time: np.ndarray | None) -> tuple[np.ndarray, str]:
    """Each row's place in time or else in the input, and the words for that."""
    if time is None:
        return rows + 1, "Row in the input"
    return time[rows].argsort(kind="stable").argsort() + 1, "Units in order of time"
