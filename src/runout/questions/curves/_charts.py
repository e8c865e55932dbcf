"""The charts that several sections of the report share."""

from collections.abc import Sequence

import numpy as np

from runout.data.content import Chart, Profiler, ProfilerCurve, Series, Slider, Tone
from runout.data.examples import sample_rows
from runout.data.formatting import number, percent
from runout.functional import take_units
from runout.questions.curves._groups import Grouping
from runout.questions.curves._sensors import FittedSensor

_CURVES_DRAWN = 60
_SCORE_SLIDERS = 6
_DEVIATIONS = np.linspace(-3, 3, 25)


def readings(sensor: FittedSensor, row: int, name: str, tone: Tone = "auto") -> Series:
    """One unit's own samples, so that nothing is drawn where nothing was observed."""
    unit = take_units(sensor.traces, slice(row, row + 1))
    known = ~np.isnan(unit.values[0])
    return Series(name, sensor.axis.shown(unit.along[known]), unit.values[0][known], tone=tone)


def mean_and_spread(sensor: FittedSensor, tone: Tone = "baseline") -> Series:
    """The mean, inside the band that holds nine curves in ten."""
    components = sensor.fit.components
    if sensor.fit.grid.sparse:
        reach = 1.645 * np.sqrt(components.variances @ components.functions**2)
        lower, upper = components.mean - reach, components.mean + reach
    else:
        lower, upper = quantiles(sensor.curves, (0.05, 0.95))
    name = "mean, 90% of curves"
    return Series(name, sensor.axis.points, components.mean, "dashed", tone, lower, upper)


def quantiles(curves: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """At each point, of the curves observed there. One sort is far faster than ``nanquantile``."""
    rising, last = np.sort(curves, axis=0), (~np.isnan(curves)).sum(axis=0) - 1
    ranks = np.rint(np.outer(shares, np.maximum(last, 0))).astype(np.intp)
    return np.take_along_axis(rising, ranks, axis=0)


def _members(rows: np.ndarray, colour: Grouping | None) -> list[tuple[str, np.ndarray]]:
    if colour is None:
        return [("", rows)]
    named = [*enumerate(colour.levels), (-1, "blank")]
    return [(label, own) for code, label in named if len(own := rows[colour.codes[rows] == code])]


def curves_chart(sensor: FittedSensor, colour: Grouping | None) -> Chart:
    rows = np.flatnonzero(sensor.measures.scored)
    groups = _members(rows, colour)
    series: list[Series] = []
    for label, members in groups:
        # Every group gets a few curves, however small it is.
        most = max(round(_CURVES_DRAWN * len(members) / len(rows)), 4)
        tone: Tone = "baseline" if label == "blank" else "auto"
        drawn = sample_rows(members, most if label != "blank" else min(most, 20)).tolist()
        series[:0] = [readings(sensor, row, label, tone) for row in drawn if label == "blank"]
        series += [readings(sensor, row, label or "curves") for row in drawn if label != "blank"]
    caption = f"Coloured by {colour.name}." if colour else "A line per unit."
    if len(series) < len(rows):
        caption += f" {len(series)} of the {len(rows):,} are drawn, at random."
    title = f"Curves by {colour.name}" if colour else "Curves"
    return Chart(
        title, caption, sensor.axis.label, sensor.name, [*series, mean_and_spread(sensor, "ink")]
    )


def score_charts(
    scores: np.ndarray, shares: np.ndarray, colour: Grouping | None, most: int
) -> list[Chart]:
    """The first score against each of the next; a lone score against the order of the units."""
    rows = np.flatnonzero(~np.isnan(scores[:, 0]))
    groups = sorted(_members(rows, colour), key=lambda group: group[0] != "blank")
    labels = [f"score {k + 1} ({percent(share)})" for k, share in enumerate(shares)]
    pairs = [(scores[:, 0], labels[0], scores[:, k], labels[k]) for k in range(1, len(shares))]
    lone = (
        np.arange(1, len(scores) + 1),
        "unit, in the order of the input",
        scores[:, 0],
        labels[0],
    )
    caption = "A point per unit; near points have like curves."
    caption += f" Coloured by {colour.name}." if colour else ""
    return [
        Chart(
            "Scores",
            caption,
            x_label,
            y_label,
            [
                Series(name, x[own], y[own], "points", "baseline" if name == "blank" else "auto")
                for name, own in groups
            ],
        )
        for x, x_label, y, y_label in pairs[:most] or [lone]
    ]


def variance_chart(shares: np.ndarray) -> Chart:
    labels = [str(k + 1) for k in range(len(shares))]
    series = [
        Series("each", labels, 100 * shares, "bars", "model"),
        Series("so far", labels, 100 * np.cumsum(shares), "line", "caution"),
    ]
    caption = "How much of the differences between curves each component accounts for."
    return Chart("Variance explained", caption, "component", "% of variance", series)


def score_profiler(
    variances: np.ndarray, functions: Sequence[tuple[FittedSensor, np.ndarray]]
) -> Profiler:
    """A slider per score. ``functions`` has what a score of one adds to each sensor's curve."""
    count = min(len(functions[0][1]), _SCORE_SLIDERS)
    sliders, factors = [], []
    for k, deviation in enumerate(np.sqrt(variances[:count])):
        labels = [f"{number(z * deviation)} ({z:+g} SD)" if z else "0" for z in _DEVIATIONS]
        sliders.append(Slider(f"score {k + 1}", labels, len(labels) // 2))
        factors.append(np.ones((len(labels), count + 1)))
        factors[-1][:, k + 1] = _DEVIATIONS * deviation
    panels = [
        ProfilerCurve(
            sensor.axis.label,
            sensor.name,
            "curve with these scores",
            sensor.axis.points,
            np.vstack([sensor.fit.components.mean, added[:count]]),
            references=[mean_and_spread(sensor)],
        )
        for sensor, added in functions
    ]
    return Profiler(
        "Score profiler", "Move a score to see what it does to the curve.", sliders, factors, panels
    )


def ideal_series(sensor: FittedSensor) -> list[Series]:
    ideal = sensor.model.ideal
    lines: list[tuple[str, np.ndarray, Tone]] = [
        ("ideal", ideal.target, "caution"),
        ("limits", ideal.lower, "bad"),
        ("limits", ideal.upper, "bad"),
    ]
    return [
        Series(name, sensor.axis.points, y, "dashed", tone)
        for name, y, tone in lines
        if not np.isnan(y).all()
    ]
