"""The whole road, on simulated fleets."""

import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import runout
from runout.cli import main
from runout.questions.failure import demo
from runout.simulate.fleet import PLANTED_PRECURSORS, simulate_fleet

FLEET = simulate_fleet(machines=24, days=300, every=12, seed=3)
CUT = datetime(2025, 7, 15)
LOGS = {
    "failures": FLEET.failures,
    "maintenance": FLEET.maintenance,
    "events": [FLEET.errors, FLEET.shifts],
    "attributes": [FLEET.machines, FLEET.operators],
}
QUICK = {"models": "boosting", "threads": 1}


@pytest.fixture(scope="module")
def result():
    costs = {"cost_miss": 8000, "cost_false_alarm": 600}
    return runout.failure(
        FLEET.readings, horizon="2d,1d,7d", test_from=CUT, **LOGS, **costs, **QUICK
    )


def scored(model, readings=FLEET.readings, **inputs):
    return model.score_with_findings(readings, **LOGS | inputs)[0]


def test_the_planted_precursors_are_found(result):
    assert result.verdict == "useful"
    assert result.metrics["failures_caught"]["value"] > 0.55
    planted = {name for names in PLANTED_PRECURSORS.values() for name in names}
    assert {driver["source"] for driver in result.drivers[:2]} <= planted
    parts = {each["component"]: each for each in result.summary["components"]}
    assert all(
        parts[name]["named"] >= 0.8 * parts[name]["caught"] > 0 for name in ("bearing", "seal")
    )
    assert result.decision["saving_per_machine_year"] > 0
    assert {"random", "majority", "age", "run_to_failure", "fixed_interval"} <= set(
        result.baselines
    )


def test_a_machine_that_the_attributes_lack_has_a_status(result):
    scores = scored(result.model, attributes=[FLEET.machines[1:], FLEET.operators])
    lacking = scores.filter(pl.col("status").str.contains("has no match in"))
    assert lacking[:, 0].to_list() == [FLEET.machines[0, 0]]


def test_the_figures_follow_from_the_predictions(result):
    rows = result.predictions
    known = rows.drop_nulls("failed")
    assert rows["time"].min() >= CUT
    auc = roc_auc_score(known["failed"], known["probability"])
    assert result.metrics["auc"]["value"] == pytest.approx(auc)
    failures = FLEET.failures.select("machine", at="time").sort("at")
    alarms = rows.filter(pl.col("alarm") == 1).sort("time")
    warned = alarms.join_asof(
        failures,
        left_on="time",
        right_on="at",
        by="machine",
        strategy="forward",
        tolerance="2d",
        check_sortedness=False,
    )
    assert result.summary["events"]["caught"] == warned.drop_nulls("at").n_unique(["machine", "at"])
    chances = rows.select("probability_1d", "probability_2d", "probability_7d").to_numpy()
    assert (np.diff(chances) >= 0).all()
    assert alarms["reason_1"].null_count() == 0


def test_scoring_repeats_the_held_out_rows_in_the_inputs_order(result):
    some = pl.col("machine") < "P13"
    shuffled = FLEET.readings.filter(some).sample(fraction=1, shuffle=True, seed=0)
    every = scored(result.model, shuffled, all_rows=True)
    assert_frame_equal(every.select("machine", "time"), shuffled.select("machine", "time"))
    held = result.predictions.filter(some).drop("fold", "failed")
    again = held.select("machine", "time").join(every, ["machine", "time"], maintain_order="left")
    assert_frame_equal(again.drop("short_history"), held)
    down = every.filter(pl.col("action") == "down")
    assert len(down) > 20
    assert down["probability"].null_count() == len(down)
    assert shuffled.join(down, ["machine", "time"], how="semi")["current"].max() == 0


def test_a_machines_score_needs_neither_the_others_nor_the_future(result):
    moment = result.predictions.sort("probability").row(-1, named=True)
    own = (pl.col("machine") == moment["machine"]) & (pl.col("time") <= moment["time"])
    (now,) = scored(result.model, FLEET.readings.filter(own)).to_dicts()
    assert (now["probability"], now["reason_1"]) == (moment["probability"], moment["reason_1"])
    assert now["expected_saving"] == pytest.approx(8600 * now["probability"] - 600)
    assert scored(result.model, FLEET.readings.filter(own).tail(1))["short_history"].to_list() == [
        1
    ]


