"""Selecting from ragged traces, and working through them in blocks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from runout.data.kernels import read_only
from runout.data.traces import Traces

_SAMPLES_PER_BLOCK = 2**18
_MOST_UNITS_PER_BLOCK = 4096


def take_units(traces: Traces, units: np.ndarray | slice) -> Traces:
    """The traces of these units. For consecutive units the arrays are views."""
    if isinstance(units, np.ndarray) and len(units) and (np.diff(units) == 1).all():
        units = slice(units[0], units[-1] + 1)
    if isinstance(units, slice):
        offsets = traces.offsets[units.start : units.stop + 1]
        return _samples(traces, slice(offsets[0], offsets[-1]), offsets - offsets[0])
    return _samples(traces, *traces.samples_of(units))


def keep_samples(traces: Traces, wanted: np.ndarray) -> Traces:
    """The same units with only the samples of a mask."""
    kept = np.flatnonzero(wanted)
    return _samples(traces, kept, np.searchsorted(kept, traces.offsets))


def sorted_along(traces: Traces) -> Traces:
    """Each unit's samples in the order of the axis."""
    return _samples(traces, np.lexsort((traces.along, unit_of_samples(traces))), traces.offsets)


def _samples(traces: Traces, samples: np.ndarray | slice, offsets: np.ndarray) -> Traces:
    return replace(
        traces,
        values=tuple(values[samples] for values in traces.values),
        along=traces.along[samples],
        offsets=offsets,
        steps=None if traces.steps is None else traces.steps[samples],
    )


def concatenate_traces(parts: Sequence[Traces]) -> Traces:
    """The units of several parts, one after another."""
    if len(parts) == 1:
        return parts[0]
    steps = [part.steps for part in parts if part.steps is not None]
    return replace(
        parts[0],
        values=tuple(map(np.concatenate, zip(*(part.values for part in parts), strict=True))),
        along=np.concatenate([part.along for part in parts]),
        offsets=np.r_[0, np.cumsum(np.concatenate([part.lengths for part in parts]))],
        steps=np.concatenate(steps) if steps else None,
    )


def unit_blocks(traces: Traces) -> list[slice]:
    """Runs of units whose samples fit in the cache. There is always at least one."""
    by_samples = np.searchsorted(traces.offsets, range(0, traces.offsets[-1], _SAMPLES_PER_BLOCK))
    by_units = np.arange(0, len(traces), _MOST_UNITS_PER_BLOCK)
    edges = np.unique(np.r_[by_samples, by_units, len(traces)]).tolist()
    return [slice(*ends) for ends in pairwise(edges)] or [slice(0, 0)]


def unit_of_samples(traces: Traces) -> np.ndarray:
    """The unit of each sample."""
    return np.repeat(np.arange(len(traces)), traces.lengths)


def per_sample(traces: Traces, per_unit: np.ndarray) -> np.ndarray:
    return np.repeat(per_unit, traces.lengths)


def curve_mean(traces: Traces, values: np.ndarray) -> np.ndarray:
    """At each sample, the mean of its curve's readings."""
    known = ~np.isnan(values)
    totals = traces.per_unit(np.add, np.where(known, values, 0.0))
    return per_sample(traces, totals / traces.per_unit(np.add, known * 1.0))


def kernel_arrays(traces: Traces, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Axis, values and offsets as kernels take them."""
    return (
        read_only(traces.along, float),
        read_only(values, float),
        read_only(traces.offsets, np.int64),
    )


def from_matrix(curves: np.ndarray, along: np.ndarray, sensor: str = "curve") -> Traces:
    """Traces of one sensor from a row per curve."""
    count, points = curves.shape
    values = np.ascontiguousarray(curves, dtype=np.float64).ravel()
    return Traces((sensor,), (values,), np.tile(along, count), np.arange(count + 1) * points, "x")
