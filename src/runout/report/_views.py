"""What the template needs of any drawing, and numbers made fit for its JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runout.data.content import Slider, Values

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
TONES = {
    "model": "#0072b2",
    "baseline": "#8a939e",
    "good": "#56b4e9",
    "bad": "#d55e00",
    "caution": "#e69f00",
    "ink": "#3b4452",
    "faint": "#e2e5ea",
}


@dataclass(frozen=True)
class LegendEntry:
    name: str
    colour: str
    kind: str


@dataclass(frozen=True)
class ChartView:
    title: str
    caption: str
    data: dict[str, Any] | None  # None where there is nothing to draw
    x_label: str = ""
    y_label: str = ""
    wide: bool = False
    legend: Sequence[LegendEntry] = ()
    notes: Sequence[str] = ()
    shaded: bool = False  # shows the key from low to high
    dials: Sequence[Slider] = ()
    presets: Sequence[str] = ()


def finite(values: Values) -> NDArray[np.float64]:
    """The values as floats, with NaN for whatever cannot be drawn."""
    numbers = np.asarray(values, dtype=np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def short(values: NDArray[np.float64]) -> list[float | None]:
    """Rounded for a small file, with more digits where the values ride on a large offset."""
    known = values[~np.isnan(values)] / 2
    spread = np.ptp(known) if len(known) else 0.0
    digits = 6 + int(math.log10(np.abs(known).max() / spread + 1)) if spread else 15
    return [None if math.isnan(v) else float(f"{v:.{digits}g}") for v in values.tolist()]
