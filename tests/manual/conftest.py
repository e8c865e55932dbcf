"""The files that the manual's examples name: simulated, and smaller than the demos'."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from plants import line

from runout.pipeline.registry import module_of
from runout.simulate.bonding import simulate_bonding
from runout.simulate.fab import simulate_fab
from runout.simulate.fleet import simulate_fleet

SMALL_DEMOS = {
    "quality": ("simulate_bonding", {"wafers": 120, "pending": 0}),
    "failure": ("simulate_fleet", {"machines": 8, "days": 200, "every": 12}),
    "life": ("simulate_wear", {"failed": 5, "running": 2}),
    "anomaly": ("simulate_pumps", {"healthy_days": 7}),
    "curves": ("simulate_curing", {}),
    "compare": ("simulate_coating", {}),
    "repairs": ("simulate_work_orders", {"machines": 6}),
    "optimize": ("simulate_painting", {"parts": 80}),
    "forecast": ("simulate_furnaces", {"count": 2, "days": 14}),
    "wafers": ("simulate_sort", {"wafers": 120}),
    "diagnose": ("simulate_callouts", {"count": 500}),
}


def lives():
    rng, age = np.random.default_rng(0), np.arange(1, 301)
    cycles, rates = np.tile(np.arange(12) / 100, 8), np.repeat(rng.normal(6, 1, 8), 12)
    hours, fade = 1000 * rng.weibull(2, 200), 0.02 * age**0.5
    cracks = {"specimen": np.repeat(range(8), 12), "megacycles": cycles}
    cell = {"cycle": age, "celsius": rng.normal(25, 2, 300)}
    drives = {"model": ["A", "B"] * 100, "temp": rng.normal(35, 3, 200)}
    return {
        "cracks": cracks | {"inches": 0.9 * np.exp(rates * cycles) + rng.normal(0, 0.005, 96)},
        "cell": cell | {"capacity": 2 - fade + rng.normal(0, 0.005, 300)},
        "cages": {"hours": hours.round(), "event": hours < 900, "count": rng.integers(1, 5, 200)},
        "drives": drives | {"days": np.minimum(hours, 900), "status": hours < 900},
    }


def predictions():
    rng, day = np.random.default_rng(0), np.tile(np.arange(50), 4)
    risk, dates = rng.random(200), np.datetime64("2026-01-01") + day
    alarms = {"machine": np.repeat(range(4), 50), "day": dates, "failure": day % 20 == 19}
    return {
        "predictions": {"failed": rng.random(200) < risk**3, "risk": risk},
        "alarms": alarms | {"alarm": day % 20 > 17},
    }


def exports():
    with xlsxwriter.Workbook("export.xlsx") as book:
        line(30).write_excel(book, "March")
    bonding = simulate_bonding(30, pending=0)
    return {
        "results": bonding.wafers.rename({"outcome": "result"}),
        "traces/monday": bonding.traces,
        "new-results": bonding.wafers.drop("outcome"),
        "new-traces": bonding.traces,
    }


def new_wafers():
    bonding = simulate_bonding(10, pending=0, seed=1)
    return {"new-wafers": bonding.wafers.drop("outcome"), "new-traces": bonding.traces}


TABLES = {
    "describe": lambda: vars(simulate_fleet(4, 60)) | {"wafers": simulate_fab(lots=30)},
    "evaluate": predictions,
    "inputs": exports,
    "life": lives,
    "quality": new_wafers,
    "selecting": lambda: {"wafers": simulate_fab(lots=20, bad_rate=0.2)},
}


@pytest.fixture
def among_its_files(page, tmp_path, monkeypatch):
    """Moves into a folder with the files of a page's examples."""
    question, folder = {"watch": "anomaly"}.get(page.stem, page.stem), tmp_path / "inputs"
    if question in SMALL_DEMOS:
        demo, (name, sizes) = module_of(question, "demo"), SMALL_DEMOS[question]
        monkeypatch.setattr(demo, name, partial(getattr(demo, name), **sizes))
        demo.prepare(tmp_path, 0)
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    for name, table in TABLES.get(page.stem, dict)().items():
        Path(name).parent.mkdir(exist_ok=True)
        pl.DataFrame(table).write_csv(f"{name}.csv")
