"""Faults inside the data that is given as normal."""

import numpy as np
import polars as pl
import pytest
from plants import found

import runout
from runout.simulate.pumps import simulate_stationary

T = pl.col("t")
STREAM = simulate_stationary(2400, sensors=4, memory=0.5)


def learned(change, **options):
    return runout.anomaly(STREAM.with_columns(change)[:1500], time="t", **options)


@pytest.mark.parametrize(
    ("sensors", "size", "length"),
    [(["s2"], 10, 100), (["s2"], 3, 450), (["s2"], 500, 3), (["s1", "s2", "s3"], 20, 300)],
)
def test_a_fault_is_reported_not_learned_and_alarms_when_it_returns(sensors, size, length):
    during = T.is_between(600, 599 + length) | (T >= 2300)
    change = pl.col(sensors) + size * pl.col(sensors).std() * during
    result = learned(change)
    assert found(result, "fault_in_normal") <= set(sensors)
    assert "clearly abnormal. The gravest" in result.page.answer
    assert result.predictions["anomaly"][600 : 600 + length].mean() > 0.95
    alarm = result.model.score_with_findings(STREAM.with_columns(change)[1500:])[0]["alarm"]
    assert alarm[:800].mean() < 0.04 and alarm[800:].mean() > 0.9


def test_a_trusted_sensor_is_learned_as_it_is():
    result = learned(pl.col("s2") + 20 * T.is_between(600, 699), trust="s2")
    assert result.summary["rows_learned"] > 1490


@pytest.mark.parametrize(
    "change",
    [
        pl.col("s1") + 20 * (T % 200 < 30),
        pl.col("s1") + 20 * ((T + 1) % 10 < 3),
        pl.col("s1", "s2") + 30 * (T >= 750),
        pl.col("s1") + pl.Series(np.random.default_rng(0).normal(size=2400).cumsum()),
    ],
    ids=["a cycle", "a fast cycle", "two long modes", "drift"],
)
def test_what_recurs_or_drifts_is_normal(change):
    assert learned(change).summary["anomalies_found"] is None
