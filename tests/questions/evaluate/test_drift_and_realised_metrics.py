"""Drift, values out of range, and realised against promised figures."""

import numpy as np
import polars as pl
import pytest
from locations import SAVED
from plants import command, line, quick
from sklearn.metrics import roc_auc_score

import runout
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.simulate.wafers import die_table

pytestmark = pytest.mark.xdist_group("serve")


def reported(findings):
    return {(f.kind, *f.columns) for f in findings if f.kind in ("drift", "out_of_range")}


@pytest.mark.parametrize(
    ("change", "expected", "words"),
    [
        (pl.col("pressure"), set(), ""),
        (pl.col("humidity") + 3, {("drift", "humidity")}, "median"),
        ((pl.col("humidity") - 40) / 20 + 40, {("drift", "humidity")}, "median"),
        (pl.lit(None, float).alias("humidity"), {("drift", "humidity")}, "missing 100%"),
        (pl.lit("B").alias("tool"), {("drift", "tool")}, "'B' 100%"),
        (
            pl.col("pressure") * pl.when(pl.col("unit") == "U0007").then(14.5).otherwise(1),
            {("out_of_range", "pressure")},
            "1 row",
        ),
    ],
)
def test_score_names_the_input_that_changed(model_file, change, expected, words):
    table = line(300, seed=9)
    _, findings = runout.load(model_file).score_with_findings(table.with_columns(change))
    assert reported(findings) == expected
    assert words in " ".join(finding.message for finding in findings)


def test_a_forecast_model_names_an_input_in_another_unit():
    hour = np.arange(120)
    load = np.random.default_rng(0).normal(50, 5, 120)
    heat = pl.Series(2 * load + np.random.default_rng(1).normal(size=120))
    series = pl.DataFrame({"hour": hour, "load": load, "heat": heat.scatter([118, 119], None)})
    model = runout.forecast(series, time="hour", target="heat", horizon=2, order="0,0,0").model
    assert not reported(model.score_with_findings(series)[1])
    _, findings = model.score_with_findings(series.with_columns(pl.col("load") * 10))
    assert reported(findings) == {("drift", "load"), ("out_of_range", "load")}


def test_a_wafers_model_notices_that_the_yield_has_dropped():
    def maps(rate, seed):
        failed = np.random.default_rng(seed).random((40, 10, 10)) < rate
        return die_table(list(1 + failed.astype(np.uint8)), [f"W{k}" for k in range(40)])

    model = runout.wafers(maps(0.05, 0)).model
    assert not reported(model.score_with_findings(maps(0.05, 1))[1])
    assert ("drift", "failed share") in reported(model.score_with_findings(maps(0.2, 1))[1])


