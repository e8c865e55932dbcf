"""A weighted sum of kernels on training rows, explained by integrated gradients."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.models._members import Scaler

_PATH_POINTS = 12


@saved("models.kernel")
@dataclass(frozen=True)
class KernelMember:
    columns: NDArray[np.int64]
    scaler: Scaler
    centres: NDArray[np.floating]
    weights: NDArray[np.float64]  # centres x outputs
    intercept: NDArray[np.float64]
    gamma: float
    kernel: str = "rbf"  # or "poly" or "sigmoid"; a linear kernel is a polynomial of degree one
    degree: int = 3
    offset: float = 0.0

    def _along_path(
        self, z: np.ndarray, cross: np.ndarray, t: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernels at ``t * z``, and their slopes in the product of row and centre."""
        if self.kernel == "rbf":
            lengths = np.einsum("ij,ij->i", self.centres, self.centres, dtype=np.float64)
            squares = t * t * (z**2).sum(axis=1)[:, None] - 2 * t * cross + lengths
            values = np.exp(-self.gamma * squares)
            return values, 2 * self.gamma * values
        inner = self.gamma * t * cross + self.offset
        if self.kernel == "sigmoid":
            return np.tanh(inner), self.gamma * (1 - np.tanh(inner) ** 2)
        return inner**self.degree, self.gamma * self.degree * inner ** (self.degree - 1)

    def _scaled(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = self.scaler.apply(x[:, self.columns]).astype(np.float64)
        return z, z @ self.centres.T

    def output(self, x: np.ndarray) -> np.ndarray:
        return self.intercept + self._along_path(*self._scaled(x), 1.0)[0] @ self.weights

    @property
    def base(self) -> np.ndarray:
        nowhere = np.zeros((1, len(self.columns))), np.zeros((1, len(self.centres)))
        return self.intercept + self._along_path(*nowhere, 0.0)[0][0] @ self.weights

    def contributions(self, x: np.ndarray) -> np.ndarray:
        z, cross = self._scaled(x)
        towards, away = np.zeros((2, *cross.shape))
        for t, mass in path_quadrature(_PATH_POINTS):
            slopes = mass * self._along_path(z, cross, t)[1]
            towards += slopes
            away += t * slopes * (self.kernel == "rbf")  # an RBF also depends on the row's norm
        each = [
            z * ((towards * w) @ self.centres - z * (away @ w)[:, None]) for w in self.weights.T
        ]
        return made_to_add_up(np.stack(each, axis=2), self.output(x) - self.base)


@cache
def path_quadrature(count: int) -> list[tuple[float, float]]:
    """Gauss-Legendre points from 0 to 1, each with its weight."""
    nodes, masses = np.polynomial.legendre.leggauss(count)
    return list(zip((nodes + 1) / 2, masses / 2, strict=True))


def made_to_add_up(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Contributions with the quadrature's error distributed by magnitude, so the sum is exact."""
    size, left_over = np.abs(values), totals - values.sum(axis=1)
    return values + size * (left_over / np.maximum(size.sum(axis=1), 1e-300))[:, None]
