"""Effects, the tried region and windows, against statsmodels and planted truths."""

from itertools import product

import numpy as np
import pytest

from runout.doe import (
    DesignFactor,
    TriedRegion,
    estimate_effects,
    grow_window,
    starting_design,
    window_of_parts,
)

CUBE = np.array([*product((-1.0, 1.0), repeat=3)])[:, ::-1]  # in standard order
Y = np.array([60, 72, 54, 68, 52, 83, 45, 80.0])  # Box, Hunter and Hunter's pilot plant


def factors(count):
    return [DesignFactor(name, -1, 1) for name in "ABCD"[:count]]


def effects(settings, y):
    return estimate_effects(factors(settings.shape[1]), settings, y, np.ones((len(y), 1)))


def test_a_design_without_replicates_gets_the_published_effects_and_lenths_margin():
    found = effects(CUBE, Y)
    assert found.terms == ["A", "B", "C", "A x B", "A x C", "B x C", "A x B x C"]
    assert found.values == pytest.approx([23, -5, 1.5, 1.5, 10, 0, 0.5])
    # The median of the effects under 2.5 x 2.25 is 1.5, and t has 7/3 degrees of freedom.
    assert found.is_lenth
    assert found.margins == pytest.approx(3.764123 * 1.5 * 1.5)
    assert found.overall_p < 0.025


def test_replicates_and_a_lost_run_agree_with_statsmodels():
    y = np.array([59, 74, 50, 69, 50, 81, 46, 79, 61, 70, 58, 67, 54, 85, 44, 81.0])
    settings = np.vstack([CUBE, CUBE])
    # Twice the values and half-widths of ols("y ~ A * B * C") and ols("y ~ (A + B + C) ** 2").
    whole, lost = effects(settings, y), effects(settings[1:], y[1:])
    assert (whole.values[0], whole.margins[0]) == pytest.approx((23, 3.261182))
    assert (lost.values[0], lost.margins[0], lost.p_values[1]) == pytest.approx(
        (22.722222, 3.3895075, 0.0070776694)
    )


def test_a_half_fraction_names_its_aliases():
    found = effects(np.c_[CUBE, CUBE.prod(axis=1)], Y)
    aliases = dict(zip(found.terms, found.aliases, strict=True))
    assert (aliases["A x B"], aliases["D"]) == (["C x D"], ["A x B x C"])


def test_settings_that_moved_together_must_stay_together():
    rng = np.random.default_rng(0)
    tried = rng.uniform(-1, 1, (300, 1)) + rng.normal(0, 0.05, (300, 2))
    region = TriedRegion.learn(factors(2), tried, is_design=False)
    along, across = region.remoteness(np.array([[0.5, 0.5], [0.5, -0.5]]))
    assert along < 1 < across / 3


def test_a_mixture_keeps_its_sum():
    region = TriedRegion.learn(factors(3), np.random.default_rng(0).dirichlet([1, 2, 3], 30), False)
    assert region.tied(np.array([[0.9, 0.9, 0.1]])).sum() == pytest.approx(1)


def test_both_kinds_of_window_find_a_planted_box():
    rng, box = np.random.default_rng(0), np.array([[-0.2, -1], [0.5, 0.1]])
    tried = rng.uniform(-1, 1, (1500, 2))
    region = TriedRegion.learn(factors(2), tried, is_design=False)

    def inside(settings):
        return ((box[0] <= settings) & (settings <= box[1])).all(axis=1)

    ends = np.array([[-1.0, -1], [1, 1]])
    grown = grow_window(lambda own: inside(own).all(), np.zeros(2), ends, region, rng)
    for window in (grown, window_of_parts(region, tried, 1.0 * inside(tried), 0.95)):
        assert np.array([window.low, window.high]) == pytest.approx(box, abs=0.04)


def test_a_starting_design_has_one_run_in_each_slice_of_each_range():
    settings = starting_design([*factors(1), DesignFactor("resin", 0, 1, ("a", "b"))], 10, 0)
    assert sorted(np.floor((settings[:, 0] + 1) * 5)) == [*range(10)]
    assert settings[:, 1].sum() == 5
