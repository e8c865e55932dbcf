from dataclasses import replace
from functools import partial
from itertools import combinations
from math import factorial

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from runout.trees import from_lightgbm, from_sklearn, tree_shap
from runout.trees._sweep import ranked_splits


def messy_rows(seed, n=600, features=8):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, features))
    x[:, 0] = rng.integers(0, 40, n)
    y = np.isin(x[:, 0], [1, 7, 22, 35, 39]) * 2 + x[:, 1] * x[:, 2] + np.sin(3 * x[:, 3])
    x[rng.random(x.shape) < 0.1 * (np.arange(features) % 2 == 0)] = np.nan
    return x, y + rng.normal(scale=0.2, size=n)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "regression"},
        {"objective": "regression", "num_leaves": 200, "min_data_in_leaf": 1},
        {"objective": "binary"},
        {"objective": "multiclass", "num_class": 3},
        {"objective": "regression", "min_data_in_leaf": 500},
    ],
)
def test_predictions_and_shap_equal_lightgbm(settings):
    x, y = messy_rows(0)
    y = {"regression": y, "binary": y > 0, "multiclass": np.digitize(y, [-0.5, 0.8])}
    data = lightgbm.Dataset(x, y[settings["objective"]], categorical_feature=[0])
    common = {"verbose": -1, "min_data_per_group": 3, "cat_smooth": 1, "num_threads": 1}
    booster = lightgbm.train(common | settings, data, 15)
    new = messy_rows(1, 300)[0]
    new[:5, 0], new[5:10, 0], new[10:20, 1] = 77, -3, np.nan  # never seen in training
    forest = from_lightgbm(booster)
    expected = booster.predict(new, pred_contrib=True).reshape(len(new), len(forest.base), -1)

    raw = booster.predict(new, raw_score=True).reshape(len(new), -1)
    np.testing.assert_allclose(forest.predict(new), raw, atol=1e-12)
    np.testing.assert_allclose(
        tree_shap(forest, new), expected[..., :-1].swapaxes(1, 2), atol=1e-10
    )
    np.testing.assert_allclose(forest.expected, expected[0, :, -1], atol=1e-10)
    few = new[2:12]  # these are explained a row at a time
    np.testing.assert_allclose(tree_shap(forest, few), tree_shap(forest, new)[2:12], atol=1e-10)


def test_a_row_alone_gets_the_values_of_its_batch_among_many_features():
    x, y = messy_rows(2, 300, 80)
    trees = ExtraTreesRegressor(5, random_state=0).fit(x[:, ::-1], y).estimators_
    forest = from_sklearn([tree.tree_ for tree in trees])
    rows = x[:40, ::-1]
    alone = np.concatenate([tree_shap(forest, row[None]) for row in rows])
    np.testing.assert_allclose(alone, tree_shap(forest, rows), atol=1e-10)


def coalition_value(tree, row, known, node=0):
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return tree.value[node].ravel()
    if (feature := tree.feature[node]) in known:
        value = np.float32(row[feature])
        goes_left = (
            tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        )
        return coalition_value(tree, row, known, left if goes_left else right)
    cover = tree.weighted_n_node_samples
    parts = (cover[child] * coalition_value(tree, row, known, child) for child in (left, right))
    return sum(parts) / cover[node]


@pytest.mark.parametrize("seed", range(3))
def test_shap_equals_brute_force_over_all_coalitions(seed):
    x, y = messy_rows(seed, 80, 5)
    tree = DecisionTreeRegressor(random_state=seed).fit(x, np.column_stack([y, y**2])).tree_
    values = tree_shap(from_sklearn([tree]), x[:3])
    for row, found in zip(x[:3], values, strict=True):
        worth = partial(coalition_value, tree, row)
        for feature in range(5):
            others = [other for other in range(5) if other != feature]
            exact = sum(
                factorial(size) * factorial(4 - size) / factorial(5)
                * (worth({*known, feature}) - worth(known))
                for size in range(5)
                for known in combinations(others, size)
            )  # fmt: skip
            np.testing.assert_allclose(found[feature], exact, atol=1e-10)


def test_very_deep_trees_add_up():
    x = np.tril(np.ones((70, 70)))
    model = DecisionTreeRegressor().fit(np.eye(70), np.arange(70.0) ** 2)
    forest = from_sklearn([model.tree_])
    assert model.get_depth() > 60
    for rows in (x, np.eye(70)):
        total = tree_shap(forest, rows).sum(axis=1) + forest.expected
        np.testing.assert_allclose(total[:, 0], model.predict(rows), atol=1e-7)


def test_sklearn_forests_predict_the_same_even_on_their_thresholds():
    x, y = messy_rows(2)
    regressor = ExtraTreesRegressor(10, random_state=0).fit(x, y)
    classifier = RandomForestClassifier(10, random_state=0).fit(x, np.digitize(y, [-0.5, 0.8]))
    for model, predict in ((regressor, regressor.predict), (classifier, classifier.predict_proba)):
        trees = [estimator.tree_ for estimator in model.estimators_]
        new = messy_rows(3, 10)[0]
        for row, tree in zip(new, trees, strict=True):
            row[tree.feature[0]] = min(tree.threshold[0], 1e30)
        np.testing.assert_allclose(from_sklearn(trees).predict(new), predict(new).reshape(10, -1))


def test_damaged_arrays_and_wrong_widths_are_refused():
    x, y = messy_rows(0, 50)
    forest = from_sklearn([DecisionTreeRegressor(max_depth=3).fit(x, y).tree_])
    with pytest.raises(ValueError, match="do not fit"):
        replace(forest, children=forest.children + 100)
    with pytest.raises(ValueError, match="8 features"):
        tree_shap(forest, x[:, :3])


def test_many_rows_are_swept_to_the_same_sums_as_few():
    x, y = messy_rows(0, features=4)
    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, np.digitize(y, [-0.5, 0.8])), 6)
    forest, new = from_lightgbm(booster), messy_rows(1, 21_000, 4)[0]
    splits = np.flatnonzero(forest.feature >= 0)
    new[np.arange(len(splits)), forest.feature[splits]] = forest.threshold[splits]
    new[-4:-2, 1], new[-2:, 2] = np.inf, -np.inf
    assert ranked_splits(forest)
    swept = forest.predict(new)
    assert np.array_equal(swept, np.vstack([forest.predict(part) for part in np.split(new, 3)]))
    assert swept[:-4] == pytest.approx(booster.predict(new[:-4], raw_score=True))
