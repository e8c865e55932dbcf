"""The quantiles of readings that are far from a bell curve, for the method of ISO 22514-2.

The sample's quantiles are plotted against those of many skewed or long-tailed laws. The law with
the straightest plot extends them beyond the data, to 0.135% and 99.865% and further.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import special

# Quantiles are held at these normal scores: 3 stands for 99.865%.
SCORES = np.arange(-60, 61) / 10
_FEWEST_READINGS, _FEWEST_LEVELS = 30, 8
_SIGNIFICANCE = 0.01
_MOST_TESTED = 5000
_FAR = 1.2  # times further or nearer than a bell curve, a tail reaches
_RESAMPLES = 400


@cache
def _laws() -> np.ndarray:
    """Laws x scores: lognormal, gamma, Weibull, folded normal, their mirror images, t and beta."""
    below, above = special.ndtr(SCORES), special.ndtr(-SCORES)
    steps = np.linspace(0, 1, 25)[:, None]
    skewed = np.vstack(
        [
            np.exp(0.05 * 30**steps * SCORES),
            special.gammainccinv(0.5 * 200**steps, above),
            (-special.log_ndtr(-SCORES)) ** (1 / (0.7 * 14**steps)),
            np.sqrt(special.chndtrix(below, 1, (2 * steps[::3]) ** 2)),
        ]
    )
    tails, flat = special.stdtrit(3 * 10**steps, below), special.betaincinv(*[8**steps] * 2, below)
    return np.vstack([skewed, -skewed[:, ::-1], tails, flat])


@dataclass(frozen=True)
class QuantileCurve:
    """The quantile at each of ``SCORES``, and the same for resamples of the readings."""

    quantiles: np.ndarray
    resampled: np.ndarray
    scores: np.ndarray  # the normal score of each reading

    @classmethod
    def of(cls, readings: np.ndarray) -> Self | None:
        """None where a bell curve serves: no test rejects it, or it is right about the tails."""
        from scipy.stats import shapiro

        (levels, counts), count = np.unique(readings, return_counts=True), len(readings)
        if count < _FEWEST_READINGS or len(levels) < _FEWEST_LEVELS:
            return None
        # A stray reading is no shape: the test leaves out one, and the plot two on each side.
        tested = np.delete(readings, np.abs(readings - np.median(readings)).argmax())
        tested = tested[:: count // _MOST_TESTED + 1]
        if not np.ptp(tested) or shapiro(tested).pvalue > _SIGNIFICANCE:
            return None
        seen = np.abs(SCORES) <= min(3, -special.ndtri(2.5 / count))
        # Equal readings share their middle place, which smooths the steps of a coarse gauge.
        scores = special.ndtri((counts.cumsum() - counts / 2) / count)
        points = np.interp(SCORES[seen], scores, levels)
        quantiles = _extended(points[None], seen)[0]
        reach = np.diff(np.interp([-3, 0, 3], SCORES, quantiles))
        ratios = reach / (3 * np.polyfit(SCORES[seen], points, 1)[0])
        if ratios.min() > 1 / _FAR and ratios.max() < _FAR:
            return None
        # The shares at which a resample has its points: order statistics of a uniform law.
        sizes = count * np.diff(special.ndtr(SCORES[seen]), prepend=0, append=1)
        drawn = np.random.default_rng(0).dirichlet(sizes, _RESAMPLES).cumsum(axis=1)[:, :-1]
        resampled = _extended(np.interp(special.ndtri(drawn), scores, levels), seen)
        return cls(quantiles, resampled, np.interp(readings, levels, scores))

    def share_outside(self, low: float, high: float) -> float:
        below, above = np.interp([low, high], self.quantiles, SCORES, -np.inf, np.inf)
        return float(special.ndtr(below) + special.ndtr(-above))


def indices(quantiles: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Pp, and Ppk of each side, from the quantiles at 0.135%, 50% and 99.865%."""
    bottom, middle, top = np.moveaxis(quantiles[..., np.isin(SCORES, (-3, 0, 3))], -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = (middle - low) / (middle - bottom), (high - middle) / (top - middle)
        return (high - low) / (top - bottom), np.array(sides)


def _extended(points: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each row of quantiles at the ``seen`` scores, those at all scores."""
    laws = _laws() - _laws()[:, seen].mean(axis=1, keepdims=True)
    laws /= np.linalg.norm(laws[:, seen], axis=1, keepdims=True)
    slopes = points @ laws[:, seen].T
    fitted = slopes.max(axis=1, keepdims=True) * laws[slopes.argmax(axis=1)]
    # Within the data the quantiles are the sample's own, and the law continues from their ends.
    nearest = np.clip(np.arange(len(SCORES)) - seen.argmax(), 0, seen.sum() - 1)
    return np.asarray(fitted + (points - fitted[:, seen])[:, nearest])
