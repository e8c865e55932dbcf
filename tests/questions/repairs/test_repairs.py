from datetime import datetime, timedelta

import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

import runout
from runout.simulate.work_orders import simulate_work_orders
from runout.web.app._preview import preview
from runout.web.app._suggest import suggest

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")
FLEET = simulate_work_orders(10, rate=20)
ORDERS = FLEET.orders
PLAIN = ORDERS.drop("text", "system", "end")


@pytest.fixture(scope="module")
def result():
    return runout.repairs(ORDERS, text="text")


def test_the_planted_trends_and_the_costliest_machine_are_found(result):
    assert sorted(result.summary["worsening"]) == ["P-01", "P-02"]
    paid = ORDERS.group_by("machine").agg(pl.sum("cost")).sort("cost", descending=True)
    assert_frame_equal(result.tables["assets"]["machine", "cost"], paid)
    assert result.page.answer.startswith(f"{paid['machine'][0]} is the costliest machine")
    plan = result.decision
    assert plan["repairs_lower"] < FLEET.next_year.height < plan["repairs_upper"]
    assert result.tables["forecast"]["repairs"].sum() == pytest.approx(plan["repairs"])
    assert result.tables["spares"]["expected"].sum() == pytest.approx(plan["repairs"], rel=0.1)


def test_systems_and_problems_are_ranked(result):
    paid = ORDERS.drop_nulls("system").group_by("system").agg(pl.sum("cost"))
    assert_frame_equal(
        result.tables["systems"]["system", "cost"], paid.sort("cost", descending=True)
    )
    assert "pump" in result.tables["problems"]["problem"][0]
    assert any("model-labelled" in finding.message for finding in result.findings)


def test_the_saved_model_repeats_the_study(result, tmp_path):
    scores = runout.load(result.save(tmp_path)).score(ORDERS)
    own = result.tables["assets"].sort("machine").select(scores.drop("status").columns)
    assert_frame_equal(scores.drop("status"), own)


def test_exports_that_overlap_count_each_order_once(tmp_path):
    log = PLAIN["machine", "start", "cost"].sort("start")
    log = pl.concat([log[:101], log[100:]])  # two real orders that look alike
    log[:150].write_csv(tmp_path / "earlier.csv")
    log[50:].write_csv(tmp_path / "later.csv")
    found = runout.repairs(tmp_path)
    assert_frame_equal(found.tables["assets"], runout.repairs(log).tables["assets"])
    assert any("left out 100 rows" in each.message for each in found.findings)


def test_a_new_machine_gets_about_the_fleets_rate(result):
    (new,) = result.model.score(ORDERS.filter(type="corrective").head(1)).to_dicts()
    assert new["trend"] == "too few repairs"
    assert 8 < new["expected_repairs"] < 25 < new["expected_repairs_upper"] < 60


def test_observations_that_end_days_apart_retire_no_machine_and_one_huge_cost_is_named():
    ends = PLAIN.group_by("machine").agg(pl.max("start") + timedelta(3), status=0)
    log = PLAIN.with_columns(
        status=1, cost=pl.when(pl.row_index() == 50).then(1e9).otherwise("cost")
    )
    found = runout.repairs(pl.concat([log, ends], how="diagonal"), status="status")
    assert found.tables["assets"]["expected_repairs"].null_count() == 0
    assert "One breakdown cost 1,000,000,000" in " ".join(found.page.assumptions)


def regular(machine, days, every, hours):
    starts = [datetime(2020, 1, 1) + timedelta(day) for day in range(*days, every)]
    ends = [start + timedelta(hours=hours) for start in starts]
    return pl.DataFrame({"machine": machine, "start": starts, "end": ends, "cost": 100.0 * hours})


def test_rates_are_fair_to_the_time_in_service():
    log = [regular("old", (0, 2001), 20, 12), regular("new", (1600, 2001), 10, 24)]
    found = runout.repairs(pl.concat([*log, regular("sold", (0, 801), 20, 1)]))
    old, new, sold = found.tables["assets"].to_dicts()
    assert (old["mttr"], new["mttr"]) == pytest.approx((12, 24))
    assert (old["mtbf"], new["mtbf"]) == pytest.approx((19.5, 9), rel=0.02)
    assert (old["availability"], new["availability"]) == pytest.approx((0.975, 0.9), abs=0.003)
    assert "For its time in service, new is worse" in found.page.answer
    assert sold["expected_repairs"] is None
    assert found.decision["repairs"] == pytest.approx(365 / 20 + 365 / 10, rel=0.15)