def lots(rng, rows, shift=0.0):
    x = rng.normal(size=(rows, 8)) + 0.7 * rng.normal(size=(rows // 25, 8)).repeat(25, axis=0)
    x[:, 0] += shift
    return InputSample(
        {f"x{k}": np.exp(c) if k % 2 else c for k, c in enumerate(x.T)}, np.arange(rows)
    )


def test_lots_that_differ_as_they_always_did_are_no_drift():
    rng = np.random.default_rng(0)
    usual = DriftReference.learn(lots(rng, 2000))
    assert np.mean([bool(usual.findings(lots(rng, 200))) for _ in range(100)]) <= 0.03
    found = [("drift", "x0") in reported(usual.findings(lots(rng, 200, 2.5))) for _ in range(20)]
    assert np.mean(found) >= 0.9


def test_a_batch_in_parts_is_judged_as_a_whole():
    rng = np.random.default_rng(1)
    usual, batch = DriftReference.learn(lots(rng, 2000)), lots(rng, 12_000, 1.5)
    batch.columns["x2"][11_000] = -99
    parts = [usual.summarize(batch.only(part)) for part in (slice(9000), slice(9000, None))]
    assert reported(usual.findings_of_parts(parts)) == {("drift", "x0"), ("out_of_range", "x2")}


@pytest.mark.parametrize(
    ("case", "option", "sensor"),
    [
        ("failure", "readings", 2),
        ("life", "readings", 3),
        ("anomaly", "normal", 2),
        ("curves", "traces", 2),
    ],
)
def test_a_sensor_in_other_units_is_reported(case, option, sensor, saved_inputs):
    inputs = saved_inputs(case)
    table = pl.read_csv(inputs[option][0])
    name = table.columns[sensor]
    inputs[option] = table.with_columns(pl.col(name) * 100)
    _, findings = runout.load(SAVED / case).score_with_findings(**inputs)
    assert ("out_of_range", name) in reported(findings)
    assert {column for _, column in reported(findings)} == {name}


def test_a_promise_is_kept_until_the_process_changes(model_file, tmp_path, capsys):
    new = line(400, seed=4)
    scores = runout.load(model_file).score(new)
    kept = runout.evaluate([scores, new["unit", "result"][::-1]], model=model_file).summary[
        "promise"
    ]
    auc = roc_auc_score(new["result"] == "fail", scores["probability"])
    assert kept["status"] == "kept"
    assert kept["metrics"]["auc"]["realised"]["value"] == pytest.approx(auc)
    assert kept["metrics"]["auc"]["promised"] == runout.load(model_file).expected.metrics["auc"]

    scores.write_csv(files := tmp_path / "scores.csv")
    other = pl.when(pl.col("humidity") > 43).then(pl.lit("fail")).otherwise("result")
    new.select("unit", result=other).write_csv(outcomes := tmp_path / "outcomes.csv")
    assert command("evaluate", files, outcomes, "--model", model_file, "--out", tmp_path / "o") == 0
    assert "worse than promised" in capsys.readouterr().out
    assert runout.run(tmp_path / "o/study.toml").summary["promise"]["status"] == "broken"

    few = runout.evaluate([scores, new["unit", "result"][:15]], model=model_file)
    assert few.summary["promise"]["status"] == "too early"


def test_a_biased_yield_breaks_the_interval(tmp_path):
    model, new = quick(line(), target="yield", id="unit").model, line(200, seed=6)
    model.save(path := tmp_path / "model.runout")
    for bias, standing in ((0, "as promised"), (1.5, "worse")):
        outcomes = new.select("unit", pl.col("yield") + bias)
        metrics = runout.evaluate([model.score(new), outcomes], model=path).summary["promise"][
            "metrics"
        ]
        assert [metrics[name]["standing"] for name in ("rmse", "coverage")] == [standing] * 2


def test_outcomes_come_from_a_log_of_failures(saved_inputs):
    inputs = saved_inputs("failure")
    scores, _ = runout.load(SAVED / "failure").score_with_findings(**inputs, all_rows=True)
    result = runout.evaluate(scores, model=SAVED / "failure", failures=inputs["failures"])
    log = pl.read_csv(inputs["failures"][0], try_parse_dates=True)
    machine, time = scores.columns[:2]
    ahead = scores.drop_nulls("probability").join(log, on=machine, suffix=" failed")
    wait = pl.col(f"{time} failed") - pl.col(time)
    due = ahead.filter(wait.dt.total_seconds().is_between(0, 72 * 3600, "right")).unique(
        [machine, time]
    )
    assert result.summary["promise"]["bad_found"] == len(due) > 0


def test_remaining_life_is_read_off_a_log_of_failures(saved_inputs):
    readings = pl.read_csv(saved_inputs("life")["readings"][0])
    model = runout.load(SAVED / "life")
    scores, _ = model.score_with_findings(readings, all_rows=True)
    log = readings.filter(status="failed").group_by("pump").agg(pl.col("day").max())
    result = runout.evaluate(scores, model=SAVED / "life", failures=log)
    # A running pump's life is known only where it has already outlasted the cap.
    left, cap = pl.col("day").max().over("pump") - 1.0 * pl.col("day"), model.expected.cap
    has_failed = pl.col("pump").is_in(log["pump"].implode())
    errors = (pl.col("prediction") - left.clip(0, cap)).filter(left > 0, has_failed | (left >= cap))
    realised = result.summary["promise"]["metrics"]["mae"]["realised"]["value"]
    assert realised == pytest.approx(scores.select(errors.abs().mean()).item())


def test_an_anomaly_model_is_held_to_its_false_alarm_rate(saved_inputs):
    readings = pl.read_csv(saved_inputs("anomaly")["normal"][0])
    labels = readings.select("pump", "time", fault=pl.int_range(pl.len()) < 20)
    name = readings.columns[3]
    for offset, standing in ((0, "as promised"), (50, "worse")):
        moved = readings.with_columns(pl.col(name) + offset)
        scores, _ = runout.load(SAVED / "anomaly").score_with_findings(moved)
        result = runout.evaluate([scores, labels], model=SAVED / "anomaly", truth="fault")
        found = result.summary["promise"]["metrics"]["false_alarm_rate"]["standing"]
        assert (found == "worse") == (standing == "worse")


def test_the_realised_cost_is_that_of_the_actions_taken(tmp_path):
    costs = {"cost_miss": 400, "cost_false_alarm": 120, "cost_inspect": 30}
    model, new = quick(line(), id="unit", **costs).model, line(300, seed=7)
    model.save(path := tmp_path / "model.runout")
    scores, bad = model.score(new), (new["result"] == "fail").to_numpy()
    by_action = {"pass": 400 * bad, "inspect": 30 + 0 * bad, "scrap": 120 * ~bad}
    paid = [by_action[action][row] for row, action in enumerate(scores["action"])]
    result = runout.evaluate([scores, new["unit", "result"]], model=path)
    assert scores["action"].n_unique() == 3
    assert result.metrics["cost_per_unit"]["value"] == pytest.approx(np.mean(paid))
