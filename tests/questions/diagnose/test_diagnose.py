"""``runout diagnose`` and ``runout score``, as users call them."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from enumeration import public
from plants import command
from polars.testing import assert_frame_equal

import runout
from runout import InputError
from runout.questions.diagnose._case_data import read_cases
from runout.questions.diagnose._case_validation import plan_cases
from runout.questions.diagnose.spec import DiagnoseSpec
from runout.simulate.callouts import simulate_callouts
from runout.simulate.wear import WEAR_SENSORS, simulate_wear

pytestmark = pytest.mark.xdist_group("diagnose")
CALLOUTS = simulate_callouts(400, seed=1).drop_nulls()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnose") / "out"
    assert command("demo", "diagnose", "--out", folder) == 0
    return folder


@pytest.fixture
def pump(demo):
    return demo / "inputs/pump.toml"


def kinds(findings):
    return {finding.kind: finding for finding in findings}


def test_the_demo_finds_the_planted_fault_and_check(demo):
    result = json.loads((demo / "result.json").read_text())
    summary, decision = result["summary"], result["decision"]
    assert result["verdict"] == "useful"
    assert result["metrics"]["accuracy"]["low"] > 0.88
    assert [cause["state"] for cause in summary["causes"][:2]] == ["strainer", "impeller"]
    assert decision["next_check"] == "suction_bar"
    assert decision["repair_order"]["steps"][0]["fault"] == "fault=strainer"
    stable = {(arc["from"], arc["to"]) for arc in summary["arcs"] if arc["stability"] > 0.7}
    assert {("water", "fault"), ("fault", "drip")} <= stable
    assert not any("ambient_c" in arc for arc in stable)
    assert "not_causal" in [finding["kind"] for finding in result["findings"]]


def test_the_report_has_a_box_for_every_variable(demo):
    html = (demo / "report.html").read_text("utf-8")
    assert (html.count('"role":'), html.count('"role":"seen"')) == (10, 2)


def test_scores_ignore_the_answer_the_batch_and_absent_columns(demo):
    model = runout.load(demo)
    scores, _ = model.score_with_findings(CALLOUTS)
    assert (scores["prediction"] == CALLOUTS["fault"]).mean() > 0.88
    assert_frame_equal(scores[7:8], model.score_with_findings(CALLOUTS[7:8].drop("fault"))[0])
    blank, _ = model.score_with_findings(CALLOUTS.with_columns(drip=None))
    absent, findings = model.score_with_findings(CALLOUTS.drop("drip"))
    assert_frame_equal(blank, absent)
    assert kinds(findings)["not_observed"].columns == ("drip",)
    parts = model.explain(CALLOUTS[:5])
    np.testing.assert_allclose(
        parts.drop("callout", "output").sum_horizontal(), scores["probability"][:5]
    )


def test_scoring_a_given_network_is_light_and_names_bad_cells(pump, tmp_path):
    result = runout.diagnose(pump, evidence={"low_flow": "yes", "drip": "no"})
    result.save(tmp_path / "out")
    (tmp_path / "cases.csv").write_text("job;Low_Flow;drip\n007;TRUE;no\n008;yes;maybe\n009;;\n")
    script = "import sys; from runout.cli import main; main(); print(*sys.modules)"
    words = ["score", "out", "cases.csv", "--next-check", "--out", "s.csv"]
    said = subprocess.check_output([sys.executable, "-c", script, *words], cwd=tmp_path, text=True)
    assert "'drip' has no state 'maybe'" in said
    assert not {"sklearn", "lightgbm"} & set(said.split())
    scores = pl.read_csv(tmp_path / "s.csv", schema_overrides={"job": pl.String})
    assert scores["job"].to_list() == ["007", "008", "009"]
    expected = [result.summary["posteriors"]["worn_seal"]["yes"], 0.05]
    assert scores["probability_worn_seal=yes"][[0, 2]].to_list() == pytest.approx(expected)
    assert (scores["reason_1"][0], scores["next_check"][1]) == ("low_flow=yes", "drip")


def test_setting_a_symptom_says_nothing_of_its_causes(pump):
    summary = runout.diagnose(pump, do="low_flow=yes").summary
    assert summary["posteriors"]["clogged_strainer"]["yes"] == pytest.approx(0.08)
    assert summary["posteriors"]["hot_casing"]["yes"] == pytest.approx(
        1 - 0.98 * 0.7 * (1 - 0.03 * 0.7)
    )
    assert summary["posteriors_if_observed"]["clogged_strainer"]["yes"] > 0.6


def test_repairs_leave_out_what_cannot_have_caused_the_symptom(pump):
    steps = runout.diagnose(pump, evidence="low_flow=yes").decision["repair_order"]["steps"]
    assert [step["fault"].split("_")[0] for step in steps] == ["clogged", "worn", "eroded"]


def test_asia_and_its_impossible_cases(tmp_path):
    words = [
        "diagnose",
        public("bayes-nets/asia.bif"),
        "--evidence",
        "xray=yes",
        "--evidence",
        "smoke=yes",
    ]
    assert command(*words, "--out", tmp_path) == 0
    summary = runout.run(tmp_path / "study.toml").summary
    assert summary["posteriors"]["lung"]["yes"] == pytest.approx(0.645991, abs=1e-6)
    assert summary["causes"][0]["variable"] == "lung"
    cases = pl.DataFrame({"tub": ["no", "yes"], "either": ["no", "no"], "dysp": ["yes", "yes"]})
    scores, findings = runout.load(tmp_path).score_with_findings(cases)
    assert scores.select("prediction", "note").rows() == [("bronc=yes", None), (None, "impossible")]
    assert "row 2: 'tub=yes', 'either=no'" in kinds(findings)["impossible_evidence"].message


def test_a_network_that_is_too_large_is_approximated_and_says_so(pump, monkeypatch):
    exact = runout.diagnose(pump, evidence="low_flow=yes").summary["posteriors"]
    monkeypatch.setattr("runout.bayes._elimination.MOST_CELLS", 5)
    rough = runout.diagnose(pump, evidence="low_flow=yes")
    assert "approximate" in rough.page.answer
    assert "approximate" in kinds(rough.findings)
    assert rough.summary["posteriors"]["worn_seal"] == pytest.approx(exact["worn_seal"], abs=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"evidence": "drip=maybe"}, "'drip' has no state 'maybe'. Its states are 'yes', 'no'"),
        ({"evidence": "drips=yes"}, "no variable 'drips'. Did you mean 'drip'"),
        ({"evidence": "drip"}, "NAME=VALUE"),
        ({"evidence": "drip=yes,drip=no"}, "Keep one"),
        ({"evidence": "drip=yes", "do": "drip=no"}, "to --evidence and to --do"),
        ({"order": "drip,vibration"}, "--order is for a table of cases"),
        ({"check_costs": "drip=-1"}, "zero or more"),
    ],
)
def test_bad_questions_are_refused(pump, options, cause):
    with pytest.raises(InputError, match=cause):
        runout.diagnose(pump, **options)


def test_a_shuffled_fault_is_no_signal_and_a_copy_of_it_is_left_out():
    shuffled = CALLOUTS.with_columns(pl.col("fault").shuffle(0))
    result = runout.diagnose(shuffled.with_columns(fix=pl.col("fault") + "!"), target="fault")
    assert result.verdict == "no signal"
    assert kinds(result.findings)["leak"].columns == ("fix",)


def test_a_fault_that_only_breaks_a_balance_is_seen_in_a_residual():
    rng = np.random.default_rng(0)
    inflow, leaks = rng.normal(100, 20, 400), rng.random(400) < 0.3
    outflow = inflow - 1.3 * leaks + rng.normal(0, 0.4, 400)
    table = pl.DataFrame(
        {"inflow": inflow, "outflow": outflow, "fault": np.where(leaks, "leak", "tight")}
    )
    result = runout.diagnose(table, target="fault", evidence="inflow=90,outflow=88.5")
    assert result.metrics["accuracy"]["value"] > 0.9
    assert result.summary["posteriors"]["fault"]["leak"] > 0.9
    assert (
        result.model.score(pl.DataFrame({"inflow": [120], "outflow": [120.1]}))["probability"][0]
        < 0.1
    )


def test_a_decision_and_a_policy_from_files(demo, tmp_path):
    decision = runout.diagnose(demo / "inputs/bearing.toml").decision
    assert decision["expected_cost"] == pytest.approx(150 + 0.205 * 2000 + 0.03 * 12000)
    tiger = runout.diagnose(public("pomdp/tiger.original.pomdp"))
    simulated = tiger.metrics["simulated_value"]
    assert simulated["low"] < tiger.summary["value"] == pytest.approx(19.37, abs=0.005)
    tiger.save(tmp_path)
    beliefs = pl.DataFrame({"tiger-left": [0.5, 0.99], "tiger-right": [0.5, 0.01]})
    assert runout.load(tmp_path).score(beliefs)["action"].to_list() == ["listen", "open-right"]


def test_a_single_forward_fold_chooses_its_shape_on_its_training_cases():
    cases = CALLOUTS.with_columns(week=(pl.row_index() >= 200) + 1)
    options = {"table": cases, "id": "callout", "target": "fault", "time": "week"}
    (fold,) = plan_cases(read_cases(DiagnoseSpec.checked(options)), 0, chooses_shape=True).folds
    assert np.isin(np.concatenate(fold.tuning[0]), fold.train).all()


def test_hidden_wear_beats_a_fixed_interval_and_acts_on_the_worn(tmp_path):
    fleet = simulate_wear(18, 12)
    roles = {"id": "pump", "time": "day", "failed": "status", "settings": "speed_rpm"}
    result = runout.diagnose(fleet.readings, cost_miss=20, cost_replace=2, stages=6, **roles)
    assert result.metrics["cost_rate"] < 0.8 * result.baselines["fixed_interval"]["cost_rate"]
    assert {driver["source"] for driver in result.drivers[:3]} == set(WEAR_SENSORS)
    result.save(tmp_path)
    model = runout.load(tmp_path)
    assert_frame_equal(model.score_with_findings(fleet.readings)[0], result.predictions)
    left = fleet.readings.join(fleet.lives, on="pump").with_columns(
        left=pl.col("life") - pl.col("day")
    )
    for days, action in ((1, "replace"), (80, "run")):
        scores, _ = model.score_with_findings(left.filter(pl.col("left") >= days))
        failing = scores.join(left.filter(pl.col("left") == 0), on="pump", how="semi")
        assert (failing["action"] == action).all()


def test_a_residual_is_never_the_next_check_and_a_name_may_hold_a_comma():
    rng = np.random.default_rng(0)
    load, is_worn = rng.normal(size=600), rng.random(600) < 0.3
    current = load + 0.3 * is_worn + rng.normal(0, 0.05, 600)
    cases = pl.DataFrame({"load, kW": load, "current": current, "worn": is_worn})
    summary = runout.diagnose(cases, target="worn", evidence="load, kW=0.5").summary
    assert summary["residuals"] and list(summary["evidence"]) == ["load, kW"]
    assert not {check["variable"] for check in summary["checks"]} & set(summary["residuals"])


def test_long_runs_of_a_fault_are_held_out_in_stretches_although_rows_nearly_repeat():
    rng = np.random.default_rng(0)
    fault = np.repeat(np.arange(4), 120)
    # A slow analyser holds each reading for three rows.
    held = np.repeat(rng.normal(size=(160, 6)), 3, axis=0) + rng.normal(0, 1e-3, (480, 6))
    cases = pl.DataFrame(held + fault[:, None] / 4).with_columns(fault=np.array([*"abcd"])[fault])
    assert "long runs" in runout.diagnose(cases, target="fault").to_html()


@pytest.mark.filterwarnings("ignore:.shake. is outside")
def test_an_error_code_is_neither_evidence_nor_a_reason():
    rng = np.random.default_rng(0)
    worn = rng.random(200) < 0.3
    readings = {"shake": rng.normal(3 + 2 * worn, 0.7), "heat": rng.normal(60 + 5 * worn, 2)}
    cases = pl.DataFrame({"fault": np.where(worn, "worn", "none"), **readings})
    with pytest.raises(InputError, match="shake=-999 looks like no reading"):
        runout.diagnose(cases, target="fault", evidence={"shake": -999})
    model = runout.diagnose(cases, target="fault", evidence={"shake": 7.5}).model
    scores = model.score(pl.DataFrame({"shake": [9999.0, 6.0], "heat": [68.0, 68.0]}))
    reasons = scores.select(pl.concat_str(pl.col("^reason_.$"), ignore_nulls=True)).to_series()
    assert reasons.str.contains("shake").to_list() == [False, True]
