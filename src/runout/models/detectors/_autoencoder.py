"""Reconstruction error of an autoencoder trained on normal sequences."""

from dataclasses import dataclass

import numpy as np

from runout.data.examples import sample_rows
from runout.data.tags import saved
from runout.models.detectors._covariance import QuadraticDistance
from runout.models.networks import Autoencoder

_ROWS_FOR_ERRORS = 1500


def _step_errors(retelling: Autoencoder, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reconstruction errors with a row per step, and whether each step is present."""
    errors = retelling.errors(x).reshape(-1, x.shape[2])
    return np.nan_to_num(errors), ~np.isnan(errors).all(axis=1)


@saved("detector.autoencoder")
@dataclass(frozen=True)
class AutoencoderDetector:
    """Takes rows x steps x inputs, centred and scaled. A step that is all NaN is absent."""

    retelling: Autoencoder
    distance: QuadraticDistance  # of one step's errors
    usual: float  # a normal step's squared distance

    @classmethod
    def learn(cls, x: np.ndarray, cell: str, seed: int) -> "AutoencoderDetector":
        retelling = Autoencoder.learn(x, cell, seed)
        some = sample_rows(np.arange(len(x)), _ROWS_FOR_ERRORS, seed)
        errors, happened = _step_errors(retelling, x[some])
        distance = QuadraticDistance.mahalanobis(errors[happened])
        usual = float(np.mean(distance.score(errors[happened]) ** 2))
        return cls(retelling, distance, usual + 1e-12)

    def score(self, x: np.ndarray) -> np.ndarray:
        """About 1 for a normal row. Absent steps count as normal."""
        errors, happened = _step_errors(self.retelling, x)
        squares = np.where(happened, self.distance.score(errors) ** 2 / self.usual, 1.0)
        return np.sqrt(squares.reshape(x.shape[:2]).mean(axis=1))

    def blame(self, x: np.ndarray) -> np.ndarray:
        """Rows x steps x inputs."""
        errors, happened = _step_errors(self.retelling, x)
        return (self.distance.blame(errors) * happened[:, None]).reshape(x.shape)
