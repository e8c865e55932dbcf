"""However a stream is cut into batches, its scores are those of scoring the whole file."""

from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from locations import SAVED
from polars.testing import assert_frame_equal
from watching import watcher

import runout
from runout.live import FileSource, StreamScorer, WatchState
from runout.models.networks import NetworkOptions
from runout.simulate.fleet import simulate_fleet
from runout.simulate.pumps import simulate_pumps, simulate_stationary
from runout.simulate.wear import simulate_wear

pytestmark = [
    pytest.mark.xdist_group("watch"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]
REASONS = pl.col("^reason_.$")


def streamed(model, readings, folder, batches=8, **inputs):
    """In batches of random sizes, some of one row, with a restart from the file after each."""
    cuts = np.random.default_rng(len(readings)).integers(1, len(readings) - 1, batches)
    cuts = np.unique([0, 1, *cuts, *(cuts[:2] + 1), len(readings)])
    scorer, parts = StreamScorer(model, **inputs), []
    with closing(WatchState(folder / "state.sqlite")) as state:
        state.database.execute("PRAGMA synchronous = OFF")
        for start, stop in pairwise(cuts):
            counts = {name: machine.count for name, machine in scorer.machines.items()}
            parts.append(scorer.score(readings[start:stop]))
            for name, machine in scorer.machines.items():
                state.save_machine(name, machine, has_moved=machine.count != counts.get(name))
            scorer.machines = state.machines()
    return pl.concat([part for part in parts if len(part)], how="vertical_relaxed"), scorer


def assert_alike(live, batch):
    shared = [name for name in batch.columns if name in live.columns and name != "time"]
    assert len(shared) >= len(batch.columns) - 3
    is_alarm = live["alarm"] == 1
    if "age" in live.columns:  # of a life, only the start of an alarm need have reasons
        is_alarm &= live["reason_1"].is_not_null()
    alarm = pl.lit(is_alarm)
    live, batch = (
        t.select(shared).with_columns(pl.when(alarm).then(REASONS)) for t in (live, batch)
    )
    assert_frame_equal(live, batch, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-9)


def in_service(batch):
    """Without the rows after a failure, which a file keeps and a stream does not."""
    assert set(batch.filter(pl.col("age").is_null())["action"]) == {"failed"}
    return batch.drop_nulls("age")


def holed(table, columns, share=0.05):
    rng = np.random.default_rng(0)
    gone = {name: pl.Series(rng.random(len(table)) < share) for name in columns}
    return table.with_columns(pl.when(~mask).then(name).alias(name) for name, mask in gone.items())


def longest_tail(scorer):
    return max(len(machine.tail.numbers) for machine in scorer.machines.values())


def test_anomalies_with_modes_gaps_stuck_sensors_and_a_new_machine(tmp_path):
    pumps = simulate_pumps(healthy_days=6, later_days=5)
    model = runout.anomaly(pumps.healthy, id="pump", time="time", persistence=3).model
    later = pumps.later.with_columns(pl.col("pump").replace("P2", "P9"))
    later = holed(later, ["flow_m3h", "bearing_c"]).filter(pl.int_range(pl.len()) // 90 != 9)
    later[np.arange(1200, 1330), "current_a"] = None
    live, scorer = streamed(model, later, tmp_path, batches=30)
    assert {"stuck", "missing", "abnormal"} <= set(live["alarm_kind"])
    assert live["mode"].n_unique() > 1
    assert_alike(live, model.score(later))
    assert longest_tail(scorer) < 15


def test_anomalies_with_drift_given_modes_and_campaigns_that_return(tmp_path):
    row = pl.int_range(pl.len())
    table = simulate_stationary(2400, sensors=3).with_columns(
        creep=np.random.default_rng(0).normal(size=2400).cumsum(),
        recipe=pl.format("R{}", row // 70 % 2 + (row > 2380) * 5),
        batch=pl.format("B{}", pl.when(row < 1500).then(row // 500).otherwise(3 + row // 45 % 3)),
    )
    model = runout.anomaly(table[:1500], time="t", mode="recipe", group="batch").model
    assert any(len(each.preprocessor.drift.sensors) for each in model.state.monitor.ensembles)
    later = holed(table[1500:], ["creep"], 0.2)
    live, _ = streamed(model, later, tmp_path, batches=30)
    assert live["score"].count() > 100
    assert_alike(live, model.score(later))


@pytest.mark.parametrize("options", [{"stream": True}, {"id": "serial", "models": "robust"}])
def test_anomalies_without_a_time(options, tmp_path):
    table = simulate_stationary(700, sensors=3, memory=0.2).drop("t")
    table = table.with_columns(serial=pl.format("S{}", pl.int_range(pl.len())))
    model = runout.anomaly(table[:500], **options).model
    later = table[500:].with_columns(pl.nth(0) + 9 * (pl.int_range(pl.len()) > 190))
    live, _ = streamed(model, later, tmp_path)
    assert live["alarm"].sum() > 5
    assert_alike(live, model.score(later))
    assert "stream" in options or live["unit"].equals(later["serial"])


def test_failures_with_logs_attributes_downtime_and_text_that_holds(tmp_path):
    fleet = simulate_fleet(machines=6, days=200, every=12, seed=3)
    duty = np.random.default_rng(0).choice(["light", "heavy"], len(fleet.readings))
    readings = holed(fleet.readings.with_columns(duty=duty), ["duty"], 0.99)
    readings = holed(readings, ["vibration"]).sort("time", maintain_order=True)
    logs = {
        "failures": fleet.failures,
        "maintenance": fleet.maintenance,
        "events": [fleet.errors, fleet.shifts],
        "attributes": [fleet.machines, fleet.operators],
    }
    options = {"horizon": "2d", "known_after": "1h", "models": "linear", "threads": 1}
    model = runout.failure(readings, **logs, **options).model
    readings.head().write_csv(tmp_path / "live.csv")
    with (
        pytest.raises(runout.InputError, match="no signal"),
        watcher(tmp_path / "state", FileSource(tmp_path / "live.csv"), model=model, logs=logs),
    ):
        pass
    model = replace(model, gives_advice=True)  # so few machines show no signal
    live, scorer = streamed(model, readings, tmp_path, batches=14, **logs)
    assert {"down", "visit"} <= set(live["action"])
    batch = model.score(readings, all_rows=True, **logs)
    assert_alike(live, batch)
    assert live["time"].equals(batch["time"])
    assert longest_tail(scorer) < 100  # of about 400


@pytest.fixture(scope="module")
def worn():
    """Two lives of each of three pumps, on one calendar, with two days down between."""
    lives = simulate_wear(6, 0, seed=1).readings
    pump = pl.col("pump").rank("dense") % 3
    down = lives.filter(pl.col("status") == "failed")
    table = pl.concat([lives, down, down]).sort("pump", maintain_order=True)
    table = table.with_columns(pl.format("P{}", pump).alias("pump"))
    day = datetime(2024, 1, 1) + pl.int_range(pl.len()).over("pump") * timedelta(days=1)
    table = holed(table.with_columns(day=day), ["vibration_mm_s"]).sort("day", maintain_order=True)
    options = {"id": "pump", "time": "day", "settings": "speed_rpm", "models": "similarity"}
    return table, runout.life(table, failed="status", cap="90d", threads=1, **options).model


def test_lives_cut_by_a_status(worn, tmp_path):
    table, model = worn
    live, scorer = streamed(model, table, tmp_path, batches=12)
    assert (live["action"] == "failed").sum() == 6
    assert_alike(live, in_service(model.score(table, all_rows=True)))
    assert longest_tail(scorer) <= 2


def test_lives_cut_by_a_log_and_by_one_that_is_written_late(worn, tmp_path):
    table, model = worn
    table = table.filter(pl.col("pump") == "P0").drop("status").head(120)
    log = table[[30, 70], ["pump", "day"]]
    batch = model.score(table, all_rows=True, maintenance=log)
    assert_alike(streamed(model, table, tmp_path, maintenance=log)[0], batch)

    log[:1].write_csv(tmp_path / "repairs.csv")
    scorer = StreamScorer(model, maintenance=tmp_path / "repairs.csv")
    scorer.score(table[:80])
    log.write_csv(tmp_path / "repairs.csv")
    assert scorer.score(table[80:])["age"].equals(batch["age"][80:])


def test_a_counter_that_starts_again_is_a_new_life(tmp_path):
    model = runout.load(SAVED / "life")
    table = simulate_wear(2, 0, seed=2).readings.drop("status").with_columns(pump=pl.lit("P"))
    live, _ = streamed(model, table, tmp_path, batches=4)
    batch = model.score(table, all_rows=True)
    assert_alike(
        live.select(pl.exclude("action", "replace_in")), batch.drop("action", "replace_in")
    )


@pytest.mark.parametrize(
    "options",
    [
        {"law": "paris"},
        {"law": "1 / (1 - t / life / 2)", "prior": "life=130:30"},
        {"law": "linear", "temperature": "celsius"},
    ],
)
def test_an_indicator_on_its_way_to_a_threshold(options, tmp_path):
    cycles = np.arange(0, 125, 5)
    length = 1 / (1 - cycles / 200) + np.random.default_rng(0).normal(0, 0.004, len(cycles))
    table = pl.DataFrame({"cycles": cycles, "crack": length, "celsius": 40 + cycles % 3})
    table = holed(table, ["crack"], 0.1)
    model = runout.life(table[:15], time="cycles", indicator="crack", fails_at=2, **options).model
    live, _ = streamed(model, table, tmp_path, batches=3)
    assert live["action"][-1] == "failed"
    assert len(live) < len(table)
    assert_alike(live, in_service(model.score(table, all_rows=True)))


def test_networks_find_their_sequences(tmp_path, monkeypatch):
    whole = NetworkOptions.schedule
    monkeypatch.setattr(
        NetworkOptions, "schedule", lambda p: replace(whole(p), epochs=1, steps_per_epoch=1)
    )
    stream = holed(simulate_stationary(500, sensors=2), ["s1"])
    model = runout.anomaly(stream[:300], time="t", models="rnn", threads=1).model
    assert_alike(streamed(model, stream[300:], tmp_path / "stream")[0], model.score(stream[300:]))
    lives = simulate_wear(3, 0, seed=1).readings.drop("status").gather_every(6)
    roles = {"id": "pump", "time": "day", "all_failed": True, "generate": "never"}
    model = runout.life(lives, models="rnn", threads=1, **roles).model
    live, _ = streamed(model, lives, tmp_path / "lives", batches=3)
    assert_alike(live, model.score(lives, all_rows=True))


@pytest.mark.parametrize(
    ("question", "words"), [("quality", "runout serve"), ("lifetimes", "lifetimes alone")]
)
def test_other_models_are_refused_with_what_to_use(question, words):
    with pytest.raises(runout.InputError, match=words):
        StreamScorer(runout.load(SAVED / question))
