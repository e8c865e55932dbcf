"""Prepares the drawings that follow sliders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.content import Array, Chart, Profiler, ProfilerCurve, Slider, WhatIf
from runout.report._charts import chart_view
from runout.report._limits import Limits
from runout.report._views import TONES, ChartView, LegendEntry, finite, short


def what_if_view(block: WhatIf, limits: Limits) -> ChartView:
    """The tables of predictions, flat, with their dials."""
    values, dials = finite(block.values), _dials(block.inputs, limits)
    if values.shape != tuple(len(dial.labels) for dial in dials):
        raise ValueError(f"Values of shape {values.shape} need an axis per dial, a cell per label.")
    data = {
        "type": "whatIf",
        "colour": TONES["model"],
        "outputs": [
            {"name": limits.clip(name), "values": short(finite(own).ravel())}
            for name, own in ((block.y_label, values), *block.others)
        ],
        "labels": [dial.labels for dial in dials],
        "numbers": [None] * len(dials),
    }
    return ChartView(
        title=limits.clip(block.title),
        caption=limits.clip(block.caption),
        y_label="" if block.others else limits.clip(block.y_label),
        wide=True,
        data=None if np.isnan(values).all() else data,
        dials=dials,
    )


def profiler_view(block: Profiler, limits: Limits) -> ChartView:
    """The terms and shapes from which the page's script sums each curve."""
    dials = _dials(block.inputs, limits)
    presets = [("Reset", [dial.start for dial in dials]), *block.presets]
    legend: dict[str, LegendEntry] = {}
    panels = [_panel(panel, legend, limits) for panel in block.panels]
    data = {
        "type": "profiler",
        "labels": [dial.labels for dial in dials],
        "factors": [_rows(table) for table in block.factors],
        "presets": [[int(position) for position in positions] for _, positions in presets],
        "panels": panels,
    }
    return ChartView(
        title=limits.clip(block.title),
        caption=limits.clip(block.caption),
        wide=True,
        legend=list(legend.values()),
        data=data if dials and panels else None,
        dials=dials,
        presets=[limits.clip(name) for name, _ in presets],
    )


def _panel(panel: ProfilerCurve, legend: dict[str, LegendEntry], limits: Limits) -> dict[str, Any]:
    """One curve's data; its names join the legend."""
    x, most = finite(panel.x), max(limits.points // 40, 40)
    keep = np.unique(np.linspace(0, len(x) - 1, most).round().astype(np.intp))
    name = limits.clip(f"{panel.name}, {panel.band.name}" if panel.band else panel.name)
    behind = chart_view(Chart("", "", "", "", panel.references), replace(limits, points=8 * most))
    references = behind.data["series"] if behind.data else []
    legend.setdefault(name, LegendEntry(name, TONES["model"], "line"))
    for one in references:
        legend.setdefault(one["name"], LegendEntry(one["name"], one["colour"], one["kind"]))
    drawn = {
        "name": name,
        "colour": TONES["model"],
        "xLabel": limits.clip(panel.x_label),
        "yLabel": limits.clip(panel.y_label),
        "x": short(x[keep]),
        "shapes": np.array(_rows(panel.shapes[:, keep])).T.tolist(),
        "references": references,
    }
    if panel.band:
        drawn["band"] = {
            "floor": short(finite(panel.band.floor[keep])),
            "covariances": [_rows(matrix) for matrix in panel.band.covariances],
            "weights": _rows(panel.band.weights[:, keep].T),
        }
    return drawn


def _rows(table: Array) -> list[list[float | None]]:
    return [short(row) for row in np.nan_to_num(finite(table))]


def _dials(dials: Sequence[Slider], limits: Limits) -> list[Slider]:
    return [
        Slider(limits.clip(dial.name), [limits.clip(text) for text in dial.labels], int(dial.start))
        for dial in dials
    ]
