"""The quick version of the benchmark of intervals. One seed varies more than their mean."""

import honesty_intervals as intervals
import pytest


@pytest.mark.parametrize("kind", [intervals.trending, intervals.accelerating, intervals.runaway])
def test_forecast_intervals_cover_what_follows(kind):
    assert 0.84 <= intervals.forecast(1000, kind) <= 0.96


def test_a_season_found_by_chance_does_not_hide_wear_that_runs_away():
    assert 0.84 <= intervals.forecast(1001, intervals.runaway) <= 0.96


def test_quality_intervals_cover_fresh_units_whose_noise_grows():
    assert 0.86 <= intervals.quality(1000, grows=True) <= 0.94


def test_life_intervals_cover_wear_that_hides_in_the_noise_and_then_runs_away():
    assert 0.84 <= intervals.runaway_life(1003) <= 0.96


def test_life_intervals_cover_true_lives():
    assert 0.82 <= intervals.life(1000, models="indicator", generate="never") <= 0.97
