"""MQTT in and out through a real Mosquitto, a webhook, a killed process and the fleet page."""

import json
import re
import socket
import subprocess
import sys
import threading

import pytest
from brokers import HOST, Hook, Mosquitto, until
from browser import browsing
from watching import (
    FAULTS,
    MODEL,
    alarms,
    batch_scores,
    readings,
    rows,
    running,
    scores,
    watcher,
)

from runout import InputError
from runout.live import (
    Broker,
    FileSource,
    MqttPublisher,
    MqttSource,
    Webhook,
    _mqtt,
    _senders,
    fleet_overview,
)

pytestmark = pytest.mark.xdist_group("watch")
SECRET = "s3/cr@t#pass"
MESSAGES = [(f"plant/{row.pop('pump')}/data", json.dumps(row)) for row in readings().to_dicts()]


@pytest.fixture(autouse=True)
def direct_and_impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(_senders, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(_mqtt, "WAIT_FOR_GAPS", 0)


def counts(state):
    return fleet_overview(state)["counts"]


def sent(alerts):
    return sorted((a["machine"], a["time"]) for a in alerts if a["kind"] == "alarm")


def test_a_burst_comes_and_alerts_go_through_a_broker_with_a_password_and_no_queue(tmp_path):
    state, published = tmp_path / "state.sqlite", []
    bad = [b"\xff\xfe", "[1]", "{", '{"time": "\\ud800"}', "[" * 10**5, '{"time": [1], "x": {}}']
    together = json.dumps(readings()[400:].to_dicts())
    with Mosquitto(tmp_path, ("plant", SECRET), queue=1) as broker, broker.client() as crew:
        crew.on_message = lambda _client, _data, message: published.append(
            json.loads(message.payload)
        )
        crew.subscribe("alerts", 1)
        source = MqttSource(broker.address("plant/+/data", f"plant:{SECRET}"))
        with running(
            state, source, MqttPublisher(broker.address("alerts", f"plant:{SECRET}"))
        ) as told:
            until(lambda: told)
            noise = [("plant/P1/data", payload) for payload in bad]
            broker.publish(
                [*MESSAGES[:200], *noise, *MESSAGES[195:400], ("plant/all/data", together)]
            )
            until(lambda: len(sent(published)) == 3 and counts(state)["accepted"] == 432)
        with pytest.raises(InputError, match="refuses the login") as refusal:
            wrong = MqttSource(broker.address("plant/#", f"plant:{SECRET}x"))
            with watcher(tmp_path / "other.sqlite", wrong) as own:
                own.run()
    assert counts(state) == {"accepted": 432, "repeated": 5, "malformed": 6, "late": 0}
    assert (scores(state), sent(published)) == (batch_scores(), sorted(FAULTS))
    written = b"".join(file.read_bytes() for file in tmp_path.glob("*.sqlite*"))
    assert "cr@t" not in f"{told} {refusal.value} {written} {vars(source)}"


def test_a_killed_watch_and_a_restarted_broker_lose_nothing_and_alert_once(tmp_path):
    state = tmp_path / "state.sqlite"
    with Mosquitto(tmp_path) as broker, Hook() as hook:
        address = broker.address("plant/+/data")
        words = ["watch", MODEL, "--mqtt", address, "--state", state, "--webhook", hook.url]
        command = [sys.executable, "-m", "runout", *words, "--no-page", "--threads", "1"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert any("Subscribed" in line for line in process.stdout)
                broker.publish(MESSAGES[:190])
                assert any("[alarm" in line for line in process.stdout)
                broker.publish(MESSAGES[190:250])
            finally:
                process.kill()
        broker.publish(MESSAGES[250:300])
        with running(state, MqttSource(address), Webhook(hook.url)) as told:
            until(lambda: counts(state)["accepted"] == 300)
            broker.stop()
            until(lambda: fleet_overview(state)["trouble"])
            broker.start()
            broker.publish(MESSAGES[300:])
            until(
                lambda: (
                    counts(state)["accepted"] == 432 and not fleet_overview(state)["undelivered"]
                )
            )
    assert sum("Subscribed" in line for line in told) == 2
    assert not any("forgotten" in line for line in told)
    assert (alarms(state), scores(state)) == (FAULTS, batch_scores())
    assert sent({alert["id"]: alert for alert in hook.accepted}.values()) == sorted(FAULTS)


def test_a_message_that_overtakes_others_waits_for_them_also_over_a_restart(tmp_path, monkeypatch):
    state, waiting = tmp_path / "state.sqlite", "SELECT value FROM settings WHERE name LIKE 'pos%'"
    with Mosquitto(tmp_path) as broker:
        with running(state, MqttSource(broker.address("plant/+/data"))) as told:
            until(lambda: told)
            broker.publish(MESSAGES[:30])
            until(lambda: counts(state).get("accepted") == 30)
            monkeypatch.setattr(_mqtt, "WAIT_FOR_GAPS", 600)
            broker.publish([MESSAGES[90]])
            until(lambda: rows(state, waiting) == [("[31, [31]]",)])
        with running(state, MqttSource(broker.address("plant/+/data"))):
            broker.publish([m for m in MESSAGES[30:] if "P1" not in m[0]])
            until(lambda: counts(state)["accepted"] == 298)
            broker.publish([m for m in MESSAGES[30:][::-1] if "P1" in m[0] and m != MESSAGES[90]])
            until(lambda: counts(state)["accepted"] == 432)
    assert scores(state) == batch_scores()
    assert not rows(state, "SELECT * FROM alerts WHERE machine = 'P1' AND kind = 'silent'")


def test_a_webhook_is_tried_until_it_takes_each_alert_and_keeps_its_secrets(tmp_path, monkeypatch):
    state, file = tmp_path / "state.sqlite", tmp_path / "log.csv"
    readings().write_csv(file)
    monkeypatch.setenv("RUNOUT_WEBHOOK_TOKEN", "hidden-token")
    with Hook(302, *[503] * 10**4) as hook:
        url = f"{hook.url}/hidden-path?key=hidden-key"
        with running(state, FileSource(file), Webhook(url)) as told:
            until(lambda: len(hook.requests) > 3)
        assert "status 503" in fleet_overview(state)["undelivered"][0]["error"]
        hook.statuses[:] = [500]
        with watcher(state, FileSource(file), Webhook(url)) as own:
            own.run(once=True)
    assert sent(hook.accepted) == sorted(FAULTS)
    assert {path for path, _ in hook.requests} == {"/hidden-path?key=hidden-key"}
    headers = hook.requests[-1][1]
    assert headers["Authorization"] == "Bearer hidden-token"
    assert headers["Idempotency-Key"] == hook.accepted[-1]["id"]
    assert not rows(state, "SELECT * FROM deliveries WHERE delivered_at IS NULL")
    assert "hidden" not in f"{told} {own.told} {state.read_bytes()}"


def test_a_broker_that_does_not_know_mqtt_5_is_spoken_to_in_3_1_1():
    versions = []

    def answer(server):
        while 4 not in versions:
            with server.accept()[0] as link:
                versions.append(link.recv(1000).partition(b"MQTT")[2][0])
                link.sendall(bytes([0x20, 2, 0, versions[-1] != 4]))  # CONNACK; 1: unknown version

    with socket.create_server((HOST, 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        Broker(*server.getsockname(), "a").connected("session")[0].disconnect()
    assert versions == [5, 4]


@pytest.mark.parametrize("address", ["host/a", "mqtt://u:pa55@host", "mqtt://u:pa55@host:99999/a"])
def test_a_bad_address_is_refused_without_being_shown(address):
    with pytest.raises(InputError, match="address with a topic") as refusal:
        Broker.at(address, "--mqtt")
    assert "pa55" not in str(refusal.value)


def test_the_fleet_page_follows_the_stream_and_shows_names_as_text(tmp_path):
    from runout.web.fleet import page_served
    from runout.web.listening import Listener

    state, file, name = tmp_path / "state.sqlite", tmp_path / "log.csv", "<img src=x>"
    header, *lines = readings().write_csv().replace("P3", name).splitlines(keepends=True)
    file.write_text(header)
    listener = Listener.open()
    with (
        running(state, FileSource(file)),
        page_served(listener, state),
        browsing(listener.url, width=390) as (page, errors, _),
    ):
        page.get_by_text("Waiting for the first reading").wait_for()
        with file.open("a") as stream:
            stream.writelines(lines[:195])
        page.get_by_text("1 of 3 machines is in alarm").wait_for()
        first = page.inner_text("#machines tr:first-child")
        assert re.match(r"P1\s+alarm.*bearing_c = ", first, re.S)
        assert "P1 behaves abnormally" in page.inner_text("#alerts")
        page.fill("#search", "IMG")
        page.locator("#machines tr:only-child").wait_for()
        assert name in page.inner_text("#machines")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert not errors
