"""95% intervals by resampling whole clusters: groups, stretches of time, or single rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtr, stdtrit

from runout.data.parallel import slices
from runout.validation.metrics import Scorecard, values_of
from runout.validation.resemblance import FEWEST_STRETCHES, correlation_length

_TIME_BLOCKS = 40
_FEW_CLUSTERS = 8
_WEIGHTS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def with_exact_interval(share: Estimate, hits: int, count: int) -> Estimate:
    """Widen to the exact interval, since resampling claims certainty where all or none are hits."""
    low = betaincinv(hits, count - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1.0
    return Estimate(share.value, float(np.fmin(share.low, low)), float(np.fmax(share.high, high)))


def with_poisson_interval(rate: Estimate, events: float, exposure: float) -> Estimate:
    """Likewise for a rate: to have seen no event does not show that there will be none."""
    low = gammaincinv(events, 0.025) / exposure if events else 0.0
    high = gammaincinv(events + 1, 0.975) / exposure
    return Estimate(rate.value, float(np.fmin(rate.low, low)), float(np.fmax(rate.high, high)))


def clusters_of(
    groups: np.ndarray, time: np.ndarray | None, errors: np.ndarray | None = None
) -> np.ndarray:
    """The groups; with a time, blocks of neighbouring groups, which err together.

    The blocks are at least twice as long as the rows' ``errors`` stay correlated, if enough remain.
    """
    if time is None:
        return groups
    _, group = np.unique(groups, return_inverse=True)
    start = np.full(group.max() + 1, np.inf)
    np.minimum.at(start, group, time)
    blocks = _TIME_BLOCKS
    if errors is not None:
        length = correlation_length(errors[np.argsort(time, kind="stable")])
        blocks = min(blocks, max(int(len(time) / (2 * length)), FEWEST_STRETCHES))
    return (start.argsort(kind="stable").argsort() * blocks // len(start))[group]


def _resamples(cluster: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    rng, size = np.random.default_rng(seed), cluster.max() + 1
    for part in slices(count, max(_WEIGHTS_AT_ONCE // len(cluster), 1)):
        rows = part.stop - part.start
        draws = rng.integers(0, size, (rows, size)) + size * np.arange(rows)[:, None]
        yield (
            np.bincount(draws.ravel(), minlength=rows * size).reshape(rows, size)[:, cluster] * 1.0
        )


def estimate(cards: Sequence[Scorecard], clusters: np.ndarray, seed: int) -> dict[str, Estimate]:
    """Each metric of the scorecards with its interval. Later cards override earlier ones."""

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values for card in cards for name, values in card(weights).items()}

    _, cluster = np.unique(clusters, return_inverse=True)
    if cluster.max() == 0:
        cluster = np.arange(len(cluster))
    size = cluster.max() + 1
    count = 1000 if len(cluster) <= 5000 else 200
    batches = [score(weights) for weights in _resamples(cluster, count, seed)]
    # Percentiles are too narrow for few clusters; this widens them as Student's t would.
    freedom = max(size - 1, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt(size / freedom)
    is_few, tail, estimates = size < min(_FEW_CLUSTERS, len(cluster)), ndtr(-reach), {}
    by_rows = estimate(cards, np.arange(len(cluster)), seed) if is_few else {}
    for name, value in values_of(score, len(cluster)).items():
        draws = np.concatenate([batch[name] for batch in batches])
        draws = draws[~np.isnan(draws)]
        low, high = np.quantile(draws, [tail, 1 - tail]) if len(draws) else (np.nan, np.nan)
        if is_few and len(draws):
            # Such percentiles are the worst and the best cluster alone, which one row can move far,
            # and which may agree by luck. So go no further than t, and as far as single rows do.
            low = np.fmin(max(low, value - reach * draws.std()), by_rows[name].low)
            high = np.fmax(min(high, value + reach * draws.std()), by_rows[name].high)
        estimates[name] = Estimate(
            float(value), float(np.minimum(low, value)), float(np.maximum(high, value))
        )
    return estimates


def mean_of_runs(runs: np.ndarray) -> Estimate:
    """The mean of independent runs, with its 95% interval."""
    mean, margin = float(runs.mean()), float(1.96 * runs.std(ddof=1) / np.sqrt(len(runs)))
    return Estimate(mean, mean - margin, mean + margin)
