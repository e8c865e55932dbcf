"""Which inputs are flagged, and that sound ones are not."""

import numpy as np
import polars as pl
import pytest
from honesty_status import GAPS, coupled_units

import runout
from runout.schema.drift.reference import DriftReference
from runout.schema.drift.sample import InputSample
from runout.schema.status import Evidence, InputChecks


def statuses(checks, sample):
    found = np.full(len(sample), "ok", object)
    for each in checks.faults(Evidence(sample)):
        found[each.rows] = each.status
    return found


def wide(rng, rows):
    """Heavy tails, and a blank in one cell of 3,000."""
    values = np.where(rng.random((590, rows)) < 1 / 3000, np.nan, rng.lognormal(size=(590, rows)))
    return InputSample({f"s{k}": column for k, column in enumerate(values)})


def test_many_inputs_with_long_tails_and_rare_blanks_flag_few_sound_rows():
    rng = np.random.default_rng(0)
    training, new = wide(rng, 1000), wide(rng, 3000)
    checks = InputChecks.learn(training, {f"s{k}": 1 / (k + 5) for k in range(590)})
    assert np.mean(statuses(checks, new) != "ok") < 0.01
    old = InputChecks.of_reference(DriftReference.learn(training), None)
    assert np.mean(statuses(old, new) != "ok") < 0.01


def test_only_inputs_that_matter_and_blanks_that_are_unusual_are_flagged():
    rng, nan = np.random.default_rng(0), np.nan
    columns = {name: rng.normal(5, 0.3, 500) for name in ("main", "gappy", "idle")}
    columns["gappy"][::10] = nan
    columns["tool"] = pl.Series(["a", "b"] * 250)
    shares = {"main": 0.5, "gappy": 0.3, "idle": 0.01, "tool": 0.19}
    checks = InputChecks.learn(InputSample(columns), shares)
    rows = np.array([[nan, 5, 5], [5, nan, 5], [5, 5, nan], [5, 5, 7], [5, 0, 5], [5, 5, 5]])
    rows += np.arange(6)[:, None] / 100  # or they are stuck
    new = dict(zip(shares, [*rows.T, pl.Series([*"aaaaac"])], strict=True))
    *first, far, label = statuses(checks, InputSample(new))
    assert first == ["main is blank", "ok", "ok", "ok"]
    assert far.startswith("gappy is far below")
    assert label.startswith("tool has a value")


def test_a_wild_value_is_flagged_in_any_input_that_the_model_uses():
    rng, shares = np.random.default_rng(0), {"main": 0.99, "weak": 0.01, "unused": 0.0}
    checks = InputChecks.learn(InputSample({n: rng.normal(5, 0.3, 500) for n in shares}), shares)
    rows = np.array([[5.0, 5000, 5], [5.1, -9999, 5], [5.2, 5, 5000]])
    high, low, unused = statuses(checks, InputSample(dict(zip(shares, rows.T, strict=True))))
    assert high.startswith("weak is far above")
    assert low.startswith("weak is far below")
    assert unused == "ok"


def test_weak_inputs_with_very_long_tails_are_seldom_wild():
    rng, shares = np.random.default_rng(0), {f"s{k}": 1 / (k + 1) for k in range(590)}
    training, new = (InputSample({n: rng.standard_t(2, 1000) for n in shares}) for _ in range(2))
    assert np.mean(statuses(InputChecks.learn(training, shares), new) != "ok") < 0.01


def test_a_few_inputs_with_very_long_tails_flag_few_sound_rows():
    rng, shares, flagged = np.random.default_rng(0), {f"s{k}": 1 / (k + 1) for k in range(10)}, []
    for _ in range(10):
        old, new = (InputSample({n: rng.standard_cauchy(300) for n in shares}) for _ in range(2))
        flagged.append(statuses(InputChecks.learn(old, shares), new) != "ok")
    assert np.mean(flagged) < 0.01


def test_a_main_input_is_flagged_though_training_had_a_few_blanks():
    values = np.where(np.arange(500) % 100, np.random.default_rng(0).normal(size=500), np.nan)
    sample = InputSample({"x": values})
    assert set(statuses(InputChecks.learn(sample, {"x": 1}), sample)[::100]) == {"x is blank"}


