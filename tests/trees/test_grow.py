"""Our own trees against scikit-learn's."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from runout.data.examples import outputs_of
from runout.trees import from_sklearn, grow_best_tree, grow_random_tree


def sample(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 5)).astype(np.float32)
    y = x[:, 0] + x[:, 1] ** 2 + rng.normal(0, 0.5, len(x))
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) * 1.0
    return x, y, rng.uniform(0.5, 2, len(x))


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_best_cuts_are_those_of_scikit_learn_with_blanks_and_weights(classes):
    x, y, weights = sample(classes)
    x[::7, 0], x[np.abs(x[:, 1]) > 1.8, 1] = np.nan, np.nan
    tree, costs = grow_best_tree(x, y, classes, weights, least=5, leaves=10)

    peer = DecisionTreeClassifier(criterion="entropy") if classes else DecisionTreeRegressor()
    peer.set_params(max_leaf_nodes=10, min_samples_leaf=5).fit(x, y, weights)
    expected = peer.predict_proba(x) if classes else peer.predict(x)[:, None]
    np.testing.assert_allclose(from_sklearn([tree]).predict(x), expected, atol=1e-9)
    theirs = peer.tree_.impurity * peer.tree_.weighted_n_node_samples
    np.testing.assert_allclose(np.sort(costs), np.sort(theirs), atol=1e-6)


@pytest.mark.parametrize("classes", [0, 4])
def test_random_trees_average_to_what_those_of_scikit_learn_do(classes):
    x, y, weights = sample(classes)
    targets, no_scale = outputs_of(y, classes), (np.zeros((0, 0)),) * 2
    size = {"tried": 3, "least": 4, "leaves": 30, "rng": np.random.default_rng(0)}
    trees = [
        grow_random_tree(x.T.copy(), targets, weights, no_scale, np.arange(5), **size)[0]
        for _ in range(200)
    ]

    peer = ExtraTreesRegressor(200, max_features=3, min_samples_leaf=4, max_leaf_nodes=30)
    expected = peer.set_params(random_state=0).fit(x, targets.squeeze(), weights).predict(x)
    gaps = from_sklearn(trees).predict(x).squeeze() - expected
    assert gaps.std() < 0.1 * expected.std()
    assert max(tree.node_count for tree in trees) == 59


def test_boosting_imports_no_scikit_learn_and_leaves_lightgbm_whole_for_others():
    code = (
        "import sys, runout.models._fit_boosting, runout.models._fit_cart;"
        "assert not {'sklearn', 'pandas'} & sys.modules.keys();"
        "import lightgbm; lightgbm.LGBMRegressor().get_params()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
