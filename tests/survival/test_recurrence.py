import numpy as np
import pytest
from scipy import stats

from runout.survival.recurrence import (
    Recurrences,
    mean_cumulative,
    mean_sizes,
    power_law_shapes,
    total_bounds,
    trend_level,
    trend_tests,
)
from runout.survival.repair_forecast import Amounts, fit_rates


def fleet(machines, mean, shape=1.0, bunch=1.0, seed=0):
    """Power-law processes until age 1, whose events come in bunches of that mean size."""
    rng = np.random.default_rng(seed)
    machine = np.arange(machines).repeat(rng.poisson(mean / bunch, machines))
    age, sizes = rng.random(len(machine)) ** (1 / shape), rng.geometric(1 / bunch, len(machine))
    return Recurrences(np.ones(machines), machine.repeat(sizes), age.repeat(sizes))


def test_the_mean_cumulative_function_and_its_band_follow_their_definitions():
    rng = np.random.default_rng(0)
    span, machine = rng.integers(5, 20, 9) * 1.0, rng.integers(0, 8, 40)
    events = Recurrences(span, machine, np.ceil(rng.random(40) * span[machine]).clip(max=14))
    found = mean_cumulative(events)

    counts = np.zeros((9, len(found["age"])))
    np.add.at(counts, (machine, found["age"].searchsorted(events.age)), 1)
    watched = span[:, None] >= found["age"]
    steps = counts.sum(axis=0) / watched.sum(axis=0)
    errors = (watched * (counts - steps) / watched.sum(axis=0)).cumsum(axis=1)
    assert found["mean"] == pytest.approx(steps.cumsum())
    error = np.log(found["upper"] / found["mean"]) * found["mean"] / 1.959964
    assert error == pytest.approx(np.sqrt((errors**2).sum(axis=0)))


def test_a_count_without_bunches_has_poissons_exact_interval():
    events = Recurrences(np.ones(2), np.zeros(7, int), np.linspace(0.1, 0.9, 7))
    exact = [[stats.chi2.ppf(0.025, 14), 0], stats.chi2.ppf(0.975, [16, 2])]
    assert total_bounds(events, 1.0, np.ones(2)) == pytest.approx(np.array(exact) / 2)


def test_intervals_hold_the_true_shape_downtime_and_time_to_repair():
    events = fleet(2000, 30, shape=1.7)
    hours = np.random.default_rng(1).lognormal(-0.32, 0.8, len(events.age))
    dispersion = events.dispersions(events.fleet_dispersion)
    for truth, (low, high) in (
        (1.7, power_law_shapes(events, dispersion)[1:]),
        (30, total_bounds(events, hours, dispersion)),
        (1, mean_sizes(events, hours)[1:]),
    ):
        assert 0.93 < np.mean((low < truth) & (truth < high)) < 0.98


@pytest.mark.parametrize(("mean", "bunch"), [(8, 1), (8, 3), (60, 1), (60, 5)])
def test_bunches_are_no_trend(mean, bunch):
    events = fleet(2000, mean, bunch=bunch)
    assert events.fleet_dispersion == pytest.approx(2 * bunch - 1, rel=0.1)
    rises, p = trend_tests(events, events.fleet_dispersion)
    assert np.mean(rises & (p < 0.05)) < 0.03
    assert np.sum(p <= trend_level(p)) <= 1


@pytest.mark.parametrize("shape", [0.5, 2])
def test_a_real_trend_is_found(shape):
    events = fleet(200, 60, shape)
    rises, p = trend_tests(events, events.fleet_dispersion)
    assert np.mean((rises == (shape > 1)) & (p <= trend_level(p))) > 0.9


@pytest.mark.parametrize(("shape", "bunch"), [(1, 1), (1, 3), (1.8, 2)])
def test_forecasts_are_unbiased_and_their_intervals_hold(shape, bunch):
    whole = fleet(1000, 100, shape, bunch)
    past = whole.until(np.full(1000, 0.8))
    forecast, actual = (
        fit_rates(past).forecast(past, past.span, whole.span),
        whole.counts - past.counts,
    )
    low, high = forecast.count_bounds()
    assert forecast.mean.mean() == pytest.approx(actual.mean(), rel=0.05)
    assert 0.86 < np.mean((low <= actual) & (actual <= high)) < 0.94


@pytest.mark.parametrize("mean", [0.01, 3, 40, 2e6])
def test_the_bounds_of_a_count_are_its_quantiles(mean):
    amounts = Amounts(np.array([mean]), np.array([2 * mean]), np.zeros((1, 1)))
    assert amounts.count_bounds()[:, 0] == pytest.approx(
        stats.nbinom.ppf([0.05, 0.95], mean, 0.5), abs=1
    )
