"""Lays out the charts of reasons: beeswarms, waterfalls and force plots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.data.content import Beeswarm, SwarmRow, Waterfall
from runout.report._limits import Limits, cut_note
from runout.report._views import TONES, ChartView, LegendEntry, finite, short

_SWARM_BINS = 70
_SWARM_REACH = 0.4  # of a row's height, either side
DIRECTIONS = (("raises", TONES["bad"], 1), ("lowers", TONES["model"], -1))


def beeswarm_view(swarm: Beeswarm, limits: Limits) -> ChartView:
    """The rows as points on a sideways chart, each moved off its row's line by the crowd."""
    rows = swarm.rows[: limits.categories]
    allowance = max(min(limits.points // (3 * len(rows) or 1), 400), 8)
    points = [_swarm_points(row, allowance) for row in rows]
    every = np.concatenate([np.empty(0), *(values for values, _ in points)])
    series = []
    for place, (row, (values, shades)) in enumerate(zip(rows, points, strict=True)):
        if not len(values):
            continue
        x = np.round(place + _offsets(values, np.ptp(every) / _SWARM_BINS or 1.0), 3)
        for part, shaded in ((np.isnan(shades), False), (~np.isnan(shades), True)):
            colour = TONES["model" if row.shades is None else "baseline"]
            one = {"name": "", "kind": "points", "colour": colour}
            drawn = one | {"x": x[part].tolist(), "y": short(values[part])}
            if part.any():
                series.append(
                    drawn | {"shades": shades[part].round(2).tolist() if shaded else None}
                )
    notes = cut_note(len(rows), len(swarm.rows), "rows")
    if any(len(row.values) > allowance for row in rows):
        notes.append("Thinned for display; the highest and lowest values are kept.")
    data = _sideways([limits.clip(row.label) for row in rows], series) | {"rowHeight": 36}
    return ChartView(
        title=limits.clip(swarm.title),
        caption=limits.clip(swarm.caption),
        x_label=limits.clip(swarm.x_label),
        notes=notes,
        data=data if series else None,
        shaded=any(one["shades"] for one in series),
    )


def _swarm_points(row: SwarmRow, most: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Evenly spaced ranks, which keep the row's shape and both its ends."""
    values = finite(row.values)
    shades = np.full(len(values), np.nan) if row.shades is None else finite(row.shades)
    ranked = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if len(ranked) > most:
        ranked = ranked[np.linspace(0, len(ranked) - 1, most).astype(np.intp)]
    return values[ranked], np.clip(shades[ranked], 0, 1)


def _offsets(rising: NDArray[np.float64], width: float) -> NDArray[np.float64]:
    """0, +1, -1, +2, ... within each bin, scaled so that the fullest bin fills the row."""
    bins = np.floor((rising - rising[0]) / width)
    rank = np.arange(len(bins)) - np.searchsorted(bins, bins)
    layer = (rank + 1) // 2 * np.where(rank % 2, 1, -1)
    return layer * _SWARM_REACH / max(np.abs(layer).max(), 3)


def waterfall_view(fall: Waterfall, limits: Limits) -> ChartView:
    """The steps as bars laid end to end. Steps past the limit are summed, so the total holds."""
    names = [limits.clip(name) for name, _ in fall.steps]
    sizes = np.nan_to_num(finite([size for _, size in fall.steps]))
    if len(names) > limits.categories:
        kept = limits.categories - 1
        names = [*names[:kept], f"{len(names) - kept:,} others"]
        sizes = np.append(sizes[:kept], sizes[kept:].sum())
    total, force = fall.base + sizes.sum(), fall.style == "force"
    starts = total - _strip_ends(sizes) if force else fall.base + np.cumsum(sizes) - sizes
    amounts = [f"{size:+,.4g}" if abs(size) >= 100 else f"{size:+.3g}" for size in sizes]
    worded = [f"{name} ({amount})" for name, amount in zip(names, amounts, strict=True)]
    series, notes = [], []
    for direction, colour, sign in DIRECTIONS:
        steps = np.flatnonzero((sizes >= 0) == (sign > 0)).tolist()
        if not steps:
            continue
        series.append(
            {
                "name": direction,
                "kind": "hbars",
                "colour": colour,
                "x": [0] * len(steps) if force else steps,
                "y": sizes[steps].tolist(),
                "starts": starts[steps].tolist(),
                "texts": [(names if force else amounts)[i] for i in steps],
                "hovers": [worded[i] for i in steps],
                "inside": force,
            }
        )
        if force:  # a narrow step has no room for its name
            notes.append(f"{direction.capitalize()}: {', '.join(worded[i] for i in steps)}.")
    ends = np.concatenate([starts, starts + sizes, [fall.base]])
    margin = (0.06 if force else 0.35) * (np.ptp(ends) or 1.0)
    data = _sideways([""] if force else names, series) | {
        "marks": [
            {"axis": "x", "ends": [float(at)], "label": f"{name} {at:,.5g}"}
            for name, at in (("base", fall.base), ("total", total))
        ],
        "range": [ends.min() - margin, ends.max() + margin],
        "rowHeight": 56 if force else 0,
    }
    return ChartView(
        title=limits.clip(fall.title),
        caption=limits.clip(fall.caption),
        x_label=limits.clip(fall.x_label),
        wide=force,
        legend=[LegendEntry(name, colour, "hbars") for name, colour, _ in DIRECTIONS],
        notes=notes,
        data=data if series and np.isfinite(total) else None,
    )


def _strip_ends(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far short of the total each step starts, the largest of each sign nearest to it."""
    ends = np.zeros(len(sizes))
    largest_first = np.argsort(-np.abs(sizes), kind="stable")
    for side in (sizes >= 0, sizes < 0):
        steps = largest_first[side[largest_first]]
        ends[steps] = np.cumsum(sizes[steps])
    return ends


def _sideways(labels: list[str], series: list[dict[str, Any]]) -> dict[str, Any]:
    frame = {"type": "chart", "axis": "category", "sideways": True, "marks": []}
    return frame | {"categories": labels, "series": series}
