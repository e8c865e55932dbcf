"""Clusters of curves, by their component scores."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved
from runout.validation.clusters import silhouette

_WELL_APART = 0.7  # a silhouette that no single cloud reaches


@saved("curves.clusters")
@dataclass(frozen=True)
class CurveClusters:
    """A unit belongs to the nearest centre, with each score divided by its scale."""

    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray, scaled: bool) -> "CurveClusters":
        """Largest first. If ``scaled``, each score counts by its spread within the clusters."""
        largest_first = np.argsort(-np.bincount(labels), kind="stable")[: len(np.unique(labels))]
        members = [points[labels == label] for label in largest_first]
        within = np.vstack([own - own.mean(axis=0) for own in members])
        scales = np.maximum(within.std(axis=0), 1e-6 * points.std())
        centres = np.array([own.mean(axis=0) for own in members])
        return cls(centres, scales if scaled else np.ones(len(scales)))

    def assign(self, scores: np.ndarray) -> np.ndarray:
        """Cluster numbers from 1; NaN for a unit without scores."""
        points = scores[:, : len(self.scales)]
        distances = [(((points - c) / self.scales) ** 2).sum(axis=1) for c in self.centres]
        return np.where(np.isnan(points[:, 0]), np.nan, np.argmin(distances, axis=0) + 1)


def k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The tightest of several tries."""
    from scipy.cluster.vq import ClusterError, kmeans2

    tries = []
    for _ in range(10):
        with suppress(ClusterError):
            tries.append(kmeans2(points, count, 25, minit="++", missing="raise", seed=rng))
    if not tries:
        return np.zeros(len(points), np.int64)
    return min(tries, key=lambda found: ((points - found[0][found[1]]) ** 2).sum())[1]


def separated_clusters(points: np.ndarray, distinct: int, rng: np.random.Generator) -> np.ndarray:
    """The k-means whose silhouette leaves no doubt; if there is none, one cluster."""
    from scipy.spatial.distance import cdist

    best, labels = _WELL_APART, np.zeros(len(points), np.int64)
    distances = cdist(points, points)
    for count in range(2, min(len(points) // 6, distinct, 5) + 1):
        tried = k_means(points, count, rng)
        is_filled = np.bincount(tried, minlength=count).min() >= 4
        if is_filled and (width := silhouette(distances, tried)) > best:
            best, labels = width, tried
    return labels
