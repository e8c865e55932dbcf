"""The ridge on lags and the damped trend, against planted truth and published formulas."""

import numpy as np
import pytest

from runout.series.linear_members import DampedTrend, LagRidge, lag_count


@pytest.mark.parametrize(
    ("readings", "horizon", "seasons", "lags"),
    [(9000, 24, (24, 168, 8766), 168), (900, 6, (24, 168), 24), (900, 30, (), 60), (99, 1, (), 0)],
)
def test_lags_follow_the_longest_season_that_the_readings_allow(readings, horizon, seasons, lags):
    assert lag_count(readings, horizon, seasons) == lags


def test_the_ridge_learns_a_pattern_through_gaps_and_follows_a_new_level():
    rng = np.random.default_rng(0)
    truth = np.resize(rng.normal(0, 3, 12), 1206)
    y = np.where(rng.random(1206) < 0.02, np.nan, truth + rng.normal(0, 0.1, 1206))
    ridge = LagRidge.fit(y[:1000], 24, 6)
    forecast = ridge.forecasts(truth[:1200] + 500, np.array([1200]), 6)[0]
    assert np.abs(forecast - 500 - truth[1200:]).mean() < 0.3 * truth.std()


def test_the_damped_trend_follows_gardner_and_mckenzie():
    y, (alpha, beta, phi) = np.random.default_rng(0).normal(1, 1, 30).cumsum(), (0.5, 0.2, 0.9)
    level, slope = y[0], 0.0
    for reading in y[1:]:
        before, level = level, alpha * reading + (1 - alpha) * (level + phi * slope)
        slope = beta * (level - before) + (1 - beta) * phi * slope
    expected = [level + slope * phi * (1 - phi**lead) / (1 - phi) for lead in (1, 2, 3)]
    trend = DampedTrend(alpha, beta, phi)
    assert trend.forecasts(y, np.array([30]), 3)[0] == pytest.approx(expected)
    assert trend.forecasts(np.r_[y, np.nan], np.array([31]), 2)[0] == pytest.approx(expected[1:])
