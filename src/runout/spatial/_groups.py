"""A map's failed dies in a few groups, each with a description of its shape and position."""

import numpy as np

from runout.data.formatting import counted
from runout.data.maps import Maps
from runout.data.parallel import parallel_map, slices
from runout.spatial._counts import bounding_boxes, count_maps
from runout.spatial._kernels import AT_EDGE, LARGEST, LINE, SCATTERED, SECOND

GROUPS = (SCATTERED, AT_EDGE, LINE, LARGEST, SECOND)
_MAPS_PER_TASK = 1024


def failure_groups(maps: Maps) -> np.ndarray:
    """For each cell, one of ``GROUPS`` if its die failed, else zero."""
    boxes, groups = bounding_boxes(maps), np.zeros(len(maps.cells), np.uint8)
    order = np.lexsort(boxes[:, 1:].T)
    parallel_map(
        lambda part: count_maps(maps, boxes, order[part], groups), slices(len(maps), _MAPS_PER_TASK)
    )
    return groups


def group_sums(maps: Maps, groups: np.ndarray) -> np.ndarray:
    """Maps x ``GROUPS`` x (dies, and their mean x, y and radius on the unit disc)."""
    boxes, cells = bounding_boxes(maps), np.flatnonzero(groups)
    wafer = np.searchsorted(maps.offsets, cells, side="right") - 1
    start, rows, columns = boxes[wafer].T
    row, column = np.divmod(cells - start, maps.shapes[wafer, 1])
    x, y = (2 * column + 1 - columns) / columns, (rows - 1 - 2 * row) / rows
    own, size = wafer * len(GROUPS) + groups[cells] - 1, len(maps) * len(GROUPS)
    dies = np.bincount(own, minlength=size)
    means = [np.bincount(own, each, size) / np.maximum(dies, 1) for each in (x, y, np.hypot(x, y))]
    return np.column_stack([dies, *means]).reshape(len(maps), len(GROUPS), 4)


def describe_group(group: int, sums: np.ndarray) -> str:
    """A group in words, such as ``a line of 23 failed dies at the edge, 2 o'clock``."""
    dies, x, y, radius = sums.tolist()
    if group == SCATTERED:
        return counted(int(dies), "scattered failed die")
    subject = counted(int(dies), "failed die")
    subject = (
        subject if group == AT_EDGE else f"a {'line' if group == LINE else 'cluster'} of {subject}"
    )
    zone = "the centre" if radius < 0.3 else "mid-radius" if radius < 0.75 else "the edge"
    if radius < 0.3:
        return f"{subject} at {zone}"
    if abs(complex(x, y)) < 0.4 * radius:
        return f"{subject} {'across the wafer' if group == LINE else f'all round {zone}'}"
    return f"{subject} at {zone}, {round(np.arctan2(x, y) * 6 / np.pi) % 12 or 12} o'clock"
