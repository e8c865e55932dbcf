"""Detection of separate modes in a distribution."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runout.survey.table import Floats

_BINS = 256
_FEWEST_VALUES = 40
_SMALLEST_SHARE = 0.04
_DEEPEST_FLOOR = 0.3  # of the lower of the two peaks
_SIGMAS = 4.0


@dataclass(frozen=True)
class Valley:
    """A region of low density between two modes."""

    at: float
    depth: float  # from 0 to 1, where 1 is empty
    balance: float  # the share of values on its smaller side


def resolution(values: Floats) -> float:
    """A sensor's quantisation step, even if it jitters. It needs two or more distinct values."""
    levels = np.unique(values)
    gaps = np.diff(levels)
    heaps = np.split(levels, np.flatnonzero(gaps > np.ptp(levels) / 100) + 1)
    steps = np.diff([np.median(heap) for heap in heaps])
    if len(steps) >= 5:
        step = float(np.median(steps))
        tight = max(np.ptp(heap) for heap in heaps) < step / 2
        if tight and (np.abs(steps / step - 1) < 0.1).mean() > 0.7:
            return step
    return float(np.median(gaps))


def find_valleys(values: Floats) -> list[Valley]:
    """The valleys of a smoothed histogram that are deep, and deeper than counting noise."""
    if len(values) < _FEWEST_VALUES:
        return []
    low, high = np.quantile(values, [0.01, 0.99])
    levels = np.unique(values[(values >= low) & (values <= high)])
    if len(levels) < 2 or high - low < 1e-9 * max(abs(low), abs(high)):
        return []
    margin = (high - low) / 10
    counts, edges = np.histogram(values, _BINS, (low - margin, high + margin))
    # Wider than a sensor's resolution, or each of its steps would be a heap.
    bandwidth = max((high - low) * 0.12 * len(values) ** -0.2, resolution(levels))
    bins = np.arange(_BINS)
    kernel = np.exp(-0.5 * ((bins[:, None] - bins) * (edges[1] - edges[0]) / bandwidth) ** 2)
    height, noise = kernel @ counts, kernel**2 @ counts

    def parted(left: int, right: int) -> int | None:
        between = height[left:right]
        bottom = np.flatnonzero(between <= between.min() + 0.01)
        floor, peak = left + int(bottom[len(bottom) // 2]), min(left, right, key=height.item)
        drop = height[peak] - height[floor]
        clear = drop > _SIGMAS * np.sqrt(noise[peak] + noise[floor])
        return floor if clear and height[floor] < _DEEPEST_FLOOR * height[peak] else None

    # Going left to right, of two peaks that no valley parts the higher stands for both.
    rising = np.diff(height, prepend=0, append=0) > 0
    peaks: list[int] = []
    for peak in np.flatnonzero(rising[:-1] & ~rising[1:]).tolist():
        if not peaks or parted(peaks[-1], peak) is not None:
            peaks.append(peak)
        elif height[peak] > height[peaks[-1]]:
            peaks[-1] = peak

    found, passed = [], 0.0
    for left, right in pairwise(peaks):
        if (floor := parted(left, right)) is None:
            continue
        below = float((values < edges[floor]).mean())
        if min(below - passed, 1 - below) >= _SMALLEST_SHARE:
            depth = 1 - height[floor] / min(height[left], height[right])
            found.append(Valley(float(edges[floor]), float(depth), min(below, 1 - below)))
            passed = below
    return found
