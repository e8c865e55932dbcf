"""Every sensor's ridge regressions from one Gram matrix, with and without each fold."""

import numpy as np
from scipy.special import stdtrit

from runout.monitoring.behaviour import Regressions

_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e3)  # of each term's variance
_NEARLY_BEST = 1.05  # times the least held-out squared error
_CURVE_PENALTY = 3.0
_MOST_SETTLING = 100
_FOR_AN_OFFSET = 1000  # rows


def _solve(
    gram: np.ndarray, ridge: np.ndarray, barred: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Terms x regressions. With H the inverse and B the barred terms, w = -H[:, B] / H[B, B]."""
    inverse, weights = np.linalg.inv(gram + np.diag(ridge)), np.zeros(barred.shape)
    count = barred.shape[1] // 2
    patterns: dict[bytes, list[int]] = {}
    for j in np.flatnonzero(wanted).tolist():
        patterns.setdefault(barred[:, j].tobytes(), []).append(j)
    for own in patterns.values():
        out = np.flatnonzero(barred[:, own[0]])
        targets = out[:, None] == np.array(own) % count
        weights[:, own] = -inverse[:, out] @ np.linalg.solve(inverse[out][:, out], targets * 1.0)
    return weights * ~barred


class RegressionFit:
    """The first terms are the columns to foretell. Each campaign has an offset of its own."""

    def __init__(
        self,
        terms: np.ndarray,
        campaigns: np.ndarray,
        names: list[str],
        folds: np.ndarray,
        barred: np.ndarray,
    ) -> None:
        self.terms, self._campaigns, self._folds, self._barred = terms, campaigns, folds, barred
        self._names = names
        self._count = count = barred.shape[1] // 2
        self._own = np.tile(np.eye(len(barred), count), 2)
        centred = terms.copy()
        for code in np.unique(campaigns):
            centred[campaigns == code] -= terms[campaigns == code].mean(axis=0)
        self._grams = {f: (own := centred[folds == f]).T @ own for f in np.unique(folds).tolist()}
        self._gram = np.sum(list(self._grams.values()), axis=0)
        self._ridge = np.maximum(self._gram.diagonal(), 1e-3 * len(terms))
        self._ridge[count:] *= _CURVE_PENALTY

    def best_penalties(self) -> np.ndarray:
        """Per regression, the largest that foretells the held-out folds nearly as well as any."""
        errors = np.zeros((len(_PENALTIES), 2 * self._count))
        for place, penalty in enumerate(_PENALTIES):
            for gram in self._grams.values():
                left = self._own - self._weights(
                    self._gram - gram, np.full(errors.shape[1], penalty)
                )
                errors[place] += np.sqrt(np.abs(np.sum(left * (gram @ left), axis=0)))
        is_good = errors**2 <= _NEARLY_BEST * errors.min(axis=0) ** 2
        return (is_good * np.array(_PENALTIES)[:, None]).max(axis=0)

    def _weights(self, gram: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        weights = np.zeros(self._barred.shape)
        for penalty in np.unique(penalties):
            weights += _solve(gram, penalty * self._ridge, self._barred, penalties == penalty)
        return weights

    def without(self, fold: int | None, penalties: np.ndarray) -> tuple[Regressions, np.ndarray]:
        """The regressions of the other folds, and their residuals in this one."""
        weights = self._weights(self._gram - self._grams.get(fold, 0), penalties)
        train, left = self._folds != fold, self._own - weights
        known, sizes = np.unique(self._campaigns[train], return_counts=True)
        # Medians, since a past fault may fill much of one machine's history.
        rows = np.flatnonzero(train)[np.argsort(self._campaigns[train], kind="stable")]
        each = (
            own[:: len(own) // _FOR_AN_OFFSET + 1] for own in np.split(rows, sizes.cumsum()[:-1])
        )
        offsets = np.array([np.median(self.terms[own] @ left, axis=0) for own in each])
        reach, settling = np.zeros(len(penalties)), 0
        if len(known) > 1:
            reach = offsets.std(axis=0, ddof=1) * min(stdtrit(len(known) - 1, 0.9995), 10.0)
            settling = int(np.clip(np.median(sizes) // 4, 5, _MOST_SETTLING))
        table = np.vstack([offsets, offsets.mean(axis=0)])
        fitted = Regressions(weights, tuple(self._names[k] for k in known), table, reach, settling)
        held, residuals = self._campaigns[~train], self.terms[~train] @ left
        for code in np.unique(held):
            own = held == code
            residuals[own] -= (
                offsets[known == code] if code in known else residuals[own].mean(axis=0)
            )
        return fitted, residuals
