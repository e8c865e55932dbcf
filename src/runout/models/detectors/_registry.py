"""The detectors by name. All take complete rows that were centred and scaled."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from runout.models.detectors._covariance import MaxResidualDetector, QuadraticDistance
from runout.models.detectors._isolation import IsolationDetector
from runout.models.detectors._maximum import MaxDetector
from runout.models.detectors._neighbours import NeighbourDetector, OneClassSVMDetector


class Detector(Protocol):
    def score(self, x: np.ndarray) -> np.ndarray:
        """A distance per row: the higher, the more abnormal."""

    def blame(self, x: np.ndarray) -> np.ndarray:
        """Rows x features, never negative: each feature's contribution to the row's score."""


DETECTORS: dict[str, Callable[[np.ndarray, int], Detector]] = {
    "distance": lambda x, seed: QuadraticDistance.mahalanobis(x),
    "robust": lambda x, seed: QuadraticDistance.robust(x),
    "t2": lambda x, seed: QuadraticDistance.principal(x, inside=True),
    "q": lambda x, seed: QuadraticDistance.principal(x, inside=False),
    "single": lambda x, seed: MaxResidualDetector.given_the_others(x),
    "highest": lambda x, seed: MaxDetector(),
    "isolation": IsolationDetector.learn,
    "neighbours": NeighbourDetector.learn,
    "svm": OneClassSVMDetector.learn,
}
