import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from runout import InputError
from runout.survival import (
    LEVELS,
    Lifetimes,
    ReplacementCosts,
    b_life_bounds,
    best_interval,
    fit_life_law,
    hindsight_interval,
    kaplan_meier,
    optimal_waits,
    predictive_remaining,
)

# O'Connor's shock absorbers: kilometres at failure, and of those still working.
FAILED = [6700, 9120, 12200, 13150, 14300, 17520, 20100, 20900, 22700, 26510, 27490]
WORKING = [6950, 7820, 8790, 9660, 9820, 11310, 11690, 11850, 11880, 12140, 12870, 13330, 13470]
WORKING += [14040, 17540, 17890, 18450, 18960, 18980, 19410, 20100, 20150, 20320, 23490, 27410]
WORKING += [27890, 28100]
SHOCKS = Lifetimes.of(FAILED + WORKING, np.arange(38) < 11)
SCIPY = {
    "weibull": lambda location, spread: stats.weibull_min(1 / spread, scale=np.exp(location)),
    "lognormal": lambda location, spread: stats.lognorm(spread, scale=np.exp(location)),
}


def sample(seed, size=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(5, 2, (size, 1))
    life = np.exp(3 + 0.2 * x[:, 0]) * rng.weibull(2, size)
    entry = rng.uniform(0, 30, size) * (rng.random(size) < 0.5)
    stop, count = entry + rng.uniform(1, 70, size), rng.integers(1, 4, size) * 1.0
    return Lifetimes(np.minimum(life, stop), life < stop, count, entry, x).only(life > entry)


def log_likelihood(data, family, coefficients, spread):
    law = SCIPY[family](coefficients[0] + data.covariates @ coefficients[1:], spread)
    each = np.where(data.failed, law.logpdf(data.age), law.logsf(data.age)) - law.logsf(data.entry)
    return data.count @ each


def test_the_shock_absorbers_give_the_published_weibull():
    law = fit_life_law(SHOCKS)
    assert (law.shape, law.scale) == pytest.approx((3.16047, 27718.7), rel=2e-6)


@pytest.mark.parametrize("family", SCIPY)
def test_counts_entry_and_covariates_agree_with_a_plain_optimiser(family):
    data = sample(0)
    law = fit_life_law(data, family)
    found = np.r_[law.coefficients, np.log(law.spread)]

    def loss(p):
        return -log_likelihood(data, family, p[:2], np.exp(p[2]))

    assert law.log_likelihood == pytest.approx(-loss(found))
    assert found == pytest.approx(optimize.minimize(loss, found + 0.1).x, abs=1e-3)
    curvature = optimize.approx_fprime(found, lambda p: optimize.approx_fprime(p, loss, 1e-5), 1e-5)
    assert law.covariance == pytest.approx(np.linalg.inv(curvature), rel=0.03, abs=2e-6)


@pytest.mark.parametrize("family", SCIPY)
def test_the_bounds_of_b10_lie_where_the_profile_has_fallen_by_chi_squared(family):
    law = fit_life_law(SHOCKS, family)
    low, high = b_life_bounds(SHOCKS, law)
    assert 0 < low < law.b_life(0.1) < high
    for bound in (low, high):

        def loss(spread, bound=bound):
            location = np.log(bound / SCIPY[family](0, spread).ppf(0.1))
            return -log_likelihood(SHOCKS, family, np.array([location]), spread)

        least = optimize.minimize_scalar(loss, bounds=(0.05, 3)).fun
        assert 2 * (law.log_likelihood + least) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize("family", SCIPY)
def test_remaining_life_is_conditional_on_the_age(family):
    law = fit_life_law(SHOCKS, family)
    reference = SCIPY[family](law.coefficients[0], law.spread)
    left = law.remaining(20_000.0)[0]
    assert 1 - reference.sf(20_000 + left) / reference.sf(20_000) == pytest.approx(LEVELS)
    mean = reference.expect(lb=20_000, ub=1e6, conditional=True) - 20_000
    assert law.mean_remaining([20_000.0])[0] == pytest.approx(mean, rel=0.015)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-6, 9))
