"""Prediction intervals, and the probability of passing a limit, from held-out residuals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved

COVERAGE = 0.9
_ROWS_PER_LEVEL = 100
_MOST_LEVELS = 6
_MOST_KEPT = 2001


@saved("models.residual_distribution")
@dataclass(frozen=True)
class ResidualDistribution:
    """Held-out residuals, divided by their typical size at each predicted level."""

    levels: NDArray[np.float64]
    sizes: NDArray[np.float64]
    residuals: NDArray[np.float64]  # rising
    shares: NDArray[np.float64]  # the chance that a new residual is smaller than each

    @classmethod
    def learn(cls, predicted: np.ndarray, y: np.ndarray) -> "ResidualDistribution":
        n, misses = len(y), y - predicted
        bins = np.array_split(np.argsort(predicted), np.clip(n // _ROWS_PER_LEVEL, 1, _MOST_LEVELS))
        levels = np.array([predicted[rows].mean() for rows in bins])
        floor = 0.05 * np.abs(misses).mean() + 1e-300
        sizes = np.array([np.abs(misses[rows]).mean() for rows in bins]) + floor
        ranks = np.unique(np.linspace(0, n - 1, _MOST_KEPT).round().astype(np.int64))
        scaled = np.sort(misses / np.interp(predicted, levels, sizes))
        return cls(levels, sizes, scaled[ranks], (ranks + 1) / (n + 1))

    def interval(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The 90% interval, which always holds the prediction."""
        tail = (1 - COVERAGE) / 2
        low, high = np.interp([tail, 1 - tail], self.shares, self.residuals)
        size = np.interp(predicted, self.levels, self.sizes)
        return predicted + min(low, 0) * size, predicted + max(high, 0) * size

    def chance_below(self, limit: float, predicted: np.ndarray) -> np.ndarray:
        """The probability that the true value is under a limit."""
        scaled = (limit - predicted) / np.interp(predicted, self.levels, self.sizes)
        inside = np.interp(scaled, self.residuals, self.shares)
        # Past the largest residuals seen, the tails fall off exponentially.
        under = np.exp(np.minimum(scaled - self.residuals[0], 0))
        over = np.exp(np.minimum(self.residuals[-1] - scaled, 0))
        return 1 - (1 - inside * under) * over
