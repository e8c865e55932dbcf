"""The isolation forest as a detector."""

from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved
from runout.trees import Forest, isolation_forest, isolation_scores, tree_shap

_TREES, _SAMPLES, _DEPTH = 100, 256, 8


@saved("detector.isolation_forest")
@dataclass(frozen=True)
class IsolationDetector:
    forest: Forest

    @classmethod
    def learn(cls, x: np.ndarray, seed: int) -> "IsolationDetector":
        return cls(isolation_forest(x, _TREES, min(_SAMPLES, len(x)), _DEPTH, seed))

    def score(self, x: np.ndarray) -> np.ndarray:
        return isolation_scores(self.forest, self.forest.predict(x)[:, 0])

    def blame(self, x: np.ndarray) -> np.ndarray:
        """By how many splits each feature shortens the path."""
        return np.maximum(-tree_shap(self.forest, x)[..., 0], 0)
