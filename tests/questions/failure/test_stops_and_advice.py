"""Failures that were logged late, and advice that agrees with the figures."""

import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import runout
from runout.decide import Costs
from runout.questions.failure._data import read_data
from runout.questions.failure._page import _stated
from runout.questions.failure._predictor import FailureRisks, FailureTarget
from runout.questions.failure.spec import FailureSpec

pytestmark = pytest.mark.filterwarnings("ignore::runout.FindingWarning")
MACHINES, HOURS, LATE = 8, 600, 4
QUICK = {"models": "boosting", "test_from": "2025-01-14", "threads": 1}


def table(machine, hours, **columns):
    time = pl.Series(np.round(hours * 3.6e9).astype(np.int64)).cast(pl.Duration("us"))
    time += datetime(2025, 1, 1)
    return pl.DataFrame({"machine": machine, "time": time, **columns}, nan_to_null=True)


def fleet(shape, seed=1000):
    """Hourly readings, of which ``shape`` changes ``vib`` by the hours left to the logged failure.

    Also whether each reading is one of the last ``LATE`` before a failure.
    """
    rng = np.random.default_rng(seed)
    machine, hour = np.divmod(np.arange(MACHINES * HOURS), HOURS)
    failed = np.flatnonzero((rng.random(len(hour)) < 0.016) & (hour > 20) & (hour < HOURS - 1))
    failed = failed[np.diff(failed, prepend=-99) > 14]
    left = np.r_[failed, np.inf][np.searchsorted(failed, np.arange(len(hour)))] - np.arange(
        len(hour)
    )
    vib = shape(rng.normal(5, 0.4, len(hour)) * (1 + machine / 4), left, hour)
    inputs = {"readings": table(machine, hour, vib=vib)}
    return inputs | {"failures": table(machine[failed], hour[failed] + 0.5)}, left < LATE


def data_of(**options):
    return read_data(FailureSpec.checked({"horizon": "8h"} | options))


STOPS = {
    "to zero": lambda vib, left, hour: vib * (left >= LATE),
    "to a floor": lambda vib, left, hour: np.where(left < LATE, vib / 5, vib),
    "runs down": lambda vib, left, hour: vib * np.interp(left, [2, 3, 4], [0, 0.55, 1]),
    "blank": lambda vib, left, hour: np.where(left < LATE, np.nan, vib),
    "frozen": lambda vib, left, hour: pl.Series(
        np.where(left < LATE, np.nan, vib), nan_to_null=True
    ).forward_fill(),
}
WARNINGS = {
    "rises": lambda vib, left, hour: vib * np.where(left < LATE, 3, 1),
    "steps down": lambda vib, left, hour: vib * np.where(left < LATE, 0.7, 1),
    "sinks to zero": lambda vib, left, hour: vib * np.minimum(left / 14, 1),
    "idles at night": lambda vib, left, hour: vib * (hour % 24 > 9),
}


@pytest.mark.parametrize("kind", STOPS)
def test_a_stopped_machine_is_not_learned_from(kind):
    inputs, stands = fleet(STOPS[kind])
    data = data_of(**inputs)
    assert data.labels.is_too_late[stands].mean() > 0.98
    assert data.labels.is_too_late[~stands].mean() < 0.002
    assert not data_of(**inputs, trust="vib").labels.is_too_late.any()


@pytest.mark.parametrize("kind", WARNINGS)
def test_real_warnings_and_idle_hours_are_no_late_failures(kind):
    assert not data_of(**fleet(WARNINGS[kind])[0]).labels.is_too_late.any()


def test_a_repair_logged_before_its_failure_is_no_warning():
    inputs, stands = fleet(lambda vib, left, hour: vib)
    orders = inputs["failures"].with_columns(pl.col("time").dt.offset_by(f"-{LATE}h"))
    is_too_late = data_of(**inputs, maintenance=orders).labels.is_too_late
    assert is_too_late[stands].mean() > 0.9
    assert not is_too_late[~stands].any()


def test_failures_logged_late_show_no_signal():
    result = runout.failure(**fleet(STOPS["to a floor"])[0], horizon="8h", **QUICK)
    assert result.verdict == "no signal"
    assert "'vib' had come to rest" in result.page.assumptions[0]
    assert not re.search(r"-[\d.]+%", result.page.verdict_note)
    tested, on_record = result.summary["events"]["failures"], result.summary["failures"]
    assert f"{tested} of the {on_record} failures on record" in result.page.verdict_note


@pytest.mark.parametrize("downtime", [None, "5h"])
def test_without_sensors_every_failure_can_be_warned_of(downtime):
    rng = np.random.default_rng(1000)
    failures = table(rng.integers(3, size=400), rng.uniform(0, 8000, 400))
    data = data_of(failures=failures, horizon="7d", downtime=downtime)
    every = data.labels.failures.timeline
    later = np.setdiff1d(np.arange(len(every)), every.offsets)  # the first begins the record
    assert np.isin(later, data.labels.next[data.y == 1]).all()


@pytest.mark.parametrize("seed", range(1000, 1002))
def test_actions_savings_shares_and_the_stated_threshold_agree(seed):
    rng = np.random.default_rng(seed)
    inputs, _ = fleet(lambda vib, left, hour: vib * (1 + 0.06 * np.maximum(8 - left, 0)), seed)
    costs = {"cost_miss": 10 ** rng.uniform(2.3, 4), "cost_false_alarm": 100}
    result = runout.failure(**inputs, horizon="8h", **costs, **QUICK)
    for rows in (result.predictions, result.tables["work_list"]):
        assert (rows.filter(action="run")["expected_saving"] <= 0).all()
        assert (rows.filter(action="visit")["expected_saving"] >= 0).all()
    shares = [own.get("failures_caught", 0) for own in result.baselines.values()]
    assert 0 <= min(shares) <= max(shares) <= 1
    work, stated = result.tables["work_list"], re.search(r"reaches (.+?)%", result.page.action)
    assert ((work["probability"] >= float(stated[1]) / 100) == (work["action"] == "visit")).all()


def test_no_run_stands_beside_a_saving_at_any_threshold():
    rng = np.random.default_rng(1000)
    for threshold in rng.random(20):
        risk, costs = rng.random(200), Costs(*rng.uniform(1, 100, 2))
        risks = FailureRisks(risk, risk >= threshold, risk[:, None], np.zeros((200, 0)))
        rows = risks.frame(FailureTarget(("1d",), (1.0,), (), costs), np.zeros((200, 0)))
        assert (rows.filter(action="run")["expected_saving"] <= 0).all()
        stated = float(_stated(threshold, rows["probability"]).removesuffix("%")) / 100
        assert ((risk >= stated) == risks.alarm).all()


def test_a_model_that_left_out_a_leak_scores_with_or_without_it():
    inputs, is_near = fleet(WARNINGS["rises"])
    flagged = inputs | {"readings": inputs["readings"].with_columns(doomed=is_near * 1)}
    result = runout.failure(**flagged, horizon="8h", **QUICK)
    assert "doomed" not in result.summary["inputs"]
    assert result.model.score(**flagged).equals(result.model.score(**inputs))
