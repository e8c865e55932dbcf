"""Fitting each sensor, and judging the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.traces import Traces
from runout.data.units import Units
from runout.functional import (
    MOST_POINTS,
    CurveDecomposition,
    CurveMeasures,
    FPCAOptions,
    ModelSelection,
    OutlierScale,
    Preparation,
    decompose_curves,
    measure_curves,
)
from runout.questions.curves._axis import DisplayAxis
from runout.questions.curves._data import PreparedCurves, fit_options
from runout.questions.curves._ideals import IdealCurves, golden_rows
from runout.questions.curves.model import SensorModel
from runout.questions.curves.spec import CurvesSpec

_CURVES_LOOKED_AT = 300
_GOOD_FIT, _MOSTLY_NOISE = 0.9, 0.5
_PATTERNED = 0.6  # the correlation of neighbouring residuals
_LIKE_A_SHIFT = 0.85


@dataclass(frozen=True)
class FittedSensor:
    """A fitted sensor with its training curves."""

    model: SensorModel
    selection: ModelSelection
    traces: Traces  # prepared, and of this sensor alone
    measures: CurveMeasures

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def fit(self) -> CurveDecomposition:
        return self.model.fit

    @cached_property
    def axis(self) -> DisplayAxis:
        return DisplayAxis.of(self.traces, self.fit.grid)

    def observed(self, rows: np.ndarray) -> np.ndarray:
        return self.fit.place(self.traces, rows)

    @cached_property
    def sample(self) -> np.ndarray:
        """The units that charts and diagnostics look at."""
        return sample_rows(np.flatnonzero(self.measures.scored), _CURVES_LOOKED_AT)

    @cached_property
    def curves(self) -> np.ndarray:
        return self.observed(self.sample)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.curves - self.fit.fitted(self.measures.scores[self.sample])

    @cached_property
    def reproduced(self) -> float:
        """The share of the readings' variance round the mean that the fitted curves reproduce."""
        centred = self.curves - self.fit.centre
        return float(1 - np.nansum(self.residuals**2) / (np.nansum(centred**2) or 1.0))

    @cached_property
    def pattern(self) -> float:
        """The correlation of neighbouring residuals: near zero if only noise is left."""
        left = self.residuals[:, self.fit.grid.anchors]
        return float(np.nansum(left[:, 1:] * left[:, :-1]) / (np.nansum(left**2) or 1.0))

    @property
    def grade(self) -> str:
        if self.reproduced >= _GOOD_FIT:
            return "good"
        return "poor" if self.pattern > _PATTERNED or self.reproduced < _MOSTLY_NOISE else "noisy"


def fit_sensors(
    spec: CurvesSpec, units: Units
) -> tuple[list[FittedSensor], list[Preparation], list[Finding]]:
    """Prepare every set of traces and fit each sensor that has curves to compare."""
    golden = golden_rows(units, spec.golden)
    ideals, options = IdealCurves(spec, units, golden), fit_options(spec)
    if spec.joint and sum(len(traces.sensors) for traces in units.traces) > 1:
        options = replace(options, components=None)
    prepared, sensors, findings = PreparedCurves(spec, units, golden), [], []
    for index, traces, _, fit, selection in prepared.decomposed(decompose_curves, options):
        name = traces.sensors[0]
        ideal = ideals.of(name, index, traces, prepared.preparations[index], fit)
        measures = measure_curves(traces, name, fit, ideal)
        model = SensorModel(name, index, fit, ideal, OutlierScale.learn(measures, fit))
        sensors.append(FittedSensor(model, selection, traces, measures))
        findings += _diagnose(sensors[-1], options)
    if len(golden) and not any(sensor.model.ideal.has_target for sensor in sensors):
        raise InputError(
            f"--golden {listed(spec.golden)} has no curve. Name another unit.", option="golden"
        )
    noted = [*_unequal_lengths(spec, sensors), *prepared.left_out, *prepared.findings]
    return sensors, prepared.preparations, [*noted, *findings]


def _diagnose(sensor: FittedSensor, options: FPCAOptions) -> list[Finding]:
    fit, scored = sensor.fit, int(sensor.measures.scored.sum())
    remarks = {}
    if sensor.grade == "poor":
        advice = (
            "what is left has a pattern. Align the curves, or try more --components or --knots"
            if sensor.pattern > _PATTERNED
            else "what is left looks like noise, so the scores say little"
        )
        share = percent(max(sensor.reproduced, 0))
        remarks["poor_fit"] = (
            f"the fit is poor. It reproduces {share} of the variance, and {advice}"
        )
    slope = np.gradient(fit.components.mean)
    likeness = abs(slope @ fit.components.functions[0]) * np.sqrt(fit.grid.spacing)
    turns = min(slope.max(), -slope.min()) > 0.2 * np.abs(slope).max()
    if turns and likeness > _LIKE_A_SHIFT * np.linalg.norm(slope):
        remarks["shifted_curves"] = (
            "the first component mostly moves the curve along its axis. To compare shapes apart "
            "from timing, try --prepare align:max or align:dtw"
        )
    if options.components and fit.count < options.components:
        remarks["fewer_components"] = f"the data holds only {counted(fit.count, 'component')}"
    if fit.curves < scored:
        remarks["learned_from_sample"] = (
            f"the components were learned from {fit.curves:,} curves drawn at random. "
            f"All {scored:,} were scored"
        )
    if fit.grid.size == MOST_POINTS and np.median(sensor.measures.figures["points"]) > MOST_POINTS:
        remarks["averaged_to_grid"] = (
            f"the fit averages each curve to {MOST_POINTS:,} points. Summaries use every reading"
        )
    if fit.grid.sparse and options.method is None:
        remarks["sparse_curves"] = (
            "each curve has few readings, at places of its own, so its scores are conditional "
            "expectations given those readings"
        )
    name = sensor.name
    return [Finding(kind, f"'{name}': {text}.", (name,)) for kind, text in remarks.items()]


def _unequal_lengths(spec: CurvesSpec, sensors: Sequence[FittedSensor]) -> list[Finding]:
    is_aligned = any(s.name.startswith("align:") and s.name != "align:start" for s in spec.steps)
    spans = [s.measures.figures["end"] - s.measures.figures["start"] for s in sensors]
    quartiles = np.array([np.nanquantile(span, [0.25, 0.75]) for span in spans])
    is_dense = [not sensor.fit.grid.sparse for sensor in sensors]
    if is_aligned or not ((quartiles[:, 1] > 1.015 * quartiles[:, 0]) & is_dense).any():
        return []
    how = "align:step" if spec.step else "align:dtw or align:unit"
    message = (
        "The curves differ in length. If they are one process run faster or slower, compare "
        f"their shapes with --prepare {how}."
    )
    return [Finding("unequal_lengths", message)]
