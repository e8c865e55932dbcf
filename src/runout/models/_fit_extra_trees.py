"""Extremely randomised trees, grown by scikit-learn and kept in the flat form.

On wide data, cuts on random features mostly miss. So the first trees see every feature, and each
later one sees a subset drawn in favour of those that the first found useful.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from scipy.special import ndtri
from sklearn.tree import ExtraTreeRegressor

from runout.data.examples import NUMBERS, Examples, FeatureKind, sample_rows
from runout.models._fit_options import FitOptions, subsample
from runout.models._members import VOTE_FLOOR, TreeMember
from runout.trees import Forest, from_sklearn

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
    x = np.asfortranarray(sample.x, dtype=np.float32)
    quantiles = _quantiles(x)
    medians = quantiles[:, _KNOTS // 2]
    np.copyto(x, medians, where=np.isnan(x))
    # Defects are often in long tails, so thresholds are drawn on normal scores, not the range.
    scales = _to_normal_scores(x, quantiles) if examples.classes else None

    is_large = len(examples.y) > _MANY_ROWS
    leaves = _MOST_LEAVES_WHEN_LARGE if is_large else _MOST_LEAVES
    settings = {
        "min_samples_leaf": 5 if is_large else 2 if examples.classes else 1,
        "max_leaf_nodes": leaves if len(x) > leaves else None,
        "random_state": np.random.RandomState(options.seed),
    }
    count = _TREES // (4 if options.light else 3 if is_large else 1)
    forest = _grow(x, sample.targets, sample.weights, count, settings)
    threshold = forest.threshold if scales is None else _original_thresholds(forest, scales)
    forest = replace(forest, threshold=threshold, missing_left=medians[forest.feature] <= threshold)
    return TreeMember(columns, forest, VOTE_FLOOR if examples.classes else None)


def _grow(
    x: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    count: int,
    settings: dict[str, Any],
) -> Forest:
    width, rng = x.shape[1], settings["random_state"]
    pilots = count if width <= _SUBSET else int(_PILOT_SHARE * count)
    trees, subsets, usefulness = [], [], np.zeros(width)
    with sklearn.config_context(skip_parameter_validation=True):
        for index in range(count):
            if index < pilots:
                subset, seen = np.arange(width), x
                tried = int(
                    np.clip(max(min(0.6 * width, 12), min(width, _SUBSET) / 4, width / 12), 1, 100)
                )
            else:
                odds = usefulness + 0.05 * usefulness.mean() + 1e-300
                subset = np.sort(rng.choice(width, _SUBSET, replace=False, p=odds / odds.sum()))
                seen, tried = x.T[subset].T, _SUBSET // 4
            learner = ExtraTreeRegressor(max_features=tried, **settings)
            trees.append(learner.fit(seen, targets, weights, check_input=False).tree_)
            subsets.append(subset)
            if index < pilots < count:
                usefulness += _feature_importance(trees[-1])
    forest = from_sklearn(trees)
    feature = [
        np.where(t.feature < 0, -1, s[t.feature.clip(0)])
        for t, s in zip(trees, subsets, strict=True)
    ]
    return replace(forest, feature=np.concatenate(feature).astype(np.int32))


def _feature_importance(tree: Any) -> np.ndarray:
    """Per feature, the summed square roots of its splits' gains, so that no one split dominates."""
    splits = np.flatnonzero((tree.feature >= 0) & (tree.n_node_samples >= _LEAST_NODE_TO_COUNT))
    error = tree.impurity * tree.weighted_n_node_samples
    gain = error[splits] - error[tree.children_left[splits]] - error[tree.children_right[splits]]
    return np.bincount(tree.feature[splits], np.sqrt(gain.clip(0)), tree.n_features)


def _quantiles(x: np.ndarray) -> np.ndarray:
    """Features x evenly spaced quantiles of the known values."""
    ordered = np.sort(x[sample_rows(np.arange(len(x)), 10_000)], axis=0)
    known = np.maximum((~np.isnan(ordered)).sum(axis=0), 1)
    picks = np.round(np.linspace(0, 1, _KNOTS)[:, None] * (known - 1)).astype(np.int64)
    return np.nan_to_num(np.take_along_axis(ordered, picks, axis=0)).T


def _to_normal_scores(x: np.ndarray, quantiles: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Rescale each column in place. Returns its scores and values at the knots."""
    scores = ndtri(np.linspace(0, 1, _KNOTS).clip(0.002, 0.998))
    is_new = np.diff(quantiles, axis=1, prepend=-np.inf) > 0
    scales = [(scores[new], values[new]) for values, new in zip(quantiles, is_new, strict=True)]
    for column, (levels, knots) in zip(x.T, scales, strict=True):
        column[:] = np.interp(column, knots, levels)
    return scales


def _original_thresholds(forest: Forest, scales: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    threshold = forest.threshold.copy()
    order = np.argsort(forest.feature, kind="stable")
    bounds = np.searchsorted(forest.feature[order], np.arange(len(scales) + 1))
    for column in np.flatnonzero(np.diff(bounds)):
        nodes = order[bounds[column] : bounds[column + 1]]
        threshold[nodes] = np.interp(threshold[nodes], *scales[column])
    return threshold
