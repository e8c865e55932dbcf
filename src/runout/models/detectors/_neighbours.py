"""Detectors that compare a row with stored normal rows, and so assume no distribution."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runout.data.examples import sample_rows
from runout.data.parallel import slices
from runout.data.tags import saved

_MOST_STORED = 2000
_NEIGHBOURS = 5
_ROWS_PER_BLOCK = 512
_OUTSIDE_SHARE = 0.1


def _squared_distances(x: np.ndarray, stored: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    lengths = (stored**2).sum(axis=1)
    for part in slices(len(x), _ROWS_PER_BLOCK):
        squares = (-2 * x[part]) @ stored.T
        squares += lengths
        squares += (x[part] ** 2).sum(axis=1, keepdims=True)
        yield part, squares


@saved("detector.nearest_neighbours")
@dataclass(frozen=True)
class NeighbourDetector:
    """The root mean square distance to the nearest normal rows."""

    stored: np.ndarray

    @classmethod
    def learn(cls, x: np.ndarray, seed: int) -> "NeighbourDetector":
        return cls(sample_rows(x, _MOST_STORED, seed))

    def score(self, x: np.ndarray) -> np.ndarray:
        count, means = min(_NEIGHBOURS, len(self.stored)), np.empty(len(x))
        for part, squares in _squared_distances(x, self.stored):
            squares.partition(count - 1, axis=1)
            means[part] = squares[:, :count].mean(axis=1)
        return np.sqrt(np.maximum(means, 0))

    def blame(self, x: np.ndarray) -> np.ndarray:
        count, shares = min(_NEIGHBOURS, len(self.stored)), np.empty(x.shape)
        for part, squares in _squared_distances(x, self.stored):
            nearest = self.stored[squares.argpartition(count - 1, axis=1)[:, :count]]
            shares[part] = ((x[part, None] - nearest) ** 2).mean(axis=1)
        return shares


@saved("detector.one_class_svm")
@dataclass(frozen=True)
class OneClassSVMDetector:
    """The one-class SVM. Its kernel sum is turned into a distance, which never saturates."""

    vectors: np.ndarray
    weights: np.ndarray  # add up to one
    gamma: float

    @classmethod
    def learn(cls, x: np.ndarray, seed: int) -> "OneClassSVMDetector":
        from sklearn.svm import OneClassSVM

        gamma = 1 / max(float(x.var(axis=0).sum()), 1e-12)
        svm = OneClassSVM(gamma=gamma, nu=_OUTSIDE_SHARE).fit(sample_rows(x, _MOST_STORED, seed))
        return cls(svm.support_vectors_, svm.dual_coef_[0] / svm.dual_coef_.sum(), gamma)

    def _kernels(self, x: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """The weighted kernels relative to the nearest vector's, and the square of its distance."""
        for part, squares in _squared_distances(x, self.vectors):
            least = squares.min(axis=1)
            yield part, self.weights * np.exp(self.gamma * (least[:, None] - squares)), least

    def score(self, x: np.ndarray) -> np.ndarray:
        squares = np.empty(len(x))
        for part, kernels, least in self._kernels(x):
            squares[part] = least - np.log(kernels.sum(axis=1)) / self.gamma
        return np.sqrt(np.maximum(squares, 0))

    def blame(self, x: np.ndarray) -> np.ndarray:
        shares = np.empty(x.shape)
        for part, kernels, _ in self._kernels(x):
            pulled_to = kernels @ self.vectors / kernels.sum(axis=1, keepdims=True)
            shares[part] = (x[part] - pulled_to) ** 2
        return shares
