"""Exact path-dependent TreeSHAP by Gauss-Legendre quadrature.

On the path to a leaf, feature j has a share z of the training rows and an indicator o of whether
the explained row follows it. Shapley's weights are Beta integrals, so the leaf gives feature i

    value * (o_i - z_i) * integral over t in (0, 1) of the product, j != i, of z_j (1 - t) + o_j t.

The integrand is a polynomial, which half as many quadrature points as it has factors integrate
exactly. At a split that sends a share p left, with z and o as they were above it, let

    lean = o * (goes left - p)    and    scale = 1 / (z (1 - t) + t).

The product then goes down to the left times f = p + t * scale * lean, and to the right times 1 - f.
The sums over the leaves below come back up with the same weights, and the split's feature gets
product * z * scale^2 * lean * (left sum - right sum). So the cost is splits x points at any depth.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from runout.data.kernels import kernel
from runout.data.parallel import parallel_map, slices
from runout.trees._forest import Forest, category_goes_left
from runout.trees._splits import SplitTable

_ROWS_PER_BLOCK = 256
_FEW_ROWS = 12  # the loops of a block run over rows, and are mostly overhead for fewer


def tree_shap(forest: Forest, rows: np.ndarray) -> NDArray[np.float64]:
    """Rows x features x outputs; with ``forest.expected`` they add up to the prediction."""
    values = np.zeros((len(forest.checked(rows)), forest.n_features, len(forest.base)))
    table = forest.split_table
    trees = (table, forest.first_output, forest.categories_left)
    rules = _quadrature(int(table.orders.max(initial=1)))

    def explain(part: slice) -> None:
        columns = np.array(rows[part].T, dtype=np.float64, order="C")
        shares = np.zeros((len(forest.base), *columns.shape))
        _explain_block(columns, *trees, *rules, int(table.depth.max(initial=0)) + 1, shares)
        values[part] = shares.T

    if len(rows) < _FEW_ROWS:
        _explain_each(np.array(rows, dtype=np.float64, order="C"), *trees, *rules, values)
    else:
        parallel_map(explain, slices(len(rows), _ROWS_PER_BLOCK))
    return values


@cache
def _quadrature(most: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights on (0, 1); row k holds the rule with k + 1 points."""
    points, weights = np.zeros((2, most, most))
    for row in range(most):
        nodes, masses = np.polynomial.legendre.leggauss(row + 1)
        points[row, : row + 1], weights[row, : row + 1] = (nodes + 1) / 2, masses / 2
    return points, weights


