"""Remaining life from the past lives with the most similar state."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.parallel import slices
from runout.data.tags import saved

_MOMENTS = 80
_MOST_LIVES = 300
_ROWS_AT_ONCE = 256


@saved("survival.similarity_library")
@dataclass(frozen=True)
class SimilarityModel:
    """Sampled states of failed lives. A state is the level of each signal at several spans."""

    columns: NDArray[np.int64]  # the features that make a state
    names: tuple[str, ...]
    states: NDArray[np.float64]  # lives x moments x state
    targets: NDArray[np.float64]  # lives x moments x outputs

    @classmethod
    def of(
        cls, x: np.ndarray, y: np.ndarray, owner: np.ndarray, columns: np.ndarray, names: list[str]
    ) -> "SimilarityModel":
        """From rows in order of life and age; ``owner`` holds places in ``names``."""
        lives, first, sizes = (
            part[:_MOST_LIVES] for part in np.unique(owner, return_index=True, return_counts=True)
        )
        # Moments crowd towards the end, where a little time makes the most difference.
        shares = 1 - np.linspace(1, 0, _MOMENTS) ** 1.5
        rows = first[:, None] + (shares * (sizes[:, None] - 1)).round().astype(np.int64)
        states = np.nan_to_num(x[:, columns].astype(np.float64))[rows]
        return cls(columns, tuple(names[life] for life in lives), states, y[rows])

    def nearest(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per row, nearest first: the lives, their targets where they match best, and weights."""
        count = int(np.clip(len(self.names) // 8, min(3, len(self.names)), 12))
        flat = self.states.reshape(-1, self.states.shape[2])
        sizes, found = (flat**2).sum(axis=1), []
        for part in slices(len(x), _ROWS_AT_ONCE):
            state = np.nan_to_num(x[part][:, self.columns].astype(np.float64))
            apart = (sizes - 2 * state @ flat.T).reshape(len(state), *self.states.shape[:2])
            moment, distance = apart.argmin(axis=2), apart.min(axis=2)
            lives = np.argsort(distance, axis=1, kind="stable")[:, :count]
            distance = np.take_along_axis(distance, lives, 1) + (state**2).sum(axis=1)[:, None]
            targets = self.targets[lives, np.take_along_axis(moment, lives, 1)]
            weights = 1 / (distance.clip(0) + 0.1)
            found.append((lives, targets, weights / weights.sum(axis=1, keepdims=True)))
        lives, targets, weights = map(np.concatenate, zip(*found, strict=True))
        return lives, targets, weights

    def output(self, x: np.ndarray) -> np.ndarray:
        _, targets, weights = self.nearest(x)
        return np.einsum("rk,rko->ro", weights, targets)

    @property
    def base(self) -> np.ndarray:
        return self.targets.mean(axis=(0, 1))

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """The output minus the base, split by each feature's squared distance from its mean."""
        far = (np.nan_to_num(x[:, self.columns]) - self.states.mean(axis=(0, 1))) ** 2 + 1e-300
        shares = far / far.sum(axis=1, keepdims=True)
        return shares[:, :, None] * (self.output(x) - self.base)[:, None]
