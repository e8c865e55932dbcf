"""Fitting each sensor, and judging the fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.parallel import report_progress
from runout.data.traces import Traces
from runout.data.units import Units
from runout.functional import (
    MOST_POINTS,
    FPCAOptions,
    ModelSelection,
    Preparation,
    decompose_curves,
    take_units,
)
from runout.questions.curves._axis import Axis
from runout.questions.curves._ideals import Ideals, golden_rows
from runout.questions.curves._intake import (
    FEWEST_CURVES,
    are_identical,
    fit_options,
    left_out,
    nothing_to_compare,
    observed_spans,
    prepare_curves,
)
from runout.questions.curves._oddness import Yardstick
from runout.questions.curves.model import Measures, SensorModel, measure
from runout.questions.curves.spec import CurvesSpec

_CURVES_LOOKED_AT = 300
_GOOD_FIT, _MOSTLY_NOISE = 0.9, 0.5
_PATTERNED = 0.6  # the correlation of neighbouring residuals
_LIKE_A_SHIFT = 0.85


@dataclass(frozen=True)
class Sensor:
    """A fitted sensor with its training curves."""

    model: SensorModel
    selection: ModelSelection
    traces: Traces  # prepared, and of this sensor alone
    measures: Measures

    @property
    def name(self) -> str:
        return self.model.name

    @cached_property
    def axis(self) -> Axis:
        return Axis.of(self.traces, self.model.fit.grid)

    @property
    def variation(self) -> float:
        """The standard deviation of the curves round their mean."""
        return self.model.fit.variation

    def observed(self, rows: np.ndarray) -> np.ndarray:
        part = take_units(self.traces, rows)
        return self.model.fit.grid.place(part, part.values[0])

    @cached_property
    def sample(self) -> np.ndarray:
        """The units that charts and diagnostics look at."""
        return sample_rows(np.flatnonzero(self.measures.scored), _CURVES_LOOKED_AT)

    @cached_property
    def curves(self) -> np.ndarray:
        return self.observed(self.sample)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.curves - self.model.fit.fitted(self.measures.scores[self.sample])

    @cached_property
    def reproduced(self) -> float:
        """The share of the readings' variance round the mean that the fitted curves reproduce."""
        centred = self.curves - self.model.fit.centre
        return float(1 - np.nansum(self.residuals**2) / (np.nansum(centred**2) or 1.0))

    @cached_property
    def pattern(self) -> float:
        """The correlation of neighbouring residuals: near zero if only noise is left."""
        left = self.residuals[:, self.model.fit.grid.anchors]
        return float(np.nansum(left[:, 1:] * left[:, :-1]) / (np.nansum(left**2) or 1.0))

    @property
    def grade(self) -> str:
        if self.reproduced >= _GOOD_FIT:
            return "good"
        return "poor" if self.pattern > _PATTERNED or self.reproduced < _MOSTLY_NOISE else "noisy"


@dataclass(frozen=True)
class Fitted:
    preparations: tuple[Preparation, ...]
    sensors: tuple[Sensor, ...]
    findings: tuple[Finding, ...]


def fit_sensors(spec: CurvesSpec, units: Units) -> Fitted:
    """Prepare every set of traces and fit each sensor that has curves to compare."""
    names = [name for traces in units.traces for name in traces.sensors]
    golden = golden_rows(units, spec.golden)
    ideals, options = Ideals(spec, units, golden), fit_options(spec)
    if spec.joint and len(names) > 1:
        options = replace(options, components=None)
    preparations, prepared, noted = prepare_curves(spec, units, golden)

    sensors, few, alike, findings = [], [], [], []
    for index, traces in enumerate(prepared):
        for name in traces.sensors:
            report_progress("Fitting", names.index(name), len(names))
            own = traces.only([name])
            rows = np.flatnonzero(np.less(*observed_spans(own)))
            if len(rows) < FEWEST_CURVES:
                few.append(name)
                continue
            fit, selection = decompose_curves(own, name, rows, options)
            if are_identical(fit):
                alike.append(name)
                continue
            ideal = ideals.of(name, index, own, preparations[index], fit)
            measures = measure(own, name, fit, ideal)
            some = sample_rows(np.flatnonzero(measures.scored), 20_000)
            scores, residuals = (
                measures.scores[some, : fit.count],
                measures.figures["residual"][some],
            )
            model = SensorModel(
                name, index, fit, ideal, Yardstick.learn(scores, residuals, fit.variation)
            )
            sensors.append(Sensor(model, selection, own, measures))
            findings += _diagnose(sensors[-1], options)
    lost = left_out(few, alike)
    if not sensors:
        raise nothing_to_compare([*noted, *lost])
    if len(golden) and not any(sensor.model.ideal.has_target for sensor in sensors):
        raise InputError(f"--golden {listed(spec.golden)} has no curve. Name another unit.")
    return Fitted(tuple(preparations), tuple(sensors), (*lost, *noted, *findings))


def _diagnose(sensor: Sensor, options: FPCAOptions) -> list[Finding]:
    fit, scored = sensor.model.fit, int(sensor.measures.scored.sum())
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
