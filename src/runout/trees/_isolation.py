"""The isolation forest (Liu, Ting and Zhou 2008): few random splits isolate an outlier."""

import numpy as np

from runout.data.kernels import kernel
from runout.data.parallel import parallel_map
from runout.trees._forest import Forest


def average_path_length(rows: np.ndarray | float) -> np.ndarray:
    """c(n) = 2 H(n - 1) - 2 (n - 1) / n: the mean number of splits that isolate one of n rows."""
    counts = np.asarray(rows, dtype=np.int64)
    harmonic = np.r_[0.0, np.cumsum(1 / np.arange(1, counts.max() + 1))]
    return 2 * harmonic[counts - 1] - 2 * (counts - 1) / counts


def isolation_scores(forest: Forest, paths: np.ndarray) -> np.ndarray:
    """Mean path lengths as scores between 0 and 1, where about a half is ordinary."""
    return 2.0 ** (-paths / max(float(average_path_length(forest.cover[0])), 1.0))


def isolation_forest(
    rows: np.ndarray, trees: int, samples: int, depth: int | None, seed: int
) -> Forest:
    """Trees on ``samples`` rows each, fully grown if ``depth`` is None; they predict the mean path.

    Missing values follow the larger side of a split, so a gap alone does not make an outlier.
    """

    def grow(tree: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([seed, tree])
        chosen = np.sort(rng.choice(len(rows), samples, replace=False, shuffle=False))
        # Per node: feature, left child, first sample, cover, depth and whether missing goes left.
        nodes, threshold = np.zeros((2 * samples - 1, 6), np.int32), np.zeros(2 * samples - 1)
        columns = np.array(rows[chosen].T, dtype=np.float64, order="C")
        most = samples if depth is None else depth
        count = _grow(columns, np.arange(samples), rng.random((samples, 2)), most, nodes, threshold)
        return nodes[:count].copy(), threshold[:count].copy()

    grown = parallel_map(grow, range(trees)) if samples > 2000 else [grow(k) for k in range(trees)]
    counts = [len(nodes) for nodes, _ in grown]
    roots = np.cumsum([0, *counts[:-1]])
    feature, left, _, cover, level, missing_left = np.concatenate([nodes for nodes, _ in grown]).T
    left = left + np.repeat(roots, counts)
    return Forest(
        n_features=rows.shape[1],
        base=np.zeros(1),
        roots=roots.astype(np.int32),
        first_output=np.zeros(trees, np.int32),
        feature=feature.copy(),
        threshold=np.concatenate([threshold for _, threshold in grown]),
        missing_left=missing_left > 0,
        category_row=np.full(len(left), -1, np.int32),
        categories_left=np.zeros((0, 0), dtype=bool),
        children=np.column_stack([left, left + 1]).astype(np.int32),
        cover=cover.astype(np.float64),
        value=np.where(feature < 0, (level + average_path_length(cover)) / trees, 0.0)[:, None],
    )


@kernel
def _grow(
    columns: np.ndarray,
    order: np.ndarray,
    chance: np.ndarray,
    most_depth: int,
    nodes: np.ndarray,
    threshold: np.ndarray,
) -> int:
    """Split breadth first, each node owning a stretch of ``order``. Returns the node count."""
    untried = np.arange(len(columns))
    nodes[0, 3] = len(order)
    node, count = -1, 1
    while node + 1 < count:
        node += 1
        start, size, depth = nodes[node, 2], nodes[node, 3], nodes[node, 4]
        nodes[node, 0] = -1
        if size < 2 or depth >= most_depth:
            continue
        # Features are drawn without replacement until one varies here.
        draw, remaining, feature, low, high = chance[count // 2, 0], len(untried), 0, 0.0, 0.0
        while remaining and not low < high:
            place = min(int(draw * remaining), remaining - 1)
            draw = (draw * remaining - place + 0.6180339887498949) % 1.0
            remaining -= 1
            feature, low, high = untried[place], np.inf, -np.inf
            untried[place], untried[remaining] = untried[remaining], feature
            for at in range(start, start + size):
                x = columns[feature, order[at]]
                low, high = x if x < low else low, x if x > high else high
        if not low < high:
            continue
        share = chance[count // 2, 1]
        cut = low * (1 - share) + high * share
        cut = cut if low <= cut < high else low
        lean = 0
        for at in range(start, start + size):
            x = columns[feature, order[at]]
            lean += int(x <= cut) - int(x > cut)
        middle = start
        for at in range(start, start + size):
            x = columns[feature, order[at]]
            order[at], order[middle] = order[middle], order[at]
            middle += (x <= cut) | ((x != x) & (lean >= 0))
        nodes[node, 0], nodes[node, 1], nodes[node, 5] = feature, count, lean >= 0
        threshold[node] = cut
        nodes[count, 2], nodes[count, 3] = start, middle - start
        nodes[count + 1, 2], nodes[count + 1, 3] = middle, start + size - middle
        nodes[count, 4] = nodes[count + 1, 4] = depth + 1
        count += 2
    return count
