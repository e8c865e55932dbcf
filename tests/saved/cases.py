"""The studies of which ``write.py`` makes fixtures, all from small simulated data.

Each gives its question, its inputs by option, its other options, and the inputs that are scored.
An input is a table, or a dict from names to tables, to text, or to functions that fill a folder.
"""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy.io import wavfile
from tiny_backbones import write_backbone

import runout
from runout.simulate.bearings import simulate_vibration
from runout.simulate.bonding import simulate_bonding
from runout.simulate.callouts import simulate_callouts
from runout.simulate.curing import simulate_curing
from runout.simulate.fleet import simulate_fleet
from runout.simulate.furnaces import simulate_furnaces
from runout.simulate.polishing import simulate_polishing
from runout.simulate.pumps import simulate_pumps, simulate_stationary
from runout.simulate.surfaces import simulate_surface
from runout.simulate.wafers import die_table, draw_map, simulate_modules, simulate_thickness
from runout.simulate.wear import simulate_wear

CASES = {}
NETWORK = """\
[causes]
strainer = { prior = 0.08, repair = 120 }
seal = { prior = 0.05, repair = 600, check = 60 }

[symptoms]
low_flow = { causes = { strainer = 0.9, seal = 0.4 }, leak = 0.01, check = 5 }
drip = { causes = { seal = 0.8 }, leak = 0.02, check = 10 }
"""
DIAGRAM = """\
[chance.bearing]
states = ["sound", "worn"]
table = [0.85, 0.15]

[decisions.action]
options = ["run", "replace"]

[costs.outcome]
given = ["action", "bearing"]
table = [[0, 12000], [2000, 2000]]
"""
POMDP = """\
discount: 0.9
values: cost
states: sound worn
actions: run replace
observations: quiet loud
T: run
0.9 0.1
0.0 1.0
T: replace
1.0 0.0
1.0 0.0
O: *
0.8 0.2
0.3 0.7
R: run : worn : * : * 10
R: replace : * : * : * 15
"""
BEARING = {"bearing": "9,7.94,39.04", "speed": "1800"}


def case(function):
    CASES[function.__name__.replace("_", "-")] = function
    return function


def varied(base, **changes):
    """The case ``base`` with other options."""
    question, inputs, options, scored = base()
    return question, inputs, options | changes, scored


def pictures(flaws):
    def fill(folder):
        for place, flaw in enumerate(flaws):
            Image.fromarray(simulate_surface(flaw, 32, place)[0]).save(folder / f"U{place:02}.png")

    return {"pictures": fill}


def backbone(family):
    return {"backbone": str(write_backbone(Path("backbone"), family)), "image_size": 32}


def recordings(faults):
    """``faults`` has a fault and its severity for each file's name."""

    def fill(folder):
        for seed, (name, fault) in enumerate(faults.items()):
            signal = simulate_vibration(*fault, rate=8000, seconds=0.25, seed=seed)
            (folder / name).parent.mkdir(exist_ok=True)
            wavfile.write(folder / name, 8000, (signal * 2000).astype(np.int16))

    return {"recordings": fill}


def units(is_bad):
    names = [f"U{place:02}" for place in range(len(is_bad))]
    return pl.DataFrame({"unit": names, "outcome": np.where(is_bad, "bad", "good")})


@case
def quality():
    line = simulate_bonding(wafers=60, pending=6)
    traces = line.traces.filter(pl.int_range(pl.len()).over("wafer") % 8 == 0)
    options = {"target": "outcome", "id": "wafer", "along": "time_s", "models": "lasso,boosting"}
    return "quality", {"table": line.wafers, "traces": traces}, options, ["table", "traces"]


@case
def failure():
    fleet = simulate_fleet(machines=8, days=240, every=24)
    tables = {name: getattr(fleet, name) for name in ("readings", "failures", "maintenance")}
    tables["events"] = {"errors": fleet.errors, "shifts": fleet.shifts.gather_every(20)}
    tables["attributes"] = {"machines": fleet.machines}
    return "failure", tables, {"horizon": "3d", "models": "boosting"}, list(tables)


@case
def life():
    readings = simulate_wear(failed=8, running=3).readings
    readings = readings.filter(pl.int_range(pl.len()).reverse().over("pump") % 4 == 0)
    options = {"id": "pump", "time": "day", "failed": "status", "settings": "speed_rpm"}
    return "life", {"readings": readings}, options, ["readings"]


@case
def lifetimes():
    readings = simulate_wear(failed=30, running=10).readings
    table = readings.group_by("pump", maintain_order=True).last()["pump", "day", "status"]
    return (
        "life",
        {"readings": table},
        {"id": "pump", "age": "day", "failed": "status"},
        ["readings"],
    )


@case
def anomaly():
    healthy = simulate_pumps(healthy_days=3, later_days=14).healthy.gather_every(2)
    return "anomaly", {"normal": healthy}, {"id": "pump", "time": "time"}, ["normal"]


@case
def curves():
    traces = simulate_curing(runs=30).traces
    traces = traces.filter(pl.int_range(pl.len()).over("run") % 3 == 0)
    return "curves", {"traces": traces}, {"id": "run", "along": "time_min"}, ["traces"]


