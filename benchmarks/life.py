"""Accuracy, coverage and speed of ``runout life`` on public data.

Run ``python benchmarks/life.py [NAME ...]``.
"""

import subprocess
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, PEERS, RUNOUT, best_of, run_chosen, timed

import runout
from runout.survival import Lifetimes, fit_life_law
from runout.validation.prognostics import phm08

CAP = 125
UNIT, CYCLE, SETTINGS = "column_1", "column_2", "column_3,column_4,column_5"
ENGINES = {"id": UNIT, "time": CYCLE, "settings": SETTINGS, "cap": CAP}
DRIVES = DATA / "backblaze-drives/hdfail.csv.gz"
warnings.simplefilter("ignore", runout.FindingWarning)


def engines(name: str) -> Path:
    return DATA / f"cmapss/{name}.txt.gz"


def rmse(errors) -> float:
    return round(float(np.sqrt(np.mean(np.square(errors)))), 2)


def on_test(model: runout.Model, name: str, readings=None) -> dict:
    scores = model.score(engines(f"test_{name}") if readings is None else readings)
    true = np.loadtxt(DATA / f"cmapss/RUL_{name}.txt")
    errors = scores["prediction"].to_numpy() - np.minimum(true, CAP)
    draws = np.random.default_rng(0).choice(errors**2, (2000, len(errors))).mean(axis=1) ** 0.5
    inside = (scores["lower"].to_numpy() <= true) & (true <= scores["upper"].to_numpy())
    return {
        "rmse": rmse(errors),
        "95%": np.quantile(draws, [0.025, 0.975]).round(1).tolist(),
        "phm08": round(float(phm08(errors).sum())),
        "uncapped labels": rmse(scores["prediction"].to_numpy() - true),
        "uncapped labels, median": rmse(scores["median"].to_numpy() - true),
        "covered": int(inside.sum()),
        "units": len(true),
    }


def cmapss(name: str) -> dict:
    """The whole command from the raw file, timed; then the test engines at their last row."""
    options = [word for key, value in ENGINES.items() for word in (f"--{key}", str(value))]
    with tempfile.TemporaryDirectory() as out:
        words = ["life", engines(f"train_{name}"), "--all-failed", *options, "--out", out]
        seconds, _ = timed([*RUNOUT, *words])
        return on_test(runout.load(out), name) | {"seconds": round(seconds, 1)}


def every_set() -> dict:
    figures = {name: cmapss(name) for name in ("FD001", "FD002", "FD003")}
    covered, units = (sum(own[key] for own in figures.values()) for key in ("covered", "units"))
    return figures | {"pooled coverage": round(covered / units, 3)}


@cache
def first_set(part: str) -> pl.DataFrame:
    rows = np.loadtxt(engines(f"{part}_FD001"))
    return pl.DataFrame(rows, [f"column_{k + 1}" for k in range(rows.shape[1])])


def five_engines(draws=range(10), **options) -> dict:
    table, errors, covered, used = first_set("train"), [], [], 0
    for draw in draws:
        chosen = np.random.default_rng(draw).choice(100, 5, replace=False) + 1.0
        few = table.filter(pl.col(UNIT).is_in(chosen.tolist()))
        result = runout.life(few, all_failed=True, **ENGINES, **options)
        figures = on_test(result.model, "FD001", first_set("test"))
        errors.append(figures["rmse"])
        covered.append(figures["covered"])
        used += result.summary["generation"]["used"]
    means = {"rmse": round(float(np.mean(errors)), 2), "coverage": float(np.mean(covered)) / 100}
    return means | {"each": errors, "draws that used generation": used}


def half_running() -> dict:
    """Half the engines stop at a random 30 to 90% of their life."""
    rng = np.random.default_rng(0)
    shares = np.where(rng.permutation(100) < 50, rng.uniform(0.3, 0.9, 100), 1.0)
    share = pl.lit(pl.Series(shares)).gather(pl.col(UNIT).cast(int) - 1)
    table = first_set("train").with_columns(share=share)
    table = table.filter(pl.col(CYCLE) <= pl.col("share") * pl.col(CYCLE).max().over(UNIT))
    status = pl.when(pl.col("share") == 1).then(pl.lit("failed")).otherwise(pl.lit("running"))
    table = table.with_columns(status=status).drop("share")
    return on_test(runout.life(table, failed="status", **ENGINES).model, "FD001", first_set("test"))


