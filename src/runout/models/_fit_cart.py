"""CART: one tree, grown and then pruned back by cost complexity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.data.examples import NUMBERS, Examples, FeatureKind
from runout.models._fit_options import FitOptions, inner_splits, subsample
from runout.models._members import TreeMember
from runout.trees import Forest, from_sklearn, grow_best_tree, prune_tree

SMALL_TREE_LEAVES = 8
_MOST_ROWS = 20_000
_MOST_LEAVES = 4000
_CELLS_FOR_SMALL_TREE = 500_000
_STRENGTHS = np.r_[0, np.geomspace(1e-5, 0.5, 40)]  # per leaf, as shares of the root's cost


@dataclass(frozen=True)
class _UnprunedTree:
    """An unpruned tree, with each node's prediction and what it would cost as a leaf."""

    tree: Any
    means: np.ndarray  # nodes x outputs
    costs: np.ndarray

    def is_leaf(self, strengths: np.ndarray) -> np.ndarray:
        """Nodes x strengths: where the subtree of least cost + strength x leaves stops."""
        left, right = self.tree.children_left, self.tree.children_right
        best = self.costs[:, None] + strengths * self.costs[0]
        stops = np.ones(best.shape, dtype=bool)
        for node in np.flatnonzero(left >= 0)[::-1]:
            below = best[left[node]] + best[right[node]]
            stops[node] = best[node] <= below
            best[node] = np.minimum(best[node], below)
        return stops

    def summed_over_leaves(self, stops: np.ndarray, per_node: np.ndarray) -> np.ndarray:
        """Per strength, the sum of a figure over the leaves of the pruned tree."""
        left, right = self.tree.children_left, self.tree.children_right
        totals = np.repeat(per_node[:, None], stops.shape[1], axis=1)
        for node in np.flatnonzero(left >= 0)[::-1]:
            totals[node] = np.where(
                stops[node], totals[node], totals[left[node]] + totals[right[node]]
            )
        return totals[0]


def _grow(sample: Examples, criterion: str, seed: int) -> _UnprunedTree:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    most = _MOST_LEAVES if len(sample.y) > _MOST_LEAVES else None
    settings = {"max_leaf_nodes": most, "random_state": seed}
    if sample.classes:
        learner = DecisionTreeClassifier(criterion=criterion, **settings)
    else:
        learner = DecisionTreeRegressor(**settings)
    tree = learner.fit(sample.x, sample.y, sample.shares).tree_
    means = tree.value[:, 0]
    if sample.classes:
        every = np.zeros((tree.node_count, sample.classes))
        every[:, learner.classes_.astype(np.int64)] = means
        means = every[:, -sample.outputs :]
    return _UnprunedTree(tree, means, tree.impurity * tree.weighted_n_node_samples)


def _held_out_errors(grown: _UnprunedTree, held: Examples) -> np.ndarray:
    """Per node, the squared error of the held-out rows that pass through it."""
    passes, targets = grown.tree.decision_path(held.x).T, held.targets
    weighted = held.shares[:, None] * targets
    errors = passes @ (weighted * targets) - 2 * grown.means * (passes @ weighted)
    return (errors + grown.means**2 * (passes @ held.shares)[:, None]).sum(axis=1)


def _ranked_categories(sample: Examples) -> tuple[Examples, dict[int, np.ndarray]]:
    """Order categories by their outcome, so that a threshold finds the best set of them."""
    targets = sample.targets
    outcome = targets[:, targets.var(axis=0).argmax()]
    x, ranks = sample.x.astype(np.float32), {}
    for column in sample.columns(FeatureKind.CATEGORY):
        known = x[:, column] >= 0
        codes = x[known, column].astype(np.int64)
        counts = np.bincount(codes)
        means = np.bincount(codes, outcome[known]) / np.where(counts, counts, np.nan)
        ranks[column] = np.where(counts > 0, means.argsort().argsort(), np.inf)
        x[:, column] = len(counts)  # missing goes with the last, as never-seen categories do
        x[known, column] = ranks[column][codes]
    return replace(sample, x=x), ranks


