"""Interpolation of a measured map between its sites, for contour plots."""

import numpy as np

from runout.data.maps import Sites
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


def mean_surface(sites: Sites, rows: np.ndarray, value: int) -> np.ndarray:
    """The mean contours of wafers about their own means. Each layout of sites is drawn once."""
    layouts: dict[bytes, tuple[np.ndarray, list[np.ndarray]]] = {}
    for row in rows:
        positions, values = sites.of_wafer(row)
        if (known := ~np.isnan(values[:, value])).any():
            own = layouts.setdefault(positions.tobytes() + known.tobytes(), (positions, []))
            own[1].append(values[:, value] - values[known, value].mean())
    if not layouts:
        return np.full((1, 1), np.nan)
    surfaces = [interpolate_surface(at, np.mean(each, axis=0)) for at, each in layouts.values()]
    return np.average(surfaces, axis=0, weights=[len(each) for _, each in layouts.values()])
