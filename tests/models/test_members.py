import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression

from runout.data.examples import Examples, FeatureKind
from runout.models import (
    CLASSES_ONLY,
    MEMBERS,
    FitOptions,
    LassoLoss,
    ResidualDistribution,
    fit_blend,
    fit_function,
    probabilities,
)
from runout.models._lasso_path import lasso_path, leave_one_out_loss

PLAIN = [name for name in MEMBERS if name != "texture"]  # which needs traces


def examples(classes, n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 8)).astype(np.float32)
    y = 2 * x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(0, 0.5, n)
    x[rng.random(n) < 0.1, 3], x[:, 6], x[:, 7] = np.nan, 4, rng.integers(0, 12, n)
    if classes:
        y = np.digitize(y, [1.5] if classes == 2 else [-1.5, 1.5]) * 1.0
    return Examples(
        x, y, classes, np.array([FeatureKind.NUMBER] * 7 + [FeatureKind.CATEGORY], np.int8)
    )


@pytest.mark.parametrize(
    ("name", "classes"),
    [(name, k) for name in PLAIN for k in (0, 2, 3) if k or name not in CLASSES_ONLY],
)
def test_every_member_learns_and_its_contributions_add_up(name, classes):
    member, new = (
        fit_function(name)(examples(classes), FitOptions(light=True)),
        examples(classes, 100, 1),
    )
    output, parts = member.output(new.x), member.contributions(new.x)
    np.testing.assert_allclose(member.base + parts.sum(axis=1), output, atol=1e-7)
    assert member.columns[np.abs(parts).sum(axis=(0, 2)).argmax()] == 0
    np.testing.assert_allclose(member.output(new.x[5:6]), output[5:6], atol=1e-9)
    if classes:
        assert np.mean(probabilities(output).argmax(axis=1) == new.y) > 0.65
    else:
        assert np.mean((output[:, 0] - new.y) ** 2) < 0.45 * new.y.var()


@pytest.mark.parametrize("bad", [0, 1, 2])
@pytest.mark.parametrize("name", PLAIN)
def test_a_fold_with_hardly_a_bad_unit_gives_finite_low_risks(name, bad):
    few = examples(2, 40)
    few.y[:] = np.arange(40) < bad
    output = fit_function(name)(few, FitOptions(light=True)).output(examples(2, 50, 1).x)
    assert np.isfinite(output).all()
    assert np.median(output) < 0


@pytest.mark.parametrize("logistic", [False, True])
def test_the_lasso_path_equals_scikit_learn(logistic):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 30)) + 0.5 * rng.normal(size=(200, 1))
    y = x[:, :4] @ [1, -1, 0.5, 2] + rng.normal(size=200)
    y = (y > 1) * 1.0 if logistic else y
    penalties = LassoLoss(y, logistic).largest_penalty(x.T) * np.array([0.5, 0.1, 0.02])
    for step in lasso_path(x.T.copy(), LassoLoss(y, logistic), penalties, tolerance=1e-6):
        peer = Lasso(step.penalty, tol=1e-10)
        if logistic:
            peer = LogisticRegression(
                C=1 / (200 * step.penalty), l1_ratio=1, solver="saga", tol=1e-8, max_iter=10**4
            )
        ours = np.zeros(30)
        ours[step.terms] = step.coefficients
        np.testing.assert_allclose(ours, peer.fit(x, y).coef_.ravel(), atol=1e-4)


def test_approximate_leave_one_out_is_close_to_refitting():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 20))
    y = x[:, 0] + rng.normal(size=80)
    (step,) = lasso_path(x.T.copy(), LassoLoss(y, False), [0.08])
    refits = [
        Lasso(0.08).fit(np.delete(x, k, 0), np.delete(y, k)).predict(x[[k]])[0] for k in range(80)
    ]
    assert leave_one_out_loss(x.T, LassoLoss(y, False), step) == pytest.approx(
        np.mean((y - refits) ** 2) / 2, rel=0.05
    )


def test_the_blend_recalibrates_and_ignores_a_useless_member():
    rng = np.random.default_rng(0)
    truth = rng.normal(-2, 1.5, 20_000)
    y = (rng.logistic(size=20_000) < truth) * 1.0
    outputs = np.stack([2 * truth + 5, rng.normal(size=20_000), -truth], axis=1)[:, :, None]
    blend = fit_blend(outputs, y, 2)
    assert blend.weights.min() >= 0
    assert blend.weights[1] < 0.05
    np.testing.assert_allclose(blend.output(outputs)[:, 0], truth, atol=0.3)


def test_intervals_follow_a_spread_that_grows_with_the_level():
    rng = np.random.default_rng(0)
    level = rng.uniform(1, 10, 20_000)
    y = level + level * rng.normal(size=20_000)
    lower, upper = ResidualDistribution.learn(level[:3000], y[:3000]).interval(level)
    inside = (lower <= y) & (y <= upper)
    for part in (level < 4, level > 7):
        assert 0.87 < inside[part].mean() < 0.93


@pytest.mark.parametrize("seed", range(8))
def test_members_that_nearly_agree_get_the_least_squares_weights(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice([70.0, 150.0], 2000) + rng.normal(0, 8, 2000)
    outputs = truth[:, None] + rng.normal(size=(2000, 4)) * [4, 1, 2, 3]
    y = truth + rng.normal(0, 2, 2000)
    exact = np.linalg.lstsq(np.column_stack([outputs, np.ones(2000)]), y)[0]
    np.testing.assert_allclose(fit_blend(outputs[:, :, None], y, 0).weights, exact[:4], atol=0.02)


def test_a_few_units_barely_rescale_calibrated_members_but_many_do():
    rng, usual = np.random.default_rng(0), np.array([0.5, 0.5])
    truth = rng.normal(size=2000)
    outputs = (truth[:, None] + rng.normal(0, 0.1, (2000, 2)))[:, :, None]
    y = truth + rng.normal(size=2000)
    parts = np.arange(600).reshape(30, 20)
    free, held = (
        np.mean(
            [
                (fit_blend(outputs[p], y[p], 0, prior).output(outputs)[:, 0] - truth) ** 2
                for p in parts
            ]
        )
        for prior in (None, usual)
    )
    assert held < free / 2
    blend = fit_blend(outputs, y - truth + 1, 0, usual)
    assert blend.weights.sum() < 0.1
    assert blend.intercept[0] == pytest.approx(1, abs=0.1)
