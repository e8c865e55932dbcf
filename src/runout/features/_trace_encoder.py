"""One segment of a set of traces as features: its duration, measures and FPCA scores."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from runout.data.examples import FeatureKind, sample_rows
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.features._sources import STRETCHES, Feature, SourceRegion, describe_interval
from runout.features._trace_layout import DetailLevel, Segment, TraceLayout, segment_extents
from runout.features._trace_measures import SegmentMeasures, TraceMeasure, trace_measures
from runout.functional import Components, direct_fpca

# Prediction needs far more components than explain the variance.
_COMPONENTS = {DetailLevel.COARSE: 4, DetailLevel.FINE: 12}
_CURVES_TO_LEARN_FROM = 3000
_RESIDUAL_PARTS = 4


@saved("features.trace_encoder")
@dataclass(frozen=True)
class TraceEncoder:
    trace_set: int
    layout: TraceLayout
    segment: Segment
    components: tuple[Components | None, ...]  # per sensor
    extreme_shares: np.ndarray  # sensors x (minimum, maximum) x stretches: where they tend to lie
    axis: str
    axis_unit: str
    start: float  # of the typical unit, in the axis's own terms or else zero
    duration: float

    @classmethod
    def learn(
        cls,
        trace_set: int,
        traces: Traces,
        layout: TraceLayout,
        segment: Segment,
        measured: SegmentMeasures,
        rows: np.ndarray,
    ) -> "TraceEncoder":
        rows = sample_rows(rows, _CURVES_TO_LEARN_FROM)
        components: list[Components | None] = []
        shares = np.full((len(layout.sensors), 2, STRETCHES), 1 / STRETCHES)
        for sensor, grid in enumerate(measured.grids):
            curves = grid[rows]
            curves = curves[~np.isnan(curves).any(axis=1)]
            if len(curves) < 5 or not curves.size or (curves == curves[0]).all():
                components.append(None)
                continue
            count = min(
                _COMPONENTS[DetailLevel(layout.detail)], len(curves) // 4, segment.size // 2
            )
            components.append(_drop_null_components(direct_fpca(curves, count)))
            parts = curves.reshape(len(curves), STRETCHES, -1)
            for side, peaks in enumerate((-parts.min(axis=2), parts.max(axis=2))):
                holds = peaks == peaks.max(axis=1, keepdims=True)
                shares[sensor, side] = (holds / holds.sum(axis=1, keepdims=True)).mean(axis=0)

        starts, durations, _ = segment_extents(traces, rows, segment.step)
        duration = segment.span or (float(np.median(durations)) if len(durations) else 0.0)
        # A clock that runs on from unit to unit is reported from each segment's own start.
        is_shared = len(starts) and np.subtract(*np.quantile(starts, [0.9, 0.1])) <= duration / 4
        start = float(np.median(starts)) if is_shared and not traces.axis_unit else 0.0
        names = (traces.axis, traces.unit)
        return cls(trace_set, layout, segment, tuple(components), shares, *names, start, duration)

    def blocks(self, measured: SegmentMeasures, rows: np.ndarray) -> list[np.ndarray]:
        """Blocks of rows x features, in the order of ``features``."""
        blocks = [measured.durations[rows, None], measured.measures[rows].reshape(len(rows), -1)]
        for grid, components in zip(measured.grids, self.components, strict=True):
            if components:
                curves = grid[rows]
                scores = components.scores(curves)
                squares = (curves - components.reconstruct(scores)) ** 2
                energy = squares.reshape(len(rows), _RESIDUAL_PARTS, -1).mean(axis=2)
                floor = 1e-6 * components.total_variance / self.segment.size
                blocks += [scores, np.log(energy + floor)]
        readings = measured.readings[rows]
        return [*blocks, readings.reshape(len(rows), readings.shape[1] * readings.shape[2])]

    def stretches(self, sensor: str) -> list[SourceRegion]:
        """The regions of one sensor in this segment."""
        edges = (self.start + np.linspace(0, self.duration, STRETCHES + 1)).tolist()
        where = (self.axis, self.axis_unit, self.segment.step)
        return [SourceRegion(sensor, *where, k, *edges[k : k + 2]) for k in range(STRETCHES)]

    @property
    def duration_place(self) -> SourceRegion:
        step = "the trace" if self.segment.step is None else f"step {self.segment.step}"
        of_set = f" of {self.layout.sensors[0]}" if self.trace_set else ""
        return SourceRegion(f"duration of {step}{of_set}")

    @property
    def _measures(self) -> tuple[TraceMeasure, ...]:
        return trace_measures(self.layout.detail, self.layout.filters, self.segment)

    @property
    def kinds(self) -> list[FeatureKind]:
        """The kinds of ``features``, without the cost of building their names."""
        measures = [measure.kind for measure in self._measures]
        learned = sum(len(each.functions) + _RESIDUAL_PARTS for each in self.components if each)
        sensors = len(self.layout.sensors)
        readings = [FeatureKind.READING] * (sensors * self.segment.readings)
        return [FeatureKind.NUMBER, *measures * sensors, *[FeatureKind.SHAPE] * learned, *readings]

    @property
    def places(self) -> list[SourceRegion]:
        stretches = (place for sensor in self.layout.sensors for place in self.stretches(sensor))
        return [self.duration_place, *stretches]

    @property
    def features(self) -> list[Feature]:
        features = [Feature(self.duration_place.source, {self.duration_place: 1.0})]
        sensors = zip(self.layout.sensors, self.layout.origins, self.extreme_shares, strict=True)
        for sensor, origin, extremes in sensors:
            places = self.stretches(sensor)
            for index, (measure, alike) in enumerate(groupby(self._measures)):
                over = [places[k] for k in measure.stretches]
                shares = extremes[index] if index < 2 else np.ones(len(over))
                level = origin * measure.is_level
                feature = _interval_feature(measure.name, over, shares, measure.kind, level)
                features += [feature for _ in alike]
        width = STRETCHES // _RESIDUAL_PARTS
        for sensor, components in zip(self.layout.sensors, self.components, strict=True):
            if components:
                places = self.stretches(sensor)
                for k, function in enumerate(components.functions):
                    energy = (function**2).reshape(STRETCHES, -1).sum(axis=1)
                    features.append(_interval_feature(f"component {k + 1}", places, energy))
                for k in range(0, STRETCHES, width):
                    features.append(
                        _interval_feature("oddness", places[k : k + width], np.ones(width))
                    )
        counts = np.diff(np.arange(STRETCHES + 1) * self.segment.readings // STRETCHES).tolist()
        for sensor in self.layout.sensors:
            for place, count in zip(self.stretches(sensor), counts, strict=True):
                reading = _interval_feature("reading", [place], np.ones(1), FeatureKind.READING)
                features += [reading] * count
        return features


def _drop_null_components(fitted: Components) -> Components:
    """Drop components whose variance is only rounding error, which differs between batches."""
    rounding = 1e-14 * float(fitted.mean @ fitted.mean) + 1e-12 * fitted.total_variance
    kept = slice(max(int(np.sum(fitted.variances > rounding)), 1))
    parts = {name: getattr(fitted, name)[kept] for name in ("functions", "variances", "strengths")}
    return replace(fitted, **parts)


def _interval_feature(
    name: str,
    places: list[SourceRegion],
    weights: np.ndarray,
    kind: FeatureKind = FeatureKind.SHAPE,
    origin: float = 0.0,
) -> Feature:
    shares = dict(zip(places, (weights / weights.sum()).tolist(), strict=True))
    words = f"{name} of {places[0].source}, {describe_interval(places[0], places[-1])}"
    return Feature(words, shares, kind, origin)