@pytest.mark.parametrize(
    ("decimals", "fault", "words", "passed"),
    [
        (6, lambda x: np.full(len(x), x[0]), "stuck", 1),
        (1, lambda x: np.full(len(x), x[0]), "stuck", 3),
        (6, lambda x: 0 * x, "dead or scaled down", 0),
        (6, lambda x: x / 1000, "dead or scaled down", 1),
        (6, lambda x: x / 10, "dead or scaled down", 5),
    ],
)
def test_a_run_of_units_is_flagged_once_chance_cannot_explain_it(decimals, fault, words, passed):
    old, sound, faulty = np.random.default_rng(0).normal(size=(3, 1000)).round(decimals)
    old[300:400] = old[300]  # it was once stuck in training
    checks = InputChecks.learn(InputSample({"x": old}), {"x": 1})
    values = np.r_[sound, 3, fault(faulty[:50])]
    found = statuses(checks, InputSample({"x": values}))
    assert np.mean(found[:1000] != "ok") < 0.01
    assert set(found[1001 + passed :]) == {f"x is {words}"}
    assert list(statuses(checks, InputSample({"x": values[:1004]}))) == list(found[:1004])
    mixed = np.random.default_rng(0).permutation(len(values))
    assert list(statuses(checks, InputSample({"x": values[mixed]}, mixed))) == list(found[mixed])


def test_values_of_lots_settings_and_slow_drifts_are_not_stuck():
    def sample(rng, order):
        drift = np.convolve(rng.normal(size=1099), 0.97 ** np.arange(100), "valid").round(1)
        lots, settings = rng.normal(size=40).repeat(25), rng.choice([1.0, 2, 3], 40).repeat(25)
        return InputSample({"lot": lots[order], "setting": settings[order], "drift": drift})

    rng = np.random.default_rng(0)
    old, new = sample(rng, rng.permutation(1000)), sample(rng, slice(None))
    checks = InputChecks.learn(old, dict.fromkeys(old.columns, 1))
    assert np.mean(statuses(checks, new) != "ok") < 0.01


def test_the_units_of_one_request_are_not_the_past_of_another():
    checks = InputChecks.learn(InputSample({"x": np.arange(100.0)}), {"x": 1})
    (stuck,) = checks.faults(Evidence(InputSample({"x": np.ones(4)}), parts=np.array([0, 1, 1, 2])))
    assert list(stuck.rows) == [2]


def test_a_trace_that_is_mostly_codes_gaps_or_flat_is_flagged():
    values = np.random.default_rng(0).normal(5, 0.3, (200, 20))
    values[:10, 3], values[10:20, 5:] = np.nan, -9999  # a gap passes, and codes never do

    def traces():
        columns = {"run": np.arange(200).repeat(20), "t": np.tile(range(20), 200)}
        return pl.DataFrame(columns | {"x": values.ravel()}).fill_nan(None)

    result = runout.curves(traces(), id="run", along="t")
    expected = ["ok"] * 10 + ["x is an error code"] * 10 + ["ok"] * 180
    assert result.tables["summaries"]["status"].to_list() == expected
    values[20, 5:], expected[20] = values[20, 4], "x is stuck"
    assert result.model.score_with_findings(traces())[0]["status"].to_list() == expected

    values[10:20] = values[30:40, ::-1]
    model = runout.curves(traces(), id="run", along="t").model
    values[0, 5:] = np.nan
    assert model.score_with_findings(traces())[0][0, "status"] == "x is blank"


def test_a_setting_of_a_machine_is_not_stuck_however_long_the_machine_lives():
    machines = np.repeat(np.arange(6), [20, 20, 20, 20, 20, 50])
    checks = InputChecks.learn(InputSample({"load": machines + 1.0}, machines=machines))
    old = InputSample({"load": np.full(500, 6.0)}, machines=np.zeros(500, int))
    assert set(statuses(checks, old)) == {"ok"}


@pytest.mark.parametrize(("held", "is_stuck"), [(1, True), (24, False)])
def test_a_reading_is_stuck_only_if_it_repeats_far_longer_than_was_usual(held, is_stuck):
    values, machines = np.random.default_rng(0).normal(size=2400), np.arange(2400) // 240
    values = values[::held].repeat(held)
    values[220:240] = values[220]  # today's fault is in the training data too
    sample = InputSample({"flow": values}, machines=machines)
    found = statuses(InputChecks.learn(sample), sample)
    assert (found[239] == "flow is stuck") == is_stuck
    assert set(found[240:]) == {"ok"}


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ([1, 2, 2, 2, 2, 3, 3, 3, 3, 2], [1, 1, 1, 1, 2, 2, 2, 2, 2, 3], "at most 2 90%"),
        (np.arange(10) / 1000 + 1000, np.arange(10) / 1000 + 1000.005, "1,000.01"),
    ],
)
def test_the_two_sides_of_a_drift_message_differ(before, after, words):
    training, new = (InputSample({"x": np.tile(each, 100) * 1.0}) for each in (before, after))
    assert words in DriftReference.learn(training).findings(new)[-1].message


