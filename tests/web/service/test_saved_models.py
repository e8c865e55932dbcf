"""Every question's saved model, over HTTP."""

from contextlib import ExitStack

import polars as pl
import pytest
from browser import browsing
from locations import SAVED
from plants import line, quick
from saved_files import assert_as_saved

pytestmark = pytest.mark.xdist_group("serve")
CASES = sorted(path.parent.name for path in SAVED.glob("*/model.runout"))


@pytest.fixture(scope="module")
def client(serving):
    with serving(*(SAVED / case for case in CASES)) as client:
        yield client


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("form", ["json", "files"])
def test_the_service_gives_them_too(case, form, client, saved_inputs):
    inputs = saved_inputs(case)
    if form == "json":
        tables = {k: {p.stem: pl.read_csv(p).to_dicts() for p in own} for k, own in inputs.items()}
        body = {k: own if len(own) > 1 else next(iter(own.values())) for k, own in tables.items()}
        response = client.post(f"/score/{case}", json=body)
    else:
        files = [(k, (path.name, path.read_bytes())) for k, own in inputs.items() for path in own]
        response = client.post(f"/score/{case}", files=files)
    assert response.status_code == 200, response.text
    assert_as_saved(
        pl.DataFrame(response.json()["scores"], infer_schema_length=None),
        SAVED / case / "scores.csv",
    )


@pytest.mark.parametrize("case", CASES)
def test_the_example_in_the_description_is_scored(case, client):
    operation = client.get("/openapi.json").json()["paths"][f"/score/{case}"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    response = client.post(f"/score/{case}", json=example)
    assert response.status_code == 200, response.text
    answer = operation["responses"]["200"]["content"]["application/json"]["schema"]
    described = answer["properties"]["scores"]["items"]["properties"]
    assert list(response.json()["scores"][0]) == list(described)


def test_among_several_models_one_must_be_named(client):
    assert "/score/quality" in client.post("/score", json=[{}]).json()["detail"]
    assert client.post("/score/none", json=[{}]).status_code == 404


def test_switches_and_empty_logs(client, saved_inputs):
    inputs = saved_inputs("failure")
    body = {
        option: [pl.read_csv(path).to_dicts() for path in own] for option, own in inputs.items()
    }
    body |= {"readings": body["readings"][0][:60], "events": {"errors": [], "shifts": []}}
    response = client.post("/score/failure?all_rows=true", json=body)
    assert len(response.json()["scores"]) == 60
    refusal = client.post("/score/failure", json=body | {"events": {"errors": []}}).json()
    assert refusal["field"] == "events" and "shifts" in refusal["detail"]


def test_the_page_sends_examples_or_files_and_says_when_the_service_is_down(serving, tmp_path):
    quick(line(400), id="unit", by="tool").model.save(tmp_path / "tools.runout")
    pictures = SAVED / "format-1/anomaly-images"
    with ExitStack() as service:
        client = service.enter_context(serving(tmp_path / "tools.runout", pictures))
        with browsing(str(client.base_url.join("/docs"))) as (page, errors, _):
            rows, files = page.locator("form:has(textarea)"), page.locator("form:has(input)")
            files.locator("[name=images]").set_input_files(min(pictures.rglob("*.png")))
            for form in (files, rows):
                form.get_by_text("Send").click()
                form.get_by_text('"scores"').wait_for()
            assert not errors
            service.close()
            rows.get_by_text("Send").click()
            rows.get_by_text("The service does not answer.").wait_for()
