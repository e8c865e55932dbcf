"""Prepares the drawings that follow sliders."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runout.data.content import (
    Array,
    Chart,
    Profiler,
    ProfilerCurve,
    Slider,
    UnitDetail,
    UnitLookup,
    WhatIf,
)
from runout.report._charts import chart_view
from runout.report._limits import Limits, cut_note
from runout.report._reasons import DIRECTIONS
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
        "numbers": [_numbers(dial) for dial in block.inputs],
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


def lookup_view(block: UnitLookup, limits: Limits) -> ChartView:
    """Each unit as a short list, from which the page's script draws the one that is asked for."""
    units, clip = block.units[: limits.points], limits.clip
    data = {
        "type": "units",
        "names": [clip(unit.name) for unit in units],
        "units": [_unit(unit, limits) for unit in units],
        "inputs": [
            {"name": dial.name, "labels": dial.labels, "numbers": _numbers(given)}
            for dial, given in zip(_dials(block.inputs, limits), block.inputs, strict=True)
        ],
        "directions": DIRECTIONS,
        "colour": TONES["model"],
        "reasonLabel": clip(block.reason_label),
        "valueLabel": clip(block.value_label),
        "floor": 0 if block.is_risk else None,
    }
    notes = cut_note(len(units), len(block.units), "units")
    return ChartView(clip(block.title), clip(block.caption), data, wide=True, notes=notes)


def _unit(unit: UnitDetail, limits: Limits) -> list[Any]:
    steps = [(limits.clip(name), _rounded(size, 5)) for name, size in unit.steps]
    changes = [
        (place, limits.clip(cell) if isinstance(cell, str) else cell, [*map(_rounded, values)])
        for place, cell, values in unit.changes
    ]
    return [limits.clip(unit.words), _rounded(unit.base), steps, _rounded(unit.value), changes]


def _rounded(value: float, digits: int = 8) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None


def _numbers(dial: Slider) -> list[float] | None:
    return None if dial.numbers is None else finite(dial.numbers).tolist()


def _rows(table: Array) -> list[list[float | None]]:
    return [short(row) for row in np.nan_to_num(finite(table))]


def _dials(dials: Sequence[Slider], limits: Limits) -> list[Slider]:
    return [
        Slider(limits.clip(dial.name), [limits.clip(text) for text in dial.labels], int(dial.start))
        for dial in dials
    ]
