"""Working the alarms: actions, their export, the review, trends and a machine's new normal."""

import csv
import io
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from changed_plant import RATE, follow_change, plant_model
from fastapi.testclient import TestClient
from watching import SAVED, alarms, batch_scores, model, readings, rows, scores, watcher

import runout
from runout import InputError
from runout.live import FileSource, _watcher, act_on_alert, alert_details, alert_table
from runout.live import fleet_overview as overview
from runout.live._state import connect
from runout.simulate.pumps import simulate_pumps, simulate_stationary
from runout.simulate.wear import simulate_wear
from runout.web._guard import RequestGuard
from runout.web.fleet import fleet_app

pytestmark = pytest.mark.xdist_group("watch")
TOMORROW = datetime.now(UTC) + timedelta(days=1)


class Crew(list):
    kind = name = "crew"
    send, rest = list.append, list.copy


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.sqlite"


def watch(state, table, *destinations, **options):
    """Start a watch, and stop it at the end of a file that has grown to this table."""
    table.write_csv(file := state.with_suffix(".csv"))
    with watcher(state, FileSource(file), *destinations, **options) as own:
        own.run(once=True)


def ids(state):
    return alert_table(state).filter(kind="alarm")["id"].to_list()


def warmer(days):
    """A pump that the saved model knows, with a bearing that runs 8 degrees warmer."""
    pump = simulate_pumps(3 + days).healthy.filter(pump="P1").select(readings().columns)
    return pump[432:].with_columns(pl.col("bearing_c") + 8)


def test_actions_outlive_a_restart_and_are_exported_reviewed_and_kept_as_text(state):
    watch(state, readings())
    first, second, third = ids(state)
    act_on_alert(state, first, "acknowledge")
    act_on_alert(state, first, "true fault", comment='=SUM(1,2)\n"hot"', person="Åsa")
    act_on_alert(state, second, "true fault")
    act_on_alert(state, second, "false alarm")
    act_on_alert(state, third, "false alarm")
    act_on_alert(state, third, "reopen")
    watch(state, readings())

    text = TestClient(fleet_app(state)).get("/alerts.csv").content.decode("utf-8-sig")
    table = list(csv.DictReader(io.StringIO(text)))
    assert [row["judgement"] for row in table] == ["true fault", "false alarm", ""]
    assert table[0]["comments"].startswith("""'=SUM(1,2) "hot" [Åsa, 20""")
    assert [bool(row["judged_at"]) for row in table] == [True, True, False]
    batch = readings().filter(model().score_with_findings(readings())[0]["alarm"] == 1)
    hot = batch.filter(pump="P2")["time"]
    assert (table[1]["start"], table[1]["end"]) == (hot.min(), hot.max())

    review = overview(state)["review"]
    assert (review["per_day"], review["by_day"]) == (3, {"2026-03-05": 3})
    assert review["judged"] == {"true fault": 1, "false alarm": 1, "new normal": 0}
    assert review["nuisances"] == [
        {"machine": "P2", "input": "bearing_c", "false": 1, "unjudged": 0}
    ]


def test_a_judgement_covers_what_was_seen_and_a_repaired_fault_stays_a_fault(state):
    watch(state, readings()[:190])
    act_on_alert(state, *ids(state), "false alarm")
    watch(state, readings()[:200])
    assert alert_table(state)["end"].to_list() == ["2026-03-05T10:30:00"]
    act_on_alert(state, *ids(state), "true fault")
    act_on_alert(state, *ids(state), "new normal")
    assert alert_table(state).select("start", "end", "judgement").rows() == [
        ("2026-03-05T10:10:00", "2026-03-05T11:00:00", "true fault"),
        ("2026-03-05T11:00:00", "2026-03-05T11:00:00", "new normal"),
    ]


