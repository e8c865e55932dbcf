"""A degradation law's forecast, pooled with the lives that the fleet has shown.

A law is fitted to the step from one reading to the next, so a small misfit of its shape can add up
to a large error over a whole life. Lives that ended show that error. On the log of remaining life,
the law and the fleet each count by their precision times a learned weight. The fleet then leads
while the readings say little, and the law leads near the end.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr

from runout.data.tags import saved
from runout.survival._histories import LEVELS, LifeHistories
from runout.survival._lifetimes import LifeDistribution, Lifetimes, best_life_distribution

FEWEST_TO_POOL = 5  # failures
_SHIFT, _LONGEST = 0.1, 100.0  # times the fleet's scale of life
_MIDDLE = [int(np.abs(LEVELS - level).argmin()) for level in (0.16, 0.5, 0.84)]
_Normal = tuple[np.ndarray, np.ndarray]  # per row, a centre and a deviation


@saved("survival.life_pool")
@dataclass(frozen=True)
class LifePool:
    fleet: LifeDistribution
    law_weight: float = 1.0
    fleet_weight: float = 0.0

    def pooled(self, quantiles: np.ndarray, age: np.ndarray, doubt: np.ndarray) -> np.ndarray:
        """The law's ``quantiles``, moved and scaled. ``doubt`` widens the fleet's log of life."""
        law, by_age = self._opinions(quantiles, age, doubt)
        centre, deviation = self._combined(law, by_age)
        scores = (self._logs(quantiles) - law[0][:, None]) / law[1][:, None]
        lives = np.exp(centre[:, None] + deviation[:, None] * scores) - _SHIFT * self.fleet.scale
        does_not_wear = quantiles[:, _MIDDLE[:1]] >= _LONGEST * self.fleet.scale
        return np.where(does_not_wear, quantiles, np.maximum(lives, 0))

    def _logs(self, lives: np.ndarray) -> np.ndarray:
        return np.log(np.minimum(lives, _LONGEST * self.fleet.scale) + _SHIFT * self.fleet.scale)

    def _opinions(
        self, quantiles: np.ndarray, age: np.ndarray, doubt: np.ndarray
    ) -> tuple[_Normal, _Normal]:
        def normal(middle: np.ndarray, wider: np.ndarray | float) -> _Normal:
            low, median, high = self._logs(middle).T
            return median, np.maximum(np.hypot((high - low) / 2, wider), 1e-3)

        by_age = self.fleet.remaining(age, LEVELS[_MIDDLE])
        return normal(quantiles[:, _MIDDLE], 0.0), normal(by_age, doubt)

    def _combined(self, law: _Normal, by_age: _Normal) -> _Normal:
        own, other = self.law_weight / law[1] ** 2, self.fleet_weight / by_age[1] ** 2
        return (own * law[0] + other * by_age[0]) / (own + other), (own + other) ** -0.5


def learn_pool(
    lives: LifeHistories, rows: np.ndarray, quantiles: np.ndarray, doubt: np.ndarray
) -> LifePool:
    """Learn the weights from the law's forecasts at ``rows``, which lie before their lives' ends.

    Each life counts once, and one that has not failed as a lower bound. The prior is the law alone.
    """
    from scipy.optimize import minimize

    pool, owner = LifePool(best_life_distribution(Lifetimes.of_histories(lives))), lives.owner[rows]
    opinions = pool._opinions(quantiles, lives.age[rows], doubt)
    true, shares = pool._logs(lives.remaining[rows]), 1 / np.bincount(owner)[owner]

    def weighted(x: np.ndarray) -> LifePool:
        return replace(pool, law_weight=float(np.exp(x[0])), fleet_weight=float(x[1]))

    def loss(x: np.ndarray) -> float:
        centre, deviation = weighted(x)._combined(*opinions)
        z = (true - centre) / deviation
        each = np.where(lives.failed[owner], z * z / 2 + np.log(deviation), -log_ndtr(-z))
        return float(shares @ each + x @ x / 2)

    # Both have seen these lives, so neither may count for more than it claims.
    return weighted(minimize(loss, np.zeros(2), bounds=[(-4, 0), (0, 1)]).x)
