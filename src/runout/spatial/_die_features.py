"""The geometry of a map's failed dies: rings, sectors, clusters, lines and neighbours."""

import numpy as np

from runout.data.maps import Maps
from runout.data.parallel import parallel_map, slices
from runout.spatial._counts import MapCounts, bounding_boxes, count_maps
from runout.spatial._feature_matrix import Columns, MapFeature, MapFeatureMatrix
from runout.spatial._kernels import LAYERS, RINGS
from runout.spatial._randomness import JOINS, STRIPES, ZONES, join_moments
from runout.spatial._shape_kernels import SECTORS

OVERALL, CENTRE, MIDDLE, EDGE = (
    "share of failed dies",
    "failures at the centre",
    "failures at mid-radius",
    "failures at the edge",
)
CLUSTERS, LINES, NEIGHBOURS = "clusters of failures", "lines of failures", "failed neighbours"
SIDES = ("right", "top right", "top", "top left", "left", "bottom left", "bottom", "bottom right")
_MAPS_PER_TASK = 1024
_ANGLES = 2 * np.pi * np.arange(SECTORS) / SECTORS
_APART = np.abs((np.arange(SECTORS)[:, None] - np.arange(SECTORS) + 12) % SECTORS - 12)


def die_features(maps: Maps) -> MapFeatureMatrix:
    """The features of pass-or-fail maps of any size."""
    boxes, features = bounding_boxes(maps), tuple(_columns(MapCounts.zeros(0)))
    order, x = np.lexsort(boxes[:, 1:].T), np.empty((len(maps), len(features)), np.float32)

    def measure(part: slice) -> None:
        x[order[part]] = np.array([*_columns(count_maps(maps, boxes, order[part])).values()]).T

    parallel_map(measure, slices(len(maps), _MAPS_PER_TASK))
    x[boxes[:, 1] == 0] = np.nan
    return MapFeatureMatrix(features, x)


def _columns(counts: MapCounts) -> Columns:
    dies = np.maximum(counts.joins[:, 0], 1)
    rate, (rows, columns) = counts.joins[:, 1] / dies, counts.joins[:, 17:19].T
    return {
        MapFeature("size of the map", "dies", "size"): dies,
        MapFeature(OVERALL, "failed share"): rate,
        **_radial(counts, rate),
        **_angular(counts, rate),
        **_neighbours(counts),
        **_windows(counts),
        **_clusters(counts, dies),
        **_lines(counts, dies),
        **_locations(counts, rate),
        MapFeature("size of the map", "rows per column", "size"): rows / np.maximum(columns, 1),
        **_plain_counts(counts),
    }


def _plain_counts(counts: MapCounts) -> Columns:
    found = dict(zip(JOINS, join_moments(counts.joins), strict=True))
    found |= dict(zip(STRIPES, counts.joins[:, [13, 14, 17, 18]].T, strict=True))
    for zone, rings in ZONES.items():
        passed, failed = counts.polar[:, :, rings].sum(axis=(2, 3)).T
        found |= {f"{zone} passed": passed, f"{zone} failed": failed}
    return {MapFeature(OVERALL, name, "count"): column for name, column in found.items()}


def _rates(tally: np.ndarray, rate: np.ndarray, pull: float = 0.5) -> np.ndarray:
    """Failure rates from maps x (passed, failed) x zones, shrunk towards the wafer's rate."""
    prior = rate.reshape(-1, *[1] * (tally.ndim - 2)).astype(np.float32)
    return (tally[:, 1] + pull * prior) / (tally[:, 0] + tally[:, 1] + pull)


def _within(tally: np.ndarray, reach: int) -> np.ndarray:
    """Sums over the sectors within ``reach`` of each. Whole counts add up exactly."""
    near = (reach >= _APART).astype(np.float32)
    return (tally.reshape(-1, SECTORS) @ near).reshape(tally.shape)


