"""What an engineer gives the workbench stays, and what it says is true. In a browser."""

import json
import re
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from browser import launched, pick_folder, tab
from plants import command, line
from playwright.sync_api import expect

from runout.data.errors import InputError
from runout.web.app import Workspace
from runout.web.app._folders import parts_of
from runout.web.app._forms import spec_from_form
from runout.web.app._numbers import as_plain_number, with_plain_numbers

SAVED = Path(__file__).parents[2] / "saved"
UNITS = line().drop("yield").head(60)
QUALITY, DESCRIBE, FAILURE = "quality", "describe", "failure"
FAILED_REQUEST = "Failed to load resource|does not answer|cannot be called"  # Firefox logs ours
SLOW = 120_000
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """It starts as a folder of format 1, with a finished study."""
    folder = tmp_path_factory.mktemp("bench") / "studies"
    return Workspace(shutil.copytree(SAVED / "format-1/workbench/studies", folder))


@pytest.fixture(scope="module")
def shared(serving, workspace):
    with serving(workspace.folder) as client, launched() as browser:
        yield client, browser


@pytest.fixture
def page(shared):
    with tab(shared[1], str(shared[0].base_url)) as (page, errors, _):
        yield page
        assert all(re.search(FAILED_REQUEST, error) for error in errors), errors


@pytest.fixture
def study(page, shared, workspace):
    """A draft of ``quality``, open on the page."""
    client = shared[0]
    name = client.post("studies", json={}).json()["id"]
    client.put(f"studies/{name}/inputs/line.csv", content=UNITS.write_csv())
    page.evaluate("name => location.hash = name", name)
    ask(page, QUALITY)
    expect(field(page, "Target")).to_have_value("result")
    return workspace.study(name)


