"""Whole jobs in Chromium on simulated data, with selections, joins and goals built from lists."""

import json
import shlex
import shutil
import tomllib
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browser import DESKTOP, PHONE, browsing, pick_folder
from plants import command, line
from playwright.sync_api import expect

from runout.simulate.fleet import simulate_fleet
from runout.simulate.painting import simulate_painting
from runout.simulate.pumps import simulate_pumps

SLOW = 120_000  # the first run of a checkout compiles its kernels
PRODUCT, OURS = 'Product "code"; it\'s', 'O\'Ring; "A" and -- B'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, serving):
    folder = tmp_path_factory.mktemp("studies")
    with serving(folder) as client, browsing(str(client.base_url)) as (page, errors, _):
        page.wait_for_selector("h1")  # Firefox logs a request that is cut off by leaving the page
        yield page, errors, str(client.base_url), folder


@pytest.fixture
def page(bench):
    page, errors, address, _ = bench
    page.set_viewport_size({"width": DESKTOP, "height": 850})
    page.goto(address)
    yield page
    assert not errors


def add(page, folder, *, as_folder=False, **tables):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    files = [folder / f"{name}.csv" for name in tables]
    if as_folder:
        pick_folder(page, folder)
    else:
        page.locator(".drop input").first.set_input_files(files)
    for file in files:
        expect(page.locator(".input", has_text=file.name)).to_contain_text("rows,")


def ask(page, question):
    page.locator(f"[name=question][value={question}]").check()
    expect(page.locator("#field-where")).to_be_visible()


def field(page, name):
    return page.locator(f"#field-{name}")


def pick(page, name, *columns):
    for column in columns:
        field(page, name).select_option(column)


def rule(page, name, column, **controls):
    """Builds a rule. ``controls`` are by their labels, and a list's choice is by its words."""
    group = page.locator(".rules", has=field(page, name))
    pick(page, name, column)
    for label, value in controls.items():
        control = group.get_by_label(label.replace("_", " "), exact=True)
        if control.evaluate("own => own.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(value)
    return group


def remaining(page, rows):
    expect(page.locator(".count[aria-busy=false] strong")).to_have_text(f"{rows:,} rows to study")


def run(page):
    """The study's folder, once its report shows."""
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("iframe, .error").first).to_be_visible(timeout=SLOW)
    assert not page.locator(".error").all_inner_texts()
    return Path(page.locator("code").first.inner_text())


def result_in(folder):
    return json.loads((folder / "result.json").read_text("utf-8"))


