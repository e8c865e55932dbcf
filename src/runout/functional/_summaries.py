"""Summary statistics of each curve."""

import numpy as np

from runout.data.kernels import kernel
from runout.data.traces import Traces
from runout.functional._ragged import kernel_arrays

SUMMARIES = (
    *("mean", "sd", "median", "min", "max", "integral"),
    *("min_at", "max_at", "start", "end", "points"),
)


def summarise(traces: Traces, values: np.ndarray) -> dict[str, np.ndarray]:
    """Each of ``SUMMARIES`` per unit. The integral is by trapezoids, over the observed span."""
    table = np.full((len(SUMMARIES), len(traces)), np.nan)
    _summarise(*kernel_arrays(traces, values), table)
    return dict(zip(SUMMARIES, table, strict=True))


@kernel
def _summarise(
    along: np.ndarray, values: np.ndarray, offsets: np.ndarray, table: np.ndarray
) -> None:
    longest = 0
    for unit in range(table.shape[1]):
        longest = max(longest, offsets[unit + 1] - offsets[unit])
    ys, below, above = np.empty(longest), np.empty(longest), np.empty(longest)
    for unit in range(table.shape[1]):
        count, total, area, start, end = 0, 0.0, 0.0, np.nan, np.nan
        low, high, low_at, high_at, last = np.inf, -np.inf, np.nan, np.nan, 0.0
        xs, readings = along[offsets[unit] :], values[offsets[unit] : offsets[unit + 1]]
        for i in range(len(readings)):
            x, y = xs[i], readings[i]
            if np.isnan(y):
                continue
            if count:
                area += (x - end) * (y + last) / 2
            else:
                start = x
            low_at, high_at = x if y < low else low_at, x if y > high else high_at
            low, high, total, end, last = min(low, y), max(high, y), total + y, x, y
            ys[count], count = y, count + 1
        table[-1, unit] = count
        if count == 0:
            continue
        mean, squares = total / count if high > low else low, 0.0
        for i in range(count):
            squares += (ys[i] - mean) ** 2
        sd, median = np.sqrt(squares / (count - 1)), _median(ys, count, below, above)
        for row, figure in enumerate(
            (mean, sd, median, low, high, area, low_at, high_at, start, end)
        ):
            table[row, unit] = figure


@kernel
def _median(pool: np.ndarray, count: int, below: np.ndarray, above: np.ndarray) -> float:
    """Quickselect without branches on the data. It overwrites all three arrays."""
    rank, is_odd, lower, state = count // 2, count % 2 == 1, -np.inf, 12345
    while True:
        state = (state * 1103515245 + 12345) % 2**31  # no order of the data makes it slow
        a, b, c = pool[state % count], pool[(state >> 8) % count], pool[(state >> 16) % count]
        pivot = max(min(a, b), min(max(a, b), c))
        less, more = np.uint64(0), np.uint64(0)
        for i in range(count):
            value = pool[i]
            below[less], above[more] = value, value
            less, more = less + np.uint64(value < pivot), more + np.uint64(value > pivot)
        under, over = int(np.int64(less)), int(np.int64(more))
        if rank < under:
            pool, below, count = below, pool, under
        elif rank >= count - over:
            pool, above, rank, count, lower = above, pool, rank - (count - over), over, pivot
        elif is_odd or rank > under:
            return pivot
        else:
            for i in range(under):
                lower = max(lower, below[i])
            return (lower + pivot) / 2
