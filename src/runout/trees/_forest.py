"""The flat form of a sum of trees, and its predictor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runout.data.kernels import kernel
from runout.data.parallel import parallel_map, slices
from runout.data.tags import saved
from runout.trees._splits import SplitTable, build_split_table
from runout.trees._sweep import ranked_splits, sweep

_ROWS_PER_TASK = 2048
_ROWS_PER_BLOCK = 128
_ROWS_TO_SWEEP = 20_000  # fewer do not pay for preparing it


@saved("trees.forest")
@dataclass(frozen=True)
class Forest:
    """A sum of trees whose nodes share flat arrays. Children stand after their parent.

    A row goes left where its value is at most ``threshold``, or, at a split on categories, where
    its code is set in that node's row of ``categories_left``.
    """

    n_features: int
    base: NDArray[np.float64]  # per output: added to the sum of the leaves
    roots: NDArray[np.int32]
    first_output: NDArray[np.int32]  # per tree: the output that its first leaf value adds to
    feature: NDArray[np.int32]  # -1 at a leaf
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    category_row: NDArray[np.int32]  # -1 at a split on a number
    categories_left: NDArray[np.bool_]
    children: NDArray[np.int32]  # nodes x (left, right)
    cover: NDArray[np.float64]  # the weight of the training rows that reach a node
    value: NDArray[np.float64]  # nodes x outputs per tree; zero except at leaves

    def __post_init__(self) -> None:
        # Kernels check no bounds, so a damaged model file must stop here.
        nodes = len(self.feature)
        per_node = (self.threshold, self.missing_left, self.category_row, self.cover, self.value)
        splits = np.flatnonzero(self.feature >= 0)
        sound = (
            all(len(array) == nodes for array in per_node)
            and self.children.shape == (nodes, 2)
            and self.first_output.shape == self.roots.shape
            and _within(self.roots, 0, nodes)
            and _within(self.feature, -1, self.n_features)
            and _within(self.category_row, -1, len(self.categories_left))
            and _within(self.first_output, 0, len(self.base) - self.value.shape[1] + 1)
            and _within(self.children[splits], splits[:, None] + 1, nodes)
            and _are_trees(self.roots, splits, self.children[splits])
        )
        if not sound:
            raise ValueError("the arrays of a forest do not fit together")

    @property
    def splits(self) -> tuple[np.ndarray, ...]:
        """What a kernel needs to send a row left or right."""
        return self.threshold, self.missing_left, self.category_row, self.categories_left

    @cached_property
    def split_table(self) -> SplitTable:
        nodes = (self.feature, self.children, self.cover, self.value)
        return build_split_table(self.roots, *nodes, *self.splits[:3])

    @cached_property
    def expected(self) -> NDArray[np.float64]:
        """The mean output over the training rows, from which SHAP values start."""
        tree = np.searchsorted(self.roots, np.arange(len(self.feature)), side="right") - 1
        weighted = self.value * (self.cover / self.cover[self.roots][tree])[:, None]
        total = self.base.copy()
        for column in range(self.value.shape[1]):
            total += np.bincount(self.first_output[tree] + column, weighted[:, column], len(total))
        return total

    def checked(self, rows: np.ndarray) -> np.ndarray:
        """Refuse a matrix of another shape than the trees were grown on."""
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise ValueError(
                f"Expected rows of {self.n_features} features, got shape {rows.shape}."
            )
        return rows

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Features and children such that a leaf leads to itself, and the greatest depth."""
        is_split = self.feature >= 0
        onward = np.where(is_split[:, None], self.children, np.arange(len(is_split))[:, None])
        depth, level = 0, self.roots
        while len(level := level[is_split[level]]):
            depth, level = depth + 1, np.unique(self.children[level])
        return np.maximum(self.feature, 0).astype(np.uint32), onward.astype(np.uint32), depth

    def predict(self, rows: np.ndarray) -> NDArray[np.float64]:
        """The sum of the trees: rows x outputs."""
        total = np.tile(self.base, (len(self.checked(rows)), 1))

        shape = (self.roots, self.first_output, *self._steps, self.value)
        ranked = ranked_splits(self) if len(rows) >= _ROWS_TO_SWEEP else None

        def add(part: slice) -> None:
            block = np.array(rows[part], dtype=np.float64, order="C")
            if ranked:
                sweep(self, ranked, block, total[part])
                return
            is_plain = not len(self.categories_left) and not np.isnan(block.min(initial=0.0))
            _add_leaves(block, is_plain, *shape, *self.splits, total[part])

        parallel_map(add, slices(len(rows), _ROWS_PER_TASK))
        return total


def _within(values: np.ndarray, low: int | np.ndarray, stop: int) -> bool:
    return bool(np.all((values >= low) & (values < stop)))


def _are_trees(roots: np.ndarray, splits: np.ndarray, children: np.ndarray) -> bool:
    """Whether each tree's nodes stand together, and no node has two parents."""
    trees = np.searchsorted(roots, np.column_stack([splits, children]), side="right")
    return bool(
        np.all(np.diff(roots) > 0)
        and np.all(trees == trees[:, :1])
        and np.bincount(children.ravel()).max(initial=0) <= 1
    )


@kernel
def category_goes_left(code: float, categories: np.ndarray, row: int) -> bool:
    """Whether a category goes left. Missing and never-seen categories go right."""
    return 0 <= code < categories.shape[1] and categories[row, int(code)]


@kernel
def _add_leaves(
    rows: np.ndarray,
    is_plain: bool,
    roots: np.ndarray,
    first_output: np.ndarray,
    feature: np.ndarray,
    onward: np.ndarray,
    depth: int,
    value: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    category_row: np.ndarray,
    categories_left: np.ndarray,
    total: np.ndarray,
) -> None:
    # Many rows descend a tree together, level by level. No step waits for the one before it or
    # branches on the data, and unsigned indices spare the check for negative ones.
    at = np.zeros(_ROWS_PER_BLOCK, np.uint32)
    steps = onward.reshape(-1)
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        block, sums = rows[start : start + _ROWS_PER_BLOCK], total[start : start + _ROWS_PER_BLOCK]
        for tree in range(len(roots)):
            for row in range(len(block)):
                at[row] = roots[tree]
            for _ in range(depth):
                moved = np.uint32(0)
                if is_plain:
                    for row in range(len(block)):
                        node = at[row]
                        right = np.uint32(block[row, feature[node]] > threshold[node])
                        at[row] = child = steps[node + node + right]
                        moved |= child ^ node
                else:
                    for row in range(len(block)):
                        node = at[row]
                        x = block[row, feature[node]]
                        if category_row[node] >= 0:
                            left = category_goes_left(x, categories_left, category_row[node])
                        else:
                            left = (x <= threshold[node]) | ((x != x) & missing_left[node])
                        at[row] = child = steps[node + node + np.uint32(not left)]
                        moved |= child ^ node
                if not moved:
                    break
            for column in range(value.shape[1]):
                output = np.uint32(first_output[tree] + column)
                for row in range(len(block)):
                    sums[row, output] += value[at[row], column]