def fits_a_phone(page):
    page.set_viewport_size({"width": PHONE, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE


def test_a_table_and_two_lookups_to_a_costed_decision_for_one_product(page, tmp_path):
    rng, count = np.random.default_rng(0), 600
    presses = pl.DataFrame({"press": [f"T{k}" for k in range(8)], "tonnage": range(80, 160, 10)})
    lots = pl.DataFrame({"Lot No": np.arange(100, 160), "moisture": rng.uniform(0, 1, 60).round(2)})
    parts = line(count).drop("yield").with_columns(
        pl.Series(PRODUCT, rng.choice([OURS, "other"], count, p=[0.7, 0.3])),
        resin=rng.integers(100, 162, count), press=rng.choice(presses["press"], count),
        upper=rng.normal(10, 1, count).round(2), lower=rng.normal(5, 1, count).round(2),
    )  # fmt: skip
    add(page, tmp_path, parts=parts, lots=lots, presses=presses)
    ask(page, "quality")
    expect(page.locator(".count")).to_contain_text("lots.csv")  # numbers alone make no key

    rule(page, "link", "resin", Matching_column="Lot No")
    remaining(page, count)
    matched = (parts["resin"] < 160).sum()
    expect(page.locator(".count li", has_text="lots.csv")).to_contain_text(f"{matched} of {count}")
    expect(page.locator(".count li", has_text="presses.csv")).to_contain_text(f"{count} of {count}")

    group = rule(page, "where", PRODUCT, Value=OURS)
    chosen = parts.filter(pl.col(PRODUCT) == OURS)
    remaining(page, len(chosen))
    group.get_by_role("button", name="Add to").press("Enter")
    expect(field(page, "where")).to_be_focused()
    group = rule(page, "derive", "upper", Second_column="lower", Name_of_the_new_column="gap")
    group.get_by_label("Name of the new column").press("Enter")
    rule(page, "where", "gap", Value="3,0050").get_by_label("Value").press("Enter")
    rule(page, "where", "tonnage", Comparison="is below", Value="150")  # it counts without Add
    chosen = chosen.filter(pl.col("upper") - pl.col("lower") > 3.005, pl.col("press") != "T7")
    remaining(page, len(chosen))
    assert fits_a_phone(page)

    field(page, "cost_miss").fill("400")
    field(page, "cost_false_alarm").fill("40")
    page.get_by_text("More options").click()
    field(page, "models").fill("lasso")
    folder = run(page)
    assert {*pl.read_csv(folder / "predictions.csv")["unit"]} <= {*chosen["unit"]}
    result = result_in(folder)
    assert any(f"{len(chosen)} of {count}" in each["message"] for each in result["findings"])
    assert result["verdict"] == "useful"
    assert 0 < result["decision"]["threshold"] < 0.5  # a miss costs ten false alarms


def test_a_rule_that_is_unclear_or_unfinished_stops_the_run(page, tmp_path):
    days = [f"2026-03-{day:02}" for day in range(1, 6)]
    add(page, tmp_path, parts=pl.DataFrame({"gap": [0.25, 0.75, 2, 900, 1500], "day": days}))
    ask(page, "describe")
    for column, typed in [("gap", ""), ("gap", "1.200"), ("gap", "1,200"), ("day", "0026-03-02")]:
        group = rule(page, "where", column, Value=typed)
        page.get_by_role("button", name="Run", exact=True).press("Enter")
        expect(group.locator(":invalid")).to_be_focused()
    rule(page, "where", "gap").get_by_label("Value").press_sequentially("0,5")
    remaining(page, 4)

    page.get_by_role("button", name="Run", exact=True).hover()
    page.mouse.down()
    page.evaluate("scrollBy(0, -100)")
    page.mouse.up()
    expect(page.locator("iframe")).to_be_visible(timeout=SLOW)
    report = Path(page.locator("code").first.inner_text(), "report.html").read_text("utf-8")
    assert "Description of parts.csv" in report


def test_an_export_to_process_settings(page, tmp_path):
    add(page, tmp_path, paint=simulate_painting(parts=200).rename({"oven": "Oven, top"}))
    ask(page, "optimize")
    pick(page, "target", "humidity", "adhesion")
    pick(page, "factors", "Oven, top", "speed")
    page.get_by_label("Goal for humidity").select_option("min")
    page.get_by_label("Goal for adhesion").press("ArrowDown")
    expect(page.get_by_label("Goal for adhesion")).to_have_value("max")
    page.get_by_role("button", name="Remove humidity").press("Enter")
    expect(page.get_by_label("Goal for humidity")).to_have_count(0)
    rule(page, "bounds", "speed", Lowest="4.5")
    assert fits_a_phone(page)
    settings = result_in(run(page))["decision"]["settings"]
    assert settings["speed"] == pytest.approx(4.5, abs=0.05)  # slower would be better
    assert 160 < settings["Oven, top"] < 190


def test_a_folder_of_a_fleet_to_a_work_list(page, tmp_path):
    fleet = simulate_fleet(machines=20, days=300, every=8)
    tables = {name: getattr(fleet, name) for name in ("readings", "failures", "machines")}
    add(page, tmp_path / "plant", as_folder=True, **tables)
    ask(page, "failure")
    field(page, "horizon").fill("2d")
    rule(page, "where", "time", Comparison="is on or after", Value="2025-02-01")
    remaining(page, len(fleet.readings.filter(pl.col("time") >= datetime(2025, 2, 1))))
    work = pl.read_csv(run(page) / "work_list.csv")
    assert len(work)
    assert {*work["machine"]} <= {*fleet.machines["machine"]}
    assert work["action"].null_count() < len(work)
    expect(page.get_by_role("link", name="work_list.csv")).to_be_visible()


def test_one_sensor_export_to_its_faults(page, tmp_path):
    pumps = simulate_pumps(healthy_days=14, seed=1)
    export = pl.concat([pumps.healthy, pumps.later])
    add(page, tmp_path, export=export)
    ask(page, "anomaly")
    rule(page, "where", "pump", Value="P2")
    remaining(page, len(export) // 3)
    pick(page, "settings", "flow_m3h")
    field(page, "normal_first").fill("14d")
    page.get_by_text("More options").click()
    sensors = [name for name in export.columns if name not in ("pump", "time", "flow_m3h")]
    pick(page, "inputs", *sensors)
    rule(page, "deadband", sensors[1], Size="1").get_by_label("Size").press("Enter")
    page.get_by_text("More options").click()
    page.get_by_role("button", name=f"Remove {sensors[1]}=1").press("Enter")
    expect(field(page, "deadband")).to_be_focused()
    rule(page, "deadband", sensors[0], Size="0,001")
    folder = run(page)
    study = tomllib.loads((folder / "study.toml").read_text("utf-8"))
    assert (study["inputs"], study["deadband"]) == (sensors, [f"{sensors[0]}=0.001"])
    events = pl.read_csv(folder / "events.csv", try_parse_dates=True)
    leak = pumps.faults.row(by_predicate=pl.col("pump") == "P2", named=True)
    assert events["start"].is_between(leak["start"], leak["end"]).any()
    assert len(events) < 10


def test_a_refit_of_a_finished_study(page, tmp_path, monkeypatch):
    units = line(900).drop("yield")
    noise = units.head(200).with_columns(pl.col("result").shuffle(0))
    add(page, tmp_path, january=noise)
    ask(page, "quality")
    page.get_by_text("More options").click()
    field(page, "models").fill("lasso")
    earlier = run(page)
    model = (earlier / "model.runout").read_bytes()

    page.get_by_role("button", name="Refit with newer data").press("Enter")
    page.get_by_role("button", name="Remove january.csv").press("Enter")
    add(page, tmp_path, spring=units.tail(700))
    expect(page.get_by_label("spring.csv", exact=True)).to_have_value("table")
    expect(field(page, "target")).to_have_count(0)
    folder = run(page)
    assert result_in(folder)["summary"]["winner"] == "new"
    assert (earlier / "model.runout").read_bytes() == model
    expect(page.get_by_role("button", name="Score", exact=True)).to_be_visible()

    monkeypatch.chdir(folder)
    assert command(*shlex.split(page.locator("code").nth(1).inner_text())[1:]) == 0
    assert result_in(folder / "again")["summary"] == result_in(folder)["summary"]

    page.get_by_role("button", name="Change and run again").press("Enter")
    expect(page.locator("h1")).to_have_text("spring.csv")
    expect(field(page, "target")).to_have_value("result")


def test_a_study_of_format_1_opens_and_offers_a_refit(page, bench):
    (saved,) = (Path(__file__).parents[2] / "saved/format-1/workbench/studies").glob("2*")
    shutil.copytree(saved, bench[3] / saved.name)
    page.goto(f"{bench[2]}#{saved.name}")
    page.get_by_role("button", name="Refit with newer data").press("Enter")
    expect(page.locator(".refit")).to_contain_text("Add the newer files")
    expect(page.locator(".input")).to_have_count(len([*(saved / "inputs").iterdir()]))
