"""Interpolation of a measured map between its sites, for contour plots."""

import numpy as np

from runout.spatial._counts import disc_coordinates
from runout.spatial._site_features import to_unit_disc

_MOST_SITES_FOR_A_SPLINE = 400


def interpolate_surface(positions: np.ndarray, values: np.ndarray, side: int = 150) -> np.ndarray:
    """Side x side values over the disc, NaN outside: a spline, or for dense maps local means."""
    from scipy.interpolate import RBFInterpolator
    from scipy.spatial import KDTree

    known, drawn = ~np.isnan(values), np.full((side, side), np.nan)
    if not known.any():
        return drawn
    points, values, grid = (
        to_unit_disc(positions)[known],
        values[known],
        np.dstack(disc_coordinates(side, side)),
    )
    inside = np.hypot(grid[..., 0], grid[..., 1]) <= 1
    if len(values) > _MOST_SITES_FOR_A_SPLINE:
        drawn[inside] = values[KDTree(points).query(grid[inside], 4)[1]].mean(axis=1)
    else:
        spline = RBFInterpolator(points, values, kernel="multiquadric", epsilon=4, smoothing=0.01)
        drawn[inside] = spline(grid[inside])
    return drawn
