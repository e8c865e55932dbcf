import numpy as np
import polars as pl
import pytest
from plants import command, line, quick
from scipy.special import expit

from runout.data.traces import Traces
from runout.explain.bins import Bins, mean_difference
from runout.explain.copies import find_copies, find_sensor_copies
from runout.explain.effects import measure_effects


def effects(columns, contributions, outcome, expected, is_risk=False):
    inputs = [(name, pl.Series(values, nan_to_null=True)) for name, values in columns.items()]
    clusters, plain = np.arange(len(outcome)), [True] * len(inputs)
    contributions = np.column_stack(contributions)
    return measure_effects(
        inputs, contributions, outcome, expected, clusters, plain, is_risk=is_risk
    )


def test_sizes_are_the_planted_ones_although_the_model_credits_a_bystander():
    rng = np.random.default_rng(0)
    cause, speed, noise, gap = rng.normal(size=(4, 4000))
    bystander, is_blank = cause + 0.5 * noise, gap > 1
    mean = 2 * cause + speed**2 - 3 * is_blank
    columns = {"a": cause, "b": bystander, "c": speed, "d": np.where(is_blank, np.nan, noise[::-1])}
    credits = [1.4 * cause, 0.5 * bystander, speed**2, -3 * is_blank]
    a, b, c, d = effects(columns, credits, mean + rng.normal(size=4000), sum(credits))
    assert [e.direction for e in (a, b, c, d)] == ["rises", "unclear", "not monotone", "differs"]
    assert a.size == pytest.approx(2 * np.ptp(a.levels), rel=0.07)
    assert [each.value for each in c.changes] == pytest.approx(
        np.diff(np.square(c.levels)), rel=0.2
    )
    assert (d.levels, d.size) == (("(missing)", "a reading"), pytest.approx(3, rel=0.05))


def test_a_direction_that_another_input_reverses_is_given_for_both_sides():
    rng = np.random.default_rng(0)
    (heat, speed, noise), tool = rng.normal(size=(3, 900)), rng.choice([*"AAB"], 900)
    follower, crossed = speed + 0.5 * noise, np.where(tool == "A", 3, -2) * heat
    columns = {"heat": heat, "tool": tool, "speed": speed, "follower": follower}
    credits = [crossed / 2 + heat, crossed / 2 - heat, speed**2, follower]
    found = effects(columns, credits, sum(credits) + rng.normal(size=900), sum(credits))
    assert [e.direction for e in found] == ["depends", "depends", "not monotone", "rises"]
    slopes = [each.value / np.ptp(found[0].levels) for each in found[0].changes]
    assert found[0].where == ("tool is A", "tool is B")
    assert slopes == pytest.approx([3, -2], rel=0.15)
    assert "if tool is A, but falls by" in found[0].words("y", "", "heat")


def test_intervals_hold_the_truth_for_inputs_that_move_together():
    held = []
    for seed in range(40):
        a, gap, noise = np.random.default_rng(seed).normal(size=(3, 300))
        b = a + 0.25 * gap
        found, _ = effects({"a": a, "b": b}, [2 * a, -b], 2 * a - b + 0.3 * noise, 2 * a - b)
        held.append(found.changes[0].low < 2 * np.ptp(found.levels) < found.changes[0].high)
    assert np.mean(held) >= 0.85


@pytest.mark.parametrize("scale", [1, 10])
def test_near_copies_whose_gap_drives_the_outcome_are_sized_by_that_gap(scale):
    level, drop, noise = np.random.default_rng(0).normal(size=(3, 300))
    columns = {"inlet": 50 + 20 * level + drop / 2, "outlet": scale * (45 + 20 * level - drop / 2)}
    table = pl.DataFrame(columns | {"y": 2 * drop + 0.1 * noise})
    (driver,) = quick(table, target="y", models="linear").drivers
    effect = driver["effect"]
    assert effect["text"].startswith(f"as {driver['source']} - ")
    per_unit = 2 if driver["source"] == "inlet" else -2 / scale
    assert effect["size"] == pytest.approx(per_unit * np.ptp(effect["levels"]), rel=0.1)


def test_a_rare_limit_is_sized_in_points_of_risk():
    rng = np.random.default_rng(0)
    heat, other = rng.uniform(0, 100, 20_000), rng.normal(size=20_000)
    risk = 100 * expit(-3 + other + 3 * (heat > 97))
    failed = 100.0 * (100 * rng.random(20_000) < risk)
    found, _ = effects({"heat": heat, "x": other}, [3.0 * (heat > 97), other], failed, risk, True)
    assert found.levels[1] > 97
    (change,) = found.changes
    assert change.low < 100 * np.mean(expit(other) - expit(other - 3)) < change.high
    assert change.high - change.low < 10


def test_bystanders_of_a_sharp_limit_get_no_points_of_risk():
    rng = np.random.default_rng(0)
    cause, noise, other = rng.normal(size=(3, 3000))
    columns = {"cause": cause, "square": cause**2 + noise / 2, "follower": cause + other}
    credits = [6 * cause, 0.2 * columns["square"], 0.2 * columns["follower"]]
    failed = 100.0 * (rng.random(3000) < expit(6 * cause - 4))
    found, *rest = effects(columns, credits, failed, 100 * expit(sum(credits) - 4), True)
    assert found.size == pytest.approx(100 * np.ptp(expit(6 * np.array(found.levels) - 4)), rel=0.1)
    assert max(abs(each.size) for each in rest) < 5


