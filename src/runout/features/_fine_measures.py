"""Many weak measures of each curve at its full resolution. Nothing here is learned.

Patterns follow MultiRocket (Tan and others, 2022) and Hydra (Dempster and others, 2023): random
filters at many lags run over the curve and over its differences, and their responses are pooled
over the whole curve. Each threshold is a multiple of the curve's own mean response, so that a
curve is measured once for all folds. Quantiles over intervals follow QUANT (Dempster and others,
2024).
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from runout.data.kernels import kernel

_TAPS = 9
_RIVALS = 8  # filters of one group, which compete for each point
_POOLINGS = 4
PATTERNS_PER_GROUP = _RIVALS * _POOLINGS
_SMOOTHED_OVER = 5
_MOST_QUANTILES = 5
_POINTS_PER_QUANTILE = 4
# Each view of a curve, with how many points it has.
_VIEWS = {
    "value": lambda size: size,
    "slope": lambda size: size - 1,
    "bend": lambda size: size - 2,
    "spectrum": lambda size: size // 2 + 1,
}


def pattern_lags(size: int, groups: int) -> np.ndarray:
    """The lag of each group. Even groups read the curve, and odd ones its differences."""
    longest = max((size - 2) // (_TAPS - 1), 1)
    # Short lags get more groups: their responses hold more that is independent.
    return ((longest + 1) ** ((np.arange(groups) + 0.5) / groups) ** 1.3).astype(np.int64)


def measure_patterns(grid: np.ndarray, groups: int) -> np.ndarray:
    """Curves x patterns, group after group."""
    pooled = np.zeros((len(grid), groups, _POOLINGS, _RIVALS), np.float32)
    _pool_patterns(grid, pattern_lags(grid.shape[1], groups), *_random_filters(groups), pooled)
    pooled[np.isnan(grid[:, 0])] = np.nan
    return pooled.reshape(len(grid), -1)


@cache
def _random_filters(groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Groups x rivals x taps, and each filter's threshold in mean responses."""
    # RandomState's stream is frozen across NumPy versions, which saved models rely on.
    rng = np.random.RandomState(0)
    taps = rng.normal(size=(groups, _RIVALS, _TAPS))
    taps -= taps.mean(axis=2, keepdims=True)
    taps /= np.abs(taps).sum(axis=2, keepdims=True)
    thresholds = 1.25 * rng.normal(size=(groups, _RIVALS)).clip(-2.3, 2.3)
    return taps.astype(np.float32), thresholds.astype(np.float32)


@kernel
def _pool_patterns(
    grid: np.ndarray, lags: np.ndarray, taps: np.ndarray, thresholds: np.ndarray, pooled: np.ndarray
) -> None:
    """Per filter: the share of points over its threshold, their mean excess, their longest run,
    and the share of points at which it is the lowest of its group."""
    margin = lags.max() * (_TAPS // 2)
    padded = np.empty((2, grid.shape[1] + 2 * margin), np.float32)
    responses = np.empty((_RIVALS + 1, grid.shape[1]), np.float32)
    for curve in range(len(grid)):
        row = grid[curve]
        for place in range(padded.shape[1]):
            padded[0, place] = row[min(max(place - margin, 0), len(row) - 1)]
            at = min(max(place - margin, 0), len(row) - 2)
            padded[1, place] = row[at + 1] - row[at]
        for group in range(len(lags)):
            values, size, lowest = padded[group % 2], len(row) - group % 2, responses[_RIVALS]
            centre = values[margin:]
            for point in range(size):
                lowest[point] = 0
            for k in range(_RIVALS):
                response = responses[k]
                for point in range(size):
                    response[point] = 0
                for tap in range(_TAPS):
                    shifted = values[margin + (tap - _TAPS // 2) * lags[group] :]
                    weight = taps[group, k, tap]
                    for point in range(size):
                        # Differences from the centre make a flat stretch give exactly zero.
                        response[point] += weight * (shifted[point] - centre[point])
                for point in range(size):
                    lowest[point] = min(lowest[point], response[point])
            for k in range(_RIVALS):
                response, total, wins = responses[k], 0.0, 0
                for point in range(size):
                    total += abs(response[point])
                    wins += (response[point] == lowest[point]) & (response[point] < 0)
                threshold = thresholds[group, k] * total / size
                over, excess, run, longest = 0, 0.0, 0, 0
                for point in range(size):
                    is_over = 1 if response[point] > threshold else 0
                    over += is_over
                    excess += is_over * (response[point] - threshold)
                    run = (run + 1) & -is_over
                    longest = max(longest, run)
                pooled[curve, group, 0, k] = over / size
                pooled[curve, group, 1, k] = np.sqrt(excess / max(over, 1))
                pooled[curve, group, 2, k] = longest / size
                pooled[curve, group, 3, k] = np.sqrt(wins / size)


def quantile_intervals(size: int, depth: int) -> Iterator[tuple[str, float, float, np.ndarray]]:
    """Each interval's view, its start and stop as shares of the view, and its quantiles.

    The view is halved again and again, and further intervals straddle the cuts.
    """
    for view, points in _VIEWS.items():
        for level in range(min(depth, points(size).bit_length() - 1)):
            parts = 2**level
            count = min(1 + (points(size) // parts - 1) // _POINTS_PER_QUANTILE, _MOST_QUANTILES)
            shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
            for half in range(2 * parts - 1):
                yield view, half / parts / 2, (half + 2) / parts / 2, shares


def measure_quantiles(grid: np.ndarray, depth: int) -> np.ndarray:
    """Curves x quantiles. Every second one of an interval is taken from the interval's mean."""
    slopes = np.diff(grid)
    padded = np.pad(slopes, ((0, 0), (_SMOOTHED_OVER // 2,) * 2), "edge")
    smoothed = np.sum([padded[:, k : k + slopes.shape[1]] for k in range(_SMOOTHED_OVER)], axis=0)
    spectrum = np.abs(np.fft.rfft(grid.astype(np.float64))).astype(np.float32)
    views = dict(zip(_VIEWS, (grid, smoothed, np.diff(slopes), spectrum), strict=True))
    columns = [grid[:, :0]]
    for view, start, stop, shares in quantile_intervals(grid.shape[1], depth):
        points = views[view].shape[1]
        ordered = np.sort(views[view][:, int(start * points) : int(stop * points)])
        picked = ordered[:, np.rint(shares * (ordered.shape[1] - 1)).astype(np.int64)]
        picked[:, 1::2] -= ordered.mean(axis=1, keepdims=True, dtype=np.float64)
        columns.append(picked)
    return np.hstack(columns)
