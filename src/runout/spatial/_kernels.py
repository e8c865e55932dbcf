"""Kernels that count each die map in one pass. Grids here have an empty border."""

import numpy as np

from runout.data.kernels import kernel
from runout.data.maps import FAILED, NO_DIE
from runout.spatial._shape_kernels import (
    best_path,
    choose_clustered,
    describe_path,
    label_clusters,
    path_gains,
    window_sums,
)

RINGS, LAYERS = 10, 4
WINDOWS = (0.0, 0.07, 0.13, 0.22)  # half-widths, as shares of the diameter
ZONE_EDGES = (0.25, 0.5, 0.78)
# The groups into which a map's failed dies fall.
SCATTERED, AT_EDGE, LINE, LARGEST, SECOND = 1, 2, 3, 4, 5
JOIN_SUMS = 19
_CLEAR_LINE = 9.0  # log-likelihood


@kernel
def find_bounds(cells: np.ndarray, offsets: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Per map, the box that holds its dies: its first cell, its rows and its columns."""
    boxes = np.zeros((len(shapes), 3), np.int64)
    for index in range(len(shapes)):
        rows, columns = shapes[index, 0], shapes[index, 1]
        top, bottom, left, right = rows, -1, columns, -1
        for row in range(rows):
            start = offsets[index] + row * columns
            first, last = 0, columns - 1
            while first < columns and cells[start + first] == NO_DIE:
                first += 1
            if first < columns:
                while cells[start + last] == NO_DIE:
                    last -= 1
                top, bottom, left, right = min(top, row), row, min(left, first), max(right, last)
        if bottom >= 0:
            boxes[index, 0] = offsets[index] + top * columns + left
            boxes[index, 1], boxes[index, 2] = bottom - top + 1, right - left + 1
    return boxes


@kernel
def count_same_size(
    cells: np.ndarray,
    starts: np.ndarray,
    strides: np.ndarray,
    radius: np.ndarray,
    sector: np.ndarray,
    polar: np.ndarray,
    edge: np.ndarray,
    joins: np.ndarray,
    scans: np.ndarray,
    blobs: np.ndarray,
    paths: np.ndarray,
    groups: np.ndarray,
) -> None:
    """Fill the counts of maps of one size and, unless it is empty, ``groups`` (as ``cells``)."""
    height, width = radius.shape
    grid, marks = np.zeros((height, width), np.uint8), np.zeros((height, width), np.uint8)
    depth, labels = np.zeros((height, width), np.int32), np.zeros((height, width), np.int32)
    sums = np.zeros((height, width), np.int64)
    fails, stack = np.zeros((height * width, 2), np.int64), np.zeros((height * width, 2), np.int64)
    gain, best = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for index in range(len(starts)):
        for row in range(height - 2):
            for column in range(width - 2):
                grid[row + 1, column + 1] = cells[starts[index] + row * strides[index] + column]
        _depths(grid, depth)
        failed = fails[
            : _tally(grid, depth, radius, sector, sums, fails, polar[index], edge[index])
        ]
        _joins(grid, joins[index])
        rate = (len(failed) + 0.5) / (joins[index, 0] + 1)
        _scan(failed, sums, radius, rate, scans[index])
        for k in range(len(failed)):
            row, column = failed[k, 0], failed[k, 1]
            marks[row, column] = AT_EDGE if depth[row, column] < 2 else SCATTERED
        for level in range(3):
            choose_clustered(failed, sums, depth, rate, level, labels)
            first, second = label_clusters(
                failed, labels, depth, radius, sector, stack, blobs[index, level]
            )
            for k in range(len(failed)):
                row, column = failed[k, 0], failed[k, 1]
                if level == 2 and labels[row, column] > 0:
                    if labels[row, column] == first:
                        marks[row, column] = LARGEST
                    elif labels[row, column] == second:
                        marks[row, column] = SECOND
                labels[row, column] = 0
        for local in range(2):
            path_gains(grid, failed, sums, depth, rate, local, gain)
            steps = best_path(gain, best, stack, paths[index, local])
            describe_path(stack[:steps], grid, sums, radius, paths[index, local])
            if local and paths[index, local, 0] > _CLEAR_LINE:
                for k in range(steps):
                    marks[stack[k, 0], stack[k, 1]] = LINE
        for k in range(len(failed) if len(groups) else 0):
            row, column = failed[k, 0], failed[k, 1]
            groups[starts[index] + (row - 1) * strides[index] + column - 1] = marks[row, column]


@kernel
def _depths(grid: np.ndarray, depth: np.ndarray) -> None:
    """How many dies lie between each and the rim. A gap inside the wafer is no rim."""
    height, width = grid.shape
    for row in range(height):
        first, last = 0, width - 1
        while first < last and grid[row, first] == NO_DIE:
            first += 1
        while first < last and grid[row, last] == NO_DIE:
            last -= 1
        for column in range(first, last + 1):
            depth[row, column] = min(column - first, last - column)
    for column in range(width):
        first, last = 0, height - 1
        while first < last and grid[first, column] == NO_DIE:
            first += 1
        while first < last and grid[last, column] == NO_DIE:
            last -= 1
        for row in range(first, last + 1):
            depth[row, column] = min(depth[row, column], row - first, last - row)


@kernel
def _tally(
    grid: np.ndarray,
    depth: np.ndarray,
    radius: np.ndarray,
    sector: np.ndarray,
    sums: np.ndarray,
    fails: np.ndarray,
    polar: np.ndarray,
    edge: np.ndarray,
) -> int:
    """Count passes and fails by zone, list the fails, and sum both from the top left corner."""
    count = 0
    for row in range(1, grid.shape[0] - 1):
        running = 0
        for column in range(1, grid.shape[1] - 1):
            if grid[row, column] != NO_DIE:
                failed = 1 if grid[row, column] == FAILED else 0
                running += (1 << 32) + failed  # dies in the high half, fails in the low
                ring = min(int(radius[row, column] * RINGS), RINGS - 1)
                polar[failed, ring, sector[row, column]] += 1
                if depth[row, column] < LAYERS:
                    edge[failed, depth[row, column], sector[row, column]] += 1
                fails[count, 0], fails[count, 1] = row, column
                count += failed
            sums[row, column] = sums[row - 1, column] + running
    return count


@kernel
def _joins(grid: np.ndarray, out: np.ndarray) -> None:
    """Join counts: dies, fails, neighbours, their pairs, failed neighbours, and their histogram.

    Then how far rows and columns differ in their rate: the mean square, the largest, their count.
    """
    height, width = grid.shape
    lines = np.zeros((2, max(height, width), 2))
    dies = ends = pairs = 0
    for row in range(1, height - 1):
        for column in range(1, width - 1):
            if grid[row, column] == NO_DIE:
                continue
            around, failed = -1, -1
            for down in range(-1, 2):
                for across in range(-1, 2):
                    around += grid[row + down, column + across] != NO_DIE
                    failed += grid[row + down, column + across] == FAILED
            dies, ends, pairs = dies + 1, ends + around, pairs + around * (around - 1)
            lines[0, row, 0] += 1
            lines[1, column, 0] += 1
            if grid[row, column] == FAILED:
                out[1] += 1
                out[4] += failed
                out[5 + min(failed, 7)] += 1
                lines[0, row, 1] += 1
                lines[1, column, 1] += 1
    out[0], out[2], out[3] = dies, ends, pairs
    rate = (out[1] + 0.5) / (dies + 1)
    for way in range(2):
        for line in range(lines.shape[1]):
            count = lines[way, line, 0]
            if count:
                z = (lines[way, line, 1] - count * rate) / np.sqrt(count * rate * (1 - rate) + 1)
                out[13 + way] += z * z / (grid.shape[way] - 2)
                out[17 + way] = grid.shape[way] - 2
                out[15 + way] = max(out[15 + way], z)


@kernel
def _scan(
    failed: np.ndarray, sums: np.ndarray, radius: np.ndarray, rate: float, out: np.ndarray
) -> None:
    """Per size of window: the highest excess in each zone; the best one's radius and rate."""
    diameter, reach = np.sqrt((sums.shape[0] - 2) * (sums.shape[1] - 2)), 0
    for size in range(len(WINDOWS)):
        reach = max(int(WINDOWS[size] * diameter + 0.5), reach + 1)
        highest = 0.0
        for k in range(len(failed)):
            fails, dies = window_sums(sums, failed[k, 0], failed[k, 1], reach)
            z = (fails - dies * rate) / np.sqrt(dies * rate * (1 - rate))
            r = radius[failed[k, 0], failed[k, 1]]
            zone = (r > ZONE_EDGES[0]) + (r > ZONE_EDGES[1]) + (r > ZONE_EDGES[2])
            out[size, zone] = max(out[size, zone], z)
            if z > highest or (z == highest and r < out[size, 4]):
                highest, out[size, 4], out[size, 5] = z, r, fails / dies
