"""The small simulated inputs of ``unchanged_cases.py``: a function per question gives its files."""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy.io import wavfile

from runout.simulate.bearings import simulate_vibration
from runout.simulate.bonding import simulate_bonding
from runout.simulate.callouts import simulate_callouts
from runout.simulate.curing import simulate_curing
from runout.simulate.fab import simulate_fab
from runout.simulate.fleet import simulate_fleet
from runout.simulate.furnaces import simulate_furnaces
from runout.simulate.polishing import simulate_polishing
from runout.simulate.pumps import simulate_pumps, simulate_stationary
from runout.simulate.surfaces import simulate_surface
from runout.simulate.wafers import die_table, draw_map, simulate_modules, simulate_thickness
from runout.simulate.wear import simulate_wear

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tiny_backbones import write_backbone

ROW = pl.int_range(pl.len())
START = datetime(2026, 1, 5)


def write_inputs(question: str, folder: Path) -> None:
    for name, content in globals()[question]().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        match path.suffix:
            case _ if path.exists():  # recorded cases rest on it
                pass
            case _ if callable(content):
                content(path)
            case _ if isinstance(content, str):
                path.write_text(content)
            case ".csv":
                content.write_csv(path)
            case ".parquet":
                content.write_parquet(path)
            case ".npz":
                np.savez(path, **content)
            case ".png":
                Image.fromarray(content).save(path)
            case ".wav":
                wavfile.write(path, 12_000, content.astype(np.float32))


def where(condition: pl.Expr, column: str, value) -> pl.Expr:
    """A column with another value in some rows."""
    return pl.when(condition).then(value).otherwise(column).alias(column)


def either(condition: pl.Expr, yes: str, no: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(yes)).otherwise(pl.lit(no))


def days(count: pl.Expr) -> pl.Expr:
    return pl.lit(START) + pl.duration(days=count)


