"""``runout optimize`` on simulated processes whose truth is known."""

import re
from itertools import product

import numpy as np
import polars as pl
import pytest

import runout
from runout.simulate.painting import simulate_painting, true_adhesion, true_thickness

HISTORY = simulate_painting(160)
FACTORIAL = pl.DataFrame([*product((-1.0, 1.0), repeat=3)], [*"ABC"], orient="row")


def test_a_confounder_is_adjusted_for_and_a_consequence_is_not():
    result = runout.optimize(HISTORY, target="adhesion", factors="oven,speed", goal="max")
    assert result.summary["context"] == ["substrate"]
    settings, gain = result.decision["settings"], result.decision["gain"]
    assert settings == pytest.approx({"oven": 185, "speed": 4}, rel=0.06)
    today = true_adhesion(*HISTORY["oven", "speed"].to_numpy().T, 0).mean()
    assert gain["low"] < true_adhesion(*settings.values(), 0) - today < gain["high"]

    tries = pl.DataFrame({"oven": [185, 160, None], "speed": [4.5, 2.5, 4]})
    scores = result.model.score(tries)
    assert scores["status"].to_list()[:2] == ["ok", "untried settings"]
    assert scores["prediction"][2] is None


def test_settings_that_only_go_with_the_product_get_no_advice():
    noise = np.random.default_rng(0).normal(size=len(HISTORY))
    table = HISTORY.select("substrate", "oven", y=5 * (pl.col("substrate") == "steel") + noise)
    result = runout.optimize(table, target="y", factors="oven", goal="max")
    assert (result.verdict, result.decision["settings"]) == ("no signal", {})
    assert "at equal 'substrate'" in result.page.answer


def test_no_yield_is_expected_above_its_ceiling():
    heat, noise = np.random.default_rng(0).normal(size=(2, 80))
    table = pl.DataFrame({"heat": heat, "y": np.minimum(99 + 2 * heat + noise, 100)})
    expected = runout.optimize(table, target="y", factors="heat", goal="max").decision["expected"]
    assert 99 < expected["y"]["value"] <= expected["y"]["high"] <= 100 + 1e-9


def test_a_window_holds_on_fresh_parts_and_keeps_to_the_bounds():
    options = {"goal": {"thickness": (55, 65)}, "bounds": {"speed": (4.5, None)}}
    table = HISTORY["speed", "flow", "thickness"]
    result = runout.optimize(table, target="thickness", factors="speed,flow", **options)
    rng, window = np.random.default_rng(0), result.decision["window"]
    fresh = (rng.uniform(own["low"], own["high"], 5000) for own in window.values())
    inside = np.abs(true_thickness(*fresh) + rng.normal(0, 1.2, 5000) - 60) < 5
    assert 0.95 <= result.decision["window_probability"] <= inside.mean() + 0.01 < 1.009
    assert window["speed"]["low"] >= 4.5


def test_the_expected_share_in_specification_is_todays_plus_the_gain():
    rng = np.random.default_rng(0)
    heat, noise = rng.uniform(-1, 1, 200), rng.standard_t(2, 200) / 3  # far from a bell curve
    table = pl.DataFrame({"heat": heat, "y": 2 * heat + noise})
    decision = runout.optimize(table, target="y", factors="heat", goal="-0.4:0.4").decision
    today = table["y"].is_between(-0.4, 0.4).mean()
    assert decision["probability"] == pytest.approx(today + decision["gain"]["value"])
    fresh = 2 * decision["settings"]["heat"] + rng.standard_t(2, 20_000) / 3
    assert decision["probability"] == pytest.approx(np.mean(np.abs(fresh) < 0.4), abs=0.12)


def test_a_specification_that_no_part_has_met_yet_gets_a_wide_interval():
    rng = np.random.default_rng(0)
    heat, speed = rng.uniform(-1, 1, (2, 20))
    y, z = 2 * np.array([heat, speed]) + rng.normal(0, 0.15, (2, 20))
    table = pl.DataFrame({"heat": heat, "speed": speed, "y": y, "z": z})
    goals = ["y=-0.15:0.15", "z=-0.15:0.15"]
    result = runout.optimize(table, target="y,z", factors="heat,speed", goal=goals)
    (figure,) = (one for one in result.page.figures if "in specification" in one.label)
    low, high = map(float, re.findall(r"([\d.]+)%", figure.note)[:2])
    assert low < 40 and high > 52  # at the very best settings, 47% are good


