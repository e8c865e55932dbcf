"""A table of a forest's splits, with everything that TreeSHAP can precompute."""

from typing import NamedTuple

import numpy as np

from runout.data.kernels import kernel


class SplitTable(NamedTuple):
    """Each tree's splits, level by level. The k-th of a tree has the edges 2k + 1 and 2k + 2."""

    first: np.ndarray  # per tree, and one past the last
    orders: np.ndarray  # per tree: the quadrature points that make its values exact
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    category_row: np.ndarray
    depth: np.ndarray
    edge: np.ndarray  # that leads to it; 0 for a root
    earlier: np.ndarray  # the last edge above it that is on the same feature; 0 for none
    fraction: np.ndarray  # the share of training rows that follow its feature's edges so far
    share: np.ndarray  # of its own training rows, those that go left
    onward: np.ndarray  # splits x sides: the next split, or -1 at a leaf
    leaves: np.ndarray  # outputs per tree x (splits x sides)


@kernel
def build_split_table(
    roots: np.ndarray,
    feature: np.ndarray,
    children: np.ndarray,
    cover: np.ndarray,
    value: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    category_row: np.ndarray,
) -> SplitTable:
    count = 0
    for node in range(len(feature)):
        count += feature[node] >= 0
    table = SplitTable(
        np.zeros(len(roots) + 1, np.int64),
        np.zeros(len(roots), np.int64),
        np.zeros(count, np.uint32),
        np.zeros(count),
        np.zeros(count, np.bool_),
        np.zeros(count, np.int32),
        np.zeros(count, np.uint32),
        np.zeros(count, np.uint32),
        np.zeros(count, np.uint32),
        np.ones(count),
        np.zeros(count),
        np.full((count, 2), -1, np.int32),
        np.zeros((value.shape[1], 2 * count)),
    )
    nodes, distinct = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    k = end = 0
    for tree in range(len(roots)):
        start, nodes[end] = k, roots[tree]
        end += feature[roots[tree]] >= 0
        while k < end:
            node, edge = nodes[k], int(table.edge[k])
            table.feature[k], table.threshold[k] = feature[node], threshold[node]
            table.missing_left[k], table.category_row[k] = missing_left[node], category_row[node]
            while edge and table.feature[start + (edge - 1) // 2] != feature[node]:
                edge = int(table.edge[start + (edge - 1) // 2])
            if edge:
                above = start + (edge - 1) // 2
                part = table.share[above] if edge % 2 else 1 - table.share[above]
                table.earlier[k], table.fraction[k] = edge, table.fraction[above] * part
            distinct[k] += not edge
            table.orders[tree] = max(table.orders[tree], (distinct[k] + 1) // 2)
            table.share[k] = cover[children[node, 0]] / cover[node] if cover[node] > 0 else 0.0
            for side in range(2):
                child = children[node, side]
                for column in range(value.shape[1]):
                    table.leaves[column, 2 * k + side] = value[child, column]
                if feature[child] >= 0:
                    table.onward[k, side], nodes[end], distinct[end] = end, child, distinct[k]
                    table.edge[end] = 2 * (k - start) + 1 + side
                    table.depth[end] = table.depth[k] + 1
                    end += 1
            k += 1
        table.first[tree + 1] = k
    return table
