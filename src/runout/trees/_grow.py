"""Growing one tree, best split first, with random cuts or with the best ones.

scikit-learn's trees are several times slower on wide data, and take seconds to import.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from runout.data.kernels import kernel


@dataclass(frozen=True)
class GrownTree:
    """Arrays per node, named as in scikit-learn's ``tree_``, which ``from_sklearn`` reads."""

    n_features: int
    feature: np.ndarray  # -1 at a leaf
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    children_left: np.ndarray  # -1 at a leaf
    weighted_n_node_samples: np.ndarray
    value: np.ndarray  # nodes x outputs: the mean of the targets

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def children_right(self) -> np.ndarray:
        return self.children_left + (self.children_left >= 0)


def grow_random_tree(
    columns: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    scale: tuple[np.ndarray, np.ndarray],
    subset: np.ndarray,
    *,
    tried: int,
    least: int,
    leaves: int,
    rng: np.random.Generator,
) -> tuple[GrownTree, np.ndarray, np.ndarray]:
    """An extremely randomised tree, with each node's gain and number of rows.

    ``columns`` is features x rows, without blanks. ``targets`` is one column, or class indicators.
    Each node takes the best of one random cut in each of ``tried`` features of the ``subset``.
    Cuts are even on the ``scale``: features x knots of values, and of scores. Without knots they
    are even in the values.
    """
    slots = targets.argmax(axis=1)
    level = targets[0] if targets.shape[1] == 1 else 0.0  # a large offset would drown the gains
    y = (targets - level)[np.arange(len(slots)), slots]
    feature, threshold, left, cover, sums, gain, size = _grow_random(
        columns,
        y,
        slots,
        targets.shape[1],
        weights,
        *scale,
        subset.copy(),
        tried,
        least,
        leaves,
        rng,
    )
    means = level + sums / cover[:, None]
    tree = GrownTree(len(columns), feature, threshold, np.zeros_like(left), left, cover, means)
    return tree, gain, size


@kernel
def _interpolate(at: float, x: np.ndarray, y: np.ndarray, feature: int) -> float:
    below = 0
    for knot in range(1, x.shape[1] - 1):
        below += x[feature, knot] <= at
    start, stop = x[feature, below], x[feature, below + 1]
    share = min(max((at - start) / (stop - start), 0.0), 1.0) if stop > start else 0.0
    return y[feature, below] + share * (y[feature, below + 1] - y[feature, below])


