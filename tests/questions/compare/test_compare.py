"""``runout compare`` against statsmodels 0.15.0, scipy and planted truths."""

import numpy as np
import polars as pl
import pytest
from polars import col
from scipy import signal, stats

import runout
from runout.simulate.coating import simulate_coating


def lots(count=12, size=6, *, crossed=False, seed=0):
    """Tool B is higher by 1, and ``x`` acts too. Lots differ."""
    rng, lot = np.random.default_rng(seed), np.arange(count).repeat(size)
    is_b = np.arange(len(lot)) % 2 if crossed else lot % 2
    x = rng.normal(is_b)
    y = is_b + 0.5 * x + rng.normal(size=count)[lot] + rng.normal(0, 0.5, len(lot))
    names = [f"K{k + 10}" for k in lot]
    return pl.DataFrame({"lot": names, "tool": np.where(is_b, "B", "A"), "x": x, "y": y})


def series(values):
    return pl.DataFrame({"t": np.arange(len(values)), "y": values})


def run(table, **options):
    groups = {"time": "t"} if "change_at" in options else {"between": "tool"}
    return runout.compare(table, **{"target": "y"} | groups | options)


def first(table, **options):
    return run(table, **options).summary["differences"][0]


def ends(difference):
    return pytest.approx((difference["low"], difference["high"]), abs=1e-5)


def lot_means(table):
    means = table.group_by("tool", "lot").agg(col("y").mean()).sort("lot")
    return [means.filter(tool=tool)["y"].to_numpy() for tool in "BA"]


def test_nested_lots_give_the_t_test_of_their_means():
    table = lots(6)
    assert stats.ttest_ind(*lot_means(table)).confidence_interval() == ends(first(table))


def test_crossed_lots_give_the_paired_t_test():
    table = lots(5, crossed=True)
    assert stats.ttest_rel(*lot_means(table)).confidence_interval() == ends(first(table))


def test_unbalanced_lots_agree_with_statsmodels():
    # mixedlm("y ~ tool + x", table, groups="lot").fit(): params, cov_re and scale
    summary = run(lots().filter(pl.row_index() % 7 != 0, pl.row_index() > 3), adjust="x").summary
    variances = [each["sd"] ** 2 for each in summary["variances"][1:]]
    assert [summary["differences"][0]["value"], *variances] == pytest.approx(
        [0.52508, 1.40366, 0.21851], rel=1e-3
    )


def test_independent_units_agree_with_statsmodels():
    # ols("y ~ tool + x", table).fit(cov_type="HC2"): params and bse
    table = lots(200, 1).drop("lot")
    found = first(table, adjust="x")
    weights = np.linalg.pinv(np.c_[table["tool"] == "B", table["x"], np.ones(200)])[0]
    quantile = stats.t.ppf(0.975, np.sum(weights**2) ** 2 / np.sum(weights**4))  # Satterthwaite
    assert found["value"] == pytest.approx(1.1895657, abs=1e-6)
    assert (found["high"] - found["value"]) / 0.193009 == pytest.approx(quantile, abs=0.001)


def bad_units(in_a, in_b, count=400):
    is_bad = np.r_[np.arange(count) < in_a, np.arange(count) < in_b]
    table = pl.DataFrame({"tool": np.repeat(["A", "B"], count), "y": np.where(is_bad, "NG", "OK")})
    return table.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize(
    ("counts", "interval"),
    [((0, 0), (-0.00951, 0.00951)), ((5, 0), (-0.02892, -0.0006)), ((8, 20), (0.00426, 0.05776))],
)
def test_rates_with_few_bad_units_agree_with_statsmodels(counts, interval):
    # confint_proportions_2indep(in_b, 400, in_a, 400, method="newcomb")
    found = first(bad_units(*counts))
    assert (found["low"], found["high"]) == pytest.approx(interval, abs=1e-4)


