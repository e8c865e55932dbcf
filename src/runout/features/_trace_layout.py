"""How a set of traces is cut into segments and gridded, and in how much detail it is measured."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from runout.data.examples import sample_rows
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.features._fine_measures import PATTERNS_PER_GROUP
from runout.features._sources import STRETCHES

_GRID_SIZES = (16, 32, 48, 64, 96, 128, 192, 256)
_MOST_GRID_CELLS = 70_000_000
_MOST_UNITS_FOR_FILTERS = 10_000
_MOST_CURVES_FOR_FILTERS = 12
_FILTERS = 14  # two named filters run beside these, and together they fill whole vector registers
_FINE_SIZES = (*_GRID_SIZES, 384, 512, 768, 1024, 1536, 2048)
_MOST_FINE_CELLS = 10_000_000
_MOST_FEATURE_CELLS = 3_500_000  # patterns get what the other features leave of these
_OTHER_FEATURES_PER_CURVE = 500
_PATTERNS_PER_UNIT = (768, 10_000)
_MOST_CURVES_BY_DEPTH = (3000, 1500, 750)  # of all units, for 3, 4 and 5 levels of intervals
_MOST_STEPS = 40
_RAREST_STEP = 0.02
_UNITS_TO_LEARN_FROM = 2000
_READINGS_PER_SENSOR = 192
_MOST_READINGS = 25_000_000


class DetailLevel(IntEnum):
    """How many features a curve gets. With many curves per unit, more would mostly add noise."""

    SUMMARY = 0
    COARSE = 1
    FINE = 2


@saved("features.trace_segment")
@dataclass(frozen=True)
class Segment:
    """A recipe step, or the whole trace."""

    step: str | None
    size: int  # grid points
    span: float | None  # where nearly all units last equally long; else each is stretched to fit
    readings: int = 0  # how many points of each curve are kept, for networks and `pls`
    fine_size: int = 0  # grid points for the fine measures; zero where there are none
    pattern_groups: int = 0
    quantile_depth: int = 0


@saved("features.trace_layout")
@dataclass(frozen=True)
class TraceLayout:
    """Segments, grids and detail for one set of traces. Equal layouts share their measurements."""

    sensors: tuple[str, ...]
    origins: tuple[float, ...]  # subtracted first, so that float32 keeps the digits that vary
    segments: tuple[Segment, ...]
    detail: int
    filters: int  # how many random filters run over each curve at each lag

    @property
    def is_spectrum(self) -> bool:
        """Whether it is one curve over the same stretch of the axis for all units."""
        return len(self.sensors) == len(self.segments) == 1 and self.segments[0].span is not None


def segment_samples(
    traces: Traces, units: np.ndarray, step: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The samples of these units in one step (None: in all), and each unit's offset in them."""
    samples, offsets = traces.samples_of(units)
    if step is None:
        return samples, offsets
    if traces.steps is None or step not in traces.step_names:
        return samples[:0], offsets * 0
    inside = np.flatnonzero(traces.steps[samples] == traces.step_names.index(step))
    return samples[inside], inside.searchsorted(np.asarray(offsets))


def segment_extents(traces: Traces, units: np.ndarray, step: str | None) -> tuple[np.ndarray, ...]:
    """Start, duration and sample count of a segment, for the units that have it."""
    samples, offsets = segment_samples(traces, units, step)
    lengths = np.diff(offsets)
    first = traces.along[samples[offsets[:-1][lengths > 0]]]
    last = traces.along[samples[offsets[1:][lengths > 0] - 1]]
    return first, last - first, lengths[lengths > 0]