def from_half_life(path: str, unit: str, time: str, indicator: str, threshold: float, **options):
    """Each unit that crosses, cut at half its life and forecast from it and all the others."""
    table, errors, covered, lives = pl.read_csv(DATA / path), [], 0, {}
    roles = {"id": unit, "time": time, "indicator": indicator, "fails_at": threshold, **options}
    for (name,), own in table.group_by(unit, maintain_order=True):
        y, t = own[indicator].to_numpy(), own[time].to_numpy()
        progress = (y - y[0]) / (threshold - y[0])
        if k := int(np.argmax(progress >= 1)):
            lives[name] = float(np.interp(1, progress[k - 1 : k + 1], t[k - 1 : k + 1]))
    for name, life in lives.items():
        model = runout.life(table.filter(pl.col(unit) != name), **roles).model
        seen = table.filter(pl.col(unit) == name, pl.col(time) <= life / 2)
        row, left = model.score(seen).row(0, named=True), life - seen[time].max()
        errors.append(abs(row["prediction"] - left) / life)
        covered += row["lower"] <= left <= (row["upper"] or np.inf)
    ends = np.array(list(lives.values()))
    others = (ends.sum() - ends) / (len(ends) - 1)
    return {
        "error in life": f"{np.mean(errors):.1%}",
        "by the other failed units' mean": f"{np.mean(np.abs(others / ends - 1)):.1%}",
        "covered": f"{covered} of {len(lives)}",
        **judged(runout.life(DATA / path, **roles)),
    }


def milling() -> dict:
    """Held-out errors from each tool's second reading on, against a line through its wear."""
    path, limit = DATA / "milling/mill.csv", 0.45
    roles = {"id": "case", "time": "time", "indicator": "VB", "fails_at": limit}
    table, figures = pl.read_csv(path).drop_nulls("VB"), {}
    for name, covariates in (("without", ()), ("with covariates", ("material", "feed", "DOC"))):
        result = runout.life(path, covariates=covariates, **roles)
        rows = []
        for row in result.tables["backtest"].iter_rows(named=True):
            seen = table.filter(pl.col("case") == int(row["case"]), pl.col("time") <= row["time"])
            if len(seen) > 1:
                slope, level = np.polyfit(seen["time"] - row["time"], seen["VB"], 1)
                line = max(limit - level, 0) / slope
                rows.append((row["prediction"] - row["actual"], line - row["actual"]))
        errors = np.array(rows).T
        figures[name] = judged(result) | {
            "rmse, and the line's": [rmse(own) for own in errors],
            "mae, and the line's": np.abs(errors).mean(axis=1).round(2).tolist(),
        }
    return figures


def filters() -> dict:
    """By the command's own validation; then every tenth reading of the test filters."""
    roles = {"id": "Data_No", "time": "Time", "indicator": "Differential_pressure", "fails_at": 600}
    result = runout.life(DATA / "filters/train.csv.gz", **roles)
    test = pl.read_csv(DATA / "filters/test.csv.gz")
    scores = result.model.score(test, all_rows=True).with_columns(true=test["RUL"])[::10]
    known = scores.drop_nulls("prediction")
    inside = known["true"].is_between(known["lower"], known["upper"].fill_null(np.inf))
    ends = result.tables["predictions"]["age"].to_numpy()
    usual = [np.mean(ends[ends > age] - age) if age < ends.max() else 0 for age in known["age"]]
    return judged(result) | {
        "test rmse": rmse((known["prediction"] - known["true"]).to_numpy()),
        "by mean life given age": rmse(usual - known["true"].to_numpy()),
        "test coverage": round(inside.mean(), 3),
        "scored": f"{len(known)} of {len(scores)}",
    }


def replacements(seeds=range(1000, 1016)) -> dict:
    """How often the 90% intervals held the counts of simulated fleets, from ages and from wear."""
    inside: dict[str, list] = {}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        lives = 100 * rng.weibull(rng.uniform(2, 6), (100, 12))
        # The first lives are watched for a random time, with seven readings each.
        ages = np.minimum(lives[:, 0], rng.uniform(10, 90, len(lives)))
        runs = ages < lives[:, 0]
        unit, share = np.indices((len(lives), 7)).reshape(2, -1) / [[1], [6]]
        unit = unit.astype(int)
        wear = share * (ages / lives[:, 0])[unit] + rng.normal(0, 0.02, len(unit))
        wear[6::7][~runs] = 1
        tables = {
            "ages": (pl.DataFrame({"age": ages, "end": ~runs}), {"age": "age", "failed": "end"}),
            "wear": (
                pl.DataFrame({"unit": unit, "age": share * ages[unit], "wear": wear}),
                {"id": "unit", "time": "age", "indicator": "wear", "fails_at": 1},
            ),
        }
        for name, (table, roles) in tables.items():
            found = runout.life(table, horizon=150, **roles).tables["replacements"]
            ends = (lives.cumsum(axis=1) - ages[:, None])[runs]
            counts = np.histogram(ends, np.r_[0, found["to"]])[0]
            for part, true in (("", counts), ("total_", counts.cumsum())):
                low, high = found[f"{part}lower", f"{part}upper"].to_numpy().T
                inside.setdefault(f"{name} {part}", []).append((low <= true) & (true <= high))
    return {name.strip(" _"): round(float(np.mean(own)), 3) for name, own in inside.items()}


