from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from threadpoolctl import threadpool_limits

from runout import InputError
from runout.models import fit_mlp
from runout.series.regimes import learn_regimes
from runout.series.trends import early_means, weighted_lines
from runout.survival import (
    LEVELS,
    LOWER,
    MEDIAN,
    UPPER,
    DegradationModel,
    DegradationScale,
    Expression,
    LifeHistories,
    ended_at_threshold,
    fit_custom_law,
    fit_degradation,
    fit_wear_paths,
    generate_lives,
    learn_error_quantiles,
    prognostic_scores,
    wear_onset,
)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As the questions run it: on arrays this small, more threads only spin."""
    with threadpool_limits(1):
        yield


def lives_of(age, paths, kelvin=None, failed=False):
    """Paths (lives x readings, or x sensors too) that are all read at the same ages."""
    count, size = paths.shape[:2]
    heat = np.zeros((count * size, 0)) if kelvin is None else np.repeat(kelvin, size)[:, None]
    parts = (np.tile(age, count), paths.reshape(count * size, -1), heat, np.full(count, age[-1]))
    return LifeHistories(np.arange(count + 1) * size, *parts, np.full(count, failed))


def tool_wear(share):
    wear = np.linspace(0, 1, 500)
    time = np.cumsum(1 / (1 + 5 * np.exp(-wear / 0.1) + 4 * wear**4))
    return 0.3 * np.interp(share, (time - time[0]) / np.ptp(time), wear)


# Per law: the indicator at a share of life, and the exponent that made it.
PLANTED = {
    "linear": (lambda s: 10 * s, None),
    "exponential": (lambda s: 2 * 4**s, None),
    "power": (lambda s: 1 + 3 * s**2, 2.0),
    "paris": (lambda s: 1 / (1 - s / 2), 4.0),
    "learned": (lambda s: (1 + s) ** 2, 0.5),
    "battery-fade": (lambda s: 2 - 0.6 * s**0.7, 0.7),
    "tool-wear": (tool_wear, None),
}


@pytest.mark.parametrize("law", PLANTED)
def test_each_law_recovers_the_lives_that_it_made(law):
    (shape, exponent), rng = PLANTED[law], np.random.default_rng(1)
    life, age = rng.uniform(90, 130, 10), np.linspace(0, 85, 25)
    paths = shape(age / life[:, None]) + rng.normal(0, abs(shape(1) - shape(0)) / 400, (10, 25))
    lives = lives_of(age, paths)
    model = fit_degradation(lives, float(shape(1)), law)
    quantiles = model.quantiles(lives, lives.last)
    assert quantiles[:, MEDIAN] + 85 == pytest.approx(life, rel=0.04)
    assert np.mean((quantiles[:, LOWER] < life - 85) & (life - 85 < quantiles[:, UPPER])) >= 0.7
    if exponent:
        assert model.parameters()["exponent"][0] == pytest.approx(exponent, rel=0.1)


def test_the_fleets_lives_correct_a_law_of_the_wrong_shape():
    """Wear is flat for half a life and then straight, which the linear law cannot follow."""
    rng, age = np.random.default_rng(0), np.arange(0.0, 140, 4)
    ends = rng.normal(100, 8, 24)
    paths = (2 * age / ends[:, None] - 1).clip(0) + rng.normal(0, 0.02, (24, len(age)))
    lives = ended_at_threshold(lives_of(age, paths), 0, 1)[0]
    model = fit_degradation(lives.only(np.arange(24) < 16), 1.0, "linear")
    rows = np.flatnonzero((lives.owner >= 16) & (lives.remaining > 0))
    pooled, alone = (
        np.abs(own.quantiles(lives, rows)[:, MEDIAN] - lives.remaining[rows]).mean()
        for own in (model, replace(model, pool=None))
    )
    assert pooled < min(8, alone / 2)


def test_heat_speeds_up_the_clock_by_arrhenius_law():
    rng, kelvin, age = np.random.default_rng(0), np.repeat([313.0, 333, 353], 3), np.arange(20.0)
    life = 120 * np.exp(0.4 / 8.617333e-5 * (1 / kelvin - 1 / 333))
    lives = lives_of(age, age / life[:, None] + rng.normal(0, 0.001, (9, 20)), kelvin)
    model = fit_degradation(lives, 1.0, "linear")
    assert model.parameters()["activation_energy"][0] == pytest.approx(0.4, abs=0.03)
    assert model.quantiles(lives, lives.last)[:, MEDIAN] + 19 == pytest.approx(life, rel=0.1)


def test_with_everything_known_the_life_is_inverse_gaussian():
    names = ("rate", "rate_spread", "start_spread", "diffusion", "wander", "noise")
    known = np.log([0.5, 1e-9, 1e-9, 0.2, 1e-9, 1e-9])
    model = DegradationModel(DegradationScale("linear", 0, 1, 1, 1, 300), names, known, known[None])
    lives = lives_of(np.array([0.0, 0.5]), np.array([[0.0, 0.4]]))
    mean, shape = 0.6 / 0.5, (0.6 / 0.2) ** 2
    exact = stats.invgauss(mean / shape, scale=shape).ppf(LEVELS[[LOWER, MEDIAN, UPPER]])
    found = model.quantiles(lives, lives.last)[0, [LOWER, MEDIAN, UPPER]]
    assert found == pytest.approx(exact, rel=0.03)


def test_readings_move_one_unit_from_the_engineers_prior_to_its_own_life():
    age = np.arange(0.0, 61, 2)
    lives = lives_of(age, (age / 100 + np.random.default_rng(0).normal(0, 0.01, 31))[None])
    first = lives.where(lives.age == 0)
    prior = fit_degradation(first, 1.0, "linear", {"life": (150, 40)}).quantiles(first, first.last)
    later = fit_degradation(lives, 1.0, "linear", {"life": (150, 40)}).quantiles(lives, lives.last)
    assert prior[0, MEDIAN] == pytest.approx(150, rel=0.1)
    assert later[0, MEDIAN] == pytest.approx(40, rel=0.15)
    assert later[0, UPPER] - later[0, LOWER] < (prior[0, UPPER] - prior[0, LOWER]) / 4


def test_a_record_begun_late_in_life_shows_its_own_rate():
    age = np.arange(5000.0, 5030)
    lives = lives_of(age, (age[None] - 5000) / 100 + np.random.default_rng(0).normal(0, 0.002, 30))
    found = fit_degradation(lives, 1.0, "linear").quantiles(lives, lives.last)
    assert found[0, MEDIAN] == pytest.approx(71, rel=0.1)


def test_particles_follow_a_law_of_ones_own_and_learn_the_fleets_prior():
    rng, age = np.random.default_rng(0), np.arange(0.0, 50, 2)
    b = rng.normal(0.02, 0.002, 8)
    lives = lives_of(age, np.exp(b[:, None] * age) + rng.normal(0, 0.02, (8, 25)))
    priors = {"a": (1.0, 0.05), "b": (0.03, 0.01)}
    model = fit_custom_law(lives, 5.0, lambda t, a, b: a * np.exp(b * t), priors, 500)
    assert model.quantiles(lives, lives.last)[:, MEDIAN] + 48 == pytest.approx(np.log(5) / b, 0.05)
    assert model.parameters()["b"][0] == pytest.approx(0.022, abs=0.002)
    with pytest.raises(InputError, match="by name, each parameter"):
        fit_custom_law(lives, 5.0, lambda t, c: c * t, priors, 500)


def test_a_life_ends_between_the_readings_around_its_first_crossing():
    paths = np.array([[5, 4, np.nan, 1, 3], [5, 5, 4, 4, 3.0]])
    lives, kept = ended_at_threshold(lives_of(np.arange(5.0), paths), 5, 2)
    assert lives.end == pytest.approx([1 + 2 * 2 / 3, 4])
    assert (lives.failed.tolist(), np.flatnonzero(~kept).tolist()) == ([True, False], [4])


def test_the_three_measures_tell_wear_from_noise_and_from_scattered_ends():
    rng, age = np.random.default_rng(0), np.arange(120.0)
    wear = np.tile(age / 120, (12, 1))
    sensors = [wear, wear * rng.uniform(0.1, 3, (12, 1)), 0 * wear]
    scores = prognostic_scores(
        lives_of(age, np.stack(sensors, 2) + rng.normal(0, 0.01, (12, 120, 3)))
    )
    assert scores.overall[0] > 0.97 > scores.overall[1] > 0.3 > scores.overall[2]
    assert scores.prognosability[1] < 0.7 < scores.trendability[1]


def test_the_onset_is_found_where_planted_and_not_in_noise():
    age, noise = np.arange(200.0), np.random.default_rng(0).normal(0, 1, (40, 200))
    assert wear_onset(age, noise[0] + (age - 120).clip(0) / 8) == pytest.approx(120, abs=10)
    assert np.isnan([wear_onset(age, row) for row in noise]).all()


def test_generated_lives_keep_the_fleets_failure_modes_spread_and_noise():
    rng, age = np.random.default_rng(0), np.arange(1.0, 101)
    ends = np.where(np.arange(40) % 2, 10, -10) + rng.normal(0, 1, 40)
    clean = ends[:, None] * np.expm1(4 * age / 100) / np.expm1(4)
    paths = fit_wear_paths(lives_of(age, clean + rng.normal(0, 0.3, clean.shape), failed=True))
    assert np.median(paths.bend) == pytest.approx(4, rel=0.1)
    again = fit_wear_paths(generate_lives(paths, 200, 1.0, rng))
    assert np.abs(again.end).min() > 6
    assert np.mean(again.end > 0) == pytest.approx(0.5, abs=0.05)
    assert again.noise.std() == pytest.approx(0.3, rel=0.1)


def test_censored_errors_do_not_shorten_the_intervals():
    rng = np.random.default_rng(0)
    forecast = rng.uniform(3, 5, 20_000)
    true, stop = np.exp(forecast + rng.normal([[0], [0.2]], 0.3, (2, 20_000)))
    table = learn_error_quantiles(forecast, np.minimum(true, stop), true < stop, 500, 0.0)
    found = np.log(table.quantiles(np.array([4.0]))[0, [LOWER, MEDIAN, UPPER]])
    assert found == pytest.approx(4 + 0.3 * np.array([-1.645, 0, 1.645]), abs=0.04)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.floats(0.5, 50))
def test_weighted_lines_are_weighted_sums_over_the_units_own_past(seed, span):
    rng = np.random.default_rng(seed)
    time, offsets = np.cumsum(rng.exponential(1, 30)), np.array([0, 12, 30])
    y = np.where(rng.random(30) < 0.2, np.nan, rng.normal(size=30))
    mean, slope, _ = weighted_lines(time, y[:, None], offsets, span)
    known = 12 + np.flatnonzero(~np.isnan(y[12:25]))
    t = (time[known] - time[24]) / span
    moments = np.cov(t, y[known], aweights=np.exp(t), ddof=0)
    assert mean[24, 0] == pytest.approx(np.average(y[known], weights=np.exp(t)))
    assert slope[24, 0] * span == pytest.approx(moments[0, 1] / (moments[0, 0] + 0.02))
    assert early_means(time, y[:, None], offsets, 1e9)[24, 0] == pytest.approx(y[known].mean())


def test_regimes_come_from_steps_that_matter_and_gliding_settings_are_regressed_out():
    rng = np.random.default_rng(0)
    duty, idle, heat = rng.integers(0, 3, 3000), rng.integers(0, 4, 3000), rng.uniform(0, 40, 3000)
    own = rng.normal(size=3000)
    values = (20 * duty**2 + heat**2 / 30 + own)[:, None]
    chosen = np.column_stack([duty + rng.normal(0, 0.01, 3000), idle, heat])
    regimes = learn_regimes(values, chosen)
    assert len(regimes) == 3
    assert np.corrcoef(regimes.standardised(values, chosen)[:, 0], own)[0, 1] > 0.99
    strange = np.array([[7.0, 0, 20], [np.nan, 0, 20], [1, 0, 500]])
    assert regimes.of(strange).tolist() == [-1, -1, -1]


def test_the_net_learns_through_lower_bounds_and_its_contributions_add_up():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    y = (10 + 3 * np.abs(x[:, 0]) + x[:, 1])[:, None]
    bounded = np.arange(2000)[:, None] % 2 == 0
    net = fit_mlp(x, y - 5 * bounded, 0, (1.0,), 500, at_least=bounded)
    assert np.abs(net.output(x) - y).mean() < 0.2
    parts = net.contributions(x[:50])
    assert net.base + parts.sum(axis=1) == pytest.approx(net.output(x[:50]))
    assert np.abs(parts[:, 2]).mean() < np.abs(parts[:, 1]).mean() / 10


def test_an_expression_is_arithmetic_over_names():
    expression = Expression("-a ^ 2 / max(`flow (l/s)`, 1, 0) + sqrt('b^')")
    columns = {"a": np.array([3.0, 3]), "flow (l/s)": np.array([2.0, 2]), "b^": np.array([4.0, -1])}
    assert expression.names == tuple(columns)
    assert expression(columns) == pytest.approx([-2.5, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    "text", ["print(a)", "a.real", "a[0]", "a if a else 1", "a +", "a < 1", "log(a, 2)", "(" * 400]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="is not arithmetic"):
        Expression(text)
