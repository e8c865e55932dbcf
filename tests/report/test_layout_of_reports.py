"""Order, folding, printing and scaled axes. `test_contract.py` lays out each question's report."""

from dataclasses import replace

import browser
import numpy as np
import polars as pl
import pytest
from plants import line, quick

import runout
from runout.data.content import (
    Chart,
    ChartGallery,
    Mark,
    NetworkDiagram,
    NodeProbabilities,
    Page,
    ReportTable,
    Section,
    Series,
)
from runout.report import render

pytestmark = [
    pytest.mark.xdist_group("report-layout"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]
NAMES = [f"AVERAGE_high_voltage_transformer_phase_{i}_temperature, last 24 h" for i in range(8)]
LINE = Chart("line", "", "", "", [Series("", [1, 2, 3], [0.5, 40, 2000])])
TABLE = ReportTable("table", "", NAMES, [[229] * 8] * 30, [20])


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    with browser.phone(tmp_path_factory.mktemp("phone")) as page:
        yield page


def page_of(*blocks):
    return Page("", "", sections=[Section("", blocks, "action")])


def test_parts_are_in_order_and_folded_charts_draw_when_opened_or_printed(phone):
    parts = ["method", "evidence", "why", "action", "answer"]
    page = Page("", "", sections=[Section(part, [LINE], part) for part in parts])
    browser.show(phone, page, unfold=False)
    assert phone.locator("section h2, summary").all_inner_texts() == parts[::-1]
    assert phone.locator(".trace").count() == 3
    phone.get_by_text("evidence", exact=True).click()
    phone.wait_for_selector("details .trace", state="attached")
    phone.pdf(format="A4")
    assert phone.locator(".trace").count() == 5
    assert phone.locator("details[open]").count() == 1


def test_a_long_why_goes_on_in_the_evidence():
    shown, folded = render(Page("", "", sections=[Section("Why", [LINE] * 5, "why")])).split(
        "<summary>Why, continued"
    )
    assert (shown.count("<figure"), folded.count("<figure")) == (3, 2)


def test_a_gallery_draws_what_is_picked_and_a_long_table_opens(phone):
    gallery = ChartGallery("", [LINE, replace(LINE, title="other")])
    browser.show(phone, page_of(gallery, TABLE), unfold=False)
    phone.select_option("select", "other")
    phone.wait_for_selector(".gallery > div:nth-of-type(2) .trace", state="attached")
    assert phone.locator("tbody tr:visible").count() == 11  # with the one that stands out
    phone.get_by_text("All 30 rows").click()
    assert phone.locator("tbody tr:visible").count() == 30


def test_long_names_stay_whole_in_every_kind_of_label(phone):
    marks = [Mark("x", at, label=name) for at, name in zip((1, 1.1, 3), NAMES, strict=False)]
    bars = [replace(LINE, series=[Series("", NAMES, range(8), k)]) for k in ("bars", "hbars")]
    ring = NetworkDiagram("", "", NAMES, [(0, 1, 1.0)])
    beliefs = [NodeProbabilities(NAMES[:2], [1, 0], role) for role in ["seen", ""] * 4]
    boxes = replace(ring, beliefs=beliefs)
    browser.show(phone, page_of(replace(LINE, marks=marks), *bars, ring, boxes, TABLE))
    assert browser.layout_faults(phone) == []
    assert (phone.locator(".box").count(), phone.locator(".box.seen").count()) == (8, 4)


def test_the_check_finds_each_kind_of_fault(phone):
    endless = replace(LINE, series=[Series("", ["x" * 600], [1], "hbars")])
    browser.show(phone, replace(page_of(LINE, TABLE, endless), answer="word " * 700))
    phone.evaluate("""() => {
        const [first, second, third] = document.querySelectorAll(".ytick text");
        first.setAttribute("x", 5);
        third.setAttribute("transform", second.getAttribute("transform"));
        document.querySelector("table").className = "";
    }""")
    faults = " | ".join(browser.layout_faults(phone))
    for fault in ("cut: 229", "cut: 0", "covered: 1,000 by 500", "shortened: …x", "than a page"):
        assert fault in faults


def test_a_scaled_axis_shows_true_values(phone):
    browser.show(phone, page_of(replace(LINE, y_scale=np.log10, marks=[Mark("y", 100)])))
    data, layout = phone.locator(".plot").evaluate("plot => [plot.data[0], plot.layout]")
    assert phone.locator(".ytick").all_text_contents() == ["1", "10", "100", "1,000"]
    assert (layout["yaxis"]["tickvals"], layout["shapes"][0]["y0"]) == ([0, 1, 2, 3], 2)
    assert data["y"] == pytest.approx(np.log10([0.5, 40, 2000]), abs=1e-5)
    phone.locator(".plot").evaluate("p => Plotly.Fx.hover(p, [{curveNumber: 0, pointNumber: 2}])")
    assert phone.locator(".hovertext").text_content().endswith("3: 2,000")


def test_the_anomaly_chart_holds_the_scores_of_the_table():
    table = line(150).drop("result")
    result = runout.anomaly(table[:120], check=table[120:].with_columns(pl.col("pressure") * 5))
    blocks = (block for section in result.page.sections for block in section.blocks)
    chart = next(block for block in blocks if getattr(block, "y_scale", None))
    assert np.nanmax(chart.series[-1].y) == pytest.approx(result.predictions["score"].max())
    assert result.predictions["score"].max() > 3


def test_an_overview_of_segments_and_a_refit_clip_no_text(phone):
    table = line(300).rename({"pressure": NAMES[0], "tool": NAMES[1].partition(",")[0]})
    overview = quick(table, target="yield", by=table.columns[3])
    old = quick(table[:150], target="yield", id="unit").model
    for result in (overview, runout.refit(old, table[150:].drop("result"))):
        browser.show(phone, result.page)
        assert browser.layout_faults(phone) == []
