"""Clusters and lines of failed dies. Grids here have a border of no dies."""

import numpy as np

from runout.data.kernels import kernel
from runout.data.maps import FAILED, NO_DIE

SECTORS = 24
BLOB_SUMS, PATH_SUMS = 11, 6


@kernel
def window_sums(sums: np.ndarray, row: int, column: int, reach: int) -> tuple[int, int]:
    """The fails and the dies within ``reach`` of a die, itself included."""
    top, left = max(row - reach - 1, 0), max(column - reach - 1, 0)
    bottom, right = min(row + reach, sums.shape[0] - 2), min(column + reach, sums.shape[1] - 2)
    both = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return both & 0xFFFFFFFF, both >> 32


@kernel
def choose_clustered(
    failed: np.ndarray,
    sums: np.ndarray,
    depth: np.ndarray,
    rate: float,
    level: int,
    labels: np.ndarray,
) -> None:
    """Set to -1 the fails that may form clusters: all off the rim, or those among many others."""
    for k in range(len(failed)):
        row, column = failed[k, 0], failed[k, 1]
        if level == 0:
            is_chosen = depth[row, column] > 0
        else:
            fails, dies = window_sums(sums, row, column, level)
            chance = rate + (2.0 if level == 1 else 1.8) * np.sqrt(rate * (1 - rate) / dies)
            is_chosen = fails - 1 >= (dies - 1) * min(max(chance, 0.45 - 0.12 * level), 0.9)
        labels[row, column] = -1 if is_chosen else 0


@kernel
def label_clusters(
    failed: np.ndarray,
    labels: np.ndarray,
    depth: np.ndarray,
    radius: np.ndarray,
    sector: np.ndarray,
    stack: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int]:
    """Label the clusters; keep the sums of the largest two and of the most drawn-out."""
    height, width = labels.shape
    label = first = second = 0
    longest = 0.0
    own = np.zeros(BLOB_SUMS)
    for k in range(len(failed)):
        if labels[failed[k, 0], failed[k, 1]] != -1:
            continue
        label += 1
        stack[0, 0], stack[0, 1] = failed[k, 0], failed[k, 1]
        labels[failed[k, 0], failed[k, 1]] = label
        size = sectors = at_rim = 0
        found = 1
        sx = sy = sxx = syy = sxy = sr = farthest = 0.0
        nearest = 9.0
        while size < found:
            row, column = stack[size, 0], stack[size, 1]
            size += 1
            x, y = (2 * column - width + 1) / (width - 2), (height - 1 - 2 * row) / (height - 2)
            sx, sy, sxx, syy, sxy = sx + x, sy + y, sxx + x * x, syy + y * y, sxy + x * y
            r = radius[row, column]
            sr, nearest, farthest = sr + r, min(nearest, r), max(farthest, r)
            at_rim += depth[row, column] < 2
            sectors |= 1 << sector[row, column]
            for down in range(row - 1, row + 2):
                for across in range(column - 1, column + 2):
                    if labels[down, across] == -1:
                        labels[down, across] = label
                        stack[found, 0], stack[found, 1] = down, across
                        found += 1
        if size < 3:
            continue
        x, y = sx / size, sy / size
        xx, yy, xy = sxx / size - x * x, syy / size - y * y, sxy / size - x * y
        split = np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
        long, short = np.sqrt((xx + yy) / 2 + split), np.sqrt(max((xx + yy) / 2 - split, 0.0))
        span = 0
        for bit in range(SECTORS):
            span += (sectors >> bit) & 1
        own[0], own[1], own[2], own[3], own[4], own[5] = size, x, y, long, short, sr / size
        own[6], own[7], own[8], own[9] = nearest, farthest, at_rim / size, span / SECTORS
        own[10] = long * long * (height + width) / np.sqrt(size)
        # Clusters of one size rank by their radius, so that turning a wafer changes nothing.
        rank = size + own[5] / 2
        is_first, is_second = rank > out[0, 0] + out[0, 5] / 2, rank > out[1, 0] + out[1, 5] / 2
        for entry in range(BLOB_SUMS):
            if is_second:
                out[1, entry] = out[0, entry] if is_first else own[entry]
            if is_first:
                out[0, entry] = own[entry]
            if own[10] > longest:
                out[2, entry] = own[entry]
        longest = max(longest, own[10])
        first, second = (label, first) if is_first else (first, label if is_second else second)
    return first, second


@kernel
def path_gains(
    grid: np.ndarray,
    failed: np.ndarray,
    sums: np.ndarray,
    depth: np.ndarray,
    rate: float,
    local: int,
    gain: np.ndarray,
) -> None:
    """The log-odds that a scratch crosses each die, against the wafer's rate or its area's."""
    for row in range(grid.shape[0]):
        for column in range(grid.shape[1]):
            gain[row, column] = -1e3 if grid[row, column] == NO_DIE else -1.5
    for k in range(len(failed)):
        row, column = failed[k, 0], failed[k, 1]
        usual = rate
        if local:
            fails, dies = window_sums(sums, row, column, 3)
            usual = max((fails - 5) / max(dies - 7, 1), 0.6 * rate)
        weight = 0.25 if depth[row, column] == 0 else 0.7 if depth[row, column] == 1 else 1.0
        gain[row, column] = weight * (-np.log(max(usual, 0.04)) - 0.6)


@kernel
def best_path(gain: np.ndarray, best: np.ndarray, steps: np.ndarray, out: np.ndarray) -> int:
    """Viterbi's best path, downward or across, bending left, right or both ways."""
    count = 0
    for across in range(2):
        own = gain.T.copy() if across else gain
        scores = best.reshape(own.shape)
        for bend in range(3):
            left = np.float32((0.0, 1e3, 0.35)[bend])
            right = np.float32((1e3, 0.0, 0.35)[bend])
            scores[:] = 0
            top, row, column = np.float32(0), 0, 0
            for down in range(1, own.shape[0] - 1):
                above, here, gains = scores[down - 1], scores[down], own[down]
                for k in range(own.shape[1] - 2):
                    came = max(above[k] - left, above[k + 1], above[k + 2] - right, np.float32(0))
                    here[k + 1] = came + gains[k + 1]
                for k in range(own.shape[1]):
                    if here[k] > top:
                        top, row, column = here[k], down, k
            if top <= out[0]:
                continue
            out[0], count = top, 0
            while top > 0:
                steps[count, across], steps[count, 1 - across] = row, column
                count, row = count + 1, row - 1
                from_left, from_right = (
                    scores[row, column - 1] - left,
                    scores[row, column + 1] - right,
                )
                top = max(scores[row, column], from_left, from_right)
                column += 0 if top == scores[row, column] else -1 if top == from_left else 1
    return count


@kernel
def describe_path(
    steps: np.ndarray, grid: np.ndarray, sums: np.ndarray, radius: np.ndarray, out: np.ndarray
) -> None:
    """Store a path's length, mean and least radius, failed share, and the failure rate near it."""
    out[1], out[3] = len(steps), 1.0
    for k in range(len(steps)):
        row, column = steps[k, 0], steps[k, 1]
        fails, dies = window_sums(sums, row, column, 2)
        out[2] += radius[row, column] / len(steps)
        out[3] = min(out[3], radius[row, column])
        out[4] += (grid[row, column] == FAILED) / len(steps)
        out[5] += fails / dies / len(steps)