@kernel
def _grow_random(
    columns: np.ndarray,
    y: np.ndarray,
    slots: np.ndarray,
    outputs: int,
    weights: np.ndarray,
    knots: np.ndarray,
    scores: np.ndarray,
    subset: np.ndarray,
    tried: int,
    least: int,
    leaves: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    n = len(y)
    most = 2 * min(leaves, n) - 1
    feature, left = np.full(most, -1), np.full(most, -1)
    start, size = np.full(most, 0), np.full(most, n)
    threshold, cover, gain = np.zeros(most), np.zeros(most), np.zeros(most)
    sums = np.zeros((most, outputs))
    rows = np.arange(n).astype(np.uint32)  # those of a node stand together
    values, weight, amount, part = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(outputs)
    waiting, node, count = [(0.0, 0)][:0], 0, 1
    while node < count:
        first, m, is_pure = start[node], size[node], True
        own = rows[first : first + m]
        for i in range(m):
            weight[i], amount[i] = weights[own[i]], weights[own[i]] * y[own[i]]
            cover[node] += weight[i]
            sums[node, slots[own[i]]] += amount[i]
            is_pure &= y[own[i]] == y[own[0]] and slots[own[i]] == slots[own[0]]
        any_varies = False
        for drawn in range(0 if is_pure or m < 2 * least else len(subset)):
            if drawn >= tried and any_varies:
                break
            pick = drawn + int(rng.random() * (len(subset) - drawn))
            f = subset[pick]
            subset[pick], subset[drawn] = subset[drawn], f
            low, high = np.inf, -np.inf
            for i in range(m):
                values[i] = value = np.float64(columns[f, own[i]])
                low, high = value if value < low else low, value if value > high else high
            if low == high:
                continue
            any_varies, share = True, rng.random()
            cut = low + share * (high - low)
            if knots.shape[1]:
                a, b = _interpolate(low, knots, scores, f), _interpolate(high, knots, scores, f)
                cut = _interpolate(a + share * (b - a), scores, knots, f)
            cut = np.float64(np.float32(cut))  # as the values are
            on_left, mass, total = 0, 0.0, 0.0
            for i in range(m):
                goes = values[i] <= cut
                on_left += goes
                mass += goes * weight[i]
                total += goes * amount[i]
            if min(on_left, m - on_left) < least or not 0 < mass < cover[node]:
                continue
            part[0] = total
            if outputs > 1:
                part[:] = 0
                for i in range(m):
                    part[slots[own[i]]] += (values[i] <= cut) * amount[i]
            between = 0.0
            for output in range(outputs):
                between += (part[output] - sums[node, output] * mass / cover[node]) ** 2
            between *= cover[node] / (mass * (cover[node] - mass))
            if between >= gain[node]:
                gain[node], feature[node], threshold[node] = between, f, cut
        if feature[node] >= 0:
            heapq.heappush(waiting, (-gain[node], node))
        node += 1
        if node == count and waiting and count < most:
            best = heapq.heappop(waiting)[1]
            middle = start[best]
            for i in range(start[best], start[best] + size[best]):
                row = rows[i]
                if columns[feature[best], row] <= threshold[best]:
                    rows[i], rows[middle] = rows[middle], row
                    middle += 1
            left[best], start[count], start[count + 1] = count, start[best], middle
            size[count] = middle - start[best]
            size[count + 1] = size[best] - size[count]
            count += 2
    for _, node in waiting:
        feature[node], gain[node] = -1, 0.0
    return (
        feature[:count],
        threshold[:count],
        left[:count],
        cover[:count],
        sums[:count],
        gain[:count],
        size[:count],
    )


def grow_best_tree(
    x: np.ndarray, y: np.ndarray, classes: int, weights: np.ndarray, *, least: int, leaves: int
) -> tuple[GrownTree, np.ndarray]:
    """A tree of few leaves with the best cuts, and each node's cost as a leaf.

    The cost is the squared error or, for classes, the entropy in bits of all the node's rows.
    """
    is_blank = np.isnan(x.T)
    # A feature with blanks is tried twice: with the blanks last, and with them first.
    twice = np.flatnonzero(is_blank.any(axis=1))
    source = np.r_[np.arange(x.shape[1]), twice]
    columns = np.vstack([np.where(is_blank, np.inf, x.T), np.fmax(x.T[twice], -np.inf)])
    columns = np.ascontiguousarray(columns)
    mean = 0.0 if classes else y.mean()
    amounts = weights * (y == np.arange(classes)[:, None] if classes else (y - mean)[None])
    nodes: list[list] = []
    waiting: list[tuple] = []

    def add(order: np.ndarray) -> None:
        """A leaf for the rows that ``order`` sorts by each feature, and its best cut."""
        rows = order[0]
        cover, sums = weights[rows].sum(), amounts[:, rows].sum(axis=1)
        if classes:
            cost = _bits(cover) - _bits(sums).sum()
        else:
            cost = weights[rows] @ (y[rows] - mean - sums[0] / cover) ** 2
        nodes.append([-1, 0.0, False, -1, cover, mean + sums / cover, cost])
        if len(rows) >= 2 * least and np.ptp(y[rows]) > 0:
            gain, row, at = _best_cut(columns, order, weights, amounts, least, cover, sums)
            if gain > 0:
                heapq.heappush(waiting, (-gain, len(nodes) - 1, order, row, at))

    add(np.argsort(columns, axis=1).astype(np.uint32))
    while waiting and len(nodes) < 2 * leaves - 1:
        _, node, order, row, at = heapq.heappop(waiting)
        has_blanks = is_blank[source[row], order[0]].any()
        blanks_left = row >= x.shape[1] if has_blanks else 2 * at > order.shape[1]
        cut = columns[row, order[row, at - 1 : at + 1]].mean(dtype=np.float64)
        nodes[node][:4] = source[row], cut, blanks_left, len(nodes)
        goes_left = (columns[row] <= columns[row, order[row, at - 1]]).take(order)
        for side in (goes_left, ~goes_left):
            add(order.compress(side.ravel()).reshape(len(order), -1))
    *arrays, costs = map(np.array, zip(*nodes, strict=True))
    return GrownTree(x.shape[1], *arrays), costs


def _bits(mass: np.ndarray) -> np.ndarray:
    return mass * np.log2(np.maximum(mass, 1e-300))


@kernel
def _best_cut(
    columns: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    amounts: np.ndarray,
    least: int,
    cover: float,
    sums: np.ndarray,
) -> tuple[float, int, int]:
    """The greatest fall in cost, its row of ``columns``, and how many rows go left."""
    best, part = (0.0, 0, 0), np.zeros(len(sums))
    for f in range(len(order)):
        mass, part[:] = 0.0, 0.0
        for at in range(1, order.shape[1] - least + 1):
            row = order[f, at - 1]
            mass += weights[row]
            for k in range(len(sums)):
                part[k] += amounts[k, row]
            if at < least or not -np.inf < columns[f, row] < columns[f, order[f, at]]:
                continue
            rest, gain = cover - mass, 0.0
            for k in range(len(sums)):
                if len(sums) == 1 or sums[k] > 0:
                    apart = (part[k] * cover - sums[k] * mass) ** 2 / (mass * rest)
                    gain += apart / (cover if len(sums) == 1 else sums[k] * np.log(2))
            # For classes that was Pearson's statistic, which bounds the gain and needs no logs.
            if len(sums) > 1 and gain > best[0]:
                gain = 0.0
                for k in range(len(sums)):
                    for own, whole in ((part[k], mass), (sums[k] - part[k], rest)):
                        if own > 1e-12:
                            gain += own * np.log2(own * cover / (whole * sums[k]))
            if gain > best[0] and rest > 0:
                best = (gain, f, at)
    return best