def _as_member(
    grown: _UnprunedTree,
    stops: np.ndarray,
    ranks: dict[int, np.ndarray],
    columns: np.ndarray,
    sample: Examples,
) -> TreeMember:
    forest = prune_tree(from_sklearn([grown.tree], [grown.means]), stops, grown.means)
    floor = float(np.clip(1 / forest.cover.max() ** 0.75, 1e-4, 0.01)) if sample.classes else None
    return TreeMember(columns, _with_category_sets(forest, ranks), floor)


def _with_category_sets(forest: Forest, ranks: dict[int, np.ndarray]) -> Forest:
    nodes = np.flatnonzero(np.isin(forest.feature, list(ranks)))
    sets = np.zeros((len(nodes), max(map(len, ranks.values()), default=0)), dtype=bool)
    for row, node in zip(sets, nodes, strict=True):
        own = ranks[forest.feature[node]]
        row[: len(own)] = own <= forest.threshold[node]
    category_row = forest.category_row.copy()
    category_row[nodes] = np.arange(len(nodes))
    return replace(forest, category_row=category_row, categories_left=sets)


def fit_cart(
    examples: Examples,
    options: FitOptions,
    *,
    criterion: str = "gini",
    ccp_alpha: float | None = None,
) -> TreeMember:
    """Fit one pruned tree. Without ``ccp_alpha``, inner folds choose how far to prune."""
    columns = examples.columns(*NUMBERS, FeatureKind.CATEGORY)
    sample = subsample(examples, columns, options.rows(_MOST_ROWS), options.seed)
    if not sample.classes:
        centre, sample = sample.y.mean(), replace(sample, y=sample.y - sample.y.mean())
    sample, ranks = _ranked_categories(sample)
    grown = _grow(sample, criterion, options.seed)
    if ccp_alpha is None:
        errors = np.zeros(len(_STRENGTHS))
        for train, held in inner_splits(sample, 3 if options.light else 5, options.seed):
            inner = _grow(sample.only(train), criterion, options.seed)
            held_errors = _held_out_errors(inner, sample.only(held))
            errors += inner.summed_over_leaves(inner.is_leaf(_STRENGTHS), held_errors)
        strength = _STRENGTHS[errors <= errors.min() * 1.005][-1] if errors.any() else 0.0
    else:
        strength = ccp_alpha * len(sample.y) / (grown.costs[0] or 1)
    if not sample.classes:
        grown = replace(grown, means=grown.means + centre)
    return _as_member(grown, grown.is_leaf(np.array([strength]))[:, 0], ranks, columns, sample)


def fit_small_tree(examples: Examples, options: FitOptions) -> TreeMember:
    """A tree for display: few leaves, plain features only, and only significant splits."""
    columns = examples.columns(FeatureKind.NUMBER)
    columns = columns if len(columns) else examples.columns(*NUMBERS)  # pictures have no others
    most = int(np.clip(_CELLS_FOR_SMALL_TREE // max(len(columns), 1), 2000, _MOST_ROWS))
    sample, ranks = _ranked_categories(subsample(examples, columns, most, options.seed))
    rows = len(sample.y)
    size = {"least": max(rows // 1000, 3), "leaves": 2 * SMALL_TREE_LEAVES}
    tree, costs = grow_best_tree(sample.x, sample.y, sample.classes, sample.shares, **size)
    grown = _UnprunedTree(tree, tree.value[:, -sample.outputs :], costs)
    # A split must gain as much log-likelihood as the best of all candidates gains by chance.
    chance = np.log(len(columns)) + np.log(rows) / 2
    unit = (
        1 / np.log(2)
        if sample.classes
        else 2 * grown.costs[grown.tree.children_left < 0].sum() / rows
    )
    strengths = np.maximum(_STRENGTHS, chance * unit / (grown.costs[0] or 1))
    stops = grown.is_leaf(strengths)
    fits = grown.summed_over_leaves(stops, np.ones(len(stops))) <= SMALL_TREE_LEAVES
    return _as_member(grown, stops[:, fits.argmax()], ranks, columns, sample)
