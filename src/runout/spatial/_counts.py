"""The raw counts of die maps, from which features and the test of randomness follow."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runout.data.kernels import read_only
from runout.data.maps import Maps
from runout.spatial import _kernels as kernels
from runout.spatial._kernels import LAYERS, RINGS
from runout.spatial._shape_kernels import BLOB_SUMS, PATH_SUMS, SECTORS


@dataclass(frozen=True)
class MapCounts:
    """Each array has a first axis of maps."""

    polar: np.ndarray  # (passed, failed) x rings x sectors
    edge: np.ndarray  # (passed, failed) x dies from the rim x sectors
    joins: np.ndarray
    scans: np.ndarray  # window sizes x (excess in four zones, radius, rate)
    blobs: np.ndarray  # ways to choose dies x (largest, second, most drawn-out) x sums
    paths: np.ndarray  # (against the wafer's rate, against the area's) x sums

    @classmethod
    def zeros(cls, count: int) -> "MapCounts":
        return cls(
            np.zeros((count, 2, RINGS, SECTORS), np.float32),
            np.zeros((count, 2, LAYERS, SECTORS), np.float32),
            np.zeros((count, kernels.JOIN_SUMS)),
            np.zeros((count, len(kernels.WINDOWS), 6)),
            np.zeros((count, 3, 3, BLOB_SUMS)),
            np.zeros((count, 2, PATH_SUMS)),
        )


def bounding_boxes(maps: Maps) -> np.ndarray:
    """Per map, the box that holds its dies: its first cell, its rows and its columns."""
    if maps.offsets[-1] != len(maps.cells) or (maps.shapes < 0).any():
        raise ValueError("The shapes of the maps do not fit their cells.")
    return kernels.find_bounds(
        read_only(maps.cells, np.uint8),
        read_only(maps.offsets, np.int64),
        read_only(maps.shapes, np.int64),
    )


def disc_coordinates(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of each cell, where the grid spans -1 to 1 and y points up."""
    x = (2 * np.arange(columns) + 1 - columns) / columns
    y = (rows - 1 - 2 * np.arange(rows)) / rows
    return np.broadcast_to(x, (rows, columns)), np.broadcast_to(y[:, None], (rows, columns))


def count_maps(
    maps: Maps, boxes: np.ndarray, rows: np.ndarray, groups: np.ndarray | None = None
) -> MapCounts:
    """The counts of some maps. It is fastest where maps of one size are adjacent."""
    counts, sizes = MapCounts.zeros(len(rows)), boxes[rows, 1:]
    cuts = np.flatnonzero(np.diff(sizes, axis=0, prepend=-1, append=-1).any(axis=1))
    for start, stop in pairwise(cuts):
        if not sizes[start].all():
            continue
        x, y = disc_coordinates(*sizes[start])
        radius, sector = np.zeros(sizes[start] + 2), np.zeros(sizes[start] + 2, np.int64)
        radius[1:-1, 1:-1] = np.hypot(x, y)
        sector[1:-1, 1:-1] = np.rint(np.arctan2(y, x) * SECTORS / (2 * np.pi)) % SECTORS
        kernels.count_same_size(
            read_only(maps.cells, np.uint8),
            boxes[rows[start:stop], 0],
            maps.shapes[rows[start:stop], 1].astype(np.int64),
            radius,
            sector,
            *(array[start:stop] for array in vars(counts).values()),
            np.zeros(0, np.uint8) if groups is None else groups,
        )
    return counts