@case
def forecast():
    plant = simulate_furnaces(count=2, days=10)
    options = {"id": "furnace", "time": "time", "target": "exhaust_c", "horizon": "6h"}
    return (
        "forecast",
        {"series": {"furnaces": plant.readings}, "future": plant.plan},
        options,
        ["series", "future"],
    )


@case
def wafers():
    rng, patterns = np.random.default_rng(0), ["none", "centre", "edge-ring"] * 12
    grids = [draw_map(rng, patterns=(name,) * (name != "none"), size=12) for name in patterns]
    names = [f"W{place}" for place in range(len(grids))]
    labels = pl.DataFrame({"wafer": names, "pattern": patterns})
    tables = {"maps": {"dies": die_table(grids, names), "labels": labels}}
    return "wafers", tables, {"target": "pattern", "id": "wafer", "models": "boosting"}, ["dies"]


@case
def diagnose():
    options = {"id": "callout", "target": "fault"}
    return "diagnose", {"table": simulate_callouts(count=150)}, options, ["table"]


@case
def describe():
    return "describe", {"file": simulate_bonding(wafers=60, pending=0).wafers}, {}, []


@case
def evaluate():
    table = pl.DataFrame({"failed": [0, 0, 1, 0, 1] * 8, "risk": [k / 40 for k in range(40)]})
    return "evaluate", {"file": table}, {"truth": "failed", "score": "risk"}, []


@case
def quality_members():
    options = {"models": "all", "imbalance": "weights", "cost_miss": 400, "cost_false_alarm": 50}
    table = simulate_bonding(wafers=60, pending=0).wafers
    return "quality", {"table": table}, {"target": "outcome", "id": "wafer", **options}, ["table"]


@case
def quality_number():
    """In time, with an outcome that depends on the difference of two columns."""
    rng = np.random.default_rng(0)
    bore, gap = rng.normal(20, 1, 240).round(3), rng.normal(0.1, 0.03, 240).round(3)
    columns = {"day": np.datetime64("2026-01-01") + np.arange(240), "bore": bore}
    columns |= {"shaft": (bore - gap).round(3), "tool": rng.choice(["A", "B"], 240)}
    table = pl.DataFrame(columns | {"leak": (100 * gap + rng.normal(0, 0.3, 240)).round(2)})
    options = {"target": "leak", "time": "day", "known_after": "2d", "bad_above": 14}
    return "quality", {"table": table}, options | {"models": "ridge,svm"}, ["table"]


@case
def quality_network():
    return varied(quality, models="rnn", prepare="standardise", up_to="80%")


@case
def quality_maps():
    line = simulate_polishing(wafers=40)
    table = line.wafers.with_columns(outcome=pl.Series(["cracked", "good", "good", "good"] * 10))
    inputs = {"table": table, "maps": line.dies}
    return "quality", inputs, {"target": "outcome", "id": "wafer", "models": "ridge"}, list(inputs)


@case
def quality_images():
    flaws = ["stain", None, None] * 12
    inputs = {"table": units([bool(flaw) for flaw in flaws]), "images": pictures(flaws)}
    options = {"target": "outcome", "id": "unit", "models": "ridge", **backbone("resnet")}
    return "quality", inputs, options, list(inputs)


@case
def quality_signals():
    is_bad = [True, False, False] * 10
    faults = {f"U{k:02}.wav": ("outer race",) * bad for k, bad in enumerate(is_bad)}
    inputs = {"table": units(is_bad), "signals": recordings(faults)}
    options = {"target": "outcome", "id": "unit", "models": "ridge", **BEARING}
    return "quality", inputs, options, list(inputs)


@case
def failure_network():
    return varied(failure, models="rnn", horizon="3d,7d", cost_miss=8000, cost_false_alarm=600)


@case
def life_members():
    return varied(life, models="indicator,similarity,rnn", generate="never", horizon="30")


@case
def life_degradation():
    ages = np.tile(np.arange(1, 21), 5)
    growth = np.repeat([0.030, 0.034, 0.038, 0.042, 0.02], 20)
    size = np.exp(growth * ages) + np.random.default_rng(0).normal(0, 0.005, 100)
    table = pl.DataFrame({"part": np.repeat([*"ABCDE"], 20), "age": ages, "crack": size.round(4)})
    options = {"id": "part", "time": "age", "indicator": "crack", "fails_at": 2.5}
    return "life", {"readings": table}, options, ["readings"]


@case
def life_particles():
    """The prior is so narrow that the particles' paths pack into a small file."""
    return varied(life_degradation, law="exp(b * t)", prior="b=0.033:0.00000001", horizon="60")


@case
def life_covariates():
    rng = np.random.default_rng(0)
    heat, maker = rng.normal(60, 5, 80).round(1), rng.choice(["north", "south"], 80)
    days = 500 * rng.weibull(3, 80) * np.exp((60 - heat) / 20) * np.where(maker == "north", 1, 1.5)
    columns = {"days": days.clip(1, 800).round(), "failed": days < 800}
    table = pl.DataFrame(columns | {"heat": heat, "maker": maker})
    options = {"age": "days", "failed": "failed", "covariates": "heat,maker", "horizon": "100"}
    return "life", {"readings": table}, options, ["readings"]


