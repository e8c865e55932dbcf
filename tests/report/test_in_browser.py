import browser
import numpy as np

from runout.data.content import Chart, KeyFigure, Mark, Page, ReportTable, Section, Series
from runout.data.findings import Finding
from runout.report import render

MARKUP = ["<script>", "</script><!--", "<b>b</b>", '<a href="x">a</a>', "%{x}", "$x$", "&amp;"]


def written(tmp_path, page):
    path = tmp_path / "report.html"
    path.write_text(render(page), encoding="utf-8")
    return path


def every_kind_of_block():
    x = np.linspace(0, 30, 200)
    y = np.sin(x / 5)
    days = [f"2024-03-{day:02}" for day in range(1, 29)]
    sensors = [f"piston force in the upper bonding chamber, {i} to {i + 3} s" for i in range(6)]
    curves = [
        Series("good", x, y, tone="good", lower=y - 0.2, upper=y + 0.2),
        Series("bad", x, np.where(x > 25, np.nan, y * 1.4), "dashed", "bad"),
    ]
    bars = Series("share", sensors, [6, 5, 3, 2, 1, -1], "hbars", lower=[0] * 6, upper=[7] * 6)
    marks = [Mark("x", 12, 15, "12 to 15 s"), Mark("y", 1.0, label="limit")]
    blocks = [
        "A paragraph.",
        Chart("Traces", "Bad units press harder.", "time (s)", "force (N)", curves, marks),
        Chart("Drivers", "Longer bars matter more.", "share (%)", "", [bars]),
        Chart("Days", "", "day", "units", [Series("n", days, range(28), "bars")], wide=True),
        Chart("Tools", "", "tool", "units", [Series("n", sensors, range(6), "bars")]),
        Chart("Cloud", "", "x", "y", [Series("n", x, y, "points")]),
        ReportTable("Models", "Held out.", ["model", *"abcdefgh"], [["blend", *y[1:9]]] * 3, [0]),
    ]
    return Page(
        "Quality of bonded wafers",
        "The model catches 92 of 100 bad wafers, at 11 false alarms.",
        "useful",
        "It removes 78% of the best baseline's cost.",
        "Scrap wafers whose risk is above 31%.",
        [KeyFigure("Saving", "41,200", "against passing all"), KeyFigure("AUC", "0.97")],
        [Section("Why", blocks), Section("Data", [Finding("constant_column", "No change.")])],
        "runout quality units.csv --target bad",
    )


def test_a_report_draws_offline_and_fits_a_phone(tmp_path):
    seen = browser.visit(written(tmp_path, every_kind_of_block()), width=browser.PHONE)
    assert (seen.errors, seen.requests, seen.charts, seen.clipped) == ([], [], 5, [])
    for text in ("catches 92 of 100", "41,200", "12 to 15 s", "No change.", "--target bad"):
        assert text in seen.text


def test_markup_in_names_stays_text(tmp_path):
    name = " ".join(MARKUP[:3] + MARKUP[4:6])
    series = [Series(name, MARKUP, range(1, 8), "hbars"), Series("other", ["z"], [1], "hbars")]
    chart = Chart(name, name, name, name, series, [Mark("x", 2, label="<b>%{y}</b>")])
    blocks = [name, chart, ReportTable(name, name, [name], [[name]]), Finding("kind", name)]
    figures = [KeyFigure(name, name, name)]
    page = Page(name, name, "weak", name, name, figures, [Section(name, blocks)], name)
    with browser.opened(written(tmp_path, page)) as (live, errors, requests):
        assert live.locator(".ytick").all_text_contents() == [*MARKUP, "z"]
        assert live.locator(".annotation-text").all_text_contents() == ["<b>%{y}</b>"]
        assert live.inner_text("body").count(name) == 20
        assert live.locator("b, a").count() == 0

        live.locator(".bars .point").nth(4).hover(force=True)
        hover = live.locator(".hovertext").text_content()
        assert hover.replace(" ", "") == name.replace(" ", "") + "%{x}:5"

        live.get_by_role("button", name="other").click()
        assert live.locator(".trace.bars").count() == 1
        assert (errors, requests) == ([], [])
