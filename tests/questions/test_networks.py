"""The networks in each question: briefly trained, saved, and scored without PyTorch."""

import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import runout
from runout.models import choose_members
from runout.models.networks import CELLS, NetworkOptions
from runout.monitoring.members import choose_detectors
from runout.simulate.bottling import simulate_bottling
from runout.simulate.fleet import simulate_fleet
from runout.simulate.pumps import simulate_stationary
from runout.simulate.wear import WEAR_SENSORS, simulate_wear

pytestmark = [
    pytest.mark.xdist_group("networks"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]


@pytest.fixture(autouse=True, scope="module")
def brief_training():
    whole = NetworkOptions.schedule

    def brief(plan):
        return replace(whole(plan), epochs=2, steps_per_epoch=12, batch=32, rate=0.03)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NetworkOptions, "schedule", brief)
        yield


def reloaded(result, folder):
    result.model.save(folder / "model.runout")
    return runout.load(folder / "model.runout")


def assert_reasons_add_up(table, keys):
    parts = table.drop(*keys, "output").sum_horizontal()
    np.testing.assert_allclose(parts, table["output"], atol=1e-6)


def pressed(count=150, seed=0):
    """Units in two steps. The force late in the second decides, and so does the die."""
    rng = np.random.default_rng(seed)
    unit, time = np.divmod(np.arange(count * 32), 32)
    bump, die = rng.normal(size=count), rng.integers(0, 2, count)
    traces = {
        "unit": unit,
        "t": time,
        "step": np.where(time < 16, "close", "press"),
        "force": rng.normal(0, 0.3, len(unit)) + bump[unit] * (time >= 28),
        "heat": rng.normal(size=len(unit)),
    }
    table = {"unit": np.arange(count), "die": np.array(["A", "B"])[die], "size": bump + die}
    table["part"] = np.repeat(["train", "validation", "test"], [count - 50, 25, 25])
    return pl.DataFrame(table), pl.DataFrame(traces)


