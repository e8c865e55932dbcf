import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import cross_decomposition, ensemble, svm, tree

from runout import models
from runout.data.examples import Examples
from runout.models import FitOptions, fit_function, probabilities, rebalance


def rows(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    return x, x[:, 0] + np.abs(x[:, 1]) + rng.normal(0, 0.5, n)


def test_memberships_equal_a_case_worked_out_step_by_step():
    # With k = 3 the negatives at 0, 1 and 2 see no positive: H = 0, the first bin. The one at 3.6
    # sees 4.5, 2 and 5.3, and the one at 4.5 sees 5.3, 3.6 and 6.2: shares of 1/3 and 2/3, which
    # both give H = Hmax and so the last of m = 4 bins, 1 - 0.2 x 3.
    x = np.array([[0], [1], [2], [3.6], [4.5], [5.3], [6.2], [9]])
    y = np.array([0, 0, 0, 0, 0, 1, 1, 1])
    model = models.EntropyFuzzySVC(k=3, m=4, beta=0.2).fit(x, y)
    np.testing.assert_allclose(model.memberships_, [1, 1, 1, 0.4, 0.4, 1, 1, 1])
    peer = svm.SVC().fit(x, y, sample_weight=model.memberships_)
    np.testing.assert_allclose(model.decision_function(x), peer.decision_function(x), atol=1e-9)


def test_memberships_in_middle_bins_and_where_all_entropies_are_equal():
    # k = 4: the five negatives see 0, 0, 1, 2 and 2 positives. H(1/4) is 0.81 of Hmax: bin 9 of 10.
    x = np.array([[-2.0], [-1], [2], [4], [5], [5.5], [6.6]])
    found = models.entropy_memberships(x, np.arange(7) >= 5, 4, 10, 0.1)
    np.testing.assert_allclose(found, [1, 1, 0.2, 0.1, 0.1, 1, 1])
    apart = np.r_[np.arange(9), 100 + np.arange(5)][:, None]
    assert models.entropy_memberships(apart, apart[:, 0] > 50, 3).tolist() == [1] * 14
    with pytest.raises(ValueError, match="beta"):
        models.EntropyFuzzySVC(m=5, beta=0.3).fit(x, np.arange(7) >= 5)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_machines_equal_scikit_learn_and_beta_zero_is_the_plain_svm(kernel):
    x, y = rows()
    settings = {"kernel": kernel, "C": 2.0, "coef0": 0.3}
    expected = svm.SVC(**settings).fit(x, y > 1.5).decision_function(x)
    for model in (models.SVC(**settings), models.EntropyFuzzySVC(beta=0, **settings)):
        np.testing.assert_allclose(model.fit(x, y > 1.5).decision_function(x), expected, atol=1e-8)
    regressor = models.SVR(**settings).fit(x, y)
    np.testing.assert_allclose(
        regressor.predict(x), svm.SVR(**settings).fit(x, y).predict(x), atol=1e-8
    )
    # Integrated gradients, by small steps along the same path.
    path, nudge = np.linspace(0.0025, 0.9975, 200)[:, None] * x[0], 1e-5 * np.eye(4)[0]
    slope = (regressor.predict(path + nudge) - regressor.predict(path - nudge)) / 2e-5
    assert regressor.contributions(x[:1])[0, 0] == pytest.approx(slope.mean() * x[0, 0], abs=1e-3)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("alpha", [0.004, 0.02])
def test_pruning_equals_scikit_learns(criterion, alpha):
    x, y = rows(300)
    ours = models.CARTClassifier(criterion=criterion, ccp_alpha=alpha).fit(x[:, :1], y > 1)
    peer = tree.DecisionTreeClassifier(criterion=criterion, ccp_alpha=alpha).fit(x[:, :1], y > 1)
    assert len(ours.rules()) == peer.get_n_leaves()
    np.testing.assert_allclose(
        ours.member_.forest.predict(x[:, :1])[:, 0], peer.predict_proba(x[:, :1])[:, 1]
    )


def test_cart_prunes_back_to_the_planted_rules_with_categories_and_missing_values():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            "tool": rng.integers(0, 8, 900),
            "gauge": rng.normal(size=900),
            "noise": rng.normal(size=900),
        }
    )
    x.loc[rng.random(900) < 0.2, "gauge"] = np.nan
    y = 3 * x["tool"].isin([1, 4, 6]) + 1.5 * x["gauge"].isna() + rng.normal(0, 0.5, 900)
    rules = dict(models.CARTRegressor(categorical_features=[0]).fit(x, y).rules())
    assert len(rules) == 4
    assert rules["tool is not one of 0, 2, 3, 5, 7 and gauge is missing"] == pytest.approx(
        4.5, abs=0.2
    )


