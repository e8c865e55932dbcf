"""Explanations of any model that can predict: SHAP values, LIME and permutation importance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
import polars as pl

from runout.data.examples import sample_rows
from runout.explain._external_trees import external_tree_shap

Predict = Callable[[np.ndarray], np.ndarray]  # rows x features to rows x outputs

CORRELATED = 0.8
_EXACT_UP_TO = 10  # features
_BACKGROUND_ROWS = 50
_ORDERS = 100


def _predictor(model: Any, like: Any) -> Predict:
    """A function for a model's probabilities, scores or predictions; of two classes the second."""
    names = ("predict_proba", "decision_function", "predict")
    method = next((getattr(model, name) for name in names if hasattr(model, name)), model)

    def predict(rows: np.ndarray) -> np.ndarray:
        # A model that was fitted to a data frame expects one again.
        given = (
            type(like)(dict(zip(like.columns, rows.T, strict=True)))
            if hasattr(like, "columns")
            else rows
        )
        output = np.asarray(method(given), dtype=np.float64).reshape(len(rows), -1)
        return (
            output[:, 1:] if output.shape[1] == len(getattr(model, "classes_", ())) == 2 else output
        )

    return predict


def shap_values(model: Any, X: Any, background: Any = None, *, seed: int = 0) -> np.ndarray:
    """SHAP values: what each feature adds to a model's output, starting from the mean output.

    Runout's estimators give their own ``contributions``. LightGBM and scikit-learn trees get exact
    TreeSHAP: forests in probabilities, boosting in raw scores. Any other model is compared with
    ``background``: exactly for up to 10 features, else over sampled orders. Both add up exactly.

    Parameters
    ----------
    model : fitted estimator, or a function of rows
    X : array or frame of shape (n_rows, n_features)
    background : array, optional
        Reference rows; by default 50 of ``X``. If given, it is used for every kind of model.
    seed : int

    Returns
    -------
    array of shape (n_rows, n_features)
        Two classes explain the second; more classes add a last axis.

    Examples
    --------
    >>> X = np.array([[0.0, 0.0], [2.0, 4.0]])
    >>> shap_values(lambda rows: 3 * rows[:, 0] + rows[:, 1], X).tolist()
    [[-3.0, -2.0], [3.0, 2.0]]
    """
    if background is None and hasattr(model, "member_"):
        return model.contributions(X)
    values = external_tree_shap(model, X) if background is None else None
    if values is None:
        rows, predict = np.asarray(X, dtype=np.float64), _predictor(model, X)
        others = (
            sample_rows(rows, _BACKGROUND_ROWS, seed)
            if background is None
            else np.asarray(background, np.float64)
        )
        explain = _exact_shapley if rows.shape[1] <= _EXACT_UP_TO else _sampled_shapley
        values = np.array(
            [explain(predict, row, others.reshape(-1, len(row)), seed) for row in rows]
        )
    is_single = values.shape[2] == 1 or len(getattr(model, "classes_", ())) == 2
    return values[..., -1] if is_single else values


def _exact_shapley(
    predict: Predict, row: np.ndarray, background: np.ndarray, seed: int
) -> np.ndarray:
    width = len(row)
    known = (np.arange(2**width)[:, None] >> np.arange(width)) & 1 > 0
    mixed = np.where(known[:, None], row, background).reshape(-1, width)
    worth = predict(mixed).reshape(len(known), len(background), -1).mean(axis=1)
    weight = np.array([1 / (width * comb(width - 1, size)) for size in range(width)] + [0.0])
    sizes = known.sum(axis=1)
    return np.where(known.T, weight[sizes - 1], -weight[sizes]) @ worth


