"""The even grid on which one sensor's curves are compared."""

from dataclasses import dataclass

import numpy as np

from runout.data.errors import InputError
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.functional._grid import observed_grid
from runout.functional._ragged import unit_of_samples
from runout.functional._summaries import summarise

MOST_POINTS = 2000
_SPARSE_POINTS = 201
_MOST_WHEN_SPARSE = 15  # readings of the median curve
_LEAST_COVER = 0.1  # the share of the curves that must reach a point


@saved("functional.grid")
@dataclass(frozen=True)
class CommonGrid:
    start: float
    stop: float
    size: int
    sparse: bool  # readings are too few to interpolate between, so each marks one point
    anchors: np.ndarray  # the points that stand for readings; all, unless sampling is uneven

    @property
    def along(self) -> np.ndarray:
        return np.linspace(self.start, self.stop, self.size)

    @property
    def spacing(self) -> float:
        return (self.stop - self.start) / (self.size - 1)

    def place(self, traces: Traces, values: np.ndarray) -> np.ndarray:
        """Units x points, NaN wherever a curve was not observed."""
        if not self.sparse:
            bounds = (self.start, self.stop)
            return observed_grid(traces.along, values, traces.offsets, self.size, bounds)
        point = np.rint((traces.along - self.start) / self.spacing)
        inside = (point >= 0) & (point < self.size) & ~np.isnan(values)
        cells = unit_of_samples(traces)[inside] * self.size + point[inside].astype(np.int64)
        sums = np.bincount(cells, values[inside], len(traces) * self.size)
        with np.errstate(invalid="ignore"):
            return (sums / np.bincount(cells, None, len(sums))).reshape(-1, self.size)


def sparse_grid(start: float, stop: float) -> CommonGrid:
    """A grid fine enough that moving a reading to its nearest point does little harm."""
    return CommonGrid(float(start), float(stop), _SPARSE_POINTS, True, np.arange(_SPARSE_POINTS))


def learn_grid(traces: Traces, values: np.ndarray, sparse: bool | None = None) -> CommonGrid:
    """A grid as fine as the sampling, over the range that enough of the curves cover.

    Every curve must have two readings or more. ``sparse`` is inferred unless it is given.
    """
    figures = summarise(traces, values)
    starts, ends, counts = figures["start"], figures["end"], figures["points"]
    # Many curves would bring many places, but a few already show whether they share them.
    some = slice(0, traces.offsets[min(len(traces), 200)])
    places = np.unique(traces.along[some][~np.isnan(values[some])])
    if sparse is None:
        usual = np.median(counts)
        sparse = bool(usual <= _MOST_WHEN_SPARSE and len(places) > 2 * usual and len(traces) >= 10)
    if sparse:
        return sparse_grid(starts.min(), ends.max())

    enough = max(int(_LEAST_COVER * len(traces)), min(5, (len(traces) + 1) // 2))
    start, stop = float(np.sort(starts)[enough - 1]), float(np.sort(ends)[-enough])
    spacing = float(np.median((ends - starts) / (counts - 1)))
    if stop - start > 20 * np.quantile(ends - starts, 0.9):
        raise InputError(
            f"The curves hardly overlap on '{traces.axis}'. Give --prepare align:start to count "
            "from each one's start, or name another axis with --along."
        )
    places = places[(places >= start) & (places <= stop)]
    gaps = np.diff(places)
    is_shared_but_uneven = 1 < len(places) <= counts.max() and gaps.max() > 1.5 * gaps.min()
    if is_shared_but_uneven:
        spacing = max(gaps.min(), (stop - start) / (4 * len(places)))
    size = int(np.clip(round((stop - start) / spacing) + 1, 2, MOST_POINTS))
    anchors = np.arange(size)
    if is_shared_but_uneven:
        anchors = np.unique(np.rint((places - start) / (stop - start) * (size - 1)).astype(int))
    return CommonGrid(start, stop, size, False, anchors)
