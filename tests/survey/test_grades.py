from datetime import datetime

import numpy as np
import polars as pl
import pytest

from runout.survey.grades import grade_columns
from runout.survey.table import SurveyTable

ROWS = 600


def noise(seed=0, rows=ROWS):
    return np.random.default_rng(seed).normal(50, 2, rows)


def graded(values):
    sheet = SurveyTable.arranged("file", pl.DataFrame({"x": values}, nan_to_null=True))
    return grade_columns(sheet, {})[0]


def changed(values, rows, to):
    values[rows] = to
    return values


def fleet(minutes, values=None):
    """Machines that report side by side, as a historian interleaves them."""
    frame = pl.concat(
        pl.DataFrame({"machine": name, "at": pl.Series(np.array(at) * 60_000, dtype=pl.Int64)})
        for name, at in minutes.items()
    )
    frame = frame.with_columns(
        pl.col("at").cast(pl.Duration("ms")) + datetime(2026, 3, 1),
        x=noise(rows=len(frame)) if values is None else values,
    ).sort("at")
    return {
        grade.name: {remark.kind: remark.text for remark in grade.remarks}
        for grade in grade_columns(SurveyTable.arranged("file", frame, ("machine",), "at"), {})
    }


@pytest.mark.parametrize(
    "values",
    [
        noise(),
        noise().round(),
        noise().round() + noise(1) / 500,
        np.exp(noise() - 50),
        np.random.default_rng(0).uniform(size=ROWS),
        np.repeat(noise(rows=60), 25),
        changed(noise(), np.arange(ROWS) % 100 < 15, 50.0),
        ["a", "b", "c"] * 20,
    ],
    ids=["normal", "coarse", "jittering steps", "skewed", "flat", "per lot", "resting", "labels"],
)
def test_sound_columns_are_good(values):
    assert graded(values).remarks == ()


@pytest.mark.parametrize(
    ("values", "kind", "grade", "words"),
    [
        (changed(noise(), slice(0, 60), np.nan), "missing", "fair", "10% missing"),
        (changed(noise(), slice(0, 420), np.nan), "missing", "poor", "70% missing"),
        (np.full(ROWS, np.nan), "missing", "poor", "empty"),
        (np.full(ROWS, 7.0), "constant", "poor", "always 7"),
        (changed(noise(), slice(99, 139), 51.5), "stuck", "fair", "51.5 for 40 rows from row 100"),
        (changed(noise(), slice(99, None), 51.5), "stuck", "poor", "501 rows"),
        (noise().cumsum(), "counter", "fair", "only rises"),
        (np.arange(ROWS) % 100 * 2.5, "counter", "fair", "5 resets"),
        (noise() + 20 * (np.arange(ROWS) % 3), "operating_modes", "fair", "3 operating modes"),
        (noise(rows=12), "short_history", "fair", "only 12 values"),
        ([f"SN{i}" for i in range(ROWS)], "label", "fair", "no input"),
    ],
)
def test_a_planted_fault_is_the_only_remark(values, kind, grade, words):
    found = graded(values)
    assert ([remark.kind for remark in found.remarks], found.grade) == ([kind], grade)
    assert words in found.remarks[0].text


def test_machines_that_share_stamps_have_no_repeats():
    steady = range(0, 1000, 10)
    assert fleet({"a": steady, "b": steady})["at"] == {"sampling_rate": "a reading every 10 min"}


def test_time_is_judged_per_machine():
    steady = list(range(0, 1000, 10))
    holed = [minute for minute in steady if not 300 < minute < 420]
    found = fleet({"a": [*steady, 990], "b": holed, "c": range(0, 1000, 2), "d": steady[:4]})["at"]
    assert found["repeated_stamps"].startswith("1 row ")
    assert found["gaps"].startswith("1 gap ")
    assert "2 h, after 2026-03-01 05:00 (machine b)" in found["gaps"]
    assert "from every 2 min to every 10 min" in found["sampling_rate"]
    assert "1 of 4 ids, such as machine d" in found["short_history"]


def test_stuck_sensors_and_counters_are_seen_through_interleaved_machines():
    minutes = {"a": range(300), "b": range(300)}
    assert "(machine b)" in fleet(minutes, changed(noise(), slice(400, 450), 50.0))["x"]["stuck"]
    assert list(fleet(minutes, noise().cumsum())["x"]) == ["counter"]


def test_events_have_no_gaps():
    rng = np.random.default_rng(0)
    found = fleet({name: rng.integers(1, 3000, 50).cumsum() for name in "ab"})["at"]
    assert list(found) == ["sampling_rate"]
    assert "no fixed rate" in found["sampling_rate"]