def test_adaboost_and_pls_equal_scikit_learn():
    x, y = rows()
    peer = ensemble.AdaBoostClassifier(n_estimators=30, random_state=0).fit(x, y > 1)
    assert (
        np.mean(
            models.AdaBoostClassifier(n_estimators=30).fit(x, y > 1).predict(x) == peer.predict(x)
        )
        == 1
    )
    expected = cross_decomposition.PLSRegression(2).fit(x, y).predict(x)
    np.testing.assert_allclose(
        models.PLSRegressor(n_components=2).fit(x, y).predict(x), expected, atol=1e-9
    )


def test_least_squares_tests_equal_scipy_and_an_aliased_feature_has_none():
    x, y = rows(40)
    model, line = (
        models.LinearRegression().fit(np.column_stack([x[:, 1], 2 * x[:, 1]]), y),
        stats.linregress(x[:, 1], y),
    )
    found = (model.intercept_, model.coef_[0], model.standard_errors_[0], model.p_values_[0])
    assert found == pytest.approx((line.intercept, line.slope, line.stderr, line.pvalue))
    assert np.isnan(model.p_values_[1])


def test_logistic_tests_equal_the_closed_form_of_a_two_by_two_table():
    counts = [40, 10, 15, 25]
    model = models.LogisticRegression().fit(
        np.repeat([0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    )
    assert model.coef_[0, 0] == pytest.approx(np.log(40 * 25 / (10 * 15)), abs=1e-5)
    assert model.standard_errors_[0, 0] == pytest.approx(
        np.sqrt(sum(1 / n for n in counts)), abs=1e-5
    )


def test_the_lasso_finds_a_planted_product():
    x = rows(400)[0] * [1, 10, 1, 1] + 5
    model = models.LassoRegressor().fit(x, x[:, 0] + (x[:, 1] - 5) * (x[:, 2] - 5) / 5)
    assert max(model.products_.items(), key=lambda item: abs(item[1]))[0] == (1, 2)
    assert model.products_[1, 2] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("strategy", ["weights", "costs", "undersample", "oversample", "smote"])
def test_rebalancing_changes_the_fit_and_its_shift_restores_the_true_rate(strategy):
    x, y = rows(4000)
    examples = Examples(x[:, :1], (y > 3) * 1.0, 2, np.zeros(1, np.int8))
    changed, shift = rebalance(examples, strategy, 0, np.array([1.0, 20.0]))
    output = fit_function("linear")(changed, FitOptions()).output(examples.x)
    assert probabilities(output)[:, 1].mean() > 3 * examples.y.mean()
    assert probabilities(output + shift)[:, 1].mean() == pytest.approx(examples.y.mean(), rel=0.3)


def test_smote_stays_between_neighbours_and_leaves_flags_whole():
    x, y = rows(300)
    x[:, 2], x[::7, 3] = x[:, 2] > 0, np.nan
    bad = y > 2.3
    added = rebalance(Examples(x, bad * 1.0, 2, np.zeros(4, np.int8)), "smote", 0)[0].x[300:]
    assert len(np.unique(added[:, 0])) == len(added) == (~bad).sum() - bad.sum()
    assert x[bad, 0].min() <= added[:, 0].min() <= added[:, 0].max() <= x[bad, 0].max()
    assert set(added[:, 2]) == {0, 1}


def test_pseudo_labels_of_a_number_are_close_to_the_truth_and_count_for_less():
    x, y = rows(400)
    examples = Examples(x[:60], y[:60], 0, np.zeros(4, np.int8))

    def fit(part):
        return [
            fit_function(name)(part, FitOptions(light=True)) for name in ("lasso", "kernel-ridge")
        ]

    taught = models.with_pseudo_labels(examples, x[60:], fit, 0)
    origin = [np.flatnonzero((x == row).all(axis=1))[0] for row in taught.x[60:]]
    assert len(origin) == 204
    assert np.std(taught.y[60:] - y[origin]) < 0.7 * y[origin].std()
    assert taught.weights[60:].max() < taught.weights[:60].min()
