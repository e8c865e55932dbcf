"""Every question's saved study and model: in this release, and over HTTP."""

import io
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import runout
from runout.pipeline.registry import QUESTIONS
from runout.pipeline.study_file import read_study

pytestmark = pytest.mark.xdist_group("serve")
SAVED = Path(__file__).parents[1] / "saved"
CASES = sorted(path.parent.name for path in SAVED.glob("*/model.runout"))


@pytest.fixture(scope="module")
def client(serving):
    with serving(*(SAVED / case for case in CASES)) as client:
        yield client


def assert_as_saved(scores, case):
    """Through CSV, so that types count only as far as a file shows them."""
    found, expected = (
        pl.read_csv(source, try_parse_dates=True, infer_schema_length=None)
        for source in (io.StringIO(scores.write_csv()), SAVED / case / "scores.csv")
    )
    assert_frame_equal(found, expected, rel_tol=1e-5, check_dtypes=False)


def test_every_question_has_a_study_that_still_opens():
    specs = [read_study(path) for path in SAVED.glob("*/study.toml")]
    assert {spec.question for spec in specs} == set(QUESTIONS)
    assert all(Path(source).is_file() for spec in specs for source in spec.sources)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_gives_its_saved_scores(case, saved_inputs):
    scores, findings = runout.load(SAVED / case).score_with_findings(**saved_inputs(case))
    assert_as_saved(scores, case)
    assert not {"drift", "out_of_range"} & {finding.kind for finding in findings}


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
    assert_as_saved(pl.DataFrame(response.json()["scores"], infer_schema_length=None), case)


# That forecast needs a plan for its whole horizon, which made-up rows do not give.
@pytest.mark.parametrize("case", [case for case in CASES if case != "forecast"])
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
