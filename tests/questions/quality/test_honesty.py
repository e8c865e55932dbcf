from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from plants import found, line, quick
from polars.testing import assert_frame_equal

from runout.simulate.bonding import simulate_bonding

SCORES = ["prediction", "probability", "action", "reason_1"]


def dated(table):
    return table.with_columns(
        made=pl.Series([datetime(2026, 1, 1) + timedelta(hours=12 * k) for k in range(len(table))])
    )


def flipped(table, rows):
    other = pl.col("result").replace({"pass": "fail", "fail": "pass"})
    return table.with_columns(result=pl.when(pl.Series(rows)).then(other).otherwise("result"))


def test_a_given_test_part_teaches_nothing():
    line_ = simulate_bonding(160, pending=0)
    is_test = np.arange(160) % 4 == 0
    table = line_.wafers.with_columns(
        part=pl.Series(np.where(is_test, "Test", "train")),
        result=pl.col("outcome").replace({"good": "pass", "destroyed": "fail"}),
    ).drop("outcome")
    wild = line_.traces.with_columns(
        pl.when(pl.col("wafer") == "W00001").then(pl.col("vacuum") * 50).otherwise("vacuum")
    )
    options = {"split": "part", "positive": "fail", "models": "lasso,boosting,ridge"}
    before = quick(table, traces=line_.traces, **options).predictions
    after = quick(flipped(table, is_test), traces=wild, **options).predictions
    # Turned labels leave no signal, and so no action. The predicted class shows the threshold.
    kept = [name for name in SCORES if name != "action"]
    assert_frame_equal(before[1:].select(kept), after[1:].select(kept), check_exact=True)
    assert set(after["action"]) <= {None, "check data"}
    assert before["probability"].is_not_null().to_list() == is_test.tolist()


def test_later_and_not_yet_known_outcomes_change_no_earlier_prediction():
    table = dated(line(400))
    options = {"time": "made", "known_after": "14d", "positive": "fail"}
    before = quick(table, **options).predictions
    third = (before["fold"] == "fold 3").to_numpy()
    start = np.flatnonzero(third)[0]

    def change_from(row, until=None):
        after = quick(flipped(table, np.arange(400) >= row), **options).predictions
        return np.abs(
            (after["probability"] - before["probability"]).to_numpy()[third][:until]
        ).max()

    assert change_from(start + third.sum() - 28) == 0  # 13.5 days before the period's last unit
    assert change_from(start - 27, until=1) == 0
    assert change_from(start - 40, until=1) > 0


def lots_that_only_look_predictive(seed=0):
    rng = np.random.default_rng(seed)
    lot = np.repeat(np.arange(40), 10)
    signature = rng.normal(size=(40, 3))[lot] + rng.normal(0, 0.02, (400, 3))
    result = np.where(
        rng.random(400) < rng.choice([0.03, 0.85], 40, p=[0.7, 0.3])[lot], "fail", "pass"
    )
    return pl.DataFrame(signature, schema=["a", "b", "c"]).with_columns(
        lot=pl.Series([f"L{k}" for k in lot]), result=pl.Series(result)
    )


@pytest.mark.parametrize("role", [{"group": "lot"}, {}])
def test_lots_are_kept_whole_for_the_verdict_even_without_a_role(role):
    result = quick(lots_that_only_look_predictive(), models="extra-trees", **role)
    assert result.verdict == "no signal"
    assert found(result, "random_split_flatters") is not None
    assert result.metrics["auc"]["value"] < 0.8
    assert "lot" not in result.summary["inputs"]["columns"]


def test_a_date_without_a_role_decides_the_verdict():
    table = dated(lots_that_only_look_predictive(1).drop("lot"))
    result = quick(table, models="extra-trees")
    assert result.metrics["auc"]["value"] < 0.8
    assert result.verdict == "no signal"
    assert "forward in time by 'made'" in result.summary["validation"]["description"]


def test_in_time_a_drifting_yield_must_beat_the_recent_mean():
    rng = np.random.default_rng(0)
    drift = np.cumsum(rng.normal(0.1, 0.3, 300))
    table = pl.DataFrame(
        {"wear": drift + rng.normal(0, 3, 300), "yield": drift + rng.normal(0, 0.3, 300)}
    )
    result = quick(dated(table), target="yield", time="made", known_after=0)
    assert result.summary["verdict"]["baseline"] == "recent_mean"
    assert result.baselines["mean"]["mse"] > 10 * result.baselines["recent_mean"]["mse"]
    held = result.predictions["prediction"].is_not_null()
    recent = table["yield"].shift().rolling_mean(10)
    assert result.baselines["recent_mean"]["mse"] == pytest.approx(
        ((table["yield"] - recent) ** 2).filter(held).mean()
    )


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_no_signal(seed):
    table = line(150, seed).with_columns(pl.col("result").shuffle(seed))
    result = quick(table, models="lasso,boosting")
    assert result.verdict == "no signal"
    assert "Do not act" in result.page.action


def test_repeated_units_stay_in_one_fold():
    table = line(80).drop("unit").with_columns(pl.col("result").shuffle(0))
    result = quick(pl.concat([table] * 3), models="extra-trees")
    assert result.verdict == "no signal"
    assert found(result, "duplicate_units") is not None
    assert result.predictions["fold"].to_list() == result.predictions["fold"][:80].to_list() * 3


def test_a_leak_stays_out_unless_trusted_and_is_not_needed_to_score():
    table = line().with_columns(
        rework=pl.when(result="fail").then(pl.lit("R7")), plant=pl.lit("north")
    )
    result = quick(table)
    assert (found(result, "leak"), found(result, "constant")) == ({"rework"}, {"plant"})
    assert result.metrics["auc"]["value"] < 0.99
    assert len(result.model.score(line(10, 1))) == 10
    trusted = quick(table, trust="Rework")
    assert trusted.drivers[0]["source"] == "rework"


def test_traces_cut_short_by_the_verdict_are_read_only_as_far_as_all_go():
    bonding = simulate_bonding(200, pending=0)
    table = bonding.wafers.with_columns(pl.col("outcome").shuffle(1))
    stop = pl.Series("stop", np.random.default_rng(0).uniform(20, 30, 200))
    traces = bonding.traces.join(table.select("wafer", "outcome", stop), on="wafer")
    traces = traces.filter((pl.col("outcome") == "good") | (pl.col("time_s") < pl.col("stop")))
    options = {"traces": traces.drop("outcome", "stop"), "target": "outcome"}
    result = quick(table, **options)
    assert "time_s" in found(result, "leak")
    assert result.verdict == "no signal"
    assert quick(table, trust="duration", **options).metrics["auc"]["value"] > 0.99


def test_absurd_targets_stay_out_of_training_and_metrics_come_both_ways():
    table = line(300)
    table[[17, 201], "yield"] = 9000.0
    result = quick(table, target="yield")
    assert found(result, "absurd_target") == {"yield"}
    assert result.metrics["rmse"]["value"] < 1.05
    assert result.summary["metrics_with_absurd_targets"]["rmse"]["value"] > 500
    assert result.predictions["prediction"].max() < 100
