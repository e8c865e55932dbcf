"""Each sensor's normal level among peer machines, fixed when a model is fitted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.features.fleet._sensors import FleetFeature

_LEAST_EXPLAINED = 0.1  # of a sensor's scatter, for a category to set who its peers are
_FEWEST_PEERS = 20  # rows


@saved("fleet.peer_baseline")
@dataclass(frozen=True)
class PeerBaseline:
    """One sensor's usual level among peers: machines of one model, or in one operating mode."""

    column: int
    level: float
    spread: float
    flags: NDArray[np.int64]  # the columns that tell the peer groups apart
    offsets: NDArray[np.float64]  # of each group's level

    def departure(self, x: np.ndarray) -> np.ndarray:
        return (x[:, self.column] - self.level - x[:, self.flags] @ self.offsets) / self.spread


@saved("fleet.peer_baselines")
@dataclass(frozen=True)
class PeerBaselines:
    each: tuple[PeerBaseline, ...]

    @classmethod
    def learn(cls, x: np.ndarray, measures: tuple[FleetFeature, ...]) -> "PeerBaselines":
        groups: dict[str, list[int]] = {}
        for place, measure in enumerate(measures):
            if measure.form == "flag":
                groups.setdefault(measure.source, []).append(place)
        columns = [place for place, measure in enumerate(measures) if measure.form == "fleet"]
        flags = [np.array(places) for places in groups.values()]
        return cls(tuple(_learn(x, column, flags) for column in columns))

    def applied(self, x: np.ndarray) -> np.ndarray:
        """A copy of some rows, with each sensor's level as its deviation from the peer baseline."""
        result = np.array(x, order="C")
        for norm in self.each:
            result[:, norm.column] = norm.departure(result)
        return result


def _learn(x: np.ndarray, column: int, groups: list[np.ndarray]) -> PeerBaseline:
    known = ~np.isnan(x[:, column])
    values = x[known, column].astype(np.float64)
    alone = np.zeros(0, np.int64), np.zeros(0)
    if not len(values):
        return PeerBaseline(column, 0.0, 1.0, *alone)
    level = float(np.median(values))
    best = PeerBaseline(column, level, _robust_sd(values - level), *alone)
    to_beat = (1 - _LEAST_EXPLAINED) * best.spread
    for flags in groups:
        members = x[:, flags][known] > 0
        offsets = np.array(
            [
                np.median(values[own]) - level if own.sum() >= _FEWEST_PEERS else 0
                for own in members.T
            ],
            np.float64,
        )
        spread = _robust_sd(values - level - members @ offsets)
        if spread < to_beat:
            best, to_beat = PeerBaseline(column, level, spread, flags, offsets), spread
    return best


def _robust_sd(residuals: np.ndarray) -> float:
    """A robust standard deviation, which faults and stops do not inflate."""
    return float(1.4826 * np.median(np.abs(residuals)) or residuals.std() or 1.0)
