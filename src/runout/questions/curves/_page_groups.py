"""The sections on which units go together, and which stand apart."""

from dataclasses import replace

import numpy as np

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Section, Series
from runout.data.formatting import counted, percent
from runout.functional import column_means
from runout.questions.curves._charts import ideal_series, mean_and_spread, readings, score_charts
from runout.questions.curves._evidence import Evidence
from runout.questions.curves._groups import Departure, Grouping, farthest
from runout.questions.curves._oddness import STANDS_OUT
from runout.questions.curves._sensors import Sensor

_ODD_CHARTS, _CLUSTER_CHARTS, _IDEAL_SENSORS, _COLUMNS_LISTED = 4, 3, 4, 15


def columns_section(evidence: Evidence) -> list[Section]:
    if not evidence.columns:
        return []
    shown = evidence.columns[:_COLUMNS_LISTED]
    grid = ReportTable(
        "Supplementary columns",
        "Each column on its own. Going together is no proof of cause; --factors models several.",
        ["column", "share of the curves' variance", "more than chance"],
        [[c.name, f"{c.share:.0%}", "yes" if c.is_clear else "no"] for c in shown],
        [place for place, column in enumerate(shown) if column.is_clear],
    )
    return [Section("What goes with them", [grid])]


def clusters_section(evidence: Evidence) -> Section:
    if (clusters := evidence.clusters) is None:
        text = "No gap sets a group of curves apart. To cut them up anyway, give --clusters."
        return Section("Clusters", [text])
    joint = evidence.model.joint
    shares = joint.shares if joint else evidence.sensors[0].model.fit.shares
    means = sorted((_cluster_means(s, clusters) for s in evidence.sensors), key=lambda m: -m[0])
    rows: list[list[Cell]] = [
        [label, int(inside.sum()), _commonest(evidence.columns, inside)]
        for code, label in enumerate(clusters.labels)
        for inside in [clusters.codes == code]
    ]
    names = ["cluster", "units", "what marks it"][: 3 if any(row[2] for row in rows) else 2]
    blocks: list[Block] = [
        *score_charts(evidence.overall, shares, clusters, 1),
        *(chart for _, chart in means[:_CLUSTER_CHARTS]),
        ReportTable("Sizes", "summaries.csv has each unit's cluster.", names, rows),
    ]
    return Section("Clusters", blocks)


def _cluster_means(sensor: Sensor, clusters: Grouping) -> tuple[float, Chart]:
    """How far the clusters' mean curves lie apart on this sensor, and their chart."""
    fit, series, means = sensor.model.fit, [], []
    for code, label in enumerate(clusters.labels):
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
    return float(np.std(means, axis=0).mean() / sensor.variation), chart


def _commonest(columns: list[Grouping], inside: np.ndarray) -> str:
    marks = []
    for column in columns[:_COLUMNS_LISTED] if 0 < inside.sum() < len(inside) else ():
        code = int(np.bincount(column.codes[inside] + 1).argmax()) - 1
        own, others = ((column.codes[rows] == code).mean() for rows in (inside, ~inside))
        if code >= 0 and own - others > 0.4:
            words = (
                f"{column.name} {column.labels[code]} ({percent(own)} against {percent(others)})"
            )
            marks.append((others - own, words))
    return "; ".join(words for _, words in sorted(marks)[:2])


def odd_section(evidence: Evidence) -> Section:
    count = evidence.standing_out
    lead = (
        f"{counted(count, 'unit stands', 'units stand')} out." if count else "No unit stands out."
    )
    rows: list[list[Cell]] = [
        [evidence.name_of(odd.row), f"{odd.size:.1f}", odd.sensor.name, odd.where, odd.by]
        for odd in evidence.oddest
    ]
    grid = ReportTable(
        "The oddest",
        "Where each departs most from an ordinary curve of its kind, and by how much.",
        ["unit", "oddness", "sensor", "where", "by"],
        rows,
        range(min(count, len(rows))),
    )
    charts = [
        _departure_chart(evidence, odd, [mean_and_spread(odd.sensor)])
        for odd in evidence.oddest[: _ODD_CHARTS if count > 2 else 2]
    ]
    text = (
        f"{lead} Oddness says, in standard deviations, how much farther than usual a curve lies "
        f"from the others or from its own fit. Above {STANDS_OUT:g} it stands out."
    )
    return Section("Odd curves", [text, *charts, *[grid] * bool(rows)])


def _departure_chart(evidence: Evidence, departure: Departure, behind: list[Series]) -> Chart:
    sensor, name, x = (
        departure.sensor,
        evidence.name_of(departure.row),
        departure.sensor.axis.points,
    )
    half = (x[1] - x[0]) / 2
    mark = Mark("x", x[departure.first] - half, x[departure.last] + half)
    caption = f"It departs most at {departure.where}, which is shaded."
    series = [*behind, readings(sensor, departure.row, name, "model")]
    return Chart(name, caption, sensor.axis.label, sensor.name, series, [mark])


def ideal_section(evidence: Evidence) -> list[Section]:
    blocks: list[Block] = []
    for sensor in [s for s in evidence.sensors if ideal_series(s)][:_IDEAL_SENSORS]:
        figures, order = sensor.measures.figures, np.arange(1, len(evidence.units) + 1)
        across = "unit, in the order of the input"
        if "distance" in figures:
            far = farthest(sensor)
            points = [Series("distance", order, figures["distance"], "points", "model")]
            caption = "The root mean square of each curve's difference from the ideal."
            blocks.append(Chart("Distance from the ideal", caption, across, sensor.name, points))
            for departure in far[:1]:
                chart = _departure_chart(evidence, departure, ideal_series(sensor))
                blocks.append(replace(chart, title=f"The farthest: {chart.title}"))
            rows: list[list[Cell]] = [[evidence.name_of(d.row), d.size, d.where, d.by] for d in far]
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
    return [Section("Against the ideal", blocks)] if blocks else []