def learn_layout(
    traces: Traces, rows: np.ndarray, all_sensors: int, all_units: int, *, filters: bool
) -> TraceLayout:
    """Lay out one set of traces, within a budget set by the size of the whole study."""
    rows = sample_rows(rows, _UNITS_TO_LEARN_FROM)
    steps = traces.step_names if traces.steps is not None else (None,)
    found = {step: segment_extents(traces, rows, step) for step in steps}
    common = [step for step in steps if len(found[step][0]) >= max(_RAREST_STEP * len(rows), 3)]
    if not 0 < len(common) <= _MOST_STEPS:
        common, found = [None], {None: segment_extents(traces, rows, None)}

    curves = all_sensors * len(common)
    affordable = max(_MOST_GRID_CELLS // (curves * all_units), _GRID_SIZES[0])
    sizes = [size for size in _GRID_SIZES if size <= affordable]
    filters &= curves <= _MOST_CURVES_FOR_FILTERS and all_units <= _MOST_UNITS_FOR_FILTERS
    segments = []
    for step in common:
        _, durations, lengths = found[step]
        if len(lengths):
            size = _grid_size(lengths, sizes)
            usual = float(f"{np.median(durations):.6g}")
            is_fixed = usual > 0 and np.mean(np.abs(durations - usual) < 1e-3 * usual) >= 0.9
            segment = Segment(step, size, usual if is_fixed else None)
            segments.append(_finer(segment, lengths, curves, all_units) if filters else segment)
    samples = segment_samples(traces, rows[:200], None)[0]
    origins = tuple(_origin(values[samples]) for values in traces.values)
    detail = int(_detail(curves, all_units))
    return TraceLayout(traces.sensors, origins, tuple(segments), detail, _FILTERS * filters)


def _grid_size(lengths: np.ndarray, sizes: list[int]) -> int:
    return next((size for size in sizes if size >= 0.9 * np.median(lengths)), sizes[-1])


def _finer(segment: Segment, lengths: np.ndarray, curves: int, units: int) -> Segment:
    """With as many fine measures as the study can afford. Few units gain the most from them."""
    most = max(_MOST_FINE_CELLS // (curves * units), segment.size)
    sizes, usual = [size for size in _FINE_SIZES if size <= most], int(np.median(lengths))
    # Interpolation would blur what changes from one reading to the next.
    is_exact = sizes[0] <= usual <= sizes[-1] and np.mean(lengths == usual) >= 0.9
    left = _MOST_FEATURE_CELLS // units - _OTHER_FEATURES_PER_CURVE * curves
    patterns = int(np.clip(left, *_PATTERNS_PER_UNIT))
    levels = sum(curves * units <= most for most in _MOST_CURVES_BY_DEPTH)
    return replace(
        segment,
        fine_size=usual if is_exact else _grid_size(lengths, sizes),
        pattern_groups=patterns // (curves * PATTERNS_PER_GROUP),
        quantile_depth=levels and 2 + levels,
    )


def with_readings(layout: TraceLayout, all_sensors: int, all_units: int) -> TraceLayout:
    """The layout, also keeping each curve itself: as means of equal runs of its grid."""
    room = min(_READINGS_PER_SENSOR, _MOST_READINGS // (all_sensors * all_units))
    most = max(room // max(len(layout.segments), 1), STRETCHES)

    def kept(segment: Segment) -> Segment:
        counts = range(STRETCHES, most + 1, STRETCHES)
        return replace(segment, readings=max(k for k in counts if segment.size % k == 0))

    return replace(layout, segments=tuple(map(kept, layout.segments)))


def with_every_reading(
    layout: TraceLayout, traces: Traces, rows: np.ndarray, all_units: int
) -> TraceLayout:
    """The layout of a spectrum, also keeping it point by point."""
    (segment,) = layout.segments
    lengths = segment_extents(traces, sample_rows(rows, _UNITS_TO_LEARN_FROM), segment.step)[2]
    points = min(int(np.median(lengths)), max(_MOST_READINGS // all_units, STRETCHES))
    return replace(layout, segments=(replace(segment, readings=points),))


def _detail(curves: int, units: int) -> DetailLevel:
    if curves <= 24 and curves * units <= 600_000:
        return DetailLevel.FINE
    return (
        DetailLevel.COARSE if curves <= 64 and curves * units <= 4_000_000 else DetailLevel.SUMMARY
    )


def _origin(values: np.ndarray) -> float:
    """Zero, unless the readings are tiny changes on a huge level; then that level, rounded."""
    known = values[~np.isnan(values)]
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9]) if len(known) else (0, 0, 0)
    if not 0 < 1e3 * (high - low) < abs(middle):
        return 0.0
    return float(np.round(middle, -int(np.ceil(np.log10(high - low))) - 1))
