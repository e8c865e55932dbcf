"""Alarm limits from held-out scores of normal rows, also for very small false-alarm rates."""

from dataclasses import dataclass

import numpy as np

_TRUSTED = 20  # independent scores above a quantile, for it to be read off directly
_WIDEST_TAIL = 0.2


@dataclass(frozen=True)
class ScoreDistribution:
    """The empirical distribution of scores, with an exponential upper tail."""

    scores: np.ndarray
    share: float  # of the scores that lie in the tail
    start: float
    scale: float

    @classmethod
    def of(cls, scores: np.ndarray, independent: float) -> "ScoreDistribution":
        """Fit the tail. ``independent`` is the effective number of independent scores."""
        share = min(_TRUSTED / independent, _WIDEST_TAIL)
        start = float(np.quantile(scores, 1 - share))
        excess = scores[scores > start] - start
        if not len(excess):
            return cls(scores, share, start, 1e-9 * max(abs(start), 1.0))
        # Clipped, so that one outlier among the normal rows cannot raise the limit far.
        return cls(scores, share, start, float(np.minimum(excess, 10 * np.median(excess)).mean()))

    def limit(self, rate: float) -> float:
        """The score that this share of normal rows exceeds."""
        if rate >= self.share:
            return float(np.quantile(self.scores, 1 - rate))
        return self.start + self.scale * float(np.log(self.share / rate))