def test_reasons_add_up_to_the_risk(result):
    parts, now = result.model.explain(FLEET.readings, **LOGS), scored(result.model)
    runs = now["probability"].is_not_null()
    risk = 1 / (1 + np.exp(-parts.drop("machine", "time", "output").sum_horizontal().filter(runs)))
    assert risk.to_numpy() == pytest.approx(now["probability"].filter(runs).to_numpy())


def test_scoring_remembers_the_failures_but_needs_the_other_logs(result):
    assert_frame_equal(scored(result.model, failures=None), scored(result.model))
    quiet = scored(result.model, events=[FLEET.errors.clear(), FLEET.shifts.clear()])
    assert len(quiet) == 24
    with pytest.raises(runout.InputError, match="trained with --events"):
        scored(result.model, events=None)


def test_the_report_shows_each_machine(result, tmp_path):
    html = (result.save(tmp_path) / "report.html").read_text("utf-8")
    assert html.count("<option>") == result.predictions["machine"].n_unique()
    assert "Work list" in html


def test_independent_failures_with_a_repair_at_each_show_no_signal():
    fleet = simulate_fleet(machines=20, days=250, every=24, seed=0, signal=False)
    logs = {"failures": fleet.failures.drop("component"), "maintenance": fleet.maintenance}
    # A miss so dear that visiting all the time pays must not pass for skill either.
    costs = {"cost_miss": 1000, "cost_false_alarm": 1}
    found = runout.failure(
        fleet.readings, horizon="2d", test_from="2025-05-01", **logs, **costs, **QUICK
    )
    assert (found.verdict, found.decision["work_list"]) == ("no signal", [])


def test_a_fleet_without_sensors_learns_from_its_logs():
    warned = FLEET.failures.filter(pl.int_range(pl.len()) % 5 > 0)
    hot = warned.select("machine", pl.col("time").dt.offset_by("-3d"), code=pl.lit("HOT"))
    logs = {"failures": FLEET.failures.drop("component"), "events": pl.concat([FLEET.errors, hot])}
    found = runout.failure(horizon="4d", test_from="2025-07-01", **logs, **QUICK)
    assert (found.verdict, found.drivers[0]["source"]) == ("useful", "HOT")
    assert 0.7 < found.metrics["failures_caught"]["value"] < 0.9
    assert found.model.score_with_findings(**logs)[0]["time"].n_unique() == 1


def test_a_handful_of_failures_points_to_anomaly():
    few = FLEET.failures.gather_every(45)
    found = runout.failure(FLEET.readings.gather_every(4), failures=few, horizon="2d", **QUICK)
    assert found.verdict == "no signal"
    assert "runout anomaly" in next(f.message for f in found.findings if f.kind == "few_failures")
    assert found.metrics["failures_caught"]["high"] > 0.5


def test_lives_counted_in_cycles_are_validated_by_machine():
    rng = np.random.default_rng(0)
    lives = rng.integers(25, 60, 24)
    left = np.concatenate([np.arange(life, 0, -1) for life in lives])
    table = {
        "engine": np.repeat(np.arange(24), lives),
        "cycle": np.repeat(lives, lives) - left + 1,
        "wear": 4 * np.exp(-left / 10) + rng.normal(0, 0.3, len(left)),
    }
    failures = pl.DataFrame({"engine": np.arange(24), "cycle": lives})
    found = runout.failure(pl.DataFrame(table), failures=failures, horizon=10, **QUICK)
    assert (found.verdict, found.summary["validation"]["kind"]) == ("useful", "grouped")
    assert found.summary["events"]["caught"] == 24


def test_the_demo_runs_repeats_and_scores_without_the_learning_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "simulate_fleet", lambda seed: simulate_fleet(4, 90, 24, seed))
    first, second, scores = tmp_path / "first", tmp_path / "second", tmp_path / "now.csv"
    assert not main(["demo", "failure", "--out", str(first)])
    assert not main(["run", str(first / "study.toml"), "--out", str(second)])
    for name in ("predictions.csv", "model.runout"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    assert json.loads((first / "result.json").read_text())["question"] == "failure"

    words = "readings --failures failures --maintenance maintenance --events shifts errors "
    words += "--attributes machines operators"
    files = [w if w[0] == "-" else str(first / "inputs" / f"{w}.csv") for w in words.split()]
    script = (
        "import sys; from runout.cli import main; assert not main(sys.argv[1:]);"
        "assert not {'sklearn', 'lightgbm'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "score", str(first), *files, "--out", str(scores)]
    subprocess.run(command, check=True, capture_output=True)
    listed = pl.read_csv(first / "work_list.csv").sort("machine")
    assert_frame_equal(
        pl.read_csv(scores).join(listed, "machine", how="semi").sort("machine"), listed
    )