def _radial(counts: MapCounts, rate: np.ndarray) -> Columns:
    by_ring, by_layer = counts.polar.sum(axis=3), counts.edge.sum(axis=3)
    rings, layers = _rates(by_ring, rate), _rates(by_layer, rate)
    inside = _rates(by_ring.sum(axis=2) - by_layer[:, :, :2].sum(axis=2), rate)
    found = {MapFeature(OVERALL, "failed share away from the edge"): inside}
    for ring in range(RINGS):
        source = CENTRE if ring < 3 else MIDDLE if ring < 8 else EDGE
        name = f"excess at {10 * ring} to {10 * ring + 10}% of the radius"
        found[MapFeature(source, name)] = rings[:, ring] - rate
    for layer in range(LAYERS):
        name = f"excess in row {layer + 1} from the edge"
        found[MapFeature(EDGE, name)] = layers[:, layer] - inside
    core, band = (_rates(by_ring[:, :, part].sum(axis=2), rate) for part in np.s_[:2, 3:6])
    return found | {
        MapFeature(EDGE, "failed share of the outermost dies"): layers[:, 0],
        MapFeature(CENTRE, "failed share of the core"): core,
        MapFeature(MIDDLE, "mid-radius against the core"): band - core,
        MapFeature(MIDDLE, "radius of the worst inner ring"): rings[:, :8].argmax(axis=1) / RINGS,
    }


def _angular(counts: MapCounts, rate: np.ndarray) -> Columns:
    bands = {
        (EDGE, "outermost dies"): (counts.edge[:, :, 0], (1, 3)),
        (EDGE, "second row"): (counts.edge[:, :, 1], (1, 3)),
        (EDGE, "outer three rows"): (counts.edge[:, :, :3].sum(axis=2), (1, 2, 5)),
        (MIDDLE, "outer band"): (counts.polar[:, :, 6:8].sum(axis=2), (1,)),
        (MIDDLE, "inner band"): (counts.polar[:, :, 2:6].sum(axis=2), (2,)),
    }
    found = {}
    for (source, band), (tally, reaches) in bands.items():
        for reach in reaches:
            arcs = np.sort(_rates(_within(tally, reach), rate), axis=1)
            words = f"{(2 * reach + 1) * 360 // SECTORS}° of the {band}"
            found[MapFeature(source, f"worst {words}")] = arcs[:, -1] - rate
            found[MapFeature(source, f"worst against typical {words}")] = arcs[:, -1] - arcs[:, 10]
            found[MapFeature(source, f"good {words}")] = arcs[:, 4] - rate
            if reach == reaches[0]:
                found[MapFeature(source, f"typical {words}")] = arcs[:, 12] - rate
    return found


def _neighbours(counts: MapCounts) -> Columns:
    joins = counts.joins
    seen, mean, variance = join_moments(joins)
    shares = joins[:, 5:13] / np.maximum(joins[:, 1:2], 1)
    found = {
        MapFeature(NEIGHBOURS, "clustering z"): (seen - mean) / np.sqrt(variance + 1e-9),
        MapFeature(NEIGHBOURS, "failed pairs against chance"): np.log((seen + 1) / (mean + 1)),
    }
    for words, part in {"no": [0], "2": [2], "3 or 4": [3, 4], "5 or more": [5, 6, 7]}.items():
        name = f"fails with {words} failed neighbours"
        found[MapFeature(NEIGHBOURS, name)] = shares[:, part].sum(axis=1)
    source, (low, high) = "failing rows or columns", np.sort(np.log1p(joins[:, 13:15]), axis=1).T
    return found | {
        MapFeature(source, "unevenness of rows or columns"): high,
        MapFeature(source, "rows against columns"): high - low,
        MapFeature(source, "worst row or column"): joins[:, 15:17].max(axis=1),
    }


