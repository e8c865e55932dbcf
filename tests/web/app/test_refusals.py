"""Which control a refusal marks, and advice that names fields rather than flags."""

import re
from contextlib import chdir

import numpy as np
import polars as pl
import pytest
from browser import browsing
from playwright.sync_api import expect

from runout.data.content import Page, ReportTable, Section
from runout.data.errors import InputError
from runout.pipeline.registry import QUESTIONS
from runout.web.app._jobs import JobRunner
from runout.web.app._wording import Wording

TABLE, TRACES = {"table": ["a.csv"]}, {"traces": ["t.csv"], "id": ["unit"]}
READINGS = {"id": ["pump"], "time": "day"}
# A filled form, and the label of the control that it must mark.
PICKS = [
    ("quality", {**TABLE, **TRACES, "target": "force"}, "Target"),
    ("quality", {**TABLE, "target": "result", "cost_miss": "9"}, "Cost of a false alarm"),
    ("quality", {**TABLE, "target": "unit", "id": ["unit"]}, None),
    ("quality", {"table": ["a.csv", "empty.csv"], "target": "result"}, "empty.csv"),
    ("describe", {"file": ["a.csv"], "time": "result"}, "Time"),
    ("evaluate", {"file": ["a.csv"], "truth": "unit", "score": ["heat"]}, "Truth"),
    ("failure", {"readings": ["a.csv"], "failures": ["t.csv"], **READINGS}, "Horizon"),
    ("anomaly", {"normal": ["a.csv"], "where": "heat +"}, "Only rows where"),
    ("life", {"readings": ["a.csv"], **READINGS, "failed": "unit"}, "Failed"),
    ("repairs", {"log": ["a.csv"], **READINGS, "cost": "price"}, "Cost"),
    ("forecast", {"series": ["a.csv"], **READINGS, "target": ["result"], "horizon": "2"}, "Target"),
    ("wafers", {"maps": ["a.csv"], "x": "day", "y": "row", "bin": "result"}, "Y"),
    ("diagnose", {**TABLE, "target": "fault"}, "Target"),
    ("curves", {**TRACES, "factors": ["force"]}, "Factors"),
    ("optimize", {**TABLE, "target": ["heat"], "factors": ["heat"], "goal": "max"}, None),
    ("compare", {**TABLE, "target": ["heat"], "between": "unit"}, "Between"),
]  # fmt: skip


