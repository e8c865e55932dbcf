"""The drawings of the report: the window over the data, the profiler and the effects."""

from collections.abc import Sequence

import numpy as np

from runout.data.content import (
    Block,
    Cell,
    Chart,
    Mark,
    ReportTable,
    Series,
    Slider,
    Tone,
    WhatIf,
)
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number, percent
from runout.doe import Effects
from runout.questions.optimize._choice import meets_all
from runout.questions.optimize._data import ProcessData
from runout.questions.optimize._evaluation import OptimizeEvaluation, Recommendation
from runout.questions.optimize.model import NEAR

_GRID, _MOST_POINTS = 50, 1500
_POSITIONS = {1: 41, 2: 21, 3: 11, 4: 7}  # by the number of sliders
_MOST_TERMS = 20


def _on_grid(
    evaluation: OptimizeEvaluation, best: np.ndarray, axes: dict[int, np.ndarray]
) -> np.ndarray:
    """An axis per factor of ``axes``, and a last with the outcomes and the chance of meeting all.

    The other factors are at their best. Far from the data the values are NaN.
    """
    process, mesh = evaluation.process, np.meshgrid(*axes.values(), indexing="ij")
    settings = np.tile(best, (mesh[0].size, 1))
    settings[:, list(axes)] = np.column_stack([own.ravel() for own in mesh])
    is_near = evaluation.data.region.remoteness(settings) <= NEAR
    found = process.over_context(settings[is_near], doubts=False)
    values = np.full((len(settings), len(process.goals) + 1), np.nan)
    values[is_near] = np.c_[found.average(found.mean), 1 - found.average(process.miss(found))]
    return values.reshape(*mesh[0].shape, -1)


def _axis(data: ProcessData, place: int, count: int, best: np.ndarray) -> np.ndarray:
    """Even steps over what was usual, of which the nearest gives way to the best setting."""
    factor = data.factors[place]
    if factor.levels:
        return np.arange(len(factor.levels), dtype=np.float64)
    low, high = np.quantile(data.settings[:, place], [0.01, 0.99], method="nearest")
    steps = (
        np.linspace(low, high, count) if low < high else np.linspace(factor.low, factor.high, count)
    )
    steps[np.abs(steps - best[place]).argmin()] = best[place]
    return steps


def profilers(evaluation: OptimizeEvaluation, found: Recommendation) -> list[Block]:
    data, best = evaluation.data, found.best
    places = sorted(np.argsort(-evaluation.importances, kind="stable")[: len(_POSITIONS)].tolist())
    axes = {place: _axis(data, place, _POSITIONS[len(places)], best) for place in places}
    sliders = [
        Slider(
            data.factors[k].name,
            [*map(data.factors[k].words, own)],
            int(np.argmax(own == best[k])),
            None if data.factors[k].levels else own,
        )
        for k, own in axes.items()
    ]
    values = np.moveaxis(_on_grid(evaluation, best, axes), -1, 0)
    shown = [
        (f"% with {goal.words}", 100 * own.clip(0, 1)) if goal.labels else (goal.name, own)
        for goal, own in zip(data.goals, values, strict=False)
    ]
    if any(goal.kind == "range" for goal in data.goals):
        shown.append(("% in specification", 100 * values[-1]))
    caption = (
        "Move a factor to see what the model predicts. The sliders start at the best settings"
        + ", where the other factors stay" * (len(places) < len(data.factors))
        + ". Unlike the first screen, it is not corrected by the test."
    )
    return [WhatIf("Profiler", caption, shown[0][0], sliders, shown[0][1], shown[1:])]


