"""The parts of a control chart."""

import numpy as np
import polars as pl

from runout import spc
from runout.data.content import Series, Values


def positions(column: pl.Series) -> Values:
    """A time column as a chart takes it: numbers, or ISO times on the wall clock."""
    temporal = column.dtype.is_temporal()
    return (column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f") if temporal else column).to_list()


def control_series(
    name: str, x: Values, chart: spc.ControlChart, *, scale: float = 1, floor: float = -np.inf
) -> list[Series]:
    """A control chart's limits, its values and the points outside."""
    values = chart.values * scale
    outside = np.flatnonzero(chart.outside).tolist()
    centre = [chart.centre * scale] * len(values)
    lower, upper = np.maximum(chart.lower, floor) * scale, chart.upper * scale
    marked: Values = [x[i] for i in outside]  # type: ignore[assignment]
    return [
        Series("centre and limits", x, centre, "dashed", "baseline", lower, upper),
        Series(name, x, values, "line", "model"),
        Series("outside the limits", marked, values[outside], "points", "bad"),
    ]
