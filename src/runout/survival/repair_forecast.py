"""Forecasts of repairs and their cost: a power law per machine, drawn towards the fleet's.

A machine's rate is level * age ** (shape - 1). Across the fleet the levels follow a gamma law and
the logarithms of the shapes Student's t, both learned by maximum marginal likelihood. So a machine
with a short history gets the fleet's rate, and one with a long history its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc, gammaincinv, gammaln, nbdtrik, softmax

from runout.data.tags import saved
from runout.survival.recurrence import Recurrences, ratio

_LOG_SHAPES = np.linspace(-1.6, 1.6, 81)
_SHAPES = np.exp(_LOG_SHAPES)
_OFFSET = 0.02  # of a usual span, added to every age: at age zero a power law is 0 or infinite
_MOST_MACHINES = 3000  # that the shapes are learned from


@dataclass(frozen=True)
class Amounts:
    """An expected amount per machine. ``shared`` has a row per error that is common to them."""

    mean: np.ndarray
    own_variance: np.ndarray
    shared: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return self.own_variance + (self.shared**2).sum(axis=0)

    def __getitem__(self, rows: np.ndarray) -> "Amounts":
        return Amounts(*(part[..., rows] for part in vars(self).values()))

    def widened(self, relative_variance: float) -> "Amounts":
        return replace(self, own_variance=self.own_variance + relative_variance * self.mean**2)

    def total(self) -> "Amounts":
        return Amounts(*(part.sum(axis=-1, keepdims=True) for part in vars(self).values()))

    def count_bounds(self) -> np.ndarray:
        """The whole numbers that leave nearest to 5% of a negative binomial on either side."""
        mean = self.mean.clip(1e-9)
        p = mean / np.maximum(self.variance, 1.001 * mean)
        size = mean * p / (1 - p)
        low = np.where(betainc(size, 1, p) > 0.1, 0, nbdtrik(0.05, size, p).round() + 1)
        return np.stack([low, np.maximum(nbdtrik(0.95, size, p).round(), np.ceil(mean - 0.01))])

    def gamma_bounds(self) -> np.ndarray:
        scale = ratio(self.variance, self.mean)
        return scale * gammaincinv(ratio(self.mean, scale, 1), [[0.05], [0.95]])


@saved("repairs.rates")
@dataclass(frozen=True)
class FleetRates:
    """What the machines have in common. ``shape`` and ``level`` each hold the logarithms of their
    centre and spread, and the standard error of the first."""

    unit: float  # a usual span; ages are measured in it
    dispersion: float
    forgetting: float  # a repair weighs (its age / the machine's age now) ** this
    shape: np.ndarray
    level: np.ndarray

    def refitted(self, past: Recurrences) -> "FleetRates":
        return fit_rates(past, self.forgetting, trends=bool(self.shape[2]))

    def forecast(self, past: Recurrences, start: np.ndarray, end: np.ndarray) -> Amounts:
        """The repairs of each machine between two ages."""
        seen = _History(past, self.unit, self.dispersion, self.forgetting)
        start, end = (ages[:, None] / self.unit + _OFFSET for ages in (start, end))
        # A machine's own shape is carried on for half of its history, and then the fleet's.
        turn, exposures = 1.5 * seen.exit, seen.exposure(_SHAPES)
        near = (np.minimum(end, turn) ** _SHAPES - np.minimum(start, turn) ** _SHAPES) / exposures
        pace, beyond = _SHAPES * turn**_SHAPES / exposures, np.maximum([start, end], turn) / turn
        likelihood, size = seen.shape_likelihood(), np.exp(-2 * self.level[1])

        def moments(shape: float, level: float) -> tuple[np.ndarray, np.ndarray]:
            weights = likelihood * _shape_prior(shape, self.shape[1])
            weights /= weights.sum(axis=1, keepdims=True)
            exposure = seen.exposure(np.exp(self.shape[:1]))[:, 0]
            fitted = (size + seen.count) / (size * np.exp(-level) + exposure / seen.dispersion)
            far = np.diff(beyond ** np.exp(shape), axis=0)[0] / np.exp(shape)
            scaled = (fitted * exposure)[:, None] * (near + pace * far)
            square = (weights * scaled**2).sum(axis=1) * (1 + 1 / (size + seen.count))
            return (weights * scaled).sum(axis=1), square

        shape, level = self.shape[0], self.level[0]
        mean, square = moments(shape, level)
        moved = moments(shape + self.shape[2], level)[0], moments(shape, level + self.level[2])[0]
        return Amounts(mean, seen.dispersion * mean + square - mean**2, np.stack(moved) - mean)


class _History:
    """What the likelihood needs of each machine's past. Counts are divided by the dispersion."""

    def __init__(self, past: Recurrences, unit: float, fleet: float, forgetting: float) -> None:
        self.dispersion, self.forgetting = past.dispersions(fleet), forgetting
        self.exit = past.span[:, None] / unit + _OFFSET
        self.start = (_OFFSET / self.exit).clip(max=1 - 1e-9)
        place = (past.age / unit + _OFFSET) / self.exit[past.machine, 0]
        weights = place**forgetting / self.dispersion[past.machine]
        self.count, self.logs = past.sums(weights), past.sums(weights * np.log(place))

    def _area(self, shapes: np.ndarray) -> np.ndarray:
        return (1 - self.start ** (shapes + self.forgetting)) / (shapes + self.forgetting)

    def exposure(self, shapes: np.ndarray) -> np.ndarray:
        """Machines x shapes: the weighted repairs to expect so far, at a level of 1."""
        return self.exit**shapes * shapes * self._area(shapes)

    def shape_likelihood(self) -> np.ndarray:
        logs = np.outer(self.logs, _SHAPES) - self.count[:, None] * np.log(self._area(_SHAPES))
        return softmax(logs, axis=1)