def test_a_risk_that_needs_two_inputs_has_its_full_size_for_each():
    rng = np.random.default_rng(0)
    heat, damp = rng.normal(size=(2, 4000))
    hot, wet = heat > 0.8, damp > 0.8
    failed, odds = 100.0 * (rng.random(4000) < 0.005 + 0.8 * hot * wet), 6.0 * hot * wet
    credits = [(odds + 1.3 * sign * (1.0 * hot - wet)) / 2 for sign in (1, -1)]
    found = effects({"heat": heat, "damp": damp}, credits, failed, 100 * expit(odds - 5), True)
    assert [each.size for each in found] == pytest.approx([80 * hot.mean()] * 2, rel=0.2)


def test_a_limit_that_one_unit_in_a_hundred_passes_has_its_full_size():
    heat = np.random.default_rng(0).normal(size=1500)
    is_over = heat >= np.sort(heat)[-15]
    odds = 9.0 * is_over
    (found,) = effects({"heat": heat}, [odds], 100.0 * is_over, 100 * expit(odds - 6), True)
    assert found.size > 90


def test_a_tool_that_makes_every_bad_unit_has_a_clear_effect():
    rng = np.random.default_rng(0)
    tool = rng.choice([*"ABC"], 1500)
    failed, odds = 100.0 * ((tool == "C") & (rng.random(1500) < 0.06)), 3.0 * (tool == "C")
    (found,) = effects({"tool": tool}, [odds], failed, 100 * expit(odds - 6), True)
    assert found.direction == "differs"
    assert 2 < found.changes[0].low < 6 < found.changes[0].high < 10


def test_a_risk_that_another_input_reverses_has_its_full_size_on_both_sides():
    rng = np.random.default_rng(0)
    heat, tool = rng.normal(size=4000), rng.choice([*"AB"], 4000)
    odds = np.where(tool == "A", 1.5, -1) * heat
    failed, credits = 100.0 * (rng.random(4000) < expit(odds)), [odds / 2 + heat, odds / 2 - heat]
    found, _ = effects({"heat": heat, "tool": tool}, credits, failed, 100 * expit(odds), True)
    planted = 100 * np.diff(expit(np.outer([1.5, -1], found.levels))).ravel()
    assert [each.value for each in found.changes] == pytest.approx(planted, rel=0.2)


def test_one_unit_past_a_pile_of_equal_readings_gets_no_bin_of_its_own():
    bins = Bins.of(pl.Series(np.r_[np.linspace(800, 930, 1400), np.full(50, 937.7), 943]))
    assert bins.sums().min() >= 15
    assert bins.ranges[-1][0] <= 937.7


def test_intervals_heed_lots():
    lots = np.repeat(np.arange(10), 50)
    means = np.random.default_rng(0).normal(size=10)
    found = mean_difference(means[lots], lots, lots >= 0)
    assert found.high - found.value == pytest.approx(2.262 * means.std(ddof=1) / 10**0.5, rel=0.06)


def test_copies_are_found_through_units_blanks_and_codes():
    rng = np.random.default_rng(0)
    heat, tool = rng.normal(200, 10, 300), rng.integers(0, 3, 300)
    facts = pl.DataFrame(
        {
            "celsius": heat,
            "fahrenheit": pl.Series(np.where(tool, 1.8 * heat + 32, np.nan), nan_to_null=True),
            "inverse": 1 / heat,
            "related": heat + rng.normal(0, 3, 300),
            "tool": np.array(["x", "a", "m"])[tool],
            "tool number": tool * 1.0,
            "shift": rng.choice(["a", "b", "c"], 300),
        }
    )
    copies = find_copies(facts, np.arange(300), facts.columns)
    assert copies == {"celsius": ("fahrenheit", "inverse"), "tool": ("tool number",)}


def test_sensors_that_only_share_a_recipe_are_no_copies():
    rng, along = np.random.default_rng(0), np.tile(np.arange(50.0), 40)
    force, heat = along + np.repeat(rng.normal(0, 0.5, (2, 40)), 50, axis=1)
    sensors = ("force", "heat", "force_lb")
    traces = Traces(sensors, (force, heat, 0.22 * force), along, np.arange(41) * 50, "s")
    assert find_sensor_copies(traces, np.arange(40), sensors) == {"force": ("force_lb",)}


def test_the_terminal_names_copies_together_with_their_joint_size(tmp_path, capsys):
    table = line(400).drop("result").with_columns(psi=(14.5 * pl.col("pressure")).round(0))
    table.write_csv(file := tmp_path / "line.csv")
    command("quality", file, "--target", "yield", "--models", "ridge", "--out", tmp_path / "out")
    first, second = quick(table, target="yield", models="ridge").drivers[:2]
    assert {first["source"], *first["copies"]} == {"pressure", "psi"}
    per_bar = -0.4 / (14.5 if first["source"] == "psi" else 1)
    effect = first["effect"]
    assert effect["size"] == pytest.approx(per_bar * np.ptp(effect["levels"]), rel=0.1)
    assert f"{first['description']}: {effect['text']}" in capsys.readouterr().out
    assert second["effect"]["levels"][0] == "C"
    assert second["effect"]["size"] == pytest.approx(2.4, rel=0.1)


def test_rules_name_no_product_of_columns():
    table = line(600).with_columns(
        result=pl.col("pressure") * pl.col("humidity") > 2150,
    )
    rules = quick(table).summary["tree"]["rules"]
    words = {word for rule in rules for each in rule["conditions"] for word in each.split()}
    assert {"pressure", "humidity"} <= words
    assert not words & {"x", "/", "-"}
