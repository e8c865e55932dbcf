import asyncio
import gzip
import shutil
import socket
import time
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plants import command, line, quick
from prometheus_client.parser import text_string_to_metric_families

import runout
from runout.web.listening import Listener
from runout.web.service import ModelRegistry
from runout.web.service._batcher import QueueFullError, RequestBatcher

pytestmark = pytest.mark.xdist_group("serve")
ROW = {"unit": "U1", "pressure": 55.5, "humidity": 40, "tool": "C"}
TOKEN = "a-token-for+these-tests"


@pytest.fixture(scope="module")
def client(serving, model_file):
    with serving(model_file) as client:
        yield client


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def test_json_and_csv_give_what_score_gives(client, model_file):
    table = line(40, seed=1)
    expected = runout.load(model_file).score(table).to_dicts()
    german = table.write_csv(separator=";", decimal_comma=True).encode("utf-16")
    for request in (
        {"json": {"table": table.to_dicts()}},
        {"json": table.to_dicts()},
        {"content": table.write_csv(), "headers": {"content-type": "text/csv"}},
        {"content": german},
        {"content": table.write_json()},
    ):
        assert client.post("/score", **request).json() == {"scores": expected, "findings": []}
    assert expected[0]["reason_1"].startswith(("pressure", "tool"))


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"table": [ROW, ROW | {"pressure": "high"}]}, "pressure"),
        ({"table": [ROW | {"pressure": True}]}, "pressure"),
        ({"table": [ROW | {"pressure": [1]}]}, "table[0].pressure"),
        ({"table": [{"unit": "U1", "tool": "A", "humidity": 1}]}, "pressure"),
        ({"table": [ROW, 3]}, "table[1]"),
        ({"table": []}, "table"),
        ({"table": ROW}, "table"),
        ({"rows": [ROW]}, "rows"),
        ({"table": [ROW], "traces": [ROW]}, "traces"),
        ({}, "table"),
    ],
)
def test_bad_input_is_refused_by_field(client, body, named):
    response = client.post("/score", json=body)
    assert response.status_code == 422 and named in response.json()["detail"]


def test_other_refusals(client):
    as_json = {"content-type": "application/json"}
    assert client.post("/score", content='{"table": [', headers=as_json).status_code == 400
    assert client.post("/score", content="[" * 20_000, headers=as_json).status_code == 400
    assert client.post("/score", content="x", headers={"content-type": "a/b"}).status_code == 415
    assert client.post("/score?sheet=1", json=[ROW]).json()["field"] == "sheet"
    assert client.post("/score?timezone=Nowhere", json=[ROW]).status_code == 422
    packed = gzip.compress(line().write_csv().encode())
    assert client.post("/score", content=packed).status_code == 422
    assert client.post("/score").status_code == 422


@pytest.mark.parametrize("blank", ["", "NaN", "I/O Timeout"])
def test_no_reading_counts_as_missing(client, blank):
    (scores,) = client.post("/score", json=[ROW | {"pressure": blank}]).json()["scores"]
    assert scores == client.post("/score", json=[ROW | {"pressure": None}]).json()["scores"][0]


def test_a_body_is_never_taken_for_a_path(client, tmp_path):
    line(5).write_csv(path := tmp_path / "units.csv")
    for place in (str(path), f"sqlite:///{tmp_path}/units.db?table=units"):
        requests = [{"json": {"table": place}}, {"json": {"table": [place]}}, {"content": place}]
        requests += [{"files": {"table": (None, place)}}, {"files": {"table": (place, b"")}}]
        assert {client.post("/score", **request).status_code for request in requests} == {422}


CELLS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
CELLS |= st.text(max_size=6) | st.lists(st.integers(), max_size=1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from([*ROW, "", "*", "Tool"]), CELLS), max_size=3))
def test_any_rows_are_scored_or_refused(client, changes):
    response = client.post("/score", json=[ROW | change for change in changes])
    assert response.status_code == 422 or len(response.json()["scores"]) == len(changes)


