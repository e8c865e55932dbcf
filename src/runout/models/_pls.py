"""Partial least squares on a spectrum, with what tells whether a new one is like those learned."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.models._members import LinearMember


@saved("models.pls_components")
@dataclass(frozen=True)
class PlsComponents:
    """Of scaled features, of which the first ``points`` are the spectrum."""

    points: int
    centre: NDArray[np.float64]
    rotations: NDArray[np.float64]  # features x components
    loadings: NDArray[np.float64]
    deviations: NDArray[np.float64]  # of the scores
    vip: NDArray[np.float64]  # variable importance in projection; its squares average one

    def scores(self, z: np.ndarray) -> np.ndarray:
        return (z - self.centre) @ self.rotations

    def distances(self, z: np.ndarray) -> np.ndarray:
        """Rows x 2: the RMS of what the components leave of a spectrum, and Hotelling's T."""
        scores = self.scores(z)
        left = (z - self.centre - scores @ self.loadings.T)[:, : self.points]
        inside = np.linalg.norm(scores / self.deviations, axis=1)
        return np.column_stack([np.sqrt((left**2).mean(axis=1)), inside])


@saved("models.spectrum")
@dataclass(frozen=True, kw_only=True)
class SpectrumMember(LinearMember):
    components: PlsComponents
    limits: NDArray[np.float64]  # of the two distances

    def scores(self, x: np.ndarray) -> np.ndarray:
        return self.components.scores(self._terms(x)[0])

    def distances(self, x: np.ndarray) -> np.ndarray:
        """As shares of their limits: a spectrum is far from the model where either is over 1."""
        return self.components.distances(self._terms(x)[0]) / self.limits
