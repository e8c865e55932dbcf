"""Places on a sensor's axis, in the words and units of the report."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from runout.data.formatting import number
from runout.data.traces import Traces
from runout.functional import CommonGrid

_EARLIEST_DATE = 1e8  # seconds since 1970; less is a duration
_UNITS = (("d", 86400), ("h", 3600), ("s", 1))


@dataclass(frozen=True)
class DisplayAxis:
    name: str
    unit: str
    origin: float  # dates are shown as time since the first
    scale: float
    points: np.ndarray  # the grid, as shown

    @classmethod
    def of(cls, traces: Traces, grid: CommonGrid) -> "DisplayAxis":
        if traces.axis_unit != "s":
            return cls(traces.axis, traces.unit, 0.0, 1.0, grid.along)
        unit, scale = next(u for u in _UNITS if grid.stop - grid.start > 3 * u[1] or u[1] == 1)
        name, origin = "time", 0.0
        if grid.start > _EARLIEST_DATE:
            since = datetime.fromtimestamp(grid.start, UTC)
            name, origin = f"time since {since:%Y-%m-%d %H:%M:%S}", grid.start
        return cls(name, unit, origin, scale, (grid.along - origin) / scale)

    @property
    def label(self) -> str:
        says_unit = self.name.rstrip(")] ").endswith(
            (f"_{self.unit}", *(c + self.unit for c in " (["))
        )
        return self.name if says_unit or not self.unit else f"{self.name} ({self.unit})"

    def shown(self, along: np.ndarray) -> np.ndarray:
        return (along - self.origin) / self.scale

    def peak(self, values: np.ndarray) -> tuple[int, int]:
        """The first and last point of the stretch round the highest value that is over half it."""
        known = np.flatnonzero(~np.isnan(values))
        top = int(values[known].argmax())
        low = np.flatnonzero(values[known] < values[known][top] / 2)
        first = low[low < top].max(initial=-1) + 1
        last = low[low > top].min(initial=len(known)) - 1
        return int(known[first]), int(known[last])

    def words(self, first: int, last: int) -> str:
        """``12 to 15 s``, or ``day 12 to 15``."""
        digits = 3 + int(np.log10(np.abs(self.points).max() / np.ptp(self.points) + 1))
        ends = " to ".join(dict.fromkeys(number(self.points[i], digits) for i in (first, last)))
        return f"{ends} {self.unit}" if self.unit else f"{self.name} {ends}"

    def shape_words(self, function: np.ndarray) -> str:
        """What a higher score does to the curve."""
        share_down = (function[function < 0] ** 2).sum() / ((function**2).sum() or 1.0)
        up, down = self.peak(function), self.peak(-function)
        if 0.05 < share_down < 0.95:
            return f"raises the curve at {self.words(*up)} and lowers it at {self.words(*down)}"
        verb, (first, last) = ("raises", up) if share_down < 0.5 else ("lowers", down)
        if last - first > 0.9 * len(function):
            return f"{verb} the whole curve"
        return f"{verb} the curve, most at {self.words(first, last)}"
