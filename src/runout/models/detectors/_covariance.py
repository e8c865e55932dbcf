"""Detectors, imputation and autoregression that are based on a covariance matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from runout.data.tags import saved

_EXPLAINED = 0.9  # of the variance, by the components that T2 watches
_FIRST_SHARE, _CORE_SHARE = 0.25, 0.7
_CONCENTRATIONS = 2
_RIDGE = 10.0  # the autoregression's penalty, as a number of rows


def _principal_axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, and the principal variances and directions, largest first; at most one per row."""
    centre = x.mean(axis=0)
    centred = (x - centre) / np.sqrt(max(len(x) - 1, 1))
    is_wide = x.shape[1] > len(x)
    variances, directions = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    variances, directions = np.maximum(variances[::-1], 0), directions[:, ::-1]
    if is_wide:
        directions = centred.T @ directions / np.sqrt(np.maximum(variances, 1e-9))
    return centre, variances, directions


def mcd_support(x: np.ndarray) -> np.ndarray:
    """A mask of the most tightly packed rows, by the concentration steps of Rousseeuw's MCD."""
    deviations = np.abs(x - np.median(x, axis=0))
    spread = np.maximum(np.quantile(deviations, _CORE_SHARE, axis=0), 0.1 * x.std(axis=0) + 1e-12)
    distances = ((deviations / spread) ** 2).sum(axis=1)
    # A core that starts small and grows is less likely to take in part of a crowd of outliers.
    smallest = min(max(_FIRST_SHARE, 10 * x.shape[1] / len(x)), _CORE_SHARE)
    for share in np.repeat(np.linspace(smallest, _CORE_SHARE, 3), _CONCENTRATIONS):
        core = distances <= np.quantile(distances, share)
        distances = QuadraticDistance.mahalanobis(x[core]).score(x)
    return core


@saved("detector.quadratic_distance")
@dataclass(frozen=True)
class QuadraticDistance:
    """The length of a centred row under the matrix diag(weights) - PP'.

    P has no more columns than there were rows, so thousands of features stay cheap.
    """

    centre: np.ndarray
    weights: np.ndarray | None  # without them, the matrix is PP'
    projection: np.ndarray

    @classmethod
    def mahalanobis(cls, x: np.ndarray) -> "QuadraticDistance":
        scale = np.maximum(x.std(axis=0), 1e-3)
        centre, variances, directions = _principal_axes(x / scale)
        directions = directions / scale[:, None]
        # The smallest variances come out too small where rows are few for the number of columns.
        floor = max(min(x.shape[1] / len(x), 1.0) ** 4 / 2, 1e-4)
        if x.shape[1] <= len(x):
            return cls(centre * scale, None, directions / np.sqrt(variances + floor))
        relief = np.sqrt(1 / floor - 1 / (variances + floor))
        return cls(centre * scale, 1 / (floor * scale**2), directions * relief)

    @classmethod
    def robust(cls, x: np.ndarray) -> "QuadraticDistance":
        """The Mahalanobis distance by reweighted MCD: fitted to the core and the rows near it."""
        squares = cls.mahalanobis(x[mcd_support(x)]).score(x) ** 2
        reach = np.median(squares) * chdtri(x.shape[1], 0.001) / chdtri(x.shape[1], 0.5)
        return cls.mahalanobis(x[squares <= max(reach, np.quantile(squares, _CORE_SHARE))])

    @classmethod
    def principal(cls, x: np.ndarray, *, inside: bool) -> "QuadraticDistance":
        """Hotelling's T2 inside the leading components, or else Q, the distance from them."""
        centre, variances, directions = _principal_axes(x)
        count = int(np.searchsorted(np.cumsum(variances), _EXPLAINED * variances.sum())) + 1
        count = min(count, x.shape[1] - 1, len(x) // 5)
        if not inside:
            return cls(centre, np.ones(x.shape[1]), directions[:, :count].copy())
        count = max(count, 1)
        return cls(centre, None, directions[:, :count] / np.sqrt(variances[:count] + 1e-12))

    def times(self, centred: np.ndarray) -> np.ndarray:
        """Rows times the matrix."""
        product = centred @ self.projection @ self.projection.T
        return product if self.weights is None else centred * self.weights - product

    def score(self, x: np.ndarray) -> np.ndarray:
        centred = x - self.centre
        projected = centred @ self.projection
        squares = np.einsum("ij,ij->i", projected, projected)
        if self.weights is not None:
            squares = np.maximum(centred**2 @ self.weights - squares, 0)
        return np.sqrt(squares)

    def blame(self, x: np.ndarray) -> np.ndarray:
        """How much the squared score would fall if that feature alone were corrected."""
        own = (self.projection**2).sum(axis=1)
        own = own if self.weights is None else self.weights - own
        return self.times(x - self.centre) ** 2 / np.maximum(own, 1e-12)


@saved("detector.largest_residual")
@dataclass(frozen=True)
class MaxResidualDetector:
    """The largest error in predicting one feature from all the others (Hawkins 1991).

    It detects a fault in one sensor that a sum over many sensors would hide.
    """

    distance: QuadraticDistance

    @classmethod
    def given_the_others(cls, x: np.ndarray) -> "MaxResidualDetector":
        return cls(QuadraticDistance.mahalanobis(x))

    def score(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(self.blame(x).max(axis=1))

    def blame(self, x: np.ndarray) -> np.ndarray:
        return self.distance.blame(x)


@saved("detector.imputer")
@dataclass(frozen=True)
class GaussianImputer:
    """Fills the missing values of a centred and scaled row with their conditional mean."""

    precision: np.ndarray

    @classmethod
    def learn(cls, x: np.ndarray) -> "GaussianImputer":
        rough = np.nan_to_num(x)
        for _ in range(2 if np.isnan(x).any() else 0):
            rough = cls.learn(rough).filled(x)
        return cls(QuadraticDistance.mahalanobis(rough).times(np.eye(x.shape[1])))

    def filled(self, x: np.ndarray) -> np.ndarray:
        missing = np.isnan(x)
        if not missing.any():
            return x
        result, counts = np.where(missing, 0.0, x), missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, len(alike) * count**2 // 2_000_000 + 1):
                gaps = np.nonzero(missing[rows])[1].reshape(len(rows), count)
                pull = np.take_along_axis(result[rows] @ self.precision, gaps, axis=1)
                among = self.precision[gaps[:, :, None], gaps[:, None]]
                result[rows[:, None], gaps] = -np.linalg.solve(among, pull[..., None])[..., 0]
        return result


@saved("detector.autoregression")
@dataclass(frozen=True)
class Autoregression:
    """Predicts every sensor from the latest rows of all sensors, by ridge regression."""

    coefficients: np.ndarray

    @classmethod
    def learn(cls, past: np.ndarray, present: np.ndarray) -> "Autoregression":
        gram = past.T @ past + _RIDGE * np.eye(past.shape[1])
        return cls(np.linalg.solve(gram, past.T @ present))

    def residuals(self, past: np.ndarray, present: np.ndarray) -> np.ndarray:
        return present - past @ self.coefficients
