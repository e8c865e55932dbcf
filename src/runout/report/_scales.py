"""Scaled axes: values are moved to their places, and ticks and hovers keep the true values."""

from typing import Any

import numpy as np

from runout.data.content import Array, AxisScale
from runout.report._views import finite, short

_MOST_TICKS = 7
_DECADES = 10.0 ** np.array(sorted(range(-12, 25), key=abs))
# Round values, the roundest first.
_TICKS = np.r_[0, np.outer([1, 5, 2, 9, 3, 7, 4, 6, 8, 1.5, 2.5], _DECADES).ravel()]


def scale_axis(data: dict[str, Any], axis: str, scale: AxisScale) -> None:
    """Move the series and marks in a chart's data along one axis, and give that axis its ticks."""

    def place(values: Any) -> Array:
        with np.errstate(all="ignore"):
            return finite(scale(finite(values)))

    places = []
    for series in data["series"]:
        series[f"{axis}True"] = series[axis]
        for name in series.keys() & ({"y", "lower", "upper"} if axis == "y" else {"x"}):
            series[name] = short(place(series[name]))
            places += series[name]
    for mark in data["marks"]:
        if mark["axis"] == axis:
            mark["ends"] = short(place(mark["ends"]))
            places += mark["ends"]
    known = [each for each in places if each is not None]
    low, high = min(known, default=0), max(known, default=0)
    gap = (high - low) / _MOST_TICKS
    ticks: dict[float, str] = {}
    for value, at in zip(_TICKS, place(_TICKS).tolist(), strict=True):
        if low - gap / 3 <= at <= high + gap / 3 and all(abs(at - tick) > gap for tick in ticks):
            ticks[at] = f"{value:,.7g}"
    if len(ticks) < 2:  # a narrow range holds no round values
        true = finite([value for series in data["series"] for value in series[f"{axis}True"]])
        ends = np.sort(true[~np.isnan(place(true))])
        ticks = {float(place([end])[0]): f"{end:,.6g}" for end in (*ends[:1], *ends[-1:])}
    data[f"{axis}Ticks"] = {"tickvals": list(ticks), "ticktext": list(ticks.values())}
