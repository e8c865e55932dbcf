"""The sections on which units go together, and which stand apart."""

from dataclasses import replace

import numpy as np

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Section, Series
from runout.data.formatting import counted
from runout.functional import OUTLIER_THRESHOLD, column_means
from runout.questions.curves._charts import ideal_series, mean_and_spread, readings, score_charts
from runout.questions.curves._evaluation import CurvesEvaluation
from runout.questions.curves._groups import Departure, Grouping, farthest
from runout.questions.curves._sensors import FittedSensor
from runout.survey.clusters import marking_levels

_ODD_CHARTS, _CLUSTER_CHARTS, _IDEAL_SENSORS, _COLUMNS_LISTED = 4, 3, 4, 15


def columns_section(evaluation: CurvesEvaluation) -> Section:
    shown = evaluation.columns[:_COLUMNS_LISTED]
    table = ReportTable(
        "Supplementary columns",
        "Each column on its own. Going together is no proof of cause; --factors models several.",
        ["column", "share of the curves' variance", "more than chance"],
        [[c.name, f"{c.share:.0%}", "yes" if c.is_clear else "no"] for c in shown],
        [place for place, column in enumerate(shown) if column.is_clear],
    )
    return Section("What goes with them", [table] if shown else [], "why")


def clusters_section(evaluation: CurvesEvaluation) -> Section:
    if (clusters := evaluation.clusters) is None:
        text = "No gap sets a group of curves apart. To cut them up anyway, give --clusters."
        return Section("Clusters", [text])
    shares, columns = evaluation.model.overall_shares, evaluation.columns[:_COLUMNS_LISTED]
    means = sorted((_cluster_means(s, clusters) for s in evaluation.sensors), key=lambda m: -m[0])
    rows: list[list[Cell]] = [
        [label, int(inside.sum()), "; ".join(marking_levels(columns, inside, " "))]
        for code, label in enumerate(clusters.levels)
        for inside in [clusters.codes == code]
    ]
    names = ["cluster", "units", "what marks it"][: 3 if any(row[2] for row in rows) else 2]
    blocks: list[Block] = [
        *score_charts(evaluation.overall, shares, clusters, 1),
        *(chart for _, chart in means[:_CLUSTER_CHARTS]),
        ReportTable("Sizes", "summaries.csv has each unit's cluster.", names, rows),
    ]
    return Section("Clusters", blocks)


def _cluster_means(sensor: FittedSensor, clusters: Grouping) -> tuple[float, Chart]:
    """How far the clusters' mean curves lie apart on this sensor, and their chart."""
    fit, series, means = sensor.fit, [], []
    for code, label in enumerate(clusters.levels):
        rows = np.flatnonzero(sensor.measures.scored & (clusters.codes == code))[:200]
        if not len(rows):
            continue
        means.append(fit.fitted(sensor.measures.scores[rows].mean(axis=0)))
        curves = sensor.observed(rows)
        seen = np.where(np.isnan(curves).all(axis=0), np.nan, column_means(curves))
        series.append(Series(label, sensor.axis.points, means[-1] if fit.grid.sparse else seen))
    chart = Chart(
        f"Mean of {sensor.name}", "A line per cluster.", sensor.axis.label, sensor.name, series
    )
    return float(np.std(means, axis=0).mean() / sensor.fit.variation), chart


def odd_section(evaluation: CurvesEvaluation) -> Section:
    count = evaluation.standing_out
    lead = (
        f"{counted(count, 'unit stands', 'units stand')} out." if count else "No unit stands out."
    )
    rows: list[list[Cell]] = [
        [evaluation.name_of(odd.row), f"{odd.size:.1f}", odd.sensor.name, odd.where, odd.by]
        for odd in evaluation.oddest
    ]
    table = ReportTable(
        "The oddest",
        "Where each departs most from an ordinary curve of its kind, and by how much.",
        ["unit", "oddness", "sensor", "where", "by"],
        rows,
        range(min(count, len(rows))),
    )
    charts = [
        _departure_chart(evaluation, odd, [mean_and_spread(odd.sensor)])
        for odd in evaluation.oddest[: _ODD_CHARTS if count > 2 else 2]
    ]
    text = (
        f"{lead} Oddness says how much farther than usual a curve lies "
        f"from the others or from its own fit. Above {OUTLIER_THRESHOLD:g} it stands out."
    )
    return Section("Odd curves", [text, *charts, *[table] * bool(rows)], "action")


def _departure_chart(
    evaluation: CurvesEvaluation, departure: Departure, behind: list[Series]
) -> Chart:
    sensor, name = departure.sensor, evaluation.name_of(departure.row)
    x = sensor.axis.points
    half = (x[1] - x[0]) / 2
    mark = Mark("x", x[departure.first] - half, x[departure.last] + half)
    caption = f"It departs most at {departure.where}, which is shaded."
    series = [*behind, readings(sensor, departure.row, name, "model")]
    return Chart(name, caption, sensor.axis.label, sensor.name, series, [mark])


def ideal_section(evaluation: CurvesEvaluation) -> Section:
    blocks: list[Block] = []
    for sensor in [s for s in evaluation.sensors if ideal_series(s)][:_IDEAL_SENSORS]:
        figures, order = sensor.measures.figures, np.arange(1, len(evaluation.units) + 1)
        across = "unit, in the order of the input"
        if "distance" in figures:
            far = farthest(sensor)
            points = [Series("distance", order, figures["distance"], "points", "model")]
            caption = "Each curve's typical difference from the ideal."
            blocks.append(Chart("Distance from the ideal", caption, across, sensor.name, points))
            for departure in far[:1]:
                chart = _departure_chart(evaluation, departure, ideal_series(sensor))
                blocks.append(replace(chart, title=f"The farthest: {chart.title}"))
            rows: list[list[Cell]] = [
                [evaluation.name_of(d.row), d.size, d.where, d.by] for d in far
            ]
            names = ["unit", "distance", "departs most at", "by"]
            blocks.append(ReportTable(f"Farthest from the ideal {sensor.name}", "", names, rows))
        if "inside" in figures:
            inside = figures["inside"]
            points = [Series("inside", order, 100 * inside, "points", "model")]
            caption = (
                f"{int((inside == 1).sum()):,} of {int((inside >= 0).sum()):,} curves of "
                f"{sensor.name} stay inside all the way."
            )
            blocks.append(Chart("Within the limits", caption, across, "% of the axis", points))
    return Section("Against the ideal", blocks, "action")
