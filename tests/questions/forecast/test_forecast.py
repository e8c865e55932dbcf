import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from plants import command
from polars.testing import assert_frame_equal
from scipy.signal import lfilter
from scipy.stats import norm

import runout
from runout.data.errors import InputError
from runout.simulate.furnaces import PER_ALLOY, PER_TONNE, simulate_furnaces

pytestmark = pytest.mark.xdist_group("forecast")
PLANT = simulate_furnaces()


def ar1(count, seed=0, phi=0.7):
    return 20 + lfilter([1], [1, -phi], np.random.default_rng(seed).normal(size=count))


def table(y, start=0, **columns):
    return pl.DataFrame({"t": start + np.arange(len(y)), "y": y, **columns}).fill_nan(None)


def forecast(frame, **options):
    return runout.forecast(frame, **{"time": "t", "target": "y", "horizon": 5} | options)


def kinds(findings):
    return {finding.kind for finding in findings}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast") / "out"
    assert command("demo", "forecast", "--out", folder) == 0
    return folder, json.loads((folder / "result.json").read_text())


def test_the_demo_finds_what_was_planted(demo):
    folder, result = demo
    assert result["verdict"] == "useful"
    assert 0.87 <= result["metrics"]["coverage"]["value"] <= 0.93
    assert set(result["baselines"]) == {"last_value", "seasonal_last_value", "drift", "mean"}
    assert result["drivers"][0]["source"] == "load_t_h"
    first, second, *_ = result["decision"]["crossings"]
    assert first["furnace"] == PLANT.fouling and first["probability"] > 0.5 > second["probability"]
    effects = pl.read_csv(folder / "coefficients.csv").group_by("term").agg(pl.mean("estimate"))
    effects = dict(effects.iter_rows())
    assert effects["load_t_h"] == pytest.approx(PER_TONNE, abs=0.1)
    assert effects["product = alloy"] == pytest.approx(PER_ALLOY, abs=0.3)
    written = pl.read_csv(folder / "forecast.csv", try_parse_dates=True)
    assert written.columns[:2] == ["furnace", "time"]
    assert written.columns[2:] == ["prediction", "lower", "upper", "probability", "status"]
    came = written.join(PLANT.next_day, ["furnace", "time"])
    assert len(came) == 6 * 24 and (came["prediction"] - came["exhaust_c"]).abs().mean() < 2.5


def test_the_report_has_its_charts(demo):
    assert (demo[0] / "report.html").read_text("utf-8").count('<div class="plot"') >= 8


def test_scoring_goes_on_from_newer_readings_alone_or_from_all(demo):
    model, plan = runout.load(demo[0]), PLANT.plan
    newer = model.score(PLANT.next_day, future=plan)
    whole = model.score_with_findings(pl.concat([PLANT.readings, PLANT.next_day]), future=plan)[0]
    assert_frame_equal(newer, whole)
    assert newer["time"].min() > PLANT.next_day["time"].max()
    alone = model.score(PLANT.next_day.filter(furnace="F3"), future=plan)
    assert_frame_equal(alone, newer.filter(furnace="F3"), check_exact=True)
    with pytest.raises(InputError, match="'load_t_h' must be known for all 48 steps"):
        model.score(PLANT.next_day)


def test_another_plan_moves_the_forecast_and_reasons_add_up(demo):
    model = runout.load(demo[0])
    usual = model.score(future=PLANT.plan)
    assert usual["prediction"].equals(pl.read_csv(demo[0] / "forecast.csv")["prediction"])
    more = model.score(future=PLANT.plan.with_columns(pl.col("load_t_h") + 1))
    assert (more["prediction"] - usual["prediction"]).mean() == pytest.approx(PER_TONNE, abs=0.1)
    parts = model.explain(future=PLANT.plan).drop("furnace", "time")
    assert parts.drop("output").sum_horizontal().to_numpy() == pytest.approx(usual["prediction"])
    planned = PLANT.plan.filter(furnace="F1")["load_t_h"][:48]
    assert np.polyfit(planned, parts["load_t_h"][:48], 1)[0] == pytest.approx(PER_TONNE, abs=0.3)