def judged(result: runout.Result) -> dict:
    everyone = {"model": result.metrics, **result.baselines}
    errors = {name: float(f"{own['rmse']['value']:.3g}") for name, own in everyone.items()}
    coverage = round(result.metrics["coverage"]["value"], 3)
    return {"verdict": result.verdict, "held-out rmse": errors, "held-out coverage": coverage}


def femto() -> dict:
    """All 17 bearings by the command's own validation; then the challenge's split, in seconds."""
    table = pl.read_csv(DATA / "femto-bearing/features.csv.gz")
    roles = {"id": "bearing", "time": "snapshot", "settings": "condition", "all_failed": True}
    training = table.filter(split="train")
    cuts = pl.read_csv(DATA / "femto-bearing/test_cutoffs.csv").sort("bearing")
    seen = table.join(cuts, "bearing").filter(pl.col("snapshot") <= pl.col("last_visible_snapshot"))
    result = runout.life(training, **roles)
    scores = result.model.score(seen.select(table.columns)).sort("bearing")
    age = cuts["last_visible_snapshot"].to_numpy()
    true, ends = cuts["total_snapshots"].to_numpy() - age, training["bearing"].unique_counts()
    usual = [(ends.filter(ends > now).mean() or now) - now for now in age]
    inside = (scores["lower"].to_numpy() <= true) & (true <= scores["upper"].to_numpy())
    return {
        "all": judged(runout.life(table, **roles)),
        "six": judged(result),
        "test rmse": rmse(10 * (scores["prediction"].to_numpy() - true)),
        "by mean life given age": rmse(10 * (usual - true)),
        "covered": f"{inside.sum()} of {len(true)}",
    }


def weibull() -> dict:
    sets = {
        "shockabsorber": {"age": "miles"},
        "bearingcage": {"age": "hours", "count": "count"},
        "fan": {"age": "hours", "count": "count"},
        "power_transformer": {"age": "time", "entry": "entry"},
    }
    fits = {
        name: runout.life(DATA / f"life-data/{name}.csv", failed="event", **roles).summary[
            "weibull"
        ]
        for name, roles in sets.items()
    }
    return {name: f"{fit['shape']:.6g}, {fit['scale']:.6g}" for name, fit in fits.items()}


def drives() -> dict:
    """Seconds for a Weibull fit in memory, alone and with four covariates; then whole programs."""
    table = pl.read_csv(DRIVES).filter(pl.col("time") > 0)
    age, failed = table["time"].to_numpy(), table["status"].to_numpy()
    x = table.select("temp", "rsc", "rer", "psc").to_numpy()
    script = [PEERS, Path(__file__).with_name("life_peers.py"), DRIVES]
    figures = {
        "fit": round(best_of(5, lambda: fit_life_law(Lifetimes.of(age, failed))), 4),
        "regression": round(
            best_of(5, lambda: fit_life_law(Lifetimes.of(age, failed, 1, 0, x))), 4
        ),
        "call": round(best_of(2, lambda: runout.life(DRIVES, age="time", failed="status")), 3),
        "peers": subprocess.run(script, capture_output=True, text=True, check=True).stdout.strip(),
    }
    with tempfile.TemporaryDirectory() as out:
        words = ["life", DRIVES, "--age", "time", "--failed", "status", "--out", out]
        figures["command"] = round(timed([*RUNOUT, *words])[0], 2)
    for peer in ("lifelines", "surpyval"):
        figures[f"{peer} script"] = round(timed([*script, peer])[0], 2)
    return figures


ALLOY = ("crack-growth/alloya.csv", "specimen", "megacycles", "inches", 1.6)
BATTERIES = ("battery-nasa/capacity.csv", "battery", "cycle", "capacity", 1.4)
LASERS = ("gaas-laser/gaaslaser.csv", "unit", "hours", "increase", 10)

if __name__ == "__main__":
    run_chosen(
        {
            "cmapss": every_set,
            "five-engines": five_engines,
            "five-engines-ungenerated": lambda: five_engines(generate="never"),
            "half-running": half_running,
            "alloy": lambda: from_half_life(*ALLOY),
            "lasers": lambda: from_half_life(*LASERS),
            "batteries": lambda: from_half_life(*BATTERIES),
            "milling": milling,
            "filters": filters,
            "replacements": replacements,
            "femto": femto,
            "weibull": weibull,
            "drives": drives,
        }
    )