def test_the_unit_of_time_and_spelling_out_counts_change_nothing(seed, power):
    data, factor = sample(seed, 60).pooled, 10.0**power
    each = data.only(np.repeat(np.arange(len(data.age)), data.count.astype(int)))
    other = fit_life_law(Lifetimes.of(each.age * factor, each.failed, 1, each.entry * factor))
    law = fit_life_law(data)
    assert (other.shape, other.scale / factor) == pytest.approx((law.shape, law.scale), rel=1e-4)


def test_kaplan_meier_agrees_with_scipy_and_counts_late_entries_from_their_entry():
    curve = kaplan_meier(SHOCKS)
    reference = stats.ecdf(stats.CensoredData(FAILED, right=WORKING)).sf
    assert curve.survival == pytest.approx(reference.evaluate(curve.ages))
    bounds = reference.confidence_interval(method="log-log")
    assert curve.lower == pytest.approx(bounds.low.evaluate(curve.ages))
    late = kaplan_meier(Lifetimes.of([2, 4, 5, 6], [1, 1, 0, 0], [1, 1, 1, 2], [0, 0, 2, 3]))
    assert late.survival == pytest.approx([1 / 2, 1 / 2 * 3 / 4])


def test_failures_that_show_no_spread_are_refused_unless_steadied():
    alike = Lifetimes.of([10, 10, 4], [1, 1, 0])
    with pytest.raises(InputError, match="cannot show how lives vary"):
        fit_life_law(alike)
    assert fit_life_law(alike, steady=True).b_life(0.5) == pytest.approx(10, rel=0.05)


def test_the_best_interval_minimises_the_renewal_cost_and_needs_wear():
    law, prices = fit_life_law(SHOCKS), ReplacementCosts(failure=9.0, replacement=1.0)
    reference = SCIPY["weibull"](law.coefficients[0], law.spread)
    ages = np.arange(1, 60_000.0)
    rates = (1 + 9 * reference.cdf(ages)) / reference.sf(ages).cumsum()
    interval, rate, never = best_interval(law, prices)
    assert (interval, rate) == pytest.approx((ages[rates.argmin()], rates.min()), rel=0.01)
    assert never == pytest.approx(10 / reference.mean(), rel=0.005)
    waits = optimal_waits(law.remaining([0.0, 5000.0, 20_000.0]), 9.0, rate)
    assert waits == pytest.approx([interval, interval - 5000, 0], abs=0.05 * interval)

    ageless = fit_life_law(Lifetimes.of(stats.expon.ppf(np.arange(1, 200) / 200)))
    interval, rate, _ = best_interval(ageless, prices)
    assert interval == np.inf
    median = ageless.remaining(1.0, [0.5])[0]
    assert optimal_waits(ageless.remaining(1.0), 9.0, rate) == pytest.approx(median)


def test_the_interval_in_hindsight_accepts_an_early_failure_only_if_that_pays():
    ends = np.array([10.0, 100, 105, 110])
    assert hindsight_interval(ends, ReplacementCosts(2, 1)) == pytest.approx(100)
    assert hindsight_interval(ends, ReplacementCosts(500, 1)) == pytest.approx(10)


def test_intervals_hold_where_few_of_a_young_fleet_have_failed():
    rng, fitted, predictive = np.random.default_rng(0), [], []
    truth = stats.weibull_min(2.5)
    for lives in rng.weibull(2.5, (100, 60)):
        law = fit_life_law(Lifetimes.of(np.minimum(lives, 0.45), lives < 0.45))
        fitted.append(law.remaining(0.4, [0.05, 0.95])[0])
        predictive += [*predictive_remaining(law, np.array([0.4]), np.zeros((1, 0)), [0.05, 0.95])]

    def coverage(intervals):
        return np.mean(np.diff(truth.cdf(0.4 + np.array(intervals)))) / truth.sf(0.4)

    assert coverage(fitted) < 0.82
    assert coverage(predictive) == pytest.approx(0.9, abs=0.04)
