"""Exact SHAP values of LightGBM and scikit-learn tree models."""

from typing import Any

import numpy as np

from runout.trees import Forest, from_lightgbm, from_sklearn, tree_shap


def external_tree_shap(model: Any, X: Any) -> np.ndarray | None:
    """Rows x features x outputs; None for a model that is not a sum of trees."""
    booster = getattr(model, "booster_", model)
    if hasattr(booster, "model_to_string"):
        rows = _with_category_codes(X, booster.pandas_categorical)
        return tree_shap(from_lightgbm(booster), np.asarray(rows, dtype=np.float64))
    forest = _sklearn_forest(model)
    return None if forest is None else tree_shap(forest, np.asarray(X, dtype=np.float64))


def _with_category_codes(X: Any, trained: list[list[Any]] | None) -> Any:
    """LightGBM reads a pandas category as its place among those it was trained on."""
    if not trained or not hasattr(X, "select_dtypes"):
        return X
    X = X.copy()
    for name, categories in zip(X.select_dtypes("category").columns, trained, strict=True):
        X[name] = X[name].cat.set_categories(categories).cat.codes
    return X


def _sklearn_forest(model: Any) -> Forest | None:
    kind = type(model).__name__
    if hasattr(model, "tree_"):
        return from_sklearn([model.tree_])
    if kind.startswith(("RandomForest", "ExtraTrees")) and hasattr(model, "estimators_"):
        return from_sklearn([estimator.tree_ for estimator in model.estimators_])
    if kind.startswith("GradientBoosting") and hasattr(model, "estimators_"):
        rounds, outputs = model.estimators_.shape
        trees = [estimator.tree_ for estimator in model.estimators_.ravel()]
        leaves = [tree.value[:, 0] * model.learning_rate for tree in trees]
        first_output = list(range(outputs)) * rounds
        return from_sklearn(trees, leaves, base=np.zeros(outputs), first_output=first_output)
    return None
