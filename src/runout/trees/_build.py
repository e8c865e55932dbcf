"""Building and pruning forests in the flat form."""

from dataclasses import replace

import numpy as np

from runout.trees._forest import Forest


def prune_tree(tree: Forest, stops: np.ndarray, values: np.ndarray) -> Forest:
    """One tree, cut at the nodes in ``stops``; ``values`` are the nodes' predictions."""
    reached = np.zeros(len(stops), dtype=bool)
    reached[0] = True
    for node in np.flatnonzero(~stops):
        reached[tree.children[node]] = reached[node]
    is_split = ~stops[reached]
    return replace(
        tree,
        feature=np.where(is_split, tree.feature[reached], -1).astype(np.int32),
        threshold=tree.threshold[reached],
        missing_left=tree.missing_left[reached],
        category_row=tree.category_row[reached],
        children=((reached.cumsum() - 1)[tree.children[reached]] * is_split[:, None]).astype(
            np.int32
        ),
        cover=tree.cover[reached],
        value=values[reached] * ~is_split[:, None],
    )


def oblivious_forest(
    n_features: int,
    depth: int,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaf_covers: np.ndarray,
    leaf_values: np.ndarray,
    first_output: np.ndarray,
    outputs: int,
) -> Forest:
    """Complete trees with one split per level (trees x depth); missing values go right."""
    trees, leaves = len(first_output), 2**depth
    level = np.repeat(np.arange(depth), 2 ** np.arange(depth))
    roots = np.arange(trees) * (2 * leaves - 1)
    covers = leaf_covers.reshape(trees, leaves)

    def with_leaves(at_splits: np.ndarray, at_leaves: np.ndarray | float) -> np.ndarray:
        return np.hstack([at_splits, np.broadcast_to(at_leaves, (trees, leaves))]).ravel()

    inner = [covers.reshape(trees, 2**k, leaves >> k).sum(axis=2) for k in range(depth)]
    left = with_leaves(roots[:, None] + 2 * np.arange(leaves - 1) + 1, 0)
    return Forest(
        n_features=n_features,
        base=np.zeros(outputs),
        roots=roots.astype(np.int32),
        first_output=first_output.astype(np.int32),
        feature=with_leaves(features.reshape(trees, depth)[:, level], -1).astype(np.int32),
        threshold=with_leaves(thresholds.reshape(trees, depth)[:, level], 0).astype(np.float64),
        missing_left=np.zeros(len(left), dtype=bool),
        category_row=np.full(len(left), -1, dtype=np.int32),
        categories_left=np.zeros((0, 0), dtype=bool),
        children=np.column_stack([left, left + 1]).astype(np.int32),
        cover=with_leaves(np.hstack(inner), covers).astype(np.float64),
        value=with_leaves(np.zeros((trees, leaves - 1)), leaf_values.reshape(trees, leaves))[
            :, None
        ],
    )
