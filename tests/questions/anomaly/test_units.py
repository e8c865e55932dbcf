"""Simulated independent rows and whole traces, in the three states of knowledge."""

import numpy as np
import polars as pl
import pytest
from plants import command, found
from polars.testing import assert_frame_equal

import runout


def table(count, seed=0, broken=0):
    """The first ``broken`` rows are ordinary in each column, but break the tie of a and b."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 1)) + rng.normal(0, 0.15, (count, 3))
    values[:broken, 1] = values[:broken, 0] - 1.5 * np.sign(values[:broken, 0])
    frame = pl.DataFrame(np.c_[values, rng.normal(size=count)], list("abcd"))
    return frame.with_columns(part_no=pl.int_range(pl.len()), remark=pl.lit("as planned"))


def traces(count, bumped=0):
    rng, t = np.random.default_rng(0), np.linspace(0, 20, 41)
    force, flow = rng.normal(1, 0.05, (2, count, 1)) * np.sin(t / 7) + rng.normal(
        0, 0.02, (2, count, 41)
    )
    force[count - bumped :] += 0.3 * np.exp(-((t - 13.7) ** 2))
    columns = {"time_s": np.tile(t, count), "force": force.ravel(), "flow": flow.ravel()}
    return pl.DataFrame({"wafer": np.repeat([f"w{k}" for k in range(count)], 41), **columns})


def scored(model, *rows, **inputs):
    return model.score_with_findings(*rows, **inputs)[0]


def test_rows_hold_the_rate_and_a_broken_tie_is_blamed():
    result = runout.anomaly(table(1500), false_alarm_rate=0.03)
    scores = scored(result.model, table(6000, 1, broken=50))
    assert 0.02 < scores["alarm"][50:].mean() < 0.045
    assert scores["alarm"][:50].min() == 1
    assert scores["reason_1"][:50].str.starts_with("b = ").all()
    assert result.summary["sensors"] == list("abcd")
    assert_frame_equal(scored(result.model, table(6000, 1, broken=50)[7:8]), scores[7:8])


def test_every_detector_survives_saving_and_a_study_repeats(tmp_path):
    table(150).write_csv(file := tmp_path / "rows.csv")
    assert command("anomaly", file, "--models", "all", "--out", tmp_path / "a") == 0
    again = runout.run(tmp_path / "a/study.toml")
    new = table(30, 1, broken=5)
    assert_frame_equal(scored(runout.load(tmp_path / "a"), new), scored(again.model, new))


def test_a_gap_alarms_only_where_the_normal_data_had_none():
    def blank(name):
        return pl.when(pl.col("part_no") % 5 > 0).then(name)

    model = runout.anomaly(table(400).with_columns(blank("a"))).model
    assert scored(model, table(300, 1).with_columns(blank("a")))["alarm"].mean() < 0.04
    assert scored(model, table(5, 1).with_columns(blank("d")))["reason_1"][0].startswith(
        "d is missing"
    )


@pytest.mark.parametrize("broken", [0, 8, 90])
def test_cleaning_removes_what_is_there_and_no_quota(broken):
    rows = table(600, broken=broken)
    cleaned = runout.anomaly(rows, clean=True, models="robust,neighbours,single").tables["cleaned"]
    assert cleaned.columns == rows.columns
    assert cleaned["part_no"].min() == broken
    assert len(cleaned) >= 600 - 1.1 * broken - (broken > 0)


def test_anomalies_in_data_given_as_normal_are_pointed_out():
    assert found(runout.anomaly(table(400, broken=2)), "anomalies_in_normal") is not None


def test_a_few_labels_pick_the_detector_and_raise_the_limit():
    rows = table(500, broken=12).with_columns(label=pl.when(pl.col("part_no") < 12).then(1))
    result = runout.anomaly(rows, target="label", false_alarm_rate=0.05, models="robust,isolation")
    precisions = result.summary["average_precision_by_detector"]
    assert precisions["robust"] > precisions["isolation"]
    assert result.decision["limit_moved_by_labels"] > 1
    assert result.metrics["false_alarm_rate"]["value"] < 0.01
    assert result.verdict == "useful"


def test_labels_that_mean_nothing_give_no_signal():
    rows = table(300).with_columns(label=pl.Series(["ok"] * 280 + ["scrap"] * 20).shuffle(0))
    assert runout.anomaly(rows, target="label", models="robust,pca").verdict == "no signal"


def test_a_trace_is_blamed_by_sensor_and_stretch(tmp_path):
    result = runout.anomaly(traces=traces(130, 6), normal_first=110, prepare="centre")
    new = result.predictions.filter(part="new")
    assert new["alarm"][-6:].min() == 1
    assert new["alarm"][:-6].sum() <= 1
    assert new["reason_1"][-6:].str.contains(r"^force, 1[02][.\d]* to 1[58]").sum() >= 4
    result.save(tmp_path)
    assert "Normal units" in (tmp_path / "report.html").read_text()
    flat = traces(1).with_columns(flow=0.5)
    assert scored(runout.load(tmp_path), traces=flat)["alarm_kind"][0] == "stuck"


def test_traces_are_cleaned_a_unit_at_a_time():
    given = traces(120, 6)
    assert_frame_equal(
        runout.anomaly(traces=given, clean=True).tables["cleaned"], given[: 114 * 41]
    )


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (table(12), {}, "at least 20"),
        (table(50).select("remark"), {}, "No column holds measurements"),
        (table(50), {"models": "residuals"}, "has no 'residuals'"),
        (table(50), {"normal_first": 50}, "nothing is left"),
        (table(50), {"normal_first": "2d"}, "needs --time with dates"),
        (table(50), {"split": "remark"}, "Use train, validation and test"),
        (table(50), {"cost_miss": 5, "cost_false_alarm": 1}, "need labels"),
        (table(50), {"time": "part_no", "periods": table(3)}, "start and end"),
    ],
)
def test_refusals_name_the_remedy(rows, options, words):
    with pytest.raises(runout.InputError, match=words):
        runout.anomaly(rows, **options)
