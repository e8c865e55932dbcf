"""The isolation forest, against brute force and scikit-learn."""

from itertools import combinations
from math import factorial

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.utils.estimator_checks import check_estimator

from runout.explain import shap_values
from runout.models import IsolationForest, load_estimator
from runout.trees import average_path_length


def cloud(rows=400, missing=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    x[:5, 1] += 7
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def path_given(forest, node, row, known):
    """The expected path where only the known features are looked at."""
    if (feature := forest.feature[node]) < 0:
        return forest.value[node, 0]
    left, right = forest.children[node]
    if feature in known:
        x = row[feature]
        goes_left = forest.missing_left[node] if np.isnan(x) else x <= forest.threshold[node]
        return path_given(forest, left if goes_left else right, row, known)
    sides = (forest.cover[k] * path_given(forest, k, row, known) for k in (left, right))
    return sum(sides) / forest.cover[node]


def test_scikit_learns_checks():
    results = check_estimator(IsolationForest(n_estimators=10), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_the_usual_path_is_the_definition():
    np.testing.assert_allclose(average_path_length(np.array([1, 2, 3, 4])), [0, 1, 5 / 3, 13 / 6])


def test_scores_agree_with_scikit_learns():
    x = cloud()
    ours = IsolationForest(300).fit(x).anomaly_score(x)
    theirs = -ensemble.IsolationForest(n_estimators=150, random_state=0).fit(x).score_samples(x)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.97
    assert abs(ours.mean() - theirs.mean()) < 0.02


def test_full_trees_on_a_share_isolate_every_row():
    forest = IsolationForest(5, max_samples=0.5, max_depth=None).fit(cloud()).member_.forest
    assert set(forest.cover[forest.roots]) == {200}
    assert set(forest.cover[forest.feature < 0]) == {1}


@pytest.mark.parametrize("depth", ["auto", None])
def test_shap_values_are_exact_with_missing_values(depth):
    x = cloud(60, missing=0.15)
    model = IsolationForest(3, max_depth=depth).fit(x)
    forest, values = model.member_.forest, shap_values(model, x)
    np.testing.assert_allclose(model.base_ + values.sum(axis=1), model.path_length(x))

    def worth(row, known):
        return sum(path_given(forest, root, row, known) for root in forest.roots)

    for row, own in zip(x[:6], values, strict=False):
        for feature in range(3):
            others = [k for k in range(3) if k != feature]
            exact = sum(
                factorial(size)
                * factorial(2 - size)
                / 6
                * (worth(row, {*c, feature}) - worth(row, c))
                for size in range(3)
                for c in combinations(others, size)
            )
            assert own[feature] == pytest.approx(exact)


def test_gaps_and_constants_do_not_make_a_row_odd(tmp_path):
    x = np.c_[cloud(missing=0.1), np.ones(400)]
    model = IsolationForest(contamination=0.05).fit(x)
    scores = model.anomaly_score(x)
    assert scores[np.isnan(x).any(axis=1)].mean() < scores.mean()
    assert np.mean(model.predict(x) == -1) == 0.05
    assert not shap_values(model, x)[:, 3].any()
    model.save(tmp_path / "forest.runout")
    np.testing.assert_array_equal(
        load_estimator(tmp_path / "forest.runout").anomaly_score(x), scores
    )