def test_scoring_imports_nothing_that_fits(demo, tmp_path):
    inputs = demo[0] / "inputs"
    words = ["score", demo[0], inputs / "next_day.csv", "--future", inputs / "plan.csv"]
    code = (
        f"import sys; from runout.cli import main; main({[*map(str, words), '--out', 'a.csv']});"
        "print({'sklearn', 'lightgbm', 'torch', 'runout.series._search'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"Scored 288 rows" in done.stdout and done.stdout.strip().endswith(b"set()")


def test_a_backtest_never_sees_what_came_after_its_origin():
    y = ar1(300) + 4 * np.sin(np.arange(300) * np.pi / 6)
    y[[100, 240]] += 30
    other = np.r_[y[:241], 5 * y[241:]]
    one, two = (
        forecast(table(each)).predictions.filter(pl.col("origin") <= 240).drop("actual")
        for each in (y, other)
    )
    assert one["fold"].n_unique() == 2
    assert_frame_equal(one, two, check_exact=True)


def test_baselines_are_what_they_are_called():
    y = ar1(120) + np.resize([9, 0, 3, -8], 120)
    rows = forecast(table(y), season=4, horizon=6).predictions
    origin, lead = rows["origin"].to_numpy(), rows["lead"].to_numpy()
    assert (rows["t"] == origin + lead).all() and (rows["actual"] == y[origin + lead]).all()
    assert (rows["last_value"] == y[origin]).all()
    assert (rows["seasonal_last_value"] == y[origin + lead - np.where(lead > 4, 8, 4)]).all()
    assert rows["drift"].to_numpy() == pytest.approx(y[origin] + lead * (y[origin] - y[0]) / origin)


def test_noise_and_random_walks_show_no_signal():
    shocks = np.random.default_rng(0).normal(size=600)
    noise, walk = forecast(table(shocks)), forecast(table(shocks.cumsum()))
    assert noise.verdict == walk.verdict == "no signal"
    assert "plain mean" in noise.page.verdict_note
    assert "no_signal" in kinds(walk.model.score_with_findings(table(shocks.cumsum()))[1])


def test_intervals_cover_readings_that_were_never_given():
    rng = np.random.default_rng(0)
    each = [ar1(126, k, phi) for k, phi in enumerate(rng.choice([0.3, 0.8, 1.0], 110))]
    frame = pl.concat(table(y, id=[f"m{k}"] * 126) for k, y in enumerate(each))
    result = forecast(frame.filter(pl.col("t") < 120), id="id", horizon=6)
    came = result.tables["forecast"].join(frame, ["id", "t"])
    assert 0.86 <= came["y"].is_between(came["lower"], came["upper"]).mean() <= 0.94
    assert 0.87 <= result.metrics["coverage"]["value"] <= 0.93


def test_the_chance_of_crossing_is_that_of_a_random_walk():
    y = np.random.default_rng(0).normal(size=2000).cumsum()
    for side, limit in (("above", y[-1] + 6), ("below", y[-1] - 6)):
        result = forecast(table(y), order="0,1,0", horizon=40, limit=limit, side=side)
        own = result.tables["forecast"]
        deviation = (own["upper"] - own["lower"])[-1] / 2 / norm.ppf(0.95)
        # The reflection principle, with Siegmund's correction for readings in steps.
        expected = 2 * norm.sf((6 + 0.583) / deviation)
        assert own["probability"][-1] == pytest.approx(expected, abs=0.03)
        assert own["probability"].is_sorted()


def test_a_wild_latest_reading_is_flagged_and_a_lasting_change_is_followed():
    y = ar1(400, phi=1.0)
    model = forecast(table(y)).model
    spiked, findings = model.score_with_findings(table([y[-1] + 50], start=400))
    assert "latest_outlier" in kinds(findings) and abs(spiked["prediction"][0] - y[-1]) < 1
    shifted = model.score_with_findings(table(np.full(4, y[-1] + 50), start=400))[0]
    assert shifted["prediction"][0] == pytest.approx(y[-1] + 50, abs=1)


def test_a_model_of_logarithms_gives_way_when_the_series_stops():
    result = forecast(table(np.exp(ar1(300, phi=0.98) / 4 - 5)))
    assert "of logs" in result.tables["series"]["model"][0]
    scores, findings = result.model.score_with_findings(table(np.zeros(30), start=300))
    assert "refitted" in kinds(findings) and scores["lower"][0] == 0


def test_short_constant_empty_and_new_series_each_have_a_defined_result():
    each = {"long": ar1(80), "one": [3.0], "flat": np.full(30, 2.0), "empty": np.full(5, np.nan)}
    frame = pl.concat(table(y, id=[name] * len(y)) for name, y in each.items())
    result = forecast(frame, id="id", limit=25)
    own = result.tables["forecast"]
    assert own.filter(id="one").row(0) == ("one", 1, 3.0, None, None, None, "ok")
    assert own.filter(id="flat").row(0) == ("flat", 30, 2.0, 2.0, 2.0, 0.0, "y is stuck")
    assert {"empty", "short_history", "constant_series"} <= kinds(result.findings)
    later = [table(ar1(50), id=["new"] * 50), table(np.full(20, 9.0), 30, id=["flat"] * 20)]
    scores, findings = result.model.score_with_findings(pl.concat(later))
    assert {"new_series", "refitted"} <= kinds(findings)
    assert scores.filter(id="flat")["prediction"][0] == pytest.approx(9)


def test_inputs_come_from_blank_rows_or_from_a_shared_plan_alike(tmp_path):
    x = np.random.default_rng(1).normal(size=105).round(2)
    y = np.r_[(ar1(105) + 3 * x)[:100], [np.nan] * 5]
    frame = pl.concat(table(y + k, x=x, late=y**2, id=[f"m{k}"] * 105) for k in range(2))
    inline = forecast(frame, id="id")
    assert inline.summary["known"] == ["x"] and "unused_columns" in kinds(inline.findings)
    plan = frame.filter(pl.col("t") >= 100, id="m0").select("t", X="x")
    plan.write_csv(tmp_path / "plan.csv", separator=";", decimal_comma=True)
    apart = forecast(frame.drop_nulls("y"), id="id", future=tmp_path / "plan.csv")
    assert_frame_equal(inline.tables["forecast"], apart.tables["forecast"])


def test_several_targets_are_series_of_their_own():
    frame = table(ar1(60), z=ar1(60, 1))
    both = forecast(frame, target="y,z").tables["forecast"]
    alone = forecast(frame, target="z").tables["forecast"]
    assert_frame_equal(both.filter(sensor="z").drop("sensor"), alone)


def test_rows_without_times_follow_on_unless_they_repeat_the_past():
    y = ar1(110)
    model = runout.forecast(pl.DataFrame({"y": y[:100]}), horizon=2).model
    newer, whole = (model.score_with_findings(pl.DataFrame({"y": own}))[0] for own in (y[100:], y))
    assert_frame_equal(newer, whole)
    assert whole["step"].to_list() == [111, 112]


def test_a_network_reads_the_past_of_another_sensor(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("runout.questions.forecast._networks._STEPS", 160)
    rng = np.random.default_rng(0)
    cause, idle, noise = rng.normal(size=(3, 900))
    frame = table(3 * np.roll(cause, 3) + 0.3 * noise, cause=cause, idle=idle)
    result = forecast(frame, models="arima,lstm", window=6, horizon=2)
    arima, lstm = result.summary["leaderboard"].values()
    assert lstm["mae"]["value"] < arima["mae"]["value"] / 3 and lstm["weight"] > 0.8
    assert result.verdict == "useful" and result.drivers[0]["source"] == "cause"
    (why,) = (section for section in result.page.sections if section.title == "Why")
    heeded = why.blocks[1].series[0]
    assert heeded.name == "cause" and heeded.x[np.argmax(heeded.y)] in (-2, -1)
    model = runout.load(result.save(tmp_path))
    assert_frame_equal(model.score(frame), result.tables["forecast"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"horizon": None}, "Give --horizon"),
        ({"horizon": "2d"}, "plain numbers"),
        ({"horizon": 10**6}, "The limits are"),
        ({"target": ()}, "one or more of 'y', 'x'"),
        ({"target": "yy"}, "Did you mean 'y'"),
        ({"target": "note"}, "only numbers"),
        ({"known": "x"}, "must be known for all 5 steps"),
        ({"future": pl.DataFrame({"t": [40], "w": [1]})}, "none of the series' other columns"),
        ({"transform": "log", "target": "x"}, "above zero"),
        ({"order": "1,1"}, "three whole numbers"),
        ({"order": "0,0,0", "seasonal_order": "0,1,0", "season": 52}, "enough readings"),
        ({"limit": "1,2,3"}, "one value, or two"),
        ({"models": "prophet"}, "Choose from"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        forecast(table(ar1(40), x=ar1(40, 1) - 20, note=["a", "b"] * 20), **options)


def test_the_chance_of_a_rare_count_is_near_the_truth():
    counts = np.random.default_rng(0).poisson(0.15, 2000).astype(float)
    for limit, exact in ((1, 0.0499), (2, 0.0025)):  # of five Poisson draws
        ahead = forecast(table(counts), limit=limit).tables["forecast"]
        assert ahead["probability"][-1] == pytest.approx(exact, abs=0.025)


def test_a_last_reading_that_was_set_aside_still_leads_the_answer():
    result = forecast(table(np.r_[ar1(150), 60, 60.5]), limit=40)
    assert result.page.answer.startswith("The last reading of y is above 40.")


def test_a_pandas_series_keeps_its_times_and_months_follow_the_calendar():
    import pandas as pd

    days = pd.date_range("2021-01-01", "2023-12-10")
    months = pd.Series(12.0 * (days.year - 2021) + days.month, days)
    ahead = runout.forecast(months, every="1mo", horizon="1y").tables["forecast"]
    assert ahead["time"].dt.to_string("%F")[::11].to_list() == ["2023-12-01", "2024-11-01"]
    np.testing.assert_allclose(ahead["prediction"], np.arange(36, 48), atol=1e-6)


def test_a_mistyped_latest_time_is_pointed_out():
    frame = table(ar1(40)).with_columns(pl.col("t").replace(39, 390))
    assert "lone_latest" in kinds(forecast(frame).findings)


def spiky(count, seed=0, length=1):
    """White noise, which in one step of 25 jumps up by 15 for ``length`` steps."""
    rng = np.random.default_rng(seed)
    is_up = np.convolve(rng.random(count) < 0.04 / length, np.ones(length))[:count] > 0
    is_up[-5:] = False
    return 50 + rng.normal(size=count) + 15 * is_up


def chance(result):
    return result.tables["forecast"]["probability"][-1]


@pytest.mark.parametrize("length", [1, 2, 4])
def test_recurring_spikes_count_in_the_chance_of_crossing(length):
    y = spiky(1500, length=length)
    rate = np.mean(np.diff(y) > 8)
    assert chance(forecast(table(y), horizon=48, limit=60)) == pytest.approx(
        1 - (1 - rate) ** 48, abs=0.12
    )
    assert chance(forecast(table(y), horizon=48, limit=40)) < 0.05


def test_a_lone_glitch_makes_no_crossing_likely_but_spikes_since_the_fit_do():
    y = 30 + ar1(200, phi=0)
    y[80] = 700
    result = forecast(table(y), horizon=100, limit=60)
    assert chance(result) < 0.01
    assert result.model.score(table(spiky(300), start=200))["probability"][-1] > 0.7


def test_the_blend_weighs_each_network_whatever_their_order(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("runout.questions.forecast._networks._STEPS", 2)
    result = forecast(table(ar1(200)), models="gru,rnn", window=4, horizon=2)
    assert tuple(result.summary["leaderboard"]) == ("arima", *result.model.state.networks.cells)


def test_accelerating_wear_is_followed_until_it_is_repaired():
    rng = np.random.default_rng(0)
    wear = 10 + np.exp(0.028 * np.arange(112)) + rng.normal(0, 0.3, (30, 112))
    frame = pl.concat(table(y[:100], id=[f"m{k:02}"] * 100) for k, y in enumerate(wear))
    result = forecast(frame, id="id", horizon=12)
    assert 0.86 <= result.metrics["coverage"]["value"] <= 0.94
    last = result.tables["forecast"].filter(t=111)["prediction"]
    assert last.mean() == pytest.approx(wear[:, -1].mean(), abs=1)
    repaired = table(wear[0, :20], start=100, id=["m00"] * 20)
    scores, findings = result.model.score_with_findings(repaired)
    assert "refitted" in kinds(findings) and scores["prediction"].is_between(8, 16).all()


def test_an_echo_beyond_arimas_reach_is_learned_by_the_lags_and_saved(tmp_path):
    y = lfilter([1], [1, *[0] * 18, -0.8], np.random.default_rng(0).normal(size=900))
    result = forecast(table(y), season="none")
    alone = forecast(table(y), season="none", models="arima")
    assert result.tables["series"]["weight_lags"][0] > 0.4
    assert result.metrics["mae"]["value"] < 0.9 * alone.metrics["mae"]["value"]
    assert 0.86 <= result.metrics["coverage"]["value"] <= 0.94
    result.model.save(tmp_path / "model.runout")
    again = runout.load(tmp_path / "model.runout").score_with_findings(table(y))[0]
    assert_frame_equal(again, result.tables["forecast"])


@pytest.mark.parametrize(("last", "words"), [(0, "y is far below"), (120.5, "y is stuck")])
def test_the_first_screen_gives_no_all_clear_from_a_faulty_sensor(last, words):
    page = forecast(table(np.r_[100 + ar1(80), [last] * 12]), limit=200, side="above").page
    assert page.answer.startswith(f"The forecast is in doubt: at the last reading, {words}")
    assert page.action.startswith("Check the latest") and "nothing" not in page.action


@pytest.mark.filterwarnings("ignore::runout.pipeline.model.FindingWarning")
def test_an_error_code_that_training_never_met_counts_as_a_blank():
    y = ar1(100)
    model = forecast(table(y[:80])).model
    coded, blank = (model.score(table(np.r_[y[:96], [x] * 3, y[99]])) for x in (9999, np.nan))
    assert_frame_equal(coded, blank)