def test_a_sorted_file_has_no_runs_but_keeps_its_faults():
    old, new = np.random.default_rng(0).normal(size=(2, 2, 1000)).round(1)
    checks = InputChecks.learn(InputSample(dict(zip("xy", old, strict=True))), {"x": 1, "y": 1})
    for x in (np.sort(new[0]), -np.sort(new[0])):
        assert np.mean(statuses(checks, InputSample({"x": x, "y": new[1]})) != "ok") < 0.01
    stuck = statuses(checks, InputSample({"x": np.sort(new[0]), "y": np.ones(1000)}))
    assert set(stuck[5:]) == {"y is stuck"}


def test_a_grid_of_made_up_rows_is_not_stuck():
    old = np.random.default_rng(0).normal(size=(3, 500))
    checks = InputChecks.learn(InputSample(dict(zip("xyz", old, strict=True))), {"x": 1, "y": 1})
    x, y = (each.ravel() for each in np.meshgrid([-1.0, 0, 1], [-1.0, 0, 1, 2]))
    assert set(statuses(checks, InputSample({"x": x, "y": y, "z": 0 * x}))) == {"ok"}
    frozen = InputSample({"x": np.ones(12), "y": np.linspace(1, 2, 12), "z": np.ones(12)})
    assert statuses(checks, frozen)[-1] == "x is stuck"


def learned_and_later(table, count=400):
    return InputChecks.learn(InputSample.of_table(table[:count])), table[count:]


def apart(checks, table):
    return np.array(["out of step" in s for s in statuses(checks, InputSample.of_table(table))])


@pytest.mark.parametrize("gap", GAPS)
def test_inputs_that_part_are_flagged_and_sound_ones_are_not(gap):
    sound, parted = [], []
    for seed in range(5):
        units = coupled_units(np.random.default_rng(seed), gap, 1400).drop("size")
        checks, later = learned_and_later(units)
        sound += [apart(checks, later)]
        parted += [apart(checks, later.with_columns(pl.col("right").shuffle(seed)))]
    assert np.mean(sound) < 0.002  # long tails may take about 0.001
    assert np.mean(parted) > 0.4


def test_a_sum_is_checked_even_after_a_fault_in_training():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    total = np.r_[2.5 - a[0] - b[0] + 4, (a + b + 0.05 * noise)[1:]]
    checks = InputChecks.learn(InputSample({"total": total, "a": a, "b": b}))
    rows = [[2, 1, 1], [0, 1.1, 1.1], [0.1, np.nan, 1.2], [0.2, 1.3, 900]]
    new = InputSample(dict(zip(checks.names, np.array(rows).T, strict=True)))
    sound, parted, blank, wild = statuses(checks, new)
    assert (sound, blank) == ("ok", "a is blank")
    assert parted in ("total is out of step with a and b", "total is out of step with b and a")
    assert wild.startswith("b is far above") and "step" not in wild


def test_a_sum_that_holds_just_past_the_range_of_training_is_in_step():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 80))
    sample = InputSample({"total": a + b, "a": a, "b": b})
    couplings = (checks := InputChecks.learn(sample)).couplings
    rows = np.array([[0.6, -1.1, 1.7], [0, 0, 1.7]])
    assert couplings.broken(rows, checks.bounds).any(axis=1).tolist() == [False, True]


def test_inputs_may_part_if_they_hardly_matter_or_are_expected_to():
    units = coupled_units(np.random.default_rng(0), "normal", 400)
    sample = InputSample.of_table(units)
    new = InputSample.of_table(units[:1].with_columns(left=195.0, right=205.0))
    assert not InputChecks.learn(sample, {"speed": 1, "left": 0.01, "right": 0.01}).faults(
        Evidence(new)
    )
    checks = InputChecks.learn(sample, {"left": 1, "right": 0.01})
    assert statuses(checks, new) == ["left is out of step with right"]
    assert not checks.faults(Evidence(new, expected={"left": (0, 300)}))


def test_inputs_that_lined_up_over_a_few_lots_or_by_counting_may_part():
    rng = np.random.default_rng(0)
    lots = rng.normal(size=(30, 20)).repeat(60, axis=0) + rng.normal(0, 0.1, (1800, 20))
    assert not apart(*learned_and_later(pl.DataFrame(lots), 360)).any()
    hours = np.tile(np.arange(200.0), 6)
    counters = pl.DataFrame({"hours": hours, "energy": hours * np.repeat([1, 0.6], 600)})
    assert not apart(*learned_and_later(counters, 600)).any()