def _windows(counts: MapCounts) -> Columns:
    zones = ((CENTRE, "centre"), (MIDDLE, "inner band"), (MIDDLE, "outer band"), (EDGE, "edge"))
    found = {}
    for size, scan in zip(
        ("tiny", "small", "medium", "large"), counts.scans.transpose(1, 2, 0), strict=True
    ):
        for (source, zone), excess in zip(zones, scan, strict=False):
            found[MapFeature(source, f"worst {size} patch at the {zone}")] = np.log1p(excess)
        found[MapFeature(CLUSTERS, f"excess of the worst {size} patch")] = np.log1p(
            scan[:4].max(axis=0)
        )
        found[MapFeature(CLUSTERS, f"radius of the worst {size} patch")] = scan[4]
        found[MapFeature(CLUSTERS, f"failed share of the worst {size} patch")] = scan[5]
    return found


def _clusters(counts: MapCounts, dies: np.ndarray) -> Columns:
    found = {}
    for kind, (largest, second, longest) in zip(
        ("connected", "tight", "loose"), counts.blobs.transpose(1, 2, 3, 0), strict=True
    ):
        size, x, y, long, short, mean, nearest, farthest, at_rim, span, _ = largest
        measures = {
            "size": np.sqrt(size / dies),
            "share of the fails": size / np.maximum(counts.joins[:, 1], 1),
            "distance from the centre": np.hypot(x, y),
            "length": long,
            "width": short,
            "slenderness": long / (short + 1 / np.sqrt(dies)),
            "hollowness": np.hypot(long, short) / np.sqrt((size + 1) / dies),
            "mean radius": mean,
            "least radius": nearest,
            "greatest radius": farthest,
            "share at the edge": at_rim,
            "arc": span,
        }
        for name, column in measures.items():
            found[MapFeature(CLUSTERS, f"{name} of the largest {kind} cluster")] = column
        found[MapFeature(CLUSTERS, f"size of the second {kind} cluster")] = np.sqrt(
            second[0] / dies
        )
        found[MapFeature(CLUSTERS, f"radius of the second {kind} cluster")] = second[5]
        if kind == "connected":
            for name, entry in {"length": 3, "width": 4, "mean radius": 5, "thinness": 10}.items():
                found[MapFeature(LINES, f"{name} of the most drawn-out cluster")] = longest[entry]
    return found


def _lines(counts: MapCounts, dies: np.ndarray) -> Columns:
    found: Columns = {}
    for kind, path in zip(("strongest", "thinnest"), counts.paths.transpose(1, 2, 0), strict=True):
        evidence, steps, mean, nearest, hits, beside = path
        measures = {
            "evidence": np.log1p(evidence),
            "evidence for its wafer": evidence / np.sqrt(dies),
            "length": steps / np.sqrt(dies),
            "mean radius": mean,
            "least radius": nearest,
            "failed share": hits,
            "surroundings": beside,
        }
        found |= {
            MapFeature(LINES, f"{name} of the {kind} line"): v for name, v in measures.items()
        }
    return found


def _locations(counts: MapCounts, rate: np.ndarray) -> Columns:
    """Features of where the failures lie, and the smoothed map rotated to its worst side."""
    outside = _rates(_within(counts.polar[:, :, 3:].sum(axis=2), 1), rate) - rate[:, None]
    found = {
        MapFeature(f"failures at the {side}", f"excess at the {side}", "place"): outside[:, 3 * k]
        for k, side in enumerate(SIDES)
    }
    paired = counts.polar[:, :, 0::2] + counts.polar[:, :, 1::2]
    bands = np.concatenate([paired, counts.edge[:, :, :1]], axis=2)
    field = _rates(_within(bands, 1), rate, 2.0)
    lead = np.rint(np.angle((outside * np.exp(1j * _ANGLES)).sum(axis=1)) * SECTORS / (2 * np.pi))
    turned = (lead.astype(np.int64)[:, None] + np.arange(0, SECTORS, 2)) % SECTORS
    field = np.take_along_axis(field, turned[:, None], axis=2)
    for band, source in enumerate((CENTRE, MIDDLE, MIDDLE, MIDDLE, EDGE, EDGE)):
        for step in range(0, SECTORS // 2, 3 if band == 0 else 1):
            name = f"band {band + 1}, {30 * step}° from the worst side"
            found[MapFeature(source, name, "field")] = field[:, band, step]
    return found
