"""Ragged, unevenly sampled curves onto a regular grid."""

import numpy as np
from numpy.typing import NDArray

from runout.data.kernels import kernel, read_only
from runout.data.parallel import parallel_map, slices

_CELLS_PER_TASK = 2**20


def to_grid(
    along: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    size: int,
    bounds: tuple[float, float] | None = None,
) -> NDArray[np.float64]:
    """Curves x ``size`` points, from ``bounds[0]`` to ``bounds[1]`` or over each curve's own span.

    Curve ``i`` owns ``offsets[i]:offsets[i + 1]``, with ``along`` rising. A grid point that is
    nearest to several readings takes their mean, so none is skipped; the others are interpolated.
    Before the first reading and after the last, that reading holds. No readings give NaN.
    """
    return _gridded(along, values, offsets, size, bounds, blanks=False)


def observed_grid(
    along: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    size: int,
    bounds: tuple[float, float] | None = None,
) -> NDArray[np.float64]:
    """As ``to_grid``, but NaN before a curve starts, after it stops and in its long gaps."""
    return _gridded(along, values, offsets, size, bounds, blanks=True)


def _gridded(
    along: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    size: int,
    bounds: tuple[float, float] | None,
    *,
    blanks: bool,
) -> NDArray[np.float64]:
    offsets = read_only(offsets, np.int64)
    along, values = read_only(along, np.float64), read_only(values, np.float64)
    if len(along) != len(values) or offsets[0] < 0 or offsets[-1] > len(along):
        raise ValueError("along, values and offsets do not describe the same samples.")
    if size < 2 or np.any(np.diff(offsets) < 0):
        raise ValueError("A grid needs two points or more, and offsets must not fall.")
    grid = np.empty((len(offsets) - 1, size))
    start, stop = bounds or (np.nan, np.nan)

    def fill(rows: slice) -> None:
        own = offsets[rows.start : rows.stop + 1]
        _fill_grid(along, values, own, float(start), float(stop), blanks, grid[rows])

    parallel_map(fill, slices(len(grid), _CELLS_PER_TASK // size + 1))
    return grid


@kernel
def _fill_grid(
    along: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    start: float,
    stop: float,
    blanks: bool,
    grid: np.ndarray,
) -> None:
    size = grid.shape[1]
    longest = 0
    for curve in range(len(grid)):
        longest = max(longest, offsets[curve + 1] - offsets[curve])
    xs, ys = np.empty(longest), np.empty(longest)
    slots, lefts = np.empty((2, longest), np.int32), np.empty(size + 2, np.uint32)
    for curve in range(len(grid)):
        begin, end, row = offsets[curve], offsets[curve + 1], grid[curve]
        count = _usable(along[begin:end], values[begin:end], xs, ys)
        if count < 2:
            for point in range(size):
                row[point] = ys[0] if count else np.nan
        if count == 0:
            continue
        first, last = (along[begin], along[end - 1]) if np.isnan(start) else (start, stop)
        if count > 1:
            _interpolate(xs[:count], ys, first, (last - first) / (size - 1), slots, lefts, row)
        if blanks and first != last:
            _blank_unobserved(xs[:count], first, last, row)


@kernel
def _usable(along: np.ndarray, values: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> int:
    """Copy a curve without its missing readings, averaging those that share a stamp."""
    flaws = 0
    for k in range(len(along)):
        xs[k], ys[k] = along[k], values[k]
        flaws += np.isnan(values[k])
    later = along[1:]
    for k in range(len(later)):
        flaws += later[k] == along[k]
    if not flaws:
        return len(along)
    count, repeats = 0, 0
    for k in range(len(along)):
        if np.isnan(values[k]):
            continue
        if count > 0 and along[k] == xs[count - 1]:
            repeats += 1
            ys[count - 1] += (values[k] - ys[count - 1]) / repeats
        else:
            xs[count], ys[count], repeats = along[k], values[k], 1
            count += 1
    return count


@kernel
def _interpolate(
    xs: np.ndarray,
    ys: np.ndarray,
    first: float,
    step: float,
    slots: np.ndarray,
    lefts: np.ndarray,
    row: np.ndarray,
) -> None:
    """Interpolate in two passes: readings mark their grid slots, then points read the marks.

    A single merge pass would be three times slower on uneven sampling, because of branch
    mispredictions. There is a slot per point, and one at each end for readings off the grid.
    """
    count, size, nearest, following = len(xs), len(row), slots[0], slots[1]
    for k in range(count):
        place = (xs[k] - first) / step
        place = place if place > -1.0 else -1.0  # also if the grid has no span
        place = place if place < size else size
        nearest[k], following[k] = np.int32(place + 1.5), np.int32(np.ceil(place) + 1)
    for slot in range(size + 2):
        lefts[slot] = 0
    for k in range(count - 1):
        lefts[np.uint32(following[k])] = k
    left = lefts[0]
    for point in range(size):
        left = max(left, lefts[point + 1])
        a, b = np.uint64(left), np.uint64(left) + np.uint64(1)
        share = (point * step - (xs[a] - first)) / (xs[b] - xs[a])
        share = share if share > 0.0 else 0.0
        row[point] = ys[a] + (share if share < 1.0 else 1.0) * (ys[b] - ys[a])
    # Two readings alone would shift the point towards one side; interpolation does not.
    third, taken = nearest[2:count], 0
    for k in range(len(third)):
        if third[k] == nearest[k] and k >= taken and 0 < nearest[k] <= size:
            total, taken = 0.0, k
            while taken < count and nearest[taken] == nearest[k]:
                total, taken = total + ys[taken], taken + 1
            row[nearest[k] - 1] = total / (taken - k)


@kernel
def _blank_unobserved(xs: np.ndarray, first: float, last: float, row: np.ndarray) -> None:
    size = len(row)
    step = (last - first) / (size - 1)
    # A gap is long if it is so for the grid and for this curve's own sampling.
    longest = max(0.1 * (last - first), 2 * step, 8 * (xs[-1] - xs[0]) / len(xs))
    previous = -np.inf
    for k in range(len(xs) + 1):
        x = xs[k] if k < len(xs) else np.inf
        if x - previous > longest:
            low = min(max(np.floor((previous - first) / step + 1.5), 0.0), size)
            high = min(max(np.ceil((x - first) / step - 0.5), 0.0), size)
            for point in range(int(low), int(high)):
                row[point] = np.nan
        previous = x
