"""An OPC UA server as the source: the login, gaps, and values that are sent only on a change."""

import json
import math
import random
import sys
from contextlib import contextmanager
from datetime import UTC, datetime

import polars as pl
import pytest
from brokers import until
from opcua_servers import LOGIN, PlantServer
from plants import command
from watching import MODEL, model, readings, rows, running

from runout.live import OpcUaSource, fleet_overview
from runout.live._held import UNKNOWN, HeldValues, Update

pytestmark = pytest.mark.xdist_group("watch")
SENSORS = readings().columns[2:]
TAGS = [f"{pump}.{sensor}" for pump in ("P1", "P2", "P3") for sensor in SENSORS]
# Every value changes at every step, so that no reading waits. One sensor fails for a step.
TRUTH = (
    readings()[:72]
    .with_columns(pl.col(SENSORS) + pl.int_range(72) * 1e-6)
    .with_columns(pl.when(pl.int_range(72) != 7).then("bearing_c"))
)


def send(server, *steps):
    for step in steps:
        own = TRUTH[3 * step : 3 * step + 3].to_dicts()
        values = {f"{row['pump']}.{name}": row[name] for row in own for name in SENSORS}
        server.write(datetime.fromisoformat(own[0]["time"]).replace(tzinfo=UTC), values)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with PlantServer(TAGS, tmp_path_factory.mktemp("plant")) as own:
        send(own, 0)
        own.start()
        yield own


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


def test_only_a_checked_server_gets_the_password(server, keys, tmp_path, capsys, monkeypatch):
    def refusal(address, *words):
        state = ("--state", tmp_path / "state.sqlite", "--no-page")
        assert command("watch", MODEL, "--opcua", address, *state, *words) == 2
        said = " ".join(" ".join(capsys.readouterr()).split())
        assert "wrong-word" not in said
        return said

    monkeypatch.setenv("RUNOUT_OPCUA_PASSWORD", "wrong-word")
    address, secure = server.address.replace("//", "//kim@"), ("--opcua-keys", keys)
    assert "RUNOUT_OPCUA_PASSWORD" in refusal(address.replace("@", ":wrong-word@"))
    assert "certificate is checked" in refusal(address)
    assert "only secure connections" in refusal(server.address)
    assert "a new certificate" in refusal(address, *secure)
    (keys / "server.der").write_bytes((keys / "client.der").read_bytes())
    assert "another certificate" in refusal(address, *secure)
    (keys / "untrusted.der").replace(keys / "server.der")
    assert "refuses the login" in refusal(address, *secure)
    monkeypatch.setenv("RUNOUT_OPCUA_PASSWORD", LOGIN[1])
    table = tmp_path / "tags.csv"
    table.write_text("node,pump,sensor\n" + "".join(f"ns=2;s={n},P1,{n}\n" for n in SENSORS))
    assert "BadNodeIdUnknown" in refusal(address, *secure, "--tags", table)
    monkeypatch.setitem(sys.modules, "asyncua", None)
    assert "needs the extra 'opcua'" in refusal(server.address)


def test_a_gap_is_read_from_history_or_else_reported(server, keys, tmp_path, monkeypatch):
    state = tmp_path / "state.sqlite"
    (keys / "server.der").write_bytes((server.keys / "plant.der").read_bytes())
    monkeypatch.setenv("RUNOUT_OPCUA_PASSWORD", LOGIN[1])

    @contextmanager
    def watch():
        source = OpcUaSource(server.address.replace("//", "//kim@"), 600, keys=keys)
        with running(state, source) as told:
            until(lambda: "Subscribed to 15 nodes of 3 machines." in told)
            yield told

    def scored(steps):
        until(lambda: rows(state, "SELECT count(*) FROM scores")[0][0] >= 3 * steps, 30)

    with watch():
        send(server, 1, 2, 3)
        scored(4)
    send(server, 4, 5, 6)
    with watch() as told:
        scored(7)
        server.stop()
        until(lambda: fleet_overview(state)["trouble"])
        send(server, 7, 8, 9)
        server.start()
        scored(10)
        server.stop()
        send(server, 10, 11, 12)
        server.has_history = False
        server.start()
        scored(11)
        send(server, 13)
        scored(12)
    assert fleet_overview(state)["trouble"] is None
    assert fleet_overview(state)["counts"]["missed"] == 6
    assert any("no values for the 20 min from 2026-03-05 01:40:00 UTC" in text for text in told)
    kept = pl.concat([TRUTH[:30], TRUTH[36:42]])
    batch = model().score_with_findings(kept)[0]
    expected = kept.select(
        pl.col("time") + "+00:00", "pump", batch["score"].round(8), batch["status"]
    )
    query = "SELECT time, machine, round(score, 8), status FROM scores ORDER BY 1, 2"
    assert rows(state, query) == expected.rows()
    assert all(LOGIN[1].encode() not in path.read_bytes() for path in tmp_path.iterdir())