def test_lots_are_found_in_ids_of_a_shuffled_file():
    table = lots().sample(fraction=1, shuffle=True, seed=0)
    hidden = table.select("tool", "y", unit=pl.format("{}-{}", "lot", pl.row_index().over("lot")))
    assert stats.ttest_ind(*lot_means(table)).confidence_interval() == ends(first(hidden))


@pytest.mark.parametrize(("name", "time"), [("resin_batch", None), ("day", "day")])
def test_numbered_lots_and_shared_times_are_lots(name, time):
    table = lots().select("tool", "y", col("lot").str.tail(2).cast(int).alias(name))
    assert run(table, time=time).summary["lot"] == name


def test_one_lot_per_group_cannot_be_compared():
    result = run(lots(2, 50), margin=5)
    (found,) = result.summary["differences"]
    assert (found["answer"], found["low"], found["equivalent"]) == ("cannot tell", None, False)
    assert "only one lot" in result.page.answer


def test_a_trend_is_no_step_and_does_not_hide_one():
    trend = np.linspace(0, 6, 300) + np.random.default_rng(0).normal(size=300)
    none, step = (first(series(trend - k * (np.arange(300) >= 150)), change_at=150) for k in (0, 2))
    assert none["low"] < 0 < none["high"] and none["drifts"]
    assert step["low"] < -2 < step["high"] < 0


def test_autocorrelation_widens_the_interval():
    noise = np.random.default_rng(0).normal(size=4000)
    found = first(series(signal.lfilter([1], [1, -0.9], noise)), change_at=2000)
    exact = 1.96 * np.sqrt(2 / 2000) / (1 - 0.9)
    assert 0.8 * exact < (found["high"] - found["low"]) / 2 < 3 * exact


def test_a_steady_process_gets_the_plain_difference_and_limits_per_phase():
    y = np.random.default_rng(0).normal(size=120) + 2 * (np.arange(120) >= 60)
    result = run(series(y), change_at=60)
    (found,) = result.summary["differences"]
    assert (found["from"], found["to"], found["answer"]) == ("before", "after", "different")
    assert found["value"] == pytest.approx(y[60:].mean() - y[:60].mean())
    chart = result.page.sections[0].blocks[0]
    centres = [each.y[0] for each in chart.series if each.lower is not None]
    assert centres == pytest.approx([y[:60].mean(), y[60:].mean()])


@pytest.mark.parametrize("same", [col("tool") + "1", col("x") + 100 * (col("tool") == "B")])
def test_groups_without_overlap_are_refused(same):
    with pytest.raises(runout.InputError, match="do not overlap in 'x'"):
        run(lots().with_columns(x=same), adjust="x")


def test_intervals_widen_with_the_number_of_comparisons():
    table = lots(6).with_columns(z=-col("y"))
    both = stats.ttest_ind(*lot_means(table)).confidence_interval(1 - 0.05 / 2)
    assert both == ends(first(table, target="y,z"))


def test_too_early_says_how_many_lots_would_settle_it():
    table = lots().with_columns(col("y") - col("y").mean().over("tool"))
    found = first(table, margin=0.5)
    spread = np.sqrt(np.mean([np.var(each, ddof=1) for each in lot_means(table)]))
    needed = 4 * ((1.96 + 0.84) * spread / 0.5) ** 2  # the usual formula, for both groups
    assert (found["answer"], found["equivalent"]) == ("too early", False)
    assert found["more_lots"] + 12 == pytest.approx(needed, rel=0.12)
    assert "is not ruled out" in run(table).page.answer


def test_the_demo_finds_what_was_planted():
    summary = run(simulate_coating(), target="thickness_nm", adjust="product", margin=1).summary
    assert [each["equivalent"] for each in summary["differences"]] == [True, False, False]
    wider = [each for each in summary["spreads"] if each["answer"] == "different"]
    assert [(each["to"], each["spread"]) for each in wider] == [("C", "within lots")] * 2
    assert all(each["low"] < 1.1 / 0.6 < each["high"] for each in wider)


