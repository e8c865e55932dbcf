from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import runout

START = datetime(2024, 1, 1)  # a Monday


def every(interval, count, start=START, **options):
    end = pl.select(pl.lit(start).dt.offset_by("50y" if interval[-1] in "oqyw" else "120d")).item()
    return pl.datetime_range(start, end, interval, eager=True, **options)[:count]


def forecast(times, y=None, **options):
    y = np.random.default_rng(0).normal(size=len(times)) if y is None else y
    options = {"time": "t", "horizon": 3, "order": "0,0,0"} | options
    return runout.forecast(pl.DataFrame({"t": times, "y": y}), **options)


def working(times):
    return times.filter((times.dt.weekday() < 6) & (times.dt.hour() < 8))


@pytest.mark.parametrize(
    "times",
    [
        every("1mo", 30),
        every("1mo", 30).dt.month_end(),
        every("1mo", 30, datetime(2024, 1, 15, 6)),
        every("1q", 20),
        every("1y", 20),
        every("1w", 30, datetime(2024, 1, 3)),
        every("1h", 50, datetime(2024, 1, 1, 0, 20)),
        working(every("1d", 44)),
        working(every("1h", 4 * 168 + 1)),
        every("1d", 92, time_zone="Europe/Berlin"),
        every("1h", 28, datetime(2024, 3, 30), time_zone="Europe/Berlin"),
        every("1h", 29, datetime(2024, 10, 26), time_zone="Europe/Berlin"),
        pl.Series([START + timedelta(milliseconds=20 * k) for k in range(40)]),
        pl.Series(np.arange(250, 10_000, 250)),
        pl.Series((0.05 + np.arange(40) / 10).round(2)),
    ],
)
def test_forecasts_go_on_as_the_times_would_despite_gaps(times):
    past = times[:-3].filter(~np.isin(np.arange(len(times) - 3), [4, 9, 10]))
    result = forecast(past, timezone=getattr(times.dtype, "time_zone", None))
    assert result.tables["forecast"]["t"].to_list() == times[-3:].to_list()
    assert any(finding.message.startswith("Found 3 steps") for finding in result.findings)


def test_gaps_keep_a_season_in_phase():
    hours = every("1h", 24 * 12)
    y = 10.0 * (hours.dt.hour() == 7).to_numpy() + np.random.default_rng(0).normal(0, 0.1, 288)
    kept = np.random.default_rng(1).random(288) > 0.25
    own = forecast(hours.filter(kept), y[kept], horizon="1d", order=()).tables["forecast"]
    assert len(own) == 24 and own.filter(pl.col("prediction") > 9)["t"].dt.hour().to_list() == [7]


def test_jittered_readings_keep_their_step():
    times = every("10m", 103)
    jitter = pl.Series(np.random.default_rng(0).integers(-40, 40, 100) * 10**6)
    result = forecast(times[:100] + jitter.cast(pl.Duration("us")))
    assert result.tables["forecast"]["t"].to_list() == times[100:].to_list()
    assert not {"gaps", "averaged"} & {finding.kind for finding in result.findings}


def test_uneven_readings_are_gathered_in_round_steps():
    seconds = np.random.default_rng(0).exponential(500, 300).cumsum()
    result = forecast([START + timedelta(seconds=each) for each in seconds])
    assert result.summary["step"] == "10 minutes"
    assert "uneven_times" in {finding.kind for finding in result.findings}


def test_every_averages_and_leaves_out_an_unfinished_step():
    hours = every("1h", 24 * 20 + 5)
    own = forecast(hours, hours.dt.hour(), every="1d").tables["forecast"]
    assert own.row(0)[:2] == (datetime(2024, 1, 21), 11.5)


def test_a_stray_early_time_is_left_out():
    result = forecast(pl.concat([pl.Series([datetime(1970, 1, 1)]), every("1h", 40)]))
    assert result.tables["series"]["readings"][0] == 40
    assert "cut" in {finding.kind for finding in result.findings}
