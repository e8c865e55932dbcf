"""A fitted Gaussian process: its mean, its uncertainty and its reasons, from arrays alone.

Each input is first stretched by a rising broken line, so that the response may change faster in
one part of its range than in another. The covariance is a sum of two Matérn kernels, a smooth one
(5/2) and a rough one (3/2), each with its own length scale per input.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runout.data.parallel import slices
from runout.data.tags import saved
from runout.models._kernel import made_to_add_up, path_quadrature
from runout.models._members import Scaler

_PATH_POINTS = 4
_CELLS_PER_BLOCK = 2**15  # so that a block of kernels stays in the processor's cache


def pieces(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Rows x inputs x pieces: how far a value has come along each. The end pieces never end."""
    low, high = knots[:, :-1].copy(), knots[:, 1:].copy()
    low[:, 0], high[:, -1] = -np.inf, np.inf
    return x[:, :, None].clip(low, high) - knots[:, :-1]


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = (-2 * a) @ b.T
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return squares


def matern(squares: np.ndarray, is_rough: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel at these squared distances, and -2 times its slope in them."""
    distances = np.sqrt(np.abs(squares))
    decay = np.exp(-distances)
    values = (distances + 1) * decay
    return (values, decay) if is_rough else (values + squares * decay / 3, values / 3)


@saved("models.gaussian_process")
@dataclass(frozen=True)
class GaussianProcess:
    """Fitted by ``fit_gaussian_process``. Inputs are rows x inputs, without missing values."""

    knots: NDArray[np.float64]  # inputs x (pieces + 1)
    slopes: NDArray[np.float64]  # inputs x pieces
    middle: NDArray[np.float64]  # of the stretched inputs
    rates: NDArray[np.float64]  # kernels x inputs: one over the length scales
    variances: NDArray[np.float64]  # per kernel, in the outcome's unit squared
    noise: float  # the variance of a repeated measurement
    centres: NDArray[np.float64]  # the training rows, stretched
    weights: NDArray[np.float64]  # centres, or centres x outputs
    level: NDArray[np.float64]

    def mean(self, x: np.ndarray) -> np.ndarray:
        """The expected outcome of each row."""
        return self.mean_at(self.stretched(x))

    def deviation(self, x: np.ndarray) -> np.ndarray:
        """The standard deviation of ``mean``. One new measurement also varies by ``noise``."""
        explained = (self.covariance(self.stretched(x)) @ self.whitener.T) ** 2
        return np.sqrt(np.maximum(self.variances.sum() - explained.sum(axis=1), 0))

    def stretched(self, x: np.ndarray) -> np.ndarray:
        return np.einsum("rip,ip->ri", pieces(x, self.knots), self.slopes) - self.middle

    def blocks(self, rows: int) -> list[slice]:
        return slices(rows, max(_CELLS_PER_BLOCK // len(self.centres), 16))

    def covariance(self, points: np.ndarray) -> np.ndarray:
        """Between stretched rows and the centres."""
        total = np.zeros((len(points), len(self.centres)))
        for kernel, (rates, variance) in enumerate(zip(self.rates, self.variances, strict=True)):
            centres = self.centres * rates
            for part in self.blocks(len(points)):
                squares = squared_distances(points[part] * rates, centres)
                total[part] += variance * matern(squares, kernel)[0]
        return total

    def mean_at(self, points: np.ndarray) -> np.ndarray:
        return self.level + self.covariance(points) @ self.weights

    def factor(self) -> np.ndarray:
        """The lower Cholesky factor of the training outcomes' covariance."""
        covariance = self.covariance(self.centres)
        covariance.flat[:: len(covariance) + 1] += self.noise
        return np.linalg.cholesky(covariance)

    @cached_property
    def whitener(self) -> np.ndarray:
        return np.linalg.inv(self.factor())


@saved("models.gaussian_process_member")
@dataclass(frozen=True)
class GaussianProcessMember:
    """Explained by integrated gradients, along the line from the middle of the stretched inputs."""

    columns: NDArray[np.int64]
    scaler: Scaler
    process: GaussianProcess

    def _points(self, x: np.ndarray) -> np.ndarray:
        return self.process.stretched(self.scaler.apply(x[:, self.columns]))

    def output(self, x: np.ndarray) -> np.ndarray:
        return self.process.mean_at(self._points(x))

    @property
    def base(self) -> np.ndarray:
        return self.process.mean_at(np.zeros((1, len(self.columns))))[0]

    def contributions(self, x: np.ndarray) -> np.ndarray:
        process, points = self.process, self._points(x)
        values = np.zeros((*points.shape, len(process.level)))
        for kernel, rates in enumerate(process.rates):
            centres, weights = process.centres * rates, process.variances[kernel] * process.weights
            lengths = (centres**2).sum(axis=1)
            for part in process.blocks(len(points)):
                z = points[part] * rates
                cross, own = z @ centres.T, (z**2).sum(axis=1)[:, None]
                towards, away = np.zeros((2, *cross.shape))
                for t, mass in path_quadrature(_PATH_POINTS):
                    slopes = mass * matern(t * t * own - 2 * t * cross + lengths, kernel)[1]
                    towards += slopes
                    away += t * slopes
                for k, w in enumerate(weights.T):
                    values[part, :, k] += z * ((towards * w) @ centres - z * (away @ w)[:, None])
        return made_to_add_up(values, process.mean_at(points) - self.base)
