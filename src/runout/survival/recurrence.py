"""Recurrent events: the mean cumulative function, rates, and each machine's trend.

Real repairs come in bunches, so counts vary more than Poisson's. Every interval and test here is
widened by that ratio, the dispersion.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaincinv, stdtr, stdtrit

TREND_ALPHA, _FEWEST_FOR_TREND = 0.05, 5
_BINS, _FREEDOM = 12, 9  # a parabola through the bins' counts takes three degrees of freedom
_BORROWED = 20  # the degrees of freedom that the fleet's dispersion counts for
_MOST_AGES = 500
_Z_95 = 1.959964


@dataclass(frozen=True)
class Recurrences:
    """Machines watched from age zero to the end of their ``span``, and their events."""

    span: np.ndarray  # per machine
    machine: np.ndarray  # per event
    age: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sums(1.0)

    @cached_property
    def place(self) -> np.ndarray:
        """Each event's place in its machine's span, from 0 to 1."""
        return ratio(self.age, self.span[self.machine])

    @cached_property
    def scatter(self) -> np.ndarray:
        """Per machine: its count times its dispersion."""
        return self.binned_scatter(None)

    def binned_scatter(self, values: np.ndarray | None) -> np.ndarray:
        """The variance of each machine's sum, from how its parts vary round a smooth trend."""
        cells = self.machine * _BINS + (self.place * _BINS).clip(0, _BINS - 1).astype(np.int64)
        binned = np.bincount(cells, values, len(self.span) * _BINS).reshape(-1, _BINS)
        rough = np.linalg.qr(np.vander(np.arange(_BINS), _BINS - _FREEDOM), "complete")[0]
        return ((binned @ rough[:, -_FREEDOM:]) ** 2).mean(axis=1) * _BINS

    @property
    def fleet_dispersion(self) -> float:
        return max(float(ratio(self.scatter.sum(), self.counts.sum())), 1.0)

    def dispersions(self, fleet: float) -> np.ndarray:
        """Each machine's own, drawn towards that of the ``fleet``."""
        freedom = np.minimum(self.counts / 2, _FREEDOM)
        own = freedom * ratio(self.scatter, self.counts)
        return np.maximum((own + _BORROWED * fleet) / (freedom + _BORROWED), 1)

    def sums(self, values: np.ndarray | float) -> np.ndarray:
        """Per machine, of a value per event."""
        weights = np.broadcast_to(values, self.age.shape)
        return np.bincount(self.machine, weights, len(self.span)).astype(float)

    def only(self, events: np.ndarray) -> "Recurrences":
        return Recurrences(self.span, self.machine[events], self.age[events])

    def until(self, ages: np.ndarray) -> "Recurrences":
        """What was known when each machine had that age."""
        is_known = self.age <= ages[self.machine]
        return Recurrences(np.clip(ages, 0, self.span), self.machine[is_known], self.age[is_known])


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """``otherwise`` where ``bottom`` is not above zero."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)


def mean_cumulative(events: Recurrences) -> dict[str, np.ndarray]:
    """Nelson's estimate by age, with a 95% band from Lawless and Nadeau's robust variance."""
    ages, step, counts = np.unique(events.age, return_inverse=True, return_counts=True)
    last = np.searchsorted(ages, events.span, "right")
    watched = len(last) - np.bincount(last, minlength=len(ages)).cumsum()[: len(ages)]
    mean, owed = (counts / watched).cumsum(), np.r_[0, (counts / watched**2).cumsum()]
    shown = np.unique(np.linspace(0, len(ages) - 1, min(len(ages), _MOST_AGES)).round().astype(int))
    order = np.argsort(step, kind="stable")
    parts = np.split(order, np.searchsorted(step[order], shown, "right"))
    own, variance = np.zeros(len(last)), np.zeros(len(shown))
    for row, (k, part) in enumerate(zip(shown, parts, strict=False)):
        np.add.at(own, events.machine[part], 1 / watched[step[part]])
        variance[row] = ((own - owed[np.minimum(last, k + 1)]) ** 2).sum()
    # The robust variance compares machines, so a lone machine adds none. It gets Poisson's.
    variance += np.where(watched == 1, counts, 0).cumsum()[shown]
    factor, mean = np.exp(_Z_95 * np.sqrt(variance) / mean[shown]), mean[shown]
    band = {"mean": mean, "lower": mean / factor, "upper": mean * factor}
    return {"age": ages[shown], **band, "machines": watched[shown]}


def total_bounds(
    events: Recurrences, sizes: np.ndarray | float, dispersion: np.ndarray
) -> np.ndarray:
    """Low and high of each machine's expected sum of ``sizes``, by Fay and Feuer's gamma method.

    With sizes of 1 and no bunching, it is the exact 95% interval of a Poisson count.
    """
    total = events.sums(sizes)
    variance = events.sums(sizes**2) + (dispersion - 1) * ratio(total**2, events.counts)
    usual = np.mean(sizes) if np.size(sizes) else np.nan
    one_more = np.where(total > 0, ratio(variance, total), dispersion * usual)
    count = ratio(total, one_more)
    low = np.where(count > 0, gammaincinv(count, 0.025), 0)
    return one_more * np.stack([low, gammaincinv(count + 1, 0.975)])


def mean_sizes(events: Recurrences, sizes: np.ndarray) -> np.ndarray:
    """Each machine's mean size, and its low and high. A few sizes hide their long tail, so their
    spread is taken as at least that of the fleet."""
    count = events.counts
    mean = ratio(events.sums(sizes), count, np.nan)
    squares = events.sums((ratio(sizes, mean[events.machine], 1) - 1) ** 2)
    spread = np.maximum(ratio(squares, count - 1), ratio(squares.sum(), (count - 1).clip(0).sum()))
    factor = np.exp(stdtrit(count - 1, 0.975).clip(max=4) * np.sqrt(ratio(spread, count)))
    return np.stack([mean, mean / factor, mean * factor])


def power_law_shapes(events: Recurrences, dispersion: np.ndarray) -> np.ndarray:
    """Crow-AMSAA: each machine's shape by maximum likelihood, and its 95% low and high."""
    events = events.only(events.age > 0)  # the power law gives age zero no chance
    logs = events.sums(np.log(events.span[events.machine] / events.age))
    shape = ratio(events.counts, logs, np.nan)
    factor = np.exp(_Z_95 * np.sqrt(ratio(dispersion, events.counts)).clip(max=5))
    return np.stack([shape, shape / factor, shape * factor])


def trend_tests(events: Recurrences, fleet: float) -> tuple[np.ndarray, np.ndarray]:
    """Laplace's test: whether each machine's rate rises, and the two-sided p-value.

    One bunch looks like a trend, so the larger of its own and the ``fleet`` dispersion counts.
    """
    dispersion = np.maximum(ratio(events.scatter, events.counts), fleet)
    z = events.sums(events.place - 0.5) * np.sqrt(ratio(12 / dispersion, events.counts))
    p = 2 * stdtr(_FREEDOM + _BORROWED, -np.abs(z))
    return z > 0, np.where((events.counts >= _FEWEST_FOR_TREND) & (events.span > 0), p, np.nan)


def trend_level(p_values: np.ndarray) -> float:
    """The p-value up to which a trend counts: at most 5%, and less in a large fleet, so that no
    more than a tenth of the trends found are chance (Benjamini and Hochberg)."""
    p = np.sort(p_values[~np.isnan(p_values)])
    levels = 0.1 * np.arange(1, len(p) + 1) / max(len(p), 1)
    return float(min(levels[p <= levels].max(initial=0.1 / max(len(p), 1)), TREND_ALPHA))
