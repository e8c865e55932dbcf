import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from plants import command, found
from polars.testing import assert_frame_equal

import runout
from runout.simulate.wear import WEAR_SENSORS, simulate_wear

pytestmark = pytest.mark.xdist_group("life")
ROLES = {"id": "pump", "time": "day", "settings": "speed_rpm"}
QUICK = {**ROLES, "models": "similarity", "cap": 90, "threads": 1}
SMALL = simulate_wear(4, 2, seed=1)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("life") / "out"
    assert command("demo", "life", "--out", folder) == 0
    return folder, json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def small():
    return runout.life(SMALL.readings, failed="status", **QUICK)


def test_the_demo_finds_the_planted_wear_regimes_and_a_saving(demo):
    result = demo[1]
    summary, policies = result["summary"], result["decision"]["policies"]
    assert result["verdict"] == "useful"
    assert (summary["failures"], summary["censored"], summary["regimes"]) == (40, 20, 3)
    assert summary["cap"] == pytest.approx(90, abs=15)
    ranked = [row["source"] for row in summary["indicators"]]
    assert ranked[0] == "health indicator"
    assert set(ranked[1:4]) == set(WEAR_SENSORS)
    assert {driver["source"] for driver in result["drivers"][:4]} == {"age", *WEAR_SENSORS}
    model, fixed, never = (policy["cost_rate"]["value"] for policy in policies.values())
    assert model < fixed < never


def test_the_metrics_follow_from_the_backtest(demo):
    folder, result = demo
    table = pl.read_csv(folder / "backtest.csv")
    assert table["cap"].to_numpy() == pytest.approx(result["summary"]["cap"], rel=0.1)
    capped = table["actual"].clip(0, table["cap"])
    errors = (table["prediction"] - capped).to_numpy()
    scaled = errors * 125 / table["cap"].to_numpy()
    expected = {
        "rmse": np.sqrt(np.mean(errors**2)),
        "phm08": np.mean(np.exp(np.where(scaled < 0, -scaled / 13, scaled / 10)) - 1),
        "alpha_lambda": np.mean(np.abs(errors) <= 0.2 * capped.to_numpy()),
        "coverage": table["actual"].is_between(table["lower"], table["upper"]).mean(),
    }
    assert {name: result["metrics"][name]["value"] for name in expected} == pytest.approx(expected)


def test_intervals_cover_the_whole_lives_of_new_units(demo):
    new = simulate_wear(0, 120, seed=5)
    scores = runout.load(demo[0]).score(new.readings).join(new.lives, "pump")
    true = scores["life"] - scores["day"]
    assert 0.85 <= true.is_between(scores["lower"], scores["upper"]).mean() <= 0.98
    assert (scores["prediction"] - true.clip(0, demo[1]["summary"]["cap"])).abs().mean() < 5
    assert true.filter(scores["action"] == "replace now").max() < 15


def test_a_score_depends_only_on_the_units_own_past_and_its_reasons_add_up(demo):
    model, readings = runout.load(demo[0]), simulate_wear(0, 2, seed=2).readings
    every, _ = model.score_with_findings(readings, all_rows=True)
    alone = readings.filter(pl.col("pump") == "P-002", pl.col("day") <= 30).reverse()
    latest, _ = model.score_with_findings(alone.drop("status"))
    assert_frame_equal(latest, every.filter(pump="P-002", day=30))
    parts = model.explain(readings)
    assert parts.drop("pump", "day", "output").sum_horizontal().to_numpy() == pytest.approx(
        parts["output"].to_numpy()
    )
    capped = parts["output"].clip(0, demo[1]["summary"]["cap"]).to_numpy()
    assert capped == pytest.approx(model.score(readings)["prediction"].to_numpy())


def test_the_score_command_imports_no_learner(demo, tmp_path):
    words = ["score", str(demo[0]), str(demo[0] / "inputs/pumps.csv"), "--out", "s.csv"]
    code = f"import sys, runout.cli; runout.cli.main({words}); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert not {"sklearn", "lightgbm"} & set(run.stdout.split())
    scores = pl.read_csv(tmp_path / "s.csv")
    assert scores.columns[:5] == ["pump", "day", "prediction", "lower", "upper"]
    assert (len(scores), (scores["action"] == "failed").sum()) == (60, 40)


def test_the_report_has_its_charts_and_work_list(demo):
    html = (demo[0] / "report.html").read_text("utf-8")
    assert html.count('<div class="plot"') >= 5
    assert "Running units, the most pressing first" in html


def test_similar_lives_are_named_and_never_the_unit_itself(small, tmp_path):
    failed = set(SMALL.readings.filter(status="failed")["pump"])
    for pump, similar in small.predictions.select("pump", "similar_to").iter_rows():
        assert set(similar.split("; ")) <= failed - {pump}
    small.save(tmp_path)
    again = runout.load(tmp_path).score(SMALL.readings)
    assert_frame_equal(again, small.model.score(SMALL.readings), check_exact=True)


def test_a_log_a_status_on_every_row_and_dates_all_say_the_same(small):
    readings, expected = SMALL.readings, small.predictions["prediction"].to_numpy()
    log = readings.filter(status="failed").select("pump", "day")
    whole = readings.with_columns(pl.col("status").last().over("pump"))
    for result in (
        runout.life(readings.drop("status"), failures=log, **QUICK),
        runout.life(whole, failed="status", **QUICK),
    ):
        assert result.predictions["prediction"].to_numpy() == pytest.approx(expected)
    dated = readings.with_columns(day=datetime(2026, 1, 1) + pl.duration(days="day"))
    result = runout.life(dated, failed="status", **QUICK | {"cap": "90d"})
    assert (result.summary["time_unit"], result.summary["cap"]) == ("hours", 2160)
    assert result.predictions["prediction"].to_numpy() / 24 == pytest.approx(expected, abs=8)


