"""Similarity of maps: nearest past wafers, novelty and clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.spatial._feature_matrix import MapFeatureMatrix
from runout.validation.clusters import silhouette

NEAREST = 3
_MOST_KEPT = 20_000
_MOST_PROBES = 2000
_FEWEST_FOR_A_LIMIT = 20
_USUAL_SHARE = 0.995
_MOST_CLUSTERS, _MOST_TO_CLUSTER, _FEWEST_TO_CLUSTER = 9, 1500, 6
_COMPONENTS = 10
_REAL_SEPARATION = 0.18  # mean silhouette


def _mean_and_scale(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and scale. A constant column gets an infinite scale."""
    known = ~np.isnan(x)
    count = np.maximum(known.sum(axis=0), 1)
    mean = np.nansum(x, axis=0, dtype=np.float64) / count
    deviation = np.sqrt(np.nansum((x - mean) ** 2, axis=0) / count)
    return mean, np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, np.inf)


@saved("spatial.wafer_library")
@dataclass(frozen=True)
class WaferNeighbours:
    """Past wafers as standardised features, with the distance within which new ones usually lie."""

    columns: NDArray[np.int64]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    points: NDArray[np.float16]
    names: NDArray[np.str_]
    limit: float

    @classmethod
    def learn(
        cls, measures: MapFeatureMatrix, rows: np.ndarray, names: np.ndarray, groups: np.ndarray
    ) -> "WaferNeighbours":
        """Store the wafers. The limit uses distances to other ``groups``, as a new lot has."""
        rows, columns = sample_rows(rows, _MOST_KEPT), measures.columns("shape", "field")
        x = measures.x[np.ix_(rows, columns)]
        mean, scale = _mean_and_scale(x)
        points = np.nan_to_num((x - mean) / scale).astype(np.float16)
        limit, groups = np.inf, groups[rows]
        if len(rows) >= _FEWEST_FOR_A_LIMIT:
            if np.unique(groups, return_counts=True)[1].max() > len(rows) / 2:
                groups = rows
            probes = sample_rows(np.arange(len(rows)), _MOST_PROBES)
            _, distances = _nearest(points[probes], points, groups[probes], groups)
            usual = np.quantile(distances.mean(axis=1), _USUAL_SHARE, method="higher")
            limit = max(float(usual), 1e-3)
        return cls(columns, mean, scale, points, np.array(names[rows].tolist(), np.str_), limit)

    def consult(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest wafers' indices in ``names``, and a novelty that is over 1 past the limit."""
        points = np.nan_to_num((x[:, self.columns] - self.mean) / self.scale).clip(-1e6, 1e6)
        places, distances = _nearest(points, self.points)
        return places, distances.mean(axis=1) / self.limit


def _nearest(
    points: np.ndarray,
    among: np.ndarray,
    own: np.ndarray | None = None,
    theirs: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest few of ``among``, outside each point's own group if there are groups."""
    among = among.astype(np.float32)
    halves, count = np.einsum("ij,ij->i", among, among) / 2, min(NEAREST, len(among))
    places, distances = np.zeros((len(points), count), np.int64), np.zeros((len(points), count))

    def search(part: slice) -> None:
        closeness = points[part].astype(np.float32) @ among.T
        closeness -= halves
        if own is not None:
            closeness[own[part, None] == theirs] = -np.inf
        for rank in range(count):
            places[part, rank] = best = closeness.argmax(axis=1)
            closeness[np.arange(len(best)), best] = -np.inf
        gaps = among[places[part]] - points[part, None].astype(np.float64)
        distances[part] = np.linalg.norm(gaps, axis=2)

    parallel_map(search, slices(len(points), 256))
    return places, distances


def cluster_maps(measures: MapFeatureMatrix, rows: np.ndarray) -> np.ndarray:
    """A cluster per row, largest first: Ward's method, cut where the silhouette is best."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import cdist

    if len(rows) < _FEWEST_TO_CLUSTER:
        return np.zeros(len(rows), np.int64)
    x = measures.x[np.ix_(rows, measures.columns("shape", "field"))]
    mean, scale = _mean_and_scale(x)
    z, drawn = np.nan_to_num((x - mean) / scale), sample_rows(np.arange(len(x)), _MOST_TO_CLUSTER)
    z = z @ np.linalg.svd(z[drawn], full_matrices=False)[2][:_COMPONENTS].T
    tree, apart = linkage(z[drawn], "ward"), cdist(z[drawn], z[drawn])
    sizes = range(2, min(_MOST_CLUSTERS, len(drawn) // 3) + 1)
    cuts = [fcluster(tree, count, "maxclust") - 1 for count in sizes]
    widths = np.array([silhouette(apart, cut) for cut in cuts])
    if widths.max() < _REAL_SEPARATION:
        return np.zeros(len(rows), np.int64)
    # Silhouettes favour few clusters, so a finer cut that is nearly as clear wins, and the
    # more readily the more wafers there are to fill it.
    nearly = np.interp(len(rows), (200, 1000), (0.95, 0.7))
    cut = cuts[np.flatnonzero(widths >= nearly * widths.max())[-1]]
    centres = np.array([z[drawn][cut == each].mean(axis=0) for each in np.unique(cut)])
    nearest = cdist(z, centres).argmin(axis=1)
    return np.argsort(-np.bincount(nearest), kind="stable").argsort()[nearest]
