import numpy as np
import pytest
from scipy import signal, stats

from runout import spc


def standard(values):
    return spc.ControlChart(np.array(values, dtype=float), 0.0, np.ones(len(values)))


def test_individuals_limits_match_the_textbook_constant():
    values = np.random.default_rng(0).normal(50, 2, 200)
    chart = spc.individuals(values)
    reach = 2.66 * np.abs(np.diff(values)).mean()
    assert chart.independent
    assert chart.upper[0] == pytest.approx(values.mean() + reach, abs=0.005)
    assert chart.lower[0] == pytest.approx(values.mean() - reach, abs=0.005)


def test_a_wild_reading_is_flagged_and_leaves_the_limits_alone():
    values = np.random.default_rng(1).normal(size=200)
    chart = spc.individuals(np.insert(values, 70, -9999))
    assert chart.upper[0] == pytest.approx(spc.individuals(values).upper[0])
    assert max(spc.episodes(chart), key=lambda episode: episode.strength).peak == 70


def test_ewma_equals_the_recursion_and_settles_on_the_published_limit():
    values = np.random.default_rng(2).normal(50, 2, 500)
    chart = spc.ewma(values, centre=50, sigma=2.0539, weight=0.3)
    np.testing.assert_allclose(chart.values, 50 + signal.lfilter([0.3], [1, -0.7], values - 50))
    assert chart.sigma[0] == pytest.approx(0.3 * 2.0539)
    # The worked example of the NIST/SEMATECH e-Handbook of Statistical Methods, 6.3.2.4.
    assert chart.upper[-1] == pytest.approx(52.5884, abs=1e-3)


def test_autocorrelation_is_told_from_a_shift():
    noise = np.random.default_rng(3).normal(size=3000)
    wandering = signal.lfilter([1], [1, -0.8], noise)
    assert spc.autocorrelation(wandering) == pytest.approx(0.8, abs=0.05)
    chart = spc.individuals(wandering)
    assert not chart.independent
    assert (np.abs(chart.z) > 3).mean() < 0.01
    assert spc.individuals(noise + 4 * (np.arange(3000) > 1520)).independent


def test_p_limits_are_binomial_where_the_data_is():
    chart = spc.p_chart([40, 20, 41, 39], [400, 200, 400, 400])
    np.testing.assert_allclose(
        chart.upper, 0.1 + 3 * np.sqrt(0.09 / np.array([400, 200, 400, 400]))
    )


def test_p_limits_of_rare_failures_are_the_exact_quantile():
    chart = spc.p_chart([0, 1, 1, 0, 0, 0], [50] * 6)
    assert chart.upper[0] == pytest.approx(stats.binom.ppf(stats.norm.cdf(3), 50, 2 / 300) / 50)


def test_p_limits_widen_for_lot_to_lot_spread():
    rng = np.random.default_rng(4)
    bad = rng.binomial(5000, rng.normal(0.1, 0.02, 300))
    assert (np.abs(spc.p_chart(bad, [5000] * 300).z) > 3).sum() <= 3


def test_run_rules_agree_with_brute_force():
    z = np.random.default_rng(5).normal(0.4, 1.2, 3000) + np.sin(np.arange(3000) / 3)
    expected = {rule: set() for rule in spc.RULES}
    zones = [(1, 1, 3), (2, 3, 2), (4, 5, 1), (8, 8, 0)]
    for start in range(len(z)):
        for rule, (needed, window, sigmas) in zip(spc.RULES, zones, strict=False):
            hits = [i for i in range(start, min(start + window, len(z))) if z[i] > sigmas]
            if len(hits) >= needed:
                expected[rule].update(hits)
        if start + 6 <= len(z) and (np.diff(z[start : start + 6]) > 0).all():
            expected[spc.RULES[-1]].update(range(start, start + 6))
    found = spc.violations(standard(z), 1)
    assert all(expected.values())
    assert {rule: set(np.flatnonzero(mask)) for rule, mask in found.items()} == expected