LOT = pl.format("L{}", ROW // 8 + 10)
PART = (
    pl.when(ROW % 5 < 3).then(pl.lit("train")).otherwise(either(ROW % 5 == 3, "validation", "test"))
)
LAST_THIRD = either(pl.len() * 2 // 3 > ROW, "train", "test")


def line(count: int = 120, seed: int = 0, target: str = "result") -> pl.DataFrame:
    """Pressure and tool C drive the outcome: a ``result``, a ``grade`` or a ``yield``."""
    rng = np.random.default_rng(seed)
    pressure, tool = rng.normal(50, 5, count), rng.choice(["A", "B", "C"], count)
    harm = (pressure - 50) / 5 + 1.2 * (tool == "C") + rng.normal(0, 0.45, count)
    outcomes = {
        "result": np.where(harm > 1.1, "fail", "pass"),
        "grade": np.array(["good", "rework", "scrap"])[np.digitize(harm, [0.7, 1.5])],
        "yield": (90 - 2 * harm).round(3),
    }
    table = {"unit": [f"U{seed}{k:03}" for k in range(count)], "pressure": pressure.round(2)}
    table |= {"humidity": rng.normal(40, 3, count).round(2), "tool": tool}
    return pl.DataFrame(table | {target: outcomes[target]})


def messy_line() -> pl.DataFrame:
    table = line(140).with_columns(
        where(ROW % 37 == 5, "pressure", -9999),
        where(ROW % 9 == 0, "humidity", None),
        where(ROW > 130, "result", pl.lit("pending")),
        defect_code=pl.when(pl.col("result") == "fail").then(pl.lit("D7")),
        plant=pl.lit("north"),
        counter=ROW + 1000,
    )
    return pl.concat([table, table.head(4)])


def bonding(count: int = 60, seed: int = 3) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Wafers and the short traces of two sensors, in two recipe steps."""
    plant = simulate_bonding(count, pending=3, seed=seed)
    traces = plant.traces.filter(ROW.over("wafer") % 3 == 0)
    step = either(pl.col("time_s") < 19, "press", "bond")
    traces = traces.select("wafer", "time_s", "piston_force", "vacuum", step=step)
    return plant.wafers.select("wafer", "bonder", "glass_bow_um", "outcome"), traces


def pictures(folder: str, flaw: str | None, seeds: range) -> dict:
    return {f"{folder}/U{seed}.png": simulate_surface(flaw, 32, seed)[0] for seed in seeds}


def recordings(folder: str, fault: str | None, seeds: range) -> dict:
    return {
        f"{folder}/U{seed}.wav": simulate_vibration(fault, seconds=0.25, seed=seed)
        for seed in seeds
    }


def quality() -> dict:
    rng, table, numbers = np.random.default_rng(0), line(), line(target="yield")
    wafers, traces = bonding(80)
    is_bad = pl.col("wafer").is_in(wafers.filter(outcome="destroyed")["wafer"].to_list())
    is_few = pl.col("wafer") < "W00007"
    polishing = simulate_polishing(90, unmapped=0.15, seed=1)
    film = simulate_thickness(50)
    units = pl.DataFrame({"unit": [f"U{k}" for k in range(32)], "load": rng.normal(size=32)})
    wide = traces.pivot("time_s", index="wafer", values="piston_force")
    drift = pl.Series(rng.normal(size=120).cumsum())
    return {
        "line.csv": table,
        "line.parquet": line(300),
        "new.csv": line(12, 1),
        "later.csv": line(80, 2),
        "broken.csv": line(80, 2).with_columns(pl.col("pressure").reverse()),
        "odd.csv": line(40, 1).with_columns(
            pl.col("pressure") * 10, where(ROW < 9, "tool", pl.lit("Z")), humidity=None
        ),
        "lacking.csv": line(5, 1).drop("pressure"),
        "few.csv": table.head(12),
        "all_good.csv": table.with_columns(result=pl.lit("pass")),
        "noise.csv": table.with_columns(pl.col("result").reverse()),
        "messy.csv": messy_line(),
        "lots.csv": table.with_columns(lot=LOT),
        "dated.csv": table.with_columns(made=days(ROW)),
        "dated_new.csv": line(12, 1).with_columns(made=days(ROW * 2 + 110)),
        "parts.csv": table.with_columns(part=PART),
        "halves.csv": table.with_columns(part=LAST_THIRD),
        "grades.csv": line(150, target="grade"),
        "yields.csv": numbers,
        "absurd.csv": numbers.with_columns(
            where(ROW == 7, "yield", 9000), copy=pl.col("yield") * 2
        ),
        "sampled.csv": numbers.with_columns(
            pl.when(ROW % 3 == 0).then(pl.col("yield") + drift), made=days(ROW), lot=LOT
        ),
        "european.csv": table.with_columns(made=days(ROW).dt.strftime("%d/%m/%Y")).write_csv(
            separator=";", decimal_comma=True
        ),
        "wafers.csv": wafers,
        "few_labels.csv": wafers.with_columns(where((ROW % 3 > 0) & ~is_bad, "outcome", None)),
        "split_wafers.csv": wafers.with_columns(part=PART),
        "traces.csv": traces,
        "cut_traces.csv": traces.filter(~is_bad | (pl.col("time_s") < 25)),
        "wide.csv": wide.join(wafers["wafer", "outcome"], on="wafer", maintain_order="left"),
        "new_wafers.csv": wafers.filter(is_few),
        "new_traces.csv": traces.filter(is_few),
        "wafers.parquet": wafers,
        "traces.parquet": traces,
        "polished.csv": polishing.wafers,
        "polishing.csv": polishing.traces.filter(ROW.over("wafer") % 2 == 0).drop("slurry_flow"),
        "dies.csv": polishing.dies,
        "film.csv": film.drop("lot"),
        "units.csv": units.with_columns(outcome=either(ROW < 20, "good", "bad")),
        "backbone": write_backbone,
        **pictures("pictures/good", None, range(20)),
        **pictures("pictures/stain", "stain", range(20, 32)),
        **recordings("sound/good", None, range(20)),
        **recordings("sound/worn", "outer race", range(20, 32)),
        "study.toml": 'question="quality"\ntable="line.csv"\ntarget="result"\nmodels="cart"',
        "dated.parquet": table.with_columns(made=days(ROW)),
        "stale.csv": line(12, 1).drop("result").with_columns(made=days(ROW + 900)),
        "crossed.csv": table.with_columns(lot=LOT, part=PART),
        "undated.csv": table.with_columns(made=pl.when(ROW % 30 > 0).then(days(ROW)), part=PART),
        "good_dies.csv": polishing.dies.join(
            polishing.wafers.filter(outcome="good"), on="wafer", how="semi"
        ),
        "loads.csv": units.with_columns(pl.col("load") + 4 * (ROW > 19), rpm=1800),
    }


def wafers() -> dict:
    rng = np.random.default_rng(0)

    def sort(patterns: list[str]) -> tuple[list, pl.DataFrame, pl.DataFrame]:
        grids = [draw_map(rng, [p for p in own.split("+") if p != "none"], 14) for own in patterns]
        names = [f"W{k:02}" for k in range(len(grids))]
        return grids, die_table(grids, names), pl.DataFrame({"wafer": names, "pattern": patterns})

    grids, dies, labels = sort(["none", "centre", "none", "edge-ring"] * 10)
    _, mixed, mixtures = sort(["none", "centre", "scratch", "centre+scratch", "none"] * 8)
    _, new, _ = sort(["none", "donut", "centre", "edge-ring+scratch"])
    modules = simulate_modules(12, size=14).with_columns(
        module=pl.when(pl.col("bin") == 1).then(
            either(
                pl.col("leakage_na") - pl.col("leakage_na").mean().over("wafer") > 5, "fail", "pass"
            )
        )
    )
    film, is_first = simulate_thickness(60), pl.col("wafer") < "L01-04"
    retests = dies.filter(pl.col("bin") == 2).gather_every(9).with_columns(pl.col("bin") - 1)
    loss = dies.group_by("wafer", maintain_order=True).agg(loss=(pl.col("bin") > 1).mean())
    return {
        "dies.csv": dies,
        "dies.parquet": dies,
        "new.csv": new,
        "retested.csv": pl.concat([dies, retests]).with_columns(
            where((pl.col("bin") == 2) & (ROW % 3 == 0), "bin", 5), site=ROW % 4
        ),
        "labels.csv": labels,
        "some_labels.csv": labels.with_columns(where(ROW > 35, "pattern", None)),
        "few_labels.csv": labels.head(8),
        "lots.csv": labels.with_columns(lot=LOT),
        "dated.csv": labels.with_columns(made=days(ROW)),
        "parts.csv": labels.with_columns(part=PART),
        "halves.csv": labels.with_columns(part=LAST_THIRD),
        "results.csv": labels.select("wafer", result=either(ROW % 4 == 3, "bad", "good")),
        "losses.csv": loss.with_columns(pl.col("loss") + rng.normal(0, 0.02, 40)),
        "mixed.csv": mixed,
        "mixtures.csv": mixtures,
        "maps.npz": {"maps": np.array(grids), "pattern": labels["pattern"].to_numpy().astype(str)},
        "modules.csv": modules,
        "module_leak.csv": modules.with_columns(returned=(pl.col("module") == "fail").cast(int)),
        "new_modules.csv": modules.filter(is_first),
        "film.csv": film,
        "new_film.csv": film.filter(is_first),
        "unnamed.csv": labels.with_columns(pl.col("pattern").replace("none", "A")),
        "lot_parts.csv": labels.with_columns(lot=LOT, part=PART),
        "copies.csv": pl.concat([dies, dies.with_columns(pl.col("wafer") + "b")]),
        "copy_labels.csv": pl.concat([labels, labels.with_columns(pl.col("wafer") + "b")]),
        "messy_modules.csv": modules.with_columns(
            pl.col("module").fill_null("fail"),
            serial=pl.format("D{}", ROW),
            probe=either(ROW % 2 == 0, "left", "right"),
        ),
        "unbinned.csv": modules.drop("bin"),
    }


def describe() -> dict:
    rng, fleet = np.random.default_rng(0), simulate_fleet(5, 60, 12)
    fab = simulate_fab(lots=40, wafers=12, cause={"etch_chamber": "ETCH-2B"}, odds_ratio=30)
    wafers, traces = bonding()
    route = fab.unpivot(["litho_tool", "etch_chamber"], index="wafer", value_name="tool")
    heaps = rng.normal(size=(200, 3)) + 9 * rng.integers(2, size=(200, 1))
    shifted = where(ROW > 90, "humidity", pl.col("humidity") + 12)
    return {
        "fab.csv": fab,
        "outcomes.csv": fab["wafer", "lot", "result"],
        "route.csv": route,
        "healthy.csv": simulate_fab(lots=20, wafers=10).drop("time", "lot"),
        "messy.csv": messy_line(),
        "grades.csv": line(target="grade"),
        "monday.csv": line(),
        "tuesday.csv": line(seed=1).with_columns(shifted),
        "heaps.csv": pl.DataFrame(heaps, ["force", "speed", "torque"]),
        "stream.csv": simulate_stationary(300, 3),
        "wafers.csv": wafers,
        "traces.csv": traces,
        "empty.csv": "a,b\n",
        **{f"{name}.csv": table for name, table in vars(fleet).items()},
        "unnamed.csv": fleet.readings.rename({"machine": "where"}),
        "respelled.csv": fleet.failures.with_columns(pl.col("machine").str.to_lowercase()),
        "flagged.csv": fleet.readings.with_columns(broken=(ROW % 60 > 56) * 1),
    }


def evaluate() -> dict:
    rng = np.random.default_rng(0)
    risk, size = rng.beta(0.6, 2, 240), rng.normal(10, 2, 240)
    shares = rng.dirichlet([0.8, 0.4, 0.3], 240)
    grades = np.array(["good", "rework", "scrap"])
    table = pl.DataFrame(
        {
            "unit": [f"U{k:03}" for k in range(240)],
            "failed": (rng.random(240) < risk) * 1,
            "risk": risk.round(4),
            "noise": rng.random(240).round(4),
            "size": size.round(2),
            "guess": (size + rng.normal(size=240)).round(2),
            "grade": [rng.choice(grades, p=own) for own in shares],
            "called": grades[shares.argmax(1)],
            **{f"p_{name}": own for name, own in zip(grades, shares.T, strict=True)},
        }
    ).with_columns(lot=LOT, margin=(pl.col("risk") * 40 - 7), alarm=(pl.col("risk") > 0.4) * 1)
    alarms = pl.DataFrame({"noise": rng.random(400)}).with_columns(
        machine=pl.format("M{}", ROW // 100),
        day=days(ROW % 100),
        cycle=ROW % 100,
        failure=(ROW % 25 == 24) * 1,
        soon=(ROW % 25 > 21) * 1,
        risk=0.7 * pl.col("noise") + 0.3 * (ROW % 25 > 21),
    )
    return {
        "all.csv": table,
        "scores.csv": table["unit", "risk"].head(220),
        "outcomes.csv": table.select("unit", where(ROW < 9, "failed", None)).reverse(),
        "all_good.csv": table.with_columns(failed=0),
        "few.csv": table.head(3),
        "alarms.csv": alarms,
        "failures.csv": alarms.filter(failure=1)["machine", "day"],
        "passed.csv": table.select(passed=1 - pl.col("failed"), chance=1 - pl.col("risk")),
    }


def failure() -> dict:
    fleet = simulate_fleet(8, 300, 24, seed=1)
    readings, failures = fleet.readings.drop("current"), fleet.failures
    is_recent = pl.col("time") > datetime(2025, 9, 20)
    countdown = readings.join_asof(
        failures.select("machine", "time", next="time"),
        on="time",
        by="machine",
        strategy="forward",
        check_sortedness=False,
    ).with_columns(days_left=(pl.col("next") - pl.col("time")).dt.total_days())
    cycles = simulate_wear(10, 0).readings.filter(ROW.reverse().over("pump") % 4 == 0)
    return {
        **{f"{name}.csv": table for name, table in vars(fleet).items()},
        "readings.csv": readings,
        "readings.parquet": readings,
        "dense.parquet": simulate_fleet(8, 300, 4, seed=1).readings.drop("current"),
        "dense_failures.csv": simulate_fleet(8, 300, 4, seed=1).failures,
        "recent.csv": readings.filter(is_recent),
        "odd.csv": readings.filter(is_recent).with_columns(
            pl.col("vibration") * 10, where(pl.col("machine") == "P1", "machine", pl.lit("P9"))
        ),
        "lacking.csv": readings.filter(is_recent).drop("vibration"),
        "messy.csv": countdown.drop("next").with_columns(
            where(ROW % 211 == 0, "pressure", -9999),
            pl.col("time").dt.date(),
            mode=either(ROW % 40 < 9, "idle", "load"),
            plant=1,
        ),
        "stops.csv": failures.with_columns(
            where(ROW == 3, "machine", pl.lit("P77")),
            restored=pl.col("time") + timedelta(hours=30),
            cost=ROW * 13 % 7 * 100,
        ),
        "plain_failures.csv": failures["machine", "time"],
        "few_failures.csv": failures.gather_every(7),
        "early_failures.csv": failures.filter(pl.col("time") < datetime(2025, 7, 1)),
        "no_failures.csv": failures.clear(),
        "cycles.csv": cycles.drop("status"),
        "cycle_failures.csv": cycles.filter(status="failed")["pump", "day"],
        "flagged.csv": countdown.select(
            pl.exclude("next", "days_left"), failing=(pl.col("days_left") < 2).fill_null(False) * 1
        ),
        "slow.csv": readings.filter(is_recent).gather_every(3).with_columns(pressure=None),
        "daily_failures.csv": failures.select("machine", pl.col("time").dt.date()),
        "first_failures.csv": failures.head(20),
        "last_failures.csv": failures.slice(20),
        "many_parts.csv": failures.select(
            "machine", "time", component=pl.format("part {}", ROW % 14)
        ),
    }


def wear(failed: int = 8, running: int = 3, seed: int = 0, every: int = 6) -> pl.DataFrame:
    readings = simulate_wear(failed, running, seed).readings.drop("inlet_pressure_bar")
    return readings.filter(ROW.reverse().over("pump") % every == 0)


def wear_logs() -> dict:
    """Pumps with a status, and the same lives by date, two to a machine, with logs."""
    pumps, number = wear(), pl.col("pump").rank("dense") - 1
    dated = pumps.with_columns(machine=pl.format("M{}", number // 2))
    dated = dated.with_columns(time=days(ROW.over("machine") * 6))
    ends = dated.filter(pl.col("day") == pl.col("day").max().over("pump"))
    return {
        "pumps.csv": pumps,
        "new.csv": wear(1, 2, seed=1),
        "all_failed.csv": wear(6, 0).drop("status"),
        "dated.csv": dated.drop("pump", "day", "status"),
        "failures.csv": ends.filter(status="failed")["machine", "time"],
        "renewals.csv": ends.filter(status="running")["machine", "time"],
        "two_failed.csv": wear(2, 3),
    }


def life() -> dict:
    rng, pumps, later = np.random.default_rng(0), wear(), wear(5, 0, seed=2)
    unit, cycle = np.divmod(np.arange(8 * 25), 25)
    heat = rng.uniform(20, 45, 8)[unit].round()
    crack = np.exp(0.02 * rng.lognormal(0, 0.2, 8)[unit] * (heat / 30) * (cycle + 1))
    cracks = pl.DataFrame({"unit": [f"S{k}" for k in unit], "cycle": cycle + 1, "celsius": heat})
    cracks = cracks.with_columns(crack=(crack + rng.normal(0, 0.005, 200)).round(4))
    load = rng.uniform(0, 2, 90)
    lasts, seen = 900 * rng.weibull(2.5, 90) * np.exp(-0.6 * load), rng.uniform(200, 1200, 90)
    lives = pl.DataFrame({"hours": np.minimum(lasts, seen).round(), "failed": (lasts < seen) * 1})
    lives = lives.with_columns(
        unit=pl.format("U{}", ROW), load=load.round(2), make=either(ROW % 3 == 0, "east", "west")
    )
    sounds = {
        f"sound/B{machine}/acc_{k:03}.wav": simulate_vibration(
            "outer race", 3 * (k / (9 + machine)) ** 3, seconds=0.2, seed=20 * machine + k
        )
        for machine in range(4)
        for k in range(1, 10 + machine)
    }
    return {
        **wear_logs(),
        **sounds,
        "pumps.parquet": wear(12, 3),
        "many.csv": wear(22, 4, every=10),
        "later.csv": later.drop("status"),
        "later_failures.csv": later.filter(status="failed")["pump", "day"],
        "odd.csv": wear(1, 2, seed=1)
        .filter((ROW.over("pump") > 3) & (pl.len() - 2 > ROW))
        .with_columns(where(ROW % 7 == 0, "speed_rpm", 3000), pl.col("flow_m3_h") * 3),
        "messy.csv": pumps.with_columns(
            where(ROW % 97 == 5, "vibration_mm_s", -9999),
            where(ROW % 11 == 0, "flow_m3_h", None),
            rul=pl.col("day").max().over("pump") - pl.col("day"),
            plant=1,
        ),
        "noise.csv": pumps.select("pump", "day", "status", hum=rng.normal(size=len(pumps))),
        "cracks.csv": cracks,
        "young.csv": cracks.filter(pl.col("cycle") < 12),
        "one.csv": cracks.filter(unit="S0").select("cycle", capacity=3 - pl.col("crack")).head(15),
        "lives.csv": lives,
        "new_lives.csv": lives.head(6).with_columns(where(ROW == 0, "make", pl.lit("south"))),
        "counted.csv": lives.select(
            "hours", "failed", count=ROW % 4 + 1, entry=pl.col("hours") // 3
        ),
        "no_failures.csv": lives.with_columns(failed=0),
        "restarts.csv": pumps.with_columns(pump=pl.col("pump").rank("dense") // 2),
        "silent.csv": wear(1, 2, seed=1).with_columns(vibration_mm_s=None),
        "gappy_lives.csv": lives.head(14).with_columns(
            where(ROW == 2, "hours", None),
            where(ROW == 4, "load", None),
            where(ROW == 6, "failed", None),
        ),
        "unheated.csv": cracks.with_columns(where(ROW % 9 == 0, "celsius", None)),
    }


def anomaly() -> dict:
    pumps = simulate_pumps(4, 3)
    rows = simulate_stationary(260, 4, memory=0).drop("t")
    is_odd = ROW % 20 == 7
    dirty = rows.with_columns(pl.col("s1") + 9 * is_odd)
    stream = simulate_stationary(700, 3)
    is_fault = ROW.is_between(560, 600)
    faulty = stream.with_columns(pl.col("s2") + 5 * is_fault)
    wafers, traces = bonding()
    is_few = pl.col("wafer") < "W00009"
    return {
        "rows.csv": rows,
        "new_rows.csv": dirty.head(30).with_columns(where(ROW == 3, "s2", None)),
        "dirty.csv": dirty,
        "labelled.csv": dirty.with_columns(
            unit=pl.format("U{}", ROW), label=pl.when(ROW < 240).then(is_odd * 1)
        ),
        "parts.csv": dirty.with_columns(label=is_odd * 1, part=LAST_THIRD, lot=LOT),
        "modes.csv": rows.with_columns(
            pl.col("s1") + 20 * (ROW % 2), recipe=either(ROW % 2 == 0, "thin", "thick"), lot=LOT
        ),
        "new_modes.csv": rows.head(9).with_columns(recipe=either(ROW < 5, "thin", "new")),
        "messy.csv": messy_line(),
        "few.csv": rows.head(5),
        "stream.csv": stream.head(500),
        "onward.csv": faulty.tail(200),
        "damaged.csv": stream.tail(200).with_columns(
            where(ROW.is_between(20, 60), "s1", 0.5), where(ROW.is_between(90, 120), "s3", None)
        ),
        "faulty.csv": faulty.with_columns(label=is_fault * 1),
        "campaigns.csv": stream.with_columns(
            pl.col("s1") + ROW // 140 % 3, campaign=pl.format("C{}", ROW // 140)
        ),
        "drifting.csv": stream.with_columns(
            pl.col("s3") + ROW / 40, t=days(ROW + 30 * (ROW > 300))
        ),
        "sensor_rows.csv": stream.drop("t").head(300).transpose(include_header=True),
        "healthy.csv": pumps.healthy,
        "healthy.parquet": pumps.healthy,
        "later.csv": pumps.later,
        "faults.csv": pumps.faults,
        "wafers.csv": wafers,
        "traces.csv": traces,
        "new_wafers.csv": wafers.filter(is_few),
        "new_traces.csv": traces.filter(is_few).with_columns(where(ROW < 27, "vacuum", 0.0)),
        "backbone": write_backbone,
        "motor.wav": simulate_vibration(seconds=6),
        "today.wav": simulate_vibration("inner race", seed=1),
        **pictures("good", None, range(30)),
        **pictures("flawed", "stain", range(30, 34)),
        **recordings("sound", None, range(30)),
        **recordings("worn", "outer race", range(30, 33)),
        "open_labels.csv": dirty.with_columns(label=pl.when(is_odd).then(pl.lit("odd"))),
        "rare_mode.csv": dirty.with_columns(recipe=either(ROW < 6, "trial", "usual")),
        "slow.csv": stream.gather_every(5),
        "sounds.csv": pl.DataFrame({"unit": [f"U{k}" for k in range(33)]}).with_columns(
            rpm=1800, label=(ROW > 29) * 1, load=ROW * 7 % 11 / 3
        ),
    }


def forecast() -> dict:
    rng, plant = np.random.default_rng(0), simulate_furnaces(2, 8)
    noise, step = rng.normal(size=120), np.arange(120)
    series = pl.DataFrame({"t": step, "y": (50 + 0.1 * step + noise).round(2)})
    date = pl.date_range(START, START + timedelta(days=167), eager=True)
    months = {"month": [f"{2018 + k // 12}-{k % 12 + 1:02}" for k in range(72)]}
    sales = np.exp(3 + 0.04 * step + 0.3 * np.sin(step * np.pi / 6) + 0.03 * noise)[:72]
    uneven = pl.lit(START) + pl.duration(minutes=pl.Series(rng.integers(5, 90, 120).cumsum()))
    return {
        "furnaces.csv": plant.readings,
        "furnaces.parquet": plant.readings,
        "plan.csv": plant.plan,
        "next_day.csv": plant.next_day,
        "odd_day.csv": plant.next_day.with_columns(
            pl.col("exhaust_c") + 40 * (ROW % 3), where(ROW < 24, "furnace", pl.lit("F9"))
        ),
        "trend.csv": series.head(100),
        "onward.csv": series.tail(20),
        "bare.csv": series.select("y", walk=noise.cumsum().round(2), flat=3),
        "short.csv": series.head(8),
        "spiky.csv": series.with_columns(pl.col("y") + 30 * (ROW % 41 == 20)).filter(ROW % 17 > 0),
        "inline.csv": series.with_columns(load=ROW % 5).with_columns(
            y=pl.when(ROW < 114).then(pl.col("y") + pl.col("load"))
        ),
        "counts.csv": series.with_columns(y=rng.poisson(1.5, 120)),
        "monthly.csv": pl.DataFrame(months | {"sales": sales.round(1)}),
        "weekdays.csv": series.with_columns(t=date.filter(date.dt.weekday() < 6)),
        "uneven.csv": series.with_columns(t=uneven),
        "many.csv": pl.DataFrame({"y": rng.normal(size=660).cumsum()}).with_columns(
            id=pl.format("S{}", ROW // 30), t=ROW % 30
        ),
        "hot_plan.csv": plant.plan.with_columns(pl.col("load_t_h") * 3),
        "sensors.csv": plant.readings.with_columns(draught=pl.col("exhaust_c").shift(-2) / 9),
    }


def curves() -> dict:
    rng, curing = np.random.default_rng(0), simulate_curing(30)
    traces = curing.traces.filter(ROW.over("run") % 4 == 0)
    wafers, two = bonding(30)
    is_thick = pl.col("run") > "R15"
    return {
        **{f"{name}.csv": table for name, table in vars(curing).items()},
        "runs.csv": curing.runs.with_columns(lot=pl.format("L{}", ROW // 3)),
        "traces.csv": traces,
        "traces.parquet": traces,
        "new.csv": traces.filter(pl.col("run") < "R09"),
        "heaps.csv": traces.with_columns(pl.col("torque") + 40 * is_thick),
        "sparse.csv": curing.traces.filter(rng.random(len(curing.traces)) < 0.05),
        "messy.csv": traces.filter(
            (pl.col("run") != "R02") | (pl.col("time_min") == 0)
        ).with_columns(where(ROW % 50 == 3, "torque", pl.when(ROW == 403).then(-9999)), flat=1.0),
        "rows.csv": traces.pivot("time_min", index="run", values="torque"),
        "columns.csv": traces.pivot("run", index="time_min", values="torque"),
        "one.csv": traces.filter(run="R01"),
        "wafers.csv": wafers,
        "two.csv": two,
        "clocked.csv": traces.with_columns(
            time_min=days(pl.col("run").rank("dense"))
            + pl.duration(seconds=pl.col("time_min") * 60)
        ),
        "stretched.csv": traces.with_columns(pl.col("time_min") * (1 + is_thick)),
        "gappy_runs.csv": curing.runs.with_columns(where(ROW == 4, "filler_phr", None)),
    }


def diagnose() -> dict:
    cases = simulate_callouts(200).drop("ambient_c", "current_a")
    examples = Path(__file__).parents[1] / "src/runout/questions/diagnose/examples"
    return {
        **wear_logs(),
        **{file.name: file.read_text() for file in examples.glob("*.toml")},
        "cases.csv": cases,
        "new_cases.csv": cases.head(10).with_columns(where(ROW == 2, "drip", pl.lit("maybe"))),
        "lots.csv": cases.with_columns(lot=LOT),
        "dated_cases.csv": cases.with_columns(made=days(ROW)),
        "halves.csv": cases.with_columns(part=LAST_THIRD),
        "runs.csv": cases.sort("fault").drop("callout"),
        "messy.csv": messy_line(),
        "few.csv": cases.head(12),
        "symptoms.csv": "low_flow,drip,vibration\nyes,no,\nno,yes,no\n,,yes\nyes,often,1\n",
        "patients.csv": "tub,either,xray\nyes,no,yes\nno,,yes\n",
        "beliefs.csv": "tiger-left,tiger-right\n0.5,0.5\n0.99,0.01\n",
        "linked.csv": simulate_stationary(300, 4, memory=0).select(
            "s2",
            "s3",
            s1=pl.col("s2") * 9 + pl.col("s4") / 9 + (ROW % 3 == 0),
            fault=either(ROW % 3 == 0, "leak", "none"),
        ),
    }
