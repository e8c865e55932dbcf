"""Fixed measures of each curve. Nothing here is learned."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from runout.data.examples import FeatureKind
from runout.data.kernels import kernel
from runout.data.parallel import parallel_map, slices
from runout.data.traces import Traces
from runout.features._fine_measures import (
    PATTERNS_PER_GROUP,
    measure_patterns,
    measure_quantiles,
    pattern_lags,
    quantile_intervals,
)
from runout.features._sources import STRETCHES
from runout.features._trace_layout import DetailLevel, Segment, TraceLayout, segment_samples
from runout.functional import to_grid

_SAMPLES_PER_TASK = 100_000
_LAGS = (1, 2, 4, 8)
_TAPS = 9
_FILTERS_BY_QUARTER = 14
_NAMED_FILTERS = ("change", "bend")


@dataclass(frozen=True)
class TraceMeasure:
    name: str
    stretches: range = range(STRETCHES)
    kind: FeatureKind = FeatureKind.NUMBER

    @property
    def is_level(self) -> bool:
        """Whether it is a value of the sensor, rather than a difference of values."""
        return self.name.endswith(("imum", "mean", "median", "value", "quartile"))


@dataclass(frozen=True)
class SegmentMeasures:
    """The measures of one segment for every unit."""

    durations: np.ndarray  # units; zero where the unit lacks the segment
    measures: np.ndarray  # units x sensors x measures
    grids: np.ndarray  # sensors x units x points; no points where no components are wanted
    readings: np.ndarray  # units x sensors x the segment's readings


def _parts(
    names: tuple[str, ...], count: int, kind: FeatureKind = FeatureKind.NUMBER
) -> list[TraceMeasure]:
    width = STRETCHES // count
    stretches = [range(part * width, (part + 1) * width) for part in range(count)]
    return [TraceMeasure(name, stretch, kind) for name in names for stretch in stretches]


@cache
def trace_measures(detail: int, filters: int, segment: Segment) -> tuple[TraceMeasure, ...]:
    """The measures of a curve, in the order that ``measure_segment`` gives them."""
    measures = _parts(("minimum", "maximum", "mean", "SD", "median", "trend", "movement"), 1)
    # As the only local measures, the two ends would attract all attribution to their regions.
    ends = (range(1), range(7, 8)) if detail > DetailLevel.SUMMARY else (range(STRETCHES),) * 2
    measures += [TraceMeasure("first value", ends[0]), TraceMeasure("last value", ends[1])]
    if detail == DetailLevel.COARSE:
        measures += _parts(("minimum", "mean", "maximum"), 4)
    if detail >= DetailLevel.FINE:
        measures += _parts(("lower quartile", "upper quartile"), 1)
        measures += _parts(("minimum", "mean", "maximum"), 8)
        measures += _parts(("steepest fall", "median slope", "steepest rise"), 8)
        textures = tuple(
            f"{sense} {name} over {lag} grid points"
            for sense in ("size of", "net")
            for lag in _LAGS
            for name in _NAMED_FILTERS
        )
        measures += _parts(textures, 4, FeatureKind.SHAPE) + _parts(textures, 1, FeatureKind.SHAPE)
        shapes = tuple(f"shape {k + 1}" for k in range(len(_LAGS) * filters))
        measures += _parts(shapes[: len(_LAGS) * _FILTERS_BY_QUARTER], 4, FeatureKind.FILTER)
        measures += _parts(shapes, 1, FeatureKind.TEXTURE)
    for lag in pattern_lags(segment.fine_size, segment.pattern_groups):
        measures += _parts((f"pattern at lag {lag}",), 1, FeatureKind.TEXTURE) * PATTERNS_PER_GROUP
    for view, start, stop, shares in quantile_intervals(segment.fine_size, segment.quantile_depth):
        start, stop = (0, 1) if view == "spectrum" else (start, stop)
        over = range(int(start * STRETCHES), math.ceil(stop * STRETCHES))
        measures += [TraceMeasure(f"{view} quantile", over, FeatureKind.QUANTILE)] * len(shares)
    return tuple(measures)


def measure_segment(traces: Traces, layout: TraceLayout, segment: Segment) -> SegmentMeasures:
    """Grid and measure one segment of all units."""
    n, sensors = len(traces), len(layout.sensors)
    kept_points = segment.size if layout.detail > DetailLevel.SUMMARY else 0
    count = len(trace_measures(layout.detail, layout.filters, segment))
    result = SegmentMeasures(
        np.zeros(n),
        np.full((n, sensors, count), np.nan, np.float32),
        np.full((sensors, n, kept_points), np.nan, np.float32),
        np.full((n, sensors, segment.readings), np.nan, np.float32),
    )

    def measure(part: slice) -> None:
        samples, offsets = segment_samples(traces, np.arange(part.start, part.stop), segment.step)
        present = np.flatnonzero(np.diff(offsets))
        if not len(present):
            return
        units, offsets = present + part.start, np.r_[offsets[present], len(samples)]
        along = traces.along[samples]
        along -= np.repeat(along[offsets[:-1]], np.diff(offsets))
        result.durations[units] = along[offsets[1:] - 1]
        bounds = None if segment.span is None else (0.0, segment.span)
        for index, (sensor, origin) in enumerate(zip(layout.sensors, layout.origins, strict=True)):
            values = traces.values[traces.sensors.index(sensor)][samples] - origin
            # Overload codes such as 9.9e37 would overflow float32 once squared.
            values.clip(-1e15, 1e15, out=values)
            grid = to_grid(along, values, offsets, segment.size, bounds).astype(np.float32)
            extremes = [pick.reduceat(values, offsets[:-1]) for pick in (np.fmin, np.fmax)]
            found = [_measure_curves(grid, extremes, layout)]
            if segment.fine_size:
                fine = to_grid(along, values, offsets, segment.fine_size, bounds).astype(np.float32)
                found.append(measure_patterns(fine, segment.pattern_groups))
                found.append(measure_quantiles(fine, segment.quantile_depth))
            result.measures[units, index] = np.hstack(found)
            result.grids[index, units] = grid[:, :kept_points]
            if segment.readings and segment.size % segment.readings:
                points = to_grid(along, values, offsets, segment.readings, bounds)
                result.readings[units, index] = points
            elif segment.readings:
                runs = grid.reshape(len(grid), segment.readings, -1)
                result.readings[units, index] = runs.mean(axis=2)

    mean_length = max(len(traces.along) // max(n, 1), segment.size)
    parallel_map(measure, slices(n, max(_SAMPLES_PER_TASK // mean_length, 1)), "Measuring traces")
    return result


def _measure_curves(
    grid: np.ndarray, extremes: list[np.ndarray], layout: TraceLayout
) -> np.ndarray:
    (n, size), detail = grid.shape, layout.detail
    mean = grid.mean(axis=1, dtype=np.float64)
    centred = grid - mean[:, None]
    ramp = np.linspace(-0.5, 0.5, size)
    slopes = np.diff(grid, axis=1, prepend=grid[:, :1])
    ordered = np.sort(grid, axis=1)
    columns = [*extremes, mean, np.sqrt((centred**2).mean(axis=1)), ordered[:, size // 2]]
    columns += [(centred * ramp).sum(axis=1) / (ramp @ ramp), np.abs(slopes).mean(axis=1)]
    columns += [grid[:, 0], grid[:, -1]]
    if detail >= DetailLevel.FINE:
        columns += [ordered[:, size // 4], ordered[:, 3 * size // 4]]
    if detail >= DetailLevel.COARSE:
        parts = np.sort(grid.reshape(n, 4 if detail == DetailLevel.COARSE else 8, -1), axis=2)
        columns += [parts[..., 0], parts.mean(axis=2), parts[..., -1]]
    if detail >= DetailLevel.FINE:
        parts = np.sort(slopes.reshape(n, 8, -1), axis=2)
        columns += [parts[..., 0], parts[..., size // 16], parts[..., -1]]
        bank = _filter_bank(layout.filters)
        responses = np.zeros((n, 2, len(_LAGS), 4, bank.shape[2]), np.float32)
        _pool_responses(grid, bank, responses)
        responses = responses.swapaxes(3, 4) / (size // 4)
        named, shapes = np.split(responses, [len(_NAMED_FILTERS)], axis=3)
        pooled = (
            named,
            named.mean(axis=-1),
            shapes[:, 0, :, :_FILTERS_BY_QUARTER],
            shapes[:, 0].mean(axis=-1),
        )
        columns += [each.reshape(n, -1) for each in pooled]
    return np.column_stack(columns)


@cache
def _filter_bank(filters: int) -> np.ndarray:
    """Lags x taps x filters: a first and a second difference, then fixed random shapes."""
    # RandomState's stream is frozen across NumPy versions, which saved models rely on.
    bank = np.random.RandomState(0).normal(size=(len(_LAGS), _TAPS, len(_NAMED_FILTERS) + filters))
    bank -= bank.mean(axis=1, keepdims=True)
    bank[:, :, 0] = [0, 0, 0, 0, -1, 1, 0, 0, 0]
    bank[:, :, 1] = [0, 0, 0, 1, -2, 1, 0, 0, 0]
    return bank.astype(np.float32)


@kernel
def _pool_responses(grid: np.ndarray, bank: np.ndarray, pooled: np.ndarray) -> None:
    """Per quarter, sum the square root of each filter's response, without and with its sign.

    The root lets small, steady texture count beside a few large jumps.
    """
    size, filters = grid.shape[1], bank.shape[2]
    response = np.zeros(filters, np.float32)
    for curve in range(len(grid)):
        for level in range(len(bank)):
            for point in range(size):
                for k in range(filters):
                    response[k] = 0
                for tap in range(_TAPS):
                    at = min(max(point + ((tap - _TAPS // 2) << level), 0), size - 1)
                    # Differences from the centre make a flat stretch give exactly zero.
                    step = grid[curve, at] - grid[curve, point]
                    for k in range(filters):
                        response[k] += bank[level, tap, k] * step
                quarter = point * 4 // size
                for k in range(filters):
                    root = np.sqrt(abs(response[k]))
                    pooled[curve, 0, level, quarter, k] += root
                    pooled[curve, 1, level, quarter, k] += np.copysign(root, response[k])
