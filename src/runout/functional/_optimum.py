"""The factor settings whose predicted curves come closest to a target or stay within limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.doe import Design, random_search, settings_at

_FIRST_GUESSES = 4096
_MOST_POINTS = 400


@dataclass(frozen=True)
class CurveGoal:
    """The target and limits for one sensor's curve, ``terms @ shapes``. NaN leaves a point free."""

    shapes: np.ndarray  # terms x points
    scale: float  # how much the sensor varies, which weighs it against the others
    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def best_settings(design: Design, wishes: Sequence[CurveGoal], seed: int = 0) -> np.ndarray:
    """The best factor settings within the ranges that were tried.

    With limits, it maximises the number of points inside them; ties go to the curve closest to the
    target, or else farthest from the limits. Without limits, it minimises the squared distance from
    the target.
    """
    from scipy.optimize import minimize

    stacked = np.hstack([_thinned(wish) for wish in wishes])
    (target, lower, upper), shapes = stacked[:3], stacked[3:]
    aimed, limited = ~np.isnan(target), ~np.isnan(lower) | ~np.isnan(upper)
    counts = np.array([len(factor.levels) for factor in design.factors])

    def beyond(curves: np.ndarray) -> np.ndarray:
        """How far each point is outside its limits; inside, it is negative."""
        return np.fmax(lower[limited] - curves[:, limited], curves[:, limited] - upper[limited])

    def distance(points: np.ndarray) -> np.ndarray:
        curves = design.matrix(settings_at(design.factors, points)) @ shapes
        if aimed.any():
            return ((curves[:, aimed] - target[aimed]) ** 2).mean(axis=1)
        return (np.maximum(beyond(curves), 0) ** 2).mean(axis=1)

    def time_outside(points: np.ndarray) -> np.ndarray:
        excess = beyond(design.matrix(settings_at(design.factors, points)) @ shapes)
        tie_break = distance(points) if aimed.any() else excess.max(axis=1)
        return (excess > 0).sum(axis=1) + np.arctan(tie_break) / np.pi

    rng = np.random.default_rng(seed)
    guesses = np.clip(rng.uniform(-0.1, 1.1, (_FIRST_GUESSES, len(counts))), 0, 1)
    found = random_search(distance, guesses, counts > 0, rng)
    # A random search is slow along a narrow valley, and the distance is smooth.
    bounds = [(at, at) if count else (0, 1) for at, count in zip(found[0], counts, strict=True)]
    precise = {"ftol": 1e-15, "gtol": 1e-10}
    best = minimize(lambda at: distance(at[None])[0], found[0], bounds=bounds, options=precise).x
    if limited.any():
        best = random_search(time_outside, np.vstack([best, found, guesses]), counts > 0, rng)[0]
    return settings_at(design.factors, best[None])[0]


def _thinned(wish: CurveGoal) -> np.ndarray:
    """Target, limits and shapes as scaled rows, at a bounded number of constrained points."""
    rows = np.vstack([wish.target, wish.lower, wish.upper, wish.shapes]) / wish.scale
    asked = np.flatnonzero(~np.isnan(rows[:3]).all(axis=0))
    return rows[:, asked[:: len(asked) // _MOST_POINTS + 1]]
