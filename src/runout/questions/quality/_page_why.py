"""The report's section on why: the drivers, and a picture of each of the strongest."""

import numpy as np
import polars as pl

from runout.data.content import Block, Chart, Mark, Series
from runout.data.examples import sample_rows
from runout.data.formatting import number
from runout.data.traces import Traces
from runout.explain import Driver
from runout.features import SourceRegion, segment_samples
from runout.functional import to_grid
from runout.questions.quality._evaluation import QualityEvaluation

_DRIVERS_LISTED = 12
_DRIVERS_DRAWN = 6
_LEAST_SHARE_DRAWN = 0.2  # of the strongest driver's importance
_CURVES_IN_BAND = 400
_CURVES_DRAWN = 8
_POINTS = 160
_BINS = 10


def why_blocks(evaluation: QualityEvaluation) -> list[Block]:
    if evaluation.probes is None:
        return ["No drivers are shown: without a signal, any ranking would be noise."]
    listed = evaluation.ranking[:_DRIVERS_LISTED]
    bars = Series(
        "Importance",
        [d.description for d in listed],
        [d.importance for d in listed],
        "hbars",
        "model",
    )
    blocks: list[Block] = [
        Chart(
            "What drives the predictions",
            "How far each input moves a held-out unit's prediction, on average. A driver goes with "
            "the outcome; whether it causes it is for an experiment to show.",
            f"Mean contribution ({evaluation.aim.reason_unit})"
            if evaluation.aim.classes <= 2
            else "Mean contribution (log-odds)",
            "",
            [bars],
            wide=True,
        )
    ]
    facts = evaluation.data.units.facts
    first_trace = next((driver for driver in listed if driver.stretch), None)
    for driver in listed[:_DRIVERS_DRAWN]:
        if driver.importance < _LEAST_SHARE_DRAWN * listed[0].importance and driver != first_trace:
            continue
        if driver.stretch:
            blocks += _trace_chart(evaluation, driver, driver.stretch)
        elif driver.source in facts.columns:
            blocks.append(_column_chart(evaluation, facts[driver.source]))
    return blocks


def _curves(
    traces: Traces, place: SourceRegion, units: np.ndarray, span: float | None
) -> np.ndarray:
    samples, offsets = segment_samples(traces, units, place.step)
    lengths = np.diff(offsets)
    along = traces.along[samples]
    along = along - np.repeat(along[offsets[:-1][lengths > 0]], lengths[lengths > 0])
    values = traces.values[traces.sensors.index(place.source)][samples]
    grid = to_grid(along, values, offsets, _POINTS, None if span is None else (0, span))
    return grid[~np.isnan(grid[:, 0])]


def _trace_chart(evaluation: QualityEvaluation, driver: Driver, place: SourceRegion) -> list[Chart]:
    coder = next(
        coder
        for coder in evaluation.run.held_out.saved.features.traces
        if place.source in coder.layout.sensors and coder.segment.step == place.step
    )
    store = evaluation.run.learner.store.view(evaluation.run.held_out.saved.features.preparations)
    traces, span = store.traces[coder.trace_set], coder.segment.span
    x = coder.start + np.linspace(0, coder.duration, _POINTS)
    (usual_name, usual), (odd_name, odd) = evaluation.sides

    # Bad units have several causes, so a median of them all would hide this one.
    assert evaluation.probes
    push = np.zeros(len(traces))
    push[evaluation.run.rows] = evaluation.probes.contributions(place.source)
    strength = push[odd] if evaluation.aim.classes else np.abs(push[odd])
    examples = _curves(traces, place, odd[np.argsort(-strength)][:_CURVES_IN_BAND], span)[
        :_CURVES_DRAWN
    ]
    band = _curves(traces, place, sample_rows(usual, _CURVES_IN_BAND), span)
    series = [Series(odd_name, x, curve, tone="bad") for curve in examples]
    if len(band):
        low, middle, high = np.quantile(band, [0.05, 0.5, 0.95], axis=0)
        series.append(Series(usual_name, x, middle, tone="good", lower=low, upper=high))
    axis = f"{traces.axis} ({traces.axis_unit})" if traces.axis_unit else traces.axis
    chart = Chart(
        driver.description,
        f"The band holds 90% of the {usual_name.lower()}. The lines are the {odd_name.lower()} "
        "that "
        "this sensor explains most, and the shaded stretch matters most.",
        axis + ("" if span else ", stretched to the usual duration"),
        place.source,
        series,
        [Mark("x", place.start, place.stop)],
    )
    return [chart] if series else []


def _column_chart(evaluation: QualityEvaluation, whole: pl.Series) -> Chart:
    aim, run = evaluation.aim, evaluation.run
    column = whole.gather(run.rows)
    outcome = 100.0 * aim.is_bad(run.performance.y) if aim.classes else run.performance.y
    label = "Bad units (%)" if aim.classes else f"Mean {aim.name}"
    frame = pl.DataFrame({"value": column, "outcome": outcome})
    overall = Mark("y", float(outcome.mean()), label="all units")
    if column.dtype == pl.String or column.n_unique() <= _BINS:
        levels = frame.group_by("value").agg(pl.col("outcome").mean(), pl.len())
        levels = levels.sort("len", "value", descending=[True, False]).head(_BINS + 2).sort("value")
        names = [
            "(missing)" if v is None else v if isinstance(v, str) else number(v, 6)
            for v in levels["value"]
        ]
        series = Series(label, names, levels["outcome"].to_list(), "bars", "model")
        caption = "The outcome of held-out units for each of the commonest values."
    else:
        # Limits act in the tails, so the bins are narrower there.
        known = frame.drop_nulls()
        tail = min(max(15 / max(len(known), 1), 0.01), 0.1)
        shares = np.unique(np.r_[tail, min(3 * tail, 0.1), np.arange(1, 5) / 5, 0.1])
        edges = np.quantile(
            known["value"].to_numpy(), np.unique(np.r_[shares, 1 - shares].round(6))
        )
        bins = known.group_by(pl.Series("bin", np.searchsorted(edges, known["value"].to_numpy())))
        means = bins.agg(pl.col("value").median(), pl.col("outcome").mean()).sort("value")
        series = Series(label, means["value"].to_list(), means["outcome"].to_list(), tone="model")
        caption = "The outcome of held-out units, grouped by this input."
    return Chart(whole.name, caption, whole.name, label, [series], [overall])
