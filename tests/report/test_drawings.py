import browser
import numpy as np
import pytest

from runout.data.content import (
    Beeswarm,
    NetworkDiagram,
    Page,
    Profiler,
    ProfilerBand,
    ProfilerCurve,
    Section,
    Series,
    Slider,
    SwarmRow,
    Waterfall,
    WhatIf,
)
from runout.report import render

NAME = "<b>%{x}</b>"
STEPS = [("piston force, 12 to 15 s", 2.0), (NAME, -0.5), ("chuck", 0.75), ("lot size", -1.0)]
X = np.linspace(0, 10, 11)


def drawings():
    random = np.random.default_rng(0)
    shades = random.random(5000)
    rows = [
        SwarmRow("piston force", shades**3, np.where(shades < 0.1, np.nan, shades)),
        SwarmRow(NAME, random.normal(0, 0.1, 300)),
        SwarmRow("empty", [np.nan]),
    ]
    dials = [Slider("heat", ["10", "20", "30"], 1), Slider(NAME, ["off", "<i>on</i>"], 0)]
    # The terms are 1, heat and heat x switch.
    factors = [np.array([[1, -1, -1], [1, 0, 0], [1, 1, 1]]), np.array([[1, 1, 0], [1, 1, 1]])]
    band = ProfilerBand("95% band", np.full(11, 9.0), np.diag([0, 16.0, 0])[None], np.ones((1, 11)))
    target = Series("target", X, 2 * X, "dashed", "bad")
    panel = ProfilerCurve(
        "time", NAME, "predicted", X, np.array([X, X / 2, X * 0 + 3]), band, [target]
    )
    nodes = [NAME, *(f"upper chamber pressure {i}" for i in range(29))]
    arcs = [(i, (i * 7 + 1) % 30, (i + 1) / 30) for i in range(30)]
    return [
        Beeswarm("swarm", "", "push", rows),
        Waterfall("fall", "", "yield", 90, STEPS),
        Waterfall("force", "", "yield", 90, STEPS, "force"),
        WhatIf("what if", "", "yield", dials, np.array([[1, 2], [3, 4], [5, np.nan]])),
        Profiler("profiler", "", dials, factors, [panel], [("Best", [2, 1])]),
        NetworkDiagram("network", "", nodes, arcs),
    ]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    path = tmp_path_factory.mktemp("drawings") / "report.html"
    path.write_text(render(Page("", "", sections=[Section("", drawings())])), encoding="utf-8")
    with browser.opened(path, width=browser.PHONE) as (page, errors, requests):
        yield page
        assert (errors, requests) == ([], [])


def figure(live, title):
    return live.locator("figure", has=live.get_by_role("heading", name=title, exact=True))


def traces(plot):
    return plot.evaluate("plot => plot.data")


def test_all_fit_a_phone_and_names_stay_text(live):
    assert live.evaluate("document.documentElement.scrollWidth") <= browser.PHONE
    assert live.locator("figure b, .dial i").count() == 0
    for one in live.locator("figure").all():
        assert NAME in one.inner_text()


def test_a_swarm_is_thickest_where_values_crowd(live):
    grey, shaded, plain = traces(figure(live, "swarm").locator(".plot"))
    assert max(grey["x"]) <= 0.001 <= min(shaded["x"])
    assert max(shaded["x"]) > 0.99
    offsets, values = np.abs(np.array(plain["y"]) - 1), np.abs(plain["x"])
    assert 0.4 >= offsets.max() - 1e-9 > 2 * offsets[values > 0.2].max()


def test_steps_run_from_the_base_to_the_total(live):
    raises, lowers = traces(figure(live, "fall").locator(".plot"))
    assert (raises["base"], lowers["base"]) == ([90, 91.5], [92, 92.25])
    raises, lowers = traces(figure(live, "force").locator(".plot"))
    assert (raises["base"], lowers["base"]) == ([89.25, 88.5], [92.75, 92.25])
    assert "total 91.25" in figure(live, "force").inner_text()


def test_the_keyboard_moves_a_prediction_and_the_other_profiles(live):
    block = figure(live, "what if")
    assert block.locator(".prediction").inner_text() == "3.00"
    block.get_by_role("slider", name=NAME).press("ArrowRight")
    assert block.locator(".prediction").inner_text() == "4.00"
    assert traces(block.locator(".profile").first)[0]["y"] == [2, 4, None]
    block.get_by_role("slider", name="heat").press("End")
    assert block.locator(".prediction").inner_text() == "not known"


def test_a_profiler_redraws_its_curve_and_band(live):
    block = figure(live, "profiler")
    _, band, curve = traces(block.locator(".panel"))
    assert (curve["y"], band["y"][:11]) == (list(X), list(X + 3))
    block.get_by_role("button", name="Best").click()
    _, band, curve = traces(block.locator(".panel"))
    assert (curve["y"], band["y"][:11]) == (list(1.5 * X + 3), list(1.5 * X + 8))
    assert block.locator("output").all_inner_texts() == ["30", "<i>on</i>"]


def test_a_slider_hides_weak_arcs_and_labels_do_not_collide(live):
    block = figure(live, "network")
    assert block.locator(".arc").count() == 30
    block.get_by_role("slider").press("End")
    assert block.locator(".arc").count() == 1
    boxes = block.locator("text").evaluate_all("all => all.map(t => t.getBoundingClientRect())")
    for i, one in enumerate(boxes):
        assert 0 <= one["left"] < one["right"] <= browser.PHONE
        for other in boxes[:i]:
            beside = one["left"] > other["right"] or other["left"] > one["right"]
            assert beside or one["top"] >= other["bottom"] or other["top"] >= one["bottom"]


def test_drawings_without_values_say_so():
    empty = [Beeswarm("", "", "", []), Waterfall("", "", "", 1, []), NetworkDiagram("", "", [], [])]
    assert render(Page("", "", sections=[Section("", empty)])).count("no values to draw") == 3


def test_every_bar_of_a_waterfall_has_its_amount(live):
    shown = (
        figure(live, "fall")
        .locator(".bartext")
        .evaluate_all(
            "all => all.filter(t => t.getBoundingClientRect().width > 8).map(t => t.textContent)"
        )
    )
    assert sorted(map(float, shown)) == sorted(size for _, size in STEPS)


def test_profiles_are_true_to_scale_and_print_side_by_side(live, tmp_path):
    dials = [Slider(name, ["1", "2", "10"], 0, [1, 2, 10]) for name in "abcd"]
    block = WhatIf("what if", "", "yield", dials, np.arange(81.0).reshape(3, 3, 3, 3))
    path = tmp_path / "report.html"
    path.write_text(render(Page("", "", sections=[Section("", [block], "why")])), encoding="utf-8")
    with browser.tab(live.context.browser, path.as_uri()) as (page, _, _):
        page.wait_for_selector("body[data-drawn]")
        assert traces(page.locator(".profile").first)[0]["x"] == [1, 2, 10]
        # Printing lays the page out anew, and draws nothing again.
        page.evaluate("Plotly.react = () => {}")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 690, "height": 1000})
        for dial in page.locator(".dial").all():
            room, chart = dial.bounding_box(), dial.locator(".main-svg").first.bounding_box()
            assert 100 < chart["width"] <= room["width"] + 1
