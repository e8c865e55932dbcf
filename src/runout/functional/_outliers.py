"""An outlier score for curves, from their component scores and their residuals."""

from dataclasses import dataclass

import numpy as np

from runout.data.examples import sample_rows
from runout.data.tags import saved
from runout.functional._decomposition import CurveDecomposition
from runout.functional._measures import CurveMeasures

OUTLIER_THRESHOLD = 6.0
_MOST_CURVES = 20_000
_Q90 = 1.2816  # of the standard normal
_ORDINARY = 1.5  # standard deviations of a score


@saved("curves.outlier_scale")
@dataclass(frozen=True)
class OutlierScale:
    """Medians and spreads from quantiles, so that odd curves do not widen their own measure."""

    centres: np.ndarray  # of each reported score
    scales: np.ndarray
    whitening: np.ndarray  # undoes the correlation of the ordinary curves' scores
    usual: np.ndarray  # of the distance in scores, and of the residual
    spreads: np.ndarray

    @classmethod
    def learn(cls, measures: CurveMeasures, fit: CurveDecomposition) -> "OutlierScale":
        rows = sample_rows(np.flatnonzero(measures.scored), _MOST_CURVES)
        scores, residuals = measures.scores[rows, : fit.count], measures.figures["residual"][rows]
        centres = np.median(scores, axis=0)
        scales = np.quantile(np.abs(scores - centres), 0.8, axis=0) / _Q90
        scales = np.maximum(scales, 1e-3 * scores[:, 0].std() + 1e-300)
        standard = (scores - centres) / scales
        whitening = _whitening(standard)
        sizes = [np.linalg.norm(standard @ whitening, axis=1), residuals]
        usual, high = np.quantile(sizes, [0.5, 0.9], axis=1)
        # A residual far below the curves' standard deviation is never odd.
        least = [0.7, 0.05 * usual[1] + 5e-3 * fit.variation]
        return cls(centres, scales, whitening, usual, np.maximum((high - usual) / _Q90, least))

    def oddness(self, measures: CurveMeasures) -> np.ndarray:
        """The larger excess over the usual, in its standard deviations."""
        scores, residuals = measures.scores, measures.figures["residual"]
        standard = (scores[:, : len(self.scales)] - self.centres) / self.scales
        # What was expected rather than observed is no evidence.
        standard *= measures.covered[:, None]
        sizes = np.column_stack([np.linalg.norm(standard @ self.whitening, axis=1), residuals])
        return np.maximum(((sizes - self.usual) / self.spreads).max(axis=1), 0)

    def clipped(self, scores: np.ndarray) -> np.ndarray:
        """The nearest scores that an ordinary curve could have."""
        reach = _ORDINARY * self.scales
        return np.clip(scores[: len(reach)], self.centres - reach, self.centres + reach)


def _whitening(standard: np.ndarray) -> np.ndarray:
    """An odd curve bends the components towards itself, and the others' scores then correlate."""
    count, size = standard.shape
    whitening, shrinkage = np.eye(size), min(max(size / count, 0.02), 1.0)
    for _ in range(3):
        distances = np.linalg.norm(standard @ whitening, axis=1)
        kept = standard[distances <= np.quantile(distances, 0.95)]
        covariance = (1 - shrinkage) * kept.T @ kept / len(kept) + shrinkage * np.eye(size)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    return whitening
