"""What real exports hold beside breakdowns must move no count, trend or plan."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars import col

import runout
from runout.simulate.gearboxes import simulate_gearboxes

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")
START, DAYS, MACHINES = datetime(2019, 1, 1), 1460, 12


def orders(pace=lambda days: 1, seed=0):
    """At a pace of 1, each machine breaks down once in 30 days: 146 a year in all."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(0, DAYS, 3 * MACHINES * DAYS // 30))
    days = days[3 * rng.random(len(days)) < pace(days)]
    return pl.DataFrame(
        {
            "machine": [f"M{k}" for k in rng.integers(MACHINES, size=len(days))],
            "date": [START + timedelta(minutes=round(1440 * day)) for day in days],
            "cost": rng.gamma(3, 300, len(days)).round(),
            "type": "corrective",
        }
    )


CLEAN = orders()


def yearly(result):
    return result.decision["repairs"] / result.decision["to"] * 365


def kinds(result):
    return {finding.kind for finding in result.findings}


@pytest.mark.parametrize(
    ("status", "done", "void", "planned", "actual"),
    [
        ("STATUS", "CLOSE", "CAN", "ESTTOTALCOST", "ACTTOTALCOST"),
        ("System status", "TECO CNF", "CRTD DLFL", "Total planned costs", "Total actual costs"),
        ("Systemstatus", "TABG", "EROF LÖVM", "Gesamtkosten Plan", "Gesamtkosten Ist"),
    ],
)
def test_cancelled_orders_and_planned_figures_do_not_count(status, done, void, planned, actual):
    called_off = orders(seed=1).tail(40).with_columns(machine=pl.lit("M3"), state=pl.lit(void))
    log = pl.concat([CLEAN.with_columns(state=pl.lit(done)), called_off])
    log = log.select(
        "machine",
        "date",
        (col("date") + timedelta(days=14)).alias("Basic finish date"),
        col("state").alias(status),
        pl.lit(500.0).alias(planned),
        col("cost").alias(actual),
    )
    result = runout.repairs(log)
    assets = result.tables["assets"]
    assert (assets["repairs"].sum(), assets["cost"].sum()) == (len(CLEAN), CLEAN["cost"].sum())
    assert "availability" not in assets
    assert "systems" not in result.tables


def test_a_credit_lowers_the_cost_and_is_no_breakdown():
    credits = CLEAN[100:180].with_columns(col("date") + timedelta(days=20), -col("cost"))
    assets = runout.repairs(pl.concat([CLEAN, credits])).tables["assets"]
    assert assets["repairs"].sum() == len(CLEAN)
    assert assets["cost"].sum() == CLEAN["cost"].sum() + credits["cost"].sum()


def test_work_that_is_scheduled_ahead_does_not_lengthen_the_log():
    ahead = CLEAN[:150].with_columns(col("date") + timedelta(days=DAYS), type=pl.lit("preventive"))
    result = runout.repairs(pl.concat([CLEAN, ahead]))
    assert yearly(result) == pytest.approx(yearly(runout.repairs(CLEAN)), rel=0.01)
    assert result.summary["improving"] == []


def test_gaps_in_the_log_lower_no_rate():
    log = orders(lambda days: (abs(days - 300) > 100) & (abs(days - 1100) > 200))
    result = runout.repairs(log)
    assert yearly(result) == pytest.approx(146, rel=0.15)
    assert result.summary["improving"] == []
    assert result.tables["assets"]["start"].min() == log["date"].min()


def test_a_pause_in_every_year_is_no_gap():
    assert "log_coverage" not in kinds(runout.repairs(orders(lambda days: 3 * (days % 365 < 120))))


def test_a_step_in_all_machines_calls_for_no_overhaul():
    result = runout.repairs(orders(lambda days: 1 + 1.5 * (days > 900)))
    page, trends = result.page, {*result.tables["assets"]["trend"]}
    assert trends <= {"rising with the fleet", "steady"} and not result.summary["worsening"]
    assert "change in logging" in page.answer
    assert "Weigh an overhaul" not in page.action


def test_the_first_screen_tells_all_work_from_breakdowns_and_gives_the_constant_rate():
    overhaul = CLEAN[[200]].with_columns(machine=pl.lit("M7"), cost=1e5, type=pl.lit("preventive"))
    page = runout.repairs(pl.concat([CLEAN, overhaul])).page
    worst = CLEAN.group_by("machine").agg(pl.sum("cost")).top_k(1, by="cost")["machine"][0]
    assert page.answer.startswith("M7 is the costliest")
    assert f"in breakdowns alone, {worst} cost most" in page.answer
    assert f"give {len(CLEAN) / 4:.0f} repairs" in page.verdict_note


