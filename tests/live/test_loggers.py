"""Loggers that start new files, cut or lock theirs, or write a row per tag."""

import os
import random
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from watching import batch_scores, model, readings, rows, scores, watcher

import runout
from runout import InputError
from runout.data.roles import ReadOptions, Roles
from runout.live import FileSource, _tags, fleet_overview
from runout.schema.fleet import read_fleet

pytestmark = pytest.mark.xdist_group("watch")
HEADER, *LINES = readings()[:90].write_csv().splitlines(keepends=True)


def write(path, *text):
    with path.open("a") as stream:
        stream.writelines(text)
    os.utime(path, (0, 0))  # so that no more is waited for


def watch(state, *source, once=True, **options):
    with watcher(state, FileSource(*source), **options) as own:
        while not own.step(is_final=once):
            pass
        return dict(+own.counts)


def long_form(table):
    rows = table.with_row_index().unpivot(index=["index", "pump", "time"], variable_name="tag")
    return rows.sort("index", maintain_order=True).drop("index")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.sqlite"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def test_a_file_that_is_cut_keeps_its_header_unless_it_gets_another(state, log):
    write(log, HEADER, *LINES[:30])
    watch(state, log)
    log.write_text(LINES[29][-9:] + "".join(LINES[30:60]))
    assert watch(state, log) == {"accepted": 60, "malformed": 1}
    turned = readings()[60:90].select(readings().columns[::-1])
    log.write_text(turned[:10].write_csv())
    watch(state, log)
    log.write_text(turned[10:].write_csv(include_header=False))
    watch(state, log)
    assert scores(state) == batch_scores()[:90]
    log.write_text(HEADER.replace("flow_m3h", "speed") + "".join(LINES))
    with pytest.raises(InputError, match="lacks 'flow_m3h'"):
        watch(state, log)


def test_a_file_that_is_gone_or_locked_is_reported_once_and_waited_for(state, log, monkeypatch):
    def locked(path, *_):
        raise PermissionError(13, "Permission denied", str(path))

    def trouble():
        assert all(own.step() for _ in range(3))
        return fleet_overview(state)["trouble"]

    write(log, HEADER, *LINES[:30])
    with watcher(state, FileSource(log)) as own:
        assert trouble() is None
        log.unlink()
        assert "has disappeared" in trouble()
        write(log, HEADER, *LINES[30:])
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", locked)
            assert "may have locked it" in trouble()
        assert trouble() is None
        assert sum("Trying on" in text or "disappeared" in text for text in own.told) == 2
    assert scores(state) == batch_scores()[:90]


@pytest.mark.parametrize("pattern", ["", "pumps_*.csv"])
def test_a_new_file_each_day_is_followed_across_restarts(state, tmp_path, pattern):
    days = [tmp_path / f"pumps_2026-03-{day:02}.csv" for day in (8, 9, 10, 11)]
    write(days[0], HEADER, *LINES[:20], LINES[20][:9])
    write(tmp_path / "notes 2026-03-01.txt", "Calibrated, by Kim\nNext, in May\n")
    assert watch(state, tmp_path / pattern, once=False) == {"accepted": 20}
    write(days[2], HEADER, *LINES[60:70])
    write(days[1], *LINES[30:60])
    write(days[0], LINES[20][9:], *LINES[21:29], LINES[29].rstrip())
    assert watch(state, tmp_path / pattern, once=False) == {"accepted": 70}
    days[0].unlink()
    write(days[2], *LINES[70:80])
    days[2].rename(tmp_path / "pumps_2026-03-10_closed.csv")
    write(days[3], HEADER, *LINES[80:])
    assert watch(state, tmp_path / pattern, once=False) == {"accepted": 90}
    assert scores(state) == batch_scores()[:90]


def test_rows_of_tags_score_as_in_a_batch_wherever_the_watch_stops(state, log):
    table = long_form(readings()).sample(fraction=0.97, seed=0).sort("time", maintain_order=True)
    learned = runout.anomaly(table[:750], id="pump", time="time").model
    text = table[750:1200].write_csv()
    cuts = sorted(random.Random(0).sample(range(len(text)), 4))
    for start, stop in pairwise([0, *cuts, len(text)]):
        write(log, text[start:stop])
        watch(state, log, once=stop == len(text), model=learned)
    batch = learned.score_with_findings(log)[0]
    time = pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S")
    assert scores(state) == sorted(batch.select(time, "pump", pl.col("score").round(8)).rows())


@pytest.mark.parametrize("form", ["named", "german", "json", "listed"])
def test_tags_name_their_machine_or_a_table_does(state, log, form):
    table, tags = long_form(readings()[:30]), None
    table = table.with_columns(name=pl.format("Plant/{}.{}", "pump", "tag"))
    if form == "listed":
        table = table.with_columns(name=pl.format("TI-{}", pl.col("name").rank("dense")))
        tags = table.select(Tag="name", Machine="pump", Sensor="tag").unique()
    table = table.select(Timestamp="time", TagName="name", Value="value")
    table = pl.concat([table, table[:1].with_columns(TagName=pl.lit("door"))])
    german = {"separator": ";", "decimal_comma": True} if form == "german" else {}
    write(log, table.write_ndjson() if form == "json" else table.write_csv(**german))
    assert watch(state, log, tags) == {"accepted": 30}
    assert scores(state) == batch_scores()[:30]