def kinds(response):
    return [(each["kind"], *each["columns"]) for each in response.json()["findings"]]


@pytest.mark.parametrize(
    ("odd", "alone"),
    [({}, 0), ({"pressure": 500.0}, 0), ({"humidity": "wet"}, 1), ({"tool": "Z"}, 20)],
)
def test_requests_that_arrive_together_get_their_own_answers(model_file, monkeypatch, odd, alone):
    rows = line(20, seed=2).drop("result", "yield").to_dicts()
    rows[5] |= odd
    model_version, batcher = (
        ModelRegistry.open([str(model_file)])["line"].model_version,
        RequestBatcher(0),
    )
    monkeypatch.setattr(model_version, "answer", spy := Mock(wraps=model_version.answer))

    async def ask(rows):
        turns = (batcher.at_once(model_version, {"table": [row]}) for row in rows)
        return await asyncio.gather(*turns, return_exceptions=True)

    together = asyncio.run(ask(rows))
    assert spy.call_count == alone
    for row, answer in zip(rows, together, strict=True):
        (expected,) = asyncio.run(ask([row]))
        if isinstance(expected, runout.InputError):
            assert str(answer) == str(expected)
        else:
            assert answer.scores == [pytest.approx(expected.scores[0])]
            assert answer.findings == expected.findings
    assert isinstance(together[5], Exception) or bool(together[5].findings) == bool(odd)


@pytest.mark.parametrize(("error", "logged"), [(runout.InputError, 0), (ZeroDivisionError, 1)])
def test_a_request_that_fails_its_batch_fails_no_other(
    model_file, monkeypatch, caplog, error, logged
):
    rows = line(4, seed=2).drop("result", "yield").to_dicts()
    model_version, batcher = (
        ModelRegistry.open([str(model_file)])["line"].model_version,
        RequestBatcher(0),
    )
    from_rows = type(model_version.form).from_rows

    def failing(form, content):
        if rows[1] in content["table"]:
            raise error("the second row")
        return from_rows(form, content)

    async def ask():
        turns = (batcher.at_once(model_version, {"table": [row]}) for row in rows)
        return await asyncio.gather(*turns, return_exceptions=True)

    monkeypatch.setattr(type(model_version.form), "from_rows", failing)
    first, failed, *others = asyncio.run(ask())
    assert isinstance(failed, error)
    units = [answer.scores[0]["unit"] for answer in (first, *others)]
    assert units == [row["unit"] for row in (rows[0], *rows[2:])]
    assert [record.exc_info[0] for record in caplog.records] == [error] * logged


def test_a_cancelled_request_leaves_its_batch_whole(model_file, monkeypatch, caplog):
    rows = line(4, seed=2).drop("result", "yield").to_dicts()
    model_version, batcher = (
        ModelRegistry.open([str(model_file)])["line"].model_version,
        RequestBatcher(0),
    )
    monkeypatch.setattr(model_version, "answer", alone := Mock())

    async def ask():
        tasks = [
            asyncio.create_task(batcher.at_once(model_version, {"table": [row]})) for row in rows
        ]
        await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks[1:])

    units = [answer.scores[0]["unit"] for answer in asyncio.run(ask())]
    assert units == [row["unit"] for row in rows[1:]]
    assert not alone.called and not caplog.records


def test_no_more_large_requests_wait_than_there_is_room_for():
    async def crowd(batcher):
        turns = (batcher.on_a_thread(lambda: "done", 60) for _ in range(2))
        return [*await asyncio.gather(*turns, return_exceptions=True)]

    first, second = asyncio.run(crowd(batcher := RequestBatcher(100)))
    assert first == "done" and isinstance(second, QueueFullError)
    assert asyncio.run(crowd(batcher))[0] == "done"


