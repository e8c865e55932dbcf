"""From dropped files to scores, in Chromium, as an engineer without a terminal would go."""

import shlex
from pathlib import Path

import httpx
import polars as pl
import pytest
from browser import PHONE, browsing
from plants import command, line
from playwright.sync_api import expect
from polars.testing import assert_frame_equal

import runout
from runout.simulate.pumps import simulate_pumps
from runout.simulate.wear import simulate_wear

SLOW = 120_000  # the first run of a checkout compiles its kernels
HOSTILE = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(client, tmp_path):
    address = str(client.base_url)
    with browsing(address) as (page, errors, requests):
        page.downloads = tmp_path
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield page
        assert not errors
        assert all(request.startswith(address) for request in requests)


def saved(table, path):
    table.write_csv(path)
    return path


def add(page, *files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files(files)
    expect(page.locator(".tally .good")).to_have_count(len(files))


def field(page, label):
    return page.get_by_label(label, exact=True)


def run(page):
    page.get_by_role("button", name="Run", exact=True).press("Enter")
    report = page.frame_locator("iframe")
    expect(report.locator(".plot .trace").first).to_be_attached(timeout=SLOW)
    return report


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).press("Enter")
    if page.context.browser.browser_type.name != "firefox":
        return download.value.path()
    # Under WebDriver BiDi the end of a download is not always told, so fetch its address.
    path = Path(page.downloads, download.value.suggested_filename)
    path.write_bytes(httpx.get(download.value.url, trust_env=False).content)
    return path


def scored(page, file):
    field(page, "New data").set_input_files(file)
    page.get_by_role("button", name="Score", exact=True).press("Enter")
    expect(page.get_by_role("link", name="Download the scores")).to_be_visible(timeout=SLOW)
    return pl.read_csv(downloaded(page, "Download the scores"))


def tab_to(page, target):
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


def test_quality_by_keyboard_from_a_file_to_scores(page, tmp_path, monkeypatch):
    units = line().drop("yield").rename({"humidity": HOSTILE}).with_columns(site=pl.lit("A"))
    add(page, saved(units, tmp_path / "line 7 at 12:30.csv"))
    expect(page.get_by_role("columnheader", name=HOSTILE)).to_be_visible()
    expect(page.get_by_role("row", name="site poor")).to_contain_text("always A")

    tab_to(page, page.get_by_label("Which units will be bad"))
    page.keyboard.press("Space")
    expect(field(page, "Target")).to_have_value("result")
    expect(page.get_by_role("button", name="Remove unit")).to_be_visible()
    tab_to(page, field(page, "Cost of a miss"))
    for key in [*"lots", "Tab", *"40", "Enter"]:
        page.keyboard.press(key)
    expect(field(page, "Cost of a miss")).to_be_focused()
    expect(field(page, "Cost of a miss")).to_have_accessible_description(
        "“Cost of a miss” cannot be 'lots': write a number."
    )
    page.keyboard.press("Control+A")
    page.keyboard.type("400")
    tab_to(page, page.get_by_text("More options"))
    page.keyboard.press("Enter")
    tab_to(page, field(page, "Models"))
    page.keyboard.type("lasso")
    expect(run(page).locator(".badge")).to_have_text("useful")

    new = saved(units.drop("result").head(20), tmp_path / "monday.csv")
    expected = runout.load(downloaded(page, "model.runout")).score(new)
    assert_frame_equal(scored(page, new).select("unit", "probability", "action"),
                       expected.select("unit", "probability", "action"))  # fmt: skip

    folder, words, python = page.locator("code").all_inner_texts()
    monkeypatch.chdir(folder)
    assert command(*shlex.split(words)[1:]) == 0
    assert Path("again/result.json").read_text() == Path("result.json").read_text()
    Path("again/result.json").unlink()
    exec(python, {})
    assert Path("again/result.json").read_text() == Path("result.json").read_text()


def test_life_with_a_refusal_from_the_data_beside_its_field(page, tmp_path):
    pumps = simulate_wear(seed=1).readings
    pumps = pumps.filter(pl.col("pump").is_in(pumps["pump"].unique().sort()[::5].implode()))
    file = saved(pumps, tmp_path / "pumps.csv")
    add(page, file)
    page.get_by_label("How long has it left?").check()
    expect(field(page, "Failed")).to_have_value("status")
    expect(field(page, "Time")).to_have_value("day")
    page.get_by_text("More options").click()
    field(page, "Models").fill("boosting")
    field(page, "Generate").select_option("never")
    field(page, "Failed").select_option("speed_rpm")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(field(page, "Failed")).to_have_attribute("aria-invalid", "true", timeout=SLOW)

    field(page, "Failed").select_option("status")
    expect(run(page).locator("h1")).to_have_text("Remaining life")
    page.get_by_text("More options").click()
    field(page, "All rows").check()
    assert scored(page, file)["pump"].equals(pumps["pump"])


def test_anomaly_after_a_cancel_and_on_a_phone(page, tmp_path, slow_start):
    pumps = simulate_pumps(seed=1)
    healthy = pumps.healthy.filter(pl.col("pump") == "P2").tail(1500)
    later = saved(pumps.later.filter(pl.col("pump") == "P2"), tmp_path / "later.csv")
    page.set_viewport_size({"width": PHONE, "height": 800})
    add(page, saved(healthy, tmp_path / "healthy.csv"), later)
    page.get_by_label("Is it behaving abnormally?").check()
    expect(field(page, "later.csv")).to_have_value("check")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE

    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # on Cancel
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    run(page)
    assert scored(page, later)["alarm"].sum() > 0  # the planted leak

    page.get_by_role("link", name="All studies").click()
    expect(page.locator(".studies li")).to_contain_text("healthy.csv, later.csv")


def test_an_example_comes_filled_in(page):
    page.get_by_role("button", name="How do the curves differ").click()
    expect(field(page, "target.csv")).to_have_value("target_curve")
    expect(page.locator(".story")).to_contain_text("Simulated data")
    page.get_by_role("button", name="Remove band.csv").click()
    expect(field(page, "band.csv")).to_have_count(0)
    page.reload()
    expect(field(page, "Along")).to_have_value("time_min")
    expect(page.locator(".input")).to_have_count(3)
