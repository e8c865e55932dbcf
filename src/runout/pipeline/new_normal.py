"""A machine's new normal: by how much each of its sensors has moved from what the model learned.

A shift is a regression on a few terms, of which the first is 1. It is taken off the readings before
the model sees them, so the model stays as it is. It changes only after whole blocks of readings, so
that no score depends on its batch.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

JUDGEMENTS = TRUE_FAULT, FALSE_ALARM, NEW_NORMAL = "true fault", "false alarm", "new normal"
LEARNING = "learning the new normal"  # the note on a reading that is not judged yet
LEARNED_FROM = 1000  # readings, after which the shifts stand
_BLOCK = 20
_FEWEST = 39.5  # like readings: a block to find the shifts, and one for the filters to forget
_RIDGE = 0.3


@dataclass
class NewNormal:
    """The arrays begin with operating modes x sensors x terms."""

    weights: np.ndarray
    doubts: np.ndarray  # the covariance of the weights, for noise of variance 1
    grams: np.ndarray  # this and the next are the sums of least squares
    sums: np.ndarray
    seen: int = 0

    @classmethod
    def starting_from(cls, weights: np.ndarray) -> Self:
        """A mode that does not occur while it learns keeps these weights."""
        grams = np.zeros((*weights.shape, weights.shape[-1]))
        return cls(weights.copy(), _inverse(grams), grams, np.zeros(weights.shape))

    @classmethod
    def from_dict(cls, facts: dict[str, Any]) -> Self:
        arrays = {each.name: np.array(facts[each.name]) for each in fields(cls)[:-1]}
        return cls(**arrays, seen=facts["seen"])

    @property
    def is_learning(self) -> bool:
        return self.seen < LEARNED_FROM

    @property
    def room(self) -> int | None:
        """The most readings that the next batch may have."""
        return _BLOCK - self.seen % _BLOCK if self.is_learning else None

    def shifts(self, modes: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Rows x sensors. A row with a negative mode has none."""
        return np.einsum("rst,rt->rs", self.weights[modes.clip(0)], terms) * (modes >= 0)[:, None]

    def is_unjudged(self, modes: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """While it learns: the rows that are like too few of those so far."""
        if not self.is_learning:
            return np.zeros(len(modes), bool)
        leverage = np.einsum("rt,rstu,ru->rs", terms, self.doubts[modes.clip(0)], terms).min(axis=1)
        return (leverage > np.sqrt(terms.shape[1]) / _FEWEST) & (modes >= 0)

    def learn(self, modes: np.ndarray, terms: np.ndarray, deviations: np.ndarray) -> None:
        """Take in the next readings less their old normal, with NaN for what must not count."""
        if not self.is_learning:
            return
        terms = terms[:, None] * ~np.isnan(deviations)[..., None]
        np.add.at(self.grams, modes.clip(0), terms[..., None] * terms[..., None, :])
        np.add.at(self.sums, modes.clip(0), terms * np.nan_to_num(deviations)[..., None])
        self.seen += len(modes)
        if self.seen % _BLOCK == 0:
            self.doubts = _inverse(self.grams)
            weights = np.einsum("mstu,msu->mst", self.doubts, self.sums)
            self.weights = np.where(self.grams[..., :1, 0] > 0, weights, self.weights)


def _inverse(grams: np.ndarray) -> np.ndarray:
    return np.linalg.inv(grams + np.diag([1e-12, *[_RIDGE] * (grams.shape[-1] - 1)]))
