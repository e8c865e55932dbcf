import json

import browser
import numpy as np
import pandas as pd
import polars as pl
import pytest
from plants import command, found, line, quick
from polars.testing import assert_frame_equal

import runout


def test_numeric_intervals_cover_new_units_and_limits_give_a_decision(tmp_path):
    costs = {"cost_miss": 10, "cost_false_alarm": 2}
    result = quick(line(500), target="yield", models=(), bad_below=87, **costs)
    assert result.verdict == "useful"
    assert [driver["source"] for driver in result.drivers] == ["pressure", "tool", "humidity"]
    new, model = line(3000, 1), runout.load(result.save(tmp_path))
    scores = model.score(new)
    assert (
        0.86 < ((scores["lower"] <= new["yield"]) & (new["yield"] <= scores["upper"])).mean() < 0.94
    )
    assert scores["probability"].mean() == pytest.approx((new["yield"] < 87).mean(), abs=0.02)
    assert set(scores["action"]) == {"pass", "scrap"}
    np.testing.assert_allclose(model.explain(new[:200])["output"], scores["prediction"][:200])


def test_several_classes_with_missing_and_unseen_values(tmp_path):
    table = line(300).with_columns(
        result=pl.Series(["thin", "None", "thick"])[np.digitize(line(300)["yield"], [86.5, 91.5])],
        humidity=pl.when(pl.col("humidity") < 43).then("humidity"),
    )
    result = quick(table, models=())
    assert result.verdict == "useful"
    assert result.metrics["accuracy"]["value"] > result.baselines["majority"]["accuracy"] + 0.1
    model = runout.load(result.save(tmp_path))
    new = table[:4].with_columns(
        tool=pl.Series(["A", "Z", None, "C"]), pressure=pl.Series([70.0, 50, None, 1e300])
    )
    with pytest.warns(runout.FindingWarning, match="'Z'"):
        scores = model.score(new)
    each = scores.select("probability_None", "probability_thick", "probability_thin")
    np.testing.assert_allclose(each.sum_horizontal(), 1)
    np.testing.assert_allclose(scores["probability"], 1 - each["probability_None"])
    assert scores["prediction"][0] == "thin"
    odds = np.log(each.drop("probability_None").max_horizontal() / each["probability_None"])
    np.testing.assert_allclose(model.explain(new)["output"], odds, atol=1e-7)


def test_the_named_class_is_bad_and_a_test_can_be_skipped():
    result = quick(line(1500), escape_rate=0.01, positive="FAIL")
    skip = result.decision["skip_test"]
    assert 0.4 < skip["share"] < 0.8
    new = line(6000, 2)
    skipped = new.filter(result.model.score(new)["skip_test"] == 1)
    assert (skipped["result"] == "fail").mean() <= 0.01


def test_tiny_changes_on_a_huge_level_are_not_rounded_away():
    table = line().with_columns(pressure=1e9 + pl.col("pressure") / 100)
    assert quick(table).metrics["auc"]["value"] == pytest.approx(
        quick(line()).metrics["auc"]["value"], abs=0.01
    )


def test_a_product_of_two_columns_is_found():
    rng = np.random.default_rng(0)
    speed, torque = rng.uniform(1000, 3000, 800), rng.uniform(20, 60, 800)
    table = pl.DataFrame(
        {"speed": speed, "torque": torque, "result": (speed * torque > 120_000) * 1}
    )
    assert quick(table, models="boosting").metrics["errors"]["value"] <= 5


def test_steps_and_ragged_traces_that_carry_their_target():
    rng = np.random.default_rng(0)
    frames = []
    for unit in range(90):
        lengths, level = rng.integers(12, 30, 2), rng.normal()
        step = np.repeat(["etch", "rinse"], lengths)
        power = rng.normal(0, 0.3, len(step)) + np.where(step == "rinse", level, rng.normal())
        samples = {"t": np.cumsum(rng.uniform(0.5, 2, len(step))), "step": step, "power": power}
        frames.append(
            pl.DataFrame(samples).with_columns(unit=unit, depth=level + rng.normal(0, 0.1))
        )
    result = quick(
        traces=pl.concat(frames).sample(fraction=1, shuffle=True, seed=0),
        target="depth",
        id="unit",
        along="t",
        step="step",
    )
    assert result.metrics["r2"]["value"] > 0.9
    assert result.drivers[0]["stretch"]["step"] == "rinse"


def test_pandas_and_the_thread_count_change_nothing():
    table = line(120).drop("yield")
    one = runout.quality(table, target="result", threads=1)
    two = runout.quality(pd.DataFrame(table.to_dict(as_series=False)), target="result", threads=2)
    assert_frame_equal(one.predictions, two.predictions, check_exact=True)
    assert one._repr_html_().startswith("<iframe")


def test_a_study_repeats_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line().write_csv("line.csv")
    words = ["--target", "yield", "--ignore", "result", "--models", "boosting", "--seed", 3]
    assert command("quality", *words, "line.csv") == 0
    (first,) = (tmp_path / "runout-out").iterdir()
    monkeypatch.chdir("/")
    assert command("run", first / "study.toml", "--out", tmp_path / "again") == 0
    for name in ("predictions.csv", "model.runout", "study.toml"):
        assert (first / name).read_bytes() == (tmp_path / "again" / name).read_bytes()


