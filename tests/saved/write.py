"""Write a small study, model and expected scores of each question, from simulated data.

    python tests/saved/write.py [NAME ...]

Later releases must open these files and give the same scores, so run this only for a question
that is new, or when the format of model files has changed on purpose.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
from runout.questions._registry import module_of
from runout.questions._study import study_text

import runout
from runout.simulate.bonding import simulate_bonding
from runout.simulate.callouts import simulate_callouts
from runout.simulate.curing import simulate_curing
from runout.simulate.fleet import simulate_fleet
from runout.simulate.furnaces import simulate_furnaces
from runout.simulate.pumps import simulate_pumps
from runout.simulate.wafers import die_table, draw_map
from runout.simulate.wear import simulate_wear
from runout.store.files import write_table

HERE = Path(__file__).parent
# Each case gives its question, its tables by option, its other options and what is scored.


def quality():
    line = simulate_bonding(wafers=60, pending=6)
    traces = line.traces.filter(pl.int_range(pl.len()).over("wafer") % 8 == 0)
    options = {"target": "outcome", "id": "wafer", "along": "time_s", "models": "lasso,boosting"}
    return "quality", {"table": line.wafers, "traces": traces}, options, ["table", "traces"]


def failure():
    fleet = simulate_fleet(machines=8, days=240, every=24)
    tables = {name: getattr(fleet, name) for name in ("readings", "failures", "maintenance")}
    tables["events"] = {"errors": fleet.errors, "shifts": fleet.shifts.gather_every(20)}
    tables["attributes"] = {"machines": fleet.machines}
    return "failure", tables, {"horizon": "3d", "models": "boosting"}, list(tables)


def life():
    readings = simulate_wear(failed=8, running=3).readings
    readings = readings.filter(pl.int_range(pl.len()).reverse().over("pump") % 4 == 0)
    options = {"id": "pump", "time": "day", "failed": "status", "settings": "speed_rpm"}
    return "life", {"readings": readings}, options, ["readings"]


def lifetimes():
    readings = simulate_wear(failed=30, running=10).readings
    table = readings.group_by("pump", maintain_order=True).last()["pump", "day", "status"]
    return (
        "life",
        {"readings": table},
        {"id": "pump", "age": "day", "failed": "status"},
        ["readings"],
    )


def anomaly():
    healthy = simulate_pumps(healthy_days=3, later_days=14).healthy.gather_every(2)
    return "anomaly", {"normal": healthy}, {"id": "pump", "time": "time"}, ["normal"]


def curves():
    traces = simulate_curing(runs=30).traces
    traces = traces.filter(pl.int_range(pl.len()).over("run") % 3 == 0)
    return "curves", {"traces": traces}, {"id": "run", "along": "time_min"}, ["traces"]


def forecast():
    plant = simulate_furnaces(count=2, days=10)
    options = {"id": "furnace", "time": "time", "target": "exhaust_c", "horizon": "6h"}
    return (
        "forecast",
        {"series": plant.readings, "future": plant.plan},
        options,
        ["series", "future"],
    )


def wafers():
    rng, patterns = np.random.default_rng(0), ["none", "centre", "edge-ring"] * 12
    grids = [draw_map(rng, patterns=(name,) * (name != "none"), size=12) for name in patterns]
    names = [f"W{place}" for place in range(len(grids))]
    labels = pl.DataFrame({"wafer": names, "pattern": patterns})
    tables = {"maps": {"dies": die_table(grids, names), "labels": labels}}
    return "wafers", tables, {"target": "pattern", "id": "wafer", "models": "boosting"}, ["dies"]


def diagnose():
    options = {"id": "callout", "target": "fault"}
    return "diagnose", {"table": simulate_callouts(count=150)}, options, ["table"]


def describe():
    return "describe", {"file": simulate_bonding(wafers=60, pending=0).wafers}, {}, []


def evaluate():
    table = pl.DataFrame({"failed": [0, 0, 1, 0, 1] * 8, "risk": [k / 40 for k in range(40)]})
    return "evaluate", {"file": table}, {"truth": "failed", "score": "risk"}, []


CASES = (quality, failure, life, lifetimes, anomaly, curves, forecast, wafers, diagnose)
CASES += (describe, evaluate)


def write(case):
    question, tables, options, scored = case()
    folder = HERE / case.__name__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    files = {}
    for option, given in tables.items():
        for name, table in (given if isinstance(given, dict) else {option: given}).items():
            write_table(table, path := folder / f"{name}.csv")
            files.setdefault(option, []).append(path)
    spec = module_of(question, "spec").SPEC.checked(files | options)
    (folder / "study.toml").write_text(study_text(spec, folder), "utf-8")
    model = runout.run(folder / "study.toml").model
    if model:
        model.save(folder / "model.runout")
        inputs = {
            option: own
            for option, paths in files.items()
            if (own := [path for path in paths if {option, path.stem} & set(scored)])
        }
        write_table(model.score_with_findings(**inputs)[0], folder / "scores.csv")
        names = {option: [path.name for path in paths] for option, paths in inputs.items()}
        (folder / "scored.json").write_text(json.dumps(names) + "\n", "utf-8")


if __name__ == "__main__":
    for case in CASES:
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            write(case)
