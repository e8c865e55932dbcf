"""Wafer maps: geometric features, tests of randomness, Zernike terms and similarity."""

from runout.data.maps import Maps, Sites
from runout.spatial._die_features import LINES, OVERALL, die_features
from runout.spatial._feature_matrix import MapFeature, MapFeatureMatrix
from runout.spatial._groups import GROUPS, describe_group, failure_groups, group_sums
from runout.spatial._kernels import SCATTERED
from runout.spatial._randomness import (
    ZONES,
    benjamini_hochberg,
    clustering_p_value,
    randomness_p_value,
    zone_counts,
)
from runout.spatial._raster import crop_to_dies, rasterise, rotate_onto, stack_maps
from runout.spatial._similarity import NEAREST, WaferNeighbours, cluster_maps
from runout.spatial._site_features import ZERNIKE, site_features, to_unit_disc, zernike_terms
from runout.spatial._surface import interpolate_surface, mean_surface

__all__ = [
    "GROUPS",
    "LINES",
    "NEAREST",
    "OVERALL",
    "SCATTERED",
    "ZERNIKE",
    "ZONES",
    "MapFeature",
    "MapFeatureMatrix",
    "Maps",
    "Sites",
    "WaferNeighbours",
    "benjamini_hochberg",
    "cluster_maps",
    "clustering_p_value",
    "crop_to_dies",
    "describe_group",
    "failure_groups",
    "group_sums",
    "interpolate_surface",
    "map_features",
    "mean_surface",
    "randomness_p_value",
    "rasterise",
    "rotate_onto",
    "stack_maps",
    "to_unit_disc",
    "zernike_terms",
    "zone_counts",
]


def map_features(maps: Maps | Sites) -> MapFeatureMatrix:
    """Features of wafer maps. Nothing is learned: a row depends only on its own map.

    Parameters
    ----------
    maps : Maps or Sites
        Grids of 0 (no die), 1 (pass) and 2 (fail), or measurements at sites.

    Returns
    -------
    MapFeatureMatrix
        ``x`` has a row per map and a column for each of ``features``. A name selects a column.

    Examples
    --------
    >>> map_features(Maps.of([np.array([[1, 2], [1, 1]])]))["failed share"].tolist()
    [0.25]
    """
    return die_features(maps) if isinstance(maps, Maps) else site_features(maps)