@pytest.mark.parametrize("clock", ["runs on", "restarts"])
def test_a_repair_starts_a_new_life(small, clock):
    chained = SMALL.readings.with_columns(pump=pl.col("pump").rank("dense") % 4)
    chained = chained.with_columns(running=pl.int_range(1, pl.len() + 1).over("pump"))
    ends = chained.filter(pl.col("day").diff(-1).fill_null(1) > 0, status="running")
    options = {"maintenance": ends.select("pump", day="running")} if clock == "runs on" else {}
    table = chained.with_columns(day="running") if options else chained
    result = runout.life(table.drop("running"), failed="status", **QUICK, **options)
    assert (result.summary["lives"], result.summary["failures"]) == (6, 4)
    assert len(result.predictions) == 4
    pairs = [one.tables["backtest"].select("age", "actual").sort("*") for one in (result, small)]
    assert_frame_equal(*pairs)


def test_rows_while_down_are_left_out_and_the_next_life_starts_at_the_repair(small):
    one = SMALL.readings.filter(pump="P-001").head(20)
    down = pl.when(pl.col("day").is_between(10, 13)).then(pl.lit("Failure")).otherwise(pl.lit("no"))
    scores, findings = small.model.score_with_findings(one.with_columns(status=down))
    assert scores["age"].to_list() == [7]
    assert "down_time" in {finding.kind for finding in findings}


def test_what_the_model_has_not_seen_is_named(small):
    late = SMALL.readings.filter(pl.col("pump") == "P-001", pl.col("day") > 40).with_columns(
        speed_rpm=pl.when(pl.col("day") == 45).then(4000).otherwise("speed_rpm"),
        flow_m3_h=pl.lit(None, float),
    )
    scores, findings = small.model.score_with_findings(late)
    assert {"unknown_regime", "silent_sensor", "short_history"} <= {f.kind for f in findings}
    assert scores["prediction"].is_finite().all()


def test_generated_histories_rescue_three_failures():
    few, new = simulate_wear(3, 0, seed=3).readings, simulate_wear(0, 100, seed=4)
    errors = {}
    for generate in ("auto", "never"):
        options = {"models": "indicator", "cap": 90, "generate": generate}
        result = runout.life(few, all_failed=True, **ROLES, **options)
        assert result.summary["generation"]["used"] == (generate == "auto")
        scores = result.model.score_with_findings(new.readings)[0].join(new.lives, "pump")
        errors[generate] = (
            scores["prediction"] - (scores["life"] - scores["day"]).clip(0, 90)
        ).std()
    assert errors["auto"] < errors["never"]


def test_sensors_of_pure_noise_are_not_called_useful():
    rng, readings = np.random.default_rng(0), simulate_wear(8, 0).readings
    noise = readings.select("pump", "day", a=pl.Series(rng.normal(size=len(readings))))
    result = runout.life(noise, all_failed=True, models="similarity")
    assert result.verdict == "no signal"
    assert result.page.action.startswith("Do not act")


def test_a_physical_indicator_is_used_and_unnamed_regimes_are_pointed_out():
    options = {"failed": "status", "models": "similarity"}
    result = runout.life(SMALL.readings, indicator="vibration_mm_s / flow_m3_h", **options)
    assert "vibration_mm_s / flow_m3_h" in {row["source"] for row in result.summary["indicators"]}
    assert "speed_rpm" in found(result, "unnamed_settings")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "would teach short lives"),
        ({"failed": "status", "all_failed": True}, "Give one of them"),
        ({"failed": "speed_rpm"}, "column 'speed_rpm' holds '1"),
        ({"failed": "state"}, "no column 'state' for --failed"),
        ({"all_failed": True, "settings": "sped_rpm"}, "Did you mean 'speed_rpm'"),
        ({"all_failed": True, "cap": "30d"}, "plain number"),
        ({"all_failed": True, "models": "oracle"}, "Choose from"),
        ({"all_failed": True, "law": "paris"}, "--law is for degradation"),
        ({"all_failed": True, "cost_miss": 5}, "together with one of"),
        ({"failures": pl.DataFrame({"pump": ["P-001"], "day": [20]})}, "needs 3 that end"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(runout.InputError, match=message):
        runout.life(SMALL.readings, **options)


def test_columns_worked_out_from_the_failure_stay_out():
    end = pl.col("day").max().over("pump")
    left = end - pl.col("day")
    rows = SMALL.readings.with_columns(rul=left.clip(0, 90), soon=(left < 30) * 1, total=end)
    rows = rows.with_columns(spent=(100 * pl.col("day") / end).round())
    result = runout.life(rows, failed="status", trust="Total", **QUICK)
    assert found(result, "leak") == {"rul", "soon", "spent"}
    assert "total" in result.model.state.intake.sensors
    assert "total" in found(runout.life(rows, failed="status", **QUICK), "leak")


def test_an_error_code_is_a_missing_reading_in_training_and_scoring(tmp_path):
    flow, faulty = SMALL.readings["flow_m3_h"], range(5, SMALL.readings.height, 40)
    coded, blank = (
        SMALL.readings.with_columns(flow.clone().scatter(faulty, value)) for value in (-9999, None)
    )
    model = runout.load(runout.life(coded, failed="status", **QUICK).save(tmp_path))
    clean = runout.life(blank, failed="status", **QUICK).model
    scores = model.score_with_findings(coded)[0]
    expected = clean.score_with_findings(blank)[0]
    # The last pump's latest reading is a code: its status says so, and no reason cites it.
    expected[-1, "status"], expected[-1, "reason_3"] = "flow_m3_h is an error code", None
    assert_frame_equal(scores, expected)