def test_users_text_stays_text(tmp_path, capsys):
    table = line().with_columns(
        unit="=1+" + pl.col("unit"), result=pl.col("result").replace({"fail": "-1", "pass": "1"})
    )
    table.rename({"pressure": "<script>alert(1)</script>", "tool": "@[/bold]"}).drop(
        "yield"
    ).write_csv(tmp_path / "in.csv")
    assert (
        command(
            "quality",
            tmp_path / "in.csv",
            "--target",
            "result",
            "--id",
            "unit",
            "--models",
            "lasso",
            "--out",
            tmp_path / "out",
        )
        == 0
    )
    assert "@[/bold]" in capsys.readouterr().out
    cells = pl.read_csv(tmp_path / "out/predictions.csv", infer_schema=False)
    assert cells["unit"][0] == "'=1+U0000"
    assert set(cells["prediction"]) == {"-1", "1"}
    assert not cells["reason_1"].str.starts_with("@").any()
    visit = browser.visit(tmp_path / "out/report.html")
    assert (visit.errors, visit.requests) == ([], [])
    assert "<script>alert(1)</script>" in visit.text
    assert json.loads((tmp_path / "out/result.json").read_text())["drivers"][0][
        "source"
    ].startswith("<script>")


def test_five_bad_units_and_blank_targets_are_enough():
    table = line(60).with_columns(result=pl.Series(["fail"] * 5 + ["pass"] * 45 + [None] * 10))
    result = quick(table, models=())
    assert result.summary["units_held_out"] == 50
    assert found(result, "unlabelled") == {"result"}
    assert result.predictions["probability"].is_not_null().all()


REFUSALS = {
    "Did you mean 'result'": (line(), "--target resolt"),
    "--target": (line(), ""),
    "only one class": (line().with_columns(result=pl.lit("pass")), "--target result"),
    "Too few bad units": (
        line(60).with_columns(result=pl.Series(["fail"] * 3 + ["pass"] * 57)),
        "--target result",
    ),
    "Too few units": (line(12), "--target yield"),
    "not a class": (line(), "--target result --positive broken"),
    "together": (line(), "--target result --cost-miss 5"),
    "--cost-miss cannot be": (line(), "--target result --cost-miss -5 --cost-false-alarm 1"),
    "needs --time": (line(), "--target result --known-after 14d"),
    "such as 14d": (line(), "--target result --time unit --known-after soon"),
    "train, validation and test": (line(), "--target result --split tool"),
    "does not know 'magic'": (line(), "--target result --models magic"),
    "No input is left": (line().select("unit", "result"), "--target result"),
    "one group": (line().with_columns(lot=1), "--target result --group lot"),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_the_cause_and_write_nothing(cause, tmp_path, capsys):
    table, options = REFUSALS[cause]
    table.write_csv(tmp_path / "in.csv")
    assert command("quality", tmp_path / "in.csv", *options.split(), "--out", tmp_path / "out") == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_curves_with_fewer_shapes_than_components_score_alike_in_any_batch():
    rng = np.random.default_rng(0)
    level, slope = rng.normal(size=(2, 60, 1))
    traces = pl.DataFrame(level + slope * np.arange(32), schema=[f"p_{k}" for k in range(32)])
    table = traces.with_columns(depth=level.ravel() + rng.normal(0, 0.3, 60))
    model = quick(traces=table, target="depth", models="ridge").model
    assert_frame_equal(model.score(traces=traces[3]), model.score(traces=traces)[3], rel_tol=1e-9)


def test_the_counts_behind_a_yield_stay_out():
    table, rng = line(120).drop("result"), np.random.default_rng(0)
    tested, cycles = rng.integers(800, 2400, (2, 120))
    good = (table["yield"] * tested / 100).round()
    table = table.with_columns(tested=tested, good=good, cycles=cycles)
    assert found(quick(table, target="yield"), "leak") == {"tested", "good"}


def test_a_pending_outcome_is_not_a_bad_class():
    table = line(120).drop("yield")
    table = table.with_columns(table["result"].clone().scatter(range(10), "Pending"))
    result = quick(table)
    assert result.predictions["fold"].head(10).to_list() == ["new"] * 10
    assert "probability_Pending" not in result.predictions
    assert found(runout.describe(table, target="result"), "pending_target") == {"result"}


def test_an_overload_code_is_a_missing_value():
    table = line(60).drop("yield")
    table = table.with_columns(table["humidity"].clone().scatter([3, 4], [9.9e37, -1e300]))
    assert found(quick(table, models="extra-trees"), "invalid_values") == {"humidity"}


def test_listed_actions_follow_the_stated_threshold_but_the_cost_is_that_of_the_folds():
    result = quick(line(200), cost_miss=10, cost_false_alarm=3)
    rows, decision = result.predictions, result.decision
    is_scrapped = rows["action"] == "scrap"
    assert (is_scrapped == (rows["probability"] >= decision["threshold"])).all()
    assert is_scrapped.sum() == decision["actions"]["scrap"]
    cells = decision["confusion"]
    flattered = (10 * cells["false_negative"] + 3 * cells["false_positive"]) / len(rows)
    assert decision["cost_per_unit"] == result.metrics["cost_per_unit"]["value"] > flattered