@kernel
def _explain_block(
    columns: np.ndarray,
    table: SplitTable,
    first_output: np.ndarray,
    categories_left: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    levels: int,
    shares: np.ndarray,
) -> None:
    """One walk of each tree, in which every inner loop runs over the rows without a branch."""
    rows, most, outputs = columns.shape[1], len(points), len(table.leaves)
    path, visits = np.zeros(levels, np.int64), np.zeros(levels, np.int64)
    # Level d + 1 of `follows` is o for the edge out of depth d; level 0 stands for no edge.
    follows, lean = np.ones((levels + 1, rows)), np.zeros((levels, rows))
    scale, product = np.zeros((levels, most)), np.zeros((levels, most, rows))
    below = np.zeros((2 * levels + 2, most, rows))  # of depth d: 2d for a left child, else 2d + 1
    for job in range(len(first_output) * outputs):
        tree, column = job // outputs, job % outputs
        order, output, start = table.orders[tree], first_output[tree] + column, table.first[tree]
        for q in range(order):
            for r in range(rows):
                product[0, q, r] = weights[order - 1, q]
        d, path[0], visits[0] = 0 if order else -1, start, 0
        while d >= 0:
            k, side = path[d], visits[d]
            split, edge, z, p = (
                table.feature[k],
                table.earlier[k],
                table.fraction[k],
                table.share[k],
            )
            e = table.depth[start + (edge - 1) // 2] + 1 if edge else 0
            visits[d] += 1
            if side == 0 and table.category_row[k] >= 0:
                for r in range(rows):
                    left = category_goes_left(
                        columns[split, r], categories_left, table.category_row[k]
                    )
                    lean[d, r] = follows[e, r] * (left - p)
            elif side == 0:
                limit, default = table.threshold[k], table.missing_left[k]
                for r in range(rows):
                    x = columns[split, r]
                    lean[d, r] = follows[e, r] * (((x <= limit) | ((x != x) & default)) - p)
            for q in range(order if side == 0 else 0):
                scale[d, q] = 1 / (z + (1 - z) * points[order - 1, q])

            if side == 2:
                own = 2 * d + (visits[d - 1] - 1 if d else 0)
                for q in range(order):
                    pull, worth = points[order - 1, q] * scale[d, q], z * scale[d, q] ** 2
                    for r in range(rows):
                        right = below[2 * d + 3, q, r]
                        gap = below[2 * d + 2, q, r] - right
                        below[own, q, r] = right + (p + pull * lean[d, r]) * gap
                        shares[output, split, r] += worth * product[d, q, r] * lean[d, r] * gap
                d -= 1
            elif table.onward[k, side] < 0:
                leaf = table.leaves[column, 2 * k + side]
                for q in range(order):
                    for r in range(rows):
                        below[2 * d + 2 + side, q, r] = leaf
            else:
                sign, part = 1.0 - 2 * side, 1 - p if side else p
                for r in range(rows):
                    follows[d + 1, r] = sign * lean[d, r] + part * follows[e, r] > 0.5
                for q in range(order):
                    pull = sign * points[order - 1, q] * scale[d, q]
                    for r in range(rows):
                        product[d + 1, q, r] = product[d, q, r] * (part + pull * lean[d, r])
                d += 1
                path[d], visits[d] = table.onward[k, side], 0


@kernel
def _explain_each(
    rows: np.ndarray,
    table: SplitTable,
    first_output: np.ndarray,
    categories_left: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
) -> None:
    """The same sums for a row at a time, in which every inner loop runs over a tree's splits."""
    most = 0
    for tree in range(len(first_output)):
        most = max(most, table.first[tree + 1] - table.first[tree])
    # By edge, then by split.
    follows, product, below = np.ones(2 * most + 1), np.ones(2 * most + 1), np.ones(2 * most + 1)
    lean, factor, worth, credit = np.ones(most), np.ones(most), np.ones(most), np.ones(most)
    for job in range(len(first_output) * len(rows)):
        tree, row = job // len(rows), job % len(rows)
        start, stop, order = table.first[tree], table.first[tree + 1], table.orders[tree]
        count, own = stop - start, slice(start, stop)
        split, edge, earlier = table.feature[own], table.edge[own], table.earlier[own]
        z, p, kind = table.fraction[own], table.share[own], table.category_row[own]
        limit, default = table.threshold[own], table.missing_left[own]
        for k in range(count):
            x = rows[row, split[k]]
            lean[k] = (x <= limit[k]) | ((x != x) & default[k])
        for k in range(count if len(categories_left) else 0):
            if kind[k] >= 0:
                lean[k] = category_goes_left(rows[row, split[k]], categories_left, kind[k])
        for k in range(count):
            was, left = follows[earlier[k]], lean[k]
            follows[2 * k + 1], follows[2 * k + 2] = was * left, was - was * left
            lean[k] = was * (left - p[k])
        for column in range(len(table.leaves)):
            leaves = table.leaves[column, 2 * start : 2 * stop]
            for k in range(count):
                credit[k], below[2 * k + 1], below[2 * k + 2] = 0, leaves[2 * k], leaves[2 * k + 1]
            for q in range(order):
                t, product[0] = points[order - 1, q], weights[order - 1, q]
                for k in range(count):
                    scale = 1 / (z[k] + (1 - z[k]) * t)
                    factor[k] = p[k] + t * scale * lean[k]
                    worth[k] = z[k] * scale * scale * lean[k]
                for k in range(count):
                    above, f = product[edge[k]], factor[k]
                    product[2 * k + 1], product[2 * k + 2] = above * f, above - above * f
                for back in range(count):
                    j = np.uint32(count - 1 - back)  # unsigned, to spare the check for negatives
                    right = below[np.uint32(2 * j + 2)]
                    gap = below[np.uint32(2 * j + 1)] - right
                    below[edge[j]] = right + factor[j] * gap
                    credit[j] += worth[j] * product[edge[j]] * gap
            for k in range(count):
                values[row, split[k], first_output[tree] + column] += credit[k]