def test_traces_are_ranked_by_where_the_tools_differ():
    table = lots(30, 1).select("tool", unit="lot")
    traces = table.join(pl.DataFrame({"t": range(32)}), how="cross")
    force, heat = np.random.default_rng(0).normal(size=(2, len(traces)))
    late = (col("tool") == "B") & (col("t") >= 24)
    traces = traces.select("unit", "t", force=force, heat=2 * late + heat)
    ranking = run(table, traces=traces, target=None).summary["ranking"]
    assert ranking[0]["target"] == "heat: mean of quarter 4"
    assert {each["answer"] for each in ranking if "force" in each["target"]} == {"not shown"}


@pytest.mark.parametrize("sizes", [(100, 100), (150, 15)])
def test_a_skewed_outcome_seldom_shows_a_false_difference_in_spread(sizes):
    rng = np.random.default_rng(0)
    tools = {"tool": rng.permutation(np.repeat(["A", "B"], sizes))}
    table = pl.DataFrame(tools | {f"y{k}": rng.gamma(0.5, size=sum(sizes)) for k in range(40)})
    spreads = run(table, target="y*").summary["spreads"]
    errors = [np.log(each["high"] / each["value"]) for each in spreads]
    errors /= stats.norm.isf(0.025 / 40)
    assert np.mean((np.log([each["value"] for each in spreads]) / errors) ** 2) < 1.3


@pytest.mark.parametrize("crossed", [False, True])
def test_lots_and_pairs_are_found_whatever_their_name(crossed):
    table = lots(12, 2 if crossed else 6, crossed=crossed).sample(fraction=1, shuffle=True, seed=0)
    table = table.select("tool", "y", auftrag=col("lot").str.tail(2).cast(int))
    assert run(table).summary["lot"] == "auftrag"


def test_a_mix_that_reverses_the_difference_or_hides_it_is_named():
    rng, is_b = np.random.default_rng(0), np.arange(200) % 2
    is_p, noise = rng.random(200) < 0.2 + 0.6 * is_b, rng.normal(0, 0.01, 200)
    table = pl.DataFrame({"tool": np.where(is_b, "B", "A"), "product": np.where(is_p, "P", "Q")})
    reversing = table.with_columns(y=5 * is_p - 1.5 * is_b + noise)
    assert "at equal 'product', B minus A is -1.5 " in run(reversing).page.answer
    assert "'product'" not in run(reversing, adjust="product").page.answer
    graded = table.select("tool", y=is_b + 100 * noise).with_columns(passed=col("y") < 0.5)
    assert "'passed'" not in run(graded).page.answer
    hiding = table.with_columns(y=np.where(is_p, 2, -2) * is_b + noise)
    assert "-2 for Q and +2 for P" in run(hiding, adjust="product").page.answer


def test_a_gauge_that_shows_two_values_is_no_bad_rate():
    table = bad_units(40, 200).with_columns(y=10 + 0.1 * (col("y") == "NG"))
    assert first(table)["value"] == pytest.approx(0.04)


def test_a_rate_and_a_measurement_share_no_margin():
    with pytest.raises(runout.InputError, match="cannot suit both"):
        run(lots().with_columns(bad=col("x") > 1), target="y,bad", margin=2)


def test_a_week_is_not_taken_for_the_number_of_a_row():
    table = series(np.sin(np.arange(60))).select("y", week=col("t") // 5)
    with pytest.raises(runout.InputError, match="is a value of 'week'"):
        run(table, change_at=6, time=None)
    assert run(table, change_at=6, time=None, ignore="week").summary["groups"][0]["units"] == 5


def test_rows_that_were_exported_twice_do_not_narrow_the_interval():
    rng = np.random.default_rng(1)
    once = pl.DataFrame({"part": range(400), "tool": [*"AB"] * 200, "y": rng.normal(size=400)})
    clean, twice = (first(own, id="part") for own in (once, pl.concat([once, once[:120]])))
    assert twice["high"] - twice["low"] >= 0.99 * (clean["high"] - clean["low"])