def field(page, label):
    return page.get_by_label(label, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def ask(page, question):
    page.locator(f"[name=question][value={question}]").check()


def add(page, path):
    if path.is_dir():
        pick_folder(page, path)
    else:
        page.locator(".drop input").first.set_input_files(path)


def written(folder, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    return folder


def shown(page, workspace):
    return workspace.study(page.evaluate("location.hash.slice(1)"))


def enter(page, label, text):
    with page.expect_response(lambda answer: answer.request.method == "PATCH"):
        field(page, label).fill(text)


def fleet():
    days = [date(2026, 1, 1) + timedelta(k // 3) for k in range(60)]
    machines = [f"M{k % 3}" for k in range(60)]
    readings = pl.DataFrame(
        {"machine": machines, "date": days, "volt": [k * 7 % 11 for k in range(60)]}
    )
    return {
        "telemetry": readings,
        "failures": readings[::13].drop("volt").with_columns(part=pl.lit("pump")),
        "errors": readings[::7].drop("volt").with_columns(code=pl.lit("E1")),
        "machines": pl.DataFrame({"machine": machines[:3], "make": [*"aba"]}),
    }


ROLES = {
    "telemetry": "readings",
    "failures": "failures",
    "errors": "events",
    "machines": "attributes",
}


def test_a_second_file_of_one_name_is_kept_and_a_copy_is_not(page, study, tmp_path):
    add(page, written(tmp_path, line=UNITS.head(30)) / "line.csv")
    expect(field(page, "line (2).csv")).to_have_value("table")
    expect(page.get_by_text("There was a line.csv already")).to_be_visible()
    add(page, tmp_path / "line.csv")
    expect(page.get_by_text("it is the same as line (2).csv")).to_be_visible()
    assert [pl.read_csv(path).height for path in study.listing("inputs")] == [30, 60]


def test_an_interrupted_folder_is_no_input_and_says_so(page, study, tmp_path):
    traces = written(tmp_path / "traces", **{f"u{k:02}": UNITS[k : k + 2] for k in range(14)})
    page.route("**/u07.csv", lambda request: request.abort())
    add(page, traces)
    expect(page.get_by_text("of 14 files arrived (traces)")).to_be_visible()
    page.unroute("**/u07.csv")
    page.reload()
    expect(page.get_by_text("of 14 files arrived (traces)")).to_be_visible()
    assert [*study.inputs] == ["line.csv"]
    add(page, traces)
    expect(page.locator(".input").last).to_contain_text("14 files")
    expect(page.get_by_text("files arrived")).to_have_count(0)


def test_a_refused_first_file_is_reported_on_the_new_study(page, tmp_path):
    add(page, written(tmp_path, **{"x" * 210: UNITS}) / f"{'x' * 210}.csv")
    expect(page.locator("h1")).to_have_text("New study")
    expect(page.locator("#trouble")).to_contain_text("A file cannot be called")


def test_entries_outlast_another_question_and_leaving_the_page(page, study, tmp_path):
    add(page, written(tmp_path, spare=UNITS.head(9)) / "spare.csv")
    expect(field(page, "spare.csv")).to_have_value("table")
    field(page, "spare.csv").select_option("")
    field(page, "Cost of a miss").fill("400")
    ask(page, DESCRIBE)
    expect(field(page, "line.csv")).to_have_value("file")
    page.reload()
    ask(page, QUALITY)
    expect(field(page, "Cost of a miss")).to_have_value("400")
    expect(field(page, "spare.csv")).to_have_value("")
    field(page, "Cost of a false alarm").fill("7")
    address = page.url
    page.goto("about:blank")  # before the pause after which typing is saved
    page.goto(address)
    expect(field(page, "Cost of a false alarm")).to_have_value("7")


def test_two_tabs_keep_the_edits_of_both(page, study):
    other = page.context.new_page()
    other.goto(page.url)
    enter(other, "Cost of a false alarm", "7")
    enter(page, "Cost of a miss", "400")
    expect(field(page, "Cost of a false alarm")).to_have_value("7")
    ask(other, DESCRIBE)
    expect(field(other, "line.csv")).to_have_value("file")
    enter(page, "Cost of an inspection", "3")
    spec = spec_from_form(study, QUALITY, study.card["options"])
    assert (spec.cost_miss, spec.cost_false_alarm, spec.cost_inspect) == (400, 7, 3)


def test_a_folder_of_related_tables_gives_each_its_role(page, tmp_path):
    folder = written(tmp_path / "plant", **fleet())
    (folder / "SOURCE.md").write_text("From the historian.")
    add(page, folder)
    expect(page.get_by_text("SOURCE.md")).to_contain_text("Not added")
    ask(page, FAILURE)
    for name, role in ROLES.items():
        expect(field(page, f"{name}.csv")).to_have_value(role)
    expect(page.locator(".error")).to_have_count(0)


def test_each_sheet_of_a_workbook_has_a_role(page, workspace, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "maintenance.xlsx") as book:
        for name, table in fleet().items():
            table.write_excel(book, name)
        book.add_worksheet("cover")
    add(page, tmp_path / "maintenance.xlsx")
    ask(page, FAILURE)
    for name, role in (ROLES | {"cover": ""}).items():
        expect(field(page, f"maintenance.xlsx#{name}")).to_have_value(role)
    study = shown(page, workspace)
    spec = spec_from_form(study, FAILURE, study.card["options"] | {"horizon": "2d"})
    assert spec.failures == ("inputs/maintenance.xlsx#failures",)

    # In format 1 a workbook was one input.
    study.note(options={"readings": ["maintenance.xlsx"], "sheet": "telemetry"})
    page.reload()
    expect(field(page, "maintenance.xlsx")).to_have_value("readings")
    expect(page.locator(".input")).to_contain_text("60 rows")


def test_alike_files_and_pictures_stay_together(tmp_path):
    months = written(tmp_path / "months", january=UNITS, february=UNITS.drop("humidity"))
    (months / "README.txt").touch()
    assert parts_of(months) == []
    pictures = shutil.copytree(SAVED / "format-1/quality-images/pictures", tmp_path / "pictures")
    assert parts_of(pictures) == []
    assert sorted(map(len, parts_of(written(pictures, labels=UNITS)))) == [1, 36]


def test_a_refusal_goes_with_the_next_change_and_costs_are_read_as_meant(page, study):
    field(page, "Cost of a miss").fill("1.200")
    button(page, "Run").click()
    expect(page.locator("#fault")).to_contain_text("write 1200 or 1.2")
    enter(page, "Cost of a miss", "1,200")
    expect(page.locator(".error, [aria-invalid]")).to_have_count(0)
    options = study.card["options"] | {"cost_false_alarm": "0,5"}
    spec = spec_from_form(study, QUALITY, options)
    assert (spec.cost_miss, spec.cost_false_alarm) == (1200, 0.5)


def test_numbers_in_each_spelling():
    spellings = {"1 200": 1200, "1'200.5": 1200.5, "1.200,50": 1200.5, "1,200.50": 1200.5}
    spellings |= {"1.200.000": 1.2e6, "0.125": 0.125, "1.1250": 1.125, "-2,5": -2.5, "1e3": 1000}
    assert {text: float(as_plain_number("limit", text, False)) for text in spellings} == spellings
    assert as_plain_number("seed", "1.200", True) == "1200"
    with pytest.raises(InputError, match=r"write 1125 or 1\.1250"):
        as_plain_number("limit", "1,125", False)
    assert with_plain_numbers("limit", "0.5, 1 200", "X[,X]") == "0.5,1200"
    for typed, placeholder in [("0,5", "X[,X]"), ("1,5d", "DURATION,..."), ("1.800", "RPM|COL")]:
        with pytest.raises(InputError, match="is unclear"):
            with_plain_numbers("limit", typed, placeholder)


def test_roles_go_with_their_file_in_every_question(page, study, tmp_path):
    ask(page, DESCRIBE)
    expect(button(page, "Remove unit")).to_be_visible()
    page.locator("#field-where").select_option("humidity")
    value = page.locator(".rules").get_by_label("Value", exact=True)
    expect(value).to_be_visible()
    button(page, "Remove line.csv").click()
    expect(page.locator("h1")).to_have_text("New study")
    assert not any(study.card["options"].values())
    assert study.card["drafts"][QUALITY]["options"] == {}
    newer = UNITS.rename({"result": "outcome"}).with_columns(humidity=pl.lit("damp"))
    add(page, written(tmp_path, line=newer) / "line.csv")
    expect(field(page, "line.csv")).to_have_value("file")
    page.locator("#field-where").select_option("humidity")
    expect(value).to_contain_text("damp")
    ask(page, QUALITY)
    expect(field(page, "Target")).to_have_value("outcome")
    expect(field(page, "line.csv")).to_have_value("table")


def test_run_acts_once_and_space_does_not_cancel(page, study, slow_start):
    posts = []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url.split("/")[-1]))
    button(page, "Run").dblclick()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.keyboard.press("Space")
    button(page, "Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    assert posts == ["run", "cancel"]


def test_a_study_of_format_1_is_scored_once_and_copied_once(page, workspace):
    old = workspace.study("20270102-143316-756523")
    page.locator(f"a[href='#{old.folder.name}']").click()
    field(page, "New data").set_input_files(old.folder / "inputs/line.csv")
    button(page, "Score").dblclick()
    expect(page.get_by_role("link", name="Download the scores")).to_be_visible(timeout=SLOW)
    assert [batch["files"] for batch in old.card["batches"]] == [["line.csv"]]
    expect(page.locator("#trouble")).to_be_empty()
    before = len(workspace.studies())
    button(page, "Change and run again").dblclick()
    expect(field(page, "Target")).to_have_value("outcome")
    assert len(workspace.studies()) == before + 1


def test_a_damaged_study_is_listed_and_its_data_can_be_saved(page, study, workspace):
    card = study.folder / "workbench.json"
    for text in (json.dumps({"title": "x"}), card.read_text()[:40]):
        card.write_text(text)
        page.goto(page.url.partition("#")[0])
        expect(page.locator(".studies .damaged")).to_have_count(1)
        expect(page.locator(".studies li")).to_have_count(len(workspace.studies()))
    page.locator("li:has(.damaged) a").click()
    button(page, "Start again with its data").click()
    expect(page.locator(".input")).to_contain_text("60 rows")


def test_a_second_start_opens_the_first(page, tmp_path, monkeypatch):
    words, opened = ["app", "--out", str(tmp_path), "--port", "0"], []
    monkeypatch.setattr("webbrowser.open", opened.append)
    first = [sys.executable, "-m", "runout", *words, "--no-browser"]
    with subprocess.Popen(first, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = app.stdout.readline().split()[1]
            assert command(*words) == 0
            assert opened == [address]
            page.goto(address)
            expect(page.locator("h1")).to_have_text("What do your files say?")
        finally:
            app.kill()
    assert Workspace(tmp_path).served_at is None
