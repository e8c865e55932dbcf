import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from runout.decide import (
    INSPECT,
    PASS,
    SCRAP,
    Costs,
    PolicyConstraints,
    learn_policy,
    threshold_curve,
)


def calibrated(n, seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.beta(0.4, 2, n)
    return risk, rng.random(n) < risk


def test_calibrated_risks_give_the_textbook_limits():
    policy = learn_policy(*calibrated(100_000), Costs(100, 25, 5), PolicyConstraints())
    assert policy.threshold == pytest.approx(0.05, abs=0.01)  # where passing ends
    without = learn_policy(*calibrated(100_000), Costs(100, 25), PolicyConstraints())
    assert without.threshold == pytest.approx(0.2, abs=0.02)
    assert policy.action(np.array([0.03, 0.07, 0.7, 0.9])).tolist() == [
        PASS,
        INSPECT,
        INSPECT,
        SCRAP,
    ]
    assert np.all(np.diff(policy.edges) > 0)


def test_an_inspection_dearer_than_both_errors_is_never_chosen():
    policy = learn_policy(*calibrated(2000), Costs(100, 25, 40), PolicyConstraints())
    risk = np.linspace(0, 1, 200)
    assert policy.action(risk).tolist() == np.where(risk >= policy.threshold, SCRAP, PASS).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_are_close_to_the_best_of_a_full_search(seed):
    risk, bad = calibrated(5000, seed)
    called = risk >= np.linspace(0, 1, 500)[:, None]

    def cost(alarm):
        return 10 * (bad & ~alarm).sum(axis=-1) + (~bad & alarm).sum(axis=-1)

    def kappa(alarm):
        by_chance = bad.mean() * alarm.mean(axis=-1) + (~bad).mean() * (~alarm).mean(axis=-1)
        return ((bad == alarm).mean(axis=-1) - by_chance) / (1 - by_chance)

    assert (
        cost(risk >= learn_policy(risk, bad, Costs(10, 1), PolicyConstraints()).threshold)
        <= 1.02 * cost(called).min()
    )
    policy = learn_policy(risk, bad, None, PolicyConstraints())
    assert kappa(risk >= policy.threshold) >= 0.97 * kappa(called).max()  # a search also fits noise
    curve = threshold_curve(risk, bad, Costs(10, 1))
    assert curve["kappa"][20] == pytest.approx(
        cohen_kappa_score(bad, risk >= curve["threshold"][20])
    )
    np.testing.assert_allclose(
        curve["cost_per_unit"], cost(risk >= curve["threshold"][:, None]) / 5000
    )


def test_no_test_is_skipped_on_too_little_evidence():
    risk, bad = np.linspace(0, 0.01, 250), np.zeros(250, bool)
    assert (
        learn_policy(risk, bad, None, PolicyConstraints(escape_rate=0.01)).skip_below == 0
    )  # the rule of three asks for 300
    assert learn_policy(risk, bad, None, PolicyConstraints(escape_rate=0.02)).skip_below > 0.01


def test_a_weak_signal_between_equal_classes_does_not_flag_every_unit():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.35, 0.65, 1000)
    policy = learn_policy(risk, rng.random(1000) < risk, None, PolicyConstraints())
    assert policy.threshold == pytest.approx(0.5, abs=0.02)