def test_drift_shows_over_many_small_requests(serving, model_file):
    with serving(model_file) as client:
        for shift, expected in ((0, []), (8, [("drift", "pressure")])):
            table = line(200, seed=3 + shift)
            for part in table.with_columns(table["pressure"] + shift).iter_slices(20):
                response = client.post("/score", json=part.to_dicts())
            assert [found for found in kinds(response) if found[0] == "drift"] == expected
            assert metric(client, "runout_input_drifting", input="pressure") == len(expected)
        assert client.get("/health").json()["models"][0]["drifting"] == ["pressure"]
        assert metric(client, "runout_rows_scored_total") == 400
        assert metric(client, "runout_requests_total", status="200") == 20


def test_the_description_has_the_models_columns(client):
    body = client.get("/openapi.json").json()["paths"]["/score"]["post"]["requestBody"]
    row = body["content"]["application/json"]["schema"]["properties"]["table"]["items"]
    assert set(row["required"]) == set(ROW)
    assert row["properties"]["pressure"]["type"] == ["number", "null"]
    assert row["properties"]["tool"]["examples"] == ["A", "B", "C"]


def test_a_replaced_model_is_taken_up_and_a_broken_one_is_not(serving, model_file, tmp_path):
    path = shutil.copy(model_file, tmp_path / "model.runout")
    quick(line(100, seed=5), id="unit").model.save(second := tmp_path / "second.runout")
    with serving(tmp_path) as client:

        def risks_until(is_done):
            """Requests go on all the while, and each must be answered."""
            risks, deadline = [], time.monotonic() + 60
            while not risks or not is_done(client.get("/health").json()["models"][0]):
                assert time.monotonic() < deadline
                risks.append(client.post("/score", json=[ROW]).json()["scores"][0]["probability"])
                time.sleep(0.02)
            return risks

        (first,), version = risks_until(bool), client.get("/health").json()["models"][0]["version"]
        path.write_bytes(second.read_bytes()[:-100])
        assert set(risks_until(lambda model: model["problem"])) == {first}
        assert metric(client, "runout_model_file_refused") == 1
        second.replace(path)
        risks_until(lambda model: model["version"] != version and not model["problem"])
        assert risks_until(bool) != [first]


def test_a_large_body_is_refused_before_it_is_sent(client):
    head = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n"
    with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
        connection.sendall(head)
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert client.post("/score", content=(b"1,2\n" * 100_000 for _ in range(6))).status_code == 413


def test_pages_of_other_sites_are_kept_out(client):
    assert client.get("/health", headers={"host": "other.example"}).status_code == 403
    foreign = {"origin": "http://other.example"}
    assert client.post("/score", json=[ROW], headers=foreign).status_code == 403


def test_the_page_of_columns_needs_no_other_computer(client):
    page = client.get("/docs").text
    assert "<td>pressure</td>" in page
    assert "://" not in page


def test_a_token_guards_all_but_health(serving, model_file, monkeypatch):
    monkeypatch.setenv("RUNOUT_TOKEN", TOKEN)
    with serving(model_file) as client:
        assert client.get("/health").status_code == 200
        assert client.get("/metrics").status_code == 401
        for offered, status in ((TOKEN, 200), (TOKEN[:-1], 401), ("", 401)):
            headers = {"authorization": f"Bearer {offered}".strip()}
            assert client.post("/score", json=[ROW], headers=headers).status_code == status
        assert client.get(f"/docs?token={TOKEN}").headers["location"] == "/docs"
        assert client.get("/metrics").status_code == 200  # by the cookie


def test_starting_is_refused_with_the_cause(model_file, monkeypatch, capsys):
    monkeypatch.delenv("RUNOUT_TOKEN", raising=False)
    with Listener.open().bound as taken:
        for words, cause in (
            (["--host", "0.0.0.0"], "token is needed"),
            (["--port", taken.getsockname()[1]], "in use"),
            ([model_file, "--port", 0], "Two models"),
            ([model_file.with_name("none"), "--port", 0], "no model file"),
        ):
            assert command("serve", model_file, *words) == 2
            assert cause in capsys.readouterr().err
