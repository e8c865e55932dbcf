"""What a preparation step learns from the training curves."""

from dataclasses import dataclass, field

import numpy as np

from runout.data.tags import saved


def _nothing() -> np.ndarray:
    return np.empty(0)


@saved("functional.reference")
@dataclass(frozen=True)
class StepState:
    """Each step fills the parts that it needs; arrays other than ``along`` follow ``names``."""

    names: tuple[str, ...] = ()  # sensors, or recipe steps
    along: np.ndarray = field(default_factory=_nothing)
    curves: np.ndarray = field(default_factory=_nothing)  # names x along
    levels: np.ndarray = field(default_factory=_nothing)
    scales: np.ndarray = field(default_factory=_nothing)


def level_and_scale(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of the readings; a scale is never zero."""
    known = values[~np.isnan(values)]
    if not len(known):
        return 0.0, 1.0
    return float(known.mean()), float(known.std()) if np.ptp(known) else 1.0


def column_means(curves: np.ndarray) -> np.ndarray:
    """The mean of the observed curves at each point, interpolated where none is observed."""
    known = ~np.isnan(curves)
    counts = known.sum(axis=0)
    seen = np.flatnonzero(counts)
    if not len(seen):
        return np.zeros(curves.shape[1])
    means = curves.sum(axis=0, where=known)[seen] / counts[seen]
    return np.interp(np.arange(curves.shape[1]), seen, means)
