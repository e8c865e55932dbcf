import json

import numpy as np
import polars as pl
import pytest
from plants import command, found
from polars.testing import assert_frame_equal
from scipy import stats

import runout

pytestmark = pytest.mark.xdist_group("life")
CRACKS = {"id": "part", "time": "cycles", "indicator": "crack mm", "fails_at": 2}


def cracks(lives, stop=120):
    """Simulated growth by Paris' law with an exponent of 4, from 1 mm to 2 mm in each life."""
    rng = np.random.default_rng(0)
    part, cycles = (a.ravel() for a in np.mgrid[: len(lives), : stop + 1 : 5])
    share = cycles / np.asarray(lives)[part]
    length = 1 / (1 - np.minimum(share, 1.5) / 2) + rng.normal(0, 0.004, len(share))
    return pl.DataFrame({"part": part, "cycles": cycles, "crack mm": length}).filter(share < 1.2)


def test_a_fleet_is_validated_on_those_that_crossed_and_the_rest_are_forecast(tmp_path):
    lives = np.array([60, 70, 80, 90, 100, 110, 115, 140, 160])
    result = runout.life(cracks(lives), law="paris", **CRACKS)
    assert (result.verdict, result.summary["failures"]) == ("useful", 7)
    assert result.summary["parameters"]["exponent"]["value"] == pytest.approx(4, abs=0.3)
    assert result.predictions["action"].to_list() == ["failed"] * 7 + ["plan"] * 2
    assert result.predictions["prediction"].to_numpy() == pytest.approx((lives - 120).clip(0), 0.1)
    new = cracks([85, 130], stop=50)
    scores = runout.load(result.save(tmp_path)).score(new)
    assert_frame_equal(scores, result.model.score(new), check_exact=True)
    assert_frame_equal(scores[1:], result.model.score(new.filter(part=1)), check_exact=True)
    assert scores["prediction"].to_numpy() == pytest.approx([35, 80], rel=0.1)
    assert (scores["replace_in"] < scores["prediction"]).all()
    assert result.model.explain(new)["output"].to_numpy() == pytest.approx(scores["prediction"])


def test_one_unit_gets_an_answer_and_its_study_repeats(tmp_path):
    cracks([100], stop=60).drop("part").write_csv(tmp_path / "one.csv")
    words = ["--fails-at", 2, "--law", "paris", "--prior", "exponent=4:0.2", "--horizon", 100]
    assert command("life", tmp_path / "one.csv", *words, "--out", tmp_path / "a") == 0
    assert command("run", tmp_path / "a/study.toml", "--out", tmp_path / "b") == 0
    first, second = (pl.read_csv(tmp_path / name / "predictions.csv") for name in "ab")
    assert_frame_equal(first, second)
    assert first["lower"][0] < 40 < first["upper"][0] < 60
    assert first["probability"][0] > 0.99
    assert json.loads((tmp_path / "a/result.json").read_text())["verdict"] is None


def test_a_unit_that_does_not_wear_is_not_within_the_horizon():
    result = runout.life(cracks([1e9]), horizon=300, **CRACKS)
    row = result.predictions.row(0, named=True)
    assert (row["action"], row["prediction"]) == ("not within the horizon", None)
    assert row["probability"] < 0.05
    assert "not expected to fail within 300 cycles" in result.page.answer


def test_units_past_the_threshold_from_the_start_count_as_failed():
    table = cracks([200] * 3, 40).with_columns(pl.col("crack mm") + 5 * (pl.col("part") == 0))
    actions = runout.life(table, law="linear", **CRACKS).predictions["action"]
    assert actions.to_list() == ["failed", "plan", "plan"]


def test_a_law_of_ones_own_is_saved_without_its_code(tmp_path):
    table, prior = cracks([100], stop=60), {"life": (130, 30)}
    table.write_csv(file := tmp_path / "crack.csv")
    result = runout.life(file, law=lambda t, life: 1 / (1 - t / life / 2), prior=prior, **CRACKS)
    written = runout.life(table, law="1 / (1 - t / life / 2)", prior="life=130:30", **CRACKS)
    assert result.predictions["prediction"][0] == pytest.approx(40, rel=0.08)
    assert_frame_equal(runout.load(result.save(tmp_path)).score(table), written.model.score(table))
    with pytest.raises(runout.InputError, match="was a Python function"):
        runout.run(tmp_path / "study.toml")


def test_a_temperature_column_and_an_expression_reach_the_law():
    hot = pl.col("part") % 2
    table = cracks([200, 100, 210, 95], 60).with_columns(celsius=40 + 20 * hot, k=pl.lit(10))
    options = {"indicator": "k * `crack mm`", "fails_at": 20, "temperature": "celsius"}
    result = runout.life(table, **CRACKS | options)
    doubling = np.log(2.1) * 8.617e-5 / (1 / 313.15 - 1 / 333.15)
    energy = result.summary["parameters"]["activation_energy"]["value"]
    assert energy == pytest.approx(doubling, abs=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"law": "parris"}, "neither one of"),
        ({"law": "a * t"}, "only one has 'a'"),
        ({"prior": "slope=1:2"}, "the learned law has"),
        ({"prior": "life=long"}, "NAME=MEAN:DEVIATION"),
        ({"indicator": "crack / 2"}, "Did you mean 'crack mm'"),
        ({"indicator": "log(-`crack mm`)"}, "has no value in any row"),
        ({"law": "paris", "fails_at": 0.5}, "crack of some length"),
    ],
)
def test_a_wrong_law_or_indicator_is_refused(options, message):
    with pytest.raises(runout.InputError, match=message):
        runout.life(cracks([100]), **CRACKS | options)


