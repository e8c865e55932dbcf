"""How many lives will end in each coming period, by simulating the running units many times.

Each unit is replaced by a new one when its life ends. Every simulation draws its own parameters,
since their error is shared by all units and does not average out over a fleet.
"""

import numpy as np
import polars as pl
from scipy.special import log_ndtr, ndtr

from runout.survival._histories import LEVELS
from runout.survival._lifetimes import LifeDistribution, Lifetimes, standard_quantile

_PERIODS = 10
_MOST_UNITS = 20_000  # larger fleets are sampled, which widens the intervals a little
_MOST_LIVES = 2_000_000
_MOST_RUNS = 1000
_MOST_GENERATIONS = 200


def planning_period(law: LifeDistribution, oldest: float, horizon: float | None) -> float:
    """A tenth of the horizon, or else of a typical life, as far as lives have been seen."""
    if horizon:
        return horizon / _PERIODS
    return float(f"{min(law.b_life(0.5), oldest or np.inf) / _PERIODS:.1g}")


def expected_replacements(
    law: LifeDistribution,
    running: Lifetimes,
    period: float,
    forecasts: np.ndarray | None = None,
    learned_from: int = 0,
) -> pl.DataFrame:
    """A row per period: its count and the total until its end, each with a 90% interval.

    ``forecasts`` has quantiles of the life left to each unit, or NaN to go by its age and ``law``.
    They were ``learned_from`` so many lives, which sets how much of their error is shared.
    """
    rng, size = np.random.default_rng(0), float(running.count.sum())
    sampled = int(np.clip(round(size), 1, _MOST_UNITS))
    units = np.searchsorted(running.count.cumsum(), (np.arange(sampled) + 0.5) * size / sampled)
    runs = min(_MOST_LIVES // sampled, _MOST_RUNS)
    centre = np.r_[law.coefficients, np.log(law.spread)]
    draws = rng.multivariate_normal(centre, law.covariance, runs, check_valid="ignore")
    run = np.repeat(np.arange(runs), sampled)
    location = (draws[:, :1] + draws[:, 1:-1] @ running.covariates[units].T).ravel()
    spread, age = np.exp(draws[:, -1].clip(-20, 5))[run], np.tile(running.age[units], runs)

    def lives(log_survival: np.ndarray | float) -> np.ndarray:
        left = log_survival - rng.exponential(size=len(run))
        return np.exp(location + spread * standard_quantile(law.family, left))

    counts = np.zeros(runs * _PERIODS)
    with np.errstate(divide="ignore", over="ignore"):
        z = (np.log(age) - location) / spread
        so_far = -np.exp(z.clip(max=50)) if law.family == "weibull" else log_ndtr(-z)
        ends = np.maximum(lives(so_far) - age, 0)
        if forecasts is not None:
            own = _drawn(forecasts[units], runs, 1 / (learned_from + 2), rng).ravel()
            ends = np.where(np.isnan(own), ends, own)
        for _ in range(_MOST_GENERATIONS):
            is_due = ends < _PERIODS * period
            ends, run, location, spread = (part[is_due] for part in (ends, run, location, spread))
            if not len(ends):
                break
            cells = run * _PERIODS + np.minimum(ends // period, _PERIODS - 1).astype(np.int64)
            counts += np.bincount(cells, minlength=len(counts))
            ends = ends + lives(0.0)
    return _table(counts.reshape(runs, _PERIODS) * size / sampled, period)


def _drawn(quantiles: np.ndarray, runs: int, shared: float, rng: np.random.Generator) -> np.ndarray:
    """Runs x units of lives from their quantiles, with a ``shared`` part of the variance."""
    z = np.sqrt(shared) * rng.standard_normal((runs, 1))
    z = z + np.sqrt(1 - shared) * rng.standard_normal((runs, len(quantiles)))
    nearest = np.searchsorted((LEVELS[1:] + LEVELS[:-1]) / 2, ndtr(z))
    return quantiles[np.arange(len(quantiles)), nearest]


def _table(counts: np.ndarray, period: float) -> pl.DataFrame:
    edges = period * np.arange(_PERIODS + 1)
    columns = {"from": edges[:-1], "to": edges[1:]}
    for prefix, own in (("", counts), ("total_", counts.cumsum(axis=1))):
        lower, upper = np.quantile(own, [0.05, 0.95], axis=0, method="inverted_cdf").round()
        parts = {"expected": own.mean(axis=0), "lower": lower, "upper": upper}
        columns |= {prefix + name: values for name, values in parts.items()}
    return pl.DataFrame(columns)
