"""Destinations that refuse alerts or ask for a pause, unusual topics, and TLS."""

import json
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest
from brokers import HOST, Hook, Mosquitto, until
from browser import browsing
from watching import batch_scores, readings, rows, running, scores, watcher

from runout import InputError
from runout.live import (
    Broker,
    FileSource,
    MqttPublisher,
    MqttSource,
    Webhook,
    _mqtt,
    _senders,
    _watcher,
    fleet_overview,
)
from runout.live._broker import CERTIFICATE_VARIABLES, error_text
from runout.web.fleet import page_served
from runout.web.listening import Listener

pytestmark = pytest.mark.xdist_group("watch")
CERT, KEY, KEY_PASSWORD = CERTIFICATE_VARIABLES
MESSAGES = [(f"a@b/{row.pop('pump')}/data", json.dumps(row)) for row in readings().to_dicts()]
DELIVERIES = "SELECT tries, delivered_at IS NOT NULL FROM deliveries ORDER BY alert"


@pytest.fixture(autouse=True)
def direct_and_impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(_senders, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(_mqtt, "WAIT_FOR_GAPS", 0)


@pytest.fixture
def once(tmp_path):
    """Runs a watch to the end of a file with three alarms, and gives the deliveries."""
    readings().write_csv(tmp_path / "log.csv")

    def run(destination):
        with watcher(run.state, FileSource(tmp_path / "log.csv"), destination) as own:
            own.run(once=True)
        return rows(run.state, DELIVERIES)

    run.state = tmp_path / "state.sqlite"
    return run


def accepted(state):
    return fleet_overview(state)["counts"].get("accepted")


def test_an_alert_that_the_broker_refuses_is_kept_until_it_is_allowed(tmp_path, once):
    (rights := tmp_path / "rights").write_text("topic read alerts\n")
    with Mosquitto(tmp_path, more=f"acl_file {rights}") as broker:
        assert once(MqttPublisher(broker.address("alerts"))) == [(1, 0)] * 3
        (shown,) = fleet_overview(once.state)["undelivered"]
        assert shown["alerts"] == 3 and "135, Not authorized" in shown["error"]
        rights.write_text("topic readwrite alerts\n")
        broker.stop()
        broker.start()
        assert once(MqttPublisher(broker.address("alerts"))) == [(2, 1)] * 3


def test_a_refused_alert_blocks_no_other_and_is_not_tried_for_ever(once):
    with Hook(400, 200, 200, 400) as hook:
        assert once(Webhook(hook.url)) == [(2, 0), (1, 1), (1, 1)]
        listener = Listener.open()
        with page_served(listener, once.state), browsing(listener.url) as (page, *_):
            shown = page.get_by_text("1 alert not delivered by webhook").inner_text()
        assert "status 400" in shown and "P1 behaves abnormally" in shown
        assert once(Webhook(hook.url)) == [(3, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize("status", [408, 429, 500])
def test_a_passing_failure_is_tried_on(once, status):
    with Hook(*[status] * 6) as hook:
        assert once(Webhook(hook.url)) == [(3, 1)] * 3


def test_a_new_alert_does_not_wait_for_the_next_try_of_a_failed_one(once, monkeypatch):
    monkeypatch.setattr(_senders, "FIRST_WAIT", 50)
    with Hook(500) as hook:
        source = FileSource(once.state.with_name("log.csv"))
        with running(once.state, source, Webhook(hook.url)):
            until(lambda: len(hook.accepted) >= 2, 20)


@pytest.mark.parametrize("wish", ["600", formatdate(time.time() + 86_400, usegmt=True)], ids=len)
def test_nothing_is_sent_during_a_retry_after(once, monkeypatch, wish):
    monkeypatch.setattr(_watcher, "_LAST_DELIVERIES", 0.3)
    with Hook(503, retry_after=wish) as hook:
        source = FileSource(once.state.with_name("log.csv"))
        with watcher(once.state, source, Webhook(hook.url)) as own:
            while not hook.requests:
                own.run(once=True)
    assert rows(once.state, DELIVERIES) == [(1, 0), (0, 0), (0, 0)]


@pytest.mark.parametrize("wish", ["0", "-5", "soon", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_a_retry_after_that_is_over_or_unreadable_holds_nothing_up(once, wish):
    with Hook(429, retry_after=wish) as hook:
        assert once(Webhook(hook.url)) == [(2, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        ("host/a@b/c", ("host", 1883, "a@b/c", None, None)),
        ("host:1884/a@b/c", ("host", 1884, "a@b/c", None, None)),
        ("u:pw@host/a@b:1/c", ("host", 1883, "a@b:1/c", "u", "pw")),
        ("u@plant.example:p/w@@[::1]:2/@/#", ("::1", 2, "@/#", "u@plant.example", "p/w@")),
        ("u:p%40ss%2Fword@host/a", ("host", 1883, "a", "u", "p@ss/word")),
    ],
)
def test_an_at_sign_stays_in_its_part_of_the_address(address, parts):
    broker = Broker.at(f"mqtt://{address}", "--mqtt")
    assert (broker.host, broker.port, broker.topic, broker.user, broker.password) == parts


def test_a_shared_subscription_is_read_and_is_left_when_the_topic_changes(tmp_path):
    state = tmp_path / "state.sqlite"
    with Mosquitto(tmp_path) as broker:
        with running(state, MqttSource(broker.address("$share/crew/a@b/+/data"))) as told:
            until(lambda: told)
            broker.publish(MESSAGES[:400])
            until(lambda: accepted(state) == 400)
        with running(state, MqttSource(broker.address("a@b/+/data"))) as told:
            until(lambda: told)
            broker.publish(MESSAGES[400:])
            until(lambda: accepted(state) == 432)
    assert scores(state) == batch_scores()
    assert not fleet_overview(state)["counts"]["repeated"]
    with pytest.raises(InputError, match="GROUP/TOPIC"):
        MqttSource(broker.address("$share/plant"))


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Two authorities and what they sign. The lax one lacks a key usage, as many plants' do."""
    folder = tmp_path_factory.mktemp("pem")
    (folder / "settings").write_text("[req]\ndistinguished_name = name\n[name]\n")

    def issue(name, *extensions, by=None, lock=("-noenc",)):
        words = "openssl req -x509 -config settings -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        words += f" -subj /CN={name} -keyout {name}.key -out {name}.crt"
        words += f" -CA {by}.crt -CAkey {by}.key" * bool(by)
        words += "".join(f" -addext {each}" for each in ("subjectKeyIdentifier=hash", *extensions))
        subprocess.run([*words.split(), *lock], cwd=folder, check=True, capture_output=True)
        both = [(folder / f"{name}.{end}").read_text() for end in ("crt", "key")]
        (folder / f"{name}.pem").write_text("".join(both))

    authority, signed = "basicConstraints=critical,CA:TRUE", "authorityKeyIdentifier=keyid"
    issue("plant", authority, "keyUsage=critical,keyCertSign")
    issue("lax", authority)
    issue("server", signed, f"subjectAltName=IP:{HOST}", by="plant")
    issue("lax-server", signed, f"subjectAltName=IP:{HOST}", by="lax")
    issue("misnamed", signed, "subjectAltName=DNS:other.example", by="plant")
    issue("client", signed, by="plant", lock=("-passout", "pass:sesame"))
    return lambda name: str(folder / name)


def failure_of(destination):
    with pytest.raises(OSError) as failure:
        destination.send({"id": "1"})
    return error_text(failure.value)


def test_mqtts_with_a_client_certificate(tmp_path, pem, monkeypatch):
    settings = f"cafile {pem('plant.crt')}\nrequire_certificate true\n"
    settings += f"certfile {pem('server.crt')}\nkeyfile {pem('server.key')}"
    state = tmp_path / "state.sqlite"
    with Mosquitto(tmp_path, more=settings) as broker:
        address = broker.address("plant").replace("mqtt:", "mqtts:")
        assert "write mqtts://" in failure_of(MqttPublisher(broker.address("plant")))
        assert "Set SSL_CERT_FILE" in failure_of(MqttPublisher(address))
        monkeypatch.setenv("SSL_CERT_FILE", pem("plant.crt"))
        assert "asks for a client certificate" in failure_of(MqttPublisher(address))
        monkeypatch.setenv(CERT, pem("lax-server.pem"))
        assert f"trusts {CERT}" in failure_of(MqttPublisher(address))
        monkeypatch.setenv(CERT, pem("client.crt"))
        monkeypatch.setenv(KEY, pem("client.key"))
        with pytest.raises(InputError, match=KEY_PASSWORD):
            MqttSource(address)
        monkeypatch.setenv(KEY_PASSWORD, "sesame")
        with running(state, MqttSource(address)) as told:
            until(lambda: told)
            publisher = MqttPublisher(address)
            publisher.send(readings().row(0, named=True))
            publisher.rest()
            until(lambda: accepted(state))


def test_https_with_a_plants_own_authority(pem, monkeypatch):
    with Hook(tls=pem("server.pem")) as hook, Hook(tls=pem("misnamed.pem")) as misnamed:
        assert "Set SSL_CERT_FILE" in failure_of(Webhook(hook.url))
        monkeypatch.setenv("SSL_CERT_FILE", pem("plant.crt"))
        assert "Use the host name" in failure_of(Webhook(misnamed.url))
        Webhook(hook.url).send({"id": "2"})
    assert (hook.accepted, misnamed.requests) == ([{"id": "2"}], [])


def test_the_strict_check_of_python_3_13_is_named_as_the_cause(pem, monkeypatch):
    def strict():
        context = ssl.create_default_context()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    if not ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT:
        monkeypatch.setattr(ssl, "_create_default_https_context", strict)
    monkeypatch.setenv("SSL_CERT_FILE", pem("lax.crt"))
    with Hook(tls=pem("lax-server.pem")) as hook:
        cause = failure_of(Webhook(hook.url))
    assert "does not include key usage" in cause and "3.13" in cause
