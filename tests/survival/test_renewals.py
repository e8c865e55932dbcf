import numpy as np
import pytest
from scipy import stats

from runout.survival import LEVELS, LifeDistribution, Lifetimes, fit_life_law
from runout.survival.renewals import expected_replacements


def known_law(scale, shape, *effects):
    size = 2 + len(effects)
    coefficients = np.array([np.log(scale), *effects])
    return LifeDistribution("weibull", coefficients, 1 / shape, np.zeros((size, size)), 0.0)


def test_units_that_do_not_age_are_replaced_as_a_poisson_process():
    running = Lifetimes.of([10, 300], False, [30, 20], covariates=[0, 1])
    table = expected_replacements(known_law(100, 1, np.log(2)), running, 25)
    per_period = 25 * (30 / 100 + 20 / 200)
    assert table["expected"].to_numpy() == pytest.approx(per_period, rel=0.04)
    bounds = table["total_lower", "total_upper"].row(-1)
    assert bounds == pytest.approx(stats.poisson.ppf([0.05, 0.95], 10 * per_period), abs=2)


def test_a_unit_goes_by_its_forecast_or_else_by_its_age_and_a_new_one_follows():
    forecasts = np.repeat([[15.0], [np.nan]], len(LEVELS), axis=1)
    table = expected_replacements(known_law(60, 500), Lifetimes.of([5, 35], False), 10, forecasts)
    assert table["expected"].round(1).to_list() == [0, 1, 1, 0, 0, 0, 0, 1, 1, 0]


def test_intervals_allow_for_a_law_learned_from_few_failures():
    rng, inside = np.random.default_rng(0), []
    for _ in range(30):
        ends = 100 * rng.weibull(3, (60, 4)).cumsum(axis=1)
        law = fit_life_law(Lifetimes.of(100 * rng.weibull(3, 8)))
        total = expected_replacements(law, Lifetimes.of([1e-6], False, 60), 12).row(-1, named=True)
        inside.append(total["total_lower"] <= (ends < 120).sum() <= total["total_upper"])
    assert np.mean(inside) >= 0.8
