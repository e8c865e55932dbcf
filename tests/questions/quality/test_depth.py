from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from plants import found, line, quick
from polars.testing import assert_frame_equal

import runout
from runout.simulate.bonding import simulate_bonding


def test_all_models_make_a_leaderboard_and_survive_saving(tmp_path):
    table = line(100).with_columns(part=pl.Series(["train", "train", "validation", "test"] * 25))
    result = quick(table, models="all", split="part", criterion="entropy", kernel="poly")
    board = result.summary["leaderboard"]
    assert {row["model"] for row in board} == {*runout.models.MEMBERS, "blend"} - {"texture"}
    assert all(row["seconds"] > 0 and row["auc"]["low"] <= row["auc"]["value"] for row in board)
    model = runout.load(result.save(tmp_path))
    risk = model.score(table)["probability"]
    np.testing.assert_allclose(model.explain(table)["output"], np.log(risk / (1 - risk)), atol=1e-6)
    assert risk.equals(result.model.score(table)["probability"])
    assert "Leaderboard" in (tmp_path / "report.html").read_text("utf-8")


def test_the_small_tree_states_the_planted_rule_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    table = line(1500).with_columns(
        result=((pl.col("pressure") > 55) & (pl.col("tool") == "C")) ^ (rng.random(1500) < 0.02)
    )
    result = quick(table, models="boosting")
    worst = max(result.summary["tree"]["rules"], key=lambda rule: rule["value"])
    pressure, tool = sorted(worst["conditions"])
    assert tool == "tool is C"
    assert float(pressure.removeprefix("pressure > ")) == pytest.approx(55, abs=0.4)
    assert result.summary["tree"]["gain_kept"] > 0.9
    assert {group["sources"][0] for group in result.summary["permutation"][:2]} == {
        "pressure",
        "tool",
    }
    assert result.summary["rank_agreement"] == 1


def test_linear_coefficients_come_with_tests():
    terms = quick(line(), target="yield", models="linear").summary["coefficients"]["linear"]
    by_name = {term["term"]: term for term in terms}
    assert by_name["pressure"]["coefficient"] == pytest.approx(-2, abs=0.2)
    assert by_name["pressure"]["p_value"] < 1e-20 < 0.01 < by_name["humidity"]["p_value"]


def test_ways_to_favour_rare_classes_are_compared_and_keep_the_true_rate():
    table = line(400)
    compared = quick(table, imbalance="compare", cost_miss=9, cost_false_alarm=1).summary[
        "imbalance"
    ]
    assert [row["imbalance"] for row in compared] == [
        "none",
        "weights",
        "costs",
        "undersample",
        "oversample",
        "smote",
    ]
    risk = quick(table, imbalance="smote").predictions["probability"]
    assert risk.mean() == pytest.approx((table["result"] == "fail").mean(), abs=0.02)


def test_a_required_recall_holds_on_new_units():
    new = line(4000, 1)
    scores = quick(line(1200), recall=0.95).model.score(new)
    assert (scores.filter(new["result"] == "fail")["action"] == "inspect").mean() == pytest.approx(
        0.95, abs=0.03
    )


def drifting_tools(n=500):
    rng = np.random.default_rng(0)
    tool = rng.integers(0, 3, n)
    wear = np.sin(np.arange(n)[:, None] / 25 + 2 * np.arange(3))[np.arange(n), tool] * 3
    made = [datetime(2026, 1, 1) + timedelta(hours=k) for k in range(n)]
    columns = {
        "unit": [f"U{k}" for k in range(n)],
        "made": made,
        "chamber": tool,
        "load": rng.normal(size=n),
    }
    return pl.DataFrame(columns | {"yield": wear + columns["load"] + rng.normal(0, 0.2, n)})


def test_earlier_outcomes_of_a_tool_help_and_scoring_takes_new_ones(tmp_path):
    table = drifting_tools()
    result = quick(table[:400], target="yield", time="made", id="unit", known_after="2h")
    assert result.verdict == "useful"
    assert "same chamber" in result.drivers[0]["source"]
    model, new = runout.load(result.save(tmp_path)), table[400:]
    scores = model.score(new)
    with pytest.warns(runout.FindingWarning, match="recently measured"):
        blind = model.score(new.drop("yield"))
    assert (scores["prediction"] - new["yield"]).std() < (
        blind["prediction"] - new["yield"]
    ).std() / 2

    assert_frame_equal(model.score(table[350:].reverse()).reverse()[50:], scores)
    changed = model.score(new.with_columns(pl.col("yield") + 2 * (pl.int_range(100) >= 60)))
    assert_frame_equal(changed[:62], scores[:62])  # the first changed outcome is known two hours on
    assert changed["prediction"][62:].mean() > scores["prediction"][62:].mean() + 1


def test_the_report_shows_how_early_and_up_to_trains_for_that_point():
    bonding = simulate_bonding(400, pending=0)
    table = bonding.wafers.with_columns(
        outcome=bonding.traces.filter(time_s=30)["vacuum"]
        + np.random.default_rng(0).normal(0, 0.06, 400)
        > -3
    )
    options = {"traces": bonding.traces.select("wafer", "time_s", "vacuum"), "target": "outcome"}
    early = [
        row["average_precision"]["value"] for row in quick(table, **options).summary["how_early"]
    ]
    assert max(early[:2]) + 0.1 < min(early[2:])
    model = quick(table, up_to="75%", **options).model
    whole, half = (
        model.score(table, traces=options["traces"].filter(pl.col("time_s") <= end))
        for end in (40, 30)
    )
    assert_frame_equal(whole, half)


def test_preparation_is_learned_in_the_folds_and_saved(tmp_path):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 40)
    fat, gain = rng.uniform(0, 1, (80, 1)), rng.lognormal(0, 0.7, (80, 1))
    spectra = gain * (
        3 * t + fat * np.exp(-(((t - 0.5) / 0.1) ** 2)) + rng.normal(0, 0.01, (80, 40))
    )
    traces = pl.DataFrame(spectra, schema=[str(900 + 5 * k) for k in range(40)]).with_columns(
        fat=fat.ravel()
    )
    plain, prepared = (quick(traces=traces, target="fat", prepare=steps) for steps in ((), "msc"))
    assert prepared.metrics["rmse"]["value"] < plain.metrics["rmse"]["value"] / 3
    scores = runout.load(prepared.save(tmp_path)).score(traces=traces[:5])
    np.testing.assert_allclose(scores["prediction"], fat[:5, 0], atol=0.03)


def test_self_training_is_used_where_it_gains_and_not_on_noise():
    rng = np.random.default_rng(0)
    bad = rng.random(500) < 0.4
    noise = pl.DataFrame(rng.normal(size=(500, 40)))
    measured = pl.when(pl.int_range(500) < 40).then(pl.Series(bad * 1)).alias("result")
    table = noise.select(pl.all() + 0.7 * pl.lit(pl.Series(bad))).with_columns(measured)
    helped, alone = quick(table), quick(table[:40])
    assert found(helped, "few_labels") is not None
    assert helped.summary["self_training"]
    errors = [
        ((each.model.score(table[40:])["probability"] - bad[40:]) ** 2).mean()
        for each in (helped, alone)
    ]
    assert errors[0] < errors[1]
    assert not quick(noise.with_columns(measured)).summary["self_training"]
