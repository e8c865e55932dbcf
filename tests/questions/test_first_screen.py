"""What every question says of leaks that may be causes, of too little data, and of no signal."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from plants import found, line, quick
from polars import col

import runout
from runout.cli._terminal import show_result
from runout.data.content import Page, ReportTable
from runout.report.sections.first_screen import with_file_names
from runout.simulate.callouts import simulate_callouts
from runout.simulate.curing import simulate_curing
from runout.simulate.fleet import simulate_fleet
from runout.simulate.wafers import simulate_thickness
from runout.simulate.wear import simulate_wear


def noise(n, seed=0, bad_share=0.3):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.normal(size=(n, 2)), schema=["heat", "speed"])
    return table.with_columns(result=np.where(rng.random(n) < bad_share, "fail", "pass"))


def verdict_of(is_bad):
    return pl.when(is_bad).then(pl.lit("fail")).otherwise(pl.lit("pass"))


def test_one_bad_nozzle_of_eight_is_the_cause():
    nozzle = pl.Series("nozzle", [f"N{k}" for k in np.random.default_rng(1).integers(8, size=300)])
    result = quick(noise(300).with_columns(nozzle, result=verdict_of(nozzle == "N3")))
    assert (result.verdict, found(result, "leak")) == ("useful", None)
    assert "nozzle" in result.page.answer


@pytest.mark.parametrize("outcome", [verdict_of(col("heat") > 1), 20 * col("heat")])
def test_the_headline_asks_about_a_cause_that_may_be_a_leak(outcome):
    result = quick(noise(200).with_columns(result=outcome))
    assert "known before the outcome? If so, add --trust heat." in result.page.answer
    assert "not predict" not in result.page.answer


def test_a_plain_leak_is_stated_as_an_assumption():
    result = quick(line().with_columns(rework=pl.when(result="fail").then(pl.lit("R7"))))
    assert "rework" not in result.page.answer
    assert "--trust rework" in " ".join(result.page.assumptions)


def test_too_few_bad_units_are_not_called_nothing():
    result = quick(noise(100, bad_share=0.1))
    assert result.verdict == "no signal"
    assert re.match(r"There are too few bad units .*: about \d+ would do", result.page.answer)
    assert "too few units" in quick(noise(40).drop("result"), target="heat").page.answer
    assert "do not predict" in quick(noise(400)).page.answer


def test_the_answer_says_what_the_model_adds_to_the_product():
    product = np.random.default_rng(1).integers(3, size=300)
    table = noise(300).with_columns(
        product=np.array(["small", "medium", "large"])[product],
        weight=pl.Series(product) + 0.01 * col("speed"),
        result=10.0 * pl.Series(product) + 2 * col("heat") + col("speed").shuffle(0),
    )
    result = quick(table)
    category = result.summary["category"]
    assert category["metrics"]["rmse"] == pytest.approx(5**0.5, rel=0.15)
    assert category["added"]["gain"]["value"] == pytest.approx(0.8, abs=0.07)
    assert "The mean per product alone gets" in result.page.answer
    assert "Within each product, the strongest driver is heat." in result.page.answer


def test_threshold_bands_confusion_and_new_units_follow_one_rule():
    table = line(400).with_columns(result=pl.when(pl.row_index() < 300).then("result"))
    result = quick(table, cost_miss=100, cost_false_alarm=30, cost_inspect=4)
    decision, new = result.decision, result.predictions.filter(fold="new")
    assert set(new["action"]) == {"pass", "inspect", "scrap"}
    is_over = (new["probability"] >= decision["threshold"]).to_list()
    assert is_over == (new["action"] != "pass").to_list() == (new["prediction"] == "fail").to_list()
    pulled, cells = [b for b in decision["bands"] if b["action"] != "pass"], decision["confusion"]
    assert pulled[0]["from"] == decision["threshold"]
    assert sum(band["bad"] for band in pulled) == cells["true_positive"]
    assert sum(band["units"] - band["bad"] for band in pulled) == cells["false_positive"]


def blind_quality():
    table = noise(150).with_columns(result=pl.when(pl.row_index() < 120).then("result"))
    return quick(table, cost_miss=10, cost_false_alarm=3)


def blind_evaluate():
    return runout.evaluate(noise(200), truth="result", score="heat")


def blind_wafers():
    sites = simulate_thickness(40).drop("lot", "tool")
    labels = sites["wafer"].unique().sort().to_frame().with_columns(noise(40)["result"])
    options = {"id": "wafer", "value": "thickness", "models": "lasso"}
    return runout.wafers([sites, labels], target="result", **options)


def blind_failure():
    fleet = simulate_fleet(4, 100, every=24)
    readings = fleet.readings.with_columns(col(pl.Float64).shuffle(0))
    return runout.failure(readings, failures=fleet.failures, horizon="3d", models="lasso")


def blind_life():
    readings = simulate_wear(failed=6, running=3).readings[
        "pump", "day", "status", "vibration_mm_s"
    ]
    readings = readings.filter(pl.int_range(pl.len()).reverse().over("pump") % 8 == 0)
    readings = readings.with_columns(col("vibration_mm_s").shuffle(0))
    options = {"id": "pump", "time": "day", "failed": "status", "generate": "never"}
    return runout.life(readings, models="boosting", **options)


def blind_lifetimes():
    ages = 100 * np.random.default_rng(1).weibull(4, 60)
    table = noise(60).select("heat", hours=ages, failed=pl.row_index() % 3 > 0)
    return runout.life(table, age="hours", failed="failed", covariates="heat")


def blind_forecast():
    series = noise(200).select("heat", step=pl.row_index())
    options = {"time": "step", "target": "heat", "order": (0, 0, 0)}
    return runout.forecast(series, horizon=10, limit=1, **options)


def blind_anomaly():
    return runout.anomaly(noise(200, bad_share=0.15), target="result")


def blind_diagnose():
    table = simulate_callouts(80).with_columns(col("fault").shuffle(0))
    return runout.diagnose(table, id="callout", target="fault")


def blind_curves():
    curing = simulate_curing(20)
    runs = curing.runs.with_columns(col("run").shuffle(0))
    golden = curing.runs["run"][0]
    options = {"id": "run", "along": "time_min", "factors": "temperature_c,filler_phr"}
    return runout.curves(curing.traces, table=runs, golden=golden, **options)


@pytest.mark.parametrize("study", [v for name, v in list(vars().items()) if "blind_" in name])
def test_no_signal_comes_with_no_advice(study, capsys, tmp_path):
    result = study()
    assert result.verdict == "no signal"
    show_result(result, tmp_path)
    advice = r"\b(Act on|Pull|Visit|Replace \d|Replace at|Inspect from|Scrap from a|Set \w+ to) "
    assert not re.search(advice, capsys.readouterr().out)
    blocks = [block for section in result.page.sections for block in section.blocks]
    assert not [b.title for b in blocks if isinstance(b, ReportTable) and "Action" in b.columns]
    lists = ("actions", "bands", "work_list", "settings", "next_check", "repair_order")
    assert not any((result.decision or {}).get(name) for name in lists)
    for table in result.tables.values():
        facts = {None, "check data", "failed", "replaced", "down"}
        assert {*table.get_column("action", default=[])} <= facts
        assert {*table.get_column("replace_in", default=[])} <= {None}


def test_a_saved_model_with_no_signal_gives_no_action(tmp_path):
    model = runout.load(blind_quality().save(tmp_path))
    scores, _ = model.score_with_findings(noise(20).with_columns(col("heat").shift(1)))
    assert scores["probability"].null_count() == 0
    assert scores["action"].to_list() == ["check data", *[None] * 19]


def test_a_saved_life_model_with_no_signal_gives_facts_but_no_plan(tmp_path):
    units = pl.DataFrame({"heat": 0.1, "hours": [10, 110, 90, None], "failed": [0, 0, 1, 0]})
    scores, _ = runout.load(blind_lifetimes().save(tmp_path)).score_with_findings(units)
    assert scores["action"].to_list() == [None, None, "failed", "check data"]
    assert (scores["replace_in"].count(), scores["prediction"][:2].count()) == (0, 2)


def test_lives_that_no_sensor_foretells_are_still_replaced_by_age():
    rng = np.random.default_rng(0)
    lengths = rng.integers(10, 15, 24)
    table = pl.DataFrame(
        {
            "pump": np.repeat([f"P{k}" for k in range(24)], lengths),
            "day": np.concatenate([np.arange(length) for length in lengths]),
            "heat": rng.normal(size=lengths.sum()),
        }
    )
    result = runout.life(table, all_failed=True, models="boosting", generate="never")
    assert result.verdict == "no signal"
    assert "Replace each unit before it fails" in result.page.action


def test_the_first_screen_names_files_without_their_common_folder():
    files = [Path("plant", "2026", name) for name in ("log.csv", "pumps.csv")]
    page = Page(f"Repairs in {files[0]}", "", assumptions=[f"{files[1]}: took 'kg/h' as a unit."])
    short = with_file_names(page, files)
    assert (short.title, *short.assumptions) == (
        "Repairs in log.csv",
        "pumps.csv: took 'kg/h' as a unit.",
    )
    assert with_file_names(page, [*files, Path("plant", "2025", "log.csv")]) == page
