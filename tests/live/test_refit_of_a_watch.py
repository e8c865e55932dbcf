"""A monitor is refitted with judged alerts, and a running watch takes it up."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from watching import rows, watcher

import runout
from runout.live import FileSource, ModelFile, StreamScorer, act_on_alert, alert_table
from runout.pipeline.refit.record import StudyRecord
from runout.simulate.pumps import simulate_pumps

READINGS = simulate_pumps(20).healthy.drop("run_hours").filter(pl.col("flow_m3h") > 0)
START = READINGS["time"].min().replace(hour=0)
DAY = (pl.col("time") - START).dt.total_minutes() / 1440
P1 = pl.col("pump") == "P1"
# P1 is repaired on day 6, and reads differently from then on. Two bearings run hot.
HOT = ((pl.col("pump") == "P2") & DAY.is_between(7.5, 7.7)) | (P1 & DAY.is_between(19.5, 19.7))
PLANT = READINGS.with_columns(pl.col("bearing_c") + 4 * HOT - 5 * (P1 & (DAY >= 6)))
JUDGED = pl.DataFrame(
    [
        ("P1", START + timedelta(6), START + timedelta(7), "new normal"),
        ("P2", START + timedelta(7.5), START + timedelta(7.7), "true fault"),
        ("P3", None, None, None),
    ],
    ["machine", "start", "end", "judgement"],
    orient="row",
)


@pytest.fixture(scope="module")
def old():
    return runout.anomaly(PLANT.filter(DAY < 5), id="pump", time="time").model


@pytest.fixture(scope="module")
def refitted(old):
    return runout.refit(old, PLANT.filter(DAY < 14), judgements=JUDGED)


def test_false_alarms_return_to_the_asked_rate_and_a_fault_is_still_caught(old, refitted):
    later = PLANT.filter(DAY >= 14)
    is_normal, is_hot = later.select(normal=DAY < 19.5, hot=HOT)
    was, now = (own.score_with_findings(later)[0]["alarm"] for own in (old, refitted.model))
    assert refitted.summary["winner"] == "new"
    assert refitted.summary["figures"]["true_faults_caught"]["new"] == 1
    assert was.filter(is_normal).mean() > 0.3 > 0.025 > now.filter(is_normal).mean()
    assert now.filter(is_hot).mean() > 0.8
    learned = PLANT.filter(DAY < 14, ~HOT, ~(P1 & (DAY < 6)))
    assert refitted.summary["study"]["rows_learned"] == pytest.approx(len(learned), abs=15)


def test_a_monitor_that_is_blind_does_not_win(old):
    noise = pl.col("bearing_c") + 40 * (pl.col("vibration_mm_s") - 2.3).shuffle(0) / 0.1
    summary = runout.refit(old, PLANT.filter(DAY.is_between(8, 14)).with_columns(noise)).summary
    rates = summary["figures"]["false_alarm_rate"]
    assert rates["old"] > 0.5 > 0.05 > rates["new"]
    assert summary["winner"] == "tie" and "misses shifts in 'bearing_c'" in summary["reason"]


def test_a_watch_goes_over_and_back_and_loses_no_reading(old, refitted, tmp_path):
    file, log, state = (tmp_path / name for name in ("model.runout", "log.csv", "state"))
    old.save(file)
    PLANT.clear().write_csv(log)

    def feed(watch, until):
        PLANT.filter(DAY.is_between(14, until)).write_csv(log)
        while not watch.step():
            pass

    def open_alarms():
        return rows(state, "SELECT machine FROM alerts WHERE kind = 'alarm' AND closed_at IS NULL")

    options = {"model": old, "model_file": ModelFile(file, StreamScorer)}
    with watcher(state, FileSource(log), **options) as watch:
        feed(watch, 14.5)
        assert ("P1",) in open_alarms()
        file.write_bytes(b"half a file")
        feed(watch, 14.6)
        assert any("the earlier model goes on" in line for line in watch.told)
        refitted.model.save(file)
        feed(watch, 14.9)
        assert ("P1",) not in open_alarms()
    with watcher(state, FileSource(log), model=old) as watch:
        feed(watch, 15.5)
        assert ("P1",) in open_alarms()
    count = len(PLANT.filter(DAY.is_between(14, 15.5)))
    assert rows(state, "SELECT count(*), count(DISTINCT machine || time) FROM scores") == [
        (count,) * 2
    ]
    unscored = "SELECT count(*) FROM scores WHERE score IS NULL AND time > '2026-03-16T12'"
    assert rows(state, unscored + " AND time < '2026-03-17'") == [(0,)]  # its filters were warm


@pytest.mark.parametrize("has_past", [True, False])
def test_a_life_model_is_taken_up_only_with_the_whole_of_each_life(has_past, tmp_path):
    saved = Path(__file__).parents[1] / "saved/life"
    file, log, state = (tmp_path / name for name in ("model.runout", "log.csv", "state"))
    (old := runout.load(saved)).save(file)
    new = replace(old, fingerprint="new", record=StudyRecord({}, (), ancestors=(old.identity,)))
    readings = pl.read_csv(saved / "readings.csv")
    life = readings.filter(readings[:, 0] == readings[0, 0])
    life[:-10].write_csv(log)
    options = {"model_file": ModelFile(file, StreamScorer), "past": [log] * has_past}
    with watcher(state, FileSource(log), model=old, **options) as watch:
        watch.step()
        new.save(file)
        life.write_csv(log)
        watch.step()
        assert watch.scorer.model.identity == ("new" if has_past else old.identity)
    expected = StreamScorer(old).score(life)["lower"].to_list()
    assert [row[0] for row in rows(state, "SELECT lower FROM scores")] == pytest.approx(expected)


def test_a_new_normal_that_is_later_than_the_refit_outlives_it(old, tmp_path):
    file, log, state = (tmp_path / name for name in ("model.runout", "log.csv", "state"))
    plant = PLANT.with_columns(pl.col("bearing_c") + 5 * ((pl.col("pump") == "P3") & (DAY > 14.2)))
    old.save(file)
    plant.clear().write_csv(log)

    def feed(until):
        plant.filter(DAY.is_between(14, until)).write_csv(log)
        while not watch.step():
            pass

    options = {"model": old, "model_file": ModelFile(file, StreamScorer)}
    with watcher(state, FileSource(log), **options) as watch:
        feed(14.4)
        act_on_alert(state, alert_table(state).filter(machine="P3")["id"][-1], "new normal")
        feed(17)
        judged = [JUDGED, alert_table(state).filter(machine="P3")]
        result = runout.refit(file, plant.filter(DAY < 14), judgements=judged, replace=True)
        feed(19)
        assert watch.scorer.model.identity == result.model.identity
    query = "SELECT avg(alarm), count(score) FROM scores WHERE machine = 'P3' AND time > "
    [(share, scored)] = rows(state, f"{query}'{(START + timedelta(17)).isoformat()}'")
    assert share < 0.04 and scored > 0.9 * len(plant.filter(DAY.is_between(17, 19), pump="P3"))
    assert result.summary["study"]["rows_learned"] > len(plant.filter(DAY < 14)) * 0.8