def test_a_trend_has_the_readings_before_and_after_and_leaves_its_band(state):
    watch(state, readings()[:190])
    watch(state, readings())
    alert = alert_details(state, ids(state)[0])
    bearing, *_, score = alert["charts"]
    own = readings().filter(pl.col("time").is_in(alert["times"]), pump="P1")
    assert (bearing["name"], bearing["values"]) == ("bearing_c", own["bearing_c"].to_list())
    assert (start := alert["times"].index(alert["time"])) == 60 < len(own) - 10
    is_out = np.array(bearing["values"]) > np.array(bearing["high"], float)
    assert is_out[start] and not is_out[: start - 1].any()
    assert score["values"][start] > score["high"][start] == 1


def test_a_shelved_machine_sends_nothing_until_its_time_and_others_do(state):
    watch(state, readings()[:190], crew := Crew())
    act_on_alert(state, *ids(state), "shelve", until=TOMORROW)
    watch(state, readings()[:355], crew)
    assert [alert["machine"] for alert in crew] == ["P1", "P2"]
    assert overview(state)["alert_counts"]["shelved"] == overview(state)["states"]["alarm"] == 1
    with closing(connect(state)) as database:
        database.execute("UPDATE actions SET until = '2020-01-01T00:00:00+00:00'")
    for _ in range(2):
        watch(state, readings()[:355], crew)
    assert [alert["machine"] for alert in crew] == ["P1", "P2", "P1"]


def test_bad_and_unguarded_actions_are_refused_and_leave_nothing(state):
    watch(state, readings()[:355])
    token, address = "t" * 16, f"/alerts/{ids(state)[0]}"
    client = TestClient(RequestGuard(fleet_app(state), token, 50_000))
    assert client.post(address, json={"action": "acknowledge"}).status_code == 401
    assert client.get("/alerts.csv").status_code == 401
    client.headers["Authorization"] = f"Bearer {token}"
    foreign = {"Origin": "http://other.example"}
    assert client.post(address, json={"action": "acknowledge"}, headers=foreign).status_code == 403
    for words, body in {
        "must be one of": {"action": "delete"},
        "Write the comment": {"action": "comment", "comment": " "},
        "2,000 characters": {"action": "comment", "comment": "x" * 2001},
        "next year": {"action": "shelve", "until": "2020-01-01T00:00Z"},
        "UTC offset": {"action": "shelve", "until": f"{TOMORROW:%FT%R}"},
        "later alarm": {"action": "new normal"},
    }.items():
        assert words in client.post(address, json=body).json()["detail"]
    assert "no alert" in client.get("/alerts/none").text
    assert not rows(state, "SELECT * FROM actions")
    with pytest.raises(InputError, match="no state"):
        alert_table(state.with_name("other.sqlite"))


def test_a_state_of_the_first_format_can_be_worked(state):
    shutil.copy(SAVED / "state-1.sqlite", state)
    act_on_alert(state, *ids(state), "true fault")
    watch(state, readings())
    assert scores(state) == batch_scores()
    assert alert_table(state)["judgement"].to_list() == ["true fault", None, None]
    assert alert_details(state, ids(state)[0])["times"][0] == "2026-03-05T10:40:00"


@pytest.mark.parametrize("settings", [[], ["flow_m3h"]])
def test_false_alarms_return_to_their_rate_and_a_later_fault_is_caught(tmp_path, settings):
    shares = follow_change(plant_model(0, settings), tmp_path, 0)
    assert shares["without new normal"] > 0.7
    assert max(shares["while learning"], shares["afterwards"]) < 2 * RATE
    assert shares["during the fault"] > 0.9
    assert shares["other pump's alarms that differ"] == 0


