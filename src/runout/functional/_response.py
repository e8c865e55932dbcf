"""A curve as a function of an experiment's factors, and how much each factor matters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.doe import Design, ResponseSurface, fit_response_surface
from runout.functional._decomposition import CurveDecomposition
from runout.functional._measures import root_mean_square

_BAND_CELLS = 15_000  # of covariances, per sensor of the profiler
_STRETCHES, _WANDERS = 30, 0.5  # residuals wander if the means of stretches persist this much


@dataclass(frozen=True)
class CurveResponse:
    """One sensor's curve as terms @ shapes, with the 95% band of a new run."""

    surface: ResponseSurface
    shapes: np.ndarray
    # With terms t, the band's half-width is sqrt(floor + sum over k of t'C[k]t * weights[k]).
    floor: np.ndarray
    covariances: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, fit: CurveDecomposition, terms: np.ndarray, curves: np.ndarray) -> "CurveResponse":
        from scipy.special import stdtrit

        scores, functions = fit.scores(curves), fit.components.functions
        surface = fit_response_surface(terms, scores)
        shapes = surface.coefficients @ functions
        shapes[0] += fit.components.mean
        runs, size = terms.shape
        if fit.grid.sparse:  # expected scores are shrunk, so the readings show the scatter better
            floor = np.full(fit.grid.size, np.nanmean((curves - terms @ shapes) ** 2))
        else:
            left = root_mean_square((curves - fit.components.reconstruct(scores)).T) ** 2
            left = np.where(np.isnan(left), np.nanmean(left), left)
            floor = surface.scatter @ functions**2 + left * runs / max(runs - 1 - len(functions), 1)
        # The doubt about minor scores is averaged over the runs, to keep the report small.
        parts = max(_BAND_CELLS // size**2, 1)
        averaged = np.einsum("kij,ij->k", surface.covariances[parts:], terms.T @ terms / runs)
        floor += averaged @ functions[parts:] ** 2
        reach = stdtrit(surface.freedom, 0.975) ** 2
        weights = reach * functions[:parts] ** 2
        return cls(surface, shapes, reach * floor, surface.covariances[:parts], weights)

    def half_width(self, terms: np.ndarray) -> np.ndarray:
        doubt = ((terms @ self.covariances) * terms).sum(axis=2).T
        return np.sqrt(self.floor + doubt @ self.weights)


def factor_importances(
    design: Design,
    settings: np.ndarray,
    responses: Sequence[CurveResponse],
    scales: Sequence[float],
) -> np.ndarray:
    """Half the mean squared change of the curves when one factor takes another run's setting.

    Each response counts in units of its own scale.
    """
    rng = np.random.default_rng(0)
    gram = sum(
        response.shapes @ response.shapes.T / response.shapes.shape[1] / scale**2
        for response, scale in zip(responses, scales, strict=True)
    )
    before = np.repeat(settings, 2000 // len(settings) + 1, axis=0)
    shares = []
    for factor in range(len(design.factors)):
        after = before.copy()
        after[:, factor] = rng.permutation(after[:, factor])
        change = design.matrix(after) - design.matrix(before)
        shares.append(((change @ gram) * change).sum(axis=1).mean() / 2 / len(responses))
    return np.clip(shares, 0, 1)


def _persistence(centred: np.ndarray) -> float:
    """The correlation of each row with the next by von Neumann's ratio, and at least zero."""
    steps, spread = (np.diff(centred, axis=0) ** 2).sum(), (centred**2).sum()
    found = 1 - steps / (2 * spread) if spread else 0.0
    return float(np.clip(found * (1 + 4 / len(centred)), 0, 0.99))  # few rows understate it


def explained_share(design: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The adjusted share of the scores' variance that a design explains, and its p-value.

    Two things that wander line up by chance. So where the design leaves a slow drift, the test is
    of the steps from row to row.
    """
    if len(scores) < 4:
        return 0.0, 1.0
    share, chance, left = _f_test(design, scores)
    stretches = np.array_split(left, min(_STRETCHES, len(left)))
    means = np.array([each.mean(axis=0) for each in stretches])
    if _persistence(means - means.mean(axis=0)) > _WANDERS:
        steps = np.c_[np.ones(len(design) - 1), np.diff(design, axis=0)]
        _, chance, _ = _f_test(steps, np.diff(scores, axis=0))
    return share, chance


def _f_test(design: np.ndarray, scores: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The adjusted share, its p-value and the residuals.

    Rows count as fewer where both the design and what it leaves drift along them (Bartlett).
    """
    from scipy.special import fdtrc

    centred = scores - scores.mean(axis=0)
    solution, _, rank, _ = np.linalg.lstsq(design, centred)
    scatter = centred.T @ centred
    used, left = rank - 1, len(scores) - rank
    if min(used, left) < 1 or not scatter.any():
        return 0.0, 1.0, centred
    fitted = design @ solution
    unexplained = max(((centred - fitted) ** 2).sum() / scatter.trace(), 1e-15)
    # Scores of unequal variance count as fewer scores of equal variance.
    effective = scatter.trace() ** 2 / (scatter**2).sum()
    ratio = max(1 - unexplained, 0) / used / (unexplained / left)
    alike = _persistence(fitted) * _persistence(centred - fitted)
    worth = (1 - alike) / (1 + alike)
    chance = fdtrc(used * effective, left * effective * worth, ratio * worth)
    return max(float(1 - unexplained * (used + left) / left), 0.0), float(chance), centred - fitted
