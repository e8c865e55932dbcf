"""Which inputs are flagged, and that sound ones are not."""

import numpy as np
import polars as pl
import pytest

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
    new = dict(zip(shares, [*rows.T, pl.Series([*"aaaaac"])], strict=True))
    *first, far, label = statuses(checks, InputSample(new))
    assert first == ["main is blank", "ok", "ok", "ok"]
    assert far.startswith("gappy is far below")
    assert label.startswith("tool has a value")


def test_a_wild_value_is_flagged_in_any_input_that_the_model_uses():
    rng, shares = np.random.default_rng(0), {"main": 0.99, "weak": 0.01, "unused": 0.0}
    checks = InputChecks.learn(InputSample({n: rng.normal(5, 0.3, 500) for n in shares}), shares)
    rows = np.array([[5.0, 5000, 5], [5, -9999, 5], [5, 5, 5000]])
    high, low, unused = statuses(checks, InputSample(dict(zip(shares, rows.T, strict=True))))
    assert high.startswith("weak is far above")
    assert low.startswith("weak is far below")
    assert unused == "ok"


def test_weak_inputs_with_very_long_tails_are_seldom_wild():
    rng, shares = np.random.default_rng(0), {f"s{k}": 1 / (k + 1) for k in range(590)}
    training, new = (InputSample({n: rng.standard_t(2, 1000) for n in shares}) for _ in range(2))
    assert np.mean(statuses(InputChecks.learn(training, shares), new) != "ok") < 0.01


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