def test_a_sensor_that_stops_delays_its_machine_only_for_a_while(state, log, monkeypatch):
    table = long_form(readings()[:9]).filter(
        (pl.col("pump") != "P1") | (pl.col("tag") != "flow_m3h")
    )
    write(log, table.write_csv())
    assert watch(state, log, once=False) == {"accepted": 6}
    monkeypatch.setattr(_tags, "WAIT_FOR_VALUES", 0)
    assert watch(state, log, once=False) == {"accepted": 8}
    assert watch(state, log) == {"accepted": 9}
    blank = pl.when(pl.col("pump") != "P1").then("flow_m3h")
    expected = model().score_with_findings(readings()[:9].with_columns(blank))[0]["status"]
    found = rows(state, "SELECT status FROM scores ORDER BY time, machine")
    assert [status for (status,) in found] == expected.to_list()


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S%.3f", "%d.%m.%Y %H:%M:%S"])
def test_a_historian_that_logs_changes_with_own_stamps_scores_as_the_table(state, log, spelling):
    table = readings()[:150].with_columns(
        pl.col("bearing_c").round(0),
        time=pl.col("time").str.to_datetime() + pl.duration(days=10),
    )
    rng, changed = random.Random(0), pl.col("value").diff().over("pump", "tag").fill_null(1) != 0
    logged = long_form(table).filter(changed)
    jitter = pl.Series([rng.randint(-20_000, 20_000) for _ in range(len(logged))])
    logged = logged.with_columns(pl.col("time") + pl.duration(milliseconds=jitter)).sort("time")
    text = logged.write_csv(datetime_format=spelling)
    assert len(logged) < 0.9 * 5 * len(table)
    for start, stop in pairwise([0, *sorted(rng.sample(range(len(text)), 4)), len(text)]):
        write(log, text[start:stop])
        counts = watch(state, log, once=stop == len(text))
    assert counts == {"accepted": 150}
    batch = model().score_with_findings(table)[0].sort("pump", "time")["score"]
    found = rows(state, "SELECT score FROM scores ORDER BY machine, time")
    assert [score for (score,) in found] == pytest.approx(batch.to_list())


def as_historian(table, jitter=20_000):
    """Only the changes, each with a stamp of its own."""
    rng, changed = random.Random(0), pl.col("value").diff().over("pump", "tag").fill_null(1) != 0
    logged = long_form(table).filter(changed)
    late = pl.Series([rng.randint(0, jitter) for _ in range(len(logged))])
    return logged.with_columns(pl.col("time") + pl.duration(milliseconds=late)).sort("time")


def fleet_of(table):
    fleet, schema = read_fleet([table], Roles(id=("pump",), time="time"), ReadOptions())
    values = dict(zip(fleet.traces.sensors, fleet.traces.values, strict=True))
    found = pl.DataFrame({"pump": fleet.ids["pump"][fleet.machines], "time": fleet.time, **values})
    return found.sort("pump", "time").select(sorted(found.columns)).fill_nan(None), schema


COARSE = readings().with_columns(pl.col("bearing_c").round(0), pl.col("time").str.to_datetime())


@pytest.mark.parametrize("jitter", [0, 20_000])
def test_training_on_a_historian_finds_the_table_and_never_looks_ahead(jitter):
    logged = as_historian(COARSE, jitter)
    found, table = fleet_of(logged.sample(fraction=1, shuffle=True, seed=0))[0], fleet_of(COARSE)[0]
    assert_frame_equal(found.drop("time"), table.drop("time"))
    known = found.join_asof(
        logged.filter(tag="flow_m3h"), on="time", by="pump", check_sortedness=False
    )
    assert known["flow_m3h"].to_list() == known["value"].to_list()


@pytest.mark.parametrize("share", [1, 0.4])
def test_common_stamps_keep_their_blanks_and_uneven_steps(share):
    row = pl.int_range(pl.len()).over("pump")
    table = COARSE.sample(fraction=share, seed=0).sort("time")
    table = table.with_columns(
        pl.when(row % 6 == 0).then("flow_m3h"), pl.when(~row.is_between(20, 25)).then("bearing_c")
    )
    assert_frame_equal(fleet_of(long_form(table).drop_nulls())[0], fleet_of(table)[0])


def test_a_historian_scores_alike_in_a_batch_and_in_a_watch_with_a_history(state, log):
    logged = as_historian(COARSE)
    day = pl.col("time").dt.hour()
    learned = runout.anomaly(logged.filter(day < 10), id="pump", time="time").model
    assert learned.state.schema.step == pytest.approx(600, abs=5)
    batch = learned.score_with_findings(logged)[0]
    assert batch.height == COARSE.height and batch["alarm"].mean() < 0.15
    write(log, logged.filter(day >= 9).write_csv(separator=";", decimal_comma=True))
    with watcher(state, FileSource(log), model=learned) as own:
        own.recall([logged.filter(day < 9)])
        own.run(once=True)
    found = rows(state, "SELECT score FROM scores ORDER BY machine, time")
    expected = batch.filter(day >= 9).sort("pump", "time")["score"]
    assert [score for (score,) in found] == pytest.approx(expected.to_list())


def test_a_history_in_order_of_machine_gives_the_whole_silence(state, log):
    hour = pl.col("time").str.to_datetime().dt.hour()
    table = readings()[:216].filter((pl.col("pump") != "P3") | (hour < 3))
    write(log, table.filter(hour >= 9).write_csv())
    with watcher(state, FileSource(log)) as own:
        own.recall([table.filter(hour < 9).sort("pump", "time")])
        own.run(once=True)
    silent = rows(state, "SELECT text FROM alerts WHERE kind = 'silent'")
    assert silent == [("P3 has sent no new reading for 9 h.",)]
