"""The section on what the factors do to the curves."""

import numpy as np

from runout.data.content import (
    Block,
    Cell,
    Chart,
    Profiler,
    ProfilerBand,
    ProfilerCurve,
    ReportTable,
    Section,
    Series,
    Slider,
)
from runout.data.formatting import counted, percent
from runout.questions.curves._charts import ideal_series
from runout.questions.curves._evaluation import CurvesEvaluation
from runout.questions.curves._experiment import Experiment
from runout.questions.curves._page_sensor import MOST_PANELS
from runout.report.sections.common import ranking_chart

_POSITIONS = 41
_TERMS_LISTED = 15


def experiment_sections(evaluation: CurvesEvaluation, experiment: Experiment) -> list[Section]:
    design = experiment.design
    order = np.argsort(-experiment.importances, kind="stable")
    names = [design.factors[place].name for place in order]
    shares = 100 * experiment.importances[order]
    caption = "How much the curves change when this factor alone does, interactions included."
    coverage = float(np.mean(list(evaluation.metrics["band_coverage"].values())))
    blocks: list[Block] = [
        _profiler(experiment),
        ranking_chart("Factors", caption, "% of the curves' variation", "share", names, shares),
    ]
    evidence: list[Block] = [
        _held_out_chart(experiment),
        _terms_table(experiment),
        f"Each score is modelled from {counted(len(design.terms) - 1, 'term')}, with a penalty "
        f"that fades the idle ones. In {int(np.nanmax(experiment.folds))} folds, components and "
        "model were learned again without the runs they were judged on. The 95% band held "
        f"{percent(coverage)} of those runs' readings.",
    ]
    return [
        Section("What shapes the curves", blocks, "why"),
        Section("How well the factors predict", evidence),
    ]


def _profiler(experiment: Experiment) -> Profiler:
    design = experiment.design
    best = None if experiment.judgement.verdict == "no signal" else experiment.best
    sliders, factors, middle = [], [], []
    for place, factor in enumerate(design.factors):
        settings = np.linspace(factor.low, factor.high, len(factor.levels) or _POSITIONS)
        middle.append(0 if factor.levels else _POSITIONS // 2)
        start = middle[-1]
        if best is not None:  # the nearest position gives way to the exact best setting
            start = int(np.abs(settings - best[place]).argmin())
            settings[start] = best[place]
        sliders.append(Slider(factor.name, [factor.words(at) for at in settings], start))
        factors.append(design.parts(place, settings))
    panels = [
        ProfilerCurve(
            s.axis.label, s.name, "predicted", s.axis.points, r.shapes, band, ideal_series(s)
        )
        for s, r in zip(experiment.sensors, experiment.responses, strict=True)
        for band in [ProfilerBand("95% band for a new run", r.floor, r.covariances, r.weights)]
    ]
    panels.sort(key=lambda panel: not panel.references)
    caption = "Move a factor to see the curve that it would give."
    if best is None:
        return Profiler("Factor profiler", caption, sliders, factors, panels[:MOST_PANELS])
    caption += " The sliders start at the best settings."
    presets = [("Middle of the ranges", middle)]
    return Profiler("Factor profiler", caption, sliders, factors, panels[:MOST_PANELS], presets)


def _held_out_chart(experiment: Experiment) -> Chart:
    sensor, predicted = experiment.sensors[0], experiment.errors[0].scores
    actual = sensor.measures.scores
    ends = [np.nanmin(actual[:, :2]), np.nanmax(actual[:, :2])]
    series = [
        Series("exact", ends, ends, "dashed", "baseline"),
        *(
            Series(f"score {k + 1}", predicted[:, k], actual[:, k], "points")
            for k in range(min(predicted.shape[1], 3))
        ),
    ]
    caption = f"Scores of {sensor.name}, each predicted without its own run. On the line is exact."
    return Chart("Predicted against actual", caption, "predicted score", "actual score", series)


def _terms_table(experiment: Experiment) -> ReportTable:
    names, found = experiment.design.names, []
    for sensor, response in zip(experiment.sensors, experiment.responses, strict=True):
        surface = response.surface
        clarity = np.abs(surface.coefficients) / np.sqrt(np.einsum("kii->ik", surface.covariances))
        for term in np.flatnonzero(clarity.max(axis=1) > 3).tolist():
            if term:
                shape = response.shapes[term]
                size = float(np.sqrt((shape**2).mean()))
                row: list[Cell] = [names[term], sensor.name, size, sensor.axis.shape_words(shape)]
                found.append((size / sensor.fit.variation, row))
    rows = [row for _, row in sorted(found, key=lambda pair: -pair[0])[:_TERMS_LISTED]]
    caption = (
        "Terms beyond three standard errors. The effect is the root mean square change of the "
        "curve from the middle of the range to its top, or from the average level to that level."
    )
    return ReportTable(
        "Clear terms", caption if rows else "None.", ["term", "sensor", "effect", "it"], rows
    )