@case
def life_signals():
    faults = {
        f"B{bearing}/{age:02}.wav": ("outer race", 2 * (age / life) ** 2)
        for bearing, life in enumerate((10, 11, 12, 13))
        for age in range(1, life + 1)
    }
    options = {"all_failed": True, "models": "indicator", "generate": "never"}
    return "life", {"signals": recordings(faults)}, options, ["signals"]


@case
def anomaly_rows():
    table = simulate_stationary(120, 4, 0).drop("t").select(pl.all().round(3))
    return "anomaly", {"normal": table}, {"models": "all"}, ["normal"]


@case
def anomaly_network():
    table = simulate_stationary(400, 3).select(pl.all().round(3))
    return "anomaly", {"normal": table}, {"time": "t", "models": "rnn,levels"}, ["normal"]


@case
def anomaly_traces():
    _, inputs, options, scored = curves()
    return "anomaly", inputs, options, scored


@case
def anomaly_images():
    return "anomaly", {"images": pictures([None] * 24)}, backbone("dinov2"), ["images"]


@case
def anomaly_signals():
    inputs = {"signals": recordings({f"U{place:02}.wav": () for place in range(30)})}
    return "anomaly", inputs, BEARING, ["signals"]


@case
def curves_joint():
    traces = simulate_polishing(wafers=16).traces
    options = {"id": "wafer", "prepare": "savgol:5:2,msc", "joint": True, "clusters": 2}
    return "curves", {"traces": traces}, options | {"method": "bspline"}, ["traces"]


@case
def curves_factors():
    experiment = simulate_curing(runs=30)
    _, inputs, options, scored = curves()
    inputs |= {"table": experiment.runs, "target_curve": experiment.target, "band": experiment.band}
    options |= {"factors": "temperature_c,accelerator_phr,filler_phr"}
    return "curves", inputs, options, scored


@case
def forecast_network():
    return varied(forecast, models="arima,rnn", limit="470", window=12)


@case
def wafers_network():
    return varied(wafers, models="cnn")


@case
def wafers_survey():
    _, inputs, _, scored = wafers()
    return "wafers", {"maps": {"dies": inputs["maps"]["dies"]}}, {}, scored


@case
def wafers_measured():
    options = {"value": "thickness", "target": "tool", "models": "lasso"}
    return "wafers", {"maps": simulate_thickness(wafers=40)}, options, ["maps"]


@case
def wafers_dies():
    dies = simulate_modules(wafers=12, size=10)
    leaks = pl.col("leakage_na").rank().over("wafer") > 0.9 * pl.len().over("wafer")
    outcome = pl.when(leaks).then(pl.lit("fail")).otherwise(pl.lit("pass"))
    dies = dies.with_columns(module=pl.when(pl.col("module").is_not_null()).then(outcome))
    return "wafers", {"maps": dies}, {"target": "module", "models": "lasso"}, ["maps"]


@case
def diagnose_network():
    inputs = {"table": {"pump.toml": NETWORK}}
    cases = pl.DataFrame({"low_flow": ["yes", "yes", "no"], "drip": ["no", "yes", None]})
    return "diagnose", inputs, {"evidence": {"low_flow": "yes"}}, {"table": {"cases": cases}}


@case
def diagnose_diagram():
    return "diagnose", {"table": {"bearing.toml": DIAGRAM}}, {}, []


@case
def diagnose_pomdp():
    beliefs = pl.DataFrame({"sound": [1.0, 0.6, 0.1], "worn": [0.0, 0.4, 0.9]})
    return "diagnose", {"table": {"pump.pomdp": POMDP}}, {}, {"table": {"beliefs": beliefs}}


@case
def diagnose_wear():
    _, inputs, options, _ = life()
    options |= {"cost_miss": 60000, "cost_replace": 4000, "cost_repair": 1500, "stages": 3}
    return "diagnose", {"table": inputs["readings"]}, options, ["table"]


@case
def describe_target():
    return varied(describe, target="outcome", id="wafer", limits={"glass_bow_um": (0, 30)})


@case
def evaluate_alarms():
    day = np.tile(np.arange(30), 4)
    columns = {"pump": np.repeat([*"ABCD"], 30), "date": np.datetime64("2026-01-01") + day}
    table = pl.DataFrame(columns | {"risk": (day % 15 / 15).round(2), "failed": day == 29})
    options = {"id": "pump", "time": "date", "truth": "failed", "score": "risk", "horizon": "3d"}
    return "evaluate", {"file": table}, options, []


@case
def evaluate_model():
    """Scores of a saved model, held to the failures that followed."""
    _, inputs, options, _ = life()
    model = runout.life(**inputs, **options, models="indicator", generate="never").model
    model.save("life.runout")
    scores = model.score_with_findings(**inputs, all_rows=True)[0]
    failures = inputs["readings"].filter(status="failed")["pump", "day"]
    return "evaluate", {"file": scores, "failures": failures}, {"model": "life.runout"}, []
