"""No evidence is not good news: the status and action of rows with faulty inputs."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from honesty_status import SIMULATORS, coupled_units, fitted, row_faulty_inputs, with_fault
from locations import SAVED
from plants import command

import runout
from runout.live import StreamScorer

pytestmark = [
    pytest.mark.xdist_group("status"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]
SEEDS = range(1008, 1020)  # each question with each fault
ROW = pl.int_range(pl.len())


def model_and_inputs(question):
    return fitted(question, SEEDS[0] // 36, True), SIMULATORS[question](
        np.random.default_rng(0)
    ).inputs


def test_a_faulty_main_input_is_never_good_news():
    found = row_faulty_inputs(SEEDS, quick=True)
    assert found["good_news"] == 0 < found["faulty_rows"]
    assert found["share_flagged"] <= 0.01


def test_a_unit_that_cannot_be_judged_has_no_life_and_no_reasons():
    model, inputs = model_and_inputs("life")
    scores = model.score(with_fault(inputs["readings"], "dead")).filter(action="check data")
    assert len(scores) == 10
    assert scores["status"].str.starts_with("main is").all()
    assert not any(scores.select("prediction", "upper", "replace_in", "reason_1").count().row(0))


@pytest.mark.parametrize("question", ["failure", "life"])
def test_readings_without_a_time_or_an_id_keep_their_rows(question):
    model, inputs = model_and_inputs(question)
    whole = inputs.pop("readings").head(15)
    readings = whole.with_columns(
        t=pl.when(~ROW.is_in([3, 14])).then("t"),
        id=pl.when(ROW == 14).then(pl.lit("new")).when(ROW != 7).then("id"),
    )
    scores = model.score(readings, all_rows=True, **inputs)
    assert scores["id", "t"].equals(readings["id", "t"])
    unjudged = scores.filter(action="check data")["status"].to_list()
    assert unjudged == ["t is blank", "id is blank", "t is blank"]
    latest = model.score(readings, **inputs)["id", "status"].rows()
    assert latest == [(whole[0, "id"], "ok"), ("new", "t is blank")]


def test_readings_of_a_unit_that_stays_failed_keep_their_rows():
    model, inputs = model_and_inputs("life")
    readings = inputs["readings"].head(15).with_columns(failed=(ROW >= 12) * 1)
    scores = model.score(readings, all_rows=True)
    assert scores["t"].equals(readings["t"])
    assert scores[12:]["action", "status"].rows() == [("failed", "ok")] * 3


def test_the_few_units_without_the_main_input_are_not_in_the_error():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = pl.DataFrame({"x": x, "y": 2 * x + noise}).with_columns(pl.when(ROW > 2).then("x"))
    result = runout.quality(table, target="y", models="linear")
    assert result.predictions["status"][:3].to_list() == ["x is blank"] * 3
    errors = (result.predictions["prediction"] - table["y"])[3:]
    assert result.metrics["mse"]["value"] == pytest.approx((errors**2).mean())


def test_a_machine_that_is_worn_beyond_all_others_keeps_its_alarm():
    model, inputs = model_and_inputs("failure")
    worn = inputs["readings"].head(20).with_columns(pl.col("main") + (ROW - 9).clip(0))
    (scores,) = model.score(worn, failures=inputs["failures"]).to_dicts()
    assert scores["action"] == "visit"
    assert scores["status"].startswith("main is far above")


@pytest.mark.parametrize("question", ["failure", "life"])
def test_a_stream_finds_a_stuck_sensor_as_a_batch_does_and_alerts_once(question, tmp_path):
    model, inputs = model_and_inputs(question)
    readings = with_fault(inputs.pop("readings").head(20), "stuck")
    scorer = StreamScorer(model, **inputs)
    live = pl.concat(scorer.score(part)["action", "status"] for part in readings.iter_slices(3))
    assert live.equals(model.score(readings, all_rows=True, **inputs)["action", "status"])
    assert live["status"].to_list() == ["ok"] * 12 + ["main is stuck"] * 8

    model.save(tmp_path / "model.runout")
    readings.write_csv(tmp_path / "log.csv")
    words = ["--file", tmp_path / "log.csv", "--state", tmp_path / "state", "--once", "--no-page"]
    assert command("watch", tmp_path, *words) == 0
    with closing(sqlite3.connect(tmp_path / "state")) as database:
        ((text,),) = database.execute("SELECT text FROM alerts WHERE kind = 'check data'")
    assert text.endswith("cannot be judged: main is stuck.")


def test_codes_new_units_and_an_outcome_that_is_named_status(tmp_path):
    rng = np.random.default_rng(0)
    force = rng.normal(5, 0.3, 300)
    outcome = np.where(force + rng.normal(0, 0.1, 300) > 5.3, "bad", "good")
    table = pl.DataFrame({"id": [f"U{k}" for k in range(300)], "force": force, "status": outcome})
    table[[5, 50, 100, 150], "force"] = -9999.0
    table[299, "force"], known = 0.0, pl.when(ROW < 290).then("status")
    options = {"id": "id", "target": "status", "cost_miss": 9, "cost_false_alarm": 1}
    result = runout.quality(table.with_columns(known), models="linear", **options)
    assert result.tables["predictions"][-1, "action"] == "check data"
    assert "Hold 1 more" in result.page.action

    scores = result.model.score(table)
    assert scores.row(5, named=True)["status"] == "force is an error code"
    result.model.save(tmp_path / "model.runout")
    judged = runout.evaluate([scores, table.drop("force")], model=tmp_path)
    assert "5 rows" in next(f.message for f in judged.findings if f.kind == "check_data")


@pytest.mark.parametrize("question", ["failure", "life"])
def test_an_error_code_of_a_machine_is_no_usual_blank(question):
    case = SIMULATORS[question](np.random.default_rng(0))
    main = pl.when(ROW % 100 == 19).then(-9999.0).when(ROW % 10 != 3).then("main")
    readings = case.inputs.pop("readings").with_columns(main=main)
    quick = {"models": "similarity", "generate": "never"} if question == "life" else {}
    model = getattr(runout, question)(readings, **case.inputs, **case.options, **quick).model
    scores = model.score(readings.head(20), all_rows=True, **case.inputs)
    assert scores["status"].to_list() == ["ok"] * 19 + ["main is an error code"]
    assert scores["action"][-1] == "check data"
    live = StreamScorer(model, **case.inputs).score(readings.head(20))
    assert live["status"].equals(scores["status"])


def test_an_error_code_in_a_table_of_lifetimes_or_cases_is_named():
    rng = np.random.default_rng(0)
    load = rng.normal(5, 0.5, 200)
    table = pl.DataFrame({"hours": np.exp(12 - load) * rng.weibull(4, 200), "load": load})
    table[[0, 50, 100, 150], "load"] = -9999.0
    life = runout.life(table, age="hours", covariates="load", all_failed=True)
    fault = np.where(rng.normal(load, 0.5) > 5.3, "yes", "no")
    cases = pl.DataFrame({"load": table["load"], "heat": rng.normal(load), "fault": fault})
    scores = runout.diagnose(cases, target="fault").model.score(cases.drop("fault"))
    for each in (life.predictions, life.model.score(table), scores):
        assert each["status"][:2].to_list() == ["load is an error code", "ok"]


def test_an_age_far_beyond_all_lives_is_flagged():
    hours = 1000 * np.random.default_rng(0).weibull(4, 20)
    model = runout.life(pl.DataFrame({"hours": hours}), age="hours", all_failed=True).model
    scores = model.score(pl.DataFrame({"hours": [0.0, 900, 20_000, None]}))
    assert (scores["action"] == "check data").to_list() == [False, False, True, True]


def test_a_model_of_format_1_goes_by_its_ranges(saved_inputs):
    model, inputs = runout.load(SAVED / "life"), saved_inputs("life")
    name, readings = model.checks.names[0], pl.read_csv(*inputs["readings"])
    for value in (None, -9999.0):
        scores = model.score(readings.with_columns(pl.lit(value, pl.Float64).alias(name)))
        assert scores["status"].str.starts_with(name).all()
        assert "plan" not in scores["action"]


def test_a_line_of_empty_cells_gets_its_row_and_the_prior(tmp_path):
    (tmp_path / "net.bif").write_text(
        "network n {}\n"
        + "".join(f"variable {name} {{ type discrete [2] {{lo, hi}}; }}\n" for name in "ABC")
        + "probability (C) { table 0.8, 0.2; }\n"
        + "".join(f"probability ({n} | C) {{ (lo) 0.9, 0.1; (hi) 0.3, 0.7; }}\n" for n in "AB")
    )
    (tmp_path / "cases.csv").write_text("A,B\nhi,\n,\n\nlo,hi\n")
    scores = runout.diagnose(tmp_path / "net.bif").model.score(tmp_path / "cases.csv")
    assert scores["status"].to_list() == ["ok", "nothing is observed", "ok"]
    assert scores["probability_C=hi"][1] == pytest.approx(0.2)


def test_a_unit_whose_inputs_have_parted_is_not_passed(tmp_path):
    units = coupled_units(np.random.default_rng(0), "normal", 300)
    units = units.with_columns(
        size=pl.when(pl.col("size") > 1).then(pl.lit("bad")).otherwise(pl.lit("good"))
    )
    model = runout.load(runout.quality(units, target="size", models="linear").save(tmp_path))
    new = pl.DataFrame(
        {"left": [194.0, 190, 211], "right": [194.5, 200, 205], "speed": [0.1, -1, 2]}
    )
    scores = model.score(new)
    assert scores["action"].to_list() == ["pass", "check data", "inspect"]
    assert scores["status"].str.contains("is out of step with").to_list() == [False, True, True]
    assert [model.score(new[k])["status"][0] for k in range(3)] == scores["status"].to_list()


def test_a_stream_finds_parted_sensors_as_a_batch_does():
    rng = np.random.default_rng(0)
    case = SIMULATORS["life"](rng)
    readings = case.inputs["readings"]
    readings = readings.with_columns(twin=pl.col("main") + rng.normal(0, 0.1, len(readings)))
    model = runout.life(readings, **case.options, models="similarity", generate="never").model
    new = readings.head(12).with_columns(pl.col("twin") + 2 * (ROW >= 8))
    scorer = StreamScorer(model)
    live = pl.concat(scorer.score(part)["action", "status"] for part in new.iter_slices(5))
    assert live.equals(model.score(new, all_rows=True)["action", "status"])
    assert live["status"].str.contains("out of step").to_list() == [False] * 8 + [True] * 4
    assert set(live["action"][8:]) == {"check data"}
