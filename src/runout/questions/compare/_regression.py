"""Contrasts of a linear model whose rows come in lots.

The estimate is that of a random effect per lot, by restricted maximum likelihood (REML). Its
standard error comes from how much whole lots disagree, with Bell and McCaffrey's correction and
degrees of freedom ("CR2"). So it allows unequal spreads and a difference that varies from lot to
lot. In balanced designs it gives the t test of the lots' means, paired where groups share lots.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from runout.validation.resemblance import group_means

_TINY = 1e-9


@dataclass(frozen=True)
class Contrasts:
    """An entry per contrast. The error is NaN where too few lots bear on it."""

    value: np.ndarray
    error: np.ndarray
    freedom: np.ndarray

    def reach(self, alpha: float) -> np.ndarray:
        """Half the width of intervals that miss with this chance."""
        return np.asarray(self.error * stdtrit(self.freedom, 1 - alpha / 2))


def orthonormal(design: np.ndarray, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis of the design, and the contrasts in it: NaN for one that it cannot separate."""
    basis, sizes, turn = np.linalg.svd(design, full_matrices=False)
    kept = sizes > _TINY * sizes[0]
    turned = contrasts @ turn[kept].T
    is_known = np.abs(turned @ turn[kept] - contrasts).max(axis=1) < 1e-6
    return basis[:, kept], np.where(is_known[:, None], turned / sizes[kept], np.nan)


def lot_variances(y: np.ndarray, design: np.ndarray, lots: np.ndarray) -> tuple[float, float]:
    """The variance between lots and that within them, by REML. Lots count from 0."""
    basis = orthonormal(design, design[:1])[0]
    left, sizes = y - basis @ (basis.T @ y), np.bincount(lots)
    freedom, total = max(len(y) - basis.shape[1], 1), float(left @ left)
    if len(sizes) in (1, len(y)) or total <= _TINY**2 * (y @ y):
        return 0.0, total / freedom
    both = np.c_[basis, left / np.sqrt(total)]
    means = group_means(both, lots)
    within = (both - means[lots]).T @ (both - means[lots])

    def fit(ratio: float) -> tuple[float, float]:
        products = within + means.T * (sizes / (1 + ratio * sizes)) @ means
        pivots = np.diag(np.linalg.cholesky(products + 1e-13 * np.eye(len(products)))) ** 2
        logs = np.log1p(ratio * sizes).sum() + np.log(pivots[:-1]).sum()
        return logs + freedom * np.log(pivots[-1]), pivots[-1] * total / freedom

    best = minimize_scalar(lambda log: fit(np.exp(log))[0], bounds=(-14, 12), method="bounded")
    ratio = float(np.exp(best.x)) if best.fun < fit(0)[0] - 1e-6 else 0.0
    noise = fit(ratio)[1]
    return ratio * noise, noise


def fit_contrasts(
    y: np.ndarray, design: np.ndarray, lots: np.ndarray, contrasts: np.ndarray
) -> Contrasts:
    """``contrasts`` has a row of weights on the columns of ``design`` for each estimate."""
    between, within = lot_variances(y, design, lots)
    both, sizes = np.c_[design, y], np.bincount(lots)
    if between:  # taking off this share of each lot's mean makes its rows independent
        share = 1 - 1 / np.sqrt(1 + sizes * between / within)
        both = both - (share[:, None] * group_means(both, lots))[lots]
    basis, weights = orthonormal(both[:, :-1], contrasts)
    fitted = basis.T @ both[:, -1]
    left = both[:, -1] - basis @ fitted
    axes, leverage, errors, owner = _directions(basis, left, lots)
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    is_whole = leverage > 1 - 1e-7  # the fit passes through the lot, whose luck is then unknown
    stretch = np.where(is_whole, 0, 1 / np.sqrt(np.maximum(1 - leverage, _TINY)))
    found = np.full((2, len(weights)), np.nan)
    for place, weight in enumerate(weights):
        pull = axes @ weight
        if not pull[is_whole] @ pull[is_whole] < 0.01 * (weight @ weight):
            continue
        pull = pull * stretch
        own, scores = (np.add.reduceat(pull * each, starts) for each in (pull, errors))
        shared = np.add.reduceat(axes * pull[:, None], starts)
        lengths = (shared**2).sum(axis=1)
        squares = own @ own - 2 * own @ lengths + ((shared.T @ shared) ** 2).sum()
        found[:, place] = np.sqrt(scores @ scores), (own - lengths).sum() ** 2 / squares
    return Contrasts(weights @ fitted, *found)


def _directions(basis: np.ndarray, left: np.ndarray, lots: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each lot's rows, turned to be orthogonal: design, leverage, residual and lot of each."""
    sizes = np.bincount(lots)
    order = np.lexsort((lots, sizes[lots]))
    parts = []
    for size in np.unique(sizes):
        rows = order[sizes[lots[order]] == size].reshape(-1, size)
        axes, errors = basis[rows], left[rows]
        if size > 1:
            turn, lengths, axes = np.linalg.svd(axes, full_matrices=False)
            axes, errors = axes * lengths[..., None], np.einsum("lrk,lr->lk", turn, errors)
        owner = lots[rows[:, 0]].repeat(errors.shape[1])
        parts.append((axes.reshape(len(owner), -1), errors.ravel(), owner))
    axes, errors, owner = map(np.concatenate, zip(*parts, strict=True))
    return axes, (axes**2).sum(axis=1), errors, owner
