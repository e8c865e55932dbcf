import json
import re
import subprocess
import sys

import numpy as np
import pytest

from runout.data.content import Chart, Mark, Page, ReportTable, Section, Series
from runout.data.findings import Finding
from runout.report import render


def html_of(*blocks):
    return render(Page("Title", "Answer", sections=[Section("Section", blocks)]))


def chart_of(*series, marks=()):
    return Chart("Chart", "Caption", "x", "y", series, marks)


def data_of(html):
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', html)[1])


@pytest.mark.parametrize("kind", ["line", "points", "bars"])
def test_thinning_keeps_the_peaks(kind):
    y = np.random.default_rng(0).normal(size=500_000)
    y[123_457], y[400_001] = 50, -60
    html = html_of(chart_of(Series("s", np.arange(len(y)), y, kind)))
    (drawn,) = data_of(html)["series"]
    assert len(drawn["x"]) <= 3000
    assert {(123_457, 50), (400_001, -60)} <= set(zip(drawn["x"], drawn["y"], strict=True))
    assert "Thinned for display" in html


def test_rounding_keeps_small_steps_on_a_large_offset():
    x = 1.7e9 + np.arange(100) / 10
    (drawn,) = data_of(html_of(chart_of(Series("s", x, x))))["series"]
    np.testing.assert_allclose(drawn["x"], x, rtol=0, atol=1e-3)


def test_values_that_are_not_finite_become_gaps():
    series = Series("s", [1, 2, 3, 4], [1.0, np.nan, np.inf, None])
    data = data_of(html_of(chart_of(series, marks=[Mark("y", np.inf), Mark("x", 2)])))
    assert data["series"][0]["y"] == [1, None, None, None]
    assert [mark["ends"] for mark in data["marks"]] == [[2]]
    assert "no values to draw" in html_of(chart_of(Series("s", [1], [np.nan]), Series("t", [], [])))


def test_series_of_one_name_share_a_colour_and_a_legend_entry():
    html = html_of(chart_of(*(Series(name, [0, 1], [0, 1]) for name in "abab")))
    colours = [series["colour"] for series in data_of(html)["series"]]
    assert colours[0] == colours[2] != colours[1] == colours[3]
    assert re.findall(r'<button [^>]*value="(\w)"', html) == ["a", "b"]


@pytest.mark.parametrize(
    ("x", "kind", "axis"),
    [
        (["2024-01-01", "2024-01-02T06:00:00"], "line", "date"),
        (["2024-01-01", "2024-01-02"], "hbars", "category"),
        (["007", "8"], "bars", "category"),
        ([7, 8], "bars", "linear"),
    ],
)
def test_the_axis_follows_the_values(x, kind, axis):
    assert data_of(html_of(chart_of(Series("s", x, [1, 2], kind))))["axis"] == axis


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        ([0.5, 0.12345, None, np.nan], ["0.500", "0.123", "\N{EN DASH}", "\N{EN DASH}"]),
        ([1234567, np.int64(3), 2.0], ["1,234,567", "3", "2"]),
        ([12345.678, 0.012345, 3e-9, -np.inf], ["12,346", "0.0123", "3.00e-09", "-∞"]),
        (["12.5%", "0.8 (0.7 to 0.9)"], ["12.5%", "0.8 (0.7 to 0.9)"]),
    ],
)
def test_numbers_are_worded_and_set_right(cells, shown):
    html = html_of(ReportTable("Grid", "", ["n"], [[cell] for cell in cells]))
    assert re.findall(r'<td class="number">(.*?)</td>', html) == shown


def test_a_huge_page_is_cut_with_notes_to_under_ten_megabytes():
    noise = np.random.default_rng(0).normal(size=(5, 2400))
    chart = chart_of(*(Series("s", noise[0], y) for y in noise))
    grid = ReportTable("Grid", "", ["a", "b"], [["x" * 9000, 1.5]] * 50_000)
    html = html_of(*[chart] * 8, grid, *[Finding("kind", "message")] * 5000)
    assert len(html.encode()) < 10_000_000
    assert html.count('class="plot"') == 8
    assert "of 50,000 rows" in html
    assert "of 5,009 items" in html


def test_a_page_without_charts_carries_no_script():
    html = html_of("A file named \udcff.csv")
    assert "<script" not in html
    assert b"A file named ?.csv" in html.encode()


def test_plotly_is_not_imported():
    code = (
        "import sys; from runout.data.content import *; from runout.report import render;"
        "chart = Chart('', '', '', '', [Series('', [1], [1])]);"
        "html = render(Page('', '', sections=[Section('', [chart])]));"
        "print('plotly.js' in html, 'plotly' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"True", b"False"]
