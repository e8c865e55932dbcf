"""Extremely randomised trees, kept in the flat form.

On wide data, cuts on random features mostly miss. So the first trees see every feature, and each
later one sees a subset drawn in favour of those that the first found useful.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from runout.data.examples import NUMBERS, Examples, FeatureKind, sample_rows
from runout.models._fit_options import FitOptions, subsample
from runout.models._members import VOTE_FLOOR, TreeMember
from runout.trees import from_sklearn, grow_random_tree

_MOST_ROWS = 20_000
_MOST_CELLS = 6_000_000
_MANY_ROWS = 10_000
_MOST_LEAVES = 1500
_MOST_LEAVES_WHEN_LARGE = 256
_TREES = 120
_SUBSET = 100
_PILOT_SHARE = 0.2
_LEAST_NODE_TO_COUNT = 30  # smaller nodes split on chance
_KNOTS = 33


def fit_extra_trees(examples: Examples, options: FitOptions) -> TreeMember:
    """Fit extra trees. A regressor on class indicators equals the Gini criterion."""
    columns = examples.columns(*NUMBERS, FeatureKind.QUANTILE)
    cells = _MOST_CELLS // (3 if options.light else 1)
    most = int(np.clip(cells // len(columns), 2000, _MOST_ROWS))
    sample = subsample(examples, columns, options.rows(most), options.seed)
    x = np.array(sample.x.T, dtype=np.float32, order="C")
    knots = _quantiles(x)
    medians = knots[:, _KNOTS // 2]
    np.copyto(x, medians[:, None], where=np.isnan(x))
    # Defects are often in long tails, so thresholds are drawn on normal scores, not the range.
    scale = (knots, _normal_scores(knots)) if examples.classes else (np.zeros((0, 0)),) * 2

    is_large = len(examples.y) > _MANY_ROWS
    count = _TREES // (4 if options.light else 3 if is_large else 1)
    width, rng = len(x), np.random.default_rng(options.seed)
    grow = partial(
        grow_random_tree,
        *(x, sample.targets.astype(np.float64), sample.shares.astype(np.float64), scale),
        least=5 if is_large else 2 if examples.classes else 1,
        leaves=_MOST_LEAVES_WHEN_LARGE if is_large else _MOST_LEAVES,
        rng=rng,
    )
    tried = int(np.clip(max(min(0.6 * width, 12), min(width, _SUBSET) / 4, width / 12), 1, 100))
    trees, usefulness = [], np.zeros(width)
    for _ in range(count if width <= _SUBSET else int(_PILOT_SHARE * count)):
        tree, gains, sizes = grow(np.arange(width), tried=tried)
        counted = (tree.feature >= 0) & (sizes >= _LEAST_NODE_TO_COUNT)
        # Square roots, so that no one split dominates.
        usefulness += np.bincount(tree.feature[counted], np.sqrt(gains[counted]), width)
        trees.append(tree)
    odds = usefulness + 0.05 * usefulness.mean() + 1e-300
    while len(trees) < count:
        subset = rng.choice(width, _SUBSET, replace=False, p=odds / odds.sum())
        trees.append(grow(subset, tried=_SUBSET // 4)[0])
    forest = from_sklearn(trees)
    forest = replace(forest, missing_left=medians[forest.feature] <= forest.threshold)
    return TreeMember(columns, forest, VOTE_FLOOR if examples.classes else None)


def _quantiles(x: np.ndarray) -> np.ndarray:
    """Features x evenly spaced quantiles of the known values."""
    ordered = np.sort(x.take(sample_rows(np.arange(x.shape[1]), 10_000), axis=1))
    known = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True), 1)
    picks = np.round(np.linspace(0, 1, _KNOTS) * (known - 1)).astype(np.int64)
    return np.nan_to_num(np.take_along_axis(ordered, picks, axis=1)).astype(np.float64)


def _normal_scores(knots: np.ndarray) -> np.ndarray:
    """Equal knots share the score of the first of them."""
    scores = ndtri(np.linspace(0, 1, _KNOTS).clip(0.002, 0.998))
    is_new = np.diff(knots, axis=1, prepend=-np.inf) > 0
    return np.maximum.accumulate(np.where(is_new, scores, -np.inf), axis=1)