def window_chart(evaluation: OptimizeEvaluation, found: Recommendation) -> list[Block]:
    """On the two numeric factors that matter most."""
    data, best, has_limits = evaluation.data, found.best, evaluation.process.has_specification
    order = np.argsort(-evaluation.importances, kind="stable").tolist()
    if len(places := [k for k in order if not data.factors[k].levels][:2]) < 2 or not found.window:
        return []
    rows = sample_rows(np.arange(len(data.y)), _MOST_POINTS)
    x, y = data.settings[rows][:, places].T
    axes = {place: _axis(data, place, _GRID, best) for place in places}
    grid, goal = _on_grid(evaluation, best, axes), data.goals[found.lead]
    kinds: list[tuple[str, np.ndarray, Tone]] = [("tried", np.ones(len(rows), bool), "baseline")]
    if has_limits:
        met = meets_all(data, rows) > 0.5
        kinds = [("missed a goal", ~met, "baseline"), ("met all goals", met, "good")]
        values, levels = grid[..., -1], {f"{percent(p)} good": p for p in (0.5, 0.9)}
    else:
        values = grid[..., found.lead]
        cuts = np.nanmin(values) + np.array([0.25, 0.5, 0.75]) * np.ptp(values[~np.isnan(values)])
        levels = {f"{goal.name} {number(cut)}": cut for cut in cuts}
    series = [Series(name, x[own], y[own], "points", tone) for name, own, tone in kinds]
    for name, level in levels.items():
        series += [
            Series(name, line[:, 0], line[:, 1], "dashed")
            for line in _contours(axes[places[0]], axes[places[1]], values - level)
        ]
    across, up = (found.window.choices[place] for place in places)
    series.append(Series("window", across[[0, 1, 1, 0, 0]], up[[0, 0, 1, 1, 0]], "line", "ink"))
    caption = f"{counted(len(rows), 'run')}, and the model's contours" + (
        " with the other factors at their best." if len(data.factors) > 2 else "."
    )
    names = [data.factors[place].name for place in places]
    marks = [Mark("x", best[places[0]], label="best"), Mark("y", best[places[1]])]
    return [Chart("The window over the data", caption, names[0], names[1], series, marks, True)]


def _contours(x: np.ndarray, y: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """The longest lines along which a grid of values is zero."""
    points = []
    for a, b, own, is_turned in ((x, y, values, False), (y, x, values.T, True)):
        i, j = np.nonzero(own[:-1] * own[1:] < 0)
        share = own[i, j] / (own[i, j] - own[i + 1, j])
        crossings = np.c_[i + share, j, a[i] + share * (a[i + 1] - a[i]), b[j]]
        points += (crossings[:, [1, 0, 3, 2]] if is_turned else crossings).tolist()
    lines = []
    while points:  # each line grows at both ends by the nearest crossing in the same cell
        line = [points.pop()]
        for _ in range(2):
            while points:
                gaps = np.linalg.norm(np.array(points)[:, :2] - line[-1][:2], axis=1)
                if gaps.min() > 1.5:
                    break
                line.append(points.pop(int(gaps.argmin())))
            line.reverse()
        lines.append(np.array(line)[:, 2:])
    return sorted(lines, key=len)[-2:]


def effect_blocks(data: ProcessData, effects: Sequence[Effects | None]) -> list[Block]:
    blocks: list[Block] = []
    for goal, own in zip(data.goals, effects, strict=True):
        if own is None:
            continue
        order = np.argsort(own.p_values, kind="stable")[:_MOST_TERMS].tolist()
        names, is_even = [own.terms[k] for k in order], np.allclose(own.margins, own.margins[0])
        sizes = np.abs(own.values) / (1 if is_even else own.margins)
        mark = Mark("x", float(own.margins[0]) if is_even else 1.0, label="95% margin")
        bars = Series("size", names, sizes[order], "hbars", "model")
        caption = "Noise alone passes the margin one time in twenty. It is taken from " + (
            "the small effects by Lenth's method." if own.is_lenth else "the residuals."
        )
        axis = f"size of the effect on {goal.name}" if is_even else "effect, in margins"
        blocks.append(Chart(f"Pareto of effects on {goal.name}", caption, axis, "", [bars], [mark]))
        rows: list[list[Cell]] = [
            [own.terms[k], value, value - own.margins[k], value + own.margins[k]]
            + [", ".join(own.aliases[k])] * any(own.aliases)
            for k in order
            for value in [float(own.values[k].round(12))]
        ]
        caption = (
            "The change from the low to the high setting, or of a label from the mean of three or "
            "more, with its 95% interval. Those in bold are clear even among so many."
            + " An effect includes its aliases."
            * any(own.aliases)
        )
        columns = ["term", "effect", "low", "high", *["aliases"] * any(own.aliases)]
        clear = [row for row, k in enumerate(order) if own.are_clear[k]]
        blocks.append(ReportTable(f"Effects on {goal.name}", caption, columns, rows, clear))
    return blocks
