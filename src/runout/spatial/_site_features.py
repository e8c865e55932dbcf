"""Measured maps: uniformity, radial and Zernike terms, and the surface on a common grid."""

from math import factorial

import numpy as np

from runout.data.maps import Sites
from runout.spatial._feature_matrix import MapFeature, MapFeatureMatrix, Use

# (order, turns): the term's name and what it belongs to. Negative turns are sines.
ZERNIKE = {
    (0, 0): ("piston", "level"),
    (1, 1): ("tilt left to right", "tilt"),
    (1, -1): ("tilt bottom to top", "tilt"),
    (2, 0): ("bowl", "centre against edge"),
    (2, 2): ("saddle", "saddle"),
    (2, -2): ("oblique saddle", "saddle"),
    (3, 1): ("coma left to right", "off-centre bulge"),
    (3, -1): ("coma bottom to top", "off-centre bulge"),
    (3, 3): ("trefoil", "lobes at the edge"),
    (3, -3): ("oblique trefoil", "lobes at the edge"),
    (4, 0): ("ring", "ring at mid-radius"),
    (4, 2): ("second saddle", "saddle"),
    (4, -2): ("second oblique saddle", "saddle"),
    (4, 4): ("quatrefoil", "lobes at the edge"),
    (4, -4): ("oblique quatrefoil", "lobes at the edge"),
}
_BANDS = {"centre": (0, 0.25), "inner": (0.25, 0.5), "outer": (0.5, 0.8), "edge": (0.8, 2)}
_FIELD = np.array(
    [
        (r, 2 * np.pi * k / n)
        for r, n in ((0, 1), (0.33, 6), (0.66, 12), (0.95, 18))
        for k in range(n)
    ]
)
_FIELD_POINTS = _FIELD[:, :1] * np.column_stack([np.cos(_FIELD[:, 1]), np.sin(_FIELD[:, 1])])
_WORST_CONDITION = 20
_SITES_PER_TERM = 1.2


def to_unit_disc(positions: np.ndarray) -> np.ndarray:
    """Positions on the unit disc, about the origin if the sites surround it."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    middle = (low + high) / 2
    centred = positions - (0 if (np.abs(middle) <= 0.15 * (high - low)).all() else middle)
    return centred / (np.hypot(*centred.T).max() or 1)


def zernike_terms(points: np.ndarray) -> np.ndarray:
    """Points x terms. Each has a root mean square of one over the disc, as Noll scales them."""
    radius, angle = np.hypot(*points.T), np.arctan2(points[:, 1], points[:, 0])
    terms = []
    for order, turns in ZERNIKE:
        up, down = (order + abs(turns)) // 2, (order - abs(turns)) // 2
        radial = sum(
            (-1) ** k
            * factorial(order - k)
            / (factorial(k) * factorial(up - k) * factorial(down - k))
            * radius ** (order - 2 * k)
            for k in range(down + 1)
        )
        wave = np.cos(turns * angle) if turns >= 0 else np.sin(-turns * angle)
        terms.append(np.sqrt((order + 1) * (2 if turns else 1)) * radial * wave)
    return np.column_stack(terms)


def site_features(sites: Sites) -> MapFeatureMatrix:
    """The features of each measurement, in its own unit."""
    features = tuple(feature for name in sites.names for feature in _features(name))
    width = len(features) // len(sites.names)
    x = np.full((len(sites), len(features)), np.nan)
    for column in range(len(sites.names)):
        layouts: dict[bytes, list[int]] = {}
        for wafer in range(len(sites)):
            positions, values = sites.of_wafer(wafer)
            if (known := ~np.isnan(values[:, column])).any():
                layouts.setdefault(positions.tobytes() + known.tobytes(), []).append(wafer)
        for wafers in layouts.values():
            values = np.array([sites.of_wafer(wafer)[1][:, column] for wafer in wafers])
            known = ~np.isnan(values[0])
            points = to_unit_disc(sites.of_wafer(wafers[0])[0])[known]
            x[wafers, column * width : (column + 1) * width] = _measure(points, values[:, known])
    return MapFeatureMatrix(features, x)


def _features(name: str) -> list[MapFeature]:
    def feature(source: str, words: str, use: Use = "shape") -> MapFeature:
        return MapFeature(f"{name}: {source}", f"{name}: {words}", use)

    return [
        feature("level", "mean"),
        feature("spread", "standard deviation"),
        feature("spread", "range"),
        feature("tilt", "tilt"),
        feature("local flaws", "roughness"),
        feature("local flaws", "worst site"),
        *(feature("centre against edge", f"{band} against the mean") for band in _BANDS),
        *(
            feature(source, words, "place" if turns else "shape")
            for (order, turns), (words, source) in ZERNIKE.items()
            if order
        ),
        *(
            feature(
                _region(radius, angle),
                f"at {radius:.0%} of the radius, {np.degrees(angle):.0f}°",
                "field",
            )
            for radius, angle in _FIELD
        ),
    ]


def _region(radius: float, angle: float) -> str:
    side = ("right", "top", "left", "bottom")[round(2 * angle / np.pi) % 4]
    return "centre" if radius < 0.5 else f"{side} {'side' if radius < 0.8 else 'edge'}"


def _measure(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The features of wafers x sites that share their points."""
    design = zernike_terms(points)
    used = _supported(design)
    mean = values.mean(axis=1)
    centred = values - mean[:, None]
    terms = np.full((len(values), len(ZERNIKE)), np.nan)
    terms[:, used] = centred @ np.linalg.pinv(design[:, used]).T
    left = centred - terms[:, used] @ design[:, used].T
    radius = np.hypot(*points.T)
    bands = [
        centred[:, inside].mean(axis=1) if inside.any() else np.full(len(values), np.nan)
        for inside in ((radius >= low) & (radius < high) for low, high in _BANDS.values())
    ]
    distances = ((_FIELD_POINTS[:, None] - points) ** 2).sum(axis=2)
    reach = max(0.15, 0.7 / np.sqrt(len(points)))
    near = np.exp((distances.min(axis=1, keepdims=True) - distances) / (2 * reach**2))
    summary = [mean, centred.std(axis=1), np.ptp(centred, axis=1), np.hypot(*terms[:, 1:3].T)]
    flaws = [left.std(axis=1), np.abs(left).max(axis=1)]
    field = centred @ (near / near.sum(axis=1, keepdims=True)).T
    return np.column_stack([*summary, *flaws, *bands, terms[:, 1:], field])


def _supported(design: np.ndarray) -> list[int]:
    """The terms that these sites can tell apart, lowest order first."""
    used, products = [0], design.T @ design
    for term in range(1, len(ZERNIKE)):
        tried = [*used, term]
        if len(design) >= _SITES_PER_TERM * len(tried):
            least, *_, most = np.linalg.eigvalsh(products[np.ix_(tried, tried)])
            used = tried if least * _WORST_CONDITION**2 > most else used
    return used
