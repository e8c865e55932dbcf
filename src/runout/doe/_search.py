"""Settings as points of the unit cube, in which they are searched for and spread out."""

from collections.abc import Callable, Sequence

import numpy as np

from runout.doe._design import DesignFactor


def _ranges(factors: Sequence[DesignFactor]) -> np.ndarray:
    return np.array([(f.low, f.high, len(f.levels)) for f in factors]).T


def settings_at(factors: Sequence[DesignFactor], points: np.ndarray) -> np.ndarray:
    """Each label takes an equal part of its axis."""
    low, high, counts = _ranges(factors)
    levels = np.minimum(np.floor(points * counts), counts - 1)
    return np.where(counts > 0, levels, low + points * (high - low))


def points_at(factors: Sequence[DesignFactor], settings: np.ndarray) -> np.ndarray:
    """The reverse of ``settings_at``. A setting beyond its range comes to the nearest end."""
    low, high, counts = _ranges(factors)
    numbers = (settings - low) / np.where(high > low, high - low, 1)
    return np.where(counts > 0, (settings + 0.5) / np.maximum(counts, 1), numbers).clip(0, 1)


def random_search(
    cost: Callable[[np.ndarray], np.ndarray],
    guesses: np.ndarray,
    is_label: np.ndarray,
    rng: np.random.Generator,
    *,
    starts: int = 8,
    width: int = 48,
    rounds: int = 45,
) -> np.ndarray:
    """Improve the best guesses by ever smaller random moves, ``width`` at a time; best first."""
    points = guesses[np.argsort(cost(guesses), kind="stable")[:starts]]
    for radius in np.geomspace(0.3, 1e-3, rounds):
        moves = rng.normal(0, radius, (len(points), width, len(is_label)))
        jumps = is_label & (rng.random(moves.shape) < 0.1)
        tries = np.where(jumps, rng.random(moves.shape), np.clip(points[:, None] + moves, 0, 1))
        tries[:, 0] = points
        costs = cost(tries.reshape(-1, len(is_label))).reshape(len(points), -1)
        points = tries[np.arange(len(points)), costs.argmin(axis=1)]
    return points[np.argsort(cost(points), kind="stable")]


def starting_design(factors: Sequence[DesignFactor], runs: int, seed: int) -> np.ndarray:
    """A Latin hypercube of low discrepancy, in random order."""
    from scipy.stats import qmc

    rng = np.random.default_rng(seed)
    cube = qmc.LatinHypercube(len(factors), scramble=False, optimization="random-cd", seed=rng)
    return settings_at(factors, rng.permutation(cube.random(runs)))
