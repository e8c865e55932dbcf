"""Fitted scikit-learn and LightGBM trees to the flat form, without importing either."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from runout.trees._forest import Forest

# LightGBM packs a split's kind into bits.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_SHIFT = 1, 2, 2
_MISSING_NONE, _MISSING_ZERO = 0, 1


def from_sklearn(
    trees: Sequence[Any],
    leaf_values: Sequence[np.ndarray] | None = None,
    *,
    base: np.ndarray | None = None,
    first_output: Sequence[int] | None = None,
) -> Forest:
    """Flatten ``tree_`` objects. They are averaged unless ``leaf_values`` says what each adds."""
    if leaf_values is None:
        leaf_values = [tree.value.reshape(tree.node_count, -1) / len(trees) for tree in trees]
    counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    children = np.column_stack([joined("children_left"), joined("children_right")])
    is_leaf = children[:, 0] < 0
    value = np.where(is_leaf[:, None], np.concatenate(leaf_values), 0.0)
    return Forest(
        n_features=int(trees[0].n_features),
        base=np.zeros(value.shape[1]) if base is None else np.array(base, dtype=np.float64),
        roots=roots.astype(np.int32),
        first_output=np.array(first_output or [0] * len(trees), dtype=np.int32),
        feature=np.where(is_leaf, -1, joined("feature")).astype(np.int32),
        threshold=_for_double_precision(joined("threshold")),
        missing_left=joined("missing_go_to_left").astype(bool),
        category_row=np.full(len(value), -1, dtype=np.int32),
        categories_left=np.zeros((0, 0), dtype=bool),
        children=(children + np.repeat(roots, counts)[:, None]).astype(np.int32),
        cover=joined("weighted_n_node_samples"),
        value=value,
    )


def _for_double_precision(threshold: np.ndarray) -> np.ndarray:
    """Thresholds that split float64 inputs as scikit-learn does after rounding them to float32."""
    below = threshold.astype(np.float32)
    below = np.where(below > threshold, np.nextafter(below, np.float32(-np.inf)), below)
    midpoint = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(midpoint.astype(np.float32) > below, np.nextafter(midpoint, -np.inf), midpoint)


def from_lightgbm(booster: Any) -> Forest:
    """Flatten a ``Booster``; its outputs are the raw scores."""
    header, *blocks = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")
    settings = dict(re.findall(r"^(\w+)=(.*)$", header, re.MULTILINE))
    outputs = int(settings["num_tree_per_iteration"])
    trees = [dict(line.split("=") for line in block.split("\n")[1:] if line) for block in blocks]
    if any(tree.get("is_linear") == "1" for tree in trees):
        raise ValueError("LightGBM models with linear_tree are not supported.")

    def joined(name: str, dtype: type = np.float64) -> np.ndarray:
        return np.array(" ".join(tree.get(name, "") for tree in trees).split(), dtype=dtype)

    # Each tree's splits come first, then its leaves, which LightGBM numbers ~0, ~1 and so on.
    leaves = joined("num_leaves", np.int64)
    counts = 2 * leaves - 1
    roots = np.cumsum(counts) - counts
    is_split = np.arange(counts.sum()) < np.repeat(roots + leaves - 1, counts)

    def per_node(at_splits: Any, at_leaves: Any, dtype: type, *shape: int) -> np.ndarray:
        array: np.ndarray = np.empty((len(is_split), *shape), dtype=dtype)
        array[is_split], array[~is_split] = at_splits, at_leaves
        return array

    child = np.column_stack([joined("left_child", np.int64), joined("right_child", np.int64)])
    first_split, first_leaf = (
        np.repeat(at, leaves - 1)[:, None] for at in (roots, roots + leaves - 1)
    )
    kind, threshold = joined("decision_type", np.int64), joined("threshold")
    categorical, missing = (kind & _CATEGORICAL) > 0, kind >> _MISSING_SHIFT
    if np.any((missing == _MISSING_ZERO) & ~categorical):
        raise ValueError("LightGBM models with zero_as_missing are not supported.")
    missing_left = np.where(missing == _MISSING_NONE, threshold >= 0, (kind & _DEFAULT_LEFT) > 0)
    scale = outputs / len(trees) if "\naverage_output" in header else 1.0
    return Forest(
        n_features=int(settings["max_feature_idx"]) + 1,
        base=np.zeros(outputs),
        roots=roots.astype(np.int32),
        first_output=(np.arange(len(trees)) % outputs).astype(np.int32),
        feature=per_node(joined("split_feature", np.int32), -1, np.int32),
        threshold=per_node(threshold, 0, np.float64),
        missing_left=per_node(missing_left, False, np.bool_),
        category_row=per_node(np.where(categorical, np.cumsum(categorical) - 1, -1), -1, np.int32),
        categories_left=_category_sets(trees),
        children=per_node(
            np.where(child < 0, first_leaf + ~child, first_split + child), 0, np.int32, 2
        ),
        cover=per_node(
            joined("internal_count"), np.maximum(joined("leaf_count"), 1e-300), np.float64
        ),
        value=per_node(0, scale * joined("leaf_value")[:, None], np.float64, 1),
    )


def _category_sets(trees: list[dict[str, str]]) -> np.ndarray:
    """A row of flags per split on categories, in the order of those splits."""
    sets = []
    for tree in trees:
        if "cat_threshold" in tree:
            words = np.array(tree["cat_threshold"].split(), dtype="<u4")
            bounds = np.array(tree["cat_boundaries"].split(), dtype=np.int64)
            sets += np.split(words, bounds[1:-1])
    packed = np.zeros((len(sets), max(map(len, sets), default=0)), dtype="<u4")
    for row, words in zip(packed, sets, strict=True):
        row[: len(words)] = words
    return np.unpackbits(packed.view(np.uint8), axis=1, bitorder="little").astype(bool)