@pytest.fixture(scope="module")
def fans():
    """Simulated: those of make B last twice as long, and the colour means nothing."""
    rng = np.random.default_rng(0)
    make, stop = rng.choice(["A", "B"], 900, p=[0.6, 0.4]), rng.uniform(200, 2500, 900)
    life = 1000 * np.where(make == "B", 2, 1) * rng.weibull(3, 900)
    return pl.DataFrame(
        {
            "serial": [f"F{k}" for k in range(900)],
            "hours": np.minimum(life, stop).round(1),
            "event": np.where(life < stop, "Failed", "Suspended"),
            "make": make,
            "colour": rng.choice(["red", "grey"], 900),
        }
    )


def test_lifetimes_alone_give_the_weibull_and_each_units_life_at_its_age(fans, tmp_path):
    own = fans.filter(make="A")
    own.write_csv(tmp_path / "fans.csv")
    words = ["--age", "hours", "--failed", "event", "--horizon", 100, "--out", tmp_path / "out"]
    assert command("life", tmp_path / "fans.csv", *words) == 0
    result = json.loads((tmp_path / "out/result.json").read_text())
    data = stats.CensoredData.right_censored(own["hours"], own["event"] != "Failed")
    shape, _, scale = stats.weibull_min.fit(data, 3, floc=0, scale=1000)
    weibull, law = result["summary"]["weibull"], stats.weibull_min(shape, scale=scale)
    assert (weibull["shape"], weibull["scale"]) == pytest.approx((shape, scale), rel=1e-4)
    assert result["verdict"] is None
    scores = runout.load(tmp_path / "out").score(pl.DataFrame({"serial": "a", "hours": [0, 900]}))
    ages = np.array([0, 900])
    assert scores["prediction"].to_numpy() == pytest.approx(law.isf(law.sf(ages) / 2) - ages, 1e-3)
    risks = 1 - law.sf(ages + 100) / law.sf(ages)
    assert scores["probability"].to_numpy() == pytest.approx(risks, rel=1e-3)
    assert scores["action"].to_list() == ["plan", "replace now"]


def test_a_covariate_is_judged_on_held_out_units(fans):
    roles = {"age": "hours", "failed": "event"}
    result = runout.life(fans, covariates="colour,make", **roles)
    factor = result.summary["covariates"][1]["life_factor"]
    assert factor["low"] < 2 < factor["high"] < 2.3
    assert (result.verdict, result.drivers[0]["source"]) == ("useful", "make")
    assert result.predictions["serial"].equals(fans["serial"])
    assert runout.life(fans, covariates="colour", **roles).verdict == "no signal"
    new = fans.head(2).with_columns(make=pl.Series(["B", "Z"]))
    scores, findings = result.model.score_with_findings(new)
    assert scores["reason_1"][0].startswith("make (")
    assert [finding.kind for finding in findings] == ["unknown_covariate"]
    parts = result.model.explain(new)
    assert np.exp(parts["make"].to_numpy()) == pytest.approx([factor["value"], 1])


def test_counts_are_found_by_their_name_unless_ignored():
    table = pl.DataFrame(
        {"km": [5, 8, 9, 10, 0, None], "out": [1, 1, 1, 0, 0, 1], "count": [1, 2, 1, 50, 9, 1]}
    )
    counted, plain = (runout.life(table, age="km", failed="out", ignore=c) for c in ((), "count"))
    assert counted.summary["units"] == 54
    assert counted.summary["weibull"]["scale"] > 1.5 * plain.summary["weibull"]["scale"]
    assert found(counted, "inferred_role") == {"count"}
    assert {"missing_values", "no_exposure"} <= {finding.kind for finding in counted.findings}
    assert len(counted.predictions) == 6


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"out": [0, 0, 0]}, {}, "has no failure"),
        ({"out": ["failed", "scrapped", "no"]}, {}, "holds 'scrapped'"),
        ({"km": [5, -1, 7]}, {}, "below zero in data row 2"),
        ({"km": ["new", "old", "old"]}, {}, "must hold numbers"),
        ({"since": [0, 0, 9]}, {"entry": "since"}, "above the age in data row 3"),
        ({}, {"covariates": "out"}, "two roles"),
        ({}, {"failed": None}, "would teach short lives"),
    ],
)
def test_a_faulty_table_of_lifetimes_is_refused(columns, options, message):
    table = pl.DataFrame({"km": [5, 6, 7], "out": [1, 1, 0]} | columns)
    with pytest.raises(runout.InputError, match=message):
        runout.life(table, **{"age": "km", "failed": "out"} | options)


def test_failures_at_age_zero_leave_the_metrics_finite():
    table = cracks([60, 70, 80] + [400] * 9).with_columns(
        pl.col("crack mm") + 5 * pl.col("part").is_between(3, 6)
    )
    assert np.isfinite(runout.life(table, law="linear", **CRACKS).metrics["phm08"]["value"])


@pytest.mark.parametrize(
    ("name", "unit"),
    [("cycle_no", "cycles"), ("OpHours", "hours"), ("t (h)", "h"), ("1000 h", "time units")],
)
def test_lengths_are_worded_by_the_name_of_their_column(name, unit):
    table = pl.DataFrame({name: [3.0, 5, 8, 9]})
    assert runout.life(table, age=name, all_failed=True).summary["time_unit"] == unit
