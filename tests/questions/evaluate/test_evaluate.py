import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from plants import command, found
from sklearn import metrics as reference

import runout


def scored(n=600, seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.beta(0.4, 2.5, n)
    return pl.DataFrame({"bad": (rng.random(n) < risk) * 1, "risk": risk})


def values(result):
    return {name: each["value"] for name, each in result.metrics.items()}


def test_probabilities_at_a_given_threshold_equal_scikit_learn(tmp_path):
    table = scored()
    table.write_csv(tmp_path / "in.csv")
    words = ["--truth", "bad", "--score", "Risk", "--threshold", 0.3, "--out", tmp_path / "out"]
    assert (
        command("evaluate", tmp_path / "in.csv", *words, "--cost-miss", 9, "--cost-false-alarm", 2)
        == 0
    )
    result = json.loads((tmp_path / "out/result.json").read_text())
    bad, risk = table.to_numpy().T
    counts = reference.confusion_matrix(bad, risk >= 0.3)
    expected = {
        "auc": reference.roc_auc_score(bad, risk),
        "kappa": reference.cohen_kappa_score(bad, risk >= 0.3),
        "log_loss": reference.log_loss(bad, risk),
        "cost_per_unit": (9 * counts[1, 0] + 2 * counts[0, 1]) / 600,
    }
    assert {name: result["metrics"][name]["value"] for name in expected} == pytest.approx(expected)
    assert result["summary"]["confusion"] == counts.tolist()
    assert {"random", "majority", "distribution", "threshold"} <= result["baselines"].keys()
    assert (tmp_path / "out/report.html").read_text("utf-8").count('<div class="plot"') == 6


def test_the_best_operating_point_equals_a_full_search_on_any_scale():
    table = scored().with_columns(risk=40 * pl.col("risk").log())
    result = runout.evaluate(table, truth="bad", score="risk")
    precision, recall, _ = reference.precision_recall_curve(table["bad"], table["risk"])
    assert values(result)["f1"] == pytest.approx(
        np.max(2 * precision * recall / (precision + recall + 1e-300))
    )
    assert result.verdict == "useful"
    assert "brier" not in result.metrics


@pytest.mark.parametrize(
    ("demand", "holds"),
    [
        ({"recall": 0.9}, lambda called, bad: 0.9 <= called[bad].mean() < 0.92),
        ({"false_alarm_rate": 0.05}, lambda called, bad: 0.045 < called[~bad].mean() <= 0.05),
        ({"capacity": 0.1}, lambda called, bad: called.sum() == 60),
    ],
)
def test_a_demand_sets_the_threshold(demand, holds):
    table = scored()
    threshold = runout.evaluate(table, truth="bad", score="risk", **demand).decision["threshold"]
    assert holds(table["risk"].to_numpy() >= threshold, table["bad"].to_numpy() > 0)


def test_noise_has_no_signal_but_a_poorly_calibrated_ranking_has():
    noise = scored().with_columns(pl.col("risk").shuffle(0))
    assert (
        runout.evaluate(noise, truth="bad", score="risk", cost_miss=6, cost_false_alarm=1).verdict
        == "no signal"
    )
    inflated = scored().with_columns(pl.col("risk") ** 0.15)
    assert runout.evaluate(inflated, truth="bad", score="risk").verdict == "useful"


def test_a_score_for_the_commoner_class_is_turned_round():
    result = runout.evaluate(
        scored().select(good=1 - pl.col("bad"), p=1 - pl.col("risk")), truth="good", score="p"
    )
    assert found(result, "score_direction") == {"p"}
    assert values(result)["auc"] == pytest.approx(reference.roc_auc_score(*scored()))


def test_several_classes_as_labels_or_as_probabilities():
    rng = np.random.default_rng(0)
    each, names = rng.dirichlet([0.3] * 3, 300), np.array(["edge", "none", "ring"])
    truth = names[[rng.choice(3, p=row) for row in each]]
    table = pl.DataFrame(each, schema=[f"p_{name}" for name in names]).with_columns(
        truth=truth, said=names[each.argmax(axis=1)]
    )
    for score in ("said", "p_ring,p_edge,p_none"):
        result = runout.evaluate(table, truth="truth", score=score)
        assert values(result)["kappa"] == pytest.approx(
            reference.cohen_kappa_score(truth, table["said"])
        )
        assert result.verdict == "useful"
    with pytest.raises(runout.InputError, match="one column per class"):
        runout.evaluate(table, truth="truth", score="p_ring,p_edge")


def test_numbers_join_on_their_id_and_blanks_are_left_out():
    rng = np.random.default_rng(0)
    truth = pl.DataFrame({"unit": range(100), "depth": rng.normal(size=100)})
    said = truth.select("unit", said=pl.col("depth") + rng.normal(0, 0.3, 100))[:90]
    result = runout.evaluate([truth, said.reverse()], truth="depth", score="said", id="unit")
    assert values(result)["r2"] == pytest.approx(
        reference.r2_score(truth["depth"][:90], said["said"])
    )
    assert found(result, "incomplete_rows") is not None


@pytest.mark.parametrize(
    ("truth", "horizon", "hours"), [("0000111000", None, 24), ("0000001000", "3d", 24)]
)
def test_failures_caught_and_their_lead_time(truth, horizon, hours):
    alarms = {"caught": "0000011000", "missed": "1100000011"}
    rows = [
        (name, datetime(2026, 1, 1) + timedelta(day), int(truth[day]), int(alarm[day]))
        for name, alarm in alarms.items()
        for day in range(10)
    ]
    table = pl.DataFrame(rows, schema=["machine", "day", "bad", "alarm"], orient="row").reverse()
    events = runout.evaluate(
        table, truth="bad", score="alarm", id="machine", time="day", horizon=horizon
    ).summary["events"]
    assert (events["failures"], events["caught"], events["false_alarms"]) == (2, 1, 2)
    assert events["median_lead_time"] == hours * 3600
    assert events["false_alarms_per_machine_year"] == pytest.approx(2 / 18 * 365.25)


@pytest.mark.parametrize("option", ["truth", "score"])
def test_a_missing_column_is_refused_by_its_option(option):
    names = {"truth": "bad", "score": "risk", option: "riks"}
    with pytest.raises(runout.InputError, match=f"'riks' for --{option}. Did you mean 'risk'"):
        runout.evaluate(scored(), **names)


def test_a_zero_is_a_risk_but_a_dropout_among_amounts_is_counted_in_the_answer():
    rng = np.random.default_rng(0)
    bad, is_zero = np.arange(400) % 5 == 0, rng.random(400) < 0.08
    risk = np.where(is_zero, 0, rng.normal(0.8 + 0.1 * bad, 0.02))
    result = runout.evaluate(pl.DataFrame({"bad": bad, "risk": risk}), truth="bad", score="risk")
    assert values(result)["auc"] == pytest.approx(reference.roc_auc_score(bad, risk))
    size = rng.normal(50, 2, 400)
    table = pl.DataFrame({"size": size, "guess": np.where(is_zero, 0, rng.normal(size, 0.5))})
    answer = runout.evaluate(table, truth="size", score="guess").page.answer
    assert f"leaves out {is_zero.sum()} rows" in answer


@pytest.mark.parametrize(("score", "kappa"), [("predicted_fail", 1), ("predicted_ok", -1)])
def test_flags_are_read_by_the_name_of_their_column(score, kappa):
    table = pl.DataFrame({"passed": [1, 1, 1, 0] * 30, score: [0, 0, 0, 1] * 30})
    assert np.sign(values(runout.evaluate(table, truth="passed", score=score))["kappa"]) == kappa
