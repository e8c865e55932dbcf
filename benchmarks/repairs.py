"""``runout repairs``: false trends, the coverage of its intervals, and a million orders.

python benchmarks/repairs.py [valves fleets million] [--first=SEED] [--runs=N]
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, RUNOUT, run_chosen, timed
from compare import setting

import runout
from runout.data.roles import ReadOptions
from runout.schema.work_orders import OrderColumns, read_work_orders
from runout.simulate.work_orders import simulate_work_orders

PLAIN = {"unlike": 0.0, "staggered": 0.0}
KINDS = {
    "alike": PLAIN,
    "unlike": PLAIN | {"unlike": 0.7},
    "bad months": PLAIN | {"bad_months": 1.0},
    "bunched": PLAIN | {"bunching": 1.5},
    "staggered": PLAIN | {"staggered": 0.8},
    "all at once": {"unlike": 0.5, "bad_months": 0.7, "bunching": 0.7, "staggered": 0.5},
}


def valves():
    file = DATA / "valve-seats" / "valve-seats.csv"
    mcf = runout.repairs(file, id="id", time="time", status="status").tables["mcf"]
    return [round(mcf.filter(pl.col("age") <= age)["mean"][-1], 4) for age in (300, 400, 600)]


def judged(seed, options):
    """For one fleet, lists of what was true of its machines and of its total."""
    rng = np.random.default_rng([seed, 1])
    size = {"machines": int(rng.integers(5, 50)), "years": int(rng.integers(3, 9))}
    size |= {"rate": np.exp(rng.uniform(1, 3.5)), "worsening": rng.choice([0, 0.2])}
    fleet = simulate_work_orders(seed=seed, **size, **options)
    result = runout.repairs(fleet.orders.drop("text", "end", "system"), threads=1)
    # Next year's orders count as breakdowns by the rule that counts the log's.
    whole = pl.concat([fleet.orders, fleet.next_year]).drop("text", "end", "system")
    log = read_work_orders([whole], OrderColumns(), ReadOptions())
    later = log.breakdowns.filter(log.shown(log.breakdowns["time"]) > fleet.orders["start"].max())
    later = later.with_columns(log.ids["machine"].gather(later["machine"]))
    later = later.group_by("machine").agg(n=pl.len(), paid=pl.sum("cost"))
    rows = result.tables["assets"].join(later, "machine", how="left")
    rows = rows.with_columns(
        pl.col("n", "paid").fill_null(0), true=pl.col("machine").replace_strict(fleet.shapes)
    )
    steady, worse, plan = rows.filter(true=1), rows.filter(pl.col("true") > 1), result.decision

    def holds(table, actual, name):  # a machine without a forecast is a miss
        return (
            table[actual]
            .is_between(table[f"{name}_lower"], table[f"{name}_upper"])
            .fill_null(False)
        )

    return {
        "steady called worsening": steady["trend"] == "worsening",
        "worsening found": worse["trend"] == "worsening",
        "machine's repairs": holds(rows, "n", "expected_repairs"),
        "fleet's repairs": [plan["repairs_lower"] <= rows["n"].sum() <= plan["repairs_upper"]],
        "machine's cost": holds(rows, "paid", "expected_cost"),
        "fleet's cost": [plan["cost_lower"] <= rows["paid"].sum() <= plan["cost_upper"]],
        "shape (95%)": holds(rows.drop_nulls("shape"), "true", "shape"),
    }


def fleets():
    first, found = setting("first", 0), defaultdict(lambda: defaultdict(list))
    for seed in range(first, first + setting("runs", 200)):
        kind = [*KINDS][seed % len(KINDS)]
        for name, values in judged(seed, KINDS[kind]).items():
            for key in ("all", kind):
                found[key][name] += list(values)
    return "".join(
        f"\n  {kind}: " + ", ".join(f"{name} {np.mean(each):.1%}" for name, each in own.items())
        for kind, own in found.items()
    )


def million():
    """Each text gets a random place and number, so that most are distinct."""
    orders, rng = simulate_work_orders(5000, 10, rate=21).orders, np.random.default_rng(0)
    orders = orders.tail(1_000_000).drop("system")
    places = rng.choice(["left", "right", "front", "rear", "upper", "lower"], orders.height)
    numbers = rng.integers(0, 20_000, orders.height)
    text = pl.format("{} {} no {}", "text", pl.Series(places), pl.Series(numbers))
    with tempfile.TemporaryDirectory() as folder:
        orders.with_columns(text=text).write_csv(file := Path(folder, "orders.csv"))
        seconds, peak = timed([*RUNOUT, "repairs", file, "--out", Path(folder, "out")])
    return f"{orders.height:,} orders in {seconds:.0f} s and {peak:.1f} GB"


if __name__ == "__main__":
    run_chosen({each.__name__: each for each in (valves, fleets, million)})
