"""The detector for columns that are already distances, where only high values are abnormal."""

from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved


@saved("detector.highest_column")
@dataclass(frozen=True)
class MaxDetector:
    """The highest column, in standard deviations over its mean."""

    def score(self, x: np.ndarray) -> np.ndarray:
        return x.max(axis=1)

    def blame(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 1e-6)
