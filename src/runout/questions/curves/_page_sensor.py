"""The sections that show components: of one sensor, or of all jointly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runout.data.content import Block, Chart, ReportTable, Section, Series
from runout.data.formatting import counted, number, percent
from runout.functional import JointComponents, ModelSelection
from runout.questions.curves._charts import (
    curves_chart,
    quantiles,
    readings,
    score_charts,
    score_profiler,
    variance_chart,
)
from runout.questions.curves._evaluation import CurvesEvaluation
from runout.questions.curves._sensors import FittedSensor

MOST_PANELS = 12
_FUNCTIONS_DRAWN = 4
_GRADES = {
    "good": "The fit is good",
    "noisy": "The fit leaves only noise",
    "poor": "The fit is poor",
}


def sensor_section(evaluation: CurvesEvaluation, sensor: FittedSensor) -> Section:
    """Many sensors each get fewer charts of a kind."""
    fit, is_brief = sensor.fit, len(evaluation.sensors) > 3
    colours = evaluation.colourings
    functions = fit.components.functions[: fit.count]
    shown = min(fit.count, 2 if is_brief else 4)
    blocks: list[Block] = [
        f"Fitted by {sensor.selection.words}. {_GRADES[sensor.grade]}: with "
        f"{counted(fit.count, 'component')} it reproduces {percent(max(sensor.reproduced, 0))} "
        "of the variance of the readings round the mean curve.",
        *(curves_chart(sensor, colour) for colour in colours),
        _functions_chart(sensor, functions, fit.shares),
        *(_plus_and_minus(sensor, k) for k in range(shown)),
        variance_chart(fit.shares),
        *score_charts(sensor.measures.scores, fit.shares, colours[0], 1 if is_brief else 2),
        _path_chart(sensor.selection),
        _fit_chart(evaluation, sensor),
        _residual_chart(sensor),
        score_profiler(fit.components.variances, [(sensor, functions)]),
    ]
    if len(evaluation.sensors) > 1:
        return Section(sensor.name, blocks)
    return Section("How the curves differ", blocks, "why")


def joint_section(evaluation: CurvesEvaluation, joint: JointComponents) -> Section:
    functions = [
        (sensor, joint.functions_of(place, sensor.fit.components))
        for place, sensor in enumerate(evaluation.sensors)
    ][:MOST_PANELS]
    count = min(len(joint.shares), 6)
    shares = ReportTable(
        "What the joint components explain",
        "The share of each sensor's variance. Every sensor counts alike, whatever its units.",
        ["sensor", *(f"component {k + 1}" for k in range(count))],
        [
            [sensor.name, *(f"{share:.0%}" for share in joint.shares_of(place)[:count])]
            for place, sensor in enumerate(evaluation.sensors)
        ],
    )
    colour = evaluation.colourings[0]
    blocks: list[Block] = [
        variance_chart(joint.shares),
        *score_charts(evaluation.overall, joint.shares, colour, 1),
        shares,
        score_profiler(joint.variances, functions),
    ]
    return Section("All sensors jointly", blocks)


def _functions_chart(sensor: FittedSensor, functions: np.ndarray, shares: np.ndarray) -> Chart:
    series = [
        Series(f"{k + 1} ({percent(shares[k])})", sensor.axis.points, function)
        for k, function in enumerate(functions[:_FUNCTIONS_DRAWN])
    ]
    caption = (
        "The shapes in which curves differ: a curve is the mean plus each score times its shape."
    )
    return Chart("Eigenfunctions", caption, sensor.axis.label, "weight", series)


def _plus_and_minus(sensor: FittedSensor, k: int) -> Chart:
    fit, x = sensor.fit, sensor.axis.points
    mean, function = fit.components.mean, fit.components.functions[k]
    change = 2 * np.sqrt(fit.components.variances[k]) * function
    series = [
        Series("mean", x, mean, "dashed", "baseline"),
        Series("score +2 SD", x, mean + change, tone="bad"),
        Series("score -2 SD", x, mean - change, tone="model"),
    ]
    title = f"Component {k + 1}: {percent(fit.shares[k])} of the variance"
    caption = f"A higher score {sensor.axis.shape_words(function)}."
    return Chart(title, caption, sensor.axis.label, sensor.name, series)


def _path_chart(selection: ModelSelection) -> Chart:
    families: dict[str, list[tuple[float, float]]] = {}
    for tried in selection.path:
        families.setdefault(tried.family, []).append((tried.size, tried.score))
    series = [Series(name, *np.array(points).T) for name, points in families.items()]
    chosen = selection.chosen
    series.append(Series("taken", [chosen.size], [chosen.score], "points", "bad"))
    caption = f"The models that were tried; the lowest {selection.criterion} wins."
    if chosen.family == "direct":
        caption = "Unless you set their number, components are kept while they beat noise and 0.1%."
    return Chart("Model selection", caption, selection.size_label, selection.criterion, series)


def _fit_chart(evaluation: CurvesEvaluation, sensor: FittedSensor) -> Chart:
    scored = np.flatnonzero(sensor.measures.scored)
    ranked = scored[np.argsort(sensor.measures.figures["residual"][scored], kind="stable")]
    fit, series = sensor.fit, []
    for word, row in (("typical", ranked[len(ranked) // 2]), ("worst", ranked[-1])):
        name = f"{word}: {evaluation.name_of(row)}"
        own = readings(sensor, row, name, "model" if word == "typical" else "bad")
        seen = np.flatnonzero(~np.isnan(sensor.observed(np.array([row]))[0]))
        part = slice(seen[0], seen[-1] + 1)
        fitted = fit.fitted(sensor.measures.scores[row])[part]
        series += [replace(own, kind="points"), replace(own, x=sensor.axis.points[part], y=fitted)]
    caption = "Points are readings and lines their fit, for a typical unit and the worst fitted."
    return Chart("Fit", caption, sensor.axis.label, sensor.name, series)


def _residual_chart(sensor: FittedSensor) -> Chart:
    x, residuals = sensor.axis.points, sensor.residuals
    series: Sequence[Series]
    if sensor.fit.grid.sparse:
        rows, points = np.nonzero(~np.isnan(residuals))
        series = [Series("residual", x[points], residuals[rows, points], "points", "model")]
        caption = "Each reading less its fit."
    else:
        lower, median, upper = quantiles(residuals, (0.05, 0.5, 0.95))
        series = [Series("residual", x, median, "line", "model", lower, upper)]
        caption = (
            "Readings less their fit: the median, and 90% of curves. A bulge is where it misses."
        )
    typical = np.nanmedian(sensor.measures.figures["residual"])
    caption += f" The typical error is {number(typical, 2)}."
    return Chart("Residuals", caption, sensor.axis.label, sensor.name, series)
