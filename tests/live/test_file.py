"""A growing file: what becomes of each line, the alerts, and the state between runs."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing

import polars as pl
import pytest
from plants import command
from watching import FAULTS, MODEL, SAVED, alarms, batch_scores, readings, rows, scores, watcher

import runout
from runout import InputError
from runout.live import FileSource, WatchState, fleet_overview
from runout.simulate.wear import simulate_wear

pytestmark = pytest.mark.xdist_group("watch")
HEADER, *LINES = readings().write_csv().splitlines(keepends=True)


class Folder:
    def __init__(self, path):
        self.file, self.state = path / "log.csv", path / "state.sqlite"

    def write(self, *text):
        with self.file.open("ab") as stream:
            stream.writelines(t if isinstance(t, bytes) else t.encode() for t in text)
        os.utime(self.file, (0, 0))  # so that no more is waited for

    def watch(self, **options):
        """Run to the end of the file; return the counts so far."""
        with watcher(self.state, FileSource(self.file), **options) as own:
            own.run(once=True)
            return dict(+own.counts)

    def command(self, *words, model=MODEL):
        return command("watch", model, "--file", self.file, "--state", self.state, *words)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_an_episode_is_one_alert_also_when_a_restart_falls_inside_it(folder, capsys):
    folder.write(HEADER, *LINES[:190])
    assert folder.command("--once") == 0
    assert rows(folder.state, "SELECT closed_at FROM alerts WHERE kind = 'alarm'") == [(None,)]
    folder.write(*LINES[190:])
    assert folder.command("--once") == folder.command("--once") == 0
    assert (alarms(folder.state), scores(folder.state)) == (FAULTS, batch_scores())
    assert rows(folder.state, "SELECT count(*) FROM scores WHERE alarm")[0][0] > 15
    reasons = rows(folder.state, "SELECT reasons FROM alerts WHERE kind = 'alarm'")
    assert all(json.loads(text)[0].startswith("bearing_c") for (text,) in reasons)
    assert capsys.readouterr().out.count("[alarm at") == 3


def test_a_longer_calm_joins_episodes(folder):
    folder.write(HEADER, *LINES)
    assert folder.command("--once", "--calm", "10h", "--keep-scores", 50) == 0
    assert alarms(folder.state) == FAULTS[:2]
    assert len(scores(folder.state)) == 50


def test_late_repeated_and_malformed_lines_cost_only_themselves(folder):
    values = ",1,1,1,1,1\n"
    bad = {
        "older than its machine's latest": "P1,2026-03-05T00:05:00" + values,
        "over a day ahead": "P1,2199-01-01T00:00:00" + values,
        "has no 'pump'": ",2026-03-05T05:35:00" + values,
        "has no 'time'": "P1," + values,
        "dates in training": "P1,17" + values,
        "no row has a 'time'": "P1,2026-13-45T00:00:00" + values,
        "UTC offset": "P1,2026-03-05T05:35:00Z" + values,
        "no value for any": "P1,2026-03-05T05:35:00,,,,,\n",
        "3 cells, and not 7": "P1,2026-03-05T05:35:00,1\n",
        "a quote opens": '"P1,2026-03-05T05:35:00' + values,
        "longer than 200": "P" * 300 + ",2026-03-05T05:35:00" + values,
        "1 cells": b"\xff\xfe\x00\x81\n",
    }
    folder.write(HEADER, *LINES[:100], *bad.values(), "\n", HEADER, *LINES[90:])
    assert folder.watch() == {"accepted": 432, "repeated": 10, "late": 1, "malformed": 11}
    assert scores(folder.state) == batch_scores()
    refused = rows(folder.state, "SELECT place, cause FROM refused")
    assert [place for place, _ in refused] == [f"line {n}" for n in range(102, 114)]
    for words, (_, cause) in zip(bad, refused, strict=True):
        assert words in cause


def test_a_leap_in_time_counts_only_once_the_next_reading_bears_it_out(folder):
    def dated(day, line):
        return line.replace("2026-03-05", day)

    folder.write(HEADER, *LINES[:30], dated("2026-03-09", LINES[30]))
    assert folder.watch() == {"accepted": 30}
    folder.write(*LINES[30:], dated("2026-03-08", LINES[0]))
    assert folder.watch() == {"accepted": 432, "malformed": 1}
    assert scores(folder.state) == batch_scores()
    folder.write(dated("2026-03-08", LINES[0]), dated("2026-03-08", LINES[3]))
    assert folder.watch() == {"accepted": 434, "malformed": 1, "repeated": 1}


@pytest.mark.parametrize("dialect", ["german", "spaces", "json"])
def test_other_dialects_score_alike(folder, dialect):
    table = readings().rename({"flow_m3h": "Flow_M3H"}).with_columns(note=pl.lit("Öl"))
    if dialect == "german":
        table = table.with_columns(pl.col("time").str.to_datetime().dt.to_string("%d.%m.%Y %H:%M"))
        text = table.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
        folder.write(f"Export der Anlage 7\r\n\r\n{text}".encode("cp1252"))
    elif dialect == "spaces":
        folder.write("\ufeff", table.write_csv(separator=" ").replace(" ", "   ").rstrip())
    else:
        folder.write(
            table.select("pump", "time", values=pl.struct(pl.nth(range(2, 8)))).write_ndjson()
        )
    assert folder.watch() == {"accepted": 432}
    assert scores(folder.state) == batch_scores()


def test_half_a_line_waits_and_a_rotated_file_is_finished_first(folder):
    folder.write()
    with watcher(folder.state, FileSource(folder.file)) as own:
        for piece, count in ((HEADER, 0), (LINES[0][:-3], 0), (LINES[0][-3:] + LINES[1], 2)):
            folder.write(piece)
            assert own.step()
            assert own.counts["accepted"] == count
    folder.write(*LINES[2:50])
    folder.file.rename(folder.file.with_name("log.csv.1"))
    folder.write(HEADER, *LINES[50:300])
    assert folder.watch() == {"accepted": 300}
    folder.file.write_text("")  # cut short, and written again from further back
    folder.write(HEADER, *LINES[250:])
    assert folder.watch() == {"accepted": 432, "repeated": 50}
    assert scores(folder.state) == batch_scores()


def test_a_batch_that_fails_leaves_nothing_behind(folder, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    folder.write(HEADER, *LINES)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        patch.setattr(WatchState, "save_machine", lambda *_, **__: full())
        folder.watch()
    assert not alarms(folder.state)
    assert folder.watch() == {"accepted": 432}
    assert alarms(folder.state) == FAULTS


def test_history_warms_the_state_without_alerts(folder, tmp_path):
    readings()[:250].reverse().write_parquet(tmp_path / "past.parquet")
    folder.write(HEADER, *LINES[250:])
    assert folder.command("--once", "--history", tmp_path / "past.parquet") == 0
    assert (alarms(folder.state), scores(folder.state)) == (FAULTS[1:], batch_scores()[250:])


def test_a_silent_machine_is_one_alert_until_it_is_heard_again(folder, monkeypatch):
    clock, query = [time.time()], "SELECT machine, closed_at IS NULL FROM alerts"
    monkeypatch.setattr(time, "time", lambda: clock[0])
    folder.write(HEADER, *LINES[:6])
    with watcher(folder.state, FileSource(folder.file)) as own:

        def after(minutes, *lines):
            clock[0] += 60 * minutes
            folder.write(*lines)
            own.step()
            return rows(folder.state, query)

        assert after(0) == after(45, *LINES[6:8]) == []  # five steps of ten minutes may pass
        late = LINES[2].replace("T00:00", "T00:01")
        assert after(10, late) == after(10) == [("P3", 1)]
        assert "55 min. Check its clock: 1 reading" in own.told[-1]
        assert fleet_overview(folder.state)["states"] == {
            "alarm": 0,
            "silent": 1,
            "check data": 0,
            "normal": 2,
        }
        assert after(1, LINES[8]) == [("P3", 0)]


def test_a_machine_that_the_fleet_leaves_behind_is_silent_but_not_one_whose_clock_is_off(folder):
    time, pump = pl.col("time").str.to_datetime(), pl.col("pump")
    table = readings()[:90].filter((pump != "P3") | (time.dt.hour() < 3))
    skewed = table.with_columns(time - pl.duration(hours=2 * (pump == "P2")))
    folder.write(
        pl.concat([skewed, skewed.filter(pump == "P1").with_columns(pump=pl.lit("P4"))]).write_csv()
    )
    folder.watch()
    silent = rows(folder.state, "SELECT text FROM alerts WHERE kind = 'silent'")
    assert silent == [("P3 has sent no new reading for 2 h.",)]


def test_inputs_unlike_training_are_reported_once(folder):
    offset = readings().with_columns(pl.col("vibration_mm_s") + 100)
    header, *lines = offset.write_csv().splitlines(keepends=True)
    for piece in ([header, *lines[:200]], lines[200:]):
        folder.write(*piece)
        folder.watch()
    found = rows(folder.state, "SELECT kind, input FROM alerts WHERE machine IS NULL ORDER BY 1")
    assert found == [("drift", "vibration_mm_s"), ("out_of_range", "vibration_mm_s")]


def test_a_life_alerts_with_notice_and_stray_inputs_are_sent_as_one(folder):
    class Crew(list):
        kind = name = "crew"
        send, rest = list.append, list.copy

    lives, crew = simulate_wear(1, 0, seed=5).readings.drop("status"), Crew()
    stray = lives.head(3).with_columns(
        pl.col("flow_m3_h", "motor_current_a") * 50, pump=pl.lit("X")
    )
    folder.write(pl.concat([stray, lives]).write_csv())
    life = runout.load(SAVED.parents[1] / "saved/life")
    with watcher(folder.state, FileSource(folder.file), crew, model=life, notice="20") as own:
        own.run(once=True)
    (alarm,) = (alert for alert in crew if alert["machine"] == lives["pump"][0])
    assert 15 < lives["day"][-1] - alarm["time"] < 50
    assert "days left" in alarm["text"] and alarm["reasons"]
    assert sum(alert["kind"] == "out_of_range" for alert in crew) == 1
    assert len(rows(folder.state, "SELECT * FROM alerts WHERE kind = 'out_of_range'")) == 2


def test_a_state_of_the_first_format_goes_on_where_it_stopped(folder):
    """It was made by watching the first 190 readings, and stops inside an episode."""
    shutil.copy(SAVED / "state-1.sqlite", folder.state)
    folder.write(HEADER, *LINES)
    assert folder.watch() == {"accepted": 432}
    assert (alarms(folder.state), scores(folder.state)) == (FAULTS, batch_scores())


def test_a_state_that_is_busy_foreign_newer_or_of_another_model_is_refused(folder):
    folder.write(HEADER, *LINES[:190])
    folder.watch()
    with closing(WatchState(folder.state)), pytest.raises(InputError, match="Another runout watch"):
        folder.watch()
    other = runout.anomaly(readings()[:150], id="pump", time="time").model
    with pytest.raises(InputError, match="--new-model"):
        folder.watch(model=other)
    folder.write(*LINES[190:200])
    assert folder.watch(model=other, is_new_model=True) == {"accepted": 200}
    assert alarms(folder.state)[0] == FAULTS[0]
    for pragma, words in (("user_version = 2", "Upgrade"), ("application_id = 5", "some other")):
        rows(folder.state, f"PRAGMA {pragma}")
        with pytest.raises(InputError, match=words):
            folder.watch()
    folder.state.write_text("no database" * 100)
    with pytest.raises(InputError, match="not a database"):
        folder.watch()


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (HEADER.replace("flow_m3h", "speed") + "".join(LINES[:5]), [], "lacks 'flow_m3h'"),
        (HEADER + "P1,03/04/2026 10:00,1,1,1,1,1\n" * 40, [], "--date-order"),
        ((HEADER + LINES[0]).encode("utf-16"), [], "UTF-8"),
        (HEADER, ["--silent-after", "5"], "such as 90s"),
        (HEADER, ["--notice", "5d"], "life models"),
        (HEADER, ["--mqtt", "mqtt://127.0.0.1/a"], "either --file or --mqtt"),
        (HEADER, ["--webhook", "file:///secret"], "--webhook must be"),
        (HEADER, ["--failures", "log.csv"], "takes no --failures"),
    ],
)
def test_refusals_name_the_remedy(folder, capsys, text, words, message):
    folder.write(text)
    assert folder.command("--once", *words) == 2
    assert message in capsys.readouterr().err