class Feed:
    """One machine with the sensors a and b, a step of 10 s, and a restart after each reading."""

    START = 1_800_000_000

    def __init__(self, lag=0, **first):
        self.lag, self.readings, self.gaps = lag, {}, []
        self.held = HeldValues(10)
        self.send(0, [(name, -3600, value) for name, value in first.items()], is_live=False)

    def send(self, now, values=(), run="first", is_live=True):
        own = [(name, round((self.START - self.lag + t) * 1e6), cell) for name, t, cell in values]
        now = round((self.START + now) * 1e6)
        self.gaps += self.held.add(
            Update({("M",): own} if own else {}, now, run, math.inf, is_live)
        )
        readings, gaps = self.held.finished(10**6)
        self.gaps += gaps
        for _, time, cells in readings:
            second = datetime.fromisoformat(time).timestamp() - self.START + self.lag
            assert second not in self.readings
            self.readings[second] = cells["a"], cells["b"]
        if readings:
            self.held = HeldValues(10, json.loads(json.dumps(self.held.saved())))


@pytest.mark.parametrize("lag", [0, 15 * 365 * 86_400, -7200])
def test_each_step_has_the_values_that_held_then_whatever_the_machines_clock_says(lag):
    chance, feed, log = random.Random(lag), Feed(lag, a="0", b="0"), []
    for now in range(1, 600):
        names = ["a"] if now == 1 else [name for name in "ab" if chance.random() < 0.03]
        new = [(name, now - chance.random(), chance.choice([None, *"123"])) for name in names]
        log += (new := [("a", 1, "9")] if now == 1 else new)
        feed.send(now, new)

    def held(name, time):
        return ["0", *(cell for own, t, cell in log if own == name and t <= time)][-1]

    assert feed.readings == {t: (held("a", t), held("b", t)) for t in range(0, 600, 10)}
    assert not feed.gaps


def test_a_model_with_another_step_goes_on_from_the_same_values():
    feed = Feed(a="1", b="1")
    feed.send(18, [("a", 18, "2")])
    feed.held = HeldValues(4, feed.held.saved())
    feed.send(18, [("a", 18, "2"), ("b", -3600, "1")], is_live=False)
    feed.send(18)
    feed.send(30)
    assert list(feed.readings.items())[-3:] == [
        (10, ("1", "1")),
        (20, ("2", "1")),
        (24, ("2", "1")),
    ]


def test_nothing_is_held_through_a_time_that_nobody_saw():
    feed = Feed(a="1", b="1")
    feed.send(30)
    assert list(feed.readings) == [0, 10, 20]
    feed.send(95, [("a", 48, "2"), ("b", -3600, "1")], run="second", is_live=False)
    feed.send(95, run="second")
    feed.send(120, run="second")
    assert list(feed.readings)[3:] == [50, 100, 110]
    feed.send(200, [("b", -3599, UNKNOWN), ("b", 175, "3")], run="second", is_live=False)
    feed.send(201, [("a", 10**9, "4")], run="second")  # a wrong date
    feed.send(220, run="second")
    assert list(feed.readings.items())[6:] == [
        *((time, ("2", "3")) for time in (180, 190, 200)),
        (210, ("4", "3")),
    ]
    feed.send(221, [("a", 3821, "5")], run="second")  # the clock is put forward, and back
    feed.send(240, run="second")
    feed.send(241, [("a", 241, "6")], run="second")
    assert list(feed.readings)[10:] == [3830]
    assert [gap.readings for gap in feed.gaps] == [2, 4, 6, 361, 0]
