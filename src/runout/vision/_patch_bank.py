"""A bank of patches from good images, and the distance of new patches to the nearest one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import sample_rows
from runout.data.parallel import slices
from runout.data.tags import saved

_CANDIDATES = 16_000
_SKETCH = 48  # dimensions in which representatives are chosen
_WORST_SHARE = 0.005
_PATCHES_AT_ONCE = 1024


def greedy_coreset(
    pictures: Sequence[np.ndarray], count: int, seed: int, *, at_random: bool = False
) -> np.ndarray:
    """A coreset of patches: each one chosen is the farthest from those chosen before it."""
    share = max(_CANDIDATES // len(pictures), 1)
    flat = (each.reshape(-1, each.shape[2]) for each in pictures)
    patches = np.vstack([sample_rows(each, share, seed + k) for k, each in enumerate(flat)])
    if at_random:
        return sample_rows(patches, count, seed)
    directions = np.random.default_rng(seed).normal(size=(patches.shape[1], _SKETCH))
    sketch = patches.astype(np.float32) @ directions.astype(np.float32)
    sketch -= sketch.mean(axis=0)
    halves, across = (sketch**2).sum(axis=1) / 2, np.ascontiguousarray(sketch.T)
    chosen, nearest = [int(halves.argmin())], np.full(len(sketch), np.inf, np.float32)
    for _ in range(min(count, len(patches)) - 1):
        np.minimum(nearest, halves + halves[chosen[-1]] - sketch[chosen[-1]] @ across, out=nearest)
        chosen.append(int(nearest.argmax()))
    return patches[chosen]


@saved("vision.patch_bank")
@dataclass(frozen=True)
class PatchBank:
    """Patches in parts from different images, so that an image can be scored without its own."""

    parts: tuple[np.ndarray, ...]

    @cached_property
    def _searchable(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        centre = self.parts[0].mean(axis=0, dtype=np.float32)
        centred = [part - centre for part in self.parts]
        return centre, [(part, (part**2).sum(axis=1) / 2) for part in centred]

    def distances(self, patches: np.ndarray, without: int = -1) -> NDArray[np.float32]:
        """Rows x columns: each patch's distance to the nearest one outside part ``without``."""
        centre, parts = self._searchable
        flat = patches.reshape(-1, patches.shape[2]) - centre
        best = np.full(len(flat), -np.inf, np.float32)
        for rows in slices(len(flat), _PATCHES_AT_ONCE):
            for known, halves in (part for k, part in enumerate(parts) if k != without):
                products = flat[rows] @ known.T
                products -= halves
                np.maximum(best[rows], products.max(axis=1), out=best[rows])
        return np.sqrt(np.maximum((flat**2).sum(axis=1) - 2 * best, 0)).reshape(patches.shape[:2])


def image_anomaly_score(distances: np.ndarray) -> float:
    """The mean of the largest few distances, which is less noisy than the maximum."""
    return float(
        np.sort(distances, axis=None)[-max(int(_WORST_SHARE * distances.size), 1) :].mean()
    )