def test_no_life_runs_through_a_gap_in_the_log():
    rng = np.random.default_rng(0)
    days = (300 * rng.weibull(3, (200, 12))).cumsum(axis=1) - rng.uniform(0, 600, (200, 1))
    machine, _ = np.nonzero(kept := (days > 0) & (days < DAYS) & (abs(days - 700) > 180))
    dates = [START + timedelta(days=round(day)) for day in days[kept]]
    result = runout.life(failures=pl.DataFrame({"machine": machine, "date": dates}))
    assert "log_coverage" in kinds(result)
    assert result.summary["weibull"]["b10"]["value"] == pytest.approx(141.7, rel=0.15)
    assert result.summary["weibull"]["shape"] == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("question", [runout.anomaly, runout.diagnose])
def test_preventive_and_cancelled_orders_are_no_failures_for_any_question(question):
    readings = simulate_gearboxes(300, machines=3).select("machine", "time", "bearing_c", "oil_c")
    log = readings["machine", "time"].sort("machine", "time").gather_every(50, 49)
    log = log.with_columns(
        type=pl.Series(["corrective", "preventive", "corrective"] * 6),
        status=pl.Series(["closed", "closed", "cancelled"] * 6),
    )
    result = question(readings, id="machine", time="time", failures=log)
    assert {"work_types", "cancelled_orders"} <= kinds(result)
    if question is runout.anomaly:
        assert result.summary["failures"]["failures"] == 6
    else:
        assert result.baselines["run_to_failure"]["failures"] == 6


@pytest.mark.parametrize("total", [{}, {"Cost": col("cost")}])
@pytest.mark.parametrize("names", [("ACTLABCOST", "ACTMATCOST"), ("Labour cost", "Parts cost")])
def test_labour_and_material_are_summed_where_there_is_no_total(names, total):
    labour = pl.when(col("cost") > 500).then(500)
    parts = dict(zip(names, (labour, col("cost") - labour.fill_null(0)), strict=True))
    log = CLEAN[:150].select("machine", "date", **parts, **total, ESTTOTALCOST=1)
    result = runout.repairs(log)
    assets = result.tables["assets"].sort("machine")
    assert assets["cost"].sum() == CLEAN["cost"][:150].sum()
    assert result.model.score(log)["expected_cost"].sum() == pytest.approx(
        assets["expected_cost"].sum()
    )


@pytest.mark.parametrize("has_status", [True, False])
def test_orders_without_a_booked_cost_lower_no_plan(has_status):
    row = pl.int_range(pl.len())
    is_open = (row > 500) | ((row > 300) & (row % 3 == 0) & has_status)
    status = pl.when(is_open).then(pl.lit("In progress")).otherwise(pl.lit("closed"))
    log = CLEAN.with_columns(col("cost") * ~is_open, *[status.alias("status")] * has_status)
    plan = runout.repairs(log).decision
    assert plan["cost"] / plan["repairs"] == pytest.approx(900, rel=0.05)


@pytest.mark.parametrize(("delay", "is_one"), [(2, True), (15, False)])
def test_follow_ups_over_days_are_merged_and_relapses_over_weeks_are_not(delay, is_one):
    rng, again = np.random.default_rng(0), pl.concat([CLEAN] * 3).sample(fraction=0.6, seed=0)
    wait = pl.Series(rng.exponential(delay * 1440, again.height).astype(int))
    log = pl.concat([CLEAN, again.with_columns(col("date") + pl.duration(minutes=wait))])
    true = CLEAN.height if is_one else log.height
    assert runout.repairs(log).summary["repairs"] == pytest.approx(
        true, rel=0.08 if is_one else 0.01
    )


@pytest.mark.parametrize(("last", "is_clear"), [((100, 170, 45, 40), True), ((500,), False)])
def test_a_retired_machine_is_not_improving(last, is_clear):
    days = np.cumsum([22] * 15 + [*last] if is_clear else [22] * 8 + [*last] + [22] * 8)
    retired = CLEAN[: len(days)].with_columns(
        machine=pl.lit("old"), date=pl.Series([START + timedelta(float(day)) for day in days])
    )
    own = runout.repairs(pl.concat([CLEAN, retired])).tables["assets"].filter(machine="old")
    assert own["expected_repairs"].is_null().to_list() == [is_clear]
    assert own["trend"][0] == ("out of service" if is_clear else "steady")
