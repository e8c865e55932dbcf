from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

import runout
from runout.simulate.fleet import simulate_fleet


@dataclass(frozen=True)
class Plant:
    readings: pl.DataFrame  # in order of time, so that the machines take turns
    by_month: Path
    logs: dict
    question: dict
    result: runout.Result


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    fleet, folder = simulate_fleet(12, 200, 8), tmp_path_factory.mktemp("plant")
    readings = fleet.readings.sort("time", "machine")
    for (month,), rows in readings.group_by(pl.col("time").dt.month()):
        (folder / f"month={month}").mkdir()
        rows.write_parquet(folder / f"month={month}/part-0.parquet")
    logs = {
        "failures": fleet.failures.drop("component"),
        "maintenance": fleet.maintenance,
        "events": [fleet.errors, fleet.shifts],
        "attributes": [fleet.machines, fleet.operators],
    }
    question = {"id": "machine", "horizon": "48h", "models": "boosting", **logs}
    return Plant(readings, folder, logs, question, runout.failure(folder, **question))