def test_a_shift_is_one_episode():
    z = np.tile([0.5, -0.5], 50)
    z[41:62] -= 2.7
    (episode,) = spc.episodes(standard(z))
    assert (episode.first, episode.last, episode.side) == (41, 61, -1)
    assert episode.strength == pytest.approx(-z[41:62].mean() * np.sqrt(21))


def test_an_episode_does_not_span_an_excursion_the_other_way():
    found = spc.episodes(standard([-4, 0, 5, 0, -4]))
    assert [(one.first, one.last, one.side) for one in found] == [(0, 0, -1), (2, 2, 1), (4, 4, -1)]


def test_the_ewma_sees_a_shift_that_no_run_rule_does():
    z = np.tile([2.9, 0.9, 0.9, -0.1], 10)
    assert spc.episodes(standard(z)) == []
    (episode,) = spc.episodes(standard(z), spc.ewma(z, centre=0, sigma=1))
    assert episode.rules == ("EWMA beyond its limit",)


@pytest.mark.parametrize("values", [[3.0], [3.0, 4.0], [3.0] * 40])
def test_short_and_flat_series_raise_no_alert(values):
    assert spc.episodes(spc.individuals(values)) == []


def test_capability_recovers_a_known_process():
    values = np.random.default_rng(6).normal(16, 2, 200_000)
    found = spc.capability(values, 8, 20)
    assert (found.cp, found.pp, found.cpk, found.ppk) == pytest.approx((1, 1, 2 / 3, 2 / 3), 0.01)
    assert found.expected_outside == pytest.approx(stats.norm.sf(2) + stats.norm.sf(4), 0.03)
    assert found.outside == (np.abs(values - 14) > 6).sum()
    one_sided = spc.capability(values, 8, None)
    assert np.isnan(one_sided.cp)
    assert one_sided.cpk == pytest.approx(4 / 3, 0.01)


def test_the_cpk_interval_covers_the_truth():
    samples = np.random.default_rng(7).normal(size=(1000, 100))
    intervals = np.array([spc.capability(sample, -6, 4).cpk_interval for sample in samples])
    assert 0.93 < ((intervals[:, 0] < 4 / 3) & (intervals[:, 1] > 4 / 3)).mean() < 0.97


def test_no_moving_range_spans_two_machines():
    found = spc.capability([0, 1, 0, 100, 101, 100], None, 200, series=[0, 0, 0, 1, 1, 1])
    assert found.cpk == pytest.approx((200 - 302 / 6) / 2.66, 1e-3)


@pytest.mark.parametrize("law", [stats.lognorm(0.5), stats.halfnorm(), stats.gumbel_l()])
def test_capability_by_percentiles_matches_the_formulas_of_iso_22514_2(law):
    bottom, middle, top = law.ppf([0.00135, 0.5, 0.99865])
    low, high = middle - 1.2 * (middle - bottom), middle + 1.2 * (top - middle)
    samples = law.rvs((20, 400), np.random.default_rng(8))
    found = [spc.capability(sample, low, high) for sample in samples]
    assert all(each.by_percentiles for each in found)
    assert np.median([each.pp for each in found]) == pytest.approx(1.2, 0.1)
    assert np.median([each.cpk for each in found]) == pytest.approx(1.2, 0.12)
    assert sum(each.cpk_interval[0] < 1.2 < each.cpk_interval[1] for each in found) >= 17
    many = spc.capability(law.rvs(200_000, np.random.default_rng(9)), low, high)
    assert many.ppk == pytest.approx(1.2, 0.03)
    assert many.expected_outside == pytest.approx(law.cdf(low) + law.sf(high), 0.5)


def test_a_stray_reading_or_a_coarse_gauge_leaves_the_bell_curve():
    values = np.random.default_rng(10).normal(size=3000)
    assert not spc.capability([*values[:99], 12], -4, 4).by_percentiles
    assert not spc.capability((1.5 * values).round(), -9, 9).by_percentiles


def test_readings_that_pile_up_past_a_limit_are_not_flattered_by_percentiles():
    values = np.random.default_rng(11).normal(size=300).clip(max=1.01)
    assert spc.capability(values, None, 1).ppk < 0.5