def test_a_new_normal_ignores_batches_and_an_early_fault_and_can_be_taken_back(tmp_path):
    is_faulty = pl.int_range(pl.len()).is_between(200, 280)
    table = warmer(3).with_columns(pl.col("bearing_c") + 5 * is_faulty)
    for name, stops in {"whole": [400], "pieces": [77, 211, 400]}.items():
        watch(state := tmp_path / f"{name}.sqlite", table[:50])
        act_on_alert(state, alert := ids(state)[0], "new normal")
        for stop in stops:
            watch(state, table[:stop])
    assert scores(state) == scores(tmp_path / "whole.sqlite")
    assert ("P1", table["time"][201].isoformat()) in alarms(state)
    sound = table.filter(~is_faulty)[50:].filter(pl.col("flow_m3h") > 50)["bearing_c"].mean()
    trained = model().state.monitor.ensembles[1].preprocessor.baselines.centres[0, 3]
    shift = alert_details(state, alert)["new_normal"]["shifts"]["bearing_c"]
    assert shift == pytest.approx(sound - trained, abs=0.1)
    assert overview(state)["machines"][0]["state"] == "normal"
    act_on_alert(state, alert, "reopen")
    watch(state, table)
    assert overview(state)["machines"][0]["state"] == "alarm"


def test_rows_that_stand_alone_take_up_a_constant_that_has_moved(state):
    table = simulate_stationary(500, 3, 0.0).drop("t").with_columns(valve=0.0)
    fitted = runout.anomaly(table[:300], models=["single"]).model
    moved = table[300:].with_columns(valve=0.1)
    watch(state, moved[:10], model=fitted)
    act_on_alert(state, ids(state)[-1], "new normal")
    watch(state, moved[:30], model=fitted)
    assert overview(state)["machines"][0]["state"] == "learning"
    watch(state, moved, model=fitted)
    assert rows(state, "SELECT count(score), avg(alarm) < 0.05 FROM scores WHERE time >= 10") == [
        (150, 1)
    ]


def test_a_machine_that_alarms_and_falls_silent_counts_as_both(state):
    watch(state, readings().filter((pl.col("pump") != "P1") | (pl.int_range(432) < 190))[:230])
    assert overview(state)["states"] == {"alarm": 1, "silent": 1, "check data": 0, "normal": 2}


def test_an_open_life_alert_gives_the_latest_figure_and_its_interval(state):
    life = simulate_wear(1, 0, seed=5).readings.drop("status")
    options = {"model": runout.load(SAVED.parents[1] / "saved/life"), "notice": "20"}
    watch(state, life[:-3], **options)
    alert, (machine,) = alert_details(state, *ids(state)), overview(state)["machines"]
    assert alert["scores"]["prediction"] > machine["value"] + 10
    assert f"about {machine['value']:.3g} days left" in alert["latest_text"]
    assert alert["charts"][0]["low"][-1] == machine["scores"]["lower"]


def test_a_note_on_a_stuck_sensor_stays_until_its_machine_is_sound(state, monkeypatch):
    monkeypatch.setattr(_watcher, "_BETWEEN_NOTES", 0)
    row, pressure = pl.int_range(432), pl.col("pressure_bar")
    is_stuck = (pl.col("pump") == "P3") & row.is_between(100, 168)
    table = readings().with_columns(pressure_bar=pl.when(is_stuck).then(6.2).otherwise(pressure))
    for stop, count in ((168, 1), (168, 1), (169, 1), (432, 0)):  # row 169 is of P1
        watch(state, table[:stop])
        assert sum("stuck" in note for note in overview(state)["notes"]) == count


def test_a_lasting_false_alarm_hides_no_fault_that_is_far_worse(state):
    is_faulty = pl.int_range(pl.len()) >= 200
    table = warmer(3).with_columns(pl.col("bearing_c") - 5 + 15 * is_faulty)
    watch(state, table[:100])
    act_on_alert(state, (known := ids(state))[-1], "false alarm")
    watch(state, table[:200])
    assert ids(state) == known and overview(state)["states"]["alarm"] == 1
    watch(state, table[:210], crew := Crew())
    assert [alert["kind"] for alert in crew] == ["alarm"]
    assert table["time"][200].isoformat() <= crew[0]["time"] <= table["time"][203].isoformat()
