"""Turns a chart into the thinned, JSON-ready data that the report's script draws."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from runout.data.content import Chart, Mark, Series
from runout.report._limits import Limits, cut_note
from runout.report._scales import scale_axis
from runout.report._thin import thin_cloud, thin_line
from runout.report._views import TONES, ChartView, LegendEntry, finite, short

_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3b4452", "#b5a800")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d\S*)?")


def chart_view(chart: Chart, limits: Limits) -> ChartView:
    """The chart, cut and thinned to the limits."""
    filled = [one for one in chart.series if len(one.x)]
    series, marks = filled[: limits.series], chart.marks[: limits.series]
    notes = cut_note(len(series), len(filled), "series")
    notes += cut_note(len(marks), len(chart.marks), "marks")
    axis = _axis_kind(series)
    places: dict[tuple[str, int], int] = {}
    if axis == "category":
        every = dict.fromkeys(key for one in series for key in _category_keys(one))
        places = {key: place for place, key in enumerate(list(every)[: limits.categories])}
        notes += cut_note(len(places), len(every), "categories")

    legend = _legend(series, limits)
    allowance = _allowance([len(one.x) for one in series], limits.points)
    drawn = [
        _points(one, axis, places, allowance)
        | {"name": limits.clip(one.name), "kind": one.kind, "colour": _colour(one, legend)}
        for one in series
    ]
    if axis != "category" and any(len(one.x) > allowance for one in series):
        notes.append("Thinned for display; the highest and lowest values are kept.")
    sideways = any(one.kind == "hbars" for one in series)
    data = {
        "type": "chart",
        "axis": axis,
        "sideways": sideways,
        "categories": [limits.clip(label) for label, _ in places],
        "series": drawn,
        "marks": [placed for mark in marks if (placed := _mark(mark, places, limits))],
    }
    for name, scale in (("x", chart.x_scale), ("y", chart.y_scale)):
        if scale:
            scale_axis(data, name, scale)
    entries = [entry for name, entry in legend.items() if name]
    return ChartView(
        title=limits.clip(chart.title),
        caption=limits.clip(chart.caption),
        x_label=limits.clip(chart.x_label),
        y_label=limits.clip(chart.y_label),
        wide=chart.wide,
        legend=entries if len(legend) > 1 else [],
        notes=notes,
        data=data if any(y is not None for one in drawn for y in one["y"]) else None,
    )


def _axis_kind(series: Sequence[Series]) -> str:
    if any(one.kind == "hbars" for one in series):
        return "category"
    if not any(isinstance(one.x[0], str) for one in series):
        return "linear"
    probes = (one.x[i] for one in series for i in range(0, len(one.x), len(one.x) // 100 + 1))
    return "date" if all(_ISO_TIME.fullmatch(str(x)) for x in probes) else "category"


def _category_keys(series: Series) -> list[tuple[str, int]]:
    """Labels numbered by occurrence, so that two bars of one name stay two bars."""
    seen: Counter[str] = Counter()
    keys = []
    for label in map(str, series.x):
        keys.append((label, 0 if series.kind == "points" else seen[label]))
        seen[label] += 1
    return keys


def _legend(series: Sequence[Series], limits: Limits) -> dict[str, LegendEntry]:
    taken = {TONES.get(one.tone) for one in series}
    spare = cycle([colour for colour in _PALETTE if colour not in taken])
    legend: dict[str, LegendEntry] = {}
    for one in series:
        if one.name not in legend:
            colour = TONES.get(one.tone) or next(spare)
            legend[one.name] = LegendEntry(limits.clip(one.name), colour, one.kind)
    return legend


def _colour(series: Series, legend: dict[str, LegendEntry]) -> str:
    return TONES.get(series.tone) or legend[series.name].colour


def _allowance(lengths: Sequence[int], points: int) -> int:
    """The most points of one series: what short series leave over goes to the long ones."""
    allowance = points // 4
    for done, length in enumerate(sorted(lengths)):
        fair = points // (len(lengths) - done)
        if length > fair:
            return max(min(allowance, fair), 8)
        points -= length
    return allowance


def _points(
    series: Series, axis: str, places: dict[tuple[str, int], int], allowance: int
) -> dict[str, Any]:
    y = finite(series.y)
    if axis == "category":
        x = finite([places.get(key, math.nan) for key in _category_keys(series)])
    else:
        x = finite(series.x) if axis == "linear" else np.arange(len(y), dtype=np.float64)
    if series.kind == "points":
        keep = thin_cloud(x, y, allowance)
    elif axis == "category":
        keep = np.flatnonzero(~np.isnan(x))
    else:
        keep = thin_line(y, allowance)
    points: dict[str, Any] = {
        "x": [str(series.x[i])[:32] for i in keep.tolist()] if axis == "date" else short(x[keep]),
        "y": short(y[keep]),
    }
    if series.lower is not None and series.upper is not None:
        points["lower"] = short(finite(series.lower)[keep])
        points["upper"] = short(finite(series.upper)[keep])
    return points


def _mark(mark: Mark, places: dict[tuple[str, int], int], limits: Limits) -> dict[str, Any] | None:
    """The mark in the chart's coordinates, or None where it has no place."""
    ends: list[float | str] = []
    for end in (mark.start,) if mark.end is None else (mark.start, mark.end):
        place = places.get((end, 0), math.nan) if isinstance(end, str) and places else end
        if not isinstance(place, str) and not math.isfinite(place):
            return None
        ends.append(place[:32] if isinstance(place, str) else float(place))
    return {"axis": mark.axis, "ends": ends, "label": limits.clip(mark.label)}