def _shape_prior(centre: float, log_spread: float) -> np.ndarray:
    """No narrower than the grid of shapes, so that the centre can lie between its points."""
    variance = np.exp(2 * log_spread) + 0.03**2
    return softmax(-2.5 * np.log1p((_LOG_SHAPES - centre) ** 2 / variance / 4))


def _posterior(
    log_likelihood: Callable[[float, float], float], guess: list[float], doubt: list[float]
) -> np.ndarray:
    """The likeliest centre and spread under a normal prior, and the centre's standard error."""
    from scipy.optimize import minimize

    def loss(at: np.ndarray) -> float:
        return (((at - guess) / doubt) ** 2).sum() / 2 - log_likelihood(*at)

    bounds = [
        (each - 4 * reach, each + 4 * reach) for each, reach in zip(guess, doubt, strict=True)
    ]
    best, step = minimize(loss, guess, bounds=bounds).x, np.array([0.04, 0])
    curvature = (loss(best + step) - 2 * loss(best) + loss(best - step)) / step[0] ** 2
    return np.r_[best, max(curvature, doubt[0] ** -2) ** -0.5]


def fit_rates(past: Recurrences, forgetting: float = 0.0, *, trends: bool = True) -> FleetRates:
    unit, dispersion = float(np.median(past.span[past.span > 0])), past.fleet_dispersion
    seen = _History(past, unit, dispersion, forgetting)
    shape = np.array([0, -9, 0.0])
    if trends:
        each = seen.shape_likelihood()[:: len(past.span) // _MOST_MACHINES + 1]
        shape = _posterior(lambda *at: np.log(each @ _shape_prior(*at)).sum(), [0, -2], [0.3, 0.8])
    is_seen = past.span > 0
    exposure = (seen.exposure(np.exp(shape[:1]))[:, 0] / seen.dispersion)[is_seen]
    count = seen.count[is_seen]

    def of_levels(centre: float, log_spread: float) -> float:
        size = np.exp(-2 * log_spread)
        odds = np.exp(centre) * exposure / size
        ways = gammaln(count + size) - gammaln(size)
        return (ways + count * np.log(odds) - (count + size) * np.log1p(odds)).sum()

    level = _posterior(of_levels, [np.log((count.sum() + 0.5) / exposure.sum()), -1], [2, 0.8])
    return FleetRates(unit, dispersion, forgetting, shape, level)


@saved("repairs.costs")
@dataclass(frozen=True)
class RepairCosts:
    """The cost of one repair, by Bühlmann's credibility. The variances are relative to the mean."""

    mean: float
    within: float  # of one machine's repairs
    between: float  # of the machines' means
    count: int

    @classmethod
    def learn(cls, priced: Recurrences, costs: np.ndarray) -> "RepairCosts":
        count, mean = priced.counts, float(costs.mean())
        own = ratio(priced.sums(costs), count)
        machines, squares = np.count_nonzero(count), (count * own**2).sum()
        # By stretches of time, since the repairs of one bunch are alike in cost.
        scatter = priced.binned_scatter(costs - own[priced.machine]).sum() * len(costs)
        within = float(ratio(scatter, squares * (len(costs) - machines), 1))
        excess = (count * (own / mean - 1) ** 2).sum() - (machines - 1) * within
        between = ratio(excess, len(costs) - (count**2).sum() / len(costs), 1)
        return cls(mean, max(within, 1e-6), max(float(between), 0.01), len(costs))

    def forecast(self, repairs: Amounts, priced: Recurrences, costs: np.ndarray) -> Amounts:
        borrowed = self.within / self.between
        each = (priced.sums(costs).clip(0) + borrowed * self.mean) / (priced.counts + borrowed)
        doubt, mean = self.within / (priced.counts + borrowed), repairs.mean * each
        variance = each**2 * (repairs.own_variance + repairs.mean * self.within) + mean**2 * doubt
        fleets = mean * doubt / self.between * np.sqrt(self.within / self.count)
        return Amounts(mean, variance, np.vstack([repairs.shared * each, fleets]))