def _sampled_shapley(
    predict: Predict, row: np.ndarray, background: np.ndarray, seed: int
) -> np.ndarray:
    """Shapley values from random feature orders and their reverses, for each background row."""
    width, rng = len(row), np.random.default_rng(seed)
    starts = np.tile(background, (max(_ORDERS // (2 * len(background)), 1), 1))
    total = np.zeros(1)
    for start in starts:
        rank = rng.permutation(width)
        ranks = np.array([rank, width - 1 - rank])
        mixed = np.where(ranks[:, None] < np.arange(width + 1)[:, None], row, start)
        steps = np.diff(predict(mixed.reshape(-1, width)).reshape(2, width + 1, -1), axis=1)
        total = total + steps[0, ranks[0]] + steps[1, ranks[1]]
    return total / (2 * len(starts))


@dataclass(frozen=True)
class LocalSurrogate:
    """A linear model of another model's behaviour near one row."""

    weights: np.ndarray
    intercept: float
    r2: float  # how well it mimics the model there


def fit_local_surrogate(
    design: np.ndarray, output: np.ndarray, distance: np.ndarray
) -> LocalSurrogate:
    """Weighted least squares on perturbed samples. ``distance`` is about one on average."""
    nearness = np.exp(-((distance / 0.75) ** 2) / 2)
    terms = np.column_stack([np.ones(len(design)), design])
    solved = np.linalg.lstsq(terms * np.sqrt(nearness)[:, None], output * np.sqrt(nearness))[0]
    total = nearness @ (output - np.average(output, weights=nearness)) ** 2
    r2 = 1 - nearness @ (output - terms @ solved) ** 2 / total if total > 0 else 1.0
    return LocalSurrogate(solved[1:], float(solved[0]), float(r2))


def lime(
    model: Any, X: Any, row: int, *, output: int = -1, samples: int = 5000, seed: int = 0
) -> LocalSurrogate:
    """LIME: a linear model of another model's behaviour near one row.

    Parameters
    ----------
    model : fitted estimator, or a function of rows
    X : array or frame of shape (n_rows, n_features)
    row : int
        The number of the row to explain. Samples are drawn around it with half the spread of ``X``.
    output : int
        Which of several classes to explain; by default the last.
    samples, seed : int

    Returns
    -------
    LocalSurrogate
        ``weights`` (the slope per standard deviation of each feature), ``intercept`` and ``r2``.
    """
    rows = np.asarray(X, dtype=np.float64)
    spread = np.nanstd(rows, axis=0)
    steps = 0.5 * np.random.default_rng(seed).normal(size=(samples, rows.shape[1]))
    predicted = _predictor(model, X)(rows[row] + steps * spread)[:, output]
    return fit_local_surrogate(
        steps * (spread > 0), predicted, 2 * np.sqrt((steps**2).mean(axis=1))
    )


def correlated_groups(values: np.ndarray, leaders: Sequence[int]) -> list[list[int]]:
    """Group each leader in turn with the ungrouped columns that are rank-correlated with it."""
    columns = pl.from_numpy(np.asarray(values, np.float64), orient="row").fill_nan(None)
    ranks = columns.select(pl.all().rank()).to_numpy()
    known = ~np.isnan(ranks)
    ranks = np.where(known, ranks - (known.sum(axis=0) + 1) / 2, 0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)
    groups, is_free = [], np.ones(values.shape[1], dtype=bool)
    for leader in leaders:
        if is_free[leader]:
            is_free[leader] = False
            groups.append(
                [
                    leader,
                    *np.flatnonzero(
                        is_free & (np.abs(ranks[:, leader] @ ranks) >= CORRELATED)
                    ).tolist(),
                ]
            )
            is_free[groups[-1]] = False
    return groups


def permutation_importance(
    model: Any, X: Any, y: Any, *, repeats: int = 5, seed: int = 0
) -> dict[tuple[Any, ...], float]:
    """The rise in squared error (for classes, the Brier score) when features are shuffled.

    Correlated features are shuffled together, since each would otherwise replace the other.

    Parameters
    ----------
    model : fitted estimator, or a function of rows
    X, y : arrays or frames
        Held-out rows and their outcomes.
    repeats, seed : int

    Returns
    -------
    dict
        The rise for each tuple of column names or numbers, largest first.
    """
    rows, truth, predict = np.asarray(X, dtype=np.float64), np.asarray(y), _predictor(model, X)
    if hasattr(model, "classes_") and not hasattr(model, "predict_proba"):
        predict = _predictor(lambda given: model.predict(given)[:, None] == model.classes_, X)
    outputs = predict(rows).shape[1]
    wanted = (
        (truth[:, None] == model.classes_)[:, -outputs:]
        if hasattr(model, "classes_")
        else truth.reshape(len(rows), -1)
    )

    def error(shuffled: np.ndarray) -> float:
        return float(((predict(shuffled) - wanted) ** 2).mean())

    rng, intact, rises = np.random.default_rng(seed), error(rows), {}
    names = list(getattr(X, "columns", range(rows.shape[1])))
    for group in correlated_groups(rows, range(rows.shape[1])):
        in_group = np.isin(np.arange(rows.shape[1]), group)
        errors = [error(np.where(in_group, rng.permutation(rows), rows)) for _ in range(repeats)]
        rises[tuple(names[column] for column in group)] = float(np.mean(errors)) - intact
    return dict(sorted(rises.items(), key=lambda item: -item[1]))