@pytest.fixture(scope="module")
def quality():
    table, traces = pressed()
    roles = {"target": "size", "along": "t", "step": "step", "split": "part"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("runout.questions.quality.question.how_early", lambda trial: [])
        return runout.quality(table, traces=traces, models="rnn,lstm", threads=1, **roles)


def test_quality_ranks_networks_and_says_where_in_the_trace(quality):
    board = {row["model"]: row["r2"]["value"] for row in quality.summary["leaderboard"]}
    assert board.keys() == {"blend", "rnn", "lstm"}
    assert board["blend"] > 0.7
    first, second = quality.drivers[:2]
    assert (first["source"], first["stretch"]["step"], second["source"]) == (
        "force",
        "press",
        "die",
    )
    assert first["stretch"]["start"] >= 26


def test_a_saved_model_scores_without_pytorch_and_its_reasons_add_up(quality, tmp_path):
    (table, traces), model = pressed(60, seed=1), reloaded(quality, tmp_path)
    traces = traces.filter((pl.col("unit") > 0) | (pl.col("step") == "close"))
    table.write_csv(tmp_path / "table.csv")
    traces.write_csv(tmp_path / "traces.csv")
    script = (
        "import sys; sys.modules['torch'] = None; import runout; "
        "model = runout.load('model.runout'); "
        "print(model.score('table.csv', traces='traces.csv')['prediction'][3])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    scores, parts = model.score(table, traces=traces), model.explain(table, traces=traces)
    assert float(printed) == pytest.approx(scores["prediction"][3])
    assert_reasons_add_up(parts, ["unit"])
    np.testing.assert_allclose(parts["output"], scores["prediction"], atol=1e-5)


def test_life_learns_wear_from_each_rows_past_alone(tmp_path):
    readings = simulate_wear(10, 0, seed=1).readings.filter(pl.col("day") % 3 == 0).drop("status")
    roles = {"id": "pump", "time": "day", "settings": "speed_rpm", "all_failed": True}
    result = runout.life(readings, models="lstm", cap=90, threads=1, **roles)
    assert result.metrics["rmse"]["value"] < 15
    model, early = reloaded(result, tmp_path), pl.col("day") < 150
    whole, part = (model.score(rows, all_rows=True) for rows in (readings, readings.filter(early)))
    np.testing.assert_allclose(whole.filter(early)["prediction"], part["prediction"], atol=1e-6)
    source, time = model.score(readings)["reason_1"][0].split(", ")
    assert source in WEAR_SENSORS
    assert time.startswith("0 to ")
    assert " days ago " in time
    parts = model.explain(readings.filter(early))
    scores = model.score(readings.filter(early))
    np.testing.assert_allclose(parts["output"].clip(0, 90), scores["prediction"], atol=1e-6)


def test_failure_ranks_networks_that_never_look_ahead(tmp_path):
    plant = simulate_fleet(machines=10, days=150, every=12, seed=1)
    logs = {"failures": plant.failures, "maintenance": plant.maintenance, "events": plant.errors}
    time = plant.readings.select(pl.col(pl.Datetime)).to_series()
    cut = time.min() + timedelta(days=110)
    result = runout.failure(
        plant.readings, horizon="48h", models="rnn,lstm", test_from=str(cut), threads=1, **logs
    )
    board = {row["model"]: row["gain"]["value"] for row in result.summary["leaderboard"]}
    assert len(set(board.values())) == 3
    model, early = reloaded(result, tmp_path), pl.col(time.name) < cut
    whole, part = (
        model.score(rows, all_rows=True, **logs)
        for rows in (plant.readings, plant.readings.filter(early))
    )
    assert part["probability"].n_unique() > 1000
    np.testing.assert_allclose(whole.filter(early)["probability"], part["probability"], atol=1e-6)


def test_an_autoencoder_blames_the_sensor_that_shifts_and_then_forgets(tmp_path):
    stream = simulate_stationary(900, sensors=4, memory=0.5)
    result = runout.anomaly(stream[:600], time="t", models="lstm", threads=1)
    is_off = pl.col("t").is_between(700, 749)
    scores = reloaded(result, tmp_path).score(stream[600:].with_columns(pl.col("s2") + 4 * is_off))
    during = scores.filter(pl.col("t").is_between(710, 749))
    assert during["alarm"].min() == 1
    assert during["reason_1"].str.starts_with("s2").all()
    assert scores.filter(~pl.col("t").is_between(700, 770))["alarm"].mean() < 0.05


def test_an_autoencoder_finds_where_a_trace_is_odd():
    traces = pressed(70)[1].drop("step")
    is_dented = (pl.col("unit") == 69) & pl.col("t").is_between(8, 11)
    traces = traces.with_columns(pl.col("force") + 5 * is_dented)
    normal = traces.filter(pl.col("unit") < 60)
    model = runout.anomaly(traces=normal, id="unit", along="t", models="rnn", threads=1).model
    scores = model.score(traces=traces.filter(pl.col("unit") >= 60))
    assert scores["alarm"].to_list() == [0] * 9 + [1]
    assert scores["reason_1"][-1].startswith("force, t 7.8 to 12")


def test_networks_are_only_used_by_name_and_need_sequences_and_pytorch(monkeypatch):
    assert not set(CELLS) & {
        *choose_members(["all"], 9, True, True, 2),
        *choose_detectors("stream", ["all"]),
    }
    with pytest.raises(runout.InputError, match="Give --traces"):
        choose_members(["gru"], 9, False, False, 2)
    with pytest.raises(runout.InputError, match="for this shape of data"):
        choose_detectors("rows", ["lstm"])
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(runout.InputError, match="--models lstm needs the extra 'deep'"):
        choose_members(["lstm"], 9, False, True, 2)


def test_the_bottling_line_remembers_foam_until_a_purge():
    line = simulate_bottling(600)
    fill, purges = line.bottles["fill_ml"].to_numpy(), line.readings[:, :, 2]
    assert fill[purges[:, -3:].any(axis=1)].mean() > fill[~purges.any(axis=1)].mean() + 4
    assert line.traces.height == 600 * 100
