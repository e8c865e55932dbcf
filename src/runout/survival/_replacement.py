"""When to replace a unit, given what a failure and a replacement cost.

Every life ends in a replacement, and a failure costs extra. Replacing early wastes life, so more
replacements are bought in the long run. Policies are compared by their cost per unit of time.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.survival._histories import LEVELS, MASSES, MEDIAN, LifeForecast, LifeHistories
from runout.survival._lifetimes import LifeDistribution

_WORTHWHILE = 0.995  # of the cost of running to failure
_FARTHEST = np.log(10)  # times the Weibull scale


@saved("survival.replacement_costs")
@dataclass(frozen=True)
class ReplacementCosts:
    failure: float  # on top of the replacement
    replacement: float


@saved("life.action_rule")
@dataclass(frozen=True)
class ReplacementRule:
    """What turns a forecast into an action."""

    prices: ReplacementCosts
    rate: float  # what a unit of time in service is worth
    gap: float  # from one reading to the next
    horizon: float | None
    sees_to: float  # nothing is said of lives longer than this

    def waits(self, forecast: LifeForecast) -> np.ndarray:
        return optimal_waits(forecast.quantiles, self.prices.failure, self.rate)

    def within_sight(self, lives: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(lives) & (lives <= self.sees_to), lives, np.nan)


def best_interval(law: LifeDistribution, prices: ReplacementCosts) -> tuple[float, float, float]:
    """The best replacement age (infinite: never), its cost rate, and that of running to failure."""
    levels = np.unique(np.r_[np.geomspace(1e-8, 0.5, 800), 1 - np.geomspace(1e-9, 0.5, 800)])
    ages = law.remaining(0.0, levels)[0]
    alive = 1 - (levels + np.r_[0, levels[:-1]]) / 2
    used = np.maximum(np.cumsum(alive * np.diff(ages, prepend=0)), 1e-300)
    rates = (prices.replacement + prices.failure * levels) / used
    best, never = int(rates.argmin()), float(rates[-1])
    if rates[best] > _WORTHWHILE * never:
        return np.inf, never, never
    return float(ages[best]), float(rates[best]), never


def overdue_age(law: LifeDistribution, prices: ReplacementCosts) -> float:
    """From this age a unit's risk costs more than a new unit's whole upkeep. It may be infinite.

    Where few units get so old, no fixed interval is worthwhile, but replacing those few is.
    """
    if law.family != "weibull" or law.shape <= 1:  # the risk falls in the end
        return np.inf
    rate = (prices.replacement + prices.failure) / float(law.mean_remaining([0.0])[0])
    logs = np.log(rate * law.scale / (prices.failure * law.shape)) / (law.shape - 1)
    return law.scale * float(np.exp(logs)) if logs < _FARTHEST else np.inf


def optimal_waits(quantiles: np.ndarray, failure: float, rate: float) -> NDArray[np.float64]:
    """Per forecast, how long to run on: never past the median, and infinite only if that is.

    A unit of time in service is worth ``rate``, what it would cost with a new unit instead. A small
    chance of a very long life is no reason to plan for a likely failure: if it comes true, later
    readings show it and put the replacement off.
    """
    # A chance of never failing is worth waiting for, but not without limit.
    lives = np.minimum(quantiles, 1e3 * failure / rate)
    outlasting = 1 - np.cumsum(MASSES)
    served = np.cumsum(lives * MASSES, axis=1) + lives * outlasting
    best = (failure * LEVELS - rate * served)[:, : MEDIAN + 1].argmin(axis=1)
    return quantiles[np.arange(len(best)), best]


def replacement_ages(
    lives: LifeHistories, rows: np.ndarray, waits: np.ndarray
) -> NDArray[np.float64]:
    """Per life, the first planned age that arrives before another reading revises the plan."""
    owner, planned = lives.owner[rows], lives.age[rows] + waits
    revised = np.where(np.diff(owner, append=-1) == 0, np.r_[lives.age[rows[1:]], 0], np.inf)
    ages = np.full(len(lives), np.inf)
    np.minimum.at(ages, owner, np.where(planned < revised, planned, np.inf))
    return ages


def hindsight_interval(ends: np.ndarray, prices: ReplacementCosts) -> float:
    """The fixed replacement age that would have cost least on these lives."""
    ordered, earlier = np.sort(ends), np.arange(len(ends))
    used = np.cumsum(ordered) + ordered * earlier[::-1]
    rates = (len(ends) * prices.replacement + earlier * prices.failure) / np.maximum(used, 1e-300)
    return float(np.nextafter(ordered[rates.argmin()], 0))


def replacement_losses(ends: np.ndarray, ages: np.ndarray, prices: ReplacementCosts) -> np.ndarray:
    """Per life, a loss whose mean is the cost per unit of time of replacing at ``ages``."""
    used = np.minimum(ages, ends)
    costs = prices.replacement + prices.failure * (ages >= ends)
    service = max(used.mean(), 1e-6 * ends.mean())
    rate = costs.mean() / service
    # A ratio of sums, spread over the lives to first order, so that it resamples like a mean.
    return rate + (costs - rate * used) / service
