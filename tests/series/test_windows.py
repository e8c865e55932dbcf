import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runout.data.as_of import next_entry, time_since, window_counts
from runout.data.fleet import Timeline
from runout.series.windows import rolling, tumbling


def timeline(per_machine):
    times = np.array([time for own in per_machine for time in sorted(own)], float)
    return Timeline(times, np.cumsum([0, *map(len, per_machine)]))


def brute_force(times, values):
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    if not len(values):
        return [np.nan] * 5
    sd = values.std(ddof=1) if len(values) > 1 else np.nan
    slope = np.polyfit(times - times[0], values, 1)[0] if np.ptp(times) else np.nan
    return [values.mean(), sd, values.min(), values.max(), slope]


TIMES = st.lists(st.lists(st.integers(0, 40), max_size=25), min_size=3, max_size=3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(TIMES, TIMES, st.integers(1, 20), st.integers(0, 99))
def test_windows_match_brute_force(stamps, moments, width, seed):
    readings, at, rng = timeline(stamps), timeline(moments), np.random.default_rng(seed)
    values = np.where(rng.random(len(readings)) < 0.2, np.nan, rng.normal(size=len(readings)))
    rolled, blocks = (each(readings, values, at, width) for each in (rolling, tumbling))
    number, since, after = (
        window_counts(readings, at, width),
        time_since(readings, at),
        next_entry(readings, at),
    )
    for place, (machine, now) in enumerate(zip(at.machines, at.times, strict=True)):
        times, own = readings.times, readings.machines == machine
        for found, end in ((rolled, now), (blocks, now // width * width)):
            inside = own & (times > end - width) & (times <= end)
            expected = brute_force(times[inside], values[inside])
            assert found[:, place] == pytest.approx(expected, abs=1e-9, nan_ok=True)
        past = times[own & (times <= now)]
        assert number[place] == np.sum(past > now - width)
        assert since[place] == pytest.approx(now - past[-1] if len(past) else np.nan, nan_ok=True)
        assert after[place] == next(iter(np.flatnonzero(own & (times > now))), -1)


def test_large_offsets_and_spikes_leave_no_trace():
    times = 1.7e9 + np.arange(200.0)
    values = 1e9 + np.random.default_rng(0).normal(size=200)
    values[20], values[150:] = 1e30, 1e9
    readings = Timeline(times, np.array([0, 200]))
    found = rolling(readings, values, readings, 10)
    for end in (30, 31, 100):
        own = slice(end - 9, end + 1)
        assert found[1::3, end] == pytest.approx(brute_force(times[own], values[own] - 1e9)[1::3])
    assert not found[1::3, 160:].any()  # a stuck sensor has exactly no spread and no slope


def test_threads_share_out_every_machine():
    lengths = np.array([0, 150_000, 0, 60_000, 3, 0])
    times = np.concatenate([np.arange(float(length)) for length in lengths])
    readings = Timeline(times, np.cumsum([0, *lengths]))
    assert np.array_equal(rolling(readings, times, readings, 4)[2], np.maximum(times - 3, 0))