def test_a_share_that_overshoots_is_neither_certain_nor_hopeless():
    for seed in (3, 18):
        rng = np.random.default_rng(seed)
        table = pl.DataFrame(rng.uniform(-1, 1, (20, 2)), ["heat", "speed"], orient="row")
        table = table.with_columns(y=table.sum_horizontal() + 0.2 * rng.normal(size=20))
        result = runout.optimize(table, target="y", factors="heat,speed", goal="1.6:3")
        assert result.decision["probability"] in (0, 1)
        assert "No settings near" not in result.page.answer
        assert "over 99.9%" not in [figure.value for figure in result.page.figures]


def test_a_class_and_a_factor_of_labels():
    is_good = (pl.col("flow") > 120) & (pl.col("substrate") == "steel")
    table = HISTORY.select("flow", "substrate", grade=pl.when(is_good).then(3).otherwise(1))
    decision = runout.optimize(table, target="grade", factors="flow,substrate", goal=3).decision
    assert decision["window"]["substrate"] == {"labels": ["steel"]}
    assert decision["window"]["flow"]["low"] == pytest.approx(120, abs=2)


def test_eight_runs_are_enough_for_a_clear_effect():
    noise = np.random.default_rng(0).normal(0, 0.3, 8)
    table = FACTORIAL.with_columns(y=5 * pl.col("A") - 3 * pl.col("B") + noise)
    result = runout.optimize(table, target="y", factors="A,B,C", goal="min")
    assert result.tables["effects"].filter(significant=1)["term"].to_list() == ["A", "B"]
    assert [result.decision["settings"][name] for name in "AB"] == [-1, 1]


def test_a_first_design_leads_to_suggestions_near_the_peak():
    sheet = runout.optimize(bounds="x=0:10", target="y", suggest=6).tables["suggestions"]
    runs = sheet.with_columns(y=-((pl.col("x") - 7) ** 2))
    options = {"target": "y", "factors": "x", "goal": "max", "suggest": 2}
    result = runout.optimize(runs, candidates=pl.DataFrame({"x": [1.0, 3, 6.5, 7, 9.9]}), **options)
    assert sorted(result.tables["suggestions"]["x"]) == [6.5, 7]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"goal": "best"}, "Write max, min"),
        ({"factors": "ovn"}, "--factors names 'ovn'"),
        ({"bounds": "oven=300:400"}, "outside what was tried"),
        ({"target": "substrate"}, "not a class of 'substrate'"),
    ],
)
def test_bad_options_are_refused(options, words):
    usual = {"target": "adhesion", "factors": "oven", "goal": "max"}
    with pytest.raises(runout.InputError, match=words):
        runout.optimize(HISTORY.head(8), **usual | options)


def test_machines_and_switches_get_settings_that_exist_and_a_typo_keeps_the_window():
    rng = np.random.default_rng(0)
    machine, fan, heat = rng.integers(1, 4, 80), rng.integers(0, 2, 80), rng.uniform(0, 9, 80)
    y = heat + 2 * (machine == 2) + rng.normal(0, 0.5, 80)
    table = pl.DataFrame({"machine": machine, "fan": fan, "heat": np.r_[700, heat[1:]], "y": y})
    decision = runout.optimize(table, target="y", factors="machine,fan,heat", goal="max").decision
    assert decision["settings"]["machine"] == "2" and decision["settings"]["fan"] in (0, 1)
    assert 7 < decision["window"]["heat"]["low"] < decision["window"]["heat"]["high"] < 9


def test_the_answer_says_what_it_rests_on_and_what_it_costs():
    damp, *noise = np.random.default_rng(0).normal(size=(4, 80))
    heat = damp + noise[0] / 2
    table = pl.DataFrame({"damp": damp, "heat": heat, "y": damp + noise[1] / 2})
    table = table.with_columns(z=heat + noise[2] / 9)
    answer = runout.optimize(table, target="y,z", factors="heat", goal="max,:-1").page.answer
    assert "only if the settings move 'damp'" in answer
    answer = runout.optimize(table, target="z,y", factors="heat", goal=":-1,max").page.answer
    assert "The price is a worse 'y'" in answer


def test_the_answer_the_action_and_the_sheet_agree_that_nothing_beats_today():
    heat, *noise = np.random.default_rng(0).normal(size=(3, 80))
    table = pl.DataFrame({"heat": heat, "y": heat + noise[0] / 9, "z": heat + noise[1] / 9})
    page = runout.optimize(table, target="y,z", factors="heat", goal="-9:9,-8:8").page
    assert page.answer.startswith("No settings are shown") and "Change nothing" in page.action
    assert page.sections[0].blocks[0].caption.startswith("Only for a trial")
