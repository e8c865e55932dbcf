"""A process window: a range for each factor, grown in a model or fitted to the parts made."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from runout.data.tags import saved
from runout.doe._design import DesignFactor, indicators
from runout.doe._region import TriedRegion

_ROUNDS, _POINTS_PER_SLAB = 24, 96
_FIRST_STEP, _LAST_STEP = 0.02, 0.004  # of a factor's range
_PRICES = (0.1, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94)
_LEAST_GAIN = 0.5  # in good parts, for which a limit is moved
_FEWEST_PARTS = 5
_SLACK = 0.25  # of the range of the parts inside, by which a limit may lie beyond them


@saved("doe.window")
@dataclass(frozen=True)
class ProcessWindow:
    """Limits on the columns of ``indicators``: a label is allowed if its ``high`` is 1."""

    factors: tuple[DesignFactor, ...]
    low: np.ndarray
    high: np.ndarray

    def holds(self, settings: np.ndarray) -> np.ndarray:
        columns = indicators(self.factors, settings)
        return np.asarray(((self.low <= columns) & (columns <= self.high)).all(axis=1))

    @property
    def choices(self) -> list[np.ndarray]:
        """Per factor, its low and high, or the indices of its allowed labels."""
        cuts = np.cumsum([len(factor.levels) or 1 for factor in self.factors])[:-1]
        each = zip(self.factors, np.split(self.low, cuts), np.split(self.high, cuts), strict=True)
        return [
            np.flatnonzero(low if low.any() else high) if factor.levels else np.r_[low, high]
            for factor, low, high in each
        ]

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Settings drawn evenly from the window."""
        columns = (
            rng.choice(own, count) if factor.levels else rng.uniform(own[0], own[1], count)
            for factor, own in zip(self.factors, self.choices, strict=True)
        )
        return np.column_stack([*columns]).astype(np.float64)


def grow_window(
    is_good: Callable[[np.ndarray], bool],
    start: np.ndarray,
    bounds: np.ndarray,
    region: TriedRegion,
    rng: np.random.Generator,
) -> ProcessWindow:
    """Push each limit out from ``start``, while a sample of the added slab ``is_good``.

    So what is promised holds at the edges too, and not only on average. Labels stay as they are.
    """
    factors, box = region.factors, np.array([start, start])
    spans = np.array([0 if factor.levels else factor.high - factor.low for factor in factors])
    finest = np.maximum(_LAST_STEP * spans, 10.0**-region.decimals)
    steps = np.tile(np.maximum(_FIRST_STEP * spans, finest) * (spans > 0), (2, 1))
    for _, factor, side in product(range(_ROUNDS), range(len(factors)), (0, 1)):
        if (step := steps[side, factor]) < finest[factor]:
            continue
        wider = box[side].copy()
        wider[factor] += step if side else -step
        edge = region.rounded(wider).clip(*bounds)[factor]
        if edge == box[side, factor]:
            continue
        slab = box.copy()
        slab[:, factor] = sorted((edge, box[side, factor]))
        if is_good(rng.uniform(slab[0], slab[1], (_POINTS_PER_SLAB, len(start)))):
            box[side, factor], steps[side, factor] = edge, min(1.5 * step, spans[factor] / 12)
            steps[side, factor] = max(steps[side, factor], finest[factor])
        else:
            steps[side, factor] *= 0.4
    return ProcessWindow(factors, *indicators(factors, box))


def window_of_parts(
    region: TriedRegion, settings: np.ndarray, good: np.ndarray, least: float
) -> ProcessWindow:
    """The box with the most ``good`` parts, less a price for every part in it.

    The price rises until the share of good ones is ``least``. If it never is, the box with the
    highest lower bound on that share is taken.
    """
    columns = indicators(region.factors, settings)
    box = np.array([columns.min(axis=0), columns.max(axis=0)])
    found: list[tuple[float, np.ndarray, np.ndarray]] = []
    for price in (0, *_PRICES):
        box = _improved(box, columns, good - price) if price else box
        own = good[inside := ((box[0] <= columns) & (columns <= box[1])).all(axis=1)]
        if found and len(own) < _FEWEST_PARTS:
            break
        share = (own.sum() + 1) / (len(own) + 2)
        bound = share - 2 * np.sqrt(max(share * (1 - share), 0) / len(own))
        found.append((np.inf if own.mean() >= least else bound, box, inside))
        if own.mean() >= least:
            break
    _, box, inside = max(found, key=lambda each: each[0])
    held = columns[inside]
    slack = _SLACK * np.ptp(held, axis=0)
    box = box.clip(held.min(axis=0) - slack, held.max(axis=0) + slack)
    scale = 10.0 ** np.repeat(region.decimals, [len(f.levels) or 1 for f in region.factors])
    # Limits that are rounded stay beyond the parts which they hold.
    box = (box * scale).round() / scale
    box = np.array([np.minimum(box[0], held.min(axis=0)), np.maximum(box[1], held.max(axis=0))])
    is_label = np.concatenate([[bool(f.levels)] * (len(f.levels) or 1) for f in region.factors])
    low, high = np.where(is_label, [held.min(axis=0), held.max(axis=0)], box)
    return ProcessWindow(region.factors, low, high)


def _improved(box: np.ndarray, columns: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """Give one column after another the range that adds most to the worth inside the box."""
    box = box.copy()
    while True:
        outside = (columns < box[0]) | (columns > box[1])
        failed, moves = outside.sum(axis=1), []
        for place, column in enumerate(columns.T):
            rows = failed == outside[:, place]  # inside all other limits
            values, codes = np.unique(column[rows], return_inverse=True)
            sums = np.r_[0, np.bincount(codes, worth[rows]).cumsum()]
            stop = 1 + int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax())
            first = int(sums[:stop].argmin())
            edges = np.r_[column.min(), (values[1:] + values[:-1]) / 2, column.max()]
            moves.append((sums[stop] - sums[first], place, edges[first], edges[stop]))
        total, place, *ends = max(moves)
        if total < worth[failed == 0].sum() + _LEAST_GAIN:
            return box
        box[:, place] = ends
