"""Looking up a flagged unit in the report: its reasons, and a what-if that equals scoring."""

import browser
import numpy as np
import polars as pl
import pytest
from plants import line, quick

from runout.data.content import UnitLookup

pytestmark = pytest.mark.filterwarnings("ignore:.*has drifted")
COSTS = {"cost_miss": 10, "cost_false_alarm": 1}
NAME = "<b>U&1</b>"


def lookup_of(result):
    blocks = (block for section in result.page.sections for block in section.blocks)
    return next(block for block in blocks if isinstance(block, UnitLookup))


@pytest.fixture(scope="module")
def table():
    is_new, units = pl.int_range(300) >= 260, line(300).drop("yield")
    worst = units.tail(40).sort("pressure")["unit"][-1]
    return units.with_columns(
        pl.when(~is_new).then("result"), pl.col("unit").replace(worst, NAME), day=pl.int_range(300)
    )


@pytest.fixture(scope="module")
def result(table):
    return quick(table, id="unit", time="day", models="lasso,boosting", **COSTS)


def scores_of_changes(result, table, column):
    """What the look-up shows, and what the saved model gives for the same changed units."""
    lookup, rows, shown = lookup_of(result), [], []
    by_name = {row["unit"]: row for row in table.iter_rows(named=True)}
    for unit in (unit for unit in lookup.units if unit.changes):
        rows.append(row := by_name[unit.name])
        shown.append(unit.value)
        for place, own, values in unit.changes:
            dial = lookup.inputs[place]
            assert own == row[dial.name]
            cells = dial.labels if dial.numbers is None else dial.numbers
            rows += [row | {dial.name: cell} for cell in cells]
            shown += values
    assert len(rows) > 100
    changed = pl.DataFrame(rows, table.schema).with_columns(unit=pl.int_range(len(rows)))
    # Side by side, a unit's copies would look like a frozen sensor.
    scores = result.model.score(changed[np.argsort(np.arange(len(rows)) % 29, kind="stable")])
    return shown, scores.sort(pl.col("unit").cast(int))[column].to_numpy()


def test_every_flagged_unit_has_the_reasons_of_its_risk(result):
    flagged = result.predictions.filter(pl.col("action") != "pass")
    units = {unit.name: unit for unit in lookup_of(result).units}
    assert units.keys() == set(flagged["unit"])
    assert len(units) > 30
    for name, risk in flagged.filter(status="ok").select("unit", "probability").iter_rows():
        total = units[name].base + sum(size for _, size in units[name].steps)
        assert 1 / (1 + np.exp(-total)) == pytest.approx(risk, abs=1e-4)


def test_a_what_if_is_the_score_of_the_changed_unit(result, table):
    shown, scored = scores_of_changes(result, table, "probability")
    assert shown == pytest.approx(100 * scored, abs=1e-4)


def test_so_it_is_for_a_number_beside_a_derived_column():
    table = line().drop("result").with_columns(pl.col("yield") + pl.col("humidity") ** 2 / 80)
    result = quick(table, target="yield", id="unit", bad_below=106, derive="wet=humidity*humidity")
    shown, scored = scores_of_changes(result, table, "prediction")
    assert shown == pytest.approx(scored, rel=1e-6)


def test_so_it_is_for_a_sensor_whose_trace_comes_from_another_unit():
    table, noise = line().drop("yield", "humidity"), np.random.default_rng(0).normal(size=2880)
    traces = table.select("unit", "pressure").join(pl.DataFrame({"t": range(12)}), how="cross")
    traces = traces.with_columns(pl.col("pressure") + noise, flow=noise[::-1])
    table = table.drop("pressure")
    result = quick(table, traces=traces, id="unit", along="t", **COSTS)
    lookup = lookup_of(result)
    _, _, values = next(
        change for change in lookup.units[0].changes if "pressure" in lookup.inputs[change[0]].name
    )
    # The unit with the trace of each unit in turn.
    row = table.filter(pl.col("unit") == lookup.units[0].name).drop("unit", "result")
    flow = traces.filter(pl.col("unit") == lookup.units[0].name).select("t", "flow")
    swapped = traces.drop("flow").join(flow, on="t")
    scored = result.model.score(table.select("unit").join(row, how="cross"), traces=swapped)
    assert np.ptp(values) > 20
    gaps = np.abs(100 * scored["probability"].to_numpy() - np.array(values)[:, None])
    assert gaps.min(axis=1).max() < 1e-6


def test_a_unit_is_found_by_its_name(result, tmp_path):
    units = {unit.name: unit for unit in lookup_of(result).units}
    with browser.opened(result.save(tmp_path) / "report.html") as (page, errors, requests):
        figure = page.locator("figure", has=page.locator(".lookup"))
        for name in ([name for name in units if units[name].steps][-1], NAME):
            figure.get_by_label("Unit", exact=True).fill(name.lower())
            assert figure.locator(".unit strong").inner_text() == name
            bars = figure.locator(".fall").evaluate("plot => plot.data.flatMap((t) => t.x)")
            sizes = [size for _, size in units[name].steps]
            assert sorted(bars) == pytest.approx(sorted(sizes), rel=1e-4)
        _, own, values = units[NAME].changes[0]
        curve, point = figure.locator(".profile").first.evaluate("plot => plot.data")
        assert (point["x"], point["y"]) == ([own], [pytest.approx(units[NAME].value)])
        assert curve["x"] == sorted(curve["x"])
        assert curve["y"][0] == pytest.approx(values[0])
        assert figure.locator(".profile").first.evaluate("p => p.layout.yaxis.range[0]") <= 0
        figure.get_by_label("Unit", exact=True).fill(NAME[:-1])  # may be a unit that passed
        assert "No unit" in figure.inner_text()
        assert not figure.locator(".fall").is_visible()
        assert (errors, requests) == ([], [])