@pytest.mark.parametrize("year", [1921, 2052])
def test_a_mistyped_date_moves_no_forecast(year):
    stray = PLAIN.filter(type="corrective").head(1).with_columns(start=datetime(year, 3, 1))
    clean, found = runout.repairs(PLAIN), runout.repairs(pl.concat([PLAIN, stray]))
    assert found.decision["repairs"] == pytest.approx(clean.decision["repairs"], rel=0.02)
    assert found.summary["worsening"] == clean.summary["worsening"]


def test_a_pause_after_a_bunch_of_repairs_retires_no_machine():
    orders = simulate_work_orders(60, bunching=2, worsening=0, staggered=0).orders
    assets = runout.repairs(orders["machine", "start", "type"]).tables["assets"]
    assert assets["expected_repairs"].null_count() == 0


def test_spares_count_the_quantities_of_parts():
    log = ORDERS.drop("text").rename({"system": "part"}).with_columns(quantity=4)
    found = runout.repairs(log, horizon="26w")
    assert found.tables["spares"]["expected"].sum() == pytest.approx(
        4 * found.decision["repairs"], rel=0.1
    )


def test_a_steady_fleet_shows_no_signal_and_keeps_its_plan():
    steady = simulate_work_orders(12, worsening=0, unlike=0, staggered=0).orders
    found = runout.repairs(steady["machine", "start", "type"])
    assert (found.page.verdict, found.summary["worsening"]) == ("no signal", [])
    assert found.decision["repairs"] == pytest.approx(144, rel=0.15)


SMALL = {
    "two orders": PLAIN.filter(type="corrective").head(2),
    "one machine": ORDERS.filter(machine="P-04"),
    "one order each": PLAIN.filter(type="corrective").unique("machine", maintain_order=True),
    "free": PLAIN.with_columns(cost=0.0),
    "one with costs": PLAIN.with_columns(pl.when(col("machine") == "P-03").then("cost")),
    "credits": PLAIN.with_columns(col("cost") * pl.when(machine="P-03").then(-1).otherwise(1)),
    "only services cost": PLAIN.with_columns(pl.when(type="preventive").then("cost")),
    "no lengths": ORDERS.drop("text").with_columns(end="start"),
    "ages": pl.DataFrame({"machine": [*"aabbc"], "age": [0, 5, 3, 3, 0]}),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SMALL)
def test_a_thin_log_gets_an_answer(name):
    found = runout.repairs(SMALL[name])
    assert 0 <= found.decision["repairs_lower"] <= found.decision["repairs_upper"]
    assert "n/a" not in f"{found.page.answer} {found.page.action} {found.page.figures}"


@pytest.mark.parametrize(
    ("log", "options", "words"),
    [
        (PLAIN.filter(type="corrective").head(1), {}, "no length of time"),
        (PLAIN, {"horizon": "30y"}, "twice as long"),
        (PLAIN, {"horizon": 30}, "needs a unit"),
    ],
)
def test_refusals(log, options, words):
    with pytest.raises(runout.InputError, match=words):
        runout.repairs(log, **options)


def test_the_valve_seats_give_the_published_means(public_data):
    file = public_data / "valve-seats" / "valve-seats.csv"
    mcf = runout.repairs(file, id="id", time="time", status="status").tables["mcf"]
    means = [mcf.filter(col("age") <= age)["mean"][-1] for age in (300, 400, 600)]
    assert means == pytest.approx([0.4634, 0.6585, 1.0143], abs=5e-5)


def test_the_excavators_as_exported(public_data):
    found = runout.repairs(public_data / "excavators" / "excavators.csv")
    assert found.tables["assets"]["Asset"].to_list() == [*"CDEBA"]
    assert found.tables["assets"].drop_nulls("expected_repairs")["Asset"].to_list() == [*"CDE"]


def test_describe_points_at_the_costliest_machine_and_charts_no_costs(result):
    page = runout.describe(ORDERS).page
    assert f"{result.summary['worst']['machine']} is the costliest" in page.answer
    assert "runout repairs" in page.action
    control = (s.blocks for s in page.sections if s.title == "Control charts")
    assert all(isinstance(block, str) for blocks in control for block in blocks)


def test_the_workbench_takes_the_machine_and_not_the_orders_number(tmp_path):
    ORDERS.with_row_index("order_id").write_csv(file := tmp_path / "orders.csv")
    filled = suggest("repairs", {file.name: preview(file, {})})
    assert (list(filled["id"]), filled["time"], filled["component"]) == (
        ["machine"],
        "start",
        "system",
    )