@pytest.fixture
def study(client, monkeypatch):
    """A draft with three files. Its job gets no process of its own, to save time."""

    def start(_, folder, task, then):
        try:
            with chdir(folder):
                outcome = task()
        except InputError as error:
            outcome = {"error": str(error), "refusal": error}
        then(outcome)

    monkeypatch.setattr(JobRunner, "start", start)
    random, k = np.random.default_rng(0), np.arange(80)
    units = pl.DataFrame({"unit": [f"U{i}" for i in k], "pump": [f"P{i % 4}" for i in k]})
    heat, result = random.normal(size=80), np.where(k % 3, "pass", "fail")
    table = units.with_columns(day=k // 4, heat=heat, result=result)
    traces = units.select("unit").join(pl.DataFrame({"t": range(8)}), how="cross")
    traces = traces.with_columns(force=random.normal(size=640), flow=random.normal(size=640))
    study = client.post("studies", json={}).json()["id"]
    for name, text in {"a": table.write_csv(), "t": traces.write_csv(), "empty": "\n"}.items():
        client.put(f"studies/{study}/inputs/{name}.csv", content=text)
    return study


@pytest.fixture
def run(client, study):
    """Runs a filled form from its page."""
    with browsing(f"{client.base_url}#{study}") as (page, errors, _):

        def run(question, options):
            client.patch(f"studies/{study}", json={"question": question, "options": options})
            page.reload()
            expect(page.get_by_text("What each file holds")).to_be_visible(timeout=30_000)
            page.get_by_role("button", name="Run", exact=True).click()
            return page

        yield run
        assert not errors


def test_a_wrong_pick_marks_its_own_control_or_none(run):
    assert {question for question, _, _ in PICKS} >= set(QUESTIONS)
    for question, options, label in PICKS:
        page = run(question, options)
        message = page.locator("form .error[role=alert]")
        expect(message).to_be_visible(timeout=30_000)
        marked = page.locator("[aria-invalid]").evaluate_all(
            "all => all.map((control) => control.labels[0].textContent)"
        )
        assert marked == [label] * bool(label), (question, message.inner_text())
        assert not re.search("--|inputs/", page.locator("form").text_content())
        if not label:
            assert (
                message.bounding_box()["y"] < page.locator("form .card").first.bounding_box()["y"]
            )


def test_a_refusal_names_the_control_that_mends_it(client, study):
    log, series = {"log": ["a.csv"], **READINGS}, {"series": ["a.csv"], **READINGS}
    normal, result = {"normal": ["a.csv"]}, {**TABLE, "target": "result"}
    for question, options, place in [
        ("quality", TABLE, "target"),
        ("quality", {**result, "sample_rate": "100"}, "sample_rate"),
        ("quality", {**result, "known_after": "2d"}, "time"),
        ("quality", {**result, "inputs": ["colour"]}, "inputs"),
        ("quality", {**result, "derive": ["heat=day + 1"]}, "derive"),
        ("anomaly", {**normal, "target": "result", "cost_miss": "9"}, "cost_false_alarm"),
        ("anomaly", {**normal, "models": "abc"}, "models"),
        ("failure", {"readings": ["a.csv"], "horizon": "2"}, "empty.csv"),  # the first unused file
        ("life", {"readings": ["a.csv"], "failed": "result", "count": "day"}, "age"),
        ("repairs", {**log, "horizon": "9000"}, "horizon"),
        ("forecast", {**series, "horizon": "2d"}, "horizon"),
        ("diagnose", {**result, "evidence": "colour=red"}, "evidence"),
        ("optimize", {**TABLE, "target": ["heat"], "goal": "max"}, "factors"),
        ("compare", {**TABLE, "target": ["heat"]}, "between"),
    ]:
        client.patch(f"studies/{study}", json={"question": question, "options": options})
        error = client.post(f"studies/{study}/run").json()["error"]
        assert (error["file"] or error["field"]) == place, (question, error)


def test_a_report_names_files_as_the_user_does(client, study):
    options = {"file": ["a.csv", "t.csv"], "where": "heat > 0"}
    client.patch(f"studies/{study}", json={"question": "describe", "options": options})
    command = client.post(f"studies/{study}/run").json()["command"].removesuffix(" --out again")
    report = client.get(f"studies/{study}/results/report.html").text
    assert "a.csv: " in report
    assert report.count("inputs/") == command.count("inputs/") == 2


def test_a_report_names_fields_and_keeps_the_command(run):
    report = run("anomaly", {"normal": ["a.csv"], "id": ["unit"]}).frame_locator("iframe")
    expect(report.locator("body")).to_contain_text("“Data to check”", timeout=90_000)
    assert "--" not in report.locator("header").text_content()
    expect(report.locator("code").last).to_contain_text("--id unit")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Give --time COL, or --cost-miss.", "Give “Time”, or “Cost of a miss”."),
        ("'inputs/a --id.csv' is empty.", "'a --id.csv' is empty."),
        ("See 'inputs\\a --id.csv and 2 more'.", "See 'a --id.csv and 2 more'."),
        ("inputs/b.xlsx, sheet 'Lots' is empty.", "b.xlsx, sheet 'Lots' is empty."),
        ("See 'inputs (2 files)'.", "See '2 files'."),
        ("The model's '--id' isn't --id's.", "The model's '--id' isn't “Id”'s."),
        ("Lower heat --time, or use --time.", "Lower heat --time, or use “Time”."),
        ("--rows-at-once sets it.", "--rows-at-once (on the command line) sets it."),
        ("'runout score' takes all.", "“Score new data” takes all."),
        ("Try runout life.", f"Try the question “{QUESTIONS['life']}”."),
        ("The runout is high in inputs/b.", "The runout is high in inputs/b."),
    ],
)
def test_advice_is_reworded_and_the_users_text_is_not(message, shown):
    files = ["inputs/a --id.csv", "inputs/b.xlsx#Lots"]
    assert Wording("quality", files, ["heat --time"])(message) == shown


def test_cells_and_titles_of_a_report_stay():
    table = ReportTable("--id", "Give --id.", ["--id"], [["--id"]])
    page = Wording("quality").report(Page("--id", "", sections=[Section("--id", [table])]))
    assert page.sections[0].blocks == [ReportTable("--id", "Give “Id”.", ["--id"], [["--id"]])]
    assert page.title == "--id"
