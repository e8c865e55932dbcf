"""A dependency network (Heckerman and others 2000): a tree per column, from all the others."""

import numpy as np

from runout.trees import from_sklearn, grow_best_tree

_LEAST_STRENGTH = 0.02
_ARCS_PER_COLUMN = 3


def dependency_network(values: np.ndarray, *, seed: int = 0) -> list[tuple[int, int, float]]:
    """Arcs into each column from the top split variables of a tree that predicts it.

    Parameters
    ----------
    values : array of shape (n_rows, n_columns)
    seed : int

    Returns
    -------
    list of (from, to, strength)
        A strength is the share of the column's held-out variance that the variable explains. Arcs
        are predictive, not causal.
    """
    values, arcs = np.asarray(values, dtype=np.float64), []
    values = values - np.nan_to_num(values[0])  # since they are rounded to float32
    for column in range(values.shape[1] if values.shape[1] > 1 else 0):
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(values[:, column])))
        held, train = np.split(rows, [len(rows) // 3])
        others, y = np.delete(np.arange(values.shape[1]), column), values[:, column]
        if len(held) < 5 or np.ptp(y[held]) == 0:
            continue
        x, least = values[:, others].astype(np.float32), max(len(train) // 100, 5)
        tree, costs = grow_best_tree(
            x[train], y[train], 0, np.ones(len(train)), least=least, leaves=12
        )
        splits = tree.feature >= 0
        gains = (costs - costs[tree.children_left] - costs[tree.children_right])[splits]
        errors = y[held] - from_sklearn([tree]).predict(x[held])[:, 0]
        explained = 1 - np.mean(errors**2) / y[held].var()
        strengths = explained * np.bincount(tree.feature[splits], gains / gains.sum(), len(others))
        top = np.argsort(-strengths, kind="stable")[:_ARCS_PER_COLUMN]
        arcs += [
            (int(others[k]), column, float(strengths[k]))
            for k in top
            if strengths[k] >= _LEAST_STRENGTH
        ]
    return arcs
