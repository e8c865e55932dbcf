"""Hidden stages and POMDP policies against enumeration, planted truth and published values."""

from itertools import product

import numpy as np
import pytest
from enumeration import public
from scipy.stats import multivariate_normal

from runout import InputError, bayes
from runout.bayes import MaintenanceCosts, Pomdp, WearHistories, WearModel

pytestmark = pytest.mark.xdist_group("bayes")
TRUE = WearModel(
    moves=np.array([[0.96, 0.04, 0], [0, 0.9, 0.1], [0, 0, 0.8]]),
    means=np.array([[0.0, 0], [1.5, 1], [3, 2]]),
    covariance=np.array([[1, 0.3], [0.3, 1]]),
)


def simulated(lives: int) -> WearHistories:
    rng = np.random.default_rng(0)
    stays = rng.geometric(1 - TRUE.moves.diagonal(), (lives, 3))
    stages = np.repeat(np.tile(np.arange(3), lives), stays.ravel())
    readings = TRUE.means[stages] + rng.multivariate_normal([0, 0], TRUE.covariance, len(stages))
    readings[rng.random(readings.shape) < 0.05] = np.nan
    return WearHistories(readings, np.r_[0, stays.sum(axis=1).cumsum()], np.ones(lives, bool))


def test_beliefs_equal_the_sum_over_all_paths():
    readings = np.array([[0.2, 0.1], [1, np.nan], [np.nan, np.nan], [2.5, 1], [2, 2.2]])
    history, weights = (
        WearHistories(readings, np.array([0, 5]), np.array([False])),
        np.zeros((5, 3)),
    )
    for path in ((0, *rest) for rest in product(range(3), repeat=4)):
        weight = TRUE.moves[path[:-1], path[1:]].prod() * np.exp(
            -((1 - TRUE.means[path[1], 0]) ** 2) / 2
        )
        for step in (0, 3, 4):
            weight *= multivariate_normal.pdf(
                readings[step], TRUE.means[path[step]], TRUE.covariance
            )
        weights[range(5), path] += weight
    weights /= weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(TRUE.smoothed(history)[0], weights, atol=1e-12)
    np.testing.assert_allclose(TRUE.beliefs(history)[-1], weights[-1], atol=1e-12)


def test_planted_stages_are_learned():
    model = bayes.fit_wear_model(simulated(150))
    np.testing.assert_allclose(model.moves, TRUE.moves, atol=0.035)
    np.testing.assert_allclose(model.means, TRUE.means, atol=0.15)
    np.testing.assert_allclose(model.covariance, TRUE.covariance, atol=0.1)


def test_with_perfect_sensors_upkeep_costs_what_renewal_theory_says():
    upkeep = MaintenanceCosts(failure=100, replace=10)
    pomdp = bayes.maintenance_pomdp(TRUE, np.eye(3, 4), upkeep)
    policy = bayes.maintenance_policy(pomdp, TRUE)
    assert policy.action(np.eye(3)).tolist() == [0, 0, 1]
    rates, _ = bayes.simulate_cost_rates(pomdp, policy, 600, seed=0)
    assert rates.mean() == pytest.approx(10 / (25 + 10), rel=0.04)
    by_interval, to_failure = bayes.fixed_interval_cost_rates(TRUE, upkeep)
    assert to_failure == pytest.approx(100 / (25 + 10 + 5))
    assert by_interval[[0, -1]] == pytest.approx([10, to_failure], rel=0.01)


def test_inspections_are_bought_only_where_sensors_are_blind():
    upkeep, shares = MaintenanceCosts(failure=100, replace=10, inspect=0.2), []
    for looks in (np.full((3, 4), 0.25), np.eye(3, 4)):
        pomdp = bayes.maintenance_pomdp(TRUE, looks, upkeep)
        shares.append(
            bayes.simulate_cost_rates(pomdp, bayes.maintenance_policy(pomdp, TRUE), 100, 0)[1][1]
        )
    assert shares[0] > 0.1
    assert shares[1] == 0


def test_the_tiger_is_worth_19_37():
    even = np.full((2, 2), 0.5)
    moves, hearing = (
        np.array([np.eye(2), even, even]),
        np.array([[[0.85, 0.15], [0.15, 0.85]], even, even]),
    )
    rewards, sides = np.array([[-1.0, -1], [-100, 10], [10, -100]]), ("left", "right")
    tiger = Pomdp(sides, ("listen", *sides), sides, moves, hearing, rewards, 0.95, even[0])
    policy = bayes.solve_pomdp(tiger)
    assert policy.value(even[0]) == pytest.approx(19.3714, abs=1e-4)
    assert policy.action(np.array([[0.5, 0.5], [0.85, 0.15], [0.97, 0.03]])).tolist() == [0, 0, 2]


def test_a_discount_of_one_is_refused_with_the_remedy():
    bridge = bayes.read_model(public("pomdp/bridge-repair.POMDP"))
    assert (len(bridge.states), len(bridge.actions), bridge.rewards.min().round()) == (5, 12, -4018)
    with pytest.raises(InputError, match="--discount below 1"):
        bayes.solve_pomdp(bridge)
