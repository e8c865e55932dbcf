"""Prediction for many rows and small trees: every split is tried on all rows at once.

That is several times the comparisons of a descent. But each value is first replaced by its rank
among the thresholds of its feature, so one vector instruction compares 16 or 32 rows.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from runout.data.kernels import kernel

if TYPE_CHECKING:
    from runout.trees._forest import Forest

_MISSING = 2**16 - 1  # the rank of a missing value
_MOST_MEAN_NODES = 200  # of a tree; larger ones are quicker to descend
_FEWEST_SPLITS_PER_FEATURE = 50  # to pay for the ranks


class RankedSplits(NamedTuple):
    features: np.ndarray  # those that have splits
    offsets: np.ndarray  # of each one's thresholds
    thresholds: np.ndarray  # rising within a feature
    column: np.ndarray  # per node: its place in ``features``, or -1 at a leaf
    rank: np.ndarray  # per node: of its threshold


def ranked_splits(forest: "Forest") -> RankedSplits | None:
    """None if a sweep cannot serve this forest, or would be slower."""
    count, splits = len(forest.feature), np.flatnonzero(forest.feature >= 0)
    splits = splits[np.lexsort((forest.threshold[splits], forest.feature[splits]))]
    features, places, sizes = np.unique(
        forest.feature[splits], return_inverse=True, return_counts=True
    )
    if (
        len(forest.categories_left)
        or len(splits) <= _FEWEST_SPLITS_PER_FEATURE * len(features)
        or count > _MOST_MEAN_NODES * len(forest.roots)
        or max(sizes.max(), np.diff(forest.roots, append=count).max()) >= _MISSING
    ):
        return None
    offsets, (column, rank) = np.r_[0, sizes.cumsum()], np.full((2, count), -1)
    column[splits], rank[splits] = places, np.arange(len(splits)) - offsets[places]
    return RankedSplits(features, offsets, forest.threshold[splits], column, rank)


def sweep(forest: "Forest", splits: RankedSplits, rows: np.ndarray, total: np.ndarray) -> None:
    """Add the leaves that the rows reach to ``total``."""
    ranks = _ranks(rows, splits.features, splits.offsets, splits.thresholds)
    nodes = (splits.column, splits.rank, forest.missing_left, forest.children, forest.value)
    _sweep(ranks, forest.roots, forest.first_output, *nodes, total)


@kernel
def _ranks(
    rows: np.ndarray, features: np.ndarray, offsets: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Features x rows: how many thresholds lie below each value."""
    ranks = np.empty((len(features), len(rows)), np.uint16)
    x, below = np.empty(len(rows)), np.empty(len(rows), np.uint32)
    for place in range(len(features)):
        own = thresholds[offsets[place] : offsets[place + 1]]
        for row in range(len(rows)):
            x[row], below[row] = rows[row, features[place]], 0
        # A binary search of all rows in step, which never branches on the data.
        left = len(own)
        while left:
            half = np.uint32((left + 1) // 2)
            middles = own[half - 1 :]
            for row in range(len(rows)):
                below[row] += half * np.uint32(x[row] > middles[below[row]])
            left //= 2
        for row in range(len(rows)):
            ranks[place, row] = below[row] if x[row] == x[row] else _MISSING
    return ranks


@kernel
def _sweep(
    ranks: np.ndarray,
    roots: np.ndarray,
    first_output: np.ndarray,
    column: np.ndarray,
    rank: np.ndarray,
    missing_left: np.ndarray,
    children: np.ndarray,
    value: np.ndarray,
    total: np.ndarray,
) -> None:
    at, sums = np.empty(len(total), np.uint16), total.T.copy()  # nodes count from their root
    for tree in range(len(roots)):
        root, stop = roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(column)
        at[:] = 0
        for node in range(root, stop):
            if column[node] < 0:
                continue
            # Adding 1 wraps the rank of a missing value round to 0, which sends it left.
            shift, here = np.uint16(missing_left[node]), np.uint16(node - root)
            limit, place = np.uint16(rank[node] + shift), np.uint32(column[node])
            left, right = np.uint16(children[node, 0] - root), np.uint16(children[node, 1] - root)
            for row in range(len(at)):
                child = right if np.uint16(ranks[place, row] + shift) > limit else left
                at[row] = child if at[row] == here else at[row]
        for offset in range(value.shape[1]):
            leaves, output = value[root:stop, offset].copy(), np.uint32(first_output[tree] + offset)
            for row in range(len(at)):
                sums[output, row] += leaves[at[row]]
    for row in range(len(total)):
        for each in range(len(sums)):
            total[row, each] = sums[each, row]
