"""Refits in simulated plants: after a change, on junk outcomes, and where nothing changed.

Run: python benchmarks/refit.py [changed] [junk] [unchanged] [--runs N]
"""

import argparse
from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl

import runout
from runout.simulate.callouts import simulate_callouts
from runout.simulate.fleet import simulate_fleet
from runout.simulate.pumps import ar1_paths, simulate_pumps
from runout.simulate.wafers import simulate_sort
from runout.simulate.wear import simulate_wear

RATE = 0.01


def units(seed, count=1600):
    """Lots of 20 with a lot effect. The old model learns the first half."""
    rng, lot = np.random.default_rng(seed), np.arange(count) // 20
    x = rng.normal(size=(count, 6))
    y = 50 + 2 * x[:, 0] - x[:, 1] + rng.normal(size=count) + 0.5 * rng.normal(size=count)[lot]
    columns = {"lot": [f"L{k}" for k in lot], **{f"x{k}": own for k, own in enumerate(x.T)}}
    return pl.DataFrame(columns | {"y": y})


def studies(seed):
    """By name, a function that gives the old model, the inputs of a refit and the outcome."""

    def of_units(table):
        return runout.quality(table[:800], target="y", group="lot", models="lasso").model, table

    def number():
        return *of_units(units(seed)), {}, "y"

    def classes():
        labels = pl.when(pl.col("y") > 52).then(pl.lit("fail")).otherwise(pl.lit("pass"))
        return *of_units(units(seed).with_columns(y=labels)), {}, "y"

    def diagnose():
        cases = simulate_callouts(seed=seed)
        return runout.diagnose(cases[:1500], id="callout", target="fault").model, cases, {}, "fault"

    def forecast():
        rng, t = np.random.default_rng(seed), np.arange(1600)
        y = 80 + 3 * np.sin(t * np.pi / 12) + ar1_paths(rng, len(t), 1, 0.8)[:, 0]
        series = pl.DataFrame({"t": t, "y": y})
        old = runout.forecast(series[:800], time="t", target="y", horizon=6, season=24).model
        return old, series, {}, "y"

    def wafers():
        sort = simulate_sort(320, unlabelled=0, seed=seed)
        dies = sort.dies.join(sort.labels.select("wafer", "pattern"), "wafer")
        first = dies.filter(pl.col("wafer").is_in(sort.labels["wafer"][:160].implode()))
        roles = {"target": "pattern", "id": "wafer", "group": "lot", "x": "x", "y": "y"}
        return runout.wafers(first, bin="bin", **roles).model, dies, {}, None

    def failure():
        fleet = simulate_fleet(machines=20, days=480, every=12, seed=seed)
        early = pl.col(fleet.readings.columns[1]) < fleet.readings[:, 1].median()
        first, log = fleet.readings.filter(early), fleet.failures.filter(early)
        old = runout.failure(first, failures=log, horizon="3d", models="boosting").model
        return old, fleet.readings, {"failures": fleet.failures}, None

    def life():
        readings = simulate_wear(40, 8, seed=seed).readings
        roles = {"id": "pump", "time": "day", "failed": "status", "settings": "speed_rpm"}
        old = runout.life(readings.filter(pl.col("pump") < "P-025"), generate="never", **roles)
        return old.model, readings, {}, "day"

    def anomaly():
        readings = simulate_pumps(20, seed=seed).healthy
        old = runout.anomaly(readings[: len(readings) // 2], id="pump", time="time").model
        return old, readings, {}, None

    each = (number, classes, diagnose, forecast, wafers, failure, life, anomaly)
    return {study.__name__: study for study in each}


def spoiled(column):
    """By name, junk in place of a column of outcomes."""
    junk = {"shuffled": column.shuffle(1), "constant": column.new_from_index(0, len(column))}
    if column.dtype == pl.String:
        labels = column.unique().sort().to_list()
        return junk | {"inverted": column.replace(labels, labels[1:] + labels[:1])}
    units = {"x 1000": column * 1000, "/ 25.4": column / 25.4, "to Fahrenheit": column * 1.8 + 32}
    return junk | units | {"to kelvin": column + 273.15, "inverted": -column}


def junk_inputs(table, others, outcome):
    """Each kind of junk in the newer half: after the sound half, and by itself."""
    if "failures" in others:
        log = others["failures"]
        moved = log.with_columns(log[:, 0].shuffle(1), log[:, 1].shuffle(2) + timedelta(days=9))
        yield "shuffled", table, {"failures": moved}
    elif outcome == "day":
        yield "x 24", table.with_columns(pl.col("day") * 24), {}
        yield "/ 7", table.with_columns(pl.col("day") / 7), {}
        yield "shuffled", table.with_columns(pl.col("day").shuffle(1).over("pump")), {}
    elif outcome:
        sound, later = table[: len(table) // 2], table[len(table) // 2 :]
        for kind, column in spoiled(later[outcome]).items():
            yield kind, pl.concat([sound, later.with_columns(column)]), {}
            yield f"{kind}, alone", later.with_columns(column), {}


def winner(old, table, **others):
    try:
        return runout.refit(old, table, **others).summary["winner"]
    except runout.InputError:
        return "refused"


def changed_plant(seed):
    """A repair moves P1's readings for good, after a true fault. Later a bearing runs hot."""
    readings = simulate_pumps(42, seed=seed).healthy
    start = readings["time"].min()
    day = (pl.col("time") - start).dt.total_minutes() / 1440
    p1, p2, runs = pl.col("pump") == "P1", pl.col("pump") == "P2", pl.col("flow_m3h") > 0
    is_hot = (p2 & day.is_between(14.5, 14.7)) | (p1 & day.is_between(41.5, 41.7))
    readings = readings.with_columns(
        pl.col("bearing_c") + 4 * is_hot - 5 * (p1 & runs & (day >= 12)),
        pl.col("current_a") + 3 * (p1 & runs & (day >= 12)),
    )
    at = [start + timedelta(days=days) for days in (12, 14.5, 13, 14.7)]
    judged = {"machine": ["P1", "P2"], "start": at[:2], "end": at[2:]}
    judgements = pl.DataFrame(judged | {"judgement": ["new normal", "true fault"]})
    old = runout.anomaly(readings.filter(day < 10), id="pump", time="time", false_alarm_rate=RATE)
    result = runout.refit(old.model, readings.filter(day < 28), judgements=judgements)
    later, found = readings.filter(day >= 28), {"winner": result.summary["winner"]}
    is_normal, is_fault = later.select(normal=day < 41.5, fault=is_hot)
    for name, model in (("old", old.model), ("new", result.model)):
        alarm = model.score_with_findings(later)[0]["alarm"]
        found |= {f"{name} false alarms": alarm.filter(is_normal).mean()}
    return found | {"fault in alarm": alarm.filter(is_fault).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["changed", "junk", "unchanged"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--only", default=",".join(studies(0)), help="such as number,anomaly")
    options = parser.parse_args()
    seeds = range(200, 200 + options.runs)
    if "changed" in options.parts:
        found = pl.DataFrame([changed_plant(seed) for seed in seeds])
        print(Counter(found["winner"]), found.drop("winner").describe(percentiles=None))
    for name in options.only.split(",") if {"junk", "unchanged"} & {*options.parts} else ():
        unchanged, junk = Counter(), Counter()
        for seed in seeds:
            old, table, others, outcome = studies(seed)[name]()
            if "unchanged" in options.parts:
                unchanged[winner(old, table, **others)] += 1
            for kind, own, logs in (
                junk_inputs(table, others, outcome) if "junk" in options.parts else ()
            ):
                found = winner(old, own, **logs)
                junk[f"NEW on {kind}" if found == "new" else found] += 1
        print(f"{name}: unchanged {dict(unchanged)}; junk {dict(junk)}", flush=True)


if __name__ == "__main__":
    main()
